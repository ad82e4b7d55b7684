"""Sparse matrices against SciPy's, and their derivatives against differences."""

import copy

import numpy as np
import pytest
import scipy.sparse

import adjit as wp
from adjit import sparse
from adjit.autograd import jvp

rng = np.random.default_rng(0)
BLOCKS = [(1, 1), (2, 3)]


def random_triplets(rows, columns, block, count=60):
    """With equal places among them, an empty row, and no order."""
    return (
        rng.integers(1, rows, count),
        rng.integers(0, columns, count),
        rng.normal(size=(count, *block)),
    )


def assemble(shape, rows, columns, values):
    return sparse.bsr_from_triplets(*shape, wp.array(rows, int), wp.array(columns, int), values)


def assemble_in_scipy(shape, rows, columns, values):
    _, height, width = values.shape
    i, j = np.indices((height, width))
    places = (
        (rows[:, None, None] * height + i).ravel(),
        (columns[:, None, None] * width + j).ravel(),
    )
    return scipy.sparse.coo_array(
        (values.ravel(), places), (shape[0] * height, shape[1] * width)
    ).tocsr()


def random_pair(rows, columns, block=(1, 1), count=60):
    *places, values = random_triplets(rows, columns, block, count)
    shape = rows, columns
    return assemble(shape, *places, wp.array(values, wp.float64)), assemble_in_scipy(
        shape, *places, values
    )


def assert_same(ours, theirs):
    exported = sparse.bsr_to_scipy(ours)
    assert exported.has_canonical_format
    expected = theirs.toarray() if scipy.sparse.issparse(theirs) else theirs
    np.testing.assert_allclose(exported.toarray(), expected, rtol=1e-12, atol=1e-13)


def padded_zeros(like, capacity):
    return sparse.bsr_zeros(like.nrow, like.ncol, like.dtype, row_capacity=capacity)


# Each formula is of two matrices of one shape, and is given SciPy's or ours.
FORMULAS = {
    "assembly": lambda a, b, transposed: a,
    "sum": lambda a, b, transposed: 2 * a - b / 4,
    "product": lambda a, b, transposed: (-a) @ transposed(b),
}


@pytest.mark.parametrize("block", BLOCKS, ids=str)
@pytest.mark.parametrize("name", FORMULAS)
def test_values_and_derivatives(device, name, block):
    shape = 9, 14
    triplets = [random_triplets(*shape, block) for _ in range(2)]
    formula = FORMULAS[name]

    def theirs(*values):
        matrices = (
            assemble_in_scipy(shape, *t[:2], v) for t, v in zip(triplets, values[:2], strict=True)
        )
        matrix = formula(*matrices, lambda m: m.T)
        return matrix @ values[2][: matrix.shape[1]]

    def ours(*values):
        matrices = (assemble(shape, *t[:2], v) for t, v in zip(triplets, values[:2], strict=True))
        matrix = formula(*matrices, sparse.bsr_transposed)
        return (matrix @ values[2][: matrix.shape[1]]).view(wp.float64).flatten()

    inputs = [triplets[0][2], triplets[1][2], rng.normal(size=14 * block[1])]
    inputs[0][0] = 0  # which still has a derivative
    arrays = [wp.array(each, wp.float64, requires_grad=True) for each in inputs]
    with wp.Tape() as tape:
        result = ours(*arrays)
    np.testing.assert_allclose(result.numpy(), theirs(*inputs), atol=1e-12)

    moves = [rng.normal(size=each.shape) for each in inputs]
    ahead, behind = (
        theirs(*(each + step * move for each, move in zip(inputs, moves, strict=True)))
        for step in (1e-6, -1e-6)
    )
    slope, seed = (ahead - behind) / 2e-6, rng.normal(size=result.shape)
    tape.backward(grads={result: wp.array(seed)})
    along = sum(np.sum(a.grad.numpy() * move) for a, move in zip(arrays, moves, strict=True))
    np.testing.assert_allclose(along, slope @ seed, rtol=1e-7)
    tangent = jvp(ours, arrays, [wp.array(move, wp.float64) for move in moves])[1]
    np.testing.assert_allclose(tangent.numpy(), slope, atol=1e-7)


