/* The inner parts of a bundle's code: a function, and all that the runtime evaluates to launch it.
 */
#include <string.h>

#include "codegen/autodiff/log_size.h"
#include "codegen/ir/build.h"
#include "codegen/ir/range_formula.h"
#include "codegen/passes/bounds.h"
#include "runtime/kernel/bundle/format.h"

/* A new field in one of these must be passed below too. */
_Static_assert(sizeof(simd_kernel) == 64 && sizeof(simd_sum) == 40 && sizeof(simd_cost) == 48 &&
                   sizeof(cuda_kernel) == 80 && sizeof(cuda_parameter) == 24 &&
                   sizeof(cuda_variant) == 16 && sizeof(range_node) == 40 && sizeof(ir_facts) == 12,
               "bundles must know all that a launch is told of a kernel");

enum {
    MOST_ITEMS = 1 << 20,
    MOST_LANES = 64,
    MOST_ALIGNMENT = 128,
    FORMULA_OPERANDS = 3
};

static const uint64_t MOST_SCRATCH_BYTES = UINT64_C(1) << 40;

static uint32_t pass_u32(archive *file, uint32_t value, uint32_t least, uint32_t most)
{
    value = (uint32_t)archive_number(file, value, most);
    archive_require(file, value >= least, "a number is too small");
    return value;
}

static uint32_t pass_enumerator(archive *file, uint32_t value)
{
    return pass_u32(file, value, 0, UINT8_MAX);
}

static int32_t pass_root_index(archive *file, int32_t root, const ir_func *fn)
{
    return (int32_t)archive_signed(file, root, IR_NO_ROOT, (int64_t)fn->roots.count - 1);
}

const type *format_pass_type(archive *file, const type *given)
{
    const char *spelling = archive_text(file, given ? given->spelling : NULL);
    if (file->reading)
        or_raise(type_parse(spelling, &given));
    return given;
}

/* ----------------------------------------------------------------------------------- signatures */

static void pass_param(archive *file, ir_param *param)
{
    param->name = archive_text(file, param->name);
    param->type = archive_index(file, param->type, IR_TYPE_COUNT);
    param->argument = pass_u32(file, param->argument, 0, UINT32_MAX);
    param->offset = pass_u32(file, param->offset, 0, UINT32_MAX);
}

static void pass_root(archive *file, ir_root *root, uint32_t count)
{
    root->name = archive_text(file, root->name);
    root->element = format_pass_type(file, root->element);
    root->element_size = pass_u32(file, root->element_size, 0, UINT32_MAX);
    root->ndim = pass_u32(file, root->ndim, 1, AJ_MAX_DIMS);
    root->role = pass_enumerator(file, root->role);
    root->source = archive_index(file, root->source, count);
    root->argument = pass_u32(file, root->argument, 0, UINT32_MAX);
    root->offset = pass_u32(file, root->offset, 0, UINT32_MAX);
    root->usage = pass_u32(file, root->usage, 0, UINT32_MAX);
}

static ir_func *pass_signature(archive *file, const ir_func *given, const char *name)
{
    ir_func *fn = given ? ir_new_like(file->out.memory, given) : ir_new(file->out.memory, name);
    fn->mirrored = archive_flag(file, fn->mirrored);
    fn->block.threads = (uint16_t)archive_number(file, fn->block.threads, CUDA_MAX_BLOCK);
    fn->block.lane_axis = (uint8_t)archive_number(file, fn->block.lane_axis, AJ_MAX_DIMS);
    fn->block.flat_rank = (uint8_t)archive_number(file, fn->block.flat_rank, AJ_MAX_DIMS);
    fn->block.form = (uint8_t)archive_number(file, fn->block.form, IR_SERIAL_BLOCK);
    ARCHIVE_LIST(file, &fn->params, MOST_ITEMS);
    for (uint32_t i = 0; i < fn->params.count; i++)
        pass_param(file, &fn->params.items[i]);
    ARCHIVE_LIST(file, &fn->roots, MOST_ITEMS);
    for (uint32_t i = 0; i < fn->roots.count; i++)
        pass_root(file, &fn->roots.items[i], fn->roots.count);
    return fn;
}

