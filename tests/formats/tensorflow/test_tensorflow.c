/* Importing and exporting GraphDefs, as far as that can be tested without TensorFlow. */
#include "tests/support/support.h"

#include "base/size.h"
#include "formats/tensorflow/tensorflow.h"
#include "runtime/plan.h"

#include <stdlib.h>

#define NODE(name, op, rest) "node { name: '" name "' op: '" op "' " rest " }\n"
#define ATTRIBUTE(key, value) "attr { key: '" key "' value { " value " } } "
#define FLOATS ATTRIBUTE("T", "type: DT_FLOAT")
#define CONSTANT(name, tensor) NODE(name, "Const", ATTRIBUTE("value", "tensor { " tensor " }"))
#define WINDOW ATTRIBUTE("strides", "list { i: [1, 1, 1, 1] }") ATTRIBUTE("padding", "s: 'SAME'")

/* y = 2 * (x summed over its two channels), swapped left to right, through a function, a dropout
 * and a conditional. */
/* clang-format off */
static const char sample[] =
    NODE("x", "Placeholder", ATTRIBUTE("dtype", "type: DT_FLOAT")
         ATTRIBUTE("shape", "shape { dim { size: -1 } dim { size: 1 } dim { size: 2 } dim { size: 2 } }"))
    CONSTANT("filter", "dtype: DT_FLOAT float_val: 1 "
             "tensor_shape { dim { size: 1 } dim { size: 1 } dim { size: 2 } dim { size: 1 } }")
    NODE("conv", "Conv2D", "input: ['x', 'filter'] " FLOATS WINDOW)
    NODE("keep", "Placeholder", ATTRIBUTE("dtype", "type: DT_FLOAT"))
    NODE("size", "Shape", "input: 'conv' " FLOATS)
    NODE("noise", "RandomUniform", "input: 'size'")
    NODE("sum", "Add", "input: ['keep', 'noise'] " FLOATS)
    NODE("mask", "Floor", "input: 'sum' " FLOATS)
    NODE("scaled", "RealDiv", "input: ['conv', 'keep'] " FLOATS)
    NODE("dropout", "Mul", "input: ['scaled', 'mask'] " FLOATS)
    NODE("training", "Placeholder", ATTRIBUTE("dtype", "type: DT_BOOL"))
    NODE("branch", "Switch", "input: ['dropout', 'training'] " FLOATS)
    NODE("unused", "Sin", "input: 'branch:1' " FLOATS)
    NODE("call", "PartitionedCall", "input: 'branch' " ATTRIBUTE("f", "func { name: 'twice' }"))
    NODE("merged", "Merge", "input: ['unused', 'call'] " FLOATS)
    CONSTANT("axis", "dtype: DT_INT32 int_val: 2")
    NODE("halves", "Split", "input: ['axis', 'merged'] " FLOATS ATTRIBUTE("num_split", "i: 2"))
    NODE("y", "ConcatV2", "input: ['halves:1', 'halves', 'axis', '^conv'] " FLOATS)
    "library { function { signature { name: 'twice' input_arg { name: 'a' type: DT_FLOAT } "
    "output_arg { name: 'b' type: DT_FLOAT } } node_def { name: 'add' op: 'AddV2' "
    "input: ['a', 'a'] } ret { key: 'b' value: 'add:z:0' } } }";
/* clang-format on */

static listing *list_text(const char *text)
{
    listing *list = tensorflow_list_bytes((bytes){(const uint8_t *)text, strlen(text)},
                                          FORMAT_GRAPH_TEXT, &test_error);
    ASSERT_OK(list);
    return list;
}

static graph *import_wire(const buffer *wire)
{
    listing *list =
        tensorflow_list_bytes((bytes){wire->data, wire->size}, FORMAT_GRAPH_DEF, &test_error);
    graph *model = list ? tensorflow_import(list, NULL, &test_error) : NULL;
    listing_free(list);
    return model;
}

static buffer sample_wire(void)
{
    listing *list = list_text(sample);
    buffer wire = {0};
    ASSERT_OK(tensorflow_encode_listing(list, &wire, &test_error));
    listing_free(list);
    return wire;
}

static void check_sample(const graph *model)
{
    ck_assert_int_eq(model->input_count, 1);
    ck_assert_int_eq(model->output_count, 1);
    ck_assert_str_eq(model->tensors[model->outputs[0]].name, "y");
    plan_request request = {&(feed){model->inputs[0], SHAPE(1, 1, 2, 2)}, model->outputs, 1, 1};
    ASSERT_OK(compute_select(&request.compute, "reference", NULL, 1, &test_error));
    plan *program = plan_new(model, &request, &test_error);
    ASSERT_OK(program);
    context *state = context_new(program, NULL, &test_error);
    ASSERT_OK(state);
    const float x[] = {1, 2, 3, 4}, y[] = {14, 6};
    memcpy(context_feed(state, 0), x, sizeof x);
    context_run(state);
    ck_assert_double_eq(test_relative_error(context_fetch(state, 0), y, COUNT_OF(y)), 0);
    context_free(state);
    plan_free(program);
}

