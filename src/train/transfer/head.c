/* Logistic regression. A learner of one dense layer supplies the products, over all samples. */
#include "train/transfer/head.h"

#include "base/size.h"
#include "runtime/learner.h"
#include "train/transfer/minimise.h"

#include <math.h>

enum {
    FOLDS = 5,
    NO_FOLD = -1,
    /* From this many samples on, one held-out fold tells as much as all would. */
    MANY_SAMPLES = 5000,
    PENALTY_STEPS = 8,
};

/* Features are scaled to a mean length of 1, so a penalty of p expects logits of about 1 / sqrt(p).
 * Each step of the search lowers it. */
#define FIRST_PENALTY 1.0
#define PENALTY_RATIO 0.316

typedef struct regression {
    const head_problem *problem;
    const workplace *site;
    size_t classes;
    region memory;
    graph *layer;
    learner *student;
    learner_state state;
    double *means; /* of each feature */
    double gain;
    int8_t *folds; /* of each sample */
    int held_out;  /* a fold, or NO_FOLD */
    double penalty;
    tally fitted, unseen; /* at the last evaluation */
} regression;

static bool build_layer(regression *fit, cnn_error *error)
{
    const head_problem *problem = fit->problem;
    int64_t width = (int64_t)problem->width, classes = (int64_t)fit->classes;
    shape samples = SHAPE((int64_t)problem->count, width);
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
        {x, samples}, logits, .optimiser = OPTIMISER_NONE, .compute = *fit->site->machine};
    fit->student = learner_new(layer, &request, fit->site->workers, error);
    if (fit->student)
        fit->state = learner_get_state(fit->student);
    return fit->student != NULL;
}

/* One gain serves all features, so that those which hardly vary are not blown up into noise. */
static bool standardise(regression *fit, cnn_error *error)
{
    const head_problem *problem = fit->problem;
    size_t count = problem->count, width = problem->width;
    fit->means = region_new(&fit->memory, width, sizeof(double), error);
    if (!fit->means)
        return false;
    for (size_t row = 0; row < count; row++)
        for (size_t i = 0; i < width; i++)
            fit->means[i] += problem->features[row * width + i];
    for (size_t i = 0; i < width; i++)
        fit->means[i] /= (double)count;
    float *inputs = learner_input(fit->student);
    double squares = 0;
    for (size_t row = 0; row < count; row++) {
        for (size_t i = 0; i < width; i++) {
            float away = (float)(problem->features[row * width + i] - fit->means[i]);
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
    size_t *dealt = region_new(&fit->memory, fit->classes, sizeof *dealt, error);
    fit->folds = region_new(&fit->memory, problem->count, sizeof *fit->folds, error);
    for (size_t i = 0; dealt && fit->folds && i < problem->count; i++) {
        size_t label = (size_t)problem->labels[i];
        fit->folds[i] = (int8_t)((label + dealt[label]++) % FOLDS);
    }
    return dealt && fit->folds;
}

static double penalised_loss(void *user)
{
    regression *fit = user;
    const head_problem *problem = fit->problem;
    size_t classes = fit->classes;
    const float *logits = learner_forward(fit->student, 0);
    float *gradient = learner_logit_gradient(fit->student);
    fit->fitted = fit->unseen = (tally){0};
    for (size_t row = 0; row < problem->count; row++, logits += classes, gradient += classes) {
        bool unseen = fit->folds[row] == fit->held_out;
        cross_entropy(logits, problem->labels + row, 1, classes, 0, unseen ? 0 : 1, gradient,
                      unseen ? &fit->unseen : &fit->fitted);
    }
    learner_backward(fit->student, NULL, NULL, NULL);
    double squares = 0;
    for (size_t i = 0; i < fit->state.count; i++) {
        float weight = fit->state.weights[i];
        squares += (double)weight * weight;
        fit->state.gradients[i] += (float)fit->penalty * weight;
    }
    return fit->fitted.loss + fit->penalty * squares / 2;
}

static bool solve(regression *fit, int held_out, double penalty, cnn_error *error)
{
    fit->held_out = held_out;
    fit->penalty = penalty;
    return minimise(&(objective){fit->state.count, fit->state.weights, fit->state.gradients,
                                 penalised_loss, fit},
                    error);
}

static bool report(const regression *fit, int done, cnn_error *error)
{
    return observer_progress(fit->site->watcher, "fitting the last layer", (uint64_t)done,
                             PENALTY_STEPS + 1, "fits", error);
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
            if (!report(fit, step, error) || !solve(fit, fold, penalty, error))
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
            double weight = weights[i * classes + label] * fit->gain;
            solution->weights[i * classes + label] = (float)weight;
            offset -= weight * fit->means[i];
        }
        solution->bias[label] = (float)offset;
    }
    solution->fitted = fit->fitted;
}

bool head_fit(const head_problem *problem, const workplace *site, head_solution *solution,
              cnn_error *error)
{
    regression fit = {problem, site, (size_t)site->data->label_count};
    bool ok = build_layer(&fit, error) && standardise(&fit, error) && deal_folds(&fit, error) &&
              (solution->penalty > 0 || choose_penalty(&fit, solution, error));
    if (ok && solution->weights) {
        ok = solve(&fit, NO_FOLD, solution->penalty, error);
        if (ok)
            publish(&fit, solution);
    }
    ok = ok && report(&fit, PENALTY_STEPS + 1, error);
    learner_free(fit.student);
    graph_free(fit.layer);
    region_free(&fit.memory);
    return ok;
}
