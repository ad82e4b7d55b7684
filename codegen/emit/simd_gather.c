/* Loads from addresses that follow no pattern. Neighbouring scalars, such as a vec3's, are fetched
 * together for each lane and then shuffled apart, which beats a gather for each. */
#include "codegen/emit/simd_internal.h"

enum {
    RECORD_BYTES = SIMD_BLOCK_BYTES,
    MAX_RECORD_WIDTH = RECORD_BYTES / sizeof(int32_t),
    MAX_UNROLLED_GATHERS = 32 /* each takes a while to compile */
};

/* Whether idle lanes may read at offset 0, which a linear address need not have. */
static bool may_read_all_lanes(const simd_emitter *e, const ir_inst *load)
{
    return !e->fn->roots.items[load->root].facts.wide &&
           e->values[load->arg[0]].form == FORM_VECTOR;
}

static void gather_one(simd_emitter *e, ir_value v)
{
    const ir_inst *inst = ir_at(e->fn, v);
    const char *kind = e->fn->roots.items[inst->root].facts.wide ? "_wide" : "";
    if (may_read_all_lanes(e, inst) && !simd_is_avx512(e) &&
        e->unrolled_gathers++ < MAX_UNROLLED_GATHERS)
        kind = "_unrolled";
    const char *gathered =
        FORMAT(e, "aj_gather%s_%s(%s + %u, offsets%u, %s)", kind,
               ir_type_name(simd_stored_type(inst->type)), simd_name(e, inst->arg[0]),
               (unsigned)inst->bits, inst->arg[0], e->mask);
    simd_define(e, v, simd_from_stored(e, inst->type, gathered));
}

/* `members` are by field, from the first, and 0 in a gap. */
static void gather_record(simd_emitter *e, const ir_value *members, uint32_t used_width)
{
    const ir_inst *first = ir_at(e->fn, members[0]);
    uint32_t size = (uint32_t)ir_type_size(first->type);
    uint32_t width = RECORD_BYTES / size;
    e->record_gathers++;
    LINE(e, "aj_records records%u;", members[0]);
    LINE(e, "aj_gather_records(&records%u, %s + %u, offsets%u & %s, %u, %u);", members[0],
         simd_name(e, first->arg[0]), (unsigned)first->bits, first->arg[0], e->mask,
         used_width * size, width);
    const char *parts[MAX_RECORD_WIDTH] = {0};
    for (uint32_t part = 0; part < width; part++)
        parts[part] =
            FORMAT(e, "((v%s *)&records%u)[%u]", ir_type_name(first->type), members[0], part);
    for (uint32_t field = 0; field < used_width; field++) {
        if (members[field])
            simd_define(e, members[field],
                        simd_field_of(e, parts, (simd_records){width, width}, field));
    }
}

/* The member with the lowest offset from `from` on, or 0. */
static ir_value lowest_from(const simd_emitter *e, ir_value group, uint64_t from)
{
    ir_value lowest = 0;
    for (ir_value v = group; v; v = e->values[v].next) {
        uint64_t offset = ir_at(e->fn, v)->bits;
        if (offset >= from && (!lowest || offset < ir_at(e->fn, lowest)->bits))
            lowest = v;
    }
    return lowest;
}

void simd_emit_gathers(simd_emitter *e, ir_value group)
{
    const ir_inst *first = ir_at(e->fn, group);
    uint64_t size = ir_type_size(first->type);
    bool takes_records = size >= sizeof(int32_t) && may_read_all_lanes(e, first);
    for (ir_value v = lowest_from(e, group, 0); v;) {
        uint64_t start = ir_at(e->fn, v)->bits;
        ir_value members[MAX_RECORD_WIDTH] = {0};
        uint32_t used_width = 0;
        do {
            used_width = (uint32_t)((ir_at(e->fn, v)->bits - start) / size + 1);
            members[used_width - 1] = v;
            v = lowest_from(e, group, ir_at(e->fn, v)->bits + 1);
        } while (takes_records && v && ir_at(e->fn, v)->bits < start + RECORD_BYTES);

        if (used_width == 1)
            gather_one(e, members[0]);
        else
            gather_record(e, members, used_width);
    }
}
