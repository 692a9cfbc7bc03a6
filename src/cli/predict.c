/* cnn predict: classifies pictures. */
#include "base/escape.h"
#include "base/size.h"
#include "cli/interrupt.h"
#include "cli/json.h"
#include "cli/model_flags.h"
#include "cli/terminal.h"

#include <cnn/evaluate.h>
#include <stdio.h>
#include <string.h>

enum {
    JSON_TOP = 3
};

typedef struct predict_options {
    const char *model, *encoding, *heatmap;
    int top;
    bool raw, csv, drop_frames;
    size_list frame_size;
    model_flags foreign;
} predict_options;

#define AT(field) offsetof(predict_options, field)
static const flag flags[] = {
    {"--model", "FILE", FLAG_TEXT, AT(model), "a model in any format (default model.cnn)"},
    {"--top", "K", FLAG_INTEGER, AT(top), "show the K likeliest classes (default 1; 3 with --json)",
     1, INT32_MAX},
    {"--raw", NULL, FLAG_SWITCH, AT(raw), "leave out a digit model's clean-up of the picture"},
    {"--csv", NULL, FLAG_SWITCH, AT(csv), "print CSV: file, label, probability, ..., error"},
    {"--heatmap", "DIR", FLAG_TEXT, AT(heatmap),
     "write there, for each picture, where the model found its answer (Grad-CAM)"},
    {NULL, NULL, FLAG_HEADING, 0, "For a stream on standard input"},
    {"--frame-size", "HxW", FLAG_SHAPE, AT(frame_size), "the frames are raw RGB of this size"},
    {"--drop-frames", NULL, FLAG_SWITCH, AT(drop_frames),
     "answer only the newest frame when the model is slower than the camera"},
    MODEL_FLAGS(AT(foreign)),
    ENCODING_FLAG(AT(encoding)),
};

typedef struct printer {
    const invocation *call;
    const cnn_model *model;
    int top;
    bool has_failures;
} printer;

static const char *label_at(const printer *out, const cnn_file_result *result, int rank)
{
    return cnn_model_label(out->model, result->ranking[rank]);
}

static float probability_at(const cnn_file_result *result, int rank)
{
    return result->prediction->probabilities[result->ranking[rank]];
}

static bool has_tag(const cnn_file_result *result, int index)
{
    return result->prediction->probabilities[index] >= CNN_TAG_THRESHOLD;
}

/* In one field, with semicolons between. */
static void append_csv_tags(buffer *row, const printer *out, const cnn_file_result *result)
{
    buffer tags = {0};
    for (int i = 0; result->prediction && i < cnn_model_class_count(out->model); i++)
        if (has_tag(result, i))
            buffer_printf(&tags, "%s%s", tags.size ? ";" : "", cnn_model_label(out->model, i));
    buffer_u8(row, ',');
    escape_csv(row, buffer_text(&tags));
    buffer_free(&tags);
}

static void print_csv_header(int top, bool multi_label)
{
    print_result("file,label,probability");
    for (int i = 2; i <= top; i++)
        print_result(",label_%d,probability_%d", i, i);
    print_result(",error%s\n", multi_label ? ",labels" : "");
}

static void print_csv_row(const printer *out, const cnn_file_result *result)
{
    buffer row = {0};
    escape_csv(&row, result->path);
    for (int i = 0; i < out->top; i++) {
        buffer_u8(&row, ',');
        if (result->prediction)
            escape_csv(&row, label_at(out, result, i));
        buffer_u8(&row, ',');
        if (result->prediction)
            buffer_printf(&row, "%.6g", probability_at(result, i));
    }
    buffer_u8(&row, ',');
    escape_csv(&row, result->prediction ? "" : result->error);
    if (cnn_model_is_multi_label(out->model))
        append_csv_tags(&row, out, result);
    buffer_u8(&row, '\n');
    print_raw(&row);
    buffer_free(&row);
}

static void json_class(json *line, const printer *out, const cnn_file_result *result, int rank)
{
    json_text(line, "label", label_at(out, result, rank));
    json_real(line, "probability", probability_at(result, rank));
}

static void json_heatmap(json *line, const cnn_file_result *result)
{
    json_text(line, "heatmap", result->heatmap_path);
    json_begin_array(line, "heatmap_values");
    for (int y = 0; y < result->heatmap_height; y++) {
        json_begin_array(line, NULL);
        for (int x = 0; x < result->heatmap_width; x++)
            json_real(line, NULL, result->heatmap[y * result->heatmap_width + x]);
        json_end_array(line);
    }
    json_end_array(line);
}

static void json_tags(json *line, const printer *out, const cnn_file_result *result)
{
    json_begin_array(line, "labels");
    for (int i = 0; i < cnn_model_class_count(out->model); i++)
        if (has_tag(result, i))
            json_text(line, NULL, cnn_model_label(out->model, i));
    json_end_array(line);
}

static void print_json_line(const printer *out, const cnn_file_result *result)
{
    json line = {0};
    json_begin_object(&line, NULL);
    json_text(&line, "file", result->path);
    if (result->frame >= 0)
        json_integer(&line, "frame", result->frame);
    if (result->prediction) {
        json_class(&line, out, result, 0);
        json_begin_array(&line, "top");
        for (int i = 0; i < out->top; i++) {
            json_begin_object(&line, NULL);
            json_class(&line, out, result, i);
            json_end_object(&line);
        }
        json_end_array(&line);
        if (cnn_model_is_multi_label(out->model))
            json_tags(&line, out, result);
        if (result->prediction->unknown >= 0)
            json_bool(&line, "unknown", result->prediction->unknown);
        if (result->heatmap_path)
            json_heatmap(&line, result);
    } else {
        json_text(&line, "error", result->error);
    }
    json_end_object(&line);
    json_print(&line);
}

