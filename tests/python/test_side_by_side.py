"""Kernels that compile together: those of a capture, of load_module, and of eager code."""

import os
import re
import subprocess
import sys

import pytest

KERNELS = """
import numpy as np
import adjit as wp
wp.config.verbose = True
wp.set_device(DEVICE)
FACTOR = 2.0

@wp.kernel
def first(x: wp.array(dtype=float)):
    x[wp.tid()] += 1.0

@wp.kernel
def second(x: wp.array(dtype=float)):
    x[wp.tid()] *= 3.0

@wp.kernel
def third(x: wp.array(dtype=float)):
    x[wp.tid()] *= FACTOR

x = wp.array(np.ones(40), dtype=float)
"""

# It runs the compiler, but only once another has started too.
PAIRED_COMPILER = """#!/bin/sh
case "$*" in *--version*) exec clang "$@";; esac
touch "$0.$$"
for look in $(seq 600); do
    [ "$(ls "$0".* | wc -l)" -ge 2 ] && exec clang "$@"
    sleep 0.05
done
exit 1
"""


@pytest.fixture
def events(device, tmp_path):
    """Runs a program on a cold cache. Gives its marks, and the kernels as they were compiled."""

    def run(program, **environment):
        path = tmp_path / "program.py"
        path.write_text(f"DEVICE = {device!r}\n{KERNELS}\n{program}")
        environment |= {"ADJIT_CACHE_DIR": str(tmp_path / "cache"), "ADJIT_NUM_THREADS": "2"}
        ran = subprocess.run(
            [sys.executable, "-u", path],
            env=os.environ | environment,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )
        assert ran.returncode == 0, ran.stdout
        return re.findall(
            r"^(?:compiled|mark) (first|second|third|[\d.]+|[A-Z]+)", ran.stdout, re.M
        )

    return run


CAPTURE = """
with wp.ScopedCapture() as capture:
    for kernel in (first, second, first):
        wp.launch(kernel, 40, [x])
    print("mark CAPTURED")
print("mark ENDED")
wp.capture_launch(capture.graph)
print("mark", x.numpy()[0])
"""


def test_a_capture_compiles_its_kernels_when_it_ends(events):
    assert events(CAPTURE) == ["CAPTURED", "first", "second", "ENDED", "7.0"]


def test_the_compilers_of_a_capture_run_at_once(events, device, tmp_path):
    if device != "cpu":
        pytest.skip("NVRTC is no program")
    compiler = tmp_path / "compiler"
    compiler.write_text(PAIRED_COMPILER)
    compiler.chmod(0o700)
    assert events(CAPTURE, ADJIT_CLANG=str(compiler))[-1] == "7.0"


def test_a_kernel_of_a_dropped_capture_compiles_at_its_next_launch(events):
    program = """
try:
    with wp.ScopedCapture():
        wp.launch(second, 40, [x])
        raise KeyError
except KeyError:
    pass
wp.launch(second, 40, [x])
print("mark", x.numpy()[0])
"""
    assert events(program) == ["second", "3.0"]


def test_load_module_compiles_what_launches_then_use(events):
    program = """
wp.load_module()
print("mark LOADED")
for kernel in (first, second, third):
    wp.launch(kernel, 40, [x])
print("mark", x.numpy()[0])
"""
    seen = events(program)
    assert sorted(seen[:3]) == ["first", "second", "third"]
    assert seen[3:] == ["LOADED", "12.0"]


# It holds back the kernel `third` until the program lets it go.
GATED_COMPILER = """#!/bin/sh
case "$*" in *--version*) exec clang "$@";; esac
cat > "$0.$$"
if grep -q '^/\\* third ' "$0.$$"; then
    touch "$0.started"
    for look in $(seq 600); do [ -e "$0.go" ] || sleep 0.05; done
    [ -e "$0.go" ] || exit 1
fi
exec clang "$@" < "$0.$$"
"""

GUESSING = """
import os, pathlib, time
wp.launch(first, 40, [x])
wp.launch(second, 40, [x])
gate = pathlib.Path(os.environ["ADJIT_CLANG"])
for look in range(600):
    time.sleep(0 if gate.with_suffix(".started").exists() else 0.05)
print("mark STARTED" if gate.with_suffix(".started").exists() else "mark IDLE")
gate.with_suffix(".go").touch()
{between}
wp.launch(third, 40, [x])
print("mark", x.numpy()[0])
"""


@pytest.mark.parametrize(
    ("between", "compilations", "result"),
    [
        ("", 1, "12.0"),
        ("FACTOR = 5.0", 2, "30.0"),
        ("if os.fork(): os._exit(os.wait()[1] != 0)", 1, "12.0"),
    ],
)
def test_the_kernel_that_is_named_next_compiles_while_the_program_goes_on(
    events, device, tmp_path, between, compilations, result
):
    if device != "cpu":
        pytest.skip("NVRTC is no program")
    compiler = tmp_path / "compiler"
    compiler.write_text(GATED_COMPILER)
    compiler.chmod(0o700)
    seen = events(GUESSING.format(between=between), ADJIT_CLANG=str(compiler))
    assert seen[:3] == ["first", "second", "STARTED"]
    assert seen.count("third") == compilations
    assert result in seen


def test_a_program_ends_well_while_a_guess_compiles(events):
    program = """
wp.launch(first, 40, [x])
wp.launch(second, 40, [x])
print("mark", x.numpy()[0])
if x.size == 0:
    wp.launch(third, 40, [x])
"""
    assert "6.0" in events(program)
