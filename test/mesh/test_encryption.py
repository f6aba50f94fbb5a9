import json
import shutil
from collections import Counter

import pytest
from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import ChaCha20Poly1305

from edge_perception.errors import UserError
from edge_perception.mesh import key_exchange
from edge_perception.mesh.authentication import BROADCAST, HANDSHAKE, UNICAST
from edge_perception.mesh.fragments import Reassembler, split_into_fragments
from edge_perception.mesh.keys import Fleet, Identity
from edge_perception.mesh.protocol import Thumbnail
from release.pins import DATA
from support.commands import run
from support.radio import Radio

NAMES = "alpha", "bravo", "charlie", "lost", "stolen"
SECRET = b"an injured person"


@pytest.fixture
def fleet(tmp_path):
    fleet = Fleet.create(tmp_path / "fleet")
    fleet.add(NAMES)
    return fleet


@pytest.fixture
def radio(tmp_path):
    return Radio(tmp_path)


def start(radio, fleet, *names, place=0):
    members = [radio.start(fleet.file_of(name), place) for name in names]
    radio.run(3)
    return members


def revoke(radio, fleet, name, place=0):
    """The operator comes, tells whoever is at that place, and leaves."""
    fleet.revoke(name)
    [operator] = start(radio, fleet, fleet.add([f"revokes-{name}"])[0].stem, place=place)
    radio.stop(operator)


def messages_in(packets):
    return [whole for whole in map(Reassembler().add, packets) if whole]


def keys_held_by(member):
    peers = member.transport.filter.authenticator.exchange.peers.values()
    return [key for peer in peers for key in (peer.sender_key, peer.incoming, peer.outgoing) if key]


def opened(packets, keys):
    """What these keys decrypt, for a listener that skips all of the product's checks."""
    plain = b""
    for _, data, _ in messages_in(packets):
        nonce = key_exchange.nonce_of(int.from_bytes(data[3:11], "little"))
        for key in keys if data.startswith((BROADCAST, UNICAST)) else ():
            try:
                plain += key.decrypt(nonce, data[11:], data[:11])
            except InvalidTag:
                continue
    return plain


def assert_private(radio, members, listeners):
    """Every member reads every other, and the listeners' keys together open none of it."""
    radio.packets.clear()
    for sender in members:
        sender.received.clear()
        sender.say(SECRET)
        for other in [*members, *listeners]:
            if other is not sender:
                sender.say(SECRET, to=other)
    radio.run(0.1)
    assert [len(each.pictures) for each in members] == [2 * len(members) - 2] * len(members)
    assert SECRET in opened(radio.packets, keys_held_by(members[0]))
    assert SECRET not in opened(radio.packets, [k for x in listeners for k in keys_held_by(x)])


def test_a_listener_without_a_key_learns_no_name_or_picture(radio, fleet, tmp_path):
    keyless, rival = radio.start(None), radio.start(Fleet.create(tmp_path / "x").add(["x"])[0])
    a, b = start(radio, fleet, "alpha", "bravo")
    radio.stop(keyless)  # which speaks in plain text itself
    a.say(SECRET * 500)
    a.say(SECRET * 500, to=b)
    radio.run(1)
    assert (b.pictures, keyless.received, rival.received) == ([SECRET * 500] * 2, [], [])
    air = b"".join(radio.packets)
    assert [text for text in (SECRET, b"alpha", b"bravo", b"Thumbnail") if text in air] == []
    assert_private(radio, [a, b], [rival])


def test_a_revoked_member_reads_nothing_more_and_the_others_lose_nothing(radio, fleet):
    a, b, lost = start(radio, fleet, "alpha", "bravo", "lost")
    assert_private(radio, [a, b, lost], [])
    for number in range(300):
        radio.world.after(number / 100, lambda: a.say(b"meanwhile"))
    revoke(radio, fleet, "lost")
    radio.run(0.1)
    assert b.pictures.count(b"meanwhile") == 300
    assert "has been revoked" in lost.transport.health().error
    radio.stop(lost)
    shutil.rmtree(radio.folder / "disk of lost")
    [again] = start(radio, fleet, "lost")
    assert_private(radio, [a, b], [lost, again])
    assert again.received == []


def test_a_member_that_was_off_is_told_by_any_other(radio, fleet):
    [a] = start(radio, fleet, "alpha")
    revoke(radio, fleet, "lost")
    radio.stop(a)
    b, lost = start(radio, fleet, "bravo", "lost")
    assert_private(radio, [b, lost], [])  # nobody has told it yet
    [a] = start(radio, fleet, "alpha")
    assert_private(radio, [a, b], [lost])


def test_two_revocations_made_apart_both_hold_when_the_parts_meet(radio, fleet, tmp_path):
    copy = Fleet(shutil.copytree(fleet.folder, tmp_path / "copy"))
    a, b, c, lost, stolen = start(radio, fleet, *NAMES)
    b.place = lost.place = 1
    c.place = 2
    revoke(radio, fleet, "lost", place=0)
    revoke(radio, copy, "stolen", place=1)
    radio.run(60)
    b.place = c.place = lost.place = 0
    radio.run(3)
    assert_private(radio, [a, b, c], [lost, stolen])


