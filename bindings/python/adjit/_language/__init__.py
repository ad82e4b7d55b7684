"""Kernels and functions: from a decorated function to the library's kernel."""
