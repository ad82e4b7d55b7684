"""Textures: structs that hold their texels, for texture_sample()."""

from __future__ import annotations

import math
from enum import IntEnum
from itertools import pairwise
from typing import Any, ClassVar

import numpy as np

import adjit as wp
from adjit._arrays.array import array
from adjit._core.errors import ArgumentError, ArgumentTypeError, Error
from adjit._devices.device import Device, DeviceLike, get_device
from adjit._types.annotations import element_type
from adjit._types.layout import Shape, as_shape
from adjit._types.structs import StructValue, struct

__all__ = [
    "Texture",
    "Texture1D",
    "Texture2D",
    "Texture3D",
    "TextureAddressMode",
    "TextureFilterMode",
]


class TextureFilterMode(IntEnum):
    CLOSEST = 0
    LINEAR = 1


class TextureAddressMode(IntEnum):
    """What lies outside a texture: copies, its edge, mirror images, or zeros."""

    WRAP = 0
    CLAMP = 1
    MIRROR = 2
    BORDER = 3


# Each type of data, and the value of it that a sample gives as 1. None if it is not scaled.
_FULL_SCALE: dict[Any, int | None] = {
    wp.float32: None,
    wp.float16: None,
    wp.uint8: 255,
    wp.uint16: 65535,
    wp.int8: 127,
    wp.int16: 32767,
    wp.int32: None,
    wp.uint32: None,
}
_FORMATS = list(_FULL_SCALE)
_LARGEST_EXTENT = 2**28
_MOST_SCALARS = 2**31 - 1

# As in builtins/library/texture.aj.
_NUMBER_FIELDS = (
    *("width", "height", "depth", "num_channels", "num_mip_levels"),
    *("format", "filter_mode", "mip_filter_mode"),
    *("address_mode_u", "address_mode_v", "address_mode_w"),
)
_FIELDS = {"texels": array[float], **dict.fromkeys(_NUMBER_FIELDS, int), "normalized_coords": bool}


@wp.kernel
def _convert(data: wp.array[Any], full_scale: float, texels: wp.array[float]) -> None:
    i = wp.tid()
    value = float(data[i])
    texels[i] = wp.where(full_scale > 0.0, wp.max(value / full_scale, -1.0), value)


