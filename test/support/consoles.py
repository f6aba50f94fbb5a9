"""Consoles to test: a real station with scripted drones, and a stored mission."""

import asyncio
import json
import re
import subprocess
import threading
import urllib.error
import urllib.request
from contextlib import contextmanager
from functools import partial

from edge_perception.agent.map_service import MapService
from edge_perception.agent.member import MemberContext, MeshMember
from edge_perception.agent.search_service import SearchService
from edge_perception.agent.station import StationAgent, StationAgentSettings
from edge_perception.mapping.flight_recorder import FlightRecorder
from edge_perception.mesh.protocol import MemberStatus, SearchMessage
from edge_perception.parameters.declaration import updated
from edge_perception.parameters.mapping import MapSettings
from edge_perception.parameters.mesh import MeshSettings
from edge_perception.parameters.search import AreaSettings
from edge_perception.tools.processes import running
from support.commands import COMMAND
from support.memory_link import MemoryLink
from support.pipeline import TIMEOUT_S, RecordingLogger
from support.swarm import HOME, by_gps, picture
from support.waiting import until

HEALTHY = MemberStatus("", drone=True, rung="final_exit", model="spotter")
FLOWN_AT = 1_700_000_000


class Client:
    """Speaks to a console as a program would."""

    def __init__(self, url, token, tls=None):
        self.url, self.token, self.link = url, token, f"{url}#token={token}"
        handlers = urllib.request.ProxyHandler({}), urllib.request.HTTPSHandler(context=tls)
        self._opener = urllib.request.build_opener(*handlers)

    def fetch(self, path, body=None, **headers):
        """Returns the status, the headers and the body."""
        try:
            reply = self._opener.open(urllib.request.Request(self.url + path, body, headers))
        except urllib.error.HTTPError as error:
            reply = error
        with reply:
            return reply.status, reply.headers, reply.read()

    def get(self, path):
        return json.loads(self.fetch(path)[2])

    def candidates(self):
        """Best first."""
        listed = filter(None, self.get("api/changes")["candidates"].values())
        return sorted(listed, key=lambda candidate: -candidate["rank"])

    def command(self, command, mission=None, **fields):
        """Returns the status and the text."""
        path = f"api/missions/{mission or self.get('state.json')['mission']['id']}/{command}"
        token = {"Authorization": f"Bearer {self.token}"}
        status, _, body = self.fetch(path, json.dumps(fields).encode(), **token)
        return status, body.decode()

    def decide(self, candidate, status):
        shown = {"seen_status": candidate["status"], "evidence": candidate["evidence"]}
        return self.command("decide", id=candidate["id"], status=status, **shown)


class ScriptedDrone(MeshMember):
    """Has a drone's map and search, and sees what it is told to."""

    def __init__(self, context):
        super().__init__(context, serves=False)
        self.map = MapService(self, MapSettings(), lambda *_: None)
        self.search = SearchService(self, self.map, (MapSettings(), AreaSettings()), False)
        self.map.synchronizer.status = HEALTHY.at(*HOME)
        self.started_at = self.loop.time()

    def on_message(self, member, message, link_sample):
        if isinstance(message, SearchMessage):
            self.search.on_message(message)
        else:
            self.map.synchronizer.on_message(member, message)

    def see(self, sightings):
        """Has them in view for a second that has just ended."""
        recorder, now = self.map.synchronizer.recorder, self.loop.time()
        for each in sightings:
            recorder.add_thumbnail(each.track, picture(each.score, each.track % 200))
        for age in (1, 0.5, 0):
            recorder.add_sightings(sightings, now - age)


class LiveStation:
    """A station and its drones, on a loop with a thread of its own."""

    def __init__(self, model, **parameters):
        self.loop, self._receivers = asyncio.new_event_loop(), {}
        self._thread = threading.Thread(target=self.loop.run_forever, daemon=True)
        self._thread.start()
        given = {"full_model": str(model.folder), "backend": "onnxruntime", "inference_threads": 1}
        given |= {"second_opinion": "none", "page_address": 0, **parameters}
        settings = StationAgentSettings(*(updated(s, given) for s in StationAgentSettings()))
        context = self._context("base")
        self.agent = self.call(StationAgent, context, settings, lambda *_: None)
        self.client = Client(self.agent.console.url, self.agent.console.token)

    def call(self, function, *arguments):
        async def call():
            return function(*arguments)

        return asyncio.run_coroutine_threadsafe(call(), self.loop).result(TIMEOUT_S)

    def add_drone(self, name):
        return self.call(ScriptedDrone, self._context(name))

    def show(self, drone, *sightings):
        """Returns once the station has them all, with their pictures."""

        def count():
            return sum(bool(t.pictures) for t in self.agent.map.synchronizer.map.all())

        until(lambda: self.loop.time() > drone.started_at + 1)
        wanted = self.call(count) + len(sightings)
        self.call(drone.see, list(sightings))
        until(lambda: self.call(count) >= wanted)

    def close(self):
        def close():
            self.agent.close()
            self.loop.stop()

        self.loop.call_soon_threadsafe(close)
        self._thread.join()

    def _context(self, name):
        link = partial(MemoryLink, self._receivers)
        return MemberContext(MeshSettings(), name, self.loop, link, RecordingLogger())


def record_flight(folder, scores, name="north ridge"):
    """Stores a mission as `search` does, with one candidate in each photo, 30 m apart."""
    recorder = FlightRecorder(folder, name, "mavic")
    for n, score in enumerate(scores):
        seen, taken_at = by_gps(n, 30 * (n % 70), score, 30 * (n // 70)), FLOWN_AT + 2 * n
        recorder.add_photo(f"DJI_{n:04}.JPG", taken_at, [seen], [picture(score, n % 200)])
        recorder.add_position(taken_at, seen.latitude, seen.longitude)
    recorder.save()
    return folder


@contextmanager
def console_command(*arguments, tls=None):
    words = *COMMAND, "console", "--address", 0, *arguments
    with running(*words, stdout=subprocess.PIPE, text=True) as process, process.stdout:
        yield Client(*re.search(r"(http\S+)#token=(\S+)", process.stdout.readline()).groups(), tls)
    assert process.returncode == 0
