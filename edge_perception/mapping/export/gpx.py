"""Writes GPX. A handheld offers every waypoint as a place to go to, so it has no dismissed one."""

import math

from gpxpy.gpx import GPX, GPXTrack, GPXTrackPoint, GPXTrackSegment, GPXWaypoint

from edge_perception.mapping.entries import CONFIRMED, UNSURE
from edge_perception.mapping.export import fields
from edge_perception.mapping.export.contents import MissionExport
from edge_perception.mapping.fusion import CANDIDATE, Target
from edge_perception.mapping.tracks import flights_of

_GARMIN_SYMBOLS = {CONFIRMED: "Flag, Green", UNSURE: "Flag, Blue", CANDIDATE: "Pin, Red"}


def write_gpx(contents: MissionExport) -> bytes:
    gpx = GPX()
    gpx.creator, gpx.name = "edge_perception", fields.without_markup(contents.title)
    gpx.waypoints = list(map(_waypoint, contents.places_to_go))
    for drone, points in contents.tracks.items():
        gpx.tracks.append(track := GPXTrack(fields.without_markup(f"Track of {drone}")))
        for flight in flights_of(points):
            segment = [GPXTrackPoint(y, x, time=fields.utc(at)) for at, y, x in flight]
            track.segments.append(GPXTrackSegment(segment))
    return gpx.to_xml("1.1").encode()


def _waypoint(target: Target) -> GPXWaypoint:
    return GPXWaypoint(
        target.latitude,
        target.longitude,
        None if math.isnan(target.elevation) else target.elevation,
        fields.utc(fields.seen_time(target)),
        name=f"{target.id} {target.review}",  # some units cut a name short, and then need it unique
        description=fields.without_markup("\n".join(fields.facts(target))),
        symbol=_GARMIN_SYMBOLS[target.review],
        type=fields.without_markup(target.label),
    )
