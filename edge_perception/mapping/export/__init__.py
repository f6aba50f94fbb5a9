"""Exports targets as GeoJSON, KML, CSV or a picture."""

import csv
import io
import json
import math
import time
from collections.abc import Callable, Sequence
from datetime import datetime, timezone
from xml.etree import ElementTree

import cv2
import numpy as np
import pymap3d

from edge_perception.mapping.entries import CONFIRMED, DISMISSED
from edge_perception.mapping.fusion import Target
from edge_perception.system.spreadsheets import text_cell

_SCALARS = "id", "label", "status", "score", "latitude", "longitude", "uncertainty_m", "last_seen"
_EVIDENCE = "rank", "looks", "opinion", "brief", "near_dismissed", "pictures"
_COLUMNS = *_SCALARS, "seen_by", "aliases", *_EVIDENCE
_SIDE, _MARGIN, _LEGEND_WIDTH, _LINE_HEIGHT = 900, 90, 380, 20
_STATUS_COLOURS = {CONFIRMED: (60, 140, 30), DISMISSED: (150, 150, 150)}
_LatLon = tuple[float, float]


def last_seen(target: Target) -> str:
    """The time in UTC, by this machine's clock."""
    moment = max(0, time.time() - (time.monotonic() - target.seen_at))
    return datetime.fromtimestamp(moment, timezone.utc).strftime("%Y-%m-%dT%H:%M:%SZ")


def picture_files(target: Target) -> dict[str, bytes]:
    return {f"{target.id}-{n}.jpg": jpeg for n, jpeg in enumerate(target.pictures, 1)}


def _properties(target: Target) -> dict[str, object]:
    fields = target._asdict() | {"last_seen": last_seen(target), "looks": target.looks}
    fields["pictures"] = tuple(picture_files(target))
    if not target.has_position:
        fields |= dict.fromkeys(("latitude", "longitude", "uncertainty_m"))
    return {name: fields[name] for name in _COLUMNS}


def east_north_offsets(places: Sequence[_LatLon], origin: _LatLon) -> np.ndarray:
    """Returns each place's metres east and north of `origin`."""
    latitudes, longitudes = np.array(places, float).reshape(-1, 2).T
    east, north, _ = pymap3d.geodetic2enu(latitudes, longitudes, 0 * latitudes, *origin, 0)
    return np.column_stack([east, north])


def _geojson(targets: Sequence[Target]) -> bytes:
    features = [
        {
            "type": "Feature",
            "id": target.id,
            "geometry": _point(target) if target.has_position else None,
            "properties": _properties(target),
        }
        for target in targets
    ]
    return json.dumps({"type": "FeatureCollection", "features": features}, indent=1).encode()


def _point(target: Target) -> dict[str, object]:
    return {"type": "Point", "coordinates": [target.longitude, target.latitude]}


def _kml(targets: Sequence[Target]) -> bytes:
    add = ElementTree.SubElement
    root = ElementTree.Element("kml", xmlns="http://www.opengis.net/kml/2.2")
    document = add(root, "Document")
    for target in targets:
        placemark = add(document, "Placemark")
        add(placemark, "name").text = _without_markup(f"{target.label} {target.id}")
        data = add(placemark, "ExtendedData")
        for name, value in _properties(target).items():
            add(add(data, "Data", name=name), "value").text = _without_markup(_text(value))
        if target.has_position:
            coordinates = add(add(placemark, "Point"), "coordinates")
            coordinates.text = f"{target.longitude},{target.latitude}"
    ElementTree.indent(root)
    return ElementTree.tostring(root, "utf-8", xml_declaration=True)


def _without_markup(text: str) -> str:
    """Disarms tags, since viewers show KML text as HTML after the XML's own escapes are gone."""
    return text.replace("<", "\N{FULLWIDTH LESS-THAN SIGN}")


def _csv(targets: Sequence[Target]) -> bytes:
    writer = csv.writer(text := io.StringIO())
    writer.writerow(_COLUMNS)
    writer.writerows(map(_csv_cell, _properties(target).values()) for target in targets)
    return text.getvalue().encode()


def _csv_cell(value: object) -> object:
    return value if isinstance(value, float) else text_cell(_text(value))


def _text(value: object) -> str:
    if value is None:
        return ""
    return " ".join(value) if isinstance(value, tuple) else str(value)


def _png(targets: Sequence[Target]) -> bytes:
    targets = [target for target in targets if target.has_position]
    picture = np.full((_SIDE, _SIDE + _LEGEND_WIDTH, 3), 250, np.uint8)

    def write(text: str, x: float, y: float) -> None:
        cv2.putText(picture, text, (round(x), round(y)), 0, 0.45, (40, 40, 40), 1, cv2.LINE_AA)

    if targets:
        places = [(target.latitude, target.longitude) for target in targets]
        metres = east_north_offsets(places, places[0])
        zoom = (_SIDE - 2 * _MARGIN) / max(np.ptp(metres, axis=0).max(), 10)
        points = (metres - (metres.min(0) + metres.max(0)) / 2) * (zoom, -zoom) + _SIDE / 2
        for n, target in enumerate(targets, 1):
            x, y = points[n - 1].astype(int).tolist()
            colour = _STATUS_COLOURS.get(target.status, (20, 90, 220))
            radius = round(min(target.uncertainty_m * zoom, _SIDE))
            cv2.circle(picture, (x, y), radius, colour, 1, cv2.LINE_AA)
            cv2.circle(picture, (x, y), 5, colour, -1, cv2.LINE_AA)
            write(str(n), x + 7, y - 5)
            write(f"{n}  {target.id}  {', '.join(target.seen_by)}", _SIDE, 8 + n * _LINE_HEIGHT)
        bar = 10 ** math.floor(math.log10(300 / zoom))
        cv2.line(picture, (20, _SIDE - 20), (20 + round(bar * zoom), _SIDE - 20), (40, 40, 40), 2)
        write(f"{bar:g} m", 20, _SIDE - 30)
    write(f"{len(targets)} targets and who saw them. A circle holds 95%. North is up.", 20, 28)
    return cv2.imencode(".png", picture)[1].tobytes()


WRITERS: dict[str, Callable[[Sequence[Target]], bytes]] = {
    ".geojson": _geojson,
    ".json": _geojson,
    ".kml": _kml,
    ".csv": _csv,
    ".png": _png,
}
