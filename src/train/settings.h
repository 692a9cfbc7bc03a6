/* Everything that a user can choose about how a net is trained. Each setting has the meaning of the
 * flag of its name (docs/training.md). */
#ifndef TRAIN_SETTINGS_H
#define TRAIN_SETTINGS_H

#include "base/buffer.h"
#include "base/bytes.h"
#include "base/parse.h"

/* The numbers of these choices are stored in checkpoints: append only. */
#define RECIPE_WORDS "default|tutorial"
enum {
    RECIPE_DEFAULT,
    RECIPE_TUTORIAL
};

#define METHOD_WORDS "adam|adamw|sgd|muon"
enum {
    METHOD_ADAM,
    METHOD_ADAMW,
    METHOD_SGD,
    METHOD_MUON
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
    FREEZE_AUTO,  /* as FREEZE_EARLY if that does better on the validation split, else FREEZE_ALL */
} freeze_kind;

#define BALANCE_WORDS "auto|yes|no"
enum {
    BALANCE_AUTO,
    BALANCE_YES,
    BALANCE_NO
};

#define FLIP_WORDS "no|yes|alternate"
enum {
    FLIP_NO,
    FLIP_YES,
    FLIP_ALTERNATE
};

#define INITIALISER_WORDS "he|tutorial|identity"
#define STANDARDISATION_WORDS "none|image|dataset"
#define NO_YES_WORDS "no|yes"

/* Leaves a setting to the recipe, or to the checkpoint that is resumed. */
#define UNSET (-1)

/* Every option of training, in the order of `cnn train --help`. This one table makes the command's
 * flags, the names that cnn_train takes, the struct below and the checkpoint's record.
 *
 * SETTING(type, field, flag, value, low, high, fixed, help) is a number or a choice that a
 * checkpoint stores under the field's name; a fixed one cannot change during a run. `value` is what
 * --help shows after the flag, which for a choice is its words. Without `help` there is no flag.
 * OPTION(kind, field, flag, value, help) says what to read and write; see api/train.c. */
