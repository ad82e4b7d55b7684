/* The cache gives the right bytes or builds them again, whatever has happened to its folder. */
#include <fcntl.h>
#include <inttypes.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/mount.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include "cache/cache.h"
#include "support/memory.h"
#include "support/system.h"
#include "tests/c/helpers/sandbox.h"

#define ENTRIES "cache/????????????????????????????????.adjit"

enum {
    SMALL = 40,
    ENTRY_ROOM = 256,
    LARGE = 300 << 10, /* three fit in a mebibyte */
    RIVALS = 16,
    SLOW_BUILD_MICROSECONDS = 200000,
    NOBODY = 65534
};

/* Entry `id` has `size` bytes that depend on both. */
typedef struct {
    uint64_t id;
    size_t size;
    useconds_t delay;
} recipe;

static atomic_int *builds; /* shared with child processes */

static cache_key key_of(uint64_t id)
{
    return (cache_key){.high = ~id, .low = id};
}

static const char *path_of(uint64_t id)
{
    static char path[PATH_MAX];
    (void)snprintf(path, sizeof path, "cache/%016" PRIx64 "%016" PRIx64 ".adjit", ~id, id);
    return path;
}

static aj_status build(void *context, blob *out)
{
    const recipe *wanted = context;
    ++*builds;
    usleep(wanted->delay);
    *out = (blob){mem_alloc(wanted->size), wanted->size};
    for (size_t i = 0; i < out->size; i++)
        ((uint8_t *)out->data)[i] = (uint8_t)(i + wanted->id);
    return AJ_OK;
}

static bool gets_right_bytes(recipe wanted)
{
    blob found;
    if (cache_get(key_of(wanted.id), "entry", build, &wanted, &found) != AJ_OK)
        return false;
    bool right = found.size == wanted.size;
    for (size_t i = 0; right && i < found.size; i++)
        right = ((uint8_t *)found.data)[i] == (uint8_t)(i + wanted.id);
    mem_free(found.data);
    return right;
}

static bool is_hit(uint64_t id, size_t size)
{
    int before = *builds;
    assert_true(gets_right_bytes((recipe){.id = id, .size = size}));
    return *builds == before;
}

static void assert_missed_and_replaced(uint64_t id)
{
    assert_false(is_hit(id, SMALL));
    assert_true(is_hit(id, SMALL));
}

static size_t read_entry(uint64_t id, uint8_t *bytes, size_t room)
{
    int file = open(path_of(id), O_RDONLY | O_CLOEXEC);
    ssize_t size = read(file, bytes, room);
    assert_in_range(size, SMALL, room - 1);
    close(file);
    return (size_t)size;
}

static void test_a_second_request_is_a_hit(void **state)
{
    (void)state;
    assert_missed_and_replaced(1);
    assert_missed_and_replaced(2);
    assert_int_equal(count_compiled(), 2);
    assert_int_equal(count_loaded(), 2);
    assert_int_equal(count_warnings(), 0);
}

static void test_keys_tell_where_parts_end(void **state)
{
    (void)state;
    cache_key left = cache_key_of((const char *[]){"ab", "c"}, 2);
    cache_key same = cache_key_of((const char *[]){"ab", "c"}, 2);
    cache_key right = cache_key_of((const char *[]){"a", "bc"}, 2);
    assert_memory_equal(&left, &same, sizeof left);
    assert_memory_not_equal(&left, &right, sizeof left);
}

static aj_status fail_to_build(void *context, blob *out)
{
    (void)context;
    (void)out;
    set_error(NULL, "it would not build");
    return AJ_ERR_COMPILER;
}

static void test_a_failed_build_is_not_kept(void **state)
{
    (void)state;
    blob found;
    assert_int_equal(cache_get(key_of(1), "entry", fail_to_build, NULL, &found), AJ_ERR_COMPILER);
    assert_string_equal(aj_last_error(), "it would not build");
    assert_null(found.data);
    assert_missed_and_replaced(1);
}

