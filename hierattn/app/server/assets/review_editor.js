// The open photograph and its caption.

const MODEL_SECONDS = 300;
const box = byId("caption");
const editor = { item: null, undoable: [], showsAttention: false, isSaving: false };

const isTyped = () => editor.item !== null && box.value.trim() !== editor.item.text;
// Text that is typed and not yet saved stays in the browser, so that a reload does not lose it.
const typedKey = (item) => `hierattn ${item.id}`;

function noteTyping() {
  if (isTyped()) localStorage.setItem(typedKey(editor.item), box.value);
  else localStorage.removeItem(typedKey(editor.item));
  byId("accept").textContent = isTyped() ? "Save" : editor.item.status === "draft" ? "Accept" : "Next";
}

function type(text) {
  box.value = text;
  noteTyping();
  box.focus();
}

// Shows a text that differs from the one in the box, with a way to take it and a way to go on without it.
function offer(explanation, text, keep) {
  const area = byId("other-text");
  area.replaceChildren();
  add(area, "p", "", `${explanation} “${text}”`);
  const buttons = add(area, "div", "row");
  addButton(buttons, "Use that", () => {
    area.hidden = true;
    type(text);
  });
  addButton(buttons, keep, telling(accept));
  area.hidden = false;
}

function openItem(item) {
  editor.item = item;
  byId("open").hidden = !item;
  byId("nothing").hidden = Boolean(item);
  byId("nothing").textContent = byId("filter").value === "todo" && !byId("search").value ? "Nothing is left to review." : "No photograph matches.";
  drawList();
  if (!item) return;
  Object.assign(byId("photo"), { src: addressOf("picture", { id: item.id, large: true }), alt: `The photograph ${item.name}` });
  byId("name").textContent = item.problem ?? item.name;
  showBadge(byId("status"), item);
  box.value = localStorage.getItem(typedKey(item)) ?? item.text;
  noteTyping();
  byId("candidates").replaceChildren();
  byId("others").replaceChildren();
  for (const text of item.others) add(byId("others"), "li", "", text).dir = "auto";
  byId("other-text").hidden = true;
  if (item.lost !== null) offer("Another program has changed this caption. You had saved:", item.lost, "Keep the one above");
  if (matchMedia("(min-width: 50rem)").matches) byId(`card-${item.id}`)?.scrollIntoView({ block: "nearest" });
  const next = list.items[list.items.findIndex((other) => other.id === item.id) + 1];
  if (next) new Image().src = addressOf("picture", { id: next.id, large: true });
  telling(drawAttention)();
}

// Returns false if someone else has changed the caption, which is then shown beside the person's own.
async function save() {
  const { item } = editor;
  const sent = box.value;
  const answer = await post("save", { id: item.id, seen: item.text, text: sent });
  editor.item = answer.item;
  list.items = list.items.map((other) => (other.id === item.id ? answer.item : other));
  if (answer.undo === null) {
    showBadge(byId("status"), answer.item);
    offer("Not saved: another tab or program has changed this caption to:", answer.item.text, "Save mine over it");
    return false;
  }
  if (box.value === sent) box.value = answer.item.text;
  noteTyping();
  rememberUndo(answer.undo);
  return true;
}

function rememberUndo(number) {
  editor.undoable.push(number);
  byId("undo").disabled = false;
}

// One at a time, so that a key which is held down cannot accept a caption that has not been shown.
async function alone(action) {
  if (editor.isSaving) return;
  editor.isSaving = true;
  try {
    await action();
  } finally {
    editor.isSaving = false;
  }
}

const leaveFor = (item) =>
  alone(async () => {
    if (item?.id === editor.item?.id && item) return;
    if (!isTyped() || (await save())) openItem(item);
  });

async function goOn(report) {
  const next = await neighbour(1);
  if (next) openItem(next);
  const loading = loadList();
  if (!next) {
    await loading;
    openItem(byId("filter").value === "todo" ? (list.items[0] ?? null) : editor.item);
  }
  tell(report);
  box.focus();
  loading.catch(() => {}); // The next look at the server reports a failure.
}

const accept = () =>
  alone(async () => {
    const { item } = editor;
    const isChange = isTyped() || item.status === "draft" || item.lost !== null;
    if (!isChange || (await save())) await goOn(isChange ? `Saved ${item.name}.` : "");
  });

