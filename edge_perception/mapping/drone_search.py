"""A drone's part in a search: it records what its model has looked at, and plans where to go."""

import math
from collections import deque

import numpy as np

from edge_perception.errors import UserError, joined
from edge_perception.imaging.camera import CameraCalibration
from edge_perception.ipc import ModelLooks
from edge_perception.mapping.coverage.recorder import CoverageRecorder
from edge_perception.mapping.locator import GetCalibration
from edge_perception.mapping.navigation import LocalFrame, Navigation, Viewpoint
from edge_perception.mapping.planning.goals import Situation
from edge_perception.mapping.planning.planner import Candidates, SearchPlanner
from edge_perception.mapping.planning.sweep import Sweep, plan_sweep
from edge_perception.mapping.search import MissionSearch
from edge_perception.mapping.time_series import NoPositionError
from edge_perception.parameters.search import PlannerSettings
from edge_perception.system.health import Health

_POSE_DELAY_S = 0.1  # after which a pose from after a look has come
_MAX_PENDING = 16
_MAX_POSITION_ERROR_M = 15.0
_SILENT_AFTER_S, _POSE_SILENT_AFTER_S = 3.0, 1.9


class DroneSearch:
    """Call `update` before each tick of `search`. Not thread-safe."""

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
        self._navigation, self._candidates = navigation, candidates
        self._pending: deque[tuple[float, ModelLooks]] = deque(maxlen=_MAX_PENDING)
        self._model: ModelLooks | None = None
        self._sweep: Sweep | None = None
        self._sweep_for: tuple[object, ...] = ()
        self._looked_at, self._problem = -math.inf, ""
        self._pose_stamp_s = self._pose_at = -math.inf
        self.switch_to(search)

    def switch_to(self, search: MissionSearch) -> None:
        self.search, self._recorder = search, CoverageRecorder(search.grid)
        self.planner = SearchPlanner(search, self._candidates)
        self._pending.clear()

    def add_looks(self, looks: ModelLooks) -> None:
        self._pending.append((self.search.clock(), looks))

    def update(self, calibration: GetCalibration) -> None:
        now = self.search.clock()
        while self._pending and now - self._pending[0][0] >= _POSE_DELAY_S:
            self._model, self._problem = self._pending.popleft()[1], ""
            try:
                self._record(self._model, calibration, now)
            except UserError as error:
                self._problem = str(error)
        try:
            stamp_s = self._newest_stamp(now)
            self.frame = frame = self._navigation.local_frame(stamp_s)
            sweep = self._planned_sweep(stamp_s, calibration)
        except UserError as error:
            self.planner.wait(str(error))
            return
        situation = Situation(now, frame.plane.anchor, frame.height, sweep, self._looked_at)
        self.planner.update(situation, self.charge, self.settings)

    def health(self) -> Health:
        """Warns only during a search, since flying without one is normal."""
        plan, assumption = self.planner.plan, self._model.assumption if self._model else ""
        is_covering = self.search.clock() - self._looked_at < _SILENT_AFTER_S
        why_not = "" if is_covering else self._problem or "no model is looking at usable pictures"
        values = {
            "coverage": f"none: {why_not}" if why_not else assumption or "ok",
            "search": f"{plan.state}: {plan.reason}",
        }
        sweep = self._sweep.warning if self._sweep else ""
        warning = joined(why_not and f"no coverage: {why_not}", self.planner.problem, sweep)
        return Health(values, warning=joined(warning, assumption) if self.search.area else "")

    def _record(self, looks: ModelLooks, calibration: GetCalibration, now: float) -> None:
        camera = _camera_for(looks, calibration)
        regions, views = np.reshape(looks.regions, (-1, 4)).tolist(), dict[float, Viewpoint]()
        for stamp, region in zip(looks.stamps_s, regions, strict=True):
            try:
                view = views[stamp] = views.get(stamp) or self._navigation.viewpoint(stamp)
                if view.position_error > _MAX_POSITION_ERROR_M:
                    raise NoPositionError(f"the position may be {view.position_error:.0f} m out")
            except NoPositionError as error:
                self._problem = str(error)
                continue
            with np.errstate(all="ignore"):
                self.search.share(self._recorder.record(view, camera, tuple(region), looks))
            self._looked_at = now

    def _newest_stamp(self, now: float) -> float:
        """Of the poses, whose clock may be a bag's or an autopilot's."""
        stamp_s, _ = self._navigation.vehicle.poses.nearest(math.inf, math.inf)
        if stamp_s != self._pose_stamp_s:
            self._pose_stamp_s, self._pose_at = stamp_s, now
        if now - self._pose_at > _POSE_SILENT_AFTER_S:
            raise NoPositionError("pose has stopped")
        return stamp_s

    def _planned_sweep(self, stamp_s: float, calibration: GetCalibration) -> Sweep:
        if (model := self._model) is None:
            raise UserError("the detector has answered no frame yet")
        camera, mount = _camera_for(model, calibration), self._navigation.level_mount(stamp_s)
        key = camera.matrix.tobytes(), mount.tobytes(), model.scale, model.recall, self.settings
        if key != self._sweep_for:
            self._sweep_for, self._sweep = key, plan_sweep(camera, mount, model, self.settings)
        if self._sweep is None:
            raise UserError("the camera sees no ground from above; is camera_pitch_deg right?")
        return self._sweep


def _camera_for(looks: ModelLooks, calibration: GetCalibration) -> CameraCalibration:
    if not looks.recall:
        raise UserError("the detector doesn't look for people; see classes and class_aliases")
    return calibration((looks.width, looks.height))
