/* Plans and runs the backward pass of a schedule, and updates its parameters. */
#include "runtime/learner.h"

#include "base/denormals.h"
#include "base/machine.h"
#include "runtime/factors.h"
#include "runtime/muon.h"
#include "runtime/parameters.h"

#include <math.h>
#include <stdlib.h>

enum {
    TASK_FLOATS = 1 << 14 /* of an update or a sum: some microseconds of work */
};

/* What the backward pass adds to a step. */
typedef struct reverse_step {
    bool runs; /* false if no gradient comes back to its output */
    parameter *parameters;
    int parameter_count;
    factors *weight_factors; /* NULL unless the first parameter is factored */
    arena_slot scratch;
    /* For each input: a temporary, used if the input has a gradient already. */
    arena_slot *addends;
    bool accumulates; /* the op adds to the gradient of input 0 itself */
    float **input_gradients;
    op_call call;
} reverse_step;

struct learner {
    learner_request request;
    schedule order;
    parameter_set parameters;
    reverse_step *reverse;
    /* Indexed as the graph's tensors are; a view shares its owner's. A gradient is NULL until it is
     * planned, and then lies in the tensor's own slot or in one that has served its purpose. */
    arena_slot **gradients, *own_slots;
    execution run;
    pool *workers;
    region state_memory;  /* the moments and gradients, which outlast a plan */
    muon_filter *filters; /* those that Muon trains, last layer first */
    size_t filter_count;
};

static bool keeps_gradients(const learner *self)
{
    return self->request.separate_update || self->request.optimiser == OPTIMISER_NONE;
}

/* Whether the op applies the update itself, from a gradient that is never stored. */
static bool op_updates(const learner *self, const parameter *item)
{
    return !keeps_gradients(self) && item->input == 1 &&
           self->order.steps[item->step].decided.updates_weights;
}

static bool muon_updates(const learner *self, const parameter *item)
{
    return self->request.optimiser == OPTIMISER_MUON && item->input == 1 &&
           self->order.steps[item->step].site.node->op == OP_CONV;
}

static void keep_gradient(learner *self, int owner, int moment)
{
    schedule *order = &self->order;
    if (!self->gradients[owner])
        self->gradients[owner] = &self->own_slots[owner];
    arena_use(&order->layout, self->gradients[owner], tensor_bytes(&order->facts.tensors[owner]),
              moment);
}

/* The slot that the gradient of this input can take over, if it has none yet; else NULL. */
static arena_slot *spent_slot(learner *self, const step *current, int input)
{
    if (input == 0 && current->overwrites_input)
        return &self->order.values[current->inputs[0]];
    bool is_residual = current->site.fused & FUSE_ADD && input == current->site.input_count - 1;
    return is_residual ? self->gradients[current->output] : NULL;
}

static void plan_input_gradient(learner *self, int index, int input, int moment)
{
    schedule *order = &self->order;
    const step *current = &order->steps[index];
    reverse_step *back = &self->reverse[index];
    int owner = current->inputs[input];
    arena_slot **slot = &self->gradients[owner];
    /* A convolution that works for a batch norm still reads the gradient of that one's output. */
    bool is_read =
        schedule_precedes_norm(order, index) && *slot == self->gradients[current[1].output];
    if (!*slot)
        *slot = spent_slot(self, current, input);
    else if (input == 0 && current->decided.can_accumulate && !is_read)
        back->accumulates = true;
    else
        arena_use(&order->layout, &back->addends[input], tensor_bytes(&order->facts.tensors[owner]),
                  moment);
    keep_gradient(self, owner, moment);
}

/* What a batch norm's backward pass uses must also be there while its neighbours work for it. */
static void keep_for_neighbours(learner *self, int index, int moment)
{
    step *norm = &self->order.steps[index];
    arena *layout = &self->order.layout;
    if (norm->site.parts_after)
        arena_use(layout, &self->reverse[index].scratch, 0, moment - 1);
    if (norm->site.parts_before) {
        arena_use(layout, &self->reverse[index].scratch, 0, moment + 1);
        arena_use(layout, &norm->saved, 0, moment + 1);
        schedule_keep(&self->order, norm->inputs[0], moment + 1);
        keep_gradient(self, norm->output, moment + 1);
    }
}

