/* Finds what makes no sense in a file's contents: indices, sizes, quantisation and order. */
#include "formats/tflite/contents.h"

#include "base/size.h"

#include <inttypes.h>
#include <limits.h>
#include <math.h>
#include <stdarg.h>
#include <stdio.h>

enum {
    MESSAGE_SIZE = 256
};

typedef struct inspector {
    tflite_contents *contents;
    region *memory;
    cnn_error *error;
    bool failed;
} inspector;

PRINTF_LIKE(4, 5)
static void report(inspector *state, const char *kind, const char *where, const char *format, ...)
{
    tflite_contents *contents = state->contents;
    if (contents->fault_count == TFLITE_MAX_FAULTS)
        return;
    char text[MESSAGE_SIZE];
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    const char *message = region_text(state->memory, text, strlen(text), state->error);
    if (message)
        contents->faults[contents->fault_count++] = (tflite_fault){kind, where, message};
    else
        state->failed = true;
}

static void inspect_size(inspector *state, const tflite_tensor *item, int bits)
{
    uint64_t elements = 1;
    for (int i = 0; i < item->shape.count; i++) {
        int32_t length = item->shape.items[i];
        if (length < 0) {
            report(state, "bad_shape", item->name, "dimension %d of the shape is %d", i, length);
            return;
        }
        elements *= (uint64_t)length;
        if (elements > MAX_ELEMENTS) {
            report(state, "bad_shape", item->name, "the shape overflows: it has over %d elements",
                   MAX_ELEMENTS);
            return;
        }
    }
    uint64_t size = (elements * (uint64_t)bits + CHAR_BIT - 1) / CHAR_BIT;
    if (item->data.size > 0 && bits > 0 && !item->is_sparse && item->data.size != size)
        report(state, "buffer_size", item->name,
               "the buffer has %zu bytes, but the shape and type need %" PRIu64, item->data.size,
               size);
}

static void inspect_scales(inspector *state, const tflite_tensor *item)
{
    const quantisation *mapping = &item->quantisation;
    int32_t low = item->type == TFLITE_INT8 ? INT8_MIN : 0;
    for (int i = 0; i < mapping->count; i++) {
        float scale = mapping->scales[i];
        int32_t zero = mapping->zero_points[i];
        /* Converters give a scale of 0 to weights and biases that are all zero. */
        if (!isfinite(scale) || scale < 0 || (scale == 0 && item->data.size == 0)) {
            report(state, "bad_quantisation", item->name, "a quantisation scale is %g", scale);
            return;
        }
        if (item->type != TFLITE_INT32 && (zero < low || zero > low + UINT8_MAX)) {
            report(state, "bad_quantisation", item->name, "the zero point %d is not in %d to %d",
                   zero, low, low + UINT8_MAX);
            return;
        }
    }
}

static void inspect_quantisation(inspector *state, const tflite_tensor *item)
{
    const quantisation *mapping = &item->quantisation;
    int rank = item->shape.count;
    if (item->zero_point_count != mapping->count && item->zero_point_count != 1)
        report(state, "bad_quantisation", item->name,
               "the quantisation has %d scales but %d zero points", mapping->count,
               item->zero_point_count);
    else if (mapping->axis < 0 || (mapping->axis >= rank && (rank > 0 || mapping->count > 1)))
        report(state, "bad_quantisation", item->name,
               "the quantised dimension is %d, but the rank is %d", mapping->axis, rank);
    else if (mapping->count > 1 && mapping->count != item->shape.items[mapping->axis])
        report(state, "bad_quantisation", item->name,
               "the quantisation has %d scales for %d channels", mapping->count,
               item->shape.items[mapping->axis]);
    else if (item->type == TFLITE_INT8 || item->type == TFLITE_UINT8 ||
             (item->type == TFLITE_INT32 && item->data.size > 0))
        inspect_scales(state, item);
}

static void inspect_tensor(inspector *state, const tflite_tensor *item)
{
    const tflite_type *type = tflite_type_of(item->type);
    if (!type)
        report(state, "bad_type", item->name, "the element type %d is unknown", item->type);
    if (item->buffer > 0 && item->buffer >= (uint32_t)state->contents->buffer_count)
        report(state, "bad_index", item->name, "the data is in buffer %u, but there are only %d",
               item->buffer, state->contents->buffer_count);
    if (item->is_variable && item->data.size > 0)
        report(state, "buffer_size", item->name, "the tensor is a variable, but has constant data");
    if (item->is_external)
        report(state, "bad_index", item->name, "the data is in a buffer outside the file");
    if (item->lacks_details)
        report(state, "bad_quantisation", item->name, "the quantisation lacks its details");
    inspect_size(state, item, type ? type->bits : 0);
    if (item->quantisation.count > 0)
        inspect_quantisation(state, item);
}

static void inspect_indices(inspector *state, const tflite_subgraph *subgraph, tflite_ints list,
                            int32_t lowest, const char *where, const char *role)
{
    for (int i = 0; i < list.count; i++)
        if (list.items[i] < lowest || list.items[i] >= subgraph->tensor_count)
            report(state, "bad_index", where, "%s %d is tensor %d, but there are only %d tensors",
                   role, i, list.items[i], subgraph->tensor_count);
}

