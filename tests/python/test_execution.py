"""Device properties, streams, events, memory pools, pinned memory and graphs, from Python."""

import ctypes
import gc

import numpy as np
import pytest

import adjit as wp

# Enough dependent steps that a GPU is still busy when the next call is queued.
SLOW_STEPS = 2_000_000


@wp.kernel
def double(x: wp.array[float], y: wp.array[float]):
    y[wp.tid()] = 2.0 * x[wp.tid()]


@wp.kernel
def sum_squares(x: wp.array[float], total: wp.array[float]):
    total[0] += x[wp.tid()] * x[wp.tid()]


@wp.kernel
def slowly_set_one(steps: int, x: wp.array[float]):
    value = x[0] + 2.0
    for _ in range(steps):
        value = wp.sqrt(value)
    x[0] = wp.round(value)


@pytest.fixture
def gpu(device):
    if device == "cpu":
        pytest.skip("the CPU has no streams or pools")
    # Compiling and loading later would wait for the GPU, and hide a missing order.
    x = wp.zeros(1)
    wp.launch(slowly_set_one, 1, [0, x])
    wp.launch(double, 1, [x, wp.zeros(1)])
    wp.synchronize()
    return wp.get_device(device)


def test_properties(device):
    found = wp.get_device(device)
    assert found in wp.get_devices()
    assert found.name
    assert (wp.is_device_available(device), wp.is_device_available("cuda:63")) == (True, False)
    assert (found.can_access(found), found.can_access("cpu")) == (True, found.is_cpu)
    assert 0 < found.free_memory <= found.total_memory
    assert (found.arch > 0, found.sm_count > 0, found.has_stream) == (found.is_cuda,) * 3


def test_the_cpu_has_no_streams_or_pool():
    wp.synchronize_stream("cpu")
    assert not wp.is_mempool_supported("cpu")
    assert not wp.is_mempool_enabled("cpu")
    for call in (wp.Stream, wp.Event, wp.get_stream):
        with pytest.raises(wp.Error, match=r"(?i)cpu"):
            call("cpu")
    for call in (
        lambda: wp.set_mempool_enabled("cpu", True),
        lambda: wp.set_mempool_release_threshold("cpu", 4096),
        lambda: wp.get_mempool_used_mem_current("cpu"),
    ):
        with pytest.raises(ValueError, match="pool"):
            call()
    with pytest.raises(TypeError, match="Stream"):
        wp.launch(double, 0, [None, None], device="cpu", stream=7)


@pytest.mark.parametrize("order", ["event", "stream", "scope"])
def test_streams_wait_when_told(gpu, order):
    x, y = wp.zeros(1), wp.zeros(1)
    first, second = wp.Stream(), wp.Stream(priority=-5)
    with wp.ScopedStream(first):
        wp.launch(slowly_set_one, 1, [SLOW_STEPS, x])
        if order == "event":
            second.wait_event(wp.record_event())
        if order == "stream":
            second.wait_stream(first)
        with wp.ScopedStream(second, sync_enter=order == "scope"):
            assert wp.get_stream() is gpu.stream is second
        wp.launch(double, 1, [x, y], stream=second)
        assert wp.get_stream() is first
    wp.synchronize_stream(second)
    assert first.is_complete
    assert y.list() == [2]
    assert wp.get_stream() not in (first, second)


def test_events_time_the_work_between_them(gpu):
    start, end = wp.Event(enable_timing=True), wp.Event(enable_timing=True)
    wp.record_event(start)
    wp.launch(slowly_set_one, 1, [SLOW_STEPS, wp.zeros(1)])
    wp.record_event(end)
    assert wp.get_event_elapsed_time(start, end) > 0
    assert end.is_complete
    with pytest.raises(wp.Error, match=r"(?i)time"):
        wp.get_event_elapsed_time(start, wp.record_event())


