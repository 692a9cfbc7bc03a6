/* Encodes a graph as a frozen .pb or a SavedModel. */
#include "formats/tensorflow/tensorflow.h"

#include "formats/protobuf.h"
#include "formats/tensorflow/encode.h"
#include "formats/tensorflow/exporter.h"
#include "formats/tensorflow/schema.h"

bool tensorflow_encode(const graph *model, buffer *out, cnn_error *error)
{
    exporter writer;
    bool ok = exporter_run(&writer, model, out, error);
    exporter_free(&writer);
    return ok;
}

/* Each tensor's key is its node's name. */
static void encode_io(const exporter *writer, uint32_t number, const int *tensors, int count)
{
    buffer *out = writer->out;
    for (int i = 0; i < count; i++) {
        const tensor *item = &writer->model->tensors[tensors[i]];
        size_t entry = proto_begin(out, number);
        proto_put_text(out, ENTRY_KEY, writer->names[tensors[i]]);
        size_t info = proto_begin(out, ENTRY_VALUE);
        size_t name = proto_begin(out, TENSOR_INFO_NAME);
        buffer_printf(out, "%s:0", writer->names[tensors[i]]);
        proto_end(out, name);
        proto_put_integer(out, TENSOR_INFO_TYPE, listing_type_from_dtype(exported_type(item)));
        encode_shape(out, TENSOR_INFO_SHAPE, &item->shape);
        proto_end(out, info);
        proto_end(out, entry);
    }
}

static void encode_signature(const exporter *writer)
{
    buffer *out = writer->out;
    size_t entry = proto_begin(out, META_GRAPH_SIGNATURE);
    proto_put_text(out, ENTRY_KEY, "serving_default");
    size_t signature = proto_begin(out, ENTRY_VALUE);
    encode_io(writer, SIGNATURE_INPUT, writer->model->inputs, writer->model->input_count);
    encode_io(writer, SIGNATURE_OUTPUT, writer->model->outputs, writer->model->output_count);
    proto_put_text(out, SIGNATURE_METHOD, "tensorflow/serving/predict");
    proto_end(out, signature);
    proto_end(out, entry);
}

bool tensorflow_encode_saved_model(const graph *model, buffer *out, cnn_error *error)
{
    proto_put_integer(out, SAVED_MODEL_VERSION, 1);
    size_t meta_graph = proto_begin(out, SAVED_MODEL_META_GRAPH);
    size_t info = proto_begin(out, META_GRAPH_INFO);
    proto_put_text(out, META_INFO_TAG, "serve");
    proto_end(out, info);
    size_t graph_def = proto_begin(out, META_GRAPH_GRAPH);
    exporter writer;
    bool ok = exporter_run(&writer, model, out, error);
    if (ok) {
        proto_end(out, graph_def);
        encode_signature(&writer);
        proto_end(out, meta_graph);
    }
    exporter_free(&writer);
    return ok && encode_check(out, error);
}
