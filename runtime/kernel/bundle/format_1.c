/* Reads the manifest of a bundle of format 1, in which it is interleaved with binaries that no
 * later release runs. The rest of this file only knows how to step over those. It describes files
 * that exist, so nothing in it follows the compiler's structs. */
#include <string.h>

#include "runtime/kernel/bundle/format.h"

enum {
    MOST_ITEMS = 1 << 20,
    MOST_DEPTH = 1024,
    AXES = 4,
    USAGE_FLAGS = 4
};

/* The options that are stored as flags, in their order. */
static const char *const FLAGS[] = {"check_bounds", "fast_math", "fuse_fp", "serial"};

/* The instructions that have a message and a location in place of operands. */
static const char *const CHECKS[] = {"index", "divisor", "assert"};

typedef struct {
    uint32_t params;
    uint32_t roots;
} signature;

static uint32_t read_count(archive *file)
{
    return (uint32_t)archive_number(file, 0, MOST_ITEMS);
}

static bool read_flag(archive *file)
{
    return archive_flag(file, false);
}

static const char *read_text(archive *file)
{
    return archive_text(file, NULL);
}

static void skip_numbers(archive *file, uint64_t count)
{
    while (count--)
        archive_number(file, 0, UINT64_MAX);
}

static void skip_rows(archive *file, uint64_t rows, uint32_t numbers_in_each)
{
    skip_numbers(file, rows * numbers_in_each);
}

static void skip_ranges(archive *file)
{
    uint32_t nodes = read_count(file);
    for (uint32_t i = 1; i < nodes; i++) {
        skip_numbers(file, 1); /* kind */
        read_text(file);       /* operation */
        skip_numbers(file, 5); /* type, two operands, root, number */
    }
    skip_rows(file, read_count(file), 2); /* the checks or accesses that use them */
}

static void skip_instruction(archive *file)
{
    skip_numbers(file, 1); /* position */
    const char *op = read_text(file);
    skip_numbers(file, 3); /* type, root, bits */

    bool is_check = false;
    for (size_t i = 0; i < COUNT_OF(CHECKS); i++)
        is_check |= strcmp(op, CHECKS[i]) == 0;
    if (!is_check) {
        skip_numbers(file, 3); /* operands */
        return;
    }
    archive_optional_text(file, NULL); /* message */
    if (read_flag(file)) {
        read_text(file);                   /* file */
        skip_numbers(file, 2);             /* line, column */
        archive_optional_text(file, NULL); /* the line's text */
    }
}

static void skip_outline(archive *file)
{
    skip_numbers(file, 1); /* length */
    for (uint32_t left = read_count(file); left; left--)
        skip_instruction(file);
}

/* A cost is followed by those of its loops, each after a true flag, and then by a false flag. */
static void skip_costs(archive *file)
{
    for (uint32_t open = 1; open;) {
        archive_require(file, open <= MOST_DEPTH, "loops are nested too deeply");
        skip_numbers(file, 3); /* time, additions, trips */
        while (open && !read_flag(file))
            open--;
        open += open != 0;
    }
}

static void skip_cpu_code(archive *file, signature of)
{
    skip_numbers(file, 5); /* swap, lanes, in order, prints, scratch bytes */
    for (uint32_t i = 0; i < of.roots; i++) {
        if (read_flag(file))
            skip_numbers(file, 1 + 2 * AXES); /* the type and reach of a sum */
    }
    skip_costs(file);
}

static void skip_gpu_code(archive *file, signature of)
{
    skip_numbers(file, 3);                /* misaligned, large, tables */
    read_text(file);                      /* entry */
    skip_numbers(file, 1);                /* bytes of parameters */
    skip_rows(file, read_count(file), 6); /* parameters */
    skip_numbers(file, 4);                /* block, width, reduces, prints */
    skip_numbers(file, of.roots);         /* alignments */
    skip_numbers(file, 2);                /* gains if large, possible tables */
}

static void skip_variant(archive *file, signature of, bool on_gpu)
{
    skip_numbers(file, 2);                      /* rank, all proven */
    skip_rows(file, of.roots, 4 + USAGE_FLAGS); /* facts and usage */
    skip_outline(file);
    for (uint32_t left = read_count(file); left; left--) {
        archive_blob(file, (blob){0});
        if (on_gpu)
            skip_gpu_code(file, of);
        else
            skip_cpu_code(file, of);
    }
}

static signature skip_function(archive *file, bool on_gpu)
{
    skip_numbers(file, 1); /* mirrored */
    signature of = {.params = read_count(file)};
    for (uint32_t i = 0; i < of.params; i++) {
        read_text(file);       /* name */
        skip_numbers(file, 3); /* type, argument, offset */
    }
    of.roots = read_count(file);
    for (uint32_t i = 0; i < of.roots; i++) {
        read_text(file);                     /* name */
        read_text(file);                     /* type */
        skip_numbers(file, 5 + USAGE_FLAGS); /* rank, role, source, argument, offset, usage */
    }
    skip_ranges(file); /* the range test */
    if (read_flag(file))
        skip_ranges(file); /* what an adjoint reads */
    for (uint32_t left = read_count(file); left; left--)
        skip_variant(file, of, on_gpu);
    return of;
}

static void skip_log_size(archive *file)
{
    skip_numbers(file, 1); /* first frame */
    uint32_t loops = read_count(file);
    if (loops)
        skip_outline(file);
    skip_rows(file, loops, 3);
}

static void skip_derivation(archive *file, signature primal, bool on_gpu)
{
    skip_numbers(file, 1);             /* cut */
    skip_rows(file, primal.roots, 3);  /* facts */
    skip_numbers(file, primal.params); /* which are differentiated */
    if (read_flag(file)) {
        skip_function(file, on_gpu); /* recording */
        skip_log_size(file);
    }
    for (uint32_t stages = read_count(file); stages; stages--)
        skip_function(file, on_gpu);
}

/* The same types come again for each target. */
static void read_compiled_kernel(archive *file, stored_kernel *kernel, const target_list *targets)
{
    bool on_gpu = !targets->items[archive_index(file, 0, targets->count)].level;
    stored_types types = {0};
    format_pass_types(file, &types);
    PUSH(file->out.memory, &kernel->typings, types);

    signature primal = skip_function(file, on_gpu);
    for (uint32_t left = read_count(file); left; left--)
        skip_derivation(file, primal, on_gpu);
}

static void read_kernel(archive *file, stored_kernel *kernel, const bundle *contents)
{
    bool flags[COUNT_OF(FLAGS)];
    kernel->name = read_text(file);
    kernel->source = archive_index(file, 0, contents->sources.count);
    kernel->own = read_flag(file);
    for (size_t i = 0; i < COUNT_OF(FLAGS); i++)
        flags[i] = read_flag(file);
    format_pass_options(file, kernel);
    for (size_t i = 0; i < COUNT_OF(FLAGS); i++)
        PUSH(file->out.memory, &kernel->options, ((stored_option){FLAGS[i], flags[i]}));
    for (uint32_t left = read_count(file); left; left--)
        read_compiled_kernel(file, kernel, &contents->targets);
}

void format_read_1(archive *file, bundle *contents)
{
    format_pass_origin(file, contents);
    ARCHIVE_LIST(file, &contents->kernels, MOST_ITEMS);
    for (uint32_t i = 0; i < contents->kernels.count; i++)
        read_kernel(file, &contents->kernels.items[i], contents);
}
