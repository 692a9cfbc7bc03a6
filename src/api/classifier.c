/* Sets a model up as a classifier. */
#include "api/classifier.h"

#include "base/path.h"
#include "base/size.h"
#include "formats/labels.h"
#include "formats/pixel_range.h"
#include "formats/sidecar.h"
#include "formats/sniff.h"
#include "image/image.h"
#include "ops/operands.h"
#include "passes/passes.h"
#include "runtime/infer.h"

#include <stdlib.h>

enum {
    MAX_CLASSES = 1 << 20
};

static bool cut_to_scores(graph *model, const observer *watcher, cnn_error *error)
{
    int scores = scores_tensor(model);
    if (scores == NO_TENSOR)
        return FAIL(error, CNN_ERROR_UNSUPPORTED, "the model has no output");
    int candidates = 0;
    for (int i = 0; i < model->output_count; i++) {
        const node *origin = origin_of(model, model->outputs[i]);
        candidates += !origin || origin->op != OP_ARG_MAX;
    }
    if (candidates > 1)
        observer_notice(watcher, NOTICE_INFO,
                        "Taking the scores from '%s'; --output names another tensor.",
                        model->tensors[scores].name);
    return pass_cut(model, NULL, 0, &scores, 1, error) && pass_optimise(model, error);
}

static bool is_read(const graph *model, int index)
{
    for (int i = 0; i < model->node_count; i++)
        for (int j = 0; j < model->nodes[i].input_count; j++)
            if (model->nodes[i].inputs[j] == index)
                return true;
    return false;
}

/* Leaves the picture as the only input. */
static bool find_input(graph *model, cnn_error *error)
{
    int used = 0;
    for (int i = 0; i < model->input_count; i++)
        if (is_read(model, model->inputs[i]))
            model->inputs[used++] = model->inputs[i];
    if (used == 1) {
        model->input_count = 1;
        return pass_prune(model, error);
    }
    error_set(error, CNN_ERROR_UNSUPPORTED,
              "a classifier needs one input, the picture, and this model needs %d", used);
    for (int i = 0; i < used; i++)
        error_append(error, "%s '%s'", i ? "," : ":", model->tensors[model->inputs[i]].name);
    error_append(error, "; 'cnn run' feeds any inputs");
    return false;
}

static bool find_layout(classifier *subject, shape *form, const observer *watcher, cnn_error *error)
{
    const graph *model = subject->model;
    const char *name = model->tensors[model->inputs[0]].name;
    bool guessed;
    if (!likely_input_shape(model, 0, form, &guessed, error))
        return false;
    if (guessed)
        observer_notice(watcher, NOTICE_INFO,
                        "Assuming that '%s' has the shape %s; --input-shape sets it.", name,
                        shape_format(form).text);
    if (!layout_of_shape(form, &model->preprocessing, &subject->layout))
        return FAIL(error, CNN_ERROR_UNSUPPORTED,
                    "the input '%s' has the shape %s, which is not a picture's; 'cnn run' feeds "
                    "any array",
                    name, shape_format(form).text);
    subject->batch = subject->layout.batch;
    return image_check_size(subject->layout.height, subject->layout.width, error);
}

static bool infer_scores(const graph *model, shape input, shape *scores, cnn_error *error)
{
    feed picture = {model->inputs[0], input};
    plan_request request = {&picture, model->outputs, 1, 1};
    region memory = {0};
    const tensor *tensors = infer_tensors(model, &request, &memory, error);
    bool ok = tensors != NULL;
    if (ok)
        *scores = tensors[model->outputs[0]].shape;
    region_free(&memory);
    return ok;
}

static bool find_classes(classifier *subject, shape input, cnn_error *error)
{
    const graph *model = subject->model;
    shape scores;
    if (!infer_scores(model, input, &scores, error))
        return false;
    size_t elements = shape_elements(&scores), count = elements / (size_t)subject->batch;
    bool one_row = count == 1;
    for (int axis = 0; axis < scores.rank; axis++)
        one_row |= (size_t)scores.dims[axis] == count;
    if (!one_row || !count || count > MAX_CLASSES || count * (size_t)subject->batch != elements)
        return FAIL(error, CNN_ERROR_UNSUPPORTED,
                    "the output '%s' has the shape %s, not one score a class; choose another "
                    "with --output, or use 'cnn run'",
                    model->tensors[model->outputs[0]].name, shape_format(&scores).text);
    subject->score_count = (int)count;
    subject->class_count = MAX((int)count, 2);
    const node *origin = origin_of(model, model->outputs[0]);
    op_kind kind = origin ? origin->op : OP_IDENTITY;
    subject->kind = kind == OP_SOFTMAX || kind == OP_SIGMOID ? SCORES_PROBABILITIES
                    : op_gives_logits(kind)                  ? SCORES_LOGITS
                                                             : SCORES_UNKNOWN;
    subject->multi_label = kind == OP_SIGMOID && count > 1 &&
                           (graph_property(model, PROPERTY_MULTI_LABEL) ||
                            strcmp(model->tensors[model->outputs[0]].name, TAGS_OUTPUT) == 0);
    return true;
}

