"""A cloth's gradient by its material, with three ways of reusing buffers from step to step.

A square of springs hangs from two corners. The loss is its squared distance, after STEPS steps,
from a cloth with the true stiffness and damping.
"""

import numpy as np

import adjit as wp
from gradient_harness import arr, taped, zeros

Floats = wp.array[float]
Vec3s = wp.array[wp.vec3]

SIDE, STEPS, DT = 6, 50, 4e-3
TRUE_MATERIAL, GUESSED_MATERIAL = (80.0, 0.10), (30.0, 0.03)  # (stiffness, damping)

POINTS = np.array([(0.1 * i, 0.0, 0.1 * j) for i in range(SIDE) for j in range(SIDE)])
EDGES = np.array(
    [
        (i * SIDE + j, (i + di) * SIDE + j + dj)
        for i in range(SIDE)
        for j in range(SIDE)
        for di, dj in ((1, 0), (0, 1), (1, 1), (1, -1))
        if i + di < SIDE and 0 <= j + dj < SIDE
    ]
)
REST_LENGTHS = np.linalg.norm(POINTS[EDGES[:, 1]] - POINTS[EDGES[:, 0]], axis=1)
INVERSE_MASSES = np.array([0.0 if i in (0, SIDE - 1) else 100.0 for i in range(len(POINTS))])


@wp.kernel
def springs(
    x: Vec3s, v: Vec3s, edges: wp.array[wp.vec2i], rest: Floats, material: Floats, f: Vec3s
):
    s = wp.tid()
    a, b = edges[s][0], edges[s][1]
    d = x[b] - x[a]
    length = wp.length(d)
    n = d / length
    force = n * (material[0] * (length - rest[s]) + material[1] * wp.dot(v[b] - v[a], n))
    wp.atomic_add(f, a, force)
    wp.atomic_sub(f, b, force)


@wp.kernel
def advance(x: Vec3s, v: Vec3s, f: Vec3s, inverse_mass: Floats, x_next: Vec3s, v_next: Vec3s):
    i = wp.tid()
    u = wp.vec3()
    if inverse_mass[i] > 0.0:
        u = v[i] + DT * (f[i] * inverse_mass[i] + wp.vec3(0.0, -9.8, 0.0))
    v_next[i] = u
    x_next[i] = x[i] + DT * u


@wp.kernel
def misfit(x: Vec3s, target: Vec3s, loss: Floats):
    i = wp.tid()
    wp.atomic_add(loss, 0, wp.length_sq(x[i] - target[i]))


def cloth_positions(material):
    """The same simulation in float64 NumPy."""
    stiffness, damping = material
    a, b = EDGES.T
    x, v = POINTS, np.zeros_like(POINTS)
    for _ in range(STEPS):
        d = x[b] - x[a]
        length = np.linalg.norm(d, axis=1)
        n = d / length[:, None]
        force = (
            n
            * (stiffness * (length - REST_LENGTHS) + damping * ((v[b] - v[a]) * n).sum(1))[:, None]
        )
        f = np.zeros_like(POINTS)
        np.add.at(f, a, force)
        np.subtract.at(f, b, force)
        v = (v + DT * (f * INVERSE_MASSES[:, None] + (0.0, -9.8, 0.0))) * (INVERSE_MASSES > 0)[
            :, None
        ]
        x = x + DT * v
    return x


def new_vectors():
    return zeros(len(POINTS), wp.vec3)


def cloth(simulate):
    """simulate(step, x, v) takes the steps and returns the last positions."""
    target_positions = cloth_positions(TRUE_MATERIAL)
    target = wp.array(target_positions, dtype=wp.vec3)
    edges = wp.array(EDGES, dtype=wp.vec2i)
    rest = wp.array(REST_LENGTHS, dtype=float)
    inverse_mass = wp.array(INVERSE_MASSES, dtype=float)
    x_start, v_start, f, loss = arr(POINTS, wp.vec3), new_vectors(), new_vectors(), zeros(1)

    def program(material):
        def step(x, v, x_next, v_next):
            f.zero_()
            wp.launch(springs, len(EDGES), inputs=[x, v, edges, rest, material], outputs=[f])
            wp.launch(
                advance, len(POINTS), inputs=[x, v, f, inverse_mass], outputs=[x_next, v_next]
            )

        x_end = simulate(step, x_start, v_start)
        wp.launch(misfit, len(POINTS), inputs=[x_end, target], outputs=[loss])
        return loss

    taped(
        program,
        lambda material: (cloth_positions(material) - target_positions) ** 2,
        GUESSED_MATERIAL,
    )


def test_cloth_in_place(device):
    def simulate(step, x, v):
        for _ in range(STEPS):
            step(x, v, x, v)
        return x

    cloth(simulate)


def test_cloth_ping_pong(device):
    def simulate(step, x, v):
        x_next, v_next = new_vectors(), new_vectors()
        for _ in range(STEPS):
            step(x, v, x_next, v_next)
            x, v, x_next, v_next = x_next, v_next, x, v
        return x

    cloth(simulate)


def test_cloth_shared_force_buffer(device):
    """Every step has a state of its own; only the force buffer is reused."""

    def simulate(step, x, v):
        for _ in range(STEPS):
            x_next, v_next = new_vectors(), new_vectors()
            step(x, v, x_next, v_next)
            x, v = x_next, v_next
        return x

    cloth(simulate)
