/* Folders as people have them, and the split. */
#include "fixture.h"

#include "base/size.h"

#include <unistd.h>

/* Each name stands for five files. */
static const struct {
    const char *names, *classes, *notice;
} layouts[] = {
    {"dog/*.jpg cat/*.JPG", "cat 4+1, dog 4+1", ""},
    {"cat/2019/*.jpg cat/2020/a/*.png dog/*", "cat 8+2, dog 4+1", ""},
    {"download/Pets/cat/*.jpg download/Pets/dog/*.jpg", "cat 4+1, dog 4+1", ""},
    {"cat/*.jpg dog/*.jpg cover*.jpg", "cat 4+1, dog 4+1", "left out 5 images without a class"},
    {"猫/*.jpg пёс/*.jpg", "пёс 4+1, 猫 4+1", ""},
    {"10/*.png 9/*.png", "9 4+1, 10 4+1", ""},
    {"A/*.png a/*.png", "A 4+1, a 4+1", ""},
    {"bus/*.jpg train/*.jpg", "bus 4+1, train 4+1", ""},
    {"bus/a/*.jpg bus/b/*.jpg train/steam/*.jpg train/diesel/*.jpg", "bus 8+2, train 8+2", ""},
    {"freight_train/*.jpg passenger_train/*.jpg", "freight_train 4+1, passenger_train 4+1", ""},
    {"train/a/*.jpg train/b/*.jpg unlabeled/*.jpg", "a 4+1, b 4+1",
     "warning: unlabeled/ is not used"},
    {"train/a/*.jpg train/b/*.jpg dev/a/*.jpg", "a 5+5, b 5+0", ""},
    {"eval/dev_train/a/*.jpg eval/dev_train/b/*.jpg eval/eval/b/*.jpg", "a 5+0, b 5+5", ""},
    {"train/a/*.jpg train/b/*.jpg extra_train/c/*.jpg test/a/*.jpg", "a 5+5, b 5+0",
     "warning: extra_train/ is not used"},
    {"train/a/*.jpg train/b/*.jpg test_a/a/*.jpg test_b/b/*.jpg", "a 5+5, b 5+0",
     "warning: test_b/ is not used"},
    {"train/cat/*.jpg train/dog/*.jpg", "cat 4+1, dog 4+1", ""},
    {"train/cat/*.jpg train/dog/*.jpg val/Dog/*.jpg", "cat 5+0, dog 5+5", ""},
    {"x/Train/a/*.jpg x/Train/b/*.jpg x/valid/a/*.jpg x/test/b/*.jpg", "a 5+5, b 5+0",
     "x/test/ is not used"},
    {"seg_train/seg_train/a/*.jpg seg_train/seg_train/b/*.jpg seg_test/seg_test/a/*.jpg "
     "seg_test/seg_test/b/*.jpg",
     "a 5+5, b 5+5", ""},
    {"train/a/*.jpg train/b/*.jpg test/a/*.jpg test/c/*.jpg", "a 5+5, b 5+0",
     "such as test/c/0.jpg"},
    {"train/a/*.jpg train/b/*.jpg test/unknown/*.jpg", "a 4+1, b 4+1", "test/ is not used"},
    {"train/cat.*.jpg train/dog.*.jpg test1/*.jpg", "cat 4+1, dog 4+1", "test1/ is not used"},
    {"cat.*.jpg Cat_00*.png dog-*.jpg dog*.jpg", "cat 8+2, dog 8+2", ""},
    {"images/great_dane_*.jpg images/pug_*_jpg.rf.a1.jpg", "great_dane 4+1, pug 4+1", ""},
    {"3_*.png 7_*.png", "3 4+1, 7 4+1", ""},
    {"1*_cat.png 2*_dog.png", "cat 4+1, dog 4+1", ""},
};

START_TEST(layouts_are_recognised)
{
    write_pictures(layouts[_i].names, 5);
    expect_classes(open_set("set"), layouts[_i].classes);
    ASSERT_TOLD(layouts[_i].notice);
}
END_TEST

static const char *const unusable[] = {"cat/*.jpg",
                                       "cat.*.jpg",
                                       "*.jpg",
                                       "IMG_*.jpg DSC_*.jpg",
                                       "cat/cat_*.jpg cat/kitten_*.jpg",
                                       "train/*.jpg test/*.jpg",
                                       ".hidden/a/*.jpg .hidden/b/*.jpg"};

START_TEST(one_class_or_none_shows_the_layouts)
{
    write_pictures(unusable[_i], 5);
    expect_refusal("set", "a folder for each class");
}
END_TEST

