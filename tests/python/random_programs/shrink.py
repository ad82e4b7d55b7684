"""Cutting a failing program down to one that a person can read."""

from dataclasses import replace

from random_programs.programs import ROW_COUNTS, Launch, all_steps


def without(items, position):
    return items[:position] + items[position + 1 :]


def replacing(items, position, *others):
    return (*items[:position], *others, *items[position + 1 :])


def smaller_blocks(block):
    for position, statement in enumerate(block):
        yield without(block, position)
        for number, body in enumerate(statement.bodies):
            if statement.text.startswith("if "):
                yield replacing(block, position, *body)
            for smaller in smaller_blocks(body):
                bodies = replacing(statement.bodies, number, smaller)
                yield replacing(block, position, replace(statement, bodies=bodies))


def fewer_steps(steps):
    for position, step in enumerate(steps):
        yield without(steps, position)
        if inner := getattr(step, "steps", ()):
            yield replacing(steps, position, *inner)
            for fewer in fewer_steps(inner):
                yield replacing(steps, position, replace(step, steps=fewer))


def smaller_programs(program):
    for steps in fewer_steps(program.steps):
        yield replace(program, steps=steps)
    if program.clobber:
        yield replace(program, clobber="")
    for rows in ROW_COUNTS[: ROW_COUNTS.index(program.rows)]:
        yield replace(program, rows=rows)

    launched = {step.kernel for step in all_steps(program.steps) if isinstance(step, Launch)}
    for number, block in enumerate(program.kernels):
        for smaller in smaller_blocks(block) if number in launched else [()] * bool(block):
            yield replace(program, kernels=replacing(program.kernels, number, smaller))


def shrink(program, still_fails):
    """A program that fails, none of whose smaller versions does."""
    while smaller := next(filter(still_fails, smaller_programs(program)), None):
        program = smaller
    return program
