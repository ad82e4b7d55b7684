"""Graphs, conditionals and custom ops, inside each other and under each mode."""

import gc
import weakref

import numpy as np
import pytest

import adjit as wp
from adjit.autograd import hvp, jvp
from small_kernels import (
    captured,
    captured_with_result,
    expect,
    gradient,
    inner,
    leaf,
    run,
    squared,
    total,
    zeros,
)

X = np.array([1.1, 1.2, 1.3])


def in_a_graph(function):
    def launched(x):
        graph, result = captured_with_result(function, x)
        wp.capture_launch(graph)
        return result

    return launched


def square_in_place(x):
    run("square", x, x)


def counted_loop(x):
    y, left = wp.clone(x), wp.full(1, 2)
    wp.capture_while(left, lambda: square_in_place(y) or run("count_down", left))
    return y


def loop_until_large(x):
    y, going = wp.clone(x), wp.ones(1, dtype=int)
    wp.capture_while(
        going, lambda state: square_in_place(state) or run("is_below", going, y, 1.3), state=y
    )
    return y


def branches(x):
    y = wp.clone(x)
    wp.capture_if(wp.ones(1, dtype=int), lambda: square_in_place(y), y.zero_)
    wp.capture_if(wp.zeros(1, dtype=wp.bool), y.zero_, lambda: square_in_place(y))
    wp.capture_if(wp.zeros(1, dtype=int), y.zero_)
    return y


def branch_in_a_loop(x):
    y, left = wp.clone(x), wp.full(1, 3)

    def body():
        run("count_down", left)
        wp.capture_if(left, lambda: square_in_place(y))

    wp.capture_while(left, body)
    return y


def multiply_into(out, *factors):
    wp.launch(product, len(out), [*factors, out])


@wp.kernel
def product(a: wp.array[float], b: wp.array[float], out: wp.array[float]):
    out[wp.tid()] = 2.0 * a[wp.tid()] * b[wp.tid()]


def square_op(capturable):
    return wp.CustomOp(
        lambda inputs, outputs: run("square", *inputs, *outputs),
        vjp=lambda inputs, _, into, given: multiply_into(*into, *inputs, *given),
        jvp=lambda inputs, _, given, into: multiply_into(*into, *inputs, *given),
        capturable=capturable,
    )


def custom_steps(x):
    y = wp.clone(x)
    square_op(capturable=True)([y], [y])
    square_op(capturable=False)([y], [y])
    return y


def custom_step_in_a_loop(x):
    y, left = wp.clone(x), wp.full(1, 2)
    wp.capture_while(left, lambda: square_op(capturable=False)([y], [y]) or run("count_down", left))
    return y


# Each gives the fourth powers.
FORMS = [
    lambda x: squared(squared(x)),
    counted_loop,
    loop_until_large,
    branches,
    branch_in_a_loop,
    custom_steps,
    custom_step_in_a_loop,
]


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("wrap", [lambda function: function, in_a_graph])
def test_each_form_under_each_mode(device, form, wrap):
    def loss_of(x):
        return total(wrap(form)(x))

    expect(wrap(form)(leaf(X)), X**4)
    expect(gradient(loss_of, leaf(X)), 4 * X**3)
    expect(jvp(wrap(form), [leaf(X)], [wp.ones(3)])[1], 4 * X**3)
    expect(hvp(loss_of, [leaf(X)], [wp.ones(3)])[0], 12 * X**2)


@pytest.mark.parametrize("form", FORMS)
def test_a_graph_goes_on_a_tape_with_a_budget_and_in_another_graph(device, form):
    x = leaf(X)
    graph, y = captured_with_result(form, x)
    expect(
        gradient(lambda _: wp.capture_launch(graph) or total(y), x, memory_budget=4096), 4 * X**3
    )
    outer, loss = captured_with_result(lambda: wp.capture_launch(graph) or total(y))
    x.assign(X + 0.01)
    wp.capture_launch(outer)
    expect(loss, [((X + 0.01) ** 4).sum()])


