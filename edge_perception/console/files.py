"""Serves what doesn't depend on the mission: the page, Leaflet, and the basemap's tiles."""

import asyncio
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from aiohttp import web
from xstatic.pkg import leaflet

from edge_perception.console.basemaps.tiles import MAX_ZOOM, Basemap, image_type

IMMUTABLE = {"Cache-Control": "private, max-age=86400, immutable"}
_STATIC = Path(__file__).with_name("static")
_TYPES = {
    ".html": "text/html",
    ".js": "text/javascript",
    ".css": "text/css",
    ".svg": "image/svg+xml",
}
_LEAFLET_FILES = "leaflet-src.esm.js", "leaflet.css"


def page_routes() -> list[web.RouteDef]:
    files = {f"/{path.name}": path for path in _STATIC.iterdir() if path.suffix in _TYPES}
    files |= {f"/leaflet/{name}": Path(leaflet.BASE_DIR, name) for name in _LEAFLET_FILES}
    files["/"] = _STATIC / "index.html"

    async def send(request: web.Request) -> web.FileResponse:
        path = files[request.path]
        kind = f"{_TYPES[path.suffix]}; charset=utf-8"
        return web.FileResponse(path, headers={"Content-Type": kind, "Cache-Control": "no-cache"})

    return [web.get(url, send) for url in files]


def tile_routes(basemap: Basemap) -> list[web.RouteDef]:
    reader = ThreadPoolExecutor(1)

    async def send(request: web.Request) -> web.Response:
        zoom, column, row = map(int, request.match_info.values())
        if zoom > MAX_ZOOM or max(column, row) >= 2**zoom:
            raise web.HTTPNotFound
        if not (tile := await asyncio.wrap_future(reader.submit(basemap.tile, zoom, column, row))):
            return web.Response(status=204)
        return web.Response(body=tile, content_type=image_type(tile), headers=IMMUTABLE)

    return [web.get("/tiles/{zoom:[0-9]{1,2}}/{column:[0-9]{1,8}}/{row:[0-9]{1,8}}", send)]