/* ------------------------------------------------------------------------------------- formulas */

static bool is_axis_of(const ir_func *fn, int32_t root, uint64_t axis)
{
    return root != IR_NO_ROOT && axis < fn->roots.items[root].ndim;
}

static void pass_range_node(archive *file, range_node *node, uint32_t position, const ir_func *fn)
{
    node->kind = pass_enumerator(file, node->kind);
    node->op = archive_index(file, node->op, IR_OP_COUNT);
    node->type = archive_index(file, node->type, IR_TYPE_COUNT);
    node->a = archive_index(file, node->a, position);
    node->b = archive_index(file, node->b, position);
    node->root = pass_root_index(file, node->kind == RANGE_SHAPE ? node->root : IR_NO_ROOT, fn);
    node->number = archive_signed(file, node->number, INT64_MIN, INT64_MAX);

    uint64_t number = (uint64_t)node->number;
    bool has_gap = node->kind == RANGE_AT_MOST || node->kind == RANGE_AT_LEAST;
    archive_require(file,
                    (node->kind != RANGE_PARAM || number < fn->params.count) &&
                        (node->kind != RANGE_DIM || number < AJ_MAX_DIMS) &&
                        (node->kind != RANGE_SHAPE || is_axis_of(fn, node->root, number)) &&
                        (!has_gap || node->number != INT64_MIN),
                    "a range is not sound");
}

/* `*count` receives the number of formulas. */
static range_analysis *pass_ranges(archive *file, const range_analysis *given, const ir_func *fn,
                                   uint32_t *count)
{
    const range_node *held = given ? range_nodes_of(given, count) : NULL;
    *count = pass_u32(file, *count, 1, MAX_RANGE_FORMULAS);
    range_node *nodes = archive_items(file, held, *count, sizeof *nodes);
    for (uint32_t i = 1; i < *count; i++)
        pass_range_node(file, &nodes[i], i, fn);
    return range_analysis_of(file->out.memory, nodes, *count);
}

static const range_test *pass_range_test(archive *file, const range_test *given, const ir_func *fn)
{
    range_test *test = archive_items(file, given, 1, sizeof *test);
    uint32_t formulas = 0;
    test->ranges = pass_ranges(file, test->ranges, fn, &formulas);
    ARCHIVE_LIST(file, &test->checks, MOST_ITEMS);
    for (uint32_t i = 0; i < test->checks.count; i++) {
        provable_check *check = &test->checks.items[i];
        check->index = archive_index(file, check->index, formulas);
        check->extent = archive_index(file, check->extent, formulas);
    }
    return test;
}

static const footprint *pass_footprint(archive *file, const footprint *given, const ir_func *fn)
{
    footprint *rows = archive_items(file, given, 1, sizeof *rows);
    uint32_t formulas = 0;
    rows->root_count = fn->roots.count;
    rows->ranges = pass_ranges(file, rows->ranges, fn, &formulas);
    ARCHIVE_LIST(file, &rows->accesses, MOST_ITEMS);
    for (uint32_t i = 0; i < rows->accesses.count; i++) {
        row_access *access = &rows->accesses.items[i];
        access->root = (int32_t)archive_index(file, (uint32_t)access->root, fn->roots.count);
        access->row = archive_index(file, access->row, formulas);
    }
    return rows;
}

static const source_loc *pass_location(archive *file, const source_loc *given)
{
    if (!archive_flag(file, given != NULL))
        return NULL;
    source_loc *loc = archive_items(file, given, 1, sizeof *loc);
    if (loc->text)
        loc->text = arena_strndup(file->out.memory, loc->text, strcspn(loc->text, "\r\n"));
    loc->file = archive_text(file, loc->file);
    loc->line = pass_u32(file, loc->line, 0, UINT32_MAX);
    loc->column = pass_u32(file, loc->column, 0, UINT32_MAX);
    loc->text = archive_optional_text(file, loc->text);
    return loc;
}

