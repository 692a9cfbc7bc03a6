/* Adds, changes and removes the nodes of a TensorFlow listing. */
#include "formats/listing/edit.h"

#include "formats/listing/infer.h"
#include "formats/listing/walk.h"

bool listing_relink(listing *list, cnn_error *error)
{
    return listing_link(list, error) && listing_infer(list, error);
}

const char *listing_fresh_name(listing *list, const char *base, const char *suffix,
                               cnn_error *error)
{
    const char *name = region_format(&list->memory, error, "%s/%s", base, suffix);
    while (name && listing_find(list, name) != NO_TENSOR)
        name = region_format(&list->memory, error, "%s_%d", name, list->tensor_count);
    /* A tensor of that name keeps it taken until the next linking. */
    return name && listing_add_tensor(list, name, error) != NO_TENSOR ? name : NULL;
}

int listing_append(listing *list, const char *name, const char *op, const char *first,
                   const char *second, cnn_error *error)
{
    listing_node *item = listing_add_node(list, name, op, !!first + !!second, 0, 0, error);
    if (!item)
        return NO_NODE;
    for (int i = 0; i < item->input_count; i++)
        item->inputs[i].name = i == 0 && first ? first : second;
    return list->node_count - 1;
}

bool listing_set_attribute(listing *list, int node_index, listing_attribute attribute,
                           cnn_error *error)
{
    listing_node *item = &list->nodes[node_index];
    listing_attribute *all =
        region_new(&list->memory, (size_t)item->attribute_count + 1, sizeof *all, error);
    if (!all)
        return false;
    int count = 0;
    for (int i = 0; i < item->attribute_count; i++)
        if (strcmp(item->attributes[i].name, attribute.name) != 0)
            all[count++] = item->attributes[i];
    all[count++] = attribute;
    item->attributes = all;
    item->attribute_count = count;
    item->raw = (bytes){0};
    return true;
}

bool listing_set_type(listing *list, int node_index, const char *name, listing_type type,
                      cnn_error *error)
{
    const int64_t *number = region_copy(&list->memory, &(int64_t){type}, sizeof *number, error);
    listing_attribute attribute = {name, ATTRIBUTE_TYPE, .count = 1, .integers = number};
    return number && listing_set_attribute(list, node_index, attribute, error);
}

void listing_drop_attribute(listing_node *item, int position)
{
    item->attributes[position] = item->attributes[--item->attribute_count];
    item->raw = (bytes){0};
}

/* Appends a placeholder for the tensor, named as the tensor if that name is free to take. */
static const char *add_placeholder(listing *list, int index, bool source_stays, const shape *given,
                                   cnn_error *error)
{
    listing_tensor fed = list->tensors[index];
    const char *source = list->nodes[fed.producer].name;
    if (fed.type == TYPE_UNKNOWN) {
        error_set(error, CNN_ERROR_UNSUPPORTED, "cannot cut at '%s', whose type is not known",
                  fed.name);
        return NULL;
    }
    if (given && fed.shape.rank != UNKNOWN && given->rank != fed.shape.rank) {
        error_set(error, CNN_ERROR_ARGUMENT, "the input '%s' has the shape %s, so it cannot be %s",
                  fed.name, shape_format(&fed.shape).text, shape_format(given).text);
        return NULL;
    }
    bool keeps_name = !source_stays && strcmp(fed.name, source) == 0;
    const char *name = keeps_name ? source : listing_fresh_name(list, source, "fed", error);
    const shape *form = region_copy(&list->memory, given ? given : &fed.shape, sizeof *form, error);
    int added =
        name && form ? listing_append(list, name, "Placeholder", NULL, NULL, error) : NO_NODE;
    listing_attribute attribute = {"shape", ATTRIBUTE_SHAPE, .count = 1, .shapes = form};
    bool ok = added != NO_NODE && listing_set_type(list, added, "dtype", fed.type, error) &&
              (form->rank == UNKNOWN || listing_set_attribute(list, added, attribute, error));
    return ok ? name : NULL;
}

/* `new_names` has, for each tensor that is now fed, its placeholder's name. */
static void detach(listing_node *item, const char *const *new_names)
{
    for (int i = 0; i < item->input_count + item->control_count; i++) {
        listing_input *edge =
            i < item->input_count ? &item->inputs[i] : &item->controls[i - item->input_count];
        if (edge->tensor != NO_TENSOR && new_names[edge->tensor]) {
            edge->name = new_names[edge->tensor];
            item->raw = (bytes){0};
        }
    }
    /* Placement may refer to nodes that are gone, and to devices that a phone lacks. */
    for (int i = item->attribute_count - 1; i >= 0; i--)
        if (strcmp(item->attributes[i].name, "_class") == 0)
            listing_drop_attribute(item, i);
    if (item->device[0])
        item->raw = (bytes){0};
    item->device = "";
}

bool listing_cut(listing *list, const int *inputs, int input_count, const int *outputs,
                 int output_count, const shape *first_shape, const char **input_names,
                 cnn_error *error)
{
    int old_count = list->node_count;
    const bool *needed =
        listing_needed(list, outputs, output_count, inputs, input_count, &list->memory, error);
    const char **new_names =
        region_new(&list->memory, (size_t)list->tensor_count, sizeof *new_names, error);
    if (!needed || !new_names)
        return false;
    for (int i = 0; i < input_count; i++) {
        bool source_stays = needed[list->tensors[inputs[i]].producer];
        if (!new_names[inputs[i]])
            new_names[inputs[i]] =
                add_placeholder(list, inputs[i], source_stays, i ? NULL : first_shape, error);
        input_names[i] = new_names[inputs[i]];
        if (!input_names[i])
            return false;
    }

    /* The placeholders go first, where people look for them. */
    int added = list->node_count - old_count, kept = 0;
    const listing_node *placeholders = region_copy(&list->memory, list->nodes + old_count,
                                                   (size_t)added * sizeof(listing_node), error);
    if (!placeholders)
        return false;
    for (int i = 0; i < old_count; i++) {
        if (needed[i]) {
            detach(&list->nodes[i], new_names);
            list->nodes[kept++] = list->nodes[i];
        }
    }
    memmove(list->nodes + added, list->nodes, (size_t)kept * sizeof(listing_node));
    memcpy(list->nodes, placeholders, (size_t)added * sizeof(listing_node));
    list->node_count = added + kept;
    return listing_relink(list, error);
}
