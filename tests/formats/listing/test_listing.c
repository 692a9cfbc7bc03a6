/* Linking, walking, inferring and cutting listings that are built by hand. */
#include "base/size.h"
#include "formats/listing/edit.h"
#include "formats/listing/op_table.h"
#include "formats/listing/walk.h"
#include "tests/support/support.h"

static listing *new_graph(void)
{
    listing *list = listing_new(LISTING_GRAPH_DEF, &test_error);
    ASSERT_OK(list);
    return list;
}

static int add(listing *list, const char *name, const char *op, const char *a, const char *b)
{
    int index = listing_append(list, name, op, a, b, &test_error);
    ASSERT_OK(index != NO_NODE);
    return index;
}

static void set(listing *list, int index, listing_attribute attribute)
{
    ASSERT_OK(listing_set_attribute(list, index, attribute, &test_error));
}

static void add_input(listing *list, const char *name, shape form)
{
    int index = add(list, name, "Placeholder", NULL, NULL);
    ASSERT_OK(listing_set_type(list, index, "dtype", TYPE_FLOAT32, &test_error));
    shape *kept = test_memory(1, sizeof form);
    *kept = form;
    set(list, index, (listing_attribute){"shape", ATTRIBUTE_SHAPE, .count = 1, .shapes = kept});
}

static void add_integers(listing *list, const char *name, shape form, const int64_t *values)
{
    listing_value *value = test_memory(1, sizeof *value);
    size_t size = (size_t)listing_elements(&form) * sizeof *values;
    *value = (listing_value){TYPE_INT64, form, {(const uint8_t *)values, size}};
    set(list, add(list, name, "Const", NULL, NULL),
        (listing_attribute){"value", ATTRIBUTE_TENSOR, .count = 1, .tensor = value});
}

static void assert_shape(const listing *list, const char *name, shape expected)
{
    shape_text actual = shape_format(&list->tensors[listing_find(list, name)].shape);
    shape_text wanted = shape_format(&expected);
    ck_assert_str_eq(actual.text, wanted.text);
}

START_TEST(linking_names_each_fault_once)
{
    listing *list = new_graph();
    add(list, "sum", "Add", "x:0", "gone");
    add_input(list, "x", SHAPE(2));
    add(list, "x", "Relu", "x:99999999999", NULL);
    ASSERT_OK(listing_relink(list, &test_error) && listing_relink(list, &test_error));
    ck_assert_int_eq(list->nodes[0].inputs[0].tensor, list->nodes[1].outputs[0]);
    ck_assert_int_eq(list->fault_count, 3);
    ck_assert_str_eq(list->faults[0].kind, "duplicate_name");
    ck_assert_ptr_nonnull(strstr(list->faults[1].message, "'gone'"));
    ASSERT_FAILS(listing_require(list, "sun", &test_error) != NO_TENSOR, "'sum'");
    ASSERT_FAILS(listing_require(list, "sum:1", &test_error) != NO_TENSOR, "no tensor");
    listing_free(list);
}
END_TEST

START_TEST(only_a_loop_may_close_a_cycle)
{
    listing *list = new_graph();
    add(list, "next", _i ? "Identity" : "NextIteration", "merge", NULL);
    add(list, "merge", "Merge", "x", "next");
    add_input(list, "x", SHAPE(1));
    ASSERT_OK(listing_relink(list, &test_error));
    ck_assert_int_eq(list->fault_count, _i);
    listing_free(list);
}
END_TEST

START_TEST(a_short_constant_repeats_its_last_value)
{
    int16_t stored[] = {4, -5};
    listing_value value = {TYPE_INT16, SHAPE(4), {(const uint8_t *)stored, sizeof stored}, true};
    ck_assert_int_eq(listing_value_integer(&value, 3), -5);
    value.repeats = false;
    ck_assert_int_eq(listing_value_integer(&value, 3), 0);
    ck_assert_int_eq(listing_elements(&SHAPE(INT64_MAX, 2)), UNKNOWN);
}
END_TEST

START_TEST(a_cut_keeps_what_is_needed_and_the_inferred_shape)
{
    static const int64_t rows[] = {-1, 6};
    listing *list = new_graph();
    add_input(list, "x", SHAPE(4, 3));
    add_integers(list, "rows", SHAPE(2), rows);
    add(list, "flat", "Reshape", "x", "rows");
    add(list, "other", "Tanh", "flat", NULL);
    add(list, "scores", "Softmax", "flat", NULL);
    ASSERT_OK(listing_relink(list, &test_error) && listing_find_io(list, &test_error));
    ck_assert_int_eq(list->output_count, 2);
    int input = listing_find(list, "flat:0"), output = list->outputs[0].tensor;
    const char *name;
    ASSERT_FAILS(listing_cut(list, &input, 1, &output, 1, &SHAPE(12), &name, &test_error),
                 "[2, 6]");
    ASSERT_OK(listing_cut(list, &input, 1, &output, 1, NULL, &name, &test_error));
    ck_assert_str_eq(name, "flat");
    ck_assert_int_eq(list->node_count, 2);
    ck_assert_str_eq(list->nodes[0].op, "Placeholder");
    assert_shape(list, "scores", SHAPE(2, 6));
    listing_free(list);
}
END_TEST

