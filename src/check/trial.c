/* Plans a model for one sample and makes up its inputs. */
#include "check/trial.h"

#include "base/random.h"
#include "formats/model_io.h"
#include "passes/passes.h"

enum {
    WHITE = 255
};

const tensor *trial_input(const trial *run, int which)
{
    return plan_tensor(run->program, run->model->inputs[which]);
}

const tensor *trial_output(const trial *run, int which)
{
    return plan_tensor(run->program, run->model->outputs[which]);
}

float trial_result(const trial *run, int which, size_t index)
{
    return tensor_get_real(trial_output(run, which), context_fetch(run->state, which), index);
}

static bool choose_shapes(trial *run, cnn_error *error)
{
    const graph *model = run->model;
    run->feeds = region_new(&run->memory, (size_t)model->input_count, sizeof(feed), error);
    for (int i = 0; run->feeds && i < model->input_count; i++) {
        bool guessed = i > 0 && model->tensors[model->inputs[i]].shape.rank == UNKNOWN;
        run->feeds[i] = (feed){model->inputs[i], {.rank = 0}};
        bool chosen =
            guessed || likely_input_shape(model, i, &run->feeds[i].shape, &guessed, error);
        run->guessed |= guessed || !chosen;
        if (!chosen)
            return false;
    }
    return run->feeds;
}

/* Noise for a picture. A lone number is taken for a keep_prob, and a lone bool for a training flag.
 */
static void fill_input(const trial *run, int which)
{
    const tensor *input = trial_input(run, which);
    void *data = context_feed(run->state, which);
    size_t count = shape_elements(&input->shape);
    bool real = input->type == DTYPE_F32 || input->type == DTYPE_F16 || input->type == DTYPE_F64;
    rng stream = rng_keyed(0, RANDOM_TRIAL, (uint64_t)which, 0);
    for (size_t i = 0; i < count; i++) {
        double pixel = rng_below(&stream, WHITE + 1);
        if (count == 1 || input->type == DTYPE_BOOL)
            pixel = input->type != DTYPE_BOOL;
        else if (real)
            pixel /= WHITE;
        else if (input->type == DTYPE_I8)
            pixel += INT8_MIN;
        element_set_real(input->type, data, i, pixel);
    }
}

bool trial_prepare(trial *run, const char *path, const load_options *options, compute machine,
                   cnn_error *error)
{
    *run = (trial){.model = model_load(path, options, NULL, error)};
    if (!run->model || !pass_optimise(run->model, error) || !choose_shapes(run, error))
        return false;
    plan_request request = {.feeds = run->feeds,
                            .feed_count = run->model->input_count,
                            .fetches = run->model->outputs,
                            .fetch_count = run->model->output_count,
                            .compute = machine};
    run->program = plan_new(run->model, &request, error);
    run->workers = run->program ? pool_new(machine.threads, error) : NULL;
    run->state = run->workers ? context_new(run->program, run->workers, error) : NULL;
    for (int i = 0; run->state && i < run->model->input_count; i++)
        fill_input(run, i);
    return run->state;
}

void trial_free(trial *run)
{
    context_free(run->state);
    pool_free(run->workers);
    plan_free(run->program);
    graph_free(run->model);
    region_free(&run->memory);
    *run = (trial){0};
}
