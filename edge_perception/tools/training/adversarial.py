"""Small changes to a picture that are chosen to mislead a student's whole-picture stages."""

import numpy as np
import torch
from torch.nn import functional

from edge_perception.tools.training import student
from edge_perception.tools.training.architecture import Weights
from edge_perception.tools.training.loss import detection_loss
from edge_perception.tools.training.mosaics import CELL, Batch

_STEPS = 3
_COARSEST_STRIDE = 32


def perturbed(
    weights: Weights, picture: np.ndarray, boxes: np.ndarray, zoom: float, levels: int
) -> np.ndarray:
    """Moves each value by up to `levels` of 255 along the loss's gradient, in a few steps (PGD).

    `boxes` are the people's corners, and `zoom` the scale at which the model will see the picture.
    """
    height, width = (round(side * zoom) for side in picture.shape[:2])
    padding = 0, -width % _COARSEST_STRIDE, 0, -height % _COARSEST_STRIDE
    objects = np.pad(boxes * zoom, ((0, 0), (1, 1))).astype(np.float32)
    loss_mask = np.ones((1, (height + padding[3]) // CELL, (width + padding[1]) // CELL), bool)
    original = attacked = torch.from_numpy(picture[None]).float()
    for _ in range(_STEPS):
        attacked = attacked.detach().requires_grad_()
        seen = functional.interpolate(
            attacked.permute(0, 3, 1, 2), (height, width), mode="bilinear"
        )
        seen = functional.pad(seen, padding, value=114).permute(0, 2, 3, 1)
        loss = detection_loss(student.infer(weights, seen), Batch(picture, objects, loss_mask))
        change = attacked - original + torch.autograd.grad(loss, attacked)[0].sign() * levels / 2
        attacked = (original + change.clamp(-levels, levels)).clamp(0, 255)
    return attacked[0].detach().round().byte().numpy()
