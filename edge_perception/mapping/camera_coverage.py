"""Turns what a model has looked at, through one camera, into the search's coverage."""

import math
from collections import deque

import numpy as np

from edge_perception.errors import UserError, joined
from edge_perception.imaging.camera import CameraCalibration
from edge_perception.ipc import ModelLooks
from edge_perception.mapping.coverage.recorder import CoverageRecorder
from edge_perception.mapping.locator import GetCalibration
from edge_perception.mapping.navigation import Navigation, Viewpoint
from edge_perception.mapping.search import MissionSearch
from edge_perception.mapping.time_series import NoPositionError
from edge_perception.system.health import Health

_POSE_DELAY_S = 0.1  # after which a pose from after a look has come
_MAX_PENDING = 16
_MAX_POSITION_ERROR_M = 15.0
_SILENT_AFTER_S = 3.0


class CameraCoverage:
    """Holds each look until the camera's pose for it is known. Not thread-safe."""

    def __init__(
        self, name: str, navigation: Navigation, search: MissionSearch, recorder: CoverageRecorder
    ) -> None:
        self._name, self.navigation = name, navigation
        self.model: ModelLooks | None = None  # the newest report, which also describes the model
        self.looked_at, self._problem = -math.inf, ""
        self._pending: deque[tuple[float, ModelLooks]] = deque(maxlen=_MAX_PENDING)
        self.switch_to(search, recorder)

    @property
    def is_covering(self) -> bool:
        return self._search.clock() - self.looked_at < _SILENT_AFTER_S

    def switch_to(self, search: MissionSearch, recorder: CoverageRecorder) -> None:
        self._search, self._recorder = search, recorder
        self._pending.clear()

    def add_looks(self, looks: ModelLooks) -> None:
        self._pending.append((self._search.clock(), looks))

    def update(self, calibration: GetCalibration) -> None:
        now = self._search.clock()
        while self._pending and now - self._pending[0][0] >= _POSE_DELAY_S:
            self.model, self._problem = self._pending.popleft()[1], ""
            try:
                self._record(self.model, calibration, now)
            except UserError as error:
                self._problem = str(error)

    def health(self) -> Health:
        """Warns only during a search, since flying without one is normal."""
        assumption = self.model.assumption if self.model else ""
        why_not = (
            "" if self.is_covering else self._problem or "no model is looking at usable pictures"
        )
        warning = joined(why_not and f"no coverage: {why_not}", assumption)
        coverage = f"none: {why_not}" if why_not else assumption or "ok"
        return Health({"coverage": coverage}, warning=warning if self._search.area else "")

    def _record(self, looks: ModelLooks, calibration: GetCalibration, now: float) -> None:
        _check_looks_for_people(looks)
        regions, views = np.reshape(looks.regions, (-1, 4)).tolist(), dict[float, Viewpoint]()
        for stamp, region in zip(looks.stamps_s, regions, strict=True):
            try:
                view = views[stamp] = views.get(stamp) or self.navigation.viewpoint(stamp)
                if view.position_error > _MAX_POSITION_ERROR_M:
                    raise NoPositionError(f"the position may be {view.position_error:.0f} m out")
                camera = calibration((looks.width, looks.height), stamp)
                with np.errstate(all="ignore"):
                    changed = self._recorder.record(view, camera, tuple(region), looks, self._name)
            except NoPositionError as error:
                self._problem = str(error)
                continue
            self._search.share(changed)
            self.looked_at = now


def calibration_for(
    looks: ModelLooks, calibration: GetCalibration, stamp_s: float
) -> CameraCalibration:
    _check_looks_for_people(looks)
    return calibration((looks.width, looks.height), stamp_s)


def _check_looks_for_people(looks: ModelLooks) -> None:
    if not looks.recall:
        raise UserError("the detector doesn't look for people; see classes and class_aliases")
