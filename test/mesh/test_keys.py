import itertools
import json
import random
from pathlib import Path

import pytest

from edge_perception.errors import UserError
from edge_perception.mesh import protocol
from edge_perception.mesh.authentication import EVERYONE, HANDSHAKE, MessageAuthenticator
from edge_perception.mesh.encryption import MessageCipher
from edge_perception.mesh.keys import Fleet, Identity, Revocations
from edge_perception.mesh.message_filter import MessageFilter
from edge_perception.mesh.protocol import Hello, RevocationList, ServerProbe
from edge_perception.mesh.rate_limiter import QUARANTINE_S
from support.commands import run
from support.radio import unencrypted_fleet

IDS = itertools.count(1)


class Member:
    """One run of a member, from its start to its exit."""

    def __init__(self, fleet, name):
        self.id, self.name, self.now, self.received = next(IDS), name, 0.0, []
        authenticator = None
        if fleet:
            identity = Identity.read(fleet.file_of(name))
            revocations = Revocations(identity.fleet, fleet.folder / f"at-{name}.json")
            if identity.encrypts:
                authenticator = MessageCipher(identity, revocations, lambda: self.now)
                self.id = authenticator.exchange.member
            else:
                authenticator = MessageAuthenticator(
                    self.id, identity, revocations, lambda: self.now
                )
        self.filter = MessageFilter(authenticator, lambda: self.now)

    def hellos(self):
        self.now += 1
        handshake = self.filter.due_handshake()
        hellos = map(self.filter.encode, self.filter.announcements(Hello(self.name, False)))
        return [handshake, *hellos] if handshake else list(hellos)

    def accepts(self, sender, data):
        before = len(self.received)
        self.filter.receive(getattr(sender, "id", sender), data, self.received.append)
        return len(self.received) > before

    def accepts_probe_from(self, other):
        return self.accepts(other, other.filter.encode(ServerProbe(1), self.id))


def meet(*runs):
    """Exchanges Hellos, and returns all that was sent."""
    sent = []
    for sender in runs * 3:
        for data in sender.hellos():
            sent.append((sender, data))
            for other in (other for other in runs if other is not sender):
                other.accepts(sender, data)
    return sent


@pytest.fixture(params=[Fleet.create, unencrypted_fleet], ids=["encrypted", "signed"])
def make_fleet(request):
    return request.param


@pytest.fixture
def fleet(make_fleet, tmp_path):
    fleet = make_fleet(tmp_path / "fleet")
    fleet.add("abc")
    return fleet


def test_only_the_fleet_is_admitted(fleet, make_fleet, tmp_path):
    (rivals := make_fleet(tmp_path / "rivals")).add("b")
    a, b = Member(fleet, "a"), Member(fleet, "b")
    rival, keyless = Member(rivals, "b"), Member(None, "b")
    meet(a, b, rival, keyless)
    assert [a.accepts_probe_from(other) for other in (b, rival, keyless)] == [True, False, False]
    assert not keyless.accepts(a, a.hellos()[-1])
    assert a.filter.dropped.keys() >= {"forged", "unsigned"}
    assert "no key_file" in keyless.filter.recent_drop()


def test_a_member_cannot_impersonate_another(fleet):
    a, b, c = (Member(fleet, name) for name in "abc")
    meet(a, b, c)
    c.name = "b"
    assert not a.accepts(c, c.hellos()[-1])
    hello = c.filter.announcements(Hello("b", False))[0]
    respelled = b"[ " + protocol.encode(hello)[1:]
    assert not a.accepts(c, c.filter.authenticator.wrap(respelled, EVERYONE))
    assert not a.accepts(b, c.filter.encode(ServerProbe(1)))


@pytest.mark.parametrize("to_all", [True, False])
def test_any_altered_byte_is_noticed(fleet, to_all):
    a, b = Member(fleet, "a"), Member(fleet, "b")
    meet(a, b)
    data = b.filter.encode(ServerProbe(1), EVERYONE if to_all else a.id)
    before = a.filter.dropped.total()
    for at in range(len(data)):
        assert not a.accepts(b, data[:at] + bytes([data[at] ^ 1]) + data[at + 1 :])
    assert a.filter.dropped.total() - before == len(data)
    assert a.accepts(b, data)


