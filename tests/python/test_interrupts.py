"""Ctrl-C, or any other exception, in a function that the library calls."""

import _thread
import operator
import os
import shutil
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import pytest

import adjit as wp
from adjit import instrument
from adjit._core import native

PREAMBLE = """
import signal
import adjit as wp
signal.signal(signal.SIGINT, signal.default_int_handler)
wp.set_device("cpu")
kernel = wp.Module("one", "kernel k(x: f32[]) { x[0] += 1 }").get_kernel("k")
x = wp.zeros(1)
"""


@wp.kernel(interpret=True)
def double(x: wp.array[float]):
    x[wp.tid()] *= 2.0


@wp.kernel(interpret=True, enable_backward=False)
def double_without_adjoint(x: wp.array[float]):
    x[wp.tid()] *= 2.0


def printed_by(code, **variables):
    command = [sys.executable, "-c", PREAMBLE + code]
    environment = {**os.environ, **variables}
    result = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=60)
    assert (result.returncode, result.stderr) == (0, "")
    return result.stdout.split()


def test_ctrl_c_during_a_compile_is_raised_and_the_kernel_still_works(tmp_path):
    clang = shutil.which(os.environ.get("ADJIT_CLANG") or "clang")
    if not clang:
        pytest.skip("there is no clang to wrap")
    pressed = tmp_path / "pressed"
    wrapper = tmp_path / "clang"
    wrapper.write_text(
        f'#!/bin/sh\n[ -e "{pressed}" ] || kill -INT $PPID\n: >"{pressed}"\nexec "{clang}" "$@"\n'
    )
    wrapper.chmod(0o755)
    code = """
try:
    wp.launch(kernel, 1, [x])
except KeyboardInterrupt:
    print("interrupted")
x.zero_()
wp.launch(kernel, 1, [x])
print(x.list()[0])
"""
    variables = {"ADJIT_CLANG": str(wrapper), "ADJIT_CACHE_DIR": str(tmp_path), "ADJIT_OPTIONS": ""}
    assert printed_by(code, **variables) == ["interrupted", "1.0"]


def test_ctrl_c_ends_a_campaign_and_the_arrays_are_as_they_were():
    code = """
kernel.options["interpret"] = True
wp.instrument.fault_campaign(kernel, 1, [x], trials=1)
signal.signal(signal.SIGALRM, signal.default_int_handler)
try:
    signal.setitimer(signal.ITIMER_REAL, 0.05)
    wp.instrument.fault_campaign(kernel, 1, [x], trials=10**15)
except KeyboardInterrupt:
    print("interrupted", x.list()[0])
"""
    assert printed_by(code) == ["interrupted", "0.0"]


@pytest.mark.parametrize("threads", [1, 1000])
@pytest.mark.parametrize("interpret", [False, True])
def test_ctrl_c_stops_an_endless_kernel(threads, interpret):
    code = f"""
text = "kernel k(x: f32[]) {{ var a = x[tid()]; while a >= 0 {{ a = abs(sin(a)) }}; x[tid()] = a }}"
spin = wp.Module("spin", text).get_kernel("k")
spin.options["interpret"] = {interpret}
wp.launch(spin, {threads}, [wp.full({threads}, -1.0)])
signal.signal(signal.SIGALRM, signal.default_int_handler)
try:
    signal.setitimer(signal.ITIMER_REAL, 0.05)
    wp.launch(spin, {threads}, [wp.ones({threads})])
except KeyboardInterrupt:
    wp.launch(kernel, 1, [x])
    print("interrupted", x.list()[0])
"""
    assert printed_by(code) == ["interrupted", "1.0"]


def test_ctrl_c_stops_a_graphs_endless_loop():
    code = """
with wp.ScopedCapture() as capture:
    wp.capture_while(wp.ones(1, dtype=int), x.zero_)
signal.signal(signal.SIGALRM, signal.default_int_handler)
try:
    signal.setitimer(signal.ITIMER_REAL, 0.05)
    wp.capture_launch(capture.graph)
except KeyboardInterrupt:
    print("interrupted")
"""
    assert printed_by(code) == ["interrupted"]


