"""The memory of a drone's two processes, while its camera, a station and peers come and go."""

import time
from contextlib import ExitStack

from edge_perception.system.terminal import say
from edge_perception.system.vitals import resident_bytes
from edge_perception.tools.bench.report import Report
from edge_perception.tools.bench.runs import ClipCamera, onboard_command
from edge_perception.tools.bench.setup import Setup
from edge_perception.tools.probe import open_probe
from edge_perception.tools.processes import node_command, running

_SECONDS, _ROUND_S = 1200, 20
_WARM_UP_SHARE = 0.2


def run(setup: Setup, report: Report) -> None:
    seconds, samples, frames, answered = setup.seconds or _SECONDS, [], 0, 0
    served = {"full_model": setup.settings.model, "inference_threads": 1, "full_model_quality": 90}
    neighbours = [
        node_command("ground-station", served | {"page_address": "none"}),
        node_command("mesh", served | {"serve": "peers"}, "peer"),
        node_command("mesh", {}, "bystander"),
    ]
    count, number = round(min(_ROUND_S, seconds / 8) * setup.fps), 0
    with running(*onboard_command(setup)) as onboard, running(*node_command("mesh", {})) as mesh:
        start = time.monotonic()
        while time.monotonic() < start + seconds:
            number += 1
            with ExitStack() as stack:  # a new camera, and the next combination of neighbours
                commands = [command for bit, command in enumerate(neighbours) if number >> bit & 1]
                present = [stack.enter_context(running(*command)) for command in commands]
                probe = stack.enter_context(open_probe(onboard.check, setup.reliable))
                camera = ClipCamera(setup, probe, onboard)
                camera.warm_up()
                result = camera.measure(f"round {number}", count)
                for process in (mesh, *present):
                    process.check()
                for process in present[number % 2 :: 2]:  # half of them get no clean shutdown
                    process.kill()
            frames += len(result.frames)
            answered += sum(bool(frame.answer) for frame in result.frames)
            now = time.monotonic() - start
            samples.append((now / 60, *(resident_bytes(p.pid) / 1e6 for p in (onboard, mesh))))
            say(f"{now:.0f} of {seconds:g} s")
    minutes, *memory = zip(*samples, strict=True)
    warm = next(n for n, at in enumerate(minutes) if at * 60 >= _WARM_UP_SHARE * seconds)
    axes, rows = report.figure("Memory over time").subplots(), []
    for name, mb in zip(("onboard", "mesh"), memory, strict=True):
        row = {"process": name, "warm, MB": mb[warm], "at the end": mb[-1]}
        rows.append(row | {"most growth, %": 100 * (max(mb[warm:]) / mb[warm] - 1)})
        axes.plot(minutes, mb, label=name)
    axes.set(xlabel="minutes", ylabel="resident MB", ylim=(0, None))
    axes.legend()
    note = f"{answered} of {frames} frames were answered, in {number} rounds. Nothing crashed."
    report.table(f"A soak of {minutes[-1]:.0f} minutes", rows, note)