static void test_each_flip_and_each_length_is_a_miss(void **state)
{
    (void)state;
    uint8_t bytes[ENTRY_ROOM] = {0};
    assert_missed_and_replaced(1);
    size_t size = read_entry(1, bytes, sizeof bytes);
    for (size_t i = 0; i < size; i++) {
        bytes[i] ^= 1U << (i % 8);
        write_file(path_of(1), bytes, size);
        assert_missed_and_replaced(1);
        bytes[i] ^= 1U << (i % 8);
    }
    for (size_t length = 0; length <= size + 1; length++) {
        write_file(path_of(1), bytes, length);
        assert_int_equal(is_hit(1, SMALL), length == size);
        assert_true(is_hit(1, SMALL));
    }
    assert_int_equal(count_warnings(), 0);
}

static void test_a_foreign_entry_is_a_miss(void **state)
{
    (void)state;
    uint8_t bytes[ENTRY_ROOM];
    assert_missed_and_replaced(1);
    write_file(path_of(2), bytes, read_entry(1, bytes, sizeof bytes));
    assert_missed_and_replaced(2);

    assert_int_equal(mkfifo(path_of(3), S_IRWXU), 0);
    assert_missed_and_replaced(3);
    assert_int_equal(mkdir(path_of(4), S_IRWXU), 0);
    assert_missed_and_replaced(4);

    assert_int_equal(rename(path_of(1), "elsewhere"), 0);
    assert_int_equal(symlink("../elsewhere", path_of(1)), 0);
    assert_missed_and_replaced(1);
    assert_int_equal(chmod(path_of(1), S_IRUSR | S_IWOTH), 0);
    assert_missed_and_replaced(1);
}

static bool gets_slow_entry(void)
{
    return gets_right_bytes((recipe){1, SMALL, SLOW_BUILD_MICROSECONDS});
}

static void rival_process(void)
{
    assert_true(gets_slow_entry());
}

static void test_sixteen_cold_processes_build_once(void **state)
{
    (void)state;
    int before = *builds;
    pid_t children[RIVALS];
    for (int i = 0; i < RIVALS; i++)
        children[i] = start_child(rival_process);
    for (int i = 0; i < RIVALS; i++)
        assert_child_passes(children[i]);
    assert_int_equal(*builds - before, 1);
}

static void *rival_thread(void *right)
{
    *(bool *)right = gets_slow_entry();
    return NULL;
}

static void test_sixteen_cold_threads_build_once(void **state)
{
    (void)state;
    pthread_t threads[RIVALS];
    bool right[RIVALS];
    for (int i = 0; i < RIVALS; i++)
        assert_int_equal(pthread_create(&threads[i], NULL, rival_thread, &right[i]), 0);
    for (int i = 0; i < RIVALS; i++) {
        pthread_join(threads[i], NULL);
        assert_true(right[i]);
    }
    assert_int_equal(count_compiled(), 1);
    assert_int_equal(count_loaded(), RIVALS - 1);
}

static void build_for_a_long_time(void)
{
    (void)gets_right_bytes((recipe){1, SMALL, UINT32_MAX});
}

static bool ledger_is_locked(void)
{
    struct flock range = {.l_type = F_WRLCK, .l_whence = SEEK_SET};
    int ledger = open("cache/ledger.adjit", O_RDWR | O_CLOEXEC);
    assert_int_equal(fcntl(ledger, F_OFD_GETLK, &range), 0);
    close(ledger);
    return range.l_type != F_UNLCK;
}

static void test_a_lock_dies_with_its_owner(void **state)
{
    (void)state;
    int before = *builds;
    pid_t owner = start_child(build_for_a_long_time);
    for (double start = system_seconds(); *builds == before;)
        system_pause(start);
    bool was_locked = ledger_is_locked();
    kill_child(owner);
    assert_true(was_locked);
    assert_false(ledger_is_locked());
    assert_missed_and_replaced(1);
}

static void store_without_end(void)
{
    for (uint64_t id = 0;; id++)
        assert_true(gets_right_bytes((recipe){.id = id % RIVALS, .size = LARGE}));
}

