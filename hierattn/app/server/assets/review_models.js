// Learning, and the person's choice among the models.

function timeLeft(seconds) {
  if (seconds === null) return "";
  return seconds < 45 ? "Under a minute left" : `About ${counted(Math.round(seconds / 60), "minute")} left`;
}

function showLearning({ learning, counts, fewest_captions: fewest, undecided, model, is_copying: isCopying }) {
  const { state, text, share, seconds_left: left } = learning;
  const isRunning = state === "running";
  const shown = !isRunning && undecided ? "A new model is ready." : text;
  byId("learning").hidden = !shown;
  if (byId("learning-text").textContent !== shown) byId("learning-text").textContent = shown;
  byId("learning-bar").hidden = byId("stop-learning").hidden = !isRunning;
  byId("compare").hidden = isRunning || !undecided;
  if (share === null) byId("learning-bar").removeAttribute("value");
  else byId("learning-bar").value = share;
  byId("learning-left").textContent = isRunning ? timeLeft(left) : "";
  const lacking = fewest - counts.accepted - counts.edited - counts.yours;
  byId("learn").disabled = isRunning || lacking > 0;
  byId("learn").textContent = lacking > 0 ? `Learn after ${lacking} more` : "Learn my style";
  byId("open-models").textContent = `Model: ${model}${isCopying ? ", and copying" : ""}`;
}

function decision(parent, label, kind, name, className = "") {
  const decide = async () => {
    if (kind === "delete" && !confirm(`Delete ${name} from the disk? Your captions stay.`)) return;
    await post("decide", { decision: kind, name });
    if (kind === "delete") await drawModels();
    else byId("models-dialog").close();
    if (kind === "use") tell(`${name || "The first model"} now redrafts what nobody has touched.`);
    await look();
  };
  addButton(parent, label, failingInto("models-summary", decide)).className = className;
}

function drawExamples(parent, { old, examples }, name) {
  const table = add(parent, "table", "examples");
  const head = add(table, "tr", "");
  for (const title of ["Photograph", `Old: ${old}`, `New: ${name}`]) add(head, "th", "", title);
  for (const example of examples) {
    const row = add(table, "tr", "");
    const cell = add(row, "td", "", example.id ? "" : example.name);
    if (example.id) Object.assign(add(cell, "img", ""), { src: addressOf("picture", { id: example.id }), alt: example.name });
    for (const text of [example.old, example.new]) add(row, "td", "", text).dir = "auto";
  }
}

function drawRound({ name, is_finished: isFinished, megabytes, report }, { in_use: inUse, undecided }) {
  const section = add(byId("models"), "section", "round");
  add(section, "h3", "", `${name}${name === inUse ? ", in use" : ""}`);
  const learnt = report ? `Learnt from ${counted(report.photographs, "photograph")}.` : isFinished ? "" : "It was never finished.";
  add(section, "p", "quiet", `${learnt} It takes ${megabytes} MB.`);
  const [before, after] = report?.losses ?? [];
  if (report?.losses) {
    const advice = after < before ? "We recommend it: it is nearer to your captions." : "We recommend the old one: this is no nearer to your captions.";
    const figures = `On ${counted(report.held_out, "held-out photograph")}, the loss went from ${before.toFixed(1)} to ${after.toFixed(1)}, and lower is better.`;
    add(section, "p", "", `${advice} ${figures}`);
  }
  const buttons = add(section, "div", "row");
  if (name !== inUse && isFinished) decision(buttons, "Use it", "use", name, name === undecided && after < before ? "primary" : "");
  if (name === undecided) decision(buttons, "Keep the old one", "decline", name, after < before ? "" : "primary");
  else if (name !== inUse) decision(buttons, "Delete", "delete", name);
  if (!report) return;
  const details = Object.assign(add(section, "details", ""), { open: name === undecided });
  add(details, "summary", "", "Drafts of photographs that it has not learnt from");
  drawExamples(details, report, name);
}

async function drawModels() {
  const models = await get("models");
  byId("models").replaceChildren();
  byId("models-summary").textContent = "";
  for (const round of models.rounds) drawRound(round, models);
  const section = add(byId("models"), "section", "round");
  add(section, "h3", "", `${models.base}${models.base === models.in_use ? ", in use" : ""}`);
  add(section, "p", "quiet", "The model that this review began with.");
  if (models.base !== models.in_use) decision(section, "Go back to it", "use", "");
}

byId("open-models").onclick = byId("compare").onclick = telling(async () => {
  await drawModels();
  byId("models-dialog").showModal();
});
byId("learn").onclick = telling(() => post("learn").then(look));
byId("stop-learning").onclick = telling(() => confirm("Stop learning, and discard what has been learnt so far?") && post("stop").then(look));
