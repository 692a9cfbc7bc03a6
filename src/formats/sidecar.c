/* Decides which files beside a model are its own. Checksums tie a sidecar file to its model, and a
 * labels file to the sidecar files that use it. */
#include "formats/sidecar.h"

#include "base/buffer.h"
#include "base/checksum.h"
#include "base/parse.h"
#include "base/path.h"
#include "base/size.h"
#include "base/text.h"
#include "formats/labels.h"
#include "graph/graph.h"
#include "graph/prototypes.h"

#include <dirent.h>
#include <math.h>
#include <stdlib.h>

#define PROPERTY_LEAD "property "

enum {
    /* Version 2 is written only for BGR or 16-bit levels, which version 1 would pass over. */
    RECORD_VERSION = 2,
    MAX_SIDECAR_LINES = 4096
};

const char *resize_mode_name(resize_mode mode)
{
    static const char *const names[] = {"stretch", "crop", "pad"};
    return names[mode];
}

static void put_channels(buffer *out, const char *key, const float *values, int channels)
{
    buffer_printf(out, "%s:", key);
    for (int i = 0; i < MAX(channels, 1); i++)
        buffer_printf(out, " %.9g", values[i]);
    buffer_u8(out, '\n');
}

/* The properties of `model` go in too, but for those that do not fit on a line. */
static void sidecar_encode(const sidecar_facts *facts, const graph *model, buffer *out)
{
    const preprocessing *steps = &facts->preprocessing;
    buffer_printf(out,
                  "# How a picture becomes this model's input: resize it, then take\n"
                  "# (pixel - mean) / std for pixels from 0 to 255.\n"
                  "version: %d\nmodel_checksum: 0x%08x\n",
                  steps->bgr || steps->white ? RECORD_VERSION : 1, (unsigned)facts->model_checksum);
    if (steps->known) {
        buffer_printf(out, "height: %d\nwidth: %d\nchannels: %d\nresize: %s\ndigit: %s\n",
                      steps->height, steps->width, steps->channels, resize_mode_name(steps->resize),
                      steps->digit ? "yes" : "no");
        if (steps->bgr)
            buffer_printf(out, "bgr: yes\n");
        if (steps->white)
            buffer_printf(out, "black_16bit: %d\nwhite_16bit: %d\n", steps->black, steps->white);
        put_channels(out, "mean", steps->mean, steps->channels);
        put_channels(out, "std", steps->deviation, steps->channels);
    }
    if (facts->labels_name)
        buffer_printf(out,
                      "labels: %s\nlabel_count: %d\nlabels_checksum: 0x%08x\nlabels_by_cnn: %s\n",
                      facts->labels_name, facts->label_count, (unsigned)facts->labels_checksum,
                      facts->labels_are_ours ? "yes" : "no");
    for (int i = 0; i < model->property_count; i++) {
        property item = model->properties[i];
        if (!strpbrk(item.key, ":\r\n") && !strpbrk(item.value, "\r\n") &&
            strcmp(item.key, LABELS_PROPERTY) != 0 && strcmp(item.key, PROPERTY_PROTOTYPES) != 0)
            buffer_printf(out, PROPERTY_LEAD "%s: %s\n", item.key, item.value);
    }
}

static bool parse_unsigned(const char *text, uint32_t limit, uint32_t *value)
{
    char *end;
    unsigned long long number = strtoull(text, &end, strncasecmp(text, "0x", 2) ? 10 : 16);
    *value = (uint32_t)number;
    return end != text && !*end && number <= limit;
}

static bool parse_count(const char *text, uint32_t limit, int *value)
{
    uint32_t number;
    if (!parse_unsigned(text, limit, &number))
        return false;
    *value = (int)number;
    return true;
}

static bool parse_yes(const char *text, bool *value)
{
    *value = strcasecmp(text, "yes") == 0;
    return *value || strcasecmp(text, "no") == 0;
}

static bool parse_resize(const char *text, resize_mode *mode)
{
    for (*mode = RESIZE_STRETCH; *mode <= RESIZE_PAD; ++*mode)
        if (strcasecmp(text, resize_mode_name(*mode)) == 0)
            return true;
    return false;
}

