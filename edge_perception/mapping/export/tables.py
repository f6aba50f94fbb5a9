"""Writes GeoJSON and CSV, which have one feature or row for each target and nothing else."""

import csv
import io
import json

from edge_perception.mapping.entries import CONFIRMED, DISMISSED, UNSURE
from edge_perception.mapping.export import fields
from edge_perception.mapping.export.contents import MissionExport
from edge_perception.mapping.fusion import CANDIDATE, Target
from edge_perception.system.spreadsheets import text_cell

_CALTOPO_SYMBOLS = {CONFIRMED: "flag-1", UNSURE: "pin", CANDIDATE: "pin", DISMISSED: "c:ring"}


def write_geojson(contents: MissionExport) -> bytes:
    features = list(map(_feature, contents.targets))
    return json.dumps({"type": "FeatureCollection", "features": features}, indent=1).encode()


def write_csv(contents: MissionExport) -> bytes:
    writer = csv.writer(text := io.StringIO())
    writer.writerow(fields.COLUMNS)
    writer.writerows(map(_cell, fields.properties(each).values()) for each in contents.targets)
    return text.getvalue().encode()


def _feature(target: Target) -> dict[str, object]:
    point = {"type": "Point", "coordinates": [target.longitude, target.latitude]}
    marker = {  # as CalTopo names them; others read most of these as the simplestyle
        "class": "Marker",
        "title": fields.without_markup(fields.title_of(target)),
        "description": fields.without_markup("\n".join(fields.facts(target))),
        "marker-symbol": _CALTOPO_SYMBOLS[target.review],
        "marker-color": fields.COLOURS[target.review],
    }
    return {
        "type": "Feature",
        "id": target.id,
        "geometry": point if target.has_position else None,
        "properties": fields.properties(target) | (marker if target.has_position else {}),
    }


def _cell(value: object) -> object:
    return value if isinstance(value, float) else text_cell(fields.property_text(value))
