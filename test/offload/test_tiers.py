"""The regional tier and the autoscaler, with the real server on a simulated clock."""

import itertools
from collections import Counter
from functools import partial

import numpy as np
import pytest

from edge_perception.errors import UserError
from edge_perception.mesh.fragments import LinkSample
from edge_perception.mesh.protocol import InferenceRequest
from edge_perception.offload.autoscaler import HOLD_S, Autoscaler, ScalingBounds
from edge_perception.offload.batcher import TICK_S
from edge_perception.offload.ray_tier import join_clusters
from edge_perception.offload.server import InferenceServer
from edge_perception.parameters.mesh import ServerSettings, StationSettings
from edge_perception.tools.simulation.world import MODEL, World
from support.serving import jpeg_of

JPEG, NO_BOXES = jpeg_of(np.zeros((8, 8, 3), np.uint8)), np.zeros((0, 6), np.float32)
TARGET_S = 0.1


class Site:
    """A server, its workers and its clients. Regional workers answer only while `is_up`."""

    def __init__(self, seed=0):
        self.world, self.is_up, self.has_room = World(seed), True, True
        self.server = InferenceServer(self.world.clock, self.on_reply, self.start)
        self.batcher = self.server.batcher
        self.deadlines, self.outcomes, self.runs = {}, Counter(), Counter()
        self.numbers, self.retired = itertools.count(), set()
        self.world.every(TICK_S, self.server.tick)

    def add(self, seconds, regional=False, after_s=0.0):
        number = next(self.numbers)

        def join():
            if number not in self.retired:
                self.server.worker_ready(number, MODEL, [seconds], regional)

        if not after_s:
            join()
        elif self.has_room:
            self.world.after(after_s, join)
        return number

    def retire(self, number):
        self.retired.add(number)
        self.batcher.retire_worker(number)
        self.world.after(1, partial(self.batcher.remove_worker, number))

    def start(self, number, samples):
        worker, started = self.batcher.workers[number], self.world.now
        self.runs["regional" if worker.regional else "local"] += 1

        def finish():
            if worker.regional and not self.is_up:
                self.world.after(0.1, finish)
            elif number in self.batcher.workers:
                self.server.worker_done(number, [NO_BOXES], self.world.now - started)

        self.world.after(worker.times[0] * self.world.random.uniform(0.95, 1.05), finish)

    def on_reply(self, client, reply, loss):
        is_late = self.world.now > self.deadlines.pop(reply.number)  # there is no second reply
        self.outcomes["refused" if reply.refusal else "late" if is_late else "answered"] += 1

    def ask(self, budget_s=0.7, urgent=False):
        number = next(self.numbers)
        self.deadlines[number] = self.world.now + budget_s
        payload = JPEG + str(number).encode()  # keeps it out of the cache
        request = InferenceRequest(number, budget_s, ("person",), urgent, payload=payload)
        self.server.on_message(number % 20, request, LinkSample())

    def load(self, rate, seconds, **request):
        for _ in range(round(rate * seconds)):
            self.world.after(self.world.random.uniform(0, seconds), partial(self.ask, **request))
        self.world.run(seconds)

    def scale(self, seconds, fewest=1, most=16, start_s=5.0, regional=False):
        add = partial(self.add, seconds, regional, start_s)
        bounds = ScalingBounds(fewest, most, TARGET_S)
        scaler = Autoscaler(self.world.clock, self.batcher, bounds, add, self.retire)
        self.waits, self.counts = [], [fewest]

        def on_wait(wait_s):
            scaler.on_wait(wait_s)
            self.waits.append((self.world.now, wait_s))

        def tick():
            scaler.tick()
            if len(scaler.numbers) != self.counts[-1]:
                self.counts.append(len(scaler.numbers))

        self.batcher.on_wait = on_wait
        self.world.every(TICK_S, tick)
        self.world.run(start_s)
        return scaler


def two_tiers(local_s=0.05, regional_s=0.12, seed=0):
    site = Site(seed)
    site.add(local_s)
    for _ in range(3):
        site.add(regional_s, regional=True)
    return site


def test_the_region_takes_what_the_station_alone_would_refuse():
    alone, helped = Site(), two_tiers()
    alone.add(0.05)
    for site in (alone, helped):
        site.load(32, 20)
        site.world.run(1)
    assert alone.outcomes["refused"] > 200
    assert helped.outcomes == {"answered": 640}
    assert helped.batcher.recalled_count == 0


