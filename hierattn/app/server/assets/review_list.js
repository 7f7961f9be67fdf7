// The list of photographs: one page of it at a time, as the server sorts and filters it.

const PAGE_SIZE = 60;
const STATUS_NAMES = { none: "No caption", draft: "Draft", accepted: "Accepted", edited: "Edited", yours: "Written earlier" };
const token = new URLSearchParams(location.search).get("token");
const list = { items: [], total: 0, offset: 0, requests: 0 };

const addressOf = (path, query = {}) => `api/${path}?${new URLSearchParams({ ...query, token })}`;
const get = (path, query) => fetchJson(addressOf(path, query), {}, 60);

function post(path, body = {}, seconds = 60) {
  const options = { method: "POST", body: JSON.stringify(body), headers: { "Content-Type": "application/json" } };
  return fetchJson(addressOf(path), options, seconds);
}

function tell(text, isError = false) {
  Object.assign(byId("message"), { textContent: text, className: isError ? "error" : "quiet" });
}

// An event handler that shows its failure.
function telling(action) {
  return (...inputs) => Promise.resolve(action(...inputs)).catch((error) => tell(`That failed: ${error.message}.`, true));
}

function showBadge(badge, item) {
  const parts = [item.lost === null ? STATUS_NAMES[item.status] : "Changed elsewhere"];
  if (item.confidence !== null) parts.push(`${percent(item.confidence)} sure`);
  if (item.skipped) parts.push("skipped");
  if (item.problem) parts.push("cannot be read");
  Object.assign(badge, { textContent: parts.join(", "), className: `badge ${item.lost === null ? item.status : "lost"}` });
}

function newCard(item) {
  const card = Object.assign(document.createElement("div"), { className: "card", id: `card-${item.id}`, role: "option" });
  Object.assign(add(card, "img", ""), { loading: "lazy", alt: item.name, src: addressOf("picture", { id: item.id }) });
  add(card, "div", "badge");
  add(card, "div", "text").dir = "auto";
  card.onclick = telling(async () => {
    await leaveFor(list.items.find((other) => other.id === item.id));
    byId("editor").scrollIntoView({ block: "nearest" });
    byId("caption").focus();
  });
  return card;
}

function drawList() {
  const cards = list.items.map((item) => {
    const card = byId(`card-${item.id}`) ?? newCard(item);
    showBadge(card.children[1], item);
    card.children[2].textContent = item.text;
    card.ariaSelected = String(item.id === editor.item?.id);
    return card;
  });
  const grid = byId("grid");
  if (cards.length !== grid.children.length || cards.some((card, index) => grid.children[index] !== card)) grid.replaceChildren(...cards);
  grid.setAttribute("aria-activedescendant", editor.item ? `card-${editor.item.id}` : "");
  const end = list.offset + list.items.length;
  byId("shown").textContent = list.total ? `${list.offset + 1} to ${end} of ${list.total.toLocaleString()}` : "None";
  byId("previous-page").disabled = !list.offset;
  byId("next-page").disabled = end >= list.total;
}

async function loadList(offset = list.offset) {
  const request = ++list.requests;
  const query = { search: byId("search").value, show: byId("filter").value, order: byId("order").value };
  const answer = await get("images", { ...query, offset, count: PAGE_SIZE });
  if (request !== list.requests) return; // A later request has overtaken this one.
  Object.assign(list, answer);
  drawList();
}

// The photograph `step` places from the open one. The list turns its page where it must.
async function neighbour(step) {
  const place = list.items.findIndex((item) => item.id === editor.item?.id);
  const wanted = place < 0 ? 0 : place + step;
  if (list.items[wanted]) return list.items[wanted];
  const absolute = list.offset + wanted;
  if (absolute < 0 || absolute >= list.total) return null;
  await loadList(absolute - (absolute % PAGE_SIZE));
  return list.items[absolute - list.offset];
}

async function move(step) {
  const item = await neighbour(step);
  if (item) await leaveFor(item);
}

async function showFrom(offset) {
  await loadList(offset);
  await leaveFor(list.items[0] ?? null);
}

byId("search").oninput = byId("filter").onchange = byId("order").onchange = telling(() => showFrom(0));
byId("previous-page").onclick = telling(() => showFrom(Math.max(list.offset - PAGE_SIZE, 0)));
byId("next-page").onclick = telling(() => showFrom(list.offset + PAGE_SIZE));
byId("grid").onkeydown = telling((event) => {
  const columns = getComputedStyle(byId("grid")).gridTemplateColumns.split(" ").length;
  const step = { ArrowRight: 1, ArrowLeft: -1, ArrowDown: columns, ArrowUp: -columns }[event.key];
  if (event.altKey || !(step || event.key === "Enter")) return;
  event.preventDefault();
  return step ? move(step) : byId("caption").focus();
});
