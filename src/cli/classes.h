/* Lines a data set's classes up with a model's, for the commands that score one on the other. */
#ifndef CLI_CLASSES_H
#define CLI_CLASSES_H

#include "api/classifier.h"
#include "datasets/dataset.h"

/* By name; for a model without labels by order, with a warning. */
bool match_classes(dataset *data, const classifier *subject, cnn_error *error);

#endif
