#include "runtime/tape/pattern.h"

#include <string.h>

#include "runtime/op/elements.h"
#include "support/memory.h"

/* The element is there twice, so that a whole turn of it starts at any of its bytes. */
static aj_status set_pattern(buffer *memory, const void *element, size_t bytes)
{
    char *twice = mem_alloc(2 * bytes);
    if (!twice)
        return AJ_ERR_MEMORY;
    if (element) {
        memcpy(twice, element, bytes);
        memcpy(twice + bytes, element, bytes);
    }
    mem_free(memory->pattern);
    memory->pattern = twice;
    memory->pattern_bytes = bytes;
    memory->pattern_version = memory->version;
    return AJ_OK;
}

aj_status pattern_note(const aj_array *filled, const void *element)
{
    buffer *memory = filled->buffer;
    if (!filled->layout.dense || layout_bytes(&filled->layout) != memory->bytes)
        return AJ_OK;
    return set_pattern(memory, element, filled->layout.element_size);
}

bool pattern_is_intact(const buffer *memory)
{
    return memory->pattern && memory->pattern_version == memory->version && !memory->ever_mapped;
}

aj_status pattern_write(const buffer *memory, size_t offset, void *to, size_t bytes)
{
    const char *element = memory->pattern + offset % memory->pattern_bytes;
    size_t element_bytes = memory->pattern_bytes < bytes ? memory->pattern_bytes : bytes;
    return elements_repeat(memory->device, to, bytes, element, element_bytes);
}

aj_status pattern_inherit(buffer *heir, const buffer *memory)
{
    TRY(set_pattern(heir, memory->pattern, memory->pattern_bytes));
    return pattern_write(heir, 0, heir->memory, heir->bytes);
}
