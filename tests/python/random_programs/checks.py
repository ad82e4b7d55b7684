"""Holding a program's derivatives against differences, and a device against the interpreter."""

import re
from dataclasses import dataclass, replace

import numpy as np

import adjit as wp
from random_programs.programs import Read, Run, input_shapes, make_program

# Relative to the largest entry. In f32, devices differ only in the order of their sums.
DEVICE_TOLERANCE = {"f32": 1e-3, "f64": 1e-8}
ROUNDING = {"f32": 1e-4, "f64": 1e-12}  # of one device's sums, in another order
DIFFERENCE_TOLERANCE = 1e-5
IDENTITY_TOLERANCE = 1e-11
STEPS = (1e-6, 1e-5, 1e-7, 1e-8)
KINDS = ("right", "unchecked", "refused", "wrong")


class WrongError(Exception):
    pass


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


class Trial:
    """A program, with its inputs, the weights of its outputs, and a direction to move in."""

    def __init__(self, program, device):
        self.program = program
        self.device = device
        rng = np.random.default_rng(program.seed)
        self.inputs, self.weights, self.direction = (
            [
                rng.uniform(-1, 1, shape).astype(np.float32).astype(float)
                for shape in input_shapes(program)
            ]
            for _ in range(3)
        )
        self.array_direction = [*self.direction[:-1], np.zeros(())]  # the parameter stays

    def exact(self, step=0.0, direction=None):
        """A run in the interpreter and in f64."""
        moves = direction or self.direction
        moved = [x + step * d for x, d in zip(self.inputs, moves, strict=True)]
        return Run(self.program, moved, "f64", "cpu", True)

    def compiled(self):
        return Run(self.program, self.inputs, self.program.scalar, self.device, False)

    def compare(self, names, work):
        """Holds what `work` gives on the device against the interpreter. Gives the exact result."""
        exact = expected = work(self.exact())
        if self.program.scalar == "f32":
            expected = work(Run(self.program, self.inputs, "f32", "cpu", True))
        for name, ours, theirs in zip(names, work(self.compiled()), expected, strict=True):
            if not (error := mismatch(ours, theirs)) <= DEVICE_TOLERANCE[self.program.scalar]:
                raise WrongError(
                    f"{name} on {self.device} differ from the interpreter's by {error:.3g}"
                )
        return exact

    def check_slope(self, name, derived, measure, direction):
        """Against differences of `measure(run)`. A step may meet rounding, a jump or a kink."""
        here = measure(self.exact())
        verdict = Verdict("unchecked", f"{name} has no smooth difference")
        for step in STEPS:
            forward = (measure(self.exact(step, direction)) - here) / step
            backward = (here - measure(self.exact(-step, direction))) / step
            measured = (forward + backward) / 2
            if slopes_agree(derived, measured):
                return Verdict("right")
            if slopes_agree(forward, backward):
                verdict = Verdict("wrong", f"{name} gives slope {derived}, differences {measured}")
        return verdict

    def weighted_outputs(self, run):
        return flat(run.forward()) @ flat(self.weights)


def check_gradient(trial):
    _, gradient = trial.compare(("values", "gradients"), lambda r: r.differentiate(trial.weights))
    slope = flat(gradient) @ flat(trial.direction)
    return trial.check_slope("the gradient", slope, trial.weighted_outputs, trial.direction)


def check_tangent(trial):
    direction = trial.array_direction
    _, tangent = trial.compare(("values", "tangents"), lambda run: run.push(direction))
    _, gradient = trial.exact().differentiate(trial.weights)
    pushed, pulled = flat(tangent) @ flat(trial.weights), flat(direction) @ flat(gradient)
    if not abs(pushed - pulled) <= IDENTITY_TOLERANCE * max(abs(pulled), 10.0):
        return Verdict("wrong", f"<Jv, w> is {pushed}, but <v, J'w> is {pulled}")
    return trial.check_slope("the tangent", pushed, trial.weighted_outputs, direction)


def check_hessian(trial):
    weights, direction = trial.weights, trial.array_direction
    probe = flat(weights[:-1])[::-1]
    (product,) = trial.compare(
        ("Hessian products",), lambda run: [run.hessian_product(weights, direction)]
    )
    return trial.check_slope(
        "the Hessian product",
        flat(product) @ probe,
        lambda run: flat(run.loss_gradient(weights)) @ probe,
        direction,
    )


def least_budget(trial):
    """The budget that a refusal names, or 0 if the tape needs no memory."""
    try:
        trial.compiled().differentiate(trial.weights, wp.Tape(memory_budget=0))
    except wp.GradientError as error:
        if found := re.search(r"needs at least (\d+) bytes", str(error)):
            return int(found[1])
        raise
    return 0


def check_budget(trial):
    _, expected = trial.compiled().differentiate(trial.weights)
    budget = least_budget(trial)
    tape = wp.Tape(memory_budget=budget)
    _, got = trial.compiled().differentiate(trial.weights, tape)
    if not (error := mismatch(got, expected)) <= ROUNDING[trial.program.scalar]:
        return Verdict("wrong", f"a budget of {budget} bytes changes the gradient by {error:.3g}")
    if tape.peak_bytes > budget:
        return Verdict("wrong", f"the tape held {tape.peak_bytes} bytes of a budget of {budget}")
    return Verdict("right")


TAPE_NESTINGS = (
    "tape in graph",
    "graph on tape",
    "graph in graph on tape",
    "graph on replayed tape",
)
TANGENT_NESTINGS = ("jvp in graph", "graph in jvp", "among directions")


def check_nesting(trial):
    """A graph holds no host reads, so they are left out."""
    steps = tuple(step for step in trial.program.steps if not isinstance(step, Read))
    trial = Trial(replace(trial.program, steps=steps), trial.device)
    nestings = TAPE_NESTINGS + TANGENT_NESTINGS
    nesting = nestings[trial.program.seed % len(nestings)]
    if nesting in TAPE_NESTINGS:
        _, expected = trial.compiled().differentiate(trial.weights)
        got = trial.compiled().differentiate_nested(trial.weights, nesting)
    else:
        _, expected = trial.compiled().push(trial.array_direction)
        got = trial.compiled().push_nested(trial.array_direction, nesting)
    if not (error := mismatch(got, expected)) <= ROUNDING[trial.program.scalar]:
        return Verdict("wrong", f"'{nesting}' changes the derivative by {error:.3g}")
    return Verdict("right")


CHECKS = {
    "gradient": check_gradient,
    "tangent": check_tangent,
    "hessian": check_hessian,
    "budget": check_budget,
    "nesting": check_nesting,
}


def run_check(name, trial):
    try:
        return CHECKS[name](trial)
    except wp.GradientError as error:
        return Verdict("refused", f"{name}: {error}")
    except (wp.Error, WrongError) as error:
        return Verdict("wrong", f"{name}: {type(error).__name__}: {error}")


def check(program, device, names=tuple(CHECKS)):
    """The worst kind of verdict from those checks, with the details of each that is not right."""
    trial = Trial(program, device)
    verdicts = [run_check(name, trial) for name in names]
    worst = max((verdict.kind for verdict in verdicts), key=KINDS.index)
    return Verdict(worst, "; ".join(verdict.detail for verdict in verdicts if verdict.detail))


def check_seed(seed, family_size, device, names):
    return check(make_program(seed, family_size), device, names)
