/* How an adjoint is reshaped for vectors, with mask registers and without. */
#include <string.h>

#include "codegen/codegen.h"
#include "codegen/emit/simd_internal.h"
#include "codegen/front/front.h"
#include "tests/c/helpers/unit.h"

enum {
    MOST_ROOTS = 16
};

static void set_facts(ir_facts facts[MOST_ROOTS])
{
    for (uint32_t i = 0; i < MOST_ROOTS; i++)
        facts[i] = (ir_facts){.contiguous = true, .differentiated = true, .alias = i};
}

static const ir_func *adjoint_of(arena *memory, const program *parsed)
{
    const codegen_options options = {.target.fuse = true};
    ir_facts facts[MOST_ROOTS];
    set_facts(facts);
    const ir_func *fn = NULL;
    derivative derived;
    assert_ok(front_lower(memory, parsed, program_kernel(parsed, 0), NULL, &fn));
    assert_ok(codegen_prepare(memory, fn, &options, &fn));
    assert_ok(codegen_differentiate(memory, fn, facts, NULL, &options, &derived));
    assert_ok(codegen_specialise(memory, derived.stages[0], facts, 1, 0, &fn));
    return fn;
}

static int count_flagged(const ir_func *fn, uint32_t flag)
{
    int count = 0;
    for (ir_value v = 1; v < fn->insts.count; v++)
        count += (ir_at(fn, v)->flags & flag) != 0;
    return count;
}

static void test_clearing_a_factor_leaves_adds_owned(void **state)
{
    (void)state;
    const char *source = "kernel f(x: f32[], y: f32[], v: vec3[], out: f32[]) {\n"
                         "    let i = tid()\n"
                         "    let a = x[i]\n"
                         "    out[i] = a * sqrt(y[i]) + exp(a) + v[i].x + v[i].y\n"
                         "}\n";
    arena memory = {0};
    program *parsed = NULL;
    assert_ok(program_parse("f.aj", source, strlen(source), &parsed));
    const ir_func *fn = adjoint_of(&memory, parsed);

    const ir_func *blended = simd_reshape(&memory, fn, true);
    const ir_func *cleared = simd_reshape(&memory, fn, false);
    assert_true(count_flagged(cleared, IR_SKIPS_TERM) < count_flagged(blended, IR_SKIPS_TERM));
    assert_int_equal(count_flagged(blended, SIMD_OWNED), 2);
    assert_int_equal(count_flagged(cleared, SIMD_OWNED), 2);
    arena_free(&memory);
    program_free(parsed);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(test_clearing_a_factor_leaves_adds_owned)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
