"""The per-device test matrix: a test that takes `device` runs on each selected device."""

import os
import shutil
import tempfile

import pytest

import adjit as wp

CHECKED_ARCHITECTURE = 90
FIRST_GPU = "cuda:0"


def pytest_configure(config):
    selected_devices(config)
    is_parallel_worker = hasattr(config, "workerinput")
    if not is_parallel_worker:
        folder = tempfile.mkdtemp(prefix="adjit-tests-")
        os.environ["ADJIT_CACHE_DIR"] = folder
        config.add_cleanup(lambda: shutil.rmtree(folder, ignore_errors=True))


def pytest_report_header(config):
    return f"adjit devices: {', '.join(selected_devices(config))}"


def selected_devices(config):
    """The first GPU is always among those that can be selected, so that its runs show as skips."""
    known = ["cpu", *([str(gpu) for gpu in wp.get_cuda_devices()] or [FIRST_GPU])]
    selected = []
    for word in config.getoption("device").split(","):
        matches = [name for name in known if word in (name, name.partition(":")[0])]
        if not matches:
            raise pytest.UsageError(f"--device: no device {word!r}; there are {', '.join(known)}")
        selected += matches
    return list(dict.fromkeys(selected))


def why_no_gpu():
    try:
        wp.get_device(FIRST_GPU)
    except RuntimeError as error:
        return str(error)
    return None


def pytest_generate_tests(metafunc):
    if "device" not in metafunc.fixturenames:
        return
    reason = why_no_gpu()
    runs = [
        pytest.param(name, marks=pytest.mark.skip(reason) if reason and name != "cpu" else ())
        for name in selected_devices(metafunc.config)
    ]
    metafunc.parametrize("device", runs, indirect=True)


@pytest.fixture
def device(request):
    """The name of a device, which is also the current one during the test.

    If CUDA is selected and there is no GPU, each kernel is also compiled with NVRTC.
    """
    check_cuda = not wp.is_cuda_available() and FIRST_GPU in selected_devices(request.config)
    if check_cuda:
        wp.config.check_cuda = CHECKED_ARCHITECTURE
    try:
        with wp.ScopedDevice(request.param):
            yield request.param
            wp.synchronize_device()  # A fault in queued work belongs to the test that queued it.
    finally:
        if check_cuda:
            wp.config.check_cuda = None
