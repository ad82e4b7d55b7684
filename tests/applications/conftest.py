"""These tests need MuJoCo Warp, and a process in which `warp` is adjit."""

import pytest

import adjit.as_warp


@pytest.fixture(params=["cpu", "cuda"])
def device(request):
    selected = request.config.getoption("device").split(",")
    if request.param not in selected or not adjit.is_device_available(request.param):
        pytest.skip(f"no {request.param}")
    with adjit.ScopedDevice(request.param):
        yield request.param
