import pytest

from edge_perception.mesh.distributions import harmful_mix
from edge_perception.system import network
from edge_perception.system.address_watch import AddressWatch
from edge_perception.system.dds_discovery import DiscoveryScope


def test_a_peers_name_is_followed_as_it_comes_changes_and_goes(monkeypatch):
    hosts = {}
    monkeypatch.setattr(network, "look_up", lambda name: hosts.get(name, ""))
    watch = AddressWatch(DiscoveryScope("lo", ("base",)))
    before = watch.addresses()
    assert "can't find the address of 'base'" in watch.problem(before)
    for address, is_new in (("127.0.0.2", True), ("127.0.0.3", True), ("", False)):
        hosts["base"] = address
        watch.look_up_peers()
        now = watch.addresses()
        assert (now.adds_to(before), watch.problem(now)) == (is_new, "")
        before = now


def test_an_address_that_this_machine_lacks_is_waited_for():
    watch = AddressWatch(DiscoveryScope("127.9.9.9"))
    assert "mesh_interface 127.9.9.9 has no network address" in watch.problem(watch.addresses())


@pytest.mark.parametrize(
    ("own", "other", "is_harmful"),
    [
        ("humble", "jazzy", True),
        ("kilted", "humble", True),
        ("jazzy", "kilted", False),
        ("humble", "humble", False),
        ("humble", "", False),
        ("", "humble", False),
    ],
)
def test_only_a_mix_across_humble_is_harmful(own, other, is_harmful):
    assert ("base runs ROS 2" in harmful_mix(own, {"base": other})) == is_harmful
