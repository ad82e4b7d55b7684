"""A quick batch of the random programs; docs/testing.md says how to run more."""

import pytest

from random_programs.checks import check
from random_programs.programs import FAMILY_SIZE, Launch, make_program
from random_programs.shrink import shrink

FAMILIES = (0, 2, 3, 4, 6, 8, 9, 11)  # NVRTC takes minutes over the adjoints of 1 and 5
PROGRAMS_PER_FAMILY = 3
FORWARD_MODE_SEEDS = (30, 90)  # in f64 and f32; each compiles several more kernels


def assert_right_unless_through_the_host(seed, verdict):
    program = make_program(seed)
    has_detour = any(getattr(step, "how", "") == "detour" for step in program.steps)
    is_refused = has_detour and verdict.kind == "refused" and "stop_gradient" in verdict.detail
    assert verdict.kind == "right" or is_refused, f"{verdict}\n{program}"


@pytest.mark.parametrize("family", FAMILIES)
def test_values_and_gradients_are_right_also_within_a_budget(device, family):
    for seed in range(family * FAMILY_SIZE, family * FAMILY_SIZE + PROGRAMS_PER_FAMILY):
        verdict = check(make_program(seed), device, ("gradient", "budget", "nesting"))
        assert_right_unless_through_the_host(seed, verdict)


@pytest.mark.parametrize("seed", FORWARD_MODE_SEEDS)
def test_tangents_and_hessian_products_are_right(device, seed):
    verdict = check(make_program(seed), device, ("tangent", "hessian"))
    assert verdict.kind == "right", f"{verdict}\n{make_program(seed)}"


def test_shrinking_keeps_only_what_fails():
    def fails(program):
        launched = [program.kernels[s.kernel] for s in program.steps if isinstance(s, Launch)]
        return "atomic_max" in str(launched)

    program = next(filter(fails, map(make_program, range(1000))))
    small = shrink(program, fails)
    assert fails(small)
    assert (len(small.steps), small.rows, small.clobber) == (1, 1, "")
    assert sum(map(len, small.kernels)) == 1
