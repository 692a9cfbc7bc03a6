/* The layers in float64. */
#include "tests/ops/layers/exact.h"

#include "ops/layers/geometry.h"
#include "tests/support/support.h"

#include <stdlib.h>

/* The op before its clamp and pool. With `dy`, it adds to `dx` as well. */
typedef struct exact {
    const rig *bench;
    double *x[RIG_INPUTS], *dx[RIG_INPUTS];
    double *y;
    const double *dy;
} exact;

static void add_product(exact *e, size_t out, size_t in, size_t weight)
{
    e->y[out] += e->x[0][in] * e->x[1][weight];
    if (e->dy) {
        e->dx[0][in] += e->dy[out] * e->x[1][weight];
        e->dx[1][weight] += e->dy[out] * e->x[0][in];
    }
}

static void add_share(exact *e, size_t out, int input, size_t in, double fraction)
{
    e->y[out] += fraction * e->x[input][in];
    if (e->dy)
        e->dx[input][in] += fraction * e->dy[out];
}

/* The input pixel under a tap of an output pixel, or SIZE_MAX in the padding. */
static size_t pixel_under(const geometry *g, size_t pixel, size_t tap)
{
    size_t line = pixel / g->along.out;
    size_t row = line % g->down.out * g->down.stride + tap / g->along.taps * g->down.dilation -
                 g->down.before;
    size_t column = pixel % g->along.out * g->along.stride +
                    tap % g->along.taps * g->along.dilation - g->along.before;
    if (row >= g->down.in || column >= g->along.in)
        return SIZE_MAX;
    return (line / g->down.out * g->down.in + row) * g->along.in + column;
}

static void convolve(exact *e)
{
    geometry g = geometry_of(&e->bench->site);
    size_t in = g.in_channels / g.groups, out = g.out_channels / g.groups;
    for (size_t pixel = 0; pixel < g.batch * g.down.out * g.along.out; pixel++) {
        for (size_t tap = 0; tap < g.down.taps * g.along.taps; tap++) {
            size_t source = pixel_under(&g, pixel, tap);
            for (size_t k = 0; source != SIZE_MAX && k < g.out_channels; k++)
                for (size_t c = 0, first = source * g.in_channels + k / out * in; c < in; c++)
                    add_product(e, pixel * g.out_channels + k, first + c,
                                (tap * in + c) * g.out_channels + k);
        }
    }
}

static void pool_windows(exact *e, bool maximum)
{
    geometry g = geometry_of(&e->bench->site);
    for (size_t out = 0; out < shape_elements(&e->bench->unpooled); out++) {
        size_t cells[64], count = 0, best = 0;
        for (size_t tap = 0; tap < g.down.taps * g.along.taps; tap++) {
            size_t source = pixel_under(&g, out / g.in_channels, tap);
            if (source != SIZE_MAX)
                cells[count++] = source * g.in_channels + out % g.in_channels;
        }
        for (size_t i = 0; i < count; i++)
            best = e->x[0][cells[i]] > e->x[0][cells[best]] ? i : best;
        for (size_t i = 0; i < count; i++)
            add_share(e, out, 0, cells[i], maximum ? i == best : 1 / (double)count);
    }
}

static void normalise_channel(exact *e, size_t c, size_t channels, size_t count)
{
    double mean = 0, variance = 0, pixels = (double)count / (double)channels;
    for (size_t i = c; i < count; i += channels)
        mean += e->x[0][i] / pixels;
    for (size_t i = c; i < count; i += channels)
        variance += (e->x[0][i] - mean) * (e->x[0][i] - mean) / pixels;
    if (!e->bench->site.training) {
        mean = e->x[3][c];
        variance = e->x[4][c];
    }
    double deviation = sqrt(variance + e->bench->node.attributes.alpha);
    for (size_t i = c; i < count; i += channels) {
        add_share(e, i, 1, c, (e->x[0][i] - mean) / deviation);
        add_share(e, i, 2, c, 1);
    }
    for (size_t i = c; e->dy && i < count; i += channels)
        e->dx[0][i] =
            e->x[1][c] / deviation *
            (e->dy[i] - (e->dx[2][c] + (e->x[0][i] - mean) / deviation * e->dx[1][c]) / pixels);
}

static void evaluate(exact *e)
{
    const rig *bench = e->bench;
    op_kind kind = bench->node.op;
    size_t count = shape_elements(&bench->unpooled);
    size_t channels = (size_t)bench->unpooled.dims[bench->unpooled.rank - 1];
    if (!channels)
        return;
    memset(e->y, 0, count * sizeof *e->y);
    if (kind == OP_CONV || kind == OP_DEPTHWISE)
        convolve(e);
    if (kind == OP_MAX_POOL || kind == OP_AVERAGE_POOL)
        pool_windows(e, kind == OP_MAX_POOL);
    for (size_t c = 0; kind == OP_BATCH_NORM && c < channels; c++)
        normalise_channel(e, c, channels, count);
    for (size_t out = 0; out < count; out++) {
        for (size_t k = 0, depth = (size_t)bench->tensors[1].shape.dims[0];
             kind == OP_DENSE && k < depth; k++)
            add_product(e, out, out / channels * depth + k, k * channels + out % channels);
        if (bench->node.input_count == 3)
            add_share(e, out, 2, out % channels, 1);
        if (bench->site.fused & FUSE_ADD)
            add_share(e, out, bench->site.input_count - 1, out, 1);
    }
}

