"""Tensors, gradients and streams shared with PyTorch, and kernels as its operations."""

import copy
import gc
import io
import pickle
import runpy
import sys
import weakref
from pathlib import Path

import numpy as np
import pytest

import adjit as wp
import small_kernels as small
from adjit._interop import streams, torch_arrays
from sharing_kernels import (
    SLOW,
    fill_slowly,
    increment,
    lengths,
    simulate,
    simulate_in_numpy,
    square,
    squared,
    tangled,
)

torch = pytest.importorskip("torch")
torch.set_num_threads(1)  # Its idle threads spin, and starve the tests that run beside these.

SLEEP_CYCLES = 400_000_000


@pytest.fixture(autouse=True)
def _torch_has_the_device(request):
    on_gpu = "device" in request.fixturenames and request.getfixturevalue("device") != "cpu"
    if on_gpu and not torch.cuda.is_available():
        pytest.skip("this PyTorch cannot use the GPU")


@wp.kernel
def multiply(a: wp.array[float], b: wp.array[float], out: wp.array[float]):
    out[wp.tid()] = a[wp.tid()] * b[wp.tid()]


def doubles(device, *shape):
    values = np.random.default_rng(len(shape)).uniform(-1, 1, shape)
    return torch.tensor(values, device=device, requires_grad=True)


def test_devices_and_dtypes_match(device):
    assert wp.device_from_torch(torch.device(wp.device_to_torch(device))) == device
    for name in ("bool", "int8", "uint8", "int32", "uint32", "int64", "float16", "float64"):
        ours, theirs = getattr(wp, name), getattr(torch, name)
        assert (wp.dtype_to_torch(ours), wp.dtype_from_torch(theirs)) == (theirs, ours)
        assert wp.to_torch(wp.ones(1, ours)).dtype is theirs
    assert wp.dtype_to_torch(float) is torch.float32


def test_memory_is_shared_both_ways(device):
    tensor = torch.arange(6.0, device=device).reshape(2, 3)
    shared = wp.from_torch(tensor.T)
    assert (shared.shape, shared.strides, shared.device) == ((3, 2), (4, 12), device)
    wp.launch(increment, 2, [shared[0]])
    assert tensor.tolist() == [[1, 1, 2], [4, 4, 5]]

    points = wp.from_torch(tensor, wp.vec3)
    assert points.shape == (2,)
    for back in (wp.to_torch(points), torch.from_dlpack(points)):
        assert (back.data_ptr(), back.shape) == (tensor.data_ptr(), tensor.shape)
    assert wp.from_dlpack(tensor).ptr == tensor.data_ptr()
    assert wp.from_torch(tensor[1, 2]).list() == [5]
    assert wp.to_torch(wp.from_torch(tensor[:0], wp.vec3)).shape == (0, 3)


def test_tensors_go_straight_into_launch(device):
    points = torch.tensor([[3.0, 4.0, 0.0]], device=device, requires_grad=True)
    out = wp.zeros(1)
    with wp.Tape() as tape:
        wp.launch(lengths, 1, [points, out])
    tape.backward(out)
    assert out.list() == [5]
    assert points.grad.tolist() == [pytest.approx([0.6, 0.8, 0])]
    with pytest.raises(TypeError, match="'points' of kernel 'lengths': a tensor of f64"):
        wp.launch(lengths, 1, [points.detach().double(), out])


def test_both_libraries_add_to_one_gradient(device):
    ours = wp.array([1.0, 2.0], float, requires_grad=True)
    theirs = torch.tensor([1.0, 2.0], device=device, requires_grad=True)
    for shared, tensor in ((ours, wp.to_torch(ours)), (wp.from_torch(theirs), theirs)):
        with wp.Tape() as tape:
            result = squared(shared)
        tape.backward(grads={result: wp.ones(2)})
        (10 * tensor).sum().backward()
        assert tensor.grad.tolist() == shared.grad.list() == [12, 14]
    assert not wp.to_torch(ours, requires_grad=False).requires_grad
    assert not wp.from_torch(theirs, requires_grad=False).requires_grad
    assert wp.from_torch(theirs.detach(), requires_grad=True).grad.list() == [0, 0]
    assert wp.from_torch(theirs, grad=ours.grad).grad.ptr == ours.grad.ptr


