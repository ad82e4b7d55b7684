/* The outer parts of the format: its envelope, targets, sources, kernels, prepared kernels and
 * derivations. */
#include "runtime/kernel/bundle/format.h"

#include <string.h>

#include "cache/hash.h"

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

static void pass_activity(archive *file, stored_derivation *derived, const ir_func *fn)
{
    derived->cut = archive_flag(file, derived->cut);
    derived->facts = archive_items(file, derived->facts, fn->roots.count, sizeof(ir_facts));
    for (uint32_t i = 0; i < fn->roots.count; i++) {
        ir_facts *facts = &derived->facts[i];
        facts->differentiated = archive_flag(file, facts->differentiated);
        facts->self_overlaps = archive_flag(file, facts->self_overlaps);
        facts->alias = archive_index(file, facts->alias, i + 1);
    }
    derived->params = archive_items(file, derived->params, fn->params.count, sizeof(bool));
    for (uint32_t i = 0; i < fn->params.count; i++)
        derived->params[i] = archive_flag(file, derived->params[i]);
}

/* The functions of a derivation share one list of roots, which starts with the kernel's. */
static void require_fit(const archive *file, const ir_func *fn, const ir_func *primal,
                        const ir_func *first)
{
    bool fits = fn->params.count == primal->params.count &&
                fn->roots.count >= primal->roots.count && fn->roots.count == first->roots.count;
    for (uint32_t i = 0; fits && i < fn->params.count; i++)
        fits = same_param(&fn->params.items[i], &primal->params.items[i]);
    for (uint32_t i = 0; fits && i < fn->roots.count; i++) {
        const ir_root *root = &fn->roots.items[i];
        if (i < primal->roots.count)
            fits = same_root(root, &primal->roots.items[i]);
        else
            fits = same_root(root, &first->roots.items[i]) && root->role != IR_ROOT_ARGUMENT &&
                   (root->source < primal->roots.count || root->source == 0);
    }
    archive_require(file, fits, "an adjoint does not fit its kernel");
}

static void pass_derivation(archive *file, stored_derivation *derived, const ir_func *primal,
                            bool on_gpu)
{
    pass_activity(file, derived, primal);
    const ir_func *first = NULL;
    derived->records = archive_flag(file, derived->records);
    if (derived->records) {
        format_pass_function(file, &derived->recording, primal->name, on_gpu);
        first = derived->recording.fn;
        require_fit(file, first, primal, first);
        derived->log_size = format_pass_log_size(file, derived->log_size, primal);
    }
    ARCHIVE_LIST(file, &derived->stages, MAX_ADJOINT_STAGES);
    for (uint32_t i = 0; i < derived->stages.count; i++) {
        stored_function *stage = &derived->stages.items[i];
        format_pass_function(file, stage, primal->name, on_gpu);
        first = first ? first : stage->fn;
        require_fit(file, stage->fn, primal, first);
        archive_require(file, stage->reads, "an adjoint does not say what it reads");
    }
}

static void pass_prepared(archive *file, stored_prepared *code, const char *name,
                          const target_list *targets)
{
    code->target = archive_index(file, code->target, targets->count);
    bool on_gpu = !targets->items[code->target].level;
    ARCHIVE_LIST(file, &code->types, MOST_ITEMS);
    for (uint32_t i = 0; i < code->types.count; i++)
        code->types.items[i] = format_pass_type(file, code->types.items[i]);
    format_pass_function(file, &code->primal, name, on_gpu);
    ARCHIVE_LIST(file, &code->derivations, MOST_ITEMS);
    for (uint32_t i = 0; i < code->derivations.count; i++)
        pass_derivation(file, &code->derivations.items[i], code->primal.fn, on_gpu);
}

static void pass_kernel(archive *file, stored_kernel *kernel, const bundle *contents)
{
    kernel->name = archive_text(file, kernel->name);
    kernel->source = archive_index(file, kernel->source, contents->sources.count);
    kernel->own = archive_flag(file, kernel->own);
    kernel->check_bounds = archive_flag(file, kernel->check_bounds);
    kernel->fast_math = archive_flag(file, kernel->fast_math);
    kernel->fuse_fp = archive_flag(file, kernel->fuse_fp);
    kernel->serial = archive_flag(file, kernel->serial);
    ARCHIVE_LIST(file, &kernel->options, MOST_ITEMS);
    for (uint32_t i = 0; i < kernel->options.count; i++) {
        stored_option *set = &kernel->options.items[i];
        set->name = archive_text(file, set->name);
        set->value = archive_signed(file, set->value, INT64_MIN, INT64_MAX);
    }
    ARCHIVE_LIST(file, &kernel->prepared_kernels, MOST_ITEMS);
    for (uint32_t i = 0; i < kernel->prepared_kernels.count; i++)
        pass_prepared(file, &kernel->prepared_kernels.items[i], kernel->name, &contents->targets);
}

static void pass_bundle(archive *file, bundle *contents)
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
    ARCHIVE_LIST(file, &contents->kernels, MOST_ITEMS);
    for (uint32_t i = 0; i < contents->kernels.count; i++)
        pass_kernel(file, &contents->kernels.items[i], contents);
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
    bundle *out;
} reading;

static void read_contents(void *context)
{
    reading *job = context;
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
    if (format != BUNDLE_FORMAT)
        return fail(AJ_ERR_UNSUPPORTED,
                    "bundle '%s' has format %u, and adjit %s knows only format %d; update adjit, "
                    "or make the bundle with this release",
                    name, format, AJ_VERSION, BUNDLE_FORMAT);

    reading job = {.file = {.reading = true, .out.memory = &out->memory}, .out = out};
    job.file.next = start + HEAD_BYTES;
    job.file.end = start + bytes.size - CHECKSUM_BYTES;
    aj_status status = attempt(read_contents, &job);
    if (status == AJ_OK || status == AJ_ERR_MEMORY)
        return status;
    return fail(AJ_ERR_SOURCE, "bundle '%s' is not valid: %s; make it anew", name, aj_last_error());
}
