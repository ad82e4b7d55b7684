#include "support/abi.h"

#include <string.h>

enum {
    SMALLEST_STRUCT = 8,
    LARGEST_STRUCT = 4096 /* anything more is an uninitialised size */
};

static aj_status read_size(const void *theirs, const char *name, uint32_t *size)
{
    memcpy(size, theirs, sizeof *size);
    if (*size < SMALLEST_STRUCT || *size > LARGEST_STRUCT)
        return fail(AJ_ERR_ARGUMENT, "%s has size %u; set its 'size' to sizeof(%s)", name, *size,
                    name);
    return AJ_OK;
}

aj_status abi_read(void *ours, size_t size, const void *theirs, const char *name)
{
    uint32_t given = 0;
    TRY(read_size(theirs, name, &given));
    for (size_t i = size; i < given; i++) {
        if (((const char *)theirs)[i])
            return fail(AJ_ERR_UNSUPPORTED, "%s sets a field that adjit %s does not have", name,
                        AJ_VERSION);
    }
    if (given < size)
        memset(ours, 0, size);
    memcpy(ours, theirs, given < size ? given : size);
    return AJ_OK;
}

aj_status abi_write(void *theirs, const void *ours, size_t size, const char *name)
{
    uint32_t given = 0;
    TRY(read_size(theirs, name, &given));
    memset(theirs, 0, given);
    memcpy(theirs, ours, given < size ? given : size);
    memcpy(theirs, &given, sizeof given);
    return AJ_OK;
}

aj_status abi_check_flags(uint32_t flags, uint32_t known, const char *name)
{
    if (flags & ~known)
        return fail(AJ_ERR_ARGUMENT, "%s does not take the flags 0x%x", name, flags & ~known);
    return AJ_OK;
}
