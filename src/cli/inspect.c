/* cnn inspect: says what is in a model. */
#include "api/destination.h"
#include "base/escape.h"
#include "base/size.h"
#include "base/units.h"
#include "check/dot.h"
#include "check/model_file.h"
#include "check/summary.h"
#include "cli/command.h"
#include "cli/json.h"
#include "cli/terminal.h"
#include "formats/events/events.h"
#include "formats/npy/npy.h"

#include <math.h>

static void put_quantisation(json *line, const quantisation *mapping)
{
    json_begin_object(line, "quantisation");
    json_integer(line, "axis", mapping->axis);
    json_begin_array(line, "scales");
    for (int i = 0; i < mapping->count; i++)
        json_real(line, NULL, mapping->scales[i]);
    json_end_array(line);
    json_begin_array(line, "zero_points");
    for (int i = 0; i < mapping->count; i++)
        json_integer(line, NULL, mapping->zero_points[i]);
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

/* The keys "name", "dtype", "shape" and, if it has any, "quantisation". */
static void inspect_tensor_keys(json *line, const listing_tensor *item)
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

static void json_put_io(json *line, const char *key, const listing *list, const listing_end *ends,
                        int count)
{
    json_begin_array(line, key);
    for (int i = 0; i < count; i++)
        put_tensor(line, &list->tensors[ends[i].tensor], ends[i].alias);
    json_end_array(line);
}

static void json_put_inputs(json *line, const listing_node *item)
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
    json_put_inputs(line, item);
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

static void json_put_totals(json *line, const listing *list, const summary *totals)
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

static void inspect_print_json(const model_file *file, const summary *totals, const bool *shown)
{
    const listing *list = file->list;
    json line = {0};
    json_begin_object(&line, NULL);
    json_text(&line, "format", format_of(file->format)->name);
    json_put_io(&line, "inputs", list, list->inputs, list->input_count);
    json_put_io(&line, "outputs", list, list->outputs, list->output_count);
    json_put_totals(&line, list, totals);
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

enum {
    HEADING_WIDTH = 12,
    ENDS_PRINTED = 10,
    LABELS_PRINTED = 10,
    WIDEST_COLUMN = 48, /* longer entries push the rest of their row along */
    COLUMN_GAP = 2
};

static void put_heading(buffer *out, const char *heading)
{
    buffer_printf(out, "%-*s", HEADING_WIDTH, heading);
}

static void put_io(buffer *out, const char *heading, const listing *list, const listing_end *ends,
                   int count)
{
    for (int i = 0; i < MIN(count, ENDS_PRINTED); i++) {
        put_heading(out, i == 0 ? heading : "");
        escape_terminal(out, list->tensors[ends[i].tensor].name, false);
        buffer_printf(out, "  ");
        describe_tensor(out, &list->tensors[ends[i].tensor]);
        if (ends[i].alias) {
            buffer_printf(out, "  signature key ");
            escape_terminal(out, ends[i].alias, false);
        }
        buffer_printf(out, "\n");
    }
    if (count == 0)
        buffer_printf(out, "%-*snone\n", HEADING_WIDTH, heading);
    if (count > ENDS_PRINTED)
        buffer_printf(out, "%*sand %d more, which --json lists\n", HEADING_WIDTH, "",
                      count - ENDS_PRINTED);
}

static void put_labels(buffer *out, const graph *model)
{
    put_heading(out, "Labels");
    for (int i = 0; i < MIN(model->label_count, LABELS_PRINTED); i++) {
        buffer_printf(out, "%s", i ? ", " : "");
        escape_terminal(out, model->labels[i], false);
    }
    if (model->label_count > LABELS_PRINTED)
        buffer_printf(out, " and %d more", model->label_count - LABELS_PRINTED);
    buffer_printf(out, "\n");
}

static void put_totals(buffer *out, const model_file *file, const summary *totals)
{
    const listing *list = file->list;
    put_heading(out, "Format");
    buffer_printf(out, "%s", format_of(file->format)->name);
    if (list->file_size > 0)
        buffer_printf(out, ", %s", format_bytes(list->file_size).text);
    if (list->function_count > 0)
        buffer_printf(out, ", with %d %s not listed here", list->function_count,
                      listing_is_tensorflow(list) ? "function(s)" : "further subgraph(s)");
    buffer_printf(out, "\n");
    put_io(out, "Inputs", list, list->inputs, list->input_count);
    put_io(out, "Outputs", list, list->outputs, list->output_count);
    if (file->source && file->source->label_count > 0)
        put_labels(out, file->source);

    put_heading(out, "Nodes");
    buffer_printf(out, "%s", format_count((uint64_t)list->node_count).text);
    for (int i = 0; i < totals->op_kinds; i++) {
        buffer_printf(out, "%s %d ", i ? "," : ":", totals->ops[i].count);
        escape_terminal(out, totals->ops[i].op, false);
    }
    buffer_printf(out, "\n");
    put_heading(out, "Parameters");
    buffer_printf(out, "%s\n", format_count(totals->parameters).text);
    put_heading(out, "FLOPs");
    buffer_printf(out, "%s\n",
                  totals->flops < 0x1p63 ? format_count((uint64_t)totals->flops).text
                                         : "not known: the file leaves shapes open");
}

typedef enum column {
    COLUMN_NAME,
    COLUMN_OP,
    COLUMN_TYPE,
    COLUMN_SHAPE,
    COLUMN_COUNT
} column;

typedef struct row {
    const listing_tensor *result; /* or NULL */
    shape_text shape;
} row;

static row row_of(const listing *list, const listing_node *item)
{
    row entry = {.shape = {"-"}};
    int index = item->output_count > 0 ? item->outputs[0] : NO_TENSOR;
    if (index != NO_TENSOR && list->tensors[index].type != TYPE_UNKNOWN) {
        entry.result = &list->tensors[index];
        entry.shape = shape_format(&entry.result->shape);
    }
    return entry;
}

static const char *cell_of(const listing_node *item, const row *entry, column which)
{
    const char *cells[COLUMN_COUNT] = {item->name, item->op,
                                       entry->result ? listing_type_name(entry->result->type) : "-",
                                       entry->shape.text};
    return cells[which];
}

static void put_cell(buffer *out, const char *text, int width)
{
    size_t start = out->size;
    escape_terminal(out, text, false);
    int used = (int)MIN(out->size - start, (size_t)width);
    buffer_printf(out, "%*s", width - used + COLUMN_GAP, "");
}

static void put_inputs(buffer *out, const listing *list, const listing_node *item)
{
    for (int i = 0; i < item->input_count; i++) {
        const listing_input *input = &item->inputs[i];
        buffer_printf(out, "%s", i ? ", " : "");
        escape_terminal(out, *input->name ? input->name : "-", false);
        /* Outside TensorFlow a constant has no row of its own. */
        const listing_tensor *source =
            input->tensor == NO_TENSOR ? NULL : &list->tensors[input->tensor];
        if (source && source->value && source->producer == NO_NODE) {
            buffer_printf(out, " (");
            describe_tensor(out, source);
            buffer_printf(out, ")");
        }
    }
    for (int i = 0; i < item->control_count; i++) {
        buffer_printf(out, "%s^", i + item->input_count ? ", " : "");
        escape_terminal(out, item->controls[i].name, false);
    }
}

static void put_row(buffer *out, const listing *list, const listing_node *item, const int *widths)
{
    row entry = row_of(list, item);
    for (column which = 0; which < COLUMN_COUNT; which++)
        put_cell(out, cell_of(item, &entry, which), widths[which]);
    put_inputs(out, list, item);
    if (entry.result && entry.result->quantisation.count > 0) {
        buffer_printf(out, "; result has ");
        describe_quantisation(out, &entry.result->quantisation);
    }
    while (out->size > 0 && out->data[out->size - 1] == ' ')
        out->size--;
    buffer_printf(out, "\n");
}

/* Returns how many nodes are shown. */
static int put_table(buffer *out, const listing *list, const bool *shown)
{
    static const char *const titles[COLUMN_COUNT] = {"NAME", "OP", "DTYPE", "SHAPE"};
    int widths[COLUMN_COUNT], count = 0;
    for (column which = 0; which < COLUMN_COUNT; which++)
        widths[which] = (int)strlen(titles[which]);
    for (int i = 0; i < list->node_count; i++) {
        if (!shown[i])
            continue;
        row entry = row_of(list, &list->nodes[i]);
        for (column which = 0; which < COLUMN_COUNT; which++) {
            int width = (int)strnlen(cell_of(&list->nodes[i], &entry, which), WIDEST_COLUMN);
            widths[which] = MAX(widths[which], width);
        }
        count++;
    }
    if (count == 0)
        return 0;
    buffer_printf(out, "\n");
    for (column which = 0; which < COLUMN_COUNT; which++)
        put_cell(out, titles[which], widths[which]);
    buffer_printf(out, "INPUTS\n");
    for (int i = 0; i < list->node_count; i++)
        if (shown[i])
            put_row(out, list, &list->nodes[i], widths);
    return count;
}

/* `shown` has a flag for each node. */
static bool inspect_print_text(const model_file *file, const summary *totals, const bool *shown,
                               cnn_error *error)
{
    buffer out = {0};
    put_totals(&out, file, totals);
    int count = put_table(&out, file->list, shown);
    if (count < file->list->node_count)
        buffer_printf(&out, "(%d of %d nodes shown)\n", count, file->list->node_count);
    bool ok = buffer_check(&out, error);
    if (ok)
        print_raw(&out);
    buffer_free(&out);
    return ok;
}

enum {
    VALUES_A_LINE = 8
};

/* A frozen variable is read through an Identity, whose name is the one that users see. */
static const listing_tensor *behind_identities(const listing *list, const listing_tensor *item)
{
    for (int mapping = 0; mapping < list->node_count && !item->value; mapping++) {
        const listing_node *source =
            item->producer == NO_NODE ? NULL : &list->nodes[item->producer];
        if (!source || strcmp(source->op, "Identity") != 0 || source->input_count != 1 ||
            source->inputs[0].tensor == NO_TENSOR)
            break;
        item = &list->tensors[source->inputs[0].tensor];
    }
    return item;
}

static bool check_readable(const listing_tensor *item, const char *name, cnn_error *error)
{
    const listing_value *value = item->value;
    if (!value)
        return FAIL(error, CNN_ERROR_ARGUMENT,
                    "'%s' is not a constant; `cnn run --output` gives computed tensors", name);
    size_t size = listing_type_size(value->type);
    if (size == 0 || value->type == TYPE_COMPLEX64 || value->type == TYPE_COMPLEX128)
        return FAIL(error, CNN_ERROR_UNSUPPORTED, "'%s' is of type %s, which cannot be shown", name,
                    listing_type_name(value->type));
    if (!shape_check(&value->shape, error))
        return FAIL_IN(error, "'%s'", name);
    if (!value->repeats && value->data.size / size < shape_elements(&value->shape))
        return FAIL(error, CNN_ERROR_INVALID, "'%s' holds fewer values than its shape %s needs",
                    name, shape_format(&value->shape).text);
    return true;
}

/* Types that NumPy or our writer lacks are widened. */
static bool save(const listing_value *value, const char *path, region *memory, cnn_error *error)
{
    tensor array = {.shape = value->shape};
    bool native = listing_type_to_dtype(value->type, &array.type);
    if (!native)
        array.type = listing_type_is_float(value->type) ? DTYPE_F32 : DTYPE_I64;
    size_t count = shape_elements(&array.shape), size = dtype_size(array.type);
    void *data = region_new(memory, count, size, error);
    if (!data)
        return false;
    size_t copied = native ? MIN(count, value->data.size / size) : 0;
    if (copied > 0)
        memcpy(data, value->data.data, copied * size);
    for (size_t i = copied; i < count; i++)
        element_set_real(array.type, data, i, listing_value_real(value, i));
    array.data = data;
    return npy_write(path, &array, error);
}

static void print_json(const listing_tensor *item, size_t count, const char *saved)
{
    json line = {0};
    json_begin_object(&line, NULL);
    inspect_tensor_keys(&line, item);
    if (saved) {
        json_text(&line, "file", saved);
    } else {
        json_begin_array(&line, "values");
        for (size_t i = 0; i < count; i++) {
            if (listing_type_is_float(item->type))
                json_real(&line, NULL, listing_value_real(item->value, i));
            else
                json_integer(&line, NULL, listing_value_integer(item->value, i));
        }
        json_end_array(&line);
    }
    json_end_object(&line);
    json_print(&line);
}

static void print_values(const listing_value *value, size_t count, size_t total)
{
    double least = INFINITY, greatest = -INFINITY, sum = 0;
    for (size_t i = 0; i < total; i++) {
        double number = listing_value_real(value, i);
        least = fmin(least, number);
        greatest = fmax(greatest, number);
        sum += number;
    }
    if (total > 0)
        print_result("min %g, max %g, mean %g\n", least, greatest, sum / (double)total);
    for (size_t i = 0; i < count; i++) {
        const char *gap = (i + 1) % VALUES_A_LINE == 0 || i + 1 == count ? "\n" : " ";
        if (listing_type_is_float(value->type))
            print_result("%15.9g%s", listing_value_real(value, i), gap);
        else
            print_result("%6lld%s", (long long)listing_value_integer(value, i), gap);
    }
    if (count < total)
        print_result("(%zu of %s values; -n shows more, and --out saves them all)\n", count,
                     format_count(total).text);
}

/* Prints the constant `name`, or saves it to `out` as a .npy. `limit` values at most. */
static bool inspect_weights(invocation *call, listing *list, const char *name, const char *out,
                            size_t limit, cnn_error *error)
{
    int index = listing_require(list, name, error);
    if (index == NO_TENSOR)
        return false;
    const listing_tensor *item = behind_identities(list, &list->tensors[index]);
    if (!check_readable(item, name, error) ||
        (out && !save(item->value, out, &call->memory, error)))
        return false;
    size_t total = shape_elements(&item->value->shape);
    if (call->json) {
        print_json(item, MIN(total, limit), out);
        return true;
    }
    buffer form = {0};
    describe_tensor(&form, item);
    print_result("%s  %s\n", item->name, buffer_text(&form));
    buffer_free(&form);
    if (out)
        print_note("Wrote %s", out);
    else
        print_values(item->value, MIN(total, limit), total);
    return true;
}

enum {
    VALUES_PRINTED = 100
};

typedef struct inspect_options {
    int limit;
    const char *filter, *tensor, *out, *logdir;
    bool dot;
} inspect_options;

static const inspect_options defaults = {.limit = INT32_MAX};

#define AT(field) offsetof(inspect_options, field)
static const flag flags[] = {
    {"-n", "N", FLAG_INTEGER, AT(limit), "show only the first N nodes, or values of --tensor", 0,
     INT32_MAX},
    {"--filter", "TEXT", FLAG_TEXT, AT(filter),
     "show only nodes whose name or op contains TEXT, in any letter case"},
    {"--tensor", "NAME", FLAG_TEXT, AT(tensor), "print the values of this weight tensor"},
    {"--out", "FILE", FLAG_TEXT, AT(out), "save the --tensor as a .npy instead"},
    {"--dot", NULL, FLAG_SWITCH, AT(dot), "print the graph for Graphviz"},
    {"--logdir", "DIR", FLAG_TEXT, AT(logdir), "also write the graph for TensorBoard"},
};

static bool *select_nodes(const listing *list, const inspect_options *options, region *memory,
                          cnn_error *error)
{
    bool *shown = region_new(memory, (size_t)list->node_count, sizeof *shown, error);
    int count = 0;
    for (int i = 0; shown && i < list->node_count && count < options->limit; i++) {
        const listing_node *item = &list->nodes[i];
        shown[i] = !options->filter || strcasestr(item->name, options->filter) ||
                   strcasestr(item->op, options->filter);
        count += shown[i];
    }
    return shown;
}

static bool write_log(const listing *list, const char *folder, cnn_error *error)
{
    event_log *log = events_open(folder, error);
    bool ok = log && events_listing(log, list, error);
    if (ok)
        print_note("Wrote %s; give its folder to tensorboard --logdir", events_path(log));
    events_close(log);
    return ok;
}

static bool print_dot(const listing *list, const bool *shown, cnn_error *error)
{
    buffer text = {0};
    bool ok = dot_write(list, shown, &text, error);
    if (ok)
        print_raw(&text);
    buffer_free(&text);
    return ok;
}

static bool report(invocation *call, const model_file *file, cnn_error *error)
{
    const inspect_options *options = call->options;
    listing *list = file->list;
    if (list->fault_count > 0)
        print_warning("%s has faults that `cnn check` lists; the first is at '%s': %s", file->path,
                      list->faults[0].node, list->faults[0].message);
    if (options->out &&
        !destination_check_all(file->path, NULL, 0, options->out, &call->watcher, error))
        return false;
    if (options->logdir && !write_log(list, options->logdir, error))
        return false;
    if (options->tensor) {
        bool limited = flag_given(call, "-n") || call->json;
        return inspect_weights(call, list, options->tensor, options->out,
                               limited ? (size_t)options->limit : VALUES_PRINTED, error);
    }

    const bool *shown = select_nodes(list, options, &call->memory, error);
    summary totals;
    if (!shown || !model_file_summarise(file, &totals, &call->memory, error))
        return false;
    if (options->dot)
        return print_dot(list, shown, error);
    if (!call->json)
        return inspect_print_text(file, &totals, shown, error);
    inspect_print_json(file, &totals, shown);
    return true;
}

static exit_status run(invocation *call, cnn_error *error)
{
    const inspect_options *options = call->options;
    if (options->out && !options->tensor)
        return USAGE(error, "--out saves one tensor: name it with --tensor");
    if (options->dot && (call->json || options->tensor))
        return USAGE(error, "--dot cannot be combined with %s", call->json ? "--json" : "--tensor");
    model_file file;
    bool ok = model_file_open(&file, call->operands.items[0], error) && report(call, &file, error);
    model_file_close(&file);
    return status_of(ok);
}

const command inspect_command = {
    .name = "inspect",
    .summary = "show a model's inputs, outputs, nodes and weights",
    .synopsis = "MODEL [-n N] [--filter TEXT] [--tensor NAME] [--dot] [--logdir DIR]",
    .description =
        "Lists any model, even one that cnn cannot run, under the file's own names.\n"
        "A frozen graph stores neither shapes nor outputs. Shapes are inferred as TensorFlow "
        "infers them, and the outputs are the nodes that nothing reads, the likeliest first.",
    .examples = "# The tensor names that an app needs\n"
                "cnn inspect model.pb -n 0\n"
                "cnn inspect model.tflite --filter conv\n"
                "cnn inspect model.pb --tensor conv1/weights --out weights.npy\n"
                "cnn inspect model.pb --dot | dot -Tsvg > model.svg",
    .flags = flags,
    .flag_count = COUNT_OF(flags),
    .defaults = &defaults,
    .options_size = sizeof defaults,
    .min_operands = 1,
    .max_operands = 1,
    .run = run,
};
