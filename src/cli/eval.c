/* cnn eval: prints a model's accuracy and its confusion matrix. */
#include "base/size.h"
#include "base/text.h"
#include "base/units.h"
#include "cli/json.h"
#include "cli/model_flags.h"
#include "cli/terminal.h"

#include <cnn/evaluate.h>
#include <stdio.h>
#include <string.h>

enum {
    MOST_MATRIX_CLASSES = 20,
    MOST_JSON_MATRIX_CLASSES = 2048, /* whose matrix takes 8 MB */
    MOST_MISTAKES = 15,
    WIDEST_LABEL = 24,
    WIDEST_COLUMN = 8,
};

typedef struct options {
    const char *dataset, *data_dir, *model, *part;
    int limit;
    uint64_t seed;
    cnn_tables tables;
    model_flags foreign;
} options;

static const flag FLAGS[] = {
    DATASET_FLAGS(offsetof(options, dataset), offsetof(options, data_dir)),
    {"--model", "FILE", FLAG_TEXT, offsetof(options, model),
     "a model of any format (default model.cnn)"},
    {"--part", "test|train|all", FLAG_WORD, offsetof(options, part),
     "the images to score; all undoes a split that training made (default test)"},
    {"--seed", "N", FLAG_SEED, offsetof(options, seed),
     "split the data as training did with this seed (default: as the model remembers)"},
    {"--limit", "N", FLAG_INTEGER, offsetof(options, limit),
     "score the first N images after shuffling", 1, INT32_MAX},
    TABLE_FLAGS(offsetof(options, tables)),
    MODEL_FLAGS(offsetof(options, foreign)),
};

/* The count in one cell. `next` starts at 0, and the cells are asked for row by row. */
static uint32_t take_cell(const cnn_evaluation *result, size_t *next, int truth, int predicted)
{
    const cnn_confusion_cell *cell = &result->cells[*next];
    if (*next == result->cell_count || cell->truth != truth || cell->predicted != predicted)
        return 0;
    ++*next;
    return cell->count;
}

static void json_matrix(json *line, const cnn_evaluation *result)
{
    size_t next = 0;
    json_begin_array(line, "confusion");
    for (int truth = 0; truth < result->class_count; truth++) {
        json_begin_array(line, NULL);
        for (int predicted = 0; predicted < result->class_count; predicted++)
            json_integer(line, NULL, take_cell(result, &next, truth, predicted));
        json_end_array(line);
    }
    json_end_array(line);
}

static void json_cells(json *line, const cnn_evaluation *result)
{
    json_begin_array(line, "confusion_cells");
    for (size_t i = 0; i < result->cell_count; i++) {
        json_begin_array(line, NULL);
        json_integer(line, NULL, result->cells[i].truth);
        json_integer(line, NULL, result->cells[i].predicted);
        json_integer(line, NULL, result->cells[i].count);
        json_end_array(line);
    }
    json_end_array(line);
}

static void json_classes(json *line, const cnn_evaluation *result)
{
    json_begin_array(line, "classes");
    for (int i = 0; i < result->class_count; i++) {
        json_begin_object(line, NULL);
        json_text(line, "label", result->labels[i]);
        json_integer(line, "count", result->classes[i].count);
        json_real(line, "precision", result->classes[i].precision);
        json_real(line, "recall", result->classes[i].recall);
        json_real(line, "f1", result->classes[i].f1);
        json_end_object(line);
    }
    json_end_array(line);
}

static void print_json(const cnn_evaluation *result)
{
    json line = {0};
    json_begin_object(&line, NULL);
    json_real(&line, "accuracy", result->accuracy);
    json_real(&line, "loss", result->loss);
    json_integer(&line, "count", result->count);
    json_texts(&line, "labels", result->labels, (size_t)result->class_count);
    if (!result->multi_label)
        (result->class_count <= MOST_JSON_MATRIX_CLASSES ? json_matrix : json_cells)(&line, result);
    json_classes(&line, result);
    json_real(&line, "macro_f1", result->macro_f1);
    json_real(&line, "calibration_error", result->calibration_error);
    if (result->better_flags)
        json_text(&line, "better_flags", result->better_flags);
    json_end_object(&line);
    json_print(&line);
}

/* The characters of `label` up to `most`, and in `length` their bytes. */
static int count_characters(const char *label, int most, int *length)
{
    size_t size = strlen(label), at = 0;
    int characters = 0;
    for (uint32_t code; at < size && characters < most; characters++) {
        size_t step = utf8_next(label + at, size - at, &code);
        at += MAX(step, 1);
    }
    *length = (int)at;
    return characters;
}

static void print_label(const char *label, int width)
{
    int length, characters = count_characters(label, width, &length);
    print_result("%*s%.*s", width - characters, "", length, label);
}

static int label_width(const cnn_evaluation *result)
{
    int width = 1, length;
    for (int i = 0; i < result->class_count; i++) {
        int characters = count_characters(result->labels[i], WIDEST_LABEL, &length);
        width = MAX(width, characters);
    }
    return width;
}

