"""Random programs: launches, transfers, graphs and host steps, and how to run them."""

import random
from dataclasses import dataclass
from functools import cache, lru_cache

import numpy as np

import adjit as wp
from random_programs.kernels import CELLS, COLUMNS, KernelMaker, render_kernels
from random_programs.large_kernels import LargeKernelMaker
from random_programs.tile_kernels import BLOCK, TileKernelMaker

# Compiling costs far more than running, so consecutive seeds share their kernels.
FAMILY_SIZE = 10
KERNELS_PER_FAMILY = 2
WITH_TILES = (6, 7)  # the last digits of such families
LARGE_FAMILIES = (11, 12, 15)  # of each 20

BUFFERS = 4  # the last has no gradient of its own
BUFFER_COLUMNS = COLUMNS + 2
COLUMN_VIEWS = (slice(0, 4), slice(1, 5), slice(2, 6), slice(4, 0, -1))
ROW_COUNTS = (1, 3, 7, 17, 19, 33, 37, 70)
DEEPEST_BLOCK = 2
MOST_PACKED = 256  # by one thread, in a whole program
DTYPES = {"f32": (wp.float32, np.float32), "f64": (wp.float64, np.float64)}

FIXED_KERNELS = """kernel weigh(x: T[], weights: T[], total: T[]) {
    let i = tid()
    total[0] += x[i] * (weights[i] + 0.25 * x[i])
}

kernel bend(x: T[,], y: T[,]) {
    let i, j = tid()
    y[i, j] = x[i, j] / (1.0 + x[i, j] * x[i, j])
}

kernel bend_slope(x: T[,], given: T[,], made: T[,]) {
    let i, j = tid()
    let square = x[i, j] * x[i, j]
    made[i, j] = given[i, j] * (1.0 - square) / ((1.0 + square) * (1.0 + square))
}

kernel count_down(left: i32[]) { left[0] -= 1 }"""


@dataclass(frozen=True)
class Launch:
    """`a`, `out` and `other` are each (buffer, columns)."""

    kernel: int
    a: tuple
    out: tuple
    other: tuple
    n: int
    aliased: bool = False  # `other` is made over its memory, and not as a view


@dataclass(frozen=True)
class Overwrite:
    """`how` is "copy" (from `source`), "fill", "upload", or a custom op: "host" or "capturable"."""

    how: str
    target: tuple
    source: tuple


@dataclass(frozen=True)
class Read:
    """`how` is "look", "element" (the next launch takes it) or "detour" (NumPy writes it back)."""

    how: str
    source: tuple


@dataclass(frozen=True)
class Block:
    """`how` is "graph", "if" or "while", and `count` its launches, condition or trips."""

    how: str
    count: int
    steps: tuple


@dataclass(frozen=True)
class Program:
    seed: int
    scalar: str
    kernels: tuple
    steps: tuple
    rows: int
    clobber: str  # what overwrites the buffers between the recording and backward

    def __str__(self):
        steps = "".join(f"  {step}\n" for step in self.steps)
        facts = f"seed {self.seed}: {self.rows} threads, then {self.clobber or 'nothing'}"
        return f"{facts}\n{steps}{render_kernels(self.kernels, self.scalar)}"


def make_step(rng, views, depth=0):
    first, second, third = ((buffer, rng.choice(views)) for buffer in rng.sample(range(BUFFERS), 3))
    chance = rng.random()
    if chance < 0.18 and depth < DEEPEST_BLOCK:
        steps = tuple(make_step(rng, views, depth + 1) for _ in range(rng.randint(1, 2)))
        return Block(rng.choice(["graph", "if", "while"]), rng.choice([0, 1, 1, 2]), steps)
    if chance < 0.26 and not depth:
        return Read(rng.choice(["look"] * 6 + ["element", "detour"]), first)
    if rng.random() < 0.3:
        second = (first[0], second[1])
    if chance > 0.88:
        return Overwrite(rng.choice(["host", "capturable"]), first, second)
    if chance > 0.68:
        return Overwrite(rng.choice(["copy", "copy", "fill", "upload"]), first, second)
    kernel = rng.randrange(KERNELS_PER_FAMILY)
    return Launch(kernel, first, second, third, rng.randrange(7), rng.random() < 0.2)


def all_steps(steps):
    for step in steps:
        yield step
        yield from all_steps(getattr(step, "steps", ()))


