/* Every operation, cast and atomic on every scalar type, over all pairs of awkward values. */
#include <float.h>
#include <math.h>
#include <string.h>

#include "codegen/ir/build.h"

#include "tests/c/helpers/gpu.h"

enum {
    EDGES = 32,
    THREADS = EDGES * EDGES,
    MAX_ROWS = 128,
    MAX_ULPS = 4,
    OPERANDS = 0,
    CELLS = 1,
    RESULTS = 2
};

static const double FLOAT_EDGES[EDGES] = {
    0,     -0.0,   1,       -1,    0.5,    -0.5,   1.5,     2.5,      -2.5,      0.1,         0.999,
    3,     7.25,   -7.25,   127.9, -128.9, 255.5,  32768,   65519,    65520,     2147483648., -3e9,
    4.3e9, 9.3e18, -9.3e18, 2e19,  1e-40,  1e-310, FLT_MAX, INFINITY, -INFINITY, NAN,
};

static const int64_t INTEGER_EDGES[EDGES] = {
    0,      1,        -1,        2,         -2,         3,         7,         -7,
    8,      15,       16,        31,        32,         33,        63,        64,
    127,    128,      -128,      255,       2049,       32767,     32768,     65535,
    -32768, 16777217, INT32_MAX, INT32_MIN, UINT32_MAX, INT64_MAX, INT64_MIN, 0x1000001000000001,
};

/* A kernel that writes one row of results for each thing that it tries. */
typedef struct {
    gpu_trial trial;
    ir_type type;
    ir_func *fn;
    ir_value operands[3];
    ir_op ops[MAX_ROWS];
    ir_type types[MAX_ROWS];
    uint32_t rows;
} sweep;

static ir_value cell_of(sweep *s, int32_t root, uint32_t row)
{
    ir_value indices[] = {ir_int(s->fn, IR_I64, row), ir_cast(s->fn, IR_I64, ir_tid(s->fn, 0))};
    return ir_element(s->fn, root, indices, 0);
}

static void add_row(sweep *s, ir_op op, ir_value result)
{
    static const ir_type bits_of[] = {
        [IR_BF16] = IR_U16, [IR_F16] = IR_U16, [IR_F32] = IR_U32, [IR_F64] = IR_U64};
    ir_type type = ir_type_of(s->fn, result);
    ir_value bits = ir_is_float(type) ? ir_bitcast(s->fn, bits_of[type], result) : result;
    ir_write(s->fn, IR_STORE, cell_of(s, RESULTS, s->rows), 0, ir_cast(s->fn, IR_U64, bits));
    s->ops[s->rows] = op;
    s->types[s->rows++] = type;
}

static void add_operations(sweep *s)
{
    const ir_value *x = s->operands;
    for (ir_op op = 0; op < IR_OP_COUNT; op++) {
        if (!ir_is_arithmetic(op) || !ir_op_accepts(op, s->type))
            continue;
        ir_value first = op == IR_SELECT ? ir_cast(s->fn, IR_BOOL, x[0]) : x[0];
        if (ir_operand_count(op) == 1)
            add_row(s, op, ir_unary(s->fn, op, first));
        else if (ir_operand_count(op) == 2)
            add_row(s, op, ir_binary(s->fn, op, first, x[1]));
        else
            add_row(s, op, ir_ternary(s->fn, op, first, x[1], x[2]));
    }
    for (ir_type to = IR_BOOL; to <= IR_F64; to++)
        add_row(s, IR_CAST, ir_cast(s->fn, to, x[0]));
}

static bool has_atomic(ir_op op, ir_type type)
{
    if (op == IR_ATOMIC_AND || op == IR_ATOMIC_OR || op == IR_ATOMIC_XOR)
        return !ir_is_float(type);
    return type != IR_BOOL || op == IR_ATOMIC_EXCHANGE || op == IR_ATOMIC_CAS;
}

