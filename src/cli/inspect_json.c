/* The --json line of `cnn inspect`. */
#include "cli/inspect.h"

static void put_quantisation(json *line, const quantisation *steps)
{
    json_begin_object(line, "quantisation");
    json_integer(line, "axis", steps->axis);
    json_begin_array(line, "scales");
    for (int i = 0; i < steps->count; i++)
        json_real(line, NULL, steps->scales[i]);
    json_end_array(line);
    json_begin_array(line, "zero_points");
    for (int i = 0; i < steps->count; i++)
        json_integer(line, NULL, steps->zero_points[i]);
    json_end_array(line);
    json_end_object(line);
}

static void put_form(json *line, const listing_tensor *item)
{
    json_text(line, "dtype", item->type == TYPE_UNKNOWN ? NULL : listing_type_name(item->type));
    json_shape(line, "shape", &item->shape);
    if (item->quantisation.count > 0)
        put_quantisation(line, &item->quantisation);
}

void inspect_tensor_keys(json *line, const listing_tensor *item)
{
    json_text(line, "name", item->name);
    put_form(line, item);
}

static void put_tensor(json *line, const listing_tensor *item, const char *alias)
{
    json_begin_object(line, NULL);
    inspect_tensor_keys(line, item);
    if (alias)
        json_text(line, "signature_key", alias);
    json_end_object(line);
}

static void put_ends(json *line, const char *key, const listing *list, const listing_end *ends,
                     int count)
{
    json_begin_array(line, key);
    for (int i = 0; i < count; i++)
        put_tensor(line, &list->tensors[ends[i].tensor], ends[i].alias);
    json_end_array(line);
}

static void put_inputs(json *line, const listing_node *item)
{
    json_begin_array(line, "inputs");
    for (int i = 0; i < item->input_count; i++)
        json_text(line, NULL, item->inputs[i].name);
    for (int i = 0; i < item->control_count; i++) {
        buffer name = {0};
        buffer_printf(&name, "^%s", item->controls[i].name);
        json_text(line, NULL, buffer_text(&name));
        line->text.failed |= name.failed;
        buffer_free(&name);
    }
    json_end_array(line);
}

static const listing_tensor *output_of(const listing *list, const listing_node *item, int port)
{
    static const listing_tensor absent = {.name = "", .shape = {.rank = UNKNOWN}};
    bool present = port < item->output_count && item->outputs[port] != NO_TENSOR;
    return present ? &list->tensors[item->outputs[port]] : &absent;
}

static void put_node(json *line, const listing *list, const listing_node *item)
{
    json_begin_object(line, NULL);
    json_text(line, "name", item->name);
    json_text(line, "op", item->op);
    put_inputs(line, item);
    put_form(line, output_of(list, item, 0));
    if (item->version > 0)
        json_integer(line, "version", item->version);
    if (item->output_count > 1) {
        json_begin_array(line, "outputs");
        for (int port = 0; port < item->output_count; port++)
            put_tensor(line, output_of(list, item, port), NULL);
        json_end_array(line);
    }
    json_end_object(line);
}

static void put_totals(json *line, const listing *list, const summary *totals)
{
    json_integer(line, "parameters", (int64_t)totals->parameters);
    json_real(line, "flops", totals->flops);
    json_integer(line, "bytes", (int64_t)list->file_size);
    json_integer(line, "node_count", list->node_count);
    json_begin_object(line, "ops");
    for (int i = 0; i < totals->op_kinds; i++)
        json_integer(line, totals->ops[i].op, totals->ops[i].count);
    json_end_object(line);
}

void inspect_print_json(const model_file *file, const summary *totals, const bool *shown)
{
    const listing *list = file->list;
    json line = {0};
    json_begin_object(&line, NULL);
    json_text(&line, "format", model_format_name(file->format));
    put_ends(&line, "inputs", list, list->inputs, list->input_count);
    put_ends(&line, "outputs", list, list->outputs, list->output_count);
    put_totals(&line, list, totals);
    json_begin_array(&line, "nodes");
    for (int i = 0; i < list->node_count; i++)
        if (shown[i])
            put_node(&line, list, &list->nodes[i]);
    json_end_array(&line);
    json_begin_array(&line, "constants");
    for (int i = 0; i < list->tensor_count; i++)
        if (list->tensors[i].value && list->tensors[i].producer == NO_NODE)
            put_tensor(&line, &list->tensors[i], NULL);
    json_end_array(&line);
    if (file->source) {
        json_begin_array(&line, "labels");
        for (int i = 0; i < file->source->label_count; i++)
            json_text(&line, NULL, file->source->labels[i]);
        json_end_array(&line);
    }
    json_end_object(&line);
    json_print(&line);
}
