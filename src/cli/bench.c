/* `cnn bench`: chooses the cases to time, for one net or for a machine's report card. */
#include "cli/bench.h"

#include "base/escape.h"
#include "base/machine.h"
#include "base/size.h"
#include "cli/json.h"
#include "cli/terminal.h"
#include "formats/sniff.h"
#include "graph/net.h"
#include "runtime/learner.h"

#define GIGA 1e9
#define MILLISECONDS 1e3

enum {
    NAME_WIDTH = 12,
    LAYER_WIDTH = 24
};

static const char *job_name(const bench_case *wanted)
{
    return wanted->job == JOB_TRAIN ? "train" : "infer";
}

static const char *precision_in_use(const bench_report *report, const bench_result *result)
{
    return result->integer ? "int8" : precision_name(report->call->compute->precision);
}

static double flop_rate(const step_report *layer)
{
    return layer->seconds > 0 ? layer->flops / layer->seconds : 0;
}

static void json_layers(json *line, const bench_report *report, const bench_result *result)
{
    json_begin_array(line, "layers");
    for (int i = 0; i < result->layer_count; i++) {
        const step_report *layer = &result->layers[i];
        json_begin_object(line, NULL);
        json_text(line, "name", layer->name);
        json_text(line, "op", layer->op);
        json_text(line, "algorithm", layer->algorithm);
        json_real(line, "seconds", layer->seconds);
        json_real(line, "flops", layer->flops);
        json_real(line, "share_of_peak", flop_rate(layer) / report->machine.peak_flops);
        json_end_object(line);
    }
    json_end_array(line);
}

/* Every line is a case, and so each repeats what is known of the machine. */
static void print_json(const bench_report *report, const bench_case *wanted,
                       const bench_result *result)
{
    json line = {0};
    json_begin_object(&line, NULL);
    json_text(&line, "net", wanted->net);
    json_text(&line, "job", job_name(wanted));
    json_integer(&line, "batch", result->batch);
    json_integer(&line, "threads", report->call->compute->threads);
    json_text(&line, "backend", report->call->compute->backend);
    json_real(&line, "images_per_second", result->batch / result->mean);
    json_integer(&line, "peak_rss_bytes", (int64_t)result->peak_memory);
    json_text(&line, "weights", result->integer ? "int8" : "f32");
    json_text(&line, "precision", precision_in_use(report, result));
    json_integer(&line, "runs", (int64_t)result->runs);
    json_real(&line, "median_seconds", result->median);
    json_real(&line, "p99_seconds", result->p99);
    json_text(&line, "cpu", report->machine.cpu);
    json_real(&line, "peak_flops_per_second", report->machine.peak_flops);
    if (report->machine.bandwidth > 0)
        json_real(&line, "memory_bytes_per_second", report->machine.bandwidth);
    if (report->with_layers)
        json_layers(&line, report, result);
    json_end_object(&line);
    json_print(&line);
}

/* A name as plain text in Markdown, padded to `width`. */
static void append_name(buffer *out, const char *name, size_t width)
{
    buffer shown = {0};
    escape_terminal(&shown, name, false);
    size_t start = out->size;
    for (const char *at = buffer_text(&shown); *at; at++)
        buffer_printf(out, "%s%c", strchr("\\|<[*`&", *at) ? "\\" : "", *at);
    if (out->size - start < width)
        buffer_printf(out, "%*s", (int)(width - (out->size - start)), "");
    out->failed |= shown.failed;
    buffer_free(&shown);
}

static void append_heading(buffer *out, const bench_report *report)
{
    const compute *machine = report->call->compute;
    append_name(out, report->machine.cpu, 0);
    buffer_printf(out, ", %d thread%s, back end %s. FMA peak %.1f GFLOP/s", machine->threads,
                  machine->threads == 1 ? "" : "s", machine->backend,
                  report->machine.peak_flops / GIGA);
    if (report->machine.bandwidth > 0)
        buffer_printf(out, ", memory bandwidth %.1f GB/s", report->machine.bandwidth / GIGA);
    buffer_printf(
        out,
        ".\n\n"
        "| net          | job   | precision | batch |  images/s | median ms |    p99 ms |   memory "
        "|\n"
        "|--------------|-------|-----------|------:|----------:|----------:|----------:|---------:"
        "|"
        "\n");
}

