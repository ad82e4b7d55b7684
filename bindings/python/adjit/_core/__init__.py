"""The lowest layer: the C library, its errors and its callbacks."""
