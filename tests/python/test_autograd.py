"""adjit.autograd: Jacobians and the check of gradients."""

import numpy as np
import pytest

import adjit as wp
from adjit.autograd import gradcheck, jacobian, jacobian_fd

Doubles = wp.array[wp.float64]


@wp.kernel
def mix(x: Doubles, y: Doubles, out: wp.array[wp.vec2d]):
    i = wp.tid()
    out[i] = wp.vec2d(x[i] * y[i], x[i] * x[0])


@wp.kernel
def square_in_place(x: Doubles):
    x[wp.tid()] *= x[wp.tid()]


@wp.func
def cube(x: wp.float64):
    return x * x * x


@wp.func_grad(cube)
def wrong_cube_gradient(x: wp.float64, g: wp.float64):
    wp.adjoint[x] += 2.0 * x * x * g


@wp.kernel
def cubes(x: Doubles, out: Doubles):
    out[wp.tid()] = cube(x[wp.tid()])


def doubles(*values):
    return wp.array(values, dtype=wp.float64, requires_grad=True)


def mix_arguments():
    return 2, [doubles(2, 3), doubles(5, 7)], [wp.zeros(2, dtype=wp.vec2d, requires_grad=True)]


@pytest.mark.parametrize("method", [jacobian, jacobian_fd])
def test_jacobians_of_a_kernel(device, method):
    found = method(mix, *mix_arguments())
    assert set(found) == {(0, 0), (1, 0)}
    np.testing.assert_allclose(found[0, 0].numpy(), [[5, 0], [4, 0], [0, 7], [3, 2]], atol=1e-9)
    np.testing.assert_allclose(found[1, 0].numpy(), [[2, 0], [0, 0], [0, 3], [0, 0]], atol=1e-9)


def test_mask_and_limit(device):
    found = jacobian(mix, *mix_arguments(), [("y", "out")], max_outputs_per_var=1)
    assert set(found) == {(1, 0)}
    np.testing.assert_array_equal(found[1, 0].numpy(), [[2, 0], *[[np.nan] * 2] * 3])
    with pytest.raises(wp.ArgumentError, match="names 'z'"):
        jacobian(mix, *mix_arguments(), [("z", "out")])


def test_a_function_that_overwrites_its_input_leaves_nothing_changed(device):
    def fourth_power(x):
        for _ in range(2):
            wp.launch(square_in_place, 2, [x])
        return x

    x = doubles(2, 3)
    x.grad.fill_(9.0)
    np.testing.assert_allclose(jacobian(fourth_power, inputs=[x])[0, 0].numpy(), np.diag([32, 108]))
    assert gradcheck(fourth_power, inputs=[x])
    assert (x.list(), x.grad.list()) == ([2, 3], [9, 9])


def test_gradcheck_finds_a_wrong_custom_derivative(device, capsys):
    arguments = (cubes, 2, [doubles(1, 2)], [doubles(0, 0)])
    with pytest.raises(wp.GradientError, match=r"d out / d x: the adjoint gives 8 and .* give 12"):
        gradcheck(*arguments)
    assert not gradcheck(*arguments, raise_exception=False, show_summary=True)
    assert "output scalar 1 by input scalar 1" in capsys.readouterr().out


def test_nothing_to_check_is_an_error(device):
    plain = wp.zeros(2, dtype=wp.float64)
    with pytest.raises(wp.ArgumentError, match="requires_grad"):
        gradcheck(cubes, 2, [plain], [doubles(0, 0)])
