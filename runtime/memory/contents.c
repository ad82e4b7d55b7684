#include "runtime/memory/contents.h"

#include "runtime/memory/checksum.h"

contents contents_of(buffer *memory)
{
    contents known = atomic_load_explicit(&memory->contents, memory_order_relaxed);
    if (!memory->ever_mapped && !memory->wrapped)
        return known;
    bool is_open = memory->maps || memory->wrapped;
    bool may_be_edited = outlasts_map(known) ? checksum_differs(memory, is_open) : is_open;
    return may_be_edited ? CONTENTS_UNKNOWN : known;
}

static uint64_t mix(uint64_t so_far, uint64_t next)
{
    const uint64_t odd = 0x9e3779b97f4a7c15;
    const int half = 32;
    uint64_t mixed = (so_far ^ next) * odd;
    mixed = (mixed ^ mixed >> half) * odd;
    return mixed ^ mixed >> half;
}

contents contents_named(uint64_t first, uint64_t second)
{
    return mix(mix(0, first), second) * CONTENTS_KINDS + CONTENTS_COPIED;
}

contents contents_of_copy(const aj_array *source)
{
    static _Atomic uint64_t last_name;
    buffer *memory = source->buffer;
    if (!memory || memory->maps || memory->wrapped || is_by_tape(memory->contents))
        return CONTENTS_UNKNOWN;
    contents known = memory->contents;
    if (known < CONTENTS_KINDS) {
        contents named = ++last_name * CONTENTS_KINDS + known;
        if (atomic_compare_exchange_strong(&memory->contents, &known, named))
            known = named;
    }
    const layout *where = &source->layout;
    uint64_t name = mix(mix(0, known), (uintptr_t)where->view.data);
    for (uint32_t axis = 0; axis < where->ndim; axis++)
        name = mix(name, (uint64_t)where->view.strides[axis]);
    return name * CONTENTS_KINDS + CONTENTS_COPIED;
}
