/* The framing of event files. tests/python has TensorBoard read them. */
#include "base/checksum.h"
#include "formats/events/events.h"
#include "tests/support/support.h"

static bytes take_checked(cursor *in, size_t size)
{
    const uint8_t *data = cursor_take(in, size);
    ck_assert_ptr_nonnull(data);
    uint32_t stored = cursor_u32(in);
    ck_assert_uint_eq(stored, crc32c_mask(crc32c(0, data, size)));
    return (bytes){data, size};
}

static void assert_record(cursor *in, const char *text)
{
    bytes record = take_checked(in, (size_t)load_u64(take_checked(in, sizeof(uint64_t)).data));
    ck_assert_ptr_nonnull(memmem(record.data, record.size, text, strlen(text)));
}

START_TEST(events_are_readable_before_the_log_is_closed)
{
    event_log *log = events_open(test_path("runs/first"), &test_error);
    ASSERT_OK(log && events_scalar(log, "loss", 3, 0.5, &test_error));
    mapped_file file;
    ASSERT_OK(file_map(events_path(log), &file, &test_error));
    cursor in = {file.contents};
    assert_record(&in, "brain.Event:2");
    assert_record(&in, "loss");
    ck_assert_uint_eq(in.rest.size, 0);
    file_unmap(&file);
    events_close(log);
}
END_TEST

START_TEST(a_second_log_sorts_after_the_first)
{
    event_log *first = events_open(test_path("runs"), &test_error);
    event_log *second = events_open(test_path("runs"), &test_error);
    ASSERT_OK(first && second);
    ck_assert_str_lt(events_path(first), events_path(second));
    events_close(first);
    events_close(second);
}
END_TEST

START_TEST(a_file_in_place_of_the_folder_is_named)
{
    ASSERT_FAILS(events_open(test_write("taken", "x", 1), &test_error), "taken");
}
END_TEST

void test_cases(TCase *cases)
{
    tcase_add_test(cases, events_are_readable_before_the_log_is_closed);
    tcase_add_test(cases, a_second_log_sorts_after_the_first);
    tcase_add_test(cases, a_file_in_place_of_the_folder_is_named);
}
