/* Runs a model once on a made-up picture. */
#ifndef CHECK_TRIAL_H
#define CHECK_TRIAL_H

#include "formats/load.h"
#include "runtime/plan.h"

typedef struct trial {
    graph *model;
    feed *feeds; /* one for each input of the model; the fetches are its outputs */
    plan *program;
    pool *workers;
    context *state;
    bool guessed; /* the file left the shape of an input open, beyond its batch size */
    region memory;
} trial;

/* Loads and plans the model and fills its inputs. `run->model` is set if at least loading worked.
 * Call trial_free afterwards whatever the result. */
bool trial_prepare(trial *run, const char *path, const load_options *options, compute machine,
                   cnn_error *error);
void trial_free(trial *run);

const tensor *trial_input(const trial *run, int which);
const tensor *trial_output(const trial *run, int which);
/* Element `index` of an output as a real number, after context_run. */
float trial_result(const trial *run, int which, size_t index);

#endif
