"""Options as Python sees them, and the modules that group kernels under one set of them."""

from __future__ import annotations

import ctypes
import operator
import os
import sys
from collections.abc import Callable, Mapping
from enum import IntEnum
from types import ModuleType
from typing import TYPE_CHECKING, Any

from adjit._core.errors import ArgumentError, ArgumentTypeError
from adjit._core.native import INHERIT, Owner, check, create, lib
from adjit._types.constants import LOG_INFO

if TYPE_CHECKING:
    from adjit._language.kernel import Kernel

# Settings of Warp's that change no result here. Programs may set them, to no effect.
IGNORED: dict[str, Any] = {
    "cache_kernels": True,
    "compile_time_trace": False,
    "cpu_compiler_flags": None,
    "cuda_arch_suffix": None,
    "cuda_max_registers": None,
    "cuda_output": None,
    "default_grid_stride": True,
    "deterministic_debug": False,
    "deterministic_max_records": 0,
    "enable_cuda_smem_spilling": None,
    "enable_graph_capture_module_load_by_default": True,
    "enable_mathdx_fft": False,
    "enable_mathdx_gemm": False,
    "enable_mathdx_solver": False,
    "enable_mempools_at_init": True,
    "enable_tiles_in_stack_memory": None,
    "enable_vector_component_overwrites": True,
    "enable_wide_array_access": True,
    "grid_stride": None,
    "launch_bounds": None,
    "legacy_cpu_linker": False,
    "line_directives": True,
    "lineinfo": False,
    "llvm_cuda": False,
    "load_module_max_workers": 0,
    "log_level": LOG_INFO,
    "mode": "release",
    "optimization_level": None,
    "print_launches": False,
    "ptx_target_arch": None,
    "quiet": True,
    "track_memory": False,
    "use_precompiled_headers": False,
    "verbose_warnings": False,
    "verify_autograd_array_access": False,
    "verify_cuda": False,
}

_SWITCHES = {
    "check_bounds",
    "check_races",
    "enable_backward",
    "enable_cpu_blocks",
    "fast_math",
    "fuse_fp",
    "interpret",
    "serial",
    "simd",
    "verify_fp",
}


class DeterministicMode(IntEnum):
    """The values of the option `deterministic`. The last two have the same effect."""

    NOT_GUARANTEED = 0
    RUN_TO_RUN = 1
    GPU_TO_GPU = 2


def option_names() -> list[str]:
    names: list[str] = []
    while name := lib.aj_option_at(len(names)):
        names.append(name.decode())
    return names


def read_option(getter: Any, name: str, *handle: int) -> int:
    value = ctypes.c_int64()
    check(getter(*handle, name.encode(), ctypes.byref(value)))
    if name == "deterministic":
        return DeterministicMode(value.value)
    return bool(value.value) if name in _SWITCHES else value.value


def write_option(setter: Any, name: str, value: Any, *handle: int) -> None:
    """None removes the setting."""
    if not isinstance(name, str):
        raise ArgumentTypeError(f"an option's name is text, not {name!r}")
    if name in IGNORED:
        return
    read_option(lib.aj_get_option, name)  # An unknown name is the more useful complaint.
    try:
        number = INHERIT if value is None else operator.index(value)
    except TypeError:
        raise ArgumentTypeError(
            f"option '{name}' needs a bool, an integer or None, but got {value!r}"
        ) from None
    if value is not None and abs(number) >= -INHERIT:
        raise ArgumentError(f"option '{name}' cannot be as large as {number}")
    check(setter(*handle, name.encode(), number))


class Options(dict[str, Any]):
    """A dictionary of options in which every change takes effect."""

    def __init__(self, values: Mapping[str, Any], apply: Callable[[str, Any], None]) -> None:
        super().__init__(values)
        self._apply = apply

    def __setitem__(self, name: str, value: Any) -> None:
        self._apply(name, value)
        super().__setitem__(name, value)

    def __delitem__(self, name: str) -> None:
        self._apply(name, None)
        super().__delitem__(name)

    def update(self, *args: Any, **kwargs: Any) -> None:
        for name, value in dict(*args, **kwargs).items():
            self[name] = value

    def __ior__(self, options: Any) -> Options:  # type: ignore[misc, override]
        self.update(options)
        return self

    def setdefault(self, name: str, default: Any = None) -> Any:
        if name not in self:
            self[name] = default
        return self[name]

    def pop(self, name: str, *default: Any) -> Any:
        if name in self:
            self._apply(name, None)
        return super().pop(name, *default)

    def popitem(self) -> tuple[str, Any]:
        name, value = super().popitem()
        self._apply(name, None)
        return name, value

    def clear(self) -> None:
        while self:
            self.popitem()


class Module(Owner):
    """Kernels that share options: by default, those of one Python module.

    With `source`, it holds the kernels of that kernel IR text, which get_kernel() finds.
    """

    def __init__(self, name: str, source: str | None = None) -> None:
        if not isinstance(name, str) or not isinstance(source, (str, type(None))):
            raise ArgumentTypeError("a Module needs a name and, if any, kernel IR, both as text")
        self.name = name
        text = None if source is None else source.encode()
        self._own(
            create(lib.aj_module_create, name.encode(errors="replace"), text), lib.aj_module_release
        )

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Module:
        """The module in a `.aj` file or a bundle."""
        module = cls.__new__(cls)
        module.name = os.fspath(path)
        module._own(create(lib.aj_module_load, os.fsencode(path)), lib.aj_module_release)
        return module

    def get_kernel(self, name: str) -> Kernel:
        """A kernel of this module's kernel IR, for launch()."""
        from adjit._language.kernel import TextKernel

        return TextKernel(self, name)

    def __repr__(self) -> str:
        return f"Module({self.name!r})"

    @property
    def options(self) -> dict[str, Any]:
        """The value in effect of each option."""
        getter = lib.aj_module_get_option
        values = {name: read_option(getter, name, self._handle) for name in option_names()}
        return Options(values, self._set_option)

    def _set_option(self, name: str, value: Any) -> None:
        write_option(lib.aj_module_set_option, name, value, self._handle)


_modules: dict[str, Module] = {}


def get_module(name: str) -> Module:
    """The module of that name, which is made if it is new."""
    return _modules.get(name) or _modules.setdefault(name, Module(name))


def find_module(module: Module | ModuleType | str | None) -> Module:
    """None means the module that called this function's caller."""
    if isinstance(module, Module):
        return module
    if module is None:
        return get_module(sys._getframe(2).f_globals.get("__name__", "__main__"))
    if not isinstance(module, (str, ModuleType)):
        raise ArgumentTypeError(f"expected a module or its name, but got {module!r}")
    return get_module(module if isinstance(module, str) else module.__name__)


def set_module_options(
    options: Mapping[str, Any], module: Module | ModuleType | str | None = None
) -> None:
    """Set options for a module's kernels, by default the caller's. None removes a setting."""
    if not isinstance(options, Mapping):
        raise ArgumentTypeError(f"options come as a dictionary of names and values: {options!r}")
    found = find_module(module)
    for name, value in options.items():
        found._set_option(name, value)


def get_module_options(module: Module | ModuleType | str | None = None) -> dict[str, Any]:
    """The options in effect for a module, by default the caller's."""
    return find_module(module).options
