#include "runtime/device/cpu/copies.h"

#include <string.h>

#include "runtime/device/cpu/memory.h"
#include "support/pool.h"

enum {
    BLOCK_BYTES = 256, /* skipped as a whole when it is all zero */
    BYTES_PER_TASK = 64 << 10,
    MOST_WARMED_BYTES = 1 << 20
};

/* A copy lies across cache lines as its array does. */
static size_t misalignment(alias_span span)
{
    return (uintptr_t)span.start % CPU_ALIGNMENT;
}

static size_t room_for(alias_span span)
{
    return (misalignment(span) + span.bytes + CPU_ALIGNMENT - 1) / CPU_ALIGNMENT * CPU_ALIGNMENT;
}

size_t copies_size(const schedule *plan, const simd_kernel *kernel, const ir_arguments *arguments)
{
    size_t bytes = 0;
    for (uint32_t root = 0; root < kernel->fn->roots.count; root++) {
        if (schedule_needs_copy(plan, kernel, root))
            bytes += room_for(span_of_aliases(kernel->fn, arguments, root));
    }
    return bytes;
}

void copies_bind(const schedule *plan, const simd_kernel *kernel, const ir_arguments *arguments,
                 char *memory, ir_array *roots)
{
    const ir_func *fn = kernel->fn;
    memcpy(roots, arguments->roots, fn->roots.count * sizeof *roots);
    for (uint32_t root = 0; root < fn->roots.count; root++) {
        if (!schedule_needs_copy(plan, kernel, root))
            continue;
        alias_span span = span_of_aliases(fn, arguments, root);
        for (uint32_t i = root; i < fn->roots.count && span.bytes; i++) {
            if (fn->roots.items[i].facts.alias == root && fn->roots.items[i].usage)
                roots[i].data = memory + misalignment(span) + ((char *)roots[i].data - span.start);
        }
        memory += room_for(span);
    }
}

void copies_warm(char *memory, size_t bytes)
{
    if (bytes <= MOST_WARMED_BYTES)
        memset(memory, 0, bytes);
}

typedef struct {
    alias_span span;
    ir_type type;
    char *first_copy;
    size_t copy_distance;
    uint32_t count;
} merge;

typedef uint64_t words __attribute__((vector_size(16), aligned(1), may_alias));
typedef float floats __attribute__((vector_size(16), aligned(1), may_alias));
typedef double doubles __attribute__((vector_size(16), aligned(1), may_alias));

static bool is_zero_block(const char *block)
{
    words seen = {0};
    for (size_t at = 0; at < BLOCK_BYTES; at += sizeof seen)
        seen |= *(const words *)(block + at);
    return !(seen[0] | seen[1]);
}

/* A cell that gains nothing keeps its bits: it may be another field of a struct. */
static void add_float_block(char *to, const char *from, ir_type type)
{
    for (size_t at = 0; at < BLOCK_BYTES; at += sizeof(words)) {
        words old = *(words *)(to + at);
        words more = *(const words *)(from + at);
        words sum = type == IR_F32 ? (words)((floats)old + (floats)more)
                                   : (words)((doubles)old + (doubles)more);
        words same = type == IR_F32 ? (words)((floats)more == 0) : (words)((doubles)more == 0);
        *(words *)(to + at) = (old & same) | (sum & ~same);
    }
}

static void add_scalars(char *to, const char *from, size_t bytes, ir_type type)
{
    size_t size = ir_type_size(type);
    for (size_t at = 0; at + size <= bytes; at += size) {
        ir_bits more = ir_read_scalar(type, from + at);
        if (!more)
            continue;
        if (type == IR_F32)
            *(float *)(to + at) += *(const float *)(from + at);
        else if (type == IR_F64)
            *(double *)(to + at) += *(const double *)(from + at);
        else
            ir_write_scalar(type, to + at, ir_read_scalar(type, to + at) + more);
    }
}

static void merge_block(const merge *job, char *to, char *from, size_t bytes)
{
    bool is_whole = bytes == BLOCK_BYTES;
    if (is_whole && is_zero_block(from))
        return;
    if (is_whole && job->span.dense && ir_is_float(job->type))
        add_float_block(to, from, job->type);
    else
        add_scalars(to, from, bytes, job->type);
    memset(from, 0, bytes);
}

static void merge_piece(void *context, uint64_t index, uint32_t worker)
{
    (void)worker;
    const merge *job = context;
    size_t first = index * BYTES_PER_TASK;
    size_t last =
        job->span.bytes - first < BYTES_PER_TASK ? job->span.bytes : first + BYTES_PER_TASK;
    for (uint32_t i = 0; i < job->count; i++) {
        char *copy = job->first_copy + i * job->copy_distance;
        for (size_t at = first; at < last; at += BLOCK_BYTES)
            merge_block(job, job->span.start + at, copy + at,
                        last - at < BLOCK_BYTES ? last - at : BLOCK_BYTES);
    }
}

void copies_merge(const schedule *plan, const simd_kernel *kernel, const ir_arguments *arguments,
                  char *memory, uint32_t workers)
{
    size_t distance = copies_size(plan, kernel, arguments);
    for (uint32_t root = 0; root < kernel->fn->roots.count; root++) {
        if (!schedule_needs_copy(plan, kernel, root))
            continue;
        alias_span span = span_of_aliases(kernel->fn, arguments, root);
        merge job = {span, kernel->sums[root].copy_type, memory + misalignment(span), distance,
                     plan->shares - 1};
        pool_run(workers, (span.bytes + BYTES_PER_TASK - 1) / BYTES_PER_TASK, merge_piece, &job);
        memory += room_for(span);
    }
}
