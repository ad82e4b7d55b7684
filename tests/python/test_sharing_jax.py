"""Arrays shared with JAX, and kernels as its functions."""

import math
import os
import subprocess
import sys

import numpy as np
import pytest

import adjit as wp
import small_kernels as small
from sharing_kernels import SLOW, fill_slowly, simulate, simulate_in_numpy, squared, tangled

# JAX would otherwise take most of a GPU's memory, in each process.
os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")

jax = pytest.importorskip("jax")
jnp = pytest.importorskip("jax.numpy")
check_grads = pytest.importorskip("jax.test_util").check_grads
pytest.importorskip("jax.experimental.buffer_callback")


@pytest.fixture(autouse=True)
def _jax_on_the_device(device):
    if device != "cpu" and jax.default_backend() != "gpu":
        pytest.skip("this JAX cannot use the GPU")
    jax.config.update("jax_enable_x64", True)
    with jax.default_device(wp.device_to_jax(device)):
        yield


def doubles(*shape):
    return jnp.asarray(np.random.default_rng(len(shape)).uniform(-1, 1, shape))


def simulation_outputs(start, strength, steps):
    return start, jax.ShapeDtypeStruct((), float), jax.ShapeDtypeStruct(start.shape[:1], jnp.int32)


simulation = wp.jax_function(simulate, outputs=simulation_outputs)


@pytest.mark.parametrize("dtype", [wp.int64, wp.uint64, wp.float64, wp.vec3d])
def test_64_bits_are_never_cut_to_32(device, dtype):
    jax.config.update("jax_enable_x64", False)
    with pytest.raises(wp.ArgumentError, match="jax_enable_x64"):
        wp.to_jax(wp.zeros(2, dtype=dtype))
    assert wp.to_jax(wp.ones(2, dtype=int)).tolist() == [1, 1]


def test_arrays_go_both_ways(device):
    theirs = jnp.arange(6, dtype=jnp.float32).reshape(2, 3)
    ours = wp.from_jax(theirs, wp.vec3)
    assert (ours.ptr, ours.shape, ours.device) == (theirs.unsafe_buffer_pointer(), (2,), device)
    back = wp.to_jax(ours[::-1])
    assert back.tolist() == [[3, 4, 5], [0, 1, 2]]
    assert wp.device_from_jax(back.device) == device
    assert (wp.dtype_to_jax(wp.bool), wp.dtype_to_jax(float)) == (jnp.bool_, jnp.float32)
    assert wp.dtype_from_jax(jnp.float16) is wp.float16


@pytest.mark.parametrize("transform", [lambda function: function, jax.jit], ids=["eager", "jit"])
def test_a_simulation_passes_check_grads(device, transform):
    function = transform(lambda start, strength: simulation(start, strength, steps=5))
    start = doubles(4, 3)
    expected = simulate_in_numpy(np.asarray(start), 0.7, steps=5)
    for result, values in zip(function(start, 0.7), expected, strict=True):
        np.testing.assert_allclose(result, values, rtol=1e-12)
    check_grads(lambda *args: function(*args)[:2], (start, 0.7), order=1, modes=["rev"])


def test_aliased_arguments_and_results_pass_check_grads(device):
    function = wp.jax_function(tangled, outputs=lambda a, b: (a, a, a, a[1:], a[:2]))
    check_grads(jax.jit(function), (doubles(3), doubles(3) + 1), order=1, modes=["rev"])
    check_grads(jax.jit(lambda a: function(a, a)), (doubles(3),), order=1, modes=["rev"])


def test_it_composes_with_jit_grad_vmap_and_scan(device):
    function = wp.jax_function(squared)

    def eighth_power(x):
        return jax.lax.scan(lambda value, _: (function(value), None), x, length=3)[0].sum()

    x = jnp.array([[1, 2], [-1, 0.5]], jnp.float32)
    np.testing.assert_array_equal(jax.jit(jax.vmap(jax.grad(eighth_power)))(x), 8 * x**7)


def test_arguments_with_no_axes_or_no_elements(device):
    function = wp.jax_function(squared)
    assert jax.grad(function)(jnp.float32(3)) == 6
    assert jax.grad(lambda x: function(x).sum())(jnp.ones(0, jnp.float32)).tolist() == []


def test_integer_arguments_and_constants(device):
    @wp.kernel
    def pick(values: wp.array[wp.float64], at: wp.array[int], out: wp.array[wp.float64]):
        out[wp.tid()] = values[at[wp.tid()]]

    seen = []

    @wp.jax_function(outputs=lambda values, at, note: values[: len(at)])
    def gather(values, at, note):
        seen.append(note)
        out = wp.empty(len(at), values.dtype)
        wp.launch(pick, len(at), [values, at, out])
        return out

    at = np.array([2, 2], np.int32)
    for note in (1, 1.0, [1]):
        slope = jax.grad(lambda values, note=note: gather(values, at, note).sum())(doubles(3))
        assert slope.tolist() == [0, 0, 2]
        assert type(seen[-1]) is type(note)


