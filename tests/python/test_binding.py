"""The package against the C header, and what importing it costs."""

import copy
import ctypes
import os
import re
import struct
import subprocess
import sys
from pathlib import Path

import pytest

import adjit as wp
from adjit._core import native

HEADER = (Path(__file__).parents[2] / "include" / "adjit.h").read_text()


def run_python(code, **variables):
    environment = {**os.environ, **variables}
    command = [sys.executable, "-c", code]
    return subprocess.run(command, env=environment, capture_output=True, text=True, timeout=60)


def c_type(declaration):
    if "*" in declaration or re.search("_(visitor|callback|hook) ", declaration):
        return "pointer"
    names = {"void": None, "aj_status": ctypes.c_int}
    word = declaration.split()[0]
    if f"}} {word};" in HEADER and word != "aj_status":
        return ctypes.c_int
    return names[word] if word in names else getattr(ctypes, "c_" + word.removesuffix("_t"), None)


def python_type(kind):
    is_pointer = kind in (ctypes.c_void_p, ctypes.c_char_p, ctypes.py_object)
    is_pointer |= hasattr(kind, "_restype_")
    return "pointer" if is_pointer else kind


@pytest.mark.parametrize("name", native.PROTOTYPES)
def test_each_prototype_is_the_headers(name):
    result, parameters = re.search(rf"AJ_API ([^(;]*?){name}\((.*?)\);", HEADER, re.S).groups()
    parts = [result, *([] if parameters == "void" else parameters.split(","))]
    declared = [c_type(part.replace("size_t", "size_t_t")) for part in parts]
    assert [python_type(kind) for kind in native.PROTOTYPES[name]] == declared


def test_constants_are_the_headers():
    ours = {name: value for name, value in vars(native).items() if isinstance(value, int)}
    found = re.findall(r"\bAJ_(\w+) = (\d+)(?: << (\d+))?", HEADER)
    theirs = {name: int(value) << int(shift or 0) for name, value, shift in found}
    shared = ours.keys() & theirs.keys()
    assert {"ARG_VALUE", "RETAIN_GRAD", "LAUNCH_UNRECORDED", "ERR_STATE"} <= shared
    assert {name: ours[name] for name in shared} == {name: theirs[name] for name in shared}


def test_struct_layouts_are_the_librarys():
    @wp.struct
    class Inner:
        flag: bool
        half: wp.vec3h

    @wp.struct
    class Outer:
        small: wp.int8
        inner: Inner
        wide: wp.mat22d
        last: wp.uint16

    for kind in (Inner, Outer, wp.transformh, wp.spatial_matrixd):
        described = wp.zeros(1, kind, "cpu")._describe()
        assert described.element_size == wp.types.type_size_in_bytes(kind)
    assert struct.calcsize(native.LAUNCH_CONFIG_FORMAT) == 64


def test_importing_loads_no_optional_part():
    loaded = run_python("import sys, adjit; print(*sys.modules)").stdout.split()
    assert "adjit._run.launch" in loaded
    assert not {
        "adjit.optim",
        "adjit._language.translate",
        "adjit._types.evaluate",
        "difflib",
    } & set(loaded)


def test_a_missing_library_says_what_to_do(tmp_path):
    result = run_python("import adjit", ADJIT_LIBRARY=str(tmp_path / "absent.so"))
    assert "ImportError" in result.stderr
    assert "absent.so" in result.stderr
    assert "ADJIT_LIBRARY" in result.stderr


def test_exit_is_silent_while_arrays_views_and_tapes_live():
    result = run_python(
        "import numpy as np, adjit as wp\n"
        "shared = wp.array(np.ones(3), device='cpu', copy=False, requires_grad=True)\n"
        "view = shared.numpy()[1:]\n"
        "tape = wp.Tape().__enter__()\n"
        "cycle = [wp.clone(shared), tape]; cycle.append(cycle)"
    )
    assert (result.returncode, result.stderr) == (0, "")


def test_clearing_the_cache_makes_the_next_kernel_compile(tmp_path):
    (tmp_path / "notes.txt").write_text("kept")
    result = run_python(
        "import adjit as wp\n"
        f"wp.config.kernel_cache_dir = {str(tmp_path)!r}\n"
        "wp.config.verbose = True\n"
        "for clear in (False, False, True):\n"
        "    clear and wp.clear_kernel_cache()\n"
        "    module = wp.Module('one', 'kernel k(x: f32[]) { x[0] = 1 }')\n"
        "    wp.launch(module.get_kernel('k'), 1, [wp.zeros(1, device='cpu')], device='cpu')\n"
        "    del module"
    )
    events = [line.split()[0] for line in result.stdout.splitlines()]
    assert events == ["compiled", "loaded", "compiled"], result.stderr
    assert (tmp_path / "notes.txt").read_text() == "kept"


def test_handles_are_never_copied():
    for owner in (wp.Tape(), wp.Module("empty")):
        for duplicate in (copy.copy, copy.deepcopy):
            with pytest.raises(TypeError, match="cannot be copied"):
                duplicate(owner)
    model = {
        "kernel": wp.Module("one", "kernel k() {}").get_kernel("k"),
        "device": wp.get_device("cpu"),
    }
    assert all(part is model[name] for name, part in copy.deepcopy(model).items())


def test_kernel_ir_text_and_files_launch(device, tmp_path):
    source = "kernel shift(x: vec2[], by: vec2, k: f32) { x[tid()] += k * by }"
    (tmp_path / "shift.aj").write_text(source)
    x = wp.zeros(3, wp.vec2)
    for module in (wp.Module("text", source), wp.Module.load(tmp_path / "shift.aj")):
        wp.launch(module.get_kernel("shift"), 3, [x, wp.vec2(1, 2), 0.5])
    assert x.numpy().tolist() == [[1, 2]] * 3
    with pytest.raises(wp.ArgumentError, match="shift"):
        module.get_kernel("shfit")