static void append_layers(buffer *out, const bench_report *report, const bench_case *wanted,
                          const bench_result *result)
{
    buffer_printf(out, "\n");
    append_name(out, wanted->net, 0);
    buffer_printf(
        out,
        ", %s, %s, batch %d:\n\n"
        "| layer                    | op           | algorithm              |        ms | of time "
        "| GFLOP/s | of peak |\n"
        "|--------------------------|--------------|------------------------|----------:|--------:"
        "|--------:|--------:|\n",
        job_name(wanted), precision_in_use(report, result), result->batch);
    double rest = result->mean;
    for (int i = 0; i <= result->layer_count; i++) {
        step_report layer = {"(data, loss, overhead)", "", "", .seconds = rest};
        if (i < result->layer_count)
            layer = result->layers[i];
        else if (wanted->job != JOB_TRAIN)
            break;
        rest -= layer.seconds;
        buffer_printf(out, "| ");
        append_name(out, layer.name, LAYER_WIDTH);
        buffer_printf(out, " | %-12s | %-22s | %9.3f | %6.1f%% | %7.1f | %6.0f%% |\n", layer.op,
                      layer.algorithm, layer.seconds * MILLISECONDS,
                      100 * layer.seconds / result->mean, flop_rate(&layer) / GIGA,
                      100 * flop_rate(&layer) / report->machine.peak_flops);
    }
}

void bench_report_case(bench_report *report, const bench_case *wanted, const bench_result *result)
{
    if (report->call->json) {
        print_json(report, wanted, result);
        return;
    }
    buffer row = {0};
    if (report->rows++ == 0)
        append_heading(&row, report);
    buffer_printf(&row, "| ");
    append_name(&row, wanted->net, NAME_WIDTH);
    buffer_printf(&row, " | %-5s | %-9s | %5d | %9.1f | %9.3f | %9.3f | %8s |\n", job_name(wanted),
                  precision_in_use(report, result), result->batch, result->batch / result->mean,
                  result->median * MILLISECONDS, result->p99 * MILLISECONDS,
                  format_bytes(result->peak_memory).text);
    report->layer_tables.failed |= row.failed;
    print_raw(&row);
    buffer_free(&row);
    if (report->with_layers)
        append_layers(&report->layer_tables, report, wanted, result);
}

bool bench_report_finish(bench_report *report, cnn_error *error)
{
    bool ok = buffer_check(&report->layer_tables, error);
    if (ok && report->layer_tables.size > 0)
        print_raw(&report->layer_tables);
    buffer_free(&report->layer_tables);
    return ok;
}

enum {
    EITHER = -1,
    WEIGHTS_F32 = 0,
    WEIGHTS_INT8 = 1,
    SMALL_PICTURE = 128 * 128, /* pixels */
    SMALL_PICTURE_BATCH = 64,
    LARGE_PICTURE_BATCH = 8,
    /* Inference holds a weight, and a packed copy that Winograd's algorithm makes larger. The
     * report card assumes the most, and a net that was asked for gets the benefit of the doubt. */
    LEAST_BYTES_FOR_WEIGHT = 8,
    MOST_BYTES_FOR_WEIGHT = 28,
    FLOPS_TO_DRAW_WEIGHT = 1000, /* the time that a random weight takes, in FLOPs at the peak */
    SPARE_BYTES = 32 << 20,
};

#define CARD_SECONDS 1.0
#define CASE_SECONDS 3.0
#define SLOWEST_CARD_STEP 3.0 /* seconds */

typedef struct bench_options {
    const char *net, *output;
    int job, weights, batch;
    double seconds;
    bool layers;
    shape input_shape;
} bench_options;

typedef struct session {
    invocation *call;
    const bench_options *options;
    pool *workers;
    bench_report report;
    buffer omissions; /* told afterwards, to keep the table in one piece */
} session;

