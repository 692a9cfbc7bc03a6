/* Walks a listing in running order, and traces the shapes of the graph that grows from it. */
#include "formats/listing/translate.h"

#include "base/size.h"
#include "base/text.h"
#include "formats/listing/walk.h"
#include "passes/passes.h"
#include "passes/trials.h"
#include "runtime/infer.h"

#include <stdlib.h>

enum {
    TRIALS = 2
};

typedef struct walker {
    translator shown; /* first, so that a translator leads back here */
    graph_builder build;
    const translation *format;
    int *values; /* for each tensor of the listing, the graph's or NO_TENSOR */
    /* The graph's tensors at each trial size, as far as they have been traced. The second trial
     * ends if the model takes only the first one's sizes. */
    tensor *trials[TRIALS];
    size_t rooms[TRIALS];
    int trial_count, traced_tensors, traced_nodes;
    bool has_open_sides;
    region scratch;
} walker;

static tensor at_trial_size(tensor item, int trial)
{
    for (int axis = 0; axis < item.shape.rank; axis++)
        if (item.shape.dims[axis] == UNKNOWN)
            item.shape.dims[axis] = axis == 0 ? 1 + 2 * trial : trial ? SECOND_SIDE : FIRST_SIDE;
    return item;
}

/* Catches up with what the builder has added. */
static bool trace(walker *work)
{
    graph *model = work->build.model;
    cnn_error *error = work->build.error, second_failure;
    bool ok = !work->build.failed;
    for (int t = 0; ok && t < work->trial_count; t++) {
        ok = memory_reserve(&work->trials[t], &work->rooms[t], (size_t)model->tensor_count,
                            sizeof(tensor), error);
        for (int i = work->traced_tensors; ok && i < model->tensor_count; i++)
            work->trials[t][i] = at_trial_size(model->tensors[i], t);
    }
    if (ok)
        work->traced_tensors = model->tensor_count;
    for (; ok && work->traced_nodes < model->node_count; work->traced_nodes++) {
        const node *item = &model->nodes[work->traced_nodes];
        ok = infer_step(item, work->trials[0], &work->scratch, error);
        if (!ok && work->has_open_sides)
            error_append(error, "; the input's size is open, so give --input-shape");
        if (ok && work->trial_count > 1 &&
            !infer_step(item, work->trials[1], &work->scratch, &second_failure)) {
            work->trial_count = 1;
            ok = second_failure.status != CNN_ERROR_MEMORY || FAIL_MEMORY(error);
        }
    }
    work->build.failed = !ok;
    return ok;
}

tensor translate_facts(translator *from, int index)
{
    walker *work = (walker *)from;
    if (index == NO_TENSOR || !trace(work))
        return (tensor){""};
    tensor facts = work->trials[0][index];
    const tensor *other = &work->trials[work->trial_count - 1][index];
    if (from->build->model->tensors[index].data)
        return facts;
    if (work->has_open_sides || !other->data || !shape_equal(&facts.shape, &other->shape) ||
        (facts.data && memcmp(facts.data, other->data, tensor_bytes(&facts)) != 0))
        facts.data = NULL;
    for (int axis = 0; axis < facts.shape.rank; axis++)
        if (facts.shape.dims[axis] != other->shape.dims[axis])
            facts.shape.dims[axis] = UNKNOWN;
    return facts;
}

void translate_quantise_input(translator *from, int index, quantisation mapping)
{
    walker *work = (walker *)from;
    from->build->model->tensors[index].quantisation = mapping;
    for (int t = 0; t < work->trial_count && index < work->traced_tensors; t++)
        work->trials[t][index].quantisation = mapping;
}

static int add_constant(walker *work, const listing_tensor *listed)
{
    const listing_value *value = listed->value;
    dtype type = DTYPE_F32;
    bool widens = value->type == TYPE_FLOAT16 || value->type == TYPE_BFLOAT16;
    if ((!widens && !listing_type_to_dtype(value->type, &type)) || value->shape.rank == UNKNOWN)
        return TRANSLATE_REFUSE(&work->shown, "'%s' is a tensor of %s that cnn cannot hold",
                                listed->name, listing_type_name(value->type));
    const char *scope = work->build.scope;
    work->build.scope = listed->name;
    int index =
        build_constant(&work->build, "", type, value->shape, widens ? NULL : value->data.data);
    work->build.scope = scope;
    size_t count = widens && index != NO_TENSOR ? shape_elements(&value->shape) : 0;
    for (size_t i = 0; i < count; i++)
        ((float *)build_data(&work->build, index))[i] = (float)listing_value_real(value, i);
    work->build.allowance += FOLD_ALLOWANCE_PER_BYTE * (double)value->data.size;
    return index;
}

