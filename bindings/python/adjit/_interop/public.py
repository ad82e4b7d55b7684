"""The public functions. None imports PyTorch or JAX until it is called."""

from adjit._interop.dlpack import from_dlpack, to_dlpack
from adjit._interop.jax_arrays import (
    device_from_jax,
    device_to_jax,
    dtype_from_jax,
    dtype_to_jax,
    from_jax,
    to_jax,
)
from adjit._interop.jax_function import jax_function
from adjit._interop.torch_arrays import (
    device_from_torch,
    device_to_torch,
    dtype_from_torch,
    dtype_to_torch,
    from_torch,
    stream_from_torch,
    stream_to_torch,
    to_torch,
)
from adjit._interop.torch_function import torch_function

__all__ = [
    "device_from_jax",
    "device_from_torch",
    "device_to_jax",
    "device_to_torch",
    "dtype_from_jax",
    "dtype_from_torch",
    "dtype_to_jax",
    "dtype_to_torch",
    "from_dlpack",
    "from_jax",
    "from_torch",
    "jax_function",
    "stream_from_torch",
    "stream_to_torch",
    "to_dlpack",
    "to_jax",
    "to_torch",
    "torch_function",
]