/* Enters what the step's backward call reads and writes into the arena. */
static bool plan_reverse_step(learner *self, int index, cnn_error *error)
{
    schedule *order = &self->order;
    step *current = &order->steps[index];
    reverse_step *back = &self->reverse[index];
    back->runs = self->gradients[current->output] && tensor_bytes(current->site.output) > 0;
    if (!back->runs)
        return true;
    if (!current->kind->backward) {
        error_set(error, CNN_ERROR_UNSUPPORTED, "it has no gradient, so it cannot be trained");
        return site_failed(&current->site, error);
    }
    size_t input_count = (size_t)current->site.input_count;
    back->addends = region_new(&order->memory, input_count, sizeof(arena_slot), error);
    back->input_gradients =
        (float **)region_new(&order->memory, input_count, sizeof(float *), error);
    if (!back->addends || !back->input_gradients)
        return false;

    int moment = 2 * order->step_count - index;
    keep_gradient(self, current->output, moment);
    for (int i = schedule_follows_norm(order, index); i < current->site.node->input_count; i++)
        if (current->decided.keeps_input)
            schedule_keep(order, current->inputs[i], moment);
    for (int i = 0; i < current->site.input_count; i++)
        if (order->needs_gradient[current->inputs[i]])
            plan_input_gradient(self, index, i, moment);
    keep_for_neighbours(self, index, moment);
    if (current->decided.keeps_output)
        schedule_keep(order, current->output, moment);
    if (current->saved.used)
        arena_use(&order->layout, &current->saved, current->decided.saved_bytes, moment);
    arena_use(&order->layout, &back->scratch, current->decided.scratch_bytes, moment);
    for (int i = 0; i < back->parameter_count; i++) {
        parameter *item = &back->parameters[i];
        if (!keeps_gradients(self) && !op_updates(self, item))
            arena_use(&order->layout, &item->gradient,
                      (item->place.end - item->place.begin) * sizeof(float), moment);
    }
    if (back->parameter_count == 0 || !back->parameters->factored)
        return true;
    back->weight_factors = factors_plan(order, current, self->request.whole_batch, error);
    return back->weight_factors != NULL;
}

static bool plan_backward(learner *self, cnn_error *error)
{
    schedule *order = &self->order;
    size_t tensor_count = (size_t)order->facts.model->tensor_count;
    self->gradients =
        (arena_slot **)region_new(&order->memory, tensor_count, sizeof(arena_slot *), error);
    self->own_slots = region_new(&order->memory, tensor_count, sizeof(arena_slot), error);
    self->reverse =
        region_new(&order->memory, (size_t)order->step_count, sizeof(reverse_step), error);
    if (!self->gradients || !self->own_slots || !self->reverse)
        return false;
    for (int i = 0; i < self->parameters.count; i++) {
        parameter *item = &self->parameters.items[i];
        reverse_step *back = &self->reverse[item->step];
        if (!item->statistic && back->parameter_count++ == 0)
            back->parameters = item;
    }
    /* The loss is worked out between the passes, at the moment after the last forward step. */
    int logits = order->storage[self->request.logits];
    keep_gradient(self, logits, order->step_count);
    for (int i = order->step_count; i-- > 0;)
        if (!plan_reverse_step(self, i, error))
            return false;
    return true;
}

static plan_request forward_request(const learner *self)
{
    const learner_request *request = &self->request;
    return (plan_request){&request->input, &request->logits, 1, 1, request->compute};
}

static bool plan_steps(learner *self, const graph *model, cnn_error *error)
{
    const learner_request *request = &self->request;
    const plan_request forward = forward_request(self);
    schedule *order = &self->order;
    if (!schedule_build(order, model, &forward, request->first_trained_node, error) ||
        !parameters_find(&self->parameters, order, request->logits,
                         (size_t)request->input.shape.dims[0], request->whole_batch, error))
        return false;
    const tensor *input = &order->facts.tensors[request->input.tensor];
    if (input->type != DTYPE_F32)
        return FAIL(error, CNN_ERROR_UNSUPPORTED, "training needs a float32 input, but '%s' is %s",
                    input->name, dtype_name(input->type));
    return order->needs_gradient[order->storage[request->logits]] ||
           FAIL(error, CNN_ERROR_UNSUPPORTED, "no gradient leads from '%s' to a trained layer",
                model->tensors[request->logits].name);
}

