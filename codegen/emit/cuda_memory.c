/* Addresses, loads, stores, accumulations and atomics. */
#include <inttypes.h>
#include <stdlib.h>

#include "codegen/emit/cuda_batches.h"
#include "codegen/emit/cuda_edges.h"
#include "codegen/emit/cuda_emitter.h"

enum {
    LARGEST_STEP = 1 << 20
};

/* How many units `x[i + 1]` lies past `x[i]`, so that neighbours can share a register; else 0.
 * Offsets in units of two or more bytes are below 2^30, which leaves room to take a step away. */
static int64_t constant_step(const cuda_emitter *e, const ir_inst *element, const ir_inst *index)
{
    const ir_root *root = &e->fn->roots.items[element->root];
    uint32_t unit = e->plan.units[element->root];
    if (unit < 2 || (index->op != IR_ADD && index->op != IR_SUB) ||
        !ir_is_constant(e->fn, index->arg[1]))
        return 0;
    int64_t elements = (int32_t)ir_at(e->fn, index->arg[1])->bits;
    int64_t step = (index->op == IR_ADD ? elements : -elements) * (root->element_size / unit);
    return llabs(step) < LARGEST_STEP ? step : 0;
}

/* Appends the axis's part of the offset, and returns what it leaves as a constant step. */
static int64_t append_axis(cuda_emitter *e, text *sum, const ir_inst *element, uint32_t axis)
{
    const ir_root *root = &e->fn->roots.items[element->root];
    const ir_inst *index = ir_at(e->fn, element->arg[axis]);
    if (index->op == IR_CONSTANT && index->bits == 0)
        return 0;

    bool dense = axis + 1 == root->ndim && root->facts.contiguous;
    int64_t step = dense ? constant_step(e, element, index) : 0;
    text_printf(sum, "%s(%s)%s", sum->length ? " + " : "", root->facts.wide ? "i64" : "u32",
                cuda_value(e, step ? index->arg[0] : element->arg[axis]));
    uint32_t units = root->element_size / e->plan.units[element->root];
    if (!dense)
        text_printf(sum, " * %s",
                    cuda_parameter_name(e, CUDA_STRIDE, (uint32_t)element->root, axis));
    else if (units > 1)
        text_printf(sum, " * %" PRIu32, units);
    return step;
}

/* An offset in scalars takes one instruction to scale, widen and add to the pointer. */
const char *cuda_address(cuda_emitter *e, const ir_inst *element)
{
    const ir_root *root = &e->fn->roots.items[element->root];
    uint32_t unit = e->plan.units[element->root];
    text offset = {.memory = e->memory};
    int64_t step = 0;
    for (uint32_t axis = 0; axis < root->ndim; axis++)
        step += append_axis(e, &offset, element, axis);

    text sum = {.memory = e->memory};
    text_puts(&sum, cuda_parameter_name(e, CUDA_DATA, (uint32_t)element->root, 0));
    if (offset.length && root->facts.wide)
        text_printf(&sum, " + %s", text_string(&offset));
    else if (offset.length)
        text_printf(&sum, " + (i32)(%s) * %" PRIu32 "LL", text_string(&offset), unit);
    if (step)
        text_printf(&sum, " %c %lld", step < 0 ? '-' : '+', llabs(step) * unit);

    ir_value bytes = element->arg[IR_BYTE_OFFSET];
    unsigned alignment = e->plan.alignment[element->root];
    if (bytes)
        return FORMAT(e, "%s + %s", text_string(&sum), cuda_value(e, bytes));
    if (alignment)
        return FORMAT(e, "aj_aligned<%u>(%s)", alignment, text_string(&sum));
    return text_string(&sum);
}

const char *cuda_cell(cuda_emitter *e, const char *type, const char *address, uint64_t offset)
{
    if (offset)
        return FORMAT(e, "(%s *)(%s + %" PRIu64 ")", type, address, offset);
    return FORMAT(e, "(%s *)%s", type, address);
}

