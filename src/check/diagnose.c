/* Opens the file, resolves the user's names, applies the target's rules and tries the model. */
#include "check/diagnose.h"

#include "base/escape.h"
#include "check/checked_export.h"
#include "check/model_file.h"
#include "check/rules.h"
#include "check/trial.h"
#include "formats/listing/walk.h"
#include "formats/targets/serving.h"
#include "formats/tensorflow/tensorflow.h"

#include <math.h>

typedef struct examination {
    const check_request *request;
    diagnosis *result;
    problem_list *found;
    model_file file;
    subject model;
} examination;

static bool loads_as_it_is(const examination *inspection)
{
    const target_profile *runtime = inspection->model.target;
    /* The rules for a graph hold for it in any container. */
    return runtime == target_of(TARGET_TF_MOBILE)
               ? listing_is_tensorflow(inspection->file.list)
               : runtime->formats & TARGET_BIT(inspection->file.format);
}

/* Readers write "PATH: cause; remedy". This is what follows the path. */
static const char *without_path(const examination *inspection, const char *message)
{
    size_t length = strlen(inspection->request->path);
    bool prefixed = strncmp(message, inspection->request->path, length) == 0 &&
                    strncmp(message + length, ": ", 2) == 0;
    return prefixed ? message + length + 2 : message;
}

static void report_unreadable(const examination *inspection, const cnn_error *cause)
{
    cnn_error ignored;
    model_format format;
    const char *kind = "damaged", *fix = "copy or download the file again, in binary mode";
    if (cause->status == CNN_ERROR_IO) {
        kind = "unreadable";
        fix = "check the path and its permissions";
    } else if (!sniff_path(inspection->request->path, &format, &ignored)) {
        const char *remedy = strstr(without_path(inspection, cause->message), "; ");
        kind = "not_a_model";
        fix = remedy ? remedy + 2 : "give a .cnn, .pb, .tflite, SavedModel or checkpoint";
    } else if (cause->status == CNN_ERROR_UNSUPPORTED) {
        kind = "unsupported";
        fix = "export the model again as a frozen .pb or a .tflite";
    }
    problem_add(inspection->found, SEVERITY_ERROR, kind, "", "%s",
                without_path(inspection, cause->message));
    problem_fix(inspection->found, "%s", fix);
}

static bool computes_in_integers(const listing *list)
{
    for (int i = 0; i < list->tensor_count; i++)
        if (list->tensors[i].quantisation.count && !list->tensors[i].value)
            return true;
    return false;
}

/* Runtimes do not look at the content to choose a reader, as we do. */
static void check_format(const examination *inspection)
{
    model_format actual = inspection->file.format, promised;
    const char *name = format_of(actual)->name;
    if (format_from_extension(inspection->request->path, &promised) && promised != actual &&
        actual != FORMAT_SAVED_MODEL && actual != FORMAT_TF_CHECKPOINT) {
        problem_add(inspection->found, SEVERITY_ERROR, "wrong_format", "",
                    "the file is named as a .%s but is a %s.%s", format_of(promised)->name,
                    listing_is_tensorflow(inspection->file.list) ? "TensorFlow GraphDef, a " : "",
                    name);
        if (promised == FORMAT_GRAPH_TEXT)
            problem_fix(inspection->found, "rename it to end in .%s", name);
        else
            problem_fix(inspection->found, "cnn export %s --out converted.%s",
                        inspection->model.path, format_of(promised)->name);
    } else if (actual == FORMAT_TFLITE && inspection->result->needs_export) {
        problem_add(inspection->found, SEVERITY_ERROR, "wrong_format", "",
                    "%s reads .pb graphs, and this is a .tflite", inspection->model.target->title);
        if (computes_in_integers(inspection->file.list))
            problem_fix(inspection->found,
                        "a .pb cannot be fully quantised; export the float model that "
                        "this one was made from");
        else
            advise_export(&inspection->model, "", inspection->found);
    } else if ((inspection->model.target->demands & TARGET_NUMBERED_FOLDER) &&
               actual == FORMAT_SAVED_MODEL && !serving_is_version(inspection->request->path)) {
        problem_add(inspection->found, SEVERITY_ERROR, "no_version", "",
                    "%s looks for the model in a numbered folder, such as 1, inside this one",
                    inspection->model.target->title);
        problem_fix(inspection->found,
                    "move the files into such a folder, or: cnn export MODEL --out "
                    "serving/1 --format savedmodel");
    }
}

