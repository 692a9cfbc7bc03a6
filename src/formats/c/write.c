/* Puts a source file and its header together: pixels in, the graph's nodes, probabilities out. */
#include "formats/c/c_source.h"

#include "base/path.h"
#include "formats/c/exporter.h"
#include "formats/c/text.h"
#include "formats/model_io.h"
#include "ops/int8/integer.h"
#include "ops/operands.h"

#include <float.h>
#include <limits.h>

/* How both files start, and so how a header is known as ours. */
#define SIGNATURE "/* Written by cnn export."

/* Bytes of Thumb-2 code, rounded up from what GCC makes at -Os. The first includes its routines
 * for floating point. */
enum {
    BASE_CODE = 6144,
    CODE_PER_CALL = 48
};

typedef struct c_files {
    c_exporter writer;
    picture_layout picture;
    size_t classes;
    const char *prefix, *capitals; /* of functions and of macros */
    const char *header_path;
    buffer source, header;
} c_files;

/* The level that each pixel of each channel becomes, as the desktop would round it. */
static const char *pixel_levels(c_files *files, const tensor *to, bool by_node, int *channels)
{
    const preprocessing *steps = &files->writer.model->preprocessing;
    uint8_t levels[COUNT_OF(steps->mean)][BYTE_VALUES], flip = to->type == DTYPE_I8 ? -INT8_MIN : 0;
    *channels = 1;
    for (int channel = 0; channel < files->picture.channels; channel++) {
        for (int pixel = 0; pixel < BYTE_VALUES; pixel++) {
            float real = ((float)pixel - steps->mean[channel]) / steps->deviation[channel];
            uint8_t byte = 0;
            if (by_node)
                byte = int8_encode(real * (float)MIN(1 / scale_of(to), FLT_MAX), coding_of(to));
            else
                tensor_set_real(to, &byte, 0, real);
            levels[channel][pixel] = byte ^ flip;
        }
        if (memcmp(levels[channel], levels[0], BYTE_VALUES) != 0)
            *channels = files->picture.channels;
    }
    return c_array(&files->writer, "levels", DTYPE_U8, levels, (size_t)*channels * BYTE_VALUES);
}

/* A float input that is only quantised is never stored, which saves four bytes a value. */
static void read_pixels(c_files *files)
{
    c_exporter *writer = &files->writer;
    const preprocessing *steps = &writer->model->preprocessing;
    int index = writer->model->inputs[0], channels = files->picture.channels;
    const node *reader = c_sole_reader(writer, index);
    bool quantises = writer->tensors[index].type == DTYPE_F32 && reader &&
                     reader->op == OP_QUANTISE &&
                     is_quantised_bytes(&writer->tensors[reader->output]);
    if (quantises) {
        index = reader->output;
        writer->known[index].is_done = true;
    }
    const tensor *input = &writer->tensors[index];
    writer->scope = input->name;
    size_t cells = (size_t)files->picture.height * (size_t)files->picture.width;
    walk path = {.rank = 2,
                 .dims = {cells, (size_t)channels},
                 .strides = {{(size_t)channels, 1}, {(size_t)channels, 1}}};
    if (steps->bgr) {
        path.starts[0] = (size_t)channels - 1;
        path.strides[0][1] = SIZE_MAX;
    }
    if (files->picture.channels_first) {
        path.strides[1][0] = 1;
        path.strides[1][1] = cells;
    }
    const char *places = c_walk(writer, &path), *y = c_result(writer, index);
    if (dtype_size(input->type) == 1) {
        const char *levels = pixel_levels(files, input, quantises, &channels);
        c_call(writer, "read_pixels_u8", "%s, pixels, %s, %d, %s", places, y, channels, levels);
        return;
    }
    const char *mean = c_array(writer, "mean", DTYPE_F32, steps->mean, (size_t)channels);
    c_call(writer, "read_pixels_f32", "%s, pixels, %s, %d, %s, %s", places, y, channels, mean,
           c_array(writer, "deviation", DTYPE_F32, steps->deviation, (size_t)channels));
}

/* Turns the scores into probabilities as `cnn predict` does. A lone score speaks for the second of
 * two classes. */
