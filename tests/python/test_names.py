"""The user's names never capture the words that the translation writes."""

import linecache

import pytest

import adjit as wp

SOURCE = """
@wp.struct
class Holder:
    NAME: wp.vec3d

def make():
    @wp.func
    def NAME(NAME: wp.float64) -> wp.vec3d:
        return wp.vec3d(NAME)
    return NAME

spread = make()

@wp.kernel
def NAME(out: wp.array[wp.float64]):
    NAME = wp.float32
    held: Holder = Holder(spread(wp.float64(2)))
    out[wp.tid()] = wp.float64(NAME(1) + wp.float32(wp.length(held.NAME) < wp.inf)) * held.NAME[0]
"""


@pytest.mark.parametrize(
    "name", ["f64", "f32", "vec3d", "vec", "T", "tid", "length", "inf", "let", "add", "_", "Any"]
)
def test_any_name_can_be_a_kernel_function_parameter_field_and_local(name):
    source = SOURCE.replace("NAME", name)
    linecache.cache["<names>"] = (0, None, source.splitlines(True), "<names>")
    names = {"wp": wp, "__name__": "names"}
    exec(compile(source, "<names>", "exec"), names)
    wp.set_module_options({"interpret": True}, module="names")
    out = wp.zeros(1, dtype=wp.float64, device="cpu")
    wp.launch(names[name], 1, [out], device="cpu")
    assert out.numpy()[0] == 4


def test_unpacking_nests_and_drops_underscores(device):
    @wp.func
    def nothing() -> None:
        pass

    @wp.func
    def pair():
        return 1.0, wp.vec2(2.0, 3.0)

    @wp.kernel
    def unpack(out: wp.array[float]):
        nothing()
        _, (a, b) = pair()
        c, _ = pair()
        out[0] = a * b + c

    out = wp.zeros(1)
    wp.launch(unpack, 1, [out])
    assert out.numpy()[0] == 7