/* Each word quoted for a shell, after `flag`; with no flag it is a path. */
static const char *quote_words(region *memory, const char *flag, const char *const *words,
                               int count, cnn_error *error)
{
    buffer text = {0};
    for (int i = 0; i < count; i++) {
        buffer_printf(&text, "%s", flag);
        (*flag ? escape_shell : escape_shell_path)(&text, words[i]);
    }
    const char *terminated = buffer_text(&text);
    const char *copy = buffer_check(&text, error)
                           ? region_text(memory, terminated, strlen(terminated), error)
                           : NULL;
    buffer_free(&text);
    return copy;
}

/* One end of the model: the tensors that the user named and that exist, or else its own. */
static const int *resolve_end(const examination *inspection, bool is_input, int *count,
                              cnn_error *error)
{
    listing *list = inspection->file.list;
    const load_options *use = &inspection->request->use;
    int named = is_input ? use->input_count : use->output_count;
    int own = is_input ? list->input_count : list->output_count;
    int *tensors = region_new(&list->memory, (size_t)named + (size_t)own, sizeof(int), error);
    *count = 0;
    for (int i = 0; tensors && i < named; i++) {
        const char *name = (is_input ? use->inputs : use->outputs)[i];
        tensors[*count] = listing_require(list, name, error);
        if (tensors[*count] != NO_TENSOR) {
            ++*count;
            continue;
        }
        if (error->status != CNN_ERROR_ARGUMENT)
            return NULL;
        problem_add(inspection->found, SEVERITY_ERROR, "unknown_name", name, "%s", error->message);
        problem_fix(inspection->found, "use a name that this lists: cnn inspect %s",
                    inspection->model.path);
    }
    if (tensors && *count == 0)
        for (; *count < own; ++*count)
            tensors[*count] = (is_input ? list->inputs : list->outputs)[*count].tensor;
    return tensors;
}

static bool describe_subject(examination *inspection, cnn_error *error)
{
    listing *list = inspection->file.list;
    const load_options *use = &inspection->request->use;
    subject *model = &inspection->model;
    *model = (subject){.list = list,
                       .runtime = inspection->request->runtime,
                       .target = target_of(inspection->result->target)};
    model->path = quote_words(&list->memory, "", &inspection->request->path, 1, error);
    model->input_flags =
        quote_words(&list->memory, " --input ", use->inputs, use->input_count, error);
    model->output_flags =
        quote_words(&list->memory, " --output ", use->outputs, use->output_count, error);
    if (!model->path || !model->input_flags || !model->output_flags)
        return false;
    model->inputs = resolve_end(inspection, true, &model->input_count, error);
    model->inputs_named = use->input_count > 0 && inspection->found->count == 0;
    model->outputs =
        model->inputs ? resolve_end(inspection, false, &model->output_count, error) : NULL;
    if (!model->outputs)
        return false;
    model->needed =
        listing_needed(list, model->outputs, model->output_count, model->inputs,
                       model->inputs_named ? model->input_count : 0, &list->memory, error);
    return model->needed;
}

/* Only the importer finds these. A graph that it cannot read gets no warning. */
static void check_training_leftovers(const examination *inspection)
{
    training_leftovers left = {0};
    load_options options = inspection->request->use;
    options.leftovers = &left;
    cnn_error ignored;
    graph_free(model_load(inspection->request->path, &options, NULL, &ignored));
    if (*left.live_dropout) {
        problem_add(inspection->found, SEVERITY_WARNING, "live_dropout", left.live_dropout,
                    "dropout is switched on, which makes TensorFlow's results random");
        problem_fix(inspection->found, "remove it: cnn export %s --out fixed.pb",
                    inspection->model.path);
    }
    if (left.unused_averages) {
        problem_add(inspection->found, SEVERITY_WARNING, "averaged_weights", "",
                    "the checkpoint also has moving averages of %d variables, which evaluation "
                    "scripts use",
                    left.unused_averages);
        problem_fix(inspection->found, "freeze those: cnn export %s --averaged --out frozen.pb",
                    inspection->model.path);
    }
}

