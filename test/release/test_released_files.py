"""Files that the release has stored open whole, from where it has stored them."""

import csv
import json
import shutil
from datetime import datetime
from xml.etree import ElementTree

import pytest

from edge_perception.mapping.fusion import fuse_targets
from edge_perception.mapping.mission_log import read_log
from edge_perception.mesh.authentication import MessageAuthenticator
from edge_perception.mesh.keys import Fleet, Identity, Revocations, revocations_file
from edge_perception.rollout.reports import DroneReports
from edge_perception.rollout.signing import find_trusted_bundle
from edge_perception.rollout.state import read_state
from edge_perception.rollout.store import RolloutStore
from release.pins import DATA, departures, fields_of, recorded
from support.commands import run

STORED = recorded("stored")


@pytest.fixture(autouse=True)
def upgraded(data_folder):
    shutil.copytree(DATA / "data", data_folder)


def identity_of(name, fleet=DATA / "fleet"):
    return Identity.read(fleet / f"members/{name}.key")


def files_in(folder):
    return {p.relative_to(folder): p.read_bytes() for p in folder.rglob("*") if p.is_file()}


def timeless(facts):
    """The time is worked out anew from two clocks, so only its form is compared."""
    datetime.strptime(facts["last_seen"], "%Y-%m-%dT%H:%M:%SZ")
    return facts | {"last_seen": ""}


def exports_in(folder):
    geojson = json.loads((folder / "targets.geojson").read_text())
    for feature in geojson["features"]:
        feature["properties"] = timeless(feature["properties"])
    table = csv.DictReader((folder / "targets.csv").read_text().splitlines())
    kml = [
        {
            "tag": mark.tag,
            "name": mark.findtext("{*}name"),
            "point": mark.findtext("{*}Point/{*}coordinates"),
            "data": timeless(
                {
                    each.get("name"): each.findtext("{*}value")
                    for each in mark.iterfind(".//{*}Data")
                }
            ),
        }
        for mark in ElementTree.parse(folder / "targets.kml").iterfind(".//{*}Placemark")
    ]
    columns = dict(enumerate(table.fieldnames))  # new ones may only follow
    return {"geojson": geojson, "columns": columns, "rows": list(map(timeless, table)), "kml": kml}


def test_a_mission_opens_whole(data_folder):
    [log] = data_folder.rglob("*.jsonl")
    store = read_log(log, 0, pytest.fail)
    assert fields_of(store.mission, STORED["mission"]) == STORED["mission"]
    targets = [fields_of(each, STORED["targets"][0]) for each in fuse_targets(store)]
    assert departures(STORED["targets"], targets) == []


def test_a_mission_is_listed_and_exported_alike(tmp_path):
    assert run("targets", "missions").stdout.split() == STORED["listing"].split()
    files = [tmp_path / each.name for each in (DATA / "exports").iterdir()]
    assert run("targets", "export", *files, "--mission", "north ridge").stderr == ""
    # Programs that ignore a placemark's visibility showed a dismissed target as a person.
    corrected = "/kml/2/name was 'person eb1167b2-2', and is 'DISMISSED eb1167b2-2'"
    assert departures(exports_in(DATA / "exports"), exports_in(tmp_path)) == [corrected]


def test_a_mission_of_a_later_version_is_refused(data_folder):
    [log] = data_folder.rglob("*.jsonl")
    log.write_text(log.read_text().replace('"version":1', '"version":99'))
    assert "has version 99; update" in run("targets", "missions", status=1).stderr


@pytest.mark.parametrize("name", ["operator", "scout", "veteran", "base", "lost"])
def test_keys_open_and_a_revocation_holds(name):
    fleet, identity = Fleet(DATA / "fleet"), identity_of(name)
    assert (identity.name, identity.fleet.hex()) == (name, STORED["fleet"])
    assert fleet.public == identity.fleet
    on_this_machine = Revocations(identity.fleet, revocations_file(identity.fleet))
    for revocations in (fleet.revocations, on_this_machine):
        assert MessageAuthenticator(1, identity, revocations, float).is_revoked == (name == "lost")


def test_a_fleet_takes_more_members_and_signs_alike(tmp_path):
    fleet = shutil.copytree(DATA / "fleet", tmp_path / "fleet")
    run("keys", "add", fleet, "new")
    new = identity_of("new", fleet)
    assert (new.fleet.hex(), new.revoked.hex()) == (STORED["fleet"], STORED["revoked"])
    unsigned = shutil.ignore_patterns("signature.json")
    bundle = shutil.copytree(DATA / "bundle", tmp_path / "bundle", ignore=unsigned)
    run("model", "sign", bundle, "--fleet", fleet)
    today, released = ((each / "signature.json").read_text() for each in (bundle, DATA / "bundle"))
    assert departures(json.loads(released), json.loads(today)) == []


def test_a_signed_bundle_is_trusted():
    bundle = find_trusted_bundle(str(DATA / "bundle"), identity_of("scout").fleet, print)
    bundle.verify_files()
    assert departures(STORED["bundle"], fields_of(bundle, STORED["bundle"])) == []


def test_a_rollout_opens_whole(tmp_path):
    identity = identity_of("scout")
    store = RolloutStore.of(identity)
    manifest = store.manifest()
    assert departures(STORED["decree"], fields_of(manifest, STORED["decree"])) == []
    store.package(manifest).unpack(tmp_path / "unpacked")
    assert files_in(tmp_path / "unpacked") == files_in(store.model_folder(manifest.serial))
    model = find_trusted_bundle(
        str(store.model_folder(manifest.serial) / "bundle"), identity.fleet, print
    )
    assert model.hash == manifest.model_hash

    (reports := DroneReports(identity, ())).merge(store.verdicts())
    assert reports.decision(manifest) == "pass"
    [report] = reports.trusted()
    fields = fields_of(report, STORED["report"]) | {"edition": report.revision}
    assert departures(STORED["report"], fields) == []

    record = read_state(store, STORED["record"]["base"])
    fields = fields_of(record, STORED["record"]) | {"state": record.phase}
    assert departures(STORED["record"], fields) == []
    assert [fields_of(each, STORED["given"]) for each in record.installed] == [STORED["given"]]
