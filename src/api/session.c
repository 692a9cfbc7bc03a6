/* Fits arrays to a graph's inputs, and runs it. */
#include "api/session.h"

#include "formats/ends.h"
#include "formats/tensorflow/tensorflow.h"
#include "ops/operands.h"
#include "passes/passes.h"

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

static bool fit_shape(graph *model, const tensor *array, shape *result, cnn_error *error)
{
    int index = graph_require(model, array->name, error);
    if (index == NO_TENSOR || !shape_check(&array->shape, error))
        return false;
    shape wanted = model->tensors[index].shape, open = wanted;
    *result = array->shape;
    if (shape_fits(&wanted, result) || fit_by_unit_axes(&wanted, &array->shape, result))
        return true;
    *result = array->shape;
    open.dims[0] = UNKNOWN;
    if (wanted.rank > 1 && wanted.dims[0] == 1 && shape_fits(&open, result))
        return pass_set_batch(model, result->dims[0], error);
    return FAIL(error, CNN_ERROR_ARGUMENT, "'%s' has the shape %s, and the array for it has %s",
                array->name, shape_format(&wanted).text, shape_format(&array->shape).text);
}

static bool make_feeds(graph *model, const tensor *arrays, int count, feed *feeds, cnn_error *error)
{
    for (int i = 0; i < count; i++)
        if (!fit_shape(model, &arrays[i], &feeds[i].shape, error))
            return false;
    /* Only now, since a change of the batch moves tensors. */
    for (int i = 0; i < count; i++) {
        feeds[i].tensor = graph_find(model, arrays[i].name);
        for (int j = 0; j < i; j++)
            if (feeds[j].tensor == feeds[i].tensor)
                return FAIL(error, CNN_ERROR_ARGUMENT, "'%s' is fed twice", arrays[i].name);
    }
    return true;
}

bool session_open(session *run, graph *model, const tensor *arrays, int count,
                  const compute *machine, pool *workers, cnn_error *error)
{
    feed *feeds = region_new(&run->memory, (size_t)count, sizeof *feeds, error);
    run->outputs = region_new(&run->memory, (size_t)model->output_count, sizeof(tensor), error);
    if (!feeds || !run->outputs || !make_feeds(model, arrays, count, feeds, error))
        return false;
    plan_request request = {feeds, model->outputs, count, model->output_count, *machine};
    run->program = plan_new(model, &request, error);
    run->state = run->program ? context_new(run->program, workers, error) : NULL;
    run->output_count = model->output_count;
    return run->state != NULL;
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

bool session_run(session *run, const graph *model, const tensor *arrays, int count,
                 cnn_error *error)
{
    for (int i = 0; i < count; i++) {
        const tensor *input = plan_tensor(run->program, graph_find(model, arrays[i].name));
        if (!check_phase(model, &arrays[i], error) ||
            !convert(&arrays[i], input, context_feed(run->state, i), error))
            return false;
    }
    context_run(run->state);
    for (int i = 0; i < run->output_count; i++) {
        run->outputs[i] = *plan_tensor(run->program, model->outputs[i]);
        run->outputs[i].data = context_fetch(run->state, i);
    }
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
