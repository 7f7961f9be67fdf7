// Shows the open photograph and its caption, and turns keys and clicks into the editor's actions.

const DOUBLE_CLICK_MILLISECONDS = 500;
const box = byId("caption");
// What belongs to the open photograph alone.
const newView = () => ({ similar: [], description: "", candidates: null });
let view = newView();
let showsAttention = false;
let lastAccepted = -Infinity;

// Changes the box as typing would, so that the browser's own Ctrl+Z brings the earlier text back too.
function showAsTyped(text) {
  box.focus({ preventScroll: true });
  box.select();
  if (!document.execCommand(text ? "insertText" : "delete", false, text)) box.value = text;
  drawEditor();
}

function put(text, label) {
  editor.put(text, label);
  showAsTyped(text);
}

function addOffer(explanation, text, buttons, isUrgent = false) {
  const offer = add(byId("other-text"), "div", isUrgent ? "offer error" : "offer");
  add(offer, "span", "quiet", explanation);
  add(offer, "p", "", text).dir = "auto";
  const row = add(offer, "div", "row");
  for (const [label, action] of Object.entries(buttons)) addButton(row, label, telling(action));
}

// The texts that the person must or may choose between.
function drawOffers() {
  const { item } = editor;
  const elsewhere = typings.all().filter((typing) => typing.id === item.id && !typing.isOwn && typing.text !== editor.text);
  const state = JSON.stringify([item.id, editor.hasConflict, editor.isGone, item.text, item.lost, view.description, elsewhere]);
  if (byId("other-text").dataset.state === state) return;
  byId("other-text").dataset.state = state;
  byId("other-text").replaceChildren();
  const using = (text) => ({ "Use that": () => put(text, `taking another text for ${item.name}`) });
  if (editor.isGone) {
    addOffer("This photograph is no longer in the folder.", "Anything that you typed is kept under “Unsaved”.", { "Go on": alone(() => goOn("")) }, true);
  } else if (editor.hasConflict) {
    const keepMine = () => {
      editor.keepMine();
      return accept();
    };
    const takeTheirs = () => {
      editor.takeTheirs();
      showAsTyped(item.text);
    };
    addOffer("Not saved. Another tab or program has changed this caption to:", item.text, { "Save mine over it": keepMine, "Use that": takeTheirs }, true);
  }
  if (item.lost !== null) addOffer("Another program has changed this caption. You had saved:", item.lost, using(item.lost), true);
  if (view.description) addOffer("The photograph's own description, which an export replaces once you save here:", view.description, using(view.description));
  for (const { text } of elsewhere) addOffer("Typed in another tab, and not saved:", text, using(text));
}

function drawCandidates() {
  const { item, typing } = editor;
  const similar = view.similar.filter(({ is_alike }) => is_alike || view.candidates);
  const all = [
    ...(typing ? [] : item.mended).map(({ word, suggestion, text }) => ({ text, shown: `${word} → ${suggestion}`, note: "fits the photograph better" })),
    ...similar.map(({ text, name }) => ({ text, shown: text, note: `yours, of ${name}` })),
    ...(view.candidates ?? []).map((text) => ({ text, shown: text, note: "" })),
  ];
  const candidates = all.filter(({ text }, index) => all.findIndex((other) => other.text === text) === index).slice(0, 9);
  const area = byId("candidates");
  if (area.dataset.state === JSON.stringify([item.id, candidates])) return;
  area.dataset.state = JSON.stringify([item.id, candidates]);
  area.replaceChildren();
  candidates.forEach(({ text, shown, note }, index) => {
    const button = addButton(area, "", () => put(text, `taking a candidate for ${item.name}`));
    add(button, "kbd", "", `Alt+${index + 1}`);
    add(button, "span", "", shown).dir = "auto";
    add(button, "span", "quiet", note);
  });
}

