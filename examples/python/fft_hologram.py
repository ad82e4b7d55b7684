"""A differentiable FFT written as kernels, and a hologram that is designed through it.

python fft_hologram.py [--text adjit] [--output hologram.png]

fft, ifft, rfft and irfft match numpy.fft's fftn, ifftn, rfftn and irfftn. They take arrays of 1 to
4 dimensions, in which a complex number is a vec2 or a vec2d.
"""

import argparse
import math
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from numpy.typing import NDArray

import adjit as wp
from adjit.optim import Adam

Axes = int | Sequence[int] | None  # None means all
Picture = NDArray[np.float32]

COMPLEX_OF = {wp.float32: wp.vec2, wp.float64: wp.vec2d}
REAL_OF = {complex_type: real_type for real_type, complex_type in COMPLEX_OF.items()}

# ---------------------------------------------------------------------------------------- kernels
#
# Each works along one axis. A row holds that axis and all the later ones, so that the axis steps
# `stride` elements through the row, and neighbouring threads read neighbouring elements.


@wp.kernel
def butterflies(x: wp.array4d[Any], turn: Any, scale: Any, y: wp.array4d[Any]):
    """A stage of Stockham's FFT: splits each transform into those of its even and odd frequencies.

    It interleaves the two, which doubles the stride, so the last stage leaves them all in order.
    """
    row, position, offset = wp.tid()
    a = x[row, 0, position, offset] * scale
    b = x[row, 1, position, offset] * scale
    d = a - b
    c = wp.cos(turn * type(turn)(position))
    s = wp.sin(turn * type(turn)(position))
    y[row, position, 0, offset] = a + b
    y[row, position, 1, offset] = y.dtype(c * d[0] - s * d[1], s * d[0] + c * d[1])