def test_a_tape_survives_pytorchs_writes(device):
    tensor = torch.full((2,), 3.0, device=device)
    shared = wp.from_torch(tensor, requires_grad=True)
    with wp.Tape() as tape:
        result = squared(shared)
    tensor.zero_()
    tape.backward(grads={result: wp.ones(2)})
    assert shared.grad.list() == [6, 6]


def test_what_cannot_be_shared_is_refused():
    host = np.ones(2, np.float32)
    host.flags.writeable = False
    with pytest.raises(ValueError, match="read-only"):
        wp.to_torch(wp.array(host, device="cpu", copy=False))
    with pytest.raises(ValueError, match="negative strides"):
        wp.to_torch(wp.ones(2, device="cpu")[::-1])
    with pytest.raises(ValueError, match="resolve_neg"):
        wp.from_torch(torch.ones(2, dtype=torch.complex64).conj().imag)
    with pytest.raises(ValueError, match="to_dense"):
        wp.from_torch(torch.ones(2).to_sparse())
    with pytest.raises(ValueError, match="no device 'meta'"):
        wp.from_torch(torch.ones(2, device="meta"))
    with pytest.raises(TypeError, match="complex64"):
        wp.from_torch(torch.ones(2, dtype=torch.complex64))
    with pytest.raises(ValueError, match="contiguous"):
        wp.from_torch(torch.ones(3, 2).T, wp.vec3)
    with pytest.raises(TypeError, match="expected a torch"):
        wp.from_torch(host)


# ------------------------------------------------------------------------------------- operations


def test_a_simulation_passes_gradcheck(device):
    operation = wp.torch_function(simulate)
    start, strength = doubles(device, 3, 4).T, doubles(device)
    results = operation(start, steps=5, strength=strength)
    expected = simulate_in_numpy(start.detach().cpu().numpy(), strength.item(), steps=5)
    for result, values in zip(results, expected, strict=True):
        np.testing.assert_allclose(result.detach().cpu().numpy(), values, rtol=1e-12)
    assert [result.requires_grad for result in results] == [True, True, False]
    # A GPU sums the strength's gradient in any order.
    assert torch.autograd.gradcheck(operation, (start, strength), nondet_tol=1e-12)
    assert torch.autograd.gradcheck(operation, (start.detach(), strength), nondet_tol=1e-12)


def test_aliased_arguments_and_results_pass_gradcheck(device):
    operation = wp.torch_function(tangled)
    a = doubles(device, 3)
    assert torch.autograd.gradcheck(operation, (a, doubles(device, 3, 2)[:, 0]))
    assert torch.autograd.gradcheck(lambda x: operation(x, x), (a,))
    assert torch.autograd.gradcheck(lambda x: operation(x.detach() * 0 + 2, x), (a,))


def test_calls_that_share_a_buffer_keep_their_own_values(device):
    scratch = wp.zeros(2, requires_grad=True)

    @wp.torch_function
    def fourth_power(x):
        wp.launch(square, 2, [x, scratch])
        return squared(scratch)

    x = torch.tensor([1.0, 2.0], device=device, requires_grad=True)
    moved = x + 1
    total = fourth_power(x).mul_(2).sum() + fourth_power(moved).sum()
    moved.detach().zero_()
    total.backward()
    assert (total.item(), x.grad.tolist()) == (2 * 17 + 97, [8 + 32, 64 + 108])


