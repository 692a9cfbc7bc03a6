/* Holds a file to its target's row of the table: outputs, types, ops and metadata. */
#include "base/text.h"
#include "check/rules.h"

#include "check/summary.h"
#include "formats/tflite/metadata.h"

static bool allows(unsigned types, listing_type type)
{
    dtype ours;
    return !types || (listing_type_to_dtype(type, &ours) && (types & TARGET_BIT(ours)));
}

static bool is_class_index(const listing *list, const listing_tensor *output)
{
    return output->producer != NO_NODE &&
           word_among(list->nodes[output->producer].op, "ArgMax ARG_MAX");
}

static void check_outputs(const subject *model, problem_list *found)
{
    const target_profile *runtime = model->target;
    int others = 0;
    for (int i = 0; i < model->output_count; i++) {
        const listing_tensor *output = &model->list->tensors[model->outputs[i]];
        /* TFLite Micro has ARG_MAX, but only with an int32 result. */
        if ((runtime->demands & TARGET_NO_CLASS_INDEX) && is_class_index(model->list, output) &&
            ((runtime->demands & TARGET_ONE_OUTPUT) || !allows(runtime->inner_types, output->type)))
            problem_add(found, SEVERITY_ERROR, "class_index", output->name,
                        "this output is an %s class index, which %s refuses or gives in place of "
                        "the scores",
                        listing_type_name(output->type), runtime->title);
        else if (!allows(runtime->output_types, output->type))
            problem_add(found, SEVERITY_ERROR, "output_type", output->name, "%s takes no %s output",
                        runtime->title, listing_type_name(output->type));
        else if (others++ > 0 && (runtime->demands & TARGET_ONE_OUTPUT))
            problem_add(found, SEVERITY_ERROR, "extra_output", output->name,
                        "%s gives the app one output, and this is a further one", runtime->title);
        else
            continue;
        advise_export(model, "", found);
    }
}

static const listing_tensor *input_of(const listing *list, const listing_node *item, int which)
{
    int index = which < item->input_count ? item->inputs[which].tensor : NO_TENSOR;
    return index == NO_TENSOR ? NULL : &list->tensors[index];
}

/* What is wrong with the operator's weights, or NULL. */
static const char *quantised_weights_fault(const listing *list, const listing_node *item)
{
    const listing_tensor *x = input_of(list, item, 0), *weights = input_of(list, item, 1);
    if (strcmp(item->op, "DEQUANTIZE") == 0 && x->quantisation.count > 1)
        return "takes the first channel's scale for all weights, and gives wrong answers";
    if (strcmp(item->op, "DEQUANTIZE") == 0 && x->type == TYPE_FLOAT16)
        return "has no kernel for float16 weights";
    if (word_among(item->op, "CONV_2D DEPTHWISE_CONV_2D FULLY_CONNECTED TRANSPOSE_CONV") &&
        x->type == TYPE_FLOAT32 && weights && weights->type != TYPE_FLOAT32)
        return "has no kernels for quantised weights in a float model";
    return NULL;
}

/* A type of the operator's for which the target has no kernel, or TYPE_UNKNOWN. */
static listing_type missing_type(const subject *model, const listing_node *item)
{
    const target_profile *runtime = model->target;
    listing_type type = input_of(model->list, item, 0)->type;
    if (runtime->float_operators && type != TYPE_FLOAT32 &&
        target_lists_operator(runtime->float_operators, item->op))
        return type;
    /* These two also convert uint8. */
    if (word_among(item->op, "QUANTIZE DEQUANTIZE"))
        return TYPE_UNKNOWN;
    if (!allows(runtime->inner_types, type))
        return type;
    int output = item->output_count > 0 ? item->outputs[0] : NO_TENSOR;
    if (output == NO_TENSOR)
        return TYPE_UNKNOWN;
    for (int i = 0; i < model->output_count; i++)
        if (model->outputs[i] == output &&
            is_class_index(model->list, &model->list->tensors[output]))
            return TYPE_UNKNOWN; /* reported as an output */
    type = model->list->tensors[output].type;
    return allows(runtime->inner_types, type) ? TYPE_UNKNOWN : type;
}

