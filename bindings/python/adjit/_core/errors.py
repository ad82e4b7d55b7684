"""The exceptions and the warning that adjit raises.

Every exception is a RuntimeError, and also the built-in exception that fits its cause.
"""


class Error(RuntimeError):
    """The base of adjit's exceptions."""


class ArgumentError(Error, ValueError):
    """A value passed to a call is not valid."""


class ArgumentTypeError(Error, TypeError):
    """A value passed to a call has the wrong type or rank."""


class SourceError(Error, TypeError):
    """A mistake in a kernel or function. The message shows the line."""


class CompilerError(Error):
    """Clang or NVRTC is missing or failed."""


class KernelFault(Error):
    """A kernel indexed out of range, divided an integer by zero or failed an assert."""


class GradientError(Error):
    """The gradient could not be right, so it was refused."""


class OutOfMemoryError(Error, MemoryError):
    """The host or the device is out of memory."""


class AdjitWarning(UserWarning):
    """The call went on, but its result may not be what was meant."""
