/* The data sets that have names: where they are looked for, and where they come from. */
#ifndef DATASETS_NAMED_H
#define DATASETS_NAMED_H

#include "base/memory.h"
#include "datasets/dataset.h"

typedef struct named_set named_set;

/* NULL if no set has this name, in any case. */
const named_set *named_set_find(const char *name);

/* The folder that holds the set's files, after downloading them if they are nowhere. */
const char *named_set_locate(const named_set *set, const dataset_options *options, region *memory,
                             cnn_error *error);

/* Adds to the message the name that may have been meant. */
void named_set_suggest(const char *typed, cnn_error *error);

#endif
