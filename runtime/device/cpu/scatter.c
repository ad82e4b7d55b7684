#include "runtime/device/cpu/scatter.h"

#include <string.h>

#include "codegen/ir/span.h"
#include "runtime/device/cpu/caches.h"

enum {
    LINE_BYTES = 64,
    STRETCHES = 4,
    STRETCH_LENGTH = 32,
    FEWEST_THREADS = 1 << 16 /* below this, looking would show in a launch's time */
};

/* A sorted table, or one of a few runs, soon returns to a line. A transposition repeats its step.
 */
static bool has_pattern(const ir_array *table, int64_t first, int64_t cell_bytes)
{
    int64_t places[STRETCH_LENGTH];
    for (int i = 0; i < STRETCH_LENGTH; i++) {
        int32_t index = 0;
        memcpy(&index, (const char *)table->data + (first + i) * table->strides[0], sizeof index);
        places[i] = index * cell_bytes;
        if (i > 1 && places[i] - places[i - 1] == places[i - 1] - places[i - 2])
            return true;
        for (int earlier = 0; earlier < i; earlier++) {
            if (places[earlier] / LINE_BYTES == places[i] / LINE_BYTES)
                return true;
        }
    }
    return false;
}

bool scatters_at_random(const simd_kernel *kernel, const ir_arguments *arguments)
{
    if (!kernel->scatter.exists || arguments->dim[0] < FEWEST_THREADS)
        return false;
    const ir_array *table = &arguments->roots[kernel->scatter.table];
    const ir_array *target = &arguments->roots[kernel->scatter.target];
    size_t bytes = span_of_root(&kernel->fn->roots.items[kernel->scatter.target], target).bytes;

    /* The lines of a larger array come from memory either way. */
    if (table->shape[0] < arguments->dim[0] || bytes > cpu_cache_bytes())
        return false;
    int patterns = 0;
    for (int i = 0; i < STRETCHES; i++)
        patterns +=
            has_pattern(table, (int64_t)arguments->dim[0] / STRETCHES * i, target->strides[0]);
    return patterns <= 1;
}
