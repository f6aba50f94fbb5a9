"""Fails when a new model or release finds other things in your bag than before. Needs no ROS.

Once, with a model that you trust: edge-perception detect flight_03 --no-track --out flight_03.jsonl
"""

import os

from edge_perception import Detector, evaluate

BAG = os.getenv("BAG", "flight_03")
MODEL = os.getenv("MODEL", "person-aerial")
MIN_AP50 = 90


def test_the_bag_gives_what_it_gave_before():
    result = evaluate(Detector(MODEL), BAG, f"{BAG}.jsonl")
    assert result.ap50 >= MIN_AP50, str(result)
