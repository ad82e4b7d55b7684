/* What generated source takes from the .inc files, and how it spells names and constants. */
#include <math.h>
#include <string.h>

#include "codegen/emit/common.h"
#include "codegen/emit/prelude.h"
#include "tests/c/helpers/unit.h"

static const char *prelude_of(arena *memory, const char *code)
{
    text out = {.memory = memory};
    prelude_append(&out, "cpu/", code);
    return text_string(&out);
}

static void test_sections_come_once_and_after_their_needs(void **state)
{
    (void)state;
    arena memory = {0};
    const char *prelude = prelude_of(&memory, "aj_round_f64(aj_trunc_f64(aj_round_f64(x)))");
    const char *needed = strstr(prelude, "vf64 aj_trunc_f64(");
    assert_non_null(needed);
    assert_non_null(strstr(needed, "vf64 aj_round_f64("));
    assert_null(strstr(needed + 1, "vf64 aj_trunc_f64("));
    assert_null(strstr(prelude, "aj_round_f32"));
    assert_null(strchr(prelude, '$'));
    arena_free(&memory);
}

static void test_only_whole_names_in_code_count(void **state)
{
    (void)state;
    arena memory = {0};
    const char *code = "/* aj_sqrt_f32 */ \"\\\" aj_sqrt_f32\" my_aj_sqrt_f32 // aj_sqrt_f32";
    assert_string_equal(prelude_of(&memory, code), "\n");
    arena_free(&memory);
}

static void test_names_constants_and_strings_are_safe(void **state)
{
    (void)state;
    arena memory = {0};
    assert_string_equal(c_safe_name(&memory, "_2p.caf\xc3\xa9*/x1", "v"), "p_caf_x1");
    assert_string_equal(c_safe_name(&memory, "\xc3\xa9", "v"), "v");
    assert_string_equal(c_constant(&memory, IR_I64, (ir_bits)INT64_MIN),
                        "((i64)0x8000000000000000u)");
    assert_string_equal(c_constant(&memory, IR_F32, ir_from_double(IR_F32, -INFINITY)),
                        "aj_f32_from_bits(0xff800000u)");
    assert_string_equal(c_string(&memory, "a\"?\n\xff"), "\"a\\042\\077\\n\\377\"");
    arena_free(&memory);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_sections_come_once_and_after_their_needs),
        cmocka_unit_test(test_only_whole_names_in_code_count),
        cmocka_unit_test(test_names_constants_and_strings_are_safe),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
