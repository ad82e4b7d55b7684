/* cmocka, with the headers that it needs first. Include it after the project's headers. */
#pragma once

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include "support/error.h"

#undef fail /* cmocka has a macro of this name */
#include <cmocka.h>

#define assert_ok(call)                                 \
    do {                                                \
        if ((call) != AJ_OK)                            \
            fail_msg("%s: %s", #call, aj_last_error()); \
    } while (0)
