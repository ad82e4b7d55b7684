/* Loading a source: its declarations, and what a launch must know of each kernel. */
#include "codegen/front/program.h"

#include <string.h>

#include "codegen/front/expression.h"
#include "codegen/front/pattern.h"
#include "support/memory.h"

typedef struct {
    program *parsed;
    const char *file;
    const char *source;
    size_t length;
} parse_job;

static bool can_share_name(const declaration *d)
{
    return d->kind != DECLARATION_CONST && d->kind != DECLARATION_KERNEL;
}

static void add_declaration(program *parsed, declaration *made)
{
    declaration_index *index = &parsed->declarations;
    table *space = made->kind == DECLARATION_KERNEL ? &index->kernels : &index->by_name;
    made->earlier = table_get(space, made->name);
    if (made->earlier && !(can_share_name(made) && can_share_name(made->earlier)))
        raise_at(AJ_ERR_SOURCE, &made->loc, "'%s' is already declared, on line %u of %s",
                 made->name, made->earlier->loc.line, made->earlier->loc.file);
    table_set(&parsed->memory, space, made->name, made);
    if (made->kind != DECLARATION_KERNEL)
        PUSH(&parsed->memory, &index->names, made->name);
    else
        PUSH(&parsed->memory, &parsed->kernels,
             ((kernel_info){.name = made->name, .loc = &made->loc, .declaration = made}));
}

static void check_has_function(const program *parsed, const declaration *rule)
{
    const declaration *sibling = table_get(&parsed->declarations.by_name, rule->name);
    while (sibling && sibling->kind != DECLARATION_FUNC)
        sibling = sibling->earlier;
    if (!sibling)
        raise_at(AJ_ERR_SOURCE, &rule->loc, "this source has no func '%s' for this to belong to",
                 rule->name);
}

static void parse_source(void *context)
{
    const parse_job *job = context;
    arena *memory = &job->parsed->memory;
    const char *file = arena_strndup(memory, job->file, strlen(job->file));
    job->parsed->file = file;
    job->parsed->source = lexer_prepare(memory, file, job->source, job->length);
    lexer in = lexer_start(memory, file, job->parsed->source, 1);
    LIST(const declaration *) rules = {0};
    for (declaration *made = parse_declaration(&in); made; made = parse_declaration(&in)) {
        add_declaration(job->parsed, made);
        if (made->kind == DECLARATION_GRAD || made->kind == DECLARATION_REPLAY)
            PUSH(memory, &rules, made);
    }
    for (uint32_t i = 0; i < rules.count; i++)
        check_has_function(job->parsed, rules.items[i]);
}

static kernel_param describe_param(lowering *l, const parameter *param)
{
    kernel_param described = {.name = param->name};
    if (param->pattern && !pattern_is_open(l, param->pattern))
        described.type = lower_type(l, param->pattern);
    if (described.type && described.type->kind == TYPE_FIXED_ARRAY)
        lower_error(l, "a kernel cannot take a fixed array; use an array or a vector");
    return described;
}

static kernel_option describe_option(lowering *l, const node *option)
{
    lowering_at(l, &option->loc);
    if (option->kind != NODE_NAMED)
        lower_error(l, "an option is written as name=value");
    const value *given = lower_expression(l, option->left);
    int64_t setting = given->kind == VALUE_BOOL ? (int64_t)given->integer
                                                : value_expect_constant(l, given, "an option");
    return (kernel_option){option->text, setting, &option->loc};
}

static void describe_kernels(lowering *l, void *context)
{
    program *parsed = context;
    for (uint32_t k = 0; k < parsed->kernels.count; k++) {
        kernel_info *kernel = &parsed->kernels.items[k];
        const declaration *declared = kernel->declaration;
        frame_enter(l, frame_new(l, declared));

        kernel->param_count = declared->params.count;
        kernel_param *params = NEW_ARRAY(&parsed->memory, kernel_param, kernel->param_count);
        for (uint32_t i = 0; i < kernel->param_count; i++)
            params[i] = describe_param(l, &declared->params.items[i]);
        kernel->params = params;

        kernel->option_count = declared->options.count;
        kernel_option *options = NEW_ARRAY(&parsed->memory, kernel_option, kernel->option_count);
        for (uint32_t i = 0; i < kernel->option_count; i++)
            options[i] = describe_option(l, declared->options.items[i]);
        kernel->options = options;
        frame_leave(l);
    }
}

aj_status program_parse(const char *file, const char *source, size_t length, program **out)
{
    *out = NULL;
    program *parsed = mem_alloc(sizeof *parsed);
    if (!parsed)
        return AJ_ERR_MEMORY;

    arena scratch = {0};
    aj_status status = attempt(parse_source, &(parse_job){parsed, file, source, length});
    if (status == AJ_OK)
        status = lowering_run(&scratch, &parsed->declarations, file, describe_kernels, parsed);
    arena_free(&scratch);
    if (status == AJ_OK)
        *out = parsed;
    else
        program_free(parsed);
    return status;
}

void program_open_library(program *parsed)
{
    parsed->declarations.sees_private = true;
}

void program_free(program *parsed)
{
    if (!parsed)
        return;
    arena_free(&parsed->memory);
    mem_free(parsed);
}

const char *program_file(const program *parsed)
{
    return parsed->file;
}

const char *program_source(const program *parsed)
{
    return parsed->source;
}

uint32_t program_kernel_count(const program *parsed)
{
    return parsed->kernels.count;
}

const kernel_info *program_kernel(const program *parsed, uint32_t index)
{
    return &parsed->kernels.items[index];
}
