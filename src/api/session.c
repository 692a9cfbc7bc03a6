/* Fits arrays to a graph's inputs, and runs it. */
#include "api/session.h"

#include "formats/model_io.h"
#include "formats/tensorflow/tensorflow.h"
#include "ops/operands.h"

/* `given` without its axes of length 1. */
static shape squeezed(const shape *given)
{
    shape result = {0};
    for (int axis = 0; axis < given->rank; axis++)
        if (given->dims[axis] != 1)
            result.dims[result.rank++] = given->dims[axis];
    return result;
}

/* Adds axes of length 1 to an array, or takes them away, until it has the input's shape. */
static bool fit_by_unit_axes(const shape *wanted, const shape *given, shape *result)
{
    shape core = squeezed(given);
    *result = *wanted;
    int left = core.rank;
    for (int axis = wanted->rank - 1; axis >= 0; axis--) {
        int64_t size = wanted->dims[axis];
        if (size == UNKNOWN && axis > 0)
            return false;
        result->dims[axis] = size != 1 && left > 0 ? core.dims[--left] : 1;
    }
    return left == 0 && shape_fits(wanted, result);
}

/* An array that holds a batch for an input that takes one sample gets the shape of a sample. */
static bool fit_shape(const tensor *input, const tensor *array, shape *result, cnn_error *error)
{
    if (!shape_check(&array->shape, error))
        return false;
    const shape *wanted = &input->shape;
    *result = array->shape;
    if (shape_fits(wanted, result) || fit_by_unit_axes(wanted, &array->shape, result))
        return true;
    *result = array->shape;
    result->dims[0] = 1;
    return (wanted->rank > 1 && array->shape.dims[0] > 1 && shape_fits(wanted, result)) ||
           FAIL(error, CNN_ERROR_ARGUMENT, "'%s' has the shape %s, and the array for it has %s",
                array->name, shape_format(wanted).text, shape_format(&array->shape).text);
}

static bool make_feeds(const graph *model, const tensor *arrays, int count, feed *feeds,
                       cnn_error *error)
{
    for (int i = 0; i < count; i++) {
        feeds[i].tensor = graph_require(model, arrays[i].name, error);
        if (feeds[i].tensor == NO_TENSOR ||
            !fit_shape(&model->tensors[feeds[i].tensor], &arrays[i], &feeds[i].shape, error))
            return false;
        for (int j = 0; j < i; j++)
            if (feeds[j].tensor == feeds[i].tensor)
                return FAIL(error, CNN_ERROR_ARGUMENT, "'%s' is fed twice", arrays[i].name);
    }
    return true;
}

/* Some graphs leave the batch open, and yet spell out a batch of 1 in a reshape. */
static plan *plan_for_one(const graph *model, const plan_request *request, feed *feeds)
{
    bool has_batch = false;
    for (int i = 0; i < request->feed_count; i++) {
        const shape *stated = &model->tensors[feeds[i].tensor].shape;
        shape *form = &feeds[i].shape;
        if (form->rank > 1 && form->dims[0] > 1 &&
            (stated->rank < 1 || stated->dims[0] == UNKNOWN)) {
            form->dims[0] = 1;
            has_batch = true;
        }
    }
    cnn_error unused;
    return has_batch ? plan_new(model, request, &unused) : NULL;
}

static bool count_passes(session *run, const tensor *arrays, const feed *feeds, int count,
                         cnn_error *error)
{
    run->passes = 1;
    for (int i = 0; i < count; i++) {
        if (shape_elements(&arrays[i].shape) == shape_elements(&feeds[i].shape))
            continue;
        size_t batch = (size_t)arrays[i].shape.dims[0];
        if (run->passes > 1 && batch != run->passes)
            return FAIL(error, CNN_ERROR_ARGUMENT, "the arrays hold batches of %zu and of %zu",
                        run->passes, batch);
        run->passes = batch;
    }
    return true;
}

/* The results of several passes lie one after the other, along a first axis of 1 or a new one. */
static bool make_output(session *run, int which, const tensor *result, cnn_error *error)
{
    tensor *output = &run->outputs[which];
    *output = *result;
    output->data = context_fetch(run->state, which);
    if (run->passes == 1)
        return true;
    int axis;
    if ((output->shape.rank == 0 || output->shape.dims[0] != 1) &&
        !shape_insert_axis(&output->shape, 0, 1, &axis, error))
        return false;
    output->shape.dims[0] = (int64_t)run->passes;
    output->data = shape_check(&output->shape, error)
                       ? region_new(&run->memory, run->passes, tensor_bytes(result), error)
                       : NULL;
    return output->data != NULL;
}

