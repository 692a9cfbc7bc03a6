/* The state of one call of train(): setup.c prepares it, and train.c runs its epochs. */
#ifndef TRAIN_RUN_H
#define TRAIN_RUN_H

#include "formats/events/events.h"
#include "graph/net.h"
#include "train/checkpoint.h"
#include "train/evaluate.h"

typedef struct run {
    const train_job *job;
    region memory;
    const char *checkpoint_path, *report_path, *frozen_path; /* NULL without job->out */
    pool *workers;
    dataset *data;
    net *design; /* NULL if a checkpoint supplies the net */
    graph *model;
    run_record record;
    trainer coach;
    float *best; /* the weights of record.best_epoch; NULL without early stopping */
    event_log *log;
    uint64_t memory_needed;

    evaluation test;
    bool test_is_current; /* `test` is of the weights that the model would be saved with */
    uint64_t images_done, images_due; /* by this call */
} run;

/* Start from {.job = job}. Call run_end whether or not this succeeds. */
bool run_start(run *state, cnn_error *error);
void run_end(run *state);

#endif
