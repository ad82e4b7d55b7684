"""Walks the builtin table: values against NumPy and SciPy, derivatives against differences.

Each case runs near 1. One that scales with its arguments also runs across its type's range.
"""

import functools
import importlib.util
import re
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest

import adjit as wp
from adjit.autograd import jvp
from builtin_cases import GROUPS, Case
from builtin_table import read_chapters
from generate_builtins import generated_files

SAMPLES = 19  # more than one vector, and no multiple of any width
STEP = 1e-6
STEP_ERROR = 1e-8
VALUE_EPSILONS = 16
GRADIENT_EPSILONS = 64

CALL = r"(?:\bwp\.|\b(?=\w*tile|block_))(\w+)\("  # tiles are also tested in kernel IR

# These have state, effects or no reference, so OWN_TESTS test them one by one.
OWN_TESTS = [
    "test_builtins_*.py",
    "test_hash_grid.py",
    "test_bvh.py",
    "test_mesh*.py",
    "test_textures.py",
    "test_tiles.py",
    "tile_cases.py",
]
CHAPTERS_WITH_OWN_TESTS = {
    "Random numbers",
    "Noise",
    "Searching",
    "Sparse matrices",
    "Hash grids",
    "Bounding volume hierarchies",
    "Meshes",
    "Textures",
    "Rays and meshes",
    "Points and meshes",
    "Blocks and views of tiles",
    "Making and moving tiles",
    "Reducing, scanning and sorting tiles",
    "Linear algebra on tiles",
    "Pivoted factorisations and Fourier transforms of tiles",
    "Stacks and queries of a block",
    "Atomics",
    "Threads, values and output",
    "Checks",
}


@dataclass
class Trial:
    """A case's numbers. Each array has a row per scalar and a column per sample."""

    case: Case
    shapes: list  # of the results
    inputs: np.ndarray
    values: np.ndarray
    seeds: np.ndarray
    gradients: np.ndarray
    directions: np.ndarray
    tangents: np.ndarray
    degrees: np.ndarray | None  # the power of the arguments' scale that each value grows with


def results_of(case, numbers):
    parts = np.split(numbers, np.cumsum([kind.size for kind in case.kinds])[:-1])
    result = case.reference(*(k.value(part) for k, part in zip(case.kinds, parts, strict=True)))
    return result if isinstance(result, tuple) else (result,)


def evaluate(case, numbers):
    return np.concatenate([np.ravel(part) for part in results_of(case, numbers)]).astype(float)


def jacobian(case, numbers):
    steps = STEP * np.eye(len(numbers))
    changes = [evaluate(case, numbers + step) - evaluate(case, numbers - step) for step in steps]
    return np.array(changes).T / (2 * STEP)


def find_degrees(case, inputs, values):
    """None unless scaling the arguments multiplies each value by a power of the scale."""
    with np.errstate(all="ignore"):
        try:
            small, large = (np.array([evaluate(case, k * x) for x in inputs]) for k in (1 / 8, 8))
        except ValueError:  # outside the reference's domain
            return None
        ratios = np.linalg.norm(large, axis=0) / np.linalg.norm(values, axis=0)
        degrees = np.nan_to_num(np.rint(np.log2(ratios) / 3), posinf=0, neginf=0)
    growth = 8**degrees
    scales = np.allclose(large / growth, values) and np.allclose(small * growth, values)
    is_constant = np.allclose(values, values[0])
    return degrees[:, None] if scales and not is_constant else None


def draw(random, low, high, size):
    """Odd multiples of 2^-8, which each float width holds exactly and which are never whole."""
    return (np.floor(random.uniform(low, high, (SAMPLES, size)) * 128) + 0.5) / 128


def make_trial(case):
    random = np.random.default_rng(1)
    inputs = np.hstack([draw(random, kind.low, kind.high, kind.size) for kind in case.kinds])
    values = np.array([evaluate(case, numbers) for numbers in inputs])
    seeds = draw(random, -1, 1, values.shape[1])
    directions = draw(random, -1, 1, inputs.shape[1])
    jacobians = np.array([jacobian(case, numbers) for numbers in inputs])
    return Trial(
        case,
        shapes=[np.shape(part) for part in results_of(case, inputs[0])],
        inputs=inputs.T,
        values=values.T,
        seeds=seeds.T,
        gradients=np.einsum("sv,svi->is", seeds, jacobians),
        directions=directions.T,
        tangents=np.einsum("svi,si->vs", jacobians, directions),
        degrees=find_degrees(case, inputs, values),
    )


@functools.cache
def trials_of(group):
    return [make_trial(case) for case in GROUPS[group]]


def statements(trial):
    """Make the case's arguments from `numbers`, run it, and return each scalar of its results."""
    used = 0
    for name, kind in zip("abcd", trial.case.kinds, strict=False):
        parts = [f"numbers[{used + k}]" for k in range(kind.size)]
        yield f"{name} = {kind.code.format(*parts, all=', '.join(parts))}"
        used += kind.size
    *steps, result = (statement.strip() for statement in trial.case.code.split(";"))
    yield from steps
    names = [f"result{k}" for k in range(len(trial.shapes))]
    yield f"{', '.join(names)} = {result}"
    scalars = [
        f"T({name}{list(index) or ''})"
        for name, shape in zip(names, trial.shapes, strict=True)
        for index in np.ndindex(shape)
    ]
    yield f"return wp.vector({', '.join(scalars)}, length={len(scalars)})"


