"""How far a round of learning has got, from the events that the trainer reports."""

import contextlib
import json
from pathlib import Path
from typing import Any, NamedTuple

#: The work after the steps is validation, scoring and loading the new model. It takes about this many times as long as
#: the work before them.
AFTER_OVER_BEFORE = 1.0
#: The first steps are slow, since their graph is still being built.
SLOW_STEPS = 2


class Estimate(NamedTuple):
    stage: str
    seconds_left: float | None  # None until a few steps have been timed.


def read_events(path: Path) -> list[dict[str, Any]]:
    events = []
    for line in path.read_text(encoding="ascii").splitlines() if path.exists() else ():
        with contextlib.suppress(ValueError):  # The last line may be only half written.
            events.append(json.loads(line))
    return events


def estimate(events: list[dict[str, Any]], began: float, now: float) -> Estimate:
    plan: dict[str, int] = next((event["plan"] for event in events if "plan" in event), {})
    steps = [event for event in events if "step" in event]
    if not steps:
        return Estimate("Trying the present model" if plan else "Looking at the photographs", None)
    plan |= {event["phase"]: event["steps"] for event in steps}
    left = sum(plan.values()) - len(steps)
    stage = "Training" if steps[-1]["step"] < steps[-1]["steps"] else "Trying the new model"
    first_phase = [event for event in steps if event["phase"] == steps[0]["phase"]][SLOW_STEPS - 1 :]
    if len(first_phase) < 3:
        return Estimate(stage, None)
    each = (first_phase[-1]["time"] - first_phase[0]["time"]) / (len(first_phase) - 1)
    before = first_phase[0]["time"] - began
    spent_after = max(0.0, now - began - before - each * (len(steps) - SLOW_STEPS))
    # Work that takes longer than expected is never said to be about to end.
    return Estimate(stage, left * each + max(AFTER_OVER_BEFORE * before - spent_after, 0.15 * before))
