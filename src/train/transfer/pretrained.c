/* Finds the model that --from names. */
#include "train/transfer/pretrained.h"

#include "base/path.h"
#include "base/size.h"
#include "base/units.h"
#include "datasets/download.h"
#include "formats/load.h"
#include "passes/passes.h"

#include <dirent.h>
#include <stdlib.h>
#include <strings.h>

#define HUB "https://huggingface.co"
#define WEIGHTS_FILE "model.safetensors"

typedef struct published_net {
    const char *name, *repository, *licence;
    remote_file weights;
    const char *whole, *end; /* of a part of another net: that one's name, and the last tensor */
} published_net;

#define RESNET18                                                                                   \
    "timm/resnet18.a1_in1k", "Apache-2.0",                                                         \
    {                                                                                              \
        WEIGHTS_FILE, 46807446, "80c49dee3da4822c009c5a7fe591e9223c5a2cfcf95a4067ca4dfb5a7b89c612" \
    }

static const published_net PUBLISHED[] = {
    {"resnet18", RESNET18},
    {"resnet18-small", RESNET18, "resnet18", "layer3.1.relu_1"},
    {"resnet50",
     "timm/resnet50.a1_in1k",
     "Apache-2.0",
     {WEIGHTS_FILE, 102469840, "773525d5821de224f8f30c33377b7a795d7863e08522698200d3217d3f2a41bb"}},
    {"mobilenet-v2",
     "timm/mobilenetv2_100.ra_in1k",
     "Apache-2.0",
     {WEIGHTS_FILE, 14184144, "55ea4fb3a96010b933710ebf44fc965b070d5cd054d3f35e44f2d1320b4a714e"}},
    {"mobilenet-v3-small",
     "timm/mobilenetv3_small_100.lamb_in1k",
     "Apache-2.0",
     {WEIGHTS_FILE, 10241912, "46d2c063b18125884c48937afa4c49e18128869e52e8db96df48bf0a4d7ff697"}},
    {"mobilenet-v3-large",
     "timm/mobilenetv3_large_100.ra_in1k",
     "Apache-2.0",
     {WEIGHTS_FILE, 22058321, "f425af34cc1cead2b5d6211f789a1f30b94835dc32f9c0fcc5a916e4fd2dde85"}},
    {"efficientnet-b0",
     "timm/efficientnet_b0.ra_in1k",
     "Apache-2.0",
     {WEIGHTS_FILE, 21355344, "d569899762ea9b1384ee07f4af64805cf8caa1c55f9253ebb1080dc40e87a2cd"}},
    {"efficientnet-lite0",
     "timm/efficientnet_lite0.ra_in1k",
     "Apache-2.0",
     {WEIGHTS_FILE, 18802812, "96c33bc4ce15e6f834b0f7da41d4bae33547fff1e88e0ba1e812a148693d5dd4"}},
};

/* A published name wins over a file of that name, which ./ then tells apart. */
static const published_net *find_published(const char *name)
{
    FOR_EACH (const published_net, each, PUBLISHED, COUNT_OF(PUBLISHED))
        if (strcasecmp(name, each->name) == 0 || strcasecmp(name, each->repository) == 0)
            return each;
    return NULL;
}

static bool is_offline(void)
{
    const char *value = getenv("HF_HUB_OFFLINE");
    return value && (!strcmp(value, "1") || !strcasecmp(value, "true") ||
                     !strcasecmp(value, "yes") || !strcasecmp(value, "on"));
}

static bool fetch(const published_net *wanted, const char *folder, const char *path,
                  const observer *watcher, region *memory, cnn_error *error)
{
    const char *hub = getenv("HF_ENDPOINT");
    if (!hub || !*hub)
        hub = HUB;
    const char *address = region_format(memory, error, "%s%s%s/resolve/main", hub,
                                        hub[strlen(hub) - 1] == '/' ? "" : "/", wanted->repository);
    if (!address)
        return false;
    if (is_offline()) {
        error_set(error, CNN_ERROR_IO, "HF_HUB_OFFLINE forbids a download");
    } else {
        observer_notice(watcher, NOTICE_INFO, "fetching %s (%s) into %s", wanted->repository,
                        format_bytes(wanted->weights.size).text, folder);
        if (path_make_folder(folder, error) &&
            download(&wanted->weights, (const char *[]){address, NULL}, path, watcher, error))
            return true;
    }
    if (error->status == CNN_ERROR_IO) {
        error_prefix(error, "%s", wanted->name);
        error_append(error, "\nget %s/%s/resolve/main/%s in another way, and name it with --from",
                     HUB, wanted->repository, WEIGHTS_FILE);
    }
    return false;
}

