/* Calls an observer's callbacks. */
#include "base/progress.h"

#include <stdarg.h>
#include <stdio.h>

bool observer_progress(const observer *watcher, const char *task, uint64_t done, uint64_t total,
                       const char *unit, cnn_error *error)
{
    if (!watcher || !watcher->progress || watcher->progress(watcher->user, task, done, total, unit))
        return true;
    return FAIL(error, CNN_ERROR_CANCELLED, "interrupted");
}

void observer_notice(const observer *watcher, notice_level level, const char *format, ...)
{
    if (!watcher || !watcher->notice)
        return;
    char message[4096];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    watcher->notice(watcher->user, level, message);
}