@pytest.mark.parametrize("shape", [(70_000, 90_000), (3, 5000)], ids=str)
def test_large_indices_and_long_rows(device, shape):
    ours, theirs = random_pair(*shape, count=20_000)
    got = sparse.bsr_to_scipy(ours)
    np.testing.assert_array_equal(got.indptr, theirs.indptr)
    np.testing.assert_array_equal(got.indices, theirs.indices)
    x, y = rng.normal(size=shape[1]), rng.normal(size=shape[0])
    np.testing.assert_allclose((ours @ wp.array(x)).numpy(), theirs @ x, atol=1e-11)
    np.testing.assert_allclose((wp.array(y) @ ours).numpy(), y @ theirs, atol=1e-11)
    square = sparse.bsr_to_scipy(ours @ ours.transpose()) - theirs @ theirs.T
    assert abs(square).max() < 1e-9


def places_for(case, count):
    """A shape, and rows and columns in and around it."""
    shape = {"widest": (70_000, 2**31 - 2), "one place": (1, 1)}.get(case, (3000, 5000))
    rows, columns = (rng.choice(rng.integers(-1, side + 1, 900), count) for side in shape)
    if case == "banded":
        columns = rows + rng.integers(-2, 3, count)
    elif case == "one full row":
        rows[::2] = 1234
    elif case == "sorted":
        order = np.lexsort((columns, rows))
        rows, columns = rows[order], columns[order]
    return shape, rows, columns


