"""Options for the whole process, as attributes: `adjit.config.check_bounds = False`.

docs/options.md lists them. Assigning None restores the default. With `verbose`, each compilation
and cache hit is printed. `kernel_cache_dir` is ADJIT_CACHE_DIR; set it before the first launch.
"""

import os as _os
import sys as _sys
from types import ModuleType as _ModuleType
from typing import Any as _Any

from adjit._core import errors as _errors
from adjit._core import native as _native
from adjit._language import options as _options

enable_backward: bool
enable_cpu_blocks: bool
fast_math: bool
max_unroll: int
block_dim: int
check_bounds: bool
verify_fp: bool
deterministic: _options.DeterministicMode
verbose: bool
kernel_cache_dir: str | None
version: str

DeterministicMode = _options.DeterministicMode

_CACHE_VARIABLE = "ADJIT_CACHE_DIR"


def __getattr__(name: str) -> _Any:
    if name == "verbose":
        return _native.verbose
    if name == "version":
        return _native.lib.aj_version().decode()
    if name == "kernel_cache_dir":
        return _os.environ.get(_CACHE_VARIABLE)
    if name in _options.IGNORED:
        return _options.IGNORED[name]
    try:
        return _options.read_option(_native.lib.aj_get_option, name)
    except _errors.ArgumentError as error:
        raise AttributeError(str(error)) from None


def __dir__() -> list[str]:
    return [*_options.option_names(), "kernel_cache_dir", "verbose", "version"]


class _Config(_ModuleType):
    def __setattr__(self, name: str, value: _Any) -> None:
        if name.startswith("__") or name in _options.IGNORED:
            super().__setattr__(name, value)
        elif name == "verbose":
            _native.verbose = bool(value)
        elif name == "kernel_cache_dir" and value is None:
            _os.environ.pop(_CACHE_VARIABLE, None)
        elif name == "kernel_cache_dir":
            _os.environ[_CACHE_VARIABLE] = _os.fspath(value)
        else:
            _options.write_option(_native.lib.aj_set_option, name, value)

    def __delattr__(self, name: str) -> None:
        """Restores the default, which is also how a test's patch of an option is undone."""
        if name in vars(self):
            super().__delattr__(name)
        else:
            setattr(self, name, None)


_sys.modules[__name__].__class__ = _Config