function drawEditor() {
  const { item, typing } = editor;
  for (const direction of ["undo", "redo"]) {
    const step = editor.steps[direction].at(-1);
    const name = direction === "undo" ? "Undo" : "Redo";
    Object.assign(byId(direction), { disabled: !step, title: step ? `${name} ${step.label}` : "" });
  }
  const unsaved = typings.all().filter(({ id, isOwn }) => !isOwn || id !== item?.id || editor.isGone).length;
  Object.assign(byId("open-unsaved"), { hidden: !unsaved, textContent: `${unsaved} unsaved` });
  byId("open").hidden = !item;
  byId("nothing").hidden = Boolean(item);
  byId("nothing").textContent = byId("filter").value === "todo" && !byId("search").value ? "Nothing is left to review." : "No photograph matches.";
  if (!item) return;
  if (box.value !== editor.text) box.value = editor.text;
  showMarked(byId("underlines"), typing ? { text: "", parts: [] } : item);
  byId("name").textContent = item.problem ?? item.name;
  showBadge(byId("status"), item);
  byId("accept").firstChild.textContent = typing ? "Save" : ["draft", "yours"].includes(item.status) ? "Accept" : "Next";
  byId("others").replaceChildren();
  for (const text of item.others) add(byId("others"), "li", "", text).dir = "auto";
  byId("others").hidden = !item.others.length;
  drawOffers();
  drawCandidates();
}

async function loadBeside() {
  const [shown, { id }] = [view, editor.item];
  Object.assign(shown, await get("beside", { id }).catch(() => ({})));
  if (shown === view) drawEditor();
}

// Shows the photograph that the editor has open.
function showOpen() {
  const { item } = editor;
  view = newView();
  zoom(false);
  drawEditor();
  drawList();
  if (!item) return;
  sessionStorage.setItem(`hierattn open ${folderId}`, item.id);
  Object.assign(byId("photo"), { src: addressOf("picture", { id: item.id, size: "large" }), alt: `The photograph ${item.name}` });
  if (matchMedia("(min-width: 50rem)").matches) byId(`card-${item.id}`)?.scrollIntoView({ block: "nearest" });
  const next = list.items[placeOfOpen() + 1];
  if (next) new Image().src = addressOf("picture", { id: next.id, size: "large" });
  loadBeside();
  telling(drawAttention)();
}

function openItem(item) {
  editor.open(item);
  showOpen();
}

function leaveFor(item) {
  if (editor.item) {
    visited.add(editor.item.id);
    trail.push(editor.item.id);
  }
  openItem(item);
}

async function goOn(report) {
  const isToDo = byId("filter").value === "todo";
  let next = await following(isToDo && byId("order").value === "confidence" && !list.offset);
  if (!next && (isToDo || editor.isGone)) next = (await loadList(0))[0] ?? null;
  if (next === undefined) drawEditor();
  else leaveFor(next);
  tell(report);
  box.focus({ preventScroll: true });
  loadList().catch(() => {}); // The next look at the server reports a failure.
}

const accept = alone(async () => {
  const { name } = editor.item;
  const outcome = editor.isGone ? "unchanged" : await editor.finish(view.description);
  if (outcome === "saved" || outcome === "unchanged") return goOn(outcome === "saved" ? `Saved ${name}.` : "");
  drawEditor();
  if (outcome === "conflict") tell(editor.typing ? "Choose between the two texts." : "This caption has just changed. Read it again.", true);
});

const skip = alone(async () => {
  const { name } = editor.item;
  if (!editor.isGone) await editor.skip();
  await goOn(`Skipped ${name}.`);
});

const forward = alone(async () => {
  const next = await following(false);
  if (next) leaveFor(next);
});

const back = alone(async () => {
  const item = await preceding();
  if (item) openItem(item);
});

const stepping = (direction) =>
  alone(async () => {
    const done = await editor.step(direction);
    if (!done) return;
    await loadList();
    showOpen();
    const left = done.refused ? ` ${counted(done.refused, "caption")} had been changed since, and stayed.` : "";
    tell(`${direction === "undo" ? "Undid" : "Redid"} ${done.label}.${left}`, done.refused > 0);
    box.focus({ preventScroll: true });
  });

// The model's answer, or null if another photograph has been opened in the meantime.
async function ask(request, waiting) {
  const { id } = editor.item;
  tell(waiting, false, MODEL_SECONDS);
  const answer = await post("suggest", { id, ...request });
  if (byId("message").textContent === waiting) tell("");
  return editor.item?.id === id ? answer : null;
}

