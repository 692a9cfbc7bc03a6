/* Plans and contexts: a schedule without training, and one execution of it. */
#include "runtime/plan.h"

#include "runtime/schedule.h"

#include <stdlib.h>

struct plan {
    schedule order;
    const feed *feeds;
    const int *fetches;
};

struct context {
    const plan *program;
    execution run;
};

static bool keep_request(plan *program, const plan_request *request, cnn_error *error)
{
    region *memory = &program->order.memory;
    program->feeds =
        region_copy(memory, request->feeds, (size_t)request->feed_count * sizeof(feed), error);
    program->fetches =
        region_copy(memory, request->fetches, (size_t)request->fetch_count * sizeof(int), error);
    return program->feeds && program->fetches;
}

plan *plan_new(const graph *model, const plan_request *request, cnn_error *error)
{
    plan *program = memory_new(1, sizeof *program, error);
    if (program && keep_request(program, request, error) &&
        schedule_build(&program->order, model, request, NOTHING_TRAINED, error) &&
        schedule_prepare(&program->order, request, error) &&
        arena_lay_out(&program->order.layout, error))
        return program;
    plan_free(program);
    return NULL;
}

void plan_free(plan *program)
{
    if (program)
        schedule_free(&program->order);
    free(program);
}

const tensor *plan_tensor(const plan *program, int index)
{
    return &program->order.facts.tensors[index];
}

int plan_step_count(const plan *program)
{
    return program->order.step_count;
}

size_t plan_context_bytes(const plan *program)
{
    return program->order.layout.bytes;
}

context *context_new(const plan *program, pool *workers, cnn_error *error)
{
    context *state = memory_new(1, sizeof *state, error);
    if (!state || !execution_start(&state->run, &program->order, workers, error)) {
        context_free(state);
        return NULL;
    }
    state->program = program;
    return state;
}

void context_free(context *state)
{
    if (state)
        execution_free(&state->run);
    free(state);
}

void *context_feed(context *state, int which)
{
    const plan *program = state->program;
    return execution_value(&state->run, &program->order, program->feeds[which].tensor);
}

void context_run(context *state)
{
    execution_forward(&state->run, &state->program->order);
}

const void *context_fetch(const context *state, int which)
{
    const plan *program = state->program;
    return execution_value(&state->run, &program->order, program->fetches[which]);
}

step_report context_step_report(const context *state, int index)
{
    return execution_report(&state->run, &state->program->order, index);
}
