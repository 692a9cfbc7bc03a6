/* Logistic regression. A learner of one dense layer supplies the products, for one slice of the
 * samples at a time. */
#include "train/transfer/head.h"

#include "base/random.h"
#include "base/size.h"
#include "kernels/kernels.h"
#include "runtime/learner.h"
#include "train/transfer/minimise.h"

#include <math.h>

enum {
    FOLDS = 5,
    NO_FOLD = -1,
    /* From this many samples on, one held-out fold tells as much as all would. */
    MANY_SAMPLES = 5000,
    PENALTY_STEPS = 8,
    /* The best penalty hardly depends on how many classes and samples there are, so it is chosen on
     * no more than these. */
    SEARCH_CLASSES = 128,
    SEARCH_SAMPLES = 20000,
    /* A slice has about this many logits and features, but enough rows to pay for a pass over the
     * weights. */
    SLICE_LOGITS = 1 << 20,
    SLICE_FEATURES = 1 << 22,
    FEWEST_SLICE_ROWS = 128,
    FEWEST_ITERATIONS = 25,
    MOST_ITERATIONS = 200,
};

/* A fit ends once it has spent this many FLOPs, if it has had its fewest iterations. */
#define MOST_WORK 1e12
#define LEAST_PROBABILITY 1e-20F
/* Of the mean deviation, is added to each where each is scaled. */
#define DEVIATION_FLOOR 0.05

/* Features are scaled to a mean length of 1, so a penalty of p expects logits of about 1 / sqrt(p).
 * Each step of the search lowers it. */
#define FIRST_PENALTY 1.0
#define PENALTY_RATIO 0.316

typedef struct regression {
    const head_problem *problem;
    const train_env *env;
    size_t classes;
    criterion rule;
    bool is_large; /* it, or the whole that it is taken from, exceeds the SEARCH_ limits */
    region memory;
    graph *layer;
    learner *learner;
    learner_state state;
    size_t slice_rows;
    float *inputs;   /* the standardised features, in whole slices */
    float *gradient; /* summed over the slices */
    tally *tallies;  /* of each row of a slice */
    double *means;   /* of each feature */
    double *scales;  /* of each feature, before the gain */
    double gain;
    verdict *verdicts; /* where to note the held-out samples', or NULL */
    int8_t *folds;     /* of each sample */
    int held_out;      /* a fold, or NO_FOLD */
    double penalty;
    tally fitted, unseen; /* at the last evaluation */
    /* The search for a penalty counts its steps, and the fit after it its passes. */
    bool is_searching;
    uint64_t done, due;
    bool cancelled;
} regression;

static size_t slice_rows(size_t count, size_t width, size_t classes)
{
    size_t most = MAX(MIN(SLICE_LOGITS / classes, SLICE_FEATURES / width), FEWEST_SLICE_ROWS);
    return divide_up(count, divide_up(count, most));
}

uint64_t head_bytes(size_t count, size_t width, size_t classes)
{
    uint64_t rows = slice_rows(count, width, classes), weights = (uint64_t)(width + 1) * classes;
    /* The weights, their gradient for a slice and for all, and a packed copy; a slice's logits,
     * their gradient and its features; and all the features. */
    uint64_t floats = 4 * weights + rows * (2 * classes + width) + (uint64_t)count * width;
    return floats * sizeof(float) + minimise_bytes((size_t)weights);
}

static bool build_layer(regression *fit, cnn_error *error)
{
    const head_problem *problem = fit->problem;
    int64_t width = (int64_t)problem->width, classes = (int64_t)fit->classes;
    fit->slice_rows = slice_rows(problem->count, problem->width, fit->classes);
    shape samples = SHAPE((int64_t)fit->slice_rows, width);
    graph *layer = fit->layer = graph_new(error);
    int x = layer ? graph_add_input(layer, "features", DTYPE_F32, samples, error) : NO_TENSOR;
    if (x == NO_TENSOR)
        return false;
    int weights =
        graph_add_constant(layer, "weights", DTYPE_F32, SHAPE(width, classes), NULL, error);
    int bias = graph_add_constant(layer, "bias", DTYPE_F32, SHAPE(classes), NULL, error);
    int logits =
        graph_add_node(layer, OP_DENSE, "logits", (int[]){x, weights, bias}, 3, NULL, error);
    if (logits == NO_TENSOR)
        return false;
    learner_request request = {
        {x, samples}, logits, .optimiser = OPTIMISER_NONE, .compute = *fit->env->machine};
    fit->learner = learner_new(layer, &request, fit->env->workers, error);
    if (!fit->learner)
        return false;
    fit->state = learner_get_state(fit->learner);
    region *memory = &fit->memory;
    fit->inputs = region_new(memory, round_up(problem->count, fit->slice_rows),
                             problem->width * sizeof(float), error);
    fit->gradient = region_new(memory, fit->state.count, sizeof(float), error);
    fit->tallies = region_new(memory, fit->slice_rows, sizeof(tally), error);
    return fit->inputs && fit->gradient && fit->tallies;
}