/* Keys that it does not know are a later release's, and pass. */
static bool parse_entry(const char *key, const char *value, sidecar_facts *facts)
{
    preprocessing *steps = &facts->preprocessing;
    if (!strcasecmp(key, "model_checksum"))
        return parse_unsigned(value, UINT32_MAX, &facts->model_checksum);
    if (!strcasecmp(key, "height"))
        return parse_count(value, INT32_MAX, &steps->height);
    if (!strcasecmp(key, "width"))
        return parse_count(value, INT32_MAX, &steps->width);
    if (!strcasecmp(key, "channels"))
        return parse_count(value, COUNT_OF(steps->mean), &steps->channels);
    if (!strcasecmp(key, "resize"))
        return parse_resize(value, &steps->resize);
    if (!strcasecmp(key, "digit"))
        return parse_yes(value, &steps->digit);
    if (!strcasecmp(key, "bgr"))
        return parse_yes(value, &steps->bgr);
    if (!strcasecmp(key, "black_16bit"))
        return parse_count(value, UINT16_MAX, &steps->black);
    if (!strcasecmp(key, "white_16bit"))
        return parse_count(value, UINT16_MAX, &steps->white);
    if (!strcasecmp(key, "mean"))
        return parse_channels(value, steps->mean);
    if (!strcasecmp(key, "std"))
        return steps->known = parse_channels(value, steps->deviation) &&
                              steps->deviation[0] * steps->deviation[1] * steps->deviation[2] != 0;
    if (!strcasecmp(key, "labels"))
        return !strchr(facts->labels_name = value, '/');
    if (!strcasecmp(key, "label_count"))
        return parse_count(value, INT32_MAX, &facts->label_count);
    if (!strcasecmp(key, "labels_checksum"))
        return parse_unsigned(value, UINT32_MAX, &facts->labels_checksum);
    if (!strcasecmp(key, "labels_by_cnn"))
        return parse_yes(value, &facts->labels_are_ours);
    return true;
}

/* People take the file for YAML: a value may be in quotes or brackets, and a comment may follow. */
static char *bare_value(char *value)
{
    char *comment = strcmp(path_extension(value), ".txt") ? strstr(value, " #") : NULL;
    if (comment)
        *comment = 0;
    value = text_trim(value);
    size_t length = strlen(value);
    if (length < 2 || !strchr("\"'[", *value) ||
        value[length - 1] != (*value == '[' ? ']' : *value))
        return value;
    value[length - 1] = 0;
    return text_trim(value + 1);
}

static bool parse_line(char *line, sidecar_facts *facts, graph *model, cnn_error *error)
{
    const char *key = text_trim(strsep(&line, ":"));
    if (!line)
        return FAIL(error, CNN_ERROR_INVALID, "expected 'key: value', not '%s'", key);
    if (!strncmp(key, PROPERTY_LEAD, strlen(PROPERTY_LEAD)))
        return !model ||
               graph_set_property(model, key + strlen(PROPERTY_LEAD), text_trim(line), error);
    const char *value = bare_value(text_trim(line));
    int version;
    if (!strcasecmp(key, "version") && !parse_count(value, RECORD_VERSION, &version))
        return FAIL(error, CNN_ERROR_UNSUPPORTED, "version %s needs a newer cnn", value);
    return parse_entry(key, value, facts) ||
           FAIL(error, CNN_ERROR_INVALID, "'%s' cannot be '%s'", key, value);
}

static bool states_a_step(const preprocessing *steps)
{
    return steps->height || steps->width || steps->channels || steps->resize != RESIZE_STRETCH ||
           steps->digit || steps->bgr || steps->mean[0] != 0 || steps->mean[1] != 0 ||
           steps->mean[2] != 0;
}

