"""Holding a float32 program's gradient against float64 differences of a reference."""

import numpy as np

import adjit as wp

X = (0.7, 1.3, 0.4, 1.9)  # the default input

# (relative to each entry, relative to the largest entry)
FORWARD_TOLERANCE = (1e-4, 1e-5)
GRADIENT_TOLERANCE = (1e-3, 1e-5)

# ---------------------------------------------------------------- arrays


def arr(values, dtype=float):
    return wp.array(np.array(values, np.float64), dtype=dtype, requires_grad=True)


def ints(values):
    return wp.array(np.array(values, np.int32), dtype=int)


def zeros(shape, dtype=float):
    return wp.zeros(shape, dtype=dtype, requires_grad=True)


# ---------------------------------------------------------------- comparing


def close(got, expected, tolerance):
    """Whether two arrays agree. NaN and infinity agree with nothing."""
    got, expected = np.ravel(got), np.ravel(expected)
    if got.shape != expected.shape or not (np.isfinite(got).all() and np.isfinite(expected).all()):
        return False
    of_each, of_largest = tolerance
    return np.allclose(got, expected, rtol=of_each, atol=of_largest * np.abs(expected).max())


def describe(got, expected, shown=6):
    """Both arrays on one line; of long ones, the entries that differ most."""
    got, expected = np.ravel(got), np.ravel(expected)
    if got.size != expected.size:
        return f"got {got.size} values, expected {expected.size}"
    worst = np.sort(np.argsort(np.abs(got - expected))[-shown:])  # NaN sorts last
    left, right = (
        " ".join(f"{value:.7g}" for value in values[worst]) for values in (got, expected)
    )
    return f"got [{left}], expected [{right}]" + (
        f" at {worst.tolist()} of {got.size}" if got.size > shown else ""
    )


def check_forward(got, expected):
    """Checked too, so that a mistake in a reference cannot pass for a gradient bug."""
    assert close(got, expected, FORWARD_TOLERANCE), f"wrong value: {describe(got, expected)}"


def check_gradient(got, expected):
    assert np.any(expected), "a gradient of zeros would show nothing"
    assert close(got, expected, GRADIENT_TOLERANCE), f"wrong gradient: {describe(got, expected)}"


# ---------------------------------------------------------------- gradients


def fd(function, x, h=1e-6):
    """Gradient of sum(function(x)) by float64 central differences."""
    x = np.array(x, np.float64)
    gradient = np.zeros_like(x)
    for index in np.ndindex(x.shape):
        above, below = x.copy(), x.copy()
        above[index] += h
        below[index] -= h
        gradient[index] = np.sum(np.ravel(function(above)) - np.ravel(function(below))) / (2 * h)
    return gradient


def taped(program, reference, x0=X):
    """Checks the tape's gradient of sum(program(x)) against differences of sum(reference(x))."""
    x = arr(x0)
    x0 = x.numpy().astype(np.float64)  # the point as the library holds it, after rounding
    with wp.Tape() as tape:
        y = program(x)
    check_forward(y.numpy().sum(), np.sum(reference(x0.copy())))
    tape.backward(grads={y: wp.array(np.ones_like(y.numpy()), dtype=y.dtype)})
    check_gradient(x.grad.numpy(), fd(reference, x0))


def one(k, reference, x0=X, args=(), dim=1, y_shape=None, y_dtype=float):
    """taped() for one launch k(x, *args, y). y starts as zeros, by default one per thread."""

    def program(x):
        y = zeros(y_shape or dim, y_dtype)
        wp.launch(k, dim, inputs=[x, *args], outputs=[y])
        return y

    taped(program, reference, x0)
