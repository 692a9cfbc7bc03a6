/* Every way of getting an answer from a model. */
#include "routes.h"

#include "formats/cnn/cnn_file.h"

#define PPM_HEADER "P6 8 8 255\n"

enum {
    HEADER_SIZE = sizeof PPM_HEADER - 1,
    PIXELS = TINY_SIDE * TINY_SIDE * 3
};

cnn_model *load_model_kind(int kind)
{
    static const struct {
        const char *name;
        cnn_type weights;
    } kinds[MODEL_KINDS] = {{"m.cnn"}, {"m.pb"}, {"m.tflite"}, {"small.cnn", CNN_INT8}};
    graph *source = tiny_model("class ", 1);
    ASSERT_OK(cnn_file_write(test_path("source.cnn"), source, NULL, 0, &test_error));
    graph_free(source);

    cnn_model *model;
    cnn_export_options options = {sizeof options, .weights = kinds[kind].weights};
    const char *path = test_path(kinds[kind].name);
    ASSERT_OK(cnn_model_load(test_path("source.cnn"), NULL, &model, &test_error) == CNN_OK);
    ASSERT_OK(cnn_export(model, path, &options, &test_error) == CNN_OK);
    cnn_model_free(model);
    ASSERT_OK(cnn_model_load(path, NULL, &model, &test_error) == CNN_OK);
    return model;
}

const float *answer_by(route way, cnn_context *context, uint32_t picture)
{
    uint8_t file[HEADER_SIZE + PIXELS] = PPM_HEADER, *pixels = file + HEADER_SIZE;
    rng stream = rng_keyed(1, RANDOM_TRIAL, picture, 0);
    for (int i = 0; i < PIXELS; i++)
        pixels[i] = (uint8_t)rng_below(&stream, UINT8_MAX + 1);

    if (way == BY_NAME) {
        float values[PIXELS];
        for (int i = 0; i < PIXELS; i++)
            values[i] = (float)pixels[i] / UINT8_MAX;
        cnn_tensor input = {"input", values, CNN_FLOAT32, 4, {1, TINY_SIDE, TINY_SIDE, 3}};
        cnn_tensor output = {"softmax"};
        return cnn_run(context, &input, 1, &output, 1, NULL) == CNN_OK ? output.data : NULL;
    }
    const cnn_prediction *best;
    int height = way == BY_RESIZED_PIXELS ? TINY_SIDE / 2 : TINY_SIDE;
    cnn_status status =
        way == BY_ENCODED
            ? cnn_predict_encoded(context, file, sizeof file, &best, NULL)
            : cnn_predict_pixels(context, pixels, height, TINY_SIDE, 3, 0, &best, NULL);
    return status == CNN_OK ? best->probabilities : NULL;
}
