import math

import numpy as np
import pytest

from edge_perception.errors import UserError
from edge_perception.imaging.camera import CameraCalibration
from edge_perception.mapping.calibration_file import read_calibration
from edge_perception.mapping.lens import Lens
from edge_perception.mapping.time_series import TimeSeries
from edge_perception.mapping.vehicle import Vehicle
from edge_perception.parameters.mapping import LocationSettings

SIZE = 1280, 720
ROS_FILE = """image_width: 640
image_height: 360
camera_matrix:
  rows: 3
  cols: 3
  data: [5e2, 0, 319.5,
         0, 500., 179.5, 0, 0, 1]
distortion_model: plumb_bob
distortion_coefficients:
  data: [-0.3, 0.1, 0, 0, 0]
"""
OPENCV_FILE = "%YAML:1.0\n---\n" + ROS_FILE.replace("matrix:", "matrix: !!opencv-matrix")


@pytest.fixture
def file(tmp_path):
    (path := tmp_path / "my camera.yaml").write_text(ROS_FILE)
    return path


def no_topic(size):
    raise UserError("camera_info has had no message")


def fov_deg(camera):
    left, right = camera.rays(np.array([[0, SIZE[1] / 2], [SIZE[0], SIZE[1] / 2]]))[:, 0]
    return math.degrees(math.atan(right) - math.atan(left))


@pytest.mark.parametrize("text", [ROS_FILE, OPENCV_FILE, ROS_FILE.replace("\n", "\r\n")])
@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_is_read_however_it_was_saved_or_named(file, text, encoding):
    file.write_bytes(text.encode(encoding))
    for url in (str(file), file.as_uri(), f"file://{file}"):
        camera = read_calibration(url)
        assert (camera.size, camera.matrix[0, 0], camera.distortion[0]) == ((640, 360), 500, -0.3)


def test_a_file_in_a_package(file, monkeypatch):
    pytest.importorskip("ament_index_python")
    for folder in ("ament_index/resource_index/packages", "rig"):
        (file.parent / "share" / folder).mkdir(parents=True)
    (file.parent / "share/ament_index/resource_index/packages/rig").touch()
    file.rename(file.parent / "share/rig/eye.yaml")
    monkeypatch.setenv("AMENT_PREFIX_PATH", str(file.parent))
    assert read_calibration("package://rig/eye.yaml").size == (640, 360)
    with pytest.raises(UserError, match="can't find the package"):
        read_calibration("package://other/eye.yaml")


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        (ROS_FILE, "", "has no camera_matrix"),
        ("image_height", "height", "has no image_height"),
        ("319.5", "319,5", "has 10 numbers, and needs 9"),
        ("319.5", "cx", "must hold only numbers"),
        ("5e2", "0", "holds no calibration"),
        ("plumb_bob", "omni", "unknown distortion 'omni'"),
        ("1]", "1", "is not YAML"),
    ],
)
def test_a_bad_file_is_refused_by_name(file, old, new, cause):
    file.write_text(ROS_FILE.replace(old, new))
    with pytest.raises(UserError, match=f"my camera.yaml.*{cause}"):
        read_calibration(str(file))


def test_a_file_comes_before_the_topic_and_that_before_the_field_of_view(file):
    def lens(from_topic, **settings):
        return Lens(LocationSettings(**settings), Vehicle(), from_topic)

    def topic(size):
        return CameraCalibration.from_fov(size, 40)

    from_file = lens(topic, camera_info_url=str(file), camera_fov_deg=90)
    assert from_file.calibration(SIZE, 0).matrix[0].tolist() == [1000, 0, 639.5]
    with pytest.raises(UserError, match=r"camera.yaml is for 640x360, which has another shape"):
        from_file.calibration((640, 480), 0)
    assert fov_deg(lens(topic, camera_fov_deg=90).calibration(SIZE, 0)) == pytest.approx(40)
    assert fov_deg(lens(no_topic, camera_fov_deg=90).calibration(SIZE, 0)) == pytest.approx(90)
    with pytest.raises(UserError, match=r"no message; .* camera_info_url or camera_fov_deg"):
        lens(no_topic).calibration(SIZE, 0)


def test_a_zoom_is_followed_where_the_report_is_this_cameras(file):
    vehicle, calibrated = Vehicle(), {"camera_info_url": str(file), "gimbal": "mavlink"}
    wide = fov_deg(read_calibration(str(file)).for_frames(SIZE))
    vehicle.fields_of_view[100] = reports = TimeSeries("the field of view")
    for stamp, reported in ((10, wide + 1), (11, 30), (12, 10)):
        reports.add(stamp, reported, 0)

    def seen(stamp, is_only_camera=True, **settings):
        lens = Lens(LocationSettings(**settings), vehicle, no_topic, is_only_camera)
        return pytest.approx(fov_deg(lens.calibration(SIZE, stamp)), abs=0.01)

    assert (seen(10, **calibrated), seen(11.5, **calibrated), seen(12)) == (wide, 20, 10)
    assert seen(12, zoom="none", **calibrated) == wide
    assert seen(12, False, **calibrated) == wide
    assert seen(12, False, mavlink_camera_id=100, camera_fov_deg=60) == 10
    with pytest.raises(UserError, match=r"the field of view is 8.0 s older"):
        seen(20, **calibrated)
