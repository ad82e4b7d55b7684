"""Full-waveform inversion: recover a speed map from recorded waves, within a memory budget.

python invert_waves.py [--output waves.png] [--budget-mib 16]

Sources around the map fire in turn, and receivers listen. L-BFGS changes the map until the
simulated waves match the recorded ones, at a low frequency first. The true map is the terrain of
Matplotlib's elevation sample, read as speeds. The time loop is the same with or without a budget.
"""

import argparse
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from matplotlib import cbook
from matplotlib.figure import Figure
from numpy.typing import NDArray
from scipy import ndimage
from scipy.optimize import minimize

import adjit as wp

Values = NDArray[np.float64]
Map = wp.array2d[float]
Waves = wp.array3d[float]  # shot, row, column
Traces = wp.array2d[float]  # shot, receiver
Cells = wp.array[wp.vec2i]

# Lengths are in cells, and times in steps.
SLOWEST, FASTEST = 0.42, 0.58
STABLE_SPEEDS = (0.3, 0.7)
MARGIN = 12  # around the map, where waves are absorbed
SHOTS = 8
RECEIVERS = 96
WAVELENGTHS = (24.0, 10.0)
STEPS_PER_CELL = 4
MEBIBYTE = 2**20


@wp.kernel
def propagate(
    before: Waves, now: Waves, speed: Map, damping: Map, sources: Cells, push: float, after: Waves
):
    shot, i, j = wp.tid()
    last = speed.shape[0] - 1
    here = now[shot, i, j]
    around = now[shot, wp.max(i - 1, 0), j] + now[shot, wp.min(i + 1, last), j]
    around += now[shot, i, wp.max(j - 1, 0)] + now[shot, i, wp.min(j + 1, last)]
    force = speed[i, j] * speed[i, j] * (around - 4.0 * here)
    if i == sources[shot][0] and j == sources[shot][1]:
        force += push
    after[shot, i, j] = here + (1.0 - damping[i, j]) * (here - before[shot, i, j]) + force


@wp.kernel
def listen(waves: Waves, receivers: Cells, heard: Traces):
    shot, receiver = wp.tid()
    heard[shot, receiver] = waves[shot, receivers[receiver][0], receivers[receiver][1]]


@wp.kernel
def add_misfit(waves: Waves, receivers: Cells, recorded: Traces, loss: wp.array[float]):
    shot, receiver = wp.tid()
    heard = waves[shot, receivers[receiver][0], receivers[receiver][1]]
    loss[0] += (heard - recorded[shot, receiver]) ** 2.0


def terrain_as_speeds(side: int) -> Values:
    with np.load(cbook.get_sample_data("jacksboro_fault_dem.npz", asfileobj=False)) as sample:
        heights = sample["elevation"].astype(np.float64)
    extent = min(heights.shape)
    smooth = ndimage.gaussian_filter(heights[:extent, :extent], extent / side / 2)
    heights = ndimage.zoom(smooth, side / extent, order=1)
    return SLOWEST + (FASTEST - SLOWEST) * (heights - heights.min()) / np.ptp(heights)


def cells_around(side: int, count: int) -> NDArray[np.int32]:
    """Evenly spaced on the square just outside the map."""
    edge, along = np.divmod((np.arange(count) + 0.5) * 4 / count, 1)
    corners = np.array([[0, 0], [0, 1], [1, 1], [1, 0], [0, 0]])
    start, end = corners[edge.astype(int)], corners[edge.astype(int) + 1]
    points = start + along[:, None] * (end - start)
    return np.round(MARGIN - 1 + (side + 1) * points).astype(np.int32)


class Survey:
    def __init__(self, side: int) -> None:
        self.side = side
        self.steps = STEPS_PER_CELL * (side + MARGIN)
        self.sources = wp.array(cells_around(side, SHOTS), dtype=wp.vec2i)
        self.receivers = wp.array(cells_around(side, RECEIVERS), dtype=wp.vec2i)
        depth = np.pad(np.zeros((side, side)), MARGIN, "linear_ramp", end_values=1)
        self.damping = wp.array(0.4 * depth**2, dtype=float)

    def with_margin(self, speeds: Values) -> wp.array:
        padded = np.pad(speeds, MARGIN, constant_values=(SLOWEST + FASTEST) / 2)
        return wp.array(padded, dtype=float, requires_grad=True)

    def waves(self, speed: wp.array, wavelength: float) -> Iterator[wp.array]:
        """The waves of every shot after each step. The source is a Ricker pulse."""
        before, now, after = (wp.zeros((SHOTS, *speed.shape)) for _ in range(3))
        period = wavelength / FASTEST
        for step in range(self.steps):
            phase = (np.pi * (step / period - 1)) ** 2
            push = float((1 - 2 * phase) * np.exp(-phase))
            arguments = [before, now, speed, self.damping, self.sources, push, after]
            wp.launch(propagate, now.shape, arguments)
            before, now, after = now, after, before
            yield now

    def record(self, speeds: Values, wavelength: float) -> wp.array:
        traces = wp.zeros((self.steps, SHOTS, RECEIVERS))
        for step, waves in enumerate(self.waves(self.with_margin(speeds), wavelength)):
            wp.launch(listen, (SHOTS, RECEIVERS), [waves, self.receivers, traces[step]])
        return traces

    def misfit(
        self, speeds: Values, wavelength: float, traces: wp.array, tape: wp.Tape
    ) -> tuple[float, Values]:
        """The squared difference from the traces, and its gradient by the speeds."""
        speed = self.with_margin(speeds)
        loss = wp.zeros(1, requires_grad=True)
        with tape:
            for step, waves in enumerate(self.waves(speed, wavelength)):
                arguments = [waves, self.receivers, traces[step], loss]
                wp.launch(add_misfit, (SHOTS, RECEIVERS), arguments)
        tape.backward(loss)
        inside = slice(MARGIN, -MARGIN)
        return float(loss.numpy()[0]), speed.grad.numpy()[inside, inside].astype(np.float64)


