/* Every way of getting an answer from a model, for the tests that repeat them many times. Nothing
 * here asserts, since Check's assertions are slow and belong to the main thread. */
#ifndef TESTS_API_ROUTES_H
#define TESTS_API_ROUTES_H

#include "tests/formats/tiny_model.h"

#include <cnn/cnn.h>

typedef enum route {
    BY_PIXELS,
    BY_RESIZED_PIXELS,
    BY_ENCODED,
    BY_NAME,
    ROUTE_COUNT
} route;

enum {
    MODEL_KINDS = 4
};

/* The tiny model as a .cnn, a .pb, a .tflite or with int8 weights. */
cnn_model *load_model_kind(int kind);

/* The probabilities of picture number `picture`, or NULL after a failure. */
const float *answer_by(route way, cnn_context *context, uint32_t picture);

#endif
