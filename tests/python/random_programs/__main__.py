"""Check a run of random programs, and print the first failure once it is shrunk."""

import argparse
import collections
import functools
import multiprocessing
import os
import sys
import time
from concurrent.futures import ProcessPoolExecutor

from random_programs.checks import CHECKS, KINDS, check, check_seed
from random_programs.programs import FAMILY_SIZE, make_program
from random_programs.shrink import shrink


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--count", type=int, default=100)
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    parser.add_argument(
        "--family-size", type=int, default=FAMILY_SIZE, help="programs that share kernels"
    )
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--checks", nargs="+", choices=CHECKS, default=list(CHECKS))
    parser.add_argument("--jobs", type=int, default=len(os.sched_getaffinity(0)))
    parser.add_argument("--no-shrink", action="store_true")
    options = parser.parse_args()

    started = time.monotonic()
    batch = range(options.first, options.first + options.count)
    work = functools.partial(
        check_seed, family_size=options.family_size, device=options.device, names=options.checks
    )
    seeds = collections.defaultdict(list)
    with ProcessPoolExecutor(options.jobs, multiprocessing.get_context("spawn")) as pool:
        verdicts = pool.map(work, batch, chunksize=options.family_size)
        for done, (seed, verdict) in enumerate(zip(batch, verdicts, strict=True), 1):
            seeds[verdict.kind].append(seed)
            if verdict.kind != "right":
                print(f"seed {seed}: {verdict.kind} {verdict.detail}", flush=True)
            if done % 100 == 0:
                print(f"{done} done in {time.monotonic() - started:.0f} s", flush=True)

    if seeds["wrong"] and not options.no_shrink:
        program = make_program(seeds["wrong"][0], options.family_size)
        program = shrink(
            program, lambda p: check(p, options.device, options.checks).kind == "wrong"
        )
        print(program, check(program, options.device, options.checks).detail, sep="\n")
    print(f"{options.device}: " + ", ".join(f"{len(seeds[kind])} {kind}" for kind in KINDS))
    return 1 if seeds["wrong"] else 0


if __name__ == "__main__":
    sys.exit(main())
