/* The kernel benchmark: each layer of the built-in nets, and the matrix products inside them,
 * against the measured FMA peak and against OpenBLAS. Prints two Markdown tables.
 *
 * usage: kernels [FILTER [THREADS]], where FILTER is a part of the rows' names. */
#include "base/machine.h"
#include "ops/layers/matmul.h"
#include "tests/support/rig.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
    RELU = FUSE_CLAMP,
    POOL = FUSE_CLAMP | FUSE_POOL
};
enum {
    MOST_SAMPLES = 4001,
    FEWEST_SAMPLES = 5
};
static const double SECONDS_A_CASE = 0.25;

typedef struct layer {
    const char *name;
    int batch, height, width, in, out; /* a height of 0 makes it dense */
    int taps, stride;
    unsigned fused;
    bool training;
} layer;

static const layer layers[] = {
    {"train mnist conv1", 30, 28, 28, 1, 32, 5, 1, POOL, true},
    {"train mnist conv2", 30, 14, 14, 32, 64, 5, 1, POOL, true},
    {"train mnist conv3", 30, 7, 7, 64, 128, 5, 1, POOL, true},
    {"train mnist dense1", 30, 0, 0, 2048, 1024, 1, 1, RELU, true},
    {"train vgg-small conv1", 8, 150, 200, 3, 64, 3, 1, RELU, true},
    {"train vgg-small conv2", 8, 150, 200, 64, 64, 3, 1, POOL, true},
    {"train vgg-small conv4", 8, 75, 100, 128, 128, 3, 1, POOL, true},
    {"train vgg-small conv6", 8, 38, 50, 256, 256, 3, 1, RELU, true},
    {"train vgg-small dense1", 8, 0, 0, 121600, 100, 1, 1, RELU, true},
    {"train resnet8 stage 1", 64, 32, 32, 16, 16, 3, 1, 0, true},
    {"train resnet8 stride 2", 64, 32, 32, 16, 32, 3, 2, 0, true},
    {"train resnet8 stage 2", 64, 16, 16, 32, 32, 3, 1, 0, true},
    {"train resnet8 stage 3", 64, 8, 8, 64, 64, 3, 1, 0, true},
    {"infer mnist conv2", 1, 14, 14, 32, 64, 5, 1, POOL, false},
    {"infer mnist conv3", 1, 7, 7, 64, 128, 5, 1, POOL, false},
    {"infer vgg-small conv2", 1, 150, 200, 64, 64, 3, 1, POOL, false},
    {"infer vgg-small conv4", 1, 75, 100, 128, 128, 3, 1, POOL, false},
    {"infer vgg-small conv6", 1, 38, 50, 256, 256, 3, 1, RELU, false},
};

typedef struct product {
    const char *name;
    size_t rows, depth, columns;
} product;

static const product products[] = {
    {"gemm mnist conv2, im2col", 5880, 800, 64},
    {"gemm mnist conv3, im2col", 1470, 1600, 128},
    {"gemm mnist dense1, batch 30", 30, 2048, 1024},
    {"gemm mnist dense1, batch 128", 128, 2048, 1024},
    {"gemm vgg-small conv2, im2col", 30000, 576, 64},
    {"gemm vgg-small conv6, im2col", 1900, 2304, 256},
    {"gemm vgg-small conv2, Winograd block", 24, 64, 64},
    {"gemm vgg-small conv6, Winograd block", 96, 256, 256},
};