static bool plan_memory(learner *self, cnn_error *error)
{
    const plan_request forward = forward_request(self);
    return schedule_prepare(&self->order, &forward, error) && plan_backward(self, error) &&
           arena_lay_out(&self->order.layout, error);
}

bool learner_memory(const graph *model, const learner_request *request, uint64_t *bytes_needed,
                    cnn_error *error)
{
    learner trial = {.request = *request};
    bool ok = plan_steps(&trial, model, error) && plan_memory(&trial, error);
    if (ok) {
        const learner_state *state = &trial.parameters.state;
        uint64_t arrays = 1U + (request->optimiser != OPTIMISER_NONE) +
                          optimiser_uses_adam(request->optimiser) +
                          2U * (request->optimiser == OPTIMISER_MUON);
        uint64_t floats = arrays * state->count + state->statistics_count +
                          (keeps_gradients(&trial) ? state->gradient_count : 0);
        *bytes_needed = trial.order.layout.bytes + floats * sizeof(float);
        /* A frozen layer keeps a packed copy of its weights. */
        for (int i = 0; i < trial.order.step_count; i++) {
            const step *current = &trial.order.steps[i];
            if (!current->site.training && current->kind->last_parameter > 0)
                *bytes_needed += tensor_bytes(current->site.inputs[1]);
        }
    }
    schedule_free(&trial.order);
    return ok;
}

static bool allocate_array(learner *self, bool wanted, size_t count, float **array,
                           cnn_error *error)
{
    if (wanted)
        *array = region_new(&self->state_memory, count, sizeof(float), error);
    return !wanted || *array;
}

static bool allocate_state(learner *self, graph *model, cnn_error *error)
{
    learner_state *state = &self->parameters.state;
    optimiser_kind optimiser = self->request.optimiser;
    state->weights =
        region_new(&model->memory, state->count + state->statistics_count, sizeof(float), error);
    return state->weights &&
           allocate_array(self, optimiser != OPTIMISER_NONE, state->count, &state->first_moments,
                          error) &&
           allocate_array(self, optimiser_uses_adam(optimiser), state->count,
                          &state->second_moments, error) &&
           allocate_array(self, keeps_gradients(self), state->gradient_count, &state->gradients,
                          error);
}

/* Muon keeps its direction where Adam has its second moments. */
static bool list_filters(learner *self, const graph *model, cnn_error *error)
{
    const parameter_set *set = &self->parameters;
    region *memory = &self->order.memory;
    self->filters = region_new(memory, (size_t)set->count, sizeof(muon_filter), error);
    for (int i = set->count; self->filters && i-- > 0;) {
        const parameter *item = &set->items[i];
        if (!muon_updates(self, item) || !self->reverse[item->step].runs)
            continue;
        const node *next = self->order.steps[item->step].site.node + 1;
        size_t columns = (size_t)model->tensors[item->tensor].shape.dims[3];
        size_t rows = (item->place.end - item->place.begin) / columns;
        float *scratch =
            region_new(memory, muon_scratch_floats(&self->request.compute, rows, columns),
                       sizeof(float), error);
        if (!scratch)
            return false;
        self->filters[self->filter_count++] =
            (muon_filter){rows,
                          columns,
                          set->state.weights + item->place.begin,
                          set->state.second_moments + item->place.begin,
                          scratch,
                          next < model->nodes + model->node_count && next->op == OP_BATCH_NORM};
    }
    return self->filters != NULL;
}

static float *gradient_of(const learner *self, int owner)
{
    const arena_slot *slot = self->gradients[owner];
    return slot ? arena_address(self->run.arena, slot) : NULL;
}

static float *parameter_gradient(const learner *self, const parameter *item)
{
    return keeps_gradients(self) ? self->parameters.state.gradients + item->kept_at
                                 : arena_address(self->run.arena, &item->gradient);
}

