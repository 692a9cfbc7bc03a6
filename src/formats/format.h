/* The formats of models, and what reads and writes each. The table is in format_table.c. */
#ifndef FORMATS_FORMAT_H
#define FORMATS_FORMAT_H

#include "base/buffer.h"
#include "base/bytes.h"

struct graph;
struct listing;
struct load_options;

/* Those that are written come first, in the order of CNN_EXPORT_FORMATS. */
typedef enum model_format {
    FORMAT_CNN,       /* a model or a checkpoint of ours */
    FORMAT_GRAPH_DEF, /* a binary .pb */
    FORMAT_TFLITE,
    FORMAT_SAVED_MODEL, /* the folder, or its saved_model.pb or .pbtxt */
    FORMAT_ONNX,
    FORMAT_C,             /* source and a header; only written */
    FORMAT_GRAPH_TEXT,    /* a .pbtxt */
    FORMAT_TF_CHECKPOINT, /* TensorFlow 1: the .meta, .index or .data-*, their prefix or folder */
    FORMAT_SAFETENSORS,   /* weights, which we can read if they are a known net's */
    FORMAT_KERAS,         /* a .h5 or .keras file */
    FORMAT_COUNT
} model_format;

/* The inference-only library has none of the functions. */
typedef struct format_entry {
    const char *name;
    const char *extensions[3]; /* that promise a model to read */
    const char *magic;         /* at `magic_offset`, in a format that needs no closer look */
    size_t magic_offset;
    bool is_tensorflow; /* it holds a GraphDef, may span files, and is read by tensorflow.h */

    /* The listing points into the file. `path` may be NULL, and messages do not name it. */
    struct listing *(*list)(bytes file, const char *path, cnn_error *error);
    /* Adds the types and shapes that the file omits; NULL if it omits none. */
    bool (*infer)(struct listing *list, cnn_error *error);
    /* NULL if load.c makes the graph without a listing. */
    struct graph *(*import)(struct listing *list, const struct load_options *options,
                            cnn_error *error);
    /* Appends the file to an empty buffer. NULL if export.c has no single buffer to write. */
    bool (*encode)(const struct graph *model, buffer *out, cnn_error *error);
} format_entry;

const format_entry *format_of(model_format format);

static inline bool format_is_written(model_format format)
{
    return format <= FORMAT_C;
}

/* These find the format that a path's extension promises, or that a file's first bytes prove. */
bool format_from_extension(const char *path, model_format *format);
bool format_from_magic(bytes start, model_format *format);

#endif