def make_program(seed, family_size=FAMILY_SIZE):
    family = random.Random(f"family {seed // family_size}")
    scalar = family.choice(["f32", "f64"])
    make_kernel = KernelMaker(family, exact=scalar == "f32").block
    if seed // family_size % 10 in WITH_TILES:
        make_kernel = TileKernelMaker(family, exact=scalar == "f32").kernel
    if seed // family_size % 20 in LARGE_FAMILIES:
        make_kernel = LargeKernelMaker(family, exact=scalar == "f32").kernel
    kernels = tuple(make_kernel() for _ in range(KERNELS_PER_FAMILY))
    views = family.choice([COLUMN_VIEWS[:3], COLUMN_VIEWS[:3], COLUMN_VIEWS[3:], COLUMN_VIEWS[2:]])

    rng = random.Random(f"program {seed}")
    steps = tuple(make_step(rng, views) for _ in range(rng.randint(2, 5)))
    clobber = rng.choice(["", "fill", "upload", "numpy"])
    return Program(seed, scalar, kernels, steps, rng.choice(ROW_COUNTS), clobber)


@lru_cache(maxsize=8)
def load_kernels(blocks, scalar, interpret):
    module = wp.Module("random", render_kernels(blocks, scalar))
    if "tile" in str(blocks):
        module.options["block_dim"] = BLOCK
    module.options.update({"interpret": interpret})
    return [module.get_kernel(f"k{number}") for number in range(len(blocks))]


@cache
def load_fixed(interpret):
    module = wp.Module("fixed", FIXED_KERNELS)
    module.options.update({"interpret": interpret})
    return module


def input_shapes(program):
    """Of the buffers with gradients, `peaks`, `sums` and the parameter."""
    return [(program.rows, BUFFER_COLUMNS)] * (BUFFERS - 1) + [(CELLS,), (CELLS,), ()]


def on_host(arrays):
    return [array.numpy().astype(np.float64) for array in arrays]


def as_outputs(arrays):
    """The order within the last, `packed`, is the threads', so only its sum is an output."""
    *ordered, packed = on_host(arrays)
    return [*ordered, packed.sum()]


