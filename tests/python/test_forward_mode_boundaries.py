"""Where a tangent could be lost between launches: in the inputs, conversions and other tapes."""

import numpy as np
import pytest

import adjit as wp
from adjit.autograd import hvp, jacobian, jvp
from foreign_code import writer_of
from test_forward_mode import SHARED, V, X, assert_close, plain

MODULE = wp.Module("shared", SHARED)


def cube(x, **options):
    y = wp.zeros_like(x)
    wp.launch(MODULE.get_kernel("cube"), len(x), [x, y], **options)
    return y


def sum_of_squares(x):
    total = plain([0])
    wp.launch(MODULE.get_kernel("add_squares"), len(x), [x, total])
    return total


def test_a_conversion_between_floats_passes_tangents(device):
    def widened(x):
        return cube(wp.array(x, dtype=wp.float64))

    x = wp.array(X, dtype=float, requires_grad=True)
    v = wp.array(V, dtype=float)
    assert_close(jvp(widened, [x], [v])[1], 3 * X**2 * V)
    assert_close(hvp(lambda x: sum_of_squares(widened(x)), [x], [v])[0], 30 * X**4 * V)

    def copied(x):
        return wp.array(x, dtype=wp.float64, requires_grad=True)

    assert_close(jacobian(copied, inputs=[x], mode="forward")[0, 0], np.eye(4))


@pytest.mark.parametrize("product", [jvp, hvp])
@pytest.mark.parametrize("second_moves", [True, False])
@pytest.mark.parametrize("second", [np.s_[:2], np.s_[1:3], np.s_[1::2], np.s_[2:0:-1]])
def test_inputs_that_share_an_element_are_refused(device, product, second, second_moves):
    x, v = plain(X), plain([1, 1])
    with pytest.raises(wp.ArgumentError, match=r"inputs 0 and 1 .* share some elements"):
        product(lambda a, b: a[:1], [x[:2], x[second]], [v, v if second_moves else None])


def test_inputs_may_interleave_and_constants_may_repeat(device):
    x, v, constant = plain(X), plain(V), plain([1])
    inputs = [x[::2], x[1::2], constant, constant]
    even, odd, *_ = hvp(lambda *_: sum_of_squares(cube(x)), inputs, [v[::2], v[1::2], None, None])
    assert_close(even, (30 * X**4 * V)[::2])
    assert_close(odd, (30 * X**4 * V)[1::2])


def test_an_earlier_recording_knows_no_tangents_until_it_is_replayed(device):
    x = wp.array(X, dtype=wp.float64, requires_grad=True)
    with wp.Tape() as tape:
        y = cube(cube(x))

    def gradient(seed):
        tape.zero()
        tape.backward(grads={y: seed})
        return wp.clone(x.grad)

    def replayed(_):
        tape.replay()
        return gradient(wp.ones_like(y))

    assert_close(jvp(gradient, [plain(X)], [plain(V)])[1], 9 * X**8 * V)
    for _ in range(2):
        with pytest.raises(wp.GradientError, match="recorded before this forward mode began"):
            jvp(lambda _: gradient(wp.ones_like(y)), [x], [plain(V)])
        assert_close(jvp(replayed, [x], [plain(V)])[1], 72 * X**7 * V)


def test_an_adjoint_inside_a_hessian_product_is_refused(device):
    def penalty(x):
        slope = wp.zeros_like(x)
        cube(x, adjoint=True, adj_inputs=[slope, wp.ones_like(x)])
        return sum_of_squares(slope)

    with pytest.raises(wp.GradientError, match="cannot run a backward pass or an adjoint"):
        hvp(penalty, [plain(X)], [plain(V)])


@pytest.mark.parametrize("dtype", [wp.float16, wp.float32, wp.float64])
@pytest.mark.parametrize("use", [lambda y: y, wp.clone, lambda y: y * y])
def test_a_write_by_another_library_is_refused(device, dtype, use):
    def overwritten(x):
        y = x * x
        writer_of(y)(2, 7)
        return use(y)

    x, v = (wp.array(each[:3], dtype=dtype) for each in (X, V))
    with pytest.raises(wp.GradientError, match="written through a mapped view"):
        jvp(overwritten, [x], [v])


def test_a_shared_array_may_be_written_by_kernels_copies_and_custom_ops(device):
    def forward(inputs, outputs):
        for index, value in enumerate(inputs[0].list()):
            writer_of(outputs[0])(index, value)

    copy_outside = wp.CustomOp(forward, jvp=lambda _, __, moves, moved: moved[0].assign(moves[0]))

    def in_shared_memory(x):
        y = wp.zeros_like(x)
        assert x.ptr != y.ptr  # which shares both
        y.assign(x)
        wp.launch(MODULE.get_kernel("cube"), len(x), [x, y])
        copy_outside([cube(y)], [y])
        return y

    assert_close(jvp(in_shared_memory, [plain(X)], [plain(V)])[1], 9 * X**8 * V)
