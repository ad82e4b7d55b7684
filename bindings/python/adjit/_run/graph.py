"""Graphs: work that is captured once and then launched in one call."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import nullcontext
from typing import Any, TypeAlias

from adjit._arrays.array import array, require_array
from adjit._arrays.parameter import Parameter, check_unchanged
from adjit._core import native
from adjit._core.errors import ArgumentTypeError
from adjit._core.native import Owner, check, create, lib
from adjit._core.recording import recording
from adjit._devices.device import DeviceLike, get_device
from adjit._devices.stream import Stream, queued_on

__all__ = [
    "Graph",
    "ScopedCapture",
    "capture_begin",
    "capture_end",
    "capture_if",
    "capture_launch",
    "capture_while",
    "is_conditional_graph_supported",
]


class Graph(Owner):
    """Captured work, for capture_launch(). It keeps alive the arrays that it uses."""

    def __init__(self, handle: int) -> None:
        self._own(handle, lib.aj_graph_release)
        self._parameters: dict[Parameter, str] = recording.captured_parameters or {}


_Body: TypeAlias = Callable[..., Any] | Graph | None


def capture_begin(
    device: DeviceLike = None, stream: Stream | None = None, force_module_load: bool | None = None
) -> None:
    """From now on, this thread's launches, copies, fills and backward passes go into a graph.

    The capture covers every device and stream, and compiles kernels as it meets them, so the
    arguments change nothing.
    """
    get_device(device)
    check(lib.aj_capture_begin())
    recording.captured_parameters = {}


def capture_end(device: DeviceLike = None, stream: Stream | None = None) -> Graph:
    """End this thread's capture."""
    graph = Graph(create(lib.aj_capture_end))
    recording.captured_parameters = None
    return graph


def capture_launch(graph: Graph, stream: Stream | None = None) -> None:
    """Run the captured work on the arrays' present values."""
    if not isinstance(graph, Graph):
        raise ArgumentTypeError(f"capture_launch() needs a finished capture's graph, not {graph!r}")
    if graph._parameters:
        check_unchanged(graph._parameters, "it was captured, and the graph", "capture it again")
        for parameter in graph._parameters:
            parameter._use()
    if stream is None:
        check(lib.aj_graph_launch(graph._handle))
        return
    with queued_on(stream):
        capture_launch(graph)


def _as_callback(body: _Body, name: str, kwargs: dict[str, Any]) -> Any:
    if body is None:
        return None
    if not isinstance(body, Graph) and not callable(body):
        raise ArgumentTypeError(f"`{name}` needs a function or a Graph, not {body!r}")

    def issue(_context: int | None) -> int:
        if isinstance(body, Graph):
            capture_launch(body)
        else:
            body(**kwargs)
        return native.OK

    return native.callback(native.StatusCallback, issue)


def _control(function: Any, condition: array, stream: Stream | None, *bodies: Any) -> None:
    require_array(condition, "`condition`")
    with nullcontext() if stream is None else queued_on(stream):
        check(function(condition._array_handle, *bodies, None))


def capture_if(
    condition: array,
    on_true: _Body = None,
    on_false: _Body = None,
    stream: Stream | None = None,
    **kwargs: Any,
) -> None:
    """Do the work of `on_true` if the first integer of `condition` is not zero, else of `on_false`.

    Each is a Graph, or a function that takes `kwargs`. A capture calls each function once, and the
    graph decides at each launch. Outside one, this waits for the condition.
    """
    bodies = _as_callback(on_true, "on_true", kwargs), _as_callback(on_false, "on_false", kwargs)
    _control(lib.aj_if, condition, stream, *bodies)


def capture_while(
    condition: array, while_body: _Body, stream: Stream | None = None, **kwargs: Any
) -> None:
    """Repeat the work of `while_body` until the condition is zero. See capture_if()."""
    if while_body is None:
        raise ArgumentTypeError("`while_body` needs a function or a Graph, not None")
    _control(lib.aj_while, condition, stream, _as_callback(while_body, "while_body", kwargs))


def is_conditional_graph_supported() -> bool:
    """Always true: where the driver has no conditional nodes, the host decides."""
    return True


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
            recording.captured_parameters = None