static int compare(const void *a, const void *b)
{
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

static double median_seconds(void (*run)(void *job), void *job)
{
    static double samples[MOST_SAMPLES];
    run(job);
    size_t count = 0;
    for (double total = 0;
         count < FEWEST_SAMPLES || (total < SECONDS_A_CASE && count < MOST_SAMPLES);) {
        double start = machine_seconds();
        run(job);
        total += samples[count++] = machine_seconds() - start;
    }
    qsort(samples, count, sizeof *samples, compare);
    return samples[count / 2];
}

static void stop_unless(bool fine, const cnn_error *error)
{
    if (!fine) {
        fprintf(stderr, "kernels: %s\n", error->message);
        exit(EXIT_FAILURE);
    }
}

/* GFLOP/s of one core. The best of many short trials, since a disturbance only ever lowers it. */
static double measure_peak(const kernel_table *kernels)
{
    double best = 0;
    for (int trial = 0; trial < 2000; trial++) {
        float sink = 0;
        double start = machine_seconds(), flops = kernels->burn(100000, &sink);
        best = fmax(best, flops / (machine_seconds() - start) / 1e9);
    }
    return best;
}

static void run_layer(void *argument)
{
    rig *bench = argument;
    rig_forward(bench);
    if (bench->site.training)
        bench->kind->backward(&bench->call);
}

static bool is_first(const layer *item)
{
    return item->in <= 3;
}

static rig_request request_of(const layer *item, compute target)
{
    rig_request request = {
        .op = item->height ? OP_CONV : OP_DENSE,
        .shapes = {SHAPE(item->batch, item->in), SHAPE(item->in, item->out), SHAPE(item->out)},
        .input_count = 3,
        .fused = item->fused,
        .clamp = {0, INFINITY},
        .training = item->training,
        .needs_input_gradient = item->training && !is_first(item),
        .compute = target};
    request.attributes.window = (window){
        .stride = {item->stride, item->stride}, .dilation = {1, 1}, .padding = PADDING_SAME};
    if (item->height) {
        request.shapes[0] = SHAPE(item->batch, item->height, item->width, item->in);
        request.shapes[1] = SHAPE(item->taps, item->taps, item->in, item->out);
    }
    return request;
}

/* Returns GFLOP/s, counted as for direct convolution. A dense layer's time includes Adam. */
static double measure_layer(const layer *item, compute target, bool report)
{
    rig_request request = request_of(item, target);
    rig bench;
    cnn_error error;
    stop_unless(rig_start(&bench, &request, &error), &error);
    size_t weights = shape_elements(&request.shapes[1]);
    float *moments = region_new(&bench.memory, 2 * weights, sizeof *moments, &error);
    stop_unless(moments, &error);
    weight_update update = {
        {true, 1e-6F, 1, 0.9F, 0.999F, 1e-8F}, bench.inputs[1], moments, moments + weights};
    bench.call.update = bench.plan.updates_weights ? &update : NULL;
    memcpy(bench.call.output_gradient, bench.output_gradient, tensor_bytes(&bench.output));

    double seconds = median_seconds(run_layer, &bench);
    int passes = 1 + request.training + request.needs_input_gradient;
    double flops =
        2.0 * passes * (double)weights * (double)shape_elements(&bench.unpooled) / item->out;
    if (report)
        printf("| %s | %s | %.3f ", item->name, bench.plan.algorithm, seconds * 1e3);
    rig_free(&bench);
    return flops / seconds / 1e9;
}

typedef struct product_job {
    const compute *target;
    gemm_block block;
    float *packed;
} product_job;

/* Packing is timed, since OpenBLAS packs in every call. */
static void run_product(void *argument)
{
    const product_job *job = argument;
    const size_t slab_floats = 65536;
    matmul_in_slabs(job->target, &job->block, slab_floats / job->block.columns, job->packed);
}

static double measure_product(const product *item, const compute *target)
{
    size_t a_floats = item->rows * item->depth, b_floats = item->depth * item->columns;
    cnn_error error;
    float *a =
        block_new((a_floats + 2 * b_floats + item->rows * item->columns) * sizeof *a, &error);
    stop_unless(a, &error);
    for (size_t i = 0; i < a_floats + b_floats; i++)
        a[i] = (float)(i % 13) / 13;
    product_job job = {target,
                       {.rows = item->rows,
                        .columns = item->columns,
                        .depth = item->depth,
                        .a = a,
                        .a_row = item->depth,
                        .a_depth = 1,
                        .b = a + a_floats,
                        .b_depth = item->columns,
                        .c = a + a_floats + 2 * b_floats,
                        .c_row = item->columns},
                       a + a_floats + b_floats};
    double seconds = median_seconds(run_product, &job);
    block_free(a);
    return 2.0 * (double)a_floats * (double)item->columns / seconds / 1e9;
}

int main(int argc, char **argv)
{
    const char *filter = argc > 1 ? argv[1] : "";
    int threads = argc > 2 ? (int)strtol(argv[2], NULL, 10) : 0;
    compute ours, openblas;
    cnn_error error;
    stop_unless(compute_select(&ours, NULL, NULL, threads, &error) &&
                    compute_select(&openblas, "openblas", NULL, threads, &error),
                &error);
    double peak = measure_peak(ours.kernels);
    printf("%s, FMA peak %.0f GFLOP/s a core; OpenBLAS core %s.\n\n", ours.backend, peak,
           kernels_openblas_core());

    printf("| layer, %d threads | algorithm | ms | GFLOP/s | of peak | OpenBLAS GFLOP/s |\n"
           "|---|---|--:|--:|--:|--:|\n",
           ours.threads);
    for (size_t i = 0; i < COUNT_OF(layers); i++) {
        if (!strstr(layers[i].name, filter))
            continue;
        double rate = measure_layer(&layers[i], ours, true);
        printf("| %.0f | %.0f%% | %.0f |\n", rate, 100 * rate / peak / ours.threads,
               measure_layer(&layers[i], openblas, false));
    }
    printf(
        "\n| product, 1 thread | rows × depth × columns | GFLOP/s | of peak | OpenBLAS GFLOP/s |\n"
        "|---|---|--:|--:|--:|\n");
    for (const product *item = products; item < products + COUNT_OF(products); item++) {
        if (!strstr(item->name, filter))
            continue;
        double rate = measure_product(item, &ours);
        printf("| %s | %zu × %zu × %zu | %.0f | %.0f%% | %.0f |\n", item->name, item->rows,
               item->depth, item->columns, rate, 100 * rate / peak,
               measure_product(item, &openblas));
    }
    return EXIT_SUCCESS;
}
