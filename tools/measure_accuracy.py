#!/usr/bin/env python3
"""Print the worst error of each math function, in ulps, as the table of docs/accuracy.md."""

import argparse
from typing import Any

import numpy as np

import adjit as wp
from ulp_error import FUNCTIONS, arguments, ulp_errors

WIDTHS = ("float16", "float32", "float64")
BUILTINS = tuple(getattr(wp, name) for name in FUNCTIONS)
ARITIES = tuple(function.arity for function in FUNCTIONS.values())


@wp.kernel(enable_backward=False)  # type: ignore[untyped-decorator]
def apply_function(which: int, a: wp.array[Any], b: wp.array[Any], result: wp.array[Any]) -> None:
    i = wp.tid()
    for k in range(wp.static(len(BUILTINS))):
        if which == k:
            if wp.static(ARITIES[k] == 1):
                result[i] = wp.static(BUILTINS[k])(a[i])
            else:
                result[i] = wp.static(BUILTINS[k])(a[i], b[i])


def evaluate(name: str, inputs: list[Any], device: str) -> Any:
    a, b = (wp.array(values, device=device) for values in (inputs[0], inputs[-1]))
    result = wp.empty_like(a)
    which = list(FUNCTIONS).index(name)
    wp.launch(apply_function, dim=len(a), inputs=[which, a, b, result], device=device)
    return result.numpy()


def worst_error(name: str, width: str, device: str, count: int) -> float:
    inputs = arguments(name, np.dtype(width).type, count)
    return float(ulp_errors(name, inputs, evaluate(name, inputs, device)).max())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", action="append", help="may be repeated; default: each device")
    parser.add_argument("--count", type=int, default=1_000_000, help="arguments for each figure")
    options = parser.parse_args()
    devices = options.device or [str(device) for device in wp.get_devices()]
    columns = [(width, device) for device in devices for width in WIDTHS]

    print("| Function |", " | ".join(f"{device} {width}" for width, device in columns), "|")
    print("|---|" + "--:|" * len(columns))
    for name in FUNCTIONS:
        errors = (worst_error(name, width, device, options.count) for width, device in columns)
        print(f"| `{name}` |", " | ".join(f"{error:.2f}" for error in errors), "|", flush=True)


if __name__ == "__main__":
    main()
