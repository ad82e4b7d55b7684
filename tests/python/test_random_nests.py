"""Random nests of loops give the same with and without reordering.

ADJIT_TEST_NESTS=500 runs that many, from ADJIT_TEST_FIRST_NEST.
"""

import os
import random
import runpy

import numpy as np
import pytest

import adjit as wp

FIRST = int(os.environ.get("ADJIT_TEST_FIRST_NEST", "0"))
COUNT = int(os.environ.get("ADJIT_TEST_NESTS", "3"))
EXTENTS = (1, 3, 7, 8, 16, 19, 32, 37)
MOST_CELLS = 60000


class Nest:
    """Writes a kernel. Each array is indexed by some variables, and has their extents."""

    def __init__(self, seed):
        self.random = random.Random(seed)
        self.extents = {}
        self.arrays = {}  # by name, their shapes
        self.lines = []
        self.sums = 0
        self.axes = [self.variable("i", 400) for _ in range(self.random.choice((1, 1, 2, 2, 3)))]
        self.line(1, f"{', '.join(self.axes)} = wp.tid()")
        self.rows = self.variable("k", MOST_CELLS)
        value = self.reduce(1, self.axes, [])
        if self.random.random() < 0.5:
            value = f"{value} * {self.reduce(1, self.axes, [value])}"
        self.line(1, f"{self.cell('out', self.axes)} = {value}")

    def variable(self, prefix, room):
        name = f"{prefix}{len(self.extents)}"
        size = np.prod(list(self.extents.values()))
        self.extents[name] = self.random.choice([n for n in EXTENTS if n == 1 or n * size <= room])
        return name

    def line(self, depth, text):
        self.lines.append("    " * depth + text)

    def cell(self, prefix, variables):
        """An element of a new array, or of an input that fits."""
        shape = tuple(self.extents[name] + 1 for name in variables)
        fitting = [name for name, known in self.arrays.items() if known == shape and name[0] == "x"]
        name = fitting[0] if fitting and prefix == "x" else f"{prefix}{len(self.arrays)}"
        self.arrays[name] = shape
        shifted = [each + self.random.choice(("", "", "", " + 1")) for each in variables]
        return f"{name}[{', '.join(shifted)}]"

    def load(self, scope):
        chosen = {scope[-1], *self.random.sample(scope, min(len(scope), self.random.randint(0, 2)))}
        ordered = [name for name in scope if name in chosen]
        return self.cell("x", ordered[:: self.random.choice((1, 1, -1))])

    def term(self, scope, known):
        factors = [
            self.load(scope),
            self.load(scope),
            *self.random.sample(known, min(1, len(known))),
        ]
        form = self.random.choice(("{} * {}", "{} * {}", "({} - {})", "wp.sin({}) * {}"))
        return " * ".join([form.format(*factors), *factors[2:]])

    def reduce(self, depth, scope, known):
        """Writes a loop, and gives the variable that it reduces into."""
        pick = self.random
        self.sums += 1
        total = f"s{self.sums}"
        own = (
            self.rows
            if self.rows not in scope and pick.random() < 0.7
            else self.variable("k", MOST_CELLS)
        )
        inner = [*scope, own]
        limit = f"n_{own}" if pick.random() < 0.8 else f"wp.min(n_{own}, {scope[-1]} + 1)"
        self.line(depth, f"{total} = {self.load(scope)}")
        self.line(depth, f"for {own} in range({limit}):")
        depth += 1
        if depth < 3 and pick.random() < 0.3:
            known = [self.reduce(depth, inner, known)]
        if pick.random() < 0.25:
            self.line(
                depth, f"if {pick.choice((self.load(inner) + ' > -0.5', f'{own} != {scope[0]}'))}:"
            )
            depth += 1
        term = self.term(inner, known)
        kind = pick.random()
        if kind < 0.2:
            self.line(depth, f"{total} = wp.{pick.choice(('min', 'max'))}({total}, {term})")
        else:
            self.line(depth, f"{total} {pick.choice('+-')}= {term}")
        if kind > 0.8:
            shared = [name for name in inner if name == own or pick.random() < 0.4][-3:]
            self.line(depth, f"{self.cell('out', shared)} += {self.term(inner, known)}")
        elif kind > 0.6 and len(inner) <= 4:
            cell = self.cell("out", inner)
            first = cell.replace(f"{own} + 1", own).replace(f"{own}]", "0]")
            earlier = f" + wp.sin({first})" if pick.random() < 0.5 else ""
            self.line(depth, f"{cell} = {self.term(inner, known)}{earlier}")
        return total

    def source(self, scalar):
        arrays = [
            f"{name}: wp.array(dtype={scalar}, ndim={len(shape)})"
            for name, shape in self.arrays.items()
        ]
        parameters = ", ".join(arrays + [f"n_{name}: int" for name in self.extents])
        body = "\n".join(self.lines).replace("-0.5", f"{scalar}(-0.5)")
        return f"import adjit as wp\n\ndef nest({parameters}):\n{body}\n"


def results_of(nest, function, dtype, **options):
    rng = np.random.default_rng(0)
    arrays = {
        name: wp.array(rng.normal(size=shape), dtype=dtype, requires_grad=True)
        for name, shape in nest.arrays.items()
    }
    outputs = [each for name, each in arrays.items() if name.startswith("out")]
    dim = [nest.extents[axis] for axis in nest.axes]
    with wp.Tape() as tape:
        wp.launch(
            wp.kernel(function, module="unique", **options),
            dim,
            [*arrays.values(), *nest.extents.values()],
        )
    tape.backward(
        grads={each: wp.array(rng.normal(size=each.shape), dtype=dtype) for each in outputs}
    )
    return [each.numpy() for each in outputs] + [each.grad.numpy() for each in arrays.values()]


@pytest.mark.parametrize("seed", range(FIRST, FIRST + COUNT))
def test_reordering_changes_only_rounding(device, seed, tmp_path):
    nest = Nest(seed)
    dtype, tolerance = (wp.float32, 1e-3) if seed % 4 == 3 else (wp.float64, 1e-11)
    source = nest.source(f"wp.{dtype.__name__}")
    (tmp_path / "nest.py").write_text(source)
    function = runpy.run_path(str(tmp_path / "nest.py"))["nest"]
    plain = {"interpret": True} if device == "cpu" else {"reorder_loops": 0}
    expected = results_of(nest, function, dtype, **plain)
    actual = results_of(nest, function, dtype, reorder_loops=2, deterministic=int(seed % 3 == 2))
    for got, wanted in zip(actual, expected, strict=True):
        np.testing.assert_allclose(
            got, wanted, rtol=0, atol=tolerance * np.abs(wanted).max(), err_msg=source
        )
