/* A small classifier of ours, for the tests of the files and of the API. */
#ifndef TESTS_FORMATS_TINY_MODEL_H
#define TESTS_FORMATS_TINY_MODEL_H

#include "graph/net.h"
#include "tests/support/support.h"

enum {
    TINY_SIDE = 8,
    TINY_CLASSES = 3
};

/* The labels are `prefix` and "0", "1", "2". */
static inline graph *tiny_model(const char *prefix, uint64_t seed)
{
    net *design =
        net_parse("tiny", "input 8x8x3\nconv 3x3 4 bn\npool\ndense classes\n", &test_error);
    ASSERT_OK(design);
    graph *model = net_build(design, &(net_request){.classes = TINY_CLASSES}, &test_error);
    ASSERT_OK(model);
    net_free(design);
    net_initialise(model, 0, INITIALISE_HE, seed);
    for (int i = 0; i < TINY_CLASSES; i++)
        ASSERT_OK(graph_add_label(
            model, region_format(&model->memory, &test_error, "%s%d", prefix, i), &test_error));
    return model;
}

/* A copy of a file that lasts until the test ends, with a terminator after it. */
static inline bytes test_read(const char *path)
{
    mapped_file file;
    ASSERT_OK(file_map(path, &file, &test_error));
    bytes copy = {
        memcpy(test_memory(file.contents.size + 1, 1), file.contents.data, file.contents.size),
        file.contents.size};
    file_unmap(&file);
    return copy;
}

static inline const char *test_write_text(const char *name, const char *text)
{
    return test_write(name, text, strlen(text));
}

#endif
