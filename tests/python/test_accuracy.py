"""The math functions are within 4 ulp, for arguments of every size and kind."""

import os
import platform
import subprocess
import sys

import numpy as np
import pytest

import measure_accuracy
from measure_accuracy import WIDTHS, evaluate, worst_error
from ulp_error import FUNCTIONS, arguments, ulp_errors

ALLOWED_ULPS = 4
COUNT = 24_000


@pytest.mark.parametrize("width", WIDTHS)
def test_errors_are_within_the_promise(device, width):
    errors = {name: worst_error(name, width, device, COUNT) for name in FUNCTIONS}
    assert {name: error for name, error in errors.items() if not error <= ALLOWED_ULPS} == {}
    assert errors["mod"] == 0
    assert errors["sqrt"] <= 0.5


@pytest.mark.skipif(platform.machine() != "x86_64", reason="only x86-64 can lack the instruction")
def test_errors_without_fused_multiply_add():
    command = [sys.executable, measure_accuracy.__file__, "--device=cpu", f"--count={COUNT}"]
    environment = {**os.environ, "ADJIT_CPU_LEVEL": "sse2"}
    rows = subprocess.check_output(command, env=environment, text=True).splitlines()[2:]
    errors = np.array([row.split("|")[2:-1] for row in rows], dtype=float)
    assert errors.shape == (len(FUNCTIONS), len(WIDTHS))
    assert errors.max() <= ALLOWED_ULPS, "\n".join(rows)


@pytest.mark.parametrize("width", WIDTHS)
def test_a_result_does_not_depend_on_its_neighbours(device, width):
    for name in FUNCTIONS:
        inputs = arguments(name, np.dtype(width).type, COUNT // 10)
        order = np.random.default_rng(0).permutation(len(inputs[0]))
        shuffled = evaluate(name, [values[order] for values in inputs], device)
        np.testing.assert_array_equal(shuffled, evaluate(name, inputs, device)[order], name)


@pytest.mark.parametrize("width", ["float32", "float64"])
def test_results_that_people_rely_on_are_exact(width):
    whole = np.arange(1, 11, dtype=width)
    zero = np.zeros(1, width)
    for name, inputs, expected in [
        ("pow", [whole, np.full(10, 3, width)], whole * whole * whole),
        ("cbrt", [whole * whole * whole], whole),
        ("log2", [np.ldexp(1, np.arange(1, 11)).astype(width)], whole),
        ("log10", [np.array([10**k for k in range(1, 11)], width)], whole),
        *((name, [zero], 1) for name in ("exp", "cos", "cosh", "erfc")),
    ]:
        np.testing.assert_array_equal(evaluate(name, inputs, "cpu"), expected, name)


@pytest.mark.parametrize(
    ("argument", "result", "error"),
    [(4, 2, 0), (4, 2 + 5 * 2.0**-22, 5), (4, np.nan, np.inf), (-1, 0, np.inf), (-0.0, 0, np.inf)],
)
def test_the_measure_sees_a_wrong_result(argument, result, error):
    assert ulp_errors("sqrt", [np.float32([argument])], np.float32([result]))[0] == error
