/* The names that TensorFlow's messages give their fields in text form. */
#include "formats/tensorflow/text_format.h"

#include "formats/tensorflow/schema.h"

static const text_field dimension[] = {{"size", DIMENSION_SIZE, TEXT_INTEGER}, {0}};

static const text_field tensor_shape[] = {
    {"dim", SHAPE_DIMENSION, TEXT_MESSAGE, dimension},
    {"unknown_rank", SHAPE_UNKNOWN_RANK, TEXT_INTEGER},
    {0},
};

static const text_field tensor_proto[] = {
    {"dtype", TENSOR_TYPE, TEXT_INTEGER},
    {"tensor_shape", TENSOR_SHAPE, TEXT_MESSAGE, tensor_shape},
    {"tensor_content", TENSOR_CONTENT, TEXT_STRING},
    {"float_val", TENSOR_FLOATS, TEXT_FLOAT},
    {"double_val", TENSOR_DOUBLES, TEXT_DOUBLE},
    {"int_val", TENSOR_INTS, TEXT_INTEGER},
    {"string_val", TENSOR_STRINGS, TEXT_STRING},
    {"scomplex_val", TENSOR_COMPLEX, TEXT_FLOAT},
    {"int64_val", TENSOR_INT64S, TEXT_INTEGER},
    {"bool_val", TENSOR_BOOLS, TEXT_INTEGER},
    {"dcomplex_val", TENSOR_DOUBLE_COMPLEX, TEXT_DOUBLE},
    {"half_val", TENSOR_HALVES, TEXT_INTEGER},
    {"uint32_val", TENSOR_UINT32S, TEXT_INTEGER},
    {"uint64_val", TENSOR_UINT64S, TEXT_INTEGER},
    {0},
};

/* An attribute can name a function, which has attributes. */
static const text_field attribute_entry[3];

static const text_field function_reference[] = {
    {"name", FUNCTION_REFERENCE_NAME, TEXT_STRING},
    {"attr", FUNCTION_REFERENCE_ATTRIBUTE, TEXT_MESSAGE, attribute_entry},
    {0},
};

#define ATTRIBUTE_ITEMS                                                                            \
    {"s", ATTR_TEXT, TEXT_STRING}, {"i", ATTR_INTEGER, TEXT_INTEGER},                              \
        {"f", ATTR_REAL, TEXT_FLOAT}, {"b", ATTR_BOOL, TEXT_INTEGER},                              \
        {"type", ATTR_TYPE, TEXT_INTEGER}, {"shape", ATTR_SHAPE, TEXT_MESSAGE, tensor_shape},      \
    {                                                                                              \
        "tensor", ATTR_TENSOR, TEXT_MESSAGE, tensor_proto                                          \
    }

static const text_field attribute_list[] = {
    ATTRIBUTE_ITEMS,
    {"func", ATTR_LIST_FUNCTION, TEXT_MESSAGE, function_reference},
    {0},
};

static const text_field attribute_value[] = {
    ATTRIBUTE_ITEMS,
    {"list", ATTR_LIST, TEXT_MESSAGE, attribute_list},
    {"placeholder", ATTR_PLACEHOLDER, TEXT_STRING},
    {"func", ATTR_FUNCTION, TEXT_MESSAGE, function_reference},
    {0},
};

static const text_field attribute_entry[3] = {
    {"key", ENTRY_KEY, TEXT_STRING},
    {"value", ENTRY_VALUE, TEXT_MESSAGE, attribute_value},
    {0},
};

static const text_field node_def[] = {
    {"name", NODE_DEF_NAME, TEXT_STRING},
    {"op", NODE_DEF_OP, TEXT_STRING},
    {"input", NODE_DEF_INPUT, TEXT_STRING},
    {"device", NODE_DEF_DEVICE, TEXT_STRING},
    {"attr", NODE_DEF_ATTRIBUTE, TEXT_MESSAGE, attribute_entry},
    {0},
};

static const text_field arg_def[] = {
    {"name", ARG_DEF_NAME, TEXT_STRING},
    {"type", ARG_DEF_TYPE, TEXT_INTEGER},
    {0},
};

static const text_field op_def[] = {
    {"name", OP_DEF_NAME, TEXT_STRING},
    {"input_arg", OP_DEF_INPUT, TEXT_MESSAGE, arg_def},
    {"output_arg", OP_DEF_OUTPUT, TEXT_MESSAGE, arg_def},
    {0},
};

static const text_field text_entry[] = {
    {"key", ENTRY_KEY, TEXT_STRING},
    {"value", ENTRY_VALUE, TEXT_STRING},
    {0},
};

static const text_field function_def[] = {
    {"signature", FUNCTION_SIGNATURE, TEXT_MESSAGE, op_def},
    {"node_def", FUNCTION_NODE, TEXT_MESSAGE, node_def},
    {"ret", FUNCTION_RESULT, TEXT_MESSAGE, text_entry},
    {0},
};

static const text_field library[] = {{"function", LIBRARY_FUNCTION, TEXT_MESSAGE, function_def},
                                     {0}};

static const text_field versions[] = {
    {"producer", VERSIONS_PRODUCER, TEXT_INTEGER},
    {"min_consumer", VERSIONS_MIN_CONSUMER, TEXT_INTEGER},
    {0},
};

const text_field graph_def_text[] = {
    {"node", GRAPH_DEF_NODE, TEXT_MESSAGE, node_def},
    {"library", GRAPH_DEF_LIBRARY, TEXT_MESSAGE, library},
    {"versions", GRAPH_DEF_VERSIONS, TEXT_MESSAGE, versions},
    {0},
};

static const text_field tensor_info[] = {{"name", TENSOR_INFO_NAME, TEXT_STRING}, {0}};

static const text_field tensor_info_entry[] = {
    {"key", ENTRY_KEY, TEXT_STRING},
    {"value", ENTRY_VALUE, TEXT_MESSAGE, tensor_info},
    {0},
};

static const text_field signature_def[] = {
    {"inputs", SIGNATURE_INPUT, TEXT_MESSAGE, tensor_info_entry},
    {"outputs", SIGNATURE_OUTPUT, TEXT_MESSAGE, tensor_info_entry},
    {0},
};

static const text_field signature_entry[] = {
    {"key", ENTRY_KEY, TEXT_STRING},
    {"value", ENTRY_VALUE, TEXT_MESSAGE, signature_def},
    {0},
};

static const text_field meta_info[] = {{"tags", META_INFO_TAG, TEXT_STRING}, {0}};

const text_field meta_graph_text[] = {
    {"meta_info_def", META_GRAPH_INFO, TEXT_MESSAGE, meta_info},
    {"graph_def", META_GRAPH_GRAPH, TEXT_MESSAGE, graph_def_text},
    {"signature_def", META_GRAPH_SIGNATURE, TEXT_MESSAGE, signature_entry},
    {0},
};

const text_field saved_model_text[] = {
    {"meta_graphs", SAVED_MODEL_META_GRAPH, TEXT_MESSAGE, meta_graph_text},
    {0},
};

const text_field checkpoint_state_text[] = {
    {"model_checkpoint_path", CHECKPOINT_STATE_PATH, TEXT_STRING},
    {0},
};
