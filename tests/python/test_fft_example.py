"""examples/python/fft_hologram.py: its transforms and their gradients against numpy.fft."""

import itertools
import re
import sys

import numpy as np
import pytest
from PIL import Image

import adjit as wp
from examples.python import fft_hologram as example

RANDOM = np.random.default_rng(0)
TRANSFORMS = ["fft", "ifft", "rfft", "irfft"]
SHAPES = [(1,), (2048,), (8, 2), (4, 1, 16), (2, 4, 2, 8)]


@pytest.fixture(autouse=True)
def same_numbers():
    """Whichever tests ran before."""
    RANDOM.bit_generator.state = np.random.PCG64(0).state


def reference(name, x, axes, shift):
    """As the example's function of that name. Complex numbers are pairs on the last axis."""
    x = x if name == "rfft" else x[..., 0] + 1j * x[..., 1]
    shifted = (axes[:-1] if "r" in name else axes) if shift else ()
    if name.startswith("i") and shifted:
        x = np.fft.ifftshift(x, shifted)
    if name == "irfft":
        sizes = [*(x.shape[axis] for axis in axes[:-1]), max(2 * x.shape[axes[-1]] - 2, 1)]
        return np.fft.irfftn(x, sizes, axes)
    y = getattr(np.fft, name + "n")(x, axes=axes)
    if not name.startswith("i") and shifted:
        y = np.fft.fftshift(y, shifted)
    return np.stack([y.real, y.imag], axis=-1)


def random_input(name, shape, axes, real):
    shape = list(shape)
    if name == "irfft":
        shape[axes[-1]] = shape[axes[-1]] // 2 + 1
    dtype = real if name == "rfft" else example.COMPLEX_OF[real]
    x = wp.array(RANDOM.standard_normal((*shape, *dtype._shape_)), dtype, requires_grad=True)
    return x, x.numpy().astype(np.float64)


def assert_close(got, expected, tolerance):
    assert got.shape == expected.shape
    assert np.abs(got - expected).max() <= tolerance * np.abs(expected).max()


@pytest.mark.parametrize("name", TRANSFORMS)
def test_any_axes_match_numpy(device, name):
    for shape, shift in itertools.product(SHAPES, (False, True)):
        for count in range(1, len(shape) + 1):
            for axes in itertools.combinations(range(len(shape)), count):
                axes = RANDOM.permutation(axes).tolist()
                x, host = random_input(name, shape, axes, wp.float32)
                got = getattr(example, name)(x, axes, shift).numpy()
                assert_close(got, reference(name, host, axes, shift), 2e-6)


def test_doubles_views_and_other_axes_of_any_length(device):
    x, host = random_input("fft", (6, 64), [1], wp.float64)
    got = example.fft(x.transpose()[::-1, ::2], axes=-2).numpy()
    assert_close(got, reference("fft", host.swapaxes(0, 1)[::-1, ::2], [0], False), 1e-14)


@pytest.mark.parametrize("name", TRANSFORMS)
def test_gradients_are_the_transpose_of_numpys_matrix(device, name):
    axes = [2, 0]
    x, host = random_input(name, (8, 3, 4), axes, wp.float32)
    with wp.Tape() as tape:
        y = getattr(example, name)(x, axes, shift=True)
    seed = RANDOM.standard_normal(y.numpy().shape)
    tape.backward(grads={y: wp.array(seed, y.dtype)})
    units = np.eye(host.size).reshape(-1, *host.shape)
    expected = [np.vdot(seed, reference(name, unit, axes, True)) for unit in units]
    assert_close(x.grad.numpy().ravel(), np.array(expected), 2e-6)


def test_mistakes_are_explained():
    x = wp.zeros((4, 6), wp.vec2, "cpu")
    with pytest.raises(ValueError, match=r"axis 1 .* a power of two"):
        example.fft(x)
    with pytest.raises(ValueError, match="one more than a power of two"):
        example.irfft(x, 0)
    for axes in (2, (0, -2), ()):
        with pytest.raises(ValueError, match="different axes"):
            example.ifft(x, axes)
    with pytest.raises(TypeError, match="float32 or float64"):
        example.rfft(x)


def test_the_hologram_is_designed_and_drawn(device, monkeypatch, capsys, tmp_path):
    picture = tmp_path / "hologram.png"
    options = ["--size", "32", "--steps", "40", "--device", device, "--output", str(picture)]
    monkeypatch.setattr(sys, "argv", ["fft_hologram.py", *options])
    example.main()
    first, last = map(float, re.search(r"from (\S+) to (\S+)", capsys.readouterr().out).groups())
    assert last < first / 5
    with Image.open(picture) as image:
        assert image.size == (1200, 420)