def test_nothing_can_be_replayed_even_after_either_side_restarts(fleet):
    a, b, c = (Member(fleet, name) for name in "abc")
    recorded = [
        sent for sent in meet(a, b, c) if sent[0] is b and not sent[1].startswith(HANDSHAKE)
    ]
    fresh = [(b, b.filter.encode(ServerProbe(n), a.id if n % 2 else 0)) for n in range(100)]
    random.Random(0).shuffle(fresh)
    assert all(a.accepts(*sent) for sent in fresh)
    assert not c.accepts(b, b.filter.encode(ServerProbe(1), a.id))
    restarted = Member(fleet, "a")
    for listener, others in ((a, []), (restarted, []), (restarted, [b]), (a, [Member(fleet, "b")])):
        meet(listener, *others)
        listener.now += 1000
        listener.hellos()
        before = listener.filter.dropped.total()
        assert not any(listener.accepts(*sent) for sent in recorded + fresh)
        assert listener.filter.dropped.total() - before == len(recorded + fresh)
        assert all(listener.accepts_probe_from(other) for other in others)


def test_a_revocation_spreads_lasts_and_cannot_be_forged(fleet):
    a, b, c = (Member(fleet, name) for name in "abc")
    meet(a, b, c)
    a.accepts(c, c.filter.encode(RevocationList(bytes(96))))
    assert a.filter.dropped["malformed"] == 1
    lost = Member(fleet, "c")
    fleet.revoke("c")
    fleet.add("d")
    meet(Member(fleet, "d"), a)
    meet(a, b)
    meet(restarted := Member(fleet, "b"), lost)
    for receiver, revoked in ((a, c), (b, c), (restarted, lost)):
        assert not receiver.accepts_probe_from(revoked)
    fleet.add("c")
    meet(a, replaced := Member(fleet, "c"))
    assert a.accepts_probe_from(replaced)


@pytest.mark.parametrize("keyed", [True, False])
@pytest.mark.parametrize("malformed", [True, False])
def test_an_abusive_peer_is_quarantined_and_its_namesake_is_not(fleet, keyed, malformed):
    a, b, namesake = Member(keyed and fleet, "a"), Member(keyed and fleet, "b"), Member(None, "b")
    meet(a, b, namesake)

    def misbehave(who, as_id):
        sign = who.filter.authenticator.wrap if who.filter.authenticator else lambda data, _: data
        for _ in range(10 if malformed else 1300):
            a.accepts(as_id, sign(b"[}\n", 0) if malformed else who.filter.encode(ServerProbe(1)))

    misbehave(namesake, b.id if keyed else namesake.id)
    assert a.accepts_probe_from(b)
    misbehave(b, b.id)
    assert not a.accepts_probe_from(b)
    a.now += QUARANTINE_S
    assert a.accepts_probe_from(b)


def test_the_commands_keep_the_fleets_secret_out_of_members_files(tmp_path):
    folder = tmp_path / "a fleet"
    files = list(map(Path, run("keys", "init", folder, "drone1").stdout.splitlines()))
    secret = json.loads((folder / "fleet.key").read_text())["secret"]
    assert [file.stem for file in files] == ["operator", "drone1"]
    assert all(secret not in file.read_text() and file.stat().st_mode & 0o77 == 0 for file in files)
    for words, cause in [
        (["init", folder], "holds a fleet key already"),
        (["add", folder, "drone1"], "has a key already"),
        (["add", folder, "../x"], "can't be a name"),
        (["revoke", folder, "nobody"], "is not a member"),
    ]:
        assert cause in run("keys", *words, status=1).stderr
    run("keys", "revoke", folder, "drone1", "--no-announce")
    run("keys", "add", folder, "drone1")
    with pytest.raises(UserError, match="one of a member is needed"):
        Identity.read(folder / "fleet.key")