@dataclass
class Inversion:
    speeds: Values
    tape: wp.Tape
    misfits: dict[float, list[float]] = field(default_factory=dict)  # by wavelength

    def refine(self, survey: Survey, traces: wp.array, wavelength: float, iterations: int) -> None:
        misfits = self.misfits[wavelength] = []

        def loss_and_gradient(flat: Values) -> tuple[float, Values]:
            self.tape.reset()
            speeds = flat.reshape(self.speeds.shape)
            loss, gradient = survey.misfit(speeds, wavelength, traces, self.tape)
            misfits.append(loss)
            print(f"wavelength {wavelength:4.1f}  misfit {loss:.3e}")
            return loss, gradient.ravel()

        result = minimize(
            loss_and_gradient,
            self.speeds.ravel(),
            jac=True,
            method="L-BFGS-B",
            bounds=[STABLE_SPEEDS] * self.speeds.size,
            options={"maxiter": iterations},
        )
        self.speeds = result.x.reshape(self.speeds.shape)


def draw_report(true: Values, inversion: Inversion, traces: wp.array) -> Figure:
    figure = Figure(figsize=(16, 4), layout="constrained")
    truth, found, heard, curve = figure.subplots(1, 4)
    sources = cells_around(len(true), SHOTS) - MARGIN
    for axes, speeds, title in [(truth, true, "True"), (found, inversion.speeds, "Recovered")]:
        image = axes.imshow(speeds, cmap="terrain", vmin=SLOWEST, vmax=FASTEST)
        axes.plot(sources[:, 1], sources[:, 0], "*", color="red", markersize=10)
        axes.set_title(f"{title} speed, and the sources")
        axes.set_axis_off()
    figure.colorbar(image, label="cells per step")

    first_shot = traces.numpy()[:, 0]
    limit = np.percentile(np.abs(first_shot), 99)
    heard.imshow(first_shot, cmap="gray", vmin=-limit, vmax=limit, aspect="auto")
    heard.set(title="Recorded waves of one shot", xlabel="receiver", ylabel="step")

    done = 0
    for wavelength, misfits in inversion.misfits.items():
        evaluations = done + np.arange(len(misfits))
        curve.semilogy(evaluations, misfits, ".-", label=f"wavelength {wavelength:g} cells")
        done += len(misfits)
    curve.set(title="Misfit", xlabel="evaluation")
    curve.legend()
    return figure


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    add = parser.add_argument
    add("--output", type=Path, default="waves.png", help="the picture to write")
    add("--side", type=int, default=80, help="of the map, in cells (%(default)s)")
    add("--iterations", type=int, default=15, help="for each wavelength (%(default)s)")
    add("--budget-mib", type=float, default=16, help="for the tape (%(default)s)")
    add("--device", help="cpu or cuda:N; default: a GPU if there is one")
    options = parser.parse_args()
    if options.side < 8 or options.iterations < 1 or not options.budget_mib >= 0:
        parser.error("--side must be at least 8, --iterations 1 and --budget-mib 0")

    true = terrain_as_speeds(options.side)
    guess = np.full_like(true, (SLOWEST + FASTEST) / 2)
    tape = wp.Tape(memory_budget=options.budget_mib * MEBIBYTE)
    inversion = Inversion(guess, tape)
    with wp.ScopedDevice(options.device):
        survey = Survey(options.side)
        for wavelength in WAVELENGTHS:
            traces = survey.record(true, wavelength)
            inversion.refine(survey, traces, wavelength, options.iterations)
        draw_report(true, inversion, traces).savefig(options.output, dpi=100)

    history = survey.steps * SHOTS * survey.damping.capacity
    error = np.linalg.norm(inversion.speeds - true) / np.linalg.norm(guess - true)
    print(f"The tape held {tape.peak_bytes / MEBIBYTE:.1f} MiB of a history of", end=" ")
    print(f"{history / MEBIBYTE:.1f} MiB, and ran {tape.recomputed_launches} launches again.")
    print(f"The map's error is {error:.0%} of the first guess's. Wrote {options.output}")


if __name__ == "__main__":
    main()
