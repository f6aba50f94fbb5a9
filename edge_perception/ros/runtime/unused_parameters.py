"""Warns of parameters that were given and reach no node, such as misspelt ones."""

from collections.abc import Collection, Mapping, Sequence
from difflib import get_close_matches
from itertools import product

from edge_perception.parameters.cameras import CameraListSettings
from edge_perception.parameters.declaration import updated
from edge_perception.parameters.owners import OWNERS, PER_CAMERA
from edge_perception.ros.runtime.arguments import missed_sections, names_under_wildcards
from edge_perception.ros.runtime.base_node import BaseNode


def warn_of_unused_parameters(nodes: Sequence[BaseNode], arguments: Sequence[str]) -> None:
    """Logs them. A name under a wildcard is fine if any of our nodes declares it."""
    here = {name: node for node in nodes for name in node.get_parameters_by_prefix("")}
    owners = OWNERS | {name: node.get_name() for name, node in here.items()}
    cameras = {c for node in nodes for c in updated(CameraListSettings(), node.overrides).cameras}
    for camera, name in product(cameras, PER_CAMERA):
        owners.setdefault(f"{camera}.{name}", OWNERS.get(name, "camera_preprocessor"))
    for_all = names_under_wildcards(arguments)
    warnings = list(missed_sections(arguments, [node.get_fully_qualified_name() for node in nodes]))
    for node in nodes:
        for name in node.overrides:
            if name in here and (node.has_parameter(name) or name in here[name].overrides):
                continue
            if name in for_all and (name in owners or name.startswith("qos_overrides.")):
                continue
            warnings.append(_why_ignored(name, owners, cameras))
    for message in dict.fromkeys(warnings):
        nodes[-1].warn(message)


def _why_ignored(name: str, owners: Mapping[str, str], cameras: Collection[str]) -> str:
    camera, _, plain = name.partition(".")
    if name in owners:
        return f"parameter {name} is ignored here; it belongs to {owners[name]}"
    if camera in cameras and plain in OWNERS:
        return f"parameter {name} is ignored; {plain} can only be set for all cameras at once"
    if plain in PER_CAMERA:
        return f"parameter {name} is ignored; {camera} is not among the names in cameras"
    close = get_close_matches(name, owners, n=1)
    hint = f"; did you mean {close[0]}?" if close else ""
    return f"unknown parameter {name} is ignored{hint}"
