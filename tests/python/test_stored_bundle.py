"""A bundle of each format, compiled from its source or renewed, gives
what today's interpreter makes of its source."""

import platform
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest

import adjit as wp
from test_command import COMMAND

pytestmark = pytest.mark.filterwarnings("ignore:bundle .* is out of date")

STORED = Path(__file__).parents[1] / "bundles" / "format-1-features.ajb"
# That file, renewed. It too stands for what users keep, and is never made again.
SECOND_FORMAT = STORED.with_name("format-2.ajb")
POINTS = np.random.default_rng(1).uniform(0.1, 1, (37, 3)).astype(np.float32)


@wp.struct
class Frame:
    shift: wp.vec3
    count: wp.int16
    half: wp.float16
    weights: wp.array[wp.float64]
    turn: wp.mat22


@pytest.fixture(autouse=True)
def on_cpu():
    with wp.ScopedDevice("cpu"):
        yield


def stored_kernel(name):
    return wp.Module.load(STORED).get_kernel(name)


def points():
    return wp.array(POINTS, dtype=wp.vec3, requires_grad=True)


def results(kernel, leading, also_differentiated):
    x, y = points(), wp.zeros(len(POINTS), requires_grad=True)
    with wp.Tape() as tape:
        wp.launch(kernel, len(x), [*leading, x, y])
    tape.backward(grads={y: wp.array(POINTS[:, 0])})
    found = [each.numpy().copy() for each in (y, x.grad, *(a.grad for a in also_differentiated))]
    tape.zero()
    return found


def check(name, *leading, also_differentiated=(), bundle=STORED):
    got = results(wp.Module.load(bundle).get_kernel(name), leading, also_differentiated)
    source = wp.Module.load(STORED.with_suffix(".aj"))
    wp.set_module_options({"interpret": True}, source)
    expected = results(source.get_kernel(name), leading, also_differentiated)
    for stored, interpreted in zip(got, expected, strict=True):
        assert np.any(interpreted)
        np.testing.assert_allclose(stored, interpreted, rtol=1e-4, atol=1e-5)


@pytest.mark.parametrize("name", ["calls_libm", "logs_in_a_pool", "takes_a_maximum"])
@pytest.mark.parametrize("bundle", [STORED, SECOND_FORMAT], ids=["format 1", "format 2"])
def test_values_and_gradients(name, bundle):
    check(name, bundle=bundle)


def test_a_struct():
    frame = Frame()
    frame.shift, frame.count, frame.half = wp.vec3(0.1, 0.2, 0.3), 3, 0.5
    frame.turn = wp.mat22(1, 2, 3, 4)
    frame.weights = wp.array(POINTS[:, 1], dtype=wp.float64, requires_grad=True)
    check("by_value", frame, also_differentiated=[frame.weights])


def test_an_assertion_and_a_print(capfd):
    with pytest.raises(wp.Error, match=r"(?s)features\.aj:\d+.*only negative values"):
        wp.launch(stored_kernel("asserts"), 1, [points()])
    wp.launch(stored_kernel("prints"), 1, [])
    assert capfd.readouterr().out == "7 0.25\n"


def test_a_grid():
    grid = wp.HashGrid(8, 8, 8)
    grid.build(points(), 0.3)
    check("queries_a_grid", wp.uint64(grid.id))


def test_a_mesh():
    corners = np.random.default_rng(2).uniform(0, 1, (120, 3))
    vertices = wp.array(corners, dtype=wp.vec3, requires_grad=True)
    mesh = wp.Mesh(vertices, wp.array(np.arange(120), dtype=int))
    check("queries_a_mesh", wp.uint64(mesh.id), also_differentiated=[vertices])


def test_it_warns_once_and_names_the_command_when_nothing_can_compile(monkeypatch):
    with pytest.warns(wp.AdjitWarning, match=r"adjit compile .*format-1-features\.ajb") as warned:
        check("calls_libm")
    assert len(warned) == 1
    monkeypatch.setenv("ADJIT_CLANG", "no-such-clang")
    with pytest.raises(wp.CompilerError, match=r"renew it with `adjit compile .*features\.ajb`"):
        check("takes_a_maximum")


@pytest.mark.skipif(platform.machine() != "x86_64", reason="its target is sse2")
@pytest.mark.filterwarnings("error")
def test_the_command_renews_it_in_place(tmp_path, monkeypatch):
    renewed = shutil.copy(STORED, tmp_path)
    subprocess.run([COMMAND, "compile", renewed], check=True, capture_output=True)
    monkeypatch.setenv("ADJIT_CLANG", "no-such-clang")
    for name in ["calls_libm", "logs_in_a_pool", "takes_a_maximum"]:
        check(name, bundle=renewed)