static bool holds_nothing(const tflite_tensor *item)
{
    for (int i = 0; i < item->shape.count; i++)
        if (item->shape.items[i] == 0)
            return true;
    return false;
}

static void inspect_reads(inspector *state, const tflite_subgraph *subgraph, tflite_ints list,
                          const bool *ready)
{
    for (int i = 0; i < list.count; i++) {
        const tflite_tensor *item = tflite_tensor_at(subgraph, list, i);
        if (item && !ready[list.items[i]])
            report(state, "dangling_input", item->name,
                   "the tensor is read before it has a value: it is no input or constant, and its "
                   "operator is missing, out of order or in a cycle");
    }
}

static void inspect_operator(inspector *state, const tflite_subgraph *subgraph,
                             const tflite_operator *item, bool *ready)
{
    const char *name = tflite_operator_name(subgraph, item);
    if (item->code.builtin < 0)
        report(state, "bad_index", name, "the operator has code %u, but there are only %d codes",
               item->code_index, state->contents->code_count);
    inspect_indices(state, subgraph, item->inputs, TFLITE_ABSENT, name, "input");
    inspect_indices(state, subgraph, item->outputs, 0, name, "output");
    inspect_indices(state, subgraph, item->intermediates, TFLITE_ABSENT, name, "intermediate");

    /* Old converters gave RESHAPE a second input with no data, beside a shape in its options. */
    tflite_ints reads = item->inputs;
    if (item->code.builtin == BUILTIN_RESHAPE && item->options.dims.count > 0)
        reads.count = MIN(reads.count, 1);
    inspect_reads(state, subgraph, reads, ready);

    for (int i = 0; i < item->outputs.count; i++) {
        const tflite_tensor *output = tflite_tensor_at(subgraph, item->outputs, i);
        if (!output)
            continue;
        if (ready[item->outputs.items[i]] && !output->is_variable && !holds_nothing(output))
            report(state, "bad_index", output->name,
                   "an operator writes this tensor, which has a value already");
        ready[item->outputs.items[i]] = true;
    }
}

static void inspect_subgraph(inspector *state, const tflite_subgraph *subgraph)
{
    bool *ready = region_new(state->memory, (size_t)subgraph->tensor_count, 1, state->error);
    if (!ready) {
        state->failed = true;
        return;
    }
    for (int i = 0; i < subgraph->tensor_count; i++) {
        const tflite_tensor *item = &subgraph->tensors[i];
        inspect_tensor(state, item);
        ready[i] = item->data.size > 0 || item->is_variable || holds_nothing(item);
    }
    inspect_indices(state, subgraph, subgraph->inputs, 0, "", "the model's input");
    inspect_indices(state, subgraph, subgraph->outputs, 0, "", "the model's output");
    for (int i = 0; i < subgraph->inputs.count; i++)
        if (tflite_tensor_at(subgraph, subgraph->inputs, i))
            ready[subgraph->inputs.items[i]] = true;
    for (int i = 0; i < subgraph->operator_count; i++)
        inspect_operator(state, subgraph, &subgraph->operators[i], ready);
    inspect_reads(state, subgraph, subgraph->outputs, ready);
}

static void inspect_entries(inspector *state, const tflite_entry *entries, int count, int limit,
                            const char *target)
{
    for (int i = 0; i < count; i++)
        if (entries[i].index >= (uint32_t)limit)
            report(state, "bad_index", entries[i].name,
                   "the name stands for %s %u, but there are only %d", target, entries[i].index,
                   limit);
}

static void inspect_signature(inspector *state, const tflite_signature *item)
{
    const tflite_contents *all = state->contents;
    if (item->subgraph >= (uint32_t)all->subgraph_count) {
        report(state, "bad_index", item->key, "the signature is for subgraph %u of only %d",
               item->subgraph, all->subgraph_count);
        return;
    }
    if (!*item->key || !item->inputs || !item->outputs)
        report(state, "damaged", item->key, "a signature lacks its key, inputs or outputs");
    int limit = all->subgraphs[item->subgraph].tensor_count;
    inspect_entries(state, item->inputs, item->inputs ? item->input_count : 0, limit, "tensor");
    inspect_entries(state, item->outputs, item->outputs ? item->output_count : 0, limit, "tensor");
}

bool tflite_find_faults(tflite_contents *contents, region *memory, cnn_error *error)
{
    inspector state = {contents, memory, error};
    if (contents->version != TFLITE_SCHEMA_VERSION)
        report(&state, "damaged", "", "the schema version is %u, and runtimes read only %d",
               contents->version, TFLITE_SCHEMA_VERSION);
    if (!contents->buffers)
        report(&state, "damaged", "", "the list of buffers is missing");
    if (contents->subgraphs[0].outputs.count == 0)
        report(&state, "damaged", "", "the model has no outputs");
    for (int i = 0; i < contents->subgraph_count; i++)
        inspect_subgraph(&state, &contents->subgraphs[i]);
    for (int i = 0; i < contents->signature_count; i++)
        inspect_signature(&state, &contents->signatures[i]);
    inspect_entries(&state, contents->metadata, contents->metadata_count, contents->buffer_count,
                    "buffer");
    return !state.failed;
}
