/* Opens the file, resolves the user's names, applies the target's rules and tries the model. */
#include "check/diagnose.h"

#include "base/escape.h"
#include "check/model_file.h"
#include "check/rules.h"
#include "check/trial.h"
#include "formats/listing/infer.h"
#include "formats/listing/walk.h"
#include "formats/tensorflow/tensorflow.h"
#include "formats/tflite/tflite.h"

#include <math.h>

typedef struct examination {
    const check_request *request;
    diagnosis *result;
    problem_list *found;
    model_file file;
    subject model;
} examination;

const char *check_target_name(check_target target)
{
    static const char *const names[] = {"cnn", "tflite", "tf-mobile", "cnn"};
    return names[target];
}

/* Readers write "PATH: cause; remedy". This is what follows the path. */
static const char *without_path(const examination *exam, const char *message)
{
    size_t length = strlen(exam->request->path);
    bool prefixed = strncmp(message, exam->request->path, length) == 0 &&
                    strncmp(message + length, ": ", 2) == 0;
    return prefixed ? message + length + 2 : message;
}

static void report_unreadable(const examination *exam, const cnn_error *cause)
{
    cnn_error ignored;
    model_format format;
    const char *kind = "damaged", *fix = "copy or download the file again, in binary mode";
    if (cause->status == CNN_ERROR_IO) {
        kind = "unreadable";
        fix = "check the path and its permissions";
    } else if (!sniff_path(exam->request->path, &format, &ignored)) {
        const char *remedy = strstr(without_path(exam, cause->message), "; ");
        kind = "not_a_model";
        fix = remedy ? remedy + 2 : "give a .cnn, .pb, .tflite, SavedModel or checkpoint";
    } else if (cause->status == CNN_ERROR_UNSUPPORTED) {
        kind = "unsupported";
        fix = "export the model again as a frozen .pb or a .tflite";
    }
    problem_add(exam->found, SEVERITY_ERROR, kind, "", "%s", without_path(exam, cause->message));
    problem_fix(exam->found, "%s", fix);
}

static bool computes_in_integers(const listing *list)
{
    for (int i = 0; i < list->tensor_count; i++)
        if (list->tensors[i].quantisation.count && !list->tensors[i].value)
            return true;
    return false;
}

/* Runtimes do not look at the content to choose a reader, as we do. */
static void check_format(const examination *exam)
{
    model_format actual = exam->file.format, promised;
    const char *name = model_format_name(actual);
    if (format_from_extension(exam->request->path, &promised) && promised != actual &&
        actual != FORMAT_SAVED_MODEL && actual != FORMAT_TF_CHECKPOINT) {
        problem_add(exam->found, SEVERITY_ERROR, "wrong_format", "",
                    "the file is named as a .%s but is a %s.%s", model_format_name(promised),
                    listing_is_tensorflow(exam->file.list) ? "TensorFlow GraphDef, a " : "", name);
        if (promised == FORMAT_GRAPH_TEXT)
            problem_fix(exam->found, "rename it to end in .%s", name);
        else
            problem_fix(exam->found, "cnn export %s --out converted.%s", exam->model.path,
                        model_format_name(promised));
    } else if (actual == FORMAT_TFLITE && exam->result->target == TARGET_TF_MOBILE) {
        problem_add(exam->found, SEVERITY_ERROR, "wrong_format", "",
                    "TensorFlow Mobile reads .pb graphs, and this is a .tflite");
        if (computes_in_integers(exam->file.list))
            problem_fix(exam->found, "a .pb cannot be fully quantised; export the float model that "
                                     "this one was made from");
        else
            problem_fix(exam->found, "cnn export %s --out converted.pb", exam->model.path);
    }
}

/* Each word quoted for a shell, after `flag`. */
static const char *quote_words(region *memory, const char *flag, const char *const *words,
                               int count, cnn_error *error)
{
    buffer text = {0};
    for (int i = 0; i < count; i++) {
        buffer_printf(&text, "%s", flag);
        escape_shell(&text, words[i]);
    }
    const char *terminated = buffer_text(&text);
    const char *copy = buffer_check(&text, error)
                           ? region_text(memory, terminated, strlen(terminated), error)
                           : NULL;
    buffer_free(&text);
    return copy;
}