/* A bool is any byte in memory. */
static const char *stored_type(ir_type type)
{
    return ir_type_name(type == IR_BOOL ? IR_U8 : type);
}

/* Where a load or store goes. */
static const char *plain_cell(cuda_emitter *e, const ir_inst *inst)
{
    const char *qualifier = e->plan.waits ? "volatile " : "";
    if (e->fn->roots.items[inst->root].constant)
        qualifier = "const ";
    return cuda_cell(e, FORMAT(e, "%s%s", qualifier, stored_type(inst->type)),
                     cuda_value(e, inst->arg[0]), inst->bits);
}

static void write_masked(cuda_emitter *e, const char *mask, const char *statement)
{
    if (mask)
        write_line(&e->out, "if (%s) %s;", mask, statement);
    else
        write_line(&e->out, "%s;", statement);
}

/* For what must not happen twice. */
static const char *once_mask(cuda_emitter *e, ir_value v)
{
    const char *mask = cuda_mask(e, v);
    if (e->copy == 0)
        return mask;
    const char *real = cuda_per_copy(e, "real");
    return mask ? FORMAT(e, "%s && %s", real, mask) : real;
}

static void write_once(cuda_emitter *e, ir_value v, const char *statement)
{
    write_masked(e, once_mask(e, v), statement);
}

/* The checks of its indices may still be to come: a prefetch of any address is harmless. */
static void emit_prefetch(cuda_emitter *e, ir_value sum)
{
    ir_inst element = *ir_at(e->fn, ir_at(e->fn, sum)->arg[0]);
    for (int i = 0; i < IR_MAX_OPERANDS; i++)
        element.arg[i] = ir_unchecked(e->fn, element.arg[i]);
    write_line(&e->out, "aj_prefetch(%s + %" PRIu32 ");", cuda_address(e, &element),
               group_extent_of(e->fn, &e->plan, sum).offset);
}

static void emit_load(cuda_emitter *e, ir_value v)
{
    for (ir_value sum = e->plan.writes[v].prefetched; sum; sum = e->plan.writes[sum].prefetched)
        emit_prefetch(e, sum);
    const char *cell = plain_cell(e, ir_at(e->fn, v));
    const char *mask = cuda_copies(e, v) > 1 ? cuda_mask(e, v) : NULL;
    cuda_define(e, v, mask ? FORMAT(e, "%s ? *%s : 0", mask, cell) : FORMAT(e, "*%s", cell));
}

static const char *atomic_call(cuda_emitter *e, ir_value v)
{
    const ir_inst *inst = ir_at(e->fn, v);
    const char *type = ir_type_name(inst->type);
    const char *name = ir_ops[inst->op == IR_ACCUMULATE ? IR_ATOMIC_ADD : inst->op].name;
    text call = {.memory = e->memory};
    text_printf(&call, "aj_%s_%s%s(%s", name, type, e->plan.writes[v].may_be_stale ? "<true>" : "",
                cuda_cell(e, type, cuda_value(e, inst->arg[0]), inst->bits));
    for (int i = 1; inst->arg[i]; i++)
        text_printf(&call, ", %s", cuda_value(e, inst->arg[i]));
    text_puts(&call, ")");
    return text_string(&call);
}

/* Where threads wait for each other, an atomic may be a lock around plain accesses. */
static void emit_atomic(cuda_emitter *e, ir_value v)
{
    const ir_inst *inst = ir_at(e->fn, v);
    if (e->plan.waits)
        write_line(&e->out, "__threadfence();");
    if (e->plan.width > 1 || inst->op == IR_ACCUMULATE)
        write_once(e, v, atomic_call(e, v));
    else
        cuda_define(e, v, atomic_call(e, v));
    if (e->plan.waits)
        write_line(&e->out, "__threadfence();");
}

