/* Runs: groups of accesses whose lanes lie a few scalars apart, and so move as whole vectors. */
#include "codegen/emit/simd_internal.h"

enum {
    /* A run that uses less of its memory than this part loses to a gather. */
    MAX_WIDTH_PER_MEMBER = 4,

    /* An access that may be a run is compiled both ways. */
    MAX_GUESSED_RUNS = 32
};

typedef struct {
    simd_emitter *e;
    ir_value group;
    const ir_inst *first;
    const char *type;
    uint32_t size;  /* of a scalar */
    uint32_t width; /* scalars from one lane to the next */
    uint32_t count;
    ir_value members[SIMD_MAX_RUN]; /* by field; 0 in a gap */
    bool touches_gaps;              /* they belong to the lane's own element, and are only read */
} run;

/* In bytes. If only the running code can tell, the likeliest: that of a row that the group spans.
 */
static uint64_t lane_distance(const simd_emitter *e, ir_value group)
{
    const ir_inst *first = ir_at(e->fn, group);
    const value_info *address = &e->values[first->arg[0]];
    if (address->form == FORM_LINEAR)
        return (uint64_t)address->step;
    uint64_t element_size = e->fn->roots.items[first->root].element_size;
    uint64_t elements = 1;
    for (ir_value v = group; v; v = e->values[v].next) {
        uint64_t reached = ir_at(e->fn, v)->bits / element_size + 1;
        elements = reached > elements ? reached : elements;
    }
    bool is_likely = address->likely == LIKELY_NEXT_ELEMENT ||
                     (address->likely == LIKELY_NEXT_ROW && elements > 1);
    return is_likely ? elements * element_size : 0;
}

/* False if the group cannot be a run. */
static bool describe(simd_emitter *e, ir_value group, run *r)
{
    const ir_inst *first = ir_at(e->fn, group);
    uint64_t distance = lane_distance(e, group);
    uint32_t size = (uint32_t)ir_type_size(first->type);
    *r = (run){.e = e, .group = group, .first = first, .size = size};
    r->type = ir_type_name(simd_stored_type(first->type));
    if (distance % size || distance / size > SIMD_MAX_RUN)
        return false;
    r->width = (uint32_t)(distance / size);
    for (ir_value v = group; v; v = e->values[v].next) {
        uint64_t field = ir_at(e->fn, v)->bits / size;
        if (field >= r->width)
            return false;
        r->members[field] = v;
        r->count++;
    }
    r->touches_gaps = first->op == IR_LOAD && !ir_at(e->fn, first->arg[0])->arg[IR_BYTE_OFFSET] &&
                      distance == e->fn->roots.items[first->root].element_size;
    return true;
}

static bool has_gaps(const run *r)
{
    return r->count < r->width && !r->touches_gaps;
}

static bool pays(const run *r)
{
    if (r->width > r->count * MAX_WIDTH_PER_MEMBER)
        return false;
    if (r->first->op != IR_LOAD && r->first->op != IR_STORE && !simd_adds_plainly(r->e, r->first))
        return false;
    bool can_skip_gaps = r->e->options->masked_memory && r->size >= sizeof(int32_t);
    return !has_gaps(r) || can_skip_gaps;
}

static simd_records as_in_memory(const run *r)
{
    return (simd_records){r->width, r->e->lanes};
}

/* The parts that the shuffles work on. Blocks move singly, which only pays without a mask. */
static simd_records as_shuffled(const run *r)
{
    bool blocked =
        r->width > 1 && !has_gaps(r) && r->size >= sizeof(int32_t) && !simd_is_avx512(r->e);
    return blocked ? (simd_records){r->width, SIMD_BLOCK_BYTES / r->size} : as_in_memory(r);
}

static bool is_blocked(const run *r)
{
    return as_shuffled(r).block != r->e->lanes;
}

