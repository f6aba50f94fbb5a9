"""Writes a report to print: one HTML file with its pictures inside it, and no script."""

import math
import time
from xml.etree import ElementTree
from xml.etree.ElementTree import Element, SubElement

import cv2
import numpy as np

from edge_perception.errors import BadFrameError
from edge_perception.mapping.entries import DISMISSED
from edge_perception.mapping.export import fields
from edge_perception.mapping.export.contents import MissionExport
from edge_perception.mapping.export.overview import draw_overview
from edge_perception.mapping.fusion import CANDIDATE, Target, in_review_order
from edge_perception.mapping.pictures import decode_picture, subject_of
from edge_perception.mapping.planning.progress import AreaProgress

MAX_CANDIDATES = 50  # unreviewed ones, unless everything is asked for
_PICTURES, _PICTURE_SIDE, _BOX_GAP, _BOX_COLOUR = 2, 320, 6, (0, 230, 255)
_STYLE = """
body { font: 10.5pt/1.35 sans-serif; max-width: 180mm; margin: auto; }
h2 { border-bottom: 1px solid; break-after: avoid; }
h3, p, li { margin: 0 0 1pt; overflow-wrap: anywhere; }
body > img { width: 100%; margin-top: 4mm; border: 1px solid; box-sizing: border-box; }
section { display: flex; gap: 2mm; margin-bottom: 5mm; break-inside: avoid; }
section div { flex: 1; }
section img { width: 42mm; height: 42mm; object-fit: contain; }
"""


def write_report(contents: MissionExport) -> bytes:
    ranked = in_review_order(contents.candidates)
    groups = {review: fields.with_review(ranked, review) for review in fields.COLOURS}
    shown = {review: groups[review] for review in fields.HEADINGS}
    if not contents.everything:
        shown[CANDIDATE] = _to_show(shown[CANDIDATE])
    numbered = [target for targets in shown.values() for target in targets]
    numbers = {target.id: number for number, target in enumerate(numbered, 1)}

    head = SubElement(page := Element("html", lang="en"), "head")
    SubElement(head, "meta", charset="utf-8")
    _add(head, "title", title := f"Search report: {contents.title}")
    _add(head, "style", _STYLE)
    _add(body := SubElement(page, "body"), "h1", title)
    counts = ", ".join(f"{review}: {len(targets)}" for review, targets in groups.items())
    _add(body, "p", counts.capitalize(), *_summary(contents))
    if contents.warnings:
        _add(body, "h2", "Warnings")
        _add(SubElement(body, "ul"), "li", *contents.warnings)
    overview = cv2.imencode(".png", draw_overview(contents, numbered))[1].tobytes()
    SubElement(body, "img", src=fields.data_url(overview, "png"), alt="the map")
    for review, targets in shown.items():
        if targets:
            _add(body, "h2", fields.HEADINGS[review])
            body.extend([_section(numbers[target.id], target) for target in targets])
        if more := len(groups[review]) - len(targets):
            _add(body, "p", f"{more} more of lower rank are not printed, and still need review.")
    if groups[DISMISSED]:
        _add(body, "h2", "Dismissed: do not go to these")
        _add(body, "p", *(f"{t.id}: {' '.join(fields.facts(t))}" for t in groups[DISMISSED]))
    return b"<!doctype html>\n" + ElementTree.tostring(page, "unicode", method="html").encode()


def _to_show(candidates: list[Target]) -> list[Target]:
    return [each for n, each in enumerate(candidates) if n < MAX_CANDIDATES or each.notes]


def _summary(contents: MissionExport) -> list[str]:
    lines = []
    if contents.area and contents.grid:
        seen, chance = AreaProgress(contents.area, contents.grid).shares()
        lines.append(
            f"{math.floor(seen * 100)}% of {contents.area.shape.area / 1e4:.1f} ha searched, "
            f"with a mean chance of detection of {chance:.0%}"
        )
    for drone, points in contents.tracks.items():
        began, ended = fields.time_text(points[0][0]), fields.time_text(points[-1][0])
        lines.append(f"{drone} flew from {began} to {ended}")
    made = f"Mission {contents.mission.id}, as of {fields.time_text(time.time())}"
    return [*lines, f"{made}. Times are UTC, and coordinates WGS 84."]


def _section(number: int, target: Target) -> Element:
    text = SubElement(section := Element("section"), "div")
    _add(text, "h3", f"{number}. {fields.title_of(target)}")
    _add(text, "p", *fields.facts(target))
    for jpeg in filter(None, map(_enlarged, target.pictures[:_PICTURES])):
        SubElement(section, "img", src=fields.data_url(jpeg), alt=target.id)
    return section


def _enlarged(jpeg: bytes) -> bytes | None:
    """Enlarges a picture, and draws its box a little way out so that it hides nothing."""
    try:
        bgr = decode_picture(jpeg)
    except BadFrameError:
        return None
    zoom = _PICTURE_SIDE / max(bgr.shape[:2])
    bgr = cv2.resize(bgr, None, None, zoom, zoom, cv2.INTER_CUBIC)
    if subject := subject_of(jpeg):
        corners = np.reshape(subject.box, (2, 2)) * zoom + [[-_BOX_GAP], [_BOX_GAP]]
        first, second = corners.round().astype(int).tolist()
        cv2.rectangle(bgr, first, second, _BOX_COLOUR, 2)
    return cv2.imencode(".jpg", bgr, (cv2.IMWRITE_JPEG_QUALITY, 85))[1].tobytes()


def _add(parent: Element, tag: str, *texts: str) -> None:
    for text in texts:
        SubElement(parent, tag).text = text
