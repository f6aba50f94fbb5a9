"""The console's HTTP interface. docs/console.md lists it."""

import asyncio
import re
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any
from urllib.parse import quote

import msgspec
from aiohttp import web

from edge_perception.console.access import Access
from edge_perception.console.basemaps.tiles import Basemap
from edge_perception.console.commands import COMMANDS, OutdatedError
from edge_perception.console.descriptions import opaque, picture_name
from edge_perception.console.files import IMMUTABLE
from edge_perception.console.host import MissionHost
from edge_perception.console.state import whole_state
from edge_perception.console.watcher import MissionWatcher
from edge_perception.errors import UserError
from edge_perception.mapping.entries import MAX_TEXT, Key
from edge_perception.mapping.export import FORMATS, MissionExport
from edge_perception.mapping.pictures import subject_of
from edge_perception.mapping.planning.area import SearchArea
from edge_perception.mapping.planning.area_files import read_area
from edge_perception.mapping.stored_missions import list_missions
from edge_perception.mapping.wide_pictures import read_wide_picture

_COMPRESS_ABOVE_BYTES = 2000


class _ExportOptions(msgspec.Struct, forbid_unknown_fields=True):
    everything: bool = False
    height_m: float = MissionExport._field_defaults["height_m"]
    spacing_m: float = MissionExport._field_defaults["spacing_m"]


class MissionRoutes:
    def __init__(self, host: MissionHost, access: Access, basemap: Basemap | None) -> None:
        self._host, self._access, self._basemap = host, access, basemap
        self._watcher = MissionWatcher(host)
        self._slow_work = asyncio.Lock()  # one at a time, since the host needs the same cores

    def table(self) -> list[web.RouteDef]:
        return [
            web.get("/state.json", self._state),
            web.get("/api/setup", self._setup),
            web.get("/api/changes", self._changes),
            web.get("/api/missions", self._missions),
            web.get("/pictures/{id}/{name}", self._picture),
            web.get("/pictures/{id}/{name}/surroundings", self._surroundings),
            web.get("/exports/{name}", self._export),
            web.post("/api/missions/{mission}/area-file", self._area_file),
            web.post("/api/missions/{mission}/{command}", self._command),
        ]

    async def _state(self, _: web.Request) -> web.Response:
        snapshot = await self._watcher.on_host(self._host.snapshot)
        return _json(await asyncio.to_thread(whole_state, snapshot))

    async def _setup(self, request: web.Request) -> web.Response:
        setup = {
            "is_live": self._host.is_live,
            "may_change": self._access.has_token(request),
            "basemap": self._basemap.info._asdict() if self._basemap else None,
            "exports": [(suffix[1:], f.title, f.purpose) for suffix, f in FORMATS.items()],
            "export_options": _ExportOptions(),
            "max_text_length": MAX_TEXT,
        }
        return _json(setup)

    async def _changes(self, request: web.Request) -> web.Response:
        since = msgspec.convert(request.query.get("since", "0"), int, strict=False)
        changes = await self._watcher.changes(request.query.get("epoch", ""), since)
        return _json(msgspec.Raw(changes))

    async def _missions(self, _: web.Request) -> web.Response:
        stored = await asyncio.to_thread(list_missions, self._host.folder)
        return _json([{**m.mission._asdict(), "changed_at": m.changed_at} for m in stored[::-1]])

    async def _picture(self, request: web.Request) -> web.Response:
        jpeg = await self._jpeg(request)
        return web.Response(body=jpeg, content_type="image/jpeg", headers=IMMUTABLE)

    async def _surroundings(self, request: web.Request) -> web.Response:
        """Gives the wider picture that a recorded flight may have, with its box in a header."""
        folder = (await self._watcher.feed()).snapshot.flight_folder
        wide = read_wide_picture(folder, await self._jpeg(request)) if folder else None
        if not (wide and (subject := subject_of(wide))):
            return web.Response(status=204)
        headers = {"X-Box": opaque(subject.box), **IMMUTABLE}
        return web.Response(body=wide, content_type="image/jpeg", headers=headers)

    async def _jpeg(self, request: web.Request) -> bytes:
        target = (await self._watcher.feed()).candidates.items.get(request.match_info["id"])
        for jpeg in target.pictures if target else ():
            if picture_name(jpeg) == request.match_info["name"]:
                return jpeg
        raise web.HTTPNotFound

    async def _export(self, request: web.Request) -> web.Response:
        if not (format_ := FORMATS.get(suffix := f".{request.match_info['name']}")):
            raise web.HTTPNotFound
        options = msgspec.convert(dict(request.query), _ExportOptions, strict=False)
        async with self._slow_work:
            contents = await self._watcher.on_host(self._host.contents)
            contents = contents._replace(**msgspec.structs.asdict(options))
            body = await asyncio.to_thread(format_.write, contents)
        words = re.findall(r"\w+", f"mission {contents.mission.number} {contents.mission.name}")
        disposition = f"attachment; filename*=UTF-8''{quote('-'.join(words)[:60])}{suffix}"
        headers = {"Content-Type": format_.media_type, "Content-Disposition": disposition}
        return web.Response(body=body, headers=headers)

    async def _command(self, request: web.Request) -> web.Response:
        if not (kind := COMMANDS.get(request.match_info["command"])):
            raise web.HTTPNotFound
        command = msgspec.json.decode(await request.read(), type=kind)
        return await self._change(request, lambda: command.run(self._host))

    async def _area_file(self, request: web.Request) -> web.Response:
        area = await asyncio.to_thread(_read_uploaded_area, await request.read())
        return await self._change(request, lambda: self._host.give_area(area))

    async def _change(self, request: web.Request, run: Callable[[], Key | None]) -> web.Response:
        """Replies with the version of the feed that shows the change."""

        def run_on_that_mission() -> Key | None:
            if self._host.mission.id != request.match_info["mission"]:
                raise OutdatedError("another mission has just been opened")
            return run()

        action = await self._watcher.on_host(run_on_that_mission)
        feed = await self._watcher.feed(at_once=True)
        reply = {"epoch": feed.epoch, "version": feed.version}
        return _json(reply | {"action": opaque(action) if action else None})


def _read_uploaded_area(data: bytes) -> SearchArea:
    with tempfile.NamedTemporaryFile() as file:
        Path(file.name).write_bytes(data)
        try:
            return read_area(Path(file.name))
        except UserError as error:
            raise UserError(str(error).replace(file.name, "the file")) from None


def _json(value: Any) -> web.Response:
    body = msgspec.json.encode(value)
    response = web.Response(body=body, content_type="application/json")
    if len(body) > _COMPRESS_ABOVE_BYTES:
        response.enable_compression()
    return response
