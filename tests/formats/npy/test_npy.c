/* The .npy reader and writer. tests/python/test_commands.py holds them against NumPy itself. */
#include "formats/npy/npy.h"
#include "tests/formats/tiny_model.h"

#include "base/size.h"

static bytes with_header(const char *header, const void *data, size_t size)
{
    size_t length = strlen(header);
    char *file = test_memory(10 + length + size + 1, 1);
    sprintf(file, "\x93NUMPY\1%c%c%c%s", 0, (int)length, 0, header);
    memcpy(file + 10 + length, data, size);
    return (bytes){(uint8_t *)file, 10 + length + size};
}

START_TEST(round_trips_every_type_and_refuses_truncation)
{
    const shape forms[] = {{0}, SHAPE(3), SHAPE(2, 0), SHAPE(1, 2, 3)};
    static const uint8_t data[48] = {1, 0, 1, 1, 0, 1};
    for (size_t i = 0; i < COUNT_OF(forms); i++) {
        region memory = {0};
        tensor array = {"", (dtype)_i, forms[i], .data = data}, copy;
        ASSERT_OK(npy_write(test_path("a.npy"), &array, &test_error));
        ASSERT_OK(npy_read(test_path("a.npy"), &copy, &memory, &test_error));
        ck_assert(copy.type == array.type && shape_equal(&copy.shape, &array.shape));
        ck_assert_mem_eq(copy.data, data, tensor_bytes(&array));
        bytes file = test_read(test_path("a.npy"));
        while (file.size-- > 0)
            ck_assert(!npy_parse(file, &copy, &memory, &test_error));
        region_free(&memory);
    }
}
END_TEST

START_TEST(reads_big_endian_column_major)
{
    region memory = {0};
    tensor array;
    ASSERT_OK(npy_parse(with_header("{'descr': '>i2', 'fortran_order': True, 'shape': (2L, 3L)}",
                                    "\0\1\0\4\0\2\0\5\0\3\0\6", 12),
                        &array, &memory, &test_error));
    ck_assert_mem_eq(array.data, ((int16_t[]){1, 2, 3, 4, 5, 6}), 12);
    region_free(&memory);
}
END_TEST

START_TEST(names_what_it_cannot_read)
{
    static const char *const cases[][2] = {
        {"{'descr': '|O', 'shape': (1,)}", "type '|O'"},
        {"{'descr': '<f4', 'shape': (100000000,)}", "truncated"},
        {"{'descr': '<f4', 'shape': (4294967296, 4294967296)}", "4294967296"},
        {"{'descr': '<f4', 'shape': (-1,)}", "damaged"},
        {"{'descr': '<f4', 'shape': (1,1,1,1,1,1,1,1,1)}", "axes"},
        {"{'descr': '<f4'}", "no shape"},
    };
    region memory = {0};
    tensor array;
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        ASSERT_FAILS(npy_parse(with_header(cases[i][0], "1234", 4), &array, &memory, &test_error),
                     cases[i][1]);
    ASSERT_FAILS(npy_read(test_write_text("a.npy", "PK\3\4..."), &array, &memory, &test_error),
                 "a.npy: an .npz");
    region_free(&memory);
}
END_TEST

void test_cases(TCase *cases)
{
    tcase_add_loop_test(cases, round_trips_every_type_and_refuses_truncation, 0, DTYPE_COUNT);
    tcase_add_test(cases, reads_big_endian_column_major);
    tcase_add_test(cases, names_what_it_cannot_read);
}
