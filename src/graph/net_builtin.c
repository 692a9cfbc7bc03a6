/* The built-in nets, and finding a net by name. */
#include "base/size.h"
#include "base/suggest.h"
#include "base/text.h"
#include "graph/net.h"
#include "graph/net_phones.h"

#include <unistd.h>

// clang-format off
#define TUTORIAL_DIGITS \
    "input 28x28x1\n" \
    "conv 5x5 32\n" "pool\n" \
    "conv 5x5 64\n" "pool\n"

#define TUTORIAL_VGG \
    "input 150x200x3 classes 2\n" \
    "conv 3x3 64\n" "conv 3x3 64\n" "pool\n" \
    "conv 3x3 128\n" "conv 3x3 128\n" "pool\n" \
    "conv 3x3 256\n" "conv 3x3 256\n" "conv 3x3 256\n" "pool\n"

#define BLOCK(channels) \
    "residual\n" \
    "conv 3x3 " #channels " bn\n" \
    "conv 3x3 " #channels " bn\n" \
    "end\n"

#define HALVING_BLOCK(channels, padding, shortcut_norm) \
    "residual\n" \
    "conv 3x3 " #channels " stride 2 padding " padding " bn\n" \
    "conv 3x3 " #channels " bn\n" \
    "shortcut\n" \
    "conv 1x1 " #channels " stride 2 " shortcut_norm "\n" \
    "end\n"

static const struct {
    const char *name, *summary, *text;
} BUILTINS[] = {
    {"quick-digits", "the default for handwriting",
     "input 28x28x1\n"
     "conv 5x5 32 padding valid bn\n" "pool\n"
     "conv 3x3 32 bn\n" "pool\n"
     "conv 3x3 64 bn\n" "pool\n"
     "conv 3x3 96 bn\n" "conv 3x3 96 bn\n"
     "globalpool max\n"
     "dense classes\n"},

    {"quick-small", "the default for other small images",
     "input 32x32x3\n"
     "whiten 2x2\n" "conv 3x3 32 bn\n" "pool\n"
     "conv 3x3 32 bn\n" "conv 3x3 64 bn\n" "pool\n"
     "conv 3x3 64 bn\n" "conv 3x3 128 bn\n" "pool\n"
     "conv 3x3 128 bn\n"
     "globalpool max\n"
     "dense classes\n"},

    {"quick-photos", "the default for photos",
     "input 128x128x3 classes 2\n"
     "conv 3x3 32 stride 2 bn\n" "pool\n"
     "conv 3x3 32 bn\n" "conv 3x3 32 bn\n" "pool\n"
     "conv 3x3 64 bn\n" "pool\n"
     "conv 3x3 128 bn\n" "conv 3x3 128 bn\n"
     "globalpool max\n"
     "dense classes\n"},

    {"linear", "one dense layer: the first tutorial's classifier",
     "input 28x28x1\n"
     "dense classes\n"},

    {"lenet", "two convolutions, for digits",
     TUTORIAL_DIGITS
     "dense 512\n"
     "dense classes\n"},

    {"mnist", "three convolutions and dropout, for small gray images",
     TUTORIAL_DIGITS
     "conv 5x5 128\n" "pool\n"
     "dense 1024\n"
     "dropout 0.5\n"
     "dense classes\n"},

    {"vgg-small", "the first seven convolutions of VGG-16",
     TUTORIAL_VGG
     "dense 100\n" "dense 100\n"
     "dense classes\n"},

    {"vgg16", "VGG-16, without batch norm",
     TUTORIAL_VGG
     "conv 3x3 512\n" "conv 3x3 512\n" "conv 3x3 512\n" "pool\n"
     "conv 3x3 512\n" "conv 3x3 512\n" "conv 3x3 512\n" "pool\n"
     "dense 4096\n" "dense 4096\n"
     "dense classes\n"},

    {"vgg-mini", "a light VGG with batch norm, for photos",
     "input 128x128x3 classes 2\n"
     "conv 3x3 16 stride 2 bn\n" "pool\n"
     "conv 3x3 32 bn\n" "conv 3x3 32 bn\n" "pool\n"
     "conv 3x3 64 bn\n" "conv 3x3 64 bn\n" "pool\n"
     "conv 3x3 128 bn\n" "conv 3x3 128 bn\n"
     "globalpool\n"
     "dense classes\n"},

    {"resnet8", "the MLPerf Tiny classifier, for small colour images",
     "input 32x32x3\n"
     "conv 3x3 16 bn\n"
     BLOCK(16)
     HALVING_BLOCK(32, "same", "")
     HALVING_BLOCK(64, "same", "")
     "globalpool\n"
     "dense classes\n"},

    {"micro", "small enough for a microcontroller: in int8, 128 kB of flash and 64 kB of RAM",
     "input 64x64x3\n"
     "conv 3x3 16 stride 2 bn\n"
     "conv 3x3 24 stride 2 bn\n"
     "conv 3x3 32 bn\n" "pool\n"
     "conv 3x3 48 bn\n"
     "conv 3x3 64 stride 2 bn\n"
     "conv 3x3 64 bn\n"
     "globalpool\n"
     "dense classes\n"},

    /* Padded as in PyTorch, which differs from SAME at stride 2, so that published weights fit. */
    {"resnet18", "the standard ResNet-18",
     "input 224x224x3 classes 1000\n"
     "conv 7x7 64 stride 2 padding 3 bn\n"
     "pool 3x3 stride 2 padding 1\n"
     BLOCK(64) BLOCK(64)
     HALVING_BLOCK(128, "1", "bn") BLOCK(128)
     HALVING_BLOCK(256, "1", "bn") BLOCK(256)
     HALVING_BLOCK(512, "1", "bn") BLOCK(512)
     "globalpool\n"
     "dense classes\n"},

    {"mobilenet-v2", "MobileNetV2", MOBILENET_V2},
    {"mobilenet-v3-small", "MobileNetV3-Small", MOBILENET_V3_SMALL},
    {"mobilenet-v3-large", "MobileNetV3-Large", MOBILENET_V3_LARGE},
    {"efficientnet-b0", "EfficientNet-B0", EFFICIENTNET_B0},
    {"efficientnet-lite0", "EfficientNet-Lite0", EFFICIENTNET_LITE0},
};
// clang-format on

