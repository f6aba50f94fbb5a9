"""Real keys and files, over a simulated radio on which each member hears only its neighbours."""

import dataclasses
import random
from functools import partial, partialmethod

import pytest

from edge_perception.errors import UserError
from edge_perception.mesh import protocol
from edge_perception.mesh.keys import Fleet, Identity
from edge_perception.mesh.protocol import BadMessageError, Chunk, SignedManifest, SignedReports
from edge_perception.rollout import coordinator
from edge_perception.rollout.gossip import TICK_S, RolloutGossip
from edge_perception.rollout.manifest import CHUNK_BYTES, MAX_BYTES, RolloutManifest
from edge_perception.rollout.reports import DroneReport, DroneReports
from edge_perception.rollout.store import Package, RolloutStore
from edge_perception.tools.simulation.world import World

NAMES = ["operator", *"abcde"]
RATE = 200_000
FILES = {"bundle/a": random.Random(0).randbytes(600_000), "bundle/empty": b"", "reference/b": b"b"}
OUTSIDE = "bundle/../../x", "../x", "/etc/x", "bundle/..", "bundle/a\\b", "record.json"


class Chain:
    """Members in a row. Each receives those up to `hops` places away."""

    def __init__(self, fleet, seed=0, loss=0.0, hops=1):
        self.fleet, self.world, self.members, self.chunks = fleet, World(seed), {}, []
        self.disk_s = 0.002  # for each job
        self._loss, self._hops, self._reports = loss, hops, {}
        for name in NAMES:
            self.start(name)
        self.world.run(20)

    def start(self, name, model="old"):
        identity, world = Identity.read(self.fleet.file_of(name)), self.world
        member = world.random.getrandbits(63)
        reports, store = DroneReports(identity, self.fleet.revocations), RolloutStore.of(identity)
        broadcast = partial(self._send, name, member)
        gossip = RolloutGossip(
            member, name, store, reports, lambda: world.now, broadcast, self._disk()
        )
        self.members[name] = gossip
        self._reports[name] = DroneReport(name, model=model, counts_false_boxes=True)

        def tick():
            if self.members[name] is gossip:
                gossip.tick()
                if name != "operator":
                    gossip.publish_report(self._reports[name])

        world.every(TICK_S, tick)

    def report(self, name, **fields):
        self._reports[name] = DroneReport(name, **fields)

    def begin(self, canaries="1"):
        draft, operator = RolloutManifest(0, "new", "", bytes_per_s=RATE), self.members["operator"]
        draft, package = coordinator.pack_files(draft, FILES)
        coordinator.start_rollout(operator, self.fleet, draft, package, canaries)
        while not operator.is_settled:
            self.world.run(self.disk_s)
        return operator.manifest

    def _disk(self):
        def in_background(job, use):
            nonlocal busy_until
            busy_until = max(busy_until, self.world.now) + self.disk_s
            self.world.after(busy_until - self.world.now, lambda: use(run(job)))

        def run(job):
            self.is_in_background = True
            result = job()
            self.is_in_background = False
            return result

        busy_until = 0
        return in_background

    def _send(self, name, member, message, _):
        rng, received = self.world.random, protocol.decode(protocol.encode(message))
        if isinstance(message, Chunk):
            self.chunks.append(self.world.now)
        for other, gossip in self.members.items():
            near = 0 < abs(NAMES.index(other) - NAMES.index(name)) <= self._hops
            if near and rng.random() >= self._loss:
                deliver = partial(gossip.on_message, member, received)
                self.world.after(rng.expovariate(100), deliver)


@pytest.mark.parametrize("seed", range(3))
def test_it_reaches_the_end_of_a_lossy_chain_through_a_restart(fleet, tmp_path, seed):
    chain = Chain(fleet, seed, loss=0.15)
    manifest = chain.begin()
    assert manifest.canaries == ("a",)  # the operator's only neighbour
    while chain.members["b"].serial != manifest.serial or len(chain.members["b"].missing) > 20:
        chain.world.run(0.2)
    lacking = chain.members["b"].missing
    chain.start("b")
    chain.world.run(2 * chain.disk_s)
    assert chain.members["b"].missing == lacking
    for _ in range(120):
        if chain.members["e"].serial != manifest.serial or chain.members["e"].missing:
            chain.world.run(1)
    chain.members["e"].store.package(manifest).unpack(tmp_path / "out")
    assert {name: (tmp_path / "out" / name).read_bytes() for name in FILES} == FILES
    chain.report("e", serial=manifest.serial, state="flying")
    chain.world.run(30)
    assert chain.members["operator"].reports.by_name["e"].state == "flying"


def test_a_slow_disk_is_only_used_in_the_background(fleet, monkeypatch):
    def checked(method, *arguments):
        used.append(chain.is_in_background)
        return method(*arguments)

    chain, used = Chain(fleet, hops=5), []
    for name in ("missing", "read", "write"):
        monkeypatch.setattr(Package, name, partialmethod(partial(checked, getattr(Package, name))))
    chain.disk_s = 0.2
    first = chain.begin("a")
    chain.world.run(4)
    assert 0 < len(chain.members["a"].missing) < first.chunks
    second = chain.begin("b")  # while chunks of the first wait for the disk
    chain.world.run(5)
    chain.start("c")
    assert not chain.members["c"].is_settled
    chain.world.run(60)
    assert used
    assert all(used)
    monkeypatch.undo()
    for member in chain.members.values():
        package = member.store.package(second)
        assert member.missing == package.missing() == set()
        assert list(member.store.folder.glob("package-*")) == [package.path]


