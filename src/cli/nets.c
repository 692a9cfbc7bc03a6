/* cnn nets: lists the built-in nets, or shows one net's layers and their cost. */
#include "base/size.h"
#include "base/units.h"
#include "cli/command.h"
#include "cli/json.h"
#include "cli/terminal.h"
#include "graph/net.h"

#include <stdio.h>

typedef struct options {
    shape size;
    net_request request;
} options;

static const flag FLAGS[] = {
    {"--size", "HxW", FLAG_SHAPE, offsetof(options, size), "for another input size"},
    {"--channels", "N", FLAG_INTEGER, offsetof(options, request.channels),
     "1 for gray, 3 for colour", 1, 3},
    {"--classes", "N", FLAG_INTEGER, offsetof(options, request.classes),
     "for another number of classes", 1, MAX_NET_UNITS},
};

static const options DEFAULTS;

static bool read_image_size(const shape *size, int *height, int *width, cnn_error *error)
{
    int64_t rows = size->dims[0], columns = size->dims[size->rank == 2];
    if (size->rank < 1 || size->rank > 2 || MIN(rows, columns) < 1 ||
        MAX(rows, columns) > MAX_NET_SIDE)
        return FAIL(error, CNN_ERROR_ARGUMENT,
                    "--size takes a height and a width from 1 to %d, as in 150x200", MAX_NET_SIDE);
    *height = (int)rows;
    *width = (int)columns;
    return true;
}

static void print_json(const net *design, const net_request *sizes, const layer_cost *total,
                       const char *text)
{
    json line = {0};
    json_begin_object(&line, NULL);
    json_text(&line, "name", design->name);
    json_text(&line, "summary", design->summary);
    json_shape(&line, "input", &SHAPE(sizes->height, sizes->width, sizes->channels));
    json_integer(&line, "classes", sizes->classes);
    json_integer(&line, "parameters", (int64_t)total->parameters);
    json_integer(&line, "flops", (int64_t)total->flops);
    json_text(&line, "text", text);
    json_end_object(&line);
    json_print(&line);
}

#define ROW "%-10s %-10s %7s %12s %15s  %s\n"

static void print_row(const net *design, const net_request *sizes, const layer_cost *total)
{
    char input[40];
    snprintf(input, sizeof input, "%dx%dx%d", sizes->height, sizes->width, sizes->channels);
    print_result(ROW, design->name, input, format_count((uint64_t)sizes->classes).text,
                 format_count(total->parameters).text, format_count((uint64_t)total->flops).text,
                 design->summary);
}

static bool show(const invocation *call, const char *name, const net_request *request,
                 cnn_error *error)
{
    net *design = net_load(name, error);
    net_request sizes;
    layer_cost total;
    buffer text = {0};
    bool ok = design && net_complete_request(design, request, &sizes, error) &&
              net_measure(design, &sizes, NULL, &total, error) &&
              net_print(design, &sizes, &text, error);
    if (ok && call->json)
        print_json(design, &sizes, &total, buffer_text(&text));
    else if (ok && call->operands.count == 0)
        print_row(design, &sizes, &total);
    else if (ok)
        print_raw(&text);
    buffer_free(&text);
    net_free(design);
    return ok;
}

static exit_status run(invocation *call, cnn_error *error)
{
    const options *chosen = call->options;
    net_request request = chosen->request;
    if (flag_given(call, "--size") &&
        !read_image_size(&chosen->size, &request.height, &request.width, error))
        return STATUS_USAGE;
    if (request.channels == 2)
        return USAGE(error, "--channels is 1 for gray or 3 for colour");
    if (call->operands.count > 0)
        return status_of(show(call, call->operands.items[0], &request, error));

    if (!call->json)
        print_result(ROW, "name", "input", "classes", "parameters", "FLOPs an image", "about");
    for (int i = 0; net_builtin_name(i); i++)
        if (!show(call, net_builtin_name(i), &request, error))
            return STATUS_FAILED;
    return STATUS_OK;
}

const command nets_command = {
    .name = "nets",
    .summary = "list the built-in nets, or print one to copy and change",
    .synopsis = "[NAME|FILE]",
    .description = "Without a name, lists the built-in nets. With one, prints that net as the text "
                   "that 'cnn train --net FILE' reads, with each layer's output, parameters and "
                   "FLOPs as comments. Given a file, checks it and prints it in the same way.",
    .examples = "cnn nets\n"
                "# start a net of your own\n"
                "cnn nets vgg-mini > my.net\n"
                "cnn nets resnet18 --size 128x128 --classes 5",
    .flags = FLAGS,
    .flag_count = COUNT_OF(FLAGS),
    .defaults = &DEFAULTS,
    .options_size = sizeof DEFAULTS,
    .max_operands = 1,
    .run = run,
};
