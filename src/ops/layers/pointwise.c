/* The products of a 1x1 convolution, for a caller that cuts the work up itself. */
#include "ops/layers/pointwise.h"

#include "ops/half/forward.h"
#include "ops/half/pairs.h"
#include "ops/layers/layer.h"

/* With 16-bit operands, the pixels are rounded once and taken through the filter a chunk at a time.
 * The scratch memory holds a chunk's sums, and then the rounded pixels. */
static const half_kernels *kernels_of(const pointwise *layer)
{
    return layer->site->compute.half;
}

static size_t depth_of(const pointwise *layer)
{
    return round_up(layer->in, kernels_of(layer)->depth_unit);
}

/* Tiles load fastest from rows that start at a cache line, and that do not share cache sets. */
static size_t pixel_stride(const pointwise *layer)
{
    size_t depth = depth_of(layer);
    return depth > HALF_LINE ? half_odd_stride(depth) : depth;
}

/* The caller cuts the channels at the float32 panels. */
static bool rounded_pays(const compute *target)
{
    return target->half && target->half->speed > 1 && target->kernels->panel % HALF_PANEL == 0;
}

/* Sets `layer->packed`; the site and the sizes are set already. */
static bool rounded_prepare(pointwise *layer, region *memory, cnn_error *error)
{
    size_t depth = depth_of(layer), panel = depth * HALF_PANEL;
    uint16_t *packed =
        region_new(memory, divide_up(layer->out, HALF_PANEL), panel * sizeof *packed, error);
    const half_source filter = {layer->site->inputs[1]->data, layer->out, layer->in, layer->out};
    if (packed)
        kernels_of(layer)->pack(&filter, packed, panel, depth);
    layer->packed = packed;
    return packed != NULL;
}

static size_t rounded_scratch_floats(const pointwise *layer, size_t count)
{
    size_t used = half_stage_floats(kernels_of(layer));
    half_reserve(&used, (uint64_t)round_up(count, HALF_MOST_GROUP) * pixel_stride(layer));
    return used;
}

static pointwise_rows rounded_load(const pointwise *layer, const float *x, size_t x_pixel,
                                   size_t count, float *scratch)
{
    const half_kernels *kernels = kernels_of(layer);
    uint16_t *rounded = (uint16_t *)(scratch + half_stage_floats(kernels));
    kernels->narrow(&(half_source){x, x_pixel, count, layer->in}, rounded, pixel_stride(layer),
                    depth_of(layer));
    return (pointwise_rows){rounded, count, pixel_stride(layer), scratch};
}

/* Takes all the pixels through as many channels as a stage holds, which `result` describes. */
static void run_stage(const pointwise *layer, const pointwise_rows *x, size_t first,
                      half_pixels result)
{
    const half_kernels *kernels = kernels_of(layer);
    size_t depth = depth_of(layer), rows = half_stage_rows(kernels, result.channels);
    half_product product = {.a_row = x->stride,
                            .run_count = 1,
                            .run_depth = depth,
                            .b = (const uint16_t *)layer->packed + first * depth,
                            .panels = divide_up(result.channels, HALF_PANEL),
                            .b_panel = depth * HALF_PANEL,
                            .b_pair = HALF_PAIR_ROW,
                            .c = x->sums,
                            .c_row = round_up(result.channels, HALF_PANEL)};
    /* The panels after these are wanted next, by this call or by the caller's next. */
    size_t later = round_up(layer->out, HALF_PANEL) - first - product.c_row;
    const half_soon next = {product.b + product.c_row * depth,
                            MIN(later, product.c_row) * depth * sizeof *product.b};
    size_t chunks = divide_up(x->count, rows);
    for (size_t chunk = 0; chunk < chunks; chunk++) {
        half_pixels run = result;
        run.count = MIN(x->count - chunk * rows, rows);
        run.values += chunk * rows * run.stride;
        run.residual = run.residual ? run.residual + chunk * rows * run.stride : NULL;
        product.groups = half_groups(kernels, run.count);
        product.a = (const uint16_t *)x->values + chunk * rows * x->stride;
        for (size_t i = 0; i < COUNT_OF(product.soon); i++)
            product.soon[i] = half_soon_share(next, 2 * chunk + i, 2 * chunks);
        kernels->product(&product);
        kernels->write(&run, product.c, product.c_row);
    }
}

