"""The tape, which records launches and runs their adjoints."""

from __future__ import annotations

import ctypes
import numbers
import struct
import weakref
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, cast

from adjit._arrays.array import array, live_arrays, require_array
from adjit._arrays.parameter import Parameter, check_unchanged
from adjit._core import native, untracked
from adjit._core.errors import ArgumentError, ArgumentTypeError, Error, GradientError
from adjit._core.native import Owner, check, create, lib
from adjit._core.recording import no_tape, recording
from adjit._types.layout import squeeze
from adjit._types.structs import StructValue


class _Gradients(Mapping[Any, Any]):
    """Gradients by array, Parameter or struct of arrays. It lists the recorded arrays."""

    def __init__(self, tape: Tape) -> None:
        self._tape = tape

    def __getitem__(self, key: Any) -> Any:
        if isinstance(key, StructValue):
            return key._map_arrays_(lambda held: held.grad)
        gradient = key.grad if isinstance(key, (array, Parameter)) else None
        if gradient is None:
            raise KeyError(f"{key!r} has no gradient; create it with requires_grad=True")
        return gradient

    def __iter__(self) -> Iterator[array]:
        for handle in self._tape._array_handles():
            if (recorded := live_arrays.get(handle)) is not None:
                yield recorded

    def __len__(self) -> int:
        return sum(1 for _ in self)


_NO_BUDGET = 2**64 - 1


def _whole_bytes(budget: Any) -> int:
    if isinstance(budget, bool) or not isinstance(budget, numbers.Real):
        raise ArgumentTypeError(f"`memory_budget` needs a number of bytes or None, not {budget!r}")
    if not float(budget) >= 0:
        raise ArgumentError(f"`memory_budget` needs zero or more bytes, not {budget!r}")
    return _NO_BUDGET if float(budget) >= _NO_BUDGET else int(cast(Any, budget))


