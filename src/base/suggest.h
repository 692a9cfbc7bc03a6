/* Finds the names nearest to a mistyped one. */
#ifndef BASE_SUGGEST_H
#define BASE_SUGGEST_H

#include "base/error.h"

enum {
    MAX_SUGGESTIONS = 3
};

/* Start from {.typed = text}, then offer every candidate. `names` is nearest first. */
typedef struct suggestions {
    const char *typed;
    const char *names[MAX_SUGGESTIONS];
    int distances[MAX_SUGGESTIONS];
    int count;
} suggestions;

void suggestions_offer(suggestions *nearest, const char *name);

/* The nearest name if it is near enough to be what was meant, or NULL. */
const char *suggestions_likely(const suggestions *nearest);

/* Adds "; the nearest names are 'a', 'b', 'c'" to the message, if there are any. */
void suggestions_append(const suggestions *nearest, cnn_error *error);

#endif
