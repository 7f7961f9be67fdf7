// What concerns the whole folder: its counts, learning, replacing and exporting.

const LOOK_EVERY_MILLISECONDS = 1500;
let version = null;
// Until the person does something, the page opens the least confident caption of those that have been read.
let followsTheList = true;
for (const name of ["keydown", "pointerdown"]) addEventListener(name, () => (followsTheList = false), true);

function showLearning({ state, text, done, total, left }) {
  const isRunning = state === "running";
  byId("learning").hidden = state === "idle";
  if (byId("learning-text").textContent !== text) byId("learning-text").textContent = text;
  byId("learning-bar").hidden = byId("stop-learning").hidden = !isRunning;
  if (total) Object.assign(byId("learning-bar"), { max: total, value: done });
  else byId("learning-bar").removeAttribute("value");
  byId("learning-left").textContent = isRunning && left ? `${left} left of this part` : "";
  byId("learn").disabled = isRunning;
}

function showExport({ text, problems }) {
  if (!text || byId("export-summary").textContent === text) return;
  byId("export-summary").textContent = text;
  byId("export-problems").replaceChildren();
  for (const problem of problems) add(byId("export-problems"), "li", "", problem);
}

function showNotice(text) {
  Object.assign(byId("notice"), { textContent: text, hidden: !text });
}

async function look() {
  const status = await get("status", editor.item ? { open: editor.item.id } : {});
  const { counts } = status;
  const reviewed = counts.accepted + counts.edited + counts.yours;
  byId("counts").textContent = `${reviewed.toLocaleString()} done, ${counts.draft.toLocaleString()} drafts, ${counts.none.toLocaleString()} with no caption. ${status.drafting}`;
  const lost = counts.lost ? [`Another program has changed ${counts.lost} of your captions. Show “Changed elsewhere” to get yours back.`] : [];
  showNotice([...lost, ...status.notices].join(" "));
  showLearning(status.learning);
  showExport(status.export);
  if (status.version === version) return;
  version = status.version;
  await loadList();
  if (followsTheList && list.items.length && !isTyped()) openItem(list.items[0]);
  followsTheList &&= !status.is_read;
  await refreshOpenItem();
}

async function keepLooking() {
  await look().catch((error) => showNotice(`${error.message}. What you have saved is on disk.`));
  setTimeout(keepLooking, LOOK_EVERY_MILLISECONDS);
}

let preview = null;
const replacement = () => ({
  find: byId("find").value,
  replacement: byId("replacement").value,
  whole_words: byId("whole-words").checked,
  match_case: byId("match-case").checked,
});

async function showPreview() {
  byId("replace-all").disabled = true;
  const asked = replacement();
  const answer = asked.find ? await post("preview", asked) : { count: 0, examples: [] };
  if (JSON.stringify(asked) !== JSON.stringify(replacement())) return;
  preview = { ...asked, digest: answer.digest };
  const shown = answer.count > answer.examples.length ? ` The first ${answer.examples.length} are shown.` : "";
  byId("replace-summary").textContent = asked.find ? `${answer.count.toLocaleString()} captions will change.${shown}` : "";
  byId("replace-preview").replaceChildren();
  for (const [before, after] of answer.examples) {
    const line = add(byId("replace-preview"), "li", "");
    add(line, "del", "", before).dir = add(line, "ins", "", after).dir = "auto";
  }
  byId("replace-all").disabled = !answer.count;
}

async function replaceAll() {
  const answer = await post("replace", preview, MODEL_SECONDS);
  rememberUndo(answer.undo);
  byId("replace-dialog").close();
  tell(`Changed ${answer.count.toLocaleString()} captions. Undo takes them all back.`);
  await look();
}

// A dialog hides the page's own message, so it shows its failures itself.
const failingInto = (id, action) => () => action().catch((error) => (byId(id).textContent = `That failed: ${error.message}.`));

function exportAs(kind) {
  return failingInto("export-summary", async () => {
    const drafts = byId("with-drafts").checked;
    if (kind === "csv" || kind === "jsonl") {
      const { text } = await get("table", { kind, drafts });
      return download(`captions.${kind}`, new Blob([text]));
    }
    if (kind === "embed" && !confirm("This changes the description and the alt text inside your photographs. Go on?")) return;
    await post("export", { kind, drafts });
    await look();
  });
}

for (const name of ["replace", "export", "keys"]) byId(`open-${name}`).onclick = () => byId(`${name}-dialog`).showModal();
for (const id of ["find", "replacement", "whole-words", "match-case"]) byId(id).oninput = failingInto("replace-summary", showPreview);
byId("open-replace").addEventListener("click", failingInto("replace-summary", showPreview));
byId("replace-all").onclick = failingInto("replace-summary", replaceAll);
for (const kind of ["csv", "jsonl", "xmp", "embed"]) byId(`export-${kind}`).onclick = exportAs(kind);
byId("learn").onclick = telling(() => post("learn").then(look));
byId("stop-learning").onclick = telling(() => post("stop").then(look));
// The person may have been editing the captions in another program.
window.onfocus = () => post("rescan").catch(() => {});

const { folder, store } = JSON.parse(byId("data").textContent);
document.title = `${folder}: review captions`;
byId("folder").textContent = folder;
byId("store").textContent = store;
telling(async () => {
  await loadList();
  openItem(list.items[0] ?? null);
  box.focus({ preventScroll: true });
})().then(keepLooking);