/* The prototypes are of what the last dense layer reads, if the scores still come from that. */
static bool find_prototypes(classifier *subject, cnn_error *error)
{
    graph *model = subject->model;
    const node *head = origin_of(model, subject->scores);
    if (head && subject->kind == SCORES_PROBABILITIES)
        head = origin_of(model, head->inputs[0]);
    if (!head || head->op != OP_DENSE)
        return true;
    if (!prototypes_load(model, &subject->known, error))
        return false;
    subject->features = head->inputs[0];
    if (model->tensors[head->inputs[1]].shape.dims[0] != (int64_t)subject->known.width)
        subject->known.width = 0;
    return true;
}

void warn_of_new_range(const preprocessing *stated, const preprocessing *used,
                       const observer *watcher)
{
    if (stated->known && used->bgr && !stated->bgr)
        observer_notice(watcher, NOTICE_WARNING,
                        "the model states that it takes RGB pixels; --bgr replaces that");
    for (int i = 0; stated->known && i < used->channels; i++) {
        if (stated->mean[i] != used->mean[i] || stated->deviation[i] != used->deviation[i]) {
            observer_notice(watcher, NOTICE_WARNING,
                            "the model states that it takes pixels with mean %g and std %g; --mean "
                            "and --std replace that with %g and %g",
                            stated->mean[i], stated->deviation[i], used->mean[i],
                            used->deviation[i]);
            return;
        }
    }
}

/* `evidence` is pixel_range_infer's. */
static void announce_pixels(const classifier *subject, const char *evidence,
                            const observer *watcher)
{
    const preprocessing *steps = &subject->model->preprocessing;
    const char *colours = steps->bgr ? "BGR" : "RGB";
    const char *advice =
        subject->order_is_assumed && !steps->bgr ? " If the model takes blue first, add --bgr."
        : steps->channels == 1 && !steps->digit ? " If the model was trained on MNIST, add --digit."
                                                : "";
    observer_notice(watcher, NOTICE_INFO,
                    "Assuming %s pixels %s; --mean and --std set the range. That is %s.%s",
                    steps->channels == 1 ? "gray" : colours, pixel_range_format(steps).text,
                    evidence ? evidence : "a guess", advice);
}

static bool settle_preprocessing(classifier *subject, const char *path,
                                 const classifier_options *options, cnn_error *error)
{
    graph *model = subject->model;
    preprocessing *steps = &model->preprocessing;
    const preprocessing stated = *steps;
    bool infers = !stated.known && !options->has_mean && !options->has_deviation;
    steps->known = true;
    steps->height = subject->layout.height;
    steps->width = subject->layout.width;
    steps->channels = subject->layout.channels;
    const char *evidence = infers ? pixel_range_infer(model, path, steps) : NULL;
    if (!stated.known && !infers)
        pixel_range_default(model, steps);
    if (options->has_mean)
        memcpy(steps->mean, options->mean, sizeof steps->mean);
    if (options->has_deviation)
        memcpy(steps->deviation, options->deviation, sizeof steps->deviation);
    if (options->has_resize)
        steps->resize = options->resize;
    steps->digit |= options->digit;
    steps->bgr = (steps->bgr || options->bgr) && steps->channels == 3;
    for (int i = 0; i < steps->channels; i++)
        if (steps->deviation[i] == 0)
            return FAIL(error, CNN_ERROR_INVALID, "the pixels' std is 0; set it with --std");

    subject->range_is_assumed = infers && dtype_is_real(model->tensors[subject->input].type);
    subject->order_is_assumed = !stated.known && !options->bgr && steps->channels == 3;
    warn_of_new_range(&stated, steps, options->watcher);
    if (infers)
        announce_pixels(subject, evidence, options->watcher);
    else if (subject->order_is_assumed)
        observer_notice(options->watcher, NOTICE_INFO,
                        "Assuming RGB pixels. If the model takes blue first, add --bgr.");
    return true;
}

/* Our own files and records name their labels exactly; metadata gives way to a labels.txt. */
static bool has_exact_labels(const graph *model, const char *path)
{
    model_format format;
    cnn_error unused;
    return model->label_count && (graph_property(model, LABELS_PROPERTY) || !path_is_file(path) ||
                                  !sniff_path(path, &format, &unused) ||
                                  (format != FORMAT_TFLITE && format != FORMAT_ONNX));
}

static bool settle_labels(classifier *subject, const char *path, const classifier_options *options,
                          cnn_error *error)
{
    graph *model = subject->model;
    int count = subject->class_count;
    if (model->label_count != count)
        model->label_count = 0;
    if (options->labels_path) {
        if (!labels_read_as(
                (text_origin){options->labels_path, options->encoding, options->watcher}, count,
                model, error))
            return false;
    } else if (path && !has_exact_labels(model, path) &&
               !sidecar_find_labels(model, path, count, options->encoding, options->watcher,
                                    error)) {
        return false;
    }
    subject->labelled = model->label_count > 0;
    if (!subject->labelled)
        observer_notice(
            options->watcher, NOTICE_INFO,
            "The model has no labels, so its classes go by number; --labels names them.");
    while (model->label_count < count) {
        char number[16];
        snprintf(number, sizeof number, "%d", model->label_count);
        if (!graph_add_label(model, number, error))
            return false;
    }
    return true;
}

