/* The math functions against the C library's in long double. tests/python/test_accuracy.py measures
 * them more thoroughly; this needs no Python, and so also runs under an emulator. */
#include <elf.h>
#include <float.h>
#include <math.h>
#include <stdio.h>

#include "runtime/device/cpu/cpu.h"
#include "runtime/device/cpu/toolchain_find.h"
#include "runtime/device/prebuilt.h"
#include "runtime/kernel/specialise.h"
#include "support/memory.h"
#include "support/text.h"
#include "tests/c/helpers/api.h"

enum {
    CASES = 2000,
    ALLOWED_ULPS = 4,
    NEWTON_STEPS = 3
};

static long double clamped(long double x)
{
    return isnan(x) ? x : fminl(fmaxl(x, -1), 1);
}

static long double asin_of(long double x)
{
    return asinl(clamped(x));
}

static long double acos_of(long double x)
{
    return acosl(clamped(x));
}

static const struct {
    const char *call;
    long double (*unary)(long double);
    long double (*binary)(long double, long double);
    long double (*inverse_of)(long double);
} functions[] = {
    {"sqrt(a)", .unary = sqrtl},       {"cbrt(a)", .unary = cbrtl},
    {"exp(a)", .unary = expl},         {"log(a)", .unary = logl},
    {"log2(a)", .unary = log2l},       {"log10(a)", .unary = log10l},
    {"sin(a)", .unary = sinl},         {"cos(a)", .unary = cosl},
    {"tan(a)", .unary = tanl},         {"asin(a)", .unary = asin_of},
    {"acos(a)", .unary = acos_of},     {"atan(a)", .unary = atanl},
    {"sinh(a)", .unary = sinhl},       {"cosh(a)", .unary = coshl},
    {"tanh(a)", .unary = tanhl},       {"erf(a)", .unary = erfl},
    {"erfc(a)", .unary = erfcl},       {"pow(a, b)", .binary = powl},
    {"atan2(a, b)", .binary = atan2l}, {"a % b", .binary = fmodl},
    {"erfinv(a)", .inverse_of = erfl}, {"erfcinv(a)", .inverse_of = erfcl},
};

static const double special[] = {0,      -0.0,    1,        -1,       2,       0.5,
                                 -3,     FLT_MIN, FLT_MAX,  DBL_MIN,  DBL_MAX, 1e-42,
                                 1e-320, NAN,     INFINITY, -INFINITY};

typedef struct {
    ir_type type;
    int digits;
    int least_exponent;
    int most_exponent;
} width;

static const width widths[] = {{IR_F32, FLT_MANT_DIG, FLT_MIN_EXP, FLT_MAX_EXP},
                               {IR_F64, DBL_MANT_DIG, DBL_MIN_EXP, DBL_MAX_EXP}};

/* Each pair of special values, then three near 1 in size for each one of any size. */
static double argument(const width *of, uint32_t index, uint32_t operand)
{
    const uint32_t count = LENGTH(special);
    if (index < count * count)
        return special[operand ? index / count : index % count];
    double spread = fmod(index * (operand ? M_SQRT2 : M_LN2), 1);
    double fraction = 2 * fmod(index * (operand ? M_PI : M_E), 1) - 1;
    double reach = index % 4 ? 7 : of->most_exponent;
    return ldexp(fraction, (int)((2 * spread - 1) * reach));
}

/* Newton's method needs a start, and whatever that is, moves away from a wrong result. */
static long double solve(long double (*forward)(long double), long double wanted, long double x)
{
    long double low = forward(-INFINITY);
    long double high = forward(INFINITY);
    if (wanted == low || wanted == high)
        return wanted == low ? -INFINITY : INFINITY;
    if (!(wanted > fminl(low, high) && wanted < fmaxl(low, high)))
        return NAN;
    x = isfinite(x) ? x : 0;
    for (int step = 0; step < NEWTON_STEPS && forward(x) != wanted; step++)
        x -= (forward(x) - wanted) / copysignl(M_2_SQRTPIl * expl(-x * x), high - low);
    return x;
}

static long double exact_result(size_t row, long double a, long double b, long double got)
{
    if (functions[row].unary)
        return functions[row].unary(a);
    if (functions[row].binary)
        return functions[row].binary(a, b);
    return solve(functions[row].inverse_of, a, got);
}

static long double ulps_between(const width *of, long double got, long double exact)
{
    long double rounded = ir_to_double(of->type, ir_from_double(of->type, (double)exact));
    if (!isfinite(rounded) || !isfinite(got))
        return got == rounded || (isnan(got) && isnan(rounded)) ? 0 : INFINITY;
    int exponent = exact == 0 ? of->least_exponent : ilogbl(exact) + 1;
    exponent = exponent > of->least_exponent ? exponent : of->least_exponent;
    return fabsl(got - exact) / ldexpl(1, exponent - of->digits);
}

