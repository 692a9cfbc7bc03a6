/* Compares two models: what their listings say, and their labels and scores on the same made-up
 * picture. */
#include "check/compare.h"

#include "base/checksum.h"
#include "base/size.h"
#include "base/units.h"
#include "check/model_file.h"
#include "check/summary.h"
#include "check/trial.h"
#include "formats/model_io.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

typedef struct side {
    model_file file;
    summary totals;
} side;

/* The text is copied. */
static bool add_aspect(comparison *result, aspect entry, cnn_error *error)
{
    const char **texts[] = {&entry.which, &entry.values[0], &entry.values[1]};
    for (size_t i = 0; i < COUNT_OF(texts); i++) {
        *texts[i] = region_text(&result->memory, *texts[i], strlen(*texts[i]), error);
        if (!*texts[i])
            return false;
    }
    if (!memory_reserve(&result->aspects, &result->room, result->count + 1, sizeof entry, error))
        return false;
    result->aspects[result->count++] = entry;
    return true;
}

static bool add_texts(comparison *result, const char *what, const char *which, const char *a,
                      const char *b, cnn_error *error)
{
    return add_aspect(result, (aspect){what, which, {a, b}, strcmp(a, b) != 0}, error);
}

static bool add_counts(comparison *result, const char *what, const char *which, uint64_t a,
                       uint64_t b, cnn_error *error)
{
    return add_texts(result, what, which, format_count(a).text, format_count(b).text, error);
}

static bool compare_end(comparison *result, bool is_input, int position, const listing_tensor *a,
                        const listing_tensor *b, cnn_error *error)
{
    enum {
        NAME,
        TYPE,
        FORM,
        STEPS,
        PART_COUNT
    };
    static const char *const titles[2][PART_COUNT] = {
        {"output_name", "output_dtype", "output_shape", "output_quantisation"},
        {"input_name", "input_dtype", "input_shape", "input_quantisation"}};
    buffer parts[2][PART_COUNT] = {0};
    for (int i = 0; i < 2; i++) {
        const listing_tensor *item = i ? b : a;
        if (!item)
            continue;
        buffer_printf(&parts[i][NAME], "%s", item->name);
        buffer_printf(&parts[i][TYPE], "%s", listing_type_name(item->type));
        buffer_printf(&parts[i][FORM], "%s", shape_format(&item->shape).text);
        describe_quantisation(&parts[i][STEPS], &item->quantisation);
    }
    bool ok = true;
    for (int part = 0; part < PART_COUNT; part++) {
        const char *left = buffer_text(&parts[0][part]), *right = buffer_text(&parts[1][part]);
        ok = ok && buffer_check(&parts[0][part], error) && buffer_check(&parts[1][part], error);
        if (ok && (*left || *right))
            ok = add_texts(result, titles[is_input][part], format_count((uint64_t)position).text,
                           *left ? left : "-", *right ? right : "-", error);
        buffer_free(&parts[0][part]);
        buffer_free(&parts[1][part]);
    }
    return ok;
}

static const listing_tensor *end_of(const listing *list, bool is_input, int position)
{
    if (position >= (is_input ? list->input_count : list->output_count))
        return NULL;
    return &list->tensors[(is_input ? list->inputs : list->outputs)[position].tensor];
}

static bool compare_io(comparison *result, const side *sides, bool is_input, cnn_error *error)
{
    for (int position = 0;; position++) {
        const listing_tensor *a = end_of(sides[0].file.list, is_input, position);
        const listing_tensor *b = end_of(sides[1].file.list, is_input, position);
        if (!a && !b)
            return true;
        if (!compare_end(result, is_input, position, a, b, error))
            return false;
    }
}

static int compare_op_names(const void *left, const void *right)
{
    return strcmp(((const op_count *)left)->op, ((const op_count *)right)->op);
}

static bool compare_ops(comparison *result, const summary *a, const summary *b, cnn_error *error)
{
    qsort(a->ops, (size_t)a->op_kinds, sizeof *a->ops, compare_op_names);
    qsort(b->ops, (size_t)b->op_kinds, sizeof *b->ops, compare_op_names);
    for (int i = 0, j = 0; i < a->op_kinds || j < b->op_kinds;) {
        int order = i == a->op_kinds   ? 1
                    : j == b->op_kinds ? -1
                                       : compare_op_names(&a->ops[i], &b->ops[j]);
        const char *op = order <= 0 ? a->ops[i].op : b->ops[j].op;
        int left = order <= 0 ? a->ops[i++].count : 0, right = order >= 0 ? b->ops[j++].count : 0;
        if (!add_counts(result, "op", op, (uint64_t)left, (uint64_t)right, error))
            return false;
    }
    return true;
}

