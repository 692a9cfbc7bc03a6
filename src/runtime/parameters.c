/* Finds a schedule's parameters, lays them out, and states how each is updated. */
#include "runtime/parameters.h"

#include "base/size.h"
#include "runtime/factors.h"

#include <math.h>
#include <string.h>

/* Inputs 1 up to the result change in training. */
static int last_changing_input(const step *current)
{
    const node *item = current->site.node;
    if (!current->site.training)
        return 0;
    int last = item->op == OP_BATCH_NORM ? item->input_count : current->kind->last_parameter;
    return MIN(last, item->input_count - 1);
}

static int *count_uses(schedule *order, cnn_error *error)
{
    const graph *model = order->facts.model;
    int *uses = region_new(&order->memory, (size_t)model->tensor_count, sizeof *uses, error);
    for (int position = 0; uses && position < model->node_count; position++)
        for (int i = 0; i < model->nodes[position].input_count; i++)
            uses[model->nodes[position].inputs[i]]++;
    return uses;
}

static bool add_parameter(parameter_set *set, const schedule *order, int position, int input,
                          const int *uses, cnn_error *error)
{
    const step *current = &order->steps[position];
    const node *item = current->site.node;
    int index = item->inputs[input];
    const tensor *stored = &order->facts.model->tensors[index];
    if (!stored->data || order->facts.fed[index] || current->site.inputs[input]->type != DTYPE_F32)
        return FAIL(error, CNN_ERROR_UNSUPPORTED,
                    "'%s' cannot be trained, because it is not a constant of real numbers",
                    stored->name);
    if (uses[index] > 1)
        return FAIL(error, CNN_ERROR_UNSUPPORTED,
                    "'%s' cannot be trained, because it is used in more than one place",
                    stored->name);
    set->items[set->count++] =
        (parameter){.step = position,
                    .input = input,
                    .tensor = index,
                    .statistic = input > current->kind->last_parameter,
                    .decays = input == 1 && op_has(item->op, TRAIT_HAS_WEIGHTS)};
    return true;
}

/* Places the parameters, or the statistics, from `*end` on, each at the start of a cache line. */
static bool lay_out(parameter_set *set, const tensor *tensors, bool statistics, size_t *end,
                    cnn_error *error)
{
    FOR_EACH (parameter, item, set->items, set->count) {
        if (item->statistic != statistics)
            continue;
        item->place = (span){*end, *end + shape_elements(&tensors[item->tensor].shape)};
        *end = round_up(item->place.end, LINE_FLOATS);
        if (*end > SIZE_MAX / 2 / sizeof(float))
            return FAIL_MEMORY(error);
    }
    return true;
}

/* Factors are smaller than their weights, so the limit in lay_out covers this too. */
static void lay_out_gradients(parameter_set *set, const schedule *order, size_t own_batch,
                              size_t whole_batch)
{
    size_t *end = &set->state.gradient_count;
    FOR_EACH (parameter, item, set->items, set->count) {
        if (item->statistic)
            continue;
        size_t size =
            item->input == 1 ? factors_size(&order->steps[item->step], own_batch, whole_batch) : 0;
        item->factored = size > 0;
        item->kept_at = *end;
        *end += round_up(item->factored ? size : item->place.end - item->place.begin, LINE_FLOATS);
    }
}

bool parameters_find(parameter_set *set, schedule *order, int logits, size_t own_batch,
                     size_t whole_batch, cnn_error *error)
{
    size_t count = 0;
    for (int i = 0; i < order->step_count; i++)
        count += (size_t)last_changing_input(&order->steps[i]);
    if (count == 0)
        return FAIL(error, CNN_ERROR_UNSUPPORTED,
                    "the model has nothing to train: no float convolution, dense or batch norm "
                    "layer that is not frozen");
    const int *uses = count_uses(order, error);
    set->items = region_new(&order->memory, count, sizeof(parameter), error);
    if (!uses || !set->items)
        return false;
    for (int i = 0; i < order->step_count; i++)
        for (int input = 1; input <= last_changing_input(&order->steps[i]); input++)
            if (!add_parameter(set, order, i, input, uses, error))
                return site_failed(&order->steps[i].site, error);

    FOR_EACH (parameter, item, set->items, set->count)
        item->is_head = item->decays && order->steps[item->step].site.node->output == logits;

    learner_state *state = &set->state;
    if (!lay_out(set, order->facts.tensors, false, &state->count, error))
        return false;
    size_t end = state->count;
    if (!lay_out(set, order->facts.tensors, true, &end, error))
        return false;
    state->statistics_count = end - state->count;
    lay_out_gradients(set, order, own_batch, whole_batch);
    return true;
}

bool parameters_gather(const parameter_set *set, schedule *order, cnn_error *error)
{
    FOR_EACH (const parameter, item, set->items, set->count) {
        tensor *input =
            analysis_input(&order->facts, order->steps[item->step].site.node, item->input, error);
        if (!input)
            return false;
        input->data =
            memmove(set->state.weights + item->place.begin, input->data, tensor_bytes(input));
    }
    return true;
}

void parameters_publish(const parameter_set *set, graph *model)
{
    FOR_EACH (const parameter, item, set->items, set->count) {
        tensor *stored = &model->tensors[item->tensor];
        stored->type = DTYPE_F32;
        stored->quantisation = (quantisation){0};
        stored->data = set->state.weights + item->place.begin;
    }
}

weight_update parameter_update(const parameter_set *set, const parameter *item,
                               optimiser_kind optimiser, const update_settings *settings)
{
    float rate =
        settings->rate * (item->is_head && settings->head_scale ? settings->head_scale : 1);
    update_rule rule = {.adam = optimiser_uses_adam(optimiser),
                        .rate = rate,
                        .keep = item->decays ? 1 - settings->rate * settings->weight_decay : 1,
                        .beta1 = settings->beta1,
                        .beta2 = settings->beta2};
    if (rule.adam) {
        /* Epsilon is added to the corrected second moment, as in the paper and in PyTorch. */
        double steps = (double)settings->step + 1;
        double root = sqrt(1 - pow(settings->beta2, steps));
        rule.rate = (float)(rate * root / (1 - pow(settings->beta1, steps)));
        rule.epsilon = (float)(settings->epsilon * root);
    }
    const learner_state *state = &set->state;
    size_t offset = item->place.begin;
    return (weight_update){rule, state->weights + offset, state->first_moments + offset,
                           rule.adam ? state->second_moments + offset : NULL};
}
