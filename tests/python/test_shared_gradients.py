"""Backward passes that run inside other passes, on threads that share gradients."""

import threading
from concurrent.futures import Future

import pytest

import adjit as wp
from small_kernels import captured, expect, leaf, on, run, total, zeros

PATIENCE = 60


def at_once(*functions):
    """Gives what each raised, or None. Threads that wait for ever must not keep the process."""

    def work(device, function, result):
        try:
            result.set_result(on(device, function))
        except Exception as error:
            result.set_exception(error)

    results = [Future() for _ in functions]
    for job in zip(functions, results, strict=True):
        threading.Thread(target=work, args=(wp.get_device(), *job), daemon=True).start()
    return [result.exception(PATIENCE) for result in results]


def pass_of(loss_of, *args):
    with wp.Tape() as tape:
        loss = loss_of(*args)
    return lambda: tape.backward(loss)


def around(inner, everyone, loss_of, array):
    """A pass that runs `inner` halfway, once all the threads have come that far."""
    with wp.Tape() as tape:
        hook = zeros()
        tape.record_func(lambda: (everyone.wait(PATIENCE), inner()), [hook])
        loss = loss_of(array)
        run("total", hook, loss)
    return lambda: tape.backward(loss)


def by_a_tape(weight):
    return pass_of(total, weight)


def by_a_graph(weight):
    graph = captured(lambda: pass_of(total, weight)())
    return lambda: wp.capture_launch(graph)


@pytest.mark.parametrize("threads", [2, 3])
@pytest.mark.parametrize("inner", [by_a_tape, by_a_graph])
def test_inner_passes_may_take_weights_in_any_order(device, inner, threads):
    weights, everyone = [leaf() for _ in range(threads)], threading.Barrier(threads)
    passes = [around(inner(weights[i - 1]), everyone, total, weights[i]) for i in range(threads)]
    assert at_once(*passes) == threads * [None]
    for weight in weights:
        expect(weight.grad, [2, 2, 2])


def test_passes_that_each_need_the_others_output_are_refused(device):
    outputs, everyone = [zeros(3), zeros(3)], threading.Barrier(2)

    def loss_through(y):
        run("square", leaf(), y)
        return total(y)

    passes = [around(by_a_tape(outputs[i - 1]), everyone, loss_through, outputs[i]) for i in (0, 1)]
    (error,) = filter(None, at_once(*passes))
    assert isinstance(error, wp.GradientError)
    assert "wait for each other" in str(error)
