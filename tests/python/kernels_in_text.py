"""One kernel from its source, and its gradient."""

import numpy as np

import adjit as wp


def make_kernel(source, **options):
    module = wp.Module("order", source)
    module.options.update(options)
    return module.get_kernel("k")


def leaf(values, dtype=float):
    return wp.array(np.array(values), dtype=dtype, requires_grad=True)


def gradient(kernel, dim, x, *others, seed=1):
    """Of the last argument, by the first."""
    with wp.Tape() as tape:
        wp.launch(kernel, dim, [x, *others])
    result = others[-1]
    seeds = np.broadcast_to(seed, result.numpy().shape)
    tape.backward(grads={result: wp.array(seeds, dtype=result.dtype)})
    return x.grad.numpy()
