/* Building, copying and searching graphs. */
#include "graph/graph.h"

#include "base/size.h"
#include "base/suggest.h"
#include "base/text.h"

#include <stdlib.h>

enum {
    SUFFIX_ROOM = 16,          /* for "_", a number and the terminator */
    LONGEST_SHORT_NAME = 1024, /* that is also looked for with ":0" after it */
    MAX_PROPERTIES = 1024,     /* they are searched one by one */
};

graph *graph_new(cnn_error *error)
{
    return memory_new(1, sizeof(graph), error);
}

void graph_free(graph *model)
{
    if (!model)
        return;
    free(model->tensors);
    free(model->nodes);
    free(model->inputs);
    free(model->outputs);
    free((void *)model->labels);
    free(model->properties);
    name_map_free(&model->names);
    region_free(&model->memory);
    file_unmap(&model->file);
    free(model);
}

static const char *copy_text(graph *model, const char *text, cnn_error *error)
{
    return region_text(&model->memory, text, strlen(text), error);
}

/* The map never forgets a name, so an entry counts only while its tensor still has that name. */
static int find_exact(const graph *model, const char *name, size_t length)
{
    int index = name_map_find(&model->names, name, length);
    if (index < 0 || index >= model->tensor_count)
        return NO_TENSOR;
    const char *current = model->tensors[index].name;
    return strncmp(current, name, length) == 0 && !current[length] ? index : NO_TENSOR;
}

/* Writes the suffix after the first `length` bytes of `name`. */
static bool suffix_is_taken(const graph *model, char *name, size_t length, unsigned suffix)
{
    snprintf(name + length, SUFFIX_ROOM, "_%u", suffix);
    return find_exact(model, name, strlen(name)) != NO_TENSOR;
}

/* A copy of the name that no tensor has. Bisection keeps many equal names from taking quadratic
 * time. */
static const char *unique_name(graph *model, const char *wanted, cnn_error *error)
{
    size_t length = strlen(wanted);
    if (find_exact(model, wanted, length) == NO_TENSOR)
        return copy_text(model, wanted, error);
    char *name = region_new(&model->memory, length + SUFFIX_ROOM, 1, error);
    if (!name)
        return NULL;
    memcpy(name, wanted, length + 1);
    unsigned taken = 0, vacant = 1;
    for (; suffix_is_taken(model, name, length, vacant); vacant *= 2)
        taken = vacant;
    while (vacant - taken > 1) {
        unsigned middle = taken + (vacant - taken) / 2;
        *(suffix_is_taken(model, name, length, middle) ? &taken : &vacant) = middle;
    }
    snprintf(name + length, SUFFIX_ROOM, "_%u", vacant);
    return name;
}

int graph_add_tensor(graph *model, const char *name, dtype type, shape form, cnn_error *error)
{
    int index = model->tensor_count;
    if (index >= MAX_TENSORS) {
        error_set(error, CNN_ERROR_UNSUPPORTED, "the model has more than %d tensors", MAX_TENSORS);
        return NO_TENSOR;
    }
    const char *own_name = unique_name(model, name, error);
    if (!own_name ||
        !memory_reserve(&model->tensors, &model->tensor_room, (size_t)index + 1, sizeof(tensor),
                        error) ||
        !name_map_put(&model->names, own_name, index, error))
        return NO_TENSOR;
    model->tensors[index] = (tensor){.name = own_name, .type = type, .shape = form};
    return model->tensor_count++;
}

int graph_add_input(graph *model, const char *name, dtype type, shape form, cnn_error *error)
{
    int index = graph_add_tensor(model, name, type, form, error);
    return index != NO_TENSOR && graph_mark_input(model, index, error) ? index : NO_TENSOR;
}

int graph_add_constant(graph *model, const char *name, dtype type, shape form, const void *data,
                       cnn_error *error)
{
    if (!shape_check(&form, error)) {
        error_prefix(error, "constant '%s'", name);
        return NO_TENSOR;
    }
    size_t size = shape_elements(&form) * dtype_size(type);
    void *own_data = region_new(&model->memory, MAX(size, 1), 1, error);
    int index = own_data ? graph_add_tensor(model, name, type, form, error) : NO_TENSOR;
    if (index == NO_TENSOR)
        return NO_TENSOR;
    if (data)
        memcpy(own_data, data, size);
    model->tensors[index].data = own_data;
    return index;
}

bool graph_append_node(graph *model, const node *item, cnn_error *error)
{
    node copy = *item; /* `item` may be one of the nodes, which are about to move */
    size_t count = (size_t)MAX(copy.input_count, 0);
    int *inputs = region_new(&model->memory, MAX(count, 1), sizeof(int), error);
    if (!inputs || !memory_reserve(&model->nodes, &model->node_room, (size_t)model->node_count + 1,
                                   sizeof(node), error))
        return false;
    if (count)
        memcpy(inputs, copy.inputs, count * sizeof(int));
    copy.inputs = inputs;
    model->nodes[model->node_count++] = copy;
    return true;
}

int graph_add_node(graph *model, op_kind op, const char *name, const int *inputs, int input_count,
                   const attributes *settings, cnn_error *error)
{
    for (int i = 0; i < input_count; i++)
        if (inputs[i] == NO_TENSOR)
            return NO_TENSOR;
    node item = {.op = op, .input_count = input_count, .inputs = (int *)inputs};
    if (settings)
        item.attributes = *settings;
    item.output = graph_add_tensor(model, name, DTYPE_F32, (shape){.rank = UNKNOWN}, error);
    if (item.output == NO_TENSOR || !graph_append_node(model, &item, error))
        return NO_TENSOR;
    return item.output;
}

