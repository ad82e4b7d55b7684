"""Calls the hand-written C and CUDA, which take the same arguments."""

import ctypes
import functools
import os
import platform
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks import native
from benchmarks.problems import Array, Problem

FOLDER = Path(__file__).parent
C_FLAGS = ["-O3", "-march=native", "-ffast-math", "-fopenmp", "-fPIC"]
if platform.machine() == "x86_64":
    C_FLAGS.append("-mprefer-vector-width=512")


@functools.cache
def library_for(device: str) -> ctypes.CDLL:
    if device == "cpu":
        library = native.build("gcc", *C_FLAGS, FOLDER / "by_hand.c", "-lm")
    else:
        os.environ.setdefault("CUDA_VISIBLE_DEVICES", device.partition(":")[2])
        flags = ["-O3", "-arch=native", "-Xcompiler=-fPIC"]
        library = native.build("nvcc", *flags, FOLDER / "by_hand.cu")
    library.buffer_create.restype = ctypes.c_void_p
    return library


class Buffer:
    """An array in the device's memory, which ctypes passes as its address."""

    def __init__(self, library: ctypes.CDLL, values: Array) -> None:
        self.library = library
        self.shape = values.shape
        self.bytes = ctypes.c_size_t(values.nbytes)
        self._as_parameter_ = ctypes.c_void_p(library.buffer_create(self.bytes))
        self.copy_from(np.ascontiguousarray(values).ctypes)

    def __del__(self) -> None:
        self.library.buffer_release(self)

    def copy_from(self, source: Any) -> None:
        self.library.buffer_copy(self, source, self.bytes)

    def numpy(self) -> Array:
        values = np.empty(self.shape, np.float32)
        self.library.buffer_copy(values.ctypes, self, self.bytes)
        return values


class Run:
    def __init__(self, problem: Problem, device: str) -> None:
        library = library_for(device)

        def argument(value: Any) -> Any:
            if isinstance(value, np.ndarray):
                return Buffer(library, value)
            return ctypes.c_float(value) if isinstance(value, float) else value

        sizes = [ctypes.c_long(problem.dim[0]), ctypes.c_long(len(problem.seed))]
        inputs = [*sizes, *map(argument, problem.inputs.values())]
        shapes = [problem.inputs[name].shape for name in problem.differentiated]
        self.grads = [argument(np.zeros(shape, np.float32)) for shape in shapes]
        self.out, self.seed, self.d_out = (argument(problem.seed) for _ in range(3))
        most = max(np.prod(shape) for shape in [*shapes, problem.seed.shape])
        self.zeros = argument(np.zeros(most, np.float32))
        self.forward = functools.partial(library[f"{problem.name}_forward"], *inputs, self.out)
        self.backward = functools.partial(
            library[f"{problem.name}_backward"], *inputs, self.d_out, *self.grads
        )

    def reset_forward(self) -> None:
        self.out.copy_from(self.zeros)

    def reset_backward(self) -> None:
        for grad in self.grads:
            grad.copy_from(self.zeros)
        self.d_out.copy_from(self.seed)

    def output(self) -> Array:
        return self.out.numpy()

    def gradients(self) -> list[Array]:
        return [grad.numpy() for grad in self.grads]
