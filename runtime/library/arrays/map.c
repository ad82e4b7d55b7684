/* A function of elements, as a kernel over whole arrays. */
#include <string.h>

#include "codegen/front/front.h"
#include "runtime/library/arrays/broadcast.h"
#include "support/abi.h"
#include "support/memory.h"
#include "support/text.h"

static aj_array *array_in_argument(const aj_arg *arg)
{
    return arg->kind == AJ_ARG_ARRAY ? arg->as.array : NULL;
}

static aj_status find_shape(const aj_arg *args, size_t count, broadcast *common, aj_array **first)
{
    *first = NULL;
    for (size_t i = 0; i < count; i++) {
        aj_array *array = array_in_argument(&args[i]);
        if (args[i].kind == AJ_ARG_ARRAY && !array)
            return fail(AJ_ERR_ARGUMENT, "argument %zu of a map is NULL", i);
        if (array)
            TRY(broadcast_with(common, array->layout.view.shape, (int)array->layout.ndim));
        *first = *first ? *first : array;
    }
    return *first ? AJ_OK : fail(AJ_ERR_ARGUMENT, "a map needs an array among its arguments");
}

/* ----------------------------------------------------------------------------------- the kernel */

typedef struct {
    const char *source;
    const char *function;
    const aj_arg *args;
    size_t count;
    int ndim;
    arena memory;
    program *probe;
    text kernel;
} map_source;

static const char *type_of_argument(const map_source *map, size_t index)
{
    const aj_arg *arg = &map->args[index];
    if (arg->kind == AJ_ARG_ARRAY)
        return arg->as.array->type->spelling;
    if (arg->type)
        return arg->type;
    if (arg->kind == AJ_ARG_VALUE)
        raise_error(AJ_ERR_ARGUMENT, "argument %zu of a map needs its type", index);
    for (size_t i = 0; arg->kind == AJ_ARG_FLOAT && i < map->count; i++) {
        const aj_array *array = array_in_argument(&map->args[i]);
        if (array && ir_is_float(array->type->scalar))
            return ir_type_name(array->type->scalar);
    }
    return arg->kind == AJ_ARG_FLOAT ? "f32" : "i32";
}

static void start_text(map_source *map, text *out)
{
    *out = (text){.memory = &map->memory};
    text_printf(out, "%s\n#file \"<map>\"\n#line 1\n", map->source ? map->source : "");
}

static void write_call(const map_source *map, const char *index, text *out)
{
    text_printf(out, "%s(", map->function);
    for (size_t i = 0; i < map->count; i++)
        text_printf(out, "%s`#%zu`%s", i ? ", " : "", i,
                    map->args[i].kind == AJ_ARG_ARRAY ? index : "");
    text_puts(out, ")\n");
}

static const type *find_result(map_source *map)
{
    text probe;
    const ir_func *lowered = NULL;
    const type *result = NULL;
    start_text(map, &probe);
    text_puts(&probe, "func `#result`() {\n");
    for (size_t i = 0; i < map->count; i++)
        text_printf(&probe, "    var `#%zu`: %s\n", i, type_of_argument(map, i));
    text_puts(&probe, "    return ");
    write_call(map, "", &probe);
    text_puts(&probe, "}\n");
    or_raise(program_parse("<map>", text_string(&probe), probe.length, &map->probe));
    or_raise(front_lower_call(&map->memory, map->probe, "#result", &lowered, &result));
    if (!result)
        raise_error(AJ_ERR_TYPE, "the function of a map must return something");
    return result;
}

static void write_kernel(void *context)
{
    static const char *const indices[AJ_MAX_DIMS] = {"`#i`", "`#i`, `#j`", "`#i`, `#j`, `#k`",
                                                     "`#i`, `#j`, `#k`, `#l`"};
    map_source *map = context;
    const type *result = find_result(map);
    bool is_tuple = result->kind == TYPE_TUPLE;
    uint32_t results = is_tuple ? result->field_count : 1;
    text index = {.memory = &map->memory};
    text_printf(&index, "[%s]", indices[map->ndim - 1]);

    text *out = &map->kernel;
    start_text(map, out);
    text_puts(out, "kernel map(");
    for (size_t i = 0; i < map->count; i++) {
        if (map->args[i].kind == AJ_ARG_ARRAY)
            text_printf(out, "`#%zu`: array<%s, %d>, ", i, type_of_argument(map, i), map->ndim);
        else
            text_printf(out, "`#%zu`: %s, ", i, type_of_argument(map, i));
    }
    for (uint32_t i = 0; i < results; i++)
        text_printf(out, "%s`#out%u`: array<%s, %d>", i ? ", " : "", i,
                    (is_tuple ? result->fields[i].type : result)->spelling, map->ndim);
    text_printf(out, ") {\n    let %s = tid()\n    let `#result` = ", indices[map->ndim - 1]);
    write_call(map, text_string(&index), out);
    for (uint32_t i = 0; i < results; i++) {
        text_printf(out, "    `#out%u`%s = `#result`", i, text_string(&index));
        if (is_tuple)
            text_printf(out, "[%u]", i);
        text_puts(out, "\n");
    }
    text_puts(out, "}\n");
}

