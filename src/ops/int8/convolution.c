/* Quantised convolution, depthwise convolution and dense.
 *
 * The input is first widened to 16 bits, less its zero point, into a copy with a border of zeros.
 * Every window then lies at fixed offsets from its corner, so the kernels read it in place. A dense
 * layer is a convolution of images with one pixel, and a depthwise one with a multiplier is a
 * convolution with a group for each input channel. Where there is a kernel for bytes, the copy
 * is int8, its border is the zero point, and the bias makes up for that. */
#include "ops/int8/integer.h"
#include "ops/layers/geometry.h"
#include "ops/operands.h"
#include "ops/walk.h"

#include <string.h>

enum {
    TASK_PRODUCTS = 1 << 16, /* multiplications that are worth a task */
    FEWEST_TASK_PIXELS = 8 * INT8_ROWS,
    MOST_TASK_PIXELS = 48 * INT8_ROWS,
    /* With no more pixels than this, the time goes into reading the weights. */
    MOST_NARROW_PIXELS = 2,
    SIGN_BIT = 0x80
};

typedef struct convolution {
    const int8_kernels *kernels;
    void (*kernel)(const int8_product *product);
    geometry sizes;
    size_t height, width; /* of the copied image, with its border */
    int8_coding input;
    int8_product product; /* for all pixels, but for the pointers into memory of the call */

    /* Channels come in groups, and those in blocks. A depthwise layer counts as one group. */
    bool per_channel;
    size_t value_size, weight_size; /* 1 or 2 bytes */
    size_t unit;                    /* the kernel takes values in pairs or in quads */
    size_t group_inputs, group_outputs, group_blocks, blocks;
    size_t run;           /* the filter's rows under each tap of the product */
    size_t block_weights; /* the packed weights of one block */
    size_t task_pixels;
} convolution;

static bool infer(const op_site *site, tensor *output, cnn_error *error)
{
    return (site->node->op == OP_DENSE ? output_dense_shape : geometry_infer)(site, output,
                                                                              error) &&
           output_is_bytes(output, error);
}

static unsigned fusions(const op_site *site)
{
    (void)site;
    return FUSE_CLAMP;
}

static geometry sizes_of(const op_site *site)
{
    if (site->node->op != OP_DENSE)
        return geometry_of(site);
    const shape *x = &site->inputs[0]->shape, *weights = &site->inputs[1]->shape;
    const sweep point = {.in = 1, .out = 1, .taps = 1, .stride = 1, .dilation = 1};
    return (geometry){shape_product(x, 0, x->rank - 1),
                      (size_t)weights->dims[0],
                      (size_t)weights->dims[1],
                      1,
                      point,
                      point};
}

static size_t bordered_length(const sweep *axis)
{
    size_t reached = (axis->out - 1) * axis->stride + (axis->taps - 1) * axis->dilation + 1;
    return MAX(reached, axis->before + axis->in);
}

/* Sizes the copied image, and lists where each output pixel's window starts in it. */
static bool place_pixels(convolution *state, op_plan *result, region *memory, cnn_error *error)
{
    const geometry *sizes = &state->sizes;
    state->height = bordered_length(&sizes->down);
    state->width = bordered_length(&sizes->along);
    double values = (double)sizes->batch * (double)state->height * (double)state->width *
                    (double)sizes->in_channels;
    if (values > MAX_ELEMENTS)
        return FAIL(error, CNN_ERROR_UNSUPPORTED, "the padded input is too large");
    size_t offset, count = sizes->batch * sizes->down.out * sizes->along.out;
    uint32_t *pixel = region_new(memory, count, sizeof *pixel, error);
    /* The kernels read whole units and blocks, and give what is beyond the end no weight. */
    if (!pixel ||
        !plan_scratch(result, (uint64_t)values + INT8_BLOCK, state->value_size, &offset, error))
        return false;
    state->product.pixels = pixel;
    state->product.pixel_count = count;
    for (size_t row = 0; row < sizes->batch * sizes->down.out; row++) {
        size_t top =
            row / sizes->down.out * state->height + row % sizes->down.out * sizes->down.stride;
        for (size_t column = 0; column < sizes->along.out; column++)
            *pixel++ = (uint32_t)((top * state->width + column * sizes->along.stride) *
                                  sizes->in_channels);
    }
    return true;
}

/* Lists the taps. Where a row of the window is one run of memory, it is one tap. */
static bool place_taps(convolution *state, region *memory, cnn_error *error)
{
    const sweep *down = &state->sizes.down, *along = &state->sizes.along;
    bool whole_rows = state->sizes.groups == 1 && along->dilation == 1 && !state->per_channel;
    size_t across = whole_rows ? 1 : along->taps, count = down->taps * across;
    uint32_t *taps = region_new(memory, round_up(count, 2), sizeof *taps, error);
    if (!taps)
        return false;
    for (size_t tap = 0; tap < count; tap++) {
        size_t row = tap / across * down->dilation, column = tap % across * along->dilation;
        taps[tap] = (uint32_t)((row * state->width + column) * state->sizes.in_channels);
    }
    state->run = state->per_channel ? count : state->group_inputs * (along->taps / across);
    state->product.taps = taps;
    state->product.tap_count = state->per_channel ? round_up(count, 2) : count;
    state->product.run = round_up(state->run, state->unit);
    size_t depth = state->product.run * (state->per_channel ? 1 : count);
    return size_multiply(depth, INT8_BLOCK, &state->block_weights) || FAIL_MEMORY(error);
}

