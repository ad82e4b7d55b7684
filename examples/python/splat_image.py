"""Fit a few hundred alpha-composited 2D Gaussians to an image, by gradient descent.

python splat_image.py [IMAGE] [--output splat.png]
"""

import argparse
import math
import sys
import time
from pathlib import Path

import numpy as np
from matplotlib import cbook
from matplotlib.figure import Figure
from numpy.typing import NDArray
from PIL import Image, ImageOps

import adjit as wp
from adjit.optim import Adam

Picture = NDArray[np.float32]  # rows, columns, RGB from 0 to 1

REACH = 4.0  # in standard deviations; past it, a splat adds less than a tenth of an 8-bit level
FINAL_RATE = 0.05  # what is left of each learning rate at the last step
FLAT_DETAIL = 0.005  # so that flat areas get splats too
PROGRESS_LINES = 10


@wp.kernel
def shape_splats(
    log_size: wp.array[wp.vec2],
    angle: wp.array[float],
    solidity: wp.array[float],
    to_circle: wp.array[wp.mat22],
    opacity: wp.array[float],
):
    """Turn free parameters into a map from each ellipse to the unit circle, and an opacity."""
    k = wp.tid()
    c = wp.cos(angle[k])
    s = wp.sin(angle[k])
    along = wp.exp(-log_size[k].x)
    across = wp.exp(-log_size[k].y)
    to_circle[k] = wp.mat22(along * c, along * s, -across * s, across * c)
    opacity[k] = 1.0 / (1.0 + wp.exp(-solidity[k]))


@wp.kernel
def render(
    centre: wp.array[wp.vec2],
    to_circle: wp.array[wp.mat22],
    opacity: wp.array[float],
    colour: wp.array[wp.vec3],
    background: wp.vec3,
    image: wp.array2d[wp.vec3],
):
    """Paint the splats over one another, back to front."""
    row, column = wp.tid()
    position = wp.vec2(float(column), float(row))
    pixel = background
    for k in range(centre.shape[0]):
        offset = to_circle[k] * (position - centre[k])
        distance_squared = wp.dot(offset, offset)
        if distance_squared < REACH * REACH:
            alpha = opacity[k] * wp.exp(-0.5 * distance_squared)
            pixel += alpha * (colour[k] - pixel)
    image[row, column] = pixel


@wp.kernel
def squared_error(image: wp.array2d[wp.vec3], target: wp.array2d[wp.vec3], loss: wp.array[float]):
    row, column = wp.tid()
    error = image[row, column] - target[row, column]
    loss[0] += wp.dot(error, error)


class Splats:
    """The parameters. Splats start round, in the target's colours, and most where it has detail."""

    def __init__(self, target: Picture, count: int) -> None:
        rows, columns, _ = target.shape
        rng = np.random.default_rng(0)
        y, x = np.divmod(rng.choice(rows * columns, count, p=detail(target).ravel()), columns)
        spacing = math.sqrt(rows * columns / count)
        sizes = spacing * np.geomspace(0.7, 0.15, count)

        self.count = count
        self.background = wp.vec3(*target.mean(axis=(0, 1)).tolist())
        self.centre = parameter(np.stack([x, y], axis=1), wp.vec2)
        self.log_size = parameter(np.log(np.stack([sizes, sizes], axis=1)), wp.vec2)
        self.angle = parameter(rng.uniform(0, np.pi, count), float)
        self.solidity = parameter(np.ones(count), float)
        self.colour = parameter(target[y, x], wp.vec3)
        self.learning_rates = [
            (self.centre, 0.1 * spacing),
            (self.log_size, 0.06),
            (self.angle, 0.1),
            (self.solidity, 0.15),
            (self.colour, 0.03),
        ]

    def draw(self, image: wp.array) -> None:
        to_circle = wp.zeros(self.count, dtype=wp.mat22, requires_grad=True)
        opacity = wp.zeros(self.count, dtype=float, requires_grad=True)
        free = [self.log_size, self.angle, self.solidity]
        wp.launch(shape_splats, self.count, inputs=free, outputs=[to_circle, opacity])
        scene = [self.centre, to_circle, opacity, self.colour, self.background]
        wp.launch(render, image.shape, inputs=scene, outputs=[image])


def detail(picture: Picture) -> NDArray[np.float64]:
    """A probability for each pixel, which is higher at edges."""
    steps = [np.diff(picture, axis=axis, prepend=picture.take([0], axis)) for axis in (0, 1)]
    weights = FLAT_DETAIL + np.hypot(*steps).mean(axis=2, dtype=np.float64)
    return weights / weights.sum()


def parameter(values: NDArray[np.number], dtype: type) -> wp.array:
    return wp.array(values.astype(np.float32), dtype=dtype, requires_grad=True)


def psnr(mean_squared_error: float) -> float:
    return -10 * math.log10(max(mean_squared_error, sys.float_info.min))