static void print_plain_line(const printer *out, const cnn_file_result *result)
{
    buffer line = {0};
    escape_terminal(&line, result->path, false);
    const predict_options *options = out->call->options;
    bool lists_tags = cnn_model_is_multi_label(out->model) && !options->top;
    int shown = 0;
    for (int i = 0; i < (lists_tags ? cnn_model_class_count(out->model) : out->top); i++) {
        int index = lists_tags ? i : result->ranking[i];
        if (lists_tags && !has_tag(result, i))
            continue;
        buffer_printf(&line, "%s ", shown++ ? "," : ":");
        escape_terminal(&line, cnn_model_label(out->model, index), false);
        buffer_printf(&line, " (%.1f%%)", 100 * result->prediction->probabilities[index]);
    }
    buffer_printf(&line, "%s%s", shown ? "" : ": no tag",
                  result->prediction->unknown > 0 ? "; unknown: unlike the training pictures" : "");
    buffer_u8(&line, '\n');
    print_raw(&line);
    buffer_free(&line);
}

static void print_answer(void *user, const cnn_file_result *result)
{
    printer *out = user;
    const predict_options *options = out->call->options;
    if (!result->prediction) {
        out->has_failures = true;
        print_error("%s", result->error);
    }
    if (out->call->json)
        print_json_line(out, result);
    else if (options->csv)
        print_csv_row(out, result);
    else if (result->prediction)
        print_plain_line(out, result);
    if (result->frame >= 0)
        fflush(stdout);
}

/* A stream has no end for a bar to reach, and stops when nobody reads the answers. */
static int show_progress(void *user, const cnn_progress *now)
{
    return strcmp(now->unit, "frames") == 0 ? interrupted() || ferror(stdout)
                                            : terminal_progress(user, now);
}

static exit_status run(invocation *call, cnn_error *error)
{
    const predict_options *options = call->options;
    const text_list *files = &call->operands;
    cnn_load_options load;
    if (!model_flags_options(call, &options->foreign, &load, error))
        return STATUS_USAGE;
    load.encoding = options->encoding;
    load.digit = options->raw ? -1 : load.digit;
    const size_list *size = &options->frame_size;
    bool reads_stream = false;
    for (int i = 0; i < files->count; i++)
        reads_stream |= strcmp(files->items[i], "-") == 0;
    if (size->rank && (size->rank != 2 || size->dims[0] < 1 || size->dims[1] < 1))
        return USAGE(error, "--frame-size takes a height and a width, as in 480x640");
    if ((size->rank || options->drop_frames) && !reads_stream)
        return USAGE(error, "--frame-size and --drop-frames are for a stream: cnn predict -");
    if (options->csv && call->json)
        return USAGE(error, "choose one of --csv and --json");
    if (!options->model && files->count > 1 && model_path_is_likely(files->items[0]))
        return USAGE(error, "a model goes after --model: --model %s", files->items[0]);

    cnn_model *model = model_load_classifier(options->model, &load, error);
    if (!model)
        return STATUS_FAILED;
    int top = options->top ? options->top : call->json ? JSON_TOP : 1;
    printer out = {call, model, MIN(top, cnn_model_class_count(model))};
    if (options->csv)
        print_csv_header(out.top, cnn_model_is_multi_label(model));
    catch_interrupts();
    cnn_predict_options job = {.size = sizeof job,
                               .top = (size_t)top,
                               .result = print_answer,
                               .progress = show_progress,
                               .notice = terminal_notice,
                               .user = &out,
                               .frame_height = (size_t)size->dims[0],
                               .frame_width = (size_t)size->dims[1],
                               .drop_frames = options->drop_frames,
                               .heatmap_dir = options->heatmap};
    bool ok = cnn_predict_files(model, files->items, (size_t)files->count, &job, error) == CNN_OK;
    cnn_model_free(model);
    return status_of(ok && !out.has_failures);
}

const command predict_command = {
    .name = "predict",
    .summary = "classify pictures",
    .synopsis = "IMAGE|FOLDER... [--model model.cnn] [--top K]",
    .description =
        "Prints the likeliest class of each picture. A folder stands for all the pictures below "
        "it, and - for the frames of Motion JPEG, PNG, PPM or raw RGB on standard input, each of "
        "which is answered at once. A file or frame that cannot be read is reported, the rest are "
        "still "
        "classified, and the exit status is 1.\n"
        "A model that cnn trained marks a picture that is unlike its training pictures as unknown. "
        "A digit model first makes the picture look like MNIST, so photos of ink on paper work. "
        "For another program's model, what had to be assumed goes to standard error.",
    .examples = "cnn predict my-digit.jpg\n"
                "cnn predict holiday/ --model pets.cnn --top 2 --csv > answers.csv\n"
                "ffmpeg -i walk.mp4 -f image2pipe -c:v ppm - | cnn predict - --json\n"
                "cnn predict cat.jpg --model mobilenet.pb --mean 127.5 --std 127.5\n",
    .flags = flags,
    .flag_count = COUNT_OF(flags),
    .options_size = sizeof(predict_options),
    .min_operands = 1,
    .max_operands = ANY_NUMBER,
    .computes = true,
    .run = run,
};
