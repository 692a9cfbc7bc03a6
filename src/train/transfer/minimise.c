/* L-BFGS with a line search that halves its step. */
#include "train/transfer/minimise.h"

#include "base/memory.h"
#include "base/size.h"

#include <math.h>
#include <string.h>

enum {
    HISTORY = 8,
    /* Each remembered step costs two copies of the point, so a long point keeps fewer. */
    SHORT_HISTORY = 3,
    LONG_POINT = 1 << 21,
    MOST_HALVINGS = 20,
};

/* The search ends when a step gains less than this fraction of the value. */
#define TOLERANCE 1e-4
/* A step must gain this fraction of what the slope promises. */
#define SUFFICIENT_GAIN 1e-4

/* A step, and how the gradient changed over it. */
typedef struct pair {
    float *step, *change;
    double curvature; /* their product */
} pair;

typedef struct search {
    const objective *function;
    pair pairs[HISTORY]; /* a ring */
    size_t history, taken;
    float *direction, *start, *start_gradient;
} search;

static size_t history_for(size_t count)
{
    return count < LONG_POINT ? HISTORY : SHORT_HISTORY;
}

uint64_t minimise_bytes(size_t count)
{
    return (uint64_t)count * (2 * history_for(count) + 3) * sizeof(float);
}

static bool is_stopped(const objective *function)
{
    return function->stopped && *function->stopped;
}

static double dot(const float *a, const float *b, size_t count)
{
    double sums[4] = {0};
    for (size_t i = 0; i < count; i++)
        sums[i % COUNT_OF(sums)] += (double)a[i] * b[i];
    return sums[0] + sums[1] + sums[2] + sums[3];
}

/* result = a + factor * b */
static void add_scaled(const float *a, double factor, const float *b, float *result, size_t count)
{
    for (size_t i = 0; i < count; i++)
        result[i] = a[i] + (float)factor * b[i];
}

/* The gradient times the estimate of the inverse Hessian, which points uphill. */
static void find_direction(search *state)
{
    size_t count = state->function->count, kept = MIN(state->taken, state->history);
    float *direction = memcpy(state->direction, state->function->gradient, count * sizeof(float));
    double shares[HISTORY];
    for (size_t age = 0; age < kept; age++) {
        const pair *past = &state->pairs[(state->taken - 1 - age) % state->history];
        shares[age] = dot(past->step, direction, count) / past->curvature;
        add_scaled(direction, -shares[age], past->change, direction, count);
    }
    const pair *last = &state->pairs[(state->taken + state->history - 1) % state->history];
    double scale = kept ? last->curvature / dot(last->change, last->change, count)
                        : 1 / sqrt(dot(direction, direction, count));
    for (size_t i = 0; i < count; i++)
        direction[i] *= (float)scale;
    for (size_t age = kept; age-- > 0;) {
        const pair *past = &state->pairs[(state->taken - 1 - age) % state->history];
        add_scaled(direction, shares[age] - dot(past->change, direction, count) / past->curvature,
                   past->step, direction, count);
    }
}

/* Returns the new value. If no step gains, the point is as it was. */
static double descend(search *state, double value)
{
    const objective *function = state->function;
    size_t count = function->count;
    memcpy(state->start, function->point, count * sizeof(float));
    memcpy(state->start_gradient, function->gradient, count * sizeof(float));
    double slope = dot(state->direction, function->gradient, count), length = 1;
    for (int tries = 0; slope > 0 && tries < MOST_HALVINGS; tries++, length /= 2) {
        add_scaled(state->start, -length, state->direction, function->point, count);
        double reached = function->evaluate(function->user);
        if (is_stopped(function) || reached <= value - SUFFICIENT_GAIN * length * slope)
            return reached;
    }
    memcpy(function->point, state->start, count * sizeof(float));
    return function->evaluate(function->user);
}

/* False if the step was too small to tell the curvature. */
static bool remember_step(search *state)
{
    const objective *function = state->function;
    pair *newest = &state->pairs[state->taken++ % state->history];
    add_scaled(function->point, -1, state->start, newest->step, function->count);
    add_scaled(function->gradient, -1, state->start_gradient, newest->change, function->count);
    newest->curvature = dot(newest->step, newest->change, function->count);
    return newest->curvature > 0;
}

bool minimise(const objective *function, cnn_error *error)
{
    size_t count = function->count, history = history_for(count);
    region memory = {0};
    float *arrays = region_new(&memory, count, (2 * history + 3) * sizeof(float), error);
    if (!arrays)
        return false;
    search state = {function, .history = history, .direction = arrays, .start = arrays + count,
                    .start_gradient = arrays + 2 * count};
    for (size_t i = 0; i < history; i++)
        state.pairs[i] = (pair){arrays + (3 + 2 * i) * count, arrays + (4 + 2 * i) * count};

    double value = function->evaluate(function->user);
    for (int i = 0; i < function->most_iterations && !is_stopped(function); i++) {
        find_direction(&state);
        double before = value;
        value = descend(&state, before);
        /* The first steps know no curvature yet, and may be short far from the minimum. */
        if (!remember_step(&state) || (i > 1 && before - value < TOLERANCE * value))
            break;
    }
    region_free(&memory);
    return true;
}
