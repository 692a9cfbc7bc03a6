/* Names appear only inside quoted labels; the drawing's own identifiers are numbers. */
#include "check/dot.h"

#include "base/escape.h"
#include "check/summary.h"

#include <stdlib.h>

enum {
    LONGEST_LINE = 400 /* bytes of one line of a label: Graphviz refuses very long strings */
};

static void put_label_line(buffer *out, const char *text)
{
    buffer printable = {0};
    escape_terminal(&printable, text, false);
    const char *start = buffer_text(&printable);
    for (const char *at = start; *at; at++) {
        bool starts_character = ((unsigned char)*at & 0xc0) != 0x80;
        if (at - start >= LONGEST_LINE && starts_character) {
            buffer_printf(out, "...");
            break;
        }
        if (*at == '"' || *at == '\\')
            buffer_u8(out, '\\');
        buffer_u8(out, (uint8_t)*at);
        if (*at == '&')
            buffer_printf(out, "amp;");
    }
    buffer_printf(out, "\\n");
    out->failed |= printable.failed;
    buffer_free(&printable);
}

/* `style` is more attributes, each after a comma. */
static void put_box(buffer *out, const char *name, const char *op, const listing_tensor *result,
                    const char *style)
{
    buffer_printf(out, " [label=\"");
    put_label_line(out, name);
    if (op)
        put_label_line(out, op);
    if (result && result->type != TYPE_UNKNOWN)
        describe_tensor(out, result);
    buffer_printf(out, "\"%s];\n",
                  result && result->value ? ", color=gray, fontcolor=gray40" : style);
}

/* `drawn` has a flag for each tensor that has no node of its own but has been given a box. */
static void put_edges(const listing *list, int index, bool control, const bool *shown, bool *drawn,
                      buffer *out)
{
    const listing_node *item = &list->nodes[index];
    for (int i = 0; i < (control ? item->control_count : item->input_count); i++) {
        int from = (control ? item->controls : item->inputs)[i].tensor;
        if (from == NO_TENSOR)
            continue;
        const listing_tensor *source = &list->tensors[from];
        if (source->producer != NO_NODE) {
            if (shown[source->producer])
                buffer_printf(out, "  n%d -> n%d%s;\n", source->producer, index,
                              control ? " [style=dashed]" : "");
            continue;
        }
        if (!drawn[from]) {
            buffer_printf(out, "  t%d", from);
            put_box(out, source->name, NULL, source, ", style=rounded");
            drawn[from] = true;
        }
        buffer_printf(out, "  t%d -> n%d;\n", from, index);
    }
}

bool dot_write(const listing *list, const bool *shown, buffer *out, cnn_error *error)
{
    bool *drawn = memory_new((size_t)list->tensor_count, sizeof *drawn, error);
    if (!drawn)
        return false;
    buffer_printf(out, "digraph model {\n  node [shape=box, fontname=\"sans-serif\"];\n");
    for (int i = 0; i < list->node_count; i++) {
        if (!shown[i])
            continue;
        const listing_node *item = &list->nodes[i];
        int result = item->output_count > 0 ? item->outputs[0] : NO_TENSOR;
        buffer_printf(out, "  n%d", i);
        put_box(out, item->name, item->op, result == NO_TENSOR ? NULL : &list->tensors[result],
                strcmp(item->op, "Placeholder") == 0 ? ", style=rounded" : "");
        put_edges(list, i, false, shown, drawn, out);
        put_edges(list, i, true, shown, drawn, out);
    }
    buffer_printf(out, "}\n");
    free(drawn);
    return buffer_check(out, error);
}