int translate_tensor(translator *from, int listed)
{
    walker *work = (walker *)from;
    const listing_tensor *item = &from->list->tensors[listed];
    if (work->values[listed] == NO_TENSOR && item->value)
        work->values[listed] = add_constant(work, item);
    if (work->values[listed] == NO_TENSOR)
        return TRANSLATE_INVALID(from, "nothing computes '%s'", item->name);
    return from->build->failed ? NO_TENSOR : work->values[listed];
}

bool translate_has_input(const translator *from, int which)
{
    return which < from->node->input_count && *from->node->inputs[which].name;
}

int translate_input(translator *from, int which)
{
    if (!translate_has_input(from, which) || from->node->inputs[which].tensor == NO_TENSOR)
        return TRANSLATE_INVALID(from, "input %d is missing", which);
    return translate_tensor(from, from->node->inputs[which].tensor);
}

int translate_numbers(translator *from, int index, double *values, int most)
{
    tensor facts = translate_facts(from, index);
    if (!facts.data)
        return TRANSLATE_REFUSE(from, "'%s' is computed, and must be a constant", facts.name);
    size_t count = shape_elements(&facts.shape);
    if (count > (size_t)most)
        return TRANSLATE_REFUSE(from, "'%s' has %zu values, and may have %d", facts.name, count,
                                most);
    for (size_t i = 0; i < count; i++)
        values[i] = element_real(facts.type, facts.data, i);
    return (int)count;
}

double translate_number(translator *from, int which, double fallback)
{
    if (translate_has_input(from, which))
        translate_numbers(from, translate_input(from, which), &fallback, 1);
    return fallback;
}

int translate_axis(translator *from, int64_t axis, int rank)
{
    if (axis >= -rank && axis < rank)
        return (int)(axis < 0 ? axis + rank : axis);
    TRANSLATE_INVALID(from, "a tensor of %d axes has no axis %lld", rank, (long long)axis);
    return 0;
}

int translate_move_axis(translator *from, int x, int rank, int axis, int place)
{
    int32_t order[MAX_RANK] = {0};
    for (int i = 0, next = 0; i < rank; i++) {
        next += i != place && next == axis;
        order[i] = i == place ? axis : next++;
    }
    return axis == place ? x : build_transpose(from->build, x, order, rank);
}

int translate_slice(translator *from, int x, int axis, int64_t begin, int64_t end, int64_t step)
{
    int rank = translate_facts(from, x).shape.rank, inputs[4] = {x};
    const int64_t given[] = {begin, end, step};
    for (int k = 0; k < 3; k++) {
        int32_t list[MAX_RANK] = {1, 1, 1, 1, 1, 1, 1, 1};
        list[axis] = (int32_t)MIN(MAX(given[k], -INT32_MAX), INT32_MAX);
        inputs[k + 1] = build_integers(from->build, list, rank);
    }
    int32_t whole = ((1 << rank) - 1) & ~(1 << axis);
    return build_node(from->build, OP_STRIDED_SLICE, inputs, 4,
                      &(attributes){.begin_mask = whole, .end_mask = whole});
}

int translate_reshape(translator *from, int x, shape form)
{
    for (int axis = 0; axis < form.rank; axis++)
        if (form.dims[axis] < UNKNOWN || form.dims[axis] > MAX_ELEMENTS)
            return TRANSLATE_INVALID(from, "it cannot give the shape %s", shape_format(&form).text);
    if (shape_open_count(&form) > 1)
        return TRANSLATE_REFUSE(from, "several sizes are open; give --input-shape");
    return build_reshape(from->build, x, &form);
}

int64_t translate_product(const shape *form, int begin, int end)
{
    for (int axis = begin; axis < end; axis++)
        if (form->dims[axis] == UNKNOWN)
            return UNKNOWN;
    return (int64_t)shape_product(form, begin, end);
}

