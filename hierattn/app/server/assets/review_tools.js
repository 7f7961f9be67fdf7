// What concerns the whole folder: replacing, exporting, and the typing that is not saved.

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
  preview = { ticket: answer.ticket, label: `replacing “${asked.find}” with “${asked.replacement}”` };
  const shown = answer.count > answer.examples.length ? ` The first ${answer.examples.length} are shown.` : "";
  byId("replace-summary").textContent = asked.find ? `${counted(answer.count, "caption")} will change.${shown}` : "";
  byId("replace-preview").replaceChildren();
  byId("replace-preview").hidden = !answer.count;
  for (const { name, pieces } of answer.examples) {
    const line = add(byId("replace-preview"), "li", "");
    add(line, "div", "name", name);
    const text = Object.assign(add(line, "div", ""), { dir: "auto" });
    for (const [before, after] of pieces) {
      add(text, before === after ? "span" : "del", "", before);
      if (before !== after) add(text, "ins", "", after);
    }
  }
  byId("replace-all").disabled = !answer.count;
}

async function replaceAll() {
  byId("replace-all").disabled = true;
  const { count, left } = await editor.replaceAll(preview.ticket, preview.label);
  byId("replace-dialog").close();
  const others = left ? ` ${left} had changed since the preview, and stayed.` : "";
  tell(`Changed ${counted(count, "caption")}.${others} Undo takes that back.`);
  await look();
}

let exportShown = "";
function showExport({ text, problems }) {
  if (text === exportShown) return;
  byId("export-summary").textContent = exportShown = text;
  byId("export-problems").replaceChildren();
  for (const problem of problems) add(byId("export-problems"), "li", "", problem);
}

function exportAs(kind) {
  return failingInto("export-summary", async () => {
    const drafts = byId("with-drafts").checked;
    const unsaved = typings.all().map(({ name }) => name).join(", ");
    if (unsaved && !confirm(`What you typed for ${unsaved} is not saved, and would be left out. Export without it?`)) return;
    if (kind === "csv" || kind === "jsonl") {
      const { text } = await get("table", { kind, drafts });
      download(`captions.${kind}`, new Blob([text]));
      byId("export-summary").textContent = `Downloaded captions.${kind}.`;
    } else if (kind === "xmp" || confirm("This changes the description and the alt text inside your photographs. Go on?")) {
      await post("export", { kind, drafts });
      exportShown = "";
      await look();
    }
  });
}

function drawExport() {
  const names = typings.all().map(({ name }) => name);
  byId("export-unsaved").hidden = !names.length;
  byId("export-unsaved").textContent = `Your typing for ${names.join(", ")} is not saved. Close this, and press Enter there to save it.`;
}

function drawUnsaved() {
  byId("unsaved").replaceChildren();
  for (const typing of typings.all()) {
    const line = add(byId("unsaved"), "li", "");
    add(line, "div", "name", `${typing.name}${typing.isOwn ? "" : ", in another tab"}`);
    add(line, "p", "", typing.text).dir = "auto";
    const buttons = add(line, "div", "row");
    const open = async () => {
      openItem(await get("image", { id: typing.id }));
      byId("unsaved-dialog").close();
      box.focus();
    };
    addButton(buttons, "Open", failingInto("unsaved-summary", open));
    addButton(buttons, "Discard", () => {
      editor.discard(typing);
      drawUnsaved();
      drawEditor();
    });
  }
}

const dialogs = { replace: failingInto("replace-summary", showPreview), export: drawExport, unsaved: drawUnsaved, keys: () => {} };
for (const [name, draw] of Object.entries(dialogs)) {
  byId(`open-${name}`).onclick = () => {
    draw();
    byId(`${name}-dialog`).showModal();
  };
}
for (const id of ["find", "replacement", "whole-words", "match-case"]) byId(id).oninput = dialogs.replace;
byId("replace-all").onclick = failingInto("replace-summary", replaceAll);
for (const kind of ["csv", "jsonl", "xmp", "embed"]) byId(`export-${kind}`).onclick = exportAs(kind);
