/* The public calls that look at the cache and clean it. */
#include <string.h>

#include "cache/entry.h"
#include "cache/folder.h"
#include "cache/listing.h"

static aj_status open_and_list(cache_folder *folder, listing *all)
{
    folder_open(folder);
    if (folder->problem)
        return fail(AJ_ERR_STATE, "cannot use the cache in '%s' (%s); " FOLDER_ADVICE, folder->path,
                    folder->problem);
    aj_status status = listing_read(folder->handle, all);
    if (status != AJ_OK)
        folder_close(folder);
    return status;
}

aj_status aj_cache_list(void (*visit)(const aj_cache_entry *entry, void *context), void *context)
{
    if (!visit)
        return fail(AJ_ERR_ARGUMENT, "aj_cache_list: 'visit' is NULL");
    cache_folder folder;
    listing all;
    TRY(open_and_list(&folder, &all));
    for (uint32_t i = 0; i < all.entries.count; i++) {
        const listed_entry *listed = &all.entries.items[i];
        char label[ENTRY_LABEL_BYTES];
        aj_cache_entry entry = {.size = sizeof entry,
                                .sound = entry_inspect(folder.handle, listed->name, label),
                                .file = listed->name,
                                .label = label,
                                .bytes = listed->bytes,
                                .last_used = listed->used.tv_sec};
        visit(&entry, context);
    }
    listing_free(&all);
    folder_close(&folder);
    return AJ_OK;
}

aj_status aj_cache_prune(uint64_t bytes)
{
    cache_folder folder;
    listing all;
    TRY(open_and_list(&folder, &all));
    int error = 0;
    for (uint32_t i = 0; i < all.entries.count && !error; i++) {
        char label[ENTRY_LABEL_BYTES];
        if (!bytes || !entry_inspect(folder.handle, all.entries.items[i].name, label))
            error = listing_remove(&all, &all.entries.items[i]);
    }
    if (!error)
        error = listing_evict(&all, bytes);
    listing_free(&all);
    folder_close(&folder);
    if (error)
        return fail(AJ_ERR_STATE, "cannot remove an entry from '%s': %s", folder.path,
                    strerror(error));
    return AJ_OK;
}