static bool add_input(walker *work, int listed, const shape *given)
{
    const listing_tensor *item = &work->shown.list->tensors[listed];
    graph_builder *build = &work->build;
    shape form = item->shape.rank == UNKNOWN && given ? *given : item->shape;
    dtype type;
    if (!listing_type_to_dtype(item->type, &type))
        return FAIL(build->error, CNN_ERROR_UNSUPPORTED, "the input '%s' has the type %s",
                    item->name, listing_type_name(item->type));
    if (form.rank == UNKNOWN)
        return FAIL(build->error, CNN_ERROR_ARGUMENT,
                    "the model does not give the shape of input '%s'; set it with --input-shape",
                    item->name);
    for (int axis = 1; axis < form.rank; axis++) {
        if (form.dims[axis] == UNKNOWN && given && given->rank == form.rank)
            form.dims[axis] = given->dims[axis];
        work->has_open_sides |= form.dims[axis] == UNKNOWN;
    }
    shape largest = at_trial_size((tensor){.shape = form}, 1).shape;
    if (!shape_check(&largest, build->error))
        return FAIL_IN(build->error, "the input '%s'", item->name);
    int index = graph_add_input(build->model, item->name, type, form, build->error);
    build->scope = item->name;
    work->values[listed] = type == DTYPE_F16 ? build_cast(build, index, DTYPE_F32) : index;
    return work->values[listed] != NO_TENSOR;
}

static const translation_rule *find_rule(const translation *format, const char *op)
{
    for (const translation_rule *const *table = format->tables; *table; table++)
        for (const translation_rule *rule = *table; rule->ops; rule++)
            if (word_among(op, rule->ops))
                return rule;
    return NULL;
}

/* The result takes the listing's name, unless it is an older tensor that has its own. */
static bool convert_output(walker *work, const translation_rule *rule, int listed)
{
    graph_builder *build = &work->build;
    int first_new = build->model->tensor_count;
    const char *name = build->scope = work->shown.list->tensors[listed].name;
    int result = work->format->around ? work->format->around(&work->shown, rule)
                                      : rule->convert(&work->shown, rule->kind);
    if (result != NO_TENSOR && (result < first_new || build->model->tensors[result].data))
        result = build_unary(build, OP_IDENTITY, result);
    if (!trace(work) || !graph_rename(build->model, result, name, build->error))
        return false;
    work->values[listed] = result;
    return true;
}

static bool convert_node(walker *work, const listing_node *item, const bool *is_read)
{
    cnn_error *error = work->build.error;
    const translation_rule *rule = item->custom ? NULL : find_rule(work->format, item->op);
    bool ok = true;
    work->shown.node = item;
    for (int port = 0; ok && port < item->output_count; port++) {
        int listed = item->outputs[port];
        if (listed == NO_TENSOR || (is_read && !is_read[listed]) ||
            work->values[listed] != NO_TENSOR || work->shown.list->tensors[listed].value)
            continue;
        work->shown.port = port;
        if (!rule) {
            error_set(error, CNN_ERROR_UNSUPPORTED, "cnn does not read ");
            work->format->explain(item, error);
        }
        ok = rule && convert_output(work, rule, listed);
    }
    return ok || FAIL_IN(error, "node '%s' (%s)", item->name, item->op);
}

/* Returns the nodes in running order. */
static const int *start(walker *work, const listing *list, const translation *format,
                        cnn_error *error)
{
    *work = (walker){{&work->build, list, .user = format->user},
                     {graph_new(error), error, .fold = infer_value, .allowance = FOLD_ALLOWANCE},
                     format,
                     .trial_count = TRIALS};
    work->values = region_new(&work->scratch, (size_t)list->tensor_count, sizeof(int), error);
    for (int i = 0; work->values && i < list->tensor_count; i++)
        work->values[i] = NO_TENSOR;
    int cyclic = NO_NODE;
    const int *order = work->build.model && work->values
                           ? listing_order(list, &work->scratch, &cyclic, error)
                           : NULL;
    if (order && cyclic != NO_NODE)
        error_set(error, CNN_ERROR_INVALID, "the graph has a cycle through '%s'",
                  list->nodes[cyclic].name);
    return cyclic == NO_NODE ? order : NULL;
}

static void finish(walker *work)
{
    for (int t = 0; t < TRIALS; t++)
        free(work->trials[t]);
    region_free(&work->scratch);
    graph_free(work->build.model);
}

bool translate_shapes(listing *list, const translation *format, cnn_error *error)
{
    walker work;
    cnn_error failure = {CNN_OK};
    const int *order = start(&work, list, format, &failure);
    for (int i = 0; order && i < list->input_count; i++)
        add_input(&work, list->inputs[i].tensor, NULL);
    for (int i = 0; order && i < list->node_count && failure.status != CNN_ERROR_MEMORY; i++) {
        const listing_node *item = &list->nodes[order[i]];
        if (!convert_node(&work, item, NULL))
            work.build.model->node_count = work.traced_nodes =
                MIN(work.traced_nodes, work.build.model->node_count);
        work.build.failed = false;
        for (int port = 0; port < item->output_count; port++) {
            int listed = item->outputs[port];
            if (listed == NO_TENSOR || work.values[listed] == NO_TENSOR)
                continue;
            tensor facts = translate_facts(&work.shown, work.values[listed]);
            list->tensors[listed].shape = facts.shape;
            if (list->tensors[listed].type == TYPE_UNKNOWN)
                list->tensors[listed].type = listing_type_from_dtype(facts.type);
        }
    }
    finish(&work);
    return failure.status != CNN_ERROR_MEMORY || FAIL_MEMORY(error);
}

