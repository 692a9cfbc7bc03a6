/* Writes graphs as .tflite, reads them back, and compares results; then damages the files.
 * tests/python/test_tflite.py holds the reader and the writer to LiteRT. */
#include "tests/support/support.h"

#include "base/size.h"
#include "formats/listing/listing.h"
#include "formats/tflite/builder.h"
#include "formats/tflite/contents.h"
#include "formats/tflite/flatbuffer.h"
#include "formats/tflite/schema.h"
#include "formats/tflite/tflite.h"
#include "ops/op.h"
#include "passes/passes.h"
#include "runtime/plan.h"

#include <math.h>
#include <stdlib.h>

#define BATCH SHAPE(2, 6, 7, 4)
#define NODE(kind, settings, ...)                                                                  \
    graph_add_node(model, kind, "node", (int[]){__VA_ARGS__}, COUNT_OF(((int[]){__VA_ARGS__})),    \
                   settings, &test_error)
#define LIST(...)                                                                                  \
    graph_add_constant(model, "list", DTYPE_I64, SHAPE(COUNT_OF(((int64_t[]){__VA_ARGS__}))),      \
                       (int64_t[]){__VA_ARGS__}, &test_error)

static int weights(graph *model, shape form)
{
    rng stream = {(uint64_t)model->tensor_count};
    const float *values = test_random_floats(&stream, shape_elements(&form));
    return graph_add_constant(model, "weights", DTYPE_F32, form, values, &test_error);
}

static const attributes padded = {
    .window = {{3, 2}, {2, 1}, {1, 1}, PADDING_EXPLICIT, {2, 0}, {1, 1}}};

static int add_layer(graph *model, op_kind kind, int x)
{
    int vector = weights(model, SHAPE(4));
    switch (kind) {
    case OP_CONV:
        return NODE(OP_RELU, NULL, NODE(kind, &padded, x, weights(model, SHAPE(3, 3, 2, 6))));
    case OP_DEPTHWISE:
        return NODE(kind, &padded, x, weights(model, SHAPE(3, 2, 4, 2)), weights(model, SHAPE(8)));
    case OP_DENSE:
        return NODE(kind, NULL, x, NODE(OP_TANH, NULL, weights(model, SHAPE(4, 5))));
    case OP_BATCH_NORM:
        return NODE(kind, &(attributes){.alpha = 0.1F}, x, weights(model, SHAPE(4)), vector,
                    weights(model, SHAPE(4)), NODE(OP_ABS, NULL, vector));
    default:
        return NODE(kind, &padded, x);
    }
}