/* False once the observer has asked to stop. */
static bool report(regression *fit, cnn_error *error)
{
    const char *task =
        fit->is_searching ? "choosing the last layer's penalty" : "fitting the last layer";
    fit->cancelled |= !observer_progress(fit->env->watcher, task, fit->done, fit->due,
                                         fit->is_searching ? "steps" : "passes", error);
    return !fit->cancelled || FAIL(error, CNN_ERROR_CANCELLED, "interrupted");
}

static const float *row_of(const head_problem *problem, size_t row)
{
    return problem->features + row * (problem->width + problem->skipped);
}

static bool choose_scales(regression *fit, cnn_error *error)
{
    const head_problem *problem = fit->problem;
    double *scales = fit->scales = region_new(&fit->memory, problem->width, sizeof(double), error);
    if (!scales)
        return false;
    for (size_t row = 0; problem->scales_each && row < problem->count; row++) {
        for (size_t i = 0; i < problem->width; i++) {
            double away = row_of(problem, row)[i] - fit->means[i];
            scales[i] += away * away;
        }
    }
    double floor = 0;
    for (size_t i = 0; i < problem->width; i++)
        floor += DEVIATION_FLOOR * sqrt(scales[i]) / (double)problem->width;
    for (size_t i = 0; i < problem->width; i++)
        scales[i] = floor > 0 ? 1 / (sqrt(scales[i]) + floor) : 1;
    return true;
}

/* Unless each is scaled, one gain serves all features, so that those which hardly vary are not
 * blown up into noise. */
static bool standardise(regression *fit, cnn_error *error)
{
    const head_problem *problem = fit->problem;
    size_t count = problem->count, width = problem->width;
    fit->means = region_new(&fit->memory, width, sizeof(double), error);
    if (!fit->means)
        return false;
    for (size_t row = 0; row < count; row++) {
        if (row % fit->slice_rows == 0 && !report(fit, error))
            return false;
        for (size_t i = 0; i < width; i++)
            fit->means[i] += row_of(problem, row)[i];
    }
    for (size_t i = 0; i < width; i++)
        fit->means[i] /= (double)count;
    if (!choose_scales(fit, error))
        return false;
    float *inputs = fit->inputs;
    double squares = 0;
    for (size_t row = 0; row < count; row++) {
        if (row % fit->slice_rows == 0 && !report(fit, error))
            return false;
        for (size_t i = 0; i < width; i++) {
            float away = (float)((row_of(problem, row)[i] - fit->means[i]) * fit->scales[i]);
            inputs[row * width + i] = away;
            squares += (double)away * away;
        }
    }
    if (!isfinite(squares))
        return FAIL(error, CNN_ERROR_DIVERGED, "the net's features are NaN or infinite");
    fit->gain = squares > 0 ? sqrt((double)count / squares) : 0;
    for (size_t i = 0; i < count * width; i++)
        inputs[i] = (float)(inputs[i] * fit->gain);
    return true;
}

/* Deals each class out in turn, and starts each at another fold, for classes of few samples. */
static bool deal_folds(regression *fit, cnn_error *error)
{
    const head_problem *problem = fit->problem;
    size_t *dealt =
        region_new(&fit->memory, (size_t)fit->env->data->label_count, sizeof *dealt, error);
    fit->folds = region_new(&fit->memory, problem->count, sizeof *fit->folds, error);
    for (size_t i = 0; dealt && fit->folds && i < problem->count; i++) {
        size_t label = (size_t)problem->labels[i];
        fit->folds[i] = (int8_t)((label + dealt[label]++) % FOLDS);
    }
    return dealt && fit->folds;
}

typedef struct slice {
    const regression *fit;
    size_t first, count; /* of the samples; the last slice has fewer than slice_rows */
    const float *logits;
    float *gradient;
} slice;

/* As criterion_loss, whose scalar exponentials would take most of the time with many classes. False
 * if the true class is too unlikely for its probability to give the loss. */
static bool vector_cross_entropy(const regression *fit, const float *logits, int32_t truth,
                                 float *gradient, tally *sum)
{
    fit->env->machine->kernels->softmax(logits, gradient, fit->classes);
    float probability = gradient[truth];
    if (!(probability > LEAST_PROBABILITY))
        return false;
    size_t likelier = 0;
    while (likelier < fit->classes && gradient[likelier] <= probability)
        likelier++;
    gradient[truth] -= 1;
    *sum = (tally){-log((double)probability), likelier == fit->classes, 1};
    return true;
}

