/* aj_evaluate(): one call of a function, with no compiler. */
#include <string.h>

#include "codegen/front/front.h"
#include "runtime/kernel/interpreted.h"
#include "support/abi.h"
#include "support/memo.h"

typedef struct {
    const program *program;
    const char *function;
    const char **type;
    void *value;
    size_t capacity;
    arena memory;
} evaluation;

static void evaluate(void *context)
{
    evaluation *job = context;
    const ir_func *fn = NULL;
    const type *result = NULL;
    or_raise(front_lower_call(&job->memory, job->program, job->function, &fn, &result));
    size_t size = result ? result->size : 0;
    *job->type = result ? result->spelling : NULL;
    if (size > job->capacity)
        raise_error(AJ_ERR_ARGUMENT, "the result of '%s' has %zu bytes, but there is room for %zu",
                    job->function, size, job->capacity);

    ir_array cell = {.data = arena_alloc(&job->memory, 1, size + 1), .shape = {1}};
    ir_arguments arguments = {.dim = {1, 1, 1, 1}, .roots = &cell};
    or_raise(run_interpreted(fn, 1, &arguments));
    if (size)
        memcpy(job->value, cell.data, size);
}

aj_status aj_evaluate(const char *source, const char *function, const char **result_type,
                      void *value, size_t capacity)
{
    REQUIRE_OUT(result_type);
    REQUIRE(source);
    REQUIRE(function);
    program *parsed = NULL;
    TRY(program_parse(function, source, strlen(source), &parsed));
    evaluation job = {parsed, function, result_type, value, value ? capacity : 0, {0}};
    aj_status status = attempt(evaluate, &job);
    arena_free(&job.memory);
    program_free(parsed);
    return status;
}
