/* The targets for the files beside a model: its labels and its record. */
#include "tests/fuzz/target.h"

#include "base/size.h"
#include "formats/labels.h"
#include "formats/sidecar.h"

enum {
    CLASSES = 3
};

static bool seed_labels(workshop *shop)
{
    static const char *const lists[] = {
        "cat\ndog\nfox\n",
        "\xef\xbb\xbfindex,name\r\n2,\"fox\"\r\n0,cat\r\n\r\n1,dog,,\r\n",
        "# pets\n1. caf\xe9\n2: dog\n3 fox",
        "Name;Note;Id\nfox;x;3\ncat;;1\ndog;;2\n",
        "['cat', 'dog', 'fox']",
    };
    return add_seed_texts(shop, lists, COUNT_OF(lists)) &&
           add_seed(shop, TEXT_BYTES("\xff\xfex\0\n\0y\0\n\0\x3d\xd8\x00\xde"));
}

static bool read_labels(workshop *shop, bytes input)
{
    const char *path = workshop_write(shop, LABELS_FILE, input);
    graph *model = path ? graph_new(&shop->error) : NULL;
    bool ok = model && labels_read(path, CLASSES, model, &shop->error);
    graph_free(model);
    return ok;
}

static bool seed_record(workshop *shop)
{
    const char *path = workshop_write(shop, "model", TEXT_BYTES("model"));
    graph *model = path ? graph_new(&shop->error) : NULL;
    if (!model)
        return false;
    model->preprocessing = (preprocessing){true, 4, 6, 3, RESIZE_CROP, false, {1, 2, 3}, {4, 5, 6}};
    bool ok = graph_add_label(model, "cat", &shop->error) &&
              graph_set_property(model, "net", "lenet", &shop->error) &&
              sidecar_write(model, path, NULL, &shop->error) &&
              add_seed_file(shop, workshop_path(shop, "model" SIDECAR_SUFFIX));
    graph_free(model);
    return ok;
}

static bool read_record(workshop *shop, bytes input)
{
    const char *path = workshop_write(shop, "model", TEXT_BYTES("model"));
    graph *model = path ? graph_new(&shop->error) : NULL;
    bool ok = model && workshop_write(shop, "model" SIDECAR_SUFFIX, input) &&
              sidecar_read(model, path, NULL, &shop->error);
    graph_free(model);
    return ok;
}

const fuzz_target labels_target = {"labels", seed_labels, read_labels};
const fuzz_target record_target = {"record", seed_record, read_record};
