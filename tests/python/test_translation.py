"""Python's syntax in kernels. Where Python can run the same function, it is the reference."""

import enum
import importlib.util
import linecache
import math
import runpy
import subprocess
import sys
from typing import Any

import numpy as np
import pytest
from numpy.testing import assert_allclose

import adjit as wp

LIMIT = wp.constant(4)
UP = wp.vec3(0, 1, 0)


class Mode(enum.IntEnum):
    SLOW = 1
    FAST = 5


@wp.struct
class Complex:
    re: float
    im: float


@wp.func
def mul(a: Complex, b: Complex):
    return Complex(a.re * b.re - a.im * b.im, a.re * b.im + a.im * b.re)


@wp.func
def divide(a: int, b: int = 3) -> tuple[int, int]:
    return a // b, a - a // b * b


@wp.func
def describe(x: int):
    return 1


@wp.func
def describe(x: wp.vec3):  # noqa: F811
    return 2


@wp.func
def describe(x: Any):  # noqa: F811
    return 3


@wp.func
def control_flow(n: int):
    total = 0
    for i in range(n, -3, -2):
        if i == 2:
            continue
        elif 5 < i <= 7 and not n > 10:
            total += 100
        else:
            total -= i
    steps = spare = 0
    while True:
        steps += 1
        if steps > LIMIT or steps * steps > n:
            break
    for j in reversed(range(3)):
        spare = spare * 4 + j
    steps, spare = spare, steps
    quotient, rest = divide(b=4, a=n - 7)
    total += (quotient if rest else -1) << 3 | 1
    return total + 1000 * spare + steps - (n - (2 - n)) * -2 + divide(n)[0]


@wp.func
def three_zeros() -> wp.fixedarray(shape=3, dtype=int):
    return wp.zeros(shape=3, dtype=int)


@wp.func
def store(place: wp.ref[int], value: int):
    place = value  # noqa: F841


def run(kernel, size=1, dtype=float, dim=1):
    out = wp.zeros(size, dtype)
    wp.launch(kernel, dim, [out])
    return out.list()


def test_control_flow_and_operators_match_python(device):
    @wp.kernel
    def each(out: wp.array[int]):
        """A docstring is no statement."""
        out[wp.tid()] = control_flow(wp.tid())

    assert run(each, 20, int, dim=20) == [control_flow(n) for n in range(20)]


def test_values_types_and_names(device):
    sizes = (3, 7)

    @wp.kernel
    def values(out: wp.array[wp.float64]):
        # Each of these names is a keyword, a type or a builtin in kernel IR.
        let, vec, f32, inf, größe = 1.0, wp.vec3(1.0, 2.0, 3.0), 2.0, 3.0, 4.0
        length = wp.length_sq(vec)
        out[0] = wp.float64(let + f32 + inf + größe + length + wp.vec3(0.5)[0])
        out[1] = wp.pi * wp.float64(2)
        tenth: wp.float64 = 0.1
        out[2] = tenth
        out[3] = wp.float64(wp.dot(UP, vec) + UP.y + float(sizes[1] + Mode.FAST))
        out[4] = wp.float64(100 * describe(1) + 10 * describe(vec) + describe(0.5))
        square = Complex(1.0, 2.0) * Complex(re=1.0, im=2.0)
        out[5] = wp.float64(square.re * 10.0 + square.im)
        out[6] = wp.float64(type(let)(len(vec)) + max(*vec[:2]) + abs(-2.0))
        local = three_zeros()
        store(local[len(out) - 8], 6)
        out[7] = wp.float64(local[1])
        out[len(out) - 1] = -math.inf

    expected = [24.5, 2 * math.pi, 0.1, 15, 123, -26, 7, 6, -math.inf]
    assert run(values, 9, wp.float64) == expected
    assert (describe(1), describe(UP), describe(0.5)) == (1, 2, 3)