static bool examine(classifier *subject, const char *path, const classifier_options *options,
                    cnn_error *error)
{
    graph *model = subject->model;
    if (!cut_to_scores(model, options->watcher, error) || !find_input(model, error) ||
        (options->input_shape.rank > 0 &&
         !pass_set_input_shape(model, 0, options->input_shape, error)))
        return false;
    subject->input = model->inputs[0];
    subject->scores = model->outputs[0];
    return find_layout(subject, &subject->input_shape, options->watcher, error) &&
           find_classes(subject, subject->input_shape, error) && find_prototypes(subject, error) &&
           settle_preprocessing(subject, path, options, error);
}

classifier *classifier_describe(graph *model, const char *path, const classifier_options *options,
                                cnn_error *error)
{
    classifier *subject = memory_new(1, sizeof *subject, error);
    if (!subject) {
        graph_free(model);
        return NULL;
    }
    subject->model = model;
    if (!examine(subject, path, options, error)) {
        if (path)
            error_prefix(error, "%s", path);
    } else if (settle_labels(subject, path, options, error)) {
        return subject;
    }
    classifier_free(subject);
    return NULL;
}

/* Whether the first axis of every activation grows with the batch. One that does not, such as a
 * mean over the batch, would make a picture's scores depend on the others. */
static bool keeps_pictures_apart(const classifier *subject, shape wider)
{
    const graph *model = subject->model;
    feed picture = {subject->input, subject->input_shape};
    plan_request request = {&picture, model->outputs, 1, 1};
    region memory = {0};
    cnn_error unused;
    const tensor *one = infer_tensors(model, &request, &memory, &unused);
    picture.shape = wider;
    const tensor *many = one ? infer_tensors(model, &request, &memory, &unused) : NULL;
    bool apart = many != NULL;
    for (int i = 0; apart && i < model->node_count; i++) {
        int index = model->nodes[i].output;
        const shape *before = &one[index].shape, *after = &many[index].shape;
        apart = many[index].data || (before->rank > 0 && after->rank == before->rank &&
                                     after->dims[0] == before->dims[0] * wider.dims[0]);
    }
    region_free(&memory);
    return apart;
}

/* Only a model that leaves the batch open, and keeps pictures apart, takes a larger one. */
static void enlarge_batch(classifier *subject, int batch)
{
    const shape *stated = &subject->model->tensors[subject->input].shape;
    shape wider = subject->input_shape, scores;
    if (batch <= 1 || subject->batch != 1 || wider.rank < 2 || wider.dims[0] != 1 ||
        (stated->rank > 0 && stated->dims[0] != UNKNOWN))
        return;
    wider.dims[0] = batch;
    cnn_error unused;
    if (infer_scores(subject->model, wider, &scores, &unused) && scores.rank > 0 &&
        scores.dims[0] == batch &&
        shape_elements(&scores) == (size_t)batch * (size_t)subject->score_count &&
        keeps_pictures_apart(subject, wider)) {
        subject->input_shape = wider;
        subject->batch = batch;
    }
}

bool classifier_plan(classifier *subject, int batch, const compute *machine, cnn_error *error)
{
    enlarge_batch(subject, batch);
    feed pictures = {subject->input, subject->input_shape};
    const int fetches[] = {subject->scores, subject->features};
    plan_request request = {&pictures, fetches, 1, subject->known.width ? 2 : 1, *machine};
    subject->program = plan_new(subject->model, &request, error);
    return subject->program != NULL;
}

classifier *classifier_new(graph *model, const char *path, const classifier_options *options,
                           cnn_error *error)
{
    classifier *subject = classifier_describe(model, path, options, error);
    if (!subject || classifier_plan(subject, options->batch, &options->compute, error))
        return subject;
    if (path)
        error_prefix(error, "%s", path);
    classifier_free(subject);
    return NULL;
}

void classifier_free(classifier *subject)
{
    if (!subject)
        return;
    if (subject->program)
        plan_free(subject->program);
    graph_free(subject->model);
    free(subject);
}

static bool describes_pixels(const classifier_options *options)
{
    return options->has_mean || options->has_deviation || options->has_resize || options->digit ||
           options->bgr;
}

bool classifier_is_optional(const classifier_options *options, const cnn_error *failure)
{
    return !describes_pixels(options) && !options->labels_path &&
           failure->status != CNN_ERROR_MEMORY;
}

bool classifier_annotate(const classifier *subject, const classifier_options *options,
                         graph *source, cnn_error *error)
{
    if (describes_pixels(options) || source->preprocessing.known)
        source->preprocessing = subject->model->preprocessing;
    source->label_count = 0;
    for (int i = 0; subject->labelled && i < subject->class_count; i++)
        if (!graph_add_label(source, subject->model->labels[i], error))
            return false;
    return true;
}
