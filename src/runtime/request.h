/* What is asked of a plan. */
#ifndef RUNTIME_REQUEST_H
#define RUNTIME_REQUEST_H

#include "graph/graph.h"
#include "ops/compute.h"

/* A tensor that the caller supplies: an input, or any other, whose ancestors then do not run. */
typedef struct feed {
    int tensor;
    shape shape;
} feed;

typedef struct plan_request {
    const feed *feeds;
    const int *fetches; /* any tensors; none of them is fused away */
    int feed_count, fetch_count;
    compute compute;
} plan_request;

/* A step is a node with those that were fused into it. */
typedef struct step_report {
    const char *name, *op, *algorithm;
    double flops;   /* of one run, counted as for direct convolution */
    double seconds; /* summed over all runs */
} step_report;

#endif