bool sidecar_parse(const char *path, sidecar_facts *facts, graph *model, region *memory,
                   cnn_error *error)
{
    *facts = (sidecar_facts){0};
    char *rest = text_read_file(memory, path, error), *line;
    if (!rest)
        return false;
    if (!rest[strspn(rest, " \t\n")])
        return FAIL(error, CNN_ERROR_INVALID, "%s is empty; export the model again, or remove it",
                    path);
    for (int number = 1; (line = text_next_line(&rest)); number++) {
        if (number > MAX_SIDECAR_LINES)
            return FAIL(error, CNN_ERROR_INVALID, "%s has over %d lines", path, MAX_SIDECAR_LINES);
        line = text_trim(line);
        if (*line && *line != '#' && strcmp(line, "---") != 0 &&
            !parse_line(line, facts, model, error))
            return FAIL_IN(error, "%s:%d", path, number);
    }
    const preprocessing *steps = &facts->preprocessing;
    if (steps->black > 0 && steps->black >= steps->white)
        return FAIL(error, CNN_ERROR_INVALID, "%s: 'white_16bit' must be above 'black_16bit'",
                    path);
    return steps->known || !states_a_step(steps) ||
           FAIL(error, CNN_ERROR_INVALID, "%s has no 'std'; add 'std: 255' for inputs from 0 to 1",
                path);
}

enum {
    MOST_STAGED = 3 /* the model, its labels and its sidecar file */
};

/* One call's paths and memory. */
typedef struct site {
    const char *model_path, *sidecar_path;
    const char *encoding; /* of a labels file that is not ours, or NULL */
    const observer *watcher;
    region memory;
    cnn_error *error;
    file_writer staged[MOST_STAGED];
    int staged_count;
} site;

/* Which sidecar files in a folder use a labels file as it is now. */
typedef struct labels_use {
    bool written_by_us, by_other_model;
} labels_use;

static bool site_open(site *place, const char *path, const observer *watcher, cnn_error *error)
{
    *place = (site){.model_path = path, .watcher = watcher, .error = error};
    if (path_is_folder(path))
        place->model_path = path_join(&place->memory, path, "saved_model.pb", error);
    if (place->model_path)
        place->sidecar_path =
            region_format(&place->memory, error, "%s" SIDECAR_SUFFIX, place->model_path);
    return place->sidecar_path != NULL;
}

/* Writes a file but does not rename it yet, so that a full disk leaves all the earlier ones. */
static bool stage(site *place, const char *path, const buffer *contents)
{
    return file_stage(&place->staged[place->staged_count++], path, contents->data, contents->size,
                      place->error);
}

/* Renames the staged files if `ok`, and otherwise removes them. */
static bool site_commit(site *place, bool ok)
{
    for (int i = 0; i < place->staged_count; i++) {
        ok = ok && file_commit(&place->staged[i], place->error);
        file_abandon(&place->staged[i]);
    }
    region_free(&place->memory);
    return ok;
}

static bool file_checksum(const char *path, uint32_t *checksum, cnn_error *error)
{
    mapped_file file;
    if (!file_map(path, &file, error))
        return false;
    *checksum = file.contents.size ? crc32c(0, file.contents.data, file.contents.size) : 0;
    file_unmap(&file);
    return true;
}

/* A sidecar file that cannot be read uses nothing. */
static bool note_use(site *place, const char *name, const char *labels_path, uint32_t checksum,
                     labels_use *use)
{
    char *path = path_beside(&place->memory, labels_path, name, place->error);
    if (!path)
        return false;
    sidecar_facts facts;
    cnn_error failure;
    if (!path_is_file(path))
        return true;
    if (!sidecar_parse(path, &facts, NULL, &place->memory, &failure))
        return failure.status != CNN_ERROR_MEMORY || FAIL_MEMORY(place->error);
    if (!facts.labels_name || strcmp(facts.labels_name, path_name(labels_path)) != 0 ||
        facts.labels_checksum != checksum)
        return true;
    use->written_by_us |= facts.labels_are_ours;
    path[strlen(path) - strlen(SIDECAR_SUFFIX)] = 0;
    use->by_other_model |= strcmp(path, place->model_path) != 0 && path_is_file(path);
    return true;
}

static bool find_uses(site *place, const char *labels_path, uint32_t *checksum, labels_use *use)
{
    *use = (labels_use){0};
    const char *here = path_beside(&place->memory, labels_path, ".", place->error);
    if (!here || !file_checksum(labels_path, checksum, place->error))
        return false;
    bool ok = true;
    DIR *folder = opendir(here);
    for (const struct dirent *entry; ok && folder && (entry = readdir(folder));) {
        if (text_ends_with(entry->d_name, SIDECAR_SUFFIX))
            ok = note_use(place, entry->d_name, labels_path, *checksum, use);
    }
    if (folder)
        closedir(folder);
    return ok;
}

