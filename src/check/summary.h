/* The totals of a listing, and its tensors in words. */
#ifndef CHECK_SUMMARY_H
#define CHECK_SUMMARY_H

#include "base/buffer.h"
#include "formats/listing/listing.h"

typedef struct op_count {
    const char *op;
    int count;
} op_count;

typedef struct summary {
    op_count *ops; /* the most frequent first */
    int op_kinds;
    /* Elements of the constants and variables that are real or quantised, and not scalars. */
    uint64_t parameters;
    /* Two for each multiply-add of convolutions and dense layers; an open batch counts as 1. NAN
     * if another dimension that it depends on is not known. */
    double flops;
} summary;

bool summarise(const listing *list, summary *totals, region *memory, cnn_error *error);

/* Appends "int8 [1, 10] scale 0.0039, zero point -128". */
void describe_tensor(buffer *out, const listing_tensor *item);
/* Appends the last part of that, or nothing. */
void describe_quantisation(buffer *out, const quantisation *mapping);

#endif
