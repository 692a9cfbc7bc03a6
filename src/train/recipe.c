/* The defaults of training. docs/training.md lists them. */
#include "train/recipe.h"

#include "base/size.h"
#include "train/job.h"

#include <math.h>

enum {
    SMALL_SIDE = 48,    /* pictures up to this size are used as they are */
    TINY_SIDE = 16,     /* the quick nets need this much */
    FALLBACK_SIDE = 64, /* for a net without an input line */
    DEEP_CONVOLUTIONS = 5,
    FEW_IMAGES = 256,
    MANY_IMAGES = 10000,
    FEWEST_GRAY_EPOCHS = 6,
    FEWEST_TO_NORMALISE = 4, /* with fewer pictures, a batch's statistics are mostly noise */
    SHORT_RUN_STEPS = 500,
    LEAST_PROGRESSIVE_SIDE = 96,
    FEWEST_PROGRESSIVE_EPOCHS = 10,
};

#define TERA 1e12
#define HEAVY_FLOPS 2e9
#define PASSES_A_STEP 3 /* forward, and the gradients of the input and of the weights */
#define WORK_FRACTION_OF_DIGITS 0.75 /* they are learnt sooner than other pictures */
#define VALIDATION_FRACTION 0.1

/* The images that are held out to calibrate the probabilities, and to choose tags' thresholds. */
#define CALIBRATION_FRACTION 0.06
#define TAG_CALIBRATION_FRACTION 0.1
enum {
    FEWEST_TO_CALIBRATE = 200, /* training images */
    FEWEST_A_CLASS = 20,
    FEWEST_CALIBRATORS = 30,
    MOST_QUICK_DIGITS_CLASSES = 128, /* it has only 96 features */
};

/* Fine-tuning. */
#define TUNING_VALIDATION_FRACTION 0.15
enum {
    FEWEST_TO_VALIDATE = 100, /* training images */
    FEWEST_HELD_OUT = 20,     /* validation images */
    MOST_HELD_OUT = 1000,
    FULL_RATE_STEPS = 100,
};

/* Nets that train alike. */
typedef enum family {
    FAMILY_LINEAR,     /* no convolution */
    FAMILY_SHALLOW,    /* a few convolutions without batch norm */
    FAMILY_DEEP,       /* many without batch norm, which only a low rate keeps stable */
    FAMILY_NORM_SMALL, /* batch norm, on small pictures */
    FAMILY_NORM,
    /* Batch norm and a global max-pool, as the quick nets have. */
    FAMILY_QUICK_DIGITS,
    FAMILY_QUICK_SMALL,
    FAMILY_QUICK_PHOTOS,
    FAMILY_COUNT
} family;

static const struct family_defaults {
    double work; /* the FLOPs to spend, as far as the limits on epochs allow */
    int fewest_epochs, most_epochs, batch;
    double rate, weight_decay, smoothing, warmup;
    double muon_rate, head_scale, settle;
} FAMILIES[FAMILY_COUNT] = {
    [FAMILY_LINEAR] = {66 * TERA, 5, 10, 64, 3e-3, 0.01, 0, 0.05},
    [FAMILY_SHALLOW] = {66 * TERA, 5, 15, 64, 2e-3, 0.05, 0.1, 0.2},
    [FAMILY_DEEP] = {80 * TERA, 10, 40, 32, 1e-4, 0.01, 0, 0.2},
    [FAMILY_NORM_SMALL] = {16 * TERA, 20, 150, 32, 1e-2, 0.1, 0.1, 0.15},
    [FAMILY_NORM] = {76 * TERA, 20, 300, 32, 3e-3, 0.3, 0.1, 0.15},
    [FAMILY_QUICK_DIGITS] = {7 * TERA, 4, 40, 128, 1e-2, 0.1, 0.1, 0.15, 0.03, 0.5, 0.2},
    [FAMILY_QUICK_SMALL] = {40 * TERA, 12, 100, 64, 1e-2, 0.1, 0.3, 0.15, 0.05, 0.25, 0.08},
    [FAMILY_QUICK_PHOTOS] = {22 * TERA, 20, 200, 32, 3e-3, 0.3, 0.1, 0.15, 0.04, 0.25, 0.08},
};

