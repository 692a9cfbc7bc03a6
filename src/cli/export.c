/* cnn export: writes a model in another format, and tells an app developer how to use it. */
#include "base/size.h"
#include "cli/interrupt.h"
#include "cli/model_flags.h"
#include "cli/needs.h"
#include "cli/terminal.h"

#include <cnn/export.h>
#include <math.h>
#include <string.h>

enum {
    SHOWN_LABELS = 10
};

typedef struct export_flags {
    cnn_export_job job;
    int calibration_images, batch;
    text_list inputs, outputs, input_names, output_names;
    model_flags foreign;
} export_flags;

#define AT(field) offsetof(export_flags, field)
static const flag flags[] = {
    {"--out", "FILE", FLAG_TEXT, AT(job.out), "where to write; a folder for a SavedModel"},
    {"--format", CNN_EXPORT_FORMATS, FLAG_WORD, AT(job.format),
     "the format (default: by the extension of --out; savedmodel if it ends in /)"},
    {"--target", CNN_TARGETS, FLAG_WORD, AT(job.target),
     "the runtime that will load it: the model is fitted to it, or refused"},
    {"--runtime", "VERSION", FLAG_TEXT, AT(job.runtime),
     "refuse a .tflite that this release cannot run, such as 2.7 or litert-1.4.2"},
    {NULL, NULL, FLAG_HEADING, 0, "Size"},
    {"--weights", CNN_WEIGHT_TYPES, FLAG_WORD, AT(job.weights), "the weights' type (default f32)"},
    {"--calibrate", "NAME|PATH", FLAG_TEXT, AT(job.calibrate),
     "a data set to measure activations on, so that they are int8 too"},
    {"--data-dir", "DIR", FLAG_TEXT, AT(job.data_dir), "where to look for a named set"},
    {"--calibration-images", "N", FLAG_INTEGER, AT(calibration_images),
     "how many training images to measure on (default 500)", 1, INT32_MAX},
    {"--io-type", CNN_IO_TYPES, FLAG_WORD, AT(job.io_type),
     "the type of the input and the scores, with --calibrate (default f32)"},
    {NULL, NULL, FLAG_HEADING, 0, "Inputs and outputs"},
    {"--input", "TENSOR", FLAG_LIST, AT(inputs), "cut the graph so that it starts here"},
    {"--output", "TENSOR", FLAG_LIST, AT(outputs), "cut the graph so that it ends here"},
    {"--input-name", "NAME", FLAG_LIST, AT(input_names), "rename the inputs, in order"},
    {"--output-name", "NAME", FLAG_LIST, AT(output_names), "rename the outputs, in order"},
    {"--input-shape", "N,H,W,C", FLAG_SHAPE, AT(foreign.input_shape),
     "the shape that the input lacks, or another form of it, such as N,784; N or -1 is open"},
    {"--batch", "N", FLAG_INTEGER, AT(batch), "fix the batch size, or open it with -1", -1,
     INT32_MAX},
    TABLE_FLAGS(AT(job.tables)),
    {NULL, NULL, FLAG_HEADING, 0, "To record with another program's model"},
    PICTURE_FLAGS(AT(foreign)),
};

static void print_tensors(const char *role, const cnn_tensor *tensors, size_t count)
{
    FOR_EACH (const cnn_tensor, item, tensors, count) {
        print_result("  %-9s %s: %s %s", role, item->name, cnn_type_name(item->type),
                     format_sizes(item->dims, item->rank).text);
        if (item->scale != 0)
            print_result(", real = %.9g * (stored - %d)", item->scale, (int)item->zero_point);
        print_result("\n");
    }
}

static bool has_one_range(const cnn_preprocessing *steps)
{
    for (int i = 1; i < steps->channels; i++)
        if (steps->mean[i] != steps->mean[0] || steps->std[i] != steps->std[0])
            return false;
    return true;
}