def test_static_runs_in_python(device):
    steps = {"double": wp.func(twice), "negate": wp.func(minus)}
    order = ["double", "negate", "double"]

    @wp.kernel
    def pipeline(out: wp.array[float]):
        x = wp.static(math.sqrt(9))
        for k in range(wp.static(len(order))):
            x = wp.static(steps[order[k]])(x)
        out[0] = x
        if wp.static("halve" in steps):
            out[0] = never_defined  # noqa: F821
        for k in range(5):
            if k == 1:
                continue
            if out[1] > 100.0:
                break
            out[1] += wp.static(10.0**k)
        if wp.static(len(wp.vec3(x)) == 3):
            out[2] = 1.0

    assert run(pipeline, 3) == [-12, 101, 1]


def twice(x: float):
    return 2.0 * x


def minus(x: float):
    return -x


def test_static_is_fixed_at_definition_and_a_capture_follows_its_variable(device):
    value = 1.0

    @wp.kernel
    def both(out: wp.array[float]):
        out[0] = wp.static(value)
        out[1] = value

    value = 2.0
    assert run(both, 2) == [1, 2]
    value = 3.0
    assert run(both, 2) == [1, 3]


def test_a_capture_that_changes_in_place_makes_a_new_kernel(device):
    items, named, vector, number = [1.0], {"k": 2.0}, wp.vec3(3.0), Complex()

    @wp.kernel
    def read_all(out: wp.array[float]):
        copy = number
        out[0] = items[0] + named["k"] + vector[0] + copy.re

    assert run(read_all) == [6]
    items[0] = 11.0
    assert run(read_all) == [16]
    named["k"] = 12.0
    assert run(read_all) == [26]
    vector[0] = 13.0
    assert run(read_all) == [36]
    number.re = 10.0
    assert run(read_all) == [46]


def test_kernels_in_classes_and_awkward_layouts(device):
    class Solver:
        rate = 0.5

        # fmt: off
        @staticmethod
        @wp.kernel(
            module="unique",
        )
        def step(
            out: wp.array[float],
        ):
            """Text
at the margin."""
        # A comment at the margin.
            out[0] = (Solver.rate
+ 1.0); out[1] = \
                2.0  # noqa: E702
        # fmt: on

    assert run(Solver.step, 2) == [1.5, 2]


POSTPONED = """\
from __future__ import annotations
import adjit as wp

def make(real):
    @wp.struct
    class Pair:
        a: real
        b: real

    @wp.kernel
    def fill(out: wp.array[real]) -> None:
        out[0] = Pair(0.1, 0.2).b

    return fill
"""


def test_postponed_annotations_and_a_file_that_changes_after_import(device, tmp_path):
    path = tmp_path / 'a "quoted" name.py'
    path.write_bytes(POSTPONED.replace("\n", "\r\n").encode())
    spec = importlib.util.spec_from_file_location("postponed", path)
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    kernel = module.make(wp.float64)
    path.write_text("")
    linecache.checkcache()
    assert run(kernel, dtype=wp.float64) == [0.2]


def test_a_notebook_cell(device, monkeypatch):
    """IPython registers each cell's text with linecache, under a name that is no file."""
    name = "<ipython-input-1>"
    monkeypatch.setitem(linecache.cache, name, (0, None, POSTPONED.splitlines(True), name))
    cell = {"__name__": "__main__"}
    exec(compile(POSTPONED, name, "exec"), cell)
    assert run(cell["make"](wp.float64), dtype=wp.float64) == [0.2]


def test_a_factorys_type_annotates_a_variable(device):
    def make(real):
        @wp.kernel
        def fill(out: wp.array[wp.float64]):
            tenth: real = 0.1
            out[0] = wp.float64(tenth)

        return fill

    assert run(make(wp.float64), dtype=wp.float64) == [0.1]
    assert run(make(wp.float16), dtype=wp.float64) == [float(np.float16(0.1))]


