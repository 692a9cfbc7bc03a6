/* The .cnn file keeps everything, and notices every kind of damage. */
#include "base/checksum.h"
#include "formats/cnn/layout.h"
#include "formats/load.h"
#include "passes/passes.h"
#include "runtime/infer.h"
#include "tests/formats/tiny_model.h"

static const cnn_section extras[] = {{"adam", {(const uint8_t *)"moments", 7}}, {"none", {0}}};

static bytes written(graph *model)
{
    ASSERT_OK(cnn_file_write(test_path("m.cnn"), model, extras, 2, &test_error));
    graph_free(model);
    return test_read(test_path("m.cnn"));
}

/* Makes the checksums right again, as a hostile writer would. */
static void seal(bytes file)
{
    uint8_t *data = (uint8_t *)file.data;
    size_t count = load_u32(data + SECTION_COUNT_AT);
    for (size_t i = 0; i < count; i++) {
        uint8_t *entry = data + HEADER_SIZE + i * ENTRY_SIZE;
        uint32_t sum = crc32c(0, data + load_u64(entry + ENTRY_OFFSET_AT),
                              (size_t)load_u64(entry + ENTRY_LENGTH_AT));
        memcpy(entry + ENTRY_CHECKSUM_AT, &sum, sizeof sum);
    }
    uint32_t sum = header_checksum(data, count * ENTRY_SIZE);
    memcpy(data + HEADER_CHECKSUM_AT, &sum, sizeof sum);
}

START_TEST(keeps_everything)
{
    graph *model = tiny_model("żółw \"", 1);
    model->preprocessing.digit = true;
    model->preprocessing.resize = RESIZE_PAD;
    ASSERT_OK(graph_set_property(model, "split_seed", "7", &test_error));
    int codes = graph_add_constant(model, "codes", DTYPE_I8, SHAPE(2), "\1\2", &test_error);
    model->tensors[codes].quantisation =
        (quantisation){2, 0, (float[]){.5F, 2}, (int32_t[]){-3, 4}};
    ASSERT_OK(cnn_file_write(test_path("a.cnn"), model, extras, 2, &test_error));

    graph *copy = model_load(test_path("a.cnn"), NULL, NULL, &test_error);
    ASSERT_OK(copy);
    ck_assert_int_eq(copy->tensor_count, model->tensor_count);
    for (int i = 0; i < model->tensor_count; i++) {
        const tensor *a = &model->tensors[i], *b = &copy->tensors[i];
        ck_assert_str_eq(a->name, b->name);
        ck_assert(a->type == b->type && shape_equal(&a->shape, &b->shape) && !a->data == !b->data);
        if (a->data)
            ck_assert_mem_eq(a->data, b->data, tensor_bytes(a));
    }
    ck_assert_int_eq(copy->node_count, model->node_count);
    for (int i = 0; i < model->node_count; i++)
        ck_assert_mem_eq(&model->nodes[i].attributes, &copy->nodes[i].attributes,
                         sizeof(attributes));
    ck_assert_int_eq(copy->tensors[codes].quantisation.zero_points[0], -3);
    ck_assert_float_eq(copy->tensors[codes].quantisation.scales[1], 2);
    ck_assert_str_eq(copy->labels[2], "żółw \"2");
    ck_assert_str_eq(graph_property(copy, "split_seed"), "7");
    ck_assert(copy->preprocessing.digit && copy->preprocessing.resize == RESIZE_PAD);
    bytes section;
    ck_assert(cnn_file_section(copy, "adam", &section) && bytes_match(section, 0, "moments"));
    ck_assert(cnn_file_section(copy, "none", &section) && section.size == 0);
    ck_assert(!cnn_file_section(copy, "gone", &section) &&
              !cnn_file_section(model, "adam", &section));

    bytes first = test_read(test_path("a.cnn")), second = written(copy);
    ck_assert_uint_eq(first.size, second.size);
    ck_assert_mem_eq(first.data, second.data, first.size);
    graph_free(model);
}
END_TEST

START_TEST(refuses_a_change_to_any_byte_and_any_truncation)
{
    bytes file = written(tiny_model("c", 1));
    uint8_t *data = (uint8_t *)file.data;
    for (size_t i = 0; i < file.size; i++) {
        data[i] ^= (uint8_t)(1U << (i % 8));
        ck_assert_msg(!cnn_file_parse(file, &test_error), "byte %zu", i);
        data[i] ^= (uint8_t)(1U << (i % 8));
        ASSERT_FAILS(cnn_file_parse((bytes){data, i}, &test_error), i < 8 ? "not a" : "truncated");
    }
    ASSERT_FAILS(cnn_file_parse((bytes){data, file.size + 1}, &test_error), "damaged");
}
END_TEST

START_TEST(names_what_is_too_new)
{
    bytes file = written(tiny_model("c", 1));
    uint8_t *data = (uint8_t *)file.data;
    data[HEADER_SIZE + MODEL_SECTION_COUNT * ENTRY_SIZE] = 'A';
    seal(file);
    ASSERT_FAILS(cnn_file_parse(file, &test_error), "section Adam");
    data[VERSION_AT] = 2;
    ASSERT_FAILS(cnn_file_parse(file, &test_error), "format version 2");
    ck_assert_int_eq(test_error.status, CNN_ERROR_UNSUPPORTED);
}
END_TEST

START_TEST(survives_nonsense_with_good_checksums)
{
    bytes file = written(tiny_model("c", 1));
    size_t begin = (size_t)load_u64(file.data + HEADER_SIZE + ENTRY_OFFSET_AT);
    size_t end =
        (size_t)load_u64(file.data + HEADER_SIZE + SECTION_DATA * ENTRY_SIZE + ENTRY_OFFSET_AT);
    uint8_t *data = test_memory(file.size, 1);
    rng stream = rng_keyed(1, RANDOM_TRIAL, 0, 0);
    int loaded = 0, refused = 0;
    for (int trial = 0; trial < 3000; trial++) {
        memcpy(data, file.data, file.size);
        data[begin + rng_below(&stream, (uint32_t)(end - begin))] =
            (uint8_t)rng_below(&stream, trial % 2 ? 8 : 256);
        seal((bytes){data, file.size});
        graph *model = cnn_file_parse((bytes){data, file.size}, &test_error);
        if (model && pass_optimise(model, &test_error) && infer_graph(model, &test_error))
            loaded++;
        else
            refused++;
        graph_free(model);
    }
    ck_assert(loaded > 100 && refused > 100);
}
END_TEST

START_TEST(a_failed_write_keeps_the_old_file)
{
    const char *path = test_write_text("m.cnn", "old");
    graph *model = tiny_model("c", 1);
    ASSERT_FAILS(cnn_file_write(path, model, &(cnn_section){"DATA"}, 1, &test_error),
                 "small letter");
    ck_assert_str_eq((const char *)test_read(path).data, "old");
    ASSERT_FAILS(cnn_file_write("/dev/full", model, NULL, 0, &test_error), "No space");
    graph_free(model);
}
END_TEST

void test_cases(TCase *cases)
{
    tcase_add_test(cases, keeps_everything);
    tcase_add_test(cases, refuses_a_change_to_any_byte_and_any_truncation);
    tcase_add_test(cases, names_what_is_too_new);
    tcase_add_test(cases, survives_nonsense_with_good_checksums);
    tcase_add_test(cases, a_failed_write_keeps_the_old_file);
}
