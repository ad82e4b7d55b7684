#include "cache/cache.h"

#include <stdatomic.h>
#include <string.h>

#include "cache/entry.h"
#include "cache/folder.h"
#include "cache/ledger.h"
#include "support/error.h"
#include "support/log.h"
#include "support/memory.h"
#include "support/system.h"

#define MILLISECONDS 1e3

enum {
    MEBIBYTE = 1 << 20,
    DEFAULT_CAP_MIB = 1024,
    LARGEST_CAP_MIB = 1 << 30
};

typedef struct {
    cache_key key;
    const char *label;
    cache_builder build;
    cache_loader load; /* may be NULL */
    void *context;
    bool built;
} request;

static aj_status build_now(request *wanted, blob *out)
{
    wanted->built = true;
    TRY(wanted->build(wanted->context, out));
    return wanted->load ? wanted->load(wanted->context, *out) : AJ_OK;
}

static bool hits(const cache_folder *folder, const request *wanted, blob *out)
{
    if (!entry_read(folder->handle, wanted->key, out))
        return false;
    if (!wanted->load || wanted->load(wanted->context, *out) == AJ_OK)
        return true;
    mem_free(out->data);
    *out = (blob){0};
    return false;
}

static aj_status build_and_store(cache_folder *folder, request *wanted, blob *out)
{
    uint64_t cap = system_number("ADJIT_CACHE_MIB", LARGEST_CAP_MIB, DEFAULT_CAP_MIB) * MEBIBYTE;
    int ledger = ledger_lock(folder->handle, wanted->key);

    /* Whoever held the lock has probably just stored the entry. */
    aj_status status = hits(folder, wanted, out) ? AJ_OK : build_now(wanted, out);
    if (status == AJ_OK && wanted->built) {
        int error = entry_write(folder->handle, wanted->key, wanted->label, *out);
        if (error)
            folder->problem = strerror(error);
        else
            ledger_add(ledger, folder->handle, entry_file_size(*out), cap);
    }
    ledger_unlock(ledger);
    return status;
}

static void warn_once(const cache_folder *folder)
{
    static atomic_bool warned;
    if (atomic_exchange(&warned, true))
        return;
    log_message(AJ_LOG_WARNING,
                "cannot keep compiled kernels in '%s' (%s), so each run will compile them "
                "again; " FOLDER_ADVICE,
                folder->path, folder->problem);
}

static atomic_bool latest_missed;

bool cache_is_cold(void)
{
    return latest_missed;
}

static aj_status serve(request wanted, blob *out)
{
    double start = system_seconds();
    *out = (blob){0};

    cache_folder folder;
    folder_open(&folder);
    aj_status status = AJ_OK;
    if (folder.handle < 0)
        status = build_now(&wanted, out);
    else if (!hits(&folder, &wanted, out))
        status = build_and_store(&folder, &wanted, out);
    folder_close(&folder);
    if (status != AJ_OK)
        return status;

    latest_missed = wanted.built;
    if (folder.problem)
        warn_once(&folder);
    if (wanted.built)
        log_message(AJ_LOG_INFO, "compiled %s in %d ms", wanted.label,
                    (int)((system_seconds() - start) * MILLISECONDS));
    else
        log_message(AJ_LOG_INFO, "loaded %s from the cache", wanted.label);
    return AJ_OK;
}

aj_status cache_get(cache_key key, const char *label, cache_builder build, void *context, blob *out)
{
    return serve((request){.key = key, .label = label, .build = build, .context = context}, out);
}

aj_status cache_load(cache_key key, const char *label, cache_builder build, cache_loader load,
                     void *context)
{
    blob contents;
    aj_status status = serve((request){key, label, build, load, context, false}, &contents);
    mem_free(contents.data);
    return status;
}
