/* What `cnn inspect` prints for people: the totals, then a table of nodes. */
#include "cli/inspect.h"

#include "base/escape.h"
#include "base/size.h"
#include "base/units.h"
#include "cli/terminal.h"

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

static void put_ends(buffer *out, const char *heading, const listing *list, const listing_end *ends,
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
    buffer_printf(out, "%s", model_format_name(file->format));
    if (list->file_size > 0)
        buffer_printf(out, ", %s", format_bytes(list->file_size).text);
    if (list->function_count > 0)
        buffer_printf(out, ", with %d %s not listed here", list->function_count,
                      listing_is_tensorflow(list) ? "function(s)" : "further subgraph(s)");
    buffer_printf(out, "\n");
    put_ends(out, "Inputs", list, list->inputs, list->input_count);
    put_ends(out, "Outputs", list, list->outputs, list->output_count);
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

bool inspect_print_text(const model_file *file, const summary *totals, const bool *shown,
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