static uint32_t checksum_text(uint32_t checksum, const char *text)
{
    return crc32c(checksum, text, strlen(text) + 1);
}

/* These two are sums, so that the order of a file's nodes and attributes does not count. */
static uint32_t weights_checksum(const listing *list)
{
    uint32_t sum = 0;
    FOR_EACH (const listing_tensor, item, list->tensors, list->tensor_count) {
        size_t steps = (size_t)item->quantisation.count;
        uint32_t own = checksum_text(0, item->name);
        own = crc32c(own, item->quantisation.scales, steps * sizeof(float));
        own = crc32c(own, item->quantisation.zero_points, steps * sizeof(int32_t));
        if (item->value)
            own = crc32c(own, item->value->data.data, item->value->data.size);
        sum += item->value || steps ? own : 0;
    }
    return sum;
}

static uint32_t wiring_checksum(const listing *list)
{
    uint32_t sum = 0;
    FOR_EACH (const listing_node, item, list->nodes, list->node_count) {
        uint32_t own = checksum_text(checksum_text(0, item->name), item->op);
        for (int i = 0; i < item->input_count; i++)
            own = checksum_text(own, item->inputs[i].name);
        sum += own;
        for (int i = 0; i < item->attribute_count; i++) {
            const listing_attribute *given = &item->attributes[i];
            if (given->kind != ATTRIBUTE_TENSOR && given->name[0] != '_')
                sum += crc32c(checksum_text(own, given->name), given->raw.data, given->raw.size);
        }
    }
    return sum;
}

static bool add_checksums(comparison *result, const char *what, const side *sides,
                          uint32_t (*checksum)(const listing *), cnn_error *error)
{
    short_text texts[2];
    for (int i = 0; i < 2; i++)
        snprintf(texts[i].text, sizeof texts[i].text, "checksum %08" PRIx32,
                 checksum(sides[i].file.list));
    return add_texts(result, what, "", texts[0].text, texts[1].text, error);
}

static short_text format_flops(double flops)
{
    return flops < 0x1p63 ? format_count((uint64_t)flops) : (short_text){"-"};
}

static bool compare_listings(comparison *result, const side *sides, cnn_error *error)
{
    const listing *a = sides[0].file.list, *b = sides[1].file.list;
    const summary *left = &sides[0].totals, *right = &sides[1].totals;
    /* A file's size also depends on notes and padding, so alone it makes no difference. */
    short_text sizes[2] = {format_bytes(a->file_size), format_bytes(b->file_size)};
    aspect size = {
        "size", "", {a->file_size ? sizes[0].text : "-", b->file_size ? sizes[1].text : "-"}};
    return add_texts(result, "format", "", format_of(sides[0].file.format)->name,
                     format_of(sides[1].file.format)->name, error) &&
           add_aspect(result, size, error) && compare_io(result, sides, true, error) &&
           compare_io(result, sides, false, error) &&
           add_counts(result, "parameters", "", left->parameters, right->parameters, error) &&
           add_texts(result, "flops", "", format_flops(left->flops).text,
                     format_flops(right->flops).text, error) &&
           add_counts(result, "nodes", "", (uint64_t)a->node_count, (uint64_t)b->node_count,
                      error) &&
           compare_ops(result, left, right, error) &&
           (a->format != b->format ||
            (add_checksums(result, "wiring", sides, wiring_checksum, error) &&
             add_checksums(result, "weights", sides, weights_checksum, error)));
}

static bool compare_labels(comparison *result, const graph *a, const graph *b, cnn_error *error)
{
    for (int i = 0; i < MIN(a->label_count, b->label_count); i++) {
        if (strcmp(a->labels[i], b->labels[i]) != 0) {
            short_text position = format_count((uint64_t)i);
            aspect first = {"label", position.text, {a->labels[i], b->labels[i]}, true};
            return add_aspect(result, first, error);
        }
    }
    return true;
}

