/* Quantised depthwise convolution.
 *
 * The instructions for products sum neighbouring values, which must then be of one channel. So the
 * rows of the padded image are gathered into stacks of the form's unit, value beside value, and one
 * instruction covers that many taps of a filter's column. Where a window starts within a stack is
 * its phase, and each phase has its own packing of the weights.
 *
 * A task goes down some columns and channels, and keeps the last few stacks in a ring that fits the
 * first cache. */
#include "ops/int8/layer.h"
#include "ops/operands.h"

enum {
    MOST_TAPS = 256,
    LONGEST_REACH = 128, /* of a window or a stride, in pixels */
    FEWEST_COLUMNS = 4 * INT8_DEPTHWISE_PIXELS,
    FEWEST_ROWS = 4
};

typedef struct phase {
    const uint8_t *stacks; /* those that the window touches, counted from its first */
    size_t stack_count;
    const char *weights;
} phase;

typedef struct depthwise {
    int8_layer layer;
    phase phases[INT8_MOST_STACK];
    size_t row_parts, column_parts, slices;
    size_t slice_channels; /* the last slice also takes what is left over */
    size_t slots;          /* stacks in the ring */
} depthwise;

static size_t reach(const sweep *axis, size_t outputs)
{
    return (outputs - 1) * axis->stride + (axis->taps - 1) * axis->dilation + 1;
}

bool int8_depthwise_applies(const geometry *sizes)
{
    return sizes->groups == sizes->in_channels && sizes->groups == sizes->out_channels &&
           sizes->down.taps * sizes->along.taps <= MOST_TAPS &&
           reach(&sizes->down, 2) <= LONGEST_REACH && reach(&sizes->along, 2) <= LONGEST_REACH;
}

static size_t lane_bytes(const int8_form *form)
{
    return (size_t)form->unit * form->value_size;
}

/* A task's ring, and the part of an image that it is filled from. */
typedef struct ring {
    const int8_layer *layer;
    uint8_t *memory;
    size_t pixel_bytes, stack_bytes, channels;
    span inside;      /* the pixels of a stack that are on the image */
    const uint8_t *x; /* the first of those, in the image's first row */
} ring;

/* `sources` may have NULLs, for rows of padding. */
static void gather(const ring *held, const uint8_t *const *sources, size_t slot, span pixels)
{
    const int8_layer *layer = held->layer;
    int8_copy copy = {.y = held->memory + slot * held->stack_bytes +
                           pixels.begin * held->pixel_bytes,
                      .x_row = layer->sizes.in_channels,
                      .y_row = held->pixel_bytes,
                      .rows = pixels.end - pixels.begin,
                      .count = held->channels,
                      .flip = layer->flip};
    for (size_t k = 0; k < layer->form->unit; k++)
        copy.x[k] = sources[k] ? sources[k] : layer->zeros;
    if (copy.count == copy.x_row) {
        copy.count *= copy.rows;
        copy.rows = 1;
    }
    layer->form->gather(&copy);
}

static void gather_stack(const ring *held, size_t stack, size_t slot)
{
    const geometry *sizes = &held->layer->sizes;
    const uint8_t *sources[INT8_MOST_STACK] = {0};
    for (size_t k = 0, unit = held->layer->form->unit; k < unit; k++) {
        /* Above the image this wraps around, and so is out of range too. */
        size_t row = stack * unit + k - sizes->down.before;
        if (row < sizes->down.in)
            sources[k] = held->x + row * sizes->along.in * sizes->in_channels;
    }
    gather(held, sources, slot, held->inside);
}

