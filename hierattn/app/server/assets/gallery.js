// The page of `caption --html`, and of `serve`, where it also takes uploads.

const UPLOADS_AT_ONCE = 4;
const UPLOAD_SECONDS = 120;
const main = document.querySelector("main");
const { entries, live, notice, skipped } = JSON.parse(byId("entries").textContent);
const cards = []; // Each is a figure, with its entry once it has one.

async function copy(text) {
  try {
    await navigator.clipboard.writeText(text);
    byId("message").textContent = "Copied.";
  } catch {
    byId("message").textContent = "The browser does not let this page copy. Select the text, or download it.";
  }
}

function fill(card, entry) {
  card.entry = entry;
  card.figure.replaceChildren();
  const picture = add(card.figure, "div", "picture");
  Object.assign(add(picture, "img", ""), { src: entry.photo, alt: "" });
  const legend = add(card.figure, "figcaption", "");
  const line = add(legend, "div", "words", entry.caption);
  line.dir = "auto";
  for (const text of entry.alternatives) add(legend, "div", "alternative", text).dir = "auto";
  add(legend, "div", "name", entry.name);
  const cutOff = entry.truncated ? ", cut off at the limit on length" : "";
  add(legend, "div", "confidence", entry.author ?? `confidence ${entry.confidence.toFixed(2)}${cutOff}`);
  const footer = add(legend, "div", "row");
  addButton(footer, "Copy", () => copy(entry.caption)).ariaLabel = `Copy the caption of ${entry.name}`;
  if (entry.words.length) linkWords(line, picture, add(footer, "span", "note"), entry);
}

function inOrder() {
  if (byId("order").value === "given") return cards;
  // An upload with no caption yet comes first, and a person's caption, which has no confidence, comes last.
  const rank = ({ entry }) => (entry ? (entry.confidence ?? 2) : -1);
  return [...cards].sort((a, b) => rank(a) - rank(b));
}

function arrange() {
  const figures = inOrder().map((card) => card.figure);
  if (figures.some((figure, index) => main.children[index] !== figure)) main.replaceChildren(...figures);
}

// An apostrophe in front keeps a spreadsheet from running a text as a formula.
const asCell = (text) => (/^'*\s*[=+\-@＝＋－＠]/.test(text) ? `'${text}` : text);

function table(separator) {
  const quoted = (text) => (/[",\t\r\n]/.test(text) ? `"${text.replaceAll('"', '""')}"` : text);
  const captioned = inOrder().map((card) => card.entry).filter(Boolean);
  const rows = captioned.map((entry) => [entry.name, entry.caption, entry.confidence?.toFixed(3) ?? "", entry.mark ?? ""]);
  const lines = [["image", "caption", "confidence", "drafted_by"], ...rows];
  return lines.map((cells) => cells.map((cell) => quoted(asCell(cell))).join(separator) + "\r\n").join("");
}

const waiting = [];
let uploading = 0;

function enqueue(card, file) {
  card.figure.replaceChildren();
  add(card.figure, "p", "status", `${file.name}: captioning…`);
  waiting.push([card, file]);
  uploadNext();
}

// A few at a time, from one queue, so that an upload which hangs holds up no other.
async function uploadNext() {
  if (uploading >= UPLOADS_AT_ONCE || !waiting.length) return;
  const [card, file] = waiting.shift();
  uploading += 1;
  try {
    const request = { method: "POST", body: file, headers: { "Content-Type": "application/octet-stream" } };
    const answer = await fetchJson("caption?attention=true", request, UPLOAD_SECONDS);
    fill(card, { ...answer.attention, name: file.name });
    byId("message").textContent = `${file.name}: ${answer.caption}`;
  } catch (error) {
    card.figure.replaceChildren();
    add(card.figure, "p", "status error", `${file.name}: ${error.message.replace("the picture: ", "")}`).role = "alert";
    addButton(card.figure, "Try again", () => enqueue(card, file));
  }
  uploading -= 1;
  arrange();
  uploadNext();
}

function upload(files) {
  const added = files.map(() => ({ figure: document.createElement("figure") }));
  cards.unshift(...added);
  arrange();
  added.forEach((card, index) => enqueue(card, files[index]));
}

for (const entry of entries) {
  cards.push({ figure: add(main, "figure", "") });
  fill(cards.at(-1), entry);
}
Object.assign(byId("notice"), { textContent: notice, hidden: !notice });
byId("skipped").hidden = !skipped.length;
byId("skipped").querySelector("summary").textContent = `Skipped: ${skipped.length} of the files`;
for (const reason of skipped) add(byId("skipped").querySelector("ul"), "li", "name", reason);
byId("order").onchange = arrange;
byId("copy-all").onclick = () => copy(table("\t"));
byId("download").onclick = () => download("captions.csv", new Blob(["\ufeff", table(",")], { type: "text/csv" }));

if (live) {
  byId("drop").hidden = false;
  byId("files").onchange = ({ target }) => {
    upload([...target.files]);
    target.value = "";
  };
  document.ondragover = (event) => event.preventDefault();
  document.ondrop = (event) => {
    event.preventDefault();
    upload([...event.dataTransfer.files]);
  };
}