/* The output channels of a block. */
static span block_channels(const convolution *state, size_t block)
{
    size_t group = block / state->group_blocks * state->group_outputs;
    size_t first = group + block % state->group_blocks * INT8_BLOCK;
    return (span){first, MIN(first + INT8_BLOCK, group + state->group_outputs)};
}

static size_t channel_entry(const tensor *weights, size_t channel)
{
    return weights->quantisation.count > 1 ? channel : 0;
}

/* The filter is a matrix with a column for each output channel. */
static void pack_block(const convolution *state, const tensor *filter, size_t block, void *packed,
                       int8_channels *described)
{
    size_t unit = state->unit;
    int offset = state->value_size == 1 ? state->input.zero + INT8_MIN : 0;
    span channels = block_channels(state, block);
    size_t columns = state->sizes.out_channels, rows = shape_elements(&filter->shape) / columns;
    for (size_t row = 0; row < rows; row++) {
        size_t place = row / state->run * state->product.run + row % state->run;
        size_t at = block * state->block_weights + place / unit * unit * INT8_BLOCK + place % unit;
        const uint8_t *bytes = (const uint8_t *)filter->data + row * columns;
        for (size_t c = channels.begin; c < channels.end; c++, at += unit) {
            int weight = (filter->type == DTYPE_I8 ? (int8_t)bytes[c] : bytes[c]) -
                         filter->quantisation.zero_points[channel_entry(filter, c)];
            int32_t *bias = &described->bias[c - channels.begin];
            *bias = (int32_t)((uint32_t)*bias - (uint32_t)(offset * weight));
            if (state->weight_size == 1)
                ((int8_t *)packed)[at] = (int8_t)(weight + state->product.weight_zero);
            else
                ((int16_t *)packed)[at] = (int16_t)weight;
        }
    }
}

static void describe_block(const op_site *site, span channels, int8_channels *block)
{
    const tensor *filter = site->inputs[1];
    const int32_t *bias = site->input_count > 2 ? site->inputs[2]->data : NULL;
    double ratio = scale_of(site->inputs[0]) / scale_of(site->output);
    for (size_t c = channels.begin; c < channels.end; c++) {
        block->bias[c - channels.begin] = bias ? bias[c] : 0;
        block->scales[c - channels.begin] =
            capped_ratio(ratio * filter->quantisation.scales[channel_entry(filter, c)]);
    }
}

/* Whether all channels have one zero point, and which it is when the weights are taken as int8. */
static bool find_common_zero(const tensor *filter, int8_t *zero)
{
    const int32_t *points = filter->quantisation.zero_points;
    for (int i = 1; i < filter->quantisation.count; i++)
        if (points[i] != points[0])
            return false;
    int64_t shifted = (int64_t)points[0] + (filter->type == DTYPE_I8 ? 0 : INT8_MIN);
    *zero = (int8_t)shifted;
    return *zero == shifted;
}

static void choose_kernel(const op_site *site, convolution *state)
{
    const int8_kernels *kernels = state->kernels;
    size_t pixels = shape_elements(&site->output->shape) / state->sizes.out_channels;
    int8_t zero = 0;
    bool one_zero = find_common_zero(site->inputs[1], &zero);
    state->value_size = state->weight_size = sizeof(int16_t);
    state->unit = 2;
    if (state->per_channel) {
        state->kernel = kernels->depthwise;
    } else if (one_zero && kernels->multiply_bytes) {
        state->kernel = kernels->multiply_bytes;
        state->value_size = state->weight_size = sizeof(int8_t);
        state->unit = INT8_QUAD;
        state->product.weight_zero = zero;
    } else if (one_zero && zero == 0 && pixels <= MOST_NARROW_PIXELS) {
        state->kernel = kernels->multiply_narrow;
        state->weight_size = sizeof(int8_t);
    } else {
        state->kernel = kernels->multiply;
    }
}

static bool pack(const op_site *site, convolution *state, region *memory, cnn_error *error)
{
    size_t count;
    if (!size_multiply(state->blocks, state->block_weights, &count))
        return FAIL_MEMORY(error);
    void *weights = region_new(memory, count, state->weight_size, error);
    int8_channels *channels = region_new(memory, state->blocks, sizeof *channels, error);
    if (!weights || !channels)
        return false;
    if (state->product.weight_zero) /* for the places that pad a quad or a block */
        memset(weights, state->product.weight_zero, count);
    for (size_t block = 0; block < state->blocks; block++) {
        describe_block(site, block_channels(state, block), &channels[block]);
        pack_block(state, site->inputs[1], block, weights, &channels[block]);
    }
    state->product.weights = weights;
    state->product.channels = channels;
    return true;
}

