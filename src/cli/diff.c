/* cnn diff: two models side by side. */
#include "base/escape.h"
#include "base/size.h"
#include "check/compare.h"
#include "cli/command.h"
#include "cli/json.h"
#include "cli/terminal.h"

#include <math.h>
#include <string.h>

enum {
    TITLE_WIDTH = 28,
    WIDEST_COLUMN = 44
};

typedef struct diff_options {
    shape input_shape;
    double tolerance;
} diff_options;

static const diff_options defaults = {.tolerance = 1e-4};

static const flag flags[] = {
    {"--input-shape", "N,H,W,C", FLAG_SHAPE, offsetof(diff_options, input_shape),
     "the input's shape, if both files leave it open"},
    {"--tolerance", "X", FLAG_REAL, offsetof(diff_options, tolerance),
     "results this close count as equal; relative for results above 1 (default 0.0001)", 0, 1e9},
};

static void print_json(const comparison *result, bool same)
{
    json line = {0};
    json_begin_object(&line, NULL);
    json_bool(&line, "same", same);
    json_begin_array(&line, "differences");
    FOR_EACH (const aspect, item, result->aspects, result->count) {
        if (!item->differs)
            continue;
        json_begin_object(&line, NULL);
        json_text(&line, "what", item->what);
        json_text(&line, "which", item->which);
        json_text(&line, "a", item->values[0]);
        json_text(&line, "b", item->values[1]);
        json_end_object(&line);
    }
    json_end_array(&line);
    json_real(&line, "largest_difference", result->largest_difference);
    json_text(&line, "not_run", result->not_run);
    json_end_object(&line);
    json_print(&line);
}

/* Pads the line that began at `start` to `column`, with two spaces at least. */
static void pad_to(buffer *out, size_t start, size_t column)
{
    size_t used = out->size - start;
    buffer_printf(out, "%*s", (int)(column - MIN(used, column)) + 2, "");
}

static void put_row(buffer *out, const aspect *item, size_t width)
{
    size_t start = out->size;
    buffer_printf(out, "%c ", item->differs ? '*' : ' ');
    for (const char *letter = item->what; *letter; letter++)
        buffer_u8(out, *letter == '_' ? ' ' : (uint8_t)*letter);
    buffer_u8(out, ' ');
    escape_terminal(out, item->which, false);
    pad_to(out, start, TITLE_WIDTH);
    start = out->size;
    escape_terminal(out, item->values[0], false);
    pad_to(out, start, width);
    escape_terminal(out, item->values[1], false);
    buffer_u8(out, '\n');
}

static bool print_table(const compare_request *request, const comparison *result, bool same,
                        cnn_error *error)
{
    size_t width = strlen(request->paths[0]);
    for (size_t i = 0; i < result->count; i++)
        width = MAX(width, strnlen(result->aspects[i].values[0], WIDEST_COLUMN));
    buffer out = {0};
    put_row(&out, &(aspect){"", "", {request->paths[0], request->paths[1]}}, width);
    for (size_t i = 0; i < result->count; i++)
        put_row(&out, &result->aspects[i], width);
    if (result->not_run) {
        buffer_printf(&out, "\nResults not compared: ");
        escape_terminal(&out, result->not_run, false);
    } else if (!isnan(result->largest_difference)) {
        buffer_printf(&out, "\nLargest difference in results, for a picture of noise: %.3g",
                      result->largest_difference);
    }
    buffer_printf(&out, "\nThe models %s\n", same ? "are the same" : "differ where marked *");
    bool ok = buffer_check(&out, error);
    if (ok)
        print_raw(&out);
    buffer_free(&out);
    return ok;
}

static exit_status run(invocation *call, cnn_error *error)
{
    const diff_options *options = call->options;
    compare_request request = {{call->operands.items[0], call->operands.items[1]},
                               flag_given(call, "--input-shape") ? &options->input_shape : NULL,
                               options->tolerance,
                               *call->compute};
    comparison result = {0};
    bool done = compare_models(&request, &result, error), same = true;
    for (size_t i = 0; i < result.count; i++)
        same &= !result.aspects[i].differs;
    if (done && call->json)
        print_json(&result, same);
    else if (done)
        done = print_table(&request, &result, same, error);
    if (done)
        *error = (cnn_error){0};
    comparison_free(&result);
    return status_of(done && same);
}

const command diff_command = {
    .name = "diff",
    .summary = "compare two models",
    .synopsis = "MODEL MODEL",
    .description =
        "Shows the inputs, outputs, quantisation, ops and sizes of two models side by "
        "side, in any formats. If cnn can run both, it also gives the largest difference "
        "in their results for the same input.\n"
        "The exit status is 1 if they differ.",
    .examples = "# The model that works on the phone, and the one that does not\n"
                "cnn diff old.tflite new.tflite\n"
                "cnn diff model.cnn model.pb",
    .flags = flags,
    .flag_count = COUNT_OF(flags),
    .defaults = &defaults,
    .options_size = sizeof defaults,
    .min_operands = 2,
    .max_operands = 2,
    .computes = true,
    .run = run,
};
