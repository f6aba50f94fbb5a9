import json
import zipfile

import numpy as np
import pytest

from edge_perception.errors import UserError
from edge_perception.mapping.plane import Plane
from edge_perception.mapping.planning.area_files import read_area
from support.commands import run
from support.swarm import HOME


def ring(corners, home=HOME):
    latitudes, longitudes = Plane(home).to_degrees(*np.array([*corners, corners[0]], float).T)
    return np.column_stack([longitudes, latitudes]).tolist()


def square(west, south, side, home=HOME):
    return ring(np.array([(0, 0), (1, 0), (1, 1), (0, 1)]) * side + (west, south), home)


def polygon(*rings):
    return {"type": "Polygon", "coordinates": rings}


def kml_ring(points):
    text = "\n\t".join(f"{longitude}, {latitude},0" for longitude, latitude in points)
    return f"<LinearRing><coordinates>\n{text} </coordinates></LinearRing>"


FIELD, POND, WOOD = square(0, 0, 300), square(100, 100, 100), square(500, 0, 200)  # 12 ha in all
CALTOPO = {
    "type": "FeatureCollection",
    "features": [
        {"type": "Feature", "geometry": None, "properties": {"class": "Folder"}},
        {"type": "Feature", "geometry": {"type": "Point", "coordinates": [0, 0, 0, 0]}},
        {"type": "Feature", "geometry": {"type": "LineString", "coordinates": square(0, 900, 500)}},
        {"type": "Feature", "geometry": polygon([[*p, 0, 0] for p in FIELD], POND)},
        {"type": "Feature", "geometry": {"type": "MultiPolygon", "coordinates": [[WOOD], [WOOD]]}},
    ],
}
GOOGLE_EARTH = f"""<?xml version="1.0" encoding="UTF-8"?>
<kml xmlns="http://www.opengis.net/kml/2.2"><Document><Folder><name>Forêt</name>
<Placemark><Point><coordinates>0,0,0</coordinates></Point></Placemark>
<Placemark><MultiGeometry>
<Polygon><outerBoundaryIs>{kml_ring(FIELD)}</outerBoundaryIs>
<innerBoundaryIs>{kml_ring(POND)}</innerBoundaryIs></Polygon>
<Polygon><outerBoundaryIs>{kml_ring(WOOD)}</outerBoundaryIs></Polygon>
</MultiGeometry></Placemark></Folder></Document></kml>"""


def hectares(tmp_path, content, encoding="utf-8"):
    path = tmp_path / "AREA.TXT"
    path.write_text(content if isinstance(content, str) else json.dumps(content), encoding)
    return read_area(path).shape.area / 1e4


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("content", [CALTOPO, GOOGLE_EARTH], ids=["geojson", "kml"])
def test_polygons_and_holes_count_and_markers_and_tracks_do_not(tmp_path, content, encoding):
    assert hectares(tmp_path, content, encoding) == pytest.approx(12, abs=0.02)


def test_the_command_checks_a_kmz_without_ros(tmp_path):
    with zipfile.ZipFile(tmp_path / "area.kmz", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("doc.kml", GOOGLE_EARTH)
    said = run("area", "--check", tmp_path / "area.kmz").stdout
    assert said.startswith("12.0 ha in 2 parts around latitude 51.44")


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ({"type": "LineString", "coordinates": FIELD}, 9),
        (polygon(FIELD[:-1]), 9),
        (polygon(ring([(0, 0), (200, 200), (200, 0), (0, 200)])), 2),
        (polygon(square(-100, 0, 200, home=(-17, 180))), 4),
        (polygon(ring(np.array([np.cos(a := np.arange(0, 6.283, 1e-3)), np.sin(a)]).T * 1e3)), 314),
    ],
    ids=["closed line", "open ring", "bow tie", "date line", "many corners"],
)
def test_awkward_outlines(tmp_path, content, expected):
    assert hectares(tmp_path, content) == pytest.approx(expected, rel=0.003)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "neither GeoJSON nor KML"),
        ('{"type": "Polygon", ', "can't be read.*line 1"),
        ("<kml><Polygon>", "can't be read.*line 1"),
        ({"type": "LineString", "coordinates": FIELD[:-1]}, "no polygon"),
        ({"type": "Polygon", "coordinates": [1, 2]}, "without proper coordinates"),
        (polygon(FIELD[:2]), "fewer than three corners"),
        (polygon([[500_000, 5e6], [500_100, 5e6], [500_000, 5.1e6]]), "WGS 84 degrees"),
        (polygon([[float("nan"), 0], [1, 1], [0, 1]]), "WGS 84 degrees"),
        (polygon(ring([(0, 0), (0, 0), (0, 0)])), "enclose no ground"),
        (polygon(square(0, 0, 5)), "from 100 m² to 100 km²"),
        (polygon(square(0, 0, 11_000)), "from 100 m² to 100 km²"),
        (polygon(square(0, 0, 30_000)), "the limit is 20 km"),
    ],
)
def test_a_refusal_names_the_file_and_the_cause(tmp_path, content, cause):
    with pytest.raises(UserError, match=f"AREA.TXT.*{cause}"):
        hectares(tmp_path, content)
