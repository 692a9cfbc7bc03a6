/* Nets: their text, their sizes and the graphs that are built from them. */
#include "base/size.h"
#include "graph/net.h"
#include "runtime/infer.h"
#include "tests/support/support.h"

#include <math.h>

static const char EVERY_LAYER[] = "input 17x20x3 classes 4\n"
                                  "conv 3x5 8 stride 2x1 padding valid bn\n"
                                  "depthwise 3x3 dilation 2 linear\n"
                                  "residual\n"
                                  "  conv 3x3 6 stride 2 padding 1\n"
                                  "shortcut\n"
                                  "  conv 1x1 6 stride 2\n"
                                  "end\n"
                                  "pool 3x3 stride 1\n"
                                  "avgpool\n"
                                  "globalpool\n"
                                  "dense 5 bn\n"
                                  "dropout 0.05\n"
                                  "dense classes\n";

static const char *printed(const char *text)
{
    net *design = net_parse("my.net", text, &test_error);
    ASSERT_OK(design);
    buffer out = {0};
    ASSERT_OK(net_print(design, &(net_request){0}, &out, &test_error));
    char *copy = memcpy(test_memory(out.size + 1, 1), out.data, out.size);
    buffer_free(&out);
    net_free(design);
    return copy;
}

static graph *built(const char *text, net_request request)
{
    net *design = net_parse("my.net", text, &test_error);
    graph *model = design ? net_build(design, &request, &test_error) : NULL;
    net_free(design);
    return model;
}

static const struct {
    const char *name;
    uint64_t parameters;
} SIZES[] = {
    {"linear", 7850},     {"lenet", 1663370}, {"mnist", 2365450},     {"vgg-small", 13905890},
    {"vgg16", 104908610}, {"resnet8", 77946}, {"resnet18", 11689512},
};

START_TEST(built_in_nets_have_their_published_sizes)
{
    net *design = net_load(SIZES[_i].name, &test_error);
    layer_cost total;
    ASSERT_OK(design && net_measure(design, &(net_request){0}, NULL, &total, &test_error));
    ck_assert_uint_eq(total.parameters, SIZES[_i].parameters);
    net_free(design);
}
END_TEST

static void assert_shapes_are_inferred(graph *model)
{
    ASSERT_OK(model && graph_validate(model, &test_error));
    graph *inferred = graph_copy(model, false, &test_error);
    ASSERT_OK(inferred && infer_graph(inferred, &test_error));
    for (int i = 0; i < model->tensor_count; i++) {
        ck_assert_msg(shape_equal(&model->tensors[i].shape, &inferred->tensors[i].shape), "%s",
                      model->tensors[i].name);
        ck_assert_int_eq(model->tensors[i].type, inferred->tensors[i].type);
    }
    graph_free(inferred);
    graph_free(model);
}

START_TEST(stated_shapes_are_those_that_the_runtime_infers)
{
    assert_shapes_are_inferred(built(EVERY_LAYER, (net_request){0}));
    for (int i = 0; net_builtin_name(i); i++) {
        net *design = net_load(net_builtin_name(i), &test_error);
        net_request odd = {19, 33, 1, 3, (standardisation)(i % 3)};
        assert_shapes_are_inferred(net_build(design, &odd, &test_error));
        net_free(design);
    }
}
END_TEST

START_TEST(logits_and_residual_branches_have_no_relu)
{
    graph *model =
        built("input 4x4x1\nresidual\nconv 3 1 bn\nconv 3 1\nend\ndense 3\ndense classes",
              (net_request){0});
    static const op_kind expected[] = {OP_CONV, OP_BATCH_NORM, OP_RELU,    OP_CONV,
                                       OP_ADD,  OP_RELU,       OP_RESHAPE, OP_DENSE,
                                       OP_RELU, OP_DENSE,      OP_SOFTMAX, OP_ARG_MAX};
    ck_assert_int_eq(model->node_count, COUNT_OF(expected));
    for (int i = 0; i < model->node_count; i++)
        ck_assert_int_eq(model->nodes[i].op, expected[i]);
    ck_assert_int_eq(model->inputs[0], graph_find(model, "input"));
    ck_assert_int_eq(model->outputs[0], graph_find(model, "softmax"));
    ck_assert_int_eq(model->outputs[1], graph_find(model, "output"));
    graph_free(model);
}
END_TEST

START_TEST(printed_text_reads_back_as_the_same_net)
{
    const char *once = printed(EVERY_LAYER);
    ck_assert_str_eq(printed(once), once);
    ck_assert_ptr_nonnull(strstr(once, "conv 3x5 8 stride 2x1 padding valid bn "));
    ck_assert_ptr_nonnull(strstr(once, "depthwise 3x3 dilation 2 linear "));
    ck_assert_ptr_nonnull(strstr(once, "  conv 3x3 6 stride 2 padding 1 "));
    ck_assert_ptr_nonnull(strstr(once, "dropout 0.05 "));
}
END_TEST