/* Uses the file at `path` for the labels in `text` if that loses nothing. */
static bool try_labels_file(site *place, const char *path, const buffer *text, sidecar_facts *facts)
{
    uint32_t present = 0;
    labels_use use = {0};
    bool exists = path_is_file(path);
    if (path_is_folder(path))
        return true;
    if (exists && !find_uses(place, path, &present, &use))
        return false;
    if (exists && present == facts->labels_checksum) {
        facts->labels_are_ours = use.written_by_us;
    } else if (!exists || (use.written_by_us && !use.by_other_model)) {
        if (!stage(place, path, text))
            return false;
        facts->labels_are_ours = true;
    } else {
        return true;
    }
    facts->labels_name = path_name(path);
    return true;
}

static bool write_labels(site *place, graph *model, const buffer *text, sidecar_facts *facts)
{
    facts->label_count = model->label_count;
    facts->labels_checksum = crc32c(0, text->data, text->size);
    region *memory = &place->memory;
    for (int attempt = 0;; attempt++) {
        const char *path =
            attempt == 0 ? path_beside(memory, place->model_path, LABELS_FILE, place->error)
            : attempt == 1
                ? region_format(memory, place->error, "%s." LABELS_FILE, place->model_path)
                : region_format(memory, place->error, "%s.labels-%d.txt", place->model_path,
                                attempt);
        if (!path || !try_labels_file(place, path, text, facts))
            return false;
        if (!facts->labels_name)
            continue;
        if (attempt > 0)
            observer_notice(place->watcher, NOTICE_WARNING,
                            "the " LABELS_FILE " in that folder holds other labels and was left "
                            "alone; this model's are in %s",
                            path);
        return graph_set_property(model, LABELS_PROPERTY, path, place->error);
    }
}

void sidecar_encode_labels(const graph *model, buffer *out)
{
    for (int i = 0; i < model->label_count; i++) {
        for (const char *letter = model->labels[i]; *letter; letter++)
            buffer_u8(out, *letter == '\n' || *letter == '\r' ? ' ' : (uint8_t)*letter);
        buffer_u8(out, '\n');
    }
}

static bool write_both(site *place, graph *model, uint32_t model_checksum)
{
    sidecar_facts facts = {model_checksum, model->preprocessing};
    buffer labels = {0}, text = {0};
    sidecar_encode_labels(model, &labels);
    bool ok = buffer_check(&labels, place->error) &&
              (!model->label_count || write_labels(place, model, &labels, &facts));
    sidecar_encode(&facts, model, &text);
    ok = ok && buffer_check(&text, place->error) && stage(place, place->sidecar_path, &text);
    buffer_free(&labels);
    buffer_free(&text);
    return ok;
}

bool sidecar_write(graph *model, const char *path, const observer *watcher, cnn_error *error)
{
    site place;
    uint32_t checksum;
    /* Nothing lies beside a pipe or a device. */
    bool ok =
        site_open(&place, path, watcher, error) &&
        (!path_is_file(place.model_path) || (file_checksum(place.model_path, &checksum, error) &&
                                             write_both(&place, model, checksum)));
    return site_commit(&place, ok);
}

bool sidecar_write_with_model(graph *model, const char *path, const buffer *contents,
                              const observer *watcher, cnn_error *error)
{
    site place;
    bool ok = site_open(&place, path, watcher, error) && stage(&place, path, contents);
    if (ok && place.staged[0].temporary)
        ok = write_both(&place, model, crc32c(0, contents->data, contents->size));
    return site_commit(&place, ok);
}

/* A file as we wrote it needs no interpretation: even "0 cat" is a name. */
static bool read_exact_labels(site *place, const char *path, graph *model)
{
    char *rest = text_read_file(&place->memory, path, place->error);
    if (!rest)
        return false;
    model->label_count = 0;
    for (const char *line; (line = text_next_line(&rest));)
        if (!graph_add_label(model, line, place->error))
            return false;
    return true;
}

