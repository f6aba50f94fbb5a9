from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from edge_perception.cli.ros import run_then_exit


def area(
    context: typer.Context,
    file: Annotated[Path, typer.Argument(help="GeoJSON, KML or KMZ, with one polygon or more.")],
    check: Annotated[
        bool, typer.Option("--check", help="Only read the file, which needs no ROS.")
    ] = False,
) -> None:
    """Give the swarm the area to search. With keys, add: --ros-args -p key_file:=..."""
    from edge_perception.mapping.planning.area_files import read_area

    print(search_area := read_area(file.expanduser()), flush=True)
    if check:
        return
    with run_then_exit() as stop:
        from edge_perception.agent.search_operator import AreaClient
        from edge_perception.ros.member_process import run_operator

        run_operator(partial(AreaClient, search_area), context.obj, stop)
