#include "runtime/op/rehearsal.h"

#include "runtime/op/bytes.h"
#include "runtime/op/capture.h"
#include "runtime/op/elements.h"

typedef struct {
    const ir_func *fn;
    aj_device *device;
    const layout *const *given;
    const ir_facts *facts;
    binding *bindings;
} rehearsal;

/* Binds the roots that overlap `first`, which is the lowest of them, to one copy of their memory,
 * if the launch writes it. */
static aj_status copy_overlapping(const rehearsal *r, uint32_t first)
{
    uintptr_t low = UINTPTR_MAX;
    uintptr_t high = 0;
    unsigned usage = 0;
    for (uint32_t i = first; i < r->fn->roots.count; i++) {
        if (r->facts[i].alias != first || !r->given[i]->count)
            continue;
        low = r->given[i]->low < low ? r->given[i]->low : low;
        high = r->given[i]->high > high ? r->given[i]->high : high;
        usage |= r->fn->roots.items[i].usage;
    }
    if (!(usage & IR_WRITES))
        return AJ_OK;

    aj_array *memory = NULL;
    int64_t bytes = (int64_t)(high - low + KEPT_ALIGNMENT);
    TRY(array_of_scalars(r->device, IR_U8, 1, &bytes, false, &memory));
    char *copy = (char *)memory->layout.view.data + low % KEPT_ALIGNMENT;
    const char *original = NULL;
    aj_device *owner = r->device;
    for (uint32_t i = first; i < r->fn->roots.count; i++) {
        const layout *given = r->given[i];
        if (r->facts[i].alias != first || !given->count)
            continue;
        uintptr_t offset = (uintptr_t)given->view.data - low;
        original = (const char *)given->view.data - offset;
        owner = given->buffer ? given->buffer->device : owner;
        r->bindings[i] = (binding){layout_moved(given, copy + offset), aj_array_retain(memory)};
        r->bindings[i].layout.buffer = memory->buffer;
    }
    aj_array_release(memory); /* the bindings have it */
    TRY(capture_keep(memory));
    return bytes_copy(r->device, copy, owner, original, high - low);
}

aj_status bind_for_rehearsal(const ir_func *primal, aj_device *device, const layout *const *given,
                             const ir_facts *facts, binding *out)
{
    for (uint32_t i = 0; i < primal->roots.count; i++)
        out[i].layout = *given[i];
    for (uint32_t i = 0; i < primal->roots.count; i++)
        TRY(copy_overlapping(&(rehearsal){primal, device, given, facts, out}, i));
    return AJ_OK;
}
