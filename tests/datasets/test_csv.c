/* Tables of files and of pixels. */
#include "fixture.h"

#include "base/size.h"

#include <stdio.h>

/* All say the same. */
static const char *const spellings[] = {
    "file,label\nimages/0.jpg,cat\nimages/1.jpg,cat\nimages/2.jpg,dog\nimages/3.jpg,dog\n",
    "3.jpg,dog\n0.jpg,cat\n2.jpg,Dog\n1.jpg,cat\n1.jpg,cat",
    "\xef\xbb\xbfsep=;\r\nMy pets, 2024\r\n\r\nClass;File "
    "Name;\r\ncat;0.jpg;\r\n;;\r\ncat;1.jpg;\r\ndog;2.jpg;\r\ndog;3.jpg;\r\n",
    "id\tbreed\n0\tcat\n1\tcat\nid\tbreed\n2\tdog\n3\tdog\n",
    ",path,animal\n0,\"C:\\pets\\images\\0.jpg\", \"cat\"\n1,./images/1.jpg, cat "
    "\n2,2.jpg,dog\n3,3.jpg,dog\n",
    "# by hand\n0.jpg cat\n1.jpg  cat\n2.jpg dog\n3.jpg dog\n",
    "file,note,label\n0.jpg,\"a \"\"big\"\",\nold "
    "one\",cat\n1.jpg,,cat\n2.jpg,,dog\n3.jpg,,dog\n4.jpg,,\n",
};

START_TEST(a_list_of_files_reads_the_same_however_it_is_saved)
{
    write_pictures("images/*.jpg", 5);
    write_text("set/clean.txt", spellings[0]);
    write_text("set/labels.csv", spellings[_i]);
    dataset *clean = load_set("set/clean.txt"), *data = load_set("set");
    ck_assert(data->fingerprint == clean->fingerprint && data->identity == clean->identity);
    dataset_free(clean);
    expect_classes(data, "cat 1+1, dog 1+1");
}
END_TEST

#define PIXELS "0,0,0,0,0,9,255,0,0,0,0,0,0,0,0,0"
#define NAMES "p0,p1,p2,p3,p4,p5,p6,p7,p8,p9,p10,p11,p12,p13,p14,p15"

static const struct {
    const char *text, *cause;
} mistakes[] = {
    {"", "empty"},
    {"<html><body>Not found", "web page"},
    {"name,age\nRex,3\n", "found no rows"},
    {"0.jpg,cat,big\n", "several columns"},
    {"0.jpg\n1.jpg\n", "no column of labels"},
    {"0.jpg,cat\n1.jpg,dog\n0.jpg,dog\n", "listed as both"},
    {"0.jpg,cat\n\n1.jpg,\"dog\n", "line 3: a quotation mark"},
    {"file,label\n0.jpg,cat\n1.jpg,dog, small\n", "line 3: there are more values"},
    {"a.jpg,cat\nb.jpg,dog\n", "none of the files"},
    {NAMES "\n" PIXELS "\n", "no column of labels"},
    {"1," PIXELS "\n2,0,0\n", "line 2: there are 3 values, where 17"},
    {"1,7," PIXELS "\n", "square"},
    {"1,0,0,0,0,0,0.5,0,0,0,0,0,0,0,0,0,0\n", "'0.5' is not a whole number"},
};

START_TEST(mistakes_are_named)
{
    write_pictures("*.jpg", 2);
    write_text("set/table.csv", mistakes[_i].text);
    expect_refusal("set/table.csv", mistakes[_i].cause);
    ck_assert(strstr(test_error.message, "table.csv"));
}
END_TEST

/* The same pixels, with the first and the seventh swapped. */
#define SWAPPED "255,0,0,0,0,9,0,0,0,0,0,0,0,0,0,0"

static const char *const pixel_tables[] = {
    "p6,p1,p2,p3,p4,p5,p0,p7,p8,p9,p10,p11,p12,p13,p14,p15,label,note\n" SWAPPED ",7,a\n" SWAPPED
    ",7\n" SWAPPED ",10\n" SWAPPED ",10\n" SWAPPED ",NaN\n",
    "label," NAMES "\n7," PIXELS "\n7," PIXELS "\n10," PIXELS "\n10," PIXELS "\n",
    "7," PIXELS "\n7.0," PIXELS "\n1.0e+01," PIXELS "\n1E+01," PIXELS,
    "id," NAMES ",class\n0," PIXELS ",7\n1," PIXELS ",7\n2," PIXELS ",10\n3," PIXELS ",10\n",
    "label,0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15\n7," PIXELS "\n7," PIXELS "\n10," PIXELS
    "\n10," PIXELS,
};

/* Each name as one character a letter, and as macOS stores it. */
static const char *const accented[][2] = {
    {"caf\u00e9", "cafe\u0301"},
    {"v\u1ecbt \u1ea5", "vi\u0323t a\u0302\u0301"},
    {"\u30d1\u30f3\u30c0", "\u30cf\u309a\u30f3\u30bf\u3099"},
    {"\uacf0", "\u1100\u1169\u11b7"},
};