/* Generated C scales the pixels itself, and so `takes_bytes`. */
static void print_preprocessing(const cnn_preprocessing *steps, bool takes_bytes)
{
    if (!steps) {
        print_result("  pixels    not stated by the model; --mean and --std record them\n");
        return;
    }
    const char *order = steps->bgr ? "BGR" : "RGB";
    print_result("  pixels    %s", steps->channels == 1 ? "gray" : order);
    if (takes_bytes)
        print_result(", from 0 to 255");
    for (int i = 0; !takes_bytes && i < (has_one_range(steps) ? 1 : steps->channels); i++)
        print_result(", from %.6g to %.6g", (0 - steps->mean[i]) / steps->std[i],
                     (UINT8_MAX - steps->mean[i]) / steps->std[i]);
    const char *resize = strcmp(steps->resize, "crop") == 0  ? "scale and crop the centre"
                         : strcmp(steps->resize, "pad") == 0 ? "scale and pad with black"
                                                             : steps->resize;
    print_result("\n  resize    %s to %d high and %d wide\n", resize, steps->height, steps->width);
    if (steps->digit)
        print_result("  clean-up  as in MNIST: a light digit on black, cropped to fit 20x20, "
                     "centred by its mass\n");
}

static void print_labels(const cnn_export_report *report)
{
    size_t count = report->labels.count;
    const char *file = report->labels_path;
    if (!count)
        return;
    print_result("  labels    %zu%s%s:", count, file ? " in " : "", file ? file : "");
    for (size_t i = 0; i < MIN(count, SHOWN_LABELS); i++)
        print_result("%s %s", i ? "," : "", report->labels.items[i]);
    print_result("%s\n", count > SHOWN_LABELS ? ", ..." : "");
}

static void print_plain(const cnn_export_report *report)
{
    print_result("Wrote %s (%s, %s)\n", report->path, report->format,
                 format_bytes(report->bytes).text);
    if (!report->inputs)
        return;
    bool is_c = report->flash_bytes > 0;
    if (is_c) {
        print_result("  header    beside it, with the function to call\n");
        print_result("  flash     about %s, of which %s are constants\n",
                     format_bytes(report->flash_bytes).text,
                     format_bytes(report->constant_bytes).text);
        print_result("  RAM       %s in one static arena, besides the picture and the stack\n",
                     format_bytes(report->ram_bytes).text);
    } else {
        print_tensors("input", report->inputs, report->input_count);
        print_tensors("output", report->outputs, report->output_count);
    }
    print_preprocessing(report->preprocessing, is_c);
    print_labels(report);
    if (!isnan(report->accuracy_after))
        print_result("  accuracy  %.2f%% before and %.2f%% after, on %s images\n",
                     100 * report->accuracy_before, 100 * report->accuracy_after,
                     format_count(report->test_count).text);
    if (!isnan(report->difference))
        print_result("  checked   %s in cnn on a random picture; the results differ by at most "
                     "%.2g\n",
                     report->was_read_back ? "read back and run"
                                           : "the graph, but not the file, was run",
                     report->difference);
    if (report->needs.oldest)
        print_result("            held to the rules for %s, but not run there\n",
                     report->target_title);
    needs_print(&report->needs);
}

static void json_tensors(json *line, const char *key, const cnn_tensor *tensors, size_t count)
{
    json_begin_array(line, key);
    FOR_EACH (const cnn_tensor, item, tensors, count) {
        json_begin_object(line, NULL);
        json_text(line, "name", item->name);
        json_text(line, "dtype", cnn_type_name(item->type));
        json_shape(line, "shape", item);
        if (item->scale != 0) {
            json_real(line, "scale", item->scale);
            json_integer(line, "zero_point", item->zero_point);
        }
        json_end_object(line);
    }
    json_end_array(line);
}

static void json_channels(json *line, const char *key, const float *values, int count)
{
    json_begin_array(line, key);
    for (int i = 0; i < count; i++)
        json_real(line, NULL, values[i]);
    json_end_array(line);
}