static bool is_plain_slice(const listing *list, const listing_node *item)
{
    const listing_tensor *begin = input_of(list, item, 1);
    return begin && listing_elements(&begin->shape) == input_of(list, item, 0)->shape.rank &&
           !listing_attribute_integer(item, "ellipsis_mask", 0) &&
           !listing_attribute_integer(item, "new_axis_mask", 0);
}

static void check_operator(const subject *model, const listing_node *item, problem_list *found)
{
    const target_profile *runtime = model->target;
    if (item->custom)
        return;
    if (runtime->operators && !target_lists_operator(runtime->operators, item->op)) {
        problem_add(found, SEVERITY_ERROR, "no_kernel", item->name, "%s has no kernel for %s",
                    runtime->title, item->op);
        advise_export(model, "", found);
        return;
    }
    if (!input_of(model->list, item, 0))
        return;
    const char *fault =
        runtime->demands & TARGET_FLOAT_WEIGHTS ? quantised_weights_fault(model->list, item) : NULL;
    listing_type type = missing_type(model, item);
    if (fault) {
        problem_add(found, SEVERITY_ERROR, "narrow_weights", item->name, "%s %s", runtime->title,
                    fault);
        advise_export(model, "", found);
    } else if (runtime->operators && strcmp(item->op, "STRIDED_SLICE") == 0 &&
               !is_plain_slice(model->list, item)) {
        problem_add(found, SEVERITY_ERROR, "no_kernel", item->name,
                    "%s needs bounds for every axis in a STRIDED_SLICE, and no new axis",
                    runtime->title);
        problem_fix(found, "spell out each axis of the slice in the model's source");
    } else if (type != TYPE_UNKNOWN) {
        problem_add(found, SEVERITY_ERROR, "no_kernel", item->name, "%s has no kernel for %s in %s",
                    runtime->title, item->op, listing_type_name(type));
        problem_fix(found, "export the float model that this one was made from; for int8, add "
                           "--weights int8 --calibrate DATASET");
    }
}

static void check_graph_op(const subject *model, const listing_node *item, problem_list *found)
{
    const target_profile *runtime = model->target;
    if (word_among(item->op, runtime->graph_ops)) {
        if (runtime == target_of(TARGET_OPENCV))
            check_opencv_node(model, item, found);
        return;
    }
    problem_add(found, SEVERITY_ERROR, "no_kernel", item->name, "%s has no layer for %s",
                runtime->title, item->op);
    advise_export(model, "", found);
}

static void check_picture_input(const subject *model, const tflite_metadata *stated,
                                problem_list *found)
{
    const char *title = model->target->title;
    const listing_tensor *input = &model->list->tensors[model->inputs[0]];
    const shape *form = &input->shape;
    const quantisation *mapping = &input->quantisation;
    if (model->input_count != 1)
        problem_add(found, SEVERITY_ERROR, "input_shape", "",
                    "%s feeds one input, and the model has %d", title, model->input_count);
    else if (form->rank != 4 || form->dims[0] > 1 || form->dims[1] < 1 || form->dims[2] < 1 ||
             (form->dims[3] != 3 && form->dims[3] != 4) || stated->denies_rgb)
        problem_add(found, SEVERITY_ERROR, "input_shape", input->name,
                    "%s feeds one RGB picture as [1, height, width, 3], and this input is %s%s",
                    title, shape_format(form).text, stated->denies_rgb ? " in other colours" : "");
    else if (!allows(model->target->input_types, input->type))
        problem_add(found, SEVERITY_ERROR, "input_type", input->name, "%s takes no %s input", title,
                    listing_type_name(input->type));
    else if (input->type == TYPE_FLOAT32 && stated->has_range &&
             !target_has_one_range(stated->mean, stated->deviation, 3))
        problem_add(found, SEVERITY_ERROR, "metadata", input->name,
                    "%s takes one mean and one deviation for all channels", title);
    else if (input->type == TYPE_UINT8 && stated->has_range && mapping->count == 1 &&
             (!target_has_one_range(stated->mean, stated->deviation, 3) ||
              !target_takes_plain_bytes(mapping->scales[0], mapping->zero_points[0],
                                        stated->mean[0], stated->deviation[0])))
        problem_add(found, SEVERITY_ERROR, "wrong_answers", input->name,
                    "%s feeds a uint8 input the picture's bytes as they are, but this one's scale "
                    "and zero point stand for another range",
                    title);
    else
        return;
    advise_export(model, "", found);
}

