// The page of `caption --html`, and of `serve`, where it also takes uploads.

const UPLOADS_AT_ONCE = 4;
const UPLOAD_SECONDS = 120;
const main = document.querySelector("main");
const { entries, live, notice, skipped } = JSON.parse(byId("entries").textContent);
const cards = []; // Each is a figure, with its entry once it has one.

async function copy(text, note = "") {
  try {
    await navigator.clipboard.writeText(text);
    tell(`Copied.${note}`);
  } catch {
    tell("The browser does not let this page copy. Select the text, or download it.", true);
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
  const about = [entry.author, entry.confidence === null ? "" : `confidence ${entry.confidence.toFixed(2)}`];
  add(legend, "div", "confidence", about.filter(Boolean).join(", ") + cutOff);
  if (entry.words.length) byId("help").hidden = false;
  if (entry.boxes) byId("help-boxes").hidden = false;
  const footer = add(legend, "div", "row");
  addButton(footer, "Copy", () => copy([entry.caption, ...entry.alternatives].join("\n"))).ariaLabel = `Copy the caption of ${entry.name}`;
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
  if (figures.every((figure, index) => main.children[index] === figure)) return;
  const focused = document.activeElement;
  main.replaceChildren(...figures);
  focused.focus({ preventScroll: true });
}

// An apostrophe in front keeps a spreadsheet from running a text as a formula.
const asCell = (text) => (/^'*\s*[=+\-@＝＋－＠]/.test(text) ? `'${text}` : text);

function table(separator) {
  const quoted = (text) => (/[",\t\r\n]/.test(text) ? `"${text.replaceAll('"', '""')}"` : text);
  const captioned = inOrder().map((card) => card.entry).filter(Boolean);
  const rows = captioned.flatMap(({ name, caption, alternatives, confidence, marks }) =>
    [caption, ...alternatives].map((text, index) => [name, text, index ? "" : (confidence?.toFixed(3) ?? ""), marks[index]]),
  );
  const lines = [["image", "caption", "confidence", "drafted_by"], ...rows];
  return lines.map((cells) => cells.map((cell) => quoted(asCell(cell))).join(separator) + "\r\n").join("");
}

// What a copy or a download lacks.
function shortfall() {
  const count = cards.filter((card) => !card.entry).length;
  return count ? ` It lacks ${count} of the ${cards.length} photographs, which have no caption yet.` : "";
}

let hasUnkeptCaptions = false; // A reload would lose them.
const waiting = [];
let uploading = 0;

function enqueue(card, file) {
  card.figure.replaceChildren();
  add(card.figure, "p", "status", `${card.name}: captioning…`);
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
    fill(card, { ...answer.attention, name: card.name });
    hasUnkeptCaptions = true;
    tell(`${card.name}: ${answer.caption}`);
  } catch (error) {
    card.figure.replaceChildren();
    add(card.figure, "p", "status error", `${card.name}: ${error.message.replace("the picture: ", "")}`).role = "alert";
    addButton(card.figure, "Try again", () => enqueue(card, file));
  }
  uploading -= 1;
  arrange();
  uploadNext();
}

// Two files of one name are numbered, so that their rows can be told apart.
function freeName(name) {
  let free = name;
  for (let number = 2; cards.some((card) => card.name === free); number += 1) free = name.replace(/(\.[^./]*)?$/, ` (${number})$1`);
  return free;
}

// Each is a file with its name, which for a dropped folder is its path.
function upload(named) {
  named.forEach(([name, file], index) => {
    cards.splice(index, 0, { figure: document.createElement("figure"), name: freeName(name) });
    enqueue(cards[index], file);
  });
  arrange();
  if (named.length) cards[0].figure.scrollIntoView({ block: "nearest" });
  else tell("There are no photographs in that.", true);
}

const PHOTOGRAPH = /^[^.].*\.(jpe?g|png|webp|gif|bmp|tiff?|hei[cf]|avif|jxl)$/i;

async function photographsIn(folder) {
  const [reader, found] = [folder.createReader(), []];
  const next = () => new Promise((resolve, reject) => reader.readEntries(resolve, reject));
  for (let part = await next(); part.length; part = await next()) { // A browser lists a folder in parts.
    for (const entry of part) {
      if (entry.isDirectory) found.push(...(await photographsIn(entry)));
      else if (PHOTOGRAPH.test(entry.name)) found.push([entry.fullPath.slice(1), await new Promise((resolve, reject) => entry.file(resolve, reject))]);
    }
  }
  return found;
}

async function dropped(items) {
  const files = [...items].filter((item) => item.kind === "file").map((item) => [item.webkitGetAsEntry(), item.getAsFile()]);
  const found = await Promise.all(files.map(([entry, file]) => (entry?.isDirectory ? photographsIn(entry) : [[file.name, file]])));
  upload(found.flat());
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
byId("copy-all").onclick = () => copy(table("\t"), shortfall());
byId("download").onclick = () => {
  download("captions.csv", new Blob(["\ufeff", table(",")], { type: "text/csv" }));
  hasUnkeptCaptions = false;
  tell(`Downloaded captions.csv.${shortfall()}`, Boolean(shortfall()));
};

if (live) {
  byId("drop").hidden = false;
  byId("files").onchange = ({ target }) => {
    upload([...target.files].map((file) => [file.name, file]));
    target.value = "";
  };
  document.ondragover = (event) => event.preventDefault();
  document.ondrop = (event) => {
    event.preventDefault();
    dropped(event.dataTransfer.items).catch((error) => tell(`That could not be read: ${error.message}`, true));
  };
  addEventListener("beforeunload", (event) => hasUnkeptCaptions && event.preventDefault());
}
