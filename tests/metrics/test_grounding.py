import numpy as np
import pytest

from hierattn.metrics import grounding


def test_names_plurals_and_the_longest_phrase():
    words = "Two women and a dog eat hot dogs near orange buses and oranges".split()
    found = list(grounding.mentions(words, ["person", "dog", "hot dog", "bus", "orange"]))
    assert found == [(1, "person"), (4, "dog"), (6, "hot dog"), (10, "bus"), (12, "orange")]


def test_shares_counted_by_hand():
    boxes = np.array([[0, 0, 0.5, 0.5], [0.5, 0.5, 1, 1], [0.5, 0.5, 1, 0.7], [0, 0, 0, 0]])
    truth = {"dog": boxes[:1], "cat": np.array([[0.5, 0.5, 1, 1.0]]), "bus": np.zeros([0, 4])}
    attention = np.eye(4)[[0, 2, 1, 0]]  # The third box covers only 0.4 of the cat.
    assert grounding.summarize(grounding.judge(["dog", "cat", "cat", "bus"], attention, boxes, truth)) == pytest.approx(
        {"named_objects": 4, "named_present": 75, "named_attended": 50, "named_by_chance": 25, "named_first_box": 25}
    )
    assert grounding.summarize([]) == {"named_objects": 0}
