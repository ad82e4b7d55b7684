/* Messages for the user's log callback. */
#pragma once

#include "support/error.h"

/* The callback may take locks of its own, such as Python's: hold none of ours. */
void log_message(aj_log_level level, const char *format, ...) PRINTF_LIKE(2);