static void print_matrix(const cnn_evaluation *result)
{
    int width = label_width(result), digits = snprintf(NULL, 0, "%u", result->count);
    int column = MAX(MIN(width, WIDEST_COLUMN), digits);
    print_result("\nrows are the true classes, columns what the model said\n%*s", width, "");
    for (int i = 0; i < result->class_count; i++) {
        print_result(" ");
        print_label(result->labels[i], column);
    }
    print_result("  correct\n");
    size_t next = 0;
    for (int truth = 0; truth < result->class_count; truth++) {
        const cnn_class_score *row = &result->classes[truth];
        print_label(result->labels[truth], width);
        for (int predicted = 0; predicted < result->class_count; predicted++)
            print_result(" %*u", column, take_cell(result, &next, truth, predicted));
        if (row->count)
            print_result("  %6.2f%%", 100.0 * row->correct / row->count);
        print_result("\n");
    }
}

static void print_classes(const cnn_evaluation *result)
{
    int width = label_width(result);
    print_result("\n%*s   images  precision   recall     F1\n", width, "");
    for (int i = 0; i < result->class_count; i++) {
        const cnn_class_score *row = &result->classes[i];
        if (!row->count && !row->predicted)
            continue;
        print_label(result->labels[i], width);
        print_result(" %8u %9.2f%% %7.2f%% %6.3f\n", row->count, 100 * row->precision,
                     100 * row->recall, row->f1);
    }
}

static void print_confusions(const cnn_evaluation *result)
{
    if (result->mistake_count)
        print_result("\nthe most frequent confusions (--json gives them all)\n");
    for (size_t i = 0; i < MIN(result->mistake_count, MOST_MISTAKES); i++) {
        const cnn_confusion_cell *cell = &result->mistakes[i];
        print_result("%6u  %s taken for %s\n", cell->count, result->labels[cell->truth],
                     result->labels[cell->predicted]);
    }
}

static void print_text(const cnn_evaluation *result)
{
    print_result("accuracy %.2f%% (%s of %s images), loss %.4f\n",
                 100.0 * result->correct / result->count, format_count(result->correct).text,
                 format_count(result->count).text, result->loss);
    print_result("macro F1 %.3f, calibration error %.1f%%%s\n", result->macro_f1,
                 100 * result->calibration_error,
                 result->multi_label ? "; an image counts as correct if all its tags are" : "");
    print_classes(result);
    if (!result->multi_label)
        (result->class_count <= MOST_MATRIX_CLASSES ? print_matrix : print_confusions)(result);
}

static exit_status run(invocation *call, cnn_error *error)
{
    const options *chosen = call->options;
    cnn_load_options load;
    if (!chosen->dataset)
        return USAGE(error, "say what to score the model on, as in --dataset mnist");
    if (!model_flags_options(call, &chosen->foreign, &load, error))
        return STATUS_USAGE;
    load.encoding = chosen->tables.encoding;
    cnn_evaluate_options job = {.size = sizeof job,
                                .data_dir = chosen->data_dir,
                                .tables = chosen->tables,
                                .part = chosen->part,
                                .seed = flag_given(call, "--seed") ? &chosen->seed : NULL,
                                .limit = (size_t)chosen->limit,
                                .progress = terminal_progress,
                                .notice = terminal_notice};
    cnn_model *model = model_load_classifier(chosen->model, &load, error);
    cnn_evaluation *result = NULL;
    bool ok = model && cnn_evaluate(model, chosen->dataset, &job, &result, error) == CNN_OK;
    if (ok)
        (call->json ? print_json : print_text)(result);
    if (ok && result->better_flags)
        print_warning("the model does better with %s: of %u pictures it then gets %u right, and "
                      "not %u",
                      result->better_flags, result->sample_count, result->sample_correct_with_flags,
                      result->sample_correct);
    cnn_evaluation_free(result);
    cnn_model_free(model);
    return status_of(ok);
}

const command eval_command = {
    .name = "eval",
    .summary = "measure a model's accuracy on a data set",
    .synopsis = "--dataset NAME|PATH [--model model.cnn]",
    .description =
        "Prints the accuracy on the data set's test split, each class's precision, recall and F1, "
        "the calibration error and the confusion matrix. "
        "Classes are matched by name.\n"
        "A set without a test split is split as it was in training, if it is the one "
        "that the model was trained on. Otherwise all its images are scored.\n"
        "Where the model does not state its pixels, the usual ranges and both orders of the "
        "channels are tried on a sample, and a warning names the flags that score clearly better.",
    .examples = "cnn eval --dataset mnist\n"
                "cnn eval --dataset ~/new-pets --model pets.tflite",
    .flags = FLAGS,
    .flag_count = COUNT_OF(FLAGS),
    .options_size = sizeof(options),
    .computes = true,
    .run = run,
};
