"""Records whose caption lies deep inside them. Each becomes a plain row with an image and its captions."""

from typing import Any

from hierattn.app.folders.tables import is_image_name

ANSWERING_ROLES = ("gpt", "assistant", "model")


def flatten(cells: dict[str, Any]) -> dict[str, Any]:
    """Any other record stays as it is, except that pandas's NaN becomes an empty cell."""
    cells = {key: None if isinstance(x, float) and x != x else x for key, x in cells.items()}
    if isinstance(cells.get("images"), list) and len(cells["images"]) == 1:
        cells["image"] = cells.pop("images")[0]
    if isinstance(cells.get("image"), dict) and cells["image"].get("path"):  # Hugging Face's image column.
        cells["image"] = cells["image"]["path"]
    if isinstance(cells.get("data"), dict) and isinstance(cells.get("annotations"), list):
        return _label_studio(cells)
    for key in ("conversations", "conversation", "messages"):
        if _objects(cells.get(key)):
            return _conversation(_objects(cells.pop(key))) | cells
    return cells


def _objects(value: Any) -> list[dict[str, Any]]:
    return [item for item in value if isinstance(item, dict)] if isinstance(value, list) else []


def _conversation(turns: list[dict[str, Any]]) -> dict[str, Any]:
    """The caption is the first answer, in LLaVA's layout or OpenAI's. Later answers are to further questions."""
    found: dict[str, Any] = {"caption": None}
    for turn in turns:
        content = turn.get("value", turn.get("content"))
        parts = _objects(content)
        for part in parts:
            if isinstance(part.get("image"), str):
                found["image"] = part["image"]
        if turn.get("from", turn.get("role")) in ANSWERING_ROLES:
            texts = [part["text"] for part in parts if isinstance(part.get("text"), str)]
            return found | {"caption": " ".join(texts) if parts else content}
    return found


def _label_studio(task: dict[str, Any]) -> dict[str, Any]:
    """Only what people typed counts: not a model's `predictions`, nor a skipped task, nor the text of one region."""
    names = (x.partition("?d=")[2] or x for x in task["data"].values() if isinstance(x, str))
    results = [
        result
        for annotation in _objects(task["annotations"])
        if not annotation.get("was_cancelled")
        for result in _objects(annotation.get("result"))
        if result.get("type") == "textarea" and isinstance(result.get("value"), dict) and "x" not in result["value"]
    ]
    cells: dict[str, Any] = {"image": next(filter(is_image_name, names), None)}
    for result in results:
        # Each text field of the form is a column. If there are several, the user is asked to choose.
        name = str(result.get("from_name"))
        column = name if "caption" in name.lower() else f"text_{name}"
        text = result["value"].get("text")
        cells.setdefault(column, []).extend(text if isinstance(text, list) else [text])
    return cells
