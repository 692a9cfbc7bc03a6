/* Writes an ONNX model: its inputs and outputs, its graph and its metadata. */
#include "base/size.h"
#include "formats/onnx/onnx.h"

#include "base/escape.h"
#include "formats/onnx/exporter.h"
#include "formats/protobuf.h"
#include "formats/sidecar.h"
#include "formats/targets/lower.h"
#include "formats/targets/lowering.h"
#include "runtime/infer.h"

#include <stdlib.h>

static onnx_layout end_layout(const graph *model, int index)
{
    return model_is_our_net(model) && model->tensors[index].shape.rank == 4 ? ONNX_CHANNELS_FIRST
                                                                            : ONNX_PLAIN;
}

static shape end_shape(const graph *model, int index)
{
    return onnx_shape_in(&model->tensors[index].shape, end_layout(model, index));
}

static bool check_inputs(const graph *model, cnn_error *error)
{
    for (int i = 0; i < model->input_count; i++) {
        const tensor *input = &model->tensors[model->inputs[i]];
        shape sample = input->shape;
        sample.dims[0] = 1;
        if (!shape_is_known(&sample))
            return FAIL(error, CNN_ERROR_ARGUMENT,
                        "the model leaves the shape of its input '%s' open; give it with "
                        "--input-shape",
                        input->name);
    }
    return true;
}

static void survey(onnx_exporter *writer)
{
    const graph *model = writer->model;
    for (int i = 0; i < model->tensor_count; i++)
        if (model->tensors[i].data)
            writer->tensors[i].constant = &model->tensors[i];
    FOR_EACH (const node, item, model->nodes, model->node_count) {
        for (int i = 0; i < item->input_count; i++) {
            writer->tensors[item->inputs[i]].reader = item;
            writer->tensors[item->inputs[i]].reader_count++;
        }
    }
    for (int i = 0; i < model->input_count; i++)
        onnx_reserve_name(&writer->build, model->tensors[model->inputs[i]].name);
    for (int i = 0; i < model->output_count; i++) {
        writer->tensors[model->outputs[i]].reader_count++;
        onnx_reserve_name(&writer->build, model->tensors[model->outputs[i]].name);
    }
}

static void export_nodes(onnx_exporter *writer)
{
    const graph *model = writer->model;
    onnx_builder *build = &writer->build;
    survey(writer);
    for (int i = 0; i < model->input_count; i++) {
        int index = model->inputs[i];
        const tensor *input = &model->tensors[index];
        shape form = end_shape(model, index);
        build->scope = input->name;
        onnx_define_stored(writer, index, end_layout(model, index),
                           onnx_input(build, input->name, input->type, &form));
    }
    for (int i = 0; i < model->node_count && !build->failed; i++)
        onnx_export_node(writer, &model->nodes[i]);
    for (int i = 0; i < model->output_count && !build->failed; i++) {
        int index = model->outputs[i];
        const tensor *output = &model->tensors[index];
        shape form = end_shape(model, index);
        build->scope = output->name;
        onnx_output(build, onnx_read_stored(writer, index, end_layout(model, index)), output->name,
                    output->type, &form);
    }
}

static bool put_graph(const graph *model, buffer *out, cnn_error *error)
{
    onnx_exporter writer = {.build = {error}, model};
    writer.tensors = onnx_allocate(&writer.build, (size_t)model->tensor_count, sizeof(onnx_tensor));
    if (writer.tensors)
        export_nodes(&writer);
    size_t start = proto_begin(out, ONNX_MODEL_GRAPH);
    bool ok = onnx_encode_graph(&writer.build, "model", out);
    proto_end(out, start);
    onnx_builder_free(&writer.build);
    return ok;
}

static void describe_labels(const graph *model, buffer *out)
{
    for (int i = 0; i < model->label_count; i++) {
        buffer_printf(out, "%s", i ? ", " : "[");
        escape_json(out, model->labels[i]);
    }
    buffer_u8(out, ']');
}

static void describe_channels(const char *key, const float *values, int count, buffer *out)
{
    buffer_printf(out, ", \"%s\": ", key);
    for (int i = 0; i < count; i++)
        buffer_printf(out, "%s%.9g", i ? ", " : "[", values[i]);
    buffer_u8(out, ']');
}

static void describe_preprocessing(const graph *model, buffer *out)
{
    const preprocessing *steps = &model->preprocessing;
    buffer_printf(out,
                  "{\"height\": %d, \"width\": %d, \"channels\": %d, \"resize\": \"%s\", "
                  "\"digit\": %s, \"bgr\": %s",
                  steps->height, steps->width, steps->channels, resize_mode_name(steps->resize),
                  steps->digit ? "true" : "false", steps->bgr ? "true" : "false");
    describe_channels("mean", steps->mean, steps->channels, out);
    describe_channels("std", steps->deviation, steps->channels, out);
    buffer_u8(out, '}');
}

static void put_metadata(const graph *model, const char *key,
                         void (*describe)(const graph *, buffer *), buffer *out)
{
    size_t entry = proto_begin(out, ONNX_MODEL_METADATA);
    proto_put_text(out, ONNX_ENTRY_KEY, key);
    size_t value = proto_begin(out, ONNX_ENTRY_VALUE);
    describe(model, out);
    proto_end(out, value);
    proto_end(out, entry);
}

static bool put_model(const graph *model, buffer *out, cnn_error *error)
{
    proto_put_integer(out, ONNX_MODEL_IR_VERSION, ONNX_IR_VERSION);
    proto_put_text(out, ONNX_MODEL_PRODUCER_NAME, "cnn");
    proto_put_text(out, ONNX_MODEL_PRODUCER_VERSION, CNN_VERSION);
    if (!put_graph(model, out, error))
        return false;
    size_t opset = proto_begin(out, ONNX_MODEL_OPSET_IMPORT);
    proto_put_text(out, ONNX_OPSET_DOMAIN, "");
    proto_put_integer(out, ONNX_OPSET_VERSION, ONNX_OPSET);
    proto_end(out, opset);
    if (model->label_count)
        put_metadata(model, "labels", describe_labels, out);
    if (model->preprocessing.known && model->preprocessing.channels > 0)
        put_metadata(model, "preprocessing", describe_preprocessing, out);
    return buffer_check(out, error) &&
           (out->size <= INT32_MAX ||
            FAIL(error, CNN_ERROR_UNSUPPORTED,
                 "an ONNX file holds at most 2 GiB; use --weights f16 or --weights int8"));
}

bool onnx_write(const graph *model, buffer *out, cnn_error *error)
{
    graph *inferred = check_inputs(model, error) ? graph_copy(model, false, error) : NULL;
    bool ok = inferred && infer_graph(inferred, error) && lowering_decompose_all(inferred, error) &&
              infer_graph(inferred, error) && put_model(inferred, out, error);
    graph_free(inferred);
    return ok;
}
