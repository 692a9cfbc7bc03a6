/* Quantised addition, subtraction and multiplication, with broadcasting. */
#include "base/size.h"
#include "ops/catalogue.h"
#include "ops/int8/integer.h"
#include "ops/operands.h"

enum {
    /* Two factors of this many bits times a level, and half of 1 << shift, fit an int32. */
    FACTOR_BITS = 21,
    LARGEST_SHIFT = 30
};

typedef struct arithmetic {
    const int8_kernels *kernels;
    walk path;
    int8_coding inputs[2], output;
    int8_sum sum;
    float product_scale;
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

/* Puts the ratios of the inputs' scales to the output's in fixed point. */
static int8_sum sum_of(const op_site *site, const arithmetic *state)
{
    const double largest_ratio = 1 << (FACTOR_BITS - 2);
    double ratios[2];
    for (int k = 0; k < 2; k++)
        ratios[k] = MIN(scale_of(site->inputs[k]) / scale_of(site->output), largest_ratio);
    int exponent;
    frexp(MAX(ratios[0], ratios[1]), &exponent);
    int8_sum sum = {.shift = MIN(FACTOR_BITS - exponent, LARGEST_SHIFT), .coding = state->output};
    sum.bias = 1 << (sum.shift - 1);
    for (int k = 0; k < 2; k++) {
        int sign = k == 1 && site->node->op == OP_SUBTRACT ? -1 : 1;
        sum.factors[k] = sign * (int32_t)rint(ldexp(ratios[k], sum.shift));
        sum.flips[k] = state->inputs[k].flip;
        sum.bias -= sum.factors[k] * state->inputs[k].zero;
    }
    return sum;
}

static bool prepare(const op_site *site, op_plan *result, region *memory, cnn_error *error)
{
    const tensor *a = site->inputs[0], *b = site->inputs[1];
    arithmetic *state = plan_state(result, sizeof *state, memory, error);
    if (!state || !output_is_bytes(site->output, error))
        return false;
    *state = (arithmetic){.kernels = int8_kernels_for(site->compute.kernels),
                          .path = broadcast_walk(site),
                          .inputs = {coding_of(a), coding_of(b)},
                          .output = output_coding(site),
                          .product_scale =
                              capped_ratio(scale_of(a) * scale_of(b) / scale_of(site->output))};
    state->sum = sum_of(site, state);
    result->algorithm = "int8";
    return true;
}

static void add_run(const void *job, const walk_run *run)
{
    const op_call *call = job;
    const arithmetic *state = call->state;
    const uint8_t *operands[2];
    for (int k = 0; k < 2; k++)
        operands[k] = (const uint8_t *)call->inputs[k] + run->offsets[k];
    int8_sum sum = state->sum;
    if (run->steps[0] != run->steps[1]) {
        /* The operand that stands still becomes part of the bias. */
        int still = run->steps[1] == 0;
        sum.bias += (*operands[still] ^ sum.flips[still]) * sum.factors[still];
        sum.factors[still] = 0;
        operands[still] = operands[!still];
    }
    state->kernels->add(&sum, operands[0], operands[1], (uint8_t *)call->output + run->index,
                        run->count);
}

static void multiply_run(const void *job, const walk_run *run)
{
    enum {
        BLOCK = 256
    };
    const op_call *call = job;
    const arithmetic *state = call->state;
    int16_t values[2][BLOCK] = {0};
    float products[BLOCK];
    for (size_t done = 0; done < run->count; done += BLOCK) {
        size_t count = MIN(run->count - done, (size_t)BLOCK);
        for (int k = 0; k < 2; k++) {
            const uint8_t *x = (const uint8_t *)call->inputs[k] + run->offsets[k];
            size_t fresh = run->steps[k] ? count : 1;
            state->kernels->widen(x + done * run->steps[k], values[k], fresh, state->inputs[k]);
            for (size_t i = fresh; done == 0 && i < count; i++)
                values[k][i] = values[k][0];
        }
        /* Whole blocks, so that the compiler makes a vector loop of it. */
        for (size_t i = 0; i < round_up(count, INT8_BLOCK); i += INT8_BLOCK)
            for (size_t k = 0; k < INT8_BLOCK; k++)
                products[i + k] = (float)(values[0][i + k] * values[1][i + k]);
        state->kernels->quantise(products, (uint8_t *)call->output + run->index + done, count,
                                 state->product_scale, state->output);
    }
}

static void forward(const op_call *call)
{
    const arithmetic *state = call->state;
    walk_visit(&state->path, call->workers,
               call->site->node->op == OP_MULTIPLY ? multiply_run : add_run, call);
}

const op op_int8_arithmetic = {"arithmetic", 2, 2, infer, fusions, prepare, forward};
