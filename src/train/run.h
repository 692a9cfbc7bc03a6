/* The state of one call of train(), which train.c runs with the help of run.c, run_files.c
 * and transfer/transfer.c. */
#ifndef TRAIN_RUN_H
#define TRAIN_RUN_H

#include "formats/events/events.h"
#include "graph/net.h"
#include "train/checkpoint.h"
#include "train/evaluate.h"

typedef struct run run;

/* Epochs that are trained in one way. A run from scratch has one phase for each size of its images,
 * and fine-tuning has two. Any of its functions may be NULL. */
typedef struct phase {
    int end; /* the number of epochs that are done when it is over */
    /* Called once before the first epoch that this call of train() runs, if that is in the phase.
     */
    bool (*prepare)(run *state, cnn_error *error);
    /* Trains for an epoch. NULL takes the optimiser's steps, and only those can be resumed. */
    bool (*fit)(run *state, epoch_result *result, cnn_error *error);
    bool (*after_evaluation)(run *state, epoch_result *result, cnn_error *error);
    /* Whether an epoch replaces the best so far. NULL asks for a lower validation loss. */
    bool (*improves)(const run *state, score validation);
    /* Tells the observer what came of the run, if this is its last phase. */
    void (*conclude)(const run *state);
    const feature_set *features; /* what its frozen layers give, or NULL */
    bool is_optional;            /* its epochs are kept only if they improve on the phase before */
    int height, width;           /* of the images, if they are smaller than the model's; else 0 */
} phase;

enum {
    MOST_PHASES = 3
};

struct run {
    const train_job *job;
    region memory;
    /* NULL without job->out, and on a rank that does not lead. */
    const char *checkpoint_path, *report_path, *frozen_path;
    const char *old_model_path; /* where the model that is now at job->out will be kept, or NULL */
    dataset *data;
    train_env env; /* its pool is the run's own */
    net *design;   /* NULL if a checkpoint or another model supplies the net */
    graph *model;
    run_record record;
    trainer trainer;
    phase phases[MOST_PHASES];
    int phase_count;
    float *best; /* the weights of record.best_epoch; NULL unless an earlier epoch may be kept */
    event_log *log;
    /* What the process held once the data was loaded, and the most that the run adds to that. */
    uint64_t memory_held, memory_needed;

    /* Fine-tuning: what the last layer reads, and what the first trained one does. */
    feature_set head_inputs, stage_inputs;
    double feature_seconds, head_penalty;
    size_t unused_features; /* the first so many, which the last layer does better without */

    evaluation test;
    bool test_is_current; /* `test` is of the weights that the model would be saved with */
    double images_done, images_due; /* by this call */
};

/* Names the files that go with the model, and makes sure that they may and can be written. */
bool run_check_files(run *state, cnn_error *error);
void run_announce_replacements(const run *state);
/* Writes the model to job->out, and keeps the one that was there. */
bool run_write_model(const run *state, cnn_error *error);
/* Left in place, an earlier run's checkpoint would be taken for this run's by --resume. */
bool run_set_checkpoint_aside(run *state, cnn_error *error);

bool run_open_data(run *state, cnn_error *error);
/* Applies --limit and --validation. */
bool run_select_data(run *state, cnn_error *error);
/* Gives the model the data's labels, and the settings' ways of preparing a picture. */
bool run_label_model(run *state, cnn_error *error);
/* This rank's shard of what its machine has free. */
uint64_t run_available_memory(const run *state);
/* Decodes the pictures for the model, if there is the memory to train it. */
bool run_load_data(run *state, bool afresh, cnn_error *error);

/* Gives all ranks the leader's checkpoint, and takes the model and settings from it. Leaves
 * state->model NULL if there is nothing to resume. */
bool run_read_checkpoint(run *state, run_position *position, cnn_error *error);
/* Loads the data for a resumed run, and says what has changed. */
bool run_carry_on(run *state, const run_position *position, cnn_error *error);
/* Gives the trainer what else the checkpoint holds. */
bool run_restore(run *state, const run_position *position, cnn_error *error);

#endif
