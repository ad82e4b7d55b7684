"""A quick batch of the random programs; docs/testing.md says how to run more."""

import pytest

from random_programs.checks import CHECKS, check
from random_programs.programs import FAMILY_SIZE, Launch, make_program
from random_programs.shrink import shrink

FAMILIES = 6
PROGRAMS_PER_FAMILY = 3


@pytest.mark.parametrize("family", range(FAMILIES))
def test_values_and_derivatives_are_right(device, family):
    """Forward mode compiles kernels of its own, so only one program of a family takes it."""
    first = family * FAMILY_SIZE
    for seed in range(first, first + PROGRAMS_PER_FAMILY):
        names = CHECKS if seed == first else ("gradient", "budget")
        verdict = check(make_program(seed), device, names)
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
