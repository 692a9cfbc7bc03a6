/* Reads a TensorFlow graph, cuts it, repairs it, says what changed and writes it. */
#include "check/rewrite.h"

#include "check/model_file.h"
#include "check/repair.h"
#include "check/rules.h"
#include "check/summary.h"
#include "formats/listing/edit.h"
#include "formats/listing/walk.h"
#include "formats/tensorflow/tensorflow.h"
#include "formats/tensorflow/variables.h"
#include "passes/passes.h"

enum {
    MAX_WARNINGS = 10
};

/* Inputs or outputs, by what survives a change to the graph. */
typedef struct ends {
    int *tensors;
    const char **names;
    listing_type *types;
    int count;
} ends;

static bool ends_new(listing *list, ends *side, int count, cnn_error *error)
{
    *side = (ends){region_new(&list->memory, (size_t)count, sizeof *side->tensors, error),
                   region_new(&list->memory, (size_t)count, sizeof *side->names, error),
                   region_new(&list->memory, (size_t)count, sizeof *side->types, error), count};
    return side->tensors && side->names && side->types;
}

/* The tensors called `names`, or if there are none, `own`. */
static bool find_io(listing *list, ends *side, const char *const *names, int name_count,
                    const listing_end *own, int own_count, cnn_error *error)
{
    if (!ends_new(list, side, name_count ? name_count : own_count, error))
        return false;
    for (int i = 0; i < side->count; i++) {
        side->tensors[i] = name_count ? listing_require(list, names[i], error) : own[i].tensor;
        if (side->tensors[i] == NO_TENSOR)
            return false;
        side->names[i] = list->tensors[side->tensors[i]].name;
        side->types[i] = list->tensors[side->tensors[i]].type;
    }
    return true;
}

static bool cut_listing(listing *list, const load_options *cut, ends *outputs, cnn_error *error)
{
    ends inputs;
    int reshaped = cut->input_shape && list->input_count > 0;
    if (!find_io(list, &inputs, cut->inputs, cut->input_count, list->inputs, reshaped, error) ||
        !find_io(list, outputs, cut->outputs, cut->output_count, list->outputs, list->output_count,
                 error))
        return false;
    if (outputs->count == 0)
        return FAIL(error, CNN_ERROR_INVALID, "the graph has no output; name one with --output");
    const char **new_names = region_new(&list->memory, (size_t)inputs.count, sizeof(char *), error);
    int before = list->node_count;
    if (!new_names || !listing_cut(list, inputs.tensors, inputs.count, outputs->tensors,
                                   outputs->count, cut->input_shape, new_names, error))
        return false;
    for (int i = 0; i < inputs.count; i++)
        if (strcmp(new_names[i], inputs.names[i]) != 0)
            observer_notice(cut->watcher, NOTICE_WARNING, "the input '%s' is now called '%s'",
                            inputs.names[i], new_names[i]);
    if (list->node_count < before)
        observer_notice(cut->watcher, NOTICE_INFO, "Kept the %d of %d nodes that the outputs need",
                        list->node_count, before);
    return true;
}

static bool check_sound(const listing *list, cnn_error *error)
{
    if (list->fault_count > 0)
        return FAIL(error, CNN_ERROR_INVALID, "node '%s': %s", list->faults[0].node,
                    list->faults[0].message);
    for (int i = 0; i < list->node_count; i++)
        if (is_variable(&list->nodes[i]))
            return FAIL(error, CNN_ERROR_INVALID,
                        "the graph is not frozen: the value of the variable '%s' is not in the "
                        "file; export from its checkpoint or SavedModel",
                        list->nodes[i].name);
    return true;
}

static bool check_finite(const listing *list, cnn_error *error)
{
    for (int i = 0; i < list->tensor_count; i++)
        if (list->tensors[i].value && holds_bad_weights(list->tensors[i].value))
            return FAIL(error, CNN_ERROR_INVALID,
                        "'%s' holds NaN or infinity, as after a training run that diverged; export "
                        "an earlier checkpoint",
                        list->tensors[i].name);
    return true;
}

/* Finds the tensors again by name, and tells of each whose type has changed. */
static bool follow_io(listing *list, ends *side, const char *role, const observer *watcher,
                      cnn_error *error)
{
    for (int i = 0; i < side->count; i++) {
        side->tensors[i] = listing_require(list, side->names[i], error);
        if (side->tensors[i] == NO_TENSOR)
            return false;
        listing_type type = list->tensors[side->tensors[i]].type;
        if (type != side->types[i])
            observer_notice(watcher, NOTICE_WARNING,
                            "the %s '%s' changed from %s to %s; its values are the same", role,
                            side->names[i], listing_type_name(side->types[i]),
                            listing_type_name(type));
    }
    return true;
}

