/* IDX and CIFAR-10 files, and the search for a named set. */
#include "fixture.h"

#include "base/size.h"
#include "datasets/readers/readers.h"

#include <stdlib.h>
#include <unistd.h>
#include <zlib.h>

#define WRITE(name, literal) test_write(name, literal, sizeof(literal) - 1)
/* Two pictures of 1 by 2 pixels. */
#define IMAGES "\0\0\10\3\0\0\0\2\0\0\0\1\0\0\0\2abcd"
#define LABELS "\0\0\10\1\0\0\0\2\1\0"

enum {
    RECORD_SIZE = 3073
};

static const char *write_gzipped_images(const char *name)
{
    const char *path = write_text(name, "");
    gzFile file = gzopen(path, "wb");
    ck_assert(gzwrite(file, IMAGES, sizeof IMAGES - 1) > 0 && gzclose(file) == Z_OK);
    return path;
}

static void write_idx_set(void)
{
    write_gzipped_images("data/MNIST/raw/train-images-idx3-ubyte.gz");
    WRITE("data/MNIST/raw/train-labels.idx1-ubyte", LABELS);
    WRITE("data/MNIST/raw/t10k-images-idx3-ubyte/t10k-images.idx3-ubyte", IMAGES);
    WRITE("data/MNIST/raw/t10k-labels-idx1-ubyte.gz", LABELS); /* unpacked by a browser */
}

START_TEST(idx_is_found_under_its_usual_spellings)
{
    write_idx_set();
    unsetenv("CNN_DATA_DIR");
    if (_i == 0)
        options.data_dir = test_path("data");
    else if (_i == 1)
        setenv("CNN_DATA_DIR", test_path("data"), 1);
    ck_assert(!chdir(test_path(_i == 2 ? "." : "data/MNIST")));
    dataset *data = dataset_open(_i == 3 ? ".." : "mnist", &options, &test_error);
    ASSERT_OK(data && dataset_load(data, &(preprocessing){true, 1, 2, 1}, NULL, &test_error));
    ck_assert_mem_eq(dataset_picture(data, SPLIT_TRAIN, 1).pixels, "cd", 2);
    ck_assert(dataset_label(data, SPLIT_TEST, 0) == 1 && !data->was_split);
    expect_classes(data, "0 1+1, 1 1+1");
}
END_TEST

#define CASE(literal, cause)                                                                       \
    {                                                                                              \
        literal, sizeof(literal) - 1, cause                                                        \
    }

static const struct {
    const char *contents;
    size_t size;
    const char *cause;
} bad_images[] = {
    CASE("", "empty"),
    CASE("<!DOCTYPE html>", "web page"),
    CASE("PK\3\4", "not an IDX file"),
    CASE(LABELS, "does not hold images"),
    CASE("\0\0\15\3", "unsigned bytes"),
    CASE("\0\0\10\3\0\0\0\2\0\0\0\1\0\0\0\2abc", "cut short"),
    CASE("\0\0\10\3\377\0\0\0\0\0\1\0\0\0\1\0", "cut short"),
    CASE("\0\0\10\3\0\0\0\1\0\0\0\1\0\0\0\2ab", "has 1 images"),
    CASE(IMAGES "e", "longer than"),
};

START_TEST(a_bad_idx_file_is_named)
{
    write_idx_set();
    test_write("data/MNIST/raw/train-images-idx3-ubyte.gz", bad_images[_i].contents,
               bad_images[_i].size);
    expect_refusal("data", bad_images[_i].cause);
    ck_assert(strstr(test_error.message, "train-images"));
}
END_TEST

START_TEST(a_missing_or_unfinished_idx_file_is_named)
{
    write_idx_set();
    const char *path = write_gzipped_images("data/MNIST/raw/train-images-idx3-ubyte.gz");
    struct stat status;
    ck_assert(!stat(path, &status) && !truncate(path, status.st_size - 6));
    expect_refusal("data", "cut short");
    unlink(path);
    options.data_dir = test_path("data");
    ASSERT_FAILS(dataset_open("mnist", &options, &test_error),
                 "lacks the file train-images-idx3-ubyte");
    ASSERT_FAILS(dataset_open("mnsit", &options, &test_error), "did you mean 'mnist'");
}
END_TEST

START_TEST(fashion_is_not_taken_for_mnist)
{
    WRITE("data/train-labels-idx1-ubyte", "\0\0\10\1\0\0\0\14\11\0\0\3\0\2\7\2\5\5\0\11");
    ck_assert_str_eq(idx_recognise(test_path("data")), "fashion-mnist");
    write_idx_set();
    ck_assert(!rename(test_path("data/MNIST"), test_path("mnist")));
    options.data_dir = test_path("data");
    setenv("CNN_DATA_DIR", test_path("."), 1);
    ck_assert(!chdir(test_path("data")));
    dataset *data = dataset_open("mnist", &options, &test_error);
    ASSERT_OK(data);
    expect_classes(data, "0 1+1, 1 1+1");
}
END_TEST

START_TEST(all_of_mnist_is_in_its_own_style)
{
    options.data_dir = test_shared("data");
    if (!options.data_dir)
        return;
    dataset *data = dataset_open("mnist", &options, &test_error);
    ASSERT_OK(data);
    ck_assert(data->digits && data->counts[SPLIT_TRAIN] == 60000 &&
              data->counts[SPLIT_TEST] == 10000);
    ASSERT_OK(
        dataset_load(data, &(preprocessing){true, 28, 28, 1, .digit = true}, NULL, &test_error));
    ck_assert_msg(told.decoded == 0, "some digits were cleaned up");
    dataset_free(data);
}
END_TEST

START_TEST(cifar_planes_become_pixels)
{
    uint8_t *records = test_memory(3, RECORD_SIZE);
    records[RECORD_SIZE] = 1;
    for (int c = 0; c < 3; c++)
        records[RECORD_SIZE + 1 + c * 1024 + 33] = (uint8_t)(7 + c);
    test_write("set/data_batch_1.bin", records, (size_t)3 * RECORD_SIZE);
    test_write("set/data_batch_3.bin", records, RECORD_SIZE);
    test_write("set/test_batch.bin", records, RECORD_SIZE);
    write_text("set/batches.meta.txt", "plane\r\ncar\r\n\r\n");
    dataset *data = open_set("set");
    ASSERT_OK(dataset_load(data, &(preprocessing){true, 32, 32, 3}, NULL, &test_error));
    image picture = dataset_picture(data, SPLIT_TRAIN, 1);
    ck_assert_mem_eq(image_at(&picture, 1, 1), "\7\10\11", 3);
    expect_classes(data, "plane 3+1, car 1+0");

    test_write("set/test_batch.bin", records, RECORD_SIZE + 5);
    expect_refusal("set", "test_batch.bin: the file is cut short");
    records[0] = 2;
    test_write("set/test_batch.bin", records, RECORD_SIZE);
    expect_refusal("set", "the label 2");
    write_text("python/data_batch_1", "pickle");
    expect_refusal("python", "binary version");
}
END_TEST

void binary_cases(TCase *cases)
{
    tcase_add_loop_test(cases, idx_is_found_under_its_usual_spellings, 0, 4);
    tcase_add_loop_test(cases, a_bad_idx_file_is_named, 0, COUNT_OF(bad_images));
    tcase_add_test(cases, a_missing_or_unfinished_idx_file_is_named);
    tcase_add_test(cases, fashion_is_not_taken_for_mnist);
    tcase_add_test(cases, all_of_mnist_is_in_its_own_style);
    tcase_add_test(cases, cifar_planes_become_pixels);
}
