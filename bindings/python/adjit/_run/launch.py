"""launch(): one foreign call. Every line on its usual path is paid for at each launch."""

from __future__ import annotations

import sys
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from adjit._arrays import protocols
from adjit._arrays.parameter import follow
from adjit._core import untracked
from adjit._core.errors import ArgumentError, ArgumentTypeError
from adjit._core.native import LAUNCH_ADJOINT, LAUNCH_UNRECORDED, check, lib, pending_log
from adjit._core.untracked import reading_scopes
from adjit._devices.device import Device, DeviceLike, get_device, known_devices
from adjit._devices.launch_config import Blocks, launch_config, plain_config, with_untracked
from adjit._language.kernel import Kernel
from adjit._types.layout import Shape, ShapeLike, as_shape

if TYPE_CHECKING:
    from adjit._devices.stream import Stream

_SEQUENCES = (list, tuple)

# Defaults, which launch() tells by identity as that is quickest. Equal values work too.
_NOTHING = ()
_NO_BLOCK_DIM = 0


def launch(
    kernel: Kernel,
    dim: ShapeLike,
    inputs: Sequence[Any] = (),
    outputs: Sequence[Any] = _NOTHING,
    adj_inputs: Sequence[Any] = (),
    adj_outputs: Sequence[Any] = (),
    device: DeviceLike = None,
    stream: Stream | None = None,
    adjoint: bool = False,
    record_tape: bool = True,
    record_cmd: bool = False,
    max_blocks: int = 0,
    block_dim: int = _NO_BLOCK_DIM,
) -> Any:
    """Run a kernel once for each index below `dim`, with `inputs` and then `outputs` as arguments.

    With `record_tape=False`, no gradient flows through the launch. With `record_cmd`, nothing runs,
    and the result is a Launch. `block_dim` overrides that option; `max_blocks` has no effect.

    With `adjoint`, only the kernel's adjoint runs. It updates the gradients in `adj_inputs` and
    `adj_outputs`, or where those are None, the arrays' own.
    """
    try:
        loaded = kernel._loaded
    except AttributeError:
        message = f"launch() needs a function made by @kernel, not {kernel!r}"
        raise ArgumentTypeError(message) from None
    if type(inputs) is list and outputs is _NOTHING:
        args = inputs
    elif isinstance(inputs, _SEQUENCES) and isinstance(outputs, _SEQUENCES):
        args = [*inputs, *outputs]
    else:
        raise ArgumentTypeError("launch() needs `inputs` and `outputs` as lists, such as [x]")
    if record_cmd or adjoint or stream is not None or reading_scopes:
        device = getattr(stream, "device", None) if device is None else device
        command = Launch(kernel, device, block_dim=block_dim, adjoint=adjoint)
        command.set_dim(dim)
        command._flags = 0 if record_tape else LAUNCH_UNRECORDED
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

    if type(dim) is int and record_tape and block_dim is _NO_BLOCK_DIM:
        config = device._plain_configs.get(dim) or plain_config(dim, device)
    else:
        config = launch_config(dim, device, 0 if record_tape else LAUNCH_UNRECORDED, block_dim)
    if loaded is None or loaded.captures:
        if loaded is None and lib.aj_spare_compilers():
            from adjit._language.ahead import compile_ahead

            compile_ahead(kernel, device, sys._getframe(1))
        loaded = kernel._load()
    launcher = loaded.launcher  # Python calls an attribute more slowly than a variable
    status = launcher(config, args)
    if status or pending_log:
        check(status)
    return None


def launch_tiled(kernel: Kernel, dim: ShapeLike, *args: Any, **kwargs: Any) -> Any:
    """Run a block of `block_dim` threads for each index below `dim`. The rest is as for launch().

    The threads are one more axis, so a further index from tid() is the thread's in its block.
    """
    return launch(
        kernel, Blocks((dim,) if type(dim) is int else as_shape(dim, "dim")), *args, **kwargs
    )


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
        self._dim = dim if type(dim) is Blocks else as_shape(dim, "dim")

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
            kept = self.kernel._signature.snapshot(index, value)
            if reading_scopes and not protocols.is_array(kept):
                kept = untracked.carry(kept, value)
            self._args[index] = kept

    def set_param_by_name(self, name: str, value: Any, adjoint: bool = False) -> None:
        names = list(self.kernel._signature.types)
        if name not in names:
            raise ArgumentError(
                f"kernel '{self.kernel.key}' has no parameter '{name}', only {', '.join(names)}"
            )
        self.set_param_at_index(names.index(name), value, adjoint)

    def launch(self, stream: Stream | None = None) -> None:
        if stream is not None:
            from adjit._devices.stream import queued_on

            with queued_on(stream):
                if stream.device is not self.device:
                    raise ArgumentError(
                        f"the launch is for {self.device}, but the stream is {stream.device}'s"
                    )
                return self.launch()
        args, flags = self._args, self._flags
        if self.adjoint:
            from adjit._run.adjoint import with_gradients

            args, flags = with_gradients(args, self._gradients), LAUNCH_ADJOINT
        config = launch_config(self._dim, self.device, flags, self.block_dim)
        loaded = self.kernel._load()
        if reading_scopes:
            args = [follow(value) for value in args]
            values = [value for value in args if not protocols.is_array(value)]
            values += [value for _, value in loaded.captures]
            if origin := untracked.origin_of_input(values):
                cause = origin.cause()
                config = with_untracked(config, cause)
        check(loaded.launcher(config, args))
        return None
