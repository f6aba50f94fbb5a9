"""Runs the console's web server."""

import asyncio
import errno
import ipaddress
import socket
import threading
from pathlib import Path

import msgspec
from aiohttp import web
from aiohttp.typedefs import Handler

from edge_perception.console.access import (
    Access,
    add_security_headers,
    console_token,
    link_with_token,
)
from edge_perception.console.basemaps import open_basemap
from edge_perception.console.commands import OutdatedError
from edge_perception.console.files import page_routes, tile_routes
from edge_perception.console.host import MissionHost
from edge_perception.console.routes import MissionRoutes
from edge_perception.console.tls import tls_context
from edge_perception.errors import UserError, one_line
from edge_perception.parameters.console import PageSettings

_MAX_REQUEST_BYTES = 16 << 20  # for an area's file
_SHUTDOWN_S = 0.2


class ConsoleServer:
    """Making one checks the settings and takes the port, or any free one if that is in use.

    It serves on a thread and a loop of its own, so that no page can delay or end its host.
    """

    def __init__(self, address: tuple[str, int], settings: PageSettings) -> None:
        self.token = console_token(settings.page_token_file)
        self._basemap = (
            open_basemap(Path(settings.basemap).expanduser()) if settings.basemap else None
        )
        self._tls, self._fingerprint = tls_context(settings.page_certificate, settings.page_key)
        self._socket = _listen(*address)
        bound_to, port = self._socket.getsockname()
        self._is_local = ipaddress.ip_address(bound_to).is_loopback
        self._access = Access(self.token, self._is_local, [address[0], *settings.page_names])
        self.url = f"http{'s' if self._tls else ''}://{address[0]}:{port}/"
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)

    def instructions(self) -> str:
        """How to open it. It holds the token, so it belongs on a terminal and in no log."""
        link = link_with_token(self.url.replace("0.0.0.0", "127.0.0.1"), self.token)
        lines = [f"open the console at {link}"]
        if not self._is_local:
            lines.append(
                f"on another device, use this machine's address, and the token {self.token}"
            )
        if self._fingerprint:
            lines.append(f"its certificate is self-signed, with SHA-256 {self._fingerprint}")
        return "\n".join(lines)

    def start(self, host: MissionHost) -> None:
        self._thread.start()
        asyncio.run_coroutine_threadsafe(self._start(host), self._loop).result()

    def close(self) -> None:
        asyncio.run_coroutine_threadsafe(self._stop(), self._loop).result()
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()

    async def _start(self, host: MissionHost) -> None:
        middlewares = self._access.check, _explain_errors
        app = web.Application(middlewares=middlewares, client_max_size=_MAX_REQUEST_BYTES)
        app.on_response_prepare.append(add_security_headers)
        app.add_routes(page_routes() + MissionRoutes(host, self._access, self._basemap).table())
        if self._basemap:
            app.add_routes(tile_routes(self._basemap))
        self._runner = web.AppRunner(app, access_log=None, shutdown_timeout=_SHUTDOWN_S)
        await self._runner.setup()
        await web.SockSite(self._runner, self._socket, ssl_context=self._tls).start()

    async def _stop(self) -> None:
        await self._runner.cleanup()
        # That leaves out the requests of pages that have gone, which may wait for a stopped host.
        abandoned = asyncio.all_tasks() - {asyncio.current_task()}
        for task in abandoned:
            task.cancel()
        await asyncio.gather(*abandoned, return_exceptions=True)


def _listen(host: str, port: int) -> socket.socket:
    try:
        return socket.create_server((host, port))
    except OSError as error:
        if not (port and error.errno in (errno.EADDRINUSE, errno.EACCES)):
            raise UserError(f"can't serve the console at {host}:{port}: {error.strerror}") from None
        return _listen(host, 0)


@web.middleware
async def _explain_errors(request: web.Request, handler: Handler) -> web.StreamResponse:
    """The page shows a refusal's text to the operator."""
    try:
        return await handler(request)
    except OutdatedError as error:
        raise web.HTTPConflict(text=str(error)) from None
    except (UserError, msgspec.DecodeError, UnicodeError) as error:
        raise web.HTTPBadRequest(text=one_line(error, 1000)) from None
    except asyncio.TimeoutError:
        raise web.HTTPServiceUnavailable(text="the station is too busy to answer") from None
    except OSError as error:
        raise web.HTTPInternalServerError(text=one_line(error, 1000)) from None