const char *net_builtin_name(int index)
{
    return index >= 0 && index < (int)COUNT_OF(BUILTINS) ? BUILTINS[index].name : NULL;
}

static int find_builtin(const char *name)
{
    for (int i = 0; net_builtin_name(i); i++)
        if (strcmp(name, BUILTINS[i].name) == 0)
            return i;
    return -1;
}

bool net_is_builtin(const char *name)
{
    return find_builtin(name) >= 0;
}

static void explain_unknown(const char *name, cnn_error *error)
{
    suggestions nearest = {.typed = name};
    error_set(error, CNN_ERROR_IO, "'%s' is neither a file nor a built-in net (", name);
    for (int i = 0; net_builtin_name(i); i++) {
        suggestions_offer(&nearest, BUILTINS[i].name);
        error_append(error, "%s%s", i ? ", " : "", BUILTINS[i].name);
    }
    error_append(error, ")");
    if (suggestions_likely(&nearest))
        error_append(error, "; did you mean '%s'?", suggestions_likely(&nearest));
}

static net *read_net(const char *path, cnn_error *error)
{
    mapped_file file;
    if (!file_map(path, &file, error))
        return NULL;
    region memory = {0};
    const char *text = NULL;
    if (file.contents.size > MAX_NET_BYTES)
        error_set(error, CNN_ERROR_INVALID, "too long for the text of a net");
    else
        text = text_decode(&memory, file.contents, error);
    if (!text)
        error_prefix(error, "%s", path);
    net *design = text ? net_parse(path, text, error) : NULL;
    region_free(&memory);
    file_unmap(&file);
    return design;
}

net *net_load(const char *name, cnn_error *error)
{
    int index = find_builtin(name);
    if (index >= 0) {
        net *design = net_parse(name, BUILTINS[index].text, error);
        if (design)
            design->summary = BUILTINS[index].summary;
        return design;
    }
    if (access(name, F_OK) == 0)
        return read_net(name, error);
    explain_unknown(name, error);
    return NULL;
}