/* A use of `kind` on x, whose values are positive, with a float result. */
static int add_case(graph *model, op_kind kind, int x)
{
    static const float scale = 0.01F;
    static const int32_t zero_point = -3;
    const attributes any = {
        .axis = -1, .radius = 1, .type = DTYPE_I32, .alpha = 0.5F, .beta = 0.75F, .bias = 2};
    const attributes to_float = {.type = DTYPE_F32};
    if (op_has(kind, TRAIT_HAS_WEIGHTS | TRAIT_HAS_WINDOW) || kind == OP_BATCH_NORM)
        return add_layer(model, kind, x);
    if (op_has(kind, TRAIT_BINARY))
        return NODE(kind, NULL, x, weights(model, SHAPE(7, 1)));
    if (op_has(kind, TRAIT_REDUCES))
        return NODE(kind, NULL, x, LIST(1, -1));
    switch (kind) {
    case OP_ARG_MAX:
    case OP_CAST:
    case OP_SHAPE:
        return NODE(OP_CAST, &to_float, NODE(kind, &any, x));
    case OP_QUANTISE:
    case OP_DEQUANTISE:
        /* ABS has no integer kernel, and SOFTMAX none for these steps. */
        for (int i = 0; i < 3; i++) {
            x = NODE(i == 0 ? OP_QUANTISE : kind == OP_QUANTISE ? OP_ABS : OP_SOFTMAX, NULL, x);
            model->tensors[x].type = DTYPE_I8;
            model->tensors[x].quantisation = (quantisation){1, 0, &scale, &zero_point};
        }
        return NODE(OP_DEQUANTISE, NULL, x);
    case OP_LAYER_NORM:
        return NODE(kind, &any, x, weights(model, SHAPE(4)), weights(model, SHAPE(4)));
    case OP_PRELU:
        return NODE(kind, NULL, NODE(OP_LOG, NULL, x), weights(model, SHAPE(4)));
    case OP_RESHAPE:
        return NODE(kind, NULL, x, LIST(-1, 42, 4));
    case OP_SQUEEZE:
        return NODE(kind, NULL, NODE(OP_EXPAND_DIMS, &any, x), LIST(4));
    case OP_RESIZE_BILINEAR:
    case OP_RESIZE_NEAREST:
        return NODE(kind, &(attributes){.half_pixel_centers = true}, x, LIST(9, 4));
    case OP_TRANSPOSE:
        return NODE(kind, NULL, x, LIST(0, 3, 1, 2));
    case OP_PAD:
        return NODE(kind, &any, x,
                    NODE(OP_RESHAPE, NULL, LIST(0, 0, 1, 2, 0, 3, 1, 0), LIST(4, 2)));
    case OP_CONCAT:
    case OP_PACK:
        return NODE(kind, &any, x, NODE(OP_NEGATE, NULL, x));
    case OP_STRIDED_SLICE:
        return NODE(kind, &(attributes){.end_mask = 1}, x, LIST(0, 5), LIST(0, 0), LIST(1, -2));
    default:
        return NODE(kind, &any, x);
    }
}

static graph *case_graph(op_kind kind)
{
    graph *model = graph_new(&test_error);
    shape form = BATCH;
    form.dims[0] = UNKNOWN;
    int y = add_case(model, kind, graph_add_input(model, "x", DTYPE_F32, form, &test_error));
    ASSERT_OK(y != NO_TENSOR && graph_rename(model, y, "y", &test_error) &&
              graph_mark_output(model, y, &test_error));
    return model;
}

/* The first output for a fixed input, or NULL if the graph cannot be planned. */
static const float *run(const graph *model, shape *result)
{
    const feed given = {model->inputs[0], BATCH};
    plan_request request = {&given, model->outputs, 1, 1};
    ASSERT_OK(compute_select(&request.compute, NULL, NULL, 1, &test_error));
    plan *program = plan_new(model, &request, &test_error);
    context *state = program ? context_new(program, NULL, &test_error) : NULL;
    float *values = NULL;
    if (state) {
        rng stream = {1};
        float *x = context_feed(state, 0);
        for (size_t i = 0; i < tensor_bytes(plan_tensor(program, given.tensor)) / sizeof *x; i++)
            x[i] = rng_uniform(&stream, 0.1F, 2);
        context_run(state);
        const tensor *output = plan_tensor(program, model->outputs[0]);
        *result = output->shape;
        values = test_memory(tensor_bytes(output) + 1, 1);
        memcpy(values, context_fetch(state, 0), tensor_bytes(output));
    }
    context_free(state);
    plan_free(program);
    return values;
}

static buffer written(op_kind kind)
{
    graph *model = case_graph(kind);
    buffer file = {0};
    ASSERT_OK(pass_decompose(model, &test_error));
    ASSERT_OK(tflite_write(model, &file, &test_error));
    graph_free(model);
    return file;
}

static bytes contents_of(const buffer *file)
{
    return (bytes){file->data, file->size};
}

START_TEST(every_op_survives_writing_and_reading)
{
    graph *model = case_graph((op_kind)_i);
    buffer file = written((op_kind)_i);
    graph *copy = tflite_read(contents_of(&file), &test_error);
    ASSERT_OK(copy);
    ck_assert_str_eq(copy->tensors[copy->inputs[0]].name, "x");
    ck_assert_str_eq(copy->tensors[copy->outputs[0]].name, "y");
    ck_assert_int_eq(copy->tensors[copy->inputs[0]].shape.dims[0], UNKNOWN);

    shape expected_shape, actual_shape;
    const float *expected = run(model, &expected_shape), *actual = run(copy, &actual_shape);
    ASSERT_OK(expected && actual);
    ck_assert(shape_equal(&expected_shape, &actual_shape));
    ck_assert_double_le(test_relative_error(actual, expected, shape_elements(&actual_shape)), 1e-5);
    graph_free(copy);
    graph_free(model);
    buffer_free(&file);
}
END_TEST