/* Gives both the same real numbers. A quantised input sets them, since it cannot take just any. */
static bool share_input(const trial *runs)
{
    if (runs[0].model->input_count == 0 || runs[1].model->input_count == 0)
        return false;
    int from =
        trial_input(&runs[1], 0)->quantisation.count > trial_input(&runs[0], 0)->quantisation.count;
    const tensor *source = trial_input(&runs[from], 0), *copy = trial_input(&runs[!from], 0);
    size_t count = shape_elements(&source->shape);
    if (count != shape_elements(&copy->shape))
        return false;
    const void *source_data = context_feed(runs[from].state, 0);
    void *copy_data = context_feed(runs[!from].state, 0);
    for (size_t i = 0; i < count; i++)
        tensor_set_real(copy, copy_data, i, tensor_get_real(source, source_data, i));
    return true;
}

static bool compare_scores(const compare_request *request, comparison *result, const trial *runs,
                           cnn_error *error)
{
    int outputs[2] = {scores_output(runs[0].model), scores_output(runs[1].model)};
    size_t count = shape_elements(&trial_output(&runs[0], outputs[0])->shape);
    if (count != shape_elements(&trial_output(&runs[1], outputs[1])->shape))
        result->not_run = "their outputs differ in size";
    if (!share_input(runs))
        result->not_run = "their inputs differ in size";
    if (result->not_run || count == 0)
        return true;

    context_run(runs[0].state);
    context_run(runs[1].state);
    double largest = 0, magnitude = 1;
    size_t worst = 0;
    for (size_t i = 0; i < count; i++) {
        double a = trial_result(&runs[0], outputs[0], i), b = trial_result(&runs[1], outputs[1], i);
        double gap = a == b || (isnan(a) && isnan(b)) ? 0 : fmin(fabs(a - b), INFINITY);
        magnitude = isfinite(a) ? fmax(magnitude, fabs(a)) : magnitude;
        worst = gap > largest ? i : worst;
        largest = fmax(largest, gap);
    }
    result->largest_difference = largest;
    short_text values[2], position = format_count(worst);
    for (int i = 0; i < 2; i++)
        snprintf(values[i].text, sizeof values[i].text, "%.7g",
                 (double)trial_result(&runs[i], outputs[i], worst));
    aspect entry = {"result",
                    position.text,
                    {values[0].text, values[1].text},
                    largest > request->tolerance * magnitude};
    return add_aspect(result, entry, error);
}

/* Where only one model states its input's shape, the other is tried with that too. */
static void follow_stated_shape(const compare_request *request, trial *runs, bool *ready)
{
    for (int i = 0; i < 2; i++) {
        const trial *other = &runs[!i];
        if (!runs[i].guessed || !ready[!i] || other->guessed || other->model->input_count == 0)
            continue;
        trial again;
        cnn_error ignored;
        load_options options = {.input_shape = &trial_input(other, 0)->shape};
        if (trial_prepare(&again, request->paths[i], &options, request->compute, &ignored)) {
            trial_free(&runs[i]);
            runs[i] = again;
            ready[i] = true;
            return;
        }
        trial_free(&again);
    }
}

static bool compare_results(const compare_request *request, comparison *result, cnn_error *error)
{
    trial runs[2];
    bool ready[2];
    cnn_error causes[2];
    load_options options = {.input_shape = request->input_shape};
    for (int i = 0; i < 2; i++)
        ready[i] =
            trial_prepare(&runs[i], request->paths[i], &options, request->compute, &causes[i]);
    follow_stated_shape(request, runs, ready);

    bool ok;
    if (ready[0] && ready[1]) {
        ok = compare_labels(result, runs[0].model, runs[1].model, error) &&
             compare_scores(request, result, runs, error);
    } else {
        result->not_run = region_format(&result->memory, error, "%s", causes[ready[0]].message);
        ok = result->not_run;
    }
    trial_free(&runs[0]);
    trial_free(&runs[1]);
    return ok;
}

bool compare_models(const compare_request *request, comparison *result, cnn_error *error)
{
    side sides[2] = {0};
    bool ok = true;
    result->largest_difference = NAN;
    for (int i = 0; ok && i < 2; i++)
        ok = model_file_open(&sides[i].file, request->paths[i], error) &&
             model_file_summarise(&sides[i].file, &sides[i].totals, &result->memory, error);
    ok = ok && compare_listings(result, sides, error);
    for (int i = 0; i < 2; i++)
        model_file_close(&sides[i].file);
    return ok && compare_results(request, result, error);
}

void comparison_free(comparison *result)
{
    free(result->aspects);
    region_free(&result->memory);
    *result = (comparison){0};
}