START_TEST(spelling_does_not_matter)
{
    ck_assert_str_eq(printed("\xef\xbb\xbf# mine\r\nINPUT: 8\u00d78\u00d71\r\n\r\n"
                             "\tConv 3, 4,\u00a0stride=2  # first\rdropout .50\ndense n"),
                     printed("input 8x8x1\nconv 3x3 4 stride 2\ndropout 0.5\ndense classes\n"));
}
END_TEST

static const struct {
    const char *text, *message;
} MISTAKES[] = {
    {"# nothing\n", "has no layers"},
    {"input 8x8x1\n\ncnov 3x3 4\n", "my.net, line 3: 'cnov' is not a layer; did you mean 'conv'?"},
    {"conv 3x3\n", "line 1: expected the number of channels"},
    {"conv 3x3x3 4\n", "line 1: expected a size"},
    {"conv 3x3 0\n", "line 1: '0' is outside"},
    {"conv 3x3 99999999999999999999\n", "is outside"},
    {"conv 3x3 4 strde 2\n", "not 'strde'"},
    {"dropout 1.0\n", "line 1: expected the share"},
    {"dropout 0,5\n", "line 1: expected"},
    {"input 3x32x32\n", "line 1: an input has 1 channel or 3"},
    {"pool\ninput 8x8x1\n", "line 2: a net has one input line"},
    {"dense classes\nsoftmax\n", "line 2: 'softmax' is not a layer; a softmax follows"},
    {"dense classes\ndense 4\n", "line 1: 'dense classes' gives the logits"},
    {"conv 3x3 4\n", "line 1: the last layer must be"},
    {"residual\nconv 3 4\ndense classes\n", "line 3: the block at line 1 has no 'end'"},
    {"residual\nend\n", "line 2: the residual block has no layers"},
    {"shortcut\n", "line 1: 'shortcut' has no 'residual'"},
    {"dense classes\n", "the size is unknown"},
    {"input 8x8x1\ndense 4\npool\ndense classes\n", "line 3: 'pool' needs an image"},
    {"input 4x4x1\nconv 5 4 padding valid\ndense classes\n", "line 2: a window of 5 does not fit"},
    {"input 4x4x1\npool padding 2\ndense classes\n", "line 2: the padding must be smaller"},
    {"input 8x8x1\nresidual\nconv 3 4\nend\ndense classes\n", "line 4: the block's branches"},
    {"input 8x8x1 classes 3\ndense 10\n", "line 2: the last layer has 10 units for 3 classes"},
    {"input 16384x16384x3\ndense classes\n", "line 2: the layer would have"},
};

START_TEST(mistakes_are_reported_with_their_line)
{
    ASSERT_FAILS(built(MISTAKES[_i].text, (net_request){0}), MISTAKES[_i].message);
}
END_TEST

START_TEST(unknown_names_and_binary_files_are_refused)
{
    ASSERT_FAILS(net_load("resnet-8", &test_error), "did you mean 'resnet8'?");
    ASSERT_FAILS(net_load(test_write("a.net", "\211PNG\0\0\0\1", 8), &test_error), "a.net");
}
END_TEST

static double deviation_of(const graph *model, const char *name, double *largest)
{
    const tensor *item = &model->tensors[graph_find(model, name)];
    const float *values = item->data;
    size_t count = shape_elements(&item->shape);
    double squares = *largest = 0;
    for (size_t i = 0; i < count; i++) {
        squares += values[i] * values[i];
        *largest = fmax(*largest, fabsf(values[i]));
    }
    return sqrt(squares / (double)count);
}

START_TEST(weights_have_the_spread_that_was_asked_for)
{
    graph *model = built("input 4x4x3\nconv 5 200\ndense classes", (net_request){0});
    double largest;
    net_initialise(model, 0, INITIALISE_HE, 1);
    ck_assert_double_eq_tol(deviation_of(model, "conv1/weights", &largest), sqrt(2.0 / 75), 3e-3);
    ck_assert_double_eq(deviation_of(model, "conv1/bias", &largest), 0);

    /* Truncation at two deviations leaves 88% of the spread. */
    net_initialise(model, 0, INITIALISE_TUTORIAL, 1);
    ck_assert_double_eq_tol(deviation_of(model, "conv1/weights", &largest), 0.088, 2e-3);
    ck_assert_double_le(largest, 0.2F);
    ck_assert_double_eq_tol(deviation_of(model, "logits/bias", &largest), 0.1, 1e-6);
    graph_free(model);
}
END_TEST

void test_cases(TCase *cases)
{
    tcase_add_loop_test(cases, built_in_nets_have_their_published_sizes, 0, COUNT_OF(SIZES));
    tcase_add_test(cases, stated_shapes_are_those_that_the_runtime_infers);
    tcase_add_test(cases, logits_and_residual_branches_have_no_relu);
    tcase_add_test(cases, printed_text_reads_back_as_the_same_net);
    tcase_add_test(cases, spelling_does_not_matter);
    tcase_add_loop_test(cases, mistakes_are_reported_with_their_line, 0, COUNT_OF(MISTAKES));
    tcase_add_test(cases, unknown_names_and_binary_files_are_refused);
    tcase_add_test(cases, weights_have_the_spread_that_was_asked_for);
}
