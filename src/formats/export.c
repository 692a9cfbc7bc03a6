/* Prepares a graph for inference, and hands it to the writer of a format. */
#include "formats/export.h"

#include "base/path.h"
#include "formats/cnn/cnn_file.h"
#include "formats/model_io.h"
#include "formats/sidecar.h"
#include "formats/targets/lower.h"
#include "formats/tflite/tflite.h"
#include "ops/operands.h"
#include "passes/passes.h"
#include "passes/quantise.h"
#include "runtime/infer.h"

#include <math.h>
#include <stdlib.h>
#include <unistd.h>

static bool rename_io(graph *model, const int *ends, int end_count, const char *const *names,
                      int name_count, const char *what, cnn_error *error)
{
    if (name_count > end_count)
        return FAIL(error, CNN_ERROR_ARGUMENT, "there are %d names for the model's %d %s%s",
                    name_count, end_count, what, end_count == 1 ? "" : "s");
    for (int i = 0; i < name_count; i++)
        if (!graph_rename(model, ends[i], names[i], error))
            return false;
    return true;
}

static bool kept_names(const graph *model, const int *ends, const char *const *names, int count,
                       cnn_error *error)
{
    for (int i = 0; i < count; i++)
        if (strcmp(model->tensors[ends[i]].name, names[i]) != 0)
            return FAIL(error, CNN_ERROR_ARGUMENT, "the name '%s' is given twice", names[i]);
    return true;
}

static bool apply_names(graph *model, const export_options *options, cnn_error *error)
{
    return rename_io(model, model->inputs, model->input_count, options->input_names,
                     options->input_name_count, "input", error) &&
           rename_io(model, model->outputs, model->output_count, options->output_names,
                     options->output_name_count, "output", error) &&
           kept_names(model, model->inputs, options->input_names, options->input_name_count,
                      error) &&
           kept_names(model, model->outputs, options->output_names, options->output_name_count,
                      error);
}

/* A .tflite can leave only the batch open. */
static bool settle_input_shapes(graph *model, const observer *watcher, cnn_error *error)
{
    for (int i = 0; i < model->input_count; i++) {
        shape form;
        bool guessed;
        if (!likely_input_shape(model, i, &form, &guessed, error))
            return false;
        const tensor *input = &model->tensors[model->inputs[i]];
        if (form.rank > 1 && form.dims[0] == 1)
            form.dims[0] = input->shape.rank > 0 ? input->shape.dims[0] : UNKNOWN;
        if (guessed)
            observer_notice(watcher, NOTICE_WARNING,
                            "the model leaves the shape of '%s' open, and %s is assumed; "
                            "--input-shape sets it",
                            input->name, shape_format(&form).text);
        if (!shape_equal(&form, &input->shape) && !pass_set_input_shape(model, i, form, error))
            return false;
    }
    return true;
}

/* A script that froze "output[i]" for every class leaves outputs that need a batch of that many.
 * A .tflite starts with a batch of 1, so it cannot have them. */
static bool drop_impossible_outputs(graph *model, const observer *watcher, cnn_error *error)
{
    if (model->input_count != 1 || model->output_count < 2)
        return true;
    feed picture = {model->inputs[0]};
    bool guessed;
    if (!likely_input_shape(model, 0, &picture.shape, &guessed, error))
        return false;
    int scores = scores_tensor(model);
    plan_request all = {&picture, model->outputs, 1, model->output_count};
    plan_request one = {&picture, &scores, 1, 1};
    region memory = {0};
    cnn_error reason;
    bool ok = infer_tensors(model, &all, &memory, &reason) != NULL;
    if (!ok && reason.status == CNN_ERROR_MEMORY) {
        *error = reason;
    } else if (!ok && infer_tensors(model, &one, &memory, error)) {
        observer_notice(watcher, NOTICE_WARNING, "only the output '%s' is kept: %s",
                        model->tensors[scores].name, reason.message);
        ok = pass_cut(model, NULL, 0, &scores, 1, error);
    }
    region_free(&memory);
    return ok;
}

/* Tries the shapes that the inputs state, unless more than their batch is open. */
static bool check_runs(const graph *model, cnn_error *error)
{
    region memory = {0};
    int scores = scores_tensor(model);
    feed *feeds = region_new(&memory, (size_t)model->input_count, sizeof *feeds, error);
    bool ok = feeds != NULL, known = scores != NO_TENSOR;
    for (int i = 0; ok && i < model->input_count; i++) {
        shape form = model->tensors[model->inputs[i]].shape;
        if (form.rank > 1 && form.dims[0] == UNKNOWN)
            form.dims[0] = 1;
        known &= shape_is_known(&form);
        feeds[i] = (feed){model->inputs[i], form};
    }
    plan_request request = {feeds, &scores, model->input_count, 1};
    if (ok && known && !infer_tensors(model, &request, &memory, error))
        ok = FAIL_IN(error, "the model does not run with the input shape %s",
                     shape_format(&model->tensors[model->inputs[0]].shape).text);
    region_free(&memory);
    return ok;
}

static bool apply_shapes(graph *model, const export_options *options, cnn_error *error)
{
    if (options->input_shape && !model->input_count)
        return FAIL(error, CNN_ERROR_ARGUMENT, "the model has no input to give a shape to");
    if ((options->input_shape && !pass_set_input_shape(model, 0, *options->input_shape, error)) ||
        !pass_simplify(model, error) || (options->input_shape && !check_runs(model, error)))
        return false;
    bool needs_shapes = !format_of(options->format)->is_tensorflow && options->format != FORMAT_CNN;
    if ((needs_shapes || options->batch || export_target(options)->graph_ops) &&
        !settle_input_shapes(model, options->watcher, error))
        return false;
    int64_t batch = options->batch ? options->batch : target_batch(model, export_target(options));
    return (!batch || pass_set_batch(model, batch, error)) &&
           (!needs_shapes || drop_impossible_outputs(model, options->watcher, error));
}

