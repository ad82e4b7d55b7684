"""adjit: a JIT kernel runtime with automatic differentiation.

`import adjit as wp` runs programs written for the core API of NVIDIA Warp.
"""

# Each import is an export. The builtins come first, so that Python's own versions replace them.
# ruff: noqa: F403, I001

from builtins import float as float, int as int
from typing import TYPE_CHECKING as _TYPE_CHECKING, Any as _Any

from adjit._language.builtins import *
from adjit._types.constants import *
from adjit._types.named_types import *

from adjit import config as config, types as types
from adjit._types.annotations import fixedarray as fixedarray, ref as ref
from adjit._arrays.array import (
    array as array,
    array1d as array1d,
    array2d as array2d,
    array3d as array3d,
    array4d as array4d,
)
from adjit._types.composites import (
    matrix as matrix,
    quaternion as quaternion,
    transform_expand as transform_expand,
    transformation as transformation,
    vector as vector,
)
from adjit._arrays.copying import clone as clone, copy as copy
from adjit._arrays.creation import (
    empty as empty,
    empty_like as empty_like,
    from_numpy as from_numpy,
    full as full,
    full_like as full_like,
    ones as ones,
    ones_like as ones_like,
    zeros as zeros,
    zeros_like as zeros_like,
)
from adjit._language.definition import constant as constant, static as static
from adjit._devices.device import (
    Device as Device,
    DeviceLike as DeviceLike,
    ScopedDevice as ScopedDevice,
    get_cuda_device as get_cuda_device,
    get_cuda_device_count as get_cuda_device_count,
    get_cuda_devices as get_cuda_devices,
    get_device as get_device,
    get_devices as get_devices,
    get_preferred_device as get_preferred_device,
    init as init,
    is_cpu_available as is_cpu_available,
    is_cuda_available as is_cuda_available,
    is_device_available as is_device_available,
    set_device as set_device,
    synchronize as synchronize,
    synchronize_device as synchronize_device,
)
from adjit._core.errors import (
    AdjitWarning as AdjitWarning,
    ArgumentError as ArgumentError,
    ArgumentTypeError as ArgumentTypeError,
    CompilerError as CompilerError,
    Error as Error,
    GradientError as GradientError,
    KernelFault as KernelFault,
    OutOfMemoryError as OutOfMemoryError,
    SourceError as SourceError,
)
from adjit._language.function import (
    Function as Function,
    adjoint as adjoint,
    func as func,
    func_grad as func_grad,
    func_native as func_native,
    func_replay as func_replay,
    grad as grad,
    hessian as hessian,
    jacobian as jacobian,
)
from adjit._language.kernel import (
    Kernel as Kernel,
    kernel as kernel,
    load_module as load_module,
    overload as overload,
)
from adjit._run.launch import Launch as Launch, launch as launch
from adjit._language.options import (
    DeterministicMode as DeterministicMode,
    Module as Module,
    get_module as get_module,
    get_module_options as get_module_options,
    set_module_options as set_module_options,
)
from adjit._arrays.parameter import Parameter as Parameter
from adjit._types.scalars import (
    Float as Float,
    Int as Int,
    Scalar as Scalar,
    bool as bool,
    dtype_from_numpy as dtype_from_numpy,
    dtype_to_numpy as dtype_to_numpy,
    bfloat16 as bfloat16,
    float16 as float16,
    float32 as float32,
    float64 as float64,
    int8 as int8,
    int16 as int16,
    int32 as int32,
    int64 as int64,
    uint8 as uint8,
    uint16 as uint16,
    uint32 as uint32,
    uint64 as uint64,
)
from adjit._types.structs import struct as struct
from adjit._run.tape import Tape as Tape
from adjit._run.launch import launch_tiled as launch_tiled
from adjit._language.tiles import (
    BvhQueryTiled as BvhQueryTiled,
    MeshQueryAABBTiled as MeshQueryAABBTiled,
    tile as tile,
    tile_stack as tile_stack,
)

# Optional parts are imported on first use, which keeps `import adjit` quick.
if _TYPE_CHECKING:
    from adjit._language.bundle import *
    from adjit._core.cache import *
    from adjit._run.custom import *
    from adjit._run.graph import *
    from adjit._run.occupancy import *
    from adjit._spatial.hash_grid import *
    from adjit._interop.public import *
    from adjit._spatial.mesh import *
    from adjit._spatial.texture import *
    from adjit._run.indexed import *
    from adjit._language.mapping import *
    from adjit._devices.peer import *
    from adjit._devices.pool import *
    from adjit._devices.profile import *
    from adjit._devices.stream import *
    from adjit._devices.timer import *

_LAZY_MODULES = ("autograd", "instrument", "optim", "sparse", "utils")
_LAZY_PARTS = (
    "_devices.timer",
    "_devices.profile",
    "_devices.stream",
    "_run.graph",
    "_run.custom",
    "_run.occupancy",
    "_devices.pool",
    "_devices.peer",
    "_core.cache",
    "_language.bundle",
    "_spatial.hash_grid",
    "_interop.public",
    "_spatial.mesh",
    "_spatial.texture",
    "_run.indexed",
    "_language.mapping",
)


def _import(name: str) -> _Any:
    import importlib

    return importlib.import_module(f"adjit.{name}")


def __getattr__(name: str) -> _Any:
    if name == "__version__":
        return config.version
    if name in _LAZY_MODULES or name == "mpi":  # which dir() leaves out, since it starts MPI
        return _import(name)
    # The import system asks for a private module here before it loads it.
    for part_name in () if name.startswith("_") else _LAZY_PARTS:
        if name in (part := _import(part_name)).__all__:
            return globals().setdefault(name, getattr(part, name))
    hint = "" if name.startswith("_") else _import("_core.absent").hint_for(name)
    error = AttributeError(f"module 'adjit' has no attribute '{name}'{hint}")
    if hint:
        error.name = ""  # or Python would add its guess at a typo
    raise error


def __dir__() -> list[str]:
    lazy_names = [name for part in _LAZY_PARTS for name in _import(part).__all__]
    return sorted({*globals(), *_LAZY_MODULES, *lazy_names})