START_TEST(clutter_and_links_add_nothing)
{
    write_pictures("cat/*.jpg dog/*.jpg __MACOSX/cat/*.jpg cat/._*.jpg "
                   "cat/.ipynb_checkpoints/*.jpg ../beside/*.jpg ../far/*.jpg",
                   5);
    write_text("set/cat/Thumbs.db", "P6 1 1 255\nrgb");
    write_text("set/cat/notes.txt", "two cats");
    ck_assert(!symlink("..", test_path("set/cat/loop")));
    ck_assert(!symlink("../..", test_path("set/cat/up")));
    ck_assert(!symlink("dog", test_path("set/alias")));
    ck_assert(!symlink("../far", test_path("set/my fox")));
    expect_classes(load_set("set"), "cat 4+1, dog 4+1, my fox 4+1");
    ASSERT_NO_WARNING();
}
END_TEST

static int count_common_tests(const dataset *first, const dataset *second)
{
    int common = 0;
    for (uint32_t i = 0; i < first->counts[SPLIT_TEST]; i++)
        for (uint32_t j = 0; j < second->counts[SPLIT_TEST]; j++)
            common += strcmp(dataset_file(first, SPLIT_TEST, i),
                             dataset_file(second, SPLIT_TEST, j)) == 0;
    return common;
}

START_TEST(the_split_depends_on_the_seed_and_the_names_alone)
{
    write_pictures("cat/*.jpg dog/*.jpg ../copy/dog/*.jpg ../copy/cat/*.jpg", 40);
    dataset *data = open_set("set"), *copy = open_set("copy");
    ck_assert(data->was_split && data->identity == copy->identity);
    ck_assert_int_eq(count_common_tests(data, copy), 16);

    write_picture("cat/new.jpg", 1);
    dataset *grown = open_set("set");
    ck_assert(grown->identity != data->identity);
    ck_assert_int_ge(count_common_tests(data, grown), 15);

    options.seed = 1;
    dataset *other = open_set("copy");
    ck_assert_int_lt(count_common_tests(data, other), 10);
    dataset_free(grown);
    dataset_free(other);

    dataset_hold_out(data, 0.25);
    ck_assert_uint_eq(data->counts[SPLIT_VALIDATION], 16);
    expect_classes(data, "cat 24+8, dog 24+8");
    dataset_limit(copy, SPLIT_TRAIN, 20);
    ck_assert_uint_eq(copy->counts[SPLIT_TRAIN], 20);
    ck_assert(dataset_label(copy, SPLIT_TRAIN, 0) != dataset_label(copy, SPLIT_TRAIN, 19));
    dataset_free(copy);
}
END_TEST

START_TEST(evaluation_matches_classes_by_name)
{
    write_pictures("Dog/*.jpg", 5);
    options.for_evaluation = true;
    dataset *data = open_set("set");
    ASSERT_FAILS(dataset_match_labels(data, (const char *[]){"cat", "dogs"}, 2, &test_error),
                 "'Dog'");
    ASSERT_OK(dataset_match_labels(data, (const char *[]){"fox", "cat", "dog"}, 3, &test_error));
    dataset_test_on_all(data);
    expect_classes(data, "fox 0+0, cat 0+0, dog 0+5");
}
END_TEST

START_TEST(the_description_warns_of_imbalance)
{
    write_pictures("cat/*.jpg", 30);
    write_pictures("dog/*.jpg", 5);
    dataset *data = open_set("set");
    ck_assert(data->uniform && data->height == 6 && data->width == 8 && data->channels == 3);
    ck_assert(!data->digits && !data->symbols);
    ASSERT_OK(dataset_describe(data, &test_error));
    ASSERT_TOLD("cat 24 + 6, dog 4 + 1");
    ASSERT_TOLD("warning: the classes are imbalanced");
    dataset_free(data);
}
END_TEST

void folder_cases(TCase *cases)
{
    tcase_add_loop_test(cases, layouts_are_recognised, 0, COUNT_OF(layouts));
    tcase_add_loop_test(cases, one_class_or_none_shows_the_layouts, 0, COUNT_OF(unusable));
    tcase_add_test(cases, clutter_and_links_add_nothing);
    tcase_add_test(cases, the_split_depends_on_the_seed_and_the_names_alone);
    tcase_add_test(cases, evaluation_matches_classes_by_name);
    tcase_add_test(cases, the_description_warns_of_imbalance);
}