@pytest.mark.parametrize("request_", [{"urgent": True}, {"budget_s": 0.15}])
def test_urgent_work_stays_local_although_the_region_is_quicker(request_):
    site = two_tiers(local_s=0.1, regional_s=0.05)
    site.ask(**request_)
    site.ask()
    assert site.runs == {"local": 1, "regional": 1}
    assert [t.urgent or t.deadline < 0.2 for t in site.batcher.workers[0].running] == [True]


def test_a_region_that_is_too_far_gets_nothing_and_one_that_alone_is_in_time_gets_all():
    far, only_hope = two_tiers(regional_s=0.8), two_tiers(local_s=1.0)
    for site in (far, only_hope):
        site.load(10, 5)
    assert (far.runs["regional"], only_hope.runs["local"]) == (0, 0)
    assert only_hope.outcomes.keys() == {"answered"}


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("regional_s", [0.03, 0.12, 0.25])
def test_losing_the_uplink_costs_no_request(regional_s, seed):
    site = two_tiers(regional_s=regional_s, seed=seed)
    for site.is_up in [True, False] * 5:
        for _ in range(7):  # so that the region has some, whatever its delay
            site.ask()
        site.load(5, 2)
    for number in (1, 2, 3):
        site.server.worker_failed(number, "the connection has ended")
    site.world.run(1)
    assert site.batcher.recalled_count >= 5
    assert site.outcomes == {"answered": 170}


def test_a_silent_region_is_not_offered_to_drones_until_it_answers():
    site = two_tiers(regional_s=0.03)
    site.is_up = False
    site.load(10, 2)
    assert site.batcher.capacity() == pytest.approx(20, rel=0.1)
    site.is_up = True
    site.world.run(0.2)
    assert site.batcher.capacity() > 100


@pytest.mark.parametrize(("service_s", "rate"), [(0.04, 8), (0.126, 3), (0.3, 4)])
def test_a_fourfold_step_is_absorbed_in_30_s_without_flapping(service_s, rate):
    site = Site()
    scaler = site.scale(service_s)
    site.load(rate, 40)
    before, stepped_at, site.counts = len(scaler.numbers), site.world.now, site.counts[-1:]
    site.load(4 * rate, 80)
    for start in range(30, 80, 10):
        waits = sorted(wait for at, wait in site.waits if 0 <= at - stepped_at - start < 10)
        assert waits[len(waits) * 95 // 100] <= TARGET_S
    assert len(scaler.numbers) <= 2 * 4 * rate * service_s + 2
    site.load(rate, 3 * HOLD_S)
    peak = site.counts.index(max(site.counts))
    assert site.counts == sorted(site.counts[:peak]) + sorted(site.counts[peak:], reverse=True)
    assert len(scaler.numbers) <= before + 1
    assert site.outcomes["late"] == 0


def test_it_keeps_to_its_bounds_and_withdraws_what_a_full_cluster_cannot_give():
    site = Site()
    scaler = site.scale(0.1, fewest=2, most=5)
    site.has_room = False
    site.load(100, 10)
    assert (len(scaler.running()), len(scaler.numbers)) == (2, 5)
    running = scaler.running()
    site.world.run(HOLD_S + 10)
    assert scaler.numbers == running


def test_drones_that_keep_to_their_share_still_get_more_workers():
    site = Site()
    scaler = site.scale(0.25)

    def ask_at_the_offered_rate():  # which never makes a request wait
        site.ask()
        site.world.after(max(1 / 15, 1 / site.batcher.capacity() / 0.92), ask_at_the_offered_rate)

    ask_at_the_offered_rate()
    site.world.run(30)
    assert len(scaler.running()) * 4 > 15


def test_bursts_do_not_make_it_flap_for_long():
    site = Site()
    site.scale(0.1)
    for _ in range(5):
        site.load(20, 10)
        site.load(1, 45)
    assert sum(b < a for a, b in itertools.pairwise(site.counts) if b == 1) <= 1


def test_urgent_work_and_a_lost_uplink_rent_no_regional_workers():
    site = Site()
    site.add(0.05)
    scaler = site.scale(0.1, regional=True)
    site.load(12, 30, urgent=True)
    site.is_up = False
    site.load(60, 30)
    assert len(scaler.numbers) == 1


@pytest.mark.parametrize("prefix", ["ray", "regional"])
def test_bounds_that_contradict_each_other_are_refused(prefix):
    settings = StationSettings(**{f"{prefix}_workers": 5, f"{prefix}_max_workers": 2})
    with pytest.raises(UserError, match=f"{prefix}_workers is 5, but {prefix}_max_workers is"):
        join_clusters(settings, ServerSettings())
