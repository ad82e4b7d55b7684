#include "runtime/device/cpu/printout.h"

#include <stdlib.h>

void printout_add(printout *held, const char *format, va_list arguments)
{
    if (!held->stream)
        held->stream = open_memstream(&held->text, &held->length);
    held->lost |= !held->stream || vfprintf(held->stream, format, arguments) < 0;
}

aj_status printouts_finish(printout *all, size_t count, uint64_t last)
{
    bool lost = false;
    for (printout *held = all; held < all + count; held++) {
        lost |= held->lost;
        if (held->stream && fclose(held->stream) == 0 && (uint64_t)(held - all) <= last)
            (void)fwrite(held->text, 1, held->length, stdout);
        free(held->text);
        *held = (printout){0};
    }
    return lost ? fail(AJ_ERR_MEMORY, "out of host memory for what a launch printed") : AJ_OK;
}