def test_an_operation_keeps_nothing_after_backward(device):
    seen = []

    @wp.torch_function
    def remember(x):
        seen.append(weakref.ref(x))
        return squared(x)

    x = torch.ones(2, device=device, requires_grad=True)
    gc.disable()
    try:
        result = x * 1
        result += remember(result)
        result.sum().backward(retain_graph=True)
        assert x.grad.tolist() == [3, 3]
        assert seen[0]() is not None
        result.sum().backward()
        assert seen[0]() is None
        with torch.no_grad():
            result = remember(x)
        assert [kept() for kept in seen] == [None, None]
        assert not result.requires_grad
    finally:
        gc.enable()
    assert remember(x[:0]).shape == (0,)


def test_mistakes_in_an_operation_are_named(device):
    x = torch.ones(2, device=device, requires_grad=True)
    with pytest.raises(ValueError, match="read-only"):
        wp.torch_function(lambda x: wp.launch(increment, 2, [x]))(x)
    with pytest.raises(TypeError, match="must return an array"):
        wp.torch_function(lambda x: None)(x)
    with pytest.raises(TypeError, match="would get no gradient"):
        wp.torch_function(lambda parts: parts[0])([x])
    with pytest.raises(TypeError, match=r"'start' of simulate\(\): a tensor of f32"):
        wp.torch_function(simulate)(x, x)
    with pytest.raises(TypeError, match=r"'steps' of simulate\(\) takes a constant"):
        wp.torch_function(simulate)(x, x, x)
    with pytest.raises(TypeError, match="a Python function that launches kernels"):
        wp.torch_function(square)


def product_with(weights):
    @wp.torch_function
    def weighted(x):
        out = wp.zeros(2)
        wp.launch(multiply, 2, [x, weights(), out])
        return out

    return weighted


@pytest.mark.parametrize("x_has_gradient", [True, False])
@pytest.mark.parametrize("use", [lambda w: w, lambda w: 2 * w, lambda w: w[:], wp.from_torch])
def test_a_parameter_from_outside_the_arguments_is_refused(device, use, x_has_gradient):
    w = torch.nn.Parameter(torch.ones(2, device=device))
    x = torch.full((2,), 3.0, device=device, requires_grad=x_has_gradient)
    with pytest.raises(wp.GradientError, match=r"weighted\(\) uses a tensor .* detach"):
        product_with(lambda: use(w))(x)
    assert w.grad is None

    expected = (x * torch.as_tensor(use(w.detach()), device=device)).tolist()
    assert product_with(lambda: use(w.detach()))(x).tolist() == expected
    with torch.no_grad():
        assert product_with(lambda: use(w))(x).tolist() == expected


@pytest.mark.parametrize("owner", ["torch", "adjit"])
def test_an_array_that_shares_pytorchs_gradient_is_refused(device, owner):
    if owner == "torch":
        w = torch.ones(3, device=device, requires_grad=True)
        part = wp.from_torch(w)[1:]
    else:
        whole = wp.ones(3, requires_grad=True)
        w, part = wp.to_torch(whole), whole[1:]
    w.sum().backward()
    with pytest.raises(wp.GradientError, match="not one of its arguments"):
        product_with(lambda: part)(torch.ones(2, device=device, requires_grad=True))
    wp.torch_function(squared)(w).sum().backward()
    assert w.grad.tolist() == [3, 3, 3]


def test_a_second_derivative_is_refused(device):
    x = torch.ones(2, device=device, requires_grad=True)
    (slope,) = torch.autograd.grad(wp.torch_function(squared)(x).sum(), x, create_graph=True)
    assert slope.tolist() == [2, 2]
    with pytest.raises(wp.GradientError, match="second derivative"):
        torch.autograd.grad((slope * x).sum(), x)


def test_an_operation_can_be_checkpointed(device):
    from torch.utils.checkpoint import checkpoint

    operation = wp.torch_function(squared)
    x = torch.full((2,), 2.0, device=device, requires_grad=True)
    checkpoint(lambda x: operation(operation(x)), x, use_reentrant=False).sum().backward()
    assert x.grad.tolist() == [32, 32]