def module_source(trials, width):
    """One kernel for all the cases. They share its loads and stores, so it compiles quickly."""
    input_count = max(len(trial.inputs) for trial in trials)
    output_count = max(len(trial.values) for trial in trials)
    lines = ["from typing import Any", "import adjit as wp", f"T = wp.{width}"]
    for number, trial in enumerate(trials):
        lines += ["@wp.func", f"def case{number}(numbers: Any):"]
        lines += [f"    {statement}" for statement in statements(trial)]
    lines += [
        "@wp.kernel",
        "def walk(x: wp.array3d[T], y: wp.array3d[T]):",
        "    which, i = wp.tid()",
        f"    numbers = wp.vector({', '.join(f'x[which, {k}, i]' for k in range(input_count))})",
        f"    results = wp.vector(length={output_count}, dtype=T)",
    ]
    for number, trial in enumerate(trials):
        lines += [f"    if which == {number}:"]
        lines += [f"        results[:{len(trial.values)}] = case{number}(numbers)"]
    lines += [f"    y[which, {k}, i] = results[{k}]" for k in range(output_count)]
    return "\n".join(lines) + "\n"


def stacked(tables, width):
    """Pad the tables to one height, as an array that takes gradients."""
    height = max(map(len, tables))
    padded = [np.pad(table, [(0, height - len(table)), (0, 0)]) for table in tables]
    return wp.array(np.ascontiguousarray(padded, width), requires_grad=True)


def load_kernel(path, source):
    path.write_text(source)
    spec = importlib.util.spec_from_file_location(path.stem, path)
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module.walk


def mismatches(trial, field, got, tolerance):
    """Name the case if its error is above the tolerance, relative to its largest result."""
    expected = getattr(trial, field)
    error = np.max(np.abs(got - expected) / np.maximum(1, np.abs(expected).max(axis=0)))
    if not error <= tolerance:
        yield f"{field} of {trial.case.code}: error {error:.2g}, allowed {tolerance:.2g}"


def scale_within_range(trial, width, reach):
    """A power of two for the arguments, `reach` of the way to where a result would not fit."""
    if trial.degrees is None:
        return 1.0
    steepest = max(1, np.abs(trial.degrees).max(), np.abs(trial.degrees - 1).max())
    margin = {"float16": 7, "float32": 12, "float64": 12}[width]
    return 2.0 ** np.trunc(reach * (np.finfo(width).maxexp - margin) / steepest)


def walk(kernel, trials, width, reach):
    """Run each case in both modes, and give what is wrong."""
    scales = [scale_within_range(trial, width, reach) for trial in trials]
    growths = [
        np.power(s, 0 if t.degrees is None else t.degrees)
        for t, s in zip(trials, scales, strict=True)
    ]
    x = stacked([trial.inputs * scale for trial, scale in zip(trials, scales, strict=True)], width)

    # Seeds and directions are scaled so that each value counts alike, as it does near 1.
    halfway = [np.sqrt(scale) for scale in scales]
    seeds = stacked(
        [t.seeds / g * h for t, g, h in zip(trials, growths, halfway, strict=True)], width
    )
    directions = stacked([t.directions * s for t, s in zip(trials, scales, strict=True)], width)

    def run(x):
        y = wp.zeros_like(seeds)
        wp.launch(kernel, dim=(len(trials), SAMPLES), inputs=[x, y])
        return y

    with wp.Tape() as tape:
        y = run(x)
    tape.backward(grads={y: seeds})
    tangents = jvp(run, [x], [directions])[1]

    epsilon = float(np.finfo(width).eps)
    slope_tolerance = GRADIENT_EPSILONS * epsilon + STEP_ERROR
    for k, trial in enumerate(trials):
        values, slopes = (a.numpy()[k, : len(trial.values)] / growths[k] for a in (y, tangents))
        gradients = x.grad.numpy()[k, : len(trial.inputs)].astype(float) * halfway[k]
        problems = [
            *mismatches(trial, "values", values, VALUE_EPSILONS * epsilon),
            *mismatches(trial, "gradients", gradients, slope_tolerance),
            *mismatches(trial, "tangents", slopes, slope_tolerance),
        ]
        yield from (f"{problem}, at a scale of {scales[k]:g}" for problem in problems)


@pytest.mark.parametrize("width", ["float16", "float32", "float64"])
@pytest.mark.parametrize("group", GROUPS)
def test_values_and_derivatives(device, tmp_path, group, width):
    trials = trials_of(group)
    kernel = load_kernel(tmp_path / f"walk_{group}_{width}.py", module_source(trials, width))
    reaches = [0, -1, -0.6, -0.3, 0.3, 0.6, 1]
    problems = [problem for reach in reaches for problem in walk(kernel, trials, width, reach)]
    assert not problems, "\n".join(problems)


def calls_in(texts):
    return {name for text in texts for name in re.findall(CALL, text)}


def test_each_builtin_has_a_test():
    in_cases = calls_in(case.code for cases in GROUPS.values() for case in cases)
    own_tests = (path for name in OWN_TESTS for path in Path(__file__).parent.glob(name))
    in_own_tests = calls_in(path.read_text() for path in own_tests)
    untested = [
        entry.name
        for chapter in read_chapters()
        for entry in chapter.entries
        if entry.is_function and entry.name not in in_cases
        if not (chapter.title in CHAPTERS_WITH_OWN_TESTS and entry.name in in_own_tests)
    ]
    assert not untested


def test_generated_files_are_current():
    stale = [path.name for path, text in generated_files().items() if path.read_text() != text]
    assert not stale, "run tools/generate_builtins.py"


@pytest.mark.parametrize(("function", "expected"), [(wp.min, 1), (wp.max, 4)])
def test_min_and_max_of_many_are_documented(function, expected):
    assert function(3.0, 1.0, 4.0, 2.0) == expected
    assert f"{function.__name__}(*values: T)" in function.__doc__
