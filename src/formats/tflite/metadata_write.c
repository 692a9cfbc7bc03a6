/* Writes a graph's labels and preprocessing as metadata. */
#include "formats/tflite/metadata.h"

#include "base/size.h"
#include "formats/model_io.h"
#include "formats/sidecar.h"
#include "formats/targets/target.h"
#include "formats/tflite/builder.h"
#include "formats/tflite/flatbuffer.h"

#include <zlib.h>

#define PACKED_LABELS "labels.txt"

static void add_reals(buffer *out, size_t table, int slot, const float *values, int count)
{
    flat_add_list(out, flat_link(out, table, slot), values, (size_t)count, sizeof *values);
}

/* Returns the table of properties. */
static size_t add_content(buffer *out, size_t described, uint32_t type)
{
    size_t content =
        flat_add_table(out, flat_link(out, described, DESCRIBED_CONTENT), CONTENT_PROPERTIES + 1);
    flat_set(out, content, CONTENT_TYPE, type);
    return flat_add_table(out, flat_link(out, content, CONTENT_PROPERTIES), IMAGE_COLOURS + 1);
}

static void describe_picture(buffer *out, size_t described, const preprocessing *steps)
{
    char text[64];
    snprintf(text, sizeof text, STEPS_LEAD "%s%s%s", resize_mode_name(steps->resize),
             steps->digit ? STEPS_DIGIT : "", steps->bgr ? STEPS_BGR : "");
    flat_add_text(out, flat_link(out, described, DESCRIBED_DESCRIPTION), text);
    /* The schema has no word for BGR. Libraries that feed RGB refuse other colours. */
    uint32_t colours = steps->bgr ? COLOURS_OTHER : COLOURS_RGB;
    flat_set(out, add_content(out, described, CONTENT_IMAGE), IMAGE_COLOURS,
             steps->channels == 1 ? COLOURS_GRAY : colours);

    int count =
        target_has_one_range(steps->mean, steps->deviation, steps->channels) ? 1 : steps->channels;
    size_t unit = flat_add_table(out, flat_add_tables(out, described, DESCRIBED_PROCESS_UNITS, 1),
                                 UNIT_OPTIONS + 1);
    flat_set(out, unit, UNIT_TYPE, UNIT_NORMALISATION);
    size_t options =
        flat_add_table(out, flat_link(out, unit, UNIT_OPTIONS), NORMALISATION_DEVIATION + 1);
    add_reals(out, options, NORMALISATION_MEAN, steps->mean, count);
    add_reals(out, options, NORMALISATION_DEVIATION, steps->deviation, count);
}

static void describe_scores(buffer *out, size_t described)
{
    add_content(out, described, CONTENT_FEATURES);
    size_t file =
        flat_add_table(out, flat_add_tables(out, described, DESCRIBED_FILES, 1), FILE_TYPE + 1);
    flat_set(out, file, FILE_TYPE, FILE_AXIS_LABELS);
    flat_add_text(out, flat_link(out, file, FILE_NAME), PACKED_LABELS);
}

static size_t add_described(buffer *out, size_t links, int which, const tensor *item)
{
    size_t described = flat_add_table(out, links + (size_t)which * FLAT_WORD, DESCRIBED_FILES + 1);
    flat_add_text(out, flat_link(out, described, DESCRIBED_NAME), item->name);
    return described;
}

bool tflite_metadata_encode(const graph *model, buffer *out, cnn_error *error)
{
    if (!model->preprocessing.known && model->label_count == 0)
        return true;
    flat_begin(out, "M001");
    size_t root = flat_add_table(out, FLAT_ROOT, METADATA_PARSER_VERSION + 1);
    flat_add_text(out, flat_link(out, root, METADATA_PARSER_VERSION), "1.0.0");
    size_t subgraph = flat_add_table(out, flat_add_tables(out, root, METADATA_SUBGRAPHS, 1),
                                     METADATA_OUTPUTS + 1);
    size_t links = flat_add_tables(out, subgraph, METADATA_INPUTS, model->input_count);
    for (int i = 0; i < model->input_count; i++) {
        size_t described = add_described(out, links, i, &model->tensors[model->inputs[i]]);
        if (i == 0 && model->preprocessing.known)
            describe_picture(out, described, &model->preprocessing);
    }
    links = flat_add_tables(out, subgraph, METADATA_OUTPUTS, model->output_count);
    int labelled = model->label_count > 0 ? scores_output(model) : -1;
    for (int i = 0; i < model->output_count; i++) {
        size_t described = add_described(out, links, i, &model->tensors[model->outputs[i]]);
        if (i == labelled)
            describe_scores(out, described);
    }
    return buffer_check(out, error);
}

static void put_pair(buffer *out, uint16_t first, uint16_t second)
{
    buffer_u32(out, first | (uint32_t)second << 16);
}

/* The fields that a file's header and its directory entry share. */
static void put_zip_entry(buffer *out, const buffer *contents)
{
    enum {
        NEEDED_VERSION = 10,
        STORED = 0,
        FIRST_OF_1980 = 1 << 5 | 1
    };
    buffer_append(out, (uint8_t[]){NEEDED_VERSION, 0}, 2);
    put_pair(out, 0, STORED);
    put_pair(out, 0, FIRST_OF_1980);
    buffer_u32(out, (uint32_t)crc32_z(0, contents->data, contents->size));
    buffer_u32(out, (uint32_t)contents->size);
    buffer_u32(out, (uint32_t)contents->size);
    put_pair(out, (uint16_t)strlen(PACKED_LABELS), 0);
}

/* Offsets count from the start of the model, which is so a zip archive itself. */
static void put_zip(buffer *out, const buffer *contents)
{
    size_t header = out->size;
    buffer_printf(out, "PK\3\4");
    put_zip_entry(out, contents);
    buffer_printf(out, PACKED_LABELS);
    buffer_append(out, contents->data, contents->size);

    size_t directory = out->size;
    buffer_append(out, "PK\1\2\12", 6); /* made by version 1.0 */
    put_zip_entry(out, contents);
    buffer_extend(out, 10); /* no comment, the first disk, no attributes */
    buffer_u32(out, (uint32_t)header);
    buffer_printf(out, PACKED_LABELS);

    size_t end = out->size;
    buffer_printf(out, "PK\5\6");
    put_pair(out, 0, 0); /* disks */
    put_pair(out, 1, 1); /* entries */
    buffer_u32(out, (uint32_t)(end - directory));
    buffer_u32(out, (uint32_t)directory);
    buffer_extend(out, 2); /* no comment */
}

bool tflite_metadata_append_labels(const graph *model, buffer *file, cnn_error *error)
{
    buffer labels = {0};
    sidecar_encode_labels(model, &labels);
    bool ok = buffer_check(&labels, error);
    if (ok && labels.size > 0)
        put_zip(file, &labels);
    buffer_free(&labels);
    return ok && buffer_check(file, error);
}