@pytest.mark.parametrize("form", FORMS)
def test_a_graph_holds_the_gradient_and_the_tangent_of_each_form(device, form):
    x, ones = leaf(X), wp.ones(3)
    backward = captured(lambda: x.grad.zero_() or gradient(lambda _: total(form(x)), x))
    forward, (_, tangent) = captured_with_result(jvp, form, [x], [ones])
    for values in (X, X + 0.01):
        x.assign(values)
        wp.capture_launch(backward)
        wp.capture_launch(forward)
        expect(x.grad, 4 * values**3)
        expect(tangent, 4 * values**3)


def test_a_graph_decides_at_each_launch_and_so_does_its_gradient(device):
    x = leaf([1.1])
    graph = captured(lambda: x.grad.zero_() or gradient(loop_until_large, x))
    for value, power in ((1.1, 4), (1.2, 2), (1.05, 8)):
        x.fill_(value)
        wp.capture_launch(graph)
        expect(x.grad, [power * value ** (power - 1)])


def test_a_tape_follows_each_launch_of_a_graph_that_was_captured_inside_it(device):
    def loss_of(x):
        y = wp.clone(x)
        graph = captured(square_in_place, y)
        for _ in range(3):
            wp.capture_launch(graph)
        return total(y)

    expect(gradient(loss_of, leaf(X)), 8 * X**7)
    expect(gradient(loss_of, leaf(X), memory_budget=4096), 8 * X**7)


def test_a_graph_is_a_body(device):
    y, left = leaf([2]), wp.full(1, 2)
    body = captured(lambda: square_in_place(y) or run("count_down", left))
    graph = captured(wp.capture_while, left, body)
    wp.capture_launch(graph)
    expect(y, [16])


def test_a_replay_runs_custom_ops_again(device):
    x = leaf(X)
    with wp.Tape() as tape:
        loss = total(custom_steps(x))
    x.assign(2 * X)
    tape.replay()
    tape.backward(loss)
    expect(x.grad, 32 * X**3)


def test_a_replay_refuses_if_a_condition_has_changed(device):
    x = leaf([1.1])
    with wp.Tape() as tape:
        y = loop_until_large(x)
    x.fill_(1.11)
    tape.replay()
    expect(y, [1.11**4])
    x.fill_(1.2)
    with pytest.raises(wp.GradientError, match="condition of an if or while has changed"):
        tape.replay()


def test_a_graph_from_inside_one_tape_serves_the_next(device):
    y, graphs = zeros(3), []

    def loss_of(x):
        wp.copy(y, x)
        graphs.append(graphs[0] if graphs else captured(square_in_place, y))
        wp.capture_launch(graphs[0])
        return total(y)

    for _ in range(2):
        expect(gradient(loss_of), [2, 4, 6])


def test_an_op_may_write_its_output_through_numpy():
    def double(into, given):
        into[0].numpy()[:] = 2 * given[0].numpy()

    def loss_of(x):
        y = squared(x)
        wp.CustomOp(lambda i, o: double(o, i), lambda _, __, i, o: double(i, o))([y], [y])
        return total(y)

    with wp.ScopedDevice("cpu"):
        expect(gradient(loss_of), [4, 8, 12])


def test_a_tangent_that_a_tape_uses_is_refused(device):
    with pytest.raises(wp.GradientError, match="forward mode"):
        gradient(lambda x: inner(jvp(squared, [x], [wp.ones(3)])[1], x))
    expect(gradient(lambda x: total(jvp(squared, [x], [wp.ones(3)])[0])), [2, 4, 6])


def numpy_root(saved_lists=None):
    def vjp(inputs, outputs, input_gradients, output_gradients):
        if saved_lists is not None:
            saved_lists.append(inputs)
        input_gradients[0].assign(output_gradients[0].numpy() / (2 * outputs[0].numpy()))

    return wp.CustomOp(lambda i, o: o[0].assign(np.sqrt(i[0].numpy())), vjp, name="root")


