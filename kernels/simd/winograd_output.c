/* Winograd's transform of output tiles, and its adjoint, with the fused work of result.h. */
#include "kernels/simd/result.h"
#include "kernels/simd/winograd.h"

/* One vector of channels of one tile. */
typedef struct target {
    quad corner;
    size_t channel, lanes;
    float *values;
    size_t position_stride;
} target;

INLINE void finish_vector(winograd_form form, const conv_result *result, bool pooled, target tile)
{
    int points = winograd_span(form);
    vec down[SIDE][SIDE], in[SIDE], out[2][SIDE];
    const float *values = tile.values;
    NO_UNROLL
    for (int j = 0; j < points; j++, values += tile.position_stride) {
        UNROLL
        for (int i = 0; i < points; i++)
            in[i] = load_position(values + (size_t)(i * points) * tile.position_stride, tile.lanes);
        evaluate_adjoint(points, form.outputs, in, out[0]);
        UNROLL
        for (int i = 0; i < form.outputs; i++)
            down[i][j] = out[0][i];
    }
    vec_limits clamp = vec_limits_of(result->clamp);
    vec bias = vec_get_or(result->bias, tile.channel, tile.lanes, 0);
    NO_UNROLL
    for (size_t i = 0; i < MIN((size_t)form.outputs, tile.corner.rows); i += 2) {
        evaluate_adjoint(points, form.outputs, down[i], out[0]);
        evaluate_adjoint(points, form.outputs, down[i + 1], out[1]);
        UNROLL
        for (size_t j = 0; j < (size_t)form.outputs; j += 2) {
            vec sums[4] = {out[0][j] + bias, out[0][j + 1] + bias, out[1][j] + bias,
                           out[1][j + 1] + bias};
            quad block = quad_after(result, pooled, tile.corner, i, j);
            quad_write(result, pooled, block, clamp, sums, tile.lanes);
        }
    }
}

INLINE void spread_vector(winograd_form form, const conv_result *result, bool pooled, target tile)
{
    int points = winograd_span(form);
    vec across[SIDE][SIDE], in[2][SIDE], out[SIDE], total = vec_zero();
    vec_limits clamp = vec_limits_of(result->clamp);
    NO_UNROLL
    for (size_t i = 0; i < (size_t)form.outputs; i += 2) {
        UNROLL
        for (size_t j = 0; j < (size_t)form.outputs; j += 2) {
            vec cells[4];
            quad block = quad_after(result, pooled, tile.corner, i, j);
            quad_gradient(result, pooled, block, clamp, cells, tile.lanes);
            total += (cells[0] + cells[1]) + (cells[2] + cells[3]);
            UNROLL
            for (size_t cell = 0; cell < 4; cell++)
                in[cell / 2][j + cell % 2] = cells[cell];
        }
        UNROLL
        for (size_t half = 0; half < 2; half++) {
            evaluate(points, form.outputs, in[half], out);
            UNROLL
            for (int j = 0; j < points; j++)
                across[j][i + half] = out[j];
        }
    }
    if (result->bias_gradient)
        vec_add_to(result->bias_gradient + tile.channel, total, tile.lanes);
    float *values = tile.values;
    NO_UNROLL
    for (int j = 0; j < points; j++, values += tile.position_stride) {
        evaluate(points, form.outputs, across[j], out);
        UNROLL
        for (int i = 0; i < points; i++)
            store_position(values + (size_t)(i * points) * tile.position_stride, out[i]);
    }
}

INLINE void visit(winograd_form form, const conv_result *result, bool pooled, bool adjoint,
                  target tile)
{
    tile.corner.at += tile.channel;
    if (adjoint)
        spread_vector(form, result, pooled, tile);
    else
        finish_vector(form, result, pooled, tile);
}

INLINE void walk(winograd_form form, const winograd_tiles *tiles, conv_result result, bool adjoint)
{
    tile_place at = first_tile(tiles);
    bool pooled = result.pooled_width != 0;
    for (size_t left = tiles->count; left; left--, next_tile(tiles, &at)) {
        quad corner = quad_at(&result, at.image, at.row, at.column);
        EACH_VECTOR(c, lanes, tiles->channel_begin, tiles->channel_end, {
            target tile = {corner, c, lanes, at.values + (c - tiles->channel_begin),
                           tiles->position_stride};
            /* The rare short vector does not earn a copy of the code for each case. */
            if (lanes != LANES)
                visit(form, &result, pooled, adjoint, tile);
            else if (pooled)
                visit(form, &result, true, adjoint, tile);
            else
                visit(form, &result, false, adjoint, tile);
        });
    }
}

static void output(const winograd_tiles *tiles, const conv_result *result)
{
    WITH_FORM(tiles->form, walk, tiles, *result, false);
}

static void output_adjoint(const winograd_tiles *tiles, const conv_result *result)
{
    WITH_FORM(tiles->form, walk, tiles, *result, true);
}

void SIMD_NAME(fill_winograd_output)(kernel_table *table)
{
    table->winograd.output = output;
    table->winograd.output_adjoint = FOR_TRAINING(output_adjoint);
}
