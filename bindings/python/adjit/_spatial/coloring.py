"""Graph colouring, which finds groups of nodes that can be updated at once."""

from __future__ import annotations

import ctypes
import warnings
from enum import IntEnum
from typing import Any

import numpy as np

from adjit._arrays.array import array, require_array
from adjit._core.errors import AdjitWarning, ArgumentError
from adjit._core.native import check, lib
from adjit._devices.device import DeviceLike
from adjit._types.layout import as_integers


class GraphColoringAlgorithm(IntEnum):
    """Which node comes next: the one with the most coloured neighbours, or the most in all."""

    MCS = 0
    GREEDY = 1


def _handles(edges: array, node_colors: array) -> tuple[int, int]:
    require_array(edges, "`edges`")
    require_array(node_colors, "`node_colors`")
    return edges._array_handle, node_colors._array_handle


def _count(value: Any, name: str) -> int:
    (number,) = as_integers((value,), f"`{name}`")
    if not 0 <= number < 2**31:
        raise ArgumentError(f"`{name}` is from 0 to 2^31 - 1, but got {number}")
    return number


def graph_coloring_assign(
    edges: array, node_colors: array, algorithm: int = GraphColoringAlgorithm.MCS
) -> int:
    """Give each node a colour that none of its neighbours has, and return the number of colours.

    Both arrays are of int32. `edges` has a row of two nodes for each edge.
    """
    count = ctypes.c_int32()
    handles = _handles(edges, node_colors)
    check(lib.aj_coloring_assign(*handles, _count(algorithm, "algorithm"), ctypes.byref(count)))
    return count.value


def graph_coloring_balance(
    edges: array,
    node_colors: array,
    color_count: int,
    target_max_min_ratio: float,
    *,
    max_iterations: int | None = None,
) -> float:
    """Recolour nodes to even out the groups, and return the largest's size over the smallest's.

    It stops at the target, when no node can move, or after `max_iterations` moves, by default one
    for each node.
    """
    handles = _handles(edges, node_colors)
    most = len(node_colors) if max_iterations is None else _count(max_iterations, "max_iterations")
    moves, ratio = ctypes.c_int64(most), ctypes.c_double()
    goal = _count(color_count, "color_count"), float(target_max_min_ratio)
    check(lib.aj_coloring_balance(*handles, *goal, ctypes.byref(moves), ctypes.byref(ratio)))
    if not moves.value and ratio.value > target_max_min_ratio:
        message = f"after {most} moves the colours' sizes still have a ratio of {ratio.value:.3g}"
        warnings.warn(f"{message}; raise max_iterations", AdjitWarning, stacklevel=2)
    return ratio.value


def graph_coloring_get_groups(
    node_colors: array, color_count: int, return_wp_array: bool = True, device: DeviceLike = "cpu"
) -> tuple[Any, ...]:
    """The nodes of each colour, in order: as arrays on `device`, or else as NumPy's."""
    require_array(node_colors, "`node_colors`")
    colors, count = node_colors.numpy(), _count(color_count, "color_count")
    if colors.ndim != 1 or not np.isin(colors, np.arange(count)).all():
        raise ArgumentError(f"`node_colors` needs one dimension, and colours from 0 to {count - 1}")
    groups = [np.flatnonzero(colors == color).astype(np.int32) for color in range(count)]
    return tuple(array(group, device=device) if return_wp_array else group for group in groups)
