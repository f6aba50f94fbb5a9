"""A camera that looks straight down and a model of known recall, for tests of the search."""

import numpy as np

from edge_perception.imaging.camera import CameraCalibration, rotation_from_angles
from edge_perception.ipc import ModelLooks
from edge_perception.mapping.coverage.raster import draw_coverage
from edge_perception.mapping.navigation import Viewpoint
from edge_perception.mapping.plane import Plane
from support.swarm import HOME

# From 50 m it sees 64 m by 48 m, and a person has 17 pixels.
CAMERA = CameraCalibration.of((640, 480), [500, 0, 319.5, 0, 500, 239.5, 0, 0, 1])
MODEL = ModelLooks(640, 480, 1.0, sizes=(8.5, 17.0, 34.0), recall=(0.2, 0.6, 0.8))
WHOLE = 0, 0, 640, 480


def view(east=0.0, north=0.0, height=50.0, pitch_deg=90, home=HOME):
    """Of a drone that heads east."""
    latitude, longitude = Plane(home).to_degrees(east, north)
    return Viewpoint(latitude, longitude, height, rotation_from_angles(0, pitch_deg, 0), 2, 0, 0)


def seen_cells(grid, home=HOME):
    """Returns each seen cell's east, north and percent."""
    percent, west, south = draw_coverage(grid, Plane(home))
    rows, columns = np.nonzero(percent)
    return west + 5 * columns + 2.5, south + 5 * rows + 2.5, percent[rows, columns]