/* Lays out the ring for some output columns, and fills in the padding at its sides. */
static ring start_ring(const depthwise *state, const uint8_t *image, span columns, span channels,
                       uint8_t *memory)
{
    const int8_layer *layer = &state->layer;
    const sweep *along = &layer->sizes.along;
    size_t left = columns.begin * along->stride, width = reach(along, columns.end - columns.begin);
    size_t end = along->before + along->in;
    ring held = {layer, .channels = channels.end - channels.begin, .x = image + channels.begin};
    held.memory = memory;
    held.pixel_bytes = held.channels * lane_bytes(layer->form);
    held.stack_bytes = width * held.pixel_bytes;
    held.inside = (span){MIN(along->before - MIN(left, along->before), width),
                         MIN(end - MIN(left, end), width)};
    if (held.inside.begin < held.inside.end)
        held.x += (left + held.inside.begin - along->before) * layer->sizes.in_channels;
    const uint8_t *const padding[INT8_MOST_STACK] = {0};
    for (size_t slot = 0; slot < state->slots; slot++) {
        gather(&held, padding, slot, (span){0, held.inside.begin});
        gather(&held, padding, slot, (span){held.inside.end, width});
    }
    return held;
}

static size_t phase_depth(const int8_layer *layer, const phase *own)
{
    return own->stack_count * layer->sizes.along.taps * layer->form->unit;
}

static void filter_rows(const depthwise *state, const ring *held, span rows, size_t first_channel,
                        int8_product product)
{
    const int8_layer *layer = &state->layer;
    const sweep *along = &layer->sizes.along;
    uint32_t taps[MOST_TAPS], unit = layer->form->unit, slots = (uint32_t)state->slots;
    product.taps = taps;
    for (size_t row = rows.begin, gathered = 0; row < rows.end; row++) {
        uint32_t top = (uint32_t)(row * layer->sizes.down.stride), first = top / unit, *tap = taps;
        const phase *own = &state->phases[top % unit];
        size_t end = first + own->stacks[own->stack_count - 1] + 1U;
        for (gathered = MAX(gathered, first); gathered < end; gathered++)
            gather_stack(held, gathered, (uint32_t)gathered % slots);
        for (size_t i = 0; i < own->stack_count; i++) {
            size_t start = (first + own->stacks[i]) % slots * held->stack_bytes;
            for (size_t k = 0; k < along->taps; k++)
                *tap++ = (uint32_t)(start + k * along->dilation * held->pixel_bytes);
        }
        product.depth = phase_depth(layer, own);
        product.weights = own->weights + first_channel * product.depth * layer->form->weight_size;
        layer->form->multiply(&product);
        product.y += along->out * product.y_row;
    }
}

static void filter_task(void *job, size_t task, int thread)
{
    const op_call *call = job;
    const depthwise *state = call->state;
    const int8_layer *layer = &state->layer;
    const geometry *sizes = &layer->sizes;
    size_t slice = task % state->slices, rest = task / state->slices;
    span channels = {slice * state->slice_channels, slice + 1 < state->slices
                                                        ? (slice + 1) * state->slice_channels
                                                        : sizes->in_channels};
    span columns = span_shard(sizes->along.out, INT8_DEPTHWISE_PIXELS, rest % state->column_parts,
                              state->column_parts);
    rest /= state->column_parts;
    span rows = span_shard(sizes->down.out, 1, rest % state->row_parts, state->row_parts);
    size_t image = rest / state->row_parts;
    const uint8_t *x = call->inputs[0];
    ring held = start_ring(state, x + image * sizes->down.in * sizes->along.in * sizes->in_channels,
                           columns, channels,
                           (uint8_t *)call->scratch + (size_t)thread * layer->thread_bytes);

    size_t pixel = (image * sizes->down.out + rows.begin) * sizes->along.out + columns.begin;
    int8_product product = layer->product;
    product.x = held.memory;
    product.x_row = sizes->along.stride * held.pixel_bytes;
    product.rows = columns.end - columns.begin;
    product.channels += channels.begin / INT8_BLOCK;
    product.y = (uint8_t *)call->output + pixel * product.y_row + channels.begin;
    product.columns = held.channels;
    filter_rows(state, &held, rows, channels.begin, product);
}