static void test_a_kill_at_any_moment_does_no_harm(void **state)
{
    (void)state;
    setenv("ADJIT_CACHE_MIB", "1", 1); /* so that kills also land in evictions */
    for (useconds_t delay = 0; delay < 12000; delay += 293) {
        pid_t writer = start_child(store_without_end);
        usleep(delay);
        kill_child(writer);
        for (uint64_t id = 0; id < 4; id++) {
            (void)is_hit(id, LARGE);
            assert_true(is_hit(id, LARGE));
        }
    }
    assert_int_equal(count_warnings(), 0);
}

static void set_last_use(uint64_t id, time_t seconds)
{
    struct timespec times[2] = {{.tv_sec = seconds}, {.tv_sec = seconds}};
    assert_int_equal(utimensat(AT_FDCWD, path_of(id), times, 0), 0);
}

static void test_the_cap_evicts_the_least_recently_used_and_only_ours(void **state)
{
    (void)state;
    setenv("ADJIT_CACHE_MIB", "1", 1);
    for (uint64_t id = 1; id <= 3; id++) {
        assert_false(is_hit(id, LARGE));
        set_last_use(id, (time_t)id);
    }
    write_file("cache/notes.txt", "mine", 4);
    assert_int_equal(utimensat(AT_FDCWD, "cache/notes.txt", (struct timespec[2]){{0}}, 0), 0);
    assert_int_equal(count_files(ENTRIES), 3);

    assert_true(is_hit(1, LARGE));
    assert_false(is_hit(4, LARGE));
    assert_false(file_exists(path_of(2)));
    assert_true(file_exists(path_of(1)));
    assert_true(file_exists(path_of(4)));
    assert_true(file_exists("cache/notes.txt"));
}

static void test_the_cap_holds_when_the_ledger_is_damaged(void **state)
{
    (void)state;
    setenv("ADJIT_CACHE_MIB", "1", 1);
    for (uint64_t id = 0; id < 8; id++) {
        assert_false(is_hit(id, LARGE));
        assert_in_range(count_files(ENTRIES), 1, 3);
        write_file("cache/ledger.adjit", (uint64_t[]){0, 0}, id % 2 * 16);
    }
}

static mode_t mode_of(const char *path)
{
    struct stat status;
    assert_int_equal(stat(path, &status), 0);
    return status.st_mode & ACCESSPERMS;
}

static void test_the_folder_is_the_owners_alone(void **state)
{
    (void)state;
    umask(0);
    assert_missed_and_replaced(1);
    assert_int_equal(mode_of("cache"), S_IRWXU);
    assert_int_equal(mode_of(path_of(1)), S_IRUSR | S_IWUSR);
}

static void test_settings_choose_the_folder(void **state)
{
    (void)state;
    set_path("ADJIT_CACHE_DIR", "a b/\"c\"/");
    assert_missed_and_replaced(1);
    assert_true(file_exists("a b/\"c\"/ledger.adjit"));

    setenv("ADJIT_CACHE_DIR", "", 1);
    set_path("XDG_CACHE_HOME", "xdg");
    assert_missed_and_replaced(1);
    assert_true(file_exists("xdg/adjit/ledger.adjit"));

    setenv("XDG_CACHE_HOME", "relative paths do not count", 1);
    set_path("HOME", ".");
    assert_missed_and_replaced(1);
    assert_true(file_exists(".cache/adjit/ledger.adjit"));
}

/* A process warns only once, so each use of this needs a child. */
static void assert_works_with_one_warning(const char *reason)
{
    assert_false(is_hit(1, LARGE));
    assert_false(is_hit(1, LARGE));
    assert_false(is_hit(2, LARGE));
    assert_int_equal(count_warnings(), 1);
    assert_contains(last_warning(), reason);
    assert_contains(last_warning(), "ADJIT_CACHE_DIR");
}

static void use_an_open_folder(void)
{
    assert_false(is_hit(1, LARGE));
    assert_int_equal(chmod("cache", S_IRWXU | S_IRWXG), 0);
    assert_works_with_one_warning("other users can write");
    assert_int_equal(count_files(ENTRIES), 1);
}

static void test_a_folder_that_others_can_write_is_not_trusted(void **state)
{
    (void)state;
    assert_child_passes(start_child(use_an_open_folder));
}

