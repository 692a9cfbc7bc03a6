/* The table of formats. */
#include "formats/format.h"

#include "base/path.h"
#include "base/size.h"
#include "formats/cnn/cnn_file.h"
#include "formats/keras/keras.h"
#include "formats/onnx/onnx.h"
#include "formats/tensorflow/tensorflow.h"
#include "formats/tflite/flatbuffer.h"
#include "formats/tflite/schema.h"
#include "formats/tflite/tflite.h"

#include <strings.h>

#ifdef CNN_INFERENCE_ONLY
#define FULL(...)
#else
#define FULL(...) __VA_ARGS__
#endif

static const format_entry formats[FORMAT_COUNT] = {
    [FORMAT_CNN] = {"cnn", {".cnn"}, CNN_FILE_MAGIC},
    [FORMAT_GRAPH_DEF] = {"pb", {".pb"}, .is_tensorflow = true, FULL(.encode = tensorflow_encode)},
    [FORMAT_TFLITE] = {"tflite",
                       {".tflite", ".lite"},
                       TFLITE_IDENTIFIER,
                       FLAT_WORD,
                       FULL(.list = tflite_list, .encode = tflite_write_with_metadata)},
    [FORMAT_SAVED_MODEL] = {"savedmodel", .is_tensorflow = true,
                            FULL(.encode = tensorflow_encode_saved_model)},
    [FORMAT_ONNX] = {"onnx",
                     {".onnx"},
                     FULL(.list = onnx_list, onnx_infer, onnx_import, onnx_write)},
    [FORMAT_C] = {"c"},
    [FORMAT_GRAPH_TEXT] = {"pbtxt", {".pbtxt"}, .is_tensorflow = true},
    [FORMAT_TF_CHECKPOINT] = {"checkpoint", .is_tensorflow = true},
    [FORMAT_SAFETENSORS] = {"safetensors"},
    [FORMAT_KERAS] = {"keras",
                      {".h5", ".hdf5", ".keras"},
                      "\211HDF\r\n",
                      FULL(.list = keras_list, keras_infer, keras_import)},
};

const format_entry *format_of(model_format format)
{
    return &formats[format];
}

bool format_from_extension(const char *path, model_format *format)
{
    for (model_format each = 0; each < FORMAT_COUNT; each++)
        FOR_EACH (const char *const, known, formats[each].extensions, COUNT_OF(formats->extensions))
            if (*known && strcasecmp(path_extension(path), *known) == 0) {
                *format = strcmp(path_name(path), "saved_model.pb") ? each : FORMAT_SAVED_MODEL;
                return true;
            }
    return false;
}

bool format_from_magic(bytes start, model_format *format)
{
    for (model_format each = 0; each < FORMAT_COUNT; each++)
        if (formats[each].magic &&
            bytes_match(start, formats[each].magic_offset, formats[each].magic)) {
            *format = each;
            return true;
        }
    return false;
}