/* Their epochs follow the first, and their rates are shares of the usual weight. */
static const struct family_defaults TUNING_LAST_STAGE = {7 * TERA, 1, 8, 32, 2e-2, 0, 0.1, 0.2};
static const struct family_defaults TUNING_ALL_LAYERS = {40 * TERA, 1, 8, 16, 3e-3, 0, 0.1, 0.2};

static const struct family_defaults TUNING_TWO_STAGES = {48 * TERA, 1, 8, 16, 7e-3, 0, 0.1, 0.2};

/* Muon's rate in other families, and against Adam's in fine-tuning. */
#define MUON_RATE 0.02
#define MUON_TO_ADAM 20
/* A picture that is this much longer than wide may have its subject outside a central square. */
#define FAR_FROM_SQUARE 1.5

const size_stage RECIPE_SMALLER_SIZES[] = {{0.4, 0.5}, {0.35, 0.75}};

static bool has_small_pictures(const dataset *data)
{
    return data->uniform && MAX(data->height, data->width) <= SMALL_SIDE;
}

const char *recipe_net(const dataset *data, const train_settings *settings)
{
    bool small = has_small_pictures(data), gray = data->digits || (small && data->channels == 1);
    int side = settings->height != UNSET ? MIN(settings->height, settings->width)
               : small                   ? MIN(data->height, data->width)
                                         : FALLBACK_SIDE;
    if (settings->recipe == RECIPE_TUTORIAL || side < TINY_SIDE)
        return gray ? "mnist" : small ? "resnet8" : "vgg-mini";
    if (gray && (data->digits || data->symbols) && data->label_count <= MOST_QUICK_DIGITS_CLASSES)
        return "quick-digits";
    return small || gray ? "quick-small" : "quick-photos";
}

static void choose(int *setting, int value)
{
    if (*setting == UNSET)
        *setting = value;
}

static void choose_real(double *setting, double value)
{
    if (*setting == UNSET)
        *setting = value;
}

static family family_of(const net *design, const train_settings *settings, const dataset *data)
{
    int convolutions = 0;
    bool normalised = false, takes_maximum = false;
    for (int i = 0; i < design->layer_count; i++) {
        convolutions += design->layers[i].kind == LAYER_CONV;
        normalised |= design->layers[i].batch_norm;
        takes_maximum |= design->layers[i].maximum;
    }
    bool small = MAX(settings->height, settings->width) <= SMALL_SIDE;
    if (convolutions == 0)
        return FAMILY_LINEAR;
    if (!normalised)
        return convolutions >= DEEP_CONVOLUTIONS ? FAMILY_DEEP : FAMILY_SHALLOW;
    if (!takes_maximum)
        return small ? FAMILY_NORM_SMALL : FAMILY_NORM;
    if (!small)
        return FAMILY_QUICK_PHOTOS;
    return settings->digits || (data->symbols && data->channels == 1) ? FAMILY_QUICK_DIGITS
                                                                      : FAMILY_QUICK_SMALL;
}

static bool is_quick(family kind)
{
    return FAMILIES[kind].muon_rate > 0;
}

static double training_count(const train_settings *settings, const dataset *data)
{
    double count = data->counts[SPLIT_TRAIN];
    return settings->limit > 0 ? MIN(count, settings->limit) : count;
}

/* The fraction of the training images to hold out for calibration; 0 if too few would be left. */
static double calibration_fraction(const train_settings *settings, const dataset *data)
{
    double count = training_count(settings, data);
    if (count < FEWEST_TO_CALIBRATE ||
        (!data->tag_marks && count < (double)FEWEST_A_CLASS * data->label_count))
        return 0;
    double fraction = data->tag_marks ? TAG_CALIBRATION_FRACTION : CALIBRATION_FRACTION;
    return MIN(MAX(fraction * count, FEWEST_CALIBRATORS), MOST_HELD_OUT) / count;
}

