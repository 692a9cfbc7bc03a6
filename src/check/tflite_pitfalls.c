/* Forms that a .tflite may take, and that some releases get wrong although no operator version
 * warns them. The source is those releases' behaviour: tests/python/test_runtimes.py repeats it. */
#include "base/text.h"
#include "check/tflite.h"

#include "base/size.h"
#include "check/summary.h"

typedef struct pitfall {
    bool (*applies)(const tflite_subgraph *subgraph, const tflite_operator *item);
    int mended; /* the first RELEASE without the fault */
    const char *kind, *what, *effect;
} pitfall;

static bool has_dense_channel_scales(const tflite_subgraph *subgraph, const tflite_operator *item)
{
    const tflite_tensor *weights = tflite_tensor_at(subgraph, item->inputs, 1);
    return item->code.builtin == BUILTIN_FULLY_CONNECTED && weights &&
           weights->quantisation.count > 1;
}

static bool has_empty_reshape_options(const tflite_subgraph *subgraph, const tflite_operator *item)
{
    (void)subgraph;
    return item->code.builtin == BUILTIN_RESHAPE && item->has_options && !item->options.dims.items;
}

static const pitfall pitfalls[] = {
    {has_dense_channel_scales, RELEASE(2, 10, 0), "wrong_answers",
     "FULLY_CONNECTED has a scale for each channel",
     "runs without an error and gives wrong answers"},
    {has_empty_reshape_options, RELEASE(2, 2, 0), "allocation",
     "RESHAPE has a table of options without the shape", "refuses the file"},
};

int tflite_oldest_right_release(const tflite_contents *contents)
{
    int oldest = 0;
    for (int i = 0; i < contents->code_count; i++) {
        const tflite_code *code = &contents->codes[i];
        int first = tflite_first_release(code->name, code->version);
        if (first == 0)
            return 0;
        oldest = MAX(oldest, first);
    }
    const tflite_subgraph *subgraph = contents->subgraphs;
    for (int i = 0; i < subgraph->operator_count; i++)
        for (size_t k = 0; k < COUNT_OF(pitfalls); k++)
            if (pitfalls[k].applies(subgraph, &subgraph->operators[i]))
                oldest = MAX(oldest, pitfalls[k].mended);
    return MAX(oldest, OLDEST_TESTED_RELEASE);
}

static void check_old_releases(const subject *model, const tflite_subgraph *subgraph,
                               const tflite_operator *item, problem_list *found)
{
    FOR_EACH (const pitfall, rule, pitfalls, COUNT_OF(pitfalls)) {
        if (model->runtime == ANY_RELEASE || model->runtime >= rule->mended ||
            !rule->applies(subgraph, item))
            continue;
        problem_add(found, SEVERITY_ERROR, rule->kind, tflite_operator_name(subgraph, item),
                    "%s, so a runtime before %s %s", rule->what, release_format(rule->mended).text,
                    rule->effect);
        advise_export(model, "", found);
    }
}

/* Whether input `which` is the DEQUANTIZE of a float16 constant. */
static bool is_from_half(const listing *list, const listing_node *item, int which)
{
    int index = which < item->input_count ? item->inputs[which].tensor : NO_TENSOR;
    if (index == NO_TENSOR || list->tensors[index].producer == NO_NODE)
        return false;
    const listing_node *source = &list->nodes[list->tensors[index].producer];
    int stored = source->input_count > 0 ? source->inputs[0].tensor : NO_TENSOR;
    return strcmp(source->op, "DEQUANTIZE") == 0 && stored != NO_TENSOR &&
           list->tensors[stored].value && list->tensors[stored].type == TYPE_FLOAT16;
}

/* Right in 2.14 and in LiteRT 2.4; the releases between those and 2.19 count as wrong. */
static void check_half_filter(const subject *model, const listing_node *item, problem_list *found)
{
    const listing *list = model->list;
    bool is_spared = model->runtime != ANY_RELEASE &&
                     (model->runtime < RELEASE(2, 15, 0) || model->runtime >= NEWEST_RELEASE);
    if (is_spared || !word_among(item->op, "CONV_2D DEPTHWISE_CONV_2D") ||
        !is_from_half(list, item, 1) || item->input_count < 3 ||
        item->inputs[2].tensor == NO_TENSOR || !list->tensors[item->inputs[2].tensor].value)
        return;
    problem_add(
        found, SEVERITY_ERROR, "wrong_answers", item->name,
        "%s has a float16 filter and a float32 bias, for which the default XNNPACK delegate "
        "of TensorFlow 2.19 gives NaN",
        item->op);
    advise_export(model, " --weights f16", found);
}

static void check_gpu_version(const subject *model, const listing_node *item, problem_list *found)
{
    const int newest_on_gpu = 3;
    if (strcmp(item->op, "DEQUANTIZE") != 0 || item->version <= newest_on_gpu)
        return;
    problem_add(found, SEVERITY_WARNING, "gpu_delegate", item->name,
                "the GPU delegate takes DEQUANTIZE up to version %d, and this is version %d",
                newest_on_gpu, item->version);
    advise_export(model, " --weights int8", found);
}

void check_tflite_pitfalls(const subject *model, const tflite_subgraph *subgraph,
                           problem_list *found)
{
    for (int i = 0; i < subgraph->operator_count; i++)
        check_old_releases(model, subgraph, &subgraph->operators[i], found);
    for (int i = 0; i < model->list->node_count; i++) {
        check_half_filter(model, &model->list->nodes[i], found);
        check_gpu_version(model, &model->list->nodes[i], found);
    }
}