aj_status aj_map_kernel(aj_module *module, const char *source, const char *function,
                        const aj_arg *args, size_t count, aj_kernel **out)
{
    REQUIRE_OUT(out);
    REQUIRE(function);
    REQUIRE(args);
    broadcast common = {0};
    aj_array *first = NULL;
    TRY(find_shape(args, count, &common, &first));
    map_source map = {source, function, args, count, .ndim = common.ndim};
    aj_status status = attempt(write_kernel, &map);
    if (status == AJ_OK)
        status = aj_kernel_create(module, text_string(&map.kernel), out);
    if (map.probe)
        program_free(map.probe);
    arena_free(&map.memory);
    return status;
}

/* ----------------------------------------------------------------------------------- the launch */

typedef struct {
    aj_kernel *kernel;
    const aj_arg *given;
    size_t count;
    aj_array *const *outputs;
    size_t output_count;
    aj_arg *args; /* which own their arrays */
    broadcast common;
    aj_device *device;
} map_launch;

static aj_status make_output(const map_launch *map, size_t index, aj_array **out)
{
    const char *spelling = NULL;
    const type *declared = NULL;
    if (!aj_kernel_param_at(map->kernel, map->count + index, &spelling) || !spelling)
        return fail(AJ_ERR_ARGUMENT, "the function of the map has no result %zu", index);
    TRY(type_parse(spelling, &declared));
    if (declared->kind != TYPE_ARRAY)
        return fail(AJ_ERR_ARGUMENT, "the kernel of the map takes more arguments");
    uint32_t flags = AJ_UNINITIALIZED;
    for (size_t i = 0; i < map->count; i++) {
        flags |= flags_following(array_in_argument(&map->given[i]), declared->element);
        flags |= map->given[i].grad && type_has_floats(declared->element) ? AJ_REQUIRES_GRAD : 0;
    }
    return aj_array_create(map->device, declared->element->spelling, map->common.ndim,
                           map->common.shape, flags, out);
}

/* An element may be written over only by the thread that reads it. */
static aj_status take_input(const map_launch *map, aj_array *array, aj_array **out)
{
    bool clashes = false;
    for (size_t i = 0; i < map->output_count; i++)
        clashes |= map->outputs[i] && arrays_overlap(array, map->outputs[i]) &&
                   !arrays_equal(array, map->outputs[i]);
    job work = {.device = array->device};
    aj_status status = clashes ? job_copy(&work, array, &array) : AJ_OK;
    return job_finish(&work, status == AJ_OK ? broadcast_view(array, &map->common, out) : status);
}

static aj_status launch(map_launch *map)
{
    aj_array *first = NULL;
    TRY(find_shape(map->given, map->count, &map->common, &first));
    map->device = first->device;
    int ndim = map->common.ndim;
    for (size_t i = 0; i < map->output_count; i++) {
        const layout *where = map->outputs[i] ? &map->outputs[i]->layout : NULL;
        if (where)
            TRY(broadcast_with(&map->common, where->view.shape, (int)where->ndim));
    }
    for (size_t i = 0; i < map->output_count; i++) {
        aj_array *output = map->outputs[i];
        if (output &&
            (map->common.ndim != ndim || (int)output->layout.ndim != ndim ||
             memcmp(output->layout.view.shape, map->common.shape, ndim * sizeof(int64_t)) != 0))
            return fail(AJ_ERR_ARGUMENT, "an output of shape %s cannot take results of shape %s",
                        spell_shape(output->layout.view.shape, output->layout.ndim).text,
                        spell_shape(map->common.shape + map->common.ndim - ndim, ndim).text);
        map->args[map->count + i] = aj_arg_array(aj_array_retain(output));
        if (!output)
            TRY(make_output(map, i, &map->args[map->count + i].as.array));
    }
    for (size_t i = 0; i < map->count; i++) {
        aj_array *array = array_in_argument(&map->given[i]);
        map->args[i] = array ? aj_arg_array(NULL) : map->given[i];
        if (array)
            TRY(take_input(map, array, &map->args[i].as.array));
    }
    aj_launch_config config = {.size = sizeof config, .device = map->device, .ndim = ndim};
    memcpy(config.dim, map->common.shape, sizeof config.dim);
    return aj_launch(map->kernel, &config, map->args, map->count + map->output_count);
}

aj_status aj_map(aj_kernel *kernel, const aj_arg *args, size_t count, aj_array **outputs,
                 size_t output_count)
{
    REQUIRE(kernel);
    REQUIRE(args);
    REQUIRE(outputs);
    map_launch map = {kernel, args, count, outputs, .output_count = output_count};
    map.args = mem_alloc((count + output_count) * sizeof *map.args);
    if (!map.args)
        return AJ_ERR_MEMORY;
    aj_status status = launch(&map);
    for (size_t i = 0; i < output_count && status == AJ_OK; i++)
        outputs[i] = outputs[i] ? outputs[i] : aj_array_retain(map.args[count + i].as.array);
    for (size_t i = 0; i < count + output_count; i++)
        aj_array_release(array_in_argument(&map.args[i]));
    mem_free(map.args);
    return status;
}
