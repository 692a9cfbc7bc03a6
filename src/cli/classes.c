/* Matches classes by name or by order. */
#include "cli/classes.h"

#include "cli/terminal.h"

bool match_classes(dataset *data, const classifier *subject, cnn_error *error)
{
    const graph *model = subject->model;
    if (dataset_match_labels(data, model->labels, model->label_count, error))
        return true;
    if (subject->labelled)
        return false;
    if (data->label_count != model->label_count) {
        error_append(error, "; the model has no labels, so name its classes with --labels");
        return false;
    }
    print_warning("the model has no labels, so its classes are taken to be in the data set's "
                  "order; --labels names them");
    return true;
}
