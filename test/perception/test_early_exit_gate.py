"""The gate, which the model's thread and the frames' thread use at the same time."""

import numpy as np

from edge_perception.imaging.detections import Detections
from edge_perception.inference.runner import ExitResult
from edge_perception.perception import early_exit_gate


def uncertain(count):
    boxes = np.array([(20 * n, 0, 20 * n + 10, 10) for n in range(count)]).reshape(-1, 4)
    found = Detections.of(boxes, [0.3] * count, ["person"] * count)
    return ExitResult(found, 0.3, 0, False, found, (0.2, 0.6))


def test_a_final_exit_may_end_while_regions_are_being_resolved(monkeypatch):
    gate, overlaps = early_exit_gate.EarlyExitGate(), early_exit_gate._overlaps
    gate.remember_rejected(uncertain(3), uncertain(0))

    def interrupted(first, second):
        if len(second) == 3:  # comparing with the rejected ones, during which NumPy frees the GIL
            gate.remember_rejected(uncertain(2), uncertain(0))
        return overlaps(first, second)

    monkeypatch.setattr(early_exit_gate, "_overlaps", interrupted)
    _, first = gate.resolve(uncertain(5), Detections.empty())
    _, second = gate.resolve(uncertain(5), Detections.empty())
    assert first.boxes[:, 0].tolist() == [60, 80]
    assert second.boxes[:, 0].tolist() == [40, 60, 80]
