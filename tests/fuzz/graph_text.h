/* Spells a GraphDef in its text form. */
#ifndef TESTS_FUZZ_GRAPH_TEXT_H
#define TESTS_FUZZ_GRAPH_TEXT_H

#define NODE(name, op, inputs, rest)                                                               \
    "node{name:'" name "' op:'" op "' input:[" inputs "]" rest "}\n"
#define ATTRIBUTE(key, value) " attr{key:'" key "' value{" value "}}"
#define INTEGERS(key, values) ATTRIBUTE(key, "list{i:[" values "]}")
#define FLOATS ATTRIBUTE("T", "type:DT_FLOAT")
#define DIM(size) "dim{size:" #size "}"
#define CONSTANT(name, type, dims, values)                                                         \
    NODE(name, "Const", "",                                                                        \
         ATTRIBUTE("dtype", "type:" type)                                                          \
             ATTRIBUTE("value", "tensor{dtype:" type " tensor_shape{" dims "}" values "}"))
#define REALS(name, dims, values) CONSTANT(name, "DT_FLOAT", dims, "float_val:[" values "]")
#define INDICES(name, dims, values) CONSTANT(name, "DT_INT32", dims, "int_val:[" values "]")
#define PLACEHOLDER(name, type, dims)                                                              \
    NODE(name, "Placeholder", "",                                                                  \
         ATTRIBUTE("dtype", "type:" type) ATTRIBUTE("shape", "shape{" dims "}"))
#define PICTURE PLACEHOLDER("x", "DT_FLOAT", DIM(-1) DIM(4) DIM(4) DIM(2))

/* Small graphs from "x" to "y" that between them use most ops. The list ends with NULL. */
extern const char *const sample_graphs[];

#endif
