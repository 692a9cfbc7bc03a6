/* What the names of files and folders say about classes and splits. */
#ifndef DATASETS_READERS_NAMES_H
#define DATASETS_READERS_NAMES_H

#include <stdbool.h>
#include <stddef.h>

enum {
    NAME_SIZE = 256 /* holds any one name, with its terminator */
};

/* In the order of preference as the split to test on. */
typedef enum name_role {
    ROLE_NONE,
    ROLE_TRAIN,
    ROLE_VALIDATION,
    ROLE_TEST,
} name_role;

enum {
    ROLE_COUNT = ROLE_TEST + 1
};

/* By the words in a name such as "train", "Validation", "seg_test" or "mnist_test.csv". */
name_role role_of_name(const char *name);

/* 0 unless the whole name is a role's word; the more usual the word, the higher. */
size_t role_exactness(const char *name);

typedef enum naming {
    CLASS_FIRST,  /* cat.0.jpg, great_dane_12.png, cat (3).jpg, cat7.jpg, 3_0001.png */
    NUMBER_FIRST, /* 0001_cat.jpg */
} naming;

/* False if the file's name holds no class, as with 0001.jpg and IMG_0001.jpg. */
bool class_in_name(const char *file_name, naming scheme, char class_name[NAME_SIZE]);

#endif