static void check_range(const subject *model, const tflite_metadata *stated, problem_list *found)
{
    const listing_tensor *input = &model->list->tensors[model->inputs[0]];
    if (input->type != TYPE_FLOAT32 || stated->has_range)
        return;
    problem_add(found, SEVERITY_ERROR, "metadata", input->name,
                "%s needs NormalizationOptions in the metadata of a float32 input",
                model->target->title);
    advise_export(model, "", found);
}

static int64_t count_lines(bytes text)
{
    int64_t count = text.size > 0 && text.data[text.size - 1] != '\n';
    for (size_t i = 0; i < text.size; i++)
        count += text.data[i] == '\n';
    return count;
}

static void check_scores(const subject *model, const tflite_metadata *stated, problem_list *found)
{
    const char *title = model->target->title;
    const listing_tensor *output = &model->list->tensors[model->outputs[0]];
    const shape *form = &output->shape;
    if (is_class_index(model->list, output))
        return;
    int64_t labels = count_lines(stated->labels);
    if (form->rank != 2 && (form->rank != 4 || form->dims[1] > 1 || form->dims[2] > 1)) {
        problem_add(found, SEVERITY_ERROR, "output_shape", output->name,
                    "%s reads scores of the shape [1, classes] or [1, 1, 1, classes], not %s",
                    title, shape_format(form).text);
        advise_export(model, "", found);
    } else if (labels == 0) {
        problem_add(found, SEVERITY_WARNING, "metadata", output->name,
                    "the file holds no labels, so %s gives classes without names", title);
        if (model->is_export)
            problem_fix(found, "give --labels FILE");
        else
            advise_export(model, " --labels labels.txt", found);
    } else if (labels != form->dims[form->rank - 1]) {
        problem_add(found, SEVERITY_ERROR, "metadata", output->name,
                    "%s needs a label for each score, and there are %lld for the shape %s", title,
                    (long long)labels, shape_format(form).text);
        advise_export(model, "", found);
    }
}

static bool check_classifier(const subject *model, problem_list *found, cnn_error *error)
{
    region scratch = {0};
    bytes file = model->list->file.contents;
    const tflite_contents *contents = tflite_decode(file, &scratch, error);
    if (contents && contents->fault_count == 0 && model->input_count && model->output_count) {
        tflite_metadata stated = tflite_metadata_read(contents, file);
        check_picture_input(model, &stated, found);
        check_range(model, &stated, found);
        check_scores(model, &stated, found);
    }
    region_free(&scratch);
    return contents;
}

bool check_target(const subject *model, problem_list *found, cnn_error *error)
{
    const listing *list = model->list;
    const target_profile *runtime = model->target;
    check_outputs(model, found);
    /* These runtimes prepare every node, whether or not the outputs need it. */
    for (int i = 0; i < list->node_count; i++) {
        if (list->format == LISTING_TFLITE)
            check_operator(model, &list->nodes[i], found);
        else if (runtime->graph_ops)
            check_graph_op(model, &list->nodes[i], found);
    }
    return (!(runtime->demands & TARGET_RGB_CLASSIFIER) || check_classifier(model, found, error)) &&
           problems_complete(found, error);
}
