"""What the host does with a differentiated array's values, and no derivative has to follow."""

import bisect
import logging
import math
import pickle
import statistics
import weakref

import numpy as np
import pytest

import adjit as wp
from small_kernels import (
    by_a_helper,
    expect,
    gradient,
    inner,
    leaf,
    run,
    squared,
    total,
    upload,
    with_value,
)


def logged(x):
    losses, scale = [], 2.0
    for step in range(2):
        losses.append(float(with_value("scaled", x, scale).numpy()[0]))
        seen = math.log(losses[-1])
        rate = 2.0 if seen > 0 else 1.0
        loss = with_value("scaled", x, rate * step)
    return loss


def reassigned(x):
    for _ in range(2):
        value = 2.0
        loss = with_value("scaled", x, value)
        value = 3 * float(x[0])
    return loss


def beside_a_note(x):
    def scale(value, note):
        return with_value("scaled", x, value)

    settings = {"rate": 2.0}
    settings["note"], rate = 2 * float(x[0]), settings["rate"]
    return scale(rate, settings["note"])


def logged_together(x):
    twos = np.full(3, 2.0)
    logging.debug("%s and %s", twos, x.numpy())
    return inner(x, upload(twos))


class Distance:
    def __call__(self, a, b):
        return abs(a - b).max()


def compared_by_an_object(x):
    twos, distance = np.full(3, 2.0), Distance()
    distance(x.numpy(), twos)
    return inner(x, upload(twos))


def looked_up_by_text(x):
    key = "level %d" % x.numpy()[0]  # noqa: UP031
    return with_value("scaled", x, float({"level 1": 2}.get(key)))


def shadowed_in_a_map(x):
    part, factor = float(x[0]), 2.0
    logging.debug(part)
    return total(wp.map(lambda part: part * factor, x))


def stopped(x):
    value = 2 * float(x[0])
    value = wp.stop_gradient(value)
    return with_value("scaled", x, value)


@pytest.mark.parametrize(
    "loss_of",
    [
        logged,
        reassigned,
        beside_a_note,
        logged_together,
        compared_by_an_object,
        looked_up_by_text,
        shadowed_in_a_map,
        lambda x: with_value("scaled", x, float(bisect.bisect([-1, 0], x.numpy()[0]))),
        stopped,
        lambda x: with_value("scaled", x, float(len(x.numpy()) - 1)),
        lambda x: with_value("scaled", x, 2 * float(x[1] > 0)),
        lambda x: with_value("scaled", x, float(math.floor(x[1]))),
        lambda x: with_value("scaled", x, float(x.numpy().argmax())),
    ],
)
def test_plain_numbers_that_no_read_reaches_are_constants(device, loss_of):
    expect(gradient(loss_of), [2, 2, 2])


def test_other_threads_may_log_load_data_and_update_a_weight(device):
    def loss_of(x):
        by_a_helper(lambda: x.assign(2 * x.numpy()))
        by_a_helper(lambda: str(x.numpy().sum()))
        data = by_a_helper(lambda: upload(np.ones(3)))
        return inner(x, data + by_a_helper(lambda: upload(wp.stop_gradient(x.numpy()))))

    expect(gradient(loss_of), [3, 5, 7])


@pytest.mark.parametrize(
    ("loss_of", "expected"),
    [
        (lambda x: with_value("scaled", x, x[1]), [2, 8, 2]),
        (lambda x: with_value("scaled", x, wp.utils.array_sum(x)), [12, 12, 12]),
        (lambda x: total(wp.array([x, x], dtype=float).flatten()), [2, 2, 2]),
        (lambda x: inner(wp.array(ptr=x.ptr, shape=3, dtype=float), x), [2, 4, 6]),
        (lambda x: inner(wp.stop_gradient(x), x), [1, 2, 3]),
        (lambda x: inner(wp.stop_gradient(squared(x)), x), [1, 4, 9]),
        (lambda x: inner(upload(wp.stop_gradient(x.numpy() * 2)), x), [2, 4, 6]),
        (lambda x: with_value("scaled", x, wp.stop_gradient(x[1] * 2)), [4, 4, 4]),
        (lambda x: inner(upload(np.ones_like(x.numpy())), x), [1, 1, 1]),
        (lambda x: inner(upload(np.full(3, 2, x.numpy().dtype)), x), [2, 2, 2]),
        (lambda x: inner(upload(x.numpy() > 1.5), x), [0, 1, 1]),
        (lambda x: inner(upload(x.numpy() // 2), x), [0, 1, 1]),
        (lambda x: inner(upload(x.numpy().argsort().astype(float)), x), [0, 1, 2]),
        (lambda x: (upload(x.numpy()), total(x))[1], [1, 1, 1]),
    ],
)
def test_what_can_be_followed_or_is_constant_is_right(device, loss_of, expected):
    expect(gradient(loss_of), expected)


def test_printing_uploading_and_using_an_earlier_loss_are_not_refused(device, capsys):
    x, rate = leaf(), 1.0
    for expected in ([1, 1, 1], [6, 6, 6]):
        x.grad.zero_()
        with wp.Tape() as tape:
            loss = with_value("scaled", x, rate)
            rate = loss.numpy()[0]
            print(f"{rate:.1f}", loss[0], loss.numpy(), repr(loss.numpy()), float(rate))
            run("inner", x, upload(np.zeros(3)), loss)
        tape.backward(loss)
        expect(x.grad, expected)
    assert capsys.readouterr().out.startswith("6.0 6.0 [6.] array([6.], dtype=float32) 6.0\n")
    assert type(pickle.loads(pickle.dumps(rate))) is np.float32


@pytest.mark.parametrize(
    "expression",
    [
        lambda a: np.sum(a, out=None),
        lambda a: a + np.ma.masked_less(np.arange(3.0), 1),
        lambda a: np.zeros(2, like=a),
        lambda a: statistics.mean(a.tolist()),
        lambda a: a[0].copy() * type(a[0])(2),
        lambda a: b"adjit" in pickle.dumps([a, a[0], a.tolist()]),
        lambda a: a[0].item() * np.ones(2, np.float32),
    ],
)
def test_marked_values_act_as_plain_ones(expression):
    x = leaf()
    expected = repr(expression(x.numpy()))
    with wp.Tape():
        assert repr(expression(x.numpy())) == expected


def test_marks_keep_no_array_alive():
    with wp.Tape():
        values = np.zeros(3)
        values += leaf().numpy()
        alive = weakref.ref(values)
        del values
        assert alive() is None
