"""Which stored mission a member starts on, and what it takes from the disk."""

import asyncio
import time
from contextlib import contextmanager
from functools import partial

from edge_perception.agent.map_service import MapService
from edge_perception.agent.member import MemberContext, MeshMember
from edge_perception.mapping.stored_missions import StoredMission
from edge_perception.parameters.mapping import MapSettings
from edge_perception.parameters.mesh import MeshSettings
from support.memory_link import MemoryLink
from support.pipeline import RecordingLogger
from support.swarm import by_gps


class Member(MeshMember):
    def on_message(self, *_):
        pass


@contextmanager
def running(folder, own_mission=""):
    loop = asyncio.new_event_loop()
    context = MemberContext(
        MeshSettings(), "scout", loop, partial(MemoryLink, {}), RecordingLogger()
    )
    member = Member(context, serves=False, host_suffix="")
    settings = MapSettings(targets_folder=str(folder), own_mission=own_mission)
    service = MapService(member, settings, lambda *_: None)
    yield service.synchronizer
    service.close()
    member.close()
    loop.close()


def fly(folder, score, own_mission=""):
    with running(folder, own_mission) as synchronizer:
        synchronizer.recorder.add_sightings([by_gps(1, 0, score)], time.monotonic())


def test_a_replay_has_a_mission_of_its_own_which_the_next_flight_doesnt_resume(tmp_path):
    fly(tmp_path, 0.9)
    fly(tmp_path, 0.5, "replay")
    stored = StoredMission(tmp_path, "replay")
    assert (stored.store.mission.number, [t.score for t in stored.map.all()]) == (1, [0.5])
    with running(tmp_path) as synchronizer:
        assert [target.score for target in synchronizer.candidates()] == [0.9]


def test_a_member_starts_with_what_was_decided_on_its_stored_mission(tmp_path):
    fly(tmp_path, 0.9)
    stored = StoredMission(tmp_path)
    stored.map.decide(*stored.map.all(), "confirmed", time.monotonic())
    stored.save()
    with running(tmp_path) as synchronizer:
        assert [target.status for target in synchronizer.candidates()] == ["confirmed"]
