/* Lines: accumulations into a[j - 1], a[j], a[j + 1] and the like, as a stencil's adjoint makes.
 *
 * Each such load would overlap the store before it in part, which stalls the CPU. So a line's adds
 * are shifted into place in two registers. After each vector of threads the lower goes to memory,
 * and the upper, which holds what spilled past the last lane, takes its place. */
#include "codegen/emit/simd_internal.h"

enum {
    MAX_LINES = 16
};

typedef struct {
    ir_value first;
    int64_t lowest; /* offset from the thread's index */
    int64_t highest;
} line;

static const ir_inst *element_of(const simd_emitter *e, ir_value add)
{
    return ir_at(e->fn, ir_at(e->fn, add)->arg[0]);
}

/* Whether `v` adds to a row that is steady, at the thread's index plus a constant. */
static bool is_candidate(const simd_emitter *e, ir_value v, int64_t *offset)
{
    const ir_inst *inst = ir_at(e->fn, v);
    if (!simd_adds_plainly(e, inst) || ir_shared_usage(e->fn, inst->root) != IR_ACCUMULATES)
        return false;
    const value_info *address = &e->values[inst->arg[0]];
    if (address->form != FORM_LINEAR || address->step != (int64_t)ir_type_size(inst->type))
        return false;
    const ir_inst *element = element_of(e, v);
    uint32_t last = e->fn->roots.items[inst->root].ndim - 1;
    for (uint32_t axis = 0; axis < last; axis++) {
        if (e->values[element->arg[axis]].steady == STEADY_NOT)
            return false;
    }
    return !element->arg[IR_BYTE_OFFSET] &&
           simd_find_offset(e->fn, element->arg[last], e->last_axis, offset);
}

static bool share_a_row(const simd_emitter *e, ir_value a, ir_value b)
{
    const ir_inst *first = element_of(e, a);
    const ir_inst *second = element_of(e, b);
    if (first->root != second->root || ir_type_of(e->fn, a) != ir_type_of(e->fn, b))
        return false;
    for (uint32_t axis = 0; axis + 1 < e->fn->roots.items[first->root].ndim; axis++) {
        if (first->arg[axis] != second->arg[axis])
            return false;
    }
    return true;
}

/* `count` if there is none. */
static uint32_t find_line(const simd_emitter *e, const line *lines, uint32_t count, ir_value v)
{
    uint32_t i = 0;
    while (i < count && !share_a_row(e, lines[i].first, v))
        i++;
    return i;
}

void simd_plan_lines(simd_emitter *e)
{
    if (simd_runs_blocks(e))
        return;
    line lines[MAX_LINES];
    uint32_t count = 0;
    int64_t offset = 0;
    for (ir_value v = 1; v < e->fn->insts.count; v++) {
        uint32_t i = is_candidate(e, v, &offset) ? find_line(e, lines, count, v) : MAX_LINES;
        if (i == MAX_LINES)
            continue;
        if (i == count)
            lines[count++] = (line){v, offset, offset};
        lines[i].lowest = offset < lines[i].lowest ? offset : lines[i].lowest;
        lines[i].highest = offset > lines[i].highest ? offset : lines[i].highest;
    }
    for (ir_value v = 1; v < e->fn->insts.count; v++) {
        uint32_t i = is_candidate(e, v, &offset) ? find_line(e, lines, count, v) : count;
        if (i == count || lines[i].highest == lines[i].lowest ||
            lines[i].highest - lines[i].lowest > e->lanes)
            continue;
        e->values[v].line = lines[i].first;
        e->values[v].shift = (int)(offset - lines[i].lowest);
        if (v == lines[i].first)
            PUSH(e->memory, &e->lines, v);
    }
}

void simd_add_to_line(simd_emitter *e, ir_value v)
{
    const ir_inst *inst = ir_at(e->fn, v);
    ir_value first = e->values[v].line;
    int shift = e->values[v].shift;
    const char *zero = FORMAT(e, "(v%s)0", ir_type_name(inst->type));
    const char *added = FORMAT(e, "added%u", v);
    LINE(e, "v%s %s = %s;", ir_type_name(inst->type), added,
         simd_select(e, inst->type, e->mask, simd_vector(e, inst->arg[1]), zero));
    LINE(e, "line%u = %s - ((i64)tid%u + %d) * %zu;", first, simd_name(e, inst->arg[0]),
         e->last_axis, shift, ir_type_size(inst->type));

    int window[SIMD_MAX_LANES] = {0};
    for (int lane = 0; lane < (int)e->lanes; lane++)
        window[lane] = (int)e->lanes + lane - shift;
    LINE(e, "lower%u += %s;", first, simd_shuffle(e, zero, added, window));
    if (shift)
        LINE(e, "upper%u += %s;", first, simd_shuffle(e, added, zero, window));
}

static void add_to_memory(simd_emitter *e, ir_value first)
{
    ir_type type = ir_type_of(e->fn, first);
    LINE(e, "aj_add_nonzero_%s(line%u + (u32)tid%u * %zul, lower%u);", ir_type_name(type), first,
         e->last_axis, ir_type_size(type), first);
}

void simd_emit_lines(simd_emitter *e, line_stage stage)
{
    for (uint32_t i = 0; i < e->lines.count; i++) {
        ir_value first = e->lines.items[i];
        switch (stage) {
        case LINES_BEFORE_ROW:
            LINE(e, "char *line%u = 0;", first);
            LINE(e, "v%s lower%u = 0, upper%u = 0;", ir_type_name(ir_type_of(e->fn, first)), first,
                 first);
            break;
        case LINES_AFTER_VECTOR:
            add_to_memory(e, first);
            LINE(e, "lower%u = upper%u;", first, first);
            LINE(e, "upper%u = 0;", first);
            break;
        case LINES_AFTER_ROW:
            add_to_memory(e, first);
            break;
        }
    }
}
