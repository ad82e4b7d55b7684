"""Options of the process, a module and a kernel, as Python sets them."""

import sys
import warnings
from unittest import mock

import pytest

import adjit as wp


def square(x: wp.array[float], y: wp.array[float]):
    y[0] = x[0] ** 2.0


def gradient_and_warnings(kernel):
    x = wp.array([3.0], dtype=float, requires_grad=True)
    y = wp.zeros(1, requires_grad=True)
    with wp.Tape() as tape:
        wp.launch(kernel, 1, [x, y])
    assert y.list() == [9.0]
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        tape.backward(y)
    return tape.gradients[x].list()[0], caught


@pytest.mark.parametrize(
    ("in_module", "in_kernel", "gradient", "cause"),
    [
        (False, None, 0, "module"),
        (True, None, 6, None),
        (False, True, 6, None),
        (True, False, 0, "own"),
    ],
)
def test_enable_backward(device, in_module, in_kernel, gradient, cause):
    kernel = wp.kernel(square, module="unique", enable_backward=in_kernel)
    wp.set_module_options({"enable_backward": in_module}, kernel.module)
    found, caught = gradient_and_warnings(kernel)
    assert found == gradient
    assert len(caught) == (cause is not None)
    for warning in caught:
        assert warning.category is wp.AdjitWarning
        assert warning.filename == __file__
        assert "square" in str(warning.message)
        assert ("module" in str(warning.message)) == (cause == "module")


def test_the_innermost_setting_wins_from_the_next_launch(device, monkeypatch):
    kernel = wp.kernel(square, module="unique")
    gradients = []
    try:
        for change in (
            lambda: None,
            lambda: setattr(wp.config, "enable_backward", False),
            lambda: wp.set_module_options({"enable_backward": True}, kernel.module),
            lambda: kernel.options.update(enable_backward=False),
            lambda: kernel.options.update(enable_backward=None),
            lambda: wp.set_module_options({"enable_backward": None}, kernel.module),
        ):
            change()
            gradients.append(gradient_and_warnings(kernel)[0])
    finally:
        wp.config.enable_backward = None
    assert gradients == [6, 0, 6, 0, 6, 0]
    assert wp.config.enable_backward is True


def test_a_warning_can_be_an_error(device):
    kernel = wp.kernel(square, module="unique", enable_backward=False)
    x, y = wp.ones(1, requires_grad=True), wp.zeros(1, requires_grad=True)
    with wp.Tape() as tape:
        wp.launch(kernel, 1, [x, y])
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        with pytest.raises(wp.AdjitWarning, match="enable_backward"):
            tape.backward(y)
        wp.synchronize()


def test_module_options_default_to_the_callers_module():
    wp.set_module_options({"max_unroll": 3})
    try:
        assert wp.get_module_options()["max_unroll"] == 3
        assert wp.get_module_options(sys.modules[__name__])["max_unroll"] == 3
        assert wp.kernel(square).module.options["max_unroll"] == 3
        assert wp.get_module_options("elsewhere")["max_unroll"] == wp.config.max_unroll != 3
    finally:
        wp.set_module_options({"max_unroll": None})


def test_a_unique_module_takes_options_and_shares_them_with_no_other():
    kernel = wp.kernel(square, module="unique", module_options={"fast_math": True})
    assert kernel.module.options["fast_math"] is True
    assert wp.kernel(square, module="unique").module.options["fast_math"] is False


@pytest.mark.parametrize(
    "misspell",
    [
        lambda: wp.set_module_options({"enable_backwards": False}),
        lambda: wp.kernel(square, enable_backwards=False),
        lambda: setattr(wp.config, "enable_backwards", False),
    ],
)
def test_a_misspelt_option_suggests_the_right_one(misspell):
    with pytest.raises(wp.ArgumentError, match="'enable_backward'"):
        misspell()


def test_bad_values_are_refused():
    with pytest.raises(wp.ArgumentTypeError, match="max_unroll"):
        wp.config.max_unroll = "many"
    with pytest.raises(wp.ArgumentError, match="block_dim"):
        wp.kernel(square, block_dim=-1)
    with pytest.raises(wp.ArgumentError, match="max_unroll"):
        wp.config.max_unroll = 2**64 + 1
    assert not hasattr(wp.config, "no_such_option")


def test_scoped_devices_nest_and_restore():
    before = wp.get_device()
    with wp.ScopedDevice("cpu") as cpu:
        assert wp.zeros(1).device is cpu
        assert cpu == "cpu"
        assert cpu.is_cpu
    assert wp.get_device() is before
    with pytest.raises(wp.ArgumentError, match="tpu"):
        wp.get_device("tpu")


def test_a_timer_records_and_prints(capsys):
    times = {}
    for active in (True, False):
        with wp.ScopedTimer("step", active, dict=times, synchronize=True) as timer:
            pass
        assert (timer.elapsed > 0) == active
    assert capsys.readouterr().out == f"step took {times['step'][0]:.2f} ms\n"


def test_timers_nest_and_profile(capsys):
    with wp.ScopedTimer("frame") as outer, wp.ScopedTimer("step", True, True, True) as inner:
        inner.extra_msg = "(3 bodies)"
        wp.zeros(1)
    *profile, step, frame = capsys.readouterr().out.splitlines()
    assert any("(zeros)" in line for line in profile)
    assert step == f"    step took {inner.elapsed:.2f} ms (3 bodies)"
    assert frame == f"frame took {outer.elapsed:.2f} ms"


def test_a_timer_marks_its_block_for_nvidias_profilers(monkeypatch):
    nvtx = mock.MagicMock()
    monkeypatch.setitem(sys.modules, "nvtx", nvtx)
    marker = nvtx.annotate.return_value
    with wp.ScopedTimer("step", print=False, use_nvtx=True, color="red"):
        nvtx.annotate.assert_called_once_with("step", color="red")
        assert (marker.__enter__.call_count, marker.__exit__.call_count) == (1, 0)
    assert marker.__exit__.call_count == 1
