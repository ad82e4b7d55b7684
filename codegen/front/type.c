/* Types for the runtime, which takes a status where the compiler raises. */
#include "codegen/front/type.h"

#include <string.h>

#include "codegen/front/expression.h"
#include "codegen/front/program.h"

typedef struct {
    const char *spelling;
    const type *element;
    uint32_t ndim;
    const type *result;
} type_request;

static void find_known(void *context)
{
    type_request *request = context;
    request->result = intern_named(request->spelling);
    if (!request->result)
        request->result = intern_find(request->spelling);
}

static void parse_type(lowering *l, void *context)
{
    type_request *request = context;
    const char *file = "type";
    const char *source =
        lexer_prepare(l->memory, file, request->spelling, strlen(request->spelling));
    lexer in = lexer_start(l->memory, file, source, 1);
    request->result = lower_type(l, parse_lone_expression(&in));
}

static aj_status parse_among(const declaration_index *declarations, type_request *request)
{
    arena memory = {0};
    aj_status status = lowering_run(&memory, declarations, "type", parse_type, request);
    arena_free(&memory);
    return status == AJ_ERR_SOURCE ? AJ_ERR_TYPE : status;
}

aj_status type_parse(const char *spelling, const type **out)
{
    static const declaration_index no_declarations;
    type_request request = {.spelling = spelling};
    aj_status status = attempt(find_known, &request);
    if (status == AJ_OK && !request.result)
        status = parse_among(&no_declarations, &request);
    *out = request.result;
    return status;
}

aj_status program_type(const program *parsed, const char *spelling, const type **out)
{
    type_request request = {.spelling = spelling};
    aj_status status = parse_among(&parsed->declarations, &request);
    *out = request.result;
    return status;
}

aj_status type_scalar(ir_type scalar, const type **out)
{
    bool is_scalar = scalar >= IR_BOOL && scalar <= IR_F64;
    *out = is_scalar ? intern_scalar(scalar) : NULL;
    return is_scalar ? AJ_OK : fail(AJ_ERR_INTERNAL, "type %d is not a scalar", (int)scalar);
}

static void make_array(void *context)
{
    type_request *request = context;
    request->result = intern_array(NULL, request->element, request->ndim);
}

aj_status type_array(const type *element, uint32_t ndim, const type **out)
{
    type_request request = {.element = element, .ndim = ndim};
    aj_status status = attempt(make_array, &request);
    *out = request.result;
    return status == AJ_ERR_SOURCE ? AJ_ERR_TYPE : status;
}
