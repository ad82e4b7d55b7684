"""Builds and loads the benchmark's own C and CUDA."""

import ctypes
import subprocess
import tempfile


def build(*command: object) -> ctypes.CDLL:
    with tempfile.TemporaryDirectory() as folder:
        library = f"{folder}/library.so"
        subprocess.run([*map(str, command), "-shared", "-o", library], check=True)
        return ctypes.CDLL(library)