/* The lanes of one vector of memory that the threads in `mask` touch. */
static const char *part_mask(const run *r, uint32_t part, const char *mask)
{
    if (r->width == 1)
        return mask;
    uint32_t lanes = r->e->lanes;
    int owners[SIMD_MAX_LANES] = {0};
    for (uint32_t lane = 0; lane < lanes; lane++) {
        uint32_t scalar = part * lanes + lane;
        bool is_touched = r->touches_gaps || r->members[scalar % r->width];
        owners[lane] = (int)(is_touched ? scalar / r->width : lanes);
    }
    return simd_shuffle(r->e, mask, "(vbool)0", owners);
}

/* The arguments that say which lanes of one vector of memory move. */
static const char *part_lanes(const run *r, uint32_t part, const char *mask)
{
    bool is_partial = has_gaps(r) || is_blocked(r);
    return FORMAT(r->e, "%s, %s", part_mask(r, part, mask),
                  is_partial ? "0" : FORMAT(r->e, "aj_all(%s)", mask));
}

static const char *part_address(const run *r, uint32_t part, const char *address)
{
    return part ? FORMAT(r->e, "%s + %u", address, part * r->e->lanes * r->size) : address;
}

/* The arguments that say where the blocks of a part are. */
static const char *part_blocks(const run *r, uint32_t part, const char *address)
{
    return FORMAT(r->e, "%s + %u, %u", address, part * SIMD_BLOCK_BYTES,
                  r->width * SIMD_BLOCK_BYTES);
}

/* Gives each of the parts a variable. */
static void name_parts(const run *r, const char *prefix, const char **parts)
{
    for (uint32_t part = 0; part < r->width; part++) {
        const char *name = FORMAT(r->e, "%s%u%c", prefix, r->group, 'a' + part);
        LINE(r->e, "v%s %s = %s;", r->type, name, parts[part]);
        parts[part] = name;
    }
}

static void load_parts(const run *r, const char *address, const char *mask, const char **parts)
{
    for (uint32_t part = 0; part < r->width; part++)
        parts[part] = FORMAT(r->e, "aj_load_%s(%s, %s)", r->type, part_address(r, part, address),
                             part_lanes(r, part, mask));
    if (r->width > 1)
        name_parts(r, "part", parts);
}

static void load_blocked(const run *r, const char *address, const char *mask, const char **parts)
{
    simd_emitter *e = r->e;
    for (uint32_t part = 0; part < r->width; part++)
        parts[part] = "0";
    name_parts(r, "blocks", parts);
    LINE(e, "if (AJ_RARELY(!aj_all(%s))) {", mask);
    const char *masked[SIMD_MAX_RUN] = {0};
    load_parts(r, address, mask, masked);
    for (uint32_t part = 0; part < r->width; part++)
        LINE(e, "%s = %s;", parts[part],
             simd_reblock(e, masked, as_in_memory(r), as_shuffled(r), part));
    LINE(e, "} else {");
    for (uint32_t part = 0; part < r->width; part++)
        LINE(e, "%s = aj_load_blocks_%s(%s);", parts[part], r->type, part_blocks(r, part, address));
    LINE(e, "}");
}

static void load_run(const run *r, const char *address, const char *mask, bool merges)
{
    simd_emitter *e = r->e;
    const char *parts[SIMD_MAX_RUN] = {0};
    if (is_blocked(r))
        load_blocked(r, address, mask, parts);
    else
        load_parts(r, address, mask, parts);
    for (uint32_t field = 0; field < r->width; field++) {
        ir_value v = r->members[field];
        if (!v)
            continue;
        ir_type type = r->first->type;
        const char *value =
            simd_from_stored(e, type, simd_field_of(e, parts, as_shuffled(r), field));
        simd_define(e, v, merges ? simd_select(e, type, mask, value, simd_name(e, v)) : value);
    }
}

static const char *write_name(const run *r)
{
    return r->first->op == IR_STORE ? "store" : "add_to";
}

/* Whether the run fills whole cache lines, which need not be read first. */
static bool can_stream(const run *r)
{
    const simd_emitter *e = r->e;
    return e->is_light && !r->first->region && r->width == 1 && r->size >= sizeof(int32_t) &&
           e->values[r->first->arg[0]].form == FORM_LINEAR &&
           ir_shared_usage(e->fn, r->first->root) == IR_STORES;
}