def test_equal_constants_that_act_differently_are_told_apart(device):
    @wp.jax_function
    def sign_of(x, number):
        return wp.full(1, math.copysign(1, np.ravel(number)[0]))

    x = jnp.ones(1, jnp.float32)
    signs = [sign_of(x, number).item() for number in (0.0, -0.0, (0.0,), (-0.0,))]
    assert signs == [1, -1, 1, -1]


def test_the_callers_tape_and_capture_do_not_reach_the_function(device):
    function = jax.value_and_grad(lambda x: wp.jax_function(squared)(x).sum())
    with wp.Tape() as tape:
        taped = [each.tolist() for each in function(jnp.full(2, 3, jnp.float32))]
    with wp.ScopedCapture():
        captured = [each.tolist() for each in function(jnp.full(2, 3, jnp.float32))]
    assert taped == captured == [18, [6, 6]]
    assert len(tape.launches) == 0


def test_a_function_cannot_keep_its_input(device):
    kept = []

    @wp.jax_function
    def keeper(x, how):
        garbage = [x]
        garbage.append(garbage)
        kept.append(how(x))
        return x

    x = jnp.ones(2, jnp.float32)
    assert keeper(x, wp.clone).tolist() == kept[0].list() == [1, 1]
    with pytest.raises(Exception, match=r"keeper\(\) kept its argument 'x'"):
        keeper(x, lambda x: x).block_until_ready()


def test_xla_waits_for_the_kernels(device):
    @wp.jax_function
    def slow_square(x):
        wp.launch(fill_slowly, 1, [wp.empty(1), 0.0, 1 if device == "cpu" else SLOW])
        return squared(x)

    function = jax.jit(lambda x: slow_square(x + 1) * 2)
    for value in (1, 2, 3):
        assert function(jnp.full(4, value, jnp.float32)).tolist() == [2 * (value + 1) ** 2] * 4


def test_mistakes_are_named(device):
    x = jnp.ones(2, jnp.float32)
    with pytest.raises(Exception, match=r"float32 of shape \(2,\) for an output of float32 and"):
        wp.jax_function(squared, outputs=x[:1])(x).block_until_ready()
    with pytest.raises(Exception, match="returned 1 arrays, not 2"):
        jax.block_until_ready(wp.jax_function(squared, outputs=(x, x))(x))
    with pytest.raises(TypeError, match="`outputs` of squared"):
        wp.jax_function(squared, outputs=3)(x)
    with pytest.raises(TypeError, match=r"'steps' of simulate\(\) takes a constant"):
        jax.jit(simulation)(doubles(4, 3), 0.7, 5)


def test_jaxs_work_on_a_differentiated_array_is_refused(device):
    with pytest.raises(wp.GradientError, match="stop_gradient"):
        small.gradient(lambda x: small.inner(wp.from_jax(wp.to_jax(small.squared(x)) * 2), x))


def test_backward_refuses_if_what_the_function_uses_has_changed(device):
    weights = small.leaf()
    function = wp.jax_function(lambda x: small.inner(x, weights), outputs=np.zeros(1, np.float32))
    value, pull = jax.vjp(
        function, jax.device_put(np.ones(3, np.float32), wp.device_to_jax(device))
    )
    small.expect(pull(value / value)[0], [1, 2, 3])
    weights.zero_()
    with pytest.raises((jax.errors.JaxRuntimeError, ValueError), match="has changed"):
        jax.block_until_ready(pull(value))


def test_a_kept_view_of_an_argument_is_refused():
    kept = []
    function = wp.jax_function(lambda x: kept.append(x[1:]) or wp.clone(x))
    with pytest.raises(jax.errors.JaxRuntimeError, match="or a view of it"):
        jax.block_until_ready(function(jax.numpy.ones(3)))


def test_replicated_weights_under_shard_map_get_every_shards_gradient():
    code = """
import jax, numpy as np, adjit as wp
text = "kernel k(w: f32[], at: i32[], y: f32[]) { y[tid()] = w[at[tid()]] ** 2 }"
pick = wp.Module("pick", text).get_kernel("k")

@wp.jax_function(outputs=lambda w, at: jax.ShapeDtypeStruct(at.shape, w.dtype))
def picked(w, at):
    y = wp.zeros(len(at))
    wp.launch(pick, len(at), [w, at, y])
    return y

spec, mesh = jax.sharding.PartitionSpec, jax.sharding.Mesh(np.array(jax.devices()), ("i",))
part = lambda w, at: jax.lax.psum(picked(w, at).sum(), "i")
loss = jax.shard_map(part, mesh=mesh, in_specs=(spec(), spec("i")), out_specs=spec())
print(jax.jit(jax.grad(loss))(np.arange(1.0, 5.0), np.arange(4)))
"""
    two_cpus = {"XLA_FLAGS": "--xla_force_host_platform_device_count=2", "JAX_PLATFORMS": "cpu"}
    printed = subprocess.check_output([sys.executable, "-c", code], env={**os.environ, **two_cpus})
    assert printed == b"[2. 4. 6. 8.]\n"
