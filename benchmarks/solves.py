"""Sparse matrices and solves, in float64.

The matrices are those of bilinear elements on a square, with the elements in a random order for the
assembly, and of trilinear ones with 3 by 3 blocks in a cube.
"""

import importlib
import importlib.util
from collections.abc import Callable
from dataclasses import dataclass
from itertools import product
from typing import Any

import numpy as np
import scipy.sparse
import scipy.sparse.linalg

from benchmarks import heat_sink
from benchmarks.library import wp
from benchmarks.problems import Array
from benchmarks.references import relative_error
from benchmarks.report import Cell, Column, Table
from benchmarks.settings import Settings, run_as
from benchmarks.timing import measure

SQUARE_NODES = 2**18  # at scale 1
CUBE_NODES = 2**15
SOLVED_NODES = 2**16
PRODUCTS = 10  # in one timing, so that waiting for a GPU does not count for much
TOLERANCE = 1e-8
SHIFT = 1e-3  # of the diagonal, as a time step's mass gives


@dataclass
class Triplets:
    size: int
    rows: Array
    columns: Array
    values: Array

    def in_scipy(self) -> Any:
        _, height, width = self.values.shape
        i, j = np.indices((height, width))
        rows, columns = (
            self.rows[:, None, None] * height + i,
            self.columns[:, None, None] * width + j,
        )
        return scipy.sparse.coo_array(
            (self.values.ravel(), (rows.ravel(), columns.ravel()))
        ).tocsr()


def grid_triplets(nodes: float, axes: int, block: int = 1) -> Triplets:
    side = max(3, round(nodes ** (1 / axes)))
    numbers = np.arange(side**axes, dtype=np.int32).reshape([side] * axes)
    cuts = product([slice(-1), slice(1, None)], repeat=axes)
    corners = np.stack([numbers[cut].ravel() for cut in cuts], axis=1)
    corners = np.random.default_rng(0).permutation(corners)
    count = 2**axes
    element = (1 + SHIFT) * np.eye(count) - 1 / count
    values = element[:, :, None, None] * (np.eye(block) + 0.1)
    rows, columns = np.repeat(corners, count), np.tile(corners, count).ravel()
    return Triplets(
        side**axes, rows, columns, np.tile(values.reshape(-1, block, block), (len(corners), 1, 1))
    )


class KernelLibrary:
    """adjit or Warp."""

    def __init__(self, device: str) -> None:
        wp.set_device(device)
        self.sparse = importlib.import_module(f"{wp.__name__}.sparse")
        self.linear = importlib.import_module(f"{wp.__name__}.optim.linear")

    def wait(self) -> None:
        wp.synchronize_device()

    def vector(self, values: Array) -> Any:
        return wp.array(values, dtype=wp.float64)

    def read(self, vector: Any) -> Array:
        return np.asarray(vector.numpy()).ravel()

    def assembler(self, given: Triplets) -> Callable[[], Any]:
        places = [wp.array(each, dtype=int) for each in (given.rows, given.columns)]
        values = self.vector(given.values if given.values.shape[1] > 1 else given.values.ravel())
        return lambda: self.sparse.bsr_from_triplets(given.size, given.size, *places, values)

    def matrix(self, given: Triplets) -> Any:
        made = self.assembler(given)()
        made.nnz_sync()
        return made

    def multiply(self, matrix: Any, x: Any, y: Any) -> Any:
        return self.sparse.bsr_mv(matrix, x, y)

    def solve(self, matrix: Any, b: Any) -> Any:
        x = wp.zeros_like(b)
        self.linear.cg(matrix, b, x, tol=TOLERANCE, atol=0.0)
        return x


class ArrayLibrary:
    """SciPy, or on a GPU CuPy, whose products and assembly are cuSPARSE's."""

    def __init__(self, device: str) -> None:
        self.is_host = device == "cpu"
        self.numpy = np if self.is_host else importlib.import_module("cupy")
        package = "scipy.sparse" if self.is_host else "cupyx.scipy.sparse"
        self.sparse = importlib.import_module(package)
        self.linear = importlib.import_module(f"{package}.linalg")

    def wait(self) -> None:
        if not self.is_host:
            self.numpy.cuda.Device().synchronize()

    def vector(self, values: Array) -> Any:
        return self.numpy.asarray(values)

    def read(self, vector: Any) -> Array:
        return np.asarray(vector if self.is_host else vector.get())

    def assembler(self, given: Triplets) -> Callable[[], Any]:
        values, *places = map(self.vector, (given.values.ravel(), given.rows, given.columns))
        shape = given.size, given.size
        return lambda: self.sparse.coo_matrix((values, tuple(places)), shape=shape).tocsr()

    def matrix(self, given: Triplets) -> Any:
        made = self.sparse.csr_matrix(scipy.sparse.csr_matrix(given.in_scipy()))
        has_blocks = self.is_host and given.values.shape[1] > 1  # CuPy has no such format
        return made.tobsr(given.values.shape[1:]) if has_blocks else made

    def multiply(self, matrix: Any, x: Any, y: Any) -> Any:
        return matrix @ x

    def solve(self, matrix: Any, b: Any) -> Any:
        return self.linear.cg(matrix, b, rtol=TOLERANCE, atol=0.0)[0]


def time_all(settings: Settings, make_library: Any) -> Column:
    library = make_library(settings.device)
    random = np.random.default_rng(1)

    def timed(work: Callable[[], Any], repeats: int = 1) -> tuple[Any, Any]:
        def run() -> None:
            for _ in range(repeats):
                work()
            library.wait()

        figure = measure(run, library.wait, settings.seconds)
        figure.median /= repeats
        return figure, work()

    def time_product(given: Triplets, make: Callable[[], Any] | None = None) -> Cell:
        exact = given.in_scipy()
        values = random.normal(size=exact.shape[0])
        x, y = library.vector(values), library.vector(values)
        if make:
            figure, matrix = timed(make)
            result = library.multiply(matrix, x, y)
        else:
            matrix = library.matrix(given)
            figure, result = timed(lambda: library.multiply(matrix, x, y), PRODUCTS)
        return Cell(figure, relative_error(library.read(result), exact @ values) < 1e-12)

    def time_solve(given: Triplets) -> Cell:
        values = random.normal(size=given.size)
        matrix, b = library.matrix(given), library.vector(values)
        figure, x = timed(lambda: library.solve(matrix, b))
        residual = np.linalg.norm(given.in_scipy() @ library.read(x) - values)
        return Cell(figure, bool(residual < 2 * TOLERANCE * np.linalg.norm(values)))

    square = grid_triplets(SQUARE_NODES * settings.scale, 2)
    cube_nodes = CUBE_NODES * settings.scale**0.5
    return {
        "assembly": time_product(square, library.assembler(square)),
        "product, 9 in a row": time_product(square),
        "product, 27 blocks in a row": time_product(grid_triplets(cube_nodes, 3, 3)),
        "CG": time_solve(grid_triplets(SOLVED_NODES * settings.scale, 2)),
    }


def section(settings: Settings) -> list[Table]:
    ours = settings.peers[0]
    columns = {
        peer.title: run_as(peer, "solves.time_all", settings, KernelLibrary) or {"CG": Cell()}
        for peer in settings.kernel_peers
    }
    if settings.device == "cpu" or importlib.util.find_spec("cupy"):
        title = "SciPy" if settings.device == "cpu" else "CuPy"
        columns[title] = run_as(ours, "solves.time_all", settings, ArrayLibrary) or {"CG": Cell()}
    return [Table("Sparse matrices", "ms", columns), heat_sink.table(settings)]
