"""Scalars, vectors, matrices and structs: their types, values and spelling in kernel IR."""
