"""Random kernels, as trees of statements in kernel IR.

None has a race. A thread reads and writes only its own row of `a`, `out` and `counts`, and may
read any row of `other`, which the launch does not write. All else is reached through atomics.
Every variable is declared up front, so that any statement can be removed.
"""

from dataclasses import dataclass

COLUMNS = 4
CELLS = 5  # of `sums` and `peaks`
LARGE = 96  # cells of `big`
ROWS = 13  # of `wide`
DEEPEST = 3

PRELUDE = """
func squash(x) { return x / sqrt(1.0 + x * x) }

func pieces(x, y) {
    if x < -0.37 { return 0.5 * x * y }
    for k in 0..3 {
        if x < 0.21 * typeof(x)(k) + 0.113 { return y - x * x }
    }
    return squash(x + y)
}

func stir(p, x, table, row, column) {
    let m = 0.3 * outer(p, vector(x, table[row, column], p.z)) + identity(3, typeof(x))
    let turned = inverse(m * transpose(m) + identity(3, typeof(x))) * p + 0.3 * cross(p, m[0])
    return vector(pieces(turned.y, x), squash(turned.z), squash(turned.x + 0.2))
}
"""

HEADER = """kernel {name}(a: {T}[,], out: {T}[,], other: {T}[,], sums: {T}[], peaks: {T}[],
        packed: {T}[], counts: i32[], cursor: i32[], n: i32, s: {T}) {{
    let i = tid()
    var v0 = a[i, 0]
    var v1 = other[i, 1]
    var v2 = s
    var p = vec<3, {T}>(v1, 0.3, v0)
    var w = zeros(4, {T})
    var big = zeros({LARGE}, {T})
    var wide: mat<{ROWS}, {ROWS}, {T}>
    var m = i % 3
"""

FOOTER = """    out[i, 3] = squash(v0 + 0.5 * v1 - 0.3 * v2 + p.x * p.y + w[m])
}
"""


@dataclass(frozen=True)
class Statement:
    """`text` has a %s for each of `bodies`."""

    text: str
    bodies: tuple = ()


def render_block(block):
    lines = []
    for statement in block:
        bodies = tuple(f"\n{render_block(body)}" for body in statement.bodies)
        parts = statement.text.split("%s")
        text = "".join(part + body for part, body in zip(parts, (*bodies, ""), strict=True))
        lines += text.splitlines()
    return "".join(f"    {line}\n" for line in lines)


def render_kernels(blocks, scalar):
    kernels = (
        HEADER.format(name=f"k{number}", T=scalar, LARGE=LARGE, ROWS=ROWS)
        + render_block(block)
        + FOOTER
        for number, block in enumerate(blocks)
    )
    return PRELUDE + "\n".join(kernels)


