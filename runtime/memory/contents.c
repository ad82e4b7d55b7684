#include "runtime/memory/contents.h"

#include "runtime/memory/checksum.h"
#include "support/hash.h"

contents contents_of(buffer *memory)
{
    contents known = atomic_load_explicit(&memory->contents, memory_order_relaxed);
    if (!memory->ever_mapped && !memory->wrapped)
        return known;
    bool is_open = memory->maps || memory->wrapped;
    bool may_be_edited =
        kind_of(known) == CONTENTS_REVERSED ? checksum_differs(memory, is_open) : is_open;
    return may_be_edited ? CONTENTS_UNKNOWN : known;
}

contents contents_of_copy(const aj_array *source)
{
    static _Atomic uint64_t last_name;
    buffer *memory = source->buffer;
    if (!memory || memory->maps || memory->wrapped)
        return CONTENTS_UNKNOWN;
    contents known = memory->contents;
    if (known < CONTENTS_KINDS) {
        contents named = ++last_name * CONTENTS_KINDS + known;
        if (atomic_compare_exchange_strong(&memory->contents, &known, named))
            known = named;
    }
    const layout *where = &source->layout;
    hash128 name = hash_after((hash128){known, (uintptr_t)where->view.data}, where->view.strides,
                              where->ndim * sizeof *where->view.strides);
    return name.low * CONTENTS_KINDS + CONTENTS_COPIED;
}