/* Neighbouring threads change narrow cells of one word. Two rows: the result, and the cell. */
static void add_atomics(sweep *s)
{
    const ir_value *x = s->operands;
    for (ir_op op = IR_ATOMIC_ADD; op <= IR_ATOMIC_CAS; op++) {
        if (!has_atomic(op, s->type))
            continue;
        ir_value cell = cell_of(s, CELLS, op - IR_ATOMIC_ADD);
        ir_write(s->fn, IR_STORE, cell, 0, x[0]);
        add_row(s, op,
                op == IR_ATOMIC_CAS ? ir_compare_swap(s->fn, cell, 0, x[1], x[2])
                                    : ir_write(s->fn, op, cell, 0, x[1]));
        add_row(s, op, ir_load(s->fn, s->type, cell, 0));
    }
}

static void build(void *context)
{
    sweep *s = context;
    uint32_t size = (uint32_t)ir_type_size(s->type);
    s->fn = ir_new(&s->trial.memory, ir_type_name(s->type));
    s->fn->rank = 1;
    ir_add_root(s->fn, (ir_root){.name = "operands", .element_size = size, .ndim = 2});
    ir_add_root(s->fn, (ir_root){.name = "cells", .element_size = size, .ndim = 2});
    ir_add_root(s->fn, (ir_root){.name = "results", .element_size = sizeof(ir_bits), .ndim = 2});
    for (uint32_t i = 0; i < COUNT_OF(s->operands); i++)
        s->operands[i] = ir_load(s->fn, s->type, cell_of(s, OPERANDS, i), 0);
    add_operations(s);
    add_atomics(s);
}

static ir_bits operand(ir_type type, size_t which, size_t thread)
{
    const size_t picks[] = {thread / EDGES, thread, thread / EDGES + 5 * thread};
    size_t edge = picks[which] % EDGES;
    if (ir_is_float(type))
        return ir_from_double(type, FLOAT_EDGES[edge]);
    return ir_wrap(type == IR_BOOL ? IR_U8 : type, (uint64_t)INTEGER_EDGES[edge]);
}

static uint64_t ulps_apart(ir_type type, ir_bits a, ir_bits b)
{
    ir_bits sign = UINT64_C(1) << (8 * ir_type_size(type) - 1);
    ir_bits x = a & sign ? sign - (a ^ sign) : sign + a;
    ir_bits y = b & sign ? sign - (b ^ sign) : sign + b;
    return x > y ? x - y : y - x;
}

static bool is_subnormal_f32(ir_bits bits)
{
    return fabs(ir_to_double(IR_F32, bits)) < FLT_MIN;
}

static bool agree(ir_op op, ir_type type, ir_bits got, ir_bits wanted)
{
    if (got == wanted || !ir_is_float(type))
        return got == wanted;
    if (isnan(ir_to_double(type, got)) || isnan(ir_to_double(type, wanted)))
        return isnan(ir_to_double(type, got)) && isnan(ir_to_double(type, wanted));
    if (op == IR_MIN || op == IR_MAX || op == IR_ATOMIC_MIN || op == IR_ATOMIC_MAX)
        return ulps_apart(type, got, wanted) == 0; /* either zero */
    if (op == IR_ATOMIC_ADD && type == IR_F32)     /* the hardware flushes, as docs/cuda.md says */
        return is_subnormal_f32(got) && is_subnormal_f32(wanted);
    bool exact = !ir_is_arithmetic(op) || (ir_ops[op].traits & IR_OP_EXACT);
    return !exact && ulps_apart(type, got, wanted) <= MAX_ULPS;
}

static unsigned count_wrong_rows(const sweep *s, const ir_bits *got)
{
    const ir_bits *wanted = s->trial.arrays[RESULTS].view.data;
    unsigned wrong = 0;
    for (size_t row = 0; row < s->rows; row++, got += THREADS, wanted += THREADS) {
        size_t i = 0;
        while (i < THREADS && agree(s->ops[row], s->types[row], got[i], wanted[i]))
            i++;
        if (i == THREADS)
            continue;
        print_error("%s %s(%.17g, %.17g) -> %s: %#llx, not %#llx\n", ir_type_name(s->type),
                    ir_ops[s->ops[row]].name, ir_to_double(s->type, operand(s->type, 0, i)),
                    ir_to_double(s->type, operand(s->type, 1, i)), ir_type_name(s->types[row]),
                    (unsigned long long)got[i], (unsigned long long)wanted[i]);
        wrong++;
    }
    return wrong;
}