static bool apply_rules(const examination *inspection, cnn_error *error)
{
    const subject *model = &inspection->model;
    if (!check_general(model, inspection->found, error))
        return false;
    if (listing_is_tensorflow(model->list))
        check_training_leftovers(inspection);
    if (inspection->result->target == TARGET_CNN)
        return true;
    if (inspection->result->needs_export)
        return !listing_is_tensorflow(model->list) || model->target->format != FORMAT_TFLITE ||
               check_conversion(model, inspection->found, error);
    return (model->list->format != LISTING_TFLITE ||
            check_tflite(model, inspection->found, error)) &&
           (inspection->result->target != TARGET_TF_MOBILE ||
            check_mobile(model, inspection->found, error)) &&
           check_target(model, inspection->found, error);
}

/* The first name in single quotes that is one of the listing's, or "". */
static const char *node_mentioned(const listing *list, const char *message)
{
    for (const char *open = strchr(message, '\''); open; open = strchr(open + 1, '\'')) {
        int index = name_map_find(&list->names, open + 1, strcspn(open + 1, "'"));
        if (index >= 0)
            return list->tensors[index].name;
    }
    return "";
}

static void report_unknown_ops(const examination *inspection)
{
    const listing *list = inspection->file.list;
    for (int i = 0; listing_is_tensorflow(list) && i < list->node_count; i++) {
        const listing_node *item = &list->nodes[i];
        if (!inspection->model.needed[i] || tensorflow_knows_op(item->op))
            continue;
        problem_add(inspection->found, SEVERITY_ERROR, "unsupported_op", item->name,
                    "cnn cannot run the op %s", item->op);
        problem_fix(inspection->found,
                    "name tensors with --input and --output that leave this node out");
    }
}

/* On other targets our own limits are no fault of the model, and neither is a wrong guess. */
static void report_no_trial(const examination *inspection, const trial *run, const cnn_error *cause)
{
    const char *message = without_path(inspection, cause->message);
    bool is_ours = inspection->result->target == TARGET_CNN;
    if (is_ours && run->guessed) {
        problem_add(inspection->found, SEVERITY_WARNING, "open_shape",
                    run->model->tensors[run->model->inputs[0]].name,
                    "no trial run was possible: %s", message);
        problem_fix(inspection->found, "state the input's shape with --input-shape");
    }
    if (run->guessed || (!is_ours && cause->status != CNN_ERROR_INVALID))
        return;
    size_t before = inspection->found->count;
    if (cause->status == CNN_ERROR_UNSUPPORTED && !run->model)
        report_unknown_ops(inspection);
    if (inspection->found->count > before)
        return;
    problem_add(inspection->found, SEVERITY_ERROR,
                cause->status == CNN_ERROR_UNSUPPORTED ? "unsupported_op" : "trial_run",
                node_mentioned(inspection->file.list, message), "%s", message);
    problem_fix(inspection->found,
                cause->status == CNN_ERROR_UNSUPPORTED
                    ? "name tensors with --input and --output that leave this part out"
                    : "correct the model at its source, and export it again");
}

static void check_results(const examination *inspection, const trial *run)
{
    for (int which = 0; which < run->model->output_count; which++) {
        const tensor *output = trial_output(run, which);
        size_t count = shape_elements(&output->shape), flawed = 0;
        for (size_t i = 0; i < count; i++)
            flawed += isnan(trial_result(run, which, i)) != 0;
        if (flawed == 0)
            continue;
        problem_add(inspection->found, SEVERITY_ERROR, "trial_run", output->name,
                    "%zu of its %zu values are NaN for a picture of noise", flawed, count);
        problem_fix(inspection->found,
                    "look for a division by zero, a negative variance or overflowing "
                    "weights; cnn run --output shows any tensor");
    }
}