class Tape(Owner):
    """Records this thread's launches, copies and fills inside a `with` block.

    With `memory_budget`, it holds at most that many bytes, and backward computes the rest again.
    With `force_backward`, it differentiates every kernel, whatever its option `enable_backward`.
    """

    def __init__(self, memory_budget: int | None = None, *, force_backward: bool = False) -> None:
        self._own(create(lib.aj_tape_create), lib.aj_tape_release)
        if memory_budget is not None:
            check(lib.aj_tape_set_memory_budget(self._handle, _whole_bytes(memory_budget)))
        self._forces_backward = bool(force_backward)
        if force_backward:
            check(lib.aj_tape_force_backward(self._handle, True))
        self._scope = untracked.Scope()
        self._outer: Callable[[], Any] = no_tape
        self._recorded_functions: list[Any] = []
        self._parameters: dict[Parameter, str] = {}
        self._open_scopes = 0

    def __enter__(self) -> Tape:
        check(lib.aj_tape_begin(self._handle))
        self._outer = recording.tape  # that whose custom op or backward pass this one is in
        recording.parameters = self._parameters
        recording.tape = weakref.ref(self)
        self._scope.open()
        return self

    def __exit__(self, *exception: object) -> None:
        status = lib.aj_tape_end(self._handle)
        if recording.tape() is self:
            outer = self._outer()
            recording.parameters = outer._parameters if outer else None
            recording.tape = self._outer
            self._scope.close()
        check(status)

    def backward(
        self, loss: array | None = None, grads: Mapping[array, array] | None = None
    ) -> None:
        """Run the adjoints of the recorded work, last first.

        `loss` is an array of one element whose gradient starts at one. `grads` gives the starting
        gradient of any other outputs. Without either, the outputs' `grad` arrays are the start.
        """
        if grads is not None and not isinstance(grads, Mapping):
            raise ArgumentTypeError("`grads` needs a dictionary, such as {output: its_gradient}")
        seeds, reshaped = [], []  # which keeps those alive
        if loss is not None:
            require_array(loss, "the loss")
            seeds.append(struct.pack(native.SEED_FORMAT, loss._array_handle, 0))
        for output, gradient in (grads or {}).items():
            require_array(output, "each key of `grads`")
            require_array(gradient, "each value of `grads`")
            if gradient.shape != output.shape and squeeze(gradient.shape) == squeeze(output.shape):
                reshaped.append(gradient := gradient.contiguous().reshape(output.shape))
            handles = (output._array_handle, gradient._array_handle)
            seeds.append(struct.pack(native.SEED_FORMAT, *handles))
        check(lib.aj_tape_backward(self._handle, b"".join(seeds), len(seeds)))

    def _array_handles(self) -> Iterator[int]:
        """Of the recorded arrays that have a gradient. The tape owns them."""
        index = 0
        while handle := lib.aj_tape_array_at(self._handle, index):
            yield handle
            index += 1

    @property
    def gradients(self) -> Mapping[Any, Any]:
        """`gradients[x]` is `x.grad`. For a struct, it is a struct of its arrays' gradients."""
        return _Gradients(self)

    def zero(self) -> None:
        """Zero the gradient of everything recorded."""
        check(lib.aj_tape_zero(self._handle))

    def reset(self) -> None:
        """zero(), then forget the recorded work."""
        check(lib.aj_tape_reset(self._handle))
        self._recorded_functions.clear()
        is_open = recording.tape() is self
        if is_open:
            self._scope.close()
        self._scope = untracked.Scope()
        if is_open:
            self._scope.open()
        self._parameters.clear()
        self._open_scopes = 0

    def replay(self) -> None:
        """Run the recorded work again on the arrays' present values, and record it afresh."""
        if origin := self._scope.followed:
            raise GradientError(
                f"{origin.place}: a launch took the element that was read here, and a replay would"
                " use its old value; pass the array, and index it in the kernel"
            )
        check_unchanged(
            self._parameters, "the tape recorded it, and a replay", "record the work again"
        )
        check(lib.aj_tape_replay(self._handle))

    def record_func(self, backward: Callable[[], Any], arrays: Sequence[array]) -> None:
        """Have backward call `backward()` at this point, to update the gradients of `arrays`."""
        if not callable(backward) or not isinstance(arrays, Sequence):
            raise ArgumentTypeError("record_func() needs a function, and then a list of arrays")
        for used in arrays:
            require_array(used, "each of `arrays`")

        def run(_context: int | None) -> int:
            with untracked.in_callback():
                backward()
            return native.OK

        callback = native.callback(native.StatusCallback, run)
        handles = (ctypes.c_void_p * len(arrays))(*(used._array_handle for used in arrays))
        check(lib.aj_tape_record_func(self._handle, callback, None, None, handles, len(arrays)))
        self._recorded_functions.append(callback)

    def record_scope_begin(self, scope_name: str, metadata: Any = None) -> None:
        """Open a named group of launches. Groups change no gradient."""
        self._open_scopes += 1

    def record_scope_end(self, remove_scope_if_empty: bool = True) -> None:
        """Close the innermost group."""
        if not self._open_scopes:
            raise Error("record_scope_end() has no record_scope_begin() to match")
        self._open_scopes -= 1

    def _describe(self) -> native.TapeInfo:
        return native.describe(lib.aj_tape_describe, self._handle, native.TapeInfo)

    @property
    def launches(self) -> Sequence[int]:
        """The numbers of the recorded launches, so `len(tape.launches)` counts them."""
        return range(self._describe().launches)

    @property
    def snapshot_bytes(self) -> int:
        """The size of the tape's copies of values that were overwritten or shown to NumPy."""
        return int(self._describe().snapshot_bytes)

    @property
    def log_bytes(self) -> int:
        """The size of the values that kernels saved for their adjoints."""
        return int(self._describe().log_bytes)

    @property
    def force_backward(self) -> bool:
        return self._forces_backward

    @property
    def memory_budget(self) -> int | None:
        """The most bytes that the tape may hold, or None."""
        budget = int(self._describe().memory_budget)
        return None if budget == _NO_BUDGET else budget

    @property
    def held_bytes(self) -> int:
        """The size of its snapshots, its logs, and the arrays that only it still owns."""
        return int(self._describe().held_bytes)

    @property
    def peak_bytes(self) -> int:
        """The most that it held while recording and during backward."""
        return int(self._describe().peak_bytes)

    @property
    def recomputed_launches(self) -> int:
        """How many launches backward has run again, to stay within the budget."""
        return int(self._describe().recomputed_launches)
