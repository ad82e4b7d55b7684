"""Textures, against SciPy's interpolation."""

import numpy as np
import pytest
from scipy import ndimage

import adjit as wp

Mode = wp.TextureAddressMode
SCIPY_MODES = {
    Mode.WRAP: "grid-wrap",
    Mode.CLAMP: "nearest",
    Mode.MIRROR: "reflect",
    Mode.BORDER: "grid-constant",
}
CLASSES = {1: wp.Texture1D, 2: wp.Texture2D, 3: wp.Texture3D}


def sampler(ndim):
    @wp.kernel
    def sample(tex: CLASSES[ndim], at: wp.array[wp.vec4], out: wp.array[wp.vec2]):
        i = wp.tid()
        if wp.static(ndim == 1):
            out[i] = wp.texture_sample(tex, at[i].x, dtype=wp.vec2, lod=at[i].w)
        elif wp.static(ndim == 2):
            out[i] = wp.texture_sample(tex, at[i].x, at[i].y, dtype=wp.vec2, lod=at[i].w)
        else:
            out[i] = wp.texture_sample(tex, wp.vec3(*at[i][:3]), dtype=wp.vec2, lod=at[i].w)

    return sample


SAMPLERS = {ndim: sampler(ndim) for ndim in CLASSES}


def sample(texture, points):
    out = wp.zeros(len(points), wp.vec2, requires_grad=True)
    wp.launch(SAMPLERS[texture.ndim], len(points), [texture, points, out])
    return out


def interpolate(data, points, mode, order=1):
    ndim = data.ndim - 1
    cells = (points[:, :ndim][:, ::-1] * data.shape[:ndim] - 0.5).T
    options = {"order": order, "mode": SCIPY_MODES[mode]}
    return np.stack([ndimage.map_coordinates(data[..., k], cells, **options) for k in (0, 1)], 1)


@pytest.mark.parametrize("ndim", CLASSES)
@pytest.mark.parametrize("mode", Mode)
def test_filters_and_address_modes(device, ndim, mode):
    rng = np.random.default_rng(ndim)
    data = rng.random((3, 4, 5, 2)[3 - ndim :], np.float32)
    points = rng.uniform(-2.5, 3.5, (300, 4)).astype(np.float32)
    points[:100] = rng.uniform(-0.2, 1.2, (100, 4))
    sizes = np.array([5, 4, 3, 1], np.float32)
    for order in wp.TextureFilterMode:
        for scale in (np.ones(4, np.float32), sizes):
            options = {"filter_mode": order, "normalized_coords": scale is not sizes}
            texture = CLASSES[ndim](data, address_mode=mode, **options)
            found = sample(texture, wp.array(points * scale, wp.vec4)).numpy()
            np.testing.assert_allclose(found, interpolate(data, points, mode, order), atol=1e-5)


def test_gradients_by_coordinates_level_and_texels(device):
    rng = np.random.default_rng(0)
    data, points = rng.random((4, 8, 2)), rng.uniform(0.1, 0.9, (20, 4))

    def total(data, points):
        coarse = data.reshape(2, 2, 4, 2, 2).mean((1, 3))
        fine, coarse = (interpolate(each, points, Mode.WRAP) for each in (data, coarse))
        return (fine + (coarse - fine) * points[:, 3:]).sum()

    source = wp.array(data, wp.vec2, requires_grad=True)
    at = wp.array(points, wp.vec4, requires_grad=True)
    with wp.Tape() as tape:
        out = sample(wp.Texture2D(source, address_mode=Mode.WRAP, num_mip_levels=2), at)
    tape.backward(grads={out: wp.ones(20, wp.vec2)})
    assert out.numpy().sum() == pytest.approx(total(data, points), rel=1e-5)
    for gradient, given in ((source.grad, data), (at.grad, points)):
        steps = 1e-7 * np.eye(given.size).reshape(-1, *given.shape)
        moved = [(data + h, points) if given is data else (data, points + h) for h in steps]
        slopes = [(total(*each) - total(data, points)) / 1e-7 for each in moved]
        np.testing.assert_allclose(gradient.numpy().ravel(), slopes, atol=1e-4)


@pytest.mark.parametrize(
    ("data", "expected"),
    [(np.uint8([51]), 0.2), (np.int16([-32768]), -1), (np.uint32([2**24 + 1]), 2**24)],
)
def test_integers_are_scaled_and_come_back_exactly(device, data, expected):
    texture = wp.Texture1D(width=1, dtype=data.dtype)
    texture.copy_from(data)
    assert sample(texture, wp.zeros(1, wp.vec4)).list() == [[np.float32(expected), 0]]
    back = np.zeros_like(data)
    texture.copy_to(back)
    assert back == data


def test_an_array_of_textures(device):
    @wp.kernel
    def centres(textures: wp.array[wp.Texture2D], out: wp.array[float]):
        texture = textures[wp.tid()]
        if texture.width > 0:
            out[wp.tid()] = wp.texture_sample(texture, wp.vec2(0.5), dtype=float)

    full = [wp.Texture2D(np.full((n, n), n, np.float32), requires_grad=True) for n in (2, 1)]
    out = wp.zeros(3, requires_grad=True)
    with wp.Tape() as tape:
        wp.launch(centres, 3, [wp.array([*full, wp.Texture2D()], wp.Texture2D), out])
    tape.backward(grads={out: wp.ones(3)})
    assert (out.list(), full[0].texels.grad.list()) == ([2, 1, 0], [0.25] * 4)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: wp.Texture2D(np.zeros((2, 2, 3), np.float32)), "channels"),
        (lambda: wp.Texture1D(np.zeros(2)), "not float64"),
        (lambda: wp.Texture1D(width=4, num_mip_levels=4), "from 0 to 3"),
        (lambda: wp.Texture1D(width=4, dtype=int, filter_mode=1), "CLOSEST"),
        (lambda: wp.Texture1D(width=4, address_mode=7), "TextureAddressMode"),
        (lambda: wp.Texture1D(width=4).copy_from(np.zeros(3, np.float32)), "shape"),
        (lambda: (sample(wp.Texture1D(), wp.zeros(1, wp.vec4)), wp.synchronize()), "given a size"),
    ],
)
def test_mistakes(device, make, message):
    with pytest.raises(wp.Error, match=message):
        make()
