/* Logs for TensorBoard: scalars and a model's graph. Messages name the file. */
#ifndef EVENTS_EVENTS_H
#define EVENTS_EVENTS_H

#include "formats/listing/listing.h"
#include "graph/graph.h"

typedef struct event_log event_log;

/* Starts a new file in the folder, which is made if need be. Earlier logs there are kept. */
event_log *events_open(const char *folder, cnn_error *error);
/* Harmless on NULL. Every event is flushed as it is written, so nothing is left to fail here. */
void events_close(event_log *log);
const char *events_path(const event_log *log);

bool events_scalar(event_log *log, const char *tag, int64_t step, double value, cnn_error *error);

/* The structure of a model, without its weights. */
bool events_graph(event_log *log, const graph *model, cnn_error *error);
bool events_listing(event_log *log, const listing *list, cnn_error *error);

#endif
