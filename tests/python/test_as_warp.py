"""adjit.as_warp, in processes of its own, and force_backward."""

import os
import subprocess
import sys

import pytest

import adjit as wp
from adjit.autograd import hvp
from small_kernels import expect, gradient, leaf, zeros

PROGRAM = """
import sys
import warp as wp
import warp.optim
from warp.types import type_size

@wp.kernel
def double(x: wp.array[float]):
    x[wp.tid()] *= 2.0

if __name__ == "__main__":
    x = wp.ones(2, device="cpu")
    wp.launch(double, 2, [x], device="cpu")
    print(x.numpy(), type_size(wp.vec3), warp.optim.Adam.__module__[:5], sys.argv[1:])
"""


def run(*words, **options):
    command = [sys.executable, *map(str, words)]
    return subprocess.run(command, capture_output=True, text=True, timeout=120, **options)


def printed_by(code, **options):
    finished = run("-c", f"import adjit.as_warp, warp as wp\n{code}", **options)
    assert finished.returncode == 0, finished.stderr
    return finished.stdout.strip()


@pytest.mark.parametrize("words", [["a folder/pro gram.py"], ["-m", "program"]])
def test_a_script_or_module_runs_with_its_arguments_though_warp_is_installed(tmp_path, words):
    (tmp_path / "a folder").mkdir()
    for name in ("a folder/pro gram.py", "program.py"):
        (tmp_path / name).write_text(PROGRAM)
    (tmp_path / "warp").mkdir()
    (tmp_path / "warp" / "__init__.py").write_text("raise SystemExit('the real one')")
    finished = run("-m", "adjit.as_warp", *words, "-m", "x y", cwd=tmp_path)
    assert (finished.stdout, finished.stderr) == ("[2. 2.] 3 adjit ['-m', 'x y']\n", "")


@pytest.mark.parametrize(
    ("words", "message"), [([], "usage:"), (["-m"], "usage:"), (["absent.py"], "no file absent.py")]
)
def test_mistakes_in_the_command(words, message):
    finished = run("-m", "adjit.as_warp", *words)
    assert finished.returncode == 1
    assert message in finished.stderr


def test_it_is_too_late_once_warp_is_imported(tmp_path):
    (tmp_path / "warp.py").write_text("")
    assert "already imported" in run("-c", "import warp, adjit.as_warp", cwd=tmp_path).stderr


def test_settings_reach_adjit_and_the_version_is_warps():
    code = """
import adjit
wp.config.max_unroll = 3
print(adjit.config.max_unroll, wp.config.enable_cpu_blocks, wp.__version__, wp.config.version)
print(adjit.__version__ == adjit.config.version != wp.__version__)
print(wp.vec3d._wp_scalar_type_.__name__)
"""
    assert printed_by(code).split() == ["3", "False", "1.20.1", "1.20.1", "True", "float64"]


def test_missing_parts_can_be_named_and_say_what_is_missing_when_used():
    code = """
import warp.render
from warp.fem.linalg import array_axpy
def annotated(volume: wp.Volume | None): ...
for use in (warp.render.UsdRenderer, array_axpy, wp.Volume.load_from_numpy):
    try:
        use()
    except NotImplementedError as error:
        print(error)
print(hasattr(wp, "nonsense"))
"""
    assert printed_by(code).splitlines() == [
        "adjit has no renderers, and so no warp.render.UsdRenderer",
        "adjit has no finite elements, and so no warp.fem.linalg.array_axpy",
        "adjit has no volumes, and so no warp.Volume.load_from_numpy",
        "False",
    ]


def test_the_internals_that_programs_read():
    code = """
import ctypes
from warp._src import context, types
from warp._src.thirdparty.appdirs import user_cache_dir
with wp.Tape() as tape:
    print(context.runtime.tape is tape)
    context.runtime.tape = None
    print(wp._src.context.runtime.tape)
    vars(context.runtime).__setitem__("tape", tape)
    context.runtime.tape = own = wp.Tape()
    wp.launch(wp.Module("m", "kernel k(n: i32) {}").get_kernel("k"), 4, [7])
    context.runtime.tape = tape
print(own.launches[0][1:4], len(tape.launches))
with wp.Tape(force_backward=True):
    print(context.runtime.tape)
moved, shift = wp.vec3(), wp.transform((1, 2, 3))
transform_point = context.runtime.core.wp_builtin_transform_point_transformf_vec3f
transform_point(shift, wp.vec3(1), ctypes.byref(moved))
print(moved, types.type_scalar_type(wp.mat22h).__name__, user_cache_dir("name", "maker"))
"""
    assert printed_by(code, env={**os.environ, "XDG_CACHE_HOME": "/cache"}).splitlines() == [
        "True",
        "None",
        "[4, 0, [7]] 0",
        "None",
        "[2.0, 3.0, 4.0] float16 /cache/name",
    ]


@wp.kernel(enable_backward=False)
def add_cubes(x: wp.array[float], loss: wp.array[float]):
    loss[0] += x[wp.tid()] ** 3.0


def sum_of_cubes(x):
    loss = zeros()
    wp.capture_if(wp.ones(1, dtype=int), lambda: wp.launch(add_cubes, 3, [x, loss]))
    return loss


@pytest.mark.filterwarnings("error")
def test_force_backward_differentiates_every_kernel(device):
    expect(gradient(sum_of_cubes, force_backward=True), [3, 12, 27])
    expect(gradient(sum_of_cubes, force_backward=True, memory_budget=4096), [3, 12, 27])
    expect(hvp(sum_of_cubes, [leaf()], [wp.ones(3)])[0], [6, 12, 18])
    x = leaf()
    with wp.ScopedCapture() as capture:
        gradient(sum_of_cubes, x, force_backward=True)
    wp.capture_launch(capture.graph)
    expect(x.grad, [3, 12, 27])


def test_numpy_integers_wrap_as_in_warp():
    code = "import numpy; print(wp.array(numpy.int64([2**32 + 5]), dtype=int, device='cpu'))"
    assert printed_by(code) == "[5]"
