/* The two ways into lowering: a kernel with its parameters, and one call with its result. */
#include "codegen/front/program.h"
#include "codegen/front/scope.h"

#include "codegen/block/block.h"
#include "codegen/front/call.h"
#include "codegen/front/lookup.h"
#include "codegen/ir/verify.h"
#include "codegen/passes/passes.h"

typedef struct {
    const kernel_info *kernel;
    const type *const *types;
    const char *function;
    const ir_func *lowered;
    const type *result;
    ir_block block;
    bool needs_block;
} lowering_request;

/* A part of a launch's argument. */
typedef struct {
    const char *name;
    const type *type;
    uint32_t argument;
    uint32_t offset;
} argument_part;

static const value *receive_array(lowering *l, argument_part part)
{
    const type *element = part.type->element;
    int32_t root = ir_add_root(l->fn, (ir_root){.name = part.name,
                                                .element = element,
                                                .element_size = element->size,
                                                .ndim = part.type->ndim,
                                                .argument = part.argument,
                                                .offset = part.offset});
    return view_of_root(l, part.type, root);
}

static const value *receive_numeric(lowering *l, argument_part part)
{
    const type *of = part.type;
    ir_value *scalars = NEW_ARRAY(l->memory, ir_value, of->leaf_count);
    for (uint32_t i = 0; i < of->leaf_count; i++) {
        ir_param param = {part.name, of->scalar, part.argument, part.offset + of->leaves[i].offset};
        if (of->kind != TYPE_SCALAR)
            param.name = arena_printf(l->memory, "%s[%u]", part.name, i);
        scalars[i] = ir_param_value(l->fn, ir_add_param(l->fn, param));
    }
    return value_numeric(l, of, scalars);
}

static const value *receive(lowering *l, argument_part part)
{
    const type *of = part.type;
    if (of->kind == TYPE_TILE)
        raise_error(AJ_ERR_TYPE, "'%s' cannot be a tile; pass an array, and load it", part.name);
    if (of->kind == TYPE_FIXED_ARRAY)
        raise_error(AJ_ERR_TYPE, "'%s' cannot be a fixed array; pass an array", part.name);
    if (of->kind == TYPE_ARRAY)
        return receive_array(l, part);
    if (type_is_numeric(of))
        return receive_numeric(l, part);

    const value **items = NEW_ARRAY(l->memory, const value *, of->field_count);
    for (uint32_t i = 0; i < of->field_count; i++) {
        const type_field *field = &of->fields[i];
        const char *name = field->name ? arena_printf(l->memory, "%s.%s", part.name, field->name)
                                       : arena_printf(l->memory, "%s[%u]", part.name, i);
        items[i] = receive(
            l, (argument_part){name, field->type, part.argument, part.offset + field->offset});
    }
    return value_record(l, of, items);
}

static void lower_kernel(lowering *l, void *context)
{
    lowering_request *request = context;
    const kernel_info *kernel = request->kernel;
    l->fn->loc = kernel->loc;
    l->is_kernel = true;
    l->block = l->fn->block = request->block;
    l->needs_block = &request->needs_block;
    for (uint32_t axis = 0; axis < l->block.flat_rank; axis++)
        ir_add_param(l->fn, (ir_param){.name = "extent", .type = IR_I32});
    argument *arguments = NEW_ARRAY(l->memory, argument, kernel->param_count);
    for (uint32_t i = 0; i < kernel->param_count; i++) {
        const kernel_param *param = &kernel->params[i];
        const type *given = request->types && request->types[i] ? request->types[i] : param->type;
        if (!given)
            raise_error(AJ_ERR_TYPE, "kernel '%s' needs a type for its generic parameter '%s'",
                        kernel->name, param->name);
        arguments[i].value = receive(l, (argument_part){param->name, given, i, 0});
    }

    call launch = {.name = kernel->name, .arguments = arguments, .count = kernel->param_count};
    candidate fitted;
    if (!overload_try(l, kernel->declaration, &launch, true, &fitted))
        raise_error(AJ_ERR_TYPE, "kernel '%s': %s", kernel->name, fitted.misfit);
    call_inline(l, &fitted);
    lookup_check_origins(l);
    view_check_narrowed(l);
    request->lowered = l->fn;
}

static void form_block(void *context)
{
    lowering_request *request = context;
    const ir_func *threads = request->lowered;
    arena *memory = threads->memory;
    ir_verify(threads, "lowering");
    ir_func *block = pass_fission(memory, pass_dce(memory, pass_promote(memory, threads)));
    block->lookups = threads->lookups;
    request->lowered = block;
}

aj_status front_lower_in_blocks(arena *memory, const program *parsed, const kernel_info *kernel,
                                const type *const *types, ir_block block, const ir_func **out)
{
    lowering_request request = {.kernel = kernel, .types = types, .block = block};
    aj_status status =
        lowering_run(memory, &parsed->declarations, kernel->name, lower_kernel, &request);
    if (status == AJ_OK && block.threads && block_has_collectives(request.lowered))
        status = attempt(form_block, &request);
    *out = status == AJ_OK ? request.lowered : NULL;
    return request.needs_block ? AJ_OK : status;
}

aj_status front_lower(arena *memory, const program *parsed, const kernel_info *kernel,
                      const type *const *types, const ir_func **out)
{
    const ir_block usual = {.threads = 256, .lane_axis = AJ_MAX_DIMS};
    TRY(front_lower_in_blocks(memory, parsed, kernel, types, (ir_block){0}, out));
    return *out ? AJ_OK : front_lower_in_blocks(memory, parsed, kernel, types, usual, out);
}

static void lower_one_call(lowering *l, void *context)
{
    lowering_request *request = context;
    const overloads *function = scope_find_function(l, request->function, false);
    if (!function)
        raise_error(AJ_ERR_NOT_FOUND, "the source has no func '%s'", request->function);
    const value *result = call_function(l, function, &(call){.name = request->function});
    request->lowered = l->fn;
    if (result->kind == VALUE_NOTHING)
        return;

    request->result = value_data_type(l, result);
    if (request->result->holds_arrays)
        lower_error(l, "'%s' returns an array, which only a kernel can use", request->function);
    const type *array = intern_array(NULL, request->result, 1);
    array_view *first = NEW(l->memory, array_view);
    *first = *receive_array(l, (argument_part){.name = "result", .type = array})->view;
    first->ndim = 0;
    place_write(l, &(place){.kind = PLACE_ELEMENT, .type = request->result, .element = first},
                result);
}

aj_status front_lower_call(arena *memory, const program *parsed, const char *name,
                           const ir_func **out, const type **result)
{
    lowering_request request = {.function = name};
    aj_status status = lowering_run(memory, &parsed->declarations, name, lower_one_call, &request);
    *out = status == AJ_OK ? request.lowered : NULL;
    *result = status == AJ_OK ? request.result : NULL;
    return status;
}
