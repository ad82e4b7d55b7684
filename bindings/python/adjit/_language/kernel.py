"""The @kernel decorator. A kernel is translated and handed to the library at its first launch."""

from __future__ import annotations

import copy
import sys
import weakref
from collections.abc import Callable, Mapping, Sequence
from ctypes import c_void_p
from types import ModuleType
from typing import Any

from adjit._core.errors import ArgumentError, ArgumentTypeError
from adjit._core.native import (
    EMIT_ADJOINT,
    EMIT_FORMS,
    EMIT_LATEST,
    Owner,
    check,
    create,
    lib,
    take_text,
)
from adjit._devices.device import Device, get_device
from adjit._language.arguments import Signature
from adjit._language.definition import MISSING, Definition
from adjit._language.launcher import make_launcher
from adjit._language.options import Module, Options, find_module, write_option
from adjit._types.annotations import as_type


class Loaded(Owner):
    """An aj_kernel, its launcher, and the captured values that its source was made from."""

    def __init__(self, handle: int, source: str, signature: Signature) -> None:
        self._own(handle, lib.aj_kernel_release)
        self.source = source
        self.captures: list[tuple[Callable[[], Any], Any]] = []
        self.launcher = make_launcher(handle, signature)


_kernels: weakref.WeakSet[Kernel] = weakref.WeakSet()


class Kernel:
    """A function that launch() runs once for each index. `options` overrides the module's."""

    def __init__(
        self,
        func: Any,
        key: str | None = None,
        module: Module | ModuleType | str | None = None,
        options: Mapping[str, Any] | None = None,
    ) -> None:
        self._definition = Definition(func, "kernel")
        self.func = func
        self.key: str = key or func.__name__
        self.__name__ = func.__name__
        self.__qualname__ = func.__qualname__
        self.__module__ = func.__module__
        self.__doc__ = func.__doc__
        if module == "unique":
            self.module = Module(f"{func.__module__}.{self.key}")
        else:
            self.module = find_module(module or func.__module__ or "__main__")
        self._is_variation = False
        self._reset(options or {})

    def _reset(self, options: Mapping[str, Any]) -> None:
        self._signature = Signature(self.key, self._definition.types)
        self._loaded: Loaded | None = None
        self.options: dict[str, Any] = Options({}, self._set_option)
        self.options.update(options)
        _kernels.add(self)

    def _variation(self, key: str, definition: Definition) -> Kernel:
        """A copy with another name or other types, which does not count as one of the module's."""
        made = copy.copy(self)
        made.key, made._definition, made._is_variation = key, definition, True
        made._reset(self.options)
        return made

    def __repr__(self) -> str:
        return f"<adjit kernel {self.key}>"

    def __reduce__(self) -> str:
        """Like a function, a kernel is pickled as its name, so it must be a module's global."""
        return str(self.__qualname__)

    def __copy__(self) -> Kernel:
        made = object.__new__(type(self))
        vars(made).update(vars(self))
        return made

    def __deepcopy__(self, memo: object) -> Kernel:
        """Like a function, a kernel is shared by the copies of what holds it."""
        return self

    def __call__(self, *args: Any, **kwargs: Any) -> None:
        raise ArgumentTypeError(
            f"a kernel cannot be called; write launch({self.__name__}, dim, inputs=[...])"
        )

    @property
    def source(self) -> str:
        """The kernel IR that this kernel translates to, with all that it calls."""
        return self._load().source

    def emit(self, form: str = "source", adjoint: bool = False) -> str:
        """The code that the latest launch ran, or the latest adjoint: its "source" or its "ssa"."""
        if form not in EMIT_FORMS:
            raise ArgumentError(f"emit() gives 'source' or 'ssa', not {form!r}")
        wanted = EMIT_FORMS[form] | EMIT_LATEST | (EMIT_ADJOINT if adjoint else 0)
        loaded = self._loaded or self._load()
        return take_text(lib.aj_kernel_emit, loaded._handle, None, None, 0, wanted)

    def _set_option(self, name: str, value: Any) -> None:
        if self._loaded:
            write_option(lib.aj_kernel_set_option, name, value, self._loaded._handle)
        else:
            # An empty module finds a bad name or value now, not at the first launch.
            Module(self.key)._set_option(name, value)

    def _load(self) -> Loaded:
        loaded = self._loaded
        if loaded is None:
            return self._translate()
        for read, value in loaded.captures:
            if read() is not value and read() is not MISSING:
                return self._translate()
        return loaded

    def _translate(self) -> Loaded:
        from adjit._language.translate.program import translate_kernel

        source, captures = translate_kernel(self.key, self._definition)
        loaded = self._loaded
        if loaded is None or loaded.source != source:
            text = source.encode(errors="replace")
            handle = create(lib.aj_kernel_create, self.module._handle, text)
            loaded = Loaded(handle, source, self._signature)
            for name, value in self.options.items():
                write_option(lib.aj_kernel_set_option, name, value, loaded._handle)
        loaded.captures = captures
        self._loaded = loaded
        return loaded


