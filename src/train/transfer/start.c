/* Sets a fine-tuning run up. */
#include "base/units.h"
#include "train/recipe.h"
#include "train/transfer/body.h"
#include "train/transfer/pretrained.h"
#include "train/transfer/range.h"
#include "train/transfer/transfer.h"

#include <math.h>
#include <stdlib.h>

/* Beyond this, the frozen layers run again in each epoch. */
#define MOST_STORED_BYTES ((uint64_t)2 << 30)

bool is_fine_tuning(const run *state)
{
    return graph_property(state->model, PROPERTY_FROM) != NULL;
}

bool is_on_approval(const run *state)
{
    return state->record.settings.freeze == FREEZE_AUTO && state->data->counts[PART_VALIDATION] > 0;
}

static bool check_flags(const run *state, const graph *source, cnn_error *error)
{
    const train_settings *settings = &state->record.settings;
    const char *own_net = graph_property(source, PROPERTY_NET), *flag = NULL;
    if (settings->epochs == 0)
        return FAIL(error, CNN_ERROR_ARGUMENT,
                    "--from needs at least one epoch, in which its new last layer is fitted");
    if (state->design && (!own_net || strcmp(own_net, state->design->name) != 0))
        flag = "--net";
    else if (settings->standardise > STANDARDISE_NONE)
        flag = "--standardise";
    else if (settings->initialiser != UNSET)
        flag = "--init";
    else if (state->job->range && source->preprocessing.known)
        flag = "--mean or --std";
    return !flag || FAIL(error, CNN_ERROR_ARGUMENT,
                         "%s does not go with --from, whose model brings its own layers, weights "
                         "and preprocessing",
                         flag);
}

static bool build_model(run *state, const graph *body, const pixel_range *range, cnn_error *error)
{
    graph_free(state->model);
    state->model = body_complete(body, range, state->data->label_count, error);
    const char *title =
        state->model ? pretrained_title(state->job->from, &state->memory, error) : NULL;
    return title && run_label_model(state, error) &&
           graph_set_property(state->model, PROPERTY_FROM, title, error);
}

/* The geometric mean, over the layers from `first` on, of their weights' root mean square. */
static double typical_weight(const graph *model, int first)
{
    double logarithms = 0;
    int layers = 0;
    for (const node *item = model->nodes + first; item < model->nodes + model->node_count; item++) {
        const tensor *weights = &model->tensors[item->inputs[item->input_count > 1]];
        if ((item->op != OP_CONV && item->op != OP_DENSE) || !weights->data ||
            weights->type != DTYPE_F32)
            continue;
        const float *values = weights->data;
        size_t count = shape_elements(&weights->shape);
        double squares = 0;
        for (size_t i = 0; i < count; i++)
            squares += (double)values[i] * values[i];
        if (squares > 0 && isfinite(squares)) {
            logarithms += log(squares / (double)count) / 2;
            layers++;
        }
    }
    return exp(logarithms / MAX(layers, 1));
}

/* Left to itself, the run makes do with the last layer where an op has no gradient. */
static bool check_gradients(run *state, cnn_error *error)
{
    train_settings *settings = &state->record.settings;
    uint64_t unused;
    if (trainer_memory(state->model, settings, 1, &state->site, &unused, error))
        return true;
    if (error->status != CNN_ERROR_UNSUPPORTED)
        return false;
    if (settings->freeze != FREEZE_AUTO) {
        error_append(error, "; --freeze all trains the last layer alone");
        return FAIL_IN(error, "%s", state->job->from);
    }
    observer_notice(state->job->watcher, NOTICE_INFO, "only the last layer will be trained: %s",
                    error->message);
    settings->freeze = FREEZE_ALL;
    return true;
}

static bool choose_recipe(run *state, cnn_error *error)
{
    train_settings *settings = &state->record.settings;
    boundary place;
    recipe_fill_transfer_split(settings, state->data);
    if (!run_narrow_data(state, error) ||
        !boundary_find(state->model, (freeze_kind)settings->freeze, &place, error))
        return false;
    recipe_fill_transfer(settings, state->data, place.trained_flops,
                         typical_weight(state->model, place.node));
    return true;
}

