/* Every exact operation and cast, on every type, as a vector and as a scalar, against the
 * interpreter. */
#include <math.h>
#include <string.h>

#include "codegen/ir/build.h"
#include "codegen/ir/interpret.h"
#include "runtime/device/cpu/toolchain_find.h"
#include "runtime/device/cpu/toolchain_process.h"
#include "support/memory.h"
#include "tests/c/helpers/oracle.h"
#include "tests/c/helpers/unit.h"

static const double numbers[] = {0,
                                 -0.0,
                                 1,
                                 -1,
                                 2,
                                 3,
                                 -7,
                                 0.5,
                                 -0.5,
                                 2.5,
                                 -3.5,
                                 0.49999997,
                                 33,
                                 127,
                                 -128,
                                 255.5,
                                 65504,
                                 65520,
                                 1.00048828125,
                                 1.000488281251,
                                 6e-8,
                                 3e-5,
                                 1e-40,
                                 8388609,
                                 2147483647,
                                 2147483648,
                                 -2147483648,
                                 4294967296,
                                 0x1p63,
                                 -0x1p63,
                                 0x1p64,
                                 1e300,
                                 INFINITY,
                                 -INFINITY,
                                 NAN};

enum {
    VALUES = COUNT_OF(numbers),
    CASES = VALUES * VALUES,
    MOST_RESULTS = 64,
    INPUT = 0,
    OUTPUT = 1
};

typedef struct {
    ir_func *fn;
    ir_value index;
    uint32_t count;
    ir_op ops[MOST_RESULTS];
    ir_type types[MOST_RESULTS];
} builder;

static ir_value element(builder *b, int32_t root, uint32_t row)
{
    ir_value indices[] = {ir_int(b->fn, IR_I64, row), b->index};
    return ir_element(b->fn, root, indices, 0);
}

static void keep(builder *b, ir_op op, ir_value result)
{
    assert_true(b->count < MOST_RESULTS);
    b->ops[b->count] = op;
    b->types[b->count] = ir_type_of(b->fn, result);
    ir_write(b->fn, IR_STORE, element(b, OUTPUT, b->count++), 0, result);
}

static void apply_ops(builder *b, ir_type type, ir_value x, ir_value y)
{
    ir_func *fn = b->fn;
    for (ir_op op = IR_ADD; op < IR_OP_COUNT; op++) {
        if (!(ir_ops[op].traits & IR_OP_EXACT) || !ir_op_accepts(op, type))
            continue;
        if (op == IR_SELECT)
            keep(b, op, ir_ternary(fn, op, ir_cast(fn, IR_BOOL, x), x, y));
        else if (ir_operand_count(op) == 3)
            keep(b, op, ir_ternary(fn, op, x, y, x));
        else
            keep(b, op, ir_operand_count(op) == 2 ? ir_binary(fn, op, x, y) : ir_unary(fn, op, x));
    }
    if (ir_is_integer(type)) {
        keep(b, IR_DIV, ir_binary(fn, IR_DIV, x, ir_int(fn, type, 7)));
        keep(b, IR_REM, ir_binary(fn, IR_REM, x, ir_int(fn, type, -3)));
    }
    for (ir_type to = IR_BOOL; to <= IR_F64; to++) {
        keep(b, IR_CAST, ir_cast(fn, to, x));
        if (to != IR_BOOL && type != IR_BOOL && ir_type_size(to) == ir_type_size(type))
            keep(b, IR_BITCAST, ir_bitcast(fn, to, x));
    }
}

/* One thread per case, or one thread that loops over them all. */
static builder build_kernel(arena *memory, ir_type type, bool as_scalars)
{
    builder b = {.fn = ir_new(memory, ir_type_name(type))};
    b.fn->rank = 1;
    ir_add_root(b.fn, (ir_root){.name = "in", .element_size = sizeof(ir_bits), .ndim = 2});
    ir_add_root(b.fn, (ir_root){.name = "out", .element_size = sizeof(ir_bits), .ndim = 2});
    b.index = as_scalars ? ir_loop(b.fn, ir_int(b.fn, IR_I64, CASES))
                         : ir_cast(b.fn, IR_I64, ir_tid(b.fn, 0));
    ir_value x = ir_load(b.fn, type, element(&b, INPUT, 0), 0);
    ir_value y = ir_load(b.fn, type, element(&b, INPUT, 1), 0);
    apply_ops(&b, type, x, y);
    if (as_scalars)
        ir_end(b.fn);
    return b;
}