static void pass_instruction(archive *file, ir_inst *inst, ir_value position, const ir_func *fn)
{
    inst->op = archive_index(file, inst->op, IR_OP_COUNT);
    inst->type = archive_index(file, inst->type, IR_TYPE_COUNT);
    inst->root = pass_root_index(file, inst->root, fn);
    inst->bits = archive_number(file, inst->bits, UINT64_MAX);
    if (outline_is_check(inst->op)) {
        inst->text = archive_optional_text(file, inst->text);
        inst->loc = pass_location(file, inst->loc);
        return;
    }
    for (int i = 0; i < FORMULA_OPERANDS; i++)
        inst->arg[i] = archive_index(file, inst->arg[i], position);
    archive_require(file,
                    outline_is_formula(inst->op) &&
                        (inst->op != IR_PARAM || inst->bits < fn->params.count) &&
                        (inst->op != IR_DIM || inst->bits < AJ_MAX_DIMS) &&
                        (inst->op != IR_SHAPE || is_axis_of(fn, inst->root, inst->bits)),
                    "a formula is not sound");
}

static void pass_outline(archive *file, outline *code, uint32_t longest, const ir_func *fn)
{
    code->length = pass_u32(file, code->length, 1, longest);
    ARCHIVE_LIST(file, &code->insts, code->length);
    for (uint32_t i = 0; i < code->insts.count; i++) {
        placed_inst *placed = &code->insts.items[i];
        placed->position = pass_u32(file, placed->position, 1, code->length - 1);
        pass_instruction(file, &placed->inst, placed->position, fn);
    }
}

const struct log_size *format_pass_log_size(archive *file, const struct log_size *given,
                                            const ir_func *signature)
{
    arena *memory = file->out.memory;
    struct log_size *size = archive_items(file, given, 1, sizeof *size);
    size->first_frame = pass_u32(file, size->first_frame, 0, UINT32_MAX);
    ARCHIVE_LIST(file, &size->loops, MOST_ITEMS);
    if (!size->loops.count)
        return size;

    outline counting = given ? outline_of_all(memory, given->counting) : (outline){0};
    pass_outline(file, &counting, LONGEST_COUNTING, signature);
    size->counting = outline_expand(memory, signature, &counting);
    for (uint32_t i = 0; i < size->loops.count; i++) {
        sized_loop *loop = &size->loops.items[i];
        loop->trips = archive_index(file, loop->trips, counting.length);
        loop->words = pass_u32(file, loop->words, 0, UINT32_MAX);
        loop->outer = pass_u32(file, loop->outer, 0, i);
    }
    return size;
}

/* ------------------------------------------------------------------------------------- binaries */

static simd_cost *pass_cost(archive *file, const simd_cost *given, uint32_t length, uint32_t depth)
{
    archive_require(file, depth <= IR_MAX_DEPTH, "loops are nested too deeply");
    simd_cost *cost = archive_items(file, given, 1, sizeof *cost);
    cost->own.nanoseconds = archive_real(file, cost->own.nanoseconds);
    cost->own.plain_adds = archive_real(file, cost->own.plain_adds);
    cost->trips = archive_index(file, cost->trips, length);
    for (simd_cost **loop = &cost->first_loop; archive_flag(file, *loop != NULL);
         loop = &(*loop)->next)
        *loop = pass_cost(file, *loop, length, depth + 1);
    return cost;
}

static void pass_sum(archive *file, simd_sum *sum)
{
    sum->exclusive = archive_flag(file, sum->exclusive);
    if (!sum->exclusive)
        return;
    sum->copy_type = archive_index(file, sum->copy_type, IR_TYPE_COUNT);
    for (uint32_t axis = 0; axis < AJ_MAX_DIMS; axis++) {
        sum->reach[axis] =
            (int32_t)archive_signed(file, sum->reach[axis], SIMD_NO_REACH, INT32_MAX);
        sum->wraps[axis] = (int32_t)archive_signed(file, sum->wraps[axis], INT32_MIN, INT32_MAX);
    }
}