int recipe_fill_input(train_settings *settings, const dataset *data, const net *design)
{
    /* A user's own input line is followed; a built-in net adapts to the data. */
    bool own = !design->summary && design->height;
    bool as_stored = !own && has_small_pictures(data);
    int height = design->height ? design->height : FALLBACK_SIDE;
    int width = design->width ? design->width : FALLBACK_SIDE;
    choose(&settings->height, as_stored ? data->height : height);
    choose(&settings->width, as_stored ? data->width : width);
    choose(&settings->resize, RESIZE_STRETCH);
    choose(&settings->digits, data->digits);
    choose(&settings->freeze, FREEZE_NONE);
    choose(&settings->limit, 0);
    choose(&settings->patience, 0);
    bool calibrates = data->tag_marks || (is_quick(family_of(design, settings, data)) &&
                                          settings->recipe != RECIPE_TUTORIAL);
    choose_real(&settings->validation, settings->patience ? VALIDATION_FRACTION
                                       : calibrates       ? calibration_fraction(settings, data)
                                                          : 0);
    if (own && design->channels)
        return design->channels;
    return settings->digits ? 1 : data->channels;
}

static void fill_tutorial(train_settings *settings)
{
    choose(&settings->method, METHOD_ADAM);
    choose(&settings->batch, 30);
    choose_real(&settings->rate, 1e-4);
    choose(&settings->schedule, SCHEDULE_CONSTANT);
    choose_real(&settings->smoothing, 0);
    choose(&settings->initialiser, INITIALISE_TUTORIAL);
    choose(&settings->augment, AUGMENT_NONE);
    choose(&settings->balance, BALANCE_NO);
    if (settings->augment != AUGMENT_TUTORIAL)
        choose(&settings->standardise, STANDARDISE_NONE);
}

static void fill_length(train_settings *settings, const struct family_defaults *usual,
                        const dataset *data, double flops)
{
    uint32_t count = data->counts[SPLIT_TRAIN];
    /* Small gray pictures get little augmentation, and are learnt sooner. */
    bool is_plain = usual == &FAMILIES[FAMILY_QUICK_SMALL] && data->channels == 1;
    double work = usual->work * (data->digits || is_plain ? WORK_FRACTION_OF_DIGITS : 1);
    int batch = count < FEW_IMAGES ? MIN(usual->batch, 16) : usual->batch;
    /* The quick nets' batches are large for a small set. */
    if (usual->muon_rate > 0 && count < MANY_IMAGES)
        batch = MIN(batch, 32);
    choose(&settings->batch, flops > HEAVY_FLOPS ? 8 : batch);
    /* A small set needs more epochs for the same number of steps. */
    double steps = (double)divide_up(count, (size_t)settings->batch);
    double most = MAX(usual->most_epochs, MIN(ceil(SHORT_RUN_STEPS / steps), 100));
    double area = 1;
    for (size_t i = 0; settings->progressive && i < COUNT_OF(RECIPE_SMALLER_SIZES); i++)
        area -= RECIPE_SMALLER_SIZES[i].epochs * (1 - pow(RECIPE_SMALLER_SIZES[i].side, 2));
    double affordable = round(work / (PASSES_A_STEP * flops * area * count));
    choose(&settings->epochs,
           (int)MAX(MIN(affordable, most), is_plain ? FEWEST_GRAY_EPOCHS : usual->fewest_epochs));
}

