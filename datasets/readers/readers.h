/* The readers. Each adds classes and samples to a new data set, and sets its kind. */
#ifndef DATASETS_READERS_READERS_H
#define DATASETS_READERS_READERS_H

#include "datasets/readers/names.h"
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
/* Whether the folder has files with the names of MNIST's or EMNIST's. */
bool idx_is_in(const char *folder);
/* How many of MNIST's four files are in the folder. */
int idx_count_files(const char *folder);
/* "mnist" or "fashion-mnist", whose files have the same names, by the first labels; or NULL. */
const char *idx_recognise(const char *folder);
/* `name` is that of the file that the user gave, or "". With `whole`, both splits must be there. */
bool idx_read(dataset *data, const char *folder, const char *name, bool whole, cnn_error *error);
/* Swaps the rows and columns of the samples from `first` on if the file at `path` is named as
 * EMNIST's are, which have them the other way round. */
void idx_turn_emnist(const dataset *data, const char *path, size_t first);

bool cifar_is_file_name(const char *name);
bool cifar_is_in(const char *folder);
bool cifar_read(dataset *data, const char *folder, cnn_error *error);

/* A table of files and labels, or of labels and pixels. */
typedef struct csv_source {
    const char *path;
    const char *place; /* its folder below the store's, with a last slash; or "" */
    name_role role;
    /* Set on reading: */
    bool is_sure;   /* a heading or a flag says which column holds the labels */
    bool has_paths; /* it names the pictures' folders too */
} csv_source;

static inline bool asks_for_table(const table_options *given)
{
    return given->file_column || given->label_column || given->images;
}

/* Makes the folder of --images, if that is given, the store's. */
bool csv_choose_folder(dataset *data, cnn_error *error);
/* Succeeds if the table has labels for this split, and pictures that are there. Adds nothing. */
bool csv_try(dataset *data, csv_source *source, dataset_split split, cnn_error *error);
/* A failure with CNN_ERROR_ARGUMENT is one that a flag would settle. */
bool csv_read(dataset *data, csv_source *source, dataset_split split, cnn_error *error);
/* Puts the samples and classes in order, once all are read. */
bool csv_finish(dataset *data, cnn_error *error);

/* Pictures that are labelled by their folders, their names, or a table beside them. */
bool folder_read(dataset *data, cnn_error *error);

#endif