START_TEST(accents_match_however_they_are_stored)
{
    const char *joined = accented[_i][0], *apart = accented[_i][1];
    char text[256];
    snprintf(text, sizeof text, "0.jpg,%s\n1.jpg,%s\n2.jpg,dog\n3.jpg,dog\n", apart, joined);
    write_pictures("*.jpg", 4);
    write_text("set/table.csv", text);
    dataset *data = open_set("set/table.csv");
    ck_assert_int_eq(data->label_count, 2);
    ASSERT_OK(dataset_match_labels(data, (const char *[]){"dog", apart}, 2, &test_error));
    ASSERT_OK(dataset_match_labels(data, (const char *[]){joined, "dog"}, 2, &test_error));
    ASSERT_FAILS(dataset_match_labels(data, (const char *[]){"cafe", "dog"}, 2, &test_error),
                 "does not know");
    dataset_free(data);
}
END_TEST

START_TEST(pixel_tables_are_read)
{
    write_text("set/train.csv", pixel_tables[_i]);
    write_text("set/test.csv", NAMES "\n" PIXELS "\n");
    write_text("set/sample_submission.csv", "ImageId,Label\n1,0\n");
    dataset *data = load_set("set");
    ck_assert(data->kind == DATASET_PIXEL_CSV && data->height == 4 && data->channels == 1);
    image picture = dataset_picture(data, SPLIT_TEST, 0);
    ck_assert(*image_at(&picture, 1, 1) == 9 && *image_at(&picture, 1, 2) == 255);
    expect_classes(data, "7 1+1, 10 1+1");
    ASSERT_TOLD("not used: ");
    ASSERT_TOLD("set/test.csv\n");
}
END_TEST

START_TEST(tables_can_give_the_test_part)
{
    write_pictures("train/*.jpg test/*.jpg", 3);
    write_text("set/train.csv", "id,label\n0,a\n1,b\n2,b\n");
    write_text("set/test.csv", "id,label\n0,b\n");
    dataset *data = open_set("set");
    ck_assert_str_eq(dataset_file(data, SPLIT_TEST, 0), "test/0.jpg");
    expect_classes(data, "a 1+0, b 2+1");
    write_text("set/all.csv",
               "file,kind,split\n0.jpg,a,train\n1.jpg,b,train\n2.jpg,a,val\n9.jpg,a,val\n");
    expect_classes(load_set("set/all.csv"), "a 1+1, b 1+0");
    ASSERT_TOLD("9.jpg");
}
END_TEST

START_TEST(a_row_looks_in_the_folder_of_its_part)
{
    write_pictures(_i ? "extra_train/*.jpg train/*.jpg test/*.jpg" : "train/*.jpg", 2);
    write_text("set/all.csv", "file,label,split\n0.jpg,a,train\n1.jpg,b,train\n0.jpg,b,test\n");
    dataset *data = open_set("set/all.csv");
    ck_assert_str_eq(dataset_file(data, SPLIT_TRAIN, 0), "train/0.jpg");
    ck_assert_str_eq(dataset_file(data, SPLIT_TEST, 0), _i ? "test/0.jpg" : "train/0.jpg");
    expect_classes(data, "a 1+0, b 1+1");
}
END_TEST

START_TEST(a_pixel_table_can_name_the_parts)
{
    write_text("set/all.csv", "split,kind," NAMES "\ntrain,a," PIXELS "\ntrain,a," PIXELS
                              "\ntrain,b," PIXELS "\ntest,b," PIXELS);
    expect_classes(open_set("set/all.csv"), "a 2+0, b 1+1");
}
END_TEST

START_TEST(a_file_is_never_taken_for_its_namesake)
{
    write_pictures("cat/*.jpg dog/*.jpg", 2);
    write_picture("dog/2.jpg", 0);
    write_text("set/list.csv", "0.jpg,dog\n1.jpg,dog\n0.jpg,cat\n1.jpg,cat\ncat/2.jpg,cat\n");
    dataset *data = open_set("set/list.csv");
    for (dataset_split part = SPLIT_TRAIN; part <= SPLIT_TEST; part++)
        for (uint32_t i = 0; i < data->counts[part]; i++)
            ck_assert_mem_eq(dataset_file(data, part, i),
                             data->labels[dataset_label(data, part, i)], 3);
    expect_classes(data, "cat 2+1, dog 1+1");
}
END_TEST

void csv_cases(TCase *cases)
{
    tcase_add_test(cases, a_file_is_never_taken_for_its_namesake);
    tcase_add_loop_test(cases, a_list_of_files_reads_the_same_however_it_is_saved, 0,
                        COUNT_OF(spellings));
    tcase_add_loop_test(cases, mistakes_are_named, 0, COUNT_OF(mistakes));
    tcase_add_loop_test(cases, accents_match_however_they_are_stored, 0, COUNT_OF(accented));
    tcase_add_loop_test(cases, pixel_tables_are_read, 0, COUNT_OF(pixel_tables));
    tcase_add_loop_test(cases, a_row_looks_in_the_folder_of_its_part, 0, 2);
    tcase_add_test(cases, a_pixel_table_can_name_the_parts);
    tcase_add_test(cases, tables_can_give_the_test_part);
}
