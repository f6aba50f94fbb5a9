"""Places and maps, for tests of a simulated swarm."""

import math

import numpy as np
import pymap3d

from edge_perception.mapping.geolocation import Sighting
from edge_perception.mapping.pictures import encode_picture

HOME = 51.4389, -0.9445
GPS = 2.7  # the error of a sighting from 40 m, with ordinary GPS


def sighting(track, east, north=0.0, error=0.4, jitter=0.3, home=HOME, score=0.8):
    latitude, longitude, _ = pymap3d.enu2geodetic(east, north, 0, *home, 0)
    return Sighting(track, "person", score, float(latitude), float(longitude), error, jitter)


def by_gps(track, east, score, north=0.0):
    return sighting(track, east, north, GPS, score=score)


def unplaced(track, score=0.8):
    return Sighting(track, "person", score, *[math.nan] * 4)


def picture(score, shade=0):
    return encode_picture(np.full((64, 64, 3), shade, np.uint8), np.array([24, 20, 40, 44]), score)


def show(swarm, name, seconds, *sightings):
    """Runs the swarm while one drone has these in view."""
    swarm.cameras[name] = lambda _: list(sightings)
    swarm.run(seconds)
    del swarm.cameras[name]


def east_of(target):
    return float(pymap3d.geodetic2enu(target.latitude, target.longitude, 0, *HOME, 0)[0])


def without_clock(targets):
    """All but what depends on a member's own clock."""
    return [repr(target._replace(seen_at=0, live=False)) for target in targets]


def agrees(swarm):
    """Whether all have the same candidates. Only stations fetch every picture."""
    candidates = (member.candidates() for member in swarm.members.values())
    maps = [without_clock(target._replace(pictures=()) for target in each) for each in candidates]
    return all(other == maps[0] for other in maps)