def test_a_recorded_launch_reads_the_tensor_each_time(device):
    tensor, out = torch.ones(1, device=device), wp.zeros(1)
    command = wp.launch(square, 1, [tensor, out], record_cmd=True)
    tensor.fill_(3)
    command.launch()
    assert out.list() == [9]


def test_the_example_trains_its_network(device, monkeypatch):
    example = Path(__file__).parents[2] / "examples" / "python" / "train_thrower.py"
    monkeypatch.setattr(sys, "argv", [str(example), "--device", device])
    first_miss, last_miss = runpy.run_path(str(example))["main"]()
    assert last_miss < first_miss / 20


# ---------------------------------------------------------------------------------------- streams


@pytest.fixture
def side_stream(device):
    """PyTorch's current stream, which nothing orders with the default ones."""
    if device == "cpu":
        pytest.skip("the CPU has no streams")
    with torch.cuda.device(device), torch.cuda.stream(torch.cuda.Stream()):
        yield torch.cuda.current_stream()
    torch.cuda.synchronize(device)


def write_late(tensor, value):
    torch.cuda._sleep(SLEEP_CYCLES)
    tensor.fill_(value)


# Each of these races gives the square of `value` only if the two streams are ordered.


def adjit_reads_after_from_torch(tensor, ours, value):
    write_late(tensor, value)
    wp.launch(square, 1, [wp.from_torch(tensor), ours])
    return ours.list()


def adjit_reads_on_the_shared_stream(tensor, ours, value):
    shared = wp.from_torch(tensor)
    native = torch_arrays.current_stream(shared.device)
    with wp.ScopedStream(None if native is None else wp.stream_from_torch()):
        write_late(tensor, value)
        wp.launch(square, 1, [shared, ours])
        return ours.list()


def adjit_reads_in_launch(tensor, ours, value):
    write_late(tensor, value)
    wp.launch(square, 1, [tensor, ours])
    return ours.list()


def pytorch_reads_after_launch(tensor, ours, value):
    wp.launch(fill_slowly, 1, [tensor, value**2, SLOW])
    return tensor.tolist()


def pytorch_reads_after_to_torch(tensor, ours, value):
    wp.launch(fill_slowly, 1, [ours, value**2, SLOW])
    return wp.to_torch(ours).tolist()


def an_operation_reads_and_is_read(tensor, ours, value):
    def slow_square(x):
        wp.launch(fill_slowly, 1, [ours, 0.0, SLOW])
        return squared(x)

    write_late(tensor, value)
    return wp.torch_function(slow_square)(tensor).tolist()


@pytest.mark.parametrize(
    "race",
    [
        adjit_reads_after_from_torch,
        adjit_reads_on_the_shared_stream,
        adjit_reads_in_launch,
        pytorch_reads_after_launch,
        pytorch_reads_after_to_torch,
        an_operation_reads_and_is_read,
    ],
)
def test_a_side_stream_is_ordered_and_goes_wrong_if_not(device, side_stream, race, monkeypatch):
    def is_right(value):
        # Two streams may share a hardware queue, which hides a race, so each run takes another.
        with torch.cuda.stream(torch.cuda.Stream()):
            tensor, ours = torch.zeros(1, device=device), wp.zeros(1)
            torch.cuda.synchronize()
            right = race(tensor, ours, value) == [value**2]
            torch.cuda.synchronize()
            return right

    # Loading a kernel waits for the device, so the first run alone would show nothing.
    assert [is_right(value) for value in (2.0, 3.0, 4.0)] == [True] * 3
    monkeypatch.setattr(torch_arrays, "current_stream", lambda device: None)
    assert not all(is_right(value) for value in (5.0, 6.0, 7.0)), "the race tests nothing"


