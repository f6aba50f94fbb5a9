"""The training loop. A killed run resumes from its checkpoint, and reaches the same result."""

import math
import statistics
import time
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any, Protocol

import torch
from torch import Tensor

from edge_perception.errors import UserError
from edge_perception.inference.graphs.qdq import Ranges
from edge_perception.system.cpu import cpu_flags
from edge_perception.system.files import written_atomically
from edge_perception.system.terminal import say, with_progress
from edge_perception.tools.training import student
from edge_perception.tools.training.architecture import Weights
from edge_perception.tools.training.optimiser import Optimiser
from edge_perception.tools.training.student import Parameters

LAST_RATE = 0.02  # of the base rate
# Each shard of a step runs in its own thread, which scales better than parallelising each layer.
_SHARDS = 2
_SHORT_RUN_STEPS = 1000
_RATE_WITH_KEEP = 0.25  # the result must stay near the starting model to be averaged with it
_STEPS_AHEAD = 2
_WARM_UP_STEPS = 60
_AVERAGED_SHARE = 0.02  # of the steps
_SAVE_EVERY_S = 60
_LOSS_WINDOW_STEPS = 100
_BATCHES_FOR_STATISTICS = 24


@dataclass(frozen=True)
class Phase:
    """Training or fine-tuning. Its repr is a part of its checkpoint's name."""

    name: str
    number: int  # from 1; no two phases see the same mosaics
    steps: int
    rates: tuple[float, float]  # scales of the base learning rate, at its start and its end


class Sampler(Protocol):
    """Draws batches that have `pictures`, and whatever labels the loss needs."""

    shard_size: int

    def batch(self, count: int, *key: int) -> Any: ...


Loss = Callable[[dict[str, Tensor], Any], Tensor]  # of the layers' outputs, and a batch


class Trainer:
    """Trains on a sampler's batches, and takes activation statistics from them."""

    def __init__(self, sampler: Sampler, loss: Loss, device: torch.device, threads: int) -> None:
        self._draw = partial(sampler.batch, sampler.shard_size)
        self._loss = loss
        self._device = device
        self._threads = threads
        # bf16 halves a step's time, but without this CPU flag torch would emulate it, slowly.
        self._in_bf16 = device.type == "cpu" and "avx512_bf16" in cpu_flags()
        torch.set_num_threads(max(1, threads // _SHARDS))
        torch.set_flush_denormal(True)

    def samples(self, count: int = _BATCHES_FOR_STATISTICS) -> Iterator[Any]:
        return (self._draw(0, number) for number in range(count))

    def fold(self, parameters: Parameters) -> Weights:
        return student.fold(self._to_device(parameters), map(self._pictures, self.samples()))

    def unfold(self, weights: Weights) -> Parameters:
        return student.unfold(weights, map(self._pictures, self.samples()))

    def activation_ranges(self, weights: Weights) -> Ranges:
        quarters = (self._pictures(batch).chunk(4)[0] for batch in self.samples(64))
        return student.activation_ranges(weights, quarters)

    def gradients(self, parameters: Parameters, batch: Any) -> tuple[float, Parameters]:
        detached = {name: tensor.detach().requires_grad_() for name, tensor in parameters.items()}
        leaves = self._to_device(detached)
        with self._autocast():
            outputs = student.forward(leaves, self._pictures(batch))
        loss = self._loss(outputs, batch)
        gradients = torch.autograd.grad(loss, list(leaves.values()))
        return loss.item(), dict(zip(leaves, gradients, strict=True))

    def train(
        self, start: Parameters, phase: Phase, checkpoint: Path
    ) -> tuple[Parameters, list[float]]:
        """Runs or resumes a phase. Returns the parameters' moving average, and each step's loss."""
        if checkpoint.exists():
            state = torch.load(checkpoint, self._device, weights_only=True)
        else:
            state = {"parameters": _clone(start), "average": self._to_device(_clone(start))}
        parameters = state["parameters"] = self._to_device(state["parameters"])
        average, losses = state["average"], state.setdefault("losses", [])
        optimiser, saved_at = Optimiser(parameters), time.monotonic()
        if "optimiser" in state:
            optimiser.restore(state["optimiser"])
        batches, left = self._batches(phase, len(losses)), phase.steps - len(losses)
        flush_denormals = partial(torch.set_flush_denormal, True)
        with ThreadPoolExecutor(_SHARDS, initializer=flush_denormals) as pool:
            for shards in with_progress(batches, f"{phase.name}, steps", left):
                step = len(losses)
                results = list(pool.map(self.gradients, [parameters] * _SHARDS, shards))
                loss = sum(shard_loss for shard_loss, _ in results) / _SHARDS
                if not math.isfinite(loss):
                    raise UserError(f"the loss became {loss} at step {step}; try a new --seed")
                losses.append(loss)
                first, *others = (gradients for _, gradients in results)
                summed = {name: sum((g[name] for g in others), first[name]) for name in first}
                with self._autocast():
                    optimiser.step(summed, _learning_rate(phase, step))
                for name, tensor in average.items():
                    tensor.lerp_(parameters[name], 1 / max(1, _AVERAGED_SHARE * step))
                if step + 1 == phase.steps or time.monotonic() - saved_at > _SAVE_EVERY_S:
                    with written_atomically(checkpoint) as draft:
                        torch.save(state | {"optimiser": optimiser.state()}, draft)
                    saved_at = time.monotonic()
                    loss = statistics.mean(losses[-_LOSS_WINDOW_STEPS:])
                    say(f"{phase.name}: saved step {step + 1}, with a loss of {loss:.3f}")
        return average, losses

    def _batches(self, phase: Phase, first: int) -> Iterator[list[Any]]:
        """Yields each step's shards, which threads prepare a few steps ahead."""
        with ThreadPoolExecutor(self._threads) as pool:
            submit = partial(pool.submit, self._draw, phase.number)
            steps = ([submit(n, k) for k in range(_SHARDS)] for n in range(first, phase.steps))
            queue = deque(islice(steps, max(_STEPS_AHEAD, self._threads // _SHARDS)))
            while queue:
                queue.extend(islice(steps, 1))
                yield [future.result() for future in queue.popleft()]

    def _autocast(self) -> torch.autocast:
        return torch.autocast("cpu", torch.bfloat16, self._in_bf16, cache_enabled=False)

    def _pictures(self, batch: Any) -> Tensor:
        return torch.from_numpy(batch.pictures).to(self._device)

    def _to_device(self, parameters: Parameters) -> Parameters:
        layouts = {4: torch.channels_last, 1: torch.contiguous_format}
        return {
            name: tensor.to(self._device, memory_format=layouts[tensor.ndim])
            for name, tensor in parameters.items()
        }


def base_rate(steps: int, keep: float) -> float:
    """A longer run can afford a lower learning rate, which leaves less noise in the weights."""
    return min(1, (_SHORT_RUN_STEPS / max(1, steps)) ** 0.35) * (_RATE_WITH_KEEP if keep else 1)


def _clone(parameters: Parameters) -> Parameters:
    return {name: tensor.clone() for name, tensor in parameters.items()}


def _learning_rate(phase: Phase, step: int) -> float:
    first, last = phase.rates
    warmed = min(1, (step + 1) / min(_WARM_UP_STEPS, phase.steps / 4))
    return warmed * (first + (last - first) * step / phase.steps)