/* The value that result `out` comes from, and by how much it beats its rivals and the clamp. */
static size_t source_of(const exact *e, size_t out, double *margin)
{
    const int64_t *from = e->bench->unpooled.dims, *to = e->bench->output.shape.dims;
    size_t best = out;
    *margin = INFINITY;
    for (int64_t cell = 0; e->bench->site.fused & FUSE_POOL && cell < 4; cell++) {
        int64_t pixel = (int64_t)out / to[3], line = pixel / to[2];
        int64_t row = line % to[1] * 2 + cell / 2, column = pixel % to[2] * 2 + cell % 2;
        size_t at = (size_t)(((line / to[1] * from[1] + row) * from[2] + column) * from[3] +
                             (int64_t)out % to[3]);
        if (row >= from[1] || column >= from[2])
            continue;
        if (cell)
            *margin = fmin(*margin, fabs(e->y[at] - e->y[best]));
        best = !cell || e->y[at] > e->y[best] ? at : best;
    }
    *margin = fmin(*margin, fmin(fabs(e->y[best] - e->bench->site.low),
                                 fabs(e->y[best] - e->bench->site.high)));
    return best;
}

static void assert_close(const rig *bench, const char *what, const float *actual,
                         const double *expected, size_t count, double scale)
{
    double worst = 0;
    for (size_t i = 0; i < count; i++) {
        scale = fmax(scale, fabs(expected[i]));
        worst = isnan(actual[i]) ? INFINITY : fmax(worst, fabs(actual[i] - expected[i]));
    }
    ck_assert_msg(worst <= 1e-4 * scale,
                  "%s of %s (%s) on %s, %d threads, fused %u, %s by %s: off by %g of %g", what,
                  bench->kind->name, bench->plan.algorithm ? bench->plan.algorithm : "",
                  bench->site.compute.kernels->name, bench->site.compute.threads, bench->site.fused,
                  shape_format(&bench->tensors[0].shape).text,
                  shape_format(&bench->tensors[1].shape).text, worst, scale);
}

/* Moves one input along a random direction, and compares the slope of sum(y * dy). */
static void check_slope(exact *e, int input, const double *dy)
{
    const double step = 1e-7;
    size_t count = shape_elements(&e->bench->tensors[input].shape);
    rng stream = rng_keyed(1, RANDOM_TRIAL, count, 0);
    const float *direction = test_random_floats(&stream, count);
    double slope = 0, claimed = 0, size = 1;
    e->dy = NULL;
    for (int sign = -1; sign <= 1; sign += 2) {
        for (size_t i = 0; i < count; i++)
            e->x[input][i] = e->bench->inputs[input][i] + sign * step * direction[i];
        evaluate(e);
        for (size_t i = 0; i < shape_elements(&e->bench->unpooled); i++)
            slope += sign * e->y[i] * dy[i] / (2 * step);
    }
    for (size_t i = 0; i < count; i++) {
        e->x[input][i] = e->bench->inputs[input][i];
        claimed += (double)e->bench->gradients[input][i] * direction[i];
        size = hypot(size, e->bench->gradients[input][i]);
    }
    ck_assert_msg(fabs(slope - claimed) <= 1e-3 * size, "input %d of %s: slope %g, gradient %g",
                  input, e->bench->kind->name, slope, claimed);
}

void check_against_exact(rig *bench)
{
    size_t count = shape_elements(&bench->unpooled);
    exact e = {.bench = bench, .y = test_memory(count, sizeof(double))};
    for (int input = 0; input < RIG_INPUTS; input++) {
        size_t elements = shape_elements(&bench->tensors[input].shape);
        e.x[input] = test_memory(elements, sizeof(double));
        e.dx[input] = test_memory(elements, sizeof(double));
        for (size_t i = 0; input < bench->site.input_count && i < elements; i++)
            e.x[input][i] = bench->inputs[input][i];
    }
    evaluate(&e);
    double *expected = test_memory(bench->output_count, sizeof(double));
    double *dy = test_memory(count, sizeof(double)), largest = 0, margin;
    for (size_t out = 0; out < bench->output_count; out++) {
        size_t source = source_of(&e, out, &margin);
        largest = fmax(largest, fabs(e.y[source]));
        expected[out] = fmin(fmax(e.y[source], bench->site.low), bench->site.high);
        /* Rounding may fairly decide a near tie either way, so none of them carries a gradient. */
        bench->output_gradient[out] *= margin > 2e-3 ? 1 : 0;
        dy[source] = expected[out] == e.y[source] ? bench->output_gradient[out] : 0;
    }
    assert_close(bench, "output", rig_forward(bench), expected, bench->output_count, largest);
    if (!bench->site.training)
        return;

    /* What the op has not asked to keep is gone by the backward pass. */
    float *input = bench->inputs[0];
    bench->inputs[0] = bench->plan.keeps_input ? input : NULL;
    bench->call.output = bench->plan.keeps_output ? bench->call.output : NULL;
    rig_backward(bench);
    bench->inputs[0] = input;
    e.dy = dy;
    evaluate(&e);
    for (int i = 0; i < RIG_INPUTS; i++) {
        if (!bench->gradients[i] || (i > 2 && i < bench->node.input_count))
            continue;
        assert_close(bench, i ? "parameter gradient" : "input gradient", bench->gradients[i],
                     e.dx[i], shape_elements(&bench->tensors[i].shape), 1);
        check_slope(&e, i, dy);
    }
}
