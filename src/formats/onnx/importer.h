/* What the parts of the ONNX reader share. Images keep their channels first here, with a transpose
 * on either side of each layer; pass_cancel_transposes removes those. */
#ifndef FORMATS_ONNX_IMPORTER_H
#define FORMATS_ONNX_IMPORTER_H

#include "formats/listing/translate.h"
#include "formats/onnx/schema.h"

/* The flags of a rule. */
enum {
    /* It only moves or compares elements, so a quantised input stays that. */
    ONNX_MOVES = 1,
    /* Between DequantizeLinear and QuantizeLinear it can work on the integers. */
    ONNX_HAS_INTEGER_FORM = 2,
    ONNX_MANY_OUTPUTS = 4,
};

typedef struct onnx_importer {
    int *sole_readers; /* for each tensor of the listing, the one node that reads it, or NO_NODE */
    const translation_rule *rule;
    /* While a node works on integers: its operands, and what its result is to be. */
    const int *operands;
    int operand_count;
    tensor result;
} onnx_importer;

extern const translation_rule onnx_layer_rules[], onnx_array_rules[];

listing_type onnx_type(uint64_t number);
/* The value for a key among a message's entries, or {0}. */
bytes onnx_entry(bytes message, uint32_t number, const char *key);

int onnx_operand_count(const translator *from);
bool onnx_has_operand(const translator *from, int which);
int onnx_operand(translator *from, int which);
/* The node that does an op's real work, which takes the quantisation of the result if there is one.
 */
int onnx_work(translator *from, op_kind kind, const int *inputs, int count,
              const attributes *settings);

/* A node with the type and quantisation of `like`. It is not folded, since it has none yet. */
int onnx_add_quantised(translator *from, op_kind kind, const int *inputs, int count,
                       const attributes *settings, const tensor *like);
/* Another tensor for the same data. */
int onnx_constant_as(translator *from, int index, quantisation mapping);

/* A constant with its axes reordered and then reshaped, whose scales go along `axis` afterwards. */
int onnx_weights(translator *from, int weights, const int32_t *order, shape form, int axis);

/* A list that is an attribute in older operator sets and input `which` in newer ones. Returns its
 * length, or -1 if there is neither. */
int onnx_list_of(translator *from, const char *name, int which, int64_t values[2 * MAX_RANK]);

int onnx_convolve(translator *from, op_kind kind);
int onnx_multiply_matrices(translator *from, op_kind kind);
int onnx_pool(translator *from, op_kind kind);
int onnx_pool_globally(translator *from, op_kind kind);
int onnx_concatenate(translator *from, op_kind kind);

static inline int64_t onnx_integer(const translator *from, const char *name, int64_t fallback)
{
    return listing_attribute_integer(from->node, name, fallback);
}

static inline float onnx_real(const translator *from, const char *name, float fallback)
{
    return listing_attribute_real(from->node, name, fallback);
}

static inline bool onnx_text_is(const translator *from, const char *name, const char *fallback,
                                const char *text)
{
    return strcmp(listing_attribute_text(from->node, name, fallback), text) == 0;
}

static inline bool onnx_op_is(const translator *from, const char *op)
{
    return strcmp(from->node->op, op) == 0;
}

#endif