/* One end of the model: the tensors that the user named and that exist, or else its own. */
static const int *resolve_end(const examination *exam, bool is_input, int *count, cnn_error *error)
{
    listing *list = exam->file.list;
    const load_options *use = &exam->request->use;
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
        problem_add(exam->found, SEVERITY_ERROR, "unknown_name", name, "%s", error->message);
        problem_fix(exam->found, "use a name that this lists: cnn inspect %s", exam->model.path);
    }
    if (tensors && *count == 0)
        for (; *count < own; ++*count)
            tensors[*count] = (is_input ? list->inputs : list->outputs)[*count].tensor;
    return tensors;
}

static bool describe_subject(examination *exam, cnn_error *error)
{
    listing *list = exam->file.list;
    const load_options *use = &exam->request->use;
    subject *model = &exam->model;
    *model = (subject){.list = list, .runtime = exam->request->runtime};
    model->path = quote_words(&list->memory, "", &exam->request->path, 1, error);
    model->input_flags =
        quote_words(&list->memory, " --input ", use->inputs, use->input_count, error);
    model->output_flags =
        quote_words(&list->memory, " --output ", use->outputs, use->output_count, error);
    if (!model->path || !model->input_flags || !model->output_flags)
        return false;
    model->inputs = resolve_end(exam, true, &model->input_count, error);
    model->inputs_named = use->input_count > 0 && exam->found->count == 0;
    model->outputs = model->inputs ? resolve_end(exam, false, &model->output_count, error) : NULL;
    if (!model->outputs)
        return false;
    model->needed =
        listing_needed(list, model->outputs, model->output_count, model->inputs,
                       model->inputs_named ? model->input_count : 0, &list->memory, error);
    return model->needed;
}