static void bind_reverse_step(learner *self, int index)
{
    const step *current = &self->order.steps[index];
    reverse_step *back = &self->reverse[index];
    void *memory = self->run.arena;
    for (int i = 0; i < current->site.input_count; i++)
        back->input_gradients[i] = back->addends[i].used ? arena_address(memory, &back->addends[i])
                                                         : gradient_of(self, current->inputs[i]);
    for (int i = 0; i < back->parameter_count; i++) {
        const parameter *item = &back->parameters[i];
        back->input_gradients[item->input] = item->factored ? NULL : parameter_gradient(self, item);
    }
    back->call = self->run.calls[index];
    back->call.scratch = arena_address(memory, &back->scratch);
    back->call.output_gradient = gradient_of(self, current->output);
    back->call.input_gradients = back->input_gradients;
    back->call.accumulate = back->accumulates;
    back->call.norm_before = back->call.norm_before ? &back[-1].call : NULL;
    back->call.norm_after = back->call.norm_after ? &back[1].call : NULL;
}

/* All that follows once the steps are planned and the state's arrays exist. */
static bool start_steps(learner *self, const graph *model, cnn_error *error)
{
    if (!parameters_gather(&self->parameters, &self->order, error) || !plan_memory(self, error) ||
        !list_filters(self, model, error) ||
        !execution_start(&self->run, &self->order, self->workers, error))
        return false;
    for (int i = 0; i < self->order.step_count; i++) {
        self->run.calls[i].seed = self->request.seed;
        self->run.calls[i].first_sample = self->request.first_sample;
        if (self->reverse[i].runs)
            bind_reverse_step(self, i);
    }
    return true;
}

learner *learner_new(graph *model, const learner_request *request, pool *workers, cnn_error *error)
{
    learner *self = memory_new(1, sizeof *self, error);
    if (!self)
        return NULL;
    self->request = *request;
    self->workers = workers;
    if (!plan_steps(self, model, error) || !allocate_state(self, model, error) ||
        !start_steps(self, model, error)) {
        learner_free(self);
        return NULL;
    }
    parameters_publish(&self->parameters, model);
    return self;
}

bool learner_resize(learner *self, const graph *resized, shape input, cnn_error *error)
{
    learner_state state = self->parameters.state;
    execution_free(&self->run);
    schedule_free(&self->order);
    *self = (learner){self->request, .workers = self->workers, .state_memory = self->state_memory};
    self->request.input.shape = input;
    if (!plan_steps(self, resized, error))
        return false;
    self->parameters.state = state;
    return start_steps(self, resized, error);
}

void learner_free(learner *self)
{
    if (!self)
        return;
    execution_free(&self->run);
    schedule_free(&self->order);
    region_free(&self->state_memory);
    free(self);
}

learner_state learner_get_state(learner *self)
{
    return self->parameters.state;
}

float *learner_input(learner *self)
{
    return execution_value(&self->run, &self->order, self->request.input.tensor);
}

const float *learner_forward(learner *self, uint64_t step_number)
{
    for (int i = 0; i < self->order.step_count; i++)
        self->run.calls[i].step = self->reverse[i].call.step = step_number;
    execution_forward(&self->run, &self->order);
    return execution_value(&self->run, &self->order, self->request.logits);
}

float *learner_logit_gradient(learner *self)
{
    return gradient_of(self, self->order.storage[self->request.logits]);
}

/* A pass over a gradient, which updates weights, or is added to `sum`, or both. */
typedef struct gradient_job {
    const kernel_table *kernels;
    const float *gradient;
    size_t count;
    weight_update update;
    float *sum;
} gradient_job;

static void gradient_task(void *shared, size_t task, int thread)
{
    (void)thread;
    const gradient_job *job = shared;
    const weight_update *update = &job->update;
    size_t at = task * TASK_FLOATS, count = MIN(job->count - at, TASK_FLOATS);
    if (update->weights)
        job->kernels->update(&update->rule, job->gradient + at, update->weights + at,
                             update->first_moments + at,
                             update->rule.adam ? update->second_moments + at : NULL, count);
    if (job->sum)
        job->kernels->add(job->sum + at, job->gradient + at, job->sum + at, count,
                          (limits){-INFINITY, INFINITY});
}

static void run_gradient_job(const learner *self, gradient_job job)
{
    job.kernels = self->request.compute.kernels;
    pool_run(self->workers, gradient_task, &job, divide_up(job.count, TASK_FLOATS));
}

