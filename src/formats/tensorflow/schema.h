/* The field numbers of the messages in TensorFlow's files, as far as we use them. */
#ifndef FORMATS_TENSORFLOW_SCHEMA_H
#define FORMATS_TENSORFLOW_SCHEMA_H

enum map_entry_field {
    ENTRY_KEY = 1,
    ENTRY_VALUE = 2,
};

enum saved_model_field {
    SAVED_MODEL_VERSION = 1,
    SAVED_MODEL_META_GRAPH = 2,
};

enum meta_graph_field {
    META_GRAPH_INFO = 1,
    META_GRAPH_GRAPH = 2,
    META_GRAPH_SIGNATURE = 5,
    META_INFO_TAG = 4,
};

enum signature_field {
    SIGNATURE_INPUT = 1,
    SIGNATURE_OUTPUT = 2,
    SIGNATURE_METHOD = 3,
    TENSOR_INFO_NAME = 1,
    TENSOR_INFO_TYPE = 2,
    TENSOR_INFO_SHAPE = 3,
};

enum graph_def_field {
    GRAPH_DEF_NODE = 1,
    GRAPH_DEF_LIBRARY = 2,
    GRAPH_DEF_VERSIONS = 4,
    VERSIONS_PRODUCER = 1,
    VERSIONS_MIN_CONSUMER = 2,
    LIBRARY_FUNCTION = 1,
};

enum function_def_field {
    FUNCTION_SIGNATURE = 1,
    FUNCTION_NODE = 3,
    FUNCTION_RESULT = 4,
    OP_DEF_NAME = 1,
    OP_DEF_INPUT = 2,
    OP_DEF_OUTPUT = 3,
    ARG_DEF_NAME = 1,
    ARG_DEF_TYPE = 3,
};

enum node_def_field {
    NODE_DEF_NAME = 1,
    NODE_DEF_OP = 2,
    NODE_DEF_INPUT = 3,
    NODE_DEF_DEVICE = 4,
    NODE_DEF_ATTRIBUTE = 5,
};

/* An AttrValue and its ListValue agree on the numbers 2 to 8. */
enum attr_value_field {
    ATTR_LIST = 1,
    ATTR_TEXT = 2,
    ATTR_INTEGER = 3,
    ATTR_REAL = 4,
    ATTR_BOOL = 5,
    ATTR_TYPE = 6,
    ATTR_SHAPE = 7,
    ATTR_TENSOR = 8,
    ATTR_PLACEHOLDER = 9,
    ATTR_FUNCTION = 10,
    ATTR_LIST_FUNCTION = 9,
    FUNCTION_REFERENCE_NAME = 1,
    FUNCTION_REFERENCE_ATTRIBUTE = 2,
};

enum tensor_shape_field {
    SHAPE_DIMENSION = 2,
    SHAPE_UNKNOWN_RANK = 3,
    DIMENSION_SIZE = 1,
};

enum tensor_proto_field {
    TENSOR_TYPE = 1,
    TENSOR_SHAPE = 2,
    TENSOR_CONTENT = 4,
    TENSOR_FLOATS = 5,
    TENSOR_DOUBLES = 6,
    TENSOR_INTS = 7,
    TENSOR_STRINGS = 8,
    TENSOR_COMPLEX = 9,
    TENSOR_INT64S = 10,
    TENSOR_BOOLS = 11,
    TENSOR_DOUBLE_COMPLEX = 12,
    TENSOR_HALVES = 13,
    TENSOR_UINT32S = 16,
    TENSOR_UINT64S = 17,
};

enum checkpoint_state_field {
    CHECKPOINT_STATE_PATH = 1,
};

enum bundle_field {
    BUNDLE_HEADER_SHARDS = 1,
    BUNDLE_HEADER_BIG_ENDIAN = 2,
    BUNDLE_ENTRY_TYPE = 1,
    BUNDLE_ENTRY_SHAPE = 2,
    BUNDLE_ENTRY_SHARD = 3,
    BUNDLE_ENTRY_OFFSET = 4,
    BUNDLE_ENTRY_SIZE = 5,
    BUNDLE_ENTRY_CRC = 6,
    BUNDLE_ENTRY_SLICE = 7,
    SLICE_EXTENT = 1,
    EXTENT_START = 1,
    EXTENT_LENGTH = 2,
};

#endif