static unsigned run_sweep(sweep *s)
{
    char *data = s->trial.arrays[OPERANDS].view.data;
    ir_type stored = s->type == IR_BOOL ? IR_U8 : s->type;
    for (size_t i = 0; i < COUNT_OF(s->operands) * THREADS; i++)
        ir_write_scalar(stored, data + i * ir_type_size(stored),
                        operand(s->type, i / THREADS, i % THREADS));
    void *results[GPU_MAX_ARRAYS];
    assert_ok(gpu_run(&s->trial, results));
    assert_int_equal(gpu_interpret(&s->trial).site, 0);
    return count_wrong_rows(s, results[RESULTS]);
}

static void test_operations_match_the_interpreter(void **state)
{
    (void)state;
    unsigned wrong = 0;
    for (ir_type type = IR_BOOL; type <= IR_F64; type++) {
        sweep s = {.type = type};
        assert_ok(attempt(build, &s));
        gpu_case launch = {.dim = {THREADS}};
        for (int root = OPERANDS; root <= RESULTS; root++) {
            launch.shapes[root][0] = s.rows;
            launch.shapes[root][1] = THREADS;
        }
        gpu_trial_adopt(&s.trial, s.fn, &launch);
        if (gpu_device())
            wrong += run_sweep(&s);
        else
            gpu_compile(&s.trial, 90);
        gpu_trial_close(&s.trial);
    }
    assert_int_equal(wrong, 0);
    gpu_finish();
}

/* Rounding the f64 result again gives the correctly rounded f32 one. */
static void test_every_f32_root_and_reciprocal_is_correctly_rounded(void **state)
{
    (void)state;
    static const char source[] =
        "func differ(a: f32, b: f32) {\n"
        "    return i64(cast(a, u32) != cast(b, u32) and (a == a or b == b))\n"
        "}\n"
        "kernel every(wrong: i64[], one: f64) {\n"
        "    let high, low = tid()\n"
        "    let x = cast(u32(high) << 16 | u32(low), f32)\n"
        "    let wide = f64(x) * one\n"
        "    wrong[0] += differ(sqrt(x), f32(sqrt(wide)))\n"
        "    let ordinary = max(x, 1.2621775e-29)\n"
        "    wrong[0] += differ(sqrt(ordinary), f32(sqrt(f64(ordinary) * one)))\n"
        "    wrong[0] += differ(sqrt(abs(x) + 1), f32(sqrt(f64(abs(x) + 1) * one)))\n"
        "    wrong[1] += differ(1 / x, f32(1 / wide))\n"
        "    wrong[2] += differ(0.5 / sqrt(x), f32(0.5 / (f64(sqrt(x)) * one)))\n"
        "    wrong[3] += 1\n"
        "}";
    gpu_trial trial;
    gpu_trial_open(&trial, &(gpu_case){source, {1 << 16, 1 << 16}, {{4}}, .params = {1}});
    if (gpu_device()) {
        void *results[GPU_MAX_ARRAYS];
        memset(trial.arrays[0].view.data, 0, trial.arrays[0].bytes);
        assert_ok(gpu_run(&trial, results));
        const int64_t *wrong = results[0];
        if (wrong[0] || wrong[1] || wrong[2])
            fail_msg("wrong: %ld roots, %ld reciprocals, %ld of both", wrong[0], wrong[1],
                     wrong[2]);
        assert_int_equal(wrong[3], INT64_C(1) << 32);
    } else {
        gpu_compile(&trial, 90);
    }
    gpu_trial_close(&trial);
    gpu_finish();
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_operations_match_the_interpreter),
        cmocka_unit_test(test_every_f32_root_and_reciprocal_is_correctly_rounded),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
