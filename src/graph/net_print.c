/* Writes a net as text. */
#include "base/size.h"
#include "base/units.h"
#include "graph/net_words.h"

#include <math.h>
#include <stdlib.h>

enum {
    COMMENT_COLUMN = 40
};

static void print_pair(buffer *out, const char *option, const int32_t pair[2])
{
    buffer_printf(out, " %s %d", option, pair[0]);
    if (pair[1] != pair[0])
        buffer_printf(out, "x%d", pair[1]);
}

static void print_window_options(buffer *out, const net_layer *layer)
{
    const window *frame = &layer->window;
    window usual = layer_default_window(layer->kind, frame->size[0], frame->size[1]);
    if (memcmp(frame->stride, usual.stride, sizeof usual.stride) != 0)
        print_pair(out, "stride", frame->stride);
    if (memcmp(frame->dilation, usual.dilation, sizeof usual.dilation) != 0)
        print_pair(out, "dilation", frame->dilation);
    if (frame->padding == PADDING_VALID)
        buffer_printf(out, " padding valid");
    if (frame->padding == PADDING_EXPLICIT)
        print_pair(out, "padding", frame->before);
}

/* Digit by digit, because printf follows the locale. */
static void print_rate(buffer *out, float rate)
{
    enum {
        MILLION = 1000000
    };
    long rest = MIN(lround((double)rate * MILLION), MILLION - 1);
    buffer_printf(out, " 0.");
    for (long place = MILLION / 10; place == MILLION / 10 || rest > 0; place /= 10) {
        buffer_printf(out, "%ld", rest / place);
        rest %= place;
    }
}

static void print_layer(buffer *out, const net_layer *layer)
{
    bool slides = layer_is_convolution(layer->kind) || layer_is_pool(layer->kind);
    buffer_printf(out, "%s", layer_word(layer->kind));
    if (slides || layer->kind == LAYER_WHITEN)
        buffer_printf(out, " %dx%d", layer->window.size[0], layer->window.size[1]);
    if (layer->units == UNITS_OF_CLASSES)
        buffer_printf(out, " classes");
    else if (layer->units)
        buffer_printf(out, " %d", layer->units);
    if (slides)
        print_window_options(out, layer);
    if (layer->kind == LAYER_DROPOUT)
        print_rate(out, layer->rate);
    buffer_printf(out, "%s%s", layer->batch_norm ? " bn" : "", layer->linear ? " linear" : "");
    buffer_printf(out, "%s%s", layer->maximum ? " max" : "", layer->hard_gate ? " hard" : "");
    if (layer->activation)
        buffer_printf(out, " %s", activation_word(layer->activation));
    for (size_t i = 0; i < COUNT_OF(layer->stored) && layer->stored[i]; i++)
        buffer_printf(out, "%s %s", i ? "" : " weights", layer->stored[i]);
}

/* Starts the comment of the line that began at `line_start`, and fills its first column. */
static void print_comment(buffer *out, size_t line_start, const char *text)
{
    int gap = MAX(COMMENT_COLUMN - (int)(out->size - line_start), 1);
    buffer_printf(out, "%*s# %12s", gap, "", text);
}

static void print_cost(buffer *out, size_t line_start, const layer_cost *cost)
{
    char form[64];
    const int64_t *dims = cost->output.dims;
    if (cost->output.rank == 3)
        snprintf(form, sizeof form, "%dx%dx%d", (int)dims[0], (int)dims[1], (int)dims[2]);
    else
        snprintf(form, sizeof form, "%d", (int)dims[0]);
    print_comment(out, line_start, form);
    if (cost->flops > 0)
        buffer_printf(out, " %11s %14s", format_count(cost->parameters).text,
                      format_count((uint64_t)cost->flops).text);
}

static void print_layers(const net *design, const layer_cost *costs, buffer *out)
{
    bool in_block = false;
    for (int i = 0; i < design->layer_count; i++) {
        layer_kind kind = design->layers[i].kind;
        bool opens = kind == LAYER_RESIDUAL || kind == LAYER_SHORTCUT;
        in_block = in_block && kind != LAYER_END;
        size_t line_start = out->size;
        buffer_printf(out, "%s", in_block && !opens ? "  " : "");
        print_layer(out, &design->layers[i]);
        if (!opens)
            print_cost(out, line_start, &costs[i]);
        buffer_printf(out, "\n");
        in_block = in_block || opens;
    }
}

bool net_print(const net *design, const net_request *request, buffer *out, cnn_error *error)
{
    net_request sizes;
    layer_cost total;
    layer_cost *costs = memory_new((size_t)design->layer_count, sizeof *costs, error);
    bool ok = costs && net_complete_request(design, request, &sizes, error) &&
              net_measure(design, &sizes, costs, &total, error);
    if (ok) {
        if (design->summary)
            buffer_printf(out, "# %s: %s\n", design->name, design->summary);
        buffer_printf(out, "# %s parameters, %s FLOPs an image\n",
                      format_count(total.parameters).text,
                      format_count((uint64_t)total.flops).text);
        size_t line_start = out->size;
        buffer_printf(out, "input %dx%dx%d classes %d", sizes.height, sizes.width, sizes.channels,
                      sizes.classes);
        print_comment(out, line_start, "output");
        buffer_printf(out, " %11s %14s\n", "parameters", "FLOPs");
        print_layers(design, costs, out);
    }
    free(costs);
    return ok && buffer_check(out, error);
}
