/* Reading safetensors files, sound and damaged. */
#include "tests/support/support.h"

#include "base/size.h"
#include "formats/safetensors/safetensors.h"

/* 1.5 and -2 as F32, F16, BF16 and F64. */
static const char numbers[] = "\0\0\xc0\x3f\0\0\0\xc0"
                              "\0\x3e\0\xc0"
                              "\xc0\x3f\0\xc0"
                              "\0\0\0\0\0\0\xf8\x3f\0\0\0\0\0\0\0\xc0";

static const char sound[] =
    "{\"__metadata__\":{\"format\":\"pt\"},"
    "\"conv1.weight\":{\"dtype\":\"F32\",\"shape\":[2,1],\"data_offsets\":[0,8]},\n"
    " \"a\\\"\\u00e9\\ud83d\\ude00\" : {\"shape\": [ 2 ], \"data_offsets\": [8, 12], \"dtype\": "
    "\"F16\"},"
    "\"b\":{\"dtype\":\"BF16\",\"shape\":[2],\"data_offsets\":[12,16]},"
    "\"c\":{\"dtype\":\"F64\",\"shape\":[2],\"data_offsets\":[16,32]},"
    "\"steps\":{\"dtype\":\"I64\",\"shape\":[],\"data_offsets\":[0,8]}}  ";

static bytes file_with(const char *header)
{
    uint64_t length = strlen(header);
    size_t size = sizeof length + (size_t)length + sizeof numbers - 1;
    uint8_t *data = test_memory(size, 1);
    memcpy(data, &length, sizeof length);
    memcpy(data + sizeof length, header, (size_t)length);
    memcpy(data + sizeof length + length, numbers, sizeof numbers - 1);
    return (bytes){data, size};
}

START_TEST(every_float_type_is_read)
{
    static const char *const names[] = {"conv1.weight", "a\"\xc3\xa9\xf0\x9f\x98\x80", "b", "c"};
    region memory = {0};
    const stored_tensor *first;
    float values[2];
    ASSERT_OK(safetensors_read(file_with(sound), &memory, &first, &test_error));
    ck_assert(shape_equal(&first->shape, &SHAPE(2, 1)));
    const stored_tensor *item = first;
    for (size_t i = 0; i < COUNT_OF(names); i++, item = item->next) {
        ck_assert_str_eq(item->name, names[i]);
        ASSERT_OK(safetensors_floats(item, values, &test_error));
        ck_assert(values[0] == 1.5F && values[1] == -2);
    }

    ASSERT_FAILS(safetensors_floats(item, values, &test_error), "is I64");

    region_free(&memory);
}
END_TEST

static const char *const faults[][2] = {
    {"[]", "header is damaged"},
    {"{\"a\\u12", "header is damaged"},
    {"{\"a\":{\"dtype\":\"F32\",\"shape\":[-1],\"data_offsets\":[0,8]}}", "needs a dtype"},
    {"{\"a\":{\"dtype\":\"F32\",\"shape\":[3],\"data_offsets\":[0,8]}}", "do not fit"},
    {"{\"a\":{\"dtype\":\"F32\",\"shape\":[2],\"data_offsets\":[28,36]}}", "truncated"},
    {"{\"a\":{\"dtype\":\"U8\",\"shape\":[4294967296,4294967296],\"data_offsets\":[0,0]}}", "'a'"},
};

START_TEST(faults_are_named)
{
    region memory = {0};
    const stored_tensor *first;
    ASSERT_FAILS(safetensors_read(file_with(faults[_i][0]), &memory, &first, &test_error),
                 faults[_i][1]);
    region_free(&memory);
}
END_TEST

START_TEST(truncations_fail_and_flipped_bits_stay_inside_the_file)
{
    bytes file = file_with(sound);
    const stored_tensor *item;
    for (size_t bit = 0; bit < file.size * 8; bit++) {
        region memory = {0};
        ASSERT_FAILS(safetensors_read((bytes){file.data, bit / 8}, &memory, &item, &test_error),
                     "truncated");
        ((uint8_t *)file.data)[bit / 8] ^= 1U << bit % 8;
        if (safetensors_read(file, &memory, &item, &test_error))
            for (; item; item = item->next)
                ck_assert(item->data.data + item->data.size <= file.data + file.size);
        ((uint8_t *)file.data)[bit / 8] ^= 1U << bit % 8;
        region_free(&memory);
    }
}
END_TEST

void test_cases(TCase *cases)
{
    tcase_add_test(cases, every_float_type_is_read);
    tcase_add_loop_test(cases, faults_are_named, 0, COUNT_OF(faults));
    tcase_add_test(cases, truncations_fail_and_flipped_bits_stay_inside_the_file);
}
