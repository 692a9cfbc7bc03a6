/* Picks the reader that lists a file. */
#include "check/model_file.h"

#include "base/size.h"
#include "formats/listing/from_graph.h"
#include "formats/listing/infer.h"
#include "formats/listing/walk.h"
#include "formats/tensorflow/tensorflow.h"
#include "passes/passes.h"
#include "runtime/infer.h"

#include <math.h>
#include <sys/stat.h>

static listing *list_one_file(const char *path, const format_entry *reader, cnn_error *error)
{
    mapped_file mapping = {0};
    if (!file_map(path, &mapping, error))
        return NULL;
    listing *list = reader->list(mapping.contents, path, error);
    if (!list || (reader->infer && !reader->infer(list, error))) {
        listing_free(list);
        file_unmap(&mapping);
        error_prefix(error, "%s", path);
        return NULL;
    }
    list->file = mapping;
    return list;
}

bool model_file_open(model_file *file, const char *path, cnn_error *error)
{
    *file = (model_file){.path = path};
    if (!sniff_path(path, &file->format, error))
        return false;
    const format_entry *reader = format_of(file->format);
    if (reader->is_tensorflow) {
        file->list = tensorflow_list(path, file->format, error);
    } else if (reader->list) {
        file->list = list_one_file(path, reader, error);
    } else {
        file->source = model_load(path, NULL, NULL, error);
        file->list = file->source ? listing_from_graph(file->source, error) : NULL;
    }
    if (!file->list)
        return false;
    struct stat status;
    if (stat(path, &status) == 0 && S_ISREG(status.st_mode))
        file->list->file_size = (uint64_t)status.st_size;
    return (listing_infer(file->list, error) && listing_find_io(file->list, error)) ||
           FAIL_IN(error, "%s", path);
}

void model_file_close(model_file *file)
{
    listing_free(file->list);
    graph_free(file->source);
    *file = (model_file){0};
}

/* A keep_prob of unknown rank hides every shape after it. This counts a second listing, in which
 * all such inputs but the first are scalars. */
static bool count_flops_with_scalar_inputs(const char *path, double *flops, cnn_error *error)
{
    model_file copy;
    summary totals;
    bool ok = model_file_open(&copy, path, error);
    for (int i = 1; ok && i < copy.list->input_count; i++) {
        shape *form = &copy.list->tensors[copy.list->inputs[i].tensor].shape;
        form->rank = MAX(form->rank, 0);
    }
    ok = ok && listing_infer(copy.list, error) &&
         summarise(copy.list, &totals, &copy.list->memory, error);
    if (ok)
        *flops = totals.flops;
    model_file_close(&copy);
    return ok;
}

/* For formats whose layers keep their weights in many ways. NaN if the model cannot be run. */
static double count_flops_of_graph(const char *path)
{
    cnn_error unused;
    summary totals = {.flops = NAN};
    graph *model = model_load(path, NULL, NULL, &unused);
    listing *list = model && pass_optimise(model, &unused) && infer_graph(model, &unused)
                        ? listing_from_graph(model, &unused)
                        : NULL;
    bool ok = list && summarise(list, &totals, &list->memory, &unused);
    listing_free(list);
    graph_free(model);
    return ok ? totals.flops : NAN;
}

bool model_file_summarise(const model_file *file, summary *totals, region *memory, cnn_error *error)
{
    if (!summarise(file->list, totals, memory, error))
        return false;
    bool may_have_scalars = listing_is_tensorflow(file->list) && file->list->input_count > 1;
    if (format_of(file->format)->import)
        totals->flops = count_flops_of_graph(file->path);
    return !isnan(totals->flops) || !may_have_scalars ||
           count_flops_with_scalar_inputs(file->path, &totals->flops, error);
}