static bool apply_rules(const examination *exam, cnn_error *error)
{
    const subject *model = &exam->model;
    check_target target = exam->result->target;
    if (!check_general(model, exam->found, error))
        return false;
    if (model->list->format == LISTING_TFLITE && target == TARGET_TFLITE)
        return check_tflite(model, exam->found, error);
    if (!listing_is_tensorflow(model->list) || target == TARGET_CNN)
        return true;
    return (target == TARGET_TFLITE ? check_conversion : check_mobile)(model, exam->found, error);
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

static void report_unknown_ops(const examination *exam)
{
    const listing *list = exam->file.list;
    for (int i = 0; listing_is_tensorflow(list) && i < list->node_count; i++) {
        const listing_node *item = &list->nodes[i];
        if (!exam->model.needed[i] || tensorflow_knows_op(item->op))
            continue;
        problem_add(exam->found, SEVERITY_ERROR, "unsupported_op", item->name,
                    "cnn cannot run the op %s", item->op);
        problem_fix(exam->found, "name tensors with --input and --output that leave this node out");
    }
}

/* On other targets our own limits are no fault of the model, and neither is a wrong guess. */
static void report_no_trial(const examination *exam, const trial *run, const cnn_error *cause)
{
    const char *message = without_path(exam, cause->message);
    bool is_ours = exam->result->target == TARGET_CNN;
    if (is_ours && run->guessed) {
        problem_add(exam->found, SEVERITY_WARNING, "open_shape",
                    run->model->tensors[run->model->inputs[0]].name,
                    "no trial run was possible: %s", message);
        problem_fix(exam->found, "state the input's shape with --input-shape");
    }
    if (run->guessed || (!is_ours && cause->status != CNN_ERROR_INVALID))
        return;
    size_t before = exam->found->count;
    if (cause->status == CNN_ERROR_UNSUPPORTED && !run->model)
        report_unknown_ops(exam);
    if (exam->found->count > before)
        return;
    problem_add(exam->found, SEVERITY_ERROR,
                cause->status == CNN_ERROR_UNSUPPORTED ? "unsupported_op" : "trial_run",
                node_mentioned(exam->file.list, message), "%s", message);
    problem_fix(exam->found, cause->status == CNN_ERROR_UNSUPPORTED
                                 ? "name tensors with --input and --output that leave this part out"
                                 : "correct the model at its source, and export it again");
}

static void check_results(const examination *exam, const trial *run)
{
    for (int which = 0; which < run->model->output_count; which++) {
        const tensor *output = trial_output(run, which);
        size_t count = shape_elements(&output->shape), flawed = 0;
        for (size_t i = 0; i < count; i++)
            flawed += isnan(trial_result(run, which, i)) != 0;
        if (flawed == 0)
            continue;
        problem_add(exam->found, SEVERITY_ERROR, "trial_run", output->name,
                    "%zu of its %zu values are NaN for a picture of noise", flawed, count);
        problem_fix(exam->found, "look for a division by zero, a negative variance or overflowing "
                                 "weights; cnn run --output shows any tensor");
    }
}

/* What a runtime of the stated age makes of the file that an export would write, which this
 * takes over. */
static bool check_exported_tflite(const examination *exam, buffer *file, cnn_error *error)
{
    bytes contents = {file->data, file->size};
    check_request request = *exam->request;
    request.use = (load_options){0};
    examination exported = {&request, exam->result, exam->found};
    listing *list = exported.file.list = tflite_list(contents, error);
    if (!list)
        return false;
    list->file = (mapped_file){contents, .on_heap = true};
    *file = (buffer){0};
    bool ok = listing_infer(list, error) && listing_find_ends(list, error) &&
              describe_subject(&exported, error) &&
              check_tflite(&exported.model, exam->found, error);
    listing_free(list);
    return ok;
}

/* A phone gets a model of ours by export, so that has to work. */
static bool check_export(const examination *exam, const graph *model, cnn_error *error)
{
    check_target target = exam->result->target;
    if (!exam->file.source || target == TARGET_CNN)
        return true;

    buffer file = {0};
    cnn_error cause;
    bool ok = true;
    if (!(target == TARGET_TFLITE ? tflite_write : tensorflow_encode)(model, &file, &cause)) {
        problem_add(exam->found, SEVERITY_ERROR, "will_not_convert",
                    node_mentioned(exam->file.list, cause.message), "%s", cause.message);
        problem_fix(exam->found, "export the model for another target");
    } else if (target == TARGET_TFLITE && exam->request->runtime != ANY_RELEASE) {
        ok = check_exported_tflite(exam, &file, error);
    }
    buffer_free(&file);
    return ok;
}

static bool try_model(const examination *exam, cnn_error *error)
{
    diagnosis *result = exam->result;
    region *memory = &exam->found->memory;
    trial run;
    cnn_error cause;
    result->ran = trial_prepare(&run, exam->request->path, &exam->request->use,
                                exam->request->compute, &cause);
    if (result->ran) {
        context_run(run.state);
        check_results(exam, &run);
        const tensor *input = run.model->input_count > 0 ? trial_input(&run, 0) : NULL;
        result->trial =
            input ? region_format(memory, error, "%s %s%s", dtype_name(input->type),
                                  shape_format(&input->shape).text, run.guessed ? " (a guess)" : "")
                  : "no input";
    } else {
        report_no_trial(exam, &run, &cause);
        result->trial = region_format(memory, error, "%s", without_path(exam, cause.message));
    }
    bool ok = result->trial && (!result->ran || check_export(exam, run.model, error));
    trial_free(&run);
    return ok;
}

static bool examine(examination *exam, cnn_error *error)
{
    if (!model_file_open(&exam->file, exam->request->path, error)) {
        if (error->status == CNN_ERROR_MEMORY)
            return false;
        report_unreadable(exam, error);
        return true;
    }
    if (exam->request->target == TARGET_OF_FILE && exam->file.format == FORMAT_TFLITE)
        exam->result->target = TARGET_TFLITE;
    if (!describe_subject(exam, error))
        return false;
    check_format(exam);
    if (!apply_rules(exam, error))
        return false;
    return problems_count(exam->found, SEVERITY_ERROR) > 0 || try_model(exam, error);
}

bool diagnose(const check_request *request, diagnosis *result, cnn_error *error)
{
    result->target = request->target == TARGET_OF_FILE ? TARGET_CNN : request->target;
    examination exam = {request, result, &result->found};
    bool ok = examine(&exam, error) && problems_complete(exam.found, error);
    model_file_close(&exam.file);
    return ok;
}
