/* Running a graph. A plan fixes the shapes, algorithms, packed weights and memory layout, and
 * never changes, so threads can share it. A context owns the memory of one run at a time. */
#ifndef RUNTIME_PLAN_H
#define RUNTIME_PLAN_H

#include "base/pool.h"
#include "runtime/request.h"

typedef struct plan plan;
typedef struct context context;

/* Only the nodes that the fetches need are planned. The graph must outlive the plan. */
plan *plan_new(const graph *model, const plan_request *request, cnn_error *error);
void plan_free(plan *program);

/* A tensor of the graph with the type and shape that it has in this plan. */
const tensor *plan_tensor(const plan *program, int index);

/* The size of the arena that each context allocates. */
size_t plan_context_bytes(const plan *program);

/* `workers` is borrowed, may be NULL, and has no more threads than the plan was made for. */
context *context_new(const plan *program, pool *workers, cnn_error *error);
void context_free(context *state);

/* Where to put feed `which` of the request. It keeps its contents from run to run. */
void *context_feed(context *state, int which);
/* Allocates nothing and cannot fail. */
void context_run(context *state);
/* Fetch `which` of the request, valid until the next run. */
const void *context_fetch(const context *state, int which);

int plan_step_count(const plan *program);
step_report context_step_report(const context *state, int index);

#endif
