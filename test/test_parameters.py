import pytest

from edge_perception.errors import UserError
from edge_perception.parameters.declaration import declarations, updated
from edge_perception.parameters.onboard import CameraSettings, DetectorSettings
from edge_perception.parameters.owners import NODES
from edge_perception.tools.missions.scenario import WorldSettings
from support.commands import ROOT


def parsed(name, value):
    defaults = CameraSettings() if name in declarations(CameraSettings) else DetectorSettings()
    return getattr(updated(defaults, {name: value}), name)


@pytest.mark.parametrize(
    ("name", "spellings", "expected"),
    [
        ("deadline_ms", [30, 30.0, "30", " 3e1 ", None], 30.0),
        ("realtime_priority", [50, 50.0, "50"], 50),
        ("score_threshold", ["auto", "Auto"], None),
        ("cpu_affinity", [2, "2", [2], 2.0], {2}),
        ("cpu_affinity", ["2-3", [2, 3], "2,3", "[2, 3]", "2 3", "2 - 3"], {2, 3}),
        ("cpu_affinity", ["", "all", []], set()),
        ("classes", ["person", ["person"], "[person]", "['person']"], ("person",)),
        ("classes", ["dog, stop sign", ["dog", "stop sign"]], ("dog", "stop sign")),
        ("classes", ["", "all", [], [""]], ()),
        ("class_aliases", ["hiker", "hiker = person", ["hiker: person"]], (("hiker", "person"),)),
        ("camera_rotation_deg", [270, -90, "270.0"], 270),
        ("backend", ["OpenVINO"], "openvino"),
        ("source", [0, "0"], "0"),
        ("source_loop", [True, "True", "yes", 1], True),
    ],
)
def test_spellings(name, spellings, expected):
    assert [parsed(name, value) for value in spellings] == [expected] * len(spellings)


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("deadline_ms", 0),
        ("deadline_ms", float("nan")),
        ("deadline_ms", True),
        ("score_threshold", 50),
        ("score_threshold", "0,5"),
        ("realtime_priority", 1.5),
        ("cpu_affinity", "3-2"),
        ("cpu_affinity", "0-99999999999"),
        ("camera_rotation_deg", 45),
        ("backend", "cuda"),
        ("class_aliases", "a=b=c"),
        ("class_aliases", "=person"),
        ("model", ["a", "b"]),
    ],
)
def test_refusals_name_the_parameter_and_what_it_takes(name, value):
    with pytest.raises(UserError, match=f"^{name} must be .+, not "):
        parsed(name, value)


def reference_table(settings):
    """Returns the manual's table of these parameters, in Markdown."""
    lines = ["| parameter | default | values | meaning |", "| --- | --- | --- | --- |"]
    for name, (kind, default, description, live) in declarations(settings).items():
        shown = str(default).lower() if isinstance(default, bool) else default
        cells = (
            f"`{name}`",
            "" if shown == "" else f"`{shown}`",
            kind.describe(),
            f"{description} Can change while running." if live else description,
        )
        lines.append(f"| {' | '.join(cells)} |")
    return "\n".join(lines)


@pytest.mark.parametrize("settings", [kind for kinds in NODES.values() for kind in kinds])
def test_the_manual_has_the_declared_table(settings):
    table = reference_table(settings)
    assert table in (ROOT / "docs/nodes.md").read_text(), f"docs/nodes.md should hold:\n{table}"


def test_the_simulators_page_has_its_declared_table():
    assert reference_table(WorldSettings) in (ROOT / "docs/simulator.md").read_text()
