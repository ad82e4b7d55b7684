/* Runs: groups of accesses whose lanes lie a few scalars apart. With `width` scalars from one lane
 * to the next, the memory fills `width` vectors, and shuffles sort those into one vector for each
 * field, or back. */
#include "codegen/emit/simd_internal.h"

enum {
    /* A run that uses less of its memory than this part loses to a gather. */
    MAX_WIDTH_PER_MEMBER = 4,
    NO_SOURCE = -1
};

typedef struct {
    simd_emitter *e;
    const ir_inst *first;
    const char *type;
    uint32_t size; /* of a scalar */
    uint32_t width;
    uint32_t count;
    ir_value members[SIMD_MAX_RUN]; /* by field; 0 in a gap */
    bool touches_gaps;              /* they belong to the lane's own element, and are only read */
} run;

/* Which lane of which vector each lane of a shuffle's result takes. */
typedef struct {
    int source[SIMD_MAX_LANES];
    uint32_t lane[SIMD_MAX_LANES];
} picks;

/* False if the group cannot be a run. */
static bool describe(simd_emitter *e, ir_value group, run *r)
{
    const ir_inst *first = ir_at(e->fn, group);
    const value_info *address = &e->values[first->arg[0]];
    uint32_t size = (uint32_t)ir_type_size(first->type);
    *r = (run){.e = e, .first = first, .size = size, .width = (uint32_t)address->step / size};
    r->type = ir_type_name(simd_stored_type(first->type));
    if (address->form != FORM_LINEAR || address->step % size || r->width > SIMD_MAX_RUN)
        return false;
    for (ir_value v = group; v; v = e->values[v].next) {
        uint64_t field = ir_at(e->fn, v)->bits / size;
        if (field >= r->width)
            return false;
        r->members[field] = v;
        r->count++;
    }
    r->touches_gaps = first->op == IR_LOAD && !ir_at(e->fn, first->arg[0])->arg[IR_BYTE_OFFSET] &&
                      address->step == e->fn->roots.items[first->root].element_size;
    return true;
}

bool simd_is_run(simd_emitter *e, ir_value group)
{
    run r;
    if (!describe(e, group, &r) || r.width > r.count * MAX_WIDTH_PER_MEMBER)
        return false;
    if (r.first->op != IR_LOAD && r.first->op != IR_STORE && !simd_adds_plainly(e, r.first))
        return false;
    bool can_skip_gaps = e->options->masked_memory && r.size >= sizeof(int32_t);
    return r.count == r.width || r.touches_gaps || can_skip_gaps;
}

static const char *shuffle(const simd_emitter *e, const char *a, const char *b, const int *lanes)
{
    text out = {.memory = e->memory};
    text_printf(&out, "AJ_SHUFFLE(%s, %s", a, b);
    for (uint32_t lane = 0; lane < e->lanes; lane++)
        text_printf(&out, ",%d", lanes[lane]);
    text_puts(&out, ")");
    return text_string(&out);
}

/* Takes in one source after another. Lanes without a source repeat some other lane. */
static const char *pick(const run *r, const char *const *sources, const picks *p)
{
    uint32_t lanes = r->e->lanes;
    if (r->width == 1)
        return sources[0];
    const char *result = NULL;
    int place[SIMD_MAX_LANES] = {0}; /* of each lane's value within `result` */
    bool is_shuffled = false;
    for (int source = 0; source < (int)r->width; source++) {
        bool is_used = false;
        for (uint32_t lane = 0; lane < lanes; lane++) {
            if (p->source[lane] == source) {
                place[lane] = (int)(p->lane[lane] + (result ? lanes : 0));
                is_used = true;
            }
        }
        if (!is_used)
            continue;
        is_shuffled = result != NULL;
        result = is_shuffled ? shuffle(r->e, result, sources[source], place) : sources[source];
        for (uint32_t lane = 0; is_shuffled && lane < lanes; lane++)
            place[lane] = (int)lane;
    }
    return is_shuffled || !result ? result : shuffle(r->e, result, result, place);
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
    return shuffle(r->e, mask, "(vbool)0", owners);
}