/* A runtime that does not load the file gets it by export, so that has to work. */
static bool check_export(const examination *inspection, const graph *source, cnn_error *error)
{
    diagnosis *result = inspection->result;
    if (!result->needs_export)
        return true;
    export_options options = {.format = inspection->model.target->format, .target = result->target};
    buffer file = {0};
    cnn_error cause;
    graph *model = export_prepare(source, &options, &cause);
    bool ok = true;
    if (model && export_encode(model, &options, &file, &cause)) {
        ok = checked_export_examine(&file, &options, inspection->request->runtime,
                                    inspection->found, &result->needs, error);
    } else {
        /* A flag mends what an argument lacks, and TensorFlow's converter may do what we cannot. */
        bool is_certain = cause.status != CNN_ERROR_ARGUMENT &&
                          (inspection->file.source || result->target != TARGET_TFLITE);
        problem_add(inspection->found, is_certain ? SEVERITY_ERROR : SEVERITY_WARNING,
                    "will_not_convert", node_mentioned(inspection->file.list, cause.message), "%s",
                    cause.message);
        problem_fix(inspection->found, is_certain ? "export the model for another target"
                                                  : "follow that advice when you export it");
    }
    buffer_free(&file);
    graph_free(model);
    return ok;
}

static bool try_model(const examination *inspection, cnn_error *error)
{
    diagnosis *result = inspection->result;
    region *memory = &inspection->found->memory;
    trial run;
    cnn_error cause;
    result->ran = trial_prepare(&run, inspection->request->path, &inspection->request->use,
                                inspection->request->compute, &cause);
    if (result->ran) {
        context_run(run.state);
        check_results(inspection, &run);
        const tensor *input = run.model->input_count > 0 ? trial_input(&run, 0) : NULL;
        result->trial =
            input ? region_format(memory, error, "%s %s%s", dtype_name(input->type),
                                  shape_format(&input->shape).text, run.guessed ? " (a guess)" : "")
                  : "no input";
    } else {
        report_no_trial(inspection, &run, &cause);
        result->trial = region_format(memory, error, "%s", without_path(inspection, cause.message));
    }
    bool ok = result->trial && (!result->ran || check_export(inspection, run.model, error));
    trial_free(&run);
    return ok;
}

static bool examine(examination *inspection, cnn_error *error)
{
    if (!model_file_open(&inspection->file, inspection->request->path, error)) {
        if (error->status == CNN_ERROR_MEMORY)
            return false;
        report_unreadable(inspection, error);
        return true;
    }
    if (inspection->request->target == TARGET_OF_FILE && inspection->file.format == FORMAT_TFLITE)
        inspection->result->target = TARGET_TFLITE;
    if (!describe_subject(inspection, error))
        return false;
    diagnosis *result = inspection->result;
    if (result->target == TARGET_OPENCV)
        inspection->model.target =
            target_of(target_for_format(TARGET_OPENCV, inspection->file.format));
    result->needs_export = result->target != TARGET_CNN && !loads_as_it_is(inspection);
    check_format(inspection);
    if (!apply_rules(inspection, error))
        return false;
    if (problems_count(inspection->found, SEVERITY_ERROR) > 0)
        return true;
    return try_model(inspection, error) &&
           (result->needs_export || result->target == TARGET_CNN ||
            needs_find(inspection->file.list, inspection->model.target, &result->needs, error));
}

bool diagnose(const check_request *request, diagnosis *result, cnn_error *error)
{
    result->target = request->target == TARGET_OF_FILE ? TARGET_CNN : request->target;
    check_request resolved = *request;
    if (target_of(result->target)->demands & TARGET_NUMBERED_FOLDER)
        resolved.path = serving_latest(request->path, &result->found.memory, error);
    examination inspection = {&resolved, result, &result->found};
    bool ok =
        resolved.path && examine(&inspection, error) && problems_complete(inspection.found, error);
    model_file_close(&inspection.file);
    return ok;
}

void diagnosis_free(diagnosis *result)
{
    problems_free(&result->found);
    region_free(&result->needs.memory);
}
