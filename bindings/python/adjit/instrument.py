"""A look inside a kernel: counts of its ops, and what a flipped bit does to it.

docs/instrument.md describes both. docs/finding-nan.md describes the option `verify_fp`.
"""

from __future__ import annotations

import collections
import ctypes
import operator
import os
from collections.abc import Callable, Iterable, Sequence
from ctypes import c_char_p, c_double, c_int64, c_uint32, c_uint64, c_void_p
from dataclasses import dataclass
from typing import Any

from adjit._core import native as _native
from adjit._core.errors import ArgumentError, ArgumentTypeError
from adjit._core.native import ERR_STATE, LAUNCH_ADJOINT, OK, StatusCallback, check, lib
from adjit._devices.device import DeviceLike, get_device
from adjit._devices.launch_config import launch_config
from adjit._language.kernel import Kernel
from adjit._types.layout import ShapeLike, as_shape

__all__ = [
    "Campaign",
    "OpCount",
    "OpCounts",
    "Trial",
    "count_ops",
    "fault_campaign",
    "inject_fault",
]

_OUTCOMES = ("masked", "corrupted", "trapped", "hung", "missed")  # aj_fault_outcome, from 1
_BAR_WIDTH = 32


class _Site(ctypes.Structure):
    _fields_ = (
        ("op", c_char_p),
        ("type", c_char_p),
        ("file", c_char_p),
        ("source", c_char_p),
        ("line", c_uint32),
    )


class _OpCount(ctypes.Structure):
    _fields_ = (
        ("size", c_uint32),
        ("counted", c_uint32),
        ("site", _Site),
        ("count", c_uint64),
        ("flops", c_uint64),
        ("bytes_read", c_uint64),
        ("bytes_written", c_uint64),
    )


class _FaultConfig(ctypes.Structure):
    _fields_ = (
        ("size", c_uint32),
        ("bit", c_uint32),
        ("thread", c_int64),
        ("op", c_uint64),
        ("trials", c_uint64),
        ("seed", c_uint64),
        ("op_budget", c_uint64),
        ("tolerance", c_double),
        ("proceed", StatusCallback),
    )


class _FaultTrial(ctypes.Structure):
    _fields_ = (
        ("size", c_uint32),
        ("outcome", c_uint32),
        ("thread", c_int64),
        ("op", c_uint64),
        ("bit", c_uint32),
        ("site", _Site),
        ("message", c_char_p),
    )


@dataclass(frozen=True)
class _Place:
    file: str
    line: int
    source: str


@dataclass(frozen=True)
class OpCount(_Place):
    """One op on one type, on one line. For native code, `counted` is false."""

    op: str
    type: str
    count: int
    flops: int
    bytes_read: int
    bytes_written: int
    counted: bool


@dataclass(frozen=True)
class OpCounts:
    """What count_ops() found. Printing it shows histograms by op and by line."""

    kernel: str
    adjoint: bool
    rows: tuple[OpCount, ...]

    @property
    def flops(self) -> int:
        return sum(row.flops for row in self.rows)

    @property
    def bytes(self) -> int:
        """Read and written."""
        return sum(row.bytes_read + row.bytes_written for row in self.rows)

    @property
    def intensity(self) -> float:
        """Flops for each byte."""
        if self.bytes:
            return self.flops / self.bytes
        return float("inf") if self.flops else 0.0

    @property
    def not_counted(self) -> tuple[OpCount, ...]:
        """The calls of native code, whose own work is in no figure."""
        return tuple(row for row in self.rows if not row.counted)

    def count(self, op: str | None = None, type: str | None = None) -> int:
        """How often an op ran: by default any op, on any type."""
        rows = (row for row in self.rows if row.counted and op in (None, row.op))
        return sum(row.count for row in rows if type in (None, row.type))

    def by_op(self) -> dict[tuple[str, str], OpCounts]:
        """The counts of each (op, type)."""
        return self._split(lambda row: (row.op, row.type))

    def by_line(self) -> dict[tuple[str, int], OpCounts]:
        """The counts of each (file, line)."""
        return self._split(lambda row: (row.file, row.line))

    def _split(self, key: Callable[[OpCount], Any]) -> dict[Any, OpCounts]:
        groups = collections.defaultdict(list)
        for row in self.rows:
            if row.counted:
                groups[key(row)].append(row)
        return {
            name: OpCounts(self.kernel, self.adjoint, tuple(rows)) for name, rows in groups.items()
        }

    def __str__(self) -> str:
        subject = f"{'adjoint of ' * self.adjoint}kernel '{self.kernel}'"
        ops = sorted(self.by_op().items(), key=lambda item: -item[1].count())
        lines = self.by_line().values()
        parts = [
            f"{subject}: {self.count():,} ops, {self.flops:,} flops, {self.bytes:,} bytes,"
            f" {self.intensity:.3g} flops per byte",
            _histogram("op", ((" ".join(name), part, "") for name, part in ops)),
            _histogram(
                "line", ((_spell_place(part.rows[0]), part, part.rows[0].source) for part in lines)
            ),
        ]
        parts += [
            f"not counted: native code at {_spell_place(row)}, called {row.count:,} times"
            for row in self.not_counted
        ]
        return "\n\n".join(parts)