@wp.kernel
def swap_halves(x: wp.array2d[Any], y: wp.array2d[Any]):
    row, i = wp.tid()
    y[row, i] = x[row, i - x.shape[1] // 2]


@wp.kernel
def mirror(x: wp.array2d[Any], stride: int, y: wp.array2d[Any]):
    """Adds the negative frequencies of a real signal: the conjugates of the positive ones."""
    row, i = wp.tid()
    if i < x.shape[1]:
        y[row, i] = x[row, i]
    else:
        z = x[row, y.shape[1] - i + 2 * (i % stride)]
        y[row, i] = y.dtype(z[0], -z[1])


# ------------------------------------------------------------------------------------- transforms


def fft(signal: wp.array, axes: Axes = None, shift: bool = False) -> wp.array:
    """The spectrum of a complex array. `shift` moves frequency zero to the middle of each axis."""
    axes = check(signal, axes, REAL_OF)
    spectrum = transform(signal, axes, inverse=False)
    return shifted(spectrum, axes) if shift else spectrum


def ifft(spectrum: wp.array, axes: Axes = None, shift: bool = False) -> wp.array:
    """The inverse of fft()."""
    axes = check(spectrum, axes, REAL_OF)
    return transform(shifted(spectrum, axes) if shift else spectrum, axes, inverse=True)


def rfft(signal: wp.array, axes: Axes = None, shift: bool = False) -> wp.array:
    """The spectrum of a real array. The last of `axes` keeps frequencies 0 to n / 2, unshifted."""
    *others, last = check(signal, axes, COMPLEX_OF)
    widened = wp.zeros(signal.shape, COMPLEX_OF[signal.dtype], signal.device, signal.requires_grad)
    wp.copy(real_parts(widened), signal)
    positive = (slice(None),) * last + (slice(signal.shape[last] // 2 + 1),)
    spectrum = transform(transform(widened, [last], inverse=False)[positive], others, inverse=False)
    return shifted(spectrum, others) if shift else spectrum


def irfft(spectrum: wp.array, axes: Axes = None, shift: bool = False) -> wp.array:
    """The inverse of rfft()."""
    *others, last = check(spectrum, axes, REAL_OF, last_is_half=True)
    half = transform(shifted(spectrum, others) if shift else spectrum, others, inverse=True)
    shape = (*half.shape[:last], whole_length(half.shape[last]), *half.shape[last + 1 :])
    whole = wp.empty(shape, half.dtype, half.device, half.requires_grad)
    y = rows(whole, last)
    wp.launch(mirror, y.shape, [rows(half, last), stride_of(half, last), y], device=half.device)
    return wp.clone(real_parts(transform(whole, [last], inverse=True))).reshape(shape)


def transform(x: wp.array, axes: Sequence[int], inverse: bool) -> wp.array:
    """A new array, transformed along each of the axes."""
    given, real = x, REAL_OF[x.dtype]
    for axis in axes:
        count, half, stride = math.prod(x.shape[:axis]), x.shape[axis] // 2, stride_of(x, axis)
        while half:
            result = wp.empty_like(x)
            halves = x.contiguous().reshape((count, 2, half, stride))
            pairs = result.reshape((count, half, 2, stride))
            turn = real((math.pi if inverse else -math.pi) / half)
            arguments = [halves, turn, real(0.5 if inverse else 1), pairs]
            wp.launch(butterflies, (count, half, stride), arguments, device=x.device)
            x, half, stride = result, half // 2, stride * 2
    return wp.clone(x) if x is given else x


def shifted(x: wp.array, axes: Sequence[int]) -> wp.array:
    """Both fftshift and ifftshift, which are the same for even lengths."""
    for axis in axes:
        if x.shape[axis] > 1:
            result = wp.empty_like(x)
            y = rows(result, axis)
            wp.launch(swap_halves, y.shape, [rows(x, axis), y], device=x.device)
            x = result
    return x


def rows(x: wp.array, axis: int) -> wp.array:
    return x.contiguous().reshape((math.prod(x.shape[:axis]), math.prod(x.shape[axis:])))


def stride_of(x: wp.array, axis: int) -> int:
    return math.prod(x.shape[axis + 1 :])


def real_parts(x: wp.array) -> wp.array:
    return x.flatten().view(REAL_OF[x.dtype])[:, 0]


def whole_length(frequencies: int) -> int:
    return 1 if frequencies == 1 else 2 * (frequencies - 1)


def check(x: wp.array, axes: Axes, types: Any, last_is_half: bool = False) -> list[int]:
    """The axes, counted from zero."""
    if x.dtype not in types:
        wanted = " or ".join(each.__name__ for each in types)
        raise TypeError(f"this transform needs an array of {wanted}, not of {x.dtype.__name__}")
    given = range(x.ndim) if axes is None else [axes] if isinstance(axes, int) else axes
    found = [axis % x.ndim for axis in given if -x.ndim <= axis < x.ndim]
    if not given or len(set(found)) != len(given):
        raise ValueError(f"`axes` needs one or more different axes of shape {x.shape}, not {axes}")
    for axis in found:
        is_half = last_is_half and axis == found[-1]
        length = whole_length(x.shape[axis]) if is_half else x.shape[axis]
        if length < 1 or length & (length - 1):
            wanted = "one more than a power of two" if is_half else "a power of two"
            raise ValueError(f"axis {axis} of shape {x.shape} needs a length that is {wanted}")
    return found


# --------------------------------------------------------------------------------------- hologram
#
# A glass plate delays the light at each point by a phase. Far behind it, the wave is the Fourier
# transform of the wave at the plate. Gradient descent finds phases that make it draw a picture.


@wp.kernel
def shine(phase: wp.array2d[float], wave: wp.array2d[wp.vec2]):
    """The light is scaled so that the far field's mean brightness is one."""
    i, j = wp.tid()
    wave[i, j] = wp.vec2(wp.cos(phase[i, j]), wp.sin(phase[i, j])) / float(len(phase))


@wp.kernel
def compare(far: wp.array2d[wp.vec2], amplitude: wp.array2d[float], loss: wp.array[float]):
    i, j = wp.tid()
    loss[0] += (wp.length(far[i, j]) - amplitude[i, j]) ** 2.0 / float(far.size)


def design(target: Picture, steps: int) -> tuple[Picture, Picture, list[float]]:
    """The phases, the brightness that they give, and the loss at each step."""
    amplitude = wp.array(np.sqrt(target / target.mean()), dtype=float)
    start = np.random.default_rng(0).uniform(-math.pi, math.pi, target.shape)
    phase = wp.array(start, dtype=float, requires_grad=True)
    wave = wp.empty(target.shape, wp.vec2)
    loss = wp.zeros(1, requires_grad=True)
    with wp.Tape() as tape:
        loss.zero_()
        wp.launch(shine, target.shape, [phase, wave])
        far = fft(wave, shift=True)
        wp.launch(compare, target.shape, [far, amplitude, loss])

    optimiser = Adam([phase.flatten()], lr=0.3)
    losses = [loss[0]]
    for _ in range(steps):
        tape.backward(loss)
        optimiser.step([phase.grad.flatten()])
        tape.zero()
        tape.replay()
        losses.append(loss[0])
    return phase.numpy(), (far.numpy() ** 2).sum(axis=-1), losses


def draw_text(text: str, size: int) -> Picture:
    figure = Figure(figsize=(1, 1), dpi=size, facecolor="black")
    points = 110 / max(len(text), 3)
    style = {"color": "white", "weight": "bold", "ha": "center", "va": "center"}
    figure.text(0.5, 0.5, text, size=points, parse_math=False, **style)
    canvas = FigureCanvasAgg(figure)
    canvas.draw()
    return np.asarray(canvas.buffer_rgba())[..., 0].astype(np.float32) / 255


def draw_report(phase: Picture, brightness: Picture, losses: list[float]) -> Figure:
    figure = Figure(figsize=(12, 4.2), layout="constrained")
    left, middle, right = figure.subplots(1, 3)
    left.imshow(phase % (2 * math.pi), cmap="twilight", interpolation="nearest")
    left.set_title("Phase of the plate")
    middle.imshow(brightness, cmap="inferno", vmin=0)
    middle.set_title("Its far field, |FFT|²")
    left.set_axis_off()
    middle.set_axis_off()
    right.semilogy(losses)
    right.set(title="Loss", xlabel="step", ylabel="mean squared error of the amplitude")
    right.grid(alpha=0.3, which="both")
    return figure


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    add = parser.add_argument
    add("--text", default="adjit", help="what the light should write (%(default)s)")
    add("--size", type=int, default=256, help="of the plate, a power of two (%(default)s)")
    add("--steps", type=int, default=150, help="of gradient descent (%(default)s)")
    add("--output", type=Path, default="hologram.png", help="the picture to write (%(default)s)")
    add("--device", help="cpu or cuda:N; default: a GPU if there is one")
    options = parser.parse_args()
    if options.size < 16 or options.size & (options.size - 1):
        parser.error(f"--size must be a power of two from 16, not {options.size}")
    target = draw_text(options.text, options.size)
    if not target.any():
        parser.error("--text must draw something")

    try:
        with wp.ScopedDevice(options.device) as device:
            phase, brightness, losses = design(target, options.steps)
        print(f"On {device}, the loss fell from {losses[0]:.4f} to {losses[-1]:.4f}")
        draw_report(phase, brightness, losses).savefig(options.output, dpi=100)
    except (RuntimeError, OSError, ValueError) as error:
        sys.exit(str(error))
    print(f"Wrote {options.output}")


if __name__ == "__main__":
    main()