static int *find_all(listing *list, const char *const *names, int count, region *memory,
                     cnn_error *error)
{
    int *found = region_new(memory, (size_t)count, sizeof *found, error);
    for (int i = 0; found && i < count; i++)
        if ((found[i] = listing_require(list, names[i], error)) == NO_TENSOR)
            return NULL;
    return found;
}

static bool mark_output(walker *work, int listed)
{
    graph_builder *build = &work->build;
    const listing_tensor *item = &work->shown.list->tensors[listed];
    build->scope = item->name;
    int index = translate_tensor(&work->shown, listed);
    if (item->type == TYPE_FLOAT16)
        index = build_cast(build, index, DTYPE_F16);
    return index != NO_TENSOR && graph_rename(build->model, index, item->name, build->error) &&
           graph_mark_output(build->model, index, build->error);
}

static bool convert_needed(walker *work, const int *order, const int *fed, const int *outputs,
                           int output_count, const load_options *options)
{
    const listing *list = work->shown.list;
    cnn_error *error = work->build.error;
    const bool *needed = listing_needed(list, outputs, output_count, fed, options->input_count,
                                        &work->scratch, error);
    bool *is_read = region_new(&work->scratch, (size_t)list->tensor_count, sizeof(bool), error);
    if (!needed || !is_read)
        return false;
    for (int i = 0; i < list->node_count; i++)
        for (int k = 0; needed[i] && k < list->nodes[i].input_count; k++)
            if (list->nodes[i].inputs[k].tensor != NO_TENSOR)
                is_read[list->nodes[i].inputs[k].tensor] = true;
    for (int i = 0; i < output_count; i++)
        is_read[outputs[i]] = true;
    bool ok = true;
    for (int i = 0; ok && i < options->input_count + list->input_count; i++) {
        int listed =
            i < options->input_count ? fed[i] : list->inputs[i - options->input_count].tensor;
        if (work->values[listed] == NO_TENSOR && (is_read[listed] || i < options->input_count))
            ok = add_input(work, listed,
                           work->build.model->input_count ? NULL : options->input_shape);
    }
    for (int i = 0; ok && i < list->node_count; i++)
        ok = !needed[order[i]] || convert_node(work, &list->nodes[order[i]], is_read);
    for (int i = 0; ok && i < output_count; i++)
        ok = mark_output(work, outputs[i]);
    return ok && graph_validate(work->build.model, error) && pass_prune(work->build.model, error);
}

graph *translate(listing *list, const translation *format, const int *outputs, int output_count,
                 const load_options *options, cnn_error *error)
{
    walker work;
    const int *order = start(&work, list, format, error);
    const int *fed =
        order ? find_all(list, options->inputs, options->input_count, &work.scratch, error) : NULL;
    if (fed && options->output_count) {
        output_count = options->output_count;
        outputs = find_all(list, options->outputs, output_count, &work.scratch, error);
    }
    bool ok =
        fed && outputs && (output_count || FAIL(error, CNN_ERROR_INVALID, "it has no output"));
    /* An input that is cut out of the middle needs its shape. */
    for (int i = 0; ok && i < options->input_count; i++)
        if (list->tensors[fed[i]].shape.rank == UNKNOWN)
            ok = translate_shapes(list, format, error);
    /* After an op that is not read, it is taken to be a picture like the model's own. */
    for (int i = 0; ok && list->input_count && i < options->input_count; i++) {
        listing_tensor *item = &list->tensors[fed[i]];
        if (item->type != TYPE_UNKNOWN)
            continue;
        item->type = TYPE_FLOAT32;
        if (options->input_shape)
            continue;
        item->shape = list->tensors[list->inputs[0].tensor].shape;
        observer_notice(options->watcher, NOTICE_INFO,
                        "Assuming that '%s' has the shape %s; --input-shape gives another.",
                        item->name, shape_format(&item->shape).text);
    }
    graph *model = NULL;
    if (ok && convert_needed(&work, order, fed, outputs, output_count, options)) {
        model = work.build.model;
        work.build.model = NULL;
    }
    finish(&work);
    return model;
}
