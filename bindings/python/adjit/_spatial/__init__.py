"""Spatial structures that kernels query by id."""
