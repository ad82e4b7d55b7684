#include "support/log.h"

#include <pthread.h>
#include <stdarg.h>
#include <stdio.h>

enum {
    LONGEST_MESSAGE = 2048
};

typedef struct {
    aj_log_callback callback;
    void *context;
} log_sink;

static pthread_mutex_t sink_lock = PTHREAD_MUTEX_INITIALIZER;
static log_sink sink;
static _Thread_local log_sink redirected;

void aj_set_log_callback(aj_log_callback callback, void *context)
{
    pthread_mutex_lock(&sink_lock);
    sink = (log_sink){callback, context};
    pthread_mutex_unlock(&sink_lock);
}

void log_redirect(aj_log_callback callback, void *context)
{
    redirected = (log_sink){callback, context};
}

void log_message(aj_log_level level, const char *format, ...)
{
    pthread_mutex_lock(&sink_lock);
    log_sink current = redirected.callback ? redirected : sink;
    pthread_mutex_unlock(&sink_lock);
    if (!current.callback)
        return;

    char message[LONGEST_MESSAGE];
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    current.callback(level, message, current.context);
}