class TextKernel(Kernel):
    """A kernel that was written in kernel IR. Its arguments travel as the types that they have."""

    def __init__(self, module: Module, name: str, handle: int = 0) -> None:
        """It takes over `handle`, or else finds the name in the module."""
        self.key = self.__name__ = self.__qualname__ = name
        self.module = module
        self.options = Options({}, self._set_option)
        handle = handle or create(lib.aj_module_get_kernel, module._handle, name.encode())
        parameters: dict[str, Any] = {}
        while parameter := lib.aj_kernel_param_at(handle, len(parameters), None):
            parameters[parameter.decode()] = None
        self._signature = Signature(name, parameters)
        self._loaded = Loaded(handle, "", self._signature)


def kernel(
    f: Any = None,
    *,
    name: str | None = None,
    module: Module | ModuleType | str | None = None,
    module_options: Mapping[str, Any] | None = None,
    **options: Any,
) -> Any:
    """Make a function a kernel.

    Other keywords set options on the kernel, such as `enable_backward=False`. `module` names the
    module whose options apply, and "unique" makes one for this kernel, with `module_options`.
    """
    if module_options and module != "unique":
        raise ArgumentError('module_options needs module="unique"; else use set_module_options()')

    def decorate(function: Any) -> Kernel:
        made = Kernel(function, name, module, options)
        if module_options:
            made.module.options.update(module_options)
        return made

    return decorate if f is None else decorate(f)


def overload(kernel: Any, arg_types: Mapping[str, Any] | Sequence[Any] | None = None) -> Kernel:
    """A generic kernel with its types fixed, by position or by name.

    Launches need no overload: they compile for the types that they are given. As a decorator, it
    checks the annotations against the generic kernel of the same name and leaves that in place.
    """
    if not isinstance(kernel, Kernel):
        stub = Definition(kernel, "overload")
        generic = sys._getframe(1).f_locals.get(kernel.__name__)
        if not isinstance(generic, Kernel):
            raise ArgumentError(f"@overload needs a kernel named {kernel.__name__} before it")
        overload(generic, {name: kind for name, kind in stub.types.items() if kind})
        return generic

    parameters = kernel._definition.parameters
    if not isinstance(arg_types, Mapping):
        if arg_types is None or len(arg_types) != len(parameters):
            raise ArgumentError(f"an overload of {kernel.key} needs {len(parameters)} types")
        arg_types = dict(zip(parameters, arg_types, strict=True))
    if unknown := arg_types.keys() - set(parameters):
        raise ArgumentError(f"kernel {kernel.key} has no parameter '{min(unknown)}'")
    definition = copy.copy(kernel._definition)
    definition.types = {
        name: as_type(arg_types[name]) if name in arg_types else kind
        for name, kind in kernel._definition.types.items()
    }
    return kernel._variation(kernel.key, definition)


def kernels_of(module: Module) -> list[Kernel]:
    """The kernels that were defined in the module, by name."""
    found = [member for member in _kernels if member.module is module and not member._is_variation]
    index = 0
    while name := lib.aj_module_kernel_at(module._handle, index):
        found.append(module.get_kernel(name.decode()))
        index += 1
    return sorted(found, key=lambda member: member.key)


def load_module(
    module: Module | ModuleType | str | None = None,
    device: Any = None,
    recursive: bool = False,
    block_dim: int | None = None,
) -> None:
    """Compile the kernels of a module now, by default the caller's, and raise any mistake in them.

    They compile side by side, for contiguous arrays that do not overlap. A generic kernel, an
    adjoint, and a launch with other arrays compile when they are first needed. So does a kernel
    with tiles at any other block size than its option's, whatever `block_dim` says.
    """
    del block_dim
    found = find_module(module)
    members = [
        member
        for member in list(_kernels)
        if member.module is found or (recursive and member.module.name.startswith(f"{found.name}."))
    ]
    compile_kernels(members, get_device(device))


def compile_kernels(kernels: Sequence[Kernel], device: Device) -> None:
    compile_loaded([member._load() for member in kernels], device)


def compile_loaded(loaded: Sequence[Loaded], device: Device) -> None:
    handles = (c_void_p * len(loaded))(*(each._handle for each in loaded))
    check(lib.aj_kernels_compile(handles, len(loaded), device._handle))
