/* Writes and reads checkpoints. */
#include "train/checkpoint.h"

#include "base/size.h"
#include "formats/cnn/cnn_file.h"
#include "image/prepare.h"

#include <math.h>

#define TAG_RUN "trun"
#define TAG_FIRST_MOMENTS "mom1"
#define TAG_SECOND_MOMENTS "mom2"
#define TAG_AVERAGE "wavg"
#define TAG_BEST "best"

enum {
    CHECKPOINT_VERSION = 1,
    ARRAY_COUNT = 4,
};

typedef struct stored_array {
    const char *tag;
    float *values; /* NULL if this run has no such array */
    size_t count;
    bool required;
} stored_array;

typedef struct stored_arrays {
    stored_array items[ARRAY_COUNT];
} stored_arrays;

static stored_arrays arrays_of(const run_record *record, const trainer *training, const float *best)
{
    /* Averaging can be switched on in the middle of a run. */
    return (stored_arrays){{
        {TAG_FIRST_MOMENTS, training->state.first_moments, training->state.count, true},
        {TAG_SECOND_MOMENTS, training->state.second_moments, training->state.count, true},
        {TAG_AVERAGE, training->average, training->weight_count, false},
        {TAG_BEST, record->best_epoch ? (float *)best : NULL, training->weight_count, true},
    }};
}

bool record_out_of_patience(const run_record *record, int done)
{
    int patience = record->settings.patience;
    return patience > 0 && record->best_epoch && done - record->best_epoch >= patience;
}

bool record_is_finished(const run_record *record, int done)
{
    return done >= record->settings.epochs || record_out_of_patience(record, done);
}

bool set_number_property(graph *model, const char *key, uint64_t value, cnn_error *error)
{
    const char *text = region_format(&model->memory, error, "%llu", (unsigned long long)value);
    return text && graph_set_property(model, key, text, error);
}

uint64_t net_hash(const net *design)
{
    uint64_t hash = 0;
    for (int i = 0; i < design->layer_count; i++) {
        const net_layer *layer = &design->layers[i];
        int32_t fields[] = {(int32_t)layer->kind, layer->units, layer->batch_norm, layer->linear,
                            (int32_t)load_u32(&layer->rate)};
        hash = hash_bytes(hash, fields, sizeof fields);
        hash = hash_bytes(hash, &layer->window, sizeof layer->window);
        int32_t options[] = {(int32_t)layer->activation, layer->maximum, layer->hard_gate};
        /* A net without these keeps the hash that stored checkpoints have. */
        if (options[0] || options[1] || options[2])
            hash = hash_bytes(hash, options, sizeof options);
    }
    return hash;
}

uint64_t record_compute_hash(const train_env *env)
{
    const compute *machine = env->machine;
    uint64_t other_ranks = (uint64_t)cluster_size(env->peers) - 1;
    uint64_t numbers = (uint64_t)machine->threads << 32 | other_ranks << 8 | machine->convolution;
    numbers |= (uint64_t)machine->precision << 4;
    return hash_bytes(numbers, machine->backend, strlen(machine->backend));
}

bool record_add_epoch(run_record *record, const epoch_result *result, cnn_error *error)
{
    if (!memory_reserve(&record->history, &record->history_room, record->epoch_count + 1,
                        sizeof *result, error))
        return false;
    record->history[record->epoch_count++] = *result;
    return true;
}

static void write_real(buffer *out, double value)
{
    buffer_append(out, &value, sizeof value);
}

static double read_real(cursor *in)
{
    uint64_t bits = cursor_u64(in);
    return load_f64(&bits);
}

static void write_run(const run_record *record, const run_position *position, buffer *out)
{
    buffer_u32(out, CHECKPOINT_VERSION);
    settings_write(&record->settings, out);
    buffer_u64(out, record->net_hash);
    buffer_u64(out, record->data_hash);
    buffer_u64(out, record->compute_hash);
    buffer_u64(out, position->step);
    buffer_u32(out, position->sample);
    write_real(out, position->seen.loss);
    buffer_u64(out, position->seen.correct);
    buffer_u64(out, position->seen.count);
    buffer_u32(out, (uint32_t)record->best_epoch);
    buffer_u32(out, (uint32_t)record->epoch_count);
    for (size_t i = 0; i < record->epoch_count; i++) {
        const epoch_result *past = &record->history[i];
        const score scores[] = {past->train, past->validation, past->test};
        for (size_t j = 0; j < COUNT_OF(scores); j++) {
            write_real(out, scores[j].loss);
            write_real(out, scores[j].accuracy);
        }
    }
}

