/* The wire and text forms of protocol buffers. */
#include "tests/support/support.h"

#include "base/size.h"
#include "formats/protobuf.h"
#include "formats/tensorflow/text_format.h"

#define LITERAL(text) ((bytes){(const uint8_t *)(text), sizeof(text) - 1})

START_TEST(fields_survive_a_round_trip)
{
    enum {
        LONG_FIELD = 70000 /* its length takes three bytes */
    };
    const uint64_t numbers[] = {0, 127, 128, 1U << 21, UINT64_MAX};
    buffer out = {0};
    size_t nested = proto_begin(&out, 300);
    proto_put_bytes(&out, 1, test_memory(LONG_FIELD, 1), LONG_FIELD);
    for (size_t i = 0; i < COUNT_OF(numbers); i++)
        proto_put_integer(&out, 2, numbers[i]);
    proto_put_float(&out, 3, -1.5F);
    proto_end(&out, nested);

    bytes inner = proto_find((bytes){out.data, out.size}, 300).data;
    ck_assert(proto_is_message(inner));
    ck_assert_uint_eq(proto_find(inner, 1).data.size, LONG_FIELD);
    ck_assert_float_eq(load_f32(&(uint64_t){proto_find(inner, 3).value}), -1.5F);
    proto_numbers list = proto_numbers_of(inner, 2, WIRE_VARINT);
    size_t count = 0;
    for (uint64_t value; proto_next_number(&list, &value); count++)
        ck_assert_uint_eq(value, numbers[count]);
    ck_assert_uint_eq(count, COUNT_OF(numbers));
    buffer_free(&out);
}
END_TEST

START_TEST(packed_and_single_numbers_mix)
{
    proto_numbers list =
        proto_numbers_of(LITERAL("\x08\x01\x0a\x02\x02\x03\x10\x09\x08\x04"), 1, WIRE_VARINT);
    uint64_t count = 0;
    for (uint64_t value; proto_next_number(&list, &value);)
        ck_assert_uint_eq(value, ++count);
    ck_assert_uint_eq(count, 4);
    ck_assert(!list.message.failed);
}
END_TEST

START_TEST(damage_is_noticed)
{
    ck_assert(!proto_is_message(LITERAL("\x0a\x05xy")));
    ck_assert(!proto_is_message(LITERAL("\x08\x80")));
    ck_assert(!proto_is_message(LITERAL("\x08\x80\x80\x80\x80\x80\x80\x80\x80\x80\x80\x01")));
    ck_assert(!proto_is_message(LITERAL("\x00\x01")));
    ck_assert(!proto_is_message(LITERAL("\x0f\x01")));
}
END_TEST

static const text_field sample[] = {
    {"count", 1, TEXT_INTEGER},
    {"name", 2, TEXT_STRING},
    {"ratio", 3, TEXT_FLOAT},
    {"inner", 4, TEXT_MESSAGE, sample},
    {0},
};

static bool converts(const char *text, bytes expected)
{
    region memory = {0};
    bytes wire;
    bool ok = text_to_wire((bytes){(const uint8_t *)text, strlen(text)}, sample, &memory, &wire,
                           &test_error);
    if (ok) {
        ck_assert_uint_eq(wire.size, expected.size);
        ck_assert_mem_eq(wire.data, expected.data, expected.size);
    }
    region_free(&memory);
    return ok;
}

START_TEST(text_gives_the_wire_form)
{
    ASSERT_OK(converts("count: [0x10, true, DT_INT32_REF]", LITERAL("\x08\x10\x08\x01\x08\x67")));
    ASSERT_OK(converts("name: 'a\\n' \"\\1014\\x7f\" # note", LITERAL("\x12\x05"
                                                                      "a\nA4\x7f")));
    ASSERT_OK(
        converts("inner < ratio: 1.5f; > inner: {}", LITERAL("\x22\x05\x1d\0\0\xc0\x3f\x22\0")));
    ASSERT_OK(converts("other { [a.b/c] { x: \"}\" } } count: 2", LITERAL("\x08\x02")));
}
END_TEST

START_TEST(bad_text_names_its_line)
{
    const bytes none = {0};
    ASSERT_FAILS(converts("count: 1\ncount: 1.5", none), "line 2: expected a whole number");
    ASSERT_FAILS(converts("name: \"open\ncount: 1", none), "line 1: expected a closing quote");
    ASSERT_FAILS(converts("inner {\n count: 1\n", none), "truncated");
    ASSERT_FAILS(converts("count: [1, 2", none), "truncated");
    buffer deep = {0};
    for (int i = 0; i < 1000; i++)
        buffer_printf(&deep, "inner {");
    ASSERT_FAILS(converts(buffer_text(&deep), none), "nested");
    buffer_free(&deep);
}
END_TEST

void test_cases(TCase *cases)
{
    tcase_add_test(cases, fields_survive_a_round_trip);
    tcase_add_test(cases, packed_and_single_numbers_mix);
    tcase_add_test(cases, damage_is_noticed);
    tcase_add_test(cases, text_gives_the_wire_form);
    tcase_add_test(cases, bad_text_names_its_line);
}
