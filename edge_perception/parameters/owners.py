"""Which node declares each parameter."""

from edge_perception.parameters import (
    autopilot,
    cameras,
    console,
    mapping,
    mesh,
    onboard,
    search,
    terrain,
)
from edge_perception.parameters.declaration import declarations

_OFFLOADING = mesh.SelectorSettings, mesh.ServerSettings
_DETECTION = onboard.DetectorSettings, onboard.LifecycleSettings, onboard.GovernorSettings
NODES = {  # where two declare a name, the later one is its owner
    "ground_station": (mesh.StationSettings, console.PageSettings),
    "offload_selector": (mesh.MeshSettings, mesh.MetricsSettings, *_OFFLOADING),
    "peer_exchange": (
        autopilot.AutopilotSettings,
        autopilot.BatterySettings,
        mapping.MountSettings,
        mapping.LocationSettings,
        terrain.TerrainSettings,
        mapping.MapSettings,
        search.AreaSettings,
        search.PlannerSettings,
    ),
    "camera_preprocessor": (onboard.CameraSettings, cameras.CameraListSettings),
    "detector": (*_DETECTION, mapping.AdvisorySettings),
}
OWNERS = {name: node for node, kinds in NODES.items() for k in kinds for name in declarations(k)}

_WHOLLY_PER_CAMERA = (
    cameras.NamedCameraSettings,
    onboard.CameraSettings,
    mapping.MountSettings,
    mapping.AdvisorySettings,
)
PER_CAMERA = {  # the parameters that one of several cameras can have its own value of
    *(name for kind in _WHOLLY_PER_CAMERA for name in declarations(kind)),
    *declarations(mapping.LocationSettings).keys() - {"ground_z", "confirm_after_ms", "thumbnails"},
    *("score_threshold", "deadline_ms", "tiles", "tile_scale", "tile_overlap"),
}