static void update_step(learner *self, const reverse_step *back, const update_settings *settings)
{
    for (int i = 0; i < back->parameter_count; i++) {
        const parameter *item = &back->parameters[i];
        if (op_updates(self, item))
            continue;
        float *gradient = parameter_gradient(self, item);
        weight_update update =
            parameter_update(&self->parameters, item, self->request.optimiser, settings);
        bool is_muon = muon_updates(self, item);
        /* SGD's rule updates the momentum, and writes a multiple of it as the direction. */
        if (is_muon)
            update = (weight_update){{.rate = -MUON_MOMENTUM, .beta1 = MUON_MOMENTUM},
                                     update.second_moments,
                                     update.first_moments};
        if (item->factored)
            factors_apply(back->weight_factors, &self->run, self->workers, gradient, &update);
        else
            run_gradient_job(self, (gradient_job){.gradient = gradient,
                                                  .count = item->place.end - item->place.begin,
                                                  .update = update,
                                                  .sum = is_muon ? update.weights : NULL});
    }
}

typedef struct muon_job {
    const learner *self;
    const update_settings *settings;
} muon_job;

static void muon_task(void *shared, size_t task, int thread)
{
    (void)thread;
    const muon_job *job = shared;
    muon_step(&job->self->request.compute, &job->self->filters[task], job->settings->muon_rate,
              job->settings->weight_decay);
}

static void update_filters(const learner *self, const update_settings *settings)
{
    if (self->filter_count)
        pool_run(self->workers, muon_task, &(muon_job){self, settings}, self->filter_count);
}

static void run_reverse_step(learner *self, int index, const update_settings *settings)
{
    const step *current = &self->order.steps[index];
    const reverse_step *back = &self->reverse[index];
    op_call call = back->call;
    weight_update update;
    if (back->parameter_count > 0 && op_updates(self, back->parameters)) {
        update = parameter_update(&self->parameters, back->parameters, self->request.optimiser,
                                  settings);
        call.update = &update;
    }
    current->kind->backward(&call);
    if (back->weight_factors)
        factors_store(back->weight_factors, &call, parameter_gradient(self, back->parameters));
    for (int i = 0; i < current->site.input_count; i++)
        if (back->addends[i].used)
            run_gradient_job(self, (gradient_job){.gradient = back->input_gradients[i],
                                                  .count = back->addends[i].bytes / sizeof(float),
                                                  .sum = gradient_of(self, current->inputs[i])});
    if (!keeps_gradients(self))
        update_step(self, back, settings);
}

void learner_backward(learner *self, const update_settings *settings, gradients_ready *ready,
                      void *user)
{
    uintptr_t mode = denormals_flush();
    size_t finished_from = self->parameters.state.gradient_count;
    for (int i = self->order.step_count; i-- > 0;) {
        const reverse_step *back = &self->reverse[i];
        if (back->runs) {
            double start = machine_seconds();
            run_reverse_step(self, i, settings);
            self->run.seconds[i] += machine_seconds() - start;
        }
        if (ready && back->parameter_count > 0) {
            ready(user, back->parameters->kept_at, finished_from);
            finished_from = back->parameters->kept_at;
        }
    }
    if (!keeps_gradients(self))
        update_filters(self, settings);
    denormals_restore(mode);
}

void learner_update(learner *self, const update_settings *settings)
{
    if (self->request.optimiser == OPTIMISER_NONE)
        return;
    for (int i = 0; i < self->order.step_count; i++) {
        double start = machine_seconds();
        if (self->reverse[i].runs)
            update_step(self, &self->reverse[i], settings);
        self->run.seconds[i] += machine_seconds() - start;
    }
    update_filters(self, settings);
}

int learner_step_count(const learner *self)
{
    return self->order.step_count;
}

step_report learner_step_report(const learner *self, int index)
{
    step_report report = execution_report(&self->run, &self->order, index);
    const reverse_step *back = &self->reverse[index];
    /* The gradient of the weights, and that of the input, each cost as much as the result. */
    if (back->runs)
        report.flops *=
            1 + (back->parameter_count > 0) + self->order.steps[index].site.needs_input_gradient;
    return report;
}