static bool warn_of_leftovers(listing *list, const ends *outputs, const observer *watcher,
                              cnn_error *error)
{
    subject model = {.list = list, .path = "MODEL", .input_flags = "", .output_flags = ""};
    model.needed =
        listing_needed(list, outputs->tensors, outputs->count, NULL, 0, &list->memory, error);
    problem_list found = {0};
    bool ok = model.needed && check_mobile(&model, &found, error);
    for (size_t i = 0; ok && i < found.count && i < MAX_WARNINGS; i++)
        observer_notice(watcher, NOTICE_WARNING, "not repaired: '%s': %s; fix: %s",
                        found.items[i].node, found.items[i].message, found.items[i].fix);
    if (ok && found.count > MAX_WARNINGS)
        observer_notice(watcher, NOTICE_WARNING, "cnn check --target tf-mobile lists %zu more",
                        found.count - MAX_WARNINGS);
    problems_free(&found);
    return ok;
}

static bool repair(listing *list, ends *outputs, const observer *watcher, cnn_error *error)
{
    ends inputs;
    return listing_find_io(list, error) &&
           find_io(list, &inputs, NULL, 0, list->inputs, list->input_count, error) &&
           repair_uint8(list, error) && repair_int32(list, error) && repair_age(list, error) &&
           follow_io(list, &inputs, "input", watcher, error) &&
           follow_io(list, outputs, "output", watcher, error) &&
           warn_of_leftovers(list, outputs, watcher, error);
}

static bool has_random_ops(const listing *list)
{
    for (int i = 0; i < list->node_count; i++)
        if (op_is_random(list->nodes[i].op))
            return true;
    return false;
}

/* Only the importer can tell dropout from other uses of random numbers, so a graph that has them
 * goes through it and is listed again, from `encoded`. NULL if we cannot run the graph. */
static listing *without_dropout(listing *list, const ends *outputs, buffer *encoded)
{
    cnn_error ignored;
    load_options options = {.outputs = outputs->names, .output_count = outputs->count};
    graph *model = tensorflow_import(list, &options, &ignored);
    bool ok = model && pass_decompose(model, &ignored) && pass_simplify(model, &ignored) &&
              tensorflow_encode(model, encoded, &ignored);
    graph_free(model);
    return ok ? tensorflow_list_bytes((bytes){encoded->data, encoded->size}, FORMAT_GRAPH_DEF,
                                      &ignored)
              : NULL;
}

static bool rewrite(listing *list, const load_options *cut, bool for_mobile, buffer *encoded,
                    cnn_error *error)
{
    if (!listing_is_tensorflow(list))
        return FAIL(error, CNN_ERROR_ARGUMENT, "this is not a TensorFlow graph");
    ends outputs;
    if (!cut_listing(list, cut, &outputs, error) || !check_sound(list, error) ||
        !check_finite(list, error))
        return false;
    if (!for_mobile)
        return tensorflow_encode_listing(list, encoded, error);

    buffer translated = {0};
    int own_nodes = list->node_count;
    listing *clean = has_random_ops(list) ? without_dropout(list, &outputs, &translated) : NULL;
    list->node_count = own_nodes; /* the importer may have added some */
    if (clean)
        observer_notice(cut->watcher, NOTICE_WARNING,
                        "dropout was removed, and with it any keep_prob or training flag: the app "
                        "must no longer feed those");
    listing *chosen = clean ? clean : list;
    bool ok = listing_relink(chosen, error) && repair(chosen, &outputs, cut->watcher, error) &&
              tensorflow_encode_listing(chosen, encoded, error);
    listing_free(clean);
    buffer_free(&translated);
    return ok;
}

bool rewrite_graph(const char *path, const load_options *cut, bool for_mobile, const char *out,
                   cnn_error *error)
{
    model_file file;
    buffer encoded = {0};
    bool ok = model_file_open(&file, path, error) &&
              (rewrite(file.list, cut, for_mobile, &encoded, error) || FAIL_IN(error, "%s", path));
    model_file_close(&file);
    ok = ok && file_write(out, encoded.data, encoded.size, error);
    buffer_free(&encoded);
    return ok;
}
