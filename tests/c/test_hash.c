/* The hash, against values from xxHash 0.8.1 at the edges of each range of sizes. */
#include "support/hash.h"
#include "tests/c/helpers/unit.h"

static void test_values_are_those_of_xxh3(void **state)
{
    (void)state;
    static const struct {
        size_t size;
        hash128 hash;
    } cases[] = {
        {0, {0x99aa06d3014798d8, 0x6001c324468d497f}},
        {1, {0xe1325e21416bcdb2, 0x929e358d27ae3ee2}},
        {3, {0x93f8b30ad187a733, 0x288e0caf6fcf5207}},
        {4, {0xace1bc25973f950d, 0xb4d58550d10adb4d}},
        {8, {0x915691a3e7b090de, 0x890e6e5c0278f3e2}},
        {9, {0x5296980272ee7bfe, 0x22bf479aa6540e2b}},
        {16, {0x5fe26413d23b5677, 0x20f61934dbeb4400}},
        {17, {0x68a8ff976cb249ff, 0x5cba75a0c16048f8}},
        {128, {0xb379b2741dd177dd, 0x33c8613947e58a59}},
        {129, {0xebac6cc02793813c, 0x45ed89d45227fe7b}},
        {240, {0x49243e80be5e6f63, 0xdb4d3e6693d821b7}},
        {241, {0x2312c704d2c080aa, 0xe1a17efba4d9739e}},
        {1024, {0x2ee9b91cc7dcd304, 0xa44800163ce90a4d}},
        {1025, {0xeba18bea25c7212f, 0xc5c8577ae8279445}},
        {4000, {0x43a15e19a0bf869e, 0xe8ef618f87a0e9c0}},
    };
    uint8_t bytes[4000];
    for (size_t i = 0; i < sizeof bytes; i++)
        bytes[i] = (uint8_t)((i * i * 7 + i * 131 + 5) % 251);
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        hash128 found = hash_of(bytes, cases[i].size);
        assert_int_equal(found.high, cases[i].hash.high);
        assert_int_equal(found.low, cases[i].hash.low);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(test_values_are_those_of_xxh3)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