static bool pack_phase(const op_site *site, depthwise *state, size_t top, int8_channels *described,
                       region *memory, cnn_error *error)
{
    const int8_layer *layer = &state->layer;
    const sweep *down = &layer->sizes.down, *along = &layer->sizes.along;
    size_t unit = layer->form->unit, channels = layer->sizes.out_channels;
    phase *own = &state->phases[top];
    uint8_t *stacks = region_new(memory, down->taps, 1, error);
    if (!stacks)
        return false;
    uint32_t places[MOST_TAPS];
    for (size_t tap = 0; tap < down->taps; tap++) {
        size_t row = top + tap * down->dilation;
        if (tap == 0 || stacks[own->stack_count - 1] != row / unit)
            stacks[own->stack_count++] = (uint8_t)(row / unit);
        for (size_t k = 0; k < along->taps; k++)
            places[tap * along->taps + k] =
                (uint32_t)(((own->stack_count - 1) * along->taps + k) * unit + row % unit);
    }
    size_t depth = phase_depth(layer, own);
    char *weights =
        int8_layer_new_weights(layer, divide_up(channels, INT8_BLOCK), depth, memory, error);
    for (size_t c = 0; weights && c < channels; c += INT8_BLOCK)
        int8_layer_pack(layer, site, (span){c, MIN(c + INT8_BLOCK, channels)}, places,
                        weights + c * depth * layer->form->weight_size, &described[c / INT8_BLOCK]);
    own->stacks = stacks;
    own->weights = weights;
    state->slots = MAX(state->slots, stacks[own->stack_count - 1] + 1U);
    return weights != NULL;
}

/* As many channels as the cache holds for a few columns; if that is all of them, more columns.
 * Returns the most columns that a task has. */
static size_t divide_work(const op_site *site, depthwise *state)
{
    const geometry *sizes = &state->layer.sizes;
    size_t room = INT8_CACHED_BYTES / MAX(state->slots * lane_bytes(state->layer.form), 1U);
    size_t columns = MIN(sizes->along.out, (size_t)FEWEST_COLUMNS), channels = sizes->in_channels;
    state->slice_channels =
        MAX(room / MAX(reach(&sizes->along, columns), 1U) / INT8_LINE, 1U) * INT8_LINE;
    state->slices = divide_up(channels / INT8_LINE * INT8_LINE, state->slice_channels);
    if (state->slices <= 1) {
        state->slices = 1;
        columns = MAX(columns, room / channels / sizes->along.stride);
    }
    size_t tiles = divide_up(sizes->along.out, INT8_DEPTHWISE_PIXELS);
    state->column_parts = divide_up(tiles, divide_up(columns, INT8_DEPTHWISE_PIXELS));
    size_t others = sizes->batch * state->column_parts * state->slices;
    size_t threads = (size_t)site->compute.threads;
    size_t wanted = threads == 1 ? 1 : divide_up(4 * threads, others);
    state->row_parts = MAX(MIN(wanted, sizes->down.out / FEWEST_ROWS), 1U);
    state->layer.tasks = others * state->row_parts;
    return divide_up(tiles, state->column_parts) * INT8_DEPTHWISE_PIXELS;
}

bool int8_depthwise_prepare(const op_site *site, const geometry *sizes, op_plan *result,
                            region *memory, cnn_error *error)
{
    depthwise *state = plan_state(result, sizeof *state, memory, error);
    int8_channels *described =
        region_new(memory, divide_up(sizes->out_channels, INT8_BLOCK), sizeof *described, error);
    if (!state || !described)
        return false;
    int8_layer *layer = &state->layer;
    int8_layer_start(layer, site, sizes, true, sizes->down.taps * sizes->along.taps);
    layer->task = filter_task;
    layer->product.channels = described;
    for (size_t row = 0; row < layer->form->unit; row++) {
        size_t top = row * sizes->down.stride % layer->form->unit;
        if (!state->phases[top].weights && !pack_phase(site, state, top, described, memory, error))
            return false;
    }
    size_t width = reach(&sizes->along, divide_work(site, state));
    size_t channels = MIN(sizes->in_channels, state->slice_channels + INT8_LINE);
    size_t values = state->slots * width * channels + INT8_BLOCK;
    size_t zeros;
    if (!size_multiply(width, sizes->in_channels, &zeros))
        return FAIL_MEMORY(error);
    return int8_layer_finish(layer, site, zeros, values * lane_bytes(layer->form) + INT8_LINE,
                             result, memory, error);
}