enum {
    RANDOM_GRAPHS = 20,
    RANDOM_SOURCES = 24,
    RANDOM_NODES = 2000,
    MOST_INPUTS = 5
};

static int64_t awkward_number(rng *stream)
{
    static const int64_t extremes[] = {INT64_MIN, INT64_MAX, INT32_MAX, 1LL << 53, -9, 40};
    return rng_below(stream, 8) ? (int64_t)rng_below(stream, 6) - 1
                                : extremes[rng_below(stream, COUNT_OF(extremes))];
}

static int64_t *awkward_numbers(listing *list, rng *stream, int count)
{
    int64_t *numbers = region_new(&list->memory, (size_t)count, sizeof *numbers, &test_error);
    ASSERT_OK(numbers);
    for (int i = 0; i < count; i++)
        numbers[i] = awkward_number(stream);
    return numbers;
}

static const char *random_op(listing *list, rng *stream)
{
    const op_rule *table = rng_below(stream, 2) ? layer_rules : array_rules;
    uint32_t rows = 1; /* no table is empty */
    while (table[rows].ops)
        rows++;
    const char *ops = table[rng_below(stream, rows)].ops;
    return region_text(&list->memory, ops, strcspn(ops, " "), &test_error);
}

static void add_random_node(listing *list, const char *name, rng *stream)
{
    static const char *const numbers[] = {"axis",          "num",           "num_split",
                                          "block_size",    "batch_dims",    "shrink_axis_mask",
                                          "ellipsis_mask", "new_axis_mask", "keep_dims"};
    static const char *const lists[] = {"strides", "ksize", "dilations", "squeeze_dims"};
    int earlier = list->node_count, count = (int)rng_below(stream, MOST_INPUTS);
    listing_node *item =
        listing_add_node(list, name, random_op(list, stream), count, 0, 0, &test_error);
    ASSERT_OK(item);
    for (int i = 0; i < count; i++)
        item->inputs[i].name =
            list->nodes[rng_below(stream,
                                  rng_below(stream, 4) ? RANDOM_SOURCES : (uint32_t)earlier)]
                .name;
    for (int i = 0; i < 3; i++) {
        set(list, earlier,
            (listing_attribute){numbers[rng_below(stream, COUNT_OF(numbers))], ATTRIBUTE_INTEGER,
                                .count = 1, .integers = awkward_numbers(list, stream, 1)});
        set(list, earlier,
            (listing_attribute){lists[rng_below(stream, COUNT_OF(lists))], ATTRIBUTE_INTEGER, true,
                                4, .integers = awkward_numbers(list, stream, 4)});
    }
}

START_TEST(nonsense_graphs_get_well_formed_shapes)
{
    rng stream = rng_keyed(1, RANDOM_TRIAL, (uint64_t)_i, 0);
    listing *list = new_graph();
    for (int i = 0; i < RANDOM_NODES; i++) {
        const char *name = region_format(&list->memory, &test_error, "n%d", i);
        shape form = {.rank = (int)rng_below(&stream, MAX_RANK + 2) - 1};
        for (int axis = 0; axis < form.rank; axis++) {
            int64_t size = awkward_number(&stream);
            form.dims[axis] = MAX(size, UNKNOWN);
        }
        int length = (int)rng_below(&stream, MAX_RANK + 2);
        if (i >= RANDOM_SOURCES)
            add_random_node(list, name, &stream);
        else if (i % 2)
            add_input(list, name, form);
        else
            add_integers(list, name, length > 1 ? SHAPE(length - 1) : (shape){0},
                         awkward_numbers(list, &stream, MAX_RANK));
    }
    ASSERT_OK(listing_relink(list, &test_error) && listing_find_io(list, &test_error));
    bool well_formed = true;
    for (int i = 0; i < list->tensor_count; i++) {
        const shape *form = &list->tensors[i].shape;
        well_formed &= form->rank >= UNKNOWN && form->rank <= MAX_RANK;
        for (int axis = 0; well_formed && axis < form->rank; axis++)
            well_formed = form->dims[axis] >= UNKNOWN;
    }
    ck_assert(well_formed);
    listing_free(list);
}
END_TEST

void test_cases(TCase *cases)
{
    tcase_add_test(cases, linking_names_each_fault_once);
    tcase_add_loop_test(cases, only_a_loop_may_close_a_cycle, 0, 2);
    tcase_add_test(cases, a_short_constant_repeats_its_last_value);
    tcase_add_test(cases, a_cut_keeps_what_is_needed_and_the_inferred_shape);
    tcase_add_loop_test(cases, nonsense_graphs_get_well_formed_shapes, 0, RANDOM_GRAPHS);
}
