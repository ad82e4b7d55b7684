/* A bundle's envelope and manifest. */
#include "runtime/kernel/bundle/format.h"

#include <string.h>

#include "cache/hash.h"
#include "support/embedded.h"

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "the envelope is copied as it is");

/* As in PNG, it is not UTF-8, and shows a transfer that changed line ends. */
static const char MAGIC[] = "\x89"
                            "AJB\r\n\x1a\n";

enum {
    MAGIC_BYTES = sizeof MAGIC - 1,
    TELLING_BYTES = 4, /* of the magic */
    HEAD_BYTES = MAGIC_BYTES + sizeof(uint32_t),
    CHECKSUM_BYTES = 2 * sizeof(uint64_t),
    MOST_ITEMS = 1 << 20
};

void format_pass_options(archive *file, stored_kernel *kernel)
{
    ARCHIVE_LIST(file, &kernel->options, MOST_ITEMS);
    for (uint32_t i = 0; i < kernel->options.count; i++) {
        stored_option *set = &kernel->options.items[i];
        set->name = archive_text(file, set->name);
        set->value = archive_signed(file, set->value, INT64_MIN, INT64_MAX);
    }
}

void format_pass_types(archive *file, stored_types *types)
{
    ARCHIVE_LIST(file, types, MOST_ITEMS);
    for (uint32_t i = 0; i < types->count; i++)
        types->items[i] = archive_text(file, types->items[i]);
}

void format_pass_origin(archive *file, bundle *contents)
{
    contents->release = archive_text(file, contents->release);
    ARCHIVE_LIST(file, &contents->targets, MOST_TARGETS);
    for (uint32_t i = 0; i < contents->targets.count; i++) {
        bundle_target *target = &contents->targets.items[i];
        target->name = archive_text(file, target->name);
        archive_require(file, target_identify(target), "a target is unknown");
        target->nvrtc_version = (int)archive_signed(file, target->nvrtc_version, 0, INT32_MAX);
    }
    ARCHIVE_LIST(file, &contents->sources, MOST_ITEMS);
    for (uint32_t i = 0; i < contents->sources.count; i++) {
        stored_source *source = &contents->sources.items[i];
        source->file = archive_text(file, source->file);
        source->text = archive_text(file, source->text);
    }
}

static void pass_kernel(archive *file, stored_kernel *kernel, const bundle *contents)
{
    kernel->name = archive_text(file, kernel->name);
    kernel->source = archive_index(file, kernel->source, contents->sources.count);
    kernel->own = archive_flag(file, kernel->own);
    format_pass_options(file, kernel);
    ARCHIVE_LIST(file, &kernel->typings, MOST_ITEMS);
    for (uint32_t i = 0; i < kernel->typings.count; i++)
        format_pass_types(file, &kernel->typings.items[i]);
}

static void pass_bundle(archive *file, bundle *contents)
{
    format_pass_origin(file, contents);
    ARCHIVE_LIST(file, &contents->kernels, MOST_ITEMS);
    for (uint32_t i = 0; i < contents->kernels.count; i++)
        pass_kernel(file, &contents->kernels.items[i], contents);

    contents->is_current = strcmp(archive_text(file, source_hash), source_hash) == 0;
    if (contents->is_current)
        format_pass_code(file, contents);
    else
        file->next = file->end;
}

/* --------------------------------------------------------------------------------- the envelope */

bool format_is_bundle(blob bytes)
{
    size_t compared = bytes.size < TELLING_BYTES ? bytes.size : TELLING_BYTES;
    return compared && memcmp(bytes.data, MAGIC, compared) == 0;
}

blob format_seal(arena *memory, uint32_t format, blob contents)
{
    size_t covered = HEAD_BYTES + contents.size;
    char *bytes = arena_alloc(memory, covered + CHECKSUM_BYTES, 1);
    memcpy(bytes, MAGIC, MAGIC_BYTES);
    memcpy(bytes + MAGIC_BYTES, &format, sizeof format);
    memcpy(bytes + HEAD_BYTES, contents.data, contents.size);
    cache_key hash = hash_bytes((blob){bytes, covered});
    memcpy(bytes + covered, (uint64_t[]){hash.low, hash.high}, CHECKSUM_BYTES);
    return (blob){bytes, covered + CHECKSUM_BYTES};
}

static bool is_intact(blob bytes)
{
    if (bytes.size < HEAD_BYTES + CHECKSUM_BYTES)
        return false;
    size_t covered = bytes.size - CHECKSUM_BYTES;
    cache_key hash = hash_bytes((blob){bytes.data, covered});
    return memcmp((char *)bytes.data + covered, (uint64_t[]){hash.low, hash.high},
                  CHECKSUM_BYTES) == 0;
}

blob format_write(arena *memory, const bundle *contents)
{
    archive file = {.out.memory = memory};
    bundle copy = *contents;
    pass_bundle(&file, &copy);
    return format_seal(memory, BUNDLE_FORMAT, (blob){file.out.data, file.out.length});
}

typedef struct {
    archive file;
    uint32_t format;
    bundle *out;
} reading;

static void read_contents(void *context)
{
    reading *job = context;
    if (job->format == 1)
        format_read_1(&job->file, job->out);
    else
        pass_bundle(&job->file, job->out);
    archive_require(&job->file, job->file.next == job->file.end, "bytes follow its end");
}

aj_status format_read(const char *name, blob bytes, bundle *out)
{
    if (!is_intact(bytes))
        return fail(AJ_ERR_SOURCE,
                    "bundle '%s' is damaged or cut short: its checksum is wrong; copy it again, as "
                    "binary data, or make it anew",
                    name);
    const uint8_t *start = bytes.data;
    uint32_t format = 0;
    memcpy(&format, start + MAGIC_BYTES, sizeof format);
    if (format < 1 || format > BUNDLE_FORMAT)
        return fail(
            AJ_ERR_UNSUPPORTED,
            "bundle '%s' has format %u, and adjit %s knows only those up to %d; update adjit, "
            "or make the bundle with this release",
            name, format, AJ_VERSION, BUNDLE_FORMAT);

    reading job = {.file = {.reading = true, .out.memory = &out->memory}, format, out};
    job.file.next = start + HEAD_BYTES;
    job.file.end = start + bytes.size - CHECKSUM_BYTES;
    aj_status status = attempt(read_contents, &job);
    if (status == AJ_OK || status == AJ_ERR_MEMORY)
        return status;
    return fail(AJ_ERR_SOURCE, "bundle '%s' is not valid: %s; make it anew", name, aj_last_error());
}