static void write_probabilities(c_files *files)
{
    c_exporter *writer = &files->writer;
    int index = writer->model->outputs[0];
    size_t count = shape_elements(&writer->tensors[index].shape);
    const char *scores = count == 1 ? "probabilities + 1" : "probabilities";
    const node *origin = origin_of(writer->model, index);
    op_kind kind = origin ? origin->op : OP_IDENTITY;
    writer->scope = writer->tensors[index].name;
    writer->moment = INT_MAX;
    files->classes = MAX(count, 2);
    buffer *out = &writer->statements;
    buffer_printf(out, "    /* The answer */\n");
    c_export_reals(writer, index, scores);
    if (count == 1)
        buffer_printf(out, "    probabilities[0] = 1.0f - probabilities[1];\n");
    if (kind == OP_SOFTMAX || kind == OP_SIGMOID)
        return;
    if (!op_gives_logits(kind)) {
        c_routines_add(&writer->routines, "are_probabilities");
        buffer_printf(out, "    if (are_probabilities(%s, %zu))\n        return;\n", scores, count);
    }
    if (count == 1)
        buffer_printf(out, "    probabilities[0] = 0.0f;\n");
    c_call(writer, "softmax_f32", "probabilities, probabilities, 1, %zu", files->classes);
}

static bool translate(c_files *files, cnn_error *error)
{
    c_exporter *writer = &files->writer;
    const graph *model = writer->model;
    const tensor *input = &model->tensors[model->inputs[0]];
    if (!layout_of_shape(&input->shape, &model->preprocessing, &files->picture) ||
        files->picture.batch != 1)
        return FAIL(error, CNN_ERROR_UNSUPPORTED,
                    "the input '%s' has the shape %s, which is not one picture's; export ONNX",
                    input->name, shape_format(&input->shape).text);
    if (!model->preprocessing.known)
        return FAIL(error, CNN_ERROR_ARGUMENT,
                    "the model does not say how pixels become its input; give --mean and --std");
    if (!c_exporter_start(writer))
        return false;
    read_pixels(files);
    for (writer->moment = 1; writer->moment <= model->node_count && !writer->failed;
         writer->moment++)
        c_export_node(writer, &model->nodes[writer->moment - 1]);
    write_probabilities(files);
    return !writer->failed && buffer_check(&writer->constants, error) &&
           buffer_check(&writer->statements, error);
}

static void put_prototype(const c_files *files, buffer *out)
{
    buffer_printf(out, "void %s_predict(const uint8_t *pixels, float *probabilities)",
                  files->prefix);
}

static bool put_source(c_files *files, cnn_error *error)
{
    c_exporter *writer = &files->writer;
    buffer *out = &files->source, pointers = {0};
    bool ok = c_declare_tensors(writer, &pointers) && buffer_check(&pointers, error);
    buffer_printf(out, SIGNATURE " The header says how to call it. */\n");
    if (c_can_include(path_name(files->header_path))) {
        buffer_printf(out, "#include \"%s\"\n\n", path_name(files->header_path));
    } else {
        buffer_printf(out, "#include <stdint.h>\n\n");
        put_prototype(files, out);
        buffer_printf(out, ";\n\n");
    }
    c_routines_put(writer->routines, out);
    buffer_append(out, writer->constants.data, writer->constants.size);
    buffer_printf(out,
                  "\n/* Every tensor lies in here, and those whose lives do not overlap share "
                  "bytes. */\nstatic float arena[%zu];\n\n",
                  writer->layout.bytes / sizeof(float));
    put_prototype(files, out);
    buffer_printf(out, "\n{\n%s\n%s}\n", buffer_text(&pointers), buffer_text(&writer->statements));
    buffer_free(&pointers);
    return ok && buffer_check(out, error);
}

static void put_labels(c_files *files)
{
    const graph *model = files->writer.model;
    buffer *out = &files->header;
    buffer_printf(out, "/* The name of each class, in UTF-8. */\n");
    buffer_printf(out, "static const char *const %s_labels[%s_CLASSES] = {\n", files->prefix,
                  files->capitals);
    for (size_t i = 0; i < files->classes; i++) {
        const char *label = (size_t)model->label_count == files->classes
                                ? model->labels[i]
                                : c_format(&files->writer, "%zu", i);
        buffer_printf(out, "    ");
        c_put_string(out, label);
        buffer_printf(out, ",\n");
        files->writer.constant_bytes += strlen(label) + 1 + sizeof(uint32_t);
    }
    buffer_printf(out, "};\n\n");
}

