/* Sets up and times one case of `cnn bench`. */
#include "base/machine.h"
#include "base/random.h"
#include "base/size.h"
#include "cli/bench.h"
#include "formats/load.h"
#include "formats/model_io.h"
#include "graph/net.h"
#include "passes/passes.h"
#include "passes/quantise.h"
#include "train/step_benchmark.h"

#include <stdlib.h>

enum {
    MIN_RUNS = 3,
    MAX_SAMPLES = 1 << 16, /* the percentiles are those of the last so many runs */
};

#define WARM_UP_FRACTION 0.1

/* Either a training step, or the other three. */
typedef struct workload {
    step_benchmark *training;
    graph *model;
    plan *program;
    context *state;
} workload;

static void workload_free(workload *work)
{
    step_benchmark_free(work->training);
    context_free(work->state);
    plan_free(work->program);
    graph_free(work->model);
}

/* Noise in the range of pixels: up to 1 for real numbers, up to 255 for plain integers. */
static void fill_with_noise(const tensor *item, void *data)
{
    rng stream = rng_keyed(0, RANDOM_TRIAL, 0, 0);
    float high = item->type == DTYPE_U8 && item->quantisation.count == 0 ? UINT8_MAX : 1;
    size_t count = shape_elements(&item->shape);
    for (size_t i = 0; i < count; i++)
        tensor_set_real(item, data, i, rng_uniform(&stream, 0, high));
}

static bool fill_calibration(void *user, size_t index, float *batch, cnn_error *error)
{
    (void)index, (void)error;
    fill_with_noise(&(tensor){.type = DTYPE_F32, .shape = *(const shape *)user}, batch);
    return true;
}

static bool quantise(workload *work, const compute *machine, pool *workers, cnn_error *error)
{
    calibration samples = {.batch_count = 1,
                           .fill = fill_calibration,
                           .user = &samples.shape,
                           .compute = *machine,
                           .workers = workers};
    bool guessed;
    if (!likely_input_shape(work->model, 0, &samples.shape, &guessed, error) ||
        !quantise_fully(work->model, &samples, DTYPE_F32, error))
        return false;
    /* The copy leaves the float weights behind, as a saved model would. */
    graph *lean = graph_copy(work->model, true, error);
    graph_free(work->model);
    work->model = lean;
    bench_forget_peak_memory();
    return lean != NULL;
}

static feed *make_feeds(invocation *call, const graph *model, cnn_error *error)
{
    feed *feeds = region_new(&call->memory, (size_t)model->input_count, sizeof *feeds, error);
    for (int i = 0; feeds && i < model->input_count; i++) {
        bool guessed = false;
        feeds[i].tensor = model->inputs[i];
        if (!likely_input_shape(model, i, &feeds[i].shape, &guessed, error))
            return NULL;
        if (guessed)
            observer_notice(&call->watcher, NOTICE_INFO,
                            "assuming the shape %s for '%s'; --input-shape sets another",
                            shape_format(&feeds[i].shape).text,
                            model->tensors[model->inputs[i]].name);
    }
    return feeds;
}

static bool start_inference(workload *work, invocation *call, pool *workers,
                            const bench_case *wanted, bench_result *result, cnn_error *error)
{
    const load_options options = {.outputs = &wanted->output,
                                  .output_count = wanted->output != NULL,
                                  .input_shape = wanted->input_shape,
                                  .watcher = &call->watcher};
    work->model = wanted->is_model ? model_load(wanted->net, &options, NULL, error)
                                   : net_create(wanted->net, 0, error);
    if (!work->model || !pass_optimise(work->model, error))
        return false;
    if (work->model->input_count == 0)
        return FAIL(error, CNN_ERROR_UNSUPPORTED, "%s has no input", wanted->net);
    if ((wanted->quantise && !quantise(work, call->compute, workers, error)) ||
        (wanted->batch > 0 && !pass_set_batch(work->model, wanted->batch, error)))
        return false;

    const graph *model = work->model;
    const int result_tensor = wanted->output ? model->outputs[0] : scores_tensor(model);
    const plan_request request = {make_feeds(call, model, error), &result_tensor,
                                  model->input_count, 1, *call->compute};
    work->program = request.feeds ? plan_new(model, &request, error) : NULL;
    if (!work->program)
        return false;
    if (plan_context_bytes(work->program) > machine_available_memory())
        return FAIL(error, CNN_ERROR_MEMORY, "%s does not fit in memory; try a smaller --batch",
                    wanted->net);
    work->state = context_new(work->program, workers, error);
    if (!work->state)
        return false;
    for (int i = 0; i < model->input_count; i++)
        fill_with_noise(plan_tensor(work->program, model->inputs[i]), context_feed(work->state, i));
    for (int i = 0; i < model->node_count; i++)
        result->integer |= model->tensors[model->nodes[i].output].quantisation.count > 0;
    const shape *form = &request.feeds[0].shape;
    result->batch = form->rank > 1 ? (int)form->dims[0] : 1;
    return true;
}

