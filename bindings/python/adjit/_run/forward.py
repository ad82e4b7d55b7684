"""Forward mode, and Hessian products."""

from __future__ import annotations

import ctypes
from collections.abc import Callable, Container, Iterator, Sequence
from contextlib import contextmanager
from itertools import combinations
from types import SimpleNamespace
from typing import Any

import numpy as np

from adjit._arrays.array import adopt, array, require_array
from adjit._core import native, untracked
from adjit._core.errors import ArgumentError, ArgumentTypeError
from adjit._core.native import check, create, lib
from adjit._types.annotations import size_in_bytes


@contextmanager
def _new_scope() -> Iterator[None]:
    scope = untracked.Scope()
    scope.open()
    try:
        yield
    finally:
        scope.close()


@contextmanager
def forward_mode(directions: int = 1) -> Iterator[None]:
    check(lib.aj_forward_begin_along(directions))
    try:
        with _new_scope():
            yield
    finally:
        check(lib.aj_forward_end())


def set_tangent(values: array, tangent: array, direction: int = 0) -> None:
    check(lib.aj_array_set_tangent_along(values._array_handle, direction, tangent._array_handle))


def _like(model: array, handle: int) -> array:
    return adopt(handle, model.dtype, model.device)


def tangent_of(values: array, direction: int = 0) -> array:
    require_array(values, "the function's result")
    return _like(values, create(lib.aj_array_get_tangent_along, values._array_handle, direction))


def _addresses(of: array) -> np.ndarray[Any, Any]:
    """Where its elements lie, on whichever device. It must not be read."""
    element = f"|V{size_in_bytes(of.dtype)}"
    where = {"data": (of._ptr, True), "shape": of.shape, "strides": of.strides, "typestr": element}
    return np.asarray(SimpleNamespace(__array_interface__=where))


def _check_apart(inputs: Sequence[Any], moving: Container[int]) -> None:
    """A tangent belongs to memory, so inputs that share some cannot move separately."""
    arrays = {i: each for i, each in enumerate(inputs) if isinstance(each, array) and each.size}
    if len(arrays) < 2:
        return
    places = {i: _addresses(each) for i, each in arrays.items()}
    for i, j in combinations(arrays, 2):
        if (i not in moving and j not in moving) or arrays[i].device is not arrays[j].device:
            continue
        if np.shares_memory(places[i], places[j]):
            raise ArgumentError(
                f"inputs {i} and {j} are the same array, or share some elements; give it once and"
                " take the views in the function, or pass a clone"
            )


def _moving(
    inputs: Sequence[Any], directions: Sequence[array | None], name: str
) -> dict[int, array]:
    """The directions that are given, by the position of their input."""
    if not isinstance(inputs, (list, tuple)) or not isinstance(directions, (list, tuple)):
        raise ArgumentTypeError(f"`inputs` and `{name}` need lists, such as [x] and [direction]")
    if len(inputs) != len(directions):
        raise ArgumentError(
            f"`{name}` needs an array or None for each of the {len(inputs)} inputs,"
            f" but has {len(directions)}"
        )
    given = {i: direction for i, direction in enumerate(directions) if direction is not None}
    for i, direction in given.items():
        require_array(inputs[i], f"inputs[{i}]")
        require_array(direction, f"{name}[{i}]")
    _check_apart(inputs, given)
    return given


def jvp(
    fn: Callable[..., Any], inputs: Sequence[Any], tangents: Sequence[array | None]
) -> tuple[Any, Any]:
    """`fn(*inputs)`, and its derivative as the inputs move along `tangents`.

    `fn` launches kernels and returns an array, or a list or tuple of them. It runs once, and
    nothing is recorded. An input whose tangent is None is constant, and need not be an array.
    """
    output, (derivative,) = jvps(fn, inputs, [tangents])
    return output, derivative


def jvps(
    fn: Callable[..., Any], inputs: Sequence[Any], directions: Sequence[Sequence[array | None]]
) -> tuple[Any, list[Any]]:
    """`fn(*inputs)`, and a list of its derivatives along up to 32 directions.

    Each direction is what jvp() takes as `tangents`. `fn` still runs once, and each of its launches
    carries them all.
    """
    if not isinstance(directions, (list, tuple)):
        raise ArgumentTypeError("`directions` needs a list of lists, such as [[u], [v]]")
    moves = [_moving(inputs, tangents, "tangents") for tangents in directions]
    with forward_mode(len(moves)):
        for direction, moving in enumerate(moves):
            for i, tangent in moving.items():
                set_tangent(inputs[i], tangent, direction)
        output = fn(*inputs)
        return output, [_tangents_of(output, direction) for direction in range(len(moves))]


def _tangents_of(output: Any, direction: int) -> Any:
    if isinstance(output, (list, tuple)):
        return [tangent_of(part, direction) for part in output]
    return tangent_of(output, direction)


def hvp(
    fn: Callable[..., array], inputs: Sequence[Any], vectors: Sequence[array | None]
) -> list[Any]:
    """The Hessian of `fn(*inputs)` times `vectors`, as one array for each input.

    `fn` launches kernels and returns an array of one float. It runs once, and no `grad` is needed
    or changed. An input whose vector is None is constant, and its result is None.
    """
    moving = _moving(inputs, vectors, "vectors")
    losses: list[array] = []  # keeps it alive

    def run(_context: int | None, loss: Any) -> int:
        losses.append(fn(*inputs))
        require_array(losses[0], "the function's result")
        loss[0] = losses[0]._array_handle
        return native.OK

    handles = ctypes.c_void_p * len(moving)
    points = handles(*(inputs[i]._array_handle for i in moving))
    directions = handles(*(vector._array_handle for vector in moving.values()))
    made = handles()
    callback = native.callback(native.LossCallback, run)
    with _new_scope():
        status = lib.aj_hessian_product(callback, None, points, directions, len(moving), made)
    products = {i: _like(inputs[i], h) for i, h in zip(moving, made, strict=True) if h}
    check(status)
    return [products.get(i) for i in range(len(inputs))]
