"""`edge-perception onboard`, `mesh`, `ground-station` and `play`: the long-running processes."""

from typing import Annotated

import typer

from edge_perception.cli.options import SourceArgument, Topic
from edge_perception.cli.ros import run_then_exit
from edge_perception.parameters.declaration import updated
from edge_perception.parameters.onboard import CameraSettings


def onboard(context: typer.Context) -> None:
    """Run camera_preprocessor and detector. Parameters follow as: --ros-args -p NAME:=VALUE"""
    with run_then_exit() as stop:
        from edge_perception.ros.onboard_process import run_onboard

        run_onboard(context.obj, stop)


def mesh(context: typer.Context) -> None:
    """Run offload_selector and peer_exchange. Parameters follow as: --ros-args -p NAME:=VALUE"""
    with run_then_exit() as stop:
        from edge_perception.ros.member_process import run_mesh

        run_mesh(context.obj, stop)


def ground_station(context: typer.Context) -> None:
    """Serve the full model to drones. Parameters follow as: --ros-args -p NAME:=VALUE"""
    with run_then_exit() as stop:
        from edge_perception.ros.member_process import run_ground_station

        run_ground_station(context.obj, stop)


def play(
    context: typer.Context,
    source: SourceArgument,
    topic: Topic = "",
    image_transport: Annotated[
        str, typer.Option(help="raw for image_raw, compressed for image_raw/compressed.")
    ] = CameraSettings.image_transport,
    fps: Annotated[
        float | None,
        typer.Option(min=0.01, max=1000, help="Frames a second, instead of the recorded pace."),
    ] = None,
    loop: Annotated[bool, typer.Option("--loop", help="Start again at the end.")] = False,
    clock: Annotated[bool, typer.Option("--clock", help="Publish the stamps on /clock.")] = False,
    wait: Annotated[bool, typer.Option("--wait", help="Wait until a detector is ready.")] = False,
    frame_id: Annotated[str, typer.Option(help="A bag's frames keep their own.")] = "camera",
    navigation: Annotated[
        bool, typer.Option("--navigation", help="Publish a bag's pose, fix, range, gimbal and TF.")
    ] = False,
) -> None:
    """Publish a recording or a camera on image_raw and camera_info. Takes --ros-args too."""
    transport = updated(CameraSettings(), {"image_transport": image_transport}).image_transport
    with run_then_exit() as stop:
        from edge_perception.recordings.sources import open_frame_source
        from edge_perception.ros.nodes.player import PlayerNode, PlayOptions
        from edge_perception.ros.runtime.context import rmw_name, ros_context
        from edge_perception.system.dds import plan_dds

        with ros_context(context.obj, plan_dds(rmw_name(), receives_frames=False)):
            is_compressed = transport == "compressed"
            options = PlayOptions(is_compressed, fps, loop, clock, wait, frame_id, navigation)
            player = PlayerNode(options)
            try:
                player.play(open_frame_source(source, player.warn, topic), stop)
            finally:
                player.destroy_node()