/* clang-format off */
#define TRAIN_OPTIONS(SETTING, OPTION, HEADING) \
    OPTION(TEXT, job.dataset, "--dataset", "NAME|PATH", \
        "mnist, fashion-mnist, cifar10, or a folder or CSV file of your own") \
    OPTION(TEXT, job.data_dir, "--data-dir", "DIR", "where to look first for a named data set") \
    OPTION(TEXT, job.net, "--net", "NAME|FILE", \
        "one that 'cnn nets' lists, or a file (default: quick-digits, quick-small or " \
        "quick-photos, by the data)") \
    OPTION(TEXT, job.out, "--out", "FILE", "the model to write (default model.cnn)") \
    SETTING(int, epochs, "--epochs", "N", 0, 1e6, false, \
        "passes over the training images (default: by their number and the net's cost)") \
    SETTING(int, batch, "--batch", "N", 1, 1 << 20, false, \
        "images a step (default 8 to 128, by the net)") \
    SETTING(double, rate, "--lr", "X", 0, 3e38, false, \
        "the peak learning rate (default: by the net)") \
    OPTION(SIZE, job.settings, "--size", "HxW", \
        "the input's height and width (default: that of small images, or else the net's)") \
    SETTING(int, height, "--size (height)", "N", 1, 1 << 14, true, NULL) \
    SETTING(int, width, "--size (width)", "N", 1, 1 << 14, true, NULL) \
    SETTING(int, limit, "--limit", "N", 0, INT32_MAX, false, \
        "train on the first N training images after shuffling") \
    OPTION(SEED, job.settings, "--seed", "N", \
        "decides the split, the first weights and the order (default 0)") \
    OPTION(SWITCH, job.resume, "--resume", NULL, "carry on from the checkpoint beside --out") \
    SETTING(int, recipe, "--recipe", RECIPE_WORDS, 0, RECIPE_TUTORIAL, true, \
        "where the defaults come from; tutorial is Adam at a constant 1e-4 and batch 30") \
    SETTING(int, balance, "--balance", BALANCE_WORDS, 0, BALANCE_NO, false, \
        "give rare classes the same chance as common ones; auto does so where one has five " \
        "times the images of another (default auto)") \
    HEADING("Tables") \
    OPTION(SWITCH, job.tables.multi_label, "--multi-label", NULL, \
        "a picture has any number of tags: a column of 0 and 1 for each, or a list in a cell") \
    OPTION(TEXT, job.tables.file_column, "--file-column", "NAME", \
        "the column that names the pictures, by its heading or its number from 1") \
    OPTION(TEXT, job.tables.label_column, "--label-column", "NAME[,NAME...]", \
        "the column that holds the class, or a column of 0 and 1 for each class") \
    OPTION(TEXT, job.tables.images, "--images", "DIR", \
        "the folder that holds the table's pictures (default: wherever they are found beside " \
        "it)") \
    OPTION(TEXT, job.tables.encoding, "--encoding", "NAME", \
        "of tables and labels that are not in UTF-8, such as cp932, gbk or cp1251") \
    HEADING("Fine-tuning") \
    OPTION(TEXT, job.from, "--from", "NAME|MODEL", \
        "start from resnet18, resnet18-small, resnet50 or a phone net that 'cnn nets' lists, " \
        "which are downloaded once, or from a float model of yours") \
    SETTING(int, freeze, "--freeze", FREEZE_WORDS, 0, FREEZE_AUTO, true, \
        "which of its layers stay as they are; early is all but the last stage, and auto " \
        "keeps the training of later stages if it helps (default auto)") \
    OPTION(TEXT, mean, "--mean", "X[,G,B]", \
        "that model takes (pixel - mean) / std (default: as it states, or the usual range " \
        "that works best)") \
    OPTION(TEXT, deviation, "--std", "X[,G,B]", "see --mean") \
    HEADING("Optimisation") \
    SETTING(int, method, "--optimizer", METHOD_WORDS, 0, METHOD_MUON, true, \
        "the update rule (default: muon for the quick nets unless --lr is given, else adamw)") \
    SETTING(double, momentum, "--momentum", "X", 0, 0.9999, false, \
        "of SGD, and Adam's beta1 (default 0.9)") \
    SETTING(double, weight_decay, "--weight-decay", "X", 0, 100, false, \
        "each step shrinks the weights by X times the learning rate") \
    SETTING(int, schedule, "--schedule", SCHEDULE_WORDS, 0, SCHEDULE_ONE_CYCLE, false, \
        "how the learning rate falls after the warm-up (default one-cycle)") \
    SETTING(double, warmup, "--warmup", "X", 0, 1, false, \
        "the fraction of the run in which the learning rate rises") \
    SETTING(double, smoothing, "--label-smoothing", "X", 0, 0.9, false, \
        "the fraction of each target that is spread over all classes") \
    SETTING(int, initialiser, "--init", INITIALISER_WORDS, 0, 2, true, \
        "the first weights: scaled by fan-in, a truncated normal of 0.1, or as the first but " \
        "with 3x3 layers that pass their input on (default: identity for muon, else he)") \
    SETTING(double, head_scale, "--head-scale", "X", 0.001, 1000, true, \
        "multiplies the last layer's first weights and learning rate (default: by the net)") \
    SETTING(double, average, "--average", "DECAY", 0, 0.999999, false, \
        "keep a moving average of the weights, such as 0.99 a step, and save that") \
    SETTING(double, validation, "--validation", "X", 0, 0.9, true, \
        "hold this fraction of the training images out, score them too, and calibrate the " \
        "probabilities on them (default: up to 1,000 for the quick nets and for fine-tuning)") \
    SETTING(int, patience, "--patience", "N", 0, 1e6, false, \
        "stop after N epochs without a lower validation loss, and keep the best") \
    HEADING("Images") \
    SETTING(int, resize, "--resize", RESIZE_WORDS, 0, 2, true, \
        "how an image is brought to the input's size (default stretch)") \
    SETTING(int, standardise, "--standardise", STANDARDISATION_WORDS, 0, 2, true, \
        "bring each image, or the whole set, to mean 0 and deviation 1, inside the model") \
    SETTING(int, digits, "--digits", NO_YES_WORDS, 0, 1, true, \
        "clean pictures up to look like MNIST (default: yes for such data)") \
    SETTING(int, augment, "--augment", AUGMENT_WORDS, 0, AUGMENT_TUTORIAL, true, \
        "the defaults of the flags below; tutorial is crop, flip, brightness, contrast and " \
        "--standardise image (default auto)") \
    SETTING(int, shift, "--shift", "N", 0, 1 << 14, false, "move by up to N pixels") \
    SETTING(int, flip, "--flip", FLIP_WORDS, 0, FLIP_ALTERNATE, false, \
        "mirror half the images, at random or in every other epoch; never digits") \
    SETTING(double, zoom, "--zoom", "X", 0, 0.9, false, \
        "crop up to this fraction off each side's length") \
    SETTING(double, scale, "--scale", "X", 0, 0.9, false, \
        "grow or shrink by up to this fraction") \
    SETTING(double, aspect, "--aspect", "X", 0, 0.9, false, \
        "widen or narrow by up to this fraction") \
    SETTING(double, rotation, "--rotate", "DEGREES", 0, 180, false, "turn by up to this much") \
    SETTING(double, brightness, "--brightness", "X", 0, 1, false, \
        "add or take up to this fraction of white") \
    SETTING(double, contrast, "--contrast", "X", 0, 1, false, \
        "change the contrast by up to this fraction") \
    SETTING(double, saturation, "--saturation", "X", 0, 1, false, \
        "change the colour by up to this fraction") \
    SETTING(double, cutout, "--cutout", "X", 0, 1, false, \
        "hide a square with this fraction of the side") \
    SETTING(double, settle, "--settle", "X", 0, 1, false, \
        "only flip in this last fraction of the run") \
    SETTING(int, progressive, "--progressive", NO_YES_WORDS, 0, 1, true, \
        "train the first epochs on smaller images, which is faster (default: yes for " \
        "quick-photos)") \
    HEADING("Other files") \
    OPTION(COUNT, job.checkpoint_every, "--checkpoint-every", "N", \
        "epochs between checkpoints; 0 writes one only on an interrupt (default 1)") \
    OPTION(COUNT, job.export_every, "--export-every", "N", \
        "freeze a .pb beside the model every N epochs, and at the end") \
    OPTION(TEXT, job.logdir, "--logdir", "DIR", "write scalars and the graph for TensorBoard") \
    OPTION(SWITCH, no_report, "--no-report", NULL, "write no HTML report")
/* clang-format on */

#define SKIP_ROW(...)
#define TRAIN_SETTINGS(SETTING) TRAIN_OPTIONS(SETTING, SKIP_ROW, SKIP_ROW)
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

/* Gives the settings that an older checkpoint lacks the values that its run had. */
void settings_upgrade(train_settings *settings);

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