/* Where a reduction adds: in the array, or in the block's copy of it. */
static const char *sum_cell(cuda_emitter *e, const ir_inst *inst, uint64_t offset)
{
    const char *address = cuda_value(e, inst->arg[0]);
    if (is_table(e->variant, inst->root)) {
        const char *start = cuda_parameter_name(e, CUDA_TABLE_START, (uint32_t)inst->root, 0);
        const char *data = cuda_parameter_name(e, CUDA_DATA, (uint32_t)inst->root, 0);
        address = FORMAT(e, "(aj_tables + %s + (u32)(%s - %s))", start, address, data);
    }
    return cuda_cell(e, sum_type_name(sum_type_of(inst)), address, offset);
}

/* The group's values by their place in the element, with zero in the gaps. */
static const char *group_values(cuda_emitter *e, ir_value last, group_extent extent)
{
    ir_type type = ir_type_of(e->fn, last);
    const char *name = sum_type_name(sum_type_of(ir_at(e->fn, last)));
    const char *cast = ir_is_float(type) ? "" : FORMAT(e, "(%s)", name);
    text parts[CUDA_MAX_GROUP] = {{0}};
    for (ir_value member = last; member; member = e->plan.writes[member].previous) {
        const ir_inst *inst = ir_at(e->fn, member);
        text *part = &parts[(inst->bits - extent.offset) / ir_type_size(type)];
        part->memory = e->memory;
        text_printf(part, "%s%s%s", part->length ? " + " : "", cast, cuda_value(e, inst->arg[1]));
    }

    text list = {.memory = e->memory};
    text_printf(&list, "aj_parts<%s, %" PRIu32 ">{", name, extent.span);
    for (uint32_t i = 0; i < extent.span; i++)
        text_printf(&list, "%s%s", i ? ", " : "", parts[i].length ? text_string(&parts[i]) : "0");
    text_puts(&list, "}");
    return text_string(&list);
}

static void emit_group(cuda_emitter *e, ir_value last)
{
    const ir_inst *inst = ir_at(e->fn, last);
    group_extent extent = group_extent_of(e->fn, &e->plan, last);
    const char *values = group_values(e, last, extent);
    const char *cell = sum_cell(e, inst, extent.offset);
    if (e->in_batch && is_batched(e->fn, &e->plan, last)) {
        write_line(&e->out, "aj_batch_put(batch, slot * %" PRIu32 " + %" PRIu32 ", %s, %s);",
                   e->plan.batches[inst->region].parts, e->plan.writes[last].place, cell, values);
        return;
    }
    if (e->plan.writes[last].method == WRITE_WARP_SUM) {
        write_line(&e->out, "aj_warp_add(%s, %s);", cell, values);
        return;
    }

    ir_value other_end = e->plan.writes[last].other_end;
    const char *kind = inst->op == IR_STORE ? "store" : other_end ? "edge" : "add";
    const char *operands = FORMAT(e, "%s, %s", cell, values);
    if (other_end > last)
        return;
    if (other_end)
        operands = FORMAT(e, "%s, %s, %s, %s, %s", cuda_value(e, end_index(e->fn, other_end)),
                          sum_cell(e, ir_at(e->fn, other_end), extent.offset),
                          group_values(e, other_end, extent), cuda_value(e, end_index(e->fn, last)),
                          operands);
    write_line(&e->out, "aj_spread_%s<%s>(%s, %s, staging);", kind,
               e->fn->roots.items[inst->root].facts.wide ? "i64" : "i32",
               cuda_parameter_name(e, CUDA_DATA, (uint32_t)inst->root, 0), operands);
}

static void emit_row(cuda_emitter *e, ir_value last)
{
    const char *values[ROW_CELLS] = {"0", "0", "0"};
    const ir_inst *centre = ir_at(e->fn, last);
    for (ir_value member = last; member; member = e->plan.writes[member].previous) {
        uint32_t place = e->plan.writes[member].place;
        values[place] = cuda_value(e, ir_at(e->fn, member)->arg[1]);
        centre = place == ROW_CELLS / 2 ? ir_at(e->fn, member) : centre;
    }
    const char *mask = once_mask(e, last);
    const char *cell = sum_cell(e, centre, centre->bits);
    write_line(&e->out, "aj_row_add<%s, %" PRIu32 ">(%s, %s, %s, %s, %s);",
               sum_type_name(sum_type_of(centre)), e->fn->roots.items[centre->root].element_size,
               mask ? mask : "true", cell, values[0], values[1], values[2]);
}