static bool read_history(cursor *in, uint32_t epochs, run_record *record, cnn_error *error)
{
    for (uint32_t i = 0; i < epochs && !in->failed; i++) {
        epoch_result past = {.epoch = (int)i + 1, .epochs = record->settings.epochs};
        score *scores[] = {&past.train, &past.validation, &past.test};
        for (size_t j = 0; j < COUNT_OF(scores); j++) {
            scores[j]->loss = read_real(in);
            scores[j]->accuracy = read_real(in);
        }
        if (!record_add_epoch(record, &past, error))
            return false;
    }
    return true;
}

static bool read_run(const graph *model, run_record *record, run_position *position,
                     cnn_error *error)
{
    cursor in = {0};
    if (!cnn_file_section(model, TAG_RUN, &in.rest))
        return FAIL(error, CNN_ERROR_INVALID, "this is a model, not a checkpoint");
    uint32_t version = cursor_u32(&in);
    if (version > CHECKPOINT_VERSION)
        return FAIL(error, CNN_ERROR_UNSUPPORTED,
                    "the checkpoint has version %u, and this release reads up to %d", version,
                    CHECKPOINT_VERSION);
    settings_read(&in, &record->settings);
    settings_upgrade(&record->settings);
    record->net_hash = cursor_u64(&in);
    record->data_hash = cursor_u64(&in);
    record->compute_hash = cursor_u64(&in);
    position->step = cursor_u64(&in);
    position->sample = cursor_u32(&in);
    position->seen.loss = read_real(&in);
    position->seen.correct = cursor_u64(&in);
    position->seen.count = cursor_u64(&in);
    uint32_t best_epoch = cursor_u32(&in), epochs = cursor_u32(&in);
    if (!read_history(&in, epochs, record, error))
        return false;
    if (in.failed || best_epoch > epochs || !isfinite(position->seen.loss) ||
        !settings_check(&record->settings, true, error) || !model->preprocessing.known ||
        !prepare_check(&model->preprocessing, error))
        return FAIL(error, CNN_ERROR_INVALID, "the checkpoint's record of its run is damaged");
    record->best_epoch = (int)best_epoch;
    position->epoch = (int)epochs;
    return true;
}

bool checkpoint_write(const char *path, const graph *model, const run_record *record,
                      const trainer *training, const float *best, cnn_error *error)
{
    buffer run = {0};
    write_run(record, &training->position, &run);
    cnn_section sections[1 + ARRAY_COUNT] = {{TAG_RUN, {run.data, run.size}}};
    int count = 1;
    stored_arrays arrays = arrays_of(record, training, best);
    FOR_EACH (const stored_array, item, arrays.items, ARRAY_COUNT)
        if (item->values)
            sections[count++] = (cnn_section){
                item->tag, {(const uint8_t *)item->values, item->count * sizeof(float)}};
    bool ok = buffer_check(&run, error) && cnn_file_write(path, model, sections, count, error);
    buffer_free(&run);
    return ok;
}

graph *checkpoint_parse(mapped_file *file, run_record *record, run_position *position,
                        cnn_error *error)
{
    graph *model = cnn_file_parse(file->contents, error);
    if (model)
        model->file = *file;
    else
        file_unmap(file);
    *file = (mapped_file){0};
    if (!model || read_run(model, record, position, error))
        return model;
    graph_free(model);
    return NULL;
}

graph *checkpoint_read(const char *path, run_record *record, run_position *position,
                       cnn_error *error)
{
    mapped_file file;
    if (!file_map(path, &file, error))
        return NULL;
    graph *model = checkpoint_parse(&file, record, position, error);
    if (!model)
        error_prefix(error, "%s", path);
    return model;
}

bool checkpoint_restore(const graph *model, const run_record *record, trainer *training,
                        float *best, cnn_error *error)
{
    stored_arrays arrays = arrays_of(record, training, best);
    FOR_EACH (const stored_array, item, arrays.items, ARRAY_COUNT) {
        bytes contents = {0};
        bool found = cnn_file_section(model, item->tag, &contents);
        if (!item->values || (!found && !item->required))
            continue;
        if (!found || contents.size != item->count * sizeof(float))
            return FAIL(error, CNN_ERROR_INVALID, "the section '%s' does not fit the net",
                        item->tag);
        memcpy(item->values, contents.data, contents.size);
    }
    return true;
}
