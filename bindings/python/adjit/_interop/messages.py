"""What adjit.mpi sends: a header that says what follows, then the bytes, in pieces."""

from __future__ import annotations

import importlib
import struct
import zlib
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

try:
    MPI: Any = importlib.import_module("mpi4py.MPI")
except (ImportError, RuntimeError) as error:
    raise ImportError(
        "adjit.mpi needs mpi4py and an MPI library: install the extra adjit[mpi], and Open MPI"
        f" (openmpi-bin on Debian). {error}"
    ) from error

Host = np.ndarray[Any, Any]

# The two tags, at the top of the range that every MPI has.
VALUES = 32766
GRADIENTS = 32767

# MPI counts in 32 bits.
LONGEST_PIECE = 2**30

_HEADER = struct.Struct("<QQI??42s")


class Header(NamedTuple):
    elements: int
    size: int  # in bytes
    type_hash: int
    differentiated: bool  # the sender's backward will ask for a gradient
    has_tangents: bool  # which follow
    type_name: bytes  # cut short, for messages

    @staticmethod
    def of(spelling: str, elements: int, size: int, differentiated: bool, moves: bool) -> Header:
        name = spelling.encode()
        return Header(elements, size, zlib.crc32(name), differentiated, moves, name)

    def fits(self, other: Header) -> bool:
        return self[:3] == other[:3]

    def __str__(self) -> str:
        name = self.type_name.rstrip(b"\0").decode(errors="replace")
        return f"{self.elements} elements of {name}"


class Message(NamedTuple):
    source: int
    header: Header
    data: Host  # bytes


def _pieces(flat: Host) -> Iterator[Host]:
    return (flat[start : start + LONGEST_PIECE] for start in range(0, len(flat), LONGEST_PIECE))


def _receive(comm: Any, tag: int, source: int) -> Message:
    packed = bytearray(_HEADER.size)
    status = MPI.Status()
    comm.Recv(packed, source, tag, status)
    header = Header(*_HEADER.unpack(packed))
    data = np.empty(header.size, np.uint8)
    for piece in _pieces(data):
        comm.Recv(piece, status.source, tag)
    return Message(status.source, header, data)


def exchange(
    comm: Any, tag: int, outgoing: tuple[Header, Host] | None, dest: Any, source: Any
) -> Message | None:
    """Send, unless `outgoing` is None, while receiving, unless `source` is MPI.PROC_NULL."""
    parts: list[Any] = []
    if outgoing is not None:
        header, elements = outgoing
        parts = [_HEADER.pack(*header), *_pieces(elements.reshape(-1).view(np.uint8))]
    requests = [comm.Isend(part, dest, tag) for part in parts]
    message = None if source == MPI.PROC_NULL else _receive(comm, tag, source)
    MPI.Request.Waitall(requests)
    return message


def gather_headers(comm: Any, ours: Header) -> list[Header]:
    packed = bytearray(comm.size * _HEADER.size)
    comm.Allgather(_HEADER.pack(*ours), packed)
    return [Header(*fields) for fields in _HEADER.iter_unpack(packed)]


def total(comm: Any, ours: Host) -> Host:
    """The sum over the ranks. MPI has no half floats, so those are summed as single ones."""
    sums = ours.astype(np.float32) if ours.dtype == np.float16 else ours
    for piece in _pieces(sums.reshape(-1)):
        comm.Allreduce(MPI.IN_PLACE, piece, MPI.SUM)
    return sums.astype(ours.dtype, copy=False)