static bool training_bytes(const session *run, const net *design, int batch, uint64_t *needed,
                           cnn_error *error)
{
    graph *model = net_build(design, &(net_request){0}, error);
    if (!model)
        return false;
    learner_request request = {.input = {model->inputs[0], model->tensors[model->inputs[0]].shape},
                               .logits = graph_require(model, "logits", error),
                               .compute = *run->call->compute};
    request.input.shape.dims[0] = batch;
    bool ok = request.logits != NO_TENSOR && learner_memory(model, &request, needed, error);
    graph_free(model);
    return ok;
}

/* Sets `reason` if the case needs too much memory or, for the report card, too much time. */
static bool find_obstacle(const session *run, const net *design, const bench_case *wanted,
                          const char **reason, cnn_error *error)
{
    layer_cost cost;
    if (!net_measure(design, &(net_request){0}, NULL, &cost, error))
        return false;
    uint64_t needed =
        cost.parameters * (run->options->net ? LEAST_BYTES_FOR_WEIGHT : MOST_BYTES_FOR_WEIGHT);
    if (wanted->job == JOB_TRAIN && !training_bytes(run, design, wanted->batch, &needed, error))
        return false;
    double flops = cost.flops * wanted->batch * (wanted->job == JOB_TRAIN ? 3 : 1) +
                   (double)cost.parameters * FLOPS_TO_DRAW_WEIGHT;
    if (needed + SPARE_BYTES > machine_available_memory())
        *reason = "it does not fit in memory";
    else if (!run->options->net && flops > SLOWEST_CARD_STEP * run->report.machine.peak_flops)
        *reason = "it would take long; ask for it with --net";
    return true;
}

/* `design` is NULL for a model. */
static bool run_case(session *run, const net *design, bench_case wanted, cnn_error *error)
{
    if (design && wanted.batch == 0) {
        bool small = design->height * design->width <= SMALL_PICTURE;
        int training_batch = small ? SMALL_PICTURE_BATCH : LARGE_PICTURE_BATCH;
        wanted.batch = wanted.job == JOB_TRAIN ? training_batch : 1;
    }
    const char *reason = NULL, *job = wanted.job == JOB_TRAIN ? "training" : "inference";
    if (design && !find_obstacle(run, design, &wanted, &reason, error))
        return false;
    if (reason && run->options->net)
        return FAIL(error, CNN_ERROR_MEMORY, "cannot time %s of %s at batch %d: %s", job,
                    wanted.net, wanted.batch, reason);
    if (reason) {
        buffer_printf(&run->omissions, "\nLeft out %s%s of %s: %s.", wanted.quantise ? "int8 " : "",
                      job, wanted.net, reason);
        return true;
    }
    bench_result result;
    if (!bench_measure(run->call, run->workers, &wanted, &result, error))
        return false;
    bench_report_case(&run->report, &wanted, &result);
    return true;
}

/* Runs those of the three cases that the flags leave. Int8 has to be asked for with --net. */
static bool run_cases(session *run, const char *name, const net *design, cnn_error *error)
{
    const bench_options *options = run->options;
    bench_case wanted = {.net = name,
                         .is_model = !design,
                         .job = JOB_TRAIN,
                         .batch = options->batch,
                         .output = options->output,
                         .seconds = options->net ? CASE_SECONDS : CARD_SECONDS};
    if (flag_given(run->call, "--seconds"))
        wanted.seconds = options->seconds;
    if (flag_given(run->call, "--input-shape"))
        wanted.input_shape = &options->input_shape;
    bool floats = options->weights != WEIGHTS_INT8;
    if (design && floats && options->job != JOB_INFER && !run_case(run, design, wanted, error))
        return false;
    if (options->job == JOB_TRAIN)
        return true;
    wanted.job = JOB_INFER;
    if (floats && !run_case(run, design, wanted, error))
        return false;
    wanted.quantise = !floats || (!options->net && options->weights == EITHER);
    return !wanted.quantise || run_case(run, design, wanted, error);
}

static bool run_net(session *run, const char *name, cnn_error *error)
{
    net *design = net_load(name, error);
    bool ok = design && run_cases(run, name, design, error);
    net_free(design);
    return ok;
}

static bool run_card(session *run, cnn_error *error)
{
    run->report.machine.bandwidth = bench_bandwidth(run->workers);
    for (int i = 0; net_builtin_name(i); i++)
        if (!run_net(run, net_builtin_name(i), error))
            return false;
    return true;
}