def rooted(x, op=None):
    y = wp.zeros(3)
    (op or numpy_root())([x], [y], saved=[y])
    return y


def test_an_op_of_numpys_adds_to_gradients_and_gets_only_what_it_saved(device):
    seen = []
    expect(
        gradient(lambda x: inner(rooted(x, numpy_root(seen)), x), leaf([1, 4, 9])), [1.5, 3, 4.5]
    )
    assert seen == [[None]]


def test_a_missing_derivative_is_refused(device):
    with pytest.raises(wp.GradientError, match="'root' has no jvp"):
        jvp(rooted, [leaf()], [wp.ones(3)])
    with pytest.raises(wp.GradientError, match="'<lambda>' has no vjp"):
        gradient(lambda x: total(rooted(x, wp.CustomOp(lambda *_: None))))
    op = numpy_root()
    op.jvp = lambda _, out, given, into: into[0].assign(given[0].numpy() / (2 * out[0].numpy()))
    with pytest.raises(wp.GradientError, match="no derivative can follow"):
        hvp(lambda x: total(rooted(x, op)), [leaf()], [wp.ones(3)])


def test_an_exception_in_a_callback_reaches_the_caller(device):
    broken = wp.CustomOp(lambda *_: 1 // 0)
    with pytest.raises(ZeroDivisionError):
        broken([], [zeros()])
    graph = captured(broken, [], [zeros()])
    with pytest.raises(ZeroDivisionError):
        wp.capture_launch(graph)
    with pytest.raises(ZeroDivisionError), wp.ScopedCapture():
        wp.capture_if(wp.ones(1, dtype=int), lambda: 1 // 0)
    assert not wp.get_device().is_capturing


def test_an_op_lives_as_long_as_its_tape(device):
    op = numpy_root()
    alive = weakref.ref(op)
    with wp.Tape() as tape:
        rooted(leaf(), op)
    del op
    gc.collect()
    assert alive() is not None
    tape.reset()
    assert alive() is None


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: wp.capture_if(wp.ones(1), print), "integer or bool"),
        (lambda: wp.capture_while(wp.zeros(0, dtype=int), print), "integer or bool"),
        (lambda: wp.capture_if(True, print), "adjit array"),
        (lambda: wp.capture_while(wp.zeros(1, dtype=int), 3), "function or a Graph"),
        (lambda: wp.CustomOp(None), "needs functions"),
        (lambda: numpy_root()(leaf(), []), "as lists"),
        (lambda: numpy_root()([], []), "at least one array"),
        (lambda: numpy_root()([leaf()], [leaf()], saved=[leaf()]), "input or output"),
    ],
)
def test_mistakes_are_explained(call, message):
    with pytest.raises(wp.Error, match=message):
        call()


def test_outputs_of_a_custom_op_may_interleave_but_not_meet(device):
    def forward(inputs, outputs):
        outputs[0].assign(inputs[0].numpy() ** 2)
        outputs[1].assign(3 * inputs[0].numpy())

    def vjp(inputs, _outputs, by_inputs, by_outputs):
        by_square, by_triple = (each.numpy() for each in by_outputs)
        by_inputs[0].assign(2 * inputs[0].numpy() * by_square + 3 * by_triple)

    y = zeros(6)

    def gradient_through(*outputs):
        return gradient(lambda x: wp.CustomOp(forward, vjp)([x], outputs) or total(y))

    expect(gradient_through(y[::2], y[1::2]), [5, 7, 9])
    repeated = wp.array(ptr=y.ptr, shape=3, strides=(0,), dtype=float)
    for outputs in ((y[:3], y[:3]), (y[:3], y[2:5]), (repeated, y[3:])):
        with pytest.raises(wp.GradientError, match="outputs that share elements"):
            gradient_through(*outputs)