@pytest.mark.parametrize("seed", range(3))
def test_keys_are_agreed_and_changed_on_a_lossy_link(fleet, tmp_path, seed):
    radio = Radio(tmp_path, loss=0.3, seed=seed)
    *members, lost = start(radio, fleet, *NAMES[:4])
    revoke(radio, fleet, "lost")
    radio.run(15)
    radio.loss = 0
    assert_private(radio, members, [lost])


def test_a_key_file_opens_no_recording(radio, fleet):
    a, b = start(radio, fleet, "alpha", "bravo")
    a.say(SECRET)
    a.say(SECRET, to=b)
    recording = radio.packets.copy()
    [thief] = start(radio, fleet, "bravo", place=1)
    for packet in recording:
        thief.on_packet(packet)
        radio.run(0.3)
    assert thief.received == []
    assert opened(recording, keys_held_by(thief)) == b""


def test_no_nonce_repeats_under_a_key_across_restarts_and_revocations(radio, fleet, monkeypatch):
    used = Counter()

    class Counting:
        generate_key = ChaCha20Poly1305.generate_key

        def __init__(self, key):
            self._key, self.decrypt = key, ChaCha20Poly1305(key).decrypt

        def encrypt(self, nonce, *rest):
            used[self._key, nonce] += 1
            return ChaCha20Poly1305(self._key).encrypt(nonce, *rest)

    monkeypatch.setattr(key_exchange, "ChaCha20Poly1305", Counting)
    [a] = start(radio, fleet, "alpha")
    for name in ("lost", "stolen", "charlie"):
        [b] = start(radio, fleet, "bravo")
        revoke(radio, fleet, name)
        assert_private(radio, [a, b], [])
        radio.stop(b)
    assert len(used) > 50
    assert max(used.values()) == 1


def test_replayed_and_altered_handshakes_change_nothing(radio, fleet):
    a, b = start(radio, fleet, "alpha", "bravo")
    recording = [m for m in messages_in(radio.packets) if m.sender == b.transport.id]
    revoke(radio, fleet, "lost")
    handshake = [data for _, data, _ in recording if data.startswith(HANDSHAKE)][-1]
    altered = [
        handshake[:at] + bytes([byte ^ 1]) + handshake[at + 1 :]
        for at, byte in enumerate(handshake)
    ]
    before = a.dropped.total()
    for number, data in enumerate([*(m.data for m in recording), *altered], 1000):
        a.on_packet(*split_into_fragments(b.transport.id, number, data, 0))
        radio.run(0)
    assert a.dropped.total() - before == len(recording) + len(altered)
    assert_private(radio, [a, b], [])


def test_a_member_cannot_forge_a_broadcast_with_the_key_that_it_was_granted(radio, fleet):
    a, b, c = start(radio, fleet, *NAMES[:3])
    exchange = c.transport.filter.authenticator.exchange
    exchange._sender_key = exchange.peers[b.transport.id].sender_key
    exchange.member, exchange.counts = b.transport.id, iter([1000])
    forged = c.transport.filter.encode(Thumbnail("", 0, 0, b"false"))
    a.transport.filter.receive(b.transport.id, forged, a.received.append)
    assert (a.pictures, a.dropped["forged"]) == ([], 1)


def test_a_released_fleet_works_until_it_is_upgraded_and_never_falls_back(radio, tmp_path):
    old = Fleet(DATA / "fleet")
    folder = shutil.copytree(old.folder, tmp_path / "fleet")
    assert "keys upgrade" in run("keys", "add", folder, "new").stderr
    assert json.loads((folder / "members/new.key").read_text())["version"] == 1
    scout, base = start(radio, old, "scout", "base")
    scout.say(b"readable")
    radio.run(1)
    assert base.pictures == [b"readable"]
    assert "keys upgrade" in base.transport.health().values["encryption"]
    radio.stop(scout)

    assert "lost.key" not in run("keys", "upgrade", folder).stdout  # it has been revoked
    fleet = Fleet(folder)
    assert (fleet.public, fleet.encrypts) == (old.public, True)
    base.received.clear()
    members = start(radio, fleet, "scout", "new", fleet.add(["later"])[0].stem)
    assert_private(radio, members, [])
    assert base.received == []
    assert SECRET not in b"".join(radio.packets)
    assert "base" not in {getattr(message, "name", "") for message in members[0].received}
    assert all("keys upgrade" in each.transport.health().warning for each in (base, members[0]))


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"mesh_certificate": ""}, "damaged"),
        ({"mesh_certificate": None}, "damaged"),
        ({"revoked": "00"}, "damaged"),
        ({"version": 3}, "update edge_perception"),
    ],
)
def test_a_damaged_key_file_is_refused_rather_than_used_without_encryption(fleet, change, cause):
    file = fleet.file_of("alpha")
    file.write_text(json.dumps(json.loads(file.read_text()) | change))
    with pytest.raises(UserError, match=cause):
        Identity.read(file)


def test_an_upgrade_certifies_no_other_fleets_key(fleet, tmp_path):
    shutil.copy(*Fleet.create(tmp_path / "other").add(["guest"]), fleet.folder / "members")
    with pytest.raises(UserError, match="belongs to another fleet"):
        fleet.upgrade()