@wp.kernel
def _halve(fine: wp.array4d[float], coarse: wp.array4d[float]) -> None:
    z, y, x, channel = wp.tid()
    total = wp.float64(0.0)
    for corner in range(8):
        k = wp.min(2 * z + corner // 4, fine.shape[0] - 1)
        j = wp.min(2 * y + corner // 2 % 2, fine.shape[1] - 1)
        i = wp.min(2 * x + corner % 2, fine.shape[2] - 1)
        total += wp.float64(fine[k, j, i, channel])
    coarse[z, y, x, channel] = float(total / 8.0)


def _as_scalars(data: Any, device: Device) -> array:
    if not isinstance(data, (array, np.ndarray)):
        raise ArgumentTypeError(f"a texture's data is an array, not {type(data).__name__}")
    if isinstance(data, np.ndarray):
        return array(data, device=device)
    scalars = data.contiguous().to(device)
    return scalars.view(wp.dtype_from_numpy(data.dtype._numpy_)) if data.dtype._shape_ else scalars


def _mode(kind: Any, given: Any, default: Any) -> int:
    try:
        return int(kind(default if given is None else given))
    except ValueError:
        raise ArgumentError(f"{given!r} is not a {kind.__name__}") from None


class Texture(StructValue):
    """Values on a grid, which kernels interpolate with texture_sample().

    `data` has the shape (depth, height, width), without the axes that the texture lacks, and may
    end with an axis of 2 or 4 channels. Without it, the sizes give a texture of zeros. With
    neither, the texture is empty. `num_mip_levels=0` asks for all levels. `texels` holds them as
    float32.
    """

    __slots__ = ("_data",)  # The data as given, unless that is `texels`.
    ndim: ClassVar[int]

    _data: array | None
    texels: Any
    width: int
    height: int
    depth: int
    num_channels: int
    num_mip_levels: int
    format: int

    def __init__(
        self,
        data: Any = None,
        *sizes: int,
        width: int = 0,
        height: int = 0,
        depth: int = 0,
        num_channels: int = 0,
        dtype: Any = None,
        filter_mode: int | None = None,
        address_mode: Any = TextureAddressMode.CLAMP,
        address_mode_u: int | None = None,
        address_mode_v: int | None = None,
        address_mode_w: int | None = None,
        normalized_coords: bool = True,
        num_mip_levels: int = 1,
        mip_filter_mode: int | None = None,
        device: DeviceLike = None,
        surface_access: bool = False,
        requires_grad: bool = False,
    ) -> None:
        if type(self) is Texture:
            raise ArgumentTypeError("make a Texture1D, a Texture2D or a Texture3D")
        super().__init__()
        object.__setattr__(self, "_data", None)
        extents = (*sizes, *(width, height, depth)[len(sizes) :])[: self.ndim][::-1]
        if data is None and not any(extents):
            return
        if data is None:
            shape = as_shape((*extents, num_channels or 1), "a texture's size")
            data = wp.zeros(shape, element_type(dtype or float), device)
        scalars = _as_scalars(data, get_device(device))
        self._set_layout(scalars, num_mip_levels)
        self._set_filters(filter_mode, mip_filter_mode)
        self._set_address_modes(address_mode, (address_mode_u, address_mode_v, address_mode_w))
        self.normalized_coords = normalized_coords

        count = sum(map(math.prod, self._level_shapes()))
        if count > _MOST_SCALARS:
            raise ArgumentError(f"a texture holds at most {_MOST_SCALARS} numbers, not {count}")
        self.texels = wp.empty(count, float, scalars.device, requires_grad)
        if self.dtype is not wp.float32:
            object.__setattr__(self, "_data", wp.empty(scalars.size, self.dtype, scalars.device))
        self._load(scalars)

    def _set_layout(self, scalars: array, levels: int) -> None:
        if scalars.dtype not in _FULL_SCALE:
            names = ", ".join(each.__name__ for each in _FORMATS)
            raise ArgumentTypeError(f"a texture holds one of {names}, not {scalars.dtype.__name__}")
        extents, channels = scalars.shape[: self.ndim], scalars.shape[self.ndim :]
        fits = all(0 < extent <= _LARGEST_EXTENT for extent in extents)
        if not fits or len(extents) < self.ndim or channels not in ((), (1,), (2,), (4,)):
            raise ArgumentError(
                f"a {type(self).__name__} needs {self.ndim} extents from 1 to 2^28, and then 1, 2"
                f" or 4 channels, but got the shape {scalars.shape}"
            )
        most_levels = max(extents).bit_length()
        if not 0 <= levels <= most_levels:
            raise ArgumentError(f"`num_mip_levels` is from 0 to {most_levels} here, not {levels}")
        self.depth, self.height, self.width = (1, 1, *extents)[-3:]
        self.num_channels = math.prod(channels)
        self.num_mip_levels = levels or most_levels
        self.format = _FORMATS.index(scalars.dtype)

    def _set_filters(self, within: int | None, between: int | None) -> None:
        is_exact = self.dtype in (wp.int32, wp.uint32)
        default = TextureFilterMode.CLOSEST if is_exact else TextureFilterMode.LINEAR
        self.filter_mode = _mode(TextureFilterMode, within, default)
        self.mip_filter_mode = _mode(TextureFilterMode, between, default)
        if is_exact and (self.filter_mode or (self.is_mipmapped and self.mip_filter_mode)):
            raise ArgumentError("32-bit integers need a filter_mode and mip_filter_mode of CLOSEST")

    def _set_address_modes(self, common: Any, by_axis: tuple[int | None, ...]) -> None:
        defaults = common if isinstance(common, (tuple, list)) else (common,) * 3
        defaults = (*defaults, *[TextureAddressMode.CLAMP] * 3)
        for axis, given, default in zip("uvw", by_axis, defaults, strict=False):
            setattr(self, f"address_mode_{axis}", _mode(TextureAddressMode, given, default))

    def _level_shapes(self) -> list[Shape]:
        extents = (self.depth, self.height, self.width)
        return [
            (*(max(extent >> level, 1) for extent in extents), self.num_channels)
            for level in range(self.num_mip_levels)
        ]

    def _load(self, scalars: array) -> None:
        levels, start = [], 0
        for shape in self._level_shapes():
            levels.append(self.texels[start : start + math.prod(shape)].reshape(shape))
            start += math.prod(shape)
        wp.copy(levels[0] if self._data is None else self._data, scalars)
        if self._data is not None:
            inputs = [self._data, _FULL_SCALE[self.dtype] or 0, self.texels]
            wp.launch(_convert, scalars.size, inputs, device=self.device)
        for fine, coarse in pairwise(levels):
            wp.launch(_halve, coarse.shape, [fine, coarse], device=self.device)

    @property
    def dtype(self) -> Any:
        """The type of the data that it was made from."""
        return _FORMATS[self.format]

    @property
    def device(self) -> Device:
        return get_device(None if self.texels is None else self.texels.device)

    @property
    def is_mipmapped(self) -> bool:
        return self.num_mip_levels > 1

    @property
    def id(self) -> int:
        """A number that no other live texture has. 0 if it is empty."""
        return 0 if self.texels is None else int(self.texels._array_handle)

    @property
    def cuda_texture(self) -> int:
        raise Error("a texture is sampled from plain memory, so it has no CUDA texture object")

    cuda_array = cuda_surface = cuda_texture

    def _stored(self) -> array:
        """Its data, flat and in its own dtype."""
        if self.texels is None or self.is_mipmapped:
            raise ArgumentError("an empty or mipmapped texture cannot be copied; make another")
        if self.dtype is not wp.float32 and self._data is None:
            raise ArgumentError("this texture came out of an array, and has only its `texels`")
        stored: array = self.texels if self._data is None else self._data
        return stored

    def _check_fit(self, shape: Shape, dtype: Any) -> None:
        own = (*(self.depth, self.height, self.width)[-self.ndim :], self.num_channels)
        if own not in (shape, (*shape, 1)) or dtype != self.dtype._numpy_:
            raise ArgumentError(
                f"the texture has shape {own} and type {self.dtype.__name__},"
                f" not {shape} and {dtype}"
            )

    def _shaped(self) -> array:
        return self._stored().reshape(self._level_shapes()[0][3 - self.ndim :])

    def copy_from(self, src: Any) -> None:
        """Take new data from an array, a NumPy array or a texture of this shape and dtype."""
        self._stored()
        scalars = _as_scalars(src._shaped() if isinstance(src, Texture) else src, self.device)
        self._check_fit(scalars.shape, scalars.dtype._numpy_)
        self._load(scalars)

    def copy_to(self, dst: Any) -> None:
        """Give the data to an array, a NumPy array or a texture of this shape and dtype."""
        stored = self._stored()
        if isinstance(dst, Texture):
            dst.copy_from(self)
        elif isinstance(dst, np.ndarray):
            self._check_fit(dst.shape, dst.dtype)
            dst[...] = stored.numpy().reshape(dst.shape)
        elif isinstance(dst, array):
            self._check_fit(dst.shape + dst.dtype._shape_, dst.dtype._numpy_)
            wp.copy(dst.view(self.dtype), stored)
        else:
            raise ArgumentTypeError(f"a texture cannot be copied to {type(dst).__name__}")


def _as_struct(definition: Any) -> Any:
    """Gives the class the fields of the library's struct of its name."""
    layout = struct(type(definition.__name__, (), {"__annotations__": _FIELDS}))
    for name in ("_fields_", "_spelling_", "_numpy_", "_holds_arrays_"):
        setattr(definition, name, getattr(layout, name))
    return definition


@_as_struct
class Texture1D(Texture):
    ndim = 1


@_as_struct
class Texture2D(Texture):
    ndim = 2


@_as_struct
class Texture3D(Texture):
    ndim = 3