/* Goes through all of the copies, which ends the caller's loop. An offer of zero touches nothing.
 */
static void emit_offers(cuda_emitter *e, ir_value last)
{
    text cells = {.memory = e->memory};
    text words = {.memory = e->memory};
    text indices = {.memory = e->memory};
    for (ir_value member = last; member; member = e->plan.writes[member].previous) {
        const ir_inst *inst = ir_at(e->fn, member);
        for (e->copy = 0; e->copy < e->plan.width; e->copy++) {
            const char *mask = cuda_mask(e, member);
            const char *word = cuda_value(e, inst->arg[1]);
            const char *comma = cells.length ? ", " : "";
            text_printf(&cells, "%s%s", comma,
                        cuda_cell(e, "u32", cuda_value(e, inst->arg[0]), inst->bits));
            text_printf(&indices, "%s%s", comma, cuda_value(e, end_index(e->fn, member)));
            text_printf(&words, "%s%s", comma, mask ? FORMAT(e, "%s ? %s : 0", mask, word) : word);
        }
    }
    const char *offers = FORMAT(e, "{%s}, {%s}", text_string(&cells), text_string(&words));
    if (e->plan.writes[last].other_end)
        write_line(&e->out, "aj_offer_edges({%s}, %s);", text_string(&indices), offers);
    else
        write_line(&e->out, "aj_offer_bytes(%s);", offers);
}

static void emit_direct(cuda_emitter *e, ir_value v)
{
    const ir_inst *inst = ir_at(e->fn, v);
    const char *value = cuda_value(e, inst->arg[1]);
    if (inst->op == IR_STORE)
        write_masked(e, cuda_mask(e, v), FORMAT(e, "*%s = %s", plain_cell(e, inst), value));
    else if (is_table(e->variant, inst->root))
        write_once(e, v, FORMAT(e, "aj_add_nonzero(%s, %s)", sum_cell(e, inst, inst->bits), value));
    else
        emit_atomic(e, v);
}

/* A product that a zero gradient masks takes one predicated instruction to add. */
static void emit_block_sum(cuda_emitter *e, ir_value v)
{
    const ir_inst *inst = ir_at(e->fn, v);
    const char *sum = FORMAT(e, "%s_sums[%" PRIu32 "]", sum_type_name(sum_type_of(inst)),
                             e->plan.writes[v].place);
    const ir_inst *term = ir_at(e->fn, inst->arg[1]);
    const ir_inst *product = ir_at(e->fn, term->arg[1]);
    if (!e->fn->fuses || !ir_is_float(inst->type) || term->op != IR_SELECT ||
        product->op != IR_MUL || !ir_equals(e->fn, term->arg[2], 0) ||
        e->fn->roots.items[inst->root].role == IR_ROOT_ARGUMENT) {
        write_once(e, v, FORMAT(e, "%s += %s", sum, cuda_value(e, inst->arg[1])));
        return;
    }
    write_once(e, v,
               FORMAT(e, "if (%s) %s = fma(%s, %s, %s)", cuda_value(e, term->arg[0]), sum,
                      cuda_value(e, product->arg[0]), cuda_value(e, product->arg[1]), sum));
}

void cuda_emit_access(cuda_emitter *e, ir_value v)
{
    const ir_inst *inst = ir_at(e->fn, v);
    write_plan plan = e->plan.writes[v];
    if (inst->op == IR_LOAD)
        emit_load(e, v);
    else if (plan.method == WRITE_DIRECT)
        emit_direct(e, v);
    else if (plan.method == WRITE_BLOCK_SUM)
        emit_block_sum(e, v);
    else if (!plan.deferred && plan.method == WRITE_OFFER)
        emit_offers(e, v);
    else if (!plan.deferred && plan.method == WRITE_ROW)
        emit_row(e, v);
    else if (!plan.deferred)
        emit_group(e, v);
}
