"""launch(): one foreign call. Every line on its usual path is paid for at each launch."""

from __future__ import annotations

import struct
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from adjit._device import Device, DeviceLike, get_device, known_devices
from adjit._errors import ArgumentError, ArgumentTypeError
from adjit._kernel import Kernel
from adjit._layout import Shape, ShapeLike, as_shape
from adjit._native import (
    LAUNCH_ADJOINT,
    LAUNCH_CONFIG_FORMAT,
    LAUNCH_UNRECORDED,
    MAX_DIMS,
    check,
    lib,
    pending_log,
)

if TYPE_CHECKING:
    from adjit._stream import Stream

_pack_config = struct.Struct(LAUNCH_CONFIG_FORMAT).pack
_CONFIG_SIZE = struct.calcsize(LAUNCH_CONFIG_FORMAT)
_SEQUENCES = (list, tuple)
_PADDING = [(0,) * (MAX_DIMS - ndim) for ndim in range(MAX_DIMS + 1)]


def launch(
    kernel: Kernel,
    dim: ShapeLike,
    inputs: Sequence[Any] = (),
    outputs: Sequence[Any] = (),
    adj_inputs: Sequence[Any] = (),
    adj_outputs: Sequence[Any] = (),
    device: DeviceLike = None,
    stream: Stream | None = None,
    adjoint: bool = False,
    record_tape: bool = True,
    record_cmd: bool = False,
    max_blocks: int = 0,
    block_dim: int = 0,
) -> Any:
    """Run a kernel once for each index below `dim`, with `inputs` and then `outputs` as arguments.

    With `record_tape=False`, no gradient flows through the launch. With `record_cmd`, nothing runs,
    and the result is a Launch. `block_dim` overrides that option; `max_blocks` has no effect.

    With `adjoint`, only the kernel's adjoint runs. It updates the gradients in `adj_inputs` and
    `adj_outputs`, or where those are None, the arrays' own.
    """
    if not isinstance(kernel, Kernel):
        raise ArgumentTypeError(f"launch() needs a function made by @kernel, not {kernel!r}")
    if not isinstance(inputs, _SEQUENCES) or not isinstance(outputs, _SEQUENCES):
        raise ArgumentTypeError("launch() needs `inputs` and `outputs` as lists, such as [x]")
    args = [*inputs, *outputs]
    flags = 0 if record_tape else LAUNCH_UNRECORDED
    if record_cmd or adjoint or stream is not None:
        device = getattr(stream, "device", None) if device is None else device
        command = Launch(kernel, device, block_dim=block_dim, adjoint=adjoint)
        command.set_dim(dim)
        command._flags = flags
        command._gradients = [*adj_inputs, *adj_outputs] or command._gradients
        if not record_cmd:
            command._args = args
            return command.launch(stream)
        if args:
            kernel._signature.check_count(args)
        command.set_params(args)
        return command
    if type(device) is not Device:
        try:
            device = known_devices[device]
        except (KeyError, TypeError):
            device = get_device(device)
    return _run(kernel, dim, args, device, flags, block_dim)


def _run(
    kernel: Kernel, dim: ShapeLike, args: list[Any], device: Device, flags: int, block_dim: int
) -> None:
    target = device._handle
    try:
        if isinstance(dim, int):
            config = _pack_config(_CONFIG_SIZE, flags, target, 1, block_dim, dim, 0, 0, 0)
        else:
            extents = dim if isinstance(dim, tuple) and dim else as_shape(dim, "dim")
            ndim = len(extents)
            config = _pack_config(
                _CONFIG_SIZE, flags, target, ndim, block_dim, *extents, *_PADDING[ndim]
            )
    except (struct.error, IndexError):
        as_shape(dim, "dim")
        raise ArgumentError(f"block_dim needs a small integer, but got {block_dim!r}") from None

    loaded = kernel._loaded
    if loaded is None or loaded.captures:
        loaded = kernel._load()
    borrowed: list[Any] = []
    status = lib.aj_launch(
        loaded._handle, config, kernel._signature.pack(args, borrowed), len(args)
    )
    if status or pending_log:
        check(status)


class Launch:
    """A launch that can be changed and repeated. `launch(..., record_cmd=True)` makes one.

    Made directly, its `dim` and its arguments start at zero.
    """

    def __init__(
        self, kernel: Kernel, device: DeviceLike, *, block_dim: int = 0, adjoint: bool = False
    ) -> None:
        self.kernel = kernel
        self.device = get_device(device)
        self.block_dim = block_dim
        self.adjoint = adjoint
        self._flags = 0
        self._dim: Shape = (0,)
        self._args = kernel._signature.zeros()
        self._gradients: list[Any] = [None] * len(self._args)

    def set_dim(self, dim: ShapeLike) -> None:
        self._dim = as_shape(dim, "dim")

    def set_params(self, values: Sequence[Any]) -> None:
        """Set the first arguments, in order."""
        for index, value in enumerate(values):
            self.set_param_at_index(index, value)

    def set_param_at_index(self, index: int, value: Any, adjoint: bool = False) -> None:
        """Set an argument, or with `adjoint` its gradient."""
        if not 0 <= index < len(self._args):
            raise ArgumentError(
                f"kernel '{self.kernel.key}' has {len(self._args)} parameters, and none at {index}"
            )
        if adjoint:
            self._gradients[index] = value
        else:
            self._args[index] = self.kernel._signature.snapshot(index, value)

    def set_param_by_name(self, name: str, value: Any, adjoint: bool = False) -> None:
        names = list(self.kernel._signature.types)
        if name not in names:
            raise ArgumentError(
                f"kernel '{self.kernel.key}' has no parameter '{name}', only {', '.join(names)}"
            )
        self.set_param_at_index(names.index(name), value, adjoint)

    def launch(self, stream: Stream | None = None) -> None:
        if stream is not None:
            from adjit._stream import queued_on

            with queued_on(stream):
                if stream.device is not self.device:
                    raise ArgumentError(
                        f"the launch is for {self.device}, but the stream is {stream.device}'s"
                    )
                return self.launch()
        args, flags = self._args, self._flags
        if self.adjoint:
            from adjit._adjoint import with_gradients

            args, flags = with_gradients(args, self._gradients), LAUNCH_ADJOINT
        return _run(self.kernel, self._dim, args, self.device, flags, self.block_dim)
