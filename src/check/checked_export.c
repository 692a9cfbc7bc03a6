/* Lists an encoded model, and applies its target's rules. */
#include "check/checked_export.h"

#include "base/size.h"
#include "check/rules.h"
#include "formats/listing/infer.h"
#include "formats/listing/walk.h"
#include "formats/tensorflow/tensorflow.h"
#include "formats/tflite/tflite.h"

static const int *tensors_of(listing *list, const listing_end *ends, int count, cnn_error *error)
{
    int *tensors = region_new(&list->memory, (size_t)count, sizeof *tensors, error);
    for (int i = 0; tensors && i < count; i++)
        tensors[i] = ends[i].tensor;
    return tensors;
}

static bool apply_rules(listing *list, const target_profile *runtime, int release,
                        problem_list *found, cnn_error *error)
{
    if (!listing_infer(list, error) || !listing_find_io(list, error))
        return false;
    subject model = {.list = list,
                     .inputs = tensors_of(list, list->inputs, list->input_count, error),
                     .outputs = tensors_of(list, list->outputs, list->output_count, error),
                     .input_count = list->input_count,
                     .output_count = list->output_count,
                     .runtime = release,
                     .target = runtime,
                     .is_export = true};
    return model.inputs && model.outputs &&
           (list->format != LISTING_TFLITE || check_tflite_releases(&model, found, error)) &&
           check_target(&model, found, error);
}

bool checked_export_examine(const buffer *file, const export_options *options, int runtime,
                            problem_list *found, runtime_needs *needs, cnn_error *error)
{
    bytes contents = {file->data, file->size};
    listing *list = options->format == FORMAT_TFLITE
                        ? tflite_list(contents, NULL, error)
                        : tensorflow_list_bytes(contents, options->format, error);
    if (!list)
        return false;
    list->file.contents = contents;
    const target_profile *chosen = export_target(options);
    bool ok = apply_rules(list, chosen, runtime, found, error) &&
              (problems_count(found, SEVERITY_ERROR) > 0 || needs_find(list, chosen, needs, error));
    list->file = (mapped_file){0}; /* it was only lent */
    listing_free(list);
    return ok;
}

static bool pass_on(const problem_list *found, const observer *watcher, cnn_error *error)
{
    FOR_EACH (const problem, item, found->items, found->count)
        if (item->is_error)
            return FAIL(error, CNN_ERROR_UNSUPPORTED, "node '%s': %s; %s", item->node,
                        item->message, item->fix);
    FOR_EACH (const problem, item, found->items, found->count)
        observer_notice(watcher, NOTICE_WARNING, "%s; %s", item->message, item->fix);
    return true;
}

bool checked_export_write(graph *model, const char *path, const export_options *options,
                          int runtime, runtime_needs *needs, cnn_error *error)
{
    if (options->format == FORMAT_CNN || options->format == FORMAT_ONNX ||
        options->format == FORMAT_C)
        return export_write(model, path, options, error);
    buffer file = {0};
    problem_list found = {0};
    bool passed = export_encode(model, options, &file, error) &&
                  checked_export_examine(&file, options, runtime, &found, needs, error) &&
                  (found.count == 0 || pass_on(&found, options->watcher, error));
    bool ok = (passed || FAIL_IN(error, "cannot write %s", path)) &&
              export_store(model, path, options, &file, error);
    problems_free(&found);
    buffer_free(&file);
    return ok;
}