def test_a_comprehensions_variable_hides_no_global(device):
    @wp.kernel
    def total(out: wp.array[float]):
        out[0] = float(wp.static(sum([LIMIT - 1 for LIMIT in (2, 3)])) * LIMIT)

    assert run(total) == [12]


ALIASES = """
import adjit as wp

type Real = wp.float64
type Row[T] = wp.array[T]
type Point = wp.types.vector(2, Real)

@wp.struct
class Holder:
    point: Point

@wp.func
def twice[T](x: T) -> T:
    return x + x

@wp.kernel
def fill(out: Row[Real]):
    type Local = wp.float64
    tenth: Real = 0.1
    holder = Holder()
    holder.point[1] = twice(tenth)
    table = wp.zeros(2, dtype=Real)
    out[0] = holder.point[1] + table[1] + Local(1.0)

out = wp.zeros(1, dtype=Real)
wp.launch(fill, 1, [out])
print(out.numpy()[0])
"""


@pytest.mark.skipif(sys.version_info < (3, 12), reason="`type` came with Python 3.12")
def test_type_aliases(device, tmp_path, capsys):
    path = tmp_path / "aliases.py"
    path.write_text(ALIASES)
    runpy.run_path(str(path))
    assert capsys.readouterr().out == "1.2\n"


@pytest.mark.skipif(sys.version_info < (3, 14), reason="earlier Pythons keep no such source")
@pytest.mark.parametrize("at_prompt", [False, True])
def test_kernels_at_the_prompt_and_in_a_command(at_prompt):
    arguments = ["-i"] if at_prompt else ["-c", ALIASES]
    done = subprocess.run(
        [sys.executable, *arguments], input=ALIASES, capture_output=True, text=True
    )
    assert done.stdout == "1.2\n", done.stderr


def test_a_matrix_of_vectors_must_say_rows_or_columns(device):
    @wp.kernel(module="unique")
    def corner(out: wp.array[float]):
        out[0] = wp.mat22(wp.vec2(1.0, 2.0), wp.vec2(3.0, 4.0))[0, 1]

    with pytest.raises(wp.SourceError, match=r"matrix_from_rows\(\) or matrix_from_cols"):
        run(corner)


def test_a_local_array_keeps_its_values_from_an_earlier_trip(device):
    @wp.kernel
    def scale(x: wp.array[float], out: wp.array[float]):
        for trip in range(len(out)):
            if trip % 2 == 0:
                table = wp.zeros(2, dtype=float)
                table[1] += x[trip]
            table[1] *= x[trip]
            out[trip] = table[1]

    x = wp.array([2.0, 3.0, 5.0], dtype=float, requires_grad=True)
    out = wp.zeros_like(x)
    with wp.Tape() as tape:
        wp.launch(scale, 1, [x, out])
    assert out.list() == [4, 12, 25]
    tape.backward(grads={out: wp.ones(3)})
    assert x.grad.list() == [4 + 12, 4, 10]


def test_printing(device, capfd):
    @wp.kernel
    def report(out: wp.array[float]):
        wp.printf('"%d"\t\\ é\n', 7)
        print("text")

    run(report)
    wp.synchronize()
    assert capfd.readouterr().out == '"7"\t\\ é\ntext\n'


def test_a_long_sum_translates(device):
    source = f"def total(out: wp.array[float]):\n    out[0] = {' + '.join(['out[1]'] * 400)}\n"
    linecache.cache["<sum>"] = (0, None, source.splitlines(True), "<sum>")
    names = {"wp": wp}
    exec(compile(source, "<sum>", "exec"), names)
    out = wp.ones(2)
    wp.launch(wp.kernel(names["total"]), 1, [out])
    assert_allclose(out.numpy(), [400, 1])


