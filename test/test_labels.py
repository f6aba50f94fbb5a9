"""Models that call a person something else, alone and in a swarm."""

import pytest

from edge_perception import Detector
from edge_perception.errors import UserError
from edge_perception.imaging.detections import Detections
from edge_perception.inference.bundle import write_bundle
from edge_perception.offload.worker import InferenceWorker
from edge_perception.parameters.declaration import updated
from edge_perception.parameters.mesh import ServerSettings
from edge_perception.tools.simulation.map_swarm import SimulatedSwarm
from edge_perception.tracking.tracker import Tracker
from support.pipeline import Onboard
from support.scenes import GREEN, RED, frame_of, scene
from support.serving import Desk, jpeg_of
from support.spotter import write_spotter
from support.swarm import sighting

PICTURE = scene(((40, 80, 100, 200), RED), ((200, 80, 280, 130), GREEN))


def model_with(folder, *labels):
    return write_bundle(folder, {**write_spotter(folder).manifest, "labels": labels})


@pytest.mark.parametrize(
    ("labels", "found"),
    [(("Human", "dog"), ["Human"]), (("pedestrian", "people"), ["pedestrian", "people"])],
)
def test_person_selects_every_name_for_one_and_the_models_own_is_kept(tmp_path, labels, found):
    detector = Detector(model_with(tmp_path, *labels).folder, classes="person")
    assert sorted(detector.detect(PICTURE).labels) == found


def test_one_of_a_models_own_names_selects_only_itself(tmp_path):
    assert model_with(tmp_path, "child", "person").resolve_labels(["Child"]) == ("child",)


@pytest.mark.parametrize(("publish", "label"), [(False, "Hiker"), (True, "person")])
def test_an_alias_is_published_only_on_request(tmp_path, publish, label):
    model = model_with(tmp_path, "Hiker", "dog")
    with pytest.raises(UserError, match="class_aliases"):
        Onboard(model, classes="person").start()
    given = {"classes": "person", "class_aliases": "hiker=person", "publish_aliases": publish}
    onboard = Onboard(model, **given).start()
    onboard.show(PICTURE)
    onboard.pipeline.close()
    assert onboard.detections[-1].labels.tolist() == [label]
    assert onboard.labels[-1] == (label, "dog")


def test_a_track_outlasts_a_change_between_two_names():
    tracker = Tracker()
    for number, label in enumerate(["pedestrian", "people", "pedestrian"]):
        tracker.advance(frame_of(PICTURE), number)
        tracker.update(number, Detections.of([(40, 80, 100, 200)], [0.9], [label]))
        assert tracker.detections().track_ids.tolist() == [1]


def test_a_server_answers_under_the_drones_name_with_all_of_its_own(tmp_path):
    given = {"full_model": str(model_with(tmp_path, "pedestrian", "people").folder)}
    settings = updated(ServerSettings(), given | {"backend": "onnxruntime"})
    desk = Desk(lambda _: InferenceWorker(settings, 1, print))
    reply = desk.ask(jpeg_of(PICTURE), labels=("car", "Human"))
    assert (reply.labels, len(reply.payload)) == (("Human",), 2 * 6 * 4)


@pytest.mark.parametrize(("other", "count"), [("pedestrian", 1), ("dog", 2)])
def test_two_drones_put_one_person_on_the_map_once(other, count):
    swarm = SimulatedSwarm(["a", "b"])
    swarm.cameras["a"] = lambda now: [sighting(1, 0)._replace(label="Human")]
    swarm.cameras["b"] = lambda now: [sighting(1, 0.2)._replace(label=other)]
    swarm.world.run(4)
    labels = [target.label for target in swarm.map_of("a")]
    assert len(labels) == count
    assert set(labels) <= {"Human", other}
