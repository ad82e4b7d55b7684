/* The CPU's allocator, and its choice of vector level. */
#include <stdlib.h>
#include <string.h>

#include "runtime/device/cpu/level.h"
#include "runtime/device/cpu/memory.h"
#include "tests/c/helpers/unit.h"

enum {
    MIDDLING = 300 << 10,
    LARGE = 3 << 20
};

static bool holds_only(const char *memory, size_t bytes, char value)
{
    return memory[0] == value && memcmp(memory, memory + 1, bytes - 1) == 0;
}

static char *allocated(size_t bytes, bool zeroed)
{
    void *memory = NULL;
    assert_ok(cpu_allocate(bytes, zeroed, &memory));
    assert_int_equal((uintptr_t)memory % CPU_ALIGNMENT, 0);
    return memory;
}

static void test_reused_memory_is_zeroed_when_asked(void **state)
{
    (void)state;
    const size_t sizes[] = {1,     1000,         MIDDLING, MIDDLING + 9, LARGE + 5000,
                            LARGE, LARGE + 9000, LARGE + 1};
    for (size_t i = 0; i < sizeof sizes / sizeof sizes[0]; i++) {
        char *memory = allocated(sizes[i], true);
        assert_true(holds_only(memory, sizes[i], 0));
        memset(memory, 1, sizes[i]);
        cpu_free(memory, sizes[i], false);
        cpu_free(allocated(sizes[i] / 2 + LARGE / 2, false), sizes[i] / 2 + LARGE / 2, false);
    }
}

static void test_a_freed_block_is_used_again(void **state)
{
    (void)state;
    const size_t bytes = (size_t)3 * LARGE;
    char *first = allocated(bytes, false);
    first[bytes - 1] = 1;
    cpu_free(first, bytes, false);
    char *second = allocated(bytes, false);
    assert_ptr_equal(first, second);
    assert_int_equal(second[bytes - 1], 1);
    cpu_free(second, bytes, false);
}

static void test_many_middling_blocks_are_kept_but_not_all(void **state)
{
    (void)state;
    enum {
        COUNT = 600,
        KEPT = 400
    };
    char *blocks[COUNT];
    for (int i = 0; i < COUNT; i++) {
        blocks[i] = allocated(MIDDLING, false);
        blocks[i][MIDDLING - 1] = 7;
    }
    for (int i = 0; i < COUNT; i++)
        cpu_free(blocks[i], MIDDLING, false);
    int reused = 0;
    for (int i = 0; i < COUNT; i++) {
        blocks[i] = allocated(MIDDLING, false);
        reused += blocks[i][MIDDLING - 1] == 7;
    }
    assert_in_range(reused, KEPT, COUNT - 1);
    for (int i = 0; i < COUNT; i++)
        cpu_free(blocks[i], MIDDLING, false);
}

static void test_too_much_is_an_error(void **state)
{
    (void)state;
    void *memory = state;
    assert_int_equal(cpu_allocate((size_t)1 << 60, true, &memory), AJ_ERR_MEMORY);
    assert_null(memory);
    assert_int_equal(cpu_allocate(SIZE_MAX, true, &memory), AJ_ERR_MEMORY);
}

static void test_large_copies_and_clears_keep_their_bounds(void **state)
{
    (void)state;
    char *a = allocated(LARGE, false);
    char *b = allocated(LARGE, true);
    memset(a, 1, LARGE);
    cpu_copy(b + 1, a, LARGE - 2);
    assert_true(b[0] == 0 && holds_only(b + 1, LARGE - 2, 1) && b[LARGE - 1] == 0);
    cpu_zero(a + 1, LARGE - 2);
    assert_true(a[0] == 1 && holds_only(a + 1, LARGE - 2, 0) && a[LARGE - 1] == 1);
    cpu_copy(a + 1, a, LARGE - 1);
    assert_true(a[1] == 1 && holds_only(a + 2, LARGE - 2, 0));
    cpu_free(a, LARGE, false);
    cpu_free(b, LARGE, false);
}

static void test_the_level_can_be_lowered(void **state)
{
    (void)state;
    uint32_t level = 0;
    unsetenv("ADJIT_CPU_LEVEL");
    assert_ok(cpu_choose_level(&level));
    assert_int_equal(level, cpu_level_count() - 1);
    setenv("ADJIT_CPU_LEVEL", cpu_levels[0].name, 1);
    assert_ok(cpu_choose_level(&level));
    assert_int_equal(level, 0);
    setenv("ADJIT_CPU_LEVEL", "mmx", 1);
    assert_int_equal(cpu_choose_level(&level), AJ_ERR_ARGUMENT);
    assert_non_null(strstr(aj_last_error(), cpu_levels[0].name));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_reused_memory_is_zeroed_when_asked),
        cmocka_unit_test(test_a_freed_block_is_used_again),
        cmocka_unit_test(test_many_middling_blocks_are_kept_but_not_all),
        cmocka_unit_test(test_too_much_is_an_error),
        cmocka_unit_test(test_large_copies_and_clears_keep_their_bounds),
        cmocka_unit_test(test_the_level_can_be_lowered),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
