/* Copies between pinned memory and a GPU, which the caller does not wait for. The buffer remembers
 * them, so that the host's next use of it waits (buffer_settle). */
#pragma once

#include "runtime/memory/array.h"

bool pinned_can_queue(const aj_array *to, const aj_array *from);
aj_status pinned_queue(const aj_array *to, const aj_array *from);