static void pass_scatter(archive *file, simd_scatter *scatter, const ir_func *fn)
{
    scatter->exists = archive_flag(file, scatter->exists);
    if (!scatter->exists)
        return;
    scatter->target = archive_index(file, scatter->target, fn->roots.count);
    scatter->table = archive_index(file, scatter->table, fn->roots.count);
    const ir_root *indices = &fn->roots.items[scatter->table];
    archive_require(file, indices->ndim == 1 && indices->element_size == sizeof(int32_t),
                    "a table has the wrong type");
}

static void pass_cpu_code(archive *file, prebuilt *binary, const stored_step *owner,
                          const ir_func *fn)
{
    simd_kernel *kernel = &binary->cpu;
    binary->rank = fn->rank;
    binary->swap = archive_index(file, binary->swap, binary->rank);
    kernel->lanes = pass_u32(file, kernel->lanes, 1, MOST_LANES);
    kernel->in_order = archive_flag(file, kernel->in_order);
    kernel->prints = archive_flag(file, kernel->prints);
    kernel->counts = archive_flag(file, kernel->counts);
    binary->deterministic = archive_flag(file, binary->deterministic);
    kernel->scratch_bytes = archive_number(file, kernel->scratch_bytes, MOST_SCRATCH_BYTES);
    simd_sum *sums = archive_items(file, kernel->sums, fn->roots.count, sizeof *sums);
    for (uint32_t i = 0; i < fn->roots.count; i++)
        pass_sum(file, &sums[i]);
    kernel->sums = sums;
    kernel->cost = pass_cost(file, kernel->cost, owner->code.length, 0);
    pass_scatter(file, &kernel->scatter, fn);
}

static uint32_t indices_for(cuda_parameter_kind kind, const ir_func *fn)
{
    if (kind == CUDA_SCALAR)
        return fn->params.count;
    if (kind == CUDA_TABLE_START || kind == CUDA_TABLE_SIZE)
        return CUDA_TABLE_ROOTS;
    bool of_root = kind == CUDA_DATA || kind == CUDA_SHAPE || kind == CUDA_STRIDE;
    return of_root ? fn->roots.count : UINT32_MAX;
}

static void pass_gpu_parameter(archive *file, cuda_parameter *parameter, uint32_t bytes,
                               const ir_func *fn)
{
    parameter->kind = pass_enumerator(file, parameter->kind);
    parameter->index = archive_index(file, parameter->index, indices_for(parameter->kind, fn));
    parameter->axis = archive_index(file, parameter->axis, AJ_MAX_DIMS);
    parameter->unit = pass_u32(file, parameter->unit, parameter->kind == CUDA_STRIDE, UINT32_MAX);
    parameter->size = pass_u32(file, parameter->size, 1, sizeof(uint64_t));
    parameter->offset = archive_index(file, parameter->offset, bytes);
}

static uint64_t pass_root_set(archive *file, uint64_t set, const ir_func *fn)
{
    uint32_t count = fn->roots.count;
    return archive_number(file, set, count < 64 ? (UINT64_C(1) << count) - 1 : UINT64_MAX);
}

