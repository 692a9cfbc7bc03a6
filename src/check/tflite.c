/* The rules for a .tflite file on LiteRT: operators, dimensions, input types and shapes. Bad
 * indices, buffers and quantisation are faults of the listing, and are reported for any target. */
#include "check/tflite.h"

#include "formats/tflite/tflite.h"
#include "runtime/infer.h"

static void check_custom(const tflite_code *code, const char *where, problem_list *found)
{
    static const char flex[] = "Flex";
    if (strncmp(code->name, flex, strlen(flex)) == 0) {
        problem_add(found, SEVERITY_ERROR, "flex_op", where,
                    "%s is a TensorFlow op, which LiteRT runs only with the Flex delegate",
                    code->name);
        problem_fix(found,
                    "replace %s in the model and convert it with TFLITE_BUILTINS only, or add "
                    "tensorflow-lite-select-tf-ops to the app",
                    code->name + strlen(flex));
    } else if (strcmp(code->name, "TFLite_Detection_PostProcess") == 0) {
        problem_add(found, SEVERITY_WARNING, "custom_op", where,
                    "%s is a custom op that LiteRT's usual builds have, and smaller ones lack",
                    code->name);
        problem_fix(found, "use the full runtime in the app, or register the op");
    } else {
        problem_add(found, SEVERITY_ERROR, "custom_op", where,
                    "%s is a custom op, so LiteRT fails with \"Encountered unresolved custom op\"",
                    code->name);
        problem_fix(found, "replace it with built-in ops and convert again, or register its "
                           "kernel in the app");
    }
}

static void check_version(const tflite_code *code, const char *where, int runtime,
                          problem_list *found)
{
    int first = tflite_first_release(code->name, code->version);
    if (first == 0) {
        problem_add(found, SEVERITY_ERROR, "op_version", where,
                    "no release up to LiteRT 2.4.1 has %s version %d, so loading fails with "
                    "\"Didn't find op for builtin opcode\"",
                    code->name, code->version);
        problem_fix(found, "use a runtime as new as the converter, or convert with an older one");
    } else if (runtime != ANY_RELEASE && runtime < first) {
        bool is_newer = first > LAST_KNOWN_RELEASE;
        release_text needed = release_format(is_newer ? LAST_KNOWN_RELEASE : first);
        const char *relation = is_newer ? "newer than" : "of at least";
        problem_add(found, SEVERITY_ERROR, "op_version", where,
                    "%s version %d needs a runtime %s %s, so %s fails with \"Didn't find op for "
                    "builtin opcode\"",
                    code->name, code->version, relation, needed.text, release_format(runtime).text);
        problem_fix(found, "give the app a runtime %s %s, or convert with TensorFlow %s", relation,
                    needed.text, release_format(runtime).text);
    }
}

/* LiteRT looks up every built-in code when it loads the file, used or not. Each is reported once,
 * at its first operator. */
static bool check_codes(const tflite_contents *contents, int runtime, problem_list *found,
                        region *scratch, cnn_error *error)
{
    const char **users =
        (const char **)region_new(scratch, (size_t)contents->code_count, sizeof *users, error);
    if (!users)
        return false;
    for (int i = 0; i < contents->subgraph_count; i++) {
        const tflite_subgraph *subgraph = &contents->subgraphs[i];
        for (int j = 0; j < subgraph->operator_count; j++) {
            const tflite_operator *item = &subgraph->operators[j];
            if (item->code.builtin >= 0 && !users[item->code_index])
                users[item->code_index] = tflite_operator_name(subgraph, item);
        }
    }
    for (int i = 0; i < contents->code_count; i++) {
        if (contents->codes[i].builtin != BUILTIN_CUSTOM)
            check_version(&contents->codes[i], users[i] ? users[i] : "", runtime, found);
        else if (users[i])
            check_custom(&contents->codes[i], users[i], found);
    }
    return true;
}

static void check_zero_dimensions(const tflite_tensor *item, problem_list *found)
{
    shape form = tflite_initial_shape(item);
    if (listing_elements(&form) != 0)
        return;
    problem_add(found, SEVERITY_ERROR, "zero_dimension", item->name,
                "the shape %s has a dimension of 0, so the tensor holds nothing",
                shape_format(&form).text);
    problem_fix(found, "give the model's input its real size and convert again");
}

/* An open batch is usual, and starts as the 1 that apps want. */
static void check_open_dimensions(const subject *model, const tflite_tensor *input,
                                  problem_list *found)
{
    shape form = tflite_open_shape(input), initial = tflite_initial_shape(input);
    for (int i = 1; i < form.rank; i++) {
        if (form.dims[i] != UNKNOWN)
            continue;
        problem_add(found, SEVERITY_WARNING, "dynamic_dimension", input->name,
                    "the input has the dynamic shape %s, and is %s until the app resizes it",
                    shape_format(&form).text, shape_format(&initial).text);
        problem_fix(found, "cnn export %s --input-shape N,H,W,C --out fixed.tflite", model->path);
        return;
    }
}

