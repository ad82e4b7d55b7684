/* The set of address intervals, against a plain search. */
#include "support/intervals.h"
#include "tests/c/helpers/unit.h"

enum {
    NODES = 200,
    ROUNDS = 5000,
    ADDRESSES = 60
};

static uintptr_t draw(uintptr_t limit)
{
    static uint32_t state = 1;
    state = state * 1664525U + 1013904223U;
    return (state >> 8) % limit;
}

static bool count_it(interval *found, void *context)
{
    (void)found;
    ++*(int *)context;
    return false;
}

static void test_finds_what_a_plain_search_finds(void **state)
{
    (void)state;
    static interval nodes[NODES];
    static bool present[NODES];
    interval_set set = {0};
    for (int round = 0; round < ROUNDS; round++) {
        uintptr_t pick = draw(NODES);
        uintptr_t start = draw(ADDRESSES);
        if (present[pick]) {
            intervals_remove(&set, &nodes[pick]);
        } else {
            nodes[pick] = (interval){.low = start, .high = start + 1 + draw(4)};
            intervals_insert(&set, &nodes[pick]);
        }
        present[pick] = !present[pick];

        uintptr_t low = draw(ADDRESSES);
        uintptr_t high = low + 1 + draw(4);
        int overlapping = 0;
        int equal = 0;
        intervals_find(&set, low, high, count_it, &overlapping);
        intervals_find_equal(&set, low, high, count_it, &equal);
        for (int i = 0; i < NODES; i++) {
            overlapping -= present[i] && nodes[i].low < high && low < nodes[i].high;
            equal -= present[i] && nodes[i].low == low && nodes[i].high == high;
        }
        assert_int_equal(overlapping, 0);
        assert_int_equal(equal, 0);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(test_finds_what_a_plain_search_finds)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
