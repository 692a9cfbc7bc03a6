/* How long work tells its caller what is going on; the library itself never prints. */
#ifndef BASE_PROGRESS_H
#define BASE_PROGRESS_H

#include "base/error.h"

#include <stdint.h>

typedef enum notice_level {
    NOTICE_INFO,
    NOTICE_WARNING,
} notice_level;

/* Either callback may be NULL, and so may a pointer to the whole. They are called on the thread
 * that started the work. */
typedef struct observer {
    /* `done` of `total` (0 if unknown) in `unit`s, such as "images" or "bytes". A task ends with
     * done == total. Returning false cancels it. */
    bool (*progress)(void *user, const char *task, uint64_t done, uint64_t total, const char *unit);
    void (*notice)(void *user, notice_level level, const char *message);
    void *user;
} observer;

/* False, with CNN_ERROR_CANCELLED, if the observer wants to stop. */
bool observer_progress(const observer *watcher, const char *task, uint64_t done, uint64_t total,
                       const char *unit, cnn_error *error);

void observer_notice(const observer *watcher, notice_level level, const char *format, ...)
    PRINTF_LIKE(3, 4);

#endif