static void fill_optimiser(train_settings *settings, const struct family_defaults *usual,
                           const dataset *data)
{
    /* A rate or a decay that comes without an optimiser is meant for AdamW. */
    if (usual->muon_rate > 0 && settings->rate == UNSET && settings->weight_decay == UNSET)
        choose(&settings->method, METHOD_MUON);
    choose(&settings->method, METHOD_ADAMW);
    if (settings->method == METHOD_MUON) {
        choose_real(&settings->rate, usual->muon_rate > 0 ? usual->muon_rate : MUON_RATE);
        choose_real(&settings->weight_decay, 0);
        choose_real(&settings->warmup, 0);
        choose(&settings->initialiser, INITIALISE_IDENTITY);
    }
    choose_real(&settings->head_scale, usual->head_scale > 0 ? usual->head_scale : 1);
    choose(&settings->balance, BALANCE_AUTO);
    if (data->tag_marks)
        choose_real(&settings->smoothing, 0);
    if (settings->method == METHOD_SGD) {
        choose_real(&settings->rate, MIN(usual->rate * 20, 0.1));
        choose_real(&settings->weight_decay, 5e-3);
    }
    choose_real(&settings->rate, usual->rate);
    choose_real(&settings->weight_decay, settings->method == METHOD_ADAM ? 0 : usual->weight_decay);
    choose_real(&settings->momentum, 0.9);
    choose(&settings->schedule, SCHEDULE_ONE_CYCLE);
    choose_real(&settings->warmup, settings->schedule == SCHEDULE_CONSTANT ? 0 : usual->warmup);
    choose_real(&settings->smoothing, usual->smoothing);
    choose_real(&settings->average, 0);
    choose(&settings->initialiser, INITIALISE_HE);
}

static void augment_as_tutorials(train_settings *settings, const dataset *data)
{
    choose(&settings->shift, MIN(settings->height, settings->width) / 8);
    choose(&settings->flip, !data->symbols && !data->sided);
    choose_real(&settings->brightness, 0.25);
    choose_real(&settings->contrast, 0.8);
    choose(&settings->standardise, STANDARDISE_IMAGE);
}

static void augment_quick(train_settings *settings, family kind, int channels)
{
    bool small = kind == FAMILY_QUICK_SMALL;
    double strength = MIN(settings->epochs / (small ? 30.0 : 60.0), 1);
    /* Small gray pictures, such as those of Fashion-MNIST, are mostly centred and upright. */
    double geometry = small && channels == 1 ? strength / 3 : strength;
    double light = small ? strength / 2 : strength;
    choose(&settings->shift, small);
    choose_real(&settings->zoom, (small ? 0.2 : 0.25) * geometry);
    choose_real(&settings->aspect, small ? 0 : 0.2 * geometry);
    choose_real(&settings->rotation, 15 * geometry);
    choose_real(&settings->brightness, 0.15 * light);
    choose_real(&settings->contrast, 0.3 * light);
    choose_real(&settings->saturation, 0.4 * light);
    choose_real(&settings->settle, FAMILIES[kind].settle);
}

/* Augmentation keeps a net from learning its pictures by heart. A short run has no time to, and
 * would only be slowed. */
static void augment_to_suit(train_settings *settings, const dataset *data, family kind)
{
    uint32_t count = data->counts[SPLIT_TRAIN];
    double steps = (double)settings->epochs * (double)divide_up(count, (size_t)settings->batch);
    if (kind == FAMILY_LINEAR || steps < SHORT_RUN_STEPS ||
        (kind == FAMILY_DEEP && count < FEW_IMAGES))
        return;
    int side = MIN(settings->height, settings->width);
    bool small = side <= SMALL_SIDE;
    /* Large colour pictures are photos, whatever their classes are called. */
    if (settings->digits || (data->symbols && (small || data->channels == 1))) {
        choose(&settings->shift, MAX(side / (settings->epochs > 1 ? 14 : 28), 1));
        choose_real(&settings->settle, FAMILIES[kind].settle);
        if (settings->epochs > 3) {
            choose_real(&settings->rotation, 10);
            choose_real(&settings->scale, 0.1);
        }
        return;
    }
    /* Small gray pictures may well be letters that nothing marks as such. */
    bool flips = !data->symbols && !data->sided && (!small || data->channels == 3);
    choose(&settings->flip, !flips ? FLIP_NO : is_quick(kind) ? FLIP_ALTERNATE : FLIP_YES);
    if (is_quick(kind)) {
        augment_quick(settings, kind, data->channels);
        return;
    }
    if (small) {
        choose(&settings->shift, MAX(side / (data->channels == 3 ? 10 : 28), 1));
        return;
    }
    double strength = MIN(settings->epochs / 100.0, 1);
    choose_real(&settings->zoom, 0.1 + 0.3 * strength);
    choose_real(&settings->aspect, 0.2 * strength);
    choose_real(&settings->rotation, 15 * strength);
    choose_real(&settings->brightness, 0.15 * strength);
    choose_real(&settings->contrast, 0.3 * strength);
    choose_real(&settings->saturation, 0.4 * strength);
    /* Whole photos look smaller than crops, so the net has to meet them before the end. */
    choose_real(&settings->settle, 0.03);
}

