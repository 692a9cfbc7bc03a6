/* The targets for models in one file, and for net text. */
#include "tests/fuzz/exercise.h"
#include "tests/fuzz/graph_text.h"

#include "base/checksum.h"
#include "base/size.h"
#include "base/text.h"
#include "formats/cnn/layout.h"
#include "formats/export.h"
#include "formats/load.h"
#include "formats/tensorflow/text_format.h"
#include "graph/net.h"
#include "passes/quantise.h"

enum {
    MOST_NET_FLOPS = 1 << 20,
    MOST_NET_PARAMETERS = 1 << 16,
};

static const char *const sample_nets[] = {
    "input 6x6x1 classes 2\nconv 3x3 2 bn\npool\ndropout 0.5\ndense classes\n",
    "# a block\r\nINPUT 5x4x3 classes 2\r\nresidual\r\n  conv 3 2, stride=2 bn\r\nshortcut\r\n"
    "  conv 1x1 2 stride 2 linear\r\nend\r\nglobalpool\r\ndense classes",
    "input 6x6x3 classes 2\ndepthwise 3x3 dilation 2 padding 1\navgpool 3x2 stride 2x1 padding "
    "valid\ndense 3 bn\ndense classes\n",
};

/* A format need not hold every graph. */
static bool add_export(workshop *shop, const graph *model, model_format format, dtype weights)
{
    const char *path = workshop_path(shop, "seed");
    if (path && model_export(model, path, &(export_options){format, weights}, &shop->error))
        return add_seed_file(shop, path);
    return shop->error.status == CNN_ERROR_UNSUPPORTED;
}

static bool fill_ramp(void *user, size_t index, float *batch, cnn_error *error)
{
    (void)index, (void)error;
    for (size_t i = 0; i < shape_elements(user); i++)
        batch[i] = (float)(i % 5) / 4;
    return true;
}

static bool add_quantised(workshop *shop, graph *model, model_format format, dtype boundary)
{
    calibration samples = {model->tensors[model->inputs[0]].shape, 1, fill_ramp, &samples.shape};
    samples.shape.dims[0] = 1;
    if (!compute_select(&samples.compute, NULL, NULL, 1, &shop->error))
        return false;
    if (quantise_fully(model, &samples, boundary, &shop->error))
        return add_export(shop, model, format, DTYPE_F32);
    return shop->error.status != CNN_ERROR_MEMORY;
}

static graph *build_net(workshop *shop, const char *text)
{
    net *design = net_parse("sample", text, &shop->error);
    net_request request = {.standardise = text[0] == '#' ? STANDARDISE_IMAGE : STANDARDISE_NONE};
    graph *model = design ? net_build(design, &request, &shop->error) : NULL;
    net_free(design);
    if (model && graph_add_label(model, "cat", &shop->error) &&
        graph_add_label(model, "dog", &shop->error) &&
        graph_set_property(model, "net", "sample", &shop->error)) {
        net_initialise(model, 0, INITIALISE_HE, 1);
        return model;
    }
    graph_free(model);
    return NULL;
}

static bool add_models(workshop *shop, model_format format)
{
    static const dtype types[] = {DTYPE_F32, DTYPE_I8, DTYPE_U8};
    bool ok = true;
    for (size_t i = 0; ok && i < COUNT_OF(sample_nets); i++) {
        graph *model = build_net(shop, sample_nets[i]);
        ok = model && add_export(shop, model, format, DTYPE_F32) &&
             add_export(shop, model, format, DTYPE_F16) &&
             add_export(shop, model, format, DTYPE_I8) &&
             add_quantised(shop, model, format, types[i % COUNT_OF(types)]);
        graph_free(model);
    }
    for (size_t i = 0;
         ok && format != FORMAT_GRAPH_DEF && format != FORMAT_ONNX && sample_graphs[i]; i++) {
        graph *model = model_load_bytes(text_bytes(sample_graphs[i]), NULL, &shop->error);
        ok = model && add_export(shop, model, format, DTYPE_F32) &&
             add_quantised(shop, model, format, types[i % COUNT_OF(types)]);
        graph_free(model);
    }
    return ok;
}

