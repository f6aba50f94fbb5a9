"""`edge-perception targets`: the swarm's map, and stored missions."""

import typer

from edge_perception.cli.targets import decisions, missions, results
from edge_perception.cli.targets.shared import run_map_client

__all__ = ["app", "run_map_client"]

app = typer.Typer(
    help="The swarm's map. A command that changes it takes: --ros-args -p key_file:=...",
    no_args_is_help=True,
)
_DECISIONS = {  # by command: the decision, and the help
    "confirm": ("confirmed", "Tell the swarm that these targets are real."),
    "dismiss": (
        "dismissed",
        "Take these targets off the swarm's map. New evidence, or `confirm`, brings one back.",
    ),
    "unsure": ("unsure", "Mark these targets as reviewed, but in doubt. They stay on the map."),
}
for _name, (_decision, _help) in _DECISIONS.items():
    app.command(_name, help=_help)(decisions.decision_command(_decision))
app.command()(decisions.note)
app.command()(decisions.undo)
app.command()(missions.new_mission)
app.command()(missions.rename_mission)
app.command()(missions.resume)
app.command("missions")(missions.show_missions)
app.command("list")(results.list_candidates)
app.command()(results.export)
