// What the page's other scripts share: the server, this tab's editor, and messages.

const MODEL_SECONDS = 300;
const { folder, folder_id: folderId, store } = JSON.parse(byId("data").textContent);
const token = new URLSearchParams(location.search).get("token");
const addressOf = (path, query = {}) => `api/${path}?${new URLSearchParams({ ...query, token })}`;
const get = (path, query) => fetchJson(addressOf(path, query), {}, 60);

function post(path, body = {}) {
  const options = { method: "POST", body: JSON.stringify(body), headers: { "Content-Type": "application/json" } };
  return fetchJson(addressOf(path), options, MODEL_SECONDS);
}

// A reload keeps the tab's name. A duplicated tab has a copy of its session, and must get a name of its own.
function nameOfThisTab() {
  const name = sessionStorage.getItem("hierattn tab that was left") ?? Math.random().toString(36).slice(2);
  const forget = () => sessionStorage.removeItem("hierattn tab that was left");
  forget();
  addEventListener("pageshow", forget);
  addEventListener("pagehide", () => sessionStorage.setItem("hierattn tab that was left", name));
  return name;
}

const typings = new Typings(localStorage, folderId, nameOfThisTab());
const editor = new Editor({ get, post }, typings, sessionStorage);
const counted = (count, noun) => `${count.toLocaleString()} ${noun}${count === 1 ? "" : "s"}`;

// An event handler that shows its failure.
function telling(action) {
  return (...inputs) =>
    Promise.resolve(action(...inputs)).catch((error) => {
      tell(`That failed: ${error.message}.`, true);
      drawEditor();
    });
}

// A dialog hides the page's own message, so it shows its failures itself.
const failingInto = (id, action) => () => action().catch((error) => (byId(id).textContent = `That failed: ${error.message}.`));

// One at a time, so that a second key or click cannot act on what has not been shown yet.
let isBusy = false;
function alone(action) {
  return async (...inputs) => {
    if (isBusy) return;
    isBusy = true;
    try {
      await action(...inputs);
    } finally {
      isBusy = false;
    }
  };
}
