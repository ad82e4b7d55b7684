/* Small blocks come from the heap, or are spares. Large ones are mapped, on huge pages where the
 * system offers them, and a few are kept when freed: touching new pages costs more than most
 * kernels do. */
#include "runtime/device/cpu/memory.h"

#include <stdatomic.h>
#include <string.h>
#include <sys/mman.h>

#include "runtime/device/cpu/spares.h"
#include "support/error.h"
#include "support/memory.h"
#include "support/pool.h"

enum {
    HUGE_PAGE = 2 << 20,
    LARGEST_SMALL_PAGE = 64 << 10,
    LEAST_MAPPED = 1 << 20,

    /* Arrays that all began on a huge page would fight over the same cache sets. */
    COLOURS = 16,
    COLOUR_BYTES = 4096 + CPU_ALIGNMENT,

    MOST_KEPT_BLOCKS = 16,
    MOST_KEPT_BYTES = 512 << 20,
    BYTES_PER_TASK = 256 << 10
};

/* Lies just before the memory. */
typedef struct {
    void *start;
    size_t length; /* of the mapping, or of the heap's block */
    size_t bytes;  /* that may have been written */
    bool is_zero;
} block_header;

static _Atomic(block_header *) kept[MOST_KEPT_BLOCKS];
static atomic_size_t kept_bytes;
static atomic_uint next_victim;
static atomic_uint next_colour;

static char *align_up(char *address, size_t alignment)
{
    return address + (-(uintptr_t)address & (alignment - 1));
}

static block_header *header_of(void *memory)
{
    return (block_header *)memory - 1;
}

static size_t round_up(size_t bytes, size_t unit)
{
    return (bytes + unit - 1) / unit * unit;
}

/* A huge page is resident as a whole, so a block ends with one only if that wastes little. */
static size_t mapping_length(size_t bytes)
{
    size_t needed = round_up(bytes + (size_t)COLOURS * COLOUR_BYTES, LARGEST_SMALL_PAGE);
    size_t whole = round_up(needed, HUGE_PAGE);
    return whole - needed <= needed / 8 ? whole : needed;
}

static void unmap(block_header *block)
{
    (void)munmap(block->start, block->length);
}

static block_header *take(uint32_t slot)
{
    block_header *block = atomic_load(&kept[slot]) ? atomic_exchange(&kept[slot], NULL) : NULL;
    if (block)
        atomic_fetch_sub(&kept_bytes, block->length);
    return block;
}

static bool put(uint32_t slot, block_header *block)
{
    size_t length = block->length;
    block_header *none = NULL;
    if (atomic_fetch_add(&kept_bytes, length) + length <= MOST_KEPT_BYTES &&
        atomic_compare_exchange_strong(&kept[slot], &none, block))
        return true;
    atomic_fetch_sub(&kept_bytes, length);
    return false;
}

static void drop(uint32_t slot)
{
    block_header *block = take(slot);
    if (block)
        unmap(block);
}

static void keep(block_header *block)
{
    for (uint32_t slot = 0; slot < MOST_KEPT_BLOCKS; slot++) {
        if (put(slot, block))
            return;
    }
    for (uint32_t tries = 0; tries < MOST_KEPT_BLOCKS && block->length <= MOST_KEPT_BYTES;
         tries++) {
        uint32_t slot = atomic_fetch_add(&next_victim, 1) % MOST_KEPT_BLOCKS;
        drop(slot);
        if (put(slot, block))
            return;
    }
    unmap(block);
}

static block_header *find_kept(size_t length, bool is_zero)
{
    for (uint32_t slot = 0; slot < MOST_KEPT_BLOCKS; slot++) {
        block_header *block = take(slot);
        if (block && block->length == length && block->is_zero == is_zero)
            return block;
        if (block && !put(slot, block))
            unmap(block);
    }
    return NULL;
}

