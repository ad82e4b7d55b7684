"""A locale with a decimal comma changes neither how numbers are read nor the generated code."""

import os
import shutil
import subprocess
import sys

import pytest

PROGRAM = """
import locale, sys
import adjit as wp

locale.setlocale(locale.LC_ALL, sys.argv[1])
source = "kernel k(x: f64[]) { x[0] = (x[0] + 1.5e-1) * 0x1.8p1 }"
x = wp.ones(1, dtype=wp.float64, device="cpu")
wp.launch(wp.Module("numbers", source).get_kernel("k"), 1, [x], device="cpu")
print(locale.localeconv()["decimal_point"], float(x.numpy()[0]))
"""


def test_a_decimal_comma_changes_nothing(tmp_path):
    build = ["localedef", "-i", "de_DE", "-f", "ISO-8859-1", str(tmp_path / "de_DE")]
    if not shutil.which("localedef") or subprocess.run(build, capture_output=True).returncode:
        pytest.skip("localedef cannot build de_DE; install the locales package")
    cache = tmp_path / "cache"
    environment = {**os.environ, "LOCPATH": str(tmp_path), "ADJIT_CACHE_DIR": str(cache)}

    def run(name):
        command = [sys.executable, "-c", PROGRAM, name]
        done = subprocess.run(command, env=environment, capture_output=True, text=True, check=True)
        return done.stdout.split(), sorted(cache.rglob("*"))

    expected = repr((1 + 0.15) * 3)
    printed, entries = run("C")
    assert printed == [".", expected]
    assert entries
    assert run("de_DE") == ([",", expected], entries)