START_TEST(the_listing_has_the_files_own_words)
{
    buffer file = written(OP_CONV);
    listing *list = tflite_list(contents_of(&file), NULL, &test_error);
    ASSERT_OK(list);
    ck_assert_int_eq(list->fault_count, 0);
    ck_assert_int_eq(list->node_count, 2);
    const listing_node *conv = &list->nodes[1];
    ck_assert_str_eq(conv->op, "CONV_2D");
    ck_assert_int_eq(conv->version, 6);
    ck_assert_int_eq(listing_attribute_integer(conv, "stride_h", 0), 2);
    ck_assert_str_eq(listing_attribute_text(conv, "fused_activation_function", ""), "RELU");
    const listing_tensor *filter = &list->tensors[conv->inputs[1].tensor];
    ck_assert(shape_equal(&filter->shape, &SHAPE(6, 3, 3, 2)));
    ck_assert_uint_eq((size_t)(filter->value->data.data - file.data) % 16, 0);
    ck_assert_str_eq(list->outputs[0].alias, "y");
    listing_free(list);
    buffer_free(&file);
}
END_TEST

START_TEST(every_truncation_is_refused)
{
    buffer file = written(OP_DEPTHWISE);
    for (size_t size = 8; size < file.size; size++) {
        uint8_t *part = memcpy(malloc(size), file.data, size);
        ASSERT_FAILS(tflite_read((bytes){part, size}, &test_error), "truncated or damaged");
        free(part);
    }
    buffer_free(&file);
}
END_TEST

START_TEST(damaged_files_fail_with_a_message_or_can_be_written_again)
{
    buffer file = written((op_kind)_i);
    uint8_t *damaged = malloc(file.size);
    rng stream = {(uint64_t)_i};
    int refused = 0;
    for (int trial = 0; trial < 300; trial++) {
        memcpy(damaged, file.data, file.size);
        for (int i = 0; i <= trial % 3; i++)
            damaged[rng_below(&stream, (uint32_t)file.size)] ^= 1U << rng_below(&stream, 8);
        listing_free(tflite_list((bytes){damaged, file.size}, NULL, &test_error));
        test_error.message[0] = '\0';
        graph *model = tflite_read((bytes){damaged, file.size}, &test_error);
        buffer again = {0};
        bool ok = model && tflite_write(model, &again, &test_error);
        ck_assert(ok ? tflite_recognise(contents_of(&again)) : test_error.message[0] != '\0');
        refused += !ok;
        buffer_free(&again);
        graph_free(model);
    }
    ck_assert_int_gt(refused, 0);
    free(damaged);
    buffer_free(&file);
}
END_TEST

/* More scales than output channels: one for each input channel, or for each weight. */
START_TEST(scales_that_do_not_go_by_output_channel_are_refused)
{
    static const float scales[] = {1, 1, 1, 1, 1, 1, 1, 1};
    static const int32_t zeros[COUNT_OF(scales)];
    graph *model = graph_new(&test_error);
    ASSERT_OK(model);
    int x = graph_add_input(model, "x", DTYPE_I8, SHAPE(1, 1, 1, 4), &test_error);
    int w = graph_add_constant(model, "w", DTYPE_I8, SHAPE(1, 1, 4, 2), NULL, &test_error);
    attributes settings = {.window = {.stride = {1, 1}, .dilation = {1, 1}}};
    int y = graph_add_node(model, OP_CONV, "y", (int[]){x, w}, 2, &settings, &test_error);
    ASSERT_OK(y != NO_TENSOR && graph_mark_output(model, y, &test_error));
    model->tensors[y].type = DTYPE_I8;
    model->tensors[x].quantisation = model->tensors[y].quantisation =
        (quantisation){1, 0, scales, zeros};
    model->tensors[w].quantisation = (quantisation){_i ? 8 : 4, _i ? 3 : 2, scales, zeros};
    buffer file = {0};
    ASSERT_FAILS(tflite_write(model, &file, &test_error), "go by output channel");
    buffer_free(&file);
    graph_free(model);
}
END_TEST

