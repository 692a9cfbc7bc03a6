/* From a .tflite file to a listing of its first subgraph. */
#include "formats/tflite/tflite.h"

#include "base/size.h"
#include "formats/listing/listing.h"
#include "formats/tflite/contents.h"

static listing_type type_from_number(int32_t number)
{
    const tflite_type *type = tflite_type_of(number);
    return type ? listing_type_from_number(type->tensorflow) : TYPE_UNKNOWN;
}

static bool list_tensor(listing *list, const tflite_tensor *source, cnn_error *error)
{
    int index = listing_add_tensor(list, source->name, error);
    if (index == NO_TENSOR)
        return false;
    listing_tensor *item = &list->tensors[index];
    item->type = type_from_number(source->type);
    item->shape = tflite_open_shape(source);
    item->quantisation = source->quantisation;
    if (source->data.size == 0)
        return true;
    listing_value *value = region_new(&list->memory, 1, sizeof *value, error);
    if (!value)
        return false;
    /* The stored numbers of a sparse tensor are not its elements in order. */
    *value =
        (listing_value){item->type, item->shape, source->is_sparse ? (bytes){0} : source->data};
    item->value = value;
    return true;
}

/* The schema's word for a value, or NULL if the field is not an enumeration that has one. */
static const char *const *option_word(option_kind kind, uint32_t value)
{
    static const char *const paddings[] = {"SAME", "VALID"};
    static const char *const activations[] = {"NONE", "RELU", "RELU_N1_TO_1", "RELU6", "TANH"};
    if (kind == OPTION_PADDING && value < COUNT_OF(paddings))
        return &paddings[value];
    if (kind == OPTION_ACTIVATION && value < COUNT_OF(activations))
        return &activations[value];
    return NULL;
}

static bool list_integers(listing *list, tflite_ints values, listing_attribute *result,
                          cnn_error *error)
{
    int64_t *integers = region_new(&list->memory, (size_t)values.count, sizeof *integers, error);
    if (!integers)
        return false;
    for (int i = 0; i < values.count; i++)
        integers[i] = values.items[i];
    result->count = values.count;
    result->integers = integers;
    return true;
}

static bool list_option(listing *list, const tflite_options *options, const option_field *field,
                        listing_attribute *result, cnn_error *error)
{
    const void *member = (const char *)options + field->member;
    *result = (listing_attribute){.name = field->name, .kind = ATTRIBUTE_INTEGER, .count = 1};
    if (field->kind == OPTION_LIST) {
        result->is_list = true;
        return list_integers(list, options->dims, result, error);
    }
    if (field->kind == OPTION_FLOAT) {
        result->kind = ATTRIBUTE_REAL;
        result->reals = member;
        return true;
    }
    result->texts = option_word(field->kind, load_u32(member));
    if (result->texts) {
        result->kind = ATTRIBUTE_TEXT;
        return true;
    }
    int32_t value = (int32_t)load_u32(member);
    if (field->kind == OPTION_TYPE) {
        result->kind = ATTRIBUTE_TYPE;
        value = (int32_t)type_from_number(value);
    } else if (field->kind == OPTION_BOOL) {
        result->kind = ATTRIBUTE_BOOL;
    }
    return list_integers(list, (tflite_ints){&value, 1}, result, error);
}

static bool list_operator(listing *list, const tflite_subgraph *subgraph,
                          const tflite_operator *source, cnn_error *error)
{
    const option_layout *layout = tflite_option_layout(source->code.builtin);
    listing_node *item =
        listing_add_node(list, tflite_operator_name(subgraph, source), source->code.name,
                         source->inputs.count, 0, layout->count, error);
    int *outputs = region_new(&list->memory, (size_t)source->outputs.count, sizeof(int), error);
    if (!item || !outputs)
        return false;
    item->version = source->code.version;
    item->custom = source->code.builtin == BUILTIN_CUSTOM;
    for (int i = 0; i < source->inputs.count; i++) {
        const tflite_tensor *input = tflite_tensor_at(subgraph, source->inputs, i);
        if (input)
            item->inputs[i] = (listing_input){input->name, source->inputs.items[i]};
    }
    for (int i = 0; i < layout->count; i++)
        if (!list_option(list, &source->options, &layout->fields[i], &item->attributes[i], error))
            return false;
    for (int i = 0; i < source->outputs.count; i++)
        outputs[i] =
            tflite_tensor_at(subgraph, source->outputs, i) ? source->outputs.items[i] : NO_TENSOR;
    return listing_set_outputs(list, list->node_count - 1, outputs, source->outputs.count, error);
}

static void note_aliases(const tflite_entry *entries, int count, const char **aliases, int limit)
{
    for (int i = 0; i < count; i++)
        if (entries[i].index < (uint32_t)limit)
            aliases[entries[i].index] = entries[i].name;
}

static bool list_io(listing *list, const tflite_contents *contents, cnn_error *error)
{
    const tflite_subgraph *subgraph = contents->subgraphs;
    int count = subgraph->tensor_count;
    const char **aliases =
        (const char **)region_new(&list->memory, (size_t)count, sizeof *aliases, error);
    if (!aliases)
        return false;
    for (int i = 0; i < contents->signature_count; i++) {
        const tflite_signature *signature = &contents->signatures[i];
        if (signature->subgraph != 0)
            continue;
        note_aliases(signature->inputs, signature->input_count, aliases, count);
        note_aliases(signature->outputs, signature->output_count, aliases, count);
    }
    for (int i = 0; i < subgraph->inputs.count; i++) {
        int index = subgraph->inputs.items[i];
        if (index >= 0 && index < count && !listing_mark_input(list, index, aliases[index], error))
            return false;
    }
    for (int i = 0; i < subgraph->outputs.count; i++) {
        int index = subgraph->outputs.items[i];
        if (index >= 0 && index < count && !listing_mark_output(list, index, aliases[index], error))
            return false;
    }
    return true;
}

static bool fill(listing *list, bytes file, cnn_error *error)
{
    const tflite_contents *contents = tflite_decode(file, &list->memory, error);
    if (!contents)
        return false;
    list->producer_version = (int)MIN(contents->version, INT32_MAX);
    list->function_count = contents->subgraph_count - 1;
    list->file_size = file.size;

    const tflite_subgraph *subgraph = contents->subgraphs;
    for (int i = 0; i < subgraph->tensor_count; i++)
        if (!list_tensor(list, &subgraph->tensors[i], error))
            return false;
    for (int i = 0; i < subgraph->operator_count; i++)
        if (!list_operator(list, subgraph, &subgraph->operators[i], error))
            return false;
    for (int i = 0; i < contents->fault_count; i++) {
        const tflite_fault *fault = &contents->faults[i];
        if (!listing_add_fault(list, error, fault->kind, fault->where, "%s", fault->message))
            return false;
    }
    return list_io(list, contents, error);
}

listing *tflite_list(bytes file, const char *path, cnn_error *error)
{
    (void)path;
    listing *list = listing_new(LISTING_TFLITE, error);
    if (list && !fill(list, file, error)) {
        listing_free(list);
        return NULL;
    }
    return list;
}
