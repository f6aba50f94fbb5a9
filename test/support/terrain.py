"""Elevation models of known shape, and a drone that flies over them."""

import numpy as np
import pytest

from edge_perception.imaging.camera import OPTICAL_TO_BODY, rotation_from_angles
from edge_perception.imaging.detections import Detections
from edge_perception.mapping.distances import offset_places
from edge_perception.mapping.plane import Plane
from edge_perception.mapping.terrain.model import Ground
from support.searches import CAMERA, view

HOME = 44.95, -110.64
BASE_M = 1200.0  # the elevation at home


def slope(east, north):
    """Rises by 1 in 2 towards the east."""
    return BASE_M + east / 2


def ridge(east, north):
    """A plain with a ridge 30 m high, whose crest runs north 100 m east of home."""
    return BASE_M + (30 - abs(east - 100)).clip(0)


def write_terrain(
    path, shape, crs="EPSG:32612", pixel=2.0, size=400, home=HOME, turn_deg=0, stored=None, **more
):
    """Writes `shape` around home. `pixel` is in the projection's unit; `stored` encodes heights."""
    rasterio = pytest.importorskip("rasterio")
    from rasterio.warp import transform

    [x], [y] = transform("EPSG:4326", crs, [home[1]], [home[0]])
    turn = pixel * rotation_from_angles(0, 0, turn_deg)[:2, :2] * (1, -1)
    corner = turn @ more.pop("corner", (-size / 2, -size / 2)) + (x, y)
    to_map = rasterio.Affine(*turn[0], corner[0], *turn[1], corner[1])
    xs, ys = turn @ (np.indices((size, size)).reshape(2, -1)[::-1] + 0.5) + corner[:, None]
    longitudes, latitudes = np.reshape(transform(crs, "EPSG:4326", xs, ys), (2, size, size))
    heights = shape(*Plane(home).to_metres(latitudes, longitudes))
    data = stored(heights) if stored else heights.astype(np.float32)
    layout = {"width": size, "height": size, "count": 1, "dtype": data.dtype}
    nodata, tags = more.pop("nodata", None), more.pop("tags", {})
    with rasterio.open(path, "w", "GTiff", crs=crs, transform=to_map, nodata=nodata, **layout) as f:
        f.update_tags(**tags)
        for name, value in more.items():
            setattr(f, name, [value])
        f.write(data, 1)
    return path


def view_over(terrain, east=0.0, north=0.0, altitude=BASE_M + 50, pitch_deg=90):
    """Of a drone that heads east."""
    flat = view(east, north, altitude - BASE_M, pitch_deg, HOME)
    ground = Ground(terrain, flat[:2], altitude, flat.height)
    return flat._replace(height=ground.height, ground=ground)


def boxes_on(points, viewpoint, altitude):
    """Returns tiny boxes on points of east and north of the camera, and elevation."""
    optical = (np.array(points, float) - (0, 0, altitude)) @ viewpoint.rotation @ OPTICAL_TO_BODY
    pixels = (optical / optical[:, 2:] @ CAMERA.matrix.T)[:, :2] + 0.5
    count = len(pixels)
    boxes = np.hstack([pixels - 0.01, pixels + 0.01])
    return Detections.of(boxes, np.ones(count), ["person"] * count, np.arange(count))


def miss_m(sighting, viewpoint, east, north):
    place = offset_places(viewpoint.latitude, viewpoint.longitude, east, north)
    return float(np.hypot(*Plane(place).to_metres(sighting.latitude, sighting.longitude)))