@pytest.mark.parametrize(
    "case", ["scattered", "banded", "one full row", "sorted", "widest", "one place"]
)
def test_terms_are_added_in_the_order_given(device, case):
    count = 70_001
    shape, rows, columns = places_for(case, count)
    values = (rng.normal(size=count) * 10 ** rng.uniform(-4, 4, count)).astype(np.float32)
    values[::7] = 0
    kept = (rows >= 0) & (rows < shape[0]) & (columns >= 0) & (columns < shape[1]) & (values != 0)
    keys, slots = np.unique((rows * shape[1] + columns)[kept], return_inverse=True)
    sums = np.zeros(len(keys), np.float32)
    np.add.at(sums, slots, values[kept])

    ours = assemble(shape, rows, columns, wp.array(values))
    assert ours.nnz_sync() == len(keys)
    offsets = np.searchsorted(keys // shape[1], np.arange(shape[0] + 1))
    np.testing.assert_array_equal(ours.offsets.numpy(), offsets)
    np.testing.assert_array_equal(ours.columns.numpy()[: len(keys)], keys % shape[1])
    np.testing.assert_array_equal(ours.values.numpy()[: len(keys)], sums)


def test_values_that_outgrow_the_caches_have_sums_and_derivatives(device):
    """A CPU first copies them in their order, and so reads those that are left out."""
    count = 2**20 + 3
    shape, rows, columns = places_for("banded", count)
    rows[::5] = -1
    kept = (rows >= 0) & (rows < shape[0]) & (columns >= 0)
    terms = np.where(kept, rng.integers(-9, 10, count), np.nan)
    x = rng.integers(-9, 10, shape[1]).astype(float)
    expected = np.bincount(rows[kept], terms[kept] * x[columns[kept]], shape[0])
    values, vector = wp.array(terms, requires_grad=True), wp.array(x)

    np.testing.assert_array_equal(
        (assemble(shape, rows, columns, values) @ vector).numpy(), expected
    )

    matrix = sparse.bsr_zeros(*shape, wp.float64)
    places = wp.array(rows, int), wp.array(columns, int)
    mapping = sparse.bsr_set_from_triplets(
        matrix, *places, prune_numerical_zeros=False, build_mapping=True
    )
    with wp.ScopedCapture() as capture:
        sparse.bsr_set_from_mapped_values(matrix, mapping, values)
    with wp.Tape() as tape:
        wp.capture_launch(capture.graph)
        y = matrix @ vector
    tape.backward(grads={y: wp.ones_like(y)})
    np.testing.assert_array_equal(y.numpy(), expected)
    np.testing.assert_array_equal(values.grad.numpy(), np.where(kept, x[columns], 0))


@pytest.mark.parametrize("topology", ["compact", "masked", "padded"])
def test_a_result_may_be_an_operand_in_any_topology(device, topology):
    (a, dense_a), (b, dense_b) = (
        (m, s.toarray()) for m, s in (random_pair(8, 8, count=14) for _ in "ab")
    )
    updates = [
        (lambda z: sparse.bsr_axpy(a, z, 2, -1, topology=topology), 2 * dense_a - dense_b),
        (
            lambda z: sparse.bsr_mm(z, a, z, 2, 3, topology=topology),
            2 * dense_b @ dense_a + 3 * dense_b,
        ),
        (lambda z: sparse.bsr_set_transpose(z, 3 * z, topology), 3 * dense_b.T),
        (lambda z: sparse.bsr_assign(z, a, topology=topology), dense_a),
    ]
    for update, expected in updates:
        z = padded_zeros(b, 8) if topology == "padded" else sparse.bsr_zeros(0, 0, b.dtype)
        sparse.bsr_assign(z, b, topology="padded" if topology == "padded" else None)
        update(z)
        assert_same(z, expected * (dense_b != 0 if topology == "masked" else 1))
        assert z.status_sync() == sparse.BSR_STATUS_SUCCESS


def test_lost_blocks_are_reported(device, capfd):
    a, _ = random_pair(8, 8)
    narrow = padded_zeros(a, 1)
    sparse.bsr_assign(narrow, a, topology="padded")
    assert narrow.status_sync() == sparse.BSR_STATUS_ROW_CAPACITY_EXCEEDED
    narrow.clear_status()
    assert narrow.status_message() == "success"
    bounded = sparse.bsr_mm(a, a, max_new_nnz=5)
    assert (bounded.nnz_sync(), bounded.status_sync()) == (5, 1)
    wp.synchronize()
    assert "exceeded its bound of 5" in capfd.readouterr().out


def test_blocks_split_join_and_convert(device):
    ours, theirs = random_pair(6, 4, (2, 3))
    for block in [(1, 1), (4, 1), (2, 6)]:
        assert_same(sparse.bsr_copy(ours, block_shape=block), theirs)
    single = sparse.bsr_to_scipy(sparse.bsr_copy(ours, wp.float32))
    np.testing.assert_allclose(single.toarray(), theirs.toarray(), rtol=1e-7)
    for given in (theirs, theirs.tocoo(), theirs.tobsr((2, 3))):
        assert_same(sparse.bsr_from_scipy(given), theirs)
    assert_same(copy.deepcopy(ours), theirs)


def test_diagonals(device):
    ours, theirs = random_pair(5, 7)
    diagonal = sparse.bsr_get_diag(2 * ours)
    np.testing.assert_allclose(diagonal.numpy().ravel(), 2 * theirs.diagonal())
    assert_same(sparse.bsr_diag(diagonal, 5, 7), 2 * theirs.toarray() * np.eye(5, 7))
    assert_same(sparse.bsr_identity(2, wp.mat33d), np.eye(6))


def test_vectors_in_batches_in_place_and_strided(device):
    ours, theirs = random_pair(6, 6)
    rows = rng.normal(size=(3, 6))
    np.testing.assert_allclose((ours @ wp.array(rows)).numpy(), rows @ theirs.T, atol=1e-13)
    table = wp.array(rows.T.copy())
    sparse.bsr_mv(ours, table[:, 1], table[:, 1], 2, -1)
    rows[1] = 2 * theirs @ rows[1] - rows[1]
    np.testing.assert_allclose(table.numpy(), rows.T, atol=1e-13)


def test_a_graph_assembles_new_triplets_and_a_map_new_values(device):
    first, second = (random_triplets(7, 7, (1, 1)) for _ in range(2))
    arrays = [
        wp.array(part, kind) for part, kind in zip(first, (int, int, wp.float64), strict=True)
    ]
    matrix = sparse.bsr_zeros(7, 7, wp.float64)
    with wp.ScopedCapture() as capture:
        mapping = sparse.bsr_set_from_triplets(matrix, *arrays, None, False, build_mapping=True)
        square = sparse.bsr_mm(matrix, matrix, max_new_nnz=49)
    for array, part in zip(arrays, second, strict=True):
        array.assign(part)
    wp.capture_launch(capture.graph)
    expected = assemble_in_scipy((7, 7), *second)
    assert_same(square, expected @ expected)
    sparse.bsr_set_from_mapped_values(matrix, mapping, wp.array(first[2], wp.float64))
    assert_same(matrix, assemble_in_scipy((7, 7), *second[:2], first[2]))


def test_compressing_sorts_sums_and_prunes(device):
    matrix = sparse.bsr_zeros(2, 4, wp.float64, row_capacity=4)
    matrix.row_counts.assign([4, 1])
    matrix.columns.assign([3, 1, 3, 0, 2, 9, 9, 9])
    matrix.values.assign([1.0, 2.0, 3.0, 0.0, 5.0, 9.0, 9.0, 9.0])
    assert sparse.bsr_compress(matrix).nnz_sync() == 3
    assert_same(matrix, [[0, 2, 0, 4], [0, 0, 5, 0]])


def test_empty_matrices(device):
    for rows, columns in [(0, 0), (0, 3), (3, 0), (3, 3)]:
        zero = sparse.bsr_zeros(rows, columns, wp.float64)
        assert (zero @ wp.ones(columns, wp.float64)).list() == [0] * rows
        assert_same((zero + zero) @ zero.transpose(), np.zeros((rows, rows)))


@wp.kernel
def trace(matrix: sparse.bsr_matrix_t(wp.float64), out: wp.array[wp.float64]):
    slot = sparse.bsr_block_index(wp.tid(), wp.tid(), matrix.offsets, matrix.columns)
    if slot >= 0:
        out[0] += matrix.values[slot]


def test_a_kernel_takes_a_matrix(device):
    theirs, out = random_pair(5, 5)[1], wp.zeros(1, wp.float64)
    wp.launch(trace, 5, [sparse.bsr_from_scipy(theirs), out])
    assert out.item() == pytest.approx(theirs.trace())


def with_column(matrix, column):
    matrix.columns.fill_(column)
    return matrix


@pytest.mark.parametrize(
    ("mistake", "kind", "message"),
    [
        (lambda a: a @ wp.zeros(4, wp.float64), ValueError, "cannot take an x with 4"),
        (lambda a: a @ wp.zeros(3), TypeError, "matrix of f64"),
        (lambda a: a + sparse.bsr_identity(4, wp.float64), ValueError, "needs 4 by 4 blocks"),
        (lambda a: a @ sparse.bsr_identity(4, wp.float64), ValueError, "right has 4 rows"),
        (lambda a: sparse.bsr_copy(a, block_shape=(2, 2)), ValueError, "split or joined"),
        (lambda a: sparse.bsr_axpy(a, 2 * a), TypeError, "cannot be a multiple"),
        (lambda a: sparse.bsr_assign(a, a, topology="tight"), ValueError, "is one of"),
        (lambda a: sparse.bsr_zeros(-1, 1, float), ValueError, "rows_of_blocks"),
        (lambda a: sparse.bsr_zeros(1, 1, wp.vec3), TypeError, "numbers or matrices"),
        (lambda a: assemble((3, 3), [0], [0, 1], a.values[:1]), ValueError, "array of columns"),
        (lambda a: assemble((3, 3), [0], [0], a.values), ValueError, "each of the 1 triplets"),
        (lambda a: (with_column(a, -1) @ a.values).list(), wp.KernelFault, "out of range"),
    ],
)
def test_mistakes(device, mistake, kind, message):
    with pytest.raises(kind, match=message):
        mistake(sparse.bsr_identity(3, wp.float64))


@pytest.mark.parametrize("topology", ["compact", "padded"])
def test_compressing_keeps_a_zero_that_has_a_derivative(device, topology):
    def product(diagonal):
        matrix = sparse.bsr_compress(sparse.bsr_diag(diagonal), topology=topology)
        return (matrix @ wp.array([1.0, 2.0, 3.0], dtype=float)).sum()

    diagonal = wp.array([5.0, 0.0, 7.0], dtype=float, requires_grad=True)
    with wp.Tape() as tape:
        loss = product(diagonal)
    tape.backward(loss)
    assert diagonal.grad.list() == [1, 2, 3]
    assert wp.autograd.jvp(product, [diagonal], [wp.ones(3)])[1].item() == 6
