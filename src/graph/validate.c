/* Checks the structure of a graph, which may come from a damaged file. */
#include "graph/graph.h"

#include <math.h>
#include <stdlib.h>

#define INVALID(...) FAIL(error, CNN_ERROR_INVALID, __VA_ARGS__)

/* The scales run along one axis or, as those of a depthwise filter may, along the last two. */
static bool scales_fit(const quantisation *mapping, const shape *form)
{
    if (mapping->axis < 0 || mapping->axis >= form->rank)
        return false;
    return form->dims[mapping->axis] == mapping->count ||
           (mapping->axis >= form->rank - 2 && form->rank > 2 && shape_is_known(form) &&
            (double)form->dims[form->rank - 2] * (double)form->dims[form->rank - 1] ==
                mapping->count);
}

static bool check_quantisation(const tensor *item, cnn_error *error)
{
    const quantisation *mapping = &item->quantisation;
    if (mapping->count == 0)
        return true;
    if (mapping->count < 0 || !mapping->scales || !mapping->zero_points)
        return INVALID("its quantisation is incomplete");
    if (item->type == DTYPE_F32 || item->type == DTYPE_F16 || item->type == DTYPE_F64 ||
        item->type == DTYPE_BOOL)
        return INVALID("%s cannot be quantised", dtype_name(item->type));
    if (mapping->count > 1 && !scales_fit(mapping, &item->shape))
        return INVALID("%d scales do not fit axis %d of the shape %s", mapping->count,
                       mapping->axis, shape_format(&item->shape).text);
    int32_t lowest = item->type == DTYPE_U8 ? 0 : item->type == DTYPE_I8 ? INT8_MIN : INT16_MIN;
    int32_t highest = item->type == DTYPE_U8 ? UINT8_MAX : -(lowest + 1);
    for (int i = 0; i < mapping->count; i++) {
        /* Converters give a scale of 0 to a channel of weights that are all zero. */
        float scale = mapping->scales[i];
        if (!isfinite(scale) || scale < 0 || (scale == 0 && !item->data))
            return INVALID("its scale %g is not a positive number", (double)scale);
        if (mapping->zero_points[i] < lowest || mapping->zero_points[i] > highest)
            return INVALID("its zero point %d is out of range for %s", (int)mapping->zero_points[i],
                           dtype_name(item->type));
    }
    return true;
}

static bool check_tensor(const tensor *item, cnn_error *error)
{
    if ((unsigned)item->type >= DTYPE_COUNT)
        return INVALID("its element type %d is unknown", (int)item->type);
    if (item->shape.rank < UNKNOWN || item->shape.rank > MAX_RANK)
        return INVALID("its rank %d is not from 0 to %d", item->shape.rank, MAX_RANK);
    for (int axis = 0; axis < item->shape.rank; axis++)
        if (item->shape.dims[axis] < UNKNOWN)
            return INVALID("its shape %s has a negative dimension",
                           shape_format(&item->shape).text);
    return (!item->data || shape_check(&item->shape, error)) && check_quantisation(item, error);
}

static bool in_range(const graph *model, int index)
{
    return index >= 0 && index < model->tensor_count;
}

/* `defined` marks the tensors that have a value so far. */
static bool check_node(const graph *model, int position, bool *defined, cnn_error *error)
{
    const node *item = &model->nodes[position];
    if (!in_range(model, item->output))
        return INVALID("node %d writes a tensor that does not exist", position);
    const char *name = model->tensors[item->output].name;
    if ((unsigned)item->op >= OP_COUNT)
        return INVALID("node '%s' has the unknown op %d", name, (int)item->op);
    if (item->input_count < 1)
        return INVALID("node '%s' has no inputs", name);
    for (int i = 0; i < item->input_count; i++) {
        if (!in_range(model, item->inputs[i]))
            return INVALID("node '%s' reads a tensor that does not exist", name);
        if (!defined[item->inputs[i]])
            return INVALID("node '%s' reads '%s', which nothing before it computes", name,
                           model->tensors[item->inputs[i]].name);
    }
    if (defined[item->output])
        return INVALID("tensor '%s' gets its value in more than one way", name);
    defined[item->output] = true;
    return true;
}

static bool check_flow(const graph *model, bool *defined, cnn_error *error)
{
    for (int i = 0; i < model->tensor_count; i++)
        defined[i] = model->tensors[i].data != NULL;
    for (int i = 0; i < model->input_count; i++) {
        int index = model->inputs[i];
        if (!in_range(model, index))
            return INVALID("input %d is a tensor that does not exist", i);
        if (defined[index])
            return INVALID("input '%s' is a constant or is listed twice",
                           model->tensors[index].name);
        defined[index] = true;
    }
    for (int i = 0; i < model->node_count; i++)
        if (!check_node(model, i, defined, error))
            return false;
    for (int i = 0; i < model->output_count; i++) {
        int index = model->outputs[i];
        if (!in_range(model, index))
            return INVALID("output %d is a tensor that does not exist", i);
        if (!defined[index])
            return INVALID("nothing computes the output '%s'", model->tensors[index].name);
    }
    return true;
}

bool graph_validate(const graph *model, cnn_error *error)
{
    for (int i = 0; i < model->tensor_count; i++)
        if (!check_tensor(&model->tensors[i], error))
            return FAIL_IN(error, "tensor '%s'", model->tensors[i].name);
    bool *defined = memory_new((size_t)model->tensor_count, sizeof *defined, error);
    bool ok = defined && check_flow(model, defined, error);
    free(defined);
    return ok;
}
