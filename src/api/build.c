/* The public function that builds an untrained net. */
#include "api/handles.h"

#include "graph/net.h"

#include <cnn/train.h>

static net *read_design(const cnn_train_options *given, cnn_error *error)
{
    if (!given->net == !given->net_text) {
        error_set(error, CNN_ERROR_ARGUMENT, "give either net or net_text");
        return NULL;
    }
    return given->net ? net_load(given->net, error) : net_parse("net_text", given->net_text, error);
}

static bool check_request(const cnn_train_options *given, cnn_error *error)
{
    if (given->height < 0 || given->width < 0 || given->channels < 0 || given->class_count < 0)
        return FAIL(error, CNN_ERROR_ARGUMENT, "a size or the class count is negative");
    return !given->class_names || given->class_count ||
           FAIL(error, CNN_ERROR_ARGUMENT, "class_names needs class_count");
}

static bool add_labels(graph *model, const cnn_train_options *given, cnn_error *error)
{
    for (int i = 0; given->class_names && i < given->class_count; i++) {
        if (!given->class_names[i])
            return FAIL(error, CNN_ERROR_ARGUMENT, "class %d has no name", i);
        if (!graph_add_label(model, given->class_names[i], error))
            return false;
    }
    return true;
}

static graph *build_with(const cnn_train_options *given, cnn_error *error)
{
    net_request request = {given->height, given->width, given->channels, given->class_count};
    net *design = check_request(given, error) ? read_design(given, error) : NULL;
    graph *model = design ? net_build(design, &request, error) : NULL;
    net_free(design);
    if (!model || !add_labels(model, given, error)) {
        graph_free(model);
        return NULL;
    }
    net_initialise(model, 0, INITIALISE_HE, given->seed);
    return model;
}

cnn_status cnn_build(const cnn_train_options *options, cnn_model **model, cnn_error *error)
{
    cnn_error failure;
    cnn_train_options given;
    cnn_model *result = NULL;
    if (REQUIRE(model, &failure) && options_copy(&given, sizeof given, options, &failure)) {
        cnn_load_options loading = {.backend = given.backend};
        result = model_wrap(build_with(&given, &failure), NULL, &loading, &failure);
    }
    if (model)
        *model = result;
    return status_return(result != NULL, &failure, error);
}
