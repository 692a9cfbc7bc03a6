/* Writes Event messages as TFRecords: the length, its checksum, the message, its checksum. The
 * file grows in place, since TensorBoard reads it while we train. */
#include "formats/events/events.h"

#include "base/checksum.h"
#include "base/file.h"
#include "base/path.h"
#include "formats/events/outline.h"
#include "formats/listing/from_graph.h"
#include "formats/protobuf.h"

#include <errno.h>
#include <stdlib.h>
#include <time.h>

/* Field numbers of event.proto and summary.proto. */
enum {
    EVENT_WALL_TIME = 1,
    EVENT_STEP = 2,
    EVENT_FILE_VERSION = 3,
    EVENT_GRAPH_DEF = 4,
    EVENT_SUMMARY = 5,
    SUMMARY_VALUE = 1,
    VALUE_TAG = 1,
    VALUE_SIMPLE = 2,
};

enum {
    MAX_LOGS_A_SECOND = 1000
};

struct event_log {
    FILE *stream;
    const char *path;
    region memory;
};

static bool fail_writing(const event_log *log, cnn_error *error)
{
    return FAIL(error, CNN_ERROR_IO, "cannot write %s: %s", log->path, strerror(errno));
}

static buffer event_begin(void)
{
    struct timespec now = {0};
    timespec_get(&now, TIME_UTC);
    buffer event = {0};
    proto_put_double(&event, EVENT_WALL_TIME, (double)now.tv_sec + 1e-9 * (double)now.tv_nsec);
    return event;
}

static bool write_checked(FILE *stream, const void *data, size_t size)
{
    uint32_t checksum = crc32c_mask(crc32c(0, data, size));
    return fwrite(data, 1, size, stream) == size &&
           fwrite(&checksum, sizeof checksum, 1, stream) == 1;
}

/* Frees the event. */
static bool event_end(event_log *log, buffer *event, cnn_error *error)
{
    uint64_t length = event->size;
    bool ok = buffer_check(event, error);
    if (ok && !(write_checked(log->stream, &length, sizeof length) &&
                write_checked(log->stream, event->data, event->size) && fflush(log->stream) == 0))
        ok = fail_writing(log, error);
    buffer_free(event);
    return ok;
}

/* TensorBoard reads a folder's files in the order of their names, so those sort by time. */
static bool create_file(event_log *log, const char *folder, cnn_error *error)
{
    for (int serial = 0; serial < MAX_LOGS_A_SECOND; serial++) {
        const char *name =
            region_format(&log->memory, error, "events.out.tfevents.%010lld.cnn.%03d",
                          (long long)time(NULL), serial);
        log->path = name ? path_join(&log->memory, folder, name, error) : NULL;
        if (!log->path)
            return false;
        log->stream = file_create(log->path);
        if (log->stream || errno != EEXIST)
            break;
    }
    return log->stream || fail_writing(log, error);
}

event_log *events_open(const char *folder, cnn_error *error)
{
    event_log *log = memory_new(1, sizeof *log, error);
    if (log && path_make_folder(folder, error) && create_file(log, folder, error)) {
        buffer event = event_begin();
        proto_put_text(&event, EVENT_FILE_VERSION, "brain.Event:2");
        if (event_end(log, &event, error))
            return log;
    }
    events_close(log);
    return NULL;
}

void events_close(event_log *log)
{
    if (!log)
        return;
    if (log->stream)
        fclose(log->stream);
    region_free(&log->memory);
    free(log);
}

const char *events_path(const event_log *log)
{
    return log->path;
}

bool events_scalar(event_log *log, const char *tag, int64_t step, double value, cnn_error *error)
{
    buffer event = event_begin();
    proto_put_integer(&event, EVENT_STEP, (uint64_t)step);
    size_t summary = proto_begin(&event, EVENT_SUMMARY);
    size_t entry = proto_begin(&event, SUMMARY_VALUE);
    proto_put_text(&event, VALUE_TAG, tag);
    proto_put_float(&event, VALUE_SIMPLE, (float)value);
    proto_end(&event, entry);
    proto_end(&event, summary);
    return event_end(log, &event, error);
}

bool events_listing(event_log *log, const listing *list, cnn_error *error)
{
    buffer event = event_begin();
    size_t start = proto_begin(&event, EVENT_GRAPH_DEF);
    if (!outline_write(list, &event, error)) {
        buffer_free(&event);
        return false;
    }
    proto_end(&event, start);
    return event_end(log, &event, error);
}

bool events_graph(event_log *log, const graph *model, cnn_error *error)
{
    listing *list = listing_from_graph(model, error);
    bool ok = list && events_listing(log, list, error);
    listing_free(list);
    return ok;
}
