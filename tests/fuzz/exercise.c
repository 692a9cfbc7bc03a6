/* Plans, runs, checks and exports a model. */
#include "tests/fuzz/exercise.h"

#include "check/diagnose.h"
#include "check/model_file.h"
#include "formats/export.h"
#include "formats/model_io.h"
#include "formats/tensorflow/tensorflow.h"
#include "formats/tflite/tflite.h"
#include "passes/passes.h"
#include "runtime/plan.h"

/* A larger model is sound, and would only use up the fuzzer's time. */
enum {
    MOST_FLOPS = 1 << 22,
    MOST_CONTEXT_BYTES = 1 << 21,
};

static bool is_quick(const plan *program, const context *state)
{
    double flops = 0;
    for (int i = 0; i < plan_step_count(program); i++)
        flops += context_step_report(state, i).flops;
    return flops <= MOST_FLOPS;
}

static bool run_plan(workshop *shop, const graph *model, const plan *program)
{
    if (plan_context_bytes(program) > MOST_CONTEXT_BYTES)
        return false;
    context *state = context_new(program, NULL, &shop->error);
    bool runs = state && is_quick(program, state);
    for (int which = 0; runs && which < model->input_count; which++) {
        const tensor *input = plan_tensor(program, model->inputs[which]);
        void *values = context_feed(state, which);
        for (size_t i = 0, count = shape_elements(&input->shape); i < count; i++)
            element_set_real(input->type, values, i, (double)(i % 7) - 2);
    }
    if (runs)
        context_run(state);
    context_free(state);
    return runs;
}

bool exercise_graph(workshop *shop, graph *model)
{
    cnn_error *error = &shop->error;
    if (!pass_optimise(model, error))
        return false;
    feed *feeds = region_new(&shop->memory, (size_t)model->input_count, sizeof *feeds, error);
    if (!feeds)
        return false;
    for (int i = 0; i < model->input_count; i++) {
        bool guessed;
        feeds[i].tensor = model->inputs[i];
        if (!likely_input_shape(model, i, &feeds[i].shape, &guessed, error))
            return false;
    }
    plan_request request = {feeds, model->outputs, model->input_count, model->output_count};
    if (!compute_select(&request.compute, NULL, NULL, 1, error))
        return false;
    plan *program = plan_new(model, &request, error);
    bool ran = program && run_plan(shop, model, program);
    plan_free(program);
    return ran;
}

static void describe(workshop *shop, const char *path)
{
    model_file file;
    summary totals;
    if (model_file_open(&file, path, &shop->error))
        model_file_summarise(&file, &totals, &shop->memory, &shop->error);
    model_file_close(&file);
}

static void check(workshop *shop, const char *path, target_kind target)
{
    check_request request = {path, target};
    diagnosis result = {0};
    if (compute_select(&request.compute, "reference", NULL, 1, &shop->error))
        diagnose(&request, &result, &shop->error);
    diagnosis_free(&result);
}

static void export(workshop *shop, const graph *source, model_format format, dtype weights)
{
    graph *model = export_prepare(source, &(export_options){format, weights}, &shop->error);
    buffer file = {0};
    if (model)
        (format == FORMAT_TFLITE ? tflite_write : tensorflow_encode)(model, &file, &shop->error);
    buffer_free(&file);
    graph_free(model);
}

static void use(workshop *shop, const char *path, const graph *model, bytes input)
{
    static const dtype weights[] = {DTYPE_F32, DTYPE_F16, DTYPE_I8};
    uint64_t choice = hash_bytes(0, input.data, input.size);
    bool for_tflite = choice & 1;
    if (choice & 2)
        check(shop, path, for_tflite ? TARGET_TFLITE : TARGET_TF_MOBILE);
    else
        export(shop, model, for_tflite ? FORMAT_TFLITE : FORMAT_GRAPH_DEF,
               weights[(choice >> 2) % 3]);
}

bool exercise_file(workshop *shop, const char *path, bytes input)
{
    if (!path)
        return false;
    describe(shop, path);
    shop->error = (cnn_error){0};
    graph *model = model_load(path, NULL, NULL, &shop->error);
    bool loaded = model != NULL;
    if (loaded && exercise_graph(shop, model))
        use(shop, path, model, input);
    graph_free(model);
    return loaded;
}
