"""Which node declares each parameter."""

from edge_perception.parameters import console, mapping, mesh, onboard, search
from edge_perception.parameters.declaration import declarations

_OFFLOADING = mesh.SelectorSettings, mesh.ServerSettings
_DETECTION = onboard.DetectorSettings, onboard.LifecycleSettings, onboard.GovernorSettings
NODES = {  # where two declare a name, the later one is its owner
    "ground_station": (mesh.StationSettings, console.PageSettings),
    "offload_selector": (mesh.MeshSettings, mesh.MetricsSettings, *_OFFLOADING),
    "peer_exchange": (
        mapping.MountSettings,
        mapping.LocationSettings,
        mapping.MapSettings,
        search.AreaSettings,
        search.PlannerSettings,
    ),
    "camera_preprocessor": (onboard.CameraSettings,),
    "detector": (*_DETECTION, mapping.AdvisorySettings),
}
OWNERS = {name: node for node, kinds in NODES.items() for k in kinds for name in declarations(k)}
