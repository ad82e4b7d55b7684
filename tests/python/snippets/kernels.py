"""Runs the snippets in kernel IR: one thread of each kernel and its adjoint, on zeros."""

import ctypes
import re
import struct

import adjit as wp
from adjit._core import native
from adjit._core.native import check, create, lib

EXTENT = 8
ARGUMENT = struct.Struct("=IIQQQ")
ZEROS = ctypes.create_string_buffer(4096)
ID_TYPE = "u64"


def parameter_types(kernel):
    types, spelling = [], ctypes.c_char_p()
    while lib.aj_kernel_param_at(kernel, len(types), ctypes.byref(spelling)):
        types.append(spelling.value.decode())
    return types


def make_argument(spelling, arrays):
    if found := re.fullmatch(r"(.*)\[(,*)\]", spelling, re.DOTALL):
        cpu, ndim = wp.get_device("cpu")._handle, len(found[2]) + 1
        shape = native.Extents(*[EXTENT] * ndim)
        flags = native.REQUIRES_GRAD
        arrays.append(create(lib.aj_array_create, cpu, found[1].encode(), ndim, shape, flags))
        return ARGUMENT.pack(native.ARG_ARRAY, 0, arrays[-1], 0, 0)
    size = ctypes.c_size_t()
    check(lib._shared_object.aj_type_layout(spelling.encode(), ctypes.byref(size), None))
    return ARGUMENT.pack(native.ARG_VALUE, size.value, ctypes.addressof(ZEROS), 0, 0)


def launch_once(kernel):
    layout = struct.Struct(native.LAUNCH_CONFIG_FORMAT)
    config = layout.pack(layout.size, 0, wp.get_device("cpu")._handle, 1, 0, 1, 0, 0, 0, 0)
    arrays = []
    try:
        arguments = [make_argument(each, arrays) for each in parameter_types(kernel)]
        with wp.Tape() as tape:
            check(lib.aj_launch(kernel, config, b"".join(arguments), len(arguments)))
        tape.backward()
    finally:
        for each in arrays:
            lib.aj_array_release(each)


def run_kernels(snippet):
    code = re.sub(r"//.*", "", snippet.code)
    # A function is checked only where it is called.
    for name in re.findall(r"\bfunc (\w+)", code):
        assert re.search(rf"(?<!func )\b{name}\b", code), f"nothing calls {name}"
    names = re.findall(r"^kernel (\w+)", code, re.MULTILINE)
    assert names, "the snippet needs a kernel; tag it `text` if it is no kernel IR"

    concrete = re.sub(
        r"^kernel .*", lambda line: re.sub(r"\bT\b", "f32", line[0]), snippet.code, flags=re.M
    )
    module = wp.Module(snippet.page.name, "\n" * (snippet.line - 1) + concrete)
    module.options["interpret"] = "native" not in code
    for name in names:
        kernel = module.get_kernel(name)
        handle = kernel._loaded._handle
        check(lib.aj_kernel_check(handle))
        if ID_TYPE not in parameter_types(handle):  # zero is the id of nothing
            launch_once(handle)