static void announce(const run *state, shape features)
{
    static const char *const parts[] = {
        [FREEZE_NONE] = "all layers",
        [FREEZE_EARLY] = "the last stage",
        [FREEZE_ALL] = "that layer",
        [FREEZE_AUTO] = "the last stage",
    };
    const train_settings *settings = &state->record.settings;
    const preprocessing *steps = &state->model->preprocessing;
    features.dims[0] = 1;
    observer_notice(state->job->watcher, NOTICE_INFO,
                    "from %s: %dx%dx%d input; epoch 1 fits a new last layer to its %s features",
                    graph_property(state->model, PROPERTY_FROM), steps->height, steps->width,
                    steps->channels, format_count(shape_elements(&features)).text);
    if (settings->epochs > 1)
        observer_notice(
            state->job->watcher, NOTICE_INFO,
            "then %d epoch%s of %s at batch %u, learning rate %g%s", settings->epochs - 1,
            settings->epochs == 2 ? "" : "s", parts[settings->freeze],
            MIN((uint32_t)settings->batch, state->data->counts[PART_TRAIN]), settings->rate,
            is_on_approval(state) ? ", kept if it helps on the validation images" : "");
}

static bool start_from(run *state, graph *body, cnn_error *error)
{
    const train_job *job = state->job;
    train_settings *settings = &state->record.settings;
    if (!check_flags(state, body, error))
        return false;
    if (!body_extract(body, error))
        return FAIL_IN(error, "%s", job->from);
    const preprocessing *steps = &body->preprocessing;
    recipe_fill_transfer_input(settings, state->data, steps);
    if (!body_resize(body, settings->height, settings->width, error))
        return FAIL_IN(error, "%s", job->from);

    pixel_range range = {.deviation = {UINT8_MAX, UINT8_MAX, UINT8_MAX}};
    if (job->range) {
        range = *job->range;
    } else if (steps->known) {
        memcpy(range.mean, steps->mean, sizeof range.mean);
        memcpy(range.deviation, steps->deviation, sizeof range.deviation);
    }
    /* Loading tells the final number of classes, and trying ranges needs the pictures. */
    if (!build_model(state, body, &range, error) || !check_gradients(state, error) ||
        !choose_recipe(state, error) || !run_load_data(state, true, error) ||
        (!job->range && !steps->known && !range_choose(body, &state->site, &range, error)) ||
        !build_model(state, body, &range, error))
        return false;
    announce(state, body->tensors[body->outputs[0]].shape);
    return true;
}

bool transfer_start(run *state, cnn_error *error)
{
    graph *body = pretrained_load(state->job->from, state->job->watcher, error);
    uint64_t hash = body ? pretrained_hash(body) : 0;
    bool ok = body && start_from(state, body, error) &&
              run_set_number(state, PROPERTY_FROM_HASH, hash, error);
    graph_free(body);
    return ok;
}

bool transfer_reserve(run *state, cnn_error *error)
{
    const train_settings *settings = &state->record.settings;
    boundary head, frozen;
    if (settings->freeze == FREEZE_AUTO && settings->epochs > 1 && !is_on_approval(state))
        observer_notice(state->job->watcher, NOTICE_WARNING,
                        "no images are held out for validation, so the last stage's training is "
                        "kept whether or not it helps");
    if (!boundary_find(state->model, FREEZE_ALL, &head, error) ||
        !boundary_find(state->model, (freeze_kind)settings->freeze, &frozen, error))
        return false;
    /* Fitting the last layer takes a second copy. */
    state->memory_needed += 2 * features_bytes(&head, state->data);
    uint64_t available = run_available_memory(state);
    if (state->memory_needed > available)
        return FAIL(error, CNN_ERROR_MEMORY,
                    "the features of all images need %s of memory, and %s is available; --limit "
                    "trains on fewer",
                    format_bytes(state->memory_needed).text, format_bytes(available).text);
    if (!features_allocate(&state->head_inputs, &head, state->data, error))
        return false;
    if (settings_augment(settings))
        return true;
    if (frozen.node == head.node) {
        state->coach.stored = &state->head_inputs;
        return true;
    }
    /* Ranks would each need every sample's, and divide the frozen layers' work anyway. */
    uint64_t size = features_bytes(&frozen, state->data);
    if (state->site.peers || frozen.frozen_flops == 0 || settings->epochs < 2 ||
        size > MOST_STORED_BYTES || size > (available - state->memory_needed) / 2)
        return true;
    state->memory_needed += size;
    state->coach.stored = &state->stage_inputs;
    return features_allocate(&state->stage_inputs, &frozen, state->data, error);
}