static void check_input_type(const tflite_tensor *input, problem_list *found)
{
    const quantisation *mapping = &input->quantisation;
    if (input->type == TFLITE_INT64) {
        problem_add(found, SEVERITY_WARNING, "input_type", input->name,
                    "the input is int64, and apps tend to pass 32-bit integers or floats");
        problem_fix(found, "pass 8 bytes a value (long in Java), or convert with an int32 input");
    } else if (input->type == TFLITE_UINT8 || input->type == TFLITE_INT8) {
        const char *type = tflite_type_of(input->type)->name;
        problem_add(found, SEVERITY_WARNING, "input_type", input->name,
                    "the input is %s, and an app that passes float32 sends 4 times too many bytes",
                    type);
        if (mapping->count > 0)
            problem_fix(found, "pass one %s a value: round(value / %g) + %d", type,
                        mapping->scales[0], (int)mapping->zero_points[0]);
        else
            problem_fix(found, "pass one %s a value", type);
    }
}

static void check_tensors(const subject *model, const tflite_subgraph *subgraph,
                          problem_list *found)
{
    /* An empty list of axes or sizes is in order. */
    for (int i = 0; i < subgraph->tensor_count; i++)
        if (subgraph->tensors[i].type != TFLITE_INT32 && subgraph->tensors[i].type != TFLITE_INT64)
            check_zero_dimensions(&subgraph->tensors[i], found);
    for (int i = 0; i < subgraph->inputs.count; i++) {
        const tflite_tensor *input = tflite_tensor_at(subgraph, subgraph->inputs, i);
        if (!input)
            continue;
        if (input->type == TFLITE_INT32 || input->type == TFLITE_INT64)
            check_zero_dimensions(input, found);
        check_open_dimensions(model, input, found);
        if (!model->target->input_types)
            check_input_type(input, found);
    }
}

/* Works out all shapes from those that the inputs start with, as allocating the tensors does. */
static bool allocate(bytes file, const tflite_subgraph *subgraph, region *scratch, cnn_error *error)
{
    graph *model = tflite_read(file, error);
    feed *feeds =
        model ? region_new(scratch, (size_t)model->input_count, sizeof *feeds, error) : NULL;
    for (int i = 0; feeds && i < model->input_count; i++)
        feeds[i] = (feed){model->inputs[i],
                          tflite_initial_shape(tflite_tensor_at(subgraph, subgraph->inputs, i))};
    bool ok = feeds && infer_tensors(
                           model, &(plan_request){.feeds = feeds, .feed_count = model->input_count},
                           scratch, error);
    graph_free(model);
    return ok;
}

/* A model that is merely beyond us may well run on LiteRT. */
static bool check_allocation(bytes file, const tflite_subgraph *subgraph, problem_list *found,
                             region *scratch, cnn_error *error)
{
    if (allocate(file, subgraph, scratch, error) || error->status == CNN_ERROR_UNSUPPORTED)
        return true;
    if (error->status == CNN_ERROR_MEMORY)
        return false;
    problem_add(found, SEVERITY_ERROR, "allocation", "", "the tensors cannot be allocated: %s",
                error->message);
    problem_fix(found, "convert the model again, with an input shape that fits its layers");
    return true;
}

static bool check_releases(const subject *model, const tflite_contents *contents,
                           problem_list *found, region *scratch, cnn_error *error)
{
    if (contents->fault_count == 0 && !model->target->operators)
        check_tflite_pitfalls(model, contents->subgraphs, found);
    return check_codes(contents, model->runtime, found, scratch, error);
}

bool check_tflite_releases(const subject *model, problem_list *found, cnn_error *error)
{
    region scratch = {0};
    const tflite_contents *contents = tflite_decode(model->list->file.contents, &scratch, error);
    bool ok = contents && check_releases(model, contents, found, &scratch, error);
    region_free(&scratch);
    return ok;
}

static bool check_contents(const subject *model, problem_list *found, region *scratch,
                           cnn_error *error)
{
    bytes file = model->list->file.contents;
    const tflite_contents *contents = tflite_decode(file, scratch, error);
    if (!contents || !check_releases(model, contents, found, scratch, error))
        return false;
    size_t errors = problems_count(found, SEVERITY_ERROR);
    check_tensors(model, contents->subgraphs, found);
    if (contents->fault_count > 0)
        return true;
    for (int i = 0; i < contents->subgraph_count; i++)
        check_tflite_kernels(&contents->subgraphs[i], found);
    return problems_count(found, SEVERITY_ERROR) > errors ||
           check_allocation(file, contents->subgraphs, found, scratch, error);
}

bool check_tflite(const subject *model, problem_list *found, cnn_error *error)
{
    region scratch = {0};
    bool ok = check_contents(model, found, &scratch, error);
    region_free(&scratch);
    return ok;
}
