/* Quantised addition, subtraction and multiplication, with broadcasting. */
#include "base/size.h"
#include "ops/catalogue.h"
#include "ops/int8/integer.h"
#include "ops/operands.h"

#include <string.h>

enum {
    /* Two factors of this many bits times a level, and half of 1 << shift, fit an int32. */
    FACTOR_BITS = 21,
    LARGEST_SHIFT = 30,
    /* An operand that is broadcast is written out to about this many bytes, so that the kernels
     * have long runs of both. */
    PATTERN_BYTES = 4096
};

typedef struct arithmetic {
    int8_kernels kernels;
    walk path;
    int8_sum sum;
    int8_scaling scaling;
    /* If `period` is not 0, operand `repeated` has that many bytes for each `stretch` of results,
     * and the other is as large as the output. A squeeze-and-excite block's gate is like that. */
    size_t period, stretch;
    int repeated;
} arithmetic;

static bool infer(const op_site *site, tensor *output, cnn_error *error)
{
    return broadcast_shapes(&site->inputs[0]->shape, &site->inputs[1]->shape, &output->shape,
                            error) &&
           output_is_bytes(output, error);
}

static unsigned fusions(const op_site *site)
{
    (void)site;
    return FUSE_CLAMP;
}

int8_sum integer_sum_of(const op_site *site, const int8_scaling *state)
{
    const double largest_ratio = 1 << (FACTOR_BITS - 2);
    double ratios[2];
    for (int k = 0; k < 2; k++)
        ratios[k] = MIN(scale_of(site->inputs[k]) / scale_of(site->output), largest_ratio);
    int exponent;
    frexp(MAX(ratios[0], ratios[1]), &exponent);
    int8_sum sum = {.shift = MIN(FACTOR_BITS - exponent, LARGEST_SHIFT), .coding = state->coding};
    sum.bias = 1 << (sum.shift - 1);
    for (int k = 0; k < 2; k++) {
        int sign = k == 1 && site->node->op == OP_SUBTRACT ? -1 : 1;
        sum.factors[k] = sign * (int32_t)rint(ldexp(ratios[k], sum.shift));
        sum.flips[k] = state->inputs[k].flip;
        sum.bias -= sum.factors[k] * state->inputs[k].zero;
    }
    return sum;
}

static void find_period(const op_site *site, int operand, arithmetic *state)
{
    const shape *whole = &site->output->shape, *own = &site->inputs[operand]->shape;
    size_t elements = shape_elements(whole), period = 1;
    if (shape_elements(&site->inputs[!operand]->shape) != elements)
        return;
    int axis = whole->rank, missing = whole->rank - own->rank;
    for (; axis > missing && own->dims[axis - 1 - missing] == whole->dims[axis - 1]; axis--)
        period *= (size_t)whole->dims[axis - 1];
    while (axis > 0 && (axis <= missing || own->dims[axis - 1 - missing] == 1))
        axis--;
    size_t stretch = shape_product(whole, axis, whole->rank);
    if (period <= PATTERN_BYTES && period < stretch &&
        shape_elements(own) / period == elements / stretch) {
        state->period = period;
        state->stretch = stretch;
        state->repeated = operand;
    }
}

static bool prepare(const op_site *site, op_plan *result, region *memory, cnn_error *error)
{
    const tensor *a = site->inputs[0], *b = site->inputs[1];
    arithmetic *state = plan_state(result, sizeof *state, memory, error);
    if (!state || !output_is_bytes(site->output, error))
        return false;
    *state = (arithmetic){.kernels = int8_kernels_for(site->compute.kernels),
                          .path = broadcast_walk(site),
                          .scaling = scaling_of(a, b, site->output)};
    state->scaling.coding = output_coding(site);
    state->sum = integer_sum_of(site, &state->scaling);
    for (int k = 0; k < 2; k++)
        find_period(site, k, state);
    result->algorithm = "int8";
    return true;
}

static void combine(const op_call *call, const uint8_t *const operands[2], size_t index,
                    size_t count)
{
    const arithmetic *state = call->state;
    uint8_t *y = (uint8_t *)call->output + index;
    if (call->site->node->op == OP_MULTIPLY)
        state->kernels.scale(&state->scaling, operands[0], operands[1], y, count);
    else
        state->kernels.add(&state->sum, operands[0], operands[1], y, count);
}

/* Combines `count` results from `index` on. Operand `repeated` has only `period` bytes, of which
 * the one at `phase` comes first. */
static void combine_repeating(const op_call *call, const uint8_t *operands[2], int repeated,
                              size_t period, size_t phase, size_t index, size_t count)
{
    uint8_t pattern[2 * PATTERN_BYTES];
    size_t length = MIN(count, (size_t)PATTERN_BYTES) + period;
    memcpy(pattern, operands[repeated], period);
    for (size_t filled = period; filled < length; filled *= 2)
        memcpy(pattern + filled, pattern, MIN(filled, length - filled));
    for (size_t done = 0; done < count; done += PATTERN_BYTES) {
        const uint8_t *parts[2];
        parts[repeated] = pattern + (phase + done) % period;
        parts[!repeated] = operands[!repeated] + done;
        combine(call, parts, index + done, MIN(count - done, (size_t)PATTERN_BYTES));
    }
}

static void periodic_run(const void *job, const walk_run *run)
{
    const op_call *call = job;
    const arithmetic *state = call->state;
    int repeated = state->repeated;
    for (size_t at = run->index, end = at + run->count, count; at < end; at += count) {
        const uint8_t *operands[2] = {call->inputs[0], call->inputs[1]};
        operands[repeated] += at / state->stretch * state->period;
        operands[!repeated] += at;
        count = MIN(end - at, state->stretch - at % state->stretch);
        combine_repeating(call, operands, repeated, state->period, at % state->period, at, count);
    }
}

static void general_run(const void *job, const walk_run *run)
{
    const op_call *call = job;
    const uint8_t *operands[2];
    for (int k = 0; k < 2; k++)
        operands[k] = (const uint8_t *)call->inputs[k] + run->offsets[k];
    if (run->steps[0] == run->steps[1])
        combine(call, operands, run->index, run->count);
    else
        combine_repeating(call, operands, run->steps[1] == 0, 1, 0, run->index, run->count);
}

static void forward(const op_call *call)
{
    const arithmetic *state = call->state;
    if (state->period)
        walk_flat(shape_elements(&call->site->output->shape), call->workers, periodic_run, call);
    else
        walk_visit(&state->path, call->workers, general_run, call);
}

const op op_int8_arithmetic = {"arithmetic", 2, 2, infer, fusions, prepare, forward};
