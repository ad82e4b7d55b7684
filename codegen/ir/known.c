#include "codegen/ir/known.h"

#include <string.h>

enum {
    FIRST_CAPACITY = 64
};

/* The hash spares a look at the instruction, which is rarely in the processor's cache. */
typedef struct {
    ir_value value;
    uint32_t hash;
} slot;

/* Open addressing. A value whose region has closed is replaced by the next equal one. */
struct ir_value_table {
    slot *slots;
    uint32_t count;
    uint32_t capacity;
};

static uint32_t hash_of(const ir_inst *inst)
{
    const uint64_t golden_ratio = 0x9E3779B97F4A7C15U;
    uint64_t hash = (inst->bits ^ (inst->bits >> 32)) * golden_ratio;
    hash = (hash + inst->op * IR_TYPE_COUNT + inst->type) * golden_ratio;
    hash = (hash + (uint32_t)inst->root) * golden_ratio;
    for (int i = 0; i < IR_MAX_OPERANDS; i++)
        hash = (hash + inst->arg[i]) * golden_ratio;
    return (uint32_t)(hash >> 32);
}

static bool same(const ir_inst *a, const ir_inst *b)
{
    return a->op == b->op && a->type == b->type && a->bits == b->bits && a->root == b->root &&
           a->flags == b->flags && !memcmp(a->arg, b->arg, sizeof a->arg);
}

/* With a NULL `inst`, the first free slot for the hash. */
static slot *find_slot(const ir_func *fn, const ir_inst *inst, uint32_t hash)
{
    const struct ir_value_table *known = fn->known;
    uint32_t mask = known->capacity - 1;
    for (uint32_t position = hash & mask;; position = (position + 1) & mask) {
        slot *found = &known->slots[position];
        if (!found->value || (inst && found->hash == hash && same(ir_at(fn, found->value), inst)))
            return found;
    }
}

static void grow(ir_func *fn)
{
    const struct ir_value_table *old = fn->known;
    struct ir_value_table *larger = NEW(fn->memory, struct ir_value_table);
    larger->capacity = old ? 2 * old->capacity : FIRST_CAPACITY;
    while (larger->capacity < fn->insts.capacity)
        larger->capacity *= 2;
    larger->slots = NEW_ARRAY(fn->memory, slot, larger->capacity);
    larger->count = old ? old->count : 0;
    fn->known = larger;
    for (uint32_t i = 0; old && i < old->capacity; i++) {
        if (old->slots[i].value)
            *find_slot(fn, NULL, old->slots[i].hash) = old->slots[i];
    }
}

ir_value ir_find_known(const ir_func *fn, const ir_inst *inst)
{
    ir_value found = fn->known ? find_slot(fn, inst, hash_of(inst))->value : 0;
    bool region_closed = ir_at(fn, ir_at(fn, found)->region)->link != 0;
    return region_closed ? 0 : found;
}

void ir_add_known(ir_func *fn, ir_value value)
{
    if (!fn->known || 2 * fn->known->count >= fn->known->capacity)
        grow(fn);
    uint32_t hash = hash_of(ir_at(fn, value));
    slot *place = find_slot(fn, ir_at(fn, value), hash);
    fn->known->count += !place->value;
    *place = (slot){value, hash};
}
