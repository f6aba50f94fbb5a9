"""Collects which parts of which pictures a model has really looked at, for the coverage."""

import math
from collections.abc import Iterable, Iterator

from msgspec.structs import replace

from edge_perception.imaging.frame import Frame, ReceivedFrame
from edge_perception.imaging.labels import PERSON, class_of
from edge_perception.imaging.repeats import RepeatDetector
from edge_perception.imaging.tiling import WHOLE
from edge_perception.inference.bundle import Bundle
from edge_perception.inference.preprocessing import layout_of
from edge_perception.ipc import ModelLooks
from edge_perception.parameters.onboard import DetectorSettings
from edge_perception.perception.exit_policy import ExitReason, InferenceResult
from edge_perception.perception.tile_policy import grid_for, view_of

# For a model whose recall hasn't been measured. Most general models miss people seen from above.
ASSUMED_SIZES, ASSUMED_RECALL = (16.0, 32.0, 48.0), (0.03, 0.1, 0.15)
_LOOK_PERIOD_S, _REPORT_PERIOD_S = 0.3, 0.4
_MAX_FRAMES = 512

Region = tuple[int, ...]


class LookCollector:
    """Gives a few looks a second at each part of the picture. Not thread-safe."""

    def __init__(self) -> None:
        self._taken_at: dict[float, float] = {}  # each trusted picture's stamp, by its arrival
        self._looked_at: dict[Region, float] = {}
        self._looks: list[tuple[float, Region]] = []
        self._model: ModelLooks | None = None
        self._model_for: tuple[object, ...] = ()
        self._reported_at = -math.inf

    def note_frame(self, received: ReceivedFrame, repeats: RepeatDetector) -> None:
        """A repeated picture shows the ground of its first frame, wherever the drone is by now."""
        if not (received.problem or repeats.is_frozen):
            first, until = repeats.span_s
            own = received.frame.header.stamp_ns / 1e9
            self._taken_at[received.at] = first if until == math.inf else own
        if len(self._taken_at) > _MAX_FRAMES:
            del self._taken_at[next(iter(self._taken_at))]

    def collect(
        self,
        received: ReceivedFrame,
        bundle: Bundle,
        results: Iterable[tuple[Bundle, InferenceResult]],
        settings: DetectorSettings,
    ) -> Iterator[ModelLooks]:
        """Adds results that have reached an answer, and yields any report that is due.

        Without a look, a report still describes `bundle`, so that a landed drone can plan.
        """
        if self._model is None:
            yield from self._switch_to(bundle, received.frame, 1.0, settings)
        for its_bundle, inference in results:
            job = inference.job
            is_late = (received.at - job.arrival) * 1e3 > settings.max_result_age_ms
            # An early exit that ran out of time has left uncertain detections out.
            if is_late or inference.reason is ExitReason.DEADLINE:
                continue
            yield from self._switch_to(its_bundle, job.frame, job.effort.input_scale, settings)
            # A tile may show new ground in every frame, so each report has room for one round.
            room = len(inference.tiles.grid) - 1 if inference.tiles else 0
            for region in _regions(inference) if job.arrival in self._taken_at else ():
                since_s = job.arrival - self._looked_at.get(region, -math.inf)
                if since_s >= _LOOK_PERIOD_S or len(self._looks) < room:
                    self._looked_at[region] = job.arrival
                    self._looks.append((self._taken_at[job.arrival], region))
        if received.at - self._reported_at >= _REPORT_PERIOD_S:
            self._reported_at = received.at
            yield self._report()

    def _switch_to(
        self, bundle: Bundle, frame: Frame, input_scale: float, settings: DetectorSettings
    ) -> Iterator[ModelLooks]:
        if (key := (bundle.hash, frame.size, input_scale, settings)) != self._model_for:
            if self._looks:
                yield self._report()
            self._model_for, self._looked_at = key, {}
            self._model = describe_model(bundle, frame, input_scale, settings)

    def _report(self) -> ModelLooks:
        assert self._model
        looks, self._looks = self._looks, []
        regions = tuple(side for _, region in looks for side in region)
        return replace(self._model, stamps_s=tuple(s for s, _ in looks), regions=regions)


def describe_model(
    bundle: Bundle, frame: Frame, input_scale: float, settings: DetectorSettings
) -> ModelLooks:
    """Says how large the model sees frames like this one, and how many people it then finds."""
    view = frame
    if settings.tiles:
        grid = grid_for(frame, bundle.input, settings)
        view, input_scale = view_of(frame, grid, len(grid) - 1), 1.0
    layout = layout_of(bundle.input, view)
    scale = input_scale * math.sqrt(layout.columns * layout.rows / math.prod(view.size))
    aliases = settings.class_aliases
    wanted = (settings.classes or bundle.labels, bundle.labels)
    if not all(PERSON in (class_of(label, aliases) for label in labels) for labels in wanted):
        return ModelLooks(*frame.size, scale)
    if bundle.recall:
        sizes, recall, assumption = bundle.recall.sizes, bundle.recall.overall, ""
    else:
        sizes, recall = ASSUMED_SIZES, ASSUMED_RECALL
        assumption = f"{bundle.name} has no measured recall, so a low one is assumed"
    if (threshold := settings.score_threshold or 0) > bundle.threshold:
        # As if the scores of the people that it finds were spread evenly above its own threshold.
        recall = tuple(share * (1 - threshold) / (1 - bundle.threshold) for share in recall)
        assumption = (
            assumption or "score_threshold is above the model's, so its recall is estimated"
        )
    return ModelLooks(*frame.size, scale, sizes, recall, assumption)


def _regions(inference: InferenceResult) -> list[Region]:
    if inference.tiles is None or len(inference.tiles.grid) == 1:
        return [(0, 0, *inference.job.frame.size)]
    grid, views = inference.tiles  # small people in the view of the whole frame are dropped
    return [tuple(grid.regions[view].tolist()) for view in views if view != WHOLE]