static bool agree(ir_op op, ir_type type, const ir_bits *got, const ir_bits *expected)
{
    if (*got == *expected || !ir_is_float(type))
        return *got == *expected;
    double a = ir_to_double(type, *got);
    double b = ir_to_double(type, *expected);
    return (isnan(a) && isnan(b)) || ((op == IR_MIN || op == IR_MAX) && a == b);
}

static void check_type(uint32_t level, ir_type type, bool as_scalars)
{
    static ir_bits in[2][CASES];
    static ir_bits out[2][MOST_RESULTS][CASES];
    memset(in, 0, sizeof in);
    memset(out, 0, sizeof out);
    for (int i = 0; i < CASES; i++) {
        ir_write_scalar(type, &in[0][i], ir_from_double(type, numbers[i / VALUES]));
        ir_write_scalar(type, &in[1][i], ir_from_double(type, numbers[i % VALUES]));
    }
    ir_array roots[] = {{in, {2, CASES}, {sizeof in[0], sizeof(ir_bits)}},
                        {out[0], {MOST_RESULTS, CASES}, {sizeof in[0], sizeof(ir_bits)}}};
    ir_arguments arguments = {.dim = {as_scalars ? 1 : CASES, 1, 1, 1}, .roots = roots};
    const ir_facts facts[] = {{.contiguous = true}, {.contiguous = true, .alias = OUTPUT}};

    arena memory = {0};
    builder b = build_kernel(&memory, type, as_scalars);
    const ir_func *fn = specialise_for(&memory, cpu_device_at(level), b.fn, facts, 1, NULL);
    ir_fault fault;
    assert_ok(ir_interpret(fn, &arguments, &fault));
    executable *code = NULL;
    roots[OUTPUT].data = out[1];
    assert_ok(cpu_backend.build(cpu_device_at(level), fn, &(build_options){0}, &code));
    assert_ok(cpu_backend.launch(code, &arguments));
    cpu_backend.unload(code);
    arena_free(&memory);

    for (uint32_t row = 0; row < b.count; row++) {
        for (int i = 0; i < CASES; i++) {
            if (!agree(b.ops[row], b.types[row], &out[1][row][i], &out[0][row][i]))
                fail_msg("%s: %s from %s to %s of %g and %g gave %#lx, not %#lx",
                         cpu_levels[level].name, ir_ops[b.ops[row]].name, ir_type_name(type),
                         ir_type_name(b.types[row]), numbers[i / VALUES], numbers[i % VALUES],
                         out[1][row][i], out[0][row][i]);
        }
    }
}

static void test_vectors(void **state)
{
    (void)state;
    for (uint32_t level = 0; level < cpu_level_count(); level++) {
        for (ir_type type = IR_BOOL; type <= IR_F64; type++)
            check_type(level, type, false);
    }
}

static void test_scalars(void **state)
{
    (void)state;
    for (ir_type type = IR_BOOL; type <= IR_F64; type++)
        check_type(cpu_level_count() - 1, type, true);
}

/* Any Clang can compile for AArch64, so every machine checks that those primitives still do. */
static void test_code_compiles_for_aarch64(void **state)
{
    (void)state;
    const ir_type types[] = {IR_I8, IR_U32, IR_F16, IR_F32, IR_F64};
    const ir_facts facts[] = {{.contiguous = true}, {.contiguous = true, .alias = OUTPUT}};
    tool clang;
    assert_ok(find_clang(&clang));
    const char *const command[] = {clang.path,
                                   "--target=aarch64-linux-gnu",
                                   "-fsigned-char",
                                   "-O1",
                                   "-S",
                                   "-w",
                                   "-nostdinc",
                                   "-x",
                                   "c",
                                   "-",
                                   "-o",
                                   "-",
                                   NULL};
    for (size_t i = 0; i < COUNT_OF(types); i++) {
        arena memory = {0};
        const ir_func *fn = build_kernel(&memory, types[i], false).fn;
        fn = specialise_for(&memory, cpu_device_at(0), fn, facts, 1, NULL);
        simd_kernel kernel;
        assert_ok(simd_emit(&memory, fn, &(simd_options){.register_bytes = 16}, &kernel));
        blob assembly = {0};
        blob source = {(void *)kernel.source, strlen(kernel.source)};
        assert_ok(process_filter(command, source, &assembly));
        assert_non_null(memmem(assembly.data, assembly.size, ".4s", strlen(".4s")));
        mem_free(assembly.data);
        arena_free(&memory);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(test_vectors),
                                       cmocka_unit_test(test_scalars),
                                       cmocka_unit_test(test_code_compiles_for_aarch64)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