static void loss_task(void *job, size_t task, int thread)
{
    (void)thread;
    const slice *part = job;
    const regression *fit = part->fit;
    size_t classes = fit->classes;
    span rows = span_shard(part->count, 1, task, (size_t)pool_threads(fit->env->workers));
    for (size_t row = rows.begin; row < rows.end; row++) {
        size_t sample = part->first + row;
        const float *logits = part->logits + row * classes;
        const int32_t *label = fit->problem->labels + sample;
        float *gradient = part->gradient + row * classes;
        bool unseen = fit->folds[sample] == fit->held_out;
        fit->tallies[row] = (tally){0};
        if (unseen && fit->verdicts)
            fit->verdicts[sample] = criterion_judge(&fit->rule, logits, *label);
        if (unseen || !fit->is_large || fit->rule.tag_marks || fit->rule.log_priors ||
            !vector_cross_entropy(fit, logits, *label, gradient, &fit->tallies[row]))
            criterion_loss(&fit->rule, logits, label, 1, unseen ? 0 : 1, gradient,
                           &fit->tallies[row]);
    }
}

static void add_slice(regression *fit, size_t first)
{
    size_t width = fit->problem->width, rows = fit->slice_rows;
    memcpy(learner_input(fit->learner), fit->inputs + first * width, rows * width * sizeof(float));
    slice part = {fit, first, MIN(rows, fit->problem->count - first),
                  learner_forward(fit->learner, 0)};
    part.gradient = learner_logit_gradient(fit->learner);
    pool_run(fit->env->workers, loss_task, &part, (size_t)pool_threads(fit->env->workers));
    memset(part.gradient + part.count * fit->classes, 0,
           (rows - part.count) * fit->classes * sizeof(float));
    for (size_t row = 0; row < part.count; row++) {
        tally *sum = fit->folds[first + row] == fit->held_out ? &fit->unseen : &fit->fitted;
        sum->loss += fit->tallies[row].loss;
        sum->correct += fit->tallies[row].correct;
        sum->count++;
    }
    learner_backward(fit->learner, NULL, NULL, NULL);
    for (size_t i = 0; i < fit->state.count; i++)
        fit->gradient[i] += fit->state.gradients[i];
}

static double penalised_loss(void *user)
{
    regression *fit = user;
    cnn_error ignored;
    fit->fitted = fit->unseen = (tally){0};
    memset(fit->gradient, 0, fit->state.count * sizeof(float));
    for (size_t first = 0; first < fit->problem->count && report(fit, &ignored);
         first += fit->slice_rows)
        add_slice(fit, first);
    fit->done += !fit->is_searching && fit->done + 1 < fit->due;
    double squares = 0;
    for (size_t i = 0; i < fit->state.count; i++) {
        float weight = fit->state.weights[i];
        squares += (double)weight * weight;
        fit->gradient[i] += (float)fit->penalty * weight;
    }
    return fit->fitted.loss + fit->penalty * squares / 2;
}

static int most_iterations(const regression *fit)
{
    /* An iteration takes two products, and a softmax that costs as much as 64 more features. */
    double work = 4.0 * (double)fit->problem->count * (double)(fit->problem->width + 64) *
                  (double)fit->classes;
    return (int)fmin(fmax(MOST_WORK / work, FEWEST_ITERATIONS), MOST_ITERATIONS);
}

static bool solve(regression *fit, int held_out, double penalty, cnn_error *error)
{
    fit->held_out = held_out;
    fit->penalty = penalty;
    return minimise(&(objective){fit->state.count, fit->state.weights, fit->gradient,
                                 penalised_loss, fit, most_iterations(fit), &fit->cancelled},
                    error) &&
           report(fit, error);
}

/* Lowers the penalty for as long as the loss on unseen samples falls. Each fold goes on from its
 * own last solution, which has never seen that fold. */
static bool choose_penalty(regression *fit, head_solution *solution, cnn_error *error)
{
    int folds = fit->problem->count < MANY_SAMPLES ? FOLDS : 1;
    size_t count = fit->state.count;
    float *kept = region_new(&fit->memory, count, (size_t)folds * sizeof(float), error);
    double penalty = FIRST_PENALTY;
    for (int step = 0; kept && step < PENALTY_STEPS; step++, penalty *= PENALTY_RATIO) {
        tally unseen = {0};
        for (int fold = 0; fold < folds; fold++) {
            float *own = kept + (size_t)fold * count;
            memcpy(fit->state.weights, own, count * sizeof(float));
            fit->done = (uint64_t)step;
            if (!solve(fit, fold, penalty, error))
                return false;
            memcpy(own, fit->state.weights, count * sizeof(float));
            unseen.loss += fit->unseen.loss;
            unseen.count += fit->unseen.count;
        }
        double loss = unseen.loss / (double)MAX(unseen.count, 1);
        if (step > 0 && loss >= solution->held_out_loss)
            break;
        solution->penalty = penalty;
        solution->held_out_loss = loss;
    }
    return kept != NULL;
}

