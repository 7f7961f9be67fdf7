// Opens the page, and keeps it in step with the server.

const LOOK_EVERY_MILLISECONDS = 1500;
let version = null;
// Until the person does something, the page opens the least sure caption of those that have been read or checked.
let followsTheList = true;
for (const name of ["keydown", "pointerdown", "input"]) addEventListener(name, () => (followsTheList = false), true);

function showNotice(text) {
  Object.assign(byId("notice"), { textContent: text, hidden: !text });
}

function showCounts({ counts, drafting }) {
  const done = counts.accepted + counts.edited;
  const total = done + counts.yours + counts.draft + counts.none;
  Object.assign(byId("done"), { max: total || 1, value: done });
  byId("counts").textContent = `${done.toLocaleString()} of ${total.toLocaleString()} reviewed. ${drafting}`;
}

async function look() {
  const status = await get("status", editor.item ? { open: editor.item.id } : {});
  const { lost } = status.counts;
  const changed = lost ? [`Another program has changed ${lost} of your captions. Show “Changed elsewhere” to get yours back.`] : [];
  showCounts(status);
  showNotice([...changed, ...status.notices].join(" "));
  showLearning(status);
  showExport(status.export);
  if (status.version === version || isBusy) return;
  version = status.version;
  const [first] = await loadList();
  if (isBusy) return;
  if (first && first.id !== editor.item?.id && (!editor.item || (followsTheList && !editor.typing))) return openItem(first);
  await editor.refresh().catch(() => {}); // The editor shows that its photograph has gone.
  drawEditor();
  if (editor.item && !editor.isGone) await loadBeside();
}

async function keepLooking() {
  await look().catch((error) => showNotice(`${error.message}. What you have saved is on disk, and what you have typed is kept in this browser.`));
  setTimeout(keepLooking, LOOK_EVERY_MILLISECONDS);
}

// The person may have been editing the captions in another program.
window.onfocus = () => post("rescan").catch(() => {});
document.title = `${folder}: review captions`;
byId("folder").textContent = folder;
byId("store").textContent = store;
[byId("filter").value, byId("order").value] = JSON.parse(localStorage.getItem(`hierattn view ${folderId}`)) ?? ["todo", "confidence"];
telling(async () => {
  const id = sessionStorage.getItem(`hierattn open ${folderId}`);
  const [[first], typedIn] = await Promise.all([loadList(), typings.get(id) && get("image", { id }).catch(() => null)]);
  openItem(typedIn ?? first ?? null);
  box.focus({ preventScroll: true });
})().then(keepLooking);
