"""Writes KML, which has the targets, and KMZ, which adds all pictures, the area and the tracks."""

import html
import io
import zipfile
from collections.abc import Callable, Iterable, Sequence
from xml.etree import ElementTree
from xml.etree.ElementTree import Element, SubElement

from edge_perception.mapping.entries import DISMISSED
from edge_perception.mapping.export import fields
from edge_perception.mapping.export.contents import MissionExport
from edge_perception.mapping.fusion import Target
from edge_perception.mapping.planning.area import Outline
from edge_perception.mapping.planning.gaps import gap_outlines
from edge_perception.mapping.tracks import flights_of

_ICONS = "https://maps.google.com/mapfiles/kml/"
_PIN, _CROSSED_OUT = f"{_ICONS}pushpin/wht-pushpin.png", f"{_ICONS}shapes/forbidden.png"
_FOLDERS = fields.HEADINGS | {DISMISSED: "Dismissed: do not go here"}
_PICTURE_WIDTH = 280
_PictureUrls = Callable[[Target], Iterable[str]]


def write_kml(contents: MissionExport) -> bytes:
    """Each target's best picture is inside its description."""
    return _text(_document(contents, lambda target: map(fields.data_url, target.pictures[:1])))


def write_kmz(contents: MissionExport) -> bytes:
    document = _document(contents, lambda t: (f"files/{name}" for name in fields.picture_files(t)))
    if contents.area:
        _add_polygons(document, "Search area", "#000000", contents.area.outlines)
        if contents.grid and (gaps := gap_outlines(contents.area, contents.grid)):
            _add_polygons(document, "Not searched", "#d32f2f", gaps)
    for drone, points in contents.tracks.items():
        lines = SubElement(_add_shape(document, f"Track of {drone}", "#1565c0"), "MultiGeometry")
        for flight in (each for each in flights_of(points) if len(each) > 1):
            coordinates = _coordinates((x, y) for _, y, x in flight)
            _add(SubElement(lines, "LineString"), tessellate="1", coordinates=coordinates)
    with zipfile.ZipFile(file := io.BytesIO(), "w") as archive:
        archive.writestr("doc.kml", _text(document), zipfile.ZIP_DEFLATED)
        for target in contents.targets:
            for name, jpeg in fields.picture_files(target).items():
                archive.writestr(f"files/{name}", jpeg)
    return file.getvalue()


def _document(contents: MissionExport, picture_urls: _PictureUrls) -> Element:
    document = _add(Element("Document"), name=contents.title)
    for review, colour in fields.COLOURS.items():
        style, is_dismissed = SubElement(document, "Style", id=review), review == DISMISSED
        scale = "0.5" if is_dismissed else "1.1"
        icon = _add(SubElement(style, "IconStyle"), color=_colour(colour), scale=scale)
        _add(SubElement(icon, "Icon"), href=_CROSSED_OUT if is_dismissed else _PIN)
    targets = contents.targets
    for review, name in _FOLDERS.items():
        if members := fields.with_review(targets, review):
            folder = _add(SubElement(document, "Folder"), name=name, visibility=_visibility(review))
            folder.extend([_placemark(target, picture_urls(target)) for target in members])
    return document


def _placemark(target: Target, picture_urls: Iterable[str]) -> Element:
    pictures = " ".join(f'<img src="{url}" width="{_PICTURE_WIDTH}">' for url in picture_urls)
    lines = [html.escape(fields.without_markup(line)) for line in fields.facts(target)]
    # The released name stays, but for a dismissed one: some maps ignore folders and visibility.
    name = fields.title_of(target) if target.review == DISMISSED else f"{target.label} {target.id}"
    placemark = _add(Element("Placemark"), name=name, visibility=_visibility(target.review))
    SubElement(placemark, "description").text = "<br>".join([*lines, pictures])
    data = SubElement(_add(placemark, styleUrl=f"#{target.review}"), "ExtendedData")
    for key, value in fields.properties(target).items():
        _add(SubElement(data, "Data", name=key), value=fields.property_text(value))
    if target.has_position:
        _add(SubElement(placemark, "Point"), coordinates=f"{target.longitude},{target.latitude}")
    return placemark


def _add_polygons(document: Element, name: str, colour: str, outlines: Sequence[Outline]) -> None:
    geometry = SubElement(_add_shape(document, name, colour), "MultiGeometry")
    for outline in outlines:
        polygon = SubElement(geometry, "Polygon")
        for number, ring in enumerate(outline):
            boundary = SubElement(polygon, "innerBoundaryIs" if number else "outerBoundaryIs")
            _add(SubElement(boundary, "LinearRing"), coordinates=_coordinates([*ring, ring[0]]))


def _add_shape(document: Element, name: str, colour: str) -> Element:
    placemark = _add(SubElement(document, "Placemark"), name=name)
    style = SubElement(placemark, "Style")
    _add(SubElement(style, "LineStyle"), color=_colour(colour), width="2")
    _add(SubElement(style, "PolyStyle"), fill="0")
    return placemark


def _add(parent: Element, **texts: str) -> Element:
    """Gives an element children that hold plain text, and returns it."""
    for tag, text in texts.items():
        SubElement(parent, tag).text = fields.without_markup(text)
    return parent


def _visibility(review: str) -> str:
    return "0" if review == DISMISSED else "1"


def _colour(rgb: str) -> str:
    """KML's order is opacity, blue, green and red."""
    return "ff" + bytes.fromhex(rgb[1:])[::-1].hex()


def _coordinates(points: Iterable[Sequence[float]]) -> str:
    return " ".join(f"{longitude:.7f},{latitude:.7f}" for longitude, latitude in points)


def _text(document: Element) -> bytes:
    (root := Element("kml", xmlns="http://www.opengis.net/kml/2.2")).append(document)
    ElementTree.indent(root)
    return ElementTree.tostring(root, "utf-8", xml_declaration=True)
