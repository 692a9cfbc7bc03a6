/* A checkpoint is a .cnn file of the current weights, with further sections for the rest of a run.
 * docs/training.md gives their bytes. */
#ifndef TRAIN_CHECKPOINT_H
#define TRAIN_CHECKPOINT_H

#include "graph/net.h"
#include "train/job.h"
#include "train/trainer.h"

/* What a run remembers besides its weights and its position. */
typedef struct run_record {
    train_settings settings;
    uint64_t net_hash, data_hash;
    uint64_t compute_hash; /* of all that decides the order of sums */
    epoch_result *history; /* on the heap */
    size_t epoch_count, history_room;
    int best_epoch; /*  if an earlier epoch may be kept; otherwise 0 */
} run_record;

/* Whether --patience has run out after `done` epochs, and whether the run is over for any reason.
 */
bool record_out_of_patience(const run_record *record, int done);
bool record_is_finished(const run_record *record, int done);

/* Sets a property of the model, in decimal. */
bool set_number_property(graph *model, const char *key, uint64_t value, cnn_error *error);

/* What goes into the record's hashes of these. */
uint64_t net_hash(const net *design);
uint64_t record_compute_hash(const train_env *env);

bool record_add_epoch(run_record *record, const epoch_result *result, cnn_error *error);

/* `best`, which may be NULL, holds the weights of the best epoch. */
bool checkpoint_write(const char *path, const graph *model, const run_record *record,
                      const trainer *training, const float *best, cnn_error *error);

/* Returns the model, to start a trainer with. The caller frees the record's history, even after a
 * failure. Messages name the path. */
graph *checkpoint_read(const char *path, run_record *record, run_position *position,
                       cnn_error *error);

/* The same for a file in memory, which this takes over. Messages do not name it. */
graph *checkpoint_parse(mapped_file *file, run_record *record, run_position *position,
                        cnn_error *error);

/* Gives the trainer of that model its moments and average, and fills `best` unless it is NULL. */
bool checkpoint_restore(const graph *model, const run_record *record, trainer *training,
                        float *best, cnn_error *error);

#endif
