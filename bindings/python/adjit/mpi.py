"""Exchanges and sums of arrays between MPI ranks, which a tape differentiates.

Data passes through the host's memory, so MPI need not know of GPUs. A step's adjoint communicates
too, so each rank that recorded it must run its backward.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from adjit._arrays.array import allocate, require_array
from adjit._arrays.array import array as Array
from adjit._arrays.copying import copy
from adjit._core.errors import ArgumentError, ArgumentTypeError, Error, GradientError
from adjit._core.native import lib
from adjit._core.recording import recording
from adjit._interop import messages as _messages
from adjit._interop.messages import MPI, Header, Host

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
    origin = source if source == MPI.ANY_SOURCE else _rank(source, "source", comm)
    send = None if to == MPI.PROC_NULL else _checked(send, "`send`")
    recv = None if origin == MPI.PROC_NULL else _checked(recv, "`recv`", written=True)
    if send is None and recv is None:
        return

    outgoing = None if send is None else (_header(send), send._read())
    message = _messages.exchange(comm, _messages.VALUES, outgoing, to, origin)
    received = None
    returns_gradient = False
    if recv is not None and message is not None:
        received = _elements_for(recv, message)
        origin = message.source
        returns_gradient = message.header.differentiated
        if returns_gradient and not _header(recv).differentiated:
            raise GradientError(
                f"rank {origin} sent floats while its tape recorded, and its backward would wait"
                f" for their gradient, but no tape records on rank {comm.rank}; record on both"
            )

    def reverse(gradient: Array | None, target: Array | None) -> Host | None:
        back = None
        if gradient is not None and returns_gradient:
            back = (_header(gradient), gradient._read())
        asked = MPI.PROC_NULL if target is None else to
        answer = _messages.exchange(comm, _messages.GRADIENTS, back, origin, asked)
        return None if target is None or answer is None else _elements_for(target, answer)

    _finish(send, recv, received, reverse)


def allreduce(array: Array, comm: Any = None) -> None:
    """Replace each element of `array` by its sum over the ranks, all of which must call this."""
    comm = _communicator(comm)
    array = _checked(array, "`array`", written=True)
    if array.dtype._numpy_.kind not in "fiu":
        raise ArgumentTypeError(f"allreduce() sums numbers, not {array.dtype.__name__}")
    headers = _messages.gather_headers(comm, _header(array))
    for rank, header in enumerate(headers):
        if not header.fits(headers[0]):
            raise ArgumentError(
                f"allreduce() has {headers[0]} on rank 0, but {header} on rank {rank}"
            )
        if header.differentiated != headers[0].differentiated:
            raise GradientError(
                f"a tape records allreduce() on only one of the ranks 0 and {rank}; record on all"
            )

    def reverse(gradient: Array | None, _target: Array | None) -> Host | None:
        return None if gradient is None else _messages.total(comm, gradient._read())

    _finish(array, array, _messages.total(comm, array._read()), reverse)


# ---------------------------------------------------------------------------------------- arguments


def _check_can_communicate() -> None:
    if lib.aj_is_capturing():
        raise Error("a graph cannot hold MPI's messages; send them between graphs")
    if lib.aj_is_forward():
        raise GradientError(
            "MPI's messages carry no tangents, so forward mode cannot pass through them; use a tape"
        )


def _communicator(comm: Any) -> Any:
    _check_can_communicate()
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


def _has_floats(scalar: np.dtype[Any]) -> bool:
    return scalar.base.kind == "f" or any(
        _has_floats(field[0]) for field in (scalar.base.fields or {}).values()
    )


def _header(of: Array) -> Header:
    differentiated = recording.tape() is not None and _has_floats(of.dtype._numpy_)
    return Header.of(of.dtype._spelling_, of.size, of.capacity, differentiated)


def _elements_for(target: Array, message: _messages.Message) -> Host:
    expected = _header(target)
    if not message.header.fits(expected):
        raise ArgumentError(
            f"rank {message.source} sent {message.header}, but the array for them has {expected}"
        )
    return message.data


# ----------------------------------------------------------------------------------------- the tape


def _carrier(tape: Any, role: str, model: Array) -> Array:
    """An array with a gradient, which `model` may lack. Every such step of a tape shares it."""
    key = (role, model.dtype._spelling_, model.shape, model.device.alias)
    if key not in tape._carriers:
        tape._carriers[key] = allocate(model.dtype, model.shape, model.device)
        tape._carriers[key].requires_grad = True
    carrier: Array = tape._carriers[key]
    return carrier


def _finish(
    send: Array | None,
    recv: Array | None,
    received: Host | None,
    reverse: Callable[[Array | None, Array | None], Host | None],
) -> None:
    """Write what was received, and record the step if a tape records.

    `reverse` takes the gradient of what was received, and an array like what was sent, and returns
    the gradient of that. Either is None if it has no floats.
    """
    tape = recording.tape()
    outgoing = incoming = None
    if tape is not None and send is not None and _has_floats(send.dtype._numpy_):
        outgoing = _carrier(tape, "outgoing", send)
        copy(outgoing, send)
    if recv is not None and received is not None:
        if tape is not None and _has_floats(recv.dtype._numpy_):
            incoming = _carrier(tape, "incoming", recv)
        (recv if incoming is None else incoming)._write(received)
    if tape is None:
        return

    def backward() -> None:
        _check_can_communicate()
        gradient = reverse(None if incoming is None else incoming.grad, outgoing)
        if incoming is not None:
            incoming.grad.zero_()
        if outgoing is not None and gradient is not None:
            outgoing.grad._write(gradient)

    # A step without floats is recorded too, so that a replay cannot repeat old messages.
    tape.record_func(backward, [each for each in (outgoing, incoming) if each is not None])
    if recv is not None and incoming is not None:
        copy(recv, incoming)
