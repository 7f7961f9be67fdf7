// One tab's editing, with no DOM: what is typed and over which text, conflicts, saving, undo and redo.
//
// Typing is kept with its base, the text that it was typed over. It becomes a caption only through `finish`. If a
// person's caption is no longer that base, there is a conflict, which only `keepMine` or `takeTheirs` ends.

// Every tab's typing, in a store that outlives the tab. A tab changes only its own, unless the person discards one.
class Typings {
  constructor(storage, folder, tab) {
    Object.assign(this, { storage, prefix: `hierattn typing ${folder} `, tab });
  }

  get(id) {
    return JSON.parse(this.storage.getItem(`${this.prefix}${this.tab} ${id}`));
  }

  set(id, typing, tab = this.tab) {
    const key = `${this.prefix}${tab} ${id}`;
    if (typing) this.storage.setItem(key, JSON.stringify(typing));
    else this.storage.removeItem(key);
  }

  all() {
    const keys = Array.from({ length: this.storage.length }, (_, index) => this.storage.key(index));
    return keys.filter((key) => key.startsWith(this.prefix)).map((key) => {
      const [tab, id] = key.slice(this.prefix.length).split(" ");
      return { ...JSON.parse(this.storage.getItem(key)), tab, id, isOwn: tab === this.tab };
    });
  }
}

const MOST_STEPS = 200;
const withoutSpacing = (text) => text.normalize().trim().replace(/[^\S\n]+/g, " ");

class Editor {
  // `api` has `get(path, query)` and `post(path, body)`. `session` is a store that outlives a reload of this tab.
  constructor(api, typings, session) {
    Object.assign(this, { api, typings, session, item: null, isGone: false });
    this.steps = JSON.parse(session.getItem(typings.prefix)) ?? { undo: [], redo: [] };
  }

  get typing() {
    return this.item && this.typings.get(this.item.id);
  }

  get text() {
    return this.typing?.text ?? this.item?.text ?? "";
  }

  // A draft or an empty caption under the typing is no loss, so only a person's text makes a conflict.
  get hasConflict() {
    const { item, typing } = this;
    return Boolean(typing) && item.text !== typing.base && !["draft", "none"].includes(item.status);
  }

  // Opens a photograph, or takes the open one's latest state. Nothing is saved.
  open(item) {
    Object.assign(this, { item, isGone: false });
    const isSaved = item && item.status !== "draft" && this.typing?.base !== item.text && this.typing?.text === item.text;
    if (isSaved) this.typings.set(item.id, null);
  }

  type(text) {
    const { id, name } = this.item;
    const isUnchanged = text === this.item.text;
    this.typings.set(id, isUnchanged ? null : { text, name, base: this.typing?.base ?? this.item.text });
  }

  // Puts another text in the place of what is typed, which undo brings back.
  put(text, label) {
    this.#remember({ label, id: this.item.id, typing: this.typing });
    this.type(text);
  }

  takeTheirs() {
    this.put(this.item.text, `dropping your text for ${this.item.name}`);
  }

  keepMine() {
    if (this.typing) this.typings.set(this.item.id, { ...this.typing, base: this.item.text });
  }

  discard({ id, tab, name, text, base }) {
    this.#remember({ label: `discarding the typing for ${name}`, id, tab, typing: { name, text, base } });
    this.typings.set(id, null, tab);
  }

  // Makes the text a person's finished caption. Returns "saved", "unchanged", "conflict" or "typed more".
  async finish(description = "") {
    const { item, typing, text } = this;
    if (this.hasConflict) return "conflict";
    const isUnread = ["draft", "yours"].includes(item.status) || item.lost !== null || description !== "";
    if (!typing && !isUnread) return "unchanged";
    const seen = typing?.base ?? item.text;
    const answer = await this.#orGone(this.api.post("save", { id: item.id, seen, text, description }));
    const isOpen = this.item?.id === item.id;
    if (isOpen) this.item = answer.item;
    if (answer.undo === null) return "conflict";
    const verb = withoutSpacing(text) === withoutSpacing(item.text) ? "accepting" : "saving";
    this.#remember({ label: `${verb} ${item.name}`, number: answer.undo });
    const now = this.typings.get(item.id);
    const hasTypedMore = Boolean(now) && now.text !== text;
    this.typings.set(item.id, hasTypedMore ? { ...now, base: answer.item.text } : null);
    return hasTypedMore || !isOpen ? "typed more" : "saved";
  }

  async skip() {
    const { id, name } = this.item;
    const answer = await this.#orGone(this.api.post("skip", { id }));
    this.#remember({ label: `skipping ${name}`, number: answer.undo });
  }

  async replaceAll(ticket, label) {
    const answer = await this.api.post("replace", { ticket });
    if (answer.undo !== null) this.#remember({ label, number: answer.undo });
    return answer;
  }

  async refresh() {
    const shown = this.item;
    if (!shown || this.isGone) return;
    const item = await this.#orGone(this.api.get("image", { id: shown.id }));
    if (this.item === shown) this.open(item);
  }

  // `direction` is "undo" or "redo". Returns the step's label, and how many captions were left alone.
  async step(direction) {
    const step = this.steps[direction].at(-1);
    if (!step) return null;
    let reverse = null;
    let refused = 0;
    if (step.number === undefined) {
      // The typing that is there now is kept, for the step back.
      const present = this.typings.all().find(({ id, tab }) => id === step.id && tab === (step.tab ?? this.typings.tab));
      const item = await this.api.get("image", { id: step.id }).catch(() => this.item);
      reverse = { ...step, typing: present ? { name: present.name, text: present.text, base: present.base } : null };
      this.typings.set(step.id, step.typing, step.tab);
      this.open(item);
    } else {
      const answer = await this.api.post("undo", { number: step.number }).catch((error) => {
        if (error.status === 410) this.#move(direction, null); // The server has been restarted.
        throw error;
      });
      reverse = answer.redo === null ? null : { label: step.label, number: answer.redo };
      refused = answer.refused;
      if (answer.first) this.open(answer.first);
    }
    this.#move(direction, reverse);
    return { label: step.label, refused };
  }

  #move(direction, reverse) {
    this.steps[direction].pop();
    if (reverse) this.steps[direction === "undo" ? "redo" : "undo"].push(reverse);
    this.#store();
  }

  #remember(step) {
    this.steps = { undo: [...this.steps.undo, step].slice(-MOST_STEPS), redo: [] };
    this.#store();
  }

  #store() {
    this.session.setItem(this.typings.prefix, JSON.stringify(this.steps));
  }

  async #orGone(request) {
    const { item } = this;
    try {
      return await request;
    } catch (error) {
      if (error.status === 410 && this.item === item) this.isGone = true;
      throw error;
    }
  }
}