static aj_module *module_for(const width *of)
{
    arena memory = {0};
    text source = {.memory = &memory};
    const char *scalar = ir_type_name(of->type);
    text_printf(&source, "kernel math(given: %s[,], out: %s[,]) {\n", scalar, scalar);
    text_puts(&source, "let i = tid(); let a = given[0, i]; let b = given[1, i]\n");
    for (size_t row = 0; row < LENGTH(functions); row++)
        text_printf(&source, "out[%zu, i] = %s\n", row, functions[row].call);
    text_puts(&source, "}");
    aj_module *module = NULL;
    assert_ok(aj_module_create("math.aj", text_string(&source), &module));
    arena_free(&memory);
    return module;
}

static aj_array *table_of(const width *of, int64_t rows)
{
    aj_array *table = NULL;
    assert_ok(aj_array_create(aj_device_at(0), ir_type_name(of->type), 2, (int64_t[]){rows, CASES},
                              0, &table));
    return hold(table);
}

static void *cell(const aj_array *table, size_t row, uint32_t index)
{
    aj_array_info info = info_of(table);
    return (char *)info.data + (row * CASES + index) * info.element_size;
}

static double value_at(const width *of, const aj_array *table, size_t row, uint32_t index)
{
    return ir_to_double(of->type, ir_read_scalar(of->type, cell(table, row, index)));
}

static void check_width(const width *of, bool in_lanes)
{
    aj_module *module = module_for(of);
    aj_array *given = table_of(of, 2);
    aj_array *out = table_of(of, LENGTH(functions));
    for (uint32_t i = 0; i < 2 * CASES; i++)
        ir_write_scalar(of->type, cell(given, i % 2, i / 2),
                        ir_from_double(of->type, argument(of, i / 2, i % 2)));
    assert_ok(aj_module_set_option(module, "simd", in_lanes));
    assert_ok(launch_1d(module, "math", CASES, ARGS(A(given), A(out))));

    long double worst = 0;
    for (size_t row = 0; row < LENGTH(functions); row++) {
        for (uint32_t i = 0; i < CASES; i++) {
            double a = value_at(of, given, 0, i);
            double b = value_at(of, given, 1, i);
            double got = value_at(of, out, row, i);
            long double exact = exact_result(row, a, b, got);
            long double error = ulps_between(of, got, exact);
            if (!(error <= ALLOWED_ULPS))
                fail_msg("%s in %s, of %a and %a, gave %.17g and not %.20Lg", functions[row].call,
                         ir_type_name(of->type), a, b, got, exact);
            worst = fmaxl(worst, error);
        }
    }
    print_message("%s on %s: at most %.2Lf ulp\n", ir_type_name(of->type),
                  cpu_level_of(aj_device_at(0))->name, worst);
    release_all();
    aj_module_release(module);
}

static void test_in_lanes(void **state)
{
    (void)state;
    for (size_t i = 0; i < LENGTH(widths); i++)
        check_width(&widths[i], true);
}

static void test_one_at_a_time(void **state)
{
    (void)state;
    for (size_t i = 0; i < LENGTH(widths); i++)
        check_width(&widths[i], false);
}

static void compile_for_aarch64(const width *of)
{
    const cpu_level *neon = cpu_level_named("neon");
    const ir_facts facts[] = {{.contiguous = true}, {.contiguous = true, .alias = 1}};
    codegen_options options = {.target = cpu_target_of(neon)};
    aj_module *module = module_for(of);
    typed_kernel *lowered = NULL;
    const ir_func *fn = NULL;
    arena memory = {0};
    prebuilt binary = {0};
    assert_ok(typed_kernel_get(&module->kernels[0], NULL, &lowered));
    assert_ok(codegen_prepare(&memory, lowered->lowered, &options, &fn));
    assert_ok(codegen_forward(&memory, fn, &fn));
    assert_ok(codegen_specialise(&memory, fn, facts, 1, 0, &fn));
    assert_ok(cpu_precompile(&memory, neon, fn, &(build_options){0}, 0, &binary));
    assert_int_equal(((const Elf64_Ehdr *)binary.image.data)->e_machine, EM_AARCH64);
    mem_free(binary.image.data);
    arena_free(&memory);
    aj_module_release(module);
}

static void test_they_compile_and_link_for_aarch64(void **state)
{
    (void)state;
    tool linker;
    if (!cpu_level_is_native(cpu_level_named("neon")) && !find_tool("ld.lld", &linker)) {
        print_message("Linking for AArch64 needs lld.\n");
        skip();
    }
    for (size_t i = 0; i < LENGTH(widths); i++)
        compile_for_aarch64(&widths[i]);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(test_in_lanes),
                                       cmocka_unit_test(test_one_at_a_time),
                                       cmocka_unit_test(test_they_compile_and_link_for_aarch64)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