static void use_anothers_folder(void)
{
    assert_works_with_one_warning("another user");
}

static void test_another_users_folder_is_not_trusted(void **state)
{
    (void)state;
    assert_false(is_hit(1, LARGE));
    if (geteuid() != 0 || chown("cache", NOBODY, NOBODY))
        skip();
    assert_child_passes(start_child(use_anothers_folder));
}

static void use_a_missing_home(void)
{
    unsetenv("ADJIT_CACHE_DIR");
    unsetenv("XDG_CACHE_HOME");
    set_path("HOME", "gone");
    assert_works_with_one_warning("No such file");
    assert_false(file_exists("gone"));
}

static void use_no_home(void)
{
    clearenv();
    setenv("CMOCKA_TEST_ABORT", "1", 1);
    assert_works_with_one_warning("HOME is not set");
}

static void use_a_file_as_the_folder(void)
{
    write_file("cache", "", 0);
    assert_works_with_one_warning("Not a directory");
}

static void test_no_folder_leaves_a_working_program(void **state)
{
    (void)state;
    assert_child_passes(start_child(use_a_missing_home));
    assert_child_passes(start_child(use_no_home));
    assert_child_passes(start_child(use_a_file_as_the_folder));
}

static void use_a_file_size_limit(void)
{
    assert_int_equal(setrlimit(RLIMIT_FSIZE, &(struct rlimit){LARGE / 2, LARGE / 2}), 0);
    assert_works_with_one_warning("too large");
}

static void test_a_file_size_limit_leaves_a_working_program(void **state)
{
    (void)state;
    assert_child_passes(start_child(use_a_file_size_limit));
}

static void use_a_full_disk(void)
{
    set_path("ADJIT_CACHE_DIR", "disk/cache");
    assert_works_with_one_warning("No space");
    assert_int_equal(count_files("disk/cache/*"), 1); /* the ledger, and no fragment */
}

static void test_a_full_disk_leaves_a_working_program(void **state)
{
    (void)state;
    assert_passes_on_disk(use_a_full_disk, 0, "size=64k");
}

static void use_a_read_only_home(void)
{
    unsetenv("ADJIT_CACHE_DIR");
    unsetenv("XDG_CACHE_HOME");
    set_path("HOME", "disk");
    assert_missed_and_replaced(3);
    assert_int_equal(mount("none", "disk", NULL, MS_REMOUNT | MS_RDONLY, NULL), 0);
    assert_true(is_hit(3, SMALL));
    assert_works_with_one_warning("Read-only");
}

static void test_a_read_only_home_still_gives_its_entries(void **state)
{
    (void)state;
    assert_passes_on_disk(use_a_read_only_home, 0, "size=4m");
}

int main(void)
{
    builds = mmap(NULL, sizeof *builds, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    const struct CMUnitTest tests[] = {
        sandbox_test(test_a_second_request_is_a_hit),
        sandbox_test(test_keys_tell_where_parts_end),
        sandbox_test(test_a_failed_build_is_not_kept),
        sandbox_test(test_each_flip_and_each_length_is_a_miss),
        sandbox_test(test_a_foreign_entry_is_a_miss),
        sandbox_test(test_sixteen_cold_processes_build_once),
        sandbox_test(test_sixteen_cold_threads_build_once),
        sandbox_test(test_a_lock_dies_with_its_owner),
        sandbox_test(test_a_kill_at_any_moment_does_no_harm),
        sandbox_test(test_the_cap_evicts_the_least_recently_used_and_only_ours),
        sandbox_test(test_the_cap_holds_when_the_ledger_is_damaged),
        sandbox_test(test_the_folder_is_the_owners_alone),
        sandbox_test(test_settings_choose_the_folder),
        sandbox_test(test_a_folder_that_others_can_write_is_not_trusted),
        sandbox_test(test_another_users_folder_is_not_trusted),
        sandbox_test(test_no_folder_leaves_a_working_program),
        sandbox_test(test_a_file_size_limit_leaves_a_working_program),
        sandbox_test(test_a_full_disk_leaves_a_working_program),
        sandbox_test(test_a_read_only_home_still_gives_its_entries),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
