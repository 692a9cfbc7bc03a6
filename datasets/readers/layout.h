/* Works out how the pictures below one folder are labelled. */
#ifndef DATASETS_READERS_LAYOUT_H
#define DATASETS_READERS_LAYOUT_H

#include "datasets/readers/names.h"
#include "image/walk.h"

/* The pictures below a folder: a run of a sorted list, whose names share `prefix` bytes. */
typedef struct subtree {
    const picture_file *files;
    size_t count, prefix;
} subtree;

/* Steps through the folders directly in `tree`; start with `*position` 0. False after the last. */
bool subtree_next(subtree tree, size_t *position, subtree *folder, char name[NAME_SIZE]);

typedef enum labelling {
    LABELLED_NOT,
    LABELLED_BY_FOLDER,
    LABELLED_BY_NAME,
} labelling;

typedef struct layout {
    subtree tree; /* where the classes are, which may be deeper than where the search began */
    labelling kind;
    naming scheme;
    size_t classes;
} layout;

bool layout_find(subtree tree, layout *found, cnn_error *error);

/* False if the layout gives this file no class. */
bool layout_class(const layout *found, const picture_file *file, char class_name[NAME_SIZE]);

#endif