/* A file that is named like a model counts as one, so that the message says what is wrong. */
static bool names_model(const char *name)
{
    model_format format;
    cnn_error ignored;
    return name && !net_is_builtin(name) &&
           (format_from_extension(name, &format) || sniff_path(name, &format, &ignored));
}

static exit_status run_bench(invocation *call, cnn_error *error)
{
    const bench_options *options = call->options;
    bool is_model = names_model(options->net);
    if (options->job == JOB_TRAIN && is_model)
        return USAGE(error, "--job train takes a net's name or description, not a model");
    if (options->job == JOB_TRAIN && options->weights == WEIGHTS_INT8)
        return USAGE(error, "--weights int8 is for --job infer: training is done in floats");
    if ((flag_given(call, "--input-shape") || options->output) && !is_model)
        return USAGE(error, "--input-shape and --output are for a model that is given with --net");

    session run = {call, options, pool_new(call->compute->threads, error),
                   (bench_report){.call = call, .with_layers = options->layers}};
    if (!run.workers)
        return STATUS_FAILED;
    machine_report *machine = &run.report.machine;
    bench_cpu_name(machine->cpu, sizeof machine->cpu);
    machine->firmware_flags = bench_firmware_flags();
    machine->peak_flops = bench_peak_flops(call->compute, run.workers);
    bool ok = is_model       ? run_cases(&run, options->net, NULL, error)
              : options->net ? run_net(&run, options->net, error)
                             : run_card(&run, error);
    ok = bench_report_finish(&run.report, error) && ok;
    if (run.omissions.size > 0)
        print_note("%s", buffer_text(&run.omissions));
    buffer_free(&run.omissions);
    if (ok)
        bench_check_throttling(machine, call->compute, run.workers);
    pool_free(run.workers);
    return status_of(ok);
}

#define AT(field) offsetof(bench_options, field)

static const flag flags[] = {
    {"--net", "NAME|FILE", FLAG_TEXT, AT(net),
     "a built-in net, a net's description or a model of any format (default: all built-in nets)"},
    {"--job", JOB_WORDS, FLAG_CHOICE, AT(job), "what to time (default: both; for a model, infer)"},
    {"--batch", "N", FLAG_INTEGER, AT(batch),
     "images at a time (default: 1 to infer; to train 64, or 8 for large pictures)", 1, 1 << 20},
    {"--seconds", "S", FLAG_REAL, AT(seconds),
     "how long to time each case (default 3 with --net, else 1)", 0, 86400},
    {"--weights", "f32|int8", FLAG_CHOICE, AT(weights),
     "int8 quantises a float model fully before timing it (default: f32 with --net, else both)"},
    {"--layers", NULL, FLAG_SWITCH, AT(layers),
     "also give each layer's time and share of the peak"},
    {"--input-shape", "N,H,W,C", FLAG_SHAPE, AT(input_shape),
     "the input's shape, if the model leaves it open"},
    {"--output", "TENSOR", FLAG_TEXT, AT(output),
     "the model's tensor to compute (default: its scores)"},
};

const command bench_command = {
    .name = "bench",
    .summary = "measure training and inference speed on this machine",
    .synopsis = "[--net NAME|MODEL] [--job train|infer] [--batch N] [--seconds S]",
    .description =
        "Without --net, prints a report card of this machine in about a minute, as Markdown: its "
        "measured FMA peak and memory bandwidth, then the training rate, latency and peak memory "
        "of each built-in net that fits. It warns if the CPU slowed down meanwhile.\n"
        "No data is needed. Training is the step of `cnn train`, from augmenting a batch to the "
        "update, on made-up pictures. Latencies are those of one batch.\n"
        "FLOPs are counted as for direct convolution, so a layer that uses Winograd's algorithm, "
        "integers or the zeros in its input can exceed the peak.",
    .examples = "cnn bench\n"
                "cnn bench --net mnist --job train --batch 30 --layers\n"
                "cnn bench --net model.tflite --threads 1",
    .flags = flags,
    .flag_count = COUNT_OF(flags),
    .defaults = &(bench_options){.job = EITHER, .weights = EITHER},
    .options_size = sizeof(bench_options),
    .computes = true,
    .run = run_bench,
};