static bool append_index(int **list, int *count, size_t *room, int index, cnn_error *error)
{
    if (index == NO_TENSOR || !memory_reserve(list, room, (size_t)*count + 1, sizeof(int), error))
        return false;
    (*list)[(*count)++] = index;
    return true;
}

bool graph_mark_input(graph *model, int index, cnn_error *error)
{
    return append_index(&model->inputs, &model->input_count, &model->input_room, index, error);
}

bool graph_mark_output(graph *model, int index, cnn_error *error)
{
    return append_index(&model->outputs, &model->output_count, &model->output_room, index, error);
}

bool graph_add_label(graph *model, const char *label, cnn_error *error)
{
    const char *copy = copy_text(model, label, error);
    if (!copy || !memory_reserve((void *)&model->labels, &model->label_room,
                                 (size_t)model->label_count + 1, sizeof copy, error))
        return false;
    model->labels[model->label_count++] = copy;
    return true;
}

static property *find_property(const graph *model, const char *key)
{
    for (int i = 0; i < model->property_count; i++)
        if (strcmp(model->properties[i].key, key) == 0)
            return &model->properties[i];
    return NULL;
}

bool graph_set_property(graph *model, const char *key, const char *value, cnn_error *error)
{
    property entry = {copy_text(model, key, error), copy_text(model, value, error)};
    if (!entry.key || !entry.value)
        return false;
    property *place = find_property(model, key);
    if (!place) {
        if (model->property_count >= MAX_PROPERTIES)
            return FAIL(error, CNN_ERROR_UNSUPPORTED, "the model has more than %d properties",
                        MAX_PROPERTIES);
        if (!memory_reserve(&model->properties, &model->property_room,
                            (size_t)model->property_count + 1, sizeof entry, error))
            return false;
        place = &model->properties[model->property_count++];
    }
    *place = entry;
    return true;
}

const char *graph_property(const graph *model, const char *key)
{
    const property *entry = find_property(model, key);
    return entry ? entry->value : NULL;
}

static bool give_unique_name(graph *model, int index, const char *wanted, cnn_error *error)
{
    const char *name = unique_name(model, wanted, error);
    if (!name || !name_map_put(&model->names, name, index, error))
        return false;
    model->tensors[index].name = name;
    return true;
}

bool graph_rename(graph *model, int index, const char *name, cnn_error *error)
{
    int holder = find_exact(model, name, strlen(name));
    if (holder == index)
        return true;
    return (holder == NO_TENSOR || give_unique_name(model, holder, name, error)) &&
           give_unique_name(model, index, name, error);
}

bool graph_index_names(graph *model, cnn_error *error)
{
    name_map_free(&model->names);
    model->names = (name_map){0};
    for (int i = 0; i < model->tensor_count; i++)
        if (!name_map_put(&model->names, model->tensors[i].name, i, error))
            return false;
    return true;
}

int graph_find(const graph *model, const char *name)
{
    size_t length = strlen(name);
    int index = find_exact(model, name, length);
    if (index == NO_TENSOR && length > 2 && text_ends_with(name, ":0"))
        return find_exact(model, name, length - 2);
    /* TFLite files keep the ":0" in their names. */
    char longer[LONGEST_SHORT_NAME + sizeof ":0"];
    if (index == NO_TENSOR && length <= LONGEST_SHORT_NAME) {
        snprintf(longer, sizeof longer, "%s:0", name);
        return find_exact(model, longer, length + 2);
    }
    return index;
}

int graph_require(const graph *model, const char *name, cnn_error *error)
{
    int index = graph_find(model, name);
    if (index == NO_TENSOR) {
        suggestions nearest = {.typed = name};
        for (int i = 0; i < model->tensor_count; i++)
            suggestions_offer(&nearest, model->tensors[i].name);
        error_set(error, CNN_ERROR_INVALID, "the model has no tensor '%s'", name);
        suggestions_append(&nearest, error);
    }
    return index;
}

static bool copy_tensor(graph *copy, const tensor *source, bool own_data, cnn_error *error)
{
    int index = own_data && source->data
                    ? graph_add_constant(copy, source->name, source->type, source->shape,
                                         source->data, error)
                    : graph_add_tensor(copy, source->name, source->type, source->shape, error);
    if (index == NO_TENSOR)
        return false;
    if (!own_data)
        copy->tensors[index].data = source->data;
    if (source->quantisation.count <= 0)
        return true;
    quantisation *mapping = &copy->tensors[index].quantisation;
    *mapping = source->quantisation;
    size_t count = (size_t)mapping->count;
    mapping->scales = region_copy(&copy->memory, mapping->scales, count * sizeof(float), error);
    mapping->zero_points =
        region_copy(&copy->memory, mapping->zero_points, count * sizeof(int32_t), error);
    return mapping->scales && mapping->zero_points;
}

graph *graph_copy(const graph *source, bool own_data, cnn_error *error)
{
    graph *copy = graph_new(error);
    bool ok = copy != NULL;
    for (int i = 0; ok && i < source->tensor_count; i++)
        ok = copy_tensor(copy, &source->tensors[i], own_data, error);
    for (int i = 0; ok && i < source->node_count; i++)
        ok = graph_append_node(copy, &source->nodes[i], error);
    for (int i = 0; ok && i < source->input_count; i++)
        ok = graph_mark_input(copy, source->inputs[i], error);
    for (int i = 0; ok && i < source->output_count; i++)
        ok = graph_mark_output(copy, source->outputs[i], error);
    for (int i = 0; ok && i < source->label_count; i++)
        ok = graph_add_label(copy, source->labels[i], error);
    for (int i = 0; ok && i < source->property_count; i++)
        ok =
            graph_set_property(copy, source->properties[i].key, source->properties[i].value, error);
    if (!ok) {
        graph_free(copy);
        return NULL;
    }
    copy->preprocessing = source->preprocessing;
    return copy;
}