class Run:
    """A program's arrays on one device, starting from `inputs`."""

    def __init__(self, program, inputs, scalar, device, interpret):
        self.program = program
        self.device = device
        self.kernels = load_kernels(program.kernels, scalar, interpret)
        self.fixed = load_fixed(interpret)
        self.in_body = False
        self.elements = []
        self.dtype, self.numpy_dtype = DTYPES[scalar]
        self.arrays = [self.upload(values, requires_grad=True) for values in inputs[:-1]]
        self.parameter = wp.Parameter(float(inputs[-1]))
        *self.buffers, self.peaks, self.sums = self.arrays
        self.buffers.append(self.upload(np.full(inputs[0].shape, 0.25)))
        self.packed = self.upload(np.zeros(program.rows * MOST_PACKED), requires_grad=True)
        self.counts = wp.zeros(program.rows, dtype=int, device=device)
        self.cursor = wp.zeros(1, dtype=int, device=device)

    def upload(self, values, requires_grad=False):
        values = np.asarray(values, self.numpy_dtype)
        return wp.array(values, dtype=self.dtype, device=self.device, requires_grad=requires_grad)

    def view(self, choice):
        buffer, columns = choice
        return self.buffers[buffer][:, columns]

    def launch_fixed(self, name, *args):
        wp.launch(self.fixed.get_kernel(name), args[0].shape, list(args), device=self.device)

    def launch(self, step):
        a, out, other = (self.view(choice) for choice in (step.a, step.out, step.other))
        if step.aliased:
            place = {"ptr": other.ptr, "shape": other.shape, "strides": other.strides}
            other = wp.array(dtype=self.dtype, device=self.device, **place)
        shared = [self.sums, self.peaks, self.packed, self.counts, self.cursor]
        # A body of a captured if or while takes no Parameter.
        scale = 0.375 if self.in_body else self.elements.pop() if self.elements else self.parameter
        args = [a, out, other, *shared, step.n, scale]
        wp.launch(self.kernels[step.kernel], self.program.rows, args, device=self.device)

    def bend(self, capturable):
        return wp.CustomOp(
            lambda inputs, outputs: self.launch_fixed("bend", *inputs, *outputs),
            vjp=lambda x, _, made, given: self.launch_fixed("bend_slope", *x, *given, *made),
            jvp=lambda x, _, given, made: self.launch_fixed("bend_slope", *x, *given, *made),
            capturable=capturable,
        )

    def read(self, how, source):
        if how == "look":
            source.numpy().sum()
        elif how == "element":
            self.elements.append(source[0, 0])
        else:
            source.assign(source.numpy() * 0.5)

    def run_block(self, block):
        if block.how == "graph" and wp.get_device(self.device).is_capturing:
            for _ in range(max(block.count, 1)):
                self.run_steps(block.steps, in_body=True)
        elif block.how == "graph":
            with wp.ScopedCapture() as capture:
                self.run_steps(block.steps, in_body=True)
            for _ in range(max(block.count, 1)):
                wp.capture_launch(capture.graph)
        else:
            left = wp.full(1, block.count, device=self.device)

            def body():
                self.run_steps(block.steps, in_body=True)
                self.launch_fixed("count_down", left)

            (wp.capture_if if block.how == "if" else wp.capture_while)(left, body)

    def run_steps(self, steps, in_body=False):
        outer, self.in_body = self.in_body, in_body
        for step in steps:
            if isinstance(step, Launch):
                self.launch(step)
            elif isinstance(step, Block):
                self.run_block(step)
            elif isinstance(step, Read):
                self.read(step.how, self.view(step.source))
            else:
                self.overwrite(step.how, self.view(step.target), self.view(step.source))
        self.in_body = outer

    def overwrite(self, how, target, source=None):
        if how == "copy":
            wp.copy(target, source)
        elif how in ("host", "capturable"):
            self.bend(how == "capturable")([source], [target], saved=[source])
        elif how == "fill":
            target.fill_(0.125)
        elif how == "numpy" and self.device == "cpu":
            target.numpy()[...] = 0.75
        else:
            target.assign(np.full(target.shape, -0.375, self.numpy_dtype))

    def execute(self):
        """The output arrays."""
        self.run_steps(self.program.steps)
        return [*self.arrays, self.packed]

    def clobber(self, how):
        for buffer in self.buffers if how else []:
            self.overwrite(how, buffer)

    def seeds(self, weights):
        return [self.upload(w) for w in (*weights[:-1], np.full(self.packed.shape, weights[-1]))]

    def forward(self):
        return as_outputs(self.execute())

    def differentiate(self, weights, tape=None):
        """The outputs, and the gradient of their weighted sum by the inputs."""
        with tape or wp.Tape() as tape:
            outputs = self.forward()
        self.clobber(self.program.clobber)
        seeded = zip([*self.arrays, self.packed], self.seeds(weights), strict=True)
        tape.backward(grads=dict(seeded))
        gradients = on_host(array.grad for array in self.arrays)
        return outputs, [*gradients, np.float64(self.parameter.grad)]

    def differentiate_nested(self, weights, nesting):
        """The same gradient, with the tape in a graph, around one, or replayed."""
        seeded = dict(zip([*self.arrays, self.packed], self.seeds(weights), strict=True))
        if nesting == "tape in graph":
            with wp.ScopedCapture() as capture:
                with wp.Tape() as tape:
                    self.execute()
                tape.backward(grads=seeded)
            wp.capture_launch(capture.graph)
        else:
            state = [*self.buffers, self.peaks, self.sums, self.packed, self.counts, self.cursor]
            first_state = [array.numpy().copy() for array in state]
            with wp.ScopedCapture() as capture:
                self.execute()
            if nesting == "graph in graph on tape":
                inner = capture.graph
                with wp.ScopedCapture() as capture:
                    wp.capture_launch(inner)
            with wp.Tape() as tape:
                wp.capture_launch(capture.graph)
            if nesting == "graph on replayed tape":
                for array, values in zip(state, first_state, strict=True):
                    array.assign(values)
                tape.replay()
            tape.backward(grads=seeded)
        return [*on_host(array.grad for array in self.arrays), np.float64(self.parameter.grad)]

    def push_nested(self, direction, nesting):
        """The same tangents, with forward mode in a graph or around one, or beside others."""
        tangents = [self.upload(part) for part in direction[:-1]]
        if nesting == "among directions":
            others = [self.upload(np.flip(part).copy()) for part in direction[:-1]]
            moves = [others, tangents, [None] * len(tangents)]
            _, results = wp.autograd.jvps(lambda *_: self.execute(), self.arrays, moves)
            return as_outputs(results[1])
        with wp.ScopedCapture() as capture:
            if nesting == "jvp in graph":
                _, results = wp.autograd.jvp(lambda *_: self.execute(), self.arrays, tangents)
            else:
                outputs = self.execute()

        def launch(*_):
            wp.capture_launch(capture.graph)
            return outputs

        if nesting == "jvp in graph":
            wp.capture_launch(capture.graph)
            return as_outputs(results)
        return as_outputs(wp.autograd.jvp(launch, self.arrays, tangents)[1])

    def push(self, direction):
        """The outputs, and their tangents as the input arrays move in that direction."""
        tangents = [self.upload(part) for part in direction[:-1]]
        results = wp.autograd.jvp(lambda *_: self.execute(), self.arrays, tangents)
        return [as_outputs(arrays) for arrays in results]

    def loss(self, weights):
        """One number, which is not linear in the outputs."""
        total = self.upload([0.0], requires_grad=True)
        for array, seed in zip(self.execute(), self.seeds(weights), strict=True):
            self.launch_fixed("weigh", array.flatten(), seed.flatten(), total)
        self.clobber(self.program.clobber.replace("numpy", "upload"))
        return total

    def loss_gradient(self, weights):
        with wp.Tape() as tape:
            total = self.loss(weights)
        tape.backward(total)
        return on_host(array.grad for array in self.arrays)

    def hessian_product(self, weights, direction):
        vectors = [self.upload(part) for part in direction[:-1]]
        return on_host(wp.autograd.hvp(lambda *_: self.loss(weights), self.arrays, vectors))
