"""Graphs: work that is captured once and then launched in one call."""

from __future__ import annotations

from adjit._core.errors import ArgumentTypeError
from adjit._core.native import Owner, check, create, lib
from adjit._devices.device import DeviceLike, get_device
from adjit._devices.stream import Stream, queued_on

__all__ = ["Graph", "ScopedCapture", "capture_begin", "capture_end", "capture_launch"]


class Graph(Owner):
    """Captured work, for capture_launch(). It keeps alive the arrays that it uses."""

    def __init__(self, handle: int) -> None:
        self._own(handle, lib.aj_graph_release)


def capture_begin(
    device: DeviceLike = None, stream: Stream | None = None, force_module_load: bool | None = None
) -> None:
    """From now on, this thread's launches, copies, fills and backward passes go into a graph.

    The capture covers every device and stream, and compiles kernels as it meets them, so the
    arguments change nothing.
    """
    get_device(device)
    check(lib.aj_capture_begin())


def capture_end(device: DeviceLike = None, stream: Stream | None = None) -> Graph:
    """End this thread's capture."""
    return Graph(create(lib.aj_capture_end))


def capture_launch(graph: Graph, stream: Stream | None = None) -> None:
    """Run the captured work on the arrays' present values."""
    if not isinstance(graph, Graph):
        raise ArgumentTypeError(f"capture_launch() needs a finished capture's graph, not {graph!r}")
    if stream is None:
        check(lib.aj_graph_launch(graph._handle))
        return
    with queued_on(stream):
        capture_launch(graph)


class ScopedCapture:
    """Captures a `with` block into `graph`. An exception discards the capture."""

    graph: Graph

    def __init__(
        self,
        device: DeviceLike = None,
        stream: Stream | None = None,
        force_module_load: bool | None = None,
    ) -> None:
        self.device = get_device(device)

    def __enter__(self) -> ScopedCapture:
        capture_begin(self.device)
        return self

    def __exit__(self, exception_type: object, *details: object) -> None:
        if exception_type is None:
            self.graph = capture_end()
        else:
            lib.aj_capture_end(None)
