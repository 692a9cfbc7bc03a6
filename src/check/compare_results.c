/* Runs two models on the same made-up picture, and compares their labels and scores. */
#include "check/compare.h"

#include "base/size.h"
#include "base/units.h"
#include "check/trial.h"
#include "formats/model_io.h"

#include <math.h>

static bool compare_labels(comparison *result, const graph *a, const graph *b, cnn_error *error)
{
    for (int i = 0; i < MIN(a->label_count, b->label_count); i++) {
        if (strcmp(a->labels[i], b->labels[i]) != 0) {
            short_text position = format_count((uint64_t)i);
            aspect first = {"label", position.text, {a->labels[i], b->labels[i]}, true};
            return comparison_add(result, first, error);
        }
    }
    return true;
}

/* Gives both the same real numbers. A quantised input sets them, since it cannot take just any. */
static bool share_input(const trial *runs)
{
    if (runs[0].model->input_count == 0 || runs[1].model->input_count == 0)
        return false;
    int from =
        trial_input(&runs[1], 0)->quantisation.count > trial_input(&runs[0], 0)->quantisation.count;
    const tensor *source = trial_input(&runs[from], 0), *copy = trial_input(&runs[!from], 0);
    size_t count = shape_elements(&source->shape);
    if (count != shape_elements(&copy->shape))
        return false;
    const void *source_data = context_feed(runs[from].state, 0);
    void *copy_data = context_feed(runs[!from].state, 0);
    for (size_t i = 0; i < count; i++)
        tensor_set_real(copy, copy_data, i, tensor_get_real(source, source_data, i));
    return true;
}

/* The output that holds the scores, or else the first. */
static int compared_output(const graph *model)
{
    int scores = scores_tensor(model);
    for (int i = 0; i < model->output_count; i++)
        if (model->outputs[i] == scores)
            return i;
    return 0;
}

static bool compare_scores(const compare_request *request, comparison *result, const trial *runs,
                           cnn_error *error)
{
    int outputs[2] = {compared_output(runs[0].model), compared_output(runs[1].model)};
    size_t count = shape_elements(&trial_output(&runs[0], outputs[0])->shape);
    if (count != shape_elements(&trial_output(&runs[1], outputs[1])->shape))
        result->not_run = "their outputs differ in size";
    if (!share_input(runs))
        result->not_run = "their inputs differ in size";
    if (result->not_run || count == 0)
        return true;

    context_run(runs[0].state);
    context_run(runs[1].state);
    double largest = 0, magnitude = 1;
    size_t worst = 0;
    for (size_t i = 0; i < count; i++) {
        double a = trial_result(&runs[0], outputs[0], i), b = trial_result(&runs[1], outputs[1], i);
        double gap = a == b || (isnan(a) && isnan(b)) ? 0 : fmin(fabs(a - b), INFINITY);
        magnitude = isfinite(a) ? fmax(magnitude, fabs(a)) : magnitude;
        worst = gap > largest ? i : worst;
        largest = fmax(largest, gap);
    }
    result->largest_difference = largest;
    short_text values[2], position = format_count(worst);
    for (int i = 0; i < 2; i++)
        snprintf(values[i].text, sizeof values[i].text, "%.7g",
                 (double)trial_result(&runs[i], outputs[i], worst));
    aspect entry = {"result",
                    position.text,
                    {values[0].text, values[1].text},
                    largest > request->tolerance * magnitude};
    return comparison_add(result, entry, error);
}

/* Where only one model states its input's shape, the other is tried with that too. */
static void follow_stated_shape(const compare_request *request, trial *runs, bool *ready)
{
    for (int i = 0; i < 2; i++) {
        const trial *other = &runs[!i];
        if (!runs[i].guessed || !ready[!i] || other->guessed || other->model->input_count == 0)
            continue;
        trial again;
        cnn_error ignored;
        load_options options = {.input_shape = &trial_input(other, 0)->shape};
        if (trial_prepare(&again, request->paths[i], &options, request->compute, &ignored)) {
            trial_free(&runs[i]);
            runs[i] = again;
            ready[i] = true;
            return;
        }
        trial_free(&again);
    }
}

bool compare_results(const compare_request *request, comparison *result, cnn_error *error)
{
    trial runs[2];
    bool ready[2];
    cnn_error causes[2];
    load_options options = {.input_shape = request->input_shape};
    for (int i = 0; i < 2; i++)
        ready[i] =
            trial_prepare(&runs[i], request->paths[i], &options, request->compute, &causes[i]);
    follow_stated_shape(request, runs, ready);

    bool ok;
    if (ready[0] && ready[1]) {
        ok = compare_labels(result, runs[0].model, runs[1].model, error) &&
             compare_scores(request, result, runs, error);
    } else {
        result->not_run = region_format(&result->memory, error, "%s", causes[ready[0]].message);
        ok = result->not_run;
    }
    trial_free(&runs[0]);
    trial_free(&runs[1]);
    return ok;
}
