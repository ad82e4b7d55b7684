"""Fit a small neural field to a photograph. One tile kernel holds the whole network and its loss.

python neural_field.py [--output field.png]
"""

import argparse
import math
import time
from pathlib import Path

import numpy as np
from matplotlib import cbook
from numpy.typing import NDArray
from PIL import Image

import adjit as wp
from adjit.optim import Adam

Picture = NDArray[np.float32]  # rows, columns, RGB from 0 to 1

BLOCK = 64  # pixels that pass through the network together
WAVES = 16  # each gives a sine and a cosine of the position
WIDTH = 64  # of the hidden layers
HIGHEST_FREQUENCY = 60.0  # in radians across the picture
LEARNING_RATE = 0.02
PROGRESS_LINES = 10


@wp.func
def relu(x: float):
    return wp.max(x, 0.0)


@wp.kernel
def shade(
    waves: wp.array[wp.vec2],
    first: wp.array2d[float],
    second: wp.array2d[float],
    last: wp.array2d[float],
    target: wp.array2d[wp.vec3],
    image: wp.array2d[wp.vec3],
    loss: wp.array[float],
):
    """Each thread encodes its pixel as a column of a tile, and the block multiplies that."""
    row, column = wp.tid()
    position = wp.vec2(float(column), float(row)) / float(target.shape[0])
    features = wp.vector(length=2 * WAVES, dtype=float)
    for k in range(WAVES):
        phase = wp.dot(waves[k], position)
        features[2 * k] = wp.sin(phase)
        features[2 * k + 1] = wp.cos(phase)

    x = wp.tile(features)
    h = wp.tile_map(relu, wp.tile_matmul(wp.tile_load(first, shape=(WIDTH, 2 * WAVES)), x))
    g = wp.tile_map(relu, wp.tile_matmul(wp.tile_load(second, shape=(WIDTH, WIDTH)), h))
    colour = wp.untile(wp.tile_matmul(wp.tile_load(last, shape=(3, WIDTH)), g))

    image[row, column] = colour
    loss[0] += wp.length_sq(colour - target[row, column])


def make_layer(random: np.random.Generator, outputs: int, inputs: int) -> wp.array:
    weights = random.normal(size=(outputs, inputs)) / math.sqrt(inputs)
    return wp.array(weights, dtype=float, requires_grad=True)


def make_waves(random: np.random.Generator) -> wp.array:
    """From slow to fast, in random directions."""
    angles = random.uniform(0, np.pi, WAVES)
    frequencies = np.geomspace(1, HIGHEST_FREQUENCY, WAVES)
    waves = frequencies * np.array([np.cos(angles), np.sin(angles)])
    return wp.array(waves.T, dtype=wp.vec2)


def fit(target: Picture, steps: int) -> Picture:
    random = np.random.default_rng(0)
    waves = make_waves(random)
    layers = [make_layer(random, *s) for s in [(WIDTH, 2 * WAVES), (WIDTH, WIDTH), (3, WIDTH)]]
    optimiser = Adam(layers, lr=LEARNING_RATE)
    wanted = wp.array(target, dtype=wp.vec3)
    image = wp.zeros_like(wanted)
    for step in range(steps):
        loss = wp.zeros(1, dtype=float, requires_grad=True)
        with wp.Tape() as tape:
            wp.launch(shade, image.shape, [waves, *layers, wanted, image, loss], block_dim=BLOCK)
        tape.backward(loss)
        optimiser.lr = LEARNING_RATE * math.cos(math.pi / 2 * step / steps) ** 2
        optimiser.step([layer.grad for layer in layers])
        if step % math.ceil(steps / PROGRESS_LINES) == 0 or step == steps - 1:
            error = float(loss.numpy()[0]) / target.size
            print(f"step {step:4} of {steps}  PSNR {-10 * math.log10(error):5.2f} dB", flush=True)
        tape.reset()
    return image.numpy()


def load_photograph(size: int) -> Picture:
    with Image.open(cbook.get_sample_data("grace_hopper.jpg", asfileobj=False)) as image:
        image.thumbnail((size, size), Image.Resampling.LANCZOS)
        return np.asarray(image, dtype=np.float32) / 255


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    add = parser.add_argument
    add("--output", type=Path, default="field.png", help="the picture to write (%(default)s)")
    add("--steps", type=int, default=600, help="of gradient descent (%(default)s)")
    add("--size", type=int, default=128, help="pixels on the longer side (%(default)s)")
    add("--device", help="cpu or cuda:N; default: a GPU if there is one")
    options = parser.parse_args()
    if options.steps < 1 or options.size < 1:
        parser.error("--steps and --size must be at least 1")
    if options.output.suffix != ".png" or not options.output.parent.is_dir():
        parser.error("--output must name a .png file in a folder that exists")

    target = load_photograph(options.size)
    start = time.perf_counter()
    with wp.ScopedDevice(options.device) as device:
        fitted = fit(target, options.steps)
    print(f"Fitted on {device} in {time.perf_counter() - start:.1f} s")
    pair = np.hstack([target, fitted.clip(0, 1)])
    Image.fromarray((255 * pair).round().astype(np.uint8)).save(options.output)
    print(f"Wrote {options.output}")


if __name__ == "__main__":
    main()