START_TEST(a_graph_is_imported_and_written_back)
{
    buffer wire = sample_wire(), written = {0};
    graph *model = import_wire(&wire);
    buffer_free(&wire);
    ASSERT_OK(model);
    check_sample(model);
    ck_assert_str_eq(graph_property(model, TENSORFLOW_ASSUMED_PREFIX "training"), "0");
    ASSERT_OK(tensorflow_encode(model, &written, &test_error));
    graph_free(model);
    model = import_wire(&written);
    ASSERT_OK(model);
    check_sample(model);
    graph_free(model);
    buffer_free(&written);
}
END_TEST

START_TEST(a_listing_is_encoded_without_its_raw_bytes)
{
    listing *list = list_text(sample);
    for (listing_node *item = list->nodes; item < list->nodes + list->node_count; item++) {
        item->raw = (bytes){0};
        for (int i = 0; i < item->attribute_count; i++)
            if (item->attributes[i].kind != ATTRIBUTE_OTHER)
                item->attributes[i].raw = (bytes){0};
    }
    buffer wire = {0};
    ASSERT_OK(tensorflow_encode_listing(list, &wire, &test_error));
    listing_free(list);
    graph *model = import_wire(&wire);
    ASSERT_OK(model);
    check_sample(model);
    graph_free(model);
    buffer_free(&wire);
}
END_TEST

START_TEST(names_are_made_legal_and_distinct)
{
    graph *model = graph_new(&test_error);
    ASSERT_OK(model);
    int last = graph_add_input(model, "in:0", DTYPE_F32, SHAPE(1, 2), &test_error);
    last = graph_add_node(model, OP_RELU, "a;b", &last, 1, NULL, &test_error);
    last = graph_add_node(model, OP_TANH, "_c", &last, 1, NULL, &test_error);
    last = graph_add_node(model, OP_EXP, "a b", &last, 1, NULL, &test_error);
    buffer wire = {0};
    ASSERT_OK(graph_mark_output(model, last, &test_error) &&
              tensorflow_encode(model, &wire, &test_error));
    graph_free(model);
    listing *list =
        tensorflow_list_bytes((bytes){wire.data, wire.size}, FORMAT_GRAPH_DEF, &test_error);
    ASSERT_OK(list);
    const char *const expected[] = {"in", "a_b_1", "t_c", "a_b"};
    ck_assert_int_eq(list->node_count, COUNT_OF(expected));
    for (int i = 0; i < list->node_count; i++)
        ck_assert_str_eq(list->nodes[i].name, expected[i]);
    listing_free(list);
    buffer_free(&wire);
}
END_TEST

START_TEST(a_very_deep_graph_needs_no_stack)
{
    enum {
        DEPTH = 100000
    };
    buffer text = {0};
    for (int i = DEPTH; i > 0; i--)
        buffer_printf(&text, NODE("n%d", "Relu", "input: 'n%d'"), i, i - 1);
    buffer_printf(&text, NODE("n0", "Placeholder", ""));
    listing *list = list_text(buffer_text(&text));
    graph *model = tensorflow_import(list, NULL, &test_error);
    ASSERT_OK(model);
    ck_assert_int_eq(model->node_count, DEPTH);
    graph_free(model);
    listing_free(list);
    buffer_free(&text);
}
END_TEST

/* Each copy is a heap block of its own, so that a sanitiser sees any read past its end. */
START_TEST(damaged_graphs_give_a_valid_model_or_a_message)
{
    enum {
        TRIALS = 4000
    };
    buffer wire = sample_wire();
    rng stream = rng_keyed(1, RANDOM_TRIAL, 0, 0);
    int refused = 0;
    for (int trial = 0; trial < TRIALS; trial++) {
        buffer copy = {.size = trial % 8 ? wire.size : 1 + rng_below(&stream, (uint32_t)wire.size)};
        copy.data = memory_new(copy.size, 1, &test_error);
        ASSERT_OK(copy.data);
        memcpy(copy.data, wire.data, copy.size);
        for (int i = 0; i <= trial % 2; i++)
            copy.data[rng_below(&stream, (uint32_t)copy.size)] ^= 1U << rng_below(&stream, 8);
        test_error = (cnn_error){0};
        graph *model = import_wire(&copy);
        ck_assert(model ? graph_validate(model, &test_error) : test_error.message[0] != '\0');
        refused += !model;
        graph_free(model);
        free(copy.data);
    }
    ck_assert(refused > 0 && refused < TRIALS);
    buffer_free(&wire);
}
END_TEST

void test_cases(TCase *cases)
{
    tcase_add_test(cases, a_graph_is_imported_and_written_back);
    tcase_add_test(cases, a_listing_is_encoded_without_its_raw_bytes);
    tcase_add_test(cases, names_are_made_legal_and_distinct);
    tcase_add_test(cases, a_very_deep_graph_needs_no_stack);
    tcase_add_test(cases, damaged_graphs_give_a_valid_model_or_a_message);
}