bool session_open(session *run, const graph *model, const tensor *arrays, int count,
                  const compute *machine, pool *workers, cnn_error *error)
{
    feed *feeds = region_new(&run->memory, (size_t)count, sizeof *feeds, error);
    run->outputs = region_new(&run->memory, (size_t)model->output_count, sizeof(tensor), error);
    if (!feeds || !run->outputs || !make_feeds(model, arrays, count, feeds, error))
        return false;
    plan_request request = {feeds, model->outputs, count, model->output_count, *machine};
    run->program = plan_new(model, &request, error);
    if (!run->program && error->status != CNN_ERROR_MEMORY)
        run->program = plan_for_one(model, &request, feeds);
    run->state = run->program ? context_new(run->program, workers, error) : NULL;
    run->output_count = model->output_count;
    bool ok = run->state && count_passes(run, arrays, feeds, count, error);
    for (int i = 0; ok && i < run->output_count; i++)
        ok = make_output(run, i, plan_tensor(run->program, model->outputs[i]), error);
    return ok;
}

/* A TensorFlow graph's learning phase is decided when it is imported. */
static bool check_phase(const graph *model, const tensor *array, cnn_error *error)
{
    char key[FILENAME_MAX];
    snprintf(key, sizeof key, TENSORFLOW_ASSUMED_PREFIX "%.*s", (int)strcspn(array->name, ":"),
             array->name);
    const char *assumed = graph_property(model, key);
    if (!assumed || !shape_elements(&array->shape) ||
        (element_real(array->type, array->data, 0) != 0) == (*assumed != '0'))
        return true;
    return FAIL(error, CNN_ERROR_UNSUPPORTED, "the model is run for inference, so '%s' must be %s",
                array->name, assumed);
}

static bool convert(const tensor *array, const tensor *input, void *data, cnn_error *error)
{
    if (array->type == input->type) {
        if (tensor_bytes(array))
            memcpy(data, array->data, tensor_bytes(array));
        return true;
    }
    bool is_real =
        dtype_is_real(input->type) || (dtype_is_real(array->type) && is_quantised(input));
    for (size_t i = 0, count = shape_elements(&array->shape); i < count; i++) {
        double value = element_real(array->type, array->data, i);
        if (is_real) {
            tensor_set_real(input, data, i, (float)value);
            continue;
        }
        element_set_real(input->type, data, i, value);
        if (element_real(input->type, data, i) != value)
            return FAIL(error, CNN_ERROR_ARGUMENT,
                        "'%s' is %s, and the %s array for it holds %g, which does not fit",
                        array->name, dtype_name(input->type), dtype_name(array->type), value);
    }
    return true;
}

static bool run_pass(session *run, const graph *model, const tensor *arrays, int count, size_t pass,
                     cnn_error *error)
{
    for (int i = 0; i < count; i++) {
        const tensor *input = plan_tensor(run->program, graph_find(model, arrays[i].name));
        tensor part = arrays[i];
        part.shape = input->shape;
        if (tensor_bytes(&part) < tensor_bytes(&arrays[i]))
            part.data = (const char *)part.data + pass * tensor_bytes(&part);
        if (!check_phase(model, &part, error) ||
            !convert(&part, input, context_feed(run->state, i), error))
            return false;
    }
    context_run(run->state);
    for (int i = 0; run->passes > 1 && i < run->output_count; i++) {
        size_t size = tensor_bytes(&run->outputs[i]) / run->passes;
        memcpy((char *)run->outputs[i].data + pass * size, context_fetch(run->state, i), size);
    }
    return true;
}

bool session_run(session *run, const graph *model, const tensor *arrays, int count,
                 cnn_error *error)
{
    for (size_t pass = 0; pass < run->passes; pass++)
        if (!run_pass(run, model, arrays, count, pass, error))
            return false;
    return true;
}

void session_close(session *run)
{
    if (run->state)
        context_free(run->state);
    if (run->program)
        plan_free(run->program);
    region_free(&run->memory);
    *run = (session){0};
}
