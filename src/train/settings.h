/* Everything that a user can choose about how a net is trained. Each setting has the meaning of the
 * flag of its name (docs/training.md). */
#ifndef TRAIN_SETTINGS_H
#define TRAIN_SETTINGS_H

#include "base/buffer.h"
#include "base/bytes.h"
#include "base/progress.h"

/* The numbers of these choices are stored in checkpoints: append only. */
#define RECIPE_WORDS "default|tutorial"
enum {
    RECIPE_DEFAULT,
    RECIPE_TUTORIAL
};

#define METHOD_WORDS "adam|adamw|sgd"
enum {
    METHOD_ADAM,
    METHOD_ADAMW,
    METHOD_SGD
};

#define SCHEDULE_WORDS "constant|cosine|one-cycle"
typedef enum schedule_kind {
    SCHEDULE_CONSTANT,
    SCHEDULE_COSINE,
    SCHEDULE_ONE_CYCLE
} schedule_kind;

#define AUGMENT_WORDS "auto|none|tutorial"
enum {
    AUGMENT_AUTO,
    AUGMENT_NONE,
    AUGMENT_TUTORIAL
};

#define FREEZE_WORDS "none|early|all|auto"
typedef enum freeze_kind {
    FREEZE_NONE,
    FREEZE_EARLY, /* all but the last stage */
    FREEZE_ALL,   /* all but the last layer */
    FREEZE_AUTO,  /* as FREEZE_EARLY if that does better on the validation part, else FREEZE_ALL */
} freeze_kind;

#define INITIALISER_WORDS "he|tutorial"
#define STANDARDISATION_WORDS "none|image|dataset"
#define RESIZE_WORDS "stretch|crop|pad"
#define NO_YES_WORDS "no|yes"

/* Leaves a setting to the recipe, or to the checkpoint that is resumed. */
#define UNSET (-1)

/* X(type, field, flag, words, low, high, fixed): a fixed setting cannot change during a run. */
#define TRAIN_SETTINGS(X)                                                                          \
    X(int, recipe, "--recipe", RECIPE_WORDS, 0, RECIPE_TUTORIAL, true)                             \
    X(int, epochs, "--epochs", NULL, 0, 1e6, false)                                                \
    X(int, batch, "--batch", NULL, 1, 1 << 20, false)                                              \
    X(int, limit, "--limit", NULL, 0, INT32_MAX, false)                                            \
    X(int, height, "--size (height)", NULL, 1, 1 << 14, true)                                      \
    X(int, width, "--size (width)", NULL, 1, 1 << 14, true)                                        \
    X(int, resize, "--resize", RESIZE_WORDS, 0, 2, true)                                           \
    X(int, digits, "--digits", NO_YES_WORDS, 0, 1, true)                                           \
    X(int, standardise, "--standardise", STANDARDISATION_WORDS, 0, 2, true)                        \
    X(int, initialiser, "--init", INITIALISER_WORDS, 0, 1, true)                                   \
    X(int, method, "--optimizer", METHOD_WORDS, 0, METHOD_SGD, true)                               \
    X(double, rate, "--lr", NULL, 0, 3e38, false)                                                  \
    X(double, momentum, "--momentum", NULL, 0, 0.9999, false)                                      \
    X(double, weight_decay, "--weight-decay", NULL, 0, 100, false)                                 \
    X(int, schedule, "--schedule", SCHEDULE_WORDS, 0, SCHEDULE_ONE_CYCLE, false)                   \
    X(double, warmup, "--warmup", NULL, 0, 1, false)                                               \
    X(double, smoothing, "--label-smoothing", NULL, 0, 0.9, false)                                 \
    X(double, average, "--average", NULL, 0, 0.999999, false)                                      \
    X(int, patience, "--patience", NULL, 0, 1e6, false)                                            \
    X(double, validation, "--validation", NULL, 0, 0.9, true)                                      \
    X(int, augment, "--augment", AUGMENT_WORDS, 0, AUGMENT_TUTORIAL, true)                         \
    X(int, shift, "--shift", NULL, 0, 1 << 14, false)                                              \
    X(int, flip, "--flip", NO_YES_WORDS, 0, 1, false)                                              \
    X(double, zoom, "--zoom", NULL, 0, 0.9, false)                                                 \
    X(double, scale, "--scale", NULL, 0, 0.9, false)                                               \
    X(double, aspect, "--aspect", NULL, 0, 0.9, false)                                             \
    X(double, rotation, "--rotate", NULL, 0, 180, false)                                           \
    X(double, brightness, "--brightness", NULL, 0, 1, false)                                       \
    X(double, contrast, "--contrast", NULL, 0, 1, false)                                           \
    X(double, saturation, "--saturation", NULL, 0, 1, false)                                       \
    X(double, cutout, "--cutout", NULL, 0, 1, false)                                               \
    X(double, settle, "--settle", NULL, 0, 1, false)                                               \
    X(int, freeze, "--freeze", FREEZE_WORDS, 0, FREEZE_AUTO, true)

#define SETTING_FIELD(type, field, ...) type field;
#define SETTING_UNSET(type, field, ...) .field = UNSET,

/* Start from SETTINGS_UNSET. `resize` is a resize_mode, `standardise` a standardisation and
 * `initialiser` an initialiser. */
typedef struct train_settings {
    TRAIN_SETTINGS(SETTING_FIELD)
    uint64_t seed;
    bool has_seed;
} train_settings;

// clang-format off
#define SETTINGS_UNSET {TRAIN_SETTINGS(SETTING_UNSET)}
// clang-format on

/* Refuses values that are out of range; UNSET passes unless `complete` is asked for. */
bool settings_check(const train_settings *settings, bool complete, cnn_error *error);

/* Gives each setting that is UNSET the value that it has in `fallback`. */
void settings_fill(train_settings *settings, const train_settings *fallback);

/* Whether any amount of augmentation is above zero. */
bool settings_augment(const train_settings *settings);

/* Fails, naming the flag, unless all are as in `leader`. */
bool settings_match(const train_settings *settings, const train_settings *leader, cnn_error *error);

/* Warns of each setting that is set and differs from `before`, and fails if it is a fixed one. */
bool settings_compare(const train_settings *settings, const train_settings *before,
                      const observer *watcher, cnn_error *error);

/* Stored by name, so that a later release can add settings. Unknown names are passed over. */
void settings_write(const train_settings *settings, buffer *out);
void settings_read(cursor *in, train_settings *settings);

/* The flag and value of setting `index` as a user would type them. False past the last. */
typedef struct setting_text {
    const char *flag;
    char value[32];
} setting_text;
bool settings_show(const train_settings *settings, size_t index, setting_text *shown);

#endif