/* An infinity is in order as the limit of a clamp. */
static bool check_constant(const tensor *item, bool is_limit, cnn_error *error)
{
    if (!item->data || !dtype_is_real(item->type))
        return true;
    for (size_t i = 0, count = shape_elements(&item->shape); i < count; i++) {
        /* The usual type is tested in line, since there may be gigabytes of it. */
        if (item->type == DTYPE_F32 && isfinite(((const float *)item->data)[i]))
            continue;
        double value = element_real(item->type, item->data, i);
        if (isnan(value) || (isinf(value) && !is_limit))
            return FAIL(error, CNN_ERROR_INVALID,
                        "'%s' holds %s, as after a training run that diverged; export an earlier "
                        "checkpoint, or train again with a lower learning rate",
                        item->name, isnan(value) ? "NaN" : "infinity");
    }
    return true;
}

static bool check_finite(const graph *model, cnn_error *error)
{
    /* For each tensor, whether anything but a clamp reads it. */
    bool *is_weight = memory_new((size_t)model->tensor_count, sizeof *is_weight, error);
    bool ok = is_weight != NULL;
    for (int i = 0; ok && i < model->node_count; i++) {
        const node *item = &model->nodes[i];
        for (int k = 0; k < item->input_count; k++)
            is_weight[item->inputs[k]] |= item->op != OP_MAXIMUM && item->op != OP_MINIMUM;
    }
    for (int i = 0; ok && i < model->tensor_count; i++)
        ok = check_constant(&model->tensors[i], !is_weight[i], error);
    free(is_weight);
    return ok;
}

const target_profile *export_target(const export_options *options)
{
    return target_of(target_for_format(options->target, options->format));
}

bool export_lower_quantised(graph *model, const export_options *options, cnn_error *error)
{
    return options->format != FORMAT_TFLITE || target_lower_scales(model, error);
}

static bool prepare(graph *model, const export_options *options, cnn_error *error)
{
    const target_profile *runtime = export_target(options);
    bool opens_batch = !options->batch && (runtime->demands & TARGET_ONNX_CONVENTIONS);
    /* Weights are checked under their own names, and again after folding, which can overflow. The
     * second optimisation is for known shapes, which leave more to fold. */
    return target_check_options(runtime, options->format, options->weights, DTYPE_F32,
                                options->batch, error) &&
           graph_validate(model, error) && pass_prune(model, error) && check_finite(model, error) &&
           (options->format == FORMAT_CNN || pass_decompose(model, error)) &&
           apply_shapes(model, options, error) && pass_simplify(model, error) &&
           check_finite(model, error) && target_lower(model, runtime, options->watcher, error) &&
           (!opens_batch || target_open_batch(model, options->watcher, error)) &&
           (options->weights == DTYPE_F32 || quantise_weights(model, options->weights, error)) &&
           export_lower_quantised(model, options, error) && apply_names(model, options, error);
}

graph *export_prepare(const graph *source, const export_options *options, cnn_error *error)
{
    graph *model = graph_copy(source, false, error);
    if (model && prepare(model, options, error))
        return model;
    graph_free(model);
    return NULL;
}

bool export_encode(const graph *model, const export_options *options, buffer *out, cnn_error *error)
{
    const format_entry *writer = format_of(options->format);
    if (!writer->encode)
        return FAIL(error, CNN_ERROR_UNSUPPORTED, "the %s format is only read", writer->name);
    bool is_bare = export_target(options)->demands & TARGET_NO_METADATA;
    return is_bare ? tflite_write(model, out, error) : writer->encode(model, out, error);
}

static bool write_folder(graph *model, const char *folder, const buffer *file,
                         const observer *watcher, cnn_error *error)
{
    bool is_new = !path_is_folder(folder);
    const char *path = path_join(&model->memory, folder, "saved_model.pb", error);
    bool ok = path && path_make_folder(folder, error) &&
              sidecar_write_with_model(model, path, file, watcher, error);
    if (!ok && is_new)
        rmdir(folder);
    return ok;
}

bool export_store(graph *model, const char *path, const export_options *options, const buffer *file,
                  cnn_error *error)
{
    return (options->format == FORMAT_SAVED_MODEL ? write_folder : sidecar_write_with_model)(
        model, path, file, options->watcher, error);
}

bool export_write(graph *model, const char *path, const export_options *options, cnn_error *error)
{
    if (options->format == FORMAT_CNN)
        return cnn_file_write(path, model, NULL, 0, error);
    if (options->format == FORMAT_C)
        return c_source_write(model, path, options->footprint, error);
    buffer file = {0};
    bool ok =
        (export_encode(model, options, &file, error) || FAIL_IN(error, "cannot write %s", path)) &&
        export_store(model, path, options, &file, error);
    buffer_free(&file);
    return ok;
}

bool model_export(const graph *source, const char *path, const export_options *options,
                  cnn_error *error)
{
    graph *model = export_prepare(source, options, error);
    bool ok =
        model ? export_write(model, path, options, error) : FAIL_IN(error, "cannot write %s", path);
    graph_free(model);
    return ok;
}
