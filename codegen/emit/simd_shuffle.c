/* Between records that lie side by side in memory, and one vector for each of their fields. With
 * `width` scalars in a record, the lanes' records fill `width` vectors: the parts.
 *
 * Below AVX-512, a shuffle is quick only within a block of 16 bytes. So parts may be blocked: each
 * block of lanes then finds its own records in the same block of each part. */
#include "codegen/emit/simd_internal.h"

enum {
    NO_SOURCE = -1,
    QUAD = 4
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
static const char *pick_in_turn(const simd_emitter *e, const char *const *sources, uint32_t count,
                                const picks *p)
{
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

/* In each block of four lanes: two lanes of that block of `a`, and then two of `b`. */
static const char *two_and_two(const simd_emitter *e, const char *a, const char *b,
                               const uint32_t *taken)
{
    int lanes[SIMD_MAX_LANES] = {0};
    for (uint32_t lane = 0; lane < e->lanes; lane++) {
        uint32_t place = lane % QUAD;
        lanes[lane] = (int)(lane - place + taken[place] + (place < 2 ? 0 : e->lanes));
    }
    return simd_shuffle(e, a, b, lanes);
}

/* For picks that repeat in each block of four. The first two shuffles take whole pairs of lanes, so
 * that neighbouring results share them. */
static const char *pick_by_pairs(const simd_emitter *e, const char *const *sources, const picks *p)
{
    const char *halves[2] = {0};
    uint32_t within_halves[QUAD] = {0};
    for (uint32_t first = 0; first < QUAD; first += 2) {
        uint32_t a = p->lane[first];
        uint32_t b = p->lane[first + 1];
        halves[first / 2] = two_and_two(e, sources[p->source[first]], sources[p->source[first + 1]],
                                        (uint32_t[]){a & ~1U, a | 1, b & ~1U, b | 1});
        within_halves[first] = a % 2;
        within_halves[first + 1] = 2 + b % 2;
    }
    return two_and_two(e, halves[0], halves[1], within_halves);
}

static const char *pick(const simd_emitter *e, const char *const *sources, simd_records shape,
                        const picks *p)
{
    if (shape.width == 1)
        return sources[0];
    bool by_pairs = shape.block == QUAD;
    for (uint32_t lane = 0; lane < QUAD; lane++)
        by_pairs &= p->source[lane] != NO_SOURCE;
    return by_pairs ? pick_by_pairs(e, sources, p) : pick_in_turn(e, sources, shape.width, p);
}

/* Counting the scalars of all the records from the first, the one in this lane of this part. */
static uint32_t scalar_at(simd_records shape, uint32_t part, uint32_t lane)
{
    return (lane / shape.block * shape.width + part) * shape.block + lane % shape.block;
}

/* The reverse: makes `lane` of the picks take that scalar from the parts. */
static void take_scalar(picks *p, uint32_t lane, simd_records shape, uint32_t scalar)
{
    uint32_t block = scalar / shape.block;
    p->source[lane] = (int)(block % shape.width);
    p->lane[lane] = block / shape.width * shape.block + scalar % shape.block;
}

const char *simd_field_of(const simd_emitter *e, const char *const *parts, simd_records shape,
                          uint32_t field)
{
    picks p = {0};
    for (uint32_t lane = 0; lane < e->lanes; lane++)
        take_scalar(&p, lane, shape, lane * shape.width + field);
    return pick(e, parts, shape, &p);
}

const char *simd_part_of(const simd_emitter *e, const char *const *fields, simd_records shape,
                         uint32_t part)
{
    picks p = {0};
    for (uint32_t lane = 0; lane < e->lanes; lane++) {
        uint32_t scalar = scalar_at(shape, part, lane);
        p.source[lane] = fields[scalar % shape.width] ? (int)(scalar % shape.width) : NO_SOURCE;
        p.lane[lane] = scalar / shape.width;
    }
    return pick(e, fields, shape, &p);
}

const char *simd_reblock(const simd_emitter *e, const char *const *parts, simd_records from,
                         simd_records to, uint32_t part)
{
    picks p = {0};
    for (uint32_t lane = 0; lane < e->lanes; lane++)
        take_scalar(&p, lane, from, scalar_at(to, part, lane));
    return pick_in_turn(e, parts, from.width, &p);
}
