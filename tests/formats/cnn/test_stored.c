/* Files that earlier releases wrote still open and give the same results. Never rewrite them. */
#include "tests/support/support.h"

#include "base/size.h"
#include "formats/npy/npy.h"

#include <cnn/cnn.h>

static const char *const names[] = {"v1-f32.cnn",  "v1-f16.cnn", "v1-int8-weights.cnn",
                                    "v1-int8.cnn", "v1.ckpt",    "v1-tuned.ckpt"};

START_TEST(gives_its_recorded_result)
{
    region memory = {0};
    tensor x, expected;
    ASSERT_OK(npy_read(test_stored("input.npy"), &x, &memory, &test_error));
    ASSERT_OK(npy_read(test_stored(region_format(&memory, &test_error, "%s.npy", names[_i])),
                       &expected, &memory, &test_error));
    cnn_model *model;
    cnn_context *context;
    ASSERT_OK(cnn_model_load(test_stored(names[_i]), NULL, &model, &test_error) == CNN_OK);
    ck_assert_str_eq(cnn_model_label(model, 2), "rows");
    ASSERT_OK(cnn_context_new(model, &context, &test_error) == CNN_OK);
    cnn_tensor input = {"input", x.data, CNN_FLOAT32, x.shape.rank}, output = {"softmax"};
    memcpy(input.dims, x.shape.dims, sizeof input.dims);
    ASSERT_OK(cnn_run(context, &input, 1, &output, 1, &test_error) == CNN_OK);
    ck_assert_mem_eq(output.dims, expected.shape.dims, 2 * sizeof(int64_t));
    ck_assert_double_lt(
        test_relative_error(output.data, expected.data, shape_elements(&expected.shape)), 1e-4);
    cnn_context_free(context);
    cnn_model_free(model);
    region_free(&memory);
}
END_TEST

void test_cases(TCase *cases)
{
    tcase_add_loop_test(cases, gives_its_recorded_result, 0, COUNT_OF(names));
}
