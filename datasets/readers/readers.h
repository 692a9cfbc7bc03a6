/* The readers. Each adds classes and samples to a new data set, and sets its kind. */
#ifndef DATASETS_READERS_READERS_H
#define DATASETS_READERS_READERS_H

#include "datasets/store.h"

/* For the end of a message. */
#define ACCEPTED_LAYOUTS                                                                           \
    "\nthe layouts that can be read are:"                                                          \
    "\n  a folder for each class   pets/cat/a.jpg, pets/dog/b.jpg"                                 \
    "\n  the same in two parts     pets/train/cat/a.jpg, pets/test/cat/b.jpg (or val/)"            \
    "\n  the class in each name    pets/cat.0.jpg, pets/dog_001.png"                               \
    "\n  a CSV file                of file and label, or of label and pixels"                      \
    "\n  MNIST's IDX files, or CIFAR-10's binary ones"

enum {
    IDX_FILES = 4
};

bool idx_is_file_name(const char *name);
/* How many of the four files are in the folder. */
int idx_count_files(const char *folder);
/* "mnist" or "fashion-mnist", whose files have the same names, by the first labels; or NULL. */
const char *idx_recognise(const char *folder);
/* With `whole`, both parts must be there. */
bool idx_read(dataset *data, const char *folder, bool whole, cnn_error *error);

bool cifar_is_file_name(const char *name);
bool cifar_is_in(const char *folder);
bool cifar_read(dataset *data, const char *folder, cnn_error *error);

/* A table of files and labels, or of labels and pixels. `test_path`, which may be NULL, is a second
 * table for the test part; it is passed over if it has no labels. */
bool csv_read(dataset *data, const char *path, const char *test_path, cnn_error *error);

/* Pictures that are labelled by their folders, their names, or a table beside them. */
bool folder_read(dataset *data, const char *folder, cnn_error *error);

#endif
