"""The benchmark's kernels against their float64 references, in value and gradient."""

import dataclasses
import functools

import numpy as np
import pytest

import adjit as wp
from benchmarks import assorted, assorted_kernels, assorted_problems, problems, references
from benchmarks.peers.kernel_api import Run

TOLERANCE = 5e-5
RAGGED_SCALE = 0.0123  # gives sizes that no vector width divides
each_workload = pytest.mark.parametrize("name", problems.MAKERS)
each_assorted = pytest.mark.parametrize("maker", assorted_problems.MAKERS)


@functools.lru_cache(maxsize=1)
def solved(name, scale):
    problem = problems.make(name, scale)
    return problem, references.solve(problem)


@pytest.fixture(params=[32, 64, 96, 256, 1024])
def any_block_dim(request, device):
    if device == "cpu":
        pytest.skip("the CPU has no blocks")
    wp.config.block_dim = request.param
    yield
    wp.config.block_dim = None


def check_workload(name, scale, device):
    problem, (value, *gradients) = solved(name, scale)
    run = Run(problem, device)
    run.forward()
    assert references.relative_error(run.output(), value) < TOLERANCE

    for _repeat in range(2):
        run.reset_backward()
        run.backward()
        assert references.relative_error(run.output(), value) < TOLERANCE
        for found, expected in zip(run.gradients(), gradients, strict=True):
            assert references.relative_error(found, expected) < TOLERANCE


def check_assorted(maker, device):
    solved = assorted.solve(maker, RAGGED_SCALE)
    run = Run(solved.problem, device, assorted_kernels)
    run.reset_backward()
    run.backward()
    assert references.relative_error(run.output(), solved.value) < TOLERANCE
    assert assorted.has_right_slopes(run.gradients(), solved)


@pytest.mark.parametrize("scale", [RAGGED_SCALE, 1])
@each_workload
def test_value_and_gradient_match_the_reference(name, scale, device):
    check_workload(name, scale, device)


@each_workload
def test_value_and_gradient_do_not_depend_on_block_dim(name, any_block_dim, device):
    check_workload(name, RAGGED_SCALE, device)


@each_workload
def test_the_reference_gradient_matches_finite_differences(name):
    problem, (_, *gradients) = solved(name, RAGGED_SCALE)
    rng = np.random.default_rng(1)
    step = 1e-6

    def objective(parameter, offset):
        inputs = {**problem.inputs, parameter: problem.inputs[parameter] + offset}
        value = references.solve(dataclasses.replace(problem, inputs=inputs))[0]
        return np.sum(value * problem.seed)

    for parameter, gradient in zip(problem.differentiated, gradients, strict=True):
        direction = rng.normal(size=gradient.shape)
        rise = objective(parameter, step * direction) - objective(parameter, -step * direction)
        assert rise / (2 * step) == pytest.approx(np.sum(gradient * direction), rel=1e-5)


@each_workload
def test_a_sample_of_the_reference_is_part_of_the_whole(name):
    problem, whole = solved(name, RAGGED_SCALE)
    rows = slice(None, None, 5)
    for sample, array in zip(references.solve(problem, rows), whole, strict=True):
        np.testing.assert_allclose(sample, array[rows], rtol=1e-12, atol=1e-12)


@each_assorted
def test_the_assorted_kernels_match_their_references(maker, device):
    check_assorted(maker, device)


@each_assorted
def test_the_assorted_kernels_do_not_depend_on_block_dim(maker, any_block_dim, device):
    check_assorted(maker, device)
