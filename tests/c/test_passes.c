/* Each file in tests/passes/ is a kernel, with comments that say what its SSA must look like:
 *
 *   // stage: forward | recording | adjoint     (default: forward)
 *   // dim: 8 8                                 (default: 8; every extent is 16, every integer 4)
 *   // overlap                                  (all arrays share memory)
 *   // coincide                                 (and do so element for element)
 *   // expect 2: accumulate x.grad              (that text stands on so many lines)
 */
#include <glob.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "codegen/codegen.h"
#include "codegen/front/front.h"
#include "codegen/ir/print.h"
#include "tests/c/helpers/unit.h"

enum {
    LONGEST_FILE = 4096,
    MOST_INPUTS = 32,
    EXTENT = 16,
    INTEGER = 4
};

typedef struct {
    char source[LONGEST_FILE];
    arena memory;
    ir_facts facts[MOST_INPUTS];
    const ir_func *fn;
    text printed;
} subject;

static const codegen_options options = {
    .target = {.fuse = true, .checkpoint_bytes = 1024}, .max_unroll = 16, .check_bounds = true};

static void set_facts(subject *s, const ir_func *fn)
{
    assert_in_range(fn->roots.count, 0, MOST_INPUTS);
    bool overlap = strstr(s->source, "// overlap");
    for (uint32_t i = 0; i < fn->roots.count; i++) {
        const ir_root *root = &fn->roots.items[i];
        s->facts[i] = (ir_facts){.contiguous = true, .alias = i};
        s->facts[i].differentiated = ir_is_float(root->element->scalar);
        if (overlap && root->role <= IR_ROOT_GRADIENT)
            s->facts[i].alias = root->role == IR_ROOT_GRADIENT ? i - root->source : 0;
        s->facts[i].coincides = s->facts[i].alias != i && strstr(s->source, "// coincide");
    }
}

static const ir_func *chosen_stage(subject *s, const ir_func *prepared)
{
    const ir_func *fn = NULL;
    if (!strstr(s->source, "// stage: adjoint") && !strstr(s->source, "// stage: recording")) {
        assert_ok(codegen_forward(&s->memory, prepared, &fn));
        return fn;
    }
    derivative derived;
    set_facts(s, prepared);
    assert_ok(codegen_differentiate(&s->memory, prepared, s->facts, NULL, &options, &derived));
    fn = strstr(s->source, "// stage: adjoint") ? derived.stages[0] : derived.recording;
    assert_non_null(fn);
    return fn;
}

static uint32_t read_dim(const char *source, int32_t dim[AJ_MAX_DIMS])
{
    const char *line = strstr(source, "// dim:");
    const char *at = line ? line + strlen("// dim:") : " 8\n";
    uint32_t rank = 0;
    for (char *end = NULL; *at == ' ' && rank < AJ_MAX_DIMS; at = end)
        dim[rank++] = (int32_t)strtol(at, &end, 10);
    return rank;
}

static void specialise(subject *s, const ir_func *fn)
{
    ir_bits params[MOST_INPUTS];
    ir_array roots[MOST_INPUTS];
    for (int i = 0; i < MOST_INPUTS; i++) {
        params[i] = INTEGER;
        roots[i] = (ir_array){.shape = {EXTENT, EXTENT, EXTENT, EXTENT}};
    }
    ir_arguments arguments = {.dim = {1, 1, 1, 1}, .params = params, .roots = roots};
    uint32_t rank = read_dim(s->source, arguments.dim);

    const range_test *test = NULL;
    set_facts(s, fn);
    assert_ok(codegen_range_test(&s->memory, fn, &test));
    uint64_t proven = range_test_run(test, &arguments);
    assert_ok(codegen_specialise(&s->memory, fn, s->facts, rank, proven, &s->fn));
}

static void print(void *context)
{
    subject *s = context;
    s->printed.memory = &s->memory;
    ir_print(&s->printed, s->fn);
}

static void check_expectations(const subject *s)
{
    const char *printed = text_string(&s->printed);
    const char *line = strstr(s->source, "// expect ");
    assert_non_null(line);
    for (; line; line = strstr(line + 1, "// expect ")) {
        char *wanted = NULL;
        long expected = strtol(line + strlen("// expect "), &wanted, 10);
        wanted += strlen(": ");
        size_t length = strcspn(wanted, "\n");

        long found = 0;
        for (const char *at = printed; *at; at++)
            found += strncmp(at, wanted, length) == 0;
        if (found != expected)
            fail_msg("'%.*s' stands %ld times, not %ld, in\n%s", (int)length, wanted, found,
                     expected, printed);
    }
}

static void test_file(void **state)
{
    const char *path = *state;
    subject s = {0};
    FILE *file = fopen(path, "r");
    assert_non_null(file);
    size_t length = fread(s.source, 1, sizeof s.source - 1, file);
    assert_int_equal(fclose(file), 0);

    program *parsed = NULL;
    const ir_func *lowered = NULL;
    const ir_func *prepared = NULL;
    assert_ok(program_parse(path, s.source, length, &parsed));
    assert_ok(front_lower(&s.memory, parsed, program_kernel(parsed, 0), NULL, &lowered));
    assert_ok(codegen_prepare(&s.memory, lowered, &options, &prepared));
    specialise(&s, chosen_stage(&s, prepared));
    assert_ok(attempt(print, &s));
    check_expectations(&s);
    arena_free(&s.memory);
    program_free(parsed);
}

int main(void)
{
    glob_t files;
    if (glob("tests/passes/*.aj", 0, NULL, &files) != 0)
        return EXIT_FAILURE;
    struct CMUnitTest tests[files.gl_pathc];
    for (size_t i = 0; i < files.gl_pathc; i++)
        tests[i] = (struct CMUnitTest){files.gl_pathv[i], test_file, NULL, NULL, files.gl_pathv[i]};
    int failed = cmocka_run_group_tests(tests, NULL, NULL);
    globfree(&files);
    return failed;
}