@dataclass(frozen=True)
class Trial(_Place):
    """A flip of `bit` in op number `op` of `thread`, which was a `name` on a `type`.

    `outcome` is "masked", "corrupted", "trapped", "hung" or "missed". `message` is the fault's.
    """

    name: str
    type: str
    thread: int
    op: int
    bit: int
    outcome: str
    message: str


@dataclass(frozen=True)
class Campaign:
    """What fault_campaign() found. Printing it shows a histogram of the outcomes."""

    kernel: str
    trials: tuple[Trial, ...]

    @property
    def outcomes(self) -> dict[str, int]:
        """How many trials had each outcome."""
        found = collections.Counter(trial.outcome for trial in self.trials)
        return {outcome: found[outcome] for outcome in _OUTCOMES}

    def __str__(self) -> str:
        total = len(self.trials)
        lines = [
            f"{outcome:<10}{count:>8,}{count / total:>8.1%}  {_bar(count, total)}".rstrip()
            for outcome, count in self.outcomes.items()
            if count or outcome != "missed"
        ]
        return "\n".join([f"kernel '{self.kernel}': {total:,} trials", *lines])


def _spell_place(place: _Place) -> str:
    return f"{os.path.basename(place.file)}:{place.line}"


def _bar(count: int, largest: int) -> str:
    return "#" * -(-count * _BAR_WIDTH // largest)


def _histogram(title: str, entries: Iterable[tuple[str, OpCounts, str]]) -> str:
    entries = list(entries)
    largest = max((part.count() for _, part, _ in entries), default=1)
    table = [(title, "count", "flops", "bytes", "")]
    for name, part, note in entries:
        figures = (f"{part.count():,}", f"{part.flops:,}", f"{part.bytes:,}")
        table.append((name, *figures, f"{_bar(part.count(), largest):<{_BAR_WIDTH}}  {note}"))
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    return "\n".join(
        "  ".join([name.ljust(widths[0]), *map(str.rjust, figures, widths[1:]), bar]).rstrip()
        for name, *figures, bar in table
    )


def _text(value: bytes) -> str:
    return value.decode(errors="replace")


def _site_fields(site: _Site) -> tuple[str, int, str, str, str]:
    return _text(site.file), site.line, _text(site.source), _text(site.op), _text(site.type)


def _natural(name: str, value: Any, bits: int = 63, least: int = 0) -> int:
    try:
        number = operator.index(value)
    except TypeError:
        raise ArgumentTypeError(f"`{name}` needs an integer, but got {value!r}") from None
    if not least <= number < 2**bits:
        raise ArgumentError(f"`{name}` is from {least} to 2**{bits} - 1, not {number}")
    return number


@dataclass
class _Launch:
    kernel: Kernel
    dim: ShapeLike
    inputs: Sequence[Any]
    outputs: Sequence[Any]
    device: DeviceLike
    block_dim: int
    flags: int = 0

    def visit(
        self, function: Any, options: Sequence[Any], layout: Any, convert: Callable[[Any], Any]
    ) -> tuple[Any, ...]:
        """Call a function that takes a launch, `options` and a visitor of `layout` structs."""
        if not isinstance(self.kernel, Kernel):
            raise ArgumentTypeError(f"expected a function made by @kernel, not {self.kernel!r}")
        if not all(isinstance(part, (list, tuple)) for part in (self.inputs, self.outputs)):
            raise ArgumentTypeError("`inputs` and `outputs` come as lists, such as [x]")
        extents = as_shape(self.dim, "dim")
        device = get_device(self.device)
        config = launch_config(
            extents, device, self.flags, _natural("block_dim", self.block_dim, 31)
        )
        found: list[Any] = []
        prototype = ctypes.CFUNCTYPE(None, ctypes.POINTER(layout), c_void_p)
        visitor = _native.callback(prototype, lambda item, _: found.append(convert(item.contents)))
        args = [*self.inputs, *self.outputs]
        borrowed: list[Any] = []
        loaded = self.kernel._load()
        packed = self.kernel._signature.pack(args, borrowed)
        launch = (loaded._handle, config, packed, len(args))
        check(function(*launch, *options, visitor, None))
        return tuple(found)

    def inject(self, op_budget: int | None, tolerance: float, **plan: int) -> tuple[Trial, ...]:
        def convert(trial: _FaultTrial) -> Trial:
            site = (*_site_fields(trial.site), trial.thread, trial.op, trial.bit)
            return Trial(*site, _OUTCOMES[trial.outcome - 1], _text(trial.message))

        def proceed(_context: int | None) -> int:
            return ERR_STATE if _native.has_raised() else OK

        fault = _FaultConfig(ctypes.sizeof(_FaultConfig), tolerance=tolerance, **plan)
        fault.proceed = _native.callback(StatusCallback, proceed)
        if op_budget is not None:
            fault.op_budget = _natural("op_budget", op_budget, least=1)
        return self.visit(lib.aj_inject_fault, [ctypes.byref(fault)], _FaultTrial, convert)


def count_ops(
    kernel: Kernel,
    dim: ShapeLike,
    inputs: Sequence[Any] = (),
    outputs: Sequence[Any] = (),
    *,
    adjoint: bool = False,
    device: DeviceLike = None,
    block_dim: int = 0,
) -> OpCounts:
    """Launch a kernel, and count how often each op runs on each line.

    With `adjoint`, its adjoint runs instead: the gradients change, and the values do not.
    """

    def convert(ops: _OpCount) -> OpCount:
        figures = (ops.count, ops.flops, ops.bytes_read, ops.bytes_written)
        return OpCount(*_site_fields(ops.site), *figures, bool(ops.counted))

    launch = _Launch(kernel, dim, inputs, outputs, device, block_dim)
    launch.flags = LAUNCH_ADJOINT if adjoint else 0
    rows = launch.visit(lib.aj_count_ops, [], _OpCount, convert)
    return OpCounts(kernel.key, bool(adjoint), rows)


def _thread_number(thread: int | Sequence[int], dim: ShapeLike) -> int:
    if not isinstance(thread, (list, tuple)):
        return _natural("thread", thread)
    extents = as_shape(dim, "dim")
    indices = [_natural("thread", index) for index in thread]
    if len(indices) != len(extents) or any(map(operator.ge, indices, extents)):
        raise ArgumentError(f"there is no thread {tuple(indices)} in a launch of {extents}")
    number = 0
    for index, extent in zip(indices, extents, strict=True):
        number = number * extent + index
    return number


def inject_fault(
    kernel: Kernel,
    dim: ShapeLike,
    inputs: Sequence[Any] = (),
    outputs: Sequence[Any] = (),
    *,
    thread: int | Sequence[int],
    op: int,
    bit: int,
    op_budget: int | None = None,
    tolerance: float = 0.0,
    device: DeviceLike = None,
    block_dim: int = 0,
) -> Trial:
    """Launch a kernel with `bit` flipped in the result of op number `op` of one thread.

    `thread` is its indices, or its number in row-major order. The arrays keep what the run wrote.
    """
    launch = _Launch(kernel, dim, inputs, outputs, device, block_dim)
    thread, op, bit = _thread_number(thread, dim), _natural("op", op), _natural("bit", bit, 6)
    return launch.inject(op_budget, tolerance, thread=thread, op=op, bit=bit)[0]


def fault_campaign(
    kernel: Kernel,
    dim: ShapeLike,
    inputs: Sequence[Any] = (),
    outputs: Sequence[Any] = (),
    *,
    trials: int,
    seed: int = 0,
    op_budget: int | None = None,
    tolerance: float = 0.0,
    device: DeviceLike = None,
    block_dim: int = 0,
) -> Campaign:
    """Inject one fault in each of `trials` launches, at sites drawn evenly from all that run.

    The arrays are left as they were.
    """
    launch = _Launch(kernel, dim, inputs, outputs, device, block_dim)
    trials, seed = _natural("trials", trials, least=1), _natural("seed", seed, 64)
    found = launch.inject(op_budget, tolerance, trials=trials, seed=seed)
    return Campaign(kernel.key, found)
