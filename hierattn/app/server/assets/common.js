// What every page uses. Captions and file names enter a page only as text.

const byId = (id) => document.getElementById(id);
const percent = (share) => `${Math.round(100 * share)}%`;

function add(parent, tag, className, text) {
  const child = parent.appendChild(document.createElement(tag));
  child.className = className;
  child.textContent = text ?? "";
  return child;
}

function addButton(parent, text, action) {
  return Object.assign(add(parent, "button", "", text), { type: "button", onclick: action });
}

let messageTimer;
// An error stays until the next message.
function tell(text, isError = false, seconds = 5) {
  Object.assign(byId("message"), { textContent: text, className: isError ? "error" : "" });
  clearTimeout(messageTimer);
  if (!isError) messageTimer = setTimeout(() => (byId("message").textContent = ""), 1000 * seconds);
}

function download(name, blob) {
  const link = Object.assign(document.createElement("a"), { href: URL.createObjectURL(blob), download: name });
  link.click();
  setTimeout(() => URL.revokeObjectURL(link.href), 60_000);
}

// The JSON of a request's answer. Any failure becomes an error in plain words, with the status if there was one.
async function fetchJson(address, options, seconds) {
  let response;
  try {
    response = await fetch(address, { ...options, signal: AbortSignal.timeout(1000 * seconds) });
  } catch (error) {
    if (error.name === "TimeoutError") throw new Error(`there was no answer within ${seconds} seconds`);
    throw new Error("hierattn cannot be reached; check that it is still running");
  }
  const answer = await response.json().catch(() => null);
  if (response.ok && answer) return answer;
  const cause = typeof answer?.detail === "string" ? answer.detail : `the server failed, with status ${response.status}`;
  throw Object.assign(new Error(cause), { status: response.status });
}