/* Takes the standardisation into the weights. */
static void publish(const regression *fit, head_solution *solution)
{
    size_t classes = fit->classes;
    const int *inputs = fit->layer->nodes[0].inputs;
    const float *weights = fit->layer->tensors[inputs[1]].data;
    const float *bias = fit->layer->tensors[inputs[2]].data;
    for (size_t label = 0; label < classes; label++) {
        double offset = bias[label];
        for (size_t i = 0; i < fit->problem->width; i++) {
            double weight = weights[i * classes + label] * fit->gain * fit->scales[i];
            solution->weights[i * classes + label] = (float)weight;
            offset -= weight * fit->means[i];
        }
        solution->bias[label] = (float)offset;
    }
    solution->fitted = fit->fitted;
}

static void start_task(regression *fit, bool is_searching)
{
    fit->is_searching = is_searching;
    fit->done = 0;
    fit->due = is_searching ? PENALTY_STEPS : (uint64_t)most_iterations(fit) + 1;
}

static bool start_regression(regression *fit, const head_solution *solution, cnn_error *error)
{
    start_task(fit, solution->penalty == 0);
    return build_layer(fit, error) && standardise(fit, error) && deal_folds(fit, error);
}

static void end_regression(regression *fit)
{
    learner_free(fit->learner);
    graph_free(fit->layer);
    region_free(&fit->memory);
}

/* Chooses the penalty on every so many classes, and an even sample of their pictures. */
static bool choose_penalty_on_subset(const regression *whole, head_solution *solution,
                                     cnn_error *error)
{
    const head_problem *all = whole->problem;
    size_t stride = whole->rule.tag_marks ? 1 : divide_up(whole->classes, SEARCH_CLASSES);
    size_t members = 0;
    size_t remainder = (size_t)all->labels[0] % stride;
    for (size_t i = 0; i < all->count; i++)
        members += (size_t)all->labels[i] % stride == remainder;
    size_t count = MIN(members, SEARCH_SAMPLES);
    head_problem subset = {.width = all->width, .scales_each = all->scales_each};
    regression fit = {&subset, whole->env, divide_up(whole->classes, stride), whole->rule, true};
    if (stride > 1)
        fit.rule = (criterion){fit.classes};
    float *features = region_new(&fit.memory, count, all->width * sizeof(float), error);
    int32_t *labels = features ? region_new(&fit.memory, count, sizeof *labels, error) : NULL;
    /* Each member is taken with the chance that leaves exactly `count` in the end. */
    rng stream = rng_keyed(0, RANDOM_TRIAL, 0, 0);
    for (size_t i = 0; labels && subset.count < count; i++) {
        if ((size_t)all->labels[i] % stride != remainder ||
            rng_below(&stream, (uint32_t)members--) >= count - subset.count)
            continue;
        memcpy(features + subset.count * all->width, row_of(all, i), all->width * sizeof(float));
        labels[subset.count++] = (int32_t)((size_t)all->labels[i] / stride);
    }
    subset.features = features;
    subset.labels = labels;
    bool ok =
        labels && start_regression(&fit, solution, error) && choose_penalty(&fit, solution, error);
    end_regression(&fit);
    return ok;
}

bool head_fit(const head_problem *problem, const train_env *env, head_solution *solution,
              cnn_error *error)
{
    regression fit = {problem, env, (size_t)dataset_output_count(env->data),
                      criterion_of(env->data)};
    fit.rule.log_priors = env->log_priors;
    fit.is_large = fit.classes > SEARCH_CLASSES || problem->count > SEARCH_SAMPLES;
    bool ok =
        solution->penalty > 0 || !fit.is_large || choose_penalty_on_subset(&fit, solution, error);
    if (ok && (solution->weights || solution->unseen || solution->penalty == 0)) {
        ok = start_regression(&fit, solution, error) &&
             (solution->penalty > 0 || choose_penalty(&fit, solution, error));
    }
    start_task(&fit, false);
    fit.verdicts = solution->unseen;
    for (int fold = 0; ok && solution->unseen && fold < FOLDS; fold++) {
        memset(fit.state.weights, 0, fit.state.count * sizeof(float));
        ok = solve(&fit, fold, solution->penalty, error);
    }
    if (ok && solution->weights) {
        ok = solve(&fit, NO_FOLD, solution->penalty, error);
        if (ok)
            publish(&fit, solution);
    }
    fit.done = fit.due;
    ok = ok && report(&fit, error);
    end_regression(&fit);
    return ok;
}