def test_dlpack_orders_a_side_stream_both_ways(device, side_stream):
    for value in (2, 3):
        tensor, ours = torch.zeros(1, device=device), wp.zeros(1)
        write_late(tensor, value)
        wp.launch(square, 1, [wp.from_dlpack(tensor), ours])
        assert ours.list() == [value * value]
        wp.launch(fill_slowly, 1, [ours, 7.0, SLOW])
        assert torch.from_dlpack(ours).tolist() == [7]


def test_memory_is_not_reused_while_a_side_stream_reads_it(device, side_stream):
    for _ in range(2):
        lent = wp.to_torch(wp.full(1024, 5.0))
        torch.cuda._sleep(SLEEP_CYCLES)
        total = lent.sum()
        del lent
        successors = [wp.zeros(1024) for _ in range(8)]
        assert (total.item(), successors[0][0]) == (5 * 1024, 0)


def test_backward_runs_in_order_on_a_side_stream(device, side_stream):
    operation = wp.torch_function(squared)
    for value in (2, 3):
        x, seed = torch.ones(1, device=device, requires_grad=True), torch.zeros(1, device=device)
        result = operation(x)
        write_late(seed, value)
        result.backward(seed)
        assert x.grad.tolist() == [2 * value]


def test_streams_convert_both_ways(device, side_stream):
    assert wp.stream_from_torch(device).cuda_stream == side_stream.cuda_stream
    assert wp.stream_to_torch(wp.stream_from_torch()).cuda_stream == side_stream.cuda_stream
    default = torch.cuda.default_stream()
    assert wp.stream_to_torch(wp.stream_from_torch(default)) == default

    ours = wp.Stream(device)
    out = wp.zeros(1)
    tensor = wp.to_torch(out)
    with wp.ScopedStream(ours), torch.cuda.stream(wp.stream_to_torch(ours)):
        assert streams.Handle(ours.device).native == torch.cuda.current_stream().cuda_stream
        wp.launch(fill_slowly, 1, [out, 4.0, SLOW])
        assert tensor.tolist() == [4]


def test_pytorchs_work_on_a_differentiated_array_is_refused(device):
    def doubled_in_place(y):
        wp.to_torch(y, requires_grad=False).mul_(2)
        return y

    def copied_into_a_tensor(y):
        target = torch.zeros(3, device=device)
        shared = wp.from_torch(target)
        target.copy_(wp.to_torch(y))
        return shared

    for detour in (
        lambda y: wp.to_torch(y) * 2,
        lambda y: wp.from_torch(torch.cat([wp.to_torch(y).sin()])),
        lambda y: torch.from_dlpack(y) * 2,
        lambda y: wp.full(3, wp.to_torch(y).sum().item()),
        doubled_in_place,
        copied_into_a_tensor,
    ):
        with pytest.raises(wp.GradientError, match=r"stop_gradient|another library wrote"):
            small.gradient(lambda x, detour=detour: small.inner(detour(small.squared(x)), x))


def test_detach_gives_a_constant(device):
    for constant in (
        lambda y: wp.to_torch(y).detach(),
        lambda y: wp.to_torch(y).detach() * 1,
        lambda y: wp.from_torch(wp.to_torch(y).data),
        lambda y: wp.from_torch(wp.to_torch(y), requires_grad=False),
    ):

        def loss_of(x, constant=constant):
            y = small.squared(x)
            return small.inner(y, constant(y))

        small.expect(small.gradient(loss_of), [2, 16, 54])


@pytest.mark.parametrize("owner", ["torch", "adjit"])
def test_training_goes_on_after_zero_grad(device, owner):
    if owner == "torch":
        tensor = torch.tensor([1.0, 2.0, 3.0], device=device, requires_grad=True)
        x = wp.from_torch(tensor)
    else:
        x = small.leaf()
        tensor = wp.to_torch(x)
    optimiser = torch.optim.SGD([tensor], lr=0.25)
    for _ in range(3):
        optimiser.zero_grad()
        small.gradient(lambda x: small.inner(x, x), x)
        optimiser.step()
    small.expect(x, [1 / 8, 2 / 8, 3 / 8])