/* Labels that are missing or do not fit cost the names, not the answer. */
static bool forgive(site *place)
{
    if (place->error->status == CNN_ERROR_MEMORY)
        return false;
    observer_notice(place->watcher, NOTICE_WARNING, "not using the labels: %s",
                    place->error->message);
    *place->error = (cnn_error){0};
    return true;
}

static bool read_recorded_labels(site *place, const sidecar_facts *facts, graph *model)
{
    cnn_error *error = place->error;
    const char *path = path_beside(&place->memory, place->model_path, facts->labels_name, error);
    uint32_t checksum;
    if (!path || !file_checksum(path, &checksum, error))
        return forgive(place);
    bool unchanged = checksum == facts->labels_checksum;
    if (unchanged ? !read_exact_labels(place, path, model)
                  : !labels_read_as((text_origin){path, NULL, place->watcher}, facts->label_count,
                                    model, error))
        return forgive(place);
    if (!unchanged)
        observer_notice(place->watcher, NOTICE_WARNING, "%s has changed since %s was exported",
                        path, place->model_path);
    return graph_set_property(model, LABELS_PROPERTY, path, error);
}

static bool read_both(site *place, graph *model)
{
    sidecar_facts facts;
    bytes loaded = model->file.contents;
    uint32_t checksum = loaded.size ? crc32c(0, loaded.data, loaded.size) : 0;
    if (!sidecar_parse(place->sidecar_path, &facts, NULL, &place->memory, place->error) ||
        (!loaded.size && !file_checksum(place->model_path, &checksum, place->error)))
        return false;
    /* A sidecar file that was typed by hand has no checksum. */
    if (facts.model_checksum && facts.model_checksum != checksum) {
        observer_notice(place->watcher, NOTICE_WARNING,
                        "%s was written for another file of that name, and is not used",
                        place->sidecar_path);
        return true;
    }
    if (facts.preprocessing.known)
        model->preprocessing = facts.preprocessing;
    return sidecar_parse(place->sidecar_path, &facts, model, &place->memory, place->error) &&
           (!facts.labels_name || read_recorded_labels(place, &facts, model));
}

bool sidecar_read(graph *model, const char *path, const observer *watcher, cnn_error *error)
{
    site place;
    bool ok = site_open(&place, path, watcher, error) &&
              (!path_is_file(place.sidecar_path) || read_both(&place, model));
    region_free(&place.memory);
    return ok;
}

static bool adopt_labels(site *place, const char *path, int class_count, graph *model)
{
    uint32_t checksum;
    labels_use use;
    if (!find_uses(place, path, &checksum, &use))
        return forgive(place);
    if (use.written_by_us && use.by_other_model) {
        observer_notice(place->watcher, NOTICE_INFO,
                        "Not using %s, which was written for another model.", path);
        return true;
    }
    if (!labels_read_as((text_origin){path, place->encoding, place->watcher}, class_count, model,
                        place->error))
        return forgive(place);
    observer_notice(place->watcher, NOTICE_INFO, "Using the labels in %s.", path);
    return graph_set_property(model, LABELS_PROPERTY, path, place->error);
}

static bool search_labels(site *place, const char *given, int class_count, graph *model)
{
    region *memory = &place->memory;
    const char *candidates[] = {
        region_format(memory, place->error, "%s." LABELS_FILE, place->model_path),
        path_beside(memory, place->model_path, LABELS_FILE, place->error),
        path_beside(memory, given, LABELS_FILE, place->error), /* outside a SavedModel's folder */
    };
    for (size_t i = 0; i < sizeof candidates / sizeof *candidates; i++) {
        if (!candidates[i])
            return false;
        if (path_is_file(candidates[i]))
            return adopt_labels(place, candidates[i], class_count, model);
    }
    return true;
}

bool sidecar_find_labels(graph *model, const char *path, int class_count, const char *encoding,
                         const observer *watcher, cnn_error *error)
{
    site place;
    bool ok = site_open(&place, path, watcher, error);
    place.encoding = encoding;
    ok = ok && search_labels(&place, path, class_count, model);
    region_free(&place.memory);
    return ok;
}