static void json_model(json *line, const cnn_export_report *report)
{
    json_tensors(line, "inputs", report->inputs, report->input_count);
    json_tensors(line, "outputs", report->outputs, report->output_count);
    json_texts(line, "labels", report->labels.items, report->labels.count);
    json_text(line, "labels_file", report->labels_path);
    const cnn_preprocessing *steps = report->preprocessing;
    if (!steps)
        return;
    json_begin_object(line, "preprocessing");
    json_integer(line, "height", steps->height);
    json_integer(line, "width", steps->width);
    json_integer(line, "channels", steps->channels);
    json_text(line, "resize", steps->resize);
    json_bool(line, "digit", steps->digit);
    json_bool(line, "bgr", steps->bgr);
    json_channels(line, "mean", steps->mean, steps->channels);
    json_channels(line, "std", steps->std, steps->channels);
    json_end_object(line);
}

static void print_json(const cnn_export_report *report)
{
    json line = {0};
    json_begin_object(&line, NULL);
    json_text(&line, "model", report->path);
    json_text(&line, "format", report->format);
    json_text(&line, "target", report->target);
    json_integer(&line, "bytes", (int64_t)report->bytes);
    if (report->inputs)
        json_model(&line, report);
    json_real(&line, "difference", report->difference);
    json_real(&line, "accuracy_before", report->accuracy_before);
    json_real(&line, "accuracy_after", report->accuracy_after);
    json_text(&line, "checked_in", isnan(report->difference) ? NULL : "cnn");
    needs_json(&line, &report->needs);
    if (report->flash_bytes) {
        json_integer(&line, "flash_bytes", (int64_t)report->flash_bytes);
        json_integer(&line, "ram_bytes", (int64_t)report->ram_bytes);
    }
    json_end_object(&line);
    json_print(&line);
}

static exit_status run(invocation *call, cnn_error *error)
{
    const export_flags *given = call->options;
    cnn_load_options load;
    if (!model_flags_options(call, &given->foreign, &load, error))
        return STATUS_USAGE;
    if (flag_given(call, "--batch") && given->batch == 0)
        return USAGE(error, "--batch must be at least 1, or -1");
    cnn_export_job job = given->job;
    load.encoding = job.tables.encoding;
    job.size = sizeof job;
    job.load = &load;
    job.calibration_images = (size_t)given->calibration_images;
    job.batch = given->batch;
    job.inputs = names_of(given->inputs);
    job.outputs = names_of(given->outputs);
    job.input_names = names_of(given->input_names);
    job.output_names = names_of(given->output_names);
    job.progress = terminal_progress;
    job.notice = terminal_notice;
    if (cnn_export_validate(&job, error) != CNN_OK)
        return STATUS_USAGE;

    catch_interrupts();
    job.source = model_path_or_default(call->operands.count ? *call->operands.items : NULL, error);
    cnn_export_report *report;
    if (!job.source || cnn_export_run(&job, &report, error) != CNN_OK)
        return STATUS_FAILED;
    (call->json ? print_json : print_plain)(report);
    cnn_export_report_free(report);
    return STATUS_OK;
}

const command export_command = {
    .name = "export",
    .summary = "write a model as .tflite, .pb, SavedModel, ONNX, C or .cnn",
    .synopsis = "[MODEL] --out FILE [--weights f32|f16|int8]",
    .description =
        "Freezes a model or checkpoint of any format (default model.cnn) for inference. It then "
        "reads the file back, compares its results with the source's, and prints what an app needs "
        "to know. Labels and preprocessing go into labels.txt and FILE.preprocessing.txt beside "
        "it; a labels.txt that is yours or another model's is never replaced.\n"
        "A TensorFlow graph that cnn cannot run can still be frozen, cut and repaired, into a .pb.",
    .examples = "cnn export --out model.tflite\n"
                "cnn export --out model.onnx\n"
                "cnn export --out net.c --weights int8 --calibrate mnist\n"
                "cnn export --out small.tflite --weights int8 --calibrate mnist\n"
                "cnn export model.ckpt --out serving/1 --format savedmodel\n"
                "cnn export --out app.tflite --target mediapipe\n"
                "cnn export old.pb --input DecodeJpeg --target tf-mobile --out fixed.pb\n",
    .flags = flags,
    .flag_count = COUNT_OF(flags),
    .options_size = sizeof(export_flags),
    .max_operands = 1,
    .computes = true,
    .run = run,
};
