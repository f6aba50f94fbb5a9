"""Decides who may use the console: checks Host and Origin, and the token for every change."""

import hmac
import ipaddress
import re
import secrets
import socket
from collections.abc import Iterable
from pathlib import Path

from aiohttp import web
from aiohttp.typedefs import Handler

from edge_perception.errors import UserError
from edge_perception.system.files import data_folder, read_text, written_atomically

_TOKEN = re.compile(r"[A-Za-z0-9._~-]{12,200}")
_LETTERS = "abcdefghjkmnpqrstuvwxyz23456789"  # none that look alike, since tokens get typed
# Nobody can register these, so no web site can point one at this machine.
_PRIVATE_NAME = re.compile(r"[\w-]+|.+\.(local|lan|home|internal|home\.arpa|localdomain)")
_HOST = re.compile(r"(?:\[([0-9a-f:.]+)\]|([\w.-]+?)\.?)(?::[0-9]+)?")
_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; img-src 'self' data: blob:; base-uri 'none'; "
    "form-action 'none'; frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}


def console_token(file: str = "") -> str:
    """Reads the token, or makes one. It outlasts a restart, so that open pages go on working."""
    path = Path(file).expanduser() if file else data_folder() / "console/token"
    if not path.exists():
        groups = ("".join(secrets.choice(_LETTERS) for _ in range(4)) for _ in range(4))
        token = "-".join(groups)
        try:
            with written_atomically(path) as draft:
                draft.touch(0o600)
                draft.write_text(f"{token}\n")
        except OSError as error:
            if file:
                raise UserError(f"can't write the token to {path}: {error.strerror}") from None
            return token  # a station with a read-only home still runs, with a new token each time
    if not _TOKEN.fullmatch(token := read_text(path, 1 << 20).strip()):
        fix = "delete the file to get a new one"
        raise UserError(f"{path}: a token is 12 to 200 letters, digits and dashes; {fix}")
    return token


def link_with_token(url: str, token: str) -> str:
    """The address to open. Browsers never send a fragment, so it stays out of any proxy's log."""
    return f"{url}#token={token}"


class Access:
    """Anyone who can reach the console may look. Only a request with the token changes anything."""

    def __init__(self, token: str, is_local: bool, names: Iterable[str]) -> None:
        self._token, self._is_local = token, is_local
        own = [] if is_local else [socket.gethostname()]
        self._names = {name.lower() for name in ("localhost", *own, *names)}

    @web.middleware
    async def check(self, request: web.Request, handler: Handler) -> web.StreamResponse:
        host = request.headers.get("Host", "").lower()
        if not self.is_own_name(host):
            fix = "open it by its IP address, or list this name in page_names (--name)"
            raise web.HTTPForbidden(text=f"the console doesn't answer to this name; {fix}")
        origin = request.headers.get("Origin")
        if origin is not None and origin.lower() not in (f"http://{host}", f"https://{host}"):
            raise web.HTTPForbidden(text="the console takes no requests from other sites")
        if request.method not in ("GET", "HEAD") and not self.has_token(request):
            challenge = {"WWW-Authenticate": "Bearer"}
            raise web.HTTPUnauthorized(text="a change needs the token", headers=challenge)
        return await handler(request)

    def has_token(self, request: web.Request) -> bool:
        given = request.headers.get("Authorization", "")
        return given.isascii() and hmac.compare_digest(given, f"Bearer {self._token}")

    def is_own_name(self, host: str) -> bool:
        """Against DNS rebinding: a web site could point its name here, and then read the map."""
        if not (parts := _HOST.fullmatch(host)):
            return False
        if (name := parts[1] or parts[2]) in self._names:
            return True
        try:
            return ipaddress.ip_address(name).is_loopback or not self._is_local
        except ValueError:
            return not self._is_local and bool(_PRIVATE_NAME.fullmatch(name))


async def add_security_headers(_: web.Request, response: web.StreamResponse) -> None:
    for name, value in _HEADERS.items():
        response.headers.setdefault(name, value)