static const char *part_address(const run *r, uint32_t part, const char *address)
{
    return part ? FORMAT(r->e, "%s + %u", address, part * r->e->lanes * r->size) : address;
}

static void load_run(const run *r, const char *address, const char *mask, bool merges)
{
    simd_emitter *e = r->e;
    const char *parts[SIMD_MAX_RUN] = {0};
    for (uint32_t part = 0; part < r->width; part++) {
        parts[part] = FORMAT(e, "aj_load_%s(%s, %s)", r->type, part_address(r, part, address),
                             part_mask(r, part, mask));
        if (r->width == 1)
            break;
        const char *name =
            FORMAT(e, "part%u%c", (unsigned)(r->first - ir_at(e->fn, 0)), 'a' + part);
        LINE(e, "v%s %s = %s;", r->type, name, parts[part]);
        parts[part] = name;
    }
    for (uint32_t field = 0; field < r->width; field++) {
        ir_value v = r->members[field];
        if (!v)
            continue;
        picks p = {0};
        for (uint32_t lane = 0; lane < e->lanes; lane++) {
            p.source[lane] = (int)((lane * r->width + field) / e->lanes);
            p.lane[lane] = (lane * r->width + field) % e->lanes;
        }
        const char *value = simd_from_stored(e, r->first->type, pick(r, parts, &p));
        const char *name = simd_name(e, v);
        if (merges)
            LINE(e, "%s = %s;", name, simd_select(e, r->first->type, mask, value, name));
        else
            simd_define(e, v, value);
    }
}

static void write_run(const run *r, const char *address, const char *mask)
{
    simd_emitter *e = r->e;
    const char *fields[SIMD_MAX_RUN] = {0};
    for (uint32_t field = 0; field < r->width; field++) {
        if (r->members[field])
            fields[field] = simd_to_stored(e, ir_at(e->fn, r->members[field])->arg[1]);
    }
    for (uint32_t part = 0; part < r->width; part++) {
        picks p = {0};
        for (uint32_t lane = 0; lane < e->lanes; lane++) {
            uint32_t scalar = part * e->lanes + lane;
            p.source[lane] = fields[scalar % r->width] ? (int)(scalar % r->width) : NO_SOURCE;
            p.lane[lane] = scalar / r->width;
        }
        const char *values = pick(r, fields, &p);
        if (values)
            LINE(e, "aj_%s_%s(%s, %s, %s);", r->first->op == IR_STORE ? "store" : "add_to", r->type,
                 part_address(r, part, address), values, part_mask(r, part, mask));
    }
}

static void access_run(const run *r, const char *address, const char *mask, bool merges)
{
    if (r->first->op == IR_LOAD)
        load_run(r, address, mask, merges);
    else
        write_run(r, address, mask);
}

void simd_emit_run(simd_emitter *e, ir_value group)
{
    run r;
    (void)describe(e, group, &r);
    const value_info *address = &e->values[r.first->arg[0]];
    if (!address->wrapped) {
        access_run(&r, address->name, e->mask, false);
        return;
    }

    /* Lanes with a negative index make a second run, at the array's end. */
    const ir_inst *index = ir_at(e->fn, address->wrapped);
    const char *negative = FORMAT(e, "%s < 0", simd_vector(e, index->arg[0]));
    LINE(e, "vbool back%u = %s;", group, simd_as_mask(e, index->type, negative));
    access_run(&r, address->name, FORMAT(e, "(%s & ~back%u)", e->mask, group), false);
    LINE(e, "if (AJ_RARELY(%s < 0)) {", simd_name(e, index->arg[0]));
    const char *far_end = FORMAT(e, "%s + (i64)%s * %u", address->name, simd_name(e, index->arg[1]),
                                 e->fn->roots.items[r.first->root].element_size);
    access_run(&r, far_end, FORMAT(e, "(%s & back%u)", e->mask, group), true);
    LINE(e, "}");
}