static void pass_gpu_code(archive *file, prebuilt *binary, const ir_func *fn)
{
    cuda_kernel *kernel = &binary->gpu;
    binary->key.misaligned = archive_flag(file, binary->key.misaligned);
    binary->key.large = archive_flag(file, binary->key.large);
    binary->key.tables = pass_root_set(file, binary->key.tables, fn);

    kernel->entry = archive_text(file, kernel->entry);
    kernel->parameter_bytes = pass_u32(file, kernel->parameter_bytes, 0, CUDA_MAX_PARAMETER_BYTES);
    ARCHIVE_LIST(file, &kernel->parameters, CUDA_MAX_PARAMETER_BYTES);
    for (uint32_t i = 0; i < kernel->parameters.count; i++)
        pass_gpu_parameter(file, &kernel->parameters.items[i], kernel->parameter_bytes, fn);
    kernel->block = pass_u32(file, kernel->block, 1, CUDA_MAX_BLOCK);
    kernel->width = pass_u32(file, kernel->width, 1, CUDA_MAX_BLOCK);
    kernel->reduces = archive_flag(file, kernel->reduces);
    kernel->may_shrink_blocks = archive_flag(file, kernel->may_shrink_blocks);
    kernel->runs_blocks = archive_flag(file, kernel->runs_blocks);
    kernel->tile_bytes = pass_u32(file, kernel->tile_bytes, 0, INT32_MAX);
    kernel->prints = archive_flag(file, kernel->prints);

    uint8_t *alignment = archive_items(file, kernel->alignment, fn->roots.count, sizeof *alignment);
    for (uint32_t i = 0; i < fn->roots.count; i++)
        alignment[i] = (uint8_t)archive_number(file, alignment[i], MOST_ALIGNMENT);
    kernel->alignment = alignment;
    kernel->gains_if_large = archive_flag(file, kernel->gains_if_large);
    kernel->possible_tables = pass_root_set(file, kernel->possible_tables, fn);
}

static void pass_step(archive *file, stored_step *code, const ir_func *whole, bool on_gpu)
{
    ir_func *fn = pass_signature(file, code->of.fn, whole->name);
    archive_require(
        file, fn->roots.count >= whole->roots.count && fn->params.count == whole->params.count,
        "a step does not fit its function");
    code->of.fn = fn;
    code->of.over = pass_root_index(file, code->of.over, fn);
    code->of.is_rehearsal = archive_flag(file, code->of.is_rehearsal);
    fn->rank = pass_u32(file, fn->rank, 1, AJ_MAX_DIMS);
    for (uint32_t i = 0; i < fn->roots.count; i++) {
        ir_facts *facts = &fn->roots.items[i].facts;
        facts->contiguous = archive_flag(file, facts->contiguous);
        facts->wide = archive_flag(file, facts->wide);
        facts->self_overlaps = archive_flag(file, facts->self_overlaps);
        facts->alias = archive_index(file, facts->alias, i + 1);
    }
    pass_outline(file, &code->code, IR_MAX_INSTRUCTIONS, fn);

    ARCHIVE_LIST(file, &code->binaries, on_gpu ? MOST_PREBUILT : 1);
    archive_require(file, code->binaries.count, "a variant has no binary");
    for (uint32_t i = 0; i < code->binaries.count; i++) {
        prebuilt *binary = &code->binaries.items[i];
        binary->image = archive_blob(file, binary->image);
        if (on_gpu)
            pass_gpu_code(file, binary, fn);
        else
            pass_cpu_code(file, binary, code, fn);
    }
    cuda_variant first = code->binaries.items[0].key;
    archive_require(file, !on_gpu || (first.misaligned && !first.large && !first.tables),
                    "a variant has no binary for any launch");
}

static void pass_variant(archive *file, stored_variant *code, const ir_func *fn, bool on_gpu)
{
    code->rank = pass_u32(file, code->rank, 1, AJ_MAX_DIMS);
    code->all_proven = archive_flag(file, code->all_proven);
    ARCHIVE_LIST(file, &code->steps, MOST_ITEMS);
    archive_require(file, code->steps.count, "a variant has no step");
    for (uint32_t i = 0; i < code->steps.count; i++)
        pass_step(file, &code->steps.items[i], fn, on_gpu);
}

void format_pass_function(archive *file, stored_function *code, const char *name, bool on_gpu)
{
    code->fn = pass_signature(file, code->fn, name);
    code->test = pass_range_test(file, code->test, code->fn);
    if (archive_flag(file, code->reads != NULL))
        code->reads = pass_footprint(file, code->reads, code->fn);
    ARCHIVE_LIST(file, &code->variants, MOST_ITEMS);
    for (uint32_t i = 0; i < code->variants.count; i++)
        pass_variant(file, &code->variants.items[i], code->fn, on_gpu);
}
