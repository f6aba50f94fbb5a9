"""A drone's part in a search: it records what its model has looked at, and plans where to go."""

import math

from edge_perception.errors import UserError, joined
from edge_perception.ipc import ModelLooks
from edge_perception.mapping.camera_coverage import CameraCoverage, calibration_for
from edge_perception.mapping.coverage.recorder import CoverageRecorder
from edge_perception.mapping.locator import GetCalibration
from edge_perception.mapping.navigation import LocalFrame, Navigation
from edge_perception.mapping.plane import Place
from edge_perception.mapping.planning.goals import Situation
from edge_perception.mapping.planning.planner import Candidates, SearchPlanner
from edge_perception.mapping.planning.sweep import Sweep, plan_sweep
from edge_perception.mapping.search import MissionSearch
from edge_perception.mapping.time_series import NoPositionError
from edge_perception.parameters.search import PlannerSettings
from edge_perception.system.health import Health

_POSE_SILENT_AFTER_S = 1.9


class DroneSearch:
    """Call `update` before each tick of `search`. Not thread-safe.

    Cameras are numbered from 0. The plan is for the first one that is covering ground.
    """

    def __init__(
        self,
        search: MissionSearch,
        navigation: Navigation,
        settings: PlannerSettings,
        candidates: Candidates,
    ) -> None:
        self.settings = settings
        self.charge: float | None = None
        self.frame: LocalFrame | None = None  # the last that was known
        self.position: tuple[Place, float] | None = None  # with the height; None while it is lost
        self._candidates = candidates
        self._cameras: list[CameraCoverage] = []
        self._sweep: Sweep | None = None
        self._sweep_for: tuple[object, ...] = ()
        self._pose_stamp_s = self._pose_at = -math.inf
        self.switch_to(search)
        self.add_camera(navigation)

    def add_camera(self, navigation: Navigation) -> None:
        name = str(len(self._cameras))
        self._cameras.append(CameraCoverage(name, navigation, self.search, self._recorder))

    def switch_to(self, search: MissionSearch) -> None:
        # One recorder, since two cameras' looks in one pass aren't independent.
        self.search, self._recorder = search, CoverageRecorder(search.grid)
        self.planner = SearchPlanner(search, self._candidates)
        for camera in self._cameras:
            camera.switch_to(search, self._recorder)

    def add_looks(self, looks: ModelLooks, camera: int = 0) -> None:
        self._cameras[camera].add_looks(looks)

    def update(self, *calibrations: GetCalibration) -> None:
        """Takes one calibration for each camera."""
        now, cameras = self.search.clock(), list(zip(self._cameras, calibrations, strict=True))
        for camera, calibration in cameras:
            camera.update(calibration)
        camera, calibration = max(cameras, key=lambda x: (x[0].is_covering, bool(x[0].model)))
        self.position = None
        try:
            stamp_s = self._newest_stamp(camera.navigation, now)
            self.frame = frame = camera.navigation.local_frame(stamp_s)
            self.position = frame.plane.anchor, frame.height
            sweep = self._planned_sweep(stamp_s, camera, calibration)
        except UserError as error:
            self.planner.wait(str(error))
            return
        situation = Situation(
            now, frame.plane.anchor, frame.height, sweep, camera.looked_at, frame.ground
        )
        self.planner.update(situation, self.charge, self.settings)

    def camera_health(self, camera: int = 0) -> Health:
        return self._cameras[camera].health()

    def health(self) -> Health:
        """Describes the plan. It warns only during a search, since flying without one is normal."""
        plan = self.planner.plan
        warning = joined(self.planner.problem, self._sweep.warning if self._sweep else "")
        return Health(
            {"search": f"{plan.state}: {plan.reason}"}, warning=warning if self.search.area else ""
        )

    def _newest_stamp(self, navigation: Navigation, now: float) -> float:
        """Of the poses, whose clock may be a bag's or an autopilot's."""
        stamp_s = navigation.newest_stamp()
        if stamp_s != self._pose_stamp_s:
            self._pose_stamp_s, self._pose_at = stamp_s, now
        if now - self._pose_at > _POSE_SILENT_AFTER_S:
            raise NoPositionError("pose has stopped")
        return stamp_s

    def _planned_sweep(
        self, stamp_s: float, looking: CameraCoverage, calibration: GetCalibration
    ) -> Sweep:
        if (model := looking.model) is None:
            raise UserError("the detector has answered no frame yet")
        camera, mount = (
            calibration_for(model, calibration, stamp_s),
            looking.navigation.level_mount(stamp_s),
        )
        key = camera.matrix.tobytes(), mount.tobytes(), model.scale, model.recall, self.settings
        if key != self._sweep_for:
            self._sweep_for, self._sweep = key, plan_sweep(camera, mount, model, self.settings)
        if self._sweep is None:
            raise UserError("the camera sees no ground from above; is camera_pitch_deg right?")
        return self._sweep
