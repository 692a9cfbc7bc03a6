/* Telling files by their content. */
#include "formats/sniff.h"
#include "tests/formats/tiny_model.h"

#include "base/size.h"

#define LITERAL(text)                                                                              \
    {                                                                                              \
        (const uint8_t *)(text), sizeof(text) - 1                                                  \
    }

START_TEST(knows_models_even_when_cut_short)
{
    static const struct {
        bytes start;
        model_format format;
    } cases[] = {
        {LITERAL("\211HDF\r\n\032\n"), FORMAT_KERAS},
        {LITERAL("\010\007\022\007pytorch"), FORMAT_ONNX},
        {LITERAL("\211CNN\r\n\032\n"), FORMAT_CNN},
        {LITERAL("\030\0\0\0TFL3"), FORMAT_TFLITE},
        {LITERAL("\n\100\n\005input\022\013Placeh"), FORMAT_GRAPH_DEF},
        {LITERAL("\n\100\n\011WEBPWEBPx\022\013Placeh"), FORMAT_GRAPH_DEF},
        {LITERAL("\010\001\022\200\001\n"), FORMAT_SAVED_MODEL},
        {LITERAL("\n\200\001\022\100\n\040\n\003Add"), FORMAT_TF_CHECKPOINT},
        {LITERAL("\357\273\277# a graph\r\n\r\nnode\t{"), FORMAT_GRAPH_TEXT},
        {LITERAL("model_checkpoint_path: \"a\""), FORMAT_TF_CHECKPOINT},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        model_format format;
        ASSERT_OK(sniff_bytes(cases[i].start, &format, &test_error));
        ck_assert_msg(format == cases[i].format, "case %zu: %s", i, format_of(format)->name);
    }
}
END_TEST

START_TEST(names_other_files)
{
    static const struct {
        bytes start;
        const char *name;
    } cases[] = {
        {LITERAL(""), "empty"},
        {LITERAL("version https://git-lfs.github.com/spec/v1\n"), "Git LFS"},
        {LITERAL("\n\n\n<!DOCTYPE html>"), "HTML"},
        {LITERAL("PK\3\4....archive/data.pkl"), "PyTorch"},
        {LITERAL("PK\3\4"), "zip"},
        {LITERAL("\377\330\377\340\0\020JFIF"), "JPEG"},
        {LITERAL("nodes and edges"), "text"},
        {LITERAL("\0\0\0\0\0\0\0\0\0"), "not a model"},
    };
    model_format format;
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        ASSERT_FAILS(sniff_bytes(cases[i].start, &format, &test_error), cases[i].name);
}
END_TEST

START_TEST(knows_folders_and_prefixes)
{
    model_format format;
    test_write_text("served/saved_model.pb", "x");
    test_write_text("run/model.ckpt-5.index", "x");
    ASSERT_OK(sniff_path(test_path("served"), &format, &test_error));
    ck_assert_int_eq(format, FORMAT_SAVED_MODEL);
    ASSERT_OK(sniff_path(test_path("run/model.ckpt-5"), &format, &test_error));
    ck_assert_int_eq(format, FORMAT_TF_CHECKPOINT);
    ASSERT_FAILS(sniff_path(test_path("run"), &format, &test_error), "a folder with no");
    ASSERT_FAILS(sniff_path(test_path("gone.pb"), &format, &test_error), "gone.pb: No such file");
}
END_TEST

void test_cases(TCase *cases)
{
    tcase_add_test(cases, knows_models_even_when_cut_short);
    tcase_add_test(cases, names_other_files);
    tcase_add_test(cases, knows_folders_and_prefixes);
}