static const char *locate_published(const published_net *wanted, const observer *watcher,
                                    region *memory, cnn_error *error)
{
    const char *models = path_in_cache(memory, "models", error);
    const char *folder =
        models ? path_join(memory, models, wanted->whole ? wanted->whole : wanted->name, error)
               : NULL;
    const char *path = folder ? path_join(memory, folder, WEIGHTS_FILE, error) : NULL;
    if (!path)
        return NULL;
    observer_notice(watcher, NOTICE_INFO,
                    "%s is %s, trained on ImageNet and published under the licence %s",
                    wanted->name, wanted->repository, wanted->licence);
    if (path_is_file(path)) {
        if (download_is_intact(&wanted->weights, path))
            return path;
        observer_notice(watcher, NOTICE_WARNING, "%s is damaged, and is fetched again", path);
    }
    const char *copy = download_find_in_hub_cache(&wanted->weights, wanted->repository, memory);
    if (!copy)
        return fetch(wanted, folder, path, watcher, memory, error) ? path : NULL;
    observer_notice(watcher, NOTICE_INFO, "using %s, which is in Hugging Face's cache", copy);
    return copy;
}

static bool is_named_as_model(const char *name)
{
    model_format format;
    return name[0] != '.' && (format_from_extension(name, &format) ||
                              strcasecmp(path_extension(name), ".safetensors") == 0);
}

/* A folder that is not a model itself stands for the one model in it. */
static const char *locate_in_folder(const char *path, region *memory, cnn_error *error)
{
    model_format format;
    if (sniff_path(path, &format, error))
        return path;
    const char *found = NULL;
    int count = 0;
    DIR *folder = opendir(path);
    for (const struct dirent *entry; folder && (entry = readdir(folder));)
        if (is_named_as_model(entry->d_name) && count++ == 0)
            found = path_join(memory, path, entry->d_name, error);
    if (folder)
        closedir(folder);
    if (count != 1)
        error_set(error, CNN_ERROR_INVALID, "%s: the folder holds %s; name the model's file", path,
                  count ? "several models" : "no model");
    return count == 1 ? found : NULL;
}

static void explain_unknown(const char *name, cnn_error *error)
{
    error_set(error, CNN_ERROR_IO,
              "--from %s: there is no such file, and the nets that can be fetched are", name);
    for (size_t i = 0; i < COUNT_OF(PUBLISHED); i++)
        error_append(error, "%s %s", i ? "," : "", PUBLISHED[i].name);
}

static graph *load_published(const published_net *wanted, const char *path, cnn_error *error)
{
    net *design = net_is_builtin(wanted->name) ? net_load(wanted->name, error) : NULL;
    load_options options = {.design = design && net_names_weights(design) ? design : NULL};
    graph *model = model_load(path, &options, NULL, error);
    net_free(design);
    if (!model || !wanted->end)
        return model;
    int end = graph_require(model, wanted->end, error);
    if (end != NO_TENSOR && pass_cut(model, NULL, 0, &end, 1, error))
        return model;
    graph_free(model);
    return NULL;
}

graph *pretrained_load(const char *name, const net *design, const observer *watcher,
                       cnn_error *error)
{
    region memory = {0};
    const published_net *published = find_published(name);
    const char *path = published              ? locate_published(published, watcher, &memory, error)
                       : path_is_folder(name) ? locate_in_folder(name, &memory, error)
                                              : name;
    load_options options = {.watcher = watcher,
                            .design = design && net_names_weights(design) ? design : NULL};
    graph *model = !path       ? NULL
                   : published ? load_published(published, path, error)
                               : model_load(path, &options, NULL, error);
    if (!model && path == name && error->status == CNN_ERROR_IO && !path_is_file(name) &&
        !path_is_folder(name))
        explain_unknown(name, error);
    region_free(&memory);
    return model;
}

const char *pretrained_title(const char *name, region *memory, cnn_error *error)
{
    const published_net *published = find_published(name);
    if (published)
        return published->name;
    size_t length = strlen(name);
    while (length > 1 && name[length - 1] == '/')
        length--;
    const char *trimmed = region_text(memory, name, length, error);
    return trimmed ? path_name(trimmed) : NULL;
}

uint64_t pretrained_hash(const graph *model)
{
    uint64_t hash = 0;
    FOR_EACH (const tensor, item, model->tensors, model->tensor_count)
        if (item->data)
            hash = hash_bytes(hash, item->data, tensor_bytes(item));
    return hash;
}