static void fill_augmentation(train_settings *settings, const dataset *data, family kind)
{
    choose(&settings->augment, AUGMENT_AUTO);
    if (settings->augment == AUGMENT_TUTORIAL)
        augment_as_tutorials(settings, data);
    else if (settings->augment == AUGMENT_AUTO)
        augment_to_suit(settings, data, kind);

    choose(&settings->shift, 0);
    choose(&settings->flip, false);
    double *amounts[] = {&settings->zoom,       &settings->scale,      &settings->aspect,
                         &settings->rotation,   &settings->brightness, &settings->contrast,
                         &settings->saturation, &settings->cutout,     &settings->settle};
    for (size_t i = 0; i < COUNT_OF(amounts); i++)
        choose_real(amounts[i], 0);
}

void recipe_fill(train_settings *settings, const dataset *data, const net *design, double flops)
{
    family kind = family_of(design, settings, data);
    choose(&settings->recipe, RECIPE_DEFAULT);
    if (settings->recipe == RECIPE_TUTORIAL)
        fill_tutorial(settings);
    choose(&settings->progressive,
           kind == FAMILY_QUICK_PHOTOS && settings->recipe == RECIPE_DEFAULT &&
               MIN(settings->height, settings->width) >= LEAST_PROGRESSIVE_SIDE &&
               (settings->epochs == UNSET || settings->epochs >= FEWEST_PROGRESSIVE_EPOCHS));
    fill_length(settings, &FAMILIES[kind], data, flops);
    fill_optimiser(settings, &FAMILIES[kind], data);
    fill_augmentation(settings, data, kind);
    bool plain =
        kind == FAMILY_DEEP || ((kind < FAMILY_DEEP || is_quick(kind)) && data->channels == 3);
    choose(&settings->standardise, plain ? STANDARDISE_DATASET : STANDARDISE_NONE);
}

void recipe_fill_transfer_input(train_settings *settings, const dataset *data,
                                const preprocessing *source)
{
    choose(&settings->height, source->height);
    choose(&settings->width, source->width);
    if (source->resize == RESIZE_CROP &&
        MAX(data->height, data->width) >= FAR_FROM_SQUARE * MIN(data->height, data->width))
        choose(&settings->resize, RESIZE_STRETCH);
    choose(&settings->resize, (int)source->resize);
    choose(&settings->digits, source->digit || (data->digits && source->channels == 1));
    choose(&settings->standardise, STANDARDISE_NONE);
    choose(&settings->freeze, FREEZE_AUTO);
    choose(&settings->progressive, false);
}

