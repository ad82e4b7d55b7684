/* For tests of kernel IR: runs statements in the interpreter and compares what they print.
 *
 * The statements see these run-time values:
 *   n = 3, s = 0.5, x = f32[6] of 0 to 5, m = i32[3, 4] of 0 to 11, v = vec3[2] of 0 to 5 */
#pragma once

#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "codegen/codegen.h"
#include "codegen/front/front.h"
#include "codegen/ir/interpret.h"
#include "codegen/ir/verify.h"
#include "tests/c/helpers/unit.h"

enum {
    TEXT_BYTES = 1 << 14,
    ROWS = 3,
    COLUMNS = 4,
    FLOATS = 6
};

typedef struct {
    arena memory;
    program *parsed;
    const ir_func *fn;
    char printed[TEXT_BYTES];
    ir_fault fault;
} language_run;

static inline void verify_function(void *fn)
{
    ir_verify(fn, "lowering");
}

static inline aj_status lower_source(language_run *run, const char *source)
{
    TRY(program_parse("test.aj", source, strlen(source), &run->parsed));
    TRY(front_lower(&run->memory, run->parsed, program_kernel(run->parsed, 0), NULL, &run->fn));
    return attempt(verify_function, (void *)run->fn);
}

static inline aj_status lower_statements(language_run *run, const char *declarations,
                                         const char *statements)
{
    char source[TEXT_BYTES];
    (void)snprintf(source, sizeof source,
                   "kernel k(x: f32[], m: i32[,], v: vec3[], n: i32, s: f32) {\n%s\n}\n%s",
                   statements, declarations);
    return lower_source(run, source);
}

static inline void finish_run(language_run *run)
{
    arena_free(&run->memory);
    program_free(run->parsed);
}

static inline void interpret_and_capture(language_run *run)
{
    float x[FLOATS];
    float v[FLOATS];
    int32_t m[ROWS * COLUMNS];
    for (int i = 0; i < ROWS * COLUMNS; i++) {
        m[i] = i;
        x[i % FLOATS] = v[i % FLOATS] = (float)(i % FLOATS);
    }
    ir_array roots[] = {{x, {FLOATS}, {sizeof *x}},
                        {m, {ROWS, COLUMNS}, {COLUMNS * sizeof *m, sizeof *m}},
                        {v, {2}, {3 * sizeof *v}}};
    ir_bits params[] = {3, ir_from_double(IR_F32, 0.5)};

    FILE *capture = tmpfile();
    assert_non_null(capture);
    (void)fflush(stdout);
    int saved = dup(STDOUT_FILENO);
    dup2(fileno(capture), STDOUT_FILENO);
    aj_status status =
        ir_interpret(run->fn, &(ir_arguments){{1, 1, 1, 1}, params, roots}, &run->fault);
    (void)fflush(stdout);
    dup2(saved, STDOUT_FILENO);
    close(saved);
    assert_int_equal(fseek(capture, 0, SEEK_SET), 0);
    size_t length = fread(run->printed, 1, sizeof run->printed - 1, capture);
    (void)fclose(capture);
    run->printed[length && run->printed[length - 1] == '\n' ? length - 1 : length] = '\0';
    assert_ok(status);
}

static inline void expect_printed(language_run *run, const char *statements, const char *expected)
{
    interpret_and_capture(run);
    if (run->fault.site || strcmp(run->printed, expected) != 0)
        fail_msg("%s\nprints%s:\n%s\nnot:\n%s", statements, run->fault.site ? ", and faults" : "",
                 run->printed, expected);
}

/* Checks the function as it is lowered, and again once it is optimised. */
static inline void prints_with(const char *declarations, const char *statements,
                               const char *expected)
{
    language_run run = {0};
    assert_ok(lower_statements(&run, declarations, statements));
    expect_printed(&run, statements, expected);

    const codegen_options options = {.max_unroll = 16, .check_bounds = true};
    assert_ok(codegen_prepare(&run.memory, run.fn, &options, &run.fn));
    assert_ok(codegen_forward(&run.memory, run.fn, &run.fn));
    expect_printed(&run, statements, expected);
    finish_run(&run);
}

static inline void prints(const char *statements, const char *expected)
{
    prints_with("", statements, expected);
}

static inline void faults_with(const char *declarations, const char *statements, ir_op check)
{
    language_run run = {0};
    assert_ok(lower_statements(&run, declarations, statements));
    interpret_and_capture(&run);
    if (ir_at(run.fn, run.fault.site)->op != check)
        fail_msg("%s\ndoes not fail its '%s' check", statements, ir_ops[check].name);
    finish_run(&run);
}

static inline void faults(const char *statements, ir_op check)
{
    faults_with("", statements, check);
}

static inline void expect_refusal(language_run *run, aj_status status, const char *source,
                                  const char *message)
{
    if (status != AJ_ERR_SOURCE || !strstr(aj_last_error(), message))
        fail_msg("%.500s\ngives: %s\nnot: %s", source, status ? aj_last_error() : "no error",
                 message);
    finish_run(run);
}

static inline void refuses_with(const char *declarations, const char *statements,
                                const char *message)
{
    language_run run = {0};
    expect_refusal(&run, lower_statements(&run, declarations, statements), statements, message);
}

static inline void refuses(const char *statements, const char *message)
{
    refuses_with("", statements, message);
}

static inline void refuses_source(const char *source, const char *message)
{
    language_run run = {0};
    expect_refusal(&run, lower_source(&run, source), source, message);
}