def test_a_rollout_that_cant_be_stored_is_an_error_and_isnt_announced(fleet):
    chain = Chain(fleet)
    operator = chain.members["operator"]
    operator.store.folder.parent.mkdir(parents=True, exist_ok=True)
    operator.store.folder.touch()
    monitor = coordinator.RolloutMonitor(lambda _: chain.begin(), 60)
    with pytest.raises(UserError, match="can't store the rollout"):
        monitor.step(operator)
    chain.world.run(5)
    assert chain.members["a"].manifest is None


def test_a_canary_is_a_drone_that_compares_false_boxes_if_there_is_one(fleet):
    chain = Chain(fleet)
    chain.report("a", model="old")  # as a released drone does
    chain.world.run(5)
    assert chain.begin().canaries == ("b",)


def test_a_drone_that_restarts_with_another_model_gets_its_new_report_through(fleet):
    chain = Chain(fleet)
    for model in "xyzw":
        chain.start("c", model)
        chain.world.run(12)
        assert chain.members["operator"].reports.by_name["c"].model == model


@pytest.mark.parametrize("seed", range(5))
def test_an_operator_who_joins_a_quiet_swarm_soon_knows_every_drone(fleet, seed):
    chain = Chain(fleet, seed)
    chain.start("operator")
    chain.world.run(1.5)
    assert set(chain.members["operator"].reports.by_name) == set("abcde")


def test_neighbours_share_one_transfer_and_keep_to_the_rate(fleet):
    chain = Chain(fleet, hops=5)
    manifest = chain.begin()
    chain.world.run(20)
    assert not any(member.missing for member in chain.members.values())
    assert len(chain.chunks) < 1.3 * manifest.chunks
    assert (len(chain.chunks) - 8) * CHUNK_BYTES / (chain.chunks[-1] - chain.chunks[0]) < RATE


def test_the_same_rollout_again_resumes_and_a_replayed_one_is_refused(fleet):
    chain = Chain(fleet)
    first = chain.begin()
    assert chain.begin() == first
    old = chain.members["operator"].store.signed_manifest()
    coordinator.take_back(chain.members["operator"], fleet)
    chain.world.run(5)
    for _ in range(2):
        drone = chain.members["a"]
        with pytest.raises(BadMessageError, match="older than"):
            drone.on_message(1, SignedManifest(old))
        assert drone.manifest.takes_back == first.serial
        chain.start("a")


@pytest.mark.parametrize(
    ("files", "why"),
    [
        *((((path, 1),), "own folder") for path in OUTSIDE),
        ((("bundle/x", -1),), "own folder"),
        ((("bundle/x", MAX_BYTES + 1),), "the limits are 256 MB"),
        ((("bundle/x", CHUNK_BYTES + 1),), "don't match its size"),
    ],
)
def test_even_a_signed_rollout_must_keep_to_its_folder_and_size(fleet, files, why):
    signed = RolloutManifest(1, "", "", files=files, hashes=bytes(32)).sign(fleet)
    with pytest.raises(UserError, match=why):
        RolloutManifest.from_signed(signed, fleet.public)


def test_nothing_forged_or_altered_is_accepted(fleet, tmp_path):
    chain = Chain(fleet)
    manifest, drone = chain.begin("b"), chain.members["e"]
    signed, stranger = manifest.sign(fleet), Fleet.create(tmp_path / "other")
    for forged in (signed.replace(b'"new"', b'"old"'), manifest.sign(stranger), b""):
        with pytest.raises(BadMessageError, match="hasn't signed"):
            drone.on_message(1, SignedManifest(forged))
    drone.on_message(1, SignedManifest(signed))
    for number in (0, 10**9):
        with pytest.raises(BadMessageError, match="hash"):
            drone.on_message(1, Chunk(manifest.serial, number, bytes(CHUNK_BYTES)))
    impostor = DroneReports(Identity.read(fleet.file_of("c")), ())
    impostor.merge(drone.reports.encode("b"))
    impostor.update_own(DroneReport("b", serial=manifest.serial, verdict="pass"))
    forgery = impostor.take_queued()
    for payload in (forgery, forgery[:-3], forgery[:50]):
        with pytest.raises(BadMessageError):
            drone.on_message(1, SignedReports(payload))
    assert drone.reports.decision(manifest) == ""
    assert len(drone.missing) == manifest.chunks


@pytest.mark.parametrize(
    ("verdicts", "decision"),
    [
        (("pass", "pass"), "pass"),
        (("pass", ""), ""),
        (("", "fail"), "fail"),
        (("pass", "inconclusive"), "inconclusive"),
        (("inconclusive", "fail"), "fail"),
    ],
)
def test_the_decision_is_a_pass_only_if_every_canary_passes(fleet, verdicts, decision):
    chain = Chain(fleet)
    manifest = chain.begin("a, c")
    for name, verdict in zip("ac", verdicts, strict=True):
        chain.report(name, serial=manifest.serial, verdict=verdict)
    chain.world.run(10)
    reports = chain.members["e"].reports
    assert reports.decision(manifest) == decision
    chain.start("e")  # on another day, with no canary in the air
    assert chain.members["e"].reports.decision(manifest) == decision
    assert reports.decision(dataclasses.replace(manifest, serial=manifest.serial + 1)) == ""
    fleet.revoke("a")
    assert reports.decision(manifest) != "pass"