def fit(target: Picture, count: int, steps: int) -> tuple[Picture, list[float]]:
    """Return the fitted picture, and the mean squared error before each step and at the end."""
    splats = Splats(target, count)
    optimisers = [(Adam([array], lr=rate), array, rate) for array, rate in splats.learning_rates]
    wanted = wp.array(target, dtype=wp.vec3)
    image = wp.zeros(wanted.shape, dtype=wp.vec3, requires_grad=True)
    errors = []
    for step in range(steps + 1):
        loss = wp.zeros(1, dtype=float, requires_grad=True)
        with wp.Tape() as tape:
            splats.draw(image)
            wp.launch(squared_error, image.shape, inputs=[image, wanted], outputs=[loss])
        errors.append(float(loss.numpy()[0]) / target.size)
        if step % math.ceil(steps / PROGRESS_LINES) == 0:
            print(f"step {step:4} of {steps}  PSNR {psnr(errors[-1]):5.2f} dB", flush=True)
        if step == steps:
            break

        tape.backward(loss)
        cooling = FINAL_RATE + (1 - FINAL_RATE) * math.cos(math.pi / 2 * step / steps) ** 2
        for optimiser, array, rate in optimisers:
            optimiser.lr = rate * cooling
            optimiser.step([array.grad])
        tape.reset()
    return image.numpy(), errors


def load_picture(path: Path, size: int) -> Picture:
    """Read any image as RGB on white, upright, and at most `size` pixels on its longer side."""
    with Image.open(path) as file:
        image = ImageOps.exif_transpose(file)
    if image.mode.startswith(("I", "F")):  # Pillow would clip these to 8 bits, not scale them.
        levels = np.nan_to_num(np.asarray(image, dtype=np.float64)).clip(0)
        white = 65535 if image.mode.startswith("I;16") else levels.max() or 1
        image = Image.fromarray((255 * levels / white).round().astype(np.uint8))
    image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    image.thumbnail((size, size), Image.Resampling.LANCZOS)
    return np.asarray(image.convert("RGB"), dtype=np.float32) / 255


def draw_report(target: Picture, fitted: Picture, errors: list[float], count: int) -> Figure:
    figure = Figure(figsize=(12, 4.4), layout="constrained")
    left, middle, right = figure.subplots(1, 3)
    caption = f"{count} Gaussians, PSNR {psnr(errors[-1]):.1f} dB"
    for axes, picture, title in [(left, target, "Target"), (middle, fitted, caption)]:
        axes.imshow(picture.clip(0, 1))
        axes.set_title(title)
        axes.set_axis_off()
    right.plot(errors)
    right.set(title="Loss", xlabel="step", ylabel="mean squared error")
    right.set_yscale("log" if min(errors) > 0 else "linear")
    right.grid(alpha=0.3, which="both")
    return figure


def positive(text: str) -> int:
    if not text.isdecimal() or int(text) == 0:
        raise argparse.ArgumentTypeError(f"needs a whole number above 0, not {text!r}")
    return int(text)


def parse_arguments() -> argparse.Namespace:
    photograph = cbook.get_sample_data("grace_hopper.jpg", asfileobj=False)
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    add = parser.add_argument
    add("image", nargs="?", type=Path, default=photograph, help="default: a sample photograph")
    add("--output", type=Path, default="splat.png", help="the picture to write (%(default)s)")
    add("--gaussians", type=positive, default=600, help="how many to fit (%(default)s)")
    add("--steps", type=positive, default=250, help="of gradient descent (%(default)s)")
    add("--size", type=positive, default=200, help="pixels on the longer side (%(default)s)")
    add("--device", help="cpu or cuda:N; default: a GPU if there is one")
    options = parser.parse_args()

    # Found now, these mistakes cost no finished fit.
    formats = Figure().canvas.get_supported_filetypes()
    if options.output.suffix[1:].lower() not in formats:
        parser.error(f"--output must end in one of .{', .'.join(formats)}")
    if not options.output.parent.is_dir() or options.output.is_dir():
        parser.error(f"--output must name a file in a folder that exists, not {options.output}")
    if options.output.resolve() == options.image.resolve():
        parser.error("--output would overwrite the image; choose another name")
    return options


def main() -> None:
    options = parse_arguments()
    try:
        target = load_picture(options.image, options.size)
    except (OSError, ValueError, Image.DecompressionBombError) as error:
        sys.exit(f"cannot read {options.image} as an image: {error}")

    rows, columns, _ = target.shape
    start = time.perf_counter()
    try:
        with wp.ScopedDevice(options.device) as device:
            print(f"Fitting {options.gaussians} Gaussians to {columns} x {rows} pixels on {device}")
            fitted, errors = fit(target, options.gaussians, options.steps)
    except RuntimeError as error:
        sys.exit(str(error))
    print(f"Final PSNR {psnr(errors[-1]):.2f} dB, in {time.perf_counter() - start:.1f} s")

    try:
        draw_report(target, fitted, errors, options.gaussians).savefig(options.output, dpi=100)
    except OSError as error:
        sys.exit(f"cannot write {options.output}: {error}")
    print(f"Wrote {options.output}")


if __name__ == "__main__":
    main()