static void rounded_multiply(const pointwise *layer, const pointwise_rows *x, span channels,
                             const float *residual, float *y, size_t y_pixel)
{
    const op_site *site = layer->site;
    const float *bias = site->node->input_count > 2 ? site->inputs[2]->data : NULL;
    for (size_t first = channels.begin; first < channels.end; first += HALF_STAGE_COLUMNS) {
        size_t at = first - channels.begin;
        half_pixels result = {.channels = MIN(channels.end - first, HALF_STAGE_COLUMNS),
                              .stride = y_pixel,
                              .bias = bias ? bias + first : NULL,
                              .residual = residual ? residual + at : NULL,
                              .clamp = layer_clamp(site),
                              .swish = site->swish};
        result.values = y + at;
        run_stage(layer, x, first, result);
    }
}

static void pack_pairs(const pointwise *layer, const float *filter, float *packed)
{
    const packing *layout = &layer->layout;
    for (size_t first = 0; first < layer->out; first += layout->width) {
        half_source row = {filter + first, 0, 1, MIN(layer->out - first, layout->width)};
        for (size_t k = 0; k < layer->in; k += 2, packed += layout->width) {
            row.values = filter + k * layer->out + first;
            layer->site->compute.half->pair(
                &row, k + 1 < layer->in ? row.values + layer->out : NULL, packed, layout->width);
        }
    }
}

bool pointwise_prepare(pointwise *layer, const op_site *site, region *memory, cnn_error *error)
{
    const kernel_table *kernels = site->compute.kernels;
    const tensor *filter = site->inputs[1];
    *layer = (pointwise){site, (size_t)filter->shape.dims[2], (size_t)filter->shape.dims[3]};
    layer->rounded = rounded_pays(&site->compute);
    layer->paired = layer->rounded && site->compute.half->gemm_panel == kernels->panel;
    if (layer->rounded && !layer->paired)
        return rounded_prepare(layer, memory, error);
    layer->layout = packing_of(kernels, divide_up(layer->in, layer->paired ? 2 : 1), layer->out);
    float *packed = region_new(memory, layer->layout.floats, sizeof *packed, error);
    if (packed && layer->paired)
        pack_pairs(layer, filter->data, packed);
    else if (packed)
        pack_panels(kernels, &layer->layout, all_panels(&layer->layout), filter->data, layer->out,
                    packed);
    layer->packed = packed;
    return packed != NULL;
}

size_t pointwise_scratch_floats(const pointwise *layer, size_t count)
{
    if (layer->paired)
        return count * layer_odd_stride(layer->layout.depth);
    return layer->rounded ? rounded_scratch_floats(layer, count) : 0;
}

pointwise_rows pointwise_load(const pointwise *layer, const float *x, size_t x_pixel, size_t count,
                              float *scratch)
{
    if (layer->paired) {
        const half_source rows = {x, x_pixel, count, layer->in};
        return (pointwise_rows){scratch, count,
                                half_pairs_narrow(&layer->site->compute, rows, scratch)};
    }
    if (layer->rounded)
        return rounded_load(layer, x, x_pixel, count, scratch);
    return (pointwise_rows){x, count, x_pixel, scratch};
}

void pointwise_multiply(const pointwise *layer, const pointwise_rows *x, span channels,
                        const float *residual, float *y, size_t y_pixel)
{
    if (layer->rounded && !layer->paired) {
        rounded_multiply(layer, x, channels, residual, y, y_pixel);
        return;
    }
    const op_site *site = layer->site;
    const float *bias = site->node->input_count > 2 ? site->inputs[2]->data : NULL;
    const float *filter = (const float *)layer->packed + channels.begin * layer->layout.depth;
    limits clamp = layer_clamp(site);
    /* The caller will want the next panel. */
    lookahead soon = {0};
    if (channels.end < layer->out)
        lookahead_add(&soon, filter + layer->layout.panel_stride, 1, layer->layout.panel_stride, 0);
    gemm_block product = {.rows = x->count,
                          .a = x->values,
                          .a_row = x->stride,
                          .a_depth = 1,
                          .c = y,
                          .c_row = y_pixel,
                          .bias = bias ? bias + channels.begin : NULL,
                          .residual = residual,
                          .clamp = site->fused & FUSE_CLAMP ? &clamp : NULL,
                          .soon = soon.count ? &soon : NULL};
    use_packed(&product, &layer->layout, filter);
    product.columns = channels.end - channels.begin;
    matmul_by(layer->paired ? site->compute.half->gemm : site->compute.kernels->gemm,
              &site->compute, &product);
    layer_swish(site, y, x->count * y_pixel);
}
