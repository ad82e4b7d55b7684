"""Walks the builtin table: values against NumPy and SciPy, gradients against finite differences."""

import functools
import importlib.util
import re
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest

import adjit as wp
from builtin_cases import GROUPS, Case
from builtin_table import read_chapters
from generate_builtins import generated_files

SAMPLES = 19  # more than one vector, and no multiple of any width
STEP = 1e-6
STEP_ERROR = 1e-8
VALUE_EPSILONS = 16
GRADIENT_EPSILONS = 64

# These have state, effects or no reference, so OWN_TESTS test them one by one.
OWN_TESTS = ["test_builtins_*.py", "test_hash_grid.py", "test_bvh.py", "test_mesh*.py"]
CHAPTERS_WITH_OWN_TESTS = {
    "Random numbers",
    "Noise",
    "Searching",
    "Hash grids",
    "Bounding volume hierarchies",
    "Meshes",
    "Rays and meshes",
    "Points and meshes",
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


def results_of(case, numbers):
    parts = np.split(numbers, np.cumsum([kind.size for kind in case.kinds])[:-1])
    result = case.reference(*(k.value(part) for k, part in zip(case.kinds, parts, strict=True)))
    return result if isinstance(result, tuple) else (result,)


def evaluate(case, numbers):
    return np.concatenate([np.ravel(part) for part in results_of(case, numbers)]).astype(float)


def differences(case, numbers, seed):
    steps = STEP * np.eye(len(numbers))
    changes = [evaluate(case, numbers + step) - evaluate(case, numbers - step) for step in steps]
    return np.array(changes) @ seed / (2 * STEP)


def draw(random, low, high, size):
    """Odd multiples of 2^-8, which each float width holds exactly and which are never whole."""
    return (np.floor(random.uniform(low, high, (SAMPLES, size)) * 128) + 0.5) / 128


def make_trial(case):
    random = np.random.default_rng(1)
    inputs = np.hstack([draw(random, kind.low, kind.high, kind.size) for kind in case.kinds])
    values = np.array([evaluate(case, numbers) for numbers in inputs])
    seeds = draw(random, -1, 1, values.shape[1])
    gradients = np.array([differences(case, *pair) for pair in zip(inputs, seeds, strict=True)])
    shapes = [np.shape(part) for part in results_of(case, inputs[0])]
    return Trial(case, shapes, inputs.T, values.T, seeds.T, gradients.T)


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


def mismatches(trials, field, got, tolerance):
    """Name each case whose error is above the tolerance, relative to its largest result."""
    for trial, padded in zip(trials, got, strict=True):
        expected = getattr(trial, field)
        ours = padded[: len(expected)]
        error = np.max(np.abs(ours - expected) / np.maximum(1, np.abs(expected).max(axis=0)))
        if not error <= tolerance:
            yield f"{field} of {trial.case.code}: error {error:.2g}, allowed {tolerance:.2g}"


@pytest.mark.parametrize("width", ["float16", "float32", "float64"])
@pytest.mark.parametrize("group", GROUPS)
def test_values_and_gradients(device, tmp_path, group, width):
    trials = trials_of(group)
    kernel = load_kernel(tmp_path / f"walk_{group}_{width}.py", module_source(trials, width))
    x = stacked([trial.inputs for trial in trials], width)
    seeds = stacked([trial.seeds for trial in trials], width)
    y = wp.zeros_like(seeds)

    with wp.Tape() as tape:
        wp.launch(kernel, dim=(len(trials), SAMPLES), inputs=[x, y])
    tape.backward(grads={y: seeds})

    epsilon = float(np.finfo(width).eps)
    problems = [
        *mismatches(trials, "values", y.numpy(), VALUE_EPSILONS * epsilon),
        *mismatches(trials, "gradients", x.grad.numpy(), GRADIENT_EPSILONS * epsilon + STEP_ERROR),
    ]
    assert not problems, "\n".join(problems)


def calls_in(texts):
    return {name for text in texts for name in re.findall(r"\bwp\.(\w+)\(", text)}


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
