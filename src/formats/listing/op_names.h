/* Asks which op a node of a listing is. */
#ifndef FORMATS_LISTING_OP_NAMES_H
#define FORMATS_LISTING_OP_NAMES_H

#include "base/text.h"
#include "formats/listing/listing.h"

static inline bool op_is(const listing_node *item, const char *op)
{
    return strcmp(item->op, op) == 0;
}

static inline bool op_starts(const listing_node *item, const char *prefix)
{
    return strncmp(item->op, prefix, strlen(prefix)) == 0;
}

#endif