static bool workload_run(workload *work, cnn_error *error)
{
    if (work->training)
        return step_benchmark_step(work->training, error);
    context_run(work->state);
    return true;
}

static step_report workload_layer(const workload *work, int index)
{
    return work->training ? learner_step_report(step_benchmark_learner(work->training), index)
                          : context_step_report(work->state, index);
}

/* Notes the layers with the time that they have taken so far, so that it can be left out. */
static bool start_layers(const workload *work, region *memory, bench_result *result,
                         cnn_error *error)
{
    result->layer_count = work->training
                              ? learner_step_count(step_benchmark_learner(work->training))
                              : plan_step_count(work->program);
    result->layers = region_new(memory, (size_t)result->layer_count, sizeof(step_report), error);
    for (int i = 0; result->layers && i < result->layer_count; i++) {
        step_report *layer = &result->layers[i];
        *layer = workload_layer(work, i);
        layer->name = region_format(memory, error, "%s", layer->name);
        layer->algorithm = region_format(memory, error, "%s", layer->algorithm);
        if (!layer->name || !layer->algorithm)
            return false;
    }
    return result->layers != NULL;
}

static int ascending(const void *left, const void *right)
{
    float a = *(const float *)left, b = *(const float *)right;
    return (a > b) - (a < b);
}

static bool time_runs(workload *work, double seconds, bench_result *result, cnn_error *error)
{
    float *samples = memory_new(MAX_SAMPLES, sizeof *samples, error);
    if (!samples)
        return false;
    bool ok = true;
    double start = machine_seconds(), before = start;
    while (ok && (result->runs < MIN_RUNS || before - start < seconds)) {
        ok = workload_run(work, error);
        double after = machine_seconds();
        samples[result->runs++ % MAX_SAMPLES] = (float)(after - before);
        before = after;
    }
    size_t count = (size_t)MIN(result->runs, MAX_SAMPLES);
    qsort(samples, count, sizeof *samples, ascending);
    result->mean = (before - start) / (double)result->runs;
    result->median = ((double)samples[(count - 1) / 2] + samples[count / 2]) / 2;
    result->p99 = samples[divide_up(99 * count, 100) - 1];
    free(samples);
    return ok;
}

static bool warm_up(workload *work, double seconds, cnn_error *error)
{
    double start = machine_seconds();
    bool ok = workload_run(work, error);
    while (ok && machine_seconds() - start < seconds)
        ok = workload_run(work, error);
    return ok;
}

bool bench_measure(invocation *call, pool *workers, const bench_case *wanted, bench_result *result,
                   cnn_error *error)
{
    *result = (bench_result){.batch = wanted->batch};
    compute *machine = call->compute;
    const char *named = machine->precision_named ? precision_name(machine->precision) : NULL;
    if (!compute_select_precision(machine, named, wanted->job == JOB_TRAIN, error))
        return false;
    workload work = {0};
    bench_forget_peak_memory();
    if (wanted->job == JOB_TRAIN)
        work.training = step_benchmark_new(wanted->net, wanted->batch, machine, workers, error);
    bool ok = wanted->job == JOB_TRAIN
                  ? work.training != NULL
                  : start_inference(&work, call, workers, wanted, result, error);
    ok = ok && warm_up(&work, WARM_UP_FRACTION * wanted->seconds, error) &&
         start_layers(&work, &call->memory, result, error) &&
         time_runs(&work, wanted->seconds, result, error);
    for (int i = 0; ok && i < result->layer_count; i++)
        result->layers[i].seconds =
            (workload_layer(&work, i).seconds - result->layers[i].seconds) / (double)result->runs;
    result->peak_memory = machine_peak_memory();
    workload_free(&work);
    return ok;
}
