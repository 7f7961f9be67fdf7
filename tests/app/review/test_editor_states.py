"""Seeded random sequences over two tabs, a text editor, reloads and restarts. No text may vanish unseen.

The page's `Editor` runs in a browser with no page around it, against the real server and real files.
"""

import contextlib
import itertools
import random

import pytest
from browsing import chromium
from reviewing import ask, reviewing, write_photographs

from hierattn.app.folders.stores.sidecar_store import SidecarStore
from hierattn.app.server.assembly import ASSETS

SCRIPT = """
class Memory extends Map {
  getItem(key) { return this.get(key) ?? null; }
  setItem(key, value) { this.set(key, value); }
  removeItem(key) { this.delete(key); }
  key(index) { return [...this.keys()][index]; }
  get length() { return this.size; }
}
async function send(path, body, query) {
  const [status, answer] = await server(path, body, query);
  if (status !== 200) throw Object.assign(new Error(answer.detail), { status });
  return answer;
}
const api = { get: (path, query) => send(path, null, query), post: (path, body) => send(path, body, {}) };
const [storage, sessions, tabs] = [new Memory(), { a: new Memory(), b: new Memory() }, {}];
const reload = (tab) => (tabs[tab] = new Editor(api, new Typings(storage, "folder", tab), sessions[tab]));
async function act(tab, action, id, text) {
  const editor = action === "reload" || !tabs[tab] ? reload(tab) : tabs[tab];
  if (!editor.item || action === "open") editor.open(await api.get("image", { id }));
  const before = { id: editor.item.id, box: editor.text, shown: editor.item.text, conflict: editor.hasConflict };
  const actions = {
    type: () => editor.type(`${editor.text} ${text}`),
    candidate: () => editor.put(text, ""),
    escape: () => editor.put(editor.item.text, ""),
    finish: () => editor.finish(),
    skip: () => editor.skip(),
    refresh: () => editor.refresh(),
    undo: () => editor.step("undo"),
    redo: () => editor.step("redo"),
    keep: () => editor.hasConflict && (editor.keepMine(), editor.finish()),
    take: () => editor.hasConflict && editor.takeTheirs(),
  };
  try {
    await actions[action]?.();
  } catch (error) {
    if (error.status !== 410) throw error;
  }
  const typed = editor.typings.all().map(({ tab, id, text }) => [tab, id, text]);
  return { before, typed, recoverable: JSON.stringify([editor.steps.undo.at(-1), editor.steps.redo.at(-1)]) };
}
"""
ACTIONS = {"type": 10, "finish": 7, "open": 4, "refresh": 3, "undo": 4, "redo": 2, "keep": 7, "take": 2, "candidate": 1,
           "escape": 1, "skip": 1, "reload": 2, "editor": 3, "restart": 0.3}  # fmt: skip


@pytest.mark.slow
@pytest.mark.parametrize("seed", [0, *(pytest.param(seed, marks=pytest.mark.exhaustive) for seed in range(1, 5))])
def test_no_text_vanishes_unseen(seed, tmp_path):
    chance, words, folder = random.Random(seed), (f"w{n}." for n in itertools.count()), write_photographs(tmp_path, 2)
    with chromium() as context, contextlib.ExitStack() as running:
        review = running.enter_context(reviewing(folder, SidecarStore()))
        paths = {item.id: item.path for item in review.collection.snapshot()}
        page = context.new_page()
        page.expose_function("server", lambda path, body, query: ask(review.port, f"/api/{path}", body, **query))
        page.add_script_tag(content=(ASSETS / "review_state.js").read_text("utf-8") + SCRIPT)

        def persons_texts():
            found = {image: SidecarStore().captions(path) for image, path in paths.items()}
            return {image: next((x.text for x in own if not x.is_draft), None) for image, own in found.items()}

        typed, made_by_tab, conflicts = set(), {"a": set(), "b": set()}, 0
        for action in chance.choices(list(ACTIONS), ACTIONS.values(), k=300):
            tab, image, stored = chance.choice("ab"), chance.choice(list(paths)), persons_texts()
            if action == "editor":
                paths[image].with_suffix(".txt").write_text(next(words))
                continue
            if action == "restart":
                running.close()
                review = running.enter_context(reviewing(folder, SidecarStore()))
                assert persons_texts() == stored
                continue
            found = page.evaluate("(inputs) => act(...inputs)", [tab, action, image, next(words)])
            before, now_typed, now_stored = found["before"], set(map(tuple, found["typed"])), persons_texts()
            conflicts += before["conflict"]
            for image in (image for image in paths if now_stored[image] != stored[image]):
                if action in ("undo", "redo"):  # It takes back only what this tab put there.
                    assert stored[image] is None or stored[image] in made_by_tab[tab]
                else:  # Only finishing saves, and only over a text that the tab showed, with no conflict open.
                    assert action == "keep" or (action == "finish" and not before["conflict"])
                    assert stored[image] in (None, before["shown"]) and now_stored[image] == before["box"].strip()
                made_by_tab[tab].add(now_stored[image])
            for owner, image, text in typed - now_typed:  # Typing is saved, or typed on, or one step from coming back.
                is_typed_on = any(x[:2] == (owner, image) and x[2].startswith(text) for x in now_typed)
                assert owner == tab and (now_stored[image] == text or is_typed_on or text in found["recoverable"])
            typed = now_typed
        assert conflicts > 10 and all(len(texts) > 5 for texts in made_by_tab.values())
