"""Seeds around record_func and retain_grad."""

import pytest

import adjit as wp
from adjit.autograd import hvp
from seed_programs import captured_and_launched_twice, each_way
from small_kernels import captured, expect, gradient, inner, leaf, run, total, zeros


@wp.kernel(enable_backward=False)
def add_square_underived(x: wp.array[float], y: wp.array[float]):
    y[wp.tid()] += x[wp.tid()] * x[wp.tid()]


@wp.kernel
def add_square_by_hand(x: wp.array[float], by_y: wp.array[float], by_x: wp.array[float]):
    by_x[wp.tid()] += 2.0 * x[wp.tid()] * by_y[wp.tid()]


def record_derivative(tape, x, y):
    tape.record_func(lambda: wp.launch(add_square_by_hand, len(x), [x, y.grad, x.grad]), [x, y])


@pytest.mark.parametrize("budget", [None, 4096])
@pytest.mark.parametrize(
    "work",
    [
        lambda x, y: run("add_square", x, y, record_tape=False),
        lambda x, y: [run("add_square", x[i : i + 1], y[i:], record_tape=False) for i in range(3)],
        lambda x, y: wp.launch(add_square_underived, 3, [x, y]),
    ],
)
def test_record_func_sees_no_earlier_gradient_of_its_output(device, work, budget):
    x, y = leaf(), zeros(3)
    passes = 0
    for _ in range(2):
        with wp.Tape(memory_budget=budget) as tape:
            work(x, y)
            record_derivative(tape, x, y)
            loss = total(y)
        for _ in range(2):
            tape.backward(loss)
            passes += 1
            expect(x.grad, passes * 2 * x.numpy())


def test_an_unrecorded_store_ends_the_path_to_record_func(device):
    x, y = leaf(), zeros(3)
    with wp.Tape() as tape:
        run("add_square", x, y, record_tape=False)
        record_derivative(tape, x, y)
        run("square", wp.ones(2), y, record_tape=False)
        loss = total(y)
    tape.backward(loss)
    expect(x.grad, [0, 0, 6])


def test_retain_grad_changes_no_hessian_product(device):
    def sum_of_fourth_powers(x):
        run("square", x, x)
        return inner(x, x)

    x = leaf()
    x.retain_grad = True
    expect(hvp(sum_of_fourth_powers, [x], [wp.ones(3)])[0], [12, 48, 108])


@each_way
def test_what_retain_grad_kept_is_refused_as_a_seed(device, perform):
    x, y = leaf(), zeros(3)
    y.retain_grad = True

    def segments():
        with wp.Tape() as earlier:
            run("square", x, y)
        with wp.Tape() as later:
            run("square", y, y)
            loss = total(y)
        later.backward(loss)
        earlier.backward()

    with pytest.raises(wp.GradientError, match="what retain_grad kept"):
        perform(segments)


@pytest.mark.parametrize("reads_inside", [False, True])
def test_retain_grad_in_a_captured_body(device, reads_inside):
    x, y, loss, always = leaf(), zeros(3), zeros(), wp.ones(1, dtype=int)
    y.retain_grad = True

    def body():
        run("square", x, y)
        if reads_inside:
            run("total", y, loss)

    def differentiate():
        with wp.Tape() as tape:
            wp.capture_if(always, body)
            run("total", y, loss)
        tape.backward(loss)

    if reads_inside:
        with pytest.raises(wp.GradientError, match="cannot be kept there"):
            captured(differentiate)
    else:
        captured_and_launched_twice(differentiate)
        expect(y.grad, [1, 1, 1])


def triple_by_upload(y):
    y.assign(3 * y.numpy())


def triple_through_numpy(y):
    if not y.device.is_cpu:
        pytest.skip("NumPy gets a copy")
    y.numpy()[:] *= 3


@pytest.mark.parametrize("triple", [triple_by_upload, triple_through_numpy])
def test_record_func_after_the_host_updated_an_input(device, triple):
    x = leaf()
    with wp.Tape() as tape:
        triple(x)
        tape.record_func(lambda: triple(x.grad), [x])
        loss = total(x)
    tape.backward(loss)
    expect(x.grad, [3, 3, 3])


@pytest.mark.parametrize("triple", [triple_by_upload, triple_through_numpy])
@pytest.mark.parametrize("uses_it_up", [False, True])
def test_record_func_after_the_host_updated_an_intermediate(device, triple, uses_it_up):
    x, y = leaf(), zeros(3)

    def backward():
        if uses_it_up:
            x.grad.assign(6 * x.numpy() * y.grad.numpy())
            y.grad.zero_()
        else:
            triple(y.grad)

    with wp.Tape() as tape:
        run("square", x, y)
        triple(y)
        tape.record_func(backward, [x, y])
        loss = total(y)
    if uses_it_up:
        tape.backward(loss)
    else:
        with pytest.raises(wp.GradientError, match="use a custom op"):
            tape.backward(loss)
    expect(x.grad, uses_it_up * 6 * x.numpy())
    expect(y.grad, [0, 0, 0])


def test_record_func_may_leave_the_gradient_of_what_the_host_replaced(device):
    x, y, loss = leaf(), zeros(3), zeros()
    with wp.Tape() as tape:
        for _ in range(2):
            y.assign(x.numpy() ** 2)
            record_derivative(tape, x, y)
            run("total", y, loss)
    tape.backward(loss)
    expect(x.grad, [4, 8, 12])


@each_way
def test_what_a_view_retained_is_refused_as_a_seed(device, perform):
    x, y = leaf(), zeros(3)
    view = y[:]
    view.retain_grad = True
    with wp.Tape() as earlier:
        run("square", x, y)
    perform(lambda: gradient(lambda _: run("square", view, view) or total(view)))
    with pytest.raises(wp.GradientError, match="what retain_grad kept"):
        earlier.backward()
