/* Changes the batch size of a graph, or the form of an input. */
#include "ops/operands.h"
#include "passes/edit.h"
#include "passes/passes.h"
#include "passes/trials.h"

/* The batch size that the graph's reshapes may spell out. Graphs with an open batch are sometimes
 * written for one picture all the same. */
static int64_t stated_batch(const graph *model)
{
    for (int i = 0; i < model->input_count; i++) {
        const shape *form = &model->tensors[model->inputs[i]].shape;
        if (form->rank >= 2 && form->dims[0] != UNKNOWN)
            return form->dims[0];
    }
    return 1;
}

/* Whether the node reshapes a computed tensor to a constant shape that starts with `batch`. */
static bool states_batch(const graph *model, const node *item, int64_t batch, shape *form)
{
    if (item->op != OP_RESHAPE || !node_is_complete(item) || model->tensors[item->inputs[0]].data)
        return false;
    const tensor *given = &model->tensors[item->inputs[1]];
    integer_list dims;
    cnn_error unused;
    if (!given->data || !operand_integers(given, "shape", &dims, &unused) ||
        dims.count > MAX_RANK || dims.count < 2 || dims.values[0] != batch)
        return false;
    form->rank = dims.count;
    for (int axis = 0; axis < dims.count; axis++) {
        if (dims.values[axis] < UNKNOWN || dims.values[axis] > MAX_ELEMENTS)
            return false;
        form->dims[axis] = dims.values[axis];
    }
    return true;
}

static bool follow_batch(graph *model, node *item, int64_t old, int64_t batch, const trials *tried,
                         cnn_error *error)
{
    shape form;
    if (!states_batch(model, item, old, &form))
        return true;
    if (tried->small) {
        if (tried->small[item->output].data)
            return true; /* arithmetic on shapes, not a batch of samples */
        form = trials_shape(tried, item->output);
    }
    /* Only one entry can be left open. */
    form.dims[0] = shape_open_count(&form) == 0 ? UNKNOWN : batch;
    return shape_open_count(&form) > 1 ||
           node_set_input(model, item, 1, add_shape_constant(model, item->output, &form, error),
                          error);
}

static bool check_batch(int64_t batch, cnn_error *error)
{
    return batch == UNKNOWN || (batch >= 1 && batch <= MAX_ELEMENTS) ||
           FAIL(error, CNN_ERROR_ARGUMENT, "a batch cannot have %lld samples", (long long)batch);
}

bool pass_set_batch(graph *model, int64_t batch, cnn_error *error)
{
    int64_t old = stated_batch(model);
    region memory = {0};
    trials tried;
    bool ok = check_batch(batch, error) && trials_run(model, NULL, 0, old, &tried, &memory, error);
    for (int i = 0; ok && batch != old && i < model->node_count; i++)
        ok = follow_batch(model, &model->nodes[i], old, batch, &tried, error);
    for (int i = 0; ok && i < model->input_count; i++) {
        shape *form = &model->tensors[model->inputs[i]].shape;
        if (form->rank >= 2)
            form->dims[0] = batch;
    }
    region_free(&memory);
    return ok && pass_prune(model, error);
}

/* Adds what `known` says to `form`, unless they disagree beyond the batch. */
static bool merge_samples(shape *form, const shape *known)
{
    if (known->rank == UNKNOWN)
        return true;
    shape merged = *form;
    bool agree = known->rank == form->rank;
    for (int axis = 1; agree && axis < form->rank; axis++) {
        if (merged.dims[axis] == UNKNOWN)
            merged.dims[axis] = known->dims[axis];
        agree = known->dims[axis] == UNKNOWN || known->dims[axis] == merged.dims[axis];
    }
    if (agree)
        *form = merged;
    return agree;
}

/* Whether each axis of a sample of `coarse` is some neighbouring axes of `fine` joined together. */
static bool joins_axes(const shape *coarse, const shape *fine)
{
    size_t covered = 1;
    int next = 1;
    for (int axis = 1; axis < coarse->rank; axis++) {
        size_t wanted = shape_product(coarse, 1, axis + 1);
        while (covered < wanted && next < fine->rank)
            covered *= (size_t)fine->dims[next++];
        if (covered != wanted)
            return false;
    }
    return covered == shape_product(fine, 1, fine->rank);
}

/* Equal sizes are not enough: [N, 3, 32, 32] is another order of [N, 32, 32, 3], not another form.
 */
static bool is_other_form(shape a, shape b)
{
    cnn_error unused;
    a.dims[0] = b.dims[0] = 1;
    return a.rank >= 1 && shape_check(&a, &unused) && shape_check(&b, &unused) &&
           (joins_axes(&a, &b) || joins_axes(&b, &a));
}

/* The old input becomes the output of a reshape, and hands its name to the new one. */
static bool put_reshape_in_front(graph *model, int which, const shape *form, cnn_error *error)
{
    int inner = model->inputs[which];
    tensor old = model->tensors[inner];
    old.shape.dims[0] = UNKNOWN;
    const char *name = derived_name(model, inner, "reshaped", error);
    if (!name || !graph_rename(model, inner, name, error))
        return false;
    int outer = graph_add_tensor(model, old.name, old.type, *form, error);
    int dims = add_shape_constant(model, inner, &old.shape, error);
    if (outer == NO_TENSOR || dims == NO_TENSOR ||
        !graph_append_node(model, &(node){OP_RESHAPE, 2, (int[]){outer, dims}, inner}, error))
        return false;
    model->tensors[outer].quantisation = old.quantisation;
    model->inputs[which] = outer;
    move_last_node_first(model);
    return true;
}

bool pass_set_input_shape(graph *model, int which, shape form, cnn_error *error)
{
    if (which < 0 || which >= model->input_count)
        return FAIL(error, CNN_ERROR_ARGUMENT, "the model has no input number %d", which);
    tensor *input = &model->tensors[model->inputs[which]];
    if (form.rank < 1 || form.rank > MAX_RANK)
        return FAIL(error, CNN_ERROR_ARGUMENT, "a shape for '%s' needs from 1 to %d dimensions",
                    input->name, MAX_RANK);
    bool same_form = merge_samples(&form, &input->shape);
    if (!same_form && !is_other_form(input->shape, form))
        return FAIL(error, CNN_ERROR_ARGUMENT,
                    "input '%s' has the shape %s, and cannot take %s: after the batch, another "
                    "shape may only join or split those dimensions",
                    input->name, shape_format(&input->shape).text, shape_format(&form).text);
    if (same_form) {
        /* The batch stays as it was for now, for pass_set_batch to see. */
        int64_t old = input->shape.rank >= 2 ? input->shape.dims[0] : UNKNOWN;
        input->shape = form;
        if (form.rank < 2)
            return true;
        input->shape.dims[0] = old;
    }
    return pass_set_batch(model, form.dims[0], error) &&
           (same_form || put_reshape_in_front(model, which, &form, error));
}
