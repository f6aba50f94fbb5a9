"""Fails when a new model or release finds other things in your bag than before. Needs no ROS.

Once, with a model that you trust: edge-perception detect flight_03 --no-track --out flight_03.jsonl
"""

import os
import subprocess

BAG = os.getenv("BAG", "flight_03")
MODEL = os.getenv("MODEL", "person-small")
LEAST_AP50 = 90


def test_the_bag_gives_what_it_gave_before():
    command = ["edge-perception", "model", "evaluate", MODEL, BAG, "--labels", f"{BAG}.jsonl"]
    table = subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout
    _, _, _, ap50, _ = table.splitlines()[-1].split()
    assert float(ap50) >= LEAST_AP50, table
