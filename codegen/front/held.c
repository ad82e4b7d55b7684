#include "codegen/front/held.h"

#include "codegen/front/lookup.h"

const value *held_read(lowering *l, const place *from)
{
    const type *of = from->type;
    if (of->kind == TYPE_ARRAY) {
        if (!place_is_shared(from))
            return value_zero(l, of);
        ir_value address = view_address(l, from->element, 0);
        return lookup_held(l, of, ir_load(l->fn, IR_U64, address, from->offset));
    }
    const value **items = NEW_ARRAY(l->memory, const value *, of->field_count);
    place field = *from;
    for (uint32_t i = 0; i < of->field_count; i++) {
        field.type = of->fields[i].type;
        field.offset = from->offset + of->fields[i].offset;
        items[i] = place_read(l, &field);
        field.first_leaf += field.type->leaf_count;
    }
    return value_record(l, of, items);
}
