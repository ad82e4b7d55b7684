"""Random programs: launches, copies and fills over a few buffers, and how to run them."""

import random
from dataclasses import dataclass
from functools import cache, lru_cache

import numpy as np

import adjit as wp
from random_programs.kernels import CELLS, COLUMNS, KernelMaker, render_kernels

# Compiling costs far more than running, so consecutive seeds share their kernels.
FAMILY_SIZE = 10
KERNELS_PER_FAMILY = 2

BUFFERS = 4  # the last has no gradient of its own
BUFFER_COLUMNS = COLUMNS + 2
COLUMN_VIEWS = (slice(0, 4), slice(1, 5), slice(2, 6), slice(4, 0, -1))
ROW_COUNTS = (1, 3, 7, 17, 19, 33, 37, 70)
MOST_PACKED = 256  # by one thread, in a whole program
DTYPES = {"f32": (wp.float32, np.float32), "f64": (wp.float64, np.float64)}

WEIGH = """kernel weigh(x: T[], weights: T[], total: T[]) {
    let i = tid()
    total[0] += x[i] * (weights[i] + 0.25 * x[i])
}"""


@dataclass(frozen=True)
class Launch:
    """`a`, `out` and `other` are each (buffer, columns)."""

    kernel: int
    a: tuple
    out: tuple
    other: tuple
    n: int


@dataclass(frozen=True)
class Overwrite:
    """`how` is "copy" (from `source`), "fill" or "upload"."""

    how: str
    target: tuple
    source: tuple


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


def make_step(rng, views):
    first, second, third = ((buffer, rng.choice(views)) for buffer in rng.sample(range(BUFFERS), 3))
    if rng.random() < 0.25:
        return Overwrite(rng.choice(["copy", "copy", "fill", "upload"]), first, second)
    if rng.random() < 0.3:
        second = (first[0], second[1])
    return Launch(rng.randrange(KERNELS_PER_FAMILY), first, second, third, rng.randrange(7))


def make_program(seed, family_size=FAMILY_SIZE):
    family = random.Random(f"family {seed // family_size}")
    scalar = family.choice(["f32", "f64"])
    maker = KernelMaker(family, exact=scalar == "f32")
    kernels = tuple(maker.block() for _ in range(KERNELS_PER_FAMILY))
    views = family.choice([COLUMN_VIEWS[:3], COLUMN_VIEWS[:3], COLUMN_VIEWS[3:], COLUMN_VIEWS[2:]])

    rng = random.Random(f"program {seed}")
    steps = tuple(make_step(rng, views) for _ in range(rng.randint(2, 5)))
    clobber = rng.choice(["", "fill", "upload", "numpy"])
    return Program(seed, scalar, kernels, steps, rng.choice(ROW_COUNTS), clobber)


@lru_cache(maxsize=8)
def load_kernels(blocks, scalar, interpret):
    module = wp.Module("random", render_kernels(blocks, scalar))
    module.options.update({"interpret": interpret})
    return [module.get_kernel(f"k{number}") for number in range(len(blocks))]


@cache
def load_weigh(interpret):
    module = wp.Module("loss", WEIGH)
    module.options.update({"interpret": interpret})
    return module.get_kernel("weigh")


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
        self.weigh = load_weigh(interpret)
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

    def launch(self, step):
        views = [self.view(choice) for choice in (step.a, step.out, step.other)]
        shared = [self.sums, self.peaks, self.packed, self.counts, self.cursor]
        args = [*views, *shared, step.n, self.parameter]
        wp.launch(self.kernels[step.kernel], self.program.rows, args, device=self.device)

    def overwrite(self, how, target, source=None):
        if how == "copy":
            wp.copy(target, source)
        elif how == "fill":
            target.fill_(0.125)
        elif how == "numpy" and self.device == "cpu":
            target.numpy()[...] = 0.75
        else:
            target.assign(np.full(target.shape, -0.375, self.numpy_dtype))

    def execute(self):
        """The output arrays."""
        for step in self.program.steps:
            if isinstance(step, Launch):
                self.launch(step)
            else:
                self.overwrite(step.how, self.view(step.target), self.view(step.source))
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

    def push(self, direction):
        """The outputs, and their tangents as the input arrays move in that direction."""
        tangents = [self.upload(part) for part in direction[:-1]]
        results = wp.autograd.jvp(lambda *_: self.execute(), self.arrays, tangents)
        return [as_outputs(arrays) for arrays in results]

    def loss(self, weights):
        """One number, which is not linear in the outputs."""
        total = self.upload([0.0], requires_grad=True)
        for array, seed in zip(self.execute(), self.seeds(weights), strict=True):
            wp.launch(
                self.weigh, array.size, [array.flatten(), seed.flatten(), total], device=self.device
            )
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
