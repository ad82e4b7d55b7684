/* Between records that lie side by side in memory, and one vector for each of their fields. With
 * `width` scalars in a record, the lanes' records fill `width` vectors: the parts. */
#include "codegen/emit/simd_internal.h"

enum {
    NO_SOURCE = -1
};

/* Which lane of which vector each lane of a result takes. */
typedef struct {
    int source[SIMD_MAX_LANES];
    uint32_t lane[SIMD_MAX_LANES];
} picks;

const char *simd_shuffle(const simd_emitter *e, const char *a, const char *b, const int *lanes)
{
    text out = {.memory = e->memory};
    text_printf(&out, "AJ_SHUFFLE(%s, %s", a, b);
    for (uint32_t lane = 0; lane < e->lanes; lane++)
        text_printf(&out, ",%d", lanes[lane]);
    text_puts(&out, ")");
    return text_string(&out);
}

/* Takes in one source after another. Lanes without a source repeat some other lane. */
static const char *pick(const simd_emitter *e, const char *const *sources, uint32_t count,
                        const picks *p)
{
    if (count == 1)
        return sources[0];
    const char *result = NULL;
    int place[SIMD_MAX_LANES] = {0}; /* of each lane's value within `result` */
    bool is_shuffled = false;
    for (int source = 0; source < (int)count; source++) {
        bool is_used = false;
        for (uint32_t lane = 0; lane < e->lanes; lane++) {
            if (p->source[lane] == source) {
                place[lane] = (int)(p->lane[lane] + (result ? e->lanes : 0));
                is_used = true;
            }
        }
        if (!is_used)
            continue;
        is_shuffled = result != NULL;
        result = is_shuffled ? simd_shuffle(e, result, sources[source], place) : sources[source];
        for (uint32_t lane = 0; is_shuffled && lane < e->lanes; lane++)
            place[lane] = (int)lane;
    }
    return is_shuffled || !result ? result : simd_shuffle(e, result, result, place);
}

const char *simd_field_of(const simd_emitter *e, const char *const *parts, uint32_t width,
                          uint32_t field)
{
    picks p = {0};
    for (uint32_t lane = 0; lane < e->lanes; lane++) {
        p.source[lane] = (int)((lane * width + field) / e->lanes);
        p.lane[lane] = (lane * width + field) % e->lanes;
    }
    return pick(e, parts, width, &p);
}

const char *simd_part_of(const simd_emitter *e, const char *const *fields, uint32_t width,
                         uint32_t part)
{
    picks p = {0};
    for (uint32_t lane = 0; lane < e->lanes; lane++) {
        uint32_t scalar = part * e->lanes + lane;
        p.source[lane] = fields[scalar % width] ? (int)(scalar % width) : NO_SOURCE;
        p.lane[lane] = scalar / width;
    }
    return pick(e, fields, width, &p);
}