async function suggest() {
  view.candidates = view.candidates ? null : [];
  drawEditor();
  const answer = view.candidates && (await ask({ count: 5 }, "The model is writing candidates…"));
  if (answer && view.candidates) view.candidates = [answer.caption, ...answer.alternatives];
  drawEditor();
}

async function finishWords() {
  const typed = box.value;
  const answer = await ask({ prefix: typed.slice(0, box.selectionStart) }, "The model is finishing your words…");
  if (answer && box.value === typed) put(answer.caption, `finishing your words for ${editor.item.name}`);
}

async function drawAttention() {
  byId("attention").hidden = true;
  byId("picture").classList.remove("active");
  byId("picture").querySelector(".layer")?.remove();
  if (!showsAttention || !box.value.trim()) return;
  const entry = await ask({ prefix: box.value, only_prefix: true }, "The model is reading the caption…");
  if (!entry || !showsAttention) return;
  linkWords(byId("words"), byId("picture"), byId("word-note"), entry);
  byId("attention").hidden = false;
}

async function toggleAttention() {
  showsAttention = !showsAttention;
  byId("show-attention").ariaPressed = String(showsAttention);
  await drawAttention();
  (byId("attention").hidden ? box : byId("words")).focus();
}

function zoom(isOn = byId("zoom").ariaPressed !== "true") {
  byId("zoom").ariaPressed = String(isOn);
  byId("stage").classList.toggle("zoomed", isOn);
  if (isOn) byId("photo").src = addressOf("picture", { id: editor.item.id, size: "zoomed" });
}

// The enlarged photograph follows the pointer, so that each edge of the stage shows that edge of it.
byId("stage").onpointermove = byId("stage").onpointerdown = ({ clientX, clientY }) => {
  const { left, top, width, height } = byId("stage").getBoundingClientRect();
  byId("picture").style.transformOrigin = `${percent((clientX - left) / width)} ${percent((clientY - top) / height)}`;
};
byId("picture").onclick = byId("zoom").onclick = () => zoom();
byId("photo").onload = ({ target }) => byId("picture").style.setProperty("--shape", target.naturalWidth / target.naturalHeight);

const [undo, redo] = [stepping("undo"), stepping("redo")];
const actions = { skip, undo, redo, suggest, finish: finishWords, "show-attention": toggleAttention };
for (const [id, action] of Object.entries(actions)) byId(id).onclick = telling(action);
// The second click of a double click would accept the next draft unread.
byId("accept").onclick = telling((event) => {
  const isSecond = event.detail > 1 || event.timeStamp - lastAccepted < DOUBLE_CLICK_MILLISECONDS;
  if (isSecond && !editor.typing) return;
  lastAccepted = event.timeStamp;
  return accept();
});
box.oninput = () => {
  editor.type(box.value);
  drawEditor();
};
box.onscroll = () => (byId("underlines").scrollTop = box.scrollTop);
box.onkeydown = (event) => {
  if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
  event.preventDefault();
  if (!event.repeat) telling(event.ctrlKey || event.metaKey ? finishWords : accept)();
};
addEventListener("storage", drawEditor);

async function escape(target) {
  if (target === byId("search") && target.value) {
    target.value = "";
    await showFrom(0);
  } else if (target === box && editor.typing) {
    put(editor.item.text, `taking back your typing for ${editor.item.name}`);
    tell("Your typing is taken back. Alt+Z brings it back.");
  }
  zoom(false);
  box.focus({ preventScroll: true });
}

document.addEventListener("keydown", (event) => {
  if (document.querySelector("dialog[open]") || event.isComposing) return;
  if (event.key === "Escape") {
    event.preventDefault();
    return telling(escape)(event.target);
  }
  const keys = { KeyZ: event.shiftKey ? redo : undo, KeyY: redo, Slash: () => byId("search").focus(), ArrowDown: forward, ArrowUp: back };
  if (editor.item) Object.assign(keys, { KeyS: skip, KeyC: suggest, KeyW: toggleAttention, KeyM: zoom });
  const candidate = editor.item && event.code.startsWith("Digit") && byId("candidates").children[event.code.slice(5) - 1];
  const action = candidate ? () => candidate.click() : keys[event.code];
  // With Ctrl, Alt is the AltGr that types a letter.
  if (!action || !event.altKey || event.ctrlKey) return;
  event.preventDefault();
  telling(action)();
});