static bool prepare(const op_site *site, op_plan *result, region *memory, cnn_error *error)
{
    convolution *state = plan_state(result, sizeof *state, memory, error);
    if (!state || !output_is_bytes(site->output, error))
        return false;
    geometry sizes = sizes_of(site);
    bool per_channel = sizes.groups == sizes.in_channels && sizes.groups == sizes.out_channels;
    size_t groups = per_channel ? 1 : sizes.groups;
    *state = (convolution){.kernels = int8_kernels_for(site->compute.kernels),
                           .sizes = sizes,
                           .input = coding_of(site->inputs[0]),
                           .product = {.coding = output_coding(site), .y_row = sizes.out_channels},
                           .per_channel = per_channel,
                           .group_inputs = sizes.in_channels / groups,
                           .group_outputs = sizes.out_channels / groups};
    state->group_blocks = divide_up(state->group_outputs, INT8_BLOCK);
    state->blocks = groups * state->group_blocks;
    choose_kernel(site, state);
    if (!place_pixels(state, result, memory, error) || !place_taps(state, memory, error) ||
        !pack(site, state, memory, error))
        return false;
    size_t pixels = round_up(TASK_PRODUCTS / state->block_weights, 2 * INT8_ROWS);
    state->task_pixels = MIN(MAX(pixels, (size_t)FEWEST_TASK_PIXELS), (size_t)MOST_TASK_PIXELS);
    bool plain = state->kernels == int8_kernels_for(kernels_reference());
    result->algorithm = state->unit == INT8_QUAD && !plain ? "int8 dot-product" : "int8";
    return true;
}

/* Flipping its sign bit takes 128 from a uint8 and makes it an int8. */
static void copy_as_int8(const uint8_t *restrict x, uint8_t *restrict y, size_t count, uint8_t flip)
{
    size_t i = 0;
    for (; i + INT8_BLOCK <= count; i += INT8_BLOCK) /* a fixed length, to get vector code */
        for (size_t k = 0; k < INT8_BLOCK; k++)
            y[i + k] = x[i + k] ^ flip;
    for (; i < count; i++)
        y[i] = x[i] ^ flip;
}

static void copy_values(const op_call *call, size_t from, size_t to, size_t count)
{
    const convolution *state = call->state;
    const uint8_t *x = (const uint8_t *)call->inputs[0] + from;
    if (state->value_size == 1)
        copy_as_int8(x, (uint8_t *)call->scratch + to, count, state->input.flip ^ SIGN_BIT);
    else
        state->kernels->widen(x, (int16_t *)call->scratch + to, count, state->input);
}

/* Fills a run of the copied images, which may start and end anywhere in a row. */
static void border_run(const void *job, const walk_run *run)
{
    const op_call *call = job;
    const convolution *state = call->state;
    const geometry *sizes = &state->sizes;
    if (state->height == sizes->down.in && state->width == sizes->along.in) {
        copy_values(call, run->index, run->index, run->count);
        return;
    }
    int border = state->value_size == 1 ? state->input.zero ^ SIGN_BIT : 0;
    memset((char *)call->scratch + run->index * state->value_size, border,
           run->count * state->value_size);
    size_t pitch = state->width * sizes->in_channels, length = sizes->along.in * sizes->in_channels;
    size_t stop = run->index + run->count;
    for (size_t row = run->index / pitch; row * pitch < stop; row++) {
        /* Above the image this wraps around, and so is out of range too. */
        size_t source = row % state->height - sizes->down.before;
        size_t start = row * pitch + sizes->along.before * sizes->in_channels;
        size_t begin = MAX(start, run->index), end = MIN(start + length, stop);
        if (source >= sizes->down.in || begin >= end)
            continue;
        source += row / state->height * sizes->down.in;
        copy_values(call, source * length + (begin - start), begin, end - begin);
    }
}

/* A task is one block of channels for some pixels; its neighbours have the same pixels. */
static void product_task(void *job, size_t task, int thread)
{
    (void)thread;
    const op_call *call = job;
    const convolution *state = call->state;
    size_t block = task % state->blocks, first = task / state->blocks * state->task_pixels;
    span channels = block_channels(state, block);
    int8_product product = state->product;
    size_t first_input =
        state->per_channel ? channels.begin : block / state->group_blocks * state->group_inputs;
    product.x = (const char *)call->scratch + first_input * state->value_size;
    product.pixels += first;
    product.pixel_count = MIN(product.pixel_count - first, state->task_pixels);
    product.weights =
        (const char *)product.weights + block * state->block_weights * state->weight_size;
    product.channels += block;
    product.y = (uint8_t *)call->output + first * product.y_row + channels.begin;
    product.columns = channels.end - channels.begin;
    state->kernel(&product);
}

static void forward(const op_call *call)
{
    const convolution *state = call->state;
    const geometry *sizes = &state->sizes;
    walk_flat(sizes->batch * state->height * state->width * sizes->in_channels, call->workers,
              border_run, call);
    pool_run(call->workers, product_task, (void *)call,
             divide_up(state->product.pixel_count, state->task_pixels) * state->blocks);
}

const op op_int8_convolution = {"convolution", 2, 3, infer, fusions, prepare, forward};
