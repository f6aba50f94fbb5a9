"""The ways in which cameras and survey tools write their tags."""

from datetime import datetime, timedelta, timezone

import pytest
from PIL import Image

from edge_perception.flights.photo_tags import read_photo_tags
from edge_perception.flights.telemetry import lens_of

RTK = """<rdf:RDF><rdf:Description drone-dji:GpsLatitude="24.68027804" drone-dji:RtkFlag="50"
 drone-dji:GpsLongtitude="120.95170160" drone-dji:RtkStdLat="0.2" drone-dji:DewarpFlag="{}"
 drone-dji:DewarpData=" 2018-09-07;3600,3600,-40,20,-0.26,0.11,0.001,0.002,-0.03"/></rdf:RDF>"""
GDAL = """<GDALMetadata><Item name="EXIF_PixelXDimension">5400</Item>
<Item name="EXIF_FocalLengthIn35mmFilm">24</Item><Item name="EXIF_GPSAltitude">(186.5)</Item>
<Item name="EXIF_DateTimeOriginal">2019:04:11 11:01:21</Item></GDALMetadata>"""


def tags_of(path, exif=None, gps=None, xmp="", size=(64, 48)):
    tags = Image.Exif()
    tags.update({key: value for key, value in {0x8769: exif, 0x8825: gps}.items() if value})
    Image.new("RGB", size).save(path, exif=tags)
    path.write_bytes(path.read_bytes() + f"<rdf:RDF>{xmp}</rdf:RDF>".encode())
    return read_photo_tags(path).telemetry


@pytest.mark.parametrize("is_dewarped", [0, 1])
def test_an_rtk_photo_that_a_survey_tool_has_resized(tmp_path, is_dewarped):
    fields = {700: RTK.format(is_dewarped).encode(), 42112: GDAL}
    Image.new("RGB", (540, 360)).save(tmp_path / "a.tif", tiffinfo=fields)
    tags = read_photo_tags(tmp_path / "a.tif").telemetry
    assert (tags.place, tags.altitude) == ((24.68027804, 120.9517016), 186.5)
    assert (tags.is_rtk, tags.position_error_m, tags.focal_length_35mm) == (True, 0.2, 24)
    assert tags.time == datetime(2019, 4, 11, 11, 1, 21)
    if is_dewarped:
        assert tags.calibration is None
    else:
        assert tags.calibration.matrix[:2].ravel() == pytest.approx([360, 0, 265.5, 0, 360, 181.5])
        assert tags.calibration.distortion[:5].tolist() == [-0.26, 0.11, 0.001, 0.002, -0.03]


@pytest.mark.parametrize(
    "xmp",
    [
        "<drone-parrot:CameraPitchDegree>-60.0</drone-parrot:CameraPitchDegree>"
        "<drone-parrot:CameraYawDegree>10.0</drone-parrot:CameraYawDegree>",
        '<drone-skydio:VehicleOrientationNED drone-skydio:Pitch="1" drone-skydio:Yaw="2"/>'
        '<drone-skydio:CameraOrientationNED drone-skydio:Pitch="-60" drone-skydio:Yaw="10"/>',
        "<rdf:Description drone:GimbalPitchDegree='-60' drone:FlightYawDegree='+10'/>",
    ],
)
def test_other_makers_angles(tmp_path, xmp):
    tags = tags_of(tmp_path / "a.jpg", xmp=xmp)
    assert (tags.pitch_deg, tags.heading_deg) == (60, 10)
    assert tags_of(tmp_path / "panorama.jpg", xmp=xmp, size=(96, 48)).pitch_deg is None


def test_times(tmp_path):
    local, utc = {0x9003: "2021:06:05 16:30:00"}, datetime(2021, 6, 5, 14, 30, tzinfo=timezone.utc)
    assert tags_of(tmp_path / "a.jpg", local, {29: "2021:06:05", 7: (14, 30, 0)}).time == utc
    zoned = local | {0x9011: "+02:00", 0x9291: "25"}
    assert tags_of(tmp_path / "a.jpg", zoned).time == utc + timedelta(seconds=0.25)
    for never_set in ("0000:00:00 00:00:00", "1970:01:01 00:00:09", ""):
        assert tags_of(tmp_path / "a.jpg", {0x9003: never_set}).time is None


def test_a_position_without_its_hemispheres_is_not_guessed(tmp_path):
    assert tags_of(tmp_path / "a.jpg", gps={2: (46, 50, 0), 4: (91, 59, 0)}).place is None


def test_a_widescreen_picture_is_the_middle_of_the_sensor():
    focal_lengths = [lens_of(20, (4000, height)).matrix[0, 0] for height in (3000, 2250)]
    assert focal_lengths == pytest.approx([2311, 2311], abs=1)