static bool read_model(workshop *shop, bytes input)
{
    return exercise_file(shop, workshop_write(shop, "model", input), input);
}

static bool seed_cnn(workshop *shop)
{
    return add_models(shop, FORMAT_CNN);
}

static void repair_cnn(uint8_t *data, size_t size)
{
    size_t count = size >= HEADER_SIZE ? load_u32(data + SECTION_COUNT_AT) : SIZE_MAX;
    if (count > MAX_SECTIONS || HEADER_SIZE + count * ENTRY_SIZE > size)
        return;
    for (size_t i = 0; i < count; i++) {
        uint8_t *entry = data + HEADER_SIZE + i * ENTRY_SIZE;
        uint64_t offset = load_u64(entry + ENTRY_OFFSET_AT);
        uint64_t length = load_u64(entry + ENTRY_LENGTH_AT);
        if (offset <= size && length <= size - offset)
            memcpy(entry + ENTRY_CHECKSUM_AT, &(uint32_t){crc32c(0, data + offset, (size_t)length)},
                   sizeof(uint32_t));
    }
    memcpy(data + FILE_SIZE_AT, &(uint64_t){size}, sizeof(uint64_t));
    memcpy(data + HEADER_CHECKSUM_AT, &(uint32_t){header_checksum(data, count * ENTRY_SIZE)},
           sizeof(uint32_t));
}

static bool seed_tflite(workshop *shop)
{
    return add_models(shop, FORMAT_TFLITE);
}

static bool seed_onnx(workshop *shop)
{
    return add_models(shop, FORMAT_ONNX);
}

static bool seed_graph_def(workshop *shop)
{
    for (const char *const *text = sample_graphs; *text; text++) {
        bytes wire;
        if (!text_to_wire(text_bytes(*text), graph_def_text, &shop->memory, &wire, &shop->error) ||
            !add_seed(shop, wire))
            return false;
    }
    return add_models(shop, FORMAT_GRAPH_DEF);
}

static bool seed_graph_text(workshop *shop)
{
    for (const char *const *text = sample_graphs; *text; text++)
        if (!add_seed(shop, text_bytes(*text)))
            return false;
    return true;
}

static bool seed_net(workshop *shop)
{
    bool ok = add_seed_texts(shop, sample_nets, COUNT_OF(sample_nets));
    for (int i = 0; ok && net_builtin_name(i); i++) {
        net *design = net_load(net_builtin_name(i), &shop->error);
        buffer text = {0};
        ok = design && net_print(design, &(net_request){0}, &text, &shop->error);
        ok = add_seed_buffer(shop, &text) && ok;
        net_free(design);
    }
    return ok;
}

static bool read_net(workshop *shop, bytes input)
{
    const char *path = workshop_write(shop, "my.net", input);
    net *design = path ? net_load(path, &shop->error) : NULL;
    net_request request = {0};
    layer_cost total;
    buffer text = {0};
    bool ok = design && net_measure(design, &request, NULL, &total, &shop->error) &&
              net_print(design, &request, &text, &shop->error);
    if (ok && total.flops <= MOST_NET_FLOPS && total.parameters <= MOST_NET_PARAMETERS) {
        graph *model = net_build(design, &request, &shop->error);
        if (model)
            exercise_graph(shop, model);
        graph_free(model);
    }
    buffer_free(&text);
    net_free(design);
    return ok;
}

const fuzz_target cnn_target = {"cnn", seed_cnn, read_model, repair_cnn};
const fuzz_target tflite_target = {"tflite", seed_tflite, read_model};
const fuzz_target onnx_target = {"onnx", seed_onnx, read_model};
const fuzz_target graph_def_target = {"graph_def", seed_graph_def, read_model};
const fuzz_target graph_text_target = {"graph_text", seed_graph_text, read_model};
const fuzz_target net_target = {"net", seed_net, read_net};
