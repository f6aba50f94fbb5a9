"""Coverage and the area, between members on a simulated radio."""

import random
import zlib

import msgspec
import numpy as np
import pytest

from edge_perception.mapping.coverage import blocks
from edge_perception.mapping.search import TICK_S, MissionSearch
from edge_perception.mesh import protocol
from edge_perception.tools.missions.radio import Radio
from edge_perception.tools.missions.scenario import WorldSettings, rectangle
from edge_perception.tools.simulation.world import World


class Member:
    def __init__(self, world, radio, east=0, mission="one"):
        self.id, self.position = world.random.getrandbits(63), np.array([east, 0])
        self.search = MissionSearch(
            mission, str(self.id), world.clock, radio.broadcaster(self), self.id
        )
        radio.members.append(self)
        world.every(TICK_S, self.search.tick)

    def on_message(self, member, message):
        self.search.on_message(message)

    def cover(self, area, seed):
        keys = list(blocks.keys_within(area.plane, area.shape.bounds))
        random = np.random.default_rng(seed)
        for key in keys:
            cells = random.integers(0, 101, (4, 4), np.uint8)
            self.search.grid.merge(key, cells.repeat(8, 0).repeat(8, 1))
        return keys


def lossy(seed):
    world = World(seed)
    return world, Radio(world, WorldSettings(packet_loss=0.3, radio_range_m=1000), seed)


@pytest.mark.parametrize("seed", range(3))
def test_members_agree_through_loss_and_relays_within_their_share_of_the_radio(seed):
    world, radio = lossy(seed)
    area, members = rectangle(2000, 1500), [Member(world, radio, 800 * n) for n in range(4)]
    stranger = Member(world, radio, mission="two")
    members[0].search.share(members[0].cover(area, 1))
    members[3].cover(area, 2)
    members[0].search.give_area(area)
    world.run(60)
    members.append(Member(world, radio, 3200))
    world.run(240)
    grids = [member.search.grid for member in members]
    assert len(grids[0].blocks) > 100
    assert all(grid.checksums == grids[0].checksums for grid in grids)
    assert all(member.search.area == area for member in members)
    assert (stranger.search.grid.blocks, stranger.search.area) == ({}, None)
    assert radio.search_kbit_s()[1] < 20


def test_blocks_with_equal_sums_are_told_apart():
    world, radio = lossy(0)
    members, (key, _) = [Member(world, radio) for _ in range(2)], blocks.cell_of(0, (50, 8))
    for member, diagonal in zip(members, (1, -1), strict=True):
        member.search.grid.merge(key, 70 * np.eye(32, k=diagonal, dtype=np.uint8))
    world.run(60)
    assert [np.count_nonzero(member.search.grid.cells(key)) for member in members] == [62, 62]


def test_the_newer_area_replaces_the_older_and_a_drones_own_stays_its_own():
    world, radio = lossy(0)
    first, second, spare = (Member(world, radio).search for _ in range(3))
    spare.own_area = rectangle(50, 50)
    world.run(20)
    assert (first.area, spare.area) == (None, spare.own_area)
    for giver, area in (first, rectangle(100, 100)), (second, rectangle(200, 100)):
        giver.give_area(area)
        world.run(20)
        assert first.area == second.area == spare.area == area


def test_a_damaged_message_is_refused_or_harmless():
    world, radio = lossy(0)
    sent, rng = [], random.Random(0)
    radio.broadcaster = lambda member: lambda message, loss: sent.append(message)
    sender, receiver = Member(world, radio), Member(world, radio).search
    sender.search.share(sender.cover(area := rectangle(300, 300), 0))
    sender.search.give_area(area)
    world.run(1)
    assert {type(message) for message in sent} == set(protocol.SearchMessage.__args__)
    refused = 0
    for message in sent * 100:
        damaged = bytearray(message.payload)
        damaged[rng.randrange(len(damaged))] = rng.randrange(256)
        try:
            receiver.on_message(type(message)("one", bytes(damaged[: rng.choice([9999, 20])])))
        except protocol.BadMessageError:
            refused += 1
    assert refused > 100
    assert all((cells <= 100).all() for cells in receiver.grid.blocks.values())
    too_high = [(blocks.cell_of(0, (50, 8))[0], zlib.compress(bytes([101] * 1024)))]
    with pytest.raises(protocol.BadMessageError, match="above 100%"):
        receiver.on_message(protocol.CoverageBlocks("one", msgspec.msgpack.encode(too_high)))