class KernelMaker:
    """With `exact`, uses only operations that give the same bits on every device."""

    def __init__(self, rng, exact):
        self.rng = rng
        self.exact = exact
        self.counters = []  # of the loops around the next statement
        self.names = 0

    def pick(self, *options):
        """One of the options; a function is called for its value."""
        option = self.rng.choice(options)
        return option() if callable(option) else option

    def constant(self):
        return f"{self.rng.uniform(-0.9, 0.9):.4f}"

    def whole(self):
        """An integer that is never negative."""
        term = self.pick("i", "m", "n", "1", *self.counters, *self.counters)
        return self.pick(term, lambda: f"({term} + {self.pick('i', 'm', '2', *self.counters)})")

    def index(self, extent):
        return self.pick(
            lambda: str(self.rng.randrange(-extent, extent)),
            lambda: str(self.rng.randrange(extent)),
            lambda: f"{self.whole()} % {extent}",
        )

    def variable(self):
        return self.pick(
            "v0", "v1", "v2", "v0", "v1", "p.y", f"p[{self.index(3)}]", f"w[{self.index(4)}]"
        )

    def cell(self):
        return f"{self.pick('a', 'out')}[i, {self.index(COLUMNS)}]"

    def leaf(self):
        row = self.pick("i", lambda: f"(i + {self.whole()}) % other.shape[0]")
        foreign = f"other[{row}, {self.index(COLUMNS)}]"
        return self.pick(self.variable, self.variable, self.cell, foreign, "s")

    def value(self, depth=2):
        if depth == 0:
            return self.leaf()
        x, y = self.value(depth - 1), self.value(self.rng.randrange(depth))
        forms = [
            f"({x} + {y})",
            f"({x} - {self.constant()} * {y})",
            f"({x} * {y})",
            f"({x} / (1.5 + ({y}) ** 2))",
            f"{self.pick('min', 'max')}({x}, {y} + {self.constant()})",
            f"abs({x} + {self.constant()})",
            f"where({x} > 0.071, sqrt({x}), {y})",
            f"({x} if {self.condition(0)} else {y})",
            f"pieces({x}, {y})",
            f"dot(p, p * {x})",
        ]
        if not self.exact:
            forms += [
                f"{self.pick('sin', 'cos', 'tanh', 'atan', 'erf')}({x})",
                f"exp(squash({x}))",
                f"log(1.0 + ({x}) ** 2)",
                f"pow(2.0 + squash({x}), squash({y}))",
            ]
        return self.pick(*forms)

    def condition(self, depth=1):
        if depth and self.rng.random() < 0.25:
            return f"({self.condition(0)} {self.pick('and', 'or')} {self.condition(0)})"
        return self.pick(
            lambda: f"{self.leaf()} {self.pick('<', '>')} {self.constant()}",
            lambda: f"{self.whole()} % 3 {self.pick('==', '!=')} 1",
        )

    def simple(self):
        value = f"squash({self.value()})"
        forms = [
            f"{self.variable()} = {value}",
            f"{self.variable()} = {value}",
            f"{self.variable()} += 0.1 * {value}",
            f"{self.cell()} = {value}",
            f"{self.cell()} {self.pick('+=', '-=')} 0.1 * {value}",
            f"{self.cell()} *= 0.9 + 0.1 * {value}",
            f"atomic_add(sums, {self.index(CELLS)}, {value})",
            f"atomic_max(peaks, {self.index(CELLS)}, {value})",
            "m = atomic_add(counts, i, 1) % 3",
            "v0, v1 = v1, v0",
        ]
        if not self.counters:
            forms.append(f"packed[atomic_add(cursor, 0, 1)] = {value}")
        return Statement(self.pick(*forms))

    def jump(self):
        word = self.pick("return", *(["break", "continue"] * 3 if self.counters else []))
        return Statement(f"if {self.condition()} {{ {word} }}")

    def branch(self, depth):
        condition = self.condition()
        if self.rng.random() < 0.5:
            return Statement(f"if {condition} {{%s}}", (self.block(depth),))
        return Statement(
            f"if {condition} {{%s}} else {{%s}}", (self.block(depth), self.block(depth))
        )

    def recurrence(self, counter):
        """A step that depends on the one before and on its number, so that their order matters."""
        state = self.pick("v0", "v1", "v2", "w[m]")
        drive = f"other[i, {counter} % {COLUMNS}]"
        return Statement(f"{state} = squash({state} * (1.0 + 0.5 * {self.leaf()}) + 0.2 * {drive})")

    def loop(self, depth):
        self.names += 1
        j = f"j{self.names}"
        limit = self.pick(
            "3", "n", f"{self.whole()} % 5", *([] if self.counters else ["17", "14 * n"])
        )
        text = self.pick(
            f"for {j} in 0..{limit} {{%s}}",
            f"for {j} in 0..{limit} {{%s}}",
            f"for {j} in range({limit}, 0, -2) {{%s}}",
            f"var {j} = 0\nwhile {j} < {limit} and {self.leaf()} < 0.93 {{\n    {j} += 1%s}}",
        )
        self.counters.append(j)
        body = self.block(depth)
        if self.rng.random() < 0.6:
            body = (self.recurrence(j), *body)
        self.counters.pop()
        return Statement(text, (body,))

    def statement(self, depth):
        chance = self.rng.random()
        if depth < DEEPEST and chance < 0.18:
            return self.branch(depth + 1)
        if depth < DEEPEST and chance < 0.38:
            return self.loop(depth + 1)
        return self.jump() if chance > 0.9 else self.simple()

    def block(self, depth=0):
        count = self.rng.randint(1, 3) if depth else self.rng.randint(2, 5)
        return tuple(self.statement(depth) for _ in range(count))