static block_header *map(size_t length)
{
    char *mapped =
        mmap(NULL, length + HUGE_PAGE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (mapped == MAP_FAILED)
        return NULL;
    char *start = align_up(mapped, HUGE_PAGE);
    if (start != mapped)
        (void)munmap(mapped, (size_t)(start - mapped));
    (void)munmap(start + length, HUGE_PAGE - (size_t)(start - mapped));
    (void)madvise(start, length, MADV_HUGEPAGE);

    size_t colour = atomic_fetch_add(&next_colour, 1) % COLOURS;
    block_header *block = header_of(start + CPU_ALIGNMENT + colour * COLOUR_BYTES);
    *block = (block_header){.start = start, .length = length, .is_zero = true};
    return block;
}

static block_header *find_block(size_t length, bool zeroed)
{
    block_header *block = find_kept(length, zeroed);
    if (!block)
        block = find_kept(length, !zeroed);
    if (!block)
        block = map(length);
    if (block)
        return block;
    for (uint32_t slot = 0; slot < MOST_KEPT_BLOCKS; slot++)
        drop(slot);
    spares_drop();
    return map(length);
}

static aj_status allocate_small(size_t bytes, bool zeroed, void **out)
{
    size_t length = sizeof(block_header) + CPU_ALIGNMENT + bytes;
    char *start = NULL;
    if (length >= LEAST_SPARE)
        start = spare_take(length, zeroed);
    else
        start = zeroed ? mem_alloc(length) : mem_resize(NULL, length);
    if (!start)
        return AJ_ERR_MEMORY;
    *out = align_up(start + sizeof(block_header), CPU_ALIGNMENT);
    *header_of(*out) = (block_header){.start = start, .length = length};
    return AJ_OK;
}

static void free_small(const block_header *block)
{
    if (block->length >= LEAST_SPARE)
        spare_give(block->start, block->length);
    else
        mem_free(block->start);
}

aj_status cpu_allocate(size_t bytes, bool zeroed, void **out)
{
    *out = NULL;
    if (bytes < LEAST_MAPPED)
        return allocate_small(bytes, zeroed, out);
    block_header *block = bytes < SIZE_MAX / 2 ? find_block(mapping_length(bytes), zeroed) : NULL;
    if (!block)
        return fail(AJ_ERR_MEMORY, "out of host memory (asked for %zu bytes)", bytes);
    *out = block + 1;
    if (zeroed && !block->is_zero) {
        cpu_zero(*out, block->bytes);
        block->bytes = 0;
    }
    return AJ_OK;
}

void cpu_free(void *memory, size_t bytes, bool is_zero)
{
    if (!memory)
        return;
    block_header *block = header_of(memory);
    if (bytes < LEAST_MAPPED) {
        free_small(block);
        return;
    }
    if (!is_zero && bytes > block->bytes)
        block->bytes = bytes;
    block->is_zero = block->bytes == 0;
    keep(block);
}

typedef struct {
    char *to;
    const char *from; /* NULL for zeros */
    size_t bytes;
} transfer;

static void transfer_piece(void *context, uint64_t index, uint32_t worker)
{
    (void)worker;
    const transfer *job = context;
    size_t at = index * BYTES_PER_TASK;
    size_t bytes = job->bytes - at < BYTES_PER_TASK ? job->bytes - at : BYTES_PER_TASK;
    if (job->from)
        memcpy(job->to + at, job->from + at, bytes);
    else
        memset(job->to + at, 0, bytes);
}

static void transfer_all(transfer job)
{
    pool_run(pool_size(), (job.bytes + BYTES_PER_TASK - 1) / BYTES_PER_TASK, transfer_piece, &job);
}

void cpu_zero(void *memory, size_t bytes)
{
    if (bytes < LEAST_MAPPED)
        memset(memory, 0, bytes);
    else
        transfer_all((transfer){memory, NULL, bytes});
}

void cpu_copy(void *to, const void *from, size_t bytes)
{
    bool overlap =
        (uintptr_t)to - (uintptr_t)from < bytes || (uintptr_t)from - (uintptr_t)to < bytes;
    if (bytes < LEAST_MAPPED || overlap)
        memmove(to, from, bytes);
    else
        transfer_all((transfer){to, from, bytes});
}
