#include "codegen/sums/staging.h"

#include <float.h>
#include <limits.h>

#include "codegen/sums/fixed_point.h"

enum {
    WORD_BYTES = sizeof(uint32_t),
    EXPONENT_SHIFT = FLT_MANT_DIG - 1,
    BYTES_PER_PACK = WORD_BYTES * sizeof(float) /* of an element, whose magnitudes fill a word */
};

static int32_t add_root(arena *names, ir_func *fn, int32_t source, const char *name,
                        uint32_t element_size)
{
    ir_root root = fn->roots.items[source];
    root.name = arena_printf(names, "%s.%s", root.name, name);
    root.role = IR_ROOT_STAGING;
    root.source = (uint32_t)source;
    root.element_size = element_size;
    root.facts.coincides = false;
    root.facts.wide = true;
    return ir_add_root(fn, root);
}

/* Of an element with `bytes` for each scalar that the accumulation could reach. */
static uint32_t grown_size(const ir_func *fn, const ir_inst *add, size_t bytes)
{
    size_t size = ir_type_size(add->type);
    return fn->roots.items[add->root].element_size * (bytes > size ? (uint32_t)(bytes / size) : 1);
}

/* A cell must belong to one element, and its place there must be constant. */
static bool can_pack(const ir_func *fn, const ir_inst *add)
{
    const ir_root *root = &fn->roots.items[add->root];
    if (add->type != IR_F32 || root->element_size == sizeof(float) || root->facts.self_overlaps)
        return false;
    for (ir_value v = 1; v < fn->insts.count; v++) {
        const ir_inst *inst = ir_at(fn, v);
        if (inst->op == IR_ELEMENT && inst->root == add->root && inst->arg[IR_BYTE_OFFSET])
            return false;
    }
    return true;
}

staged_sum staging_add(arena *names, ir_func *fn, const ir_inst *add, bool is_fixed)
{
    staged_sum sum = {add->root, add->type, .magnitudes = IR_NO_ROOT};
    size_t bytes = is_fixed ? fixed_words(add->type) * sizeof(int64_t) : sizeof(float);
    sum.sums = add_root(names, fn, add->root, "sums", grown_size(fn, add, bytes));
    if (!is_fixed)
        return sum;

    sum.is_packed = can_pack(fn, add);
    uint32_t packs = (fn->roots.items[add->root].element_size - 1) / BYTES_PER_PACK + 1;
    sum.magnitudes = add_root(names, fn, add->root, "magnitudes",
                              sum.is_packed ? packs * WORD_BYTES : grown_size(fn, add, WORD_BYTES));
    return sum;
}

static cell grown_cell(ir_func *fn, int32_t root, cell original)
{
    ir_inst element = *ir_at(fn, original.address);
    uint32_t growth =
        fn->roots.items[root].element_size / fn->roots.items[element.root].element_size;
    ir_value bytes = element.arg[IR_BYTE_OFFSET];
    if (bytes)
        bytes = ir_binary(fn, IR_MUL, bytes, ir_int(fn, IR_I32, growth));
    return (cell){ir_element(fn, root, element.arg, bytes), original.offset * growth};
}

cell staged_sum_cell(ir_func *fn, const staged_sum *sum, cell original)
{
    return grown_cell(fn, sum->sums, original);
}

static uint32_t pack_of(cell original)
{
    return original.offset / BYTES_PER_PACK;
}

static uint32_t byte_in_pack(cell original)
{
    return original.offset % BYTES_PER_PACK / sizeof(float);
}

static ir_value shift_in_pack(ir_func *fn, cell original)
{
    return ir_int(fn, IR_U32, (int64_t)byte_in_pack(original) * CHAR_BIT);
}

cell staged_magnitude_cell(ir_func *fn, const staged_sum *sum, cell original)
{
    if (!sum->is_packed)
        return grown_cell(fn, sum->magnitudes, original);
    ir_inst element = *ir_at(fn, original.address);
    return (cell){ir_element(fn, sum->magnitudes, element.arg, 0), pack_of(original) * WORD_BYTES};
}

ir_value staged_offer(ir_func *fn, const staged_sum *sum, cell original, ir_value term)
{
    ir_value magnitude = magnitude_of(fn, term);
    if (!sum->is_packed)
        return magnitude;
    ir_value exponent = ir_binary(fn, IR_SHR, magnitude, ir_int(fn, IR_U32, EXPONENT_SHIFT));
    return ir_binary(fn, IR_SHL, exponent, shift_in_pack(fn, original));
}

ir_value staged_magnitude(ir_func *fn, const staged_sum *sum, cell original)
{
    cell at = staged_magnitude_cell(fn, sum, original);
    ir_value word = ir_load(fn, IR_U32, at.address, at.offset);
    if (!sum->is_packed)
        return word;
    ir_value shifted = ir_binary(fn, IR_SHR, word, shift_in_pack(fn, original));
    ir_value exponent = ir_binary(fn, IR_AND, shifted, ir_int(fn, IR_U32, UINT8_MAX));
    return ir_binary(fn, IR_SHL, exponent, ir_int(fn, IR_U32, EXPONENT_SHIFT));
}

void staged_pair_offers(arena *scratch, const ir_func *fn, const staged_sum *sum, ir_value *earlier,
                        bool *waits)
{
    ir_value *latest = NEW_ARRAY(scratch, ir_value, fn->insts.count); /* by address */
    unsigned *bytes_taken = NEW_ARRAY(scratch, unsigned, fn->insts.count);
    for (ir_value v = 1; v < fn->insts.count && sum->is_packed; v++) {
        const ir_inst *add = ir_at(fn, v);
        if (add->op != IR_ACCUMULATE || add->root != sum->root || add->type != sum->type)
            continue;
        ir_value before = latest[add->arg[0]];
        latest[add->arg[0]] = v;
        bytes_taken[v] = 1U << byte_in_pack(cell_of(add));

        const ir_inst *other = ir_at(fn, before);
        if (before && other->region == add->region && !(bytes_taken[before] & bytes_taken[v]) &&
            pack_of(cell_of(other)) == pack_of(cell_of(add))) {
            earlier[v] = before;
            waits[before] = true;
            bytes_taken[v] |= bytes_taken[before];
        }
    }
}
