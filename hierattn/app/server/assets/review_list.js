// The list of photographs: one page of it at a time, as the server sorts and filters it.

const PAGE_SIZE = 60;
const STATUS_NAMES = { none: "No caption", draft: "Draft", accepted: "Accepted", edited: "Edited", yours: "Not read" };
const list = { items: [], total: 0, hidden: 0, offset: 0, requests: 0 };
const visited = new Set(); // The photographs that this sitting has left behind.
const trail = []; // The same in order, for going back.

function showBadge(badge, item) {
  const status = item.is_copy ? "Copied draft" : STATUS_NAMES[item.status];
  const parts = [item.lost === null ? status : "Changed elsewhere"];
  if (item.confidence !== null) parts.push(`${percent(item.confidence)} sure`);
  if (item.skipped) parts.push("skipped");
  if (item.problem) parts.push("cannot be read");
  if (typings.get(item.id)) parts.push("unsaved");
  Object.assign(badge, { textContent: parts.join(" · "), className: `badge ${item.lost === null ? item.status : "lost"}` });
}

// The caption, with the words that are doubted underlined.
function showMarked(element, item) {
  element.replaceChildren();
  for (const [text, isDoubted] of item.parts.length ? item.parts : [[item.text, false]]) add(element, isDoubted ? "u" : "span", "", text);
}

function newCard(item) {
  const card = Object.assign(document.createElement("div"), { className: "card", id: `card-${item.id}`, role: "option" });
  Object.assign(add(card, "img", ""), { loading: "lazy", alt: "", src: addressOf("picture", { id: item.id }) });
  const about = add(card, "div", "about");
  add(about, "div", "name", item.name);
  add(about, "div", "text").dir = "auto";
  add(about, "div", "badge");
  add(add(about, "div", "meter"), "div", "");
  card.onclick = () => {
    openItem(list.items.find((other) => other.id === item.id));
    byId("editor").scrollIntoView({ block: "nearest" });
    byId("caption").focus({ preventScroll: true });
  };
  return card;
}

function drawCard(card, item) {
  const [, text, badge, meter] = card.lastChild.children;
  showMarked(text, item);
  showBadge(badge, item);
  meter.hidden = item.confidence === null;
  meter.className = `meter ${item.confidence < 0.4 ? "low" : item.confidence < 0.7 ? "middling" : "high"}`;
  meter.firstChild.style.width = percent(item.confidence ?? 0);
  card.ariaSelected = String(item.id === editor.item?.id);
  return card;
}

function drawList() {
  const cards = list.items.map((item) => drawCard(byId(`card-${item.id}`) ?? newCard(item), item));
  const grid = byId("grid");
  if (cards.length !== grid.children.length || cards.some((card, index) => grid.children[index] !== card)) grid.replaceChildren(...cards);
  grid.hidden = !cards.length;
  if (byId(`card-${editor.item?.id}`)) grid.setAttribute("aria-activedescendant", `card-${editor.item.id}`);
  else grid.removeAttribute("aria-activedescendant");
  const end = list.offset + list.items.length;
  byId("shown").textContent = list.total ? `${list.offset + 1} to ${end} of ${list.total.toLocaleString()}` : "None";
  byId("previous-page").disabled = !list.offset;
  byId("next-page").disabled = end >= list.total;
  Object.assign(byId("show-hidden"), { hidden: !list.hidden, textContent: `The filter hides ${counted(list.hidden, "more result")}. Show all` });
}

async function loadList(offset = list.offset) {
  const request = ++list.requests;
  const query = { search: byId("search").value, show: byId("filter").value, order: byId("order").value };
  const answer = await get("images", { ...query, offset, count: PAGE_SIZE });
  if (request === list.requests) { // Otherwise a later request has overtaken this one.
    Object.assign(list, answer);
    drawList();
  }
  return answer.items;
}

const placeOfOpen = () => list.items.findIndex((item) => item.id === editor.item?.id);

// The photograph after the open one. By doubt, it is the least sure of those that this sitting has not yet shown, since
// drafts and checks keep arriving.
async function following(byDoubt) {
  const isNew = (item) => item.id !== editor.item?.id && !(byDoubt && visited.has(item.id));
  const next = list.items.slice(byDoubt ? 0 : placeOfOpen() + 1).find(isNew);
  if (next) return next;
  // Those that have left the list have made room on this page.
  const known = new Set(list.items.map((item) => item.id));
  const arrived = (await loadList()).find((item) => !known.has(item.id) && isNew(item));
  if (arrived || list.offset + PAGE_SIZE >= list.total) return arrived;
  return (await loadList(list.offset + PAGE_SIZE))[0];
}

async function preceding() {
  while (trail.length) {
    const item = await get("image", { id: trail.pop() }).catch(() => null);
    if (item) return item;
  }
  const place = placeOfOpen();
  return place === 0 && list.offset ? (await loadList(list.offset - PAGE_SIZE)).at(-1) : list.items[place - 1];
}

async function showFrom(offset) {
  localStorage.setItem(`hierattn view ${folderId}`, JSON.stringify([byId("filter").value, byId("order").value]));
  await loadList(offset);
  openItem(list.items[0] ?? null);
}

byId("search").oninput = byId("filter").onchange = byId("order").onchange = telling(() => showFrom(0));
byId("previous-page").onclick = telling(() => showFrom(Math.max(list.offset - PAGE_SIZE, 0)));
byId("next-page").onclick = telling(() => showFrom(list.offset + PAGE_SIZE));
byId("show-hidden").onclick = telling(() => {
  byId("filter").value = "all";
  return showFrom(0);
});
byId("grid").onkeydown = (event) => {
  const step = { ArrowRight: 1, ArrowLeft: -1, ArrowDown: 1, ArrowUp: -1 }[event.key];
  if (event.altKey || !(step || event.key === "Enter")) return;
  event.preventDefault();
  if (!step) byId("caption").focus();
  else if (list.items[placeOfOpen() + step]) openItem(list.items[placeOfOpen() + step]);
};
