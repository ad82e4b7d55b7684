/* Messages for the user's log callback. */
#pragma once

#include "support/error.h"

/* Sends this thread's messages to `callback` instead, until called again with NULL. */
void log_redirect(aj_log_callback callback, void *context);

/* The callback may take locks of its own, such as Python's: hold none of ours. */
void log_message(aj_log_level level, const char *format, ...) PRINTF_LIKE(2);
