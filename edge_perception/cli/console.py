import asyncio
from contextlib import closing
from typing import Annotated

import typer

from edge_perception.errors import UserError
from edge_perception.parameters.console import PageSettings
from edge_perception.system.addresses import listening_address
from edge_perception.system.event_loop import run_loop
from edge_perception.system.lifetime import stop_on_signals
from edge_perception.system.terminal import say, warn

_DEFAULTS = PageSettings()


def console(
    folder: Annotated[
        str,
        typer.Argument(help="What `search` wrote, or a targets_folder; by default this machine's."),
    ] = "",
    mission: Annotated[
        str, typer.Option(help="Its id, number or name; by default the current.")
    ] = "",
    basemap: Annotated[
        str, typer.Option(help="An MBTiles or GeoTIFF file, to show under the map.")
    ] = "",
    address: Annotated[
        str, typer.Option(help="HOST:PORT or PORT. 0.0.0.0:8080 lets a tablet reach it.")
    ] = _DEFAULTS.page_address,
    certificate: Annotated[
        str, typer.Option(help="For HTTPS: a PEM file, or auto for a self-signed certificate.")
    ] = _DEFAULTS.page_certificate,
    key: Annotated[str, typer.Option(help="The certificate's private key, if it is apart.")] = "",
    token_file: Annotated[str, typer.Option(help="Holds the token; made if it is missing.")] = "",
    name: Annotated[
        list[str] | None, typer.Option(help="A further host name that it answers to.")
    ] = None,
) -> None:
    """Review a stored mission in a browser. It needs no ROS and no internet."""
    from edge_perception.console.server import ConsoleServer
    from edge_perception.console.stored_host import StoredHost
    from edge_perception.mapping.mission_log import targets_folder

    if not (listen_at := listening_address("--address", address)):
        raise UserError("--address must be HOST:PORT or PORT")
    settings = PageSettings(
        page_names=tuple(name or ()),
        page_token_file=token_file,
        page_certificate=certificate,
        page_key=key,
        basemap=basemap,
    )
    with (
        closing(asyncio.new_event_loop()) as loop,
        closing(StoredHost(targets_folder(folder), mission, loop, warn)) as host,
    ):
        server, stop = ConsoleServer(listen_at, settings), stop_on_signals()
        server.start(host)
        with closing(server):
            print(server.instructions(), flush=True)
            say("each change is stored at once; Ctrl-C ends the console")
            run_loop(loop, stop)