def test_pytorch_notices_that_a_tensor_it_saved_was_overwritten(device):
    weights = torch.ones(3, device=device, requires_grad=True)
    theirs, ours = torch.ones(3, device=device), wp.ones(3)
    for saved, written in ((theirs, theirs), (wp.to_torch(ours), ours)):
        loss = (weights * saved).sum()
        small.run("square", written, written)
        with pytest.raises(RuntimeError, match="modified by an inplace operation"):
            loss.backward()


@pytest.mark.filterwarnings("ignore")
def test_tracing_is_refused():
    from torch.fx.experimental.proxy_tensor import make_fx

    function, x = wp.torch_function(squared), torch.ones(2, requires_grad=True)
    tracers = [lambda: make_fx(lambda x: function(x))(x)]
    if hasattr(torch.jit, "trace"):
        tracers.append(lambda: torch.jit.trace(lambda x: function(x), x))
    for trace in tracers:
        with pytest.raises(wp.Error, match="cannot see adjit's work"):
            trace()


def test_a_reversed_view_is_refused(device):
    with pytest.raises(BufferError, match="negative strides"):
        torch.from_dlpack(wp.ones(3)[::-1])
    with pytest.raises(wp.ArgumentError, match="negative strides"):
        wp.to_dlpack(wp.ones(3)[::-1])


def test_work_inside_a_capture_of_pytorchs_is_refused(device):
    if device == "cpu":
        pytest.skip("only a GPU has streams")
    x = torch.full((3,), 2.0, device=device)
    small.run("square", x, x)
    with pytest.raises(wp.Error, match="captur"), torch.cuda.graph(torch.cuda.CUDAGraph()):
        x += 0
        small.run("square", x, x)
    small.run("square", x, x)
    assert x.tolist() == [16] * 3


def test_a_tensor_from_inside_a_tape_prints_copies_and_saves(device):
    with wp.Tape():
        tensor = wp.to_torch(small.leaf())
        assert f"{tensor[1]:.1f}" == "2.0"
        assert copy.deepcopy(tensor).tolist() == [1, 2, 3]
        assert torch.nn.init.constant_(tensor.clone(), 4).tolist() == [4, 4, 4]
        saved = io.BytesIO()
        torch.save(tensor, saved)
        assert type(pickle.loads(pickle.dumps(tensor.sum().item()))) is float
    saved.seek(0)
    assert torch.load(saved).tolist() == [1, 2, 3]


def test_a_launch_takes_tensors_that_are_on_the_cpu(device):
    a = torch.tensor([1.0, 2.0, 3.0], requires_grad=True)
    out = torch.zeros(3, requires_grad=True)
    shared, result = wp.from_torch(a), wp.from_torch(out)
    b = wp.full(3, 2.0, requires_grad=True)
    with wp.Tape() as tape:
        wp.launch(multiply, 3, [shared, b, result])
        wp.launch(multiply, 3, [result, result, result])
    tape.backward(grads={result: wp.ones(3, device="cpu")})
    assert out.tolist() == [4, 16, 36]
    assert a.grad.tolist() == [8, 16, 24]
    assert b.grad.list() == [4, 16, 36]


def test_pytorchs_write_over_a_tangent_is_refused(device):
    def overwritten(x):
        y = small.squared(x)
        torch.from_dlpack(y).fill_(7)
        return y

    x = wp.from_torch(torch.ones(3, device=device))
    assert wp.autograd.jvp(small.squared, [x], [wp.ones(3)])[1].list() == [2, 2, 2]
    with pytest.raises(wp.GradientError, match="written through a mapped view"):
        wp.autograd.jvp(overwritten, [x], [wp.ones(3)])