const skip = () =>
  alone(async () => {
    const { item } = editor;
    await post("skip", { id: item.id });
    await goOn(`Skipped ${item.name}.`);
  });

const undo = () =>
  alone(async () => {
    if (!editor.undoable.length) return;
    const answer = await post("undo", { number: editor.undoable.at(-1) }, MODEL_SECONDS);
    editor.undoable.pop();
    byId("undo").disabled = !editor.undoable.length;
    await loadList();
    openItem(answer.first);
    tell(answer.refused ? `${answer.refused} captions have been changed since, and stay as they are.` : "Undone.", answer.refused > 0);
    box.focus();
  });

// The model's answer, or null if another photograph has been opened in the meantime.
async function ask(request, waiting) {
  const { id } = editor.item;
  tell(waiting);
  const answer = await post("suggest", { id, ...request }, MODEL_SECONDS);
  if (byId("message").textContent === waiting) tell("");
  return editor.item?.id === id ? answer : null;
}

async function suggest() {
  const answer = await ask({ count: 5 }, "The model is writing candidates…");
  if (!answer) return;
  byId("candidates").replaceChildren();
  const texts = [answer.caption, ...answer.alternatives];
  texts.forEach((text, index) => (addButton(byId("candidates"), `${index + 1}. ${text}`, () => type(text)).dir = "auto"));
  tell(`${texts.length} candidates. Alt and a number takes one.`);
}

async function finish() {
  const typed = box.value;
  const answer = await ask({ prefix: typed.slice(0, box.selectionStart) }, "The model is finishing your words…");
  if (!answer || box.value !== typed) return;
  box.focus();
  box.select();
  // Unlike setting the value, this leaves Ctrl+Z able to bring the typed words back.
  if (!document.execCommand("insertText", false, answer.caption)) type(answer.caption);
  tell(answer.caption);
}

async function drawAttention() {
  byId("attention").hidden = true;
  byId("picture").classList.remove("active");
  byId("picture").querySelector(".layer")?.remove();
  if (!editor.showsAttention || !box.value.trim()) return;
  const entry = await ask({ prefix: box.value, only_prefix: true }, "The model is reading the caption…");
  if (!entry || !editor.showsAttention) return;
  linkWords(byId("words"), byId("picture"), byId("word-note"), entry);
  byId("attention").hidden = false;
}

async function toggleAttention() {
  editor.showsAttention = !editor.showsAttention;
  byId("show-attention").ariaPressed = String(editor.showsAttention);
  await drawAttention();
  (byId("attention").hidden ? box : byId("words")).focus();
}

// Takes what the server now has for the open photograph, unless the person is typing over it.
async function refreshOpenItem() {
  const shown = editor.item;
  if (!shown) return list.items.length && openItem(list.items[0]);
  const item = await get("image", { id: shown.id });
  const isSame = ["text", "status", "lost", "problem"].every((key) => item[key] === shown[key]);
  if (editor.item === shown && !isSame && !isTyped() && !editor.isSaving) openItem(item);
}

const actions = { accept, skip, undo, suggest, finish, "show-attention": toggleAttention };
for (const [id, action] of Object.entries(actions)) byId(id).onclick = telling(action);
box.oninput = noteTyping;
box.onkeydown = (event) => {
  if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
  event.preventDefault();
  if (!event.repeat) telling(event.ctrlKey || event.metaKey ? finish : accept)();
};

document.addEventListener("keydown", (event) => {
  if (document.querySelector("dialog[open]") || event.isComposing) return;
  if (event.key === "Escape" && editor.item) return type(event.target === box ? editor.item.text : box.value);
  const keys = { KeyZ: undo, Slash: () => byId("search").focus(), ArrowDown: () => move(1), ArrowUp: () => move(-1) };
  if (editor.item) Object.assign(keys, { KeyS: skip, KeyC: suggest, KeyW: toggleAttention });
  const candidate = event.code.startsWith("Digit") && byId("candidates").children[event.code.slice(5) - 1];
  const action = candidate ? () => candidate.click() : keys[event.code];
  // With Ctrl, Alt is the AltGr that types a letter.
  if (!action || !event.altKey || event.ctrlKey) return;
  event.preventDefault();
  telling(action)();
});