def test_the_pool_counts_its_arrays(gpu):
    if not gpu.is_mempool_supported:
        pytest.skip("this GPU has no memory pool")
    gc.collect()
    wp.synchronize()
    before = wp.get_mempool_used_mem_current()
    with wp.ScopedMempool(gpu, False):
        arrays = [wp.empty(1 << 20, wp.uint8)]
    assert wp.get_mempool_used_mem_current() == before
    arrays.append(wp.empty(1 << 20, wp.uint8))
    assert wp.get_mempool_used_mem_high() >= wp.get_mempool_used_mem_current() >= before + (1 << 20)
    threshold = wp.get_mempool_release_threshold()
    wp.set_mempool_release_threshold(gpu, 0.5)
    assert wp.get_mempool_release_threshold() == gpu.total_memory // 2
    wp.set_mempool_release_threshold(gpu, threshold)


def test_pinned_memory_round_trip(device):
    source = wp.array(np.arange(1 << 16), float, device="cpu", pinned=True)
    result = wp.zeros_like(source)
    assert (source.pinned, result.pinned, wp.zeros(1, device="cpu").pinned) == (True, True, False)
    wp.copy(result, wp.clone(source, device))
    assert np.array_equal(result.numpy(), np.arange(1 << 16))


def test_each_look_at_a_pinned_array_waits_for_its_copy(gpu):
    x, pinned = wp.zeros(1), wp.zeros(1, device="cpu", pinned=True)
    value = ctypes.c_float.from_address(pinned.__array_interface__["data"][0])
    wp.launch(slowly_set_one, 1, [SLOW_STEPS, x])
    wp.copy(pinned, x)
    assert pinned.__array_interface__["data"][0] == ctypes.addressof(value)
    assert value.value == 1


@pytest.mark.parametrize("use", [wp.array.numpy, wp.array.list, wp.clone])
def test_reading_a_pinned_array_raises_an_earlier_fault(gpu, use):
    x, pinned = wp.zeros(1), wp.zeros(1, device="cpu", pinned=True)
    wp.launch(double, 2, [x, wp.zeros(2)])
    wp.copy(pinned, x)
    with pytest.raises(wp.KernelFault, match="double"):
        use(pinned)
    assert pinned.list() == [0]


def test_running_out_of_memory_is_survived(device):
    with pytest.raises(MemoryError):
        wp.empty(1 << 55)
    assert wp.ones(2).list() == [1, 1]


def test_a_graph_runs_on_present_values_and_keeps_its_arrays(device):
    x, y = wp.ones(3), wp.zeros(3)
    with wp.ScopedCapture() as capture:
        assert wp.get_device().is_capturing
        temporary = wp.zeros(3)
        wp.launch(double, 3, [x, temporary])
        wp.copy(y, temporary)
    del temporary
    assert y.list() == [0, 0, 0]
    for value in (1, 5):
        x.fill_(value)
        wp.capture_launch(capture.graph)
        assert y.list() == [2 * value] * 3


def test_a_graph_holds_a_tape_and_its_backward_pass(device):
    x = wp.array([1, 2], float, requires_grad=True)
    y, loss = wp.zeros_like(x), wp.zeros(1, requires_grad=True)
    with wp.ScopedCapture() as capture:
        x.grad.zero_()
        loss.zero_()
        with wp.Tape() as tape:
            wp.launch(double, 2, [x, y])
            wp.launch(sum_squares, 2, [y, loss])
            y.zero_()
        tape.backward(loss)
    del tape
    for values in ([1, 2], [3, -1]):
        x.assign(values)
        wp.capture_launch(capture.graph)
        assert loss.list() == [4 * np.dot(values, values)]
        assert x.grad.list() == [8 * value for value in values]


def test_a_failed_capture_is_discarded(device):
    x = wp.ones(1)
    with pytest.raises(wp.Error, match="captur"), wp.ScopedCapture():
        x.zero_()
        x.list()
    assert not wp.get_device().is_capturing
    assert x.list() == [1]
    with pytest.raises(wp.Error, match="captur"):
        wp.capture_end()
    with pytest.raises(TypeError, match="graph"):
        wp.capture_launch(None)