static void put_instructions(c_files *files)
{
    static const char *const resizing[] = {
        [RESIZE_STRETCH] = "Stretch the picture to that size",
        [RESIZE_CROP] = "Scale the picture to cover that size and crop its centre",
        [RESIZE_PAD] = "Scale the picture to fit that size and centre it on black",
    };
    const preprocessing *steps = &files->writer.model->preprocessing;
    const char *name = files->capitals;
    buffer_printf(
        &files->header,
        "/* Classifies one picture, and writes %s_CLASSES probabilities.\n"
        " *\n"
        " * `pixels` holds %s_HEIGHT rows of %s_WIDTH pixels, from the top left.\n"
        " * A pixel is %s, from 0 to 255.\n"
        " * %s, averaging the pixels that merge.\n"
        "%s"
        " *\n"
        " * All calls share one static arena, so make only one at a time. */\n",
        name, name, name,
        files->picture.channels == 1 ? "one byte of gray" : "a byte each of red, green and blue",
        resizing[steps->resize],
        steps->digit ? " * As in MNIST, it must show a light digit on black, in the middle.\n"
                     : "");
}

static bool put_header(c_files *files, cnn_error *error)
{
    buffer *out = &files->header;
    const char *name = files->capitals;
    buffer_printf(out, SIGNATURE " An image classifier in C99, which needs no library. */\n");
    buffer_printf(out, "#ifndef %s_MODEL_H\n#define %s_MODEL_H\n\n#include <stdint.h>\n\n", name,
                  name);
    buffer_printf(out, "#define %s_HEIGHT %d\n", name, files->picture.height);
    buffer_printf(out, "#define %s_WIDTH %d\n", name, files->picture.width);
    buffer_printf(out, "#define %s_CHANNELS %d\n", name, files->picture.channels);
    buffer_printf(out, "#define %s_CLASSES %zu\n", name, files->classes);
    buffer_printf(out, "#define %s_ARENA_BYTES %zu\n\n", name, files->writer.layout.bytes);
    put_labels(files);
    buffer_printf(out, "#ifdef __cplusplus\nextern \"C\" {\n#endif\n\n");
    put_instructions(files);
    put_prototype(files, out);
    buffer_printf(out, ";\n\n#ifdef __cplusplus\n}\n#endif\n\n#endif\n");
    return !files->writer.failed && buffer_check(out, error);
}

static const char *identifier(c_files *files, const char *path, bool capitals)
{
    buffer text = {0};
    c_put_identifier(&text, path_name(path), (size_t)(path_extension(path) - path_name(path)),
                     capitals);
    const char *result = c_format(&files->writer, "%s", buffer_text(&text));
    files->writer.failed = files->writer.failed || !buffer_check(&text, files->writer.error);
    buffer_free(&text);
    return result;
}

static bool check_header(const char *header, const char *source, cnn_error *error)
{
    if (strcasecmp(path_extension(source), ".h") == 0)
        return FAIL(error, CNN_ERROR_ARGUMENT, "name the .c file, and its header is written too");
    mapped_file file = {0};
    if (path_is_file(header) && !file_map(header, &file, error))
        return false;
    bool is_ours = !file.contents.size || bytes_match(file.contents, 0, SIGNATURE);
    file_unmap(&file);
    return is_ours || FAIL(error, CNN_ERROR_ARGUMENT,
                           "%s was not written by cnn, and would be lost; move it, or choose "
                           "another name",
                           header);
}

static bool save(const c_files *files, const char *path, cnn_error *error)
{
    file_writer source = {0}, header = {0};
    bool ok =
        file_stage(&source, path, files->source.data, files->source.size, error) &&
        file_stage(&header, files->header_path, files->header.data, files->header.size, error) &&
        file_commit(&source, error) && file_commit(&header, error);
    file_abandon(&source);
    file_abandon(&header);
    return ok;
}

bool c_source_write(const graph *model, const char *path, c_footprint *footprint, cnn_error *error)
{
    c_files files = {.writer = {model, error}};
    const c_exporter *writer = &files.writer;
    files.prefix = identifier(&files, path, false);
    files.capitals = identifier(&files, path, true);
    files.header_path = path_with_extension(&files.writer.memory, path, ".h", error);
    bool ok = !writer->failed && files.header_path &&
              check_header(files.header_path, path, error) && translate(&files, error) &&
              put_source(&files, error) && put_header(&files, error);
    ok = ok ? save(&files, path, error) : FAIL_IN(error, "cannot write %s", path);
    if (ok && footprint)
        *footprint = (c_footprint){writer->constant_bytes,
                                   writer->constant_bytes + BASE_CODE +
                                       (size_t)writer->call_count * CODE_PER_CALL,
                                   writer->layout.bytes};
    buffer_free(&files.source);
    buffer_free(&files.header);
    c_exporter_free(&files.writer);
    return ok;
}
