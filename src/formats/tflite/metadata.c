/* Reads the labels and preprocessing of a model with metadata. */
#include "formats/tflite/importer.h"
#include "formats/zip.h"

#include "base/size.h"
#include "base/text.h"
#include "formats/sidecar.h"
#include "formats/tflite/flatbuffer.h"
#include "formats/tflite/metadata.h"
#include "formats/tflite/schema.h"

#include <math.h>

static flat_table first_item(flat_reader *in, flat_table table, int slot)
{
    return flat_item(in, flat_list(in, table, slot, FLAT_WORD), 0);
}

/* The first file of labels is in the default language. */
static const char *labels_name(flat_reader *in, flat_table output)
{
    flat_vector files = flat_list(in, output, DESCRIBED_FILES, FLAT_WORD);
    for (size_t i = 0; i < files.count; i++) {
        flat_table item = flat_item(in, files, i);
        if (flat_number(in, item, FILE_TYPE, 1, 0) == FILE_AXIS_LABELS)
            return flat_text(in, item, FILE_NAME);
    }
    return NULL;
}

/* An empty line among the labels still stands for a class. */
static bool add_labels(graph *model, bytes contents, region *scratch, cnn_error *error)
{
    char *rest = text_decode(scratch, contents, error);
    if (!rest)
        return FAIL_IN(error, "the labels in the model's metadata");
    for (size_t length = strlen(rest); length > 0 && rest[length - 1] == '\n'; length--)
        rest[length - 1] = '\0';
    for (char *line; (line = text_next_line(&rest));)
        if (!graph_add_label(model, text_trim(line), error))
            return false;
    return true;
}

static bool read_channels(flat_reader *in, flat_table options, int slot, float values[3])
{
    flat_vector list = flat_list(in, options, slot, sizeof(float));
    if (list.count != 1 && list.count != 3)
        return false;
    for (size_t i = 0; i < 3; i++) {
        values[i] = load_f32(list.data + i % list.count * sizeof(float));
        if (!isfinite(values[i]) || (slot == NORMALISATION_DEVIATION && values[i] == 0))
            return false;
    }
    return true;
}

static void read_input(flat_reader *in, flat_table input, tflite_metadata *found)
{
    found->description = flat_text(in, input, DESCRIBED_DESCRIPTION);
    flat_table content = flat_child(in, input, DESCRIBED_CONTENT);
    found->denies_rgb = flat_number(in, content, CONTENT_TYPE, 1, 0) == CONTENT_IMAGE &&
                        flat_number(in, flat_child(in, content, CONTENT_PROPERTIES), IMAGE_COLOURS,
                                    1, 0) != COLOURS_RGB;
    flat_vector units = flat_list(in, input, DESCRIBED_PROCESS_UNITS, FLAT_WORD);
    for (size_t i = 0; i < units.count && !found->has_range; i++) {
        flat_table unit = flat_item(in, units, i);
        flat_table options = flat_child(in, unit, UNIT_OPTIONS);
        found->has_range = flat_number(in, unit, UNIT_TYPE, 1, 0) == UNIT_NORMALISATION &&
                           read_channels(in, options, NORMALISATION_MEAN, found->mean) &&
                           read_channels(in, options, NORMALISATION_DEVIATION, found->deviation);
    }
}

tflite_metadata tflite_metadata_read(const tflite_contents *contents, bytes file)
{
    bytes metadata = {0};
    for (int i = 0; i < contents->metadata_count; i++)
        if (strcmp(contents->metadata[i].name, TFLITE_METADATA_NAME) == 0)
            metadata = contents->buffers[contents->metadata[i].index];

    tflite_metadata found = {0};
    flat_reader in;
    flat_table subgraph = first_item(&in, flat_open(&in, metadata), METADATA_SUBGRAPHS);
    read_input(&in, first_item(&in, subgraph, METADATA_INPUTS), &found);
    flat_vector outputs = flat_list(&in, subgraph, METADATA_OUTPUTS, FLAT_WORD);
    const char *name = NULL;
    for (size_t i = 0; i < outputs.count && !name; i++)
        name = labels_name(&in, flat_item(&in, outputs, i));
    if (name)
        found.labels = zip_find(file, name);
    return found;
}

/* The schema has no fields for the other steps, so our own files put them in the description. */
static void read_description(const char *text, preprocessing *steps)
{
    if (strncmp(text, STEPS_LEAD, strlen(STEPS_LEAD)) != 0)
        return;
    for (resize_mode mode = RESIZE_STRETCH; mode <= RESIZE_PAD; mode++)
        if (strstr(text, resize_mode_name(mode)) == text + strlen(STEPS_LEAD))
            steps->resize = mode;
    steps->digit = strstr(text, STEPS_DIGIT) != NULL;
    steps->bgr = strstr(text, STEPS_BGR) != NULL;
}

static void add_preprocessing(graph *model, const tflite_metadata *found)
{
    const shape *form = &model->tensors[model->inputs[0]].shape;
    if (form->rank != 4 || form->dims[1] < 1 || form->dims[2] < 1 ||
        (form->dims[3] != 1 && form->dims[3] != 3))
        return;
    preprocessing steps = {true, (int)form->dims[1], (int)form->dims[2], (int)form->dims[3]};
    memcpy(steps.mean, found->mean, sizeof steps.mean);
    memcpy(steps.deviation, found->deviation, sizeof steps.deviation);
    read_description(found->description, &steps);
    model->preprocessing = steps;
}

bool tflite_import_metadata(const tflite_contents *contents, bytes file, graph *model,
                            region *scratch, cnn_error *error)
{
    tflite_metadata found = tflite_metadata_read(contents, file);
    if (found.has_range && model->input_count > 0)
        add_preprocessing(model, &found);
    return found.labels.size == 0 || add_labels(model, found.labels, scratch, error);
}
