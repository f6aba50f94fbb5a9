"""Serves the station's read-only page."""

import hashlib
import ipaddress
import re
import threading
from collections.abc import Callable
from http.server import BaseHTTPRequestHandler
from pathlib import Path
from socketserver import ThreadingTCPServer
from typing import Any
from urllib.parse import parse_qsl

import msgspec

from edge_perception.console.state import VIEWS, Snapshot, review_page, whole_state
from edge_perception.errors import UserError

_FILES = {"/": "page.html", "/page.js": "page.js", "/page.css": "page.css"}
_TYPES = {".html": "text/html", ".js": "text/javascript", ".css": "text/css"}
_POLICY = "default-src 'self'; img-src 'self' data:; frame-ancestors 'none'"
_MAX_CONNECTIONS, _MAX_PICTURES = 32, 2000


class ConsoleServer(ThreadingTCPServer):
    """Serves the page on a background thread, at any free port if the given one is in use."""

    allow_reuse_address = daemon_threads = True

    def __init__(self, address: tuple[str, int], snapshot: Callable[[], Snapshot]) -> None:
        self.snapshot, self._free_slots = snapshot, threading.Semaphore(_MAX_CONNECTIONS)
        self._pictures: dict[str, bytes] = {}  # by URL: those that pages have lately named
        self._pictures_lock = threading.Lock()
        host, wanted = address
        for port in (wanted, 0):
            try:
                super().__init__((host, port), _Handler)
                break
            except OSError as error:
                if port == 0:
                    problem = f"can't serve the page at {host}:{wanted}: {error.strerror}"
                    raise UserError(problem) from None
        self.url = f"http://{host}:{self.server_address[1]}/"
        self.is_local = ipaddress.ip_address(str(self.server_address[0])).is_loopback
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def picture_url(self, jpeg: bytes) -> str:
        """Names a picture by its content, so that a browser fetches it once."""
        url = f"pictures/{hashlib.sha256(jpeg).hexdigest()[:24]}.jpg"
        with self._pictures_lock:
            self._pictures[url] = self._pictures.pop(url, jpeg)
            if len(self._pictures) > _MAX_PICTURES:
                del self._pictures[next(iter(self._pictures))]
        return url

    def picture(self, url: str) -> bytes | None:
        with self._pictures_lock:
            return self._pictures.get(url)

    def verify_request(self, request: Any, client_address: Any) -> bool:
        return self._free_slots.acquire(blocking=False)

    def process_request_thread(self, request: Any, client_address: Any) -> None:
        try:
            super().process_request_thread(request, client_address)
        finally:
            self._free_slots.release()

    def handle_error(self, request: Any, client_address: Any) -> None:
        """Prints nothing, since browsers often disconnect in the middle of a reply."""


class _Handler(BaseHTTPRequestHandler):
    server: ConsoleServer
    timeout = 5

    def do_GET(self) -> None:
        (path, _, query), host = self.path.partition("?"), self.headers.get("Host", "")
        # Against DNS rebinding: a web site could point its own name at 127.0.0.1, and read the map.
        if self.server.is_local and not re.fullmatch(r"(localhost|127\.[0-9.]+)(:[0-9]+)?", host):
            self.send_error(403, "open this page as localhost")
        elif path == "/state.json":
            self._reply(
                "application/json", msgspec.json.encode(whole_state(self.server.snapshot()))
            )
        elif path == "/review.json":
            self._reply_with_review(dict(parse_qsl(query)))
        elif jpeg := self.server.picture(path[1:]):
            self._reply("image/jpeg", jpeg, "private, max-age=86400, immutable")
        elif name := _FILES.get(path):
            file = Path(__file__).with_name(name)
            self._reply(_TYPES[file.suffix], file.read_bytes())
        else:
            self.send_error(404)

    def log_message(self, format: str, *args: Any) -> None:
        pass

    def _reply_with_review(self, query: dict[str, str]) -> None:
        view, page = query.get("view", "review"), query.get("page", "0")
        if view not in VIEWS or not re.fullmatch("[0-9]{1,6}", page):
            self.send_error(400, f"view is one of {', '.join(VIEWS)}, and page is a number")
            return
        review = review_page(self.server.snapshot(), view, int(page), self.server.picture_url)
        self._reply("application/json", msgspec.json.encode(review))

    def _reply(self, kind: str, body: bytes, caching: str = "no-store") -> None:
        self.send_response(200)
        self.send_header("Content-Type", kind if "image" in kind else f"{kind}; charset=utf-8")
        self.send_header("Content-Length", str(len(body)))
        self.send_header("Content-Security-Policy", _POLICY)
        self.send_header("X-Content-Type-Options", "nosniff")
        self.send_header("Cache-Control", caching)
        self.end_headers()
        self.wfile.write(body)
