"""The cache of compiled kernels on disk."""

from adjit._core.native import check, lib

__all__ = ["clear_kernel_cache"]


def clear_kernel_cache() -> None:
    """Remove every cached binary. Other files in the folder stay, and loaded kernels still run."""
    check(lib.aj_cache_prune(0))