START_TEST(a_cycle_is_refused)
{
    static const int32_t first[] = {0}, second[] = {1};
    tflite_tensor tensors[] = {{.name = "a"}, {.name = "b"}};
    tflite_operator operators[] = {
        {.code = {BUILTIN_RELU, 1}, .inputs = {first, 1}, .outputs = {second, 1}},
        {.code = {BUILTIN_RELU, 1}, .inputs = {second, 1}, .outputs = {first, 1}},
    };
    tflite_subgraph subgraph = {tensors, operators, 2, 2, .outputs = {second, 1}};
    buffer file = {0};
    ASSERT_OK(tflite_encode(&subgraph, (bytes){0}, &file, &test_error));
    ASSERT_FAILS(tflite_read(contents_of(&file), &test_error), "cycle");
    buffer_free(&file);
}
END_TEST

START_TEST(one_object_behind_many_offsets_is_refused)
{
    const size_t count = 10000;
    buffer file = {0};
    flat_begin(&file, TFLITE_IDENTIFIER);
    size_t root = flat_add_table(&file, FLAT_ROOT, MODEL_SLOTS);
    size_t links =
        flat_add_list(&file, flat_link(&file, root, MODEL_SUBGRAPHS), NULL, count, FLAT_WORD);
    size_t subgraph = flat_add_table(&file, links, SUBGRAPH_SLOTS);
    flat_add_list(&file, flat_link(&file, subgraph, SUBGRAPH_INPUTS), NULL, count, FLAT_WORD);
    for (size_t link = links; link < links + count * FLAT_WORD; link += FLAT_WORD)
        memcpy(file.data + link, &(uint32_t){(uint32_t)(subgraph - link)}, FLAT_WORD);
    ASSERT_FAILS(tflite_list(contents_of(&file), NULL, &test_error), "too many times");
    buffer_free(&file);
}
END_TEST

START_TEST(metadata_gives_labels_and_the_pixel_range)
{
    const char *path = test_shared("models/tflite_mobilenet_v1_metadata/model.tflite");
    mapped_file file;
    if (!path)
        return;
    ASSERT_OK(file_map(path, &file, &test_error));
    graph *model = tflite_read(file.contents, &test_error);
    ASSERT_OK(model);
    ck_assert_int_eq(model->label_count, 1001);
    ck_assert_str_eq(model->labels[768], "rubber eraser");
    ck_assert(model->preprocessing.known);
    ck_assert_int_eq(model->preprocessing.height, 224);
    ck_assert_float_eq(model->preprocessing.mean[2], 127.5F);
    ck_assert_float_eq(model->preprocessing.deviation[0], 127.5F);
    graph_free(model);

    /* Without the end of its archive, the model has no labels and still loads. */
    model = tflite_read((bytes){file.contents.data, file.contents.size - 10}, &test_error);
    ASSERT_OK(model);
    ck_assert_int_eq(model->label_count, 0);
    graph_free(model);
    file_unmap(&file);
}
END_TEST

void test_cases(TCase *cases)
{
    tcase_add_loop_test(cases, every_op_survives_writing_and_reading, 0, OP_COUNT);
    tcase_add_test(cases, the_listing_has_the_files_own_words);
    tcase_add_test(cases, every_truncation_is_refused);
    tcase_add_loop_test(cases, damaged_files_fail_with_a_message_or_can_be_written_again, 0,
                        OP_COUNT);
    tcase_add_loop_test(cases, scales_that_do_not_go_by_output_channel_are_refused, 0, 2);
    tcase_add_test(cases, a_cycle_is_refused);
    tcase_add_test(cases, one_object_behind_many_offsets_is_refused);
    tcase_add_test(cases, metadata_gives_labels_and_the_pixel_range);
}
