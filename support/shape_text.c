#include "support/shape_text.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

shape_text spell_shape(const int64_t *shape, uint32_t ndim)
{
    shape_text out = {"("};
    for (uint32_t axis = 0; axis < ndim; axis++) {
        size_t used = strlen(out.text);
        (void)snprintf(out.text + used, sizeof out.text - used, "%" PRId64 "%s", shape[axis],
                       axis + 1 < ndim ? ", " : ")");
    }
    return out;
}
