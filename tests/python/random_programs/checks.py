"""Holding a program's gradient against differences, and a device against the interpreter."""

from dataclasses import dataclass

import numpy as np

import adjit as wp
from random_programs.programs import Run, input_shapes, make_program

# Relative to the largest entry. In f32, devices differ only in the order of their sums.
DEVICE_TOLERANCE = {"f32": 1e-3, "f64": 1e-8}
DIFFERENCE_TOLERANCE = 1e-5
STEPS = (1e-6, 1e-5, 1e-7, 1e-8)


@dataclass(frozen=True)
class Verdict:
    """`kind` is "right", "wrong", "refused", or "unchecked" if no difference was smooth."""

    kind: str
    detail: str = ""


def flat(parts):
    return np.concatenate([np.ravel(part) for part in parts])


def mismatch(got, expected):
    got, expected = flat(got), flat(expected)
    return np.abs(got - expected).max() / max(np.abs(expected).max(), 1.0)


def slopes_agree(a, b):
    return abs(a - b) <= DIFFERENCE_TOLERANCE * max(abs(b), 10.0)


def check_slope(derived, program, inputs, weights, direction):
    """Against differences in f64. Any one step may be spoilt by rounding, a jump or a kink."""

    def loss(step):
        moved = [x + step * d for x, d in zip(inputs, direction, strict=True)]
        return flat(Run(program, moved, "f64", "cpu", True).forward()) @ flat(weights)

    here = loss(0.0)
    verdict = Verdict("unchecked")
    for step in STEPS:
        forward, backward = (loss(step) - here) / step, (here - loss(-step)) / step
        measured = (forward + backward) / 2
        if slopes_agree(derived, measured):
            return Verdict("right")
        if slopes_agree(forward, backward):
            verdict = Verdict(
                "wrong", f"the gradient gives slope {derived}, differences {measured}"
            )
    return verdict


def compare(program, device):
    rng = np.random.default_rng(program.seed)
    inputs, weights, direction = (
        [
            rng.uniform(-1, 1, shape).astype(np.float32).astype(float)
            for shape in input_shapes(program)
        ]
        for _ in range(3)
    )

    def differentiate(scalar, where, interpret):
        return Run(program, inputs, scalar, where, interpret).differentiate(weights)

    exact = differentiate("f64", "cpu", True)
    expected = exact if program.scalar == "f64" else differentiate("f32", "cpu", True)
    got = differentiate(program.scalar, device, False)
    for name, ours, theirs in zip(("values", "gradients"), got, expected, strict=True):
        if not (error := mismatch(ours, theirs)) <= DEVICE_TOLERANCE[program.scalar]:
            return Verdict(
                "wrong", f"{name} on {device} differ from the interpreter's by {error:.3g}"
            )

    return check_slope(flat(exact[1]) @ flat(direction), program, inputs, weights, direction)


def check(program, device):
    try:
        return compare(program, device)
    except wp.GradientError as error:
        return Verdict("refused", str(error))
    except wp.Error as error:
        return Verdict("wrong", f"{type(error).__name__}: {error}")


def check_seed(seed, family_size, device):
    return check(make_program(seed, family_size), device)