def test_large_values_compile_run_and_differentiate_on_a_small_stack():
    code = """
import threading
large = wp.Module("large", '''kernel k(x: vec<256, f64>[], l: f64[]) {
    var m = x[tid()]
    for j in 0..len(x) { m[j] = m[(j + tid()) % 256] * 2 }
    l[0] += m[tid()] }''').get_kernel("k")
values = wp.ones(4, dtype=wp.types.vector(256, wp.float64), requires_grad=True)
loss = wp.zeros(1, dtype=wp.float64, requires_grad=True)
def work():
    with wp.Tape() as tape:
        wp.launch(large, 4, [values, loss])
    tape.backward(loss)
threading.stack_size(128 << 10)
thread = threading.Thread(target=work)
thread.start()
thread.join()
print(loss.numpy()[0], values.grad.numpy().sum())
"""
    assert printed_by(code) == ["8.0", "8.0"]


@pytest.fixture
def ctrl_c():
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield _thread.interrupt_main
    signal.signal(signal.SIGINT, before)


def like_the_library(*steps):
    """A function that runs no line of Python between its steps, so that a signal has to wait."""
    return partial(list, map(operator.methodcaller("__call__"), steps))


def test_a_callback_that_is_interrupted_before_its_first_line_fails(ctrl_c):
    entered = []
    callback = native.callback(native.StatusCallback, lambda _: entered.append(1) or native.OK)
    assert like_the_library(ctrl_c, partial(callback, None))() == [None, native.ERR_STATE]
    assert not entered
    assert native.has_raised()
    with ThreadPoolExecutor() as other_thread:
        assert not other_thread.submit(native.has_raised).result()
    with pytest.raises(KeyboardInterrupt):
        native.check(native.ERR_STATE)


def test_ctrl_c_after_a_callback_has_raised_leaves_nothing_behind(ctrl_c):
    callback = native.callback(native.StatusCallback, lambda _: 1 // 0)
    with pytest.raises(KeyboardInterrupt):
        like_the_library(partial(callback, None), ctrl_c)()
    native.check(native.OK)
    assert not native.has_raised()


def test_ctrl_c_on_both_sides_of_a_warning_is_raised_once_and_the_warning_is_kept(ctrl_c):
    x = wp.ones(2, device="cpu", requires_grad=True)
    with wp.Tape() as tape:
        wp.launch(double_without_adjoint, 2, [x], device="cpu")
    backward = partial(native.lib.aj_tape_backward, tape._handle, b"", 0)
    with pytest.raises(KeyboardInterrupt):
        like_the_library(ctrl_c, backward, ctrl_c)()
    with pytest.warns(wp.AdjitWarning, match="enable_backward"):
        try:
            wp.zeros(1, device="cpu")
        except KeyboardInterrupt:
            pytest.fail("Ctrl-C reached a later call")


@pytest.mark.parametrize(
    ("row", "call"),
    [("OpCount", instrument.count_ops), ("Trial", partial(instrument.fault_campaign, trials=9))],
)
def test_a_visitor_that_fails_gives_no_partial_result(monkeypatch, row, call):
    visits = []

    def refuse(*fields):
        visits.append(fields)
        raise MemoryError(len(visits))

    monkeypatch.setattr(instrument, row, refuse)
    with pytest.raises(MemoryError, match="1") as raised:
        call(double, 2, [wp.ones(2, device="cpu")], device="cpu")
    assert raised.traceback[-1].name == "refuse"
    assert row != "Trial" or len(visits) == 1


def interrupt(*_):
    raise KeyboardInterrupt


def test_ctrl_c_in_a_recorded_function_ends_backward():
    x = wp.ones(2, device="cpu", requires_grad=True)
    reached = []
    with wp.Tape() as tape:
        tape.record_func(lambda: reached.append(1), [x])
        tape.record_func(interrupt, [x])
    with pytest.raises(KeyboardInterrupt):
        tape.backward()
    assert not reached


def test_ctrl_c_in_the_function_of_a_hessian_product_leaves_forward_mode():
    x = wp.ones(2, device="cpu")
    with pytest.raises(KeyboardInterrupt):
        wp.autograd.hvp(interrupt, [x], [wp.clone(x)])
    assert not native.lib.aj_is_forward()
