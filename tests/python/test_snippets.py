"""Snippets: those that are translated to kernel IR, and those that the compiler gets."""

from typing import Any

import numpy as np
import pytest

import adjit as wp


def table_of(code, values, dtype=float, result=float):
    """The snippet's result for each `x`."""

    @wp.func_native(code)
    def snippet(x: dtype) -> result: ...

    @wp.kernel
    def apply(x: wp.array[dtype], y: wp.array[result]):
        y[wp.tid()] = snippet(x[wp.tid()])

    x = wp.array(values, dtype)
    y = wp.zeros(len(x), result)
    wp.launch(apply, len(x), [x, y])
    return y.numpy()


ARITHMETIC = [
    "return x / 3 + 7 / 2 - 7 % -4 + x * .1 + 1.f / 4.;",
    "unsigned u = -1; int i = x; return (i < u) + (u >> 28) + (0xFFFFFFFF + 2) + (i < 1ll << 40);",
    "unsigned char c = 250; c += 10; short s = x; s *= 1.5; return c + ~s + !s - -s;",
    "float y = x * x - 0.3f * x; return y > 0 && x != 2 ? y : x <= -1 || !x ? 1 : 2.5;",
    """double sum = 0;  // a comment
       for (int i = 0; i < 9; ++i) { if (i == 2) continue; int x = i; sum += x; if (x > 5) break; }
       while (sum > x + 10) sum /= 2; /* another */ return sum;""",
    "return fmaxf(fabsf(x), 1) + floorf(x) + copysignf(2, x) + ldexpf(x, -3) + sqrtf(x * x);",
    "return (nextafterf(x, 99) - x) * 1e7f + (nextafterf(x, -1) < x);",
]


@pytest.mark.parametrize("code", ARITHMETIC)
def test_a_translation_gives_what_the_compiler_gives(device, code):
    values = [-3.5, -1, 0, 0.7, 2, 11.3]
    untranslatable = f"(void)sizeof(int); {code}"
    assert table_of(code, values).tolist() == table_of(untranslatable, values).tolist()


def test_each_device_takes_its_own_branch(device):
    code = """
    #if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 500
        return 1000 + (__ffsll((long long)x) - 1) + 100 * __clzll((long long)x);
    #elif !defined(__CUDACC__)
        return __builtin_ctzll((unsigned long long)x) + 100 * __builtin_clzll(x);
    #else
        #error
    #endif
    """
    found = table_of(code, [1, 40, 1 << 63], wp.uint64, int) - 1000 * (device != "cpu")
    assert found.tolist() == [6300, 5803, 63]


def test_a_gpu_branch_may_stay_native(device):
    code = """
    #ifdef __CUDA_ARCH__
        float y; asm("add.f32 %0, %1, %1;" : "=f"(y) : "f"(x)); return y;
    #else
        return 2 * x;
    #endif
    """
    assert table_of(code, [1, 4]).tolist() == [2, 8]


def test_casts_lambdas_and_builtins(device):
    code = """
    auto twice = [](double y) -> wp::vec2 { return wp::vec2(y, 2 * y); };
    const uint32_t bits = reinterpret_cast<uint32_t&>(x);
    wp::vec2 pair = twice(x);
    pair[0] += 1;
    return wp::vec3(static_cast<int32_t>(bits >> 23), wp::dot(pair, pair * 2.0f), pair.y);
    """
    assert table_of(code, [1, -2], result=wp.vec3).tolist() == [[127, 16, 2], [384, 34, -4]]


@wp.struct
class Spring:
    rest: wp.vec3
    stiffness: wp.array2d[float]


@wp.func_native("""
const float4 k = *reinterpret_cast<const float4*>(wp::address(s.stiffness, row, 1));
*reinterpret_cast<float2*>(&out[2]) = make_float2(k.x * k.w, s.rest[1]);
out[0] += k.y * k.y;
""")
def spread(s: Spring, row: int, out: wp.array[float]): ...


@wp.kernel
def spread_row(s: Spring, row: int, out: wp.array[float]):
    spread(s, row, out)


def test_a_snippet_takes_structs_and_has_a_gradient(device):
    stiffness = wp.array(np.arange(10).reshape(2, 5), float, requires_grad=True)
    out = wp.zeros(4, requires_grad=True)
    with wp.Tape() as tape:
        wp.launch(spread_row, 1, [Spring((0, 3, 0), stiffness), 1, out])
    tape.backward(grads={out: wp.ones(4)})
    assert out.list() == [49, 0, 54, 3]
    assert stiffness.grad.numpy()[1].tolist() == [0, 9, 14, 0, 6]


def test_a_snippets_indices_are_checked(device):
    with pytest.raises(wp.KernelFault, match=r"test_snippets.py.*out of range"):
        wp.launch(spread_row, 1, [Spring(stiffness=wp.zeros((2, 4))), 1, wp.zeros(4)])
        wp.synchronize()


@pytest.mark.parametrize(
    ("code", "named"),
    [
        ("return wp::bvh_load_node(x);", "wp::bvh_load_node"),
        ("const wp::Mesh mesh; return 1;", "wp::Mesh"),
        ("auto p = &x; return *p;", "address of a variable"),
        ("switch (static_cast<int>(x)) { default: return 1; }", "'switch'"),
    ],
)
def test_other_cxx_is_refused_by_name(code, named):
    with wp.ScopedDevice("cpu"), pytest.raises(wp.SourceError, match=named):
        table_of(code, [1])


def test_native_code_runs_on_many_threads(device):
    values = np.arange(200_000) % 1000
    assert (table_of("float *p = &x; return *p + 1;", values) == values + 1).all()


def test_a_snippet_may_serve_only_a_gpu(device):
    codes = {
        "return static_cast<float>(threadIdx.x) * 0 + x;": "'threadIdx'.* on the CPU",
        "#ifdef __CUDA_ARCH__\nreturn x;\n#endif": "returns nothing on this device",
    }
    for code, message in codes.items():
        if device != "cpu":
            assert table_of(code, [2]) == 2
            continue
        with pytest.raises(wp.Error, match=message):
            table_of(code, [2])


def test_a_very_long_sum_goes_to_the_compiler(device):
    assert table_of(f"return {' + '.join(['x'] * 300)};", [2]) == 600


def test_a_snippet_writes_a_tile_and_waits_for_its_block(device):
    @wp.func_native("t.data(wp::tile_coord(i)) = v; WP_TILE_SYNC();")
    def publish(t: Any, i: int, v: int): ...

    @wp.func_native("return t.data(wp::tile_coord(i));")
    def fetch(t: Any, i: int) -> int: ...

    @wp.kernel
    def reverse(out: wp.array[int]):
        _, lane = wp.tid()
        shared = wp.tile_zeros(32, dtype=int, storage="shared")
        publish(shared, lane, 10 * lane)
        out[lane] = fetch(shared, 31 - lane)

    out = wp.zeros(32, int)
    wp.launch_tiled(reverse, 1, [out], block_dim=32)
    assert out.list() == list(range(310, -1, -10))
