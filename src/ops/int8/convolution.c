/* Quantised convolution and dense, as matrix products.
 *
 * The input has to be converted to the kernel's form in any case. So a task gathers the windows of
 * a cache-sized panel of pixels as it converts them, and takes that panel through its channels. A
 * dense layer is a convolution of one row of pixels, and a depthwise one with a multiplier is a
 * convolution with a group for each input channel. */
#include "ops/int8/layer.h"
#include "ops/operands.h"

enum {
    STRIP = 4 * INT8_BLOCK, /* tasks share the channels in multiples of this */
    FEWEST_PANEL_ROWS = 32, /* with fewer, the weights pass through the cache too often */
    /* Rows that lie a multiple of this apart would compete for a few sets of the cache. */
    CROWDED_STRIDE = 512
};

typedef struct convolution {
    int8_layer layer;
    size_t group_inputs, group_outputs, group_blocks;
    size_t pixels, pixel_parts, column_parts;
    size_t panel_bytes;
    bool weights_stay; /* in the second cache, from panel to panel */
    /* For each tap of a filter's row, the output columns for which it falls on the image. */
    const span *inside;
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

static sweep pointwise(size_t pixels)
{
    return (sweep){.in = pixels, .out = pixels, .taps = 1, .stride = 1, .dilation = 1};
}

/* Where the window is a single pixel, all pixels count as one row. */
static geometry sizes_of(const op_site *site)
{
    const shape *x = &site->inputs[0]->shape, *weights = &site->inputs[1]->shape;
    geometry sizes =
        site->node->op != OP_DENSE
            ? geometry_of(site)
            : (geometry){
                  1,           (size_t)weights->dims[0], (size_t)weights->dims[1], 1, pointwise(1),
                  pointwise(1)};
    if (geometry_is_pointwise(&sizes)) {
        sizes.batch = 1;
        sizes.down = pointwise(1);
        sizes.along = pointwise(shape_product(x, 0, x->rank - 1));
    }
    return sizes;
}

/* One row of the filter for some neighbouring pixels, which are rows of the panel. */
typedef struct segment {
    const convolution *state;
    const uint8_t *x; /* the group's first channel, at the start of the image's row */
    uint8_t *y;       /* for the first of `columns` */
    span columns;
} segment;

/* Gathers `taps` neighbouring taps, from the image or from the padding. */
static void gather_taps(const segment *part, span columns, size_t tap, size_t taps, bool on_image)
{
    const int8_layer *layer = &part->state->layer;
    size_t channels = layer->sizes.in_channels, inputs = part->state->group_inputs;
    if (columns.begin >= columns.end)
        return;
    int8_copy copy = {{layer->zeros},
                      part->y + (columns.begin - part->columns.begin) * layer->product.x_row +
                          tap * inputs * layer->form->value_size,
                      .y_row = layer->product.x_row,
                      .rows = columns.end - columns.begin,
                      .count = taps * inputs,
                      .flip = layer->flip};
    if (on_image) {
        copy.x[0] = part->x + sweep_input(&layer->sizes.along, columns.begin, tap) * channels;
        copy.x_row = layer->sizes.along.stride * channels;
    }
    if (copy.x_row == copy.count && copy.y_row == copy.count * layer->form->value_size) {
        copy.count *= copy.rows;
        copy.rows = 1;
    }
    layer->form->gather(&copy);
}

/* The part of `columns` that is within `bounds`; if none, an empty span among them. */
static span clipped(span columns, span bounds)
{
    size_t begin = MIN(MAX(bounds.begin, columns.begin), columns.end);
    return (span){begin, MAX(MIN(bounds.end, columns.end), begin)};
}

static void gather_each_tap(const segment *part, span columns)
{
    const convolution *state = part->state;
    for (size_t tap = 0; columns.begin < columns.end && tap < state->layer.sizes.along.taps;
         tap++) {
        span inside = clipped(columns, state->inside[tap]);
        gather_taps(part, (span){columns.begin, inside.begin}, tap, 1, false);
        gather_taps(part, inside, tap, 1, true);
        gather_taps(part, (span){inside.end, columns.end}, tap, 1, false);
    }
}

/* With few channels it pays to take the taps as one run, wherever all of them are on the image. */
static void gather_segment(const segment *part)
{
    const convolution *state = part->state;
    const geometry *sizes = &state->layer.sizes;
    size_t taps = sizes->along.taps;
    span whole = {part->columns.end, part->columns.end};
    if (sizes->groups == 1 && sizes->along.dilation == 1 && sizes->in_channels < INT8_LINE)
        whole = clipped(part->columns, (span){state->inside[0].begin, state->inside[taps - 1].end});
    gather_each_tap(part, (span){part->columns.begin, whole.begin});
    gather_taps(part, whole, 0, taps, true);
    gather_each_tap(part, (span){whole.end, part->columns.end});
}

static void gather_panel(const convolution *state, const uint8_t *x, span pixels, uint8_t *panel)
{
    const int8_layer *layer = &state->layer;
    const sweep *down = &layer->sizes.down, *along = &layer->sizes.along;
    size_t x_row = along->in * layer->sizes.in_channels;
    size_t run_bytes = along->taps * state->group_inputs * layer->form->value_size;
    size_t column = pixels.begin % along->out, row = pixels.begin / along->out % down->out;
    x += pixels.begin / along->out / down->out * down->in * x_row;
    for (size_t left = pixels.end - pixels.begin; left > 0; column = 0) {
        size_t count = MIN(left, along->out - column);
        for (size_t tap = 0; tap < down->taps; tap++) {
            /* Above the image this wraps around, and so is out of range too. */
            size_t source = sweep_input(down, row, tap);
            segment part = {state, x, panel + tap * run_bytes, {column, column + count}};
            if (source < down->in) {
                part.x += source * x_row;
                gather_segment(&part);
            } else {
                gather_taps(&part, part.columns, 0, along->taps, false);
            }
        }
        panel += count * layer->product.x_row;
        left -= count;
        if (++row == down->out) {
            row = 0;
            x += down->in * x_row;
        }
    }
}

static size_t block_bytes(const int8_layer *layer)
{
    return layer->product.depth * INT8_BLOCK * layer->form->weight_size;
}

/* Neighbouring tasks have the same weights. */
static void product_task(void *job, size_t task, int thread)
{
    const op_call *call = job;
    const convolution *state = call->state;
    const int8_layer *layer = &state->layer;
    size_t part = task % state->pixel_parts, rest = task / state->pixel_parts;
    size_t group = rest / state->column_parts;
    span pixels = span_shard(state->pixels, layer->form->rows, part, state->pixel_parts);
    span columns =
        span_shard(state->group_outputs, STRIP, rest % state->column_parts, state->column_parts);
    uint8_t *panel = (uint8_t *)call->scratch + (size_t)thread * layer->thread_bytes;
    gather_panel(state, (const uint8_t *)call->inputs[0] + group * state->group_inputs, pixels,
                 panel);

    size_t block = group * state->group_blocks + columns.begin / INT8_BLOCK;
    int8_product product = layer->product;
    product.x = panel;
    product.spare = panel + state->panel_bytes;
    product.rows = pixels.end - pixels.begin;
    product.weights = (const char *)product.weights + block * block_bytes(layer);
    product.channels += block;
    product.y = (uint8_t *)call->output + pixels.begin * product.y_row +
                group * state->group_outputs + columns.begin;
    product.columns = columns.end - columns.begin;
    product.weights_are_far = part == 0 || !state->weights_stay;
    layer->form->multiply(&product);
}

static bool pack(const op_site *site, convolution *state, region *memory, cnn_error *error)
{
    int8_layer *layer = &state->layer;
    size_t blocks = layer->sizes.groups * state->group_blocks;
    char *weights = int8_layer_new_weights(layer, blocks, layer->product.depth, memory, error);
    int8_channels *described = region_new(memory, blocks, sizeof *described, error);
    if (!weights || !described)
        return false;
    for (size_t block = 0; block < blocks; block++) {
        size_t group = block / state->group_blocks * state->group_outputs;
        size_t first = group + block % state->group_blocks * INT8_BLOCK;
        span channels = {first, MIN(first + INT8_BLOCK, group + state->group_outputs)};
        int8_layer_pack(layer, site, channels, NULL, weights + block * block_bytes(layer),
                        &described[block]);
    }
    layer->product.weights = weights;
    layer->product.channels = described;
    return true;
}

static bool place_taps(convolution *state, region *memory, cnn_error *error)
{
    const sweep *along = &state->layer.sizes.along;
    span *inside = region_new(memory, along->taps, sizeof *inside, error);
    for (size_t tap = 0; inside && tap < along->taps; tap++) {
        size_t offset = tap * along->dilation, end = along->before + along->in;
        inside[tap] = (span){divide_up(along->before - MIN(offset, along->before), along->stride),
                             divide_up(end - MIN(offset, end), along->stride)};
    }
    state->inside = inside;
    return inside != NULL;
}

/* A panel stays in the first cache if enough rows fit there and the weights stay in the second.
 * Otherwise it is as large as the second allows, so that the weights are read seldom. */
static size_t panel_rows(const op_site *site, convolution *state)
{
    size_t second = compute_second_cache_floats(&site->compute) * sizeof(float);
    size_t x_row = state->layer.product.x_row;
    state->weights_stay = state->group_blocks * block_bytes(&state->layer) <= second / 2;
    if (!state->weights_stay || INT8_CACHED_BYTES / x_row < FEWEST_PANEL_ROWS)
        return MAX(second / (state->weights_stay ? 8 : 3) / x_row, (size_t)FEWEST_PANEL_ROWS);
    size_t with_results = INT8_CACHED_BYTES / (x_row + state->group_outputs);
    return MIN(MAX(with_results, (size_t)2 * FEWEST_PANEL_ROWS), INT8_CACHED_BYTES / x_row);
}

/* Threads divide the channels where the weights outweigh the pixels, and else the pixels. */
static void divide_work(const op_site *site, convolution *state)
{
    const int8_layer *layer = &state->layer;
    size_t tiles = divide_up(state->pixels, layer->form->rows);
    size_t parts = divide_up(tiles, MAX(panel_rows(site, state) / layer->form->rows, 1U));
    double products = (double)MAX(state->pixels, (size_t)INT8_BLOCK) *
                      (double)layer->product.depth * (double)state->group_outputs;
    size_t threads = products < 2 * INT8_TASK_PRODUCTS ? 1 : (size_t)site->compute.threads;
    state->column_parts = 1;
    if (state->group_outputs > state->pixels)
        state->column_parts = MIN(threads, divide_up(state->group_outputs, STRIP));
    state->pixel_parts = MIN(round_up(parts, divide_up(threads, state->column_parts)), tiles);
}

static bool prepare(const op_site *site, op_plan *result, region *memory, cnn_error *error)
{
    if (!output_is_bytes(site->output, error))
        return false;
    geometry sizes = sizes_of(site);
    if (int8_depthwise_applies(&sizes))
        return int8_depthwise_prepare(site, &sizes, result, memory, error);
    convolution *state = plan_state(result, sizeof *state, memory, error);
    if (!state)
        return false;
    int8_layer *layer = &state->layer;
    state->group_inputs = sizes.in_channels / sizes.groups;
    state->group_outputs = sizes.out_channels / sizes.groups;
    state->group_blocks = divide_up(state->group_outputs, INT8_BLOCK);
    state->pixels = sizes.batch * sizes.down.out * sizes.along.out;
    size_t run = sizes.along.taps * state->group_inputs, depth = sizes.down.taps * run;
    int8_layer_start(layer, site, &sizes, false, depth);
    const int8_form *form = layer->form;
    layer->product.depth = round_up(MAX(depth, 1U), form->depth_step);
    if (!pack(site, state, memory, error) || !place_taps(state, memory, error))
        return false;
    size_t x_row = layer->product.depth * form->value_size;
    layer->product.x_row = x_row += x_row % CROWDED_STRIDE ? 0 : INT8_LINE;
    divide_work(site, state);
    layer->task = product_task;
    layer->tasks = sizes.groups * state->column_parts * state->pixel_parts;
    size_t rows = divide_up(divide_up(state->pixels, form->rows), state->pixel_parts) * form->rows;
    uint64_t panel_bytes = (uint64_t)rows * x_row + INT8_LINE;
    state->panel_bytes = (size_t)panel_bytes;
    return int8_layer_finish(layer, site, run + 1,
                             panel_bytes + int8_spare_bytes(form, rows, layer->product.depth),
                             result, memory, error);
}

static void forward(const op_call *call)
{
    const int8_layer *layer = call->state;
    pool_run(call->workers, layer->task, (void *)call, layer->tasks);
}

const op op_int8_convolution = {"convolution", 2, 3, infer, fusions, prepare, forward};