static void write_part(const run *r, uint32_t part, const char *values, const char *address,
                       const char *mask)
{
    bool streams = can_stream(r);
    r->e->streams |= streams;
    LINE(r->e, "aj_%s_%s(%s, %s, %s);", streams ? "stream" : write_name(r), r->type,
         part_address(r, part, address), values, part_lanes(r, part, mask));
}

static void write_blocked(const run *r, const char *address, const char *mask, const char **parts)
{
    simd_emitter *e = r->e;
    name_parts(r, "blocks", parts);
    LINE(e, "if (AJ_RARELY(!aj_all(%s))) {", mask);
    for (uint32_t part = 0; part < r->width; part++)
        write_part(r, part, simd_reblock(e, parts, as_shuffled(r), as_in_memory(r), part), address,
                   mask);
    LINE(e, "} else {");
    for (uint32_t part = 0; part < r->width; part++)
        LINE(e, "aj_%s_blocks_%s(%s, %s);", write_name(r), r->type, part_blocks(r, part, address),
             parts[part]);
    LINE(e, "}");
}

static void write_run(const run *r, const char *address, const char *mask)
{
    simd_emitter *e = r->e;
    const char *fields[SIMD_MAX_RUN] = {0};
    const char *parts[SIMD_MAX_RUN] = {0};
    for (uint32_t field = 0; field < r->width; field++) {
        if (r->members[field])
            fields[field] = simd_to_stored(e, ir_at(e->fn, r->members[field])->arg[1]);
    }
    for (uint32_t part = 0; part < r->width; part++)
        parts[part] = simd_part_of(e, fields, as_shuffled(r), part);
    if (is_blocked(r)) {
        write_blocked(r, address, mask, parts);
        return;
    }
    for (uint32_t part = 0; part < r->width; part++) {
        if (parts[part])
            write_part(r, part, parts[part], address, mask);
    }
}

static void access_run(const run *r, const char *address, const char *mask, bool merges)
{
    if (r->first->op == IR_LOAD)
        load_run(r, address, mask, merges);
    else
        write_run(r, address, mask);
}

/* Lanes with a negative index make a second run, at the array's end. */
static void emit_wrapping(const run *r, const value_info *address)
{
    simd_emitter *e = r->e;
    const ir_inst *index = ir_at(e->fn, address->wrapped);
    const char *negative = FORMAT(e, "%s < 0", simd_vector(e, index->arg[0]));
    LINE(e, "vbool back%u = %s;", r->group, simd_as_mask(e, index->type, negative));
    access_run(r, address->name, FORMAT(e, "(%s & ~back%u)", e->mask, r->group), false);
    LINE(e, "if (AJ_RARELY(%s < 0)) {", simd_name(e, index->arg[0]));
    const char *far_end = FORMAT(e, "%s + (i64)%s * %u", address->name, simd_name(e, index->arg[1]),
                                 e->fn->roots.items[r->first->root].element_size);
    access_run(r, far_end, FORMAT(e, "(%s & back%u)", e->mask, r->group), true);
    LINE(e, "}");
}

static void emit_if_run(const run *r)
{
    simd_emitter *e = r->e;
    for (ir_value v = r->group; v && r->first->op == IR_LOAD; v = e->values[v].next)
        simd_define(e, v, "0");
    const char *start = simd_open_run(e, r->first->arg[0], r->width * r->size);
    access_run(r, start, e->mask, false);
    LINE(e, "} else {");
    simd_emit_apart(e, r->group);
    LINE(e, "}");
}

bool simd_emit_run(simd_emitter *e, ir_value group)
{
    run r;
    if (!describe(e, group, &r) || !pays(&r))
        return false;
    const value_info *address = &e->values[r.first->arg[0]];
    if (address->form != FORM_LINEAR && e->guessed_runs++ >= MAX_GUESSED_RUNS)
        return false;
    if (address->form != FORM_LINEAR)
        emit_if_run(&r);
    else if (address->wrapped)
        emit_wrapping(&r, address);
    else
        access_run(&r, address->name, e->mask, false);
    return true;
}
