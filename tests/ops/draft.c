/* Builds small graphs and runs them. */
#include "tests/ops/draft.h"

#include "runtime/infer.h"

#include <math.h>

draft draft_start(uint64_t seed)
{
    draft work = {graph_new(&test_error), rng_keyed(seed, RANDOM_TRIAL, 0, 0)};
    ASSERT_OK(work.model);
    return work;
}

draft draft_copy(const draft *source)
{
    draft copy = *source;
    ASSERT_OK(copy.model = graph_copy(source->model, false, &test_error));
    return copy;
}

int draft_pick(draft *work, int low, int high)
{
    return low + (int)rng_below(&work->stream, (uint32_t)(high - low + 1));
}

static const void *values_for(draft *work, dtype type, shape form, const void *data)
{
    size_t count = shape_elements(&form), size = dtype_size(type);
    if (!data && type == DTYPE_F32)
        return test_random_floats(&work->stream, count);
    uint8_t *made = test_memory(count, size);
    for (size_t i = 0; i < count * size; i++)
        made[i] = data ? ((const uint8_t *)data)[i] : (uint8_t)rng_next(&work->stream);
    return made;
}

static int checked(int index)
{
    ASSERT_OK(index != NO_TENSOR);
    return index;
}

int draft_input(draft *work, dtype type, shape form, const void *data)
{
    int which = work->model->input_count;
    ck_assert_int_lt(which, DRAFT_INPUTS);
    work->shapes[which] = form;
    work->values[which] = values_for(work, type, form, data);
    return checked(graph_add_input(work->model, "input", type, form, &test_error));
}

int draft_constant(draft *work, dtype type, shape form, const void *data)
{
    return checked(graph_add_constant(work->model, "constant", type, form,
                                      values_for(work, type, form, data), &test_error));
}

int draft_uniform(draft *work, shape form, float low, float high)
{
    float *values = test_memory(shape_elements(&form), sizeof *values);
    for (size_t i = 0; i < shape_elements(&form); i++)
        values[i] = rng_uniform(&work->stream, low, high);
    return draft_constant(work, DTYPE_F32, form, values);
}

int draft_node(draft *work, op_kind kind, attributes settings, const int *inputs, int count)
{
    return checked(
        graph_add_node(work->model, kind, "node", inputs, count, &settings, &test_error));
}

attributes draft_window(int size, int stride, padding_kind padding)
{
    return (attributes){.window = {{size, size}, {stride, stride}, {1, 1}, padding}};
}

int draft_quantise(draft *work, int index, dtype type, float scale, int32_t zero_point)
{
    float *scales = test_memory(1, sizeof *scales);
    int32_t *zero_points = test_memory(1, sizeof *zero_points);
    *scales = scale;
    *zero_points = zero_point;
    work->model->tensors[index].type = type;
    work->model->tensors[index].quantisation = (quantisation){1, 0, scales, zero_points};
    return index;
}

int draft_output(draft *work, int index, const char *name)
{
    ASSERT_OK(graph_rename(work->model, index, name, &test_error) &&
              graph_mark_output(work->model, index, &test_error));
    return index;
}

static plan_request request_for(const draft *work, const int *index, feed *feeds)
{
    const graph *model = work->model;
    for (int i = 0; i < model->input_count; i++)
        feeds[i] = (feed){model->inputs[i], work->shapes[i]};
    return (plan_request){feeds, index, model->input_count, 1};
}

size_t draft_bytes(const draft *work, int index)
{
    feed feeds[DRAFT_INPUTS];
    plan_request request = request_for(work, &index, feeds);
    region memory = {0};
    const tensor *tensors = infer_tensors(work->model, &request, &memory, &test_error);
    size_t size = tensors ? tensor_bytes(&tensors[index]) : 0;
    region_free(&memory);
    return size;
}

tensor draft_try(const draft *work, int index, const char *backend, int threads)
{
    const graph *model = work->model;
    feed feeds[DRAFT_INPUTS];
    plan_request request = request_for(work, &index, feeds);
    ASSERT_OK(compute_select(&request.compute, backend, NULL, 1, &test_error));
    request.compute.threads = threads;
    plan *program = plan_new(model, &request, &test_error);
    if (!program)
        return (tensor){0};
    pool *workers = pool_new(threads, &test_error);
    context *state = context_new(program, workers, &test_error);
    ASSERT_OK(workers && state);
    for (int i = 0; i < model->input_count; i++)
        memcpy(context_feed(state, i), work->values[i],
               tensor_bytes(plan_tensor(program, model->inputs[i])));
    context_run(state);
    tensor result = *plan_tensor(program, index);
    size_t size = tensor_bytes(&result);
    result.data = memcpy(test_memory(size, 1), context_fetch(state, 0), size);
    context_free(state);
    pool_free(workers);
    plan_free(program);
    return result;
}

tensor draft_run(const draft *work, int index)
{
    tensor result = draft_try(work, index, "auto", DRAFT_THREADS);
    ASSERT_OK(result.data);
    return result;
}

void assert_values(tensor actual, shape form, const double *expected, size_t count)
{
    ck_assert_msg(shape_equal(&actual.shape, &form), "the shape of %s is %s", actual.name,
                  shape_format(&actual.shape).text);
    ck_assert_uint_eq(shape_elements(&form), count);
    for (size_t i = 0; i < count; i++) {
        double value = element_real(actual.type, actual.data, i);
        ck_assert_msg(value == expected[i] || fabs(value - expected[i]) <= 1e-5,
                      "element %zu of '%s' is %g, not %g", i, actual.name, value, expected[i]);
    }
}

int count_nodes(const graph *model, op_kind kind)
{
    int count = 0;
    for (int i = 0; i < model->node_count; i++)
        count += model->nodes[i].op == kind;
    return count;
}
