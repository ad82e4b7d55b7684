"""Exchanges and sums of arrays between MPI ranks, which a tape differentiates.

Data passes through the host's memory, so MPI need not know of GPUs. A step's adjoint communicates
too, so each rank that recorded it must run its backward.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from adjit._arrays.array import array as Array
from adjit._arrays.array import require_array
from adjit._core.errors import ArgumentError, ArgumentTypeError, GradientError
from adjit._core.native import lib
from adjit._interop import messages as _messages
from adjit._interop.messages import MPI, Header, Host
from adjit._run.custom import CustomOp
from adjit._types.scalars import is_real

__all__ = ["allreduce", "sendrecv"]


def sendrecv(
    send: Array | None, dest: int | None, recv: Array | None, source: int | None, comm: Any = None
) -> None:
    """Send `send` to the rank `dest`, and overwrite `recv` with what the rank `source` sends.

    A rank of None or `MPI.PROC_NULL` leaves out that half, whose array may then be None. The two
    arrays may overlap. `comm` is by default `MPI.COMM_WORLD`.
    """
    comm = _communicator(comm)
    to = _rank(dest, "dest", comm)
    origin = MPI.ANY_SOURCE if source == MPI.ANY_SOURCE else _rank(source, "source", comm)
    send = None if to == MPI.PROC_NULL else _checked(send, "`send`")
    recv = None if origin == MPI.PROC_NULL else _checked(recv, "`recv`", written=True)
    if send is not None or recv is not None:
        _Exchange(comm, _messages.VALUES, to, origin).run(send, recv)


def allreduce(array: Array, comm: Any = None) -> None:
    """Replace each element of `array` by its sum over the ranks, all of which must call this."""
    comm = _communicator(comm)
    array = _checked(array, "`array`", written=True)
    if array.dtype._numpy_.kind not in "fiu":
        raise ArgumentTypeError(f"allreduce() sums numbers, not {array.dtype.__name__}")
    _Total(comm).run(array, array)


# ---------------------------------------------------------------------------------------- arguments


def _communicator(comm: Any) -> Any:
    comm = MPI.COMM_WORLD if comm is None else comm
    if not isinstance(comm, MPI.Intracomm) or comm == MPI.COMM_NULL:
        raise ArgumentTypeError(f"`comm` needs an intracommunicator of mpi4py, not {comm!r}")
    return comm


def _rank(rank: Any, name: str, comm: Any) -> int:
    if rank is None:
        return int(MPI.PROC_NULL)
    if isinstance(rank, bool) or not isinstance(rank, (int, np.integer)):
        raise ArgumentTypeError(f"`{name}` needs a rank or None, not {rank!r}")
    if rank != MPI.PROC_NULL and not 0 <= rank < comm.size:
        raise ArgumentError(
            f"`{name}` is {rank}, but the ranks are 0 to {comm.size - 1}; give None for no rank"
        )
    return int(rank)


def _checked(given: Any, name: str, written: bool = False) -> Array:
    require_array(given, name)
    checked: Array = given
    if written and checked._read_only:
        raise ArgumentError(f"{name} is read-only; give a copy of it")
    return checked


# ---------------------------------------------------------------------------------------------- ops


def _has_floats(scalar: np.dtype[Any]) -> bool:
    return is_real(scalar.base) or any(
        _has_floats(field[0]) for field in (scalar.base.fields or {}).values()
    )


class _Step:
    """A linear op with at most one input and one output. Its vjp is another such op."""

    name: str

    def __init__(self, comm: Any) -> None:
        self._comm = comm
        self._is_recorded = bool(lib.aj_is_recording())
        self._has_tangents = bool(lib.aj_is_forward())

    def run(self, given: Array | None, made: Array | None) -> None:
        op = CustomOp(
            lambda *lists: self._forward(*_sole(lists)),
            lambda *lists: self._vjp(*_sole(lists[2:])),
            lambda *lists: self._jvp(*_sole(lists[2:]), *_sole(lists[:1])),
            name=self.name,
            collective=True,
        )
        op([] if given is None else [given], [] if made is None else [made], saved=[])

    def _header(self, of: Array) -> Header:
        floats = _has_floats(of.dtype._numpy_)
        modes = (floats and self._is_recorded, floats and self._has_tangents)
        return Header.of(of.dtype._spelling_, of.size, of.capacity, *modes)

    def _forward(self, given: Any, made: Any) -> None:
        raise NotImplementedError

    def _vjp(self, given_gradient: Any, made_gradient: Any) -> None:
        raise NotImplementedError

    def _jvp(self, given_tangent: Any, made_tangent: Any, given: Any) -> None:
        raise NotImplementedError


def _sole(lists: Any) -> list[Any]:
    return [arrays[0] if arrays else None for arrays in lists]


def _read_tangent(tangent: Array | None, values: Array) -> Host:
    return np.zeros_like(values._read()) if tangent is None else tangent._read()


class _Exchange(_Step):
    name = "sendrecv"

    def __init__(self, comm: Any, tag: int, to: int, origin: int) -> None:
        super().__init__(comm)
        self._tag, self._to, self._origin = tag, to, origin
        self._received = Header.of("", 0, 0, False, False)

    def _forward(self, given: Any, made: Any) -> None:
        outgoing = None if given is None else (self._header(given), given._read())
        message = _messages.exchange(self._comm, self._tag, outgoing, self._to, self._origin)
        if message is None:
            return
        self._origin, self._received = message.source, message.header
        ours = self._header(made)
        if not message.header.fits(ours):
            raise ArgumentError(
                f"rank {message.source} sent {message.header}, but the array for them has {ours}"
            )
        if message.header.differentiated > ours.differentiated:
            raise GradientError(
                f"rank {message.source} sent floats while its tape recorded, and its backward would"
                f" wait for their gradient, but no tape records on rank {self._comm.rank}; record"
                " on both"
            )
        if message.header.has_tangents > ours.has_tangents:
            raise GradientError(
                f"rank {message.source} sent floats in forward mode, but rank {self._comm.rank} is"
                " not in that mode; use it on both"
            )
        made._write(message.data)

    def _vjp(self, given_gradient: Any, made_gradient: Any) -> None:
        back = made_gradient if self._received.differentiated else None
        to = MPI.PROC_NULL if back is None else self._origin
        origin = MPI.PROC_NULL if given_gradient is None else self._to
        if back is not None or given_gradient is not None:
            _Exchange(self._comm, _messages.GRADIENTS, to, origin).run(back, given_gradient)

    def _jvp(self, given_tangent: Any, made_tangent: Any, given: Any) -> None:
        outgoing = None
        if given is not None and self._header(given).has_tangents:
            outgoing = (self._header(given), _read_tangent(given_tangent, given))
        origin = self._origin if self._received.has_tangents else MPI.PROC_NULL
        if message := _messages.exchange(self._comm, self._tag, outgoing, self._to, origin):
            made_tangent._write(message.data)


class _Total(_Step):
    name = "allreduce"

    def _forward(self, given: Any, made: Any) -> None:
        headers = _messages.gather_headers(self._comm, self._header(given))
        for rank, header in enumerate(headers):
            if not header.fits(headers[0]):
                raise ArgumentError(
                    f"allreduce() has {headers[0]} on rank 0, but {header} on rank {rank}"
                )
            if header != headers[0]:
                raise GradientError(
                    f"a tape records allreduce(), or forward mode is on, on only one of the ranks 0"
                    f" and {rank}; record on all, or use forward mode on all"
                )
        made._write(_messages.total(self._comm, given._read()))

    def _vjp(self, given_gradient: Any, made_gradient: Any) -> None:
        if made_gradient is not None:
            _Total(self._comm).run(made_gradient, given_gradient)

    def _jvp(self, given_tangent: Any, made_tangent: Any, given: Any) -> None:
        if made_tangent is not None:
            made_tangent._write(_messages.total(self._comm, _read_tangent(given_tangent, given)))