def kernel_from(body):
    source = f"def broken(x: wp.array[float], n: int):\n    i = wp.tid()\n    {body}\n"
    linecache.cache["model.py"] = (0, None, source.splitlines(True), "model.py")
    names = {"wp": wp, "np": np, "math": math, "twice": twice, "UP": UP, "TABLE": np.ones(3)}
    exec(compile(source, "model.py", "exec"), names)
    return wp.kernel(names["broken"])


@pytest.mark.parametrize(
    ("body", "culprit", "advice"),
    [
        ("x[i] = x[i] + n", "+ n", "i32"),
        ("x[i] = wp.dot(x[i], n)", "wp.dot", "dot"),
        ("x[i] = wp.vec2().z", "z", "z"),
        ("x[i] = wp.sine(1.0)", "wp.sine", "did you mean 'sin"),
        ("x[i] = UPP.x", "UPP", "did you mean 'UP'"),
        ("x[i] = math.gamma(1.0)", "math", "Python function 'gamma'"),
        ("x[i] = np.sqrt(x[i])", "np", "adjit.sqrt"),
        ("x[i] = twice(1.0)", "twice", "@func"),
        ("x[i] = TABLE[i]", "TABLE", "as an argument"),
        ("UP[0] = 1.0", "UP", "constant"),
        ("é = [1.0, 2.0]", "[1.0", "vec3"),
        ("v = [k for k in range(3)]", "[k", "`for` loop"),
        ("print(f'{i}')", "f'", "printf"),
        ("f = lambda: 1", "lambda", "@func"),
        ("x[i] = None", "None", "no None"),
        ("if i in (1, 2): pass", "i in", "compare with each"),
        ("raise ValueError", "raise", "assert"),
        ("import os", "import", "outside"),
        ("for a, b in x: pass", "a, b", "range"),
        ("x[i] = wp.static(1 / 0)", "1 / 0", "ZeroDivisionError"),
    ],
)
def test_mistakes_show_the_python_line(body, culprit, advice):
    with pytest.raises(wp.SourceError) as raised:
        wp.launch(kernel_from(body), 1, [wp.zeros(1), 1])
    heading, *rest = str(raised.value).splitlines()
    assert heading.startswith("model.py:3:")
    assert advice in heading
    shown = next(number for number, line in enumerate(rest) if line.endswith(body))
    assert rest[shown][rest[shown + 1].index("^") :].startswith(culprit)


def test_faults_show_the_python_line(device):
    with pytest.raises(wp.KernelFault) as raised:
        wp.launch(kernel_from("x[i + n] = 1.0"), 2, [wp.zeros(7), 6])
        wp.synchronize()
    for part in ("broken", "model.py:3", "x[i + n] = 1.0", "7"):
        assert part in str(raised.value)


def test_definitions_that_cannot_work_say_why():
    def takes_a_list(x: list):
        pass

    with pytest.raises(wp.SourceError, match=r"parameter 'x' of takes_a_list.*not a type"):
        wp.kernel(takes_a_list)
    names = {}
    exec("def hidden(): pass", names)
    with pytest.raises(wp.SourceError, match="cannot find the source of hidden"):
        wp.launch(wp.kernel(names["hidden"]), 1)


def test_load_module_finds_mistakes_without_a_launch():
    @wp.kernel(module="unique")
    def wrong(x: wp.array[float]):
        x[0] = wp.vec3()

    with pytest.raises(wp.SourceError, match=r"x\[0\] = wp.vec3\(\)"):
        wp.load_module(wrong.module)


def test_literal_choices_many_operands_and_unused_results(device):
    @wp.kernel
    def scale(x: wp.array[wp.float64]):
        i = wp.tid()
        x[i] + 1.0
        x[i] = max(x[i], -1.0, 0.5) * (0.1 if i > 0 else 0.2)

    x = wp.array([1.0, -3.0], dtype=wp.float64, device=device)
    wp.launch(scale, 2, [x], device=device)
    assert x.numpy().tolist() == [0.2, 0.05]