void recipe_fill_transfer_split(train_settings *settings, const dataset *data)
{
    choose(&settings->limit, 0);
    choose(&settings->patience, 0);
    double count = training_count(settings, data);
    if (settings->freeze == FREEZE_ALL ||
        (settings->freeze == FREEZE_AUTO && count < FEWEST_TO_VALIDATE))
        choose(&settings->epochs, 1);
    double held_out = MIN(MAX(TUNING_VALIDATION_FRACTION * count, MIN(FEWEST_HELD_OUT, count / 4)),
                          MOST_HELD_OUT);
    if (settings->freeze == FREEZE_AUTO && settings->epochs != 1)
        choose_real(&settings->validation, held_out / count);
    /* The last layer's penalty has been cross-validated, which leaves it well calibrated. */
    bool calibrates = data->tag_marks || (settings->epochs != 1 && settings->freeze != FREEZE_ALL);
    choose_real(&settings->validation, settings->patience ? VALIDATION_FRACTION
                                       : calibrates       ? calibration_fraction(settings, data)
                                                          : 0);
}

/* Adam moves every weight by about its rate, so that is a fraction of the weights' size. A short
 * run has no time to recover from its first steps. */
static double transfer_rate(double steps, double fraction, double weight)
{
    double rate = fraction * weight * MIN(steps / FULL_RATE_STEPS, 1);
    /* To two digits, as a person would choose it. */
    double unit = pow(10, floor(log10(rate)) - 1);
    return round(rate / unit) * unit;
}

void recipe_fill_transfer(train_settings *settings, const dataset *data, const boundary *place,
                          double weight)
{
    bool whole = settings->freeze == FREEZE_NONE;
    struct family_defaults usual = whole                ? TUNING_ALL_LAYERS
                                   : place->is_bypassed ? TUNING_TWO_STAGES
                                                        : TUNING_LAST_STAGE;
    double flops =
        place->trained_flops + (place->is_bypassed ? place->frozen_flops / PASSES_A_STEP : 0);
    uint32_t count = data->counts[SPLIT_TRAIN];
    double affordable = round(usual.work / (PASSES_A_STEP * flops * count));
    choose(&settings->recipe, RECIPE_DEFAULT);
    if (settings->recipe == RECIPE_TUTORIAL)
        fill_tutorial(settings);
    int later_epochs = (int)MAX(MIN(affordable, usual.most_epochs), usual.fewest_epochs);
    choose(&settings->epochs, 1 + later_epochs);
    /* A run of one epoch may be resumed with more. */
    if (settings->epochs > 1)
        later_epochs = settings->epochs - 1;
    choose(&settings->batch, count < FEW_IMAGES ? MIN(usual.batch, 16) : usual.batch);
    double steps = later_epochs * (double)divide_up(count, (size_t)settings->batch);
    usual.rate = transfer_rate(steps, usual.rate, weight);
    if (settings->method == METHOD_MUON)
        choose_real(&settings->rate, MUON_TO_ADAM * usual.rate);
    fill_optimiser(settings, &usual, data);
    /* Features can be stored only if the pictures stay the same, and never where the last layer
     * bypasses the trained ones. */
    if (place->is_bypassed && settings->augment <= AUGMENT_AUTO && settings->epochs > 1) {
        choose(&settings->flip, !data->symbols && !data->sided && !settings->digits);
        choose_real(&settings->zoom, 0.1);
        choose_real(&settings->rotation, 5);
        choose_real(&settings->settle, 0.1);
    }
    choose(&settings->augment, whole ? AUGMENT_AUTO : AUGMENT_NONE);
    fill_augmentation(settings, data, FAMILY_NORM);
}

int recipe_values_a_channel(const graph *model)
{
    if (graph_property(model, PROPERTY_FROM))
        return 0;
    size_t fewest = 0;
    FOR_EACH (const node, item, model->nodes, model->node_count) {
        if (item->op != OP_BATCH_NORM)
            continue;
        const shape *input = &model->tensors[item->inputs[0]].shape;
        size_t values = 1;
        for (int axis = 1; axis < input->rank - 1; axis++)
            values *= (size_t)MAX(input->dims[axis], 1);
        fewest = fewest ? MIN(fewest, values) : values;
    }
    return (int)fewest;
}

int recipe_least_batch(const graph *model)
{
    return recipe_values_a_channel(model) ? FEWEST_TO_NORMALISE : 1;
}
