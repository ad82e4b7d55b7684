"""The forward pass of the splat example: its own kernel, on a random scene."""

import importlib
import sys

import numpy as np

from benchmarks.library import wp
from benchmarks.problems import Array
from benchmarks.references import relative_error
from benchmarks.report import Cell
from benchmarks.settings import Settings
from benchmarks.timing import measure

SPLATS = 600
SIDE = 192  # at scale 1
CHECKED_ROWS = slice(None, None, 7)
TOLERANCE = 1e-3  # a pixel at the edge of a splat's reach may fall on either side

# The example imports adjit by name, and must get the library under test.
sys.modules["adjit"] = wp
sys.modules["adjit.optim"] = importlib.import_module(f"{wp.__name__}.optim")
example = importlib.import_module("examples.python.splat_image")


def random_scene(side: int) -> list[Array]:
    rng = np.random.default_rng(0)
    sharpness = 2 * SPLATS**0.5 / side
    scene = [
        rng.uniform(0, side, (SPLATS, 2)),
        sharpness * (np.eye(2) + 0.3 * rng.normal(size=(SPLATS, 2, 2))),
        rng.uniform(0.2, 1, SPLATS),
        rng.uniform(0, 1, (SPLATS, 3)),
    ]
    return [array.astype(np.float32) for array in scene]


def reference_rows(side: int, scene: list[Array]) -> Array:
    positions = np.stack(np.meshgrid(np.arange(side), np.arange(side)[CHECKED_ROWS]), axis=-1)
    image = np.zeros((*positions.shape[:2], 3))
    for centre, to_circle, opacity, colour in zip(*scene, strict=True):
        squared = (((positions - centre) @ to_circle.T) ** 2).sum(axis=-1, keepdims=True)
        image += (squared < example.REACH**2) * opacity * np.exp(-0.5 * squared) * (colour - image)
    return image


def time_forward(settings: Settings) -> Cell:
    side = round(SIDE * settings.scale**0.5)
    scene = random_scene(side)
    with wp.ScopedDevice(settings.device):
        types = (wp.vec2, wp.mat22, float, wp.vec3)
        arrays = [wp.array(array, dtype=dtype) for array, dtype in zip(scene, types, strict=True)]
        image = wp.zeros((side, side), dtype=wp.vec3)

        def render() -> None:
            wp.launch(example.render, image.shape, [*arrays, wp.vec3(0.0), image])
            wp.synchronize_device()

        figure = measure(render, wp.synchronize_device, settings.seconds)
    error = relative_error(image.numpy()[CHECKED_ROWS], reference_rows(side, scene))
    return Cell(figure, error <= TOLERANCE)
