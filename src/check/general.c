/* The rules that hold for every target. */
#include "base/text.h"
#include "check/rules.h"
#include "formats/tensorflow/variables.h"

#include "base/escape.h"
#include "check/summary.h"

#include <math.h>

bool op_decodes_images(const char *op)
{
    return word_among(op, "DecodeJpeg DecodeAndCropJpeg DecodePng DecodeGif DecodeBmp DecodeImage");
}

void report_decoder(const subject *model, const listing_node *item, const char *target_flags,
                    problem_list *found)
{
    buffer name = {0};
    escape_shell(&name, item->name);
    problem_add(
        found, SEVERITY_ERROR, "image_decoding", item->name,
        "%s has no kernel on the phone: the app must decode the picture and feed its pixels",
        item->op);
    problem_fix(found, "cnn export %s --input %s%s %s", model->path, buffer_text(&name),
                model->output_flags, target_flags);
    found->failed |= name.failed;
    buffer_free(&name);
}

static void report_faults(const listing *list, problem_list *found)
{
    for (int i = 0; i < list->fault_count; i++) {
        const listing_fault *fault = &list->faults[i];
        problem_add(found, SEVERITY_ERROR, fault->kind, fault->node, "%s", fault->message);
        problem_fix(found, "export the model again from its source; the tool that wrote or edited "
                           "this file left it inconsistent");
    }
    if (list->output_count == 0) {
        problem_add(found, SEVERITY_ERROR, "no_outputs", "", "the model computes nothing");
        problem_fix(found, "export the model again, naming its output");
    }
}

static void check_variables(const subject *model, problem_list *found)
{
    for (int i = 0; i < model->list->node_count; i++) {
        const listing_node *item = &model->list->nodes[i];
        if (!is_variable(item))
            continue;
        problem_add(found, model->needed[i] ? SEVERITY_ERROR : SEVERITY_WARNING, "variable",
                    item->name, "the graph is not frozen: %s",
                    model->needed[i] ? "this is a variable, whose value is not in the file"
                                     : "it has this variable, though the outputs do not need it");
        if (model->needed[i])
            problem_fix(found,
                        "freeze it from its checkpoint or SavedModel: "
                        "cnn export CHECKPOINT%s --out frozen.pb",
                        model->output_flags);
        else
            problem_fix(found, "cnn export %s%s%s --target tf-mobile --out fixed.pb", model->path,
                        model->input_flags, model->output_flags);
    }
}

typedef struct flaws {
    size_t nans, infinities;
} flaws;

static flaws count_flaws(const listing_value *value)
{
    flaws counts = {0};
    size_t size = listing_type_size(value->type);
    for (size_t at = 0; at + size <= value->data.size; at += size) {
        const uint8_t *element = value->data.data + at;
        /* The usual type is tested in line, since there may be gigabytes of it. */
        if (value->type == TYPE_FLOAT32 && isfinite(load_f32(element)))
            continue;
        double number = listing_type_real(value->type, element);
        counts.nans += isnan(number) != 0;
        counts.infinities += isinf(number) != 0;
    }
    return counts;
}

bool holds_bad_weights(const listing_value *value)
{
    if (!listing_type_is_float(value->type))
        return false;
    flaws counts = count_flaws(value);
    /* A lone infinity is a usual limit or padding value. */
    return counts.nans > 0 ||
           (counts.infinities > 0 && value->data.size != listing_type_size(value->type));
}

static void check_constant(const subject *model, const listing_tensor *item, problem_list *found)
{
    const listing_value *value = item->value;
    int64_t elements = listing_elements(&value->shape);
    size_t size = listing_type_size(value->type);
    if (listing_is_tensorflow(model->list) && !value->repeats && size > 0 && elements >= 0 &&
        (value->data.size % size != 0 || value->data.size / size != (uint64_t)elements)) {
        problem_add(found, SEVERITY_ERROR, "buffer_size", item->name,
                    "it holds %zu bytes, which does not fit %s %s", value->data.size,
                    listing_type_name(value->type), shape_format(&value->shape).text);
        problem_fix(found, "export the model again from its source");
    }
    if (!holds_bad_weights(value))
        return;
    flaws counts = count_flaws(value);
    bool needed = item->producer == NO_NODE || model->needed[item->producer];
    problem_add(found, needed && counts.nans ? SEVERITY_ERROR : SEVERITY_WARNING, "nan_weights",
                item->name, "%zu of its %zu stored values are %s",
                counts.nans ? counts.nans : counts.infinities, value->data.size / size,
                counts.nans ? "NaN" : "infinite");
    problem_fix(found, "training diverged: export an earlier checkpoint, or train again with a "
                       "lower learning rate");
}

/* An app feeds the inputs that the user named, or else what looks like data rather than a knob. */
static bool expects_feeding(const subject *model, int index)
{
    const listing_tensor *input = &model->list->tensors[index];
    return !model->inputs_named && input->type != TYPE_BOOL &&
           (input->shape.rank > 1 || (input->shape.rank != 0 && index == model->inputs[0]));
}

static void check_placeholders(const subject *model, problem_list *found)
{
    const listing *list = model->list;
    for (int i = 0; listing_is_tensorflow(list) && i < list->input_count; i++) {
        const listing_tensor *input = &list->tensors[list->inputs[i].tensor];
        if (input->producer == NO_NODE || !model->needed[input->producer] ||
            input->type == TYPE_STRING || expects_feeding(model, list->inputs[i].tensor) ||
            !word_among(list->nodes[input->producer].op, "Placeholder PlaceholderV2"))
            continue;
        problem_add(found, SEVERITY_WARNING, "extra_placeholder", input->name,
                    "the outputs also depend on this %s placeholder; an app that leaves it out "
                    "gets \"You must feed a value for placeholder\"",
                    listing_type_name(input->type));
        problem_fix(found,
                    "feed it (1.0 for a keep_prob, false for a training flag), or remove dropout "
                    "and training branches: cnn export %s --out fixed.pb",
                    model->path);
    }
}

bool check_general(const subject *model, problem_list *found, cnn_error *error)
{
    report_faults(model->list, found);
    check_variables(model, found);
    for (int i = 0; i < model->list->tensor_count; i++)
        if (model->list->tensors[i].value)
            check_constant(model, &model->list->tensors[i], found);
    check_placeholders(model, found);
    return problems_complete(found, error);
}
