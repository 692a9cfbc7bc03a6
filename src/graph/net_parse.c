/* Reads the text of a net. */
#include "base/size.h"
#include "base/suggest.h"
#include "base/text.h"
#include "graph/net_words.h"

#include <stdlib.h>

enum {
    MAX_WORDS = 24,
    DEFAULT_CLASSES = 10,
};

#define MISTAKE(error, ...) FAIL(error, CNN_ERROR_INVALID, __VA_ARGS__)

static const char *const LAYER_WORDS[LAYER_KIND_COUNT] = {
    "conv",       "depthwise", "whiten",   "dense",    "pool", "avgpool",
    "globalpool", "dropout",   "residual", "shortcut", "end",  "excite",
};

static const char *const ACTIVATION_WORDS[ACTIVATION_COUNT] = {"", "relu6", "swish", "hardswish"};

/* Lines that people expect to need. */
static const struct {
    const char *word, *advice;
} NEEDLESS[] = {
    {"relu", "each conv and dense but the last has a ReLU already"},
    {"softmax", "a softmax follows the last layer already"},
    {"flatten", "dense flattens its input itself"},
    {"bn", "write 'bn' at the end of the conv or dense line"},
    {"batchnorm", "write 'bn' at the end of the conv or dense line"},
    {"maxpool", "'pool' is the max-pool"},
};

typedef struct words {
    char *items[MAX_WORDS];
    int count, next;
} words;

const char *layer_word(layer_kind kind)
{
    return LAYER_WORDS[kind];
}

const char *activation_word(layer_activation kind)
{
    return ACTIVATION_WORDS[kind];
}

window layer_default_window(layer_kind kind, int height, int width)
{
    bool pools = layer_is_pool(kind);
    return (window){.size = {height, width},
                    .stride = {pools ? height : 1, pools ? width : 1},
                    .dilation = {1, 1},
                    .padding = PADDING_SAME};
}

/* Lowers the case, drops the comment, and spells separators and the times sign one way. */
static void simplify(char *line)
{
    char *to = line;
    for (const char *from = line; *from && *from != '#'; from++) {
        char letter = *from;
        if (strncmp(from, "\u00d7", 2) == 0 || strncmp(from, "\u00a0", 2) == 0)
            letter = *++from == '\x97' ? 'x' : ' ';
        else if (strchr("\t\v\f=:;", letter))
            letter = ' ';
        else if (letter >= 'A' && letter <= 'Z')
            letter = (char)(letter - 'A' + 'a');
        *to++ = letter;
    }
    *to = '\0';
}

static bool split(char *line, words *result, cnn_error *error)
{
    *result = (words){0};
    simplify(line);
    char *rest = NULL;
    for (char *word = strtok_r(line, " ,", &rest); word; word = strtok_r(NULL, " ,", &rest)) {
        if (result->count == MAX_WORDS)
            return MISTAKE(error, "too many words for one layer");
        result->items[result->count++] = word;
    }
    return true;
}

static const char *peek(const words *line)
{
    return line->next < line->count ? line->items[line->next] : "";
}

static bool take_if(words *line, const char *word)
{
    bool found = strcmp(peek(line), word) == 0;
    line->next += found;
    return found;
}

static bool is_digit(char letter)
{
    return letter >= '0' && letter <= '9';
}

static bool expected(const words *line, const char *what, cnn_error *error)
{
    if (!*peek(line))
        return MISTAKE(error, "expected %s at the end of the line", what);
    return MISTAKE(error, "expected %s, not '%.40s'", what, peek(line));
}

/* Takes up to `most` numbers joined by x, and returns how many there were, or 0 on failure. */
static int take_numbers(words *line, int32_t *values, int most, int low, int high, const char *what,
                        cnn_error *error)
{
    const char *at = peek(line);
    for (int count = 0; count < most && is_digit(*at); at++) {
        int64_t value = 0;
        for (; is_digit(*at); at++)
            value = MIN(value * 10 + (*at - '0'), INT32_MAX);
        if (value < low || value > high)
            return MISTAKE(error, "'%.40s' is outside %d to %d", peek(line), low, high);
        values[count++] = (int32_t)value;
        if (!*at) {
            line->next++;
            return count;
        }
        if (*at != 'x')
            break;
    }
    return expected(line, what, error);
}

/* "3x5", or "3" for both. */
static bool take_pair(words *line, int32_t pair[2], int low, const char *what, cnn_error *error)
{
    int count = take_numbers(line, pair, 2, low, MAX_NET_SIDE, what, error);
    if (count == 1)
        pair[1] = pair[0];
    return count > 0;
}

static bool take_units(words *line, int *units, const char *what, cnn_error *error)
{
    int32_t value = 0;
    if (!take_numbers(line, &value, 1, 1, MAX_NET_UNITS, what, error))
        return false;
    *units = value;
    return true;
}

/* By hand, because strtod follows the locale. */
static bool take_rate(words *line, float *rate, cnn_error *error)
{
    const char *at = peek(line);
    at += *at == '0';
    bool valid = strcmp(peek(line), "0") == 0 || (at[0] == '.' && is_digit(at[1]));
    double value = 0, place = 1;
    if (*at == '.')
        for (at++; is_digit(*at); at++)
            value += (*at - '0') * (place /= 10);
    *rate = (float)value;
    if (!valid || *at || *rate >= 1)
        return expected(line, "the share to drop, below 1, such as 0.5", error);
    line->next++;
    return true;
}

static bool take_padding(words *line, window *frame, cnn_error *error)
{
    memset(frame->before, 0, sizeof frame->before);
    if (take_if(line, "same"))
        frame->padding = PADDING_SAME;
    else if (take_if(line, "valid"))
        frame->padding = PADDING_VALID;
    else if (take_pair(line, frame->before, 0, "same, valid or a number of cells", error))
        frame->padding = PADDING_EXPLICIT;
    else
        return false;
    memcpy(frame->after, frame->before, sizeof frame->after);
    return true;
}

/* The names point into the text, which the net keeps. */
static bool take_stored_names(words *line, net_layer *layer, cnn_error *error)
{
    int count = layer->batch_norm || layer->kind == LAYER_EXCITE ? 2 : 1;
    if (line->count - line->next != count)
        return MISTAKE(error, "'weights' ends the line, with %s",
                       count == 1          ? "the layer's name"
                       : layer->batch_norm ? "the names of the layer and of its batch norm"
                                           : "the names of the two layers");
    for (int i = 0; i < count; i++)
        layer->stored[i] = line->items[line->next++];
    return true;
}

static bool take_option(words *line, net_layer *layer, cnn_error *error)
{
    bool convolves = layer_is_convolution(layer->kind), weighs = layer_has_weights(layer->kind);
    bool slides = convolves || layer_is_pool(layer->kind);
    if (slides && take_if(line, "stride"))
        return take_pair(line, layer->window.stride, 1, "a stride such as 2", error);
    if (slides && take_if(line, "padding"))
        return take_padding(line, &layer->window, error);
    if (convolves && take_if(line, "dilation"))
        return take_pair(line, layer->window.dilation, 1, "a dilation such as 2", error);
    if (weighs && take_if(line, "bn"))
        return layer->batch_norm = true;
    if ((weighs || layer->kind == LAYER_END) && take_if(line, "linear"))
        return layer->linear = true;
    if (layer->kind == LAYER_GLOBAL_POOL && take_if(line, "max"))
        return layer->maximum = true;
    bool excites = layer->kind == LAYER_EXCITE;
    if (excites && take_if(line, "hard"))
        return layer->hard_gate = true;
    for (int kind = ACTIVATION_RELU6; (weighs || excites) && kind < ACTIVATION_COUNT; kind++) {
        if (take_if(line, ACTIVATION_WORDS[kind])) {
            layer->activation = (layer_activation)kind;
            return true;
        }
    }
    if ((weighs || excites) && take_if(line, "weights"))
        return take_stored_names(line, layer, error);
    const char *options =
        convolves ? "stride, padding, dilation, bn, linear, relu6, swish, hardswish or weights"
        : slides  ? "stride or padding"
        : weighs  ? "bn, linear, relu6, swish, hardswish or weights"
        : excites ? "hard, relu6, swish, hardswish or weights"
                  : "the end of the line";
    return expected(line, options, error);
}

static bool take_arguments(words *line, net_layer *layer, cnn_error *error)
{
    int32_t size[2] = {2, 2};
    bool convolves = layer_is_convolution(layer->kind), pools = layer_is_pool(layer->kind);
    bool whitens = layer->kind == LAYER_WHITEN;
    if ((convolves || whitens || (pools && is_digit(*peek(line)))) &&
        !take_pair(line, size, 1, "a size such as 3x3", error))
        return false;
    if (convolves || whitens || pools)
        layer->window = layer_default_window(layer->kind, size[0], size[1]);
    switch (layer->kind) {
    case LAYER_CONV:
    case LAYER_EXCITE:
        return take_units(line, &layer->units, "the number of channels", error);
    case LAYER_WHITEN:
        layer->window.padding = PADDING_VALID;
        return MAX(size[0], size[1]) <= MAX_WHITENED_SIDE ||
               MISTAKE(error, "'whiten' takes patches of at most %d pixels a side",
                       MAX_WHITENED_SIDE);
    case LAYER_DENSE:
        layer->units = UNITS_OF_CLASSES;
        return take_if(line, "classes") || take_if(line, "n") ||
               take_units(line, &layer->units, "the number of units, or 'classes'", error);
    case LAYER_DROPOUT:
        return take_rate(line, &layer->rate, error);
    default:
        return true;
    }
}

static bool take_kind(words *line, layer_kind *kind, cnn_error *error)
{
    suggestions nearest = {.typed = peek(line)};
    for (int i = 0; i < LAYER_KIND_COUNT; i++) {
        *kind = (layer_kind)i;
        if (take_if(line, LAYER_WORDS[i]))
            return true;
        suggestions_offer(&nearest, LAYER_WORDS[i]);
    }
    suggestions_offer(&nearest, "input");
    error_set(error, CNN_ERROR_INVALID, "'%.40s' is not a layer; ", nearest.typed);
    for (size_t i = 0; i < COUNT_OF(NEEDLESS); i++)
        if (strcmp(nearest.typed, NEEDLESS[i].word) == 0) {
            error_append(error, "%s", NEEDLESS[i].advice);
            return false;
        }
    if (suggestions_likely(&nearest)) {
        error_append(error, "did you mean '%s'?", suggestions_likely(&nearest));
        return false;
    }
    for (int i = 0; i <= LAYER_RESIDUAL; i++)
        error_append(error, "%s%s", i ? ", " : "the layers are ", LAYER_WORDS[i]);
    error_append(error, ", excite, and comments start with #");
    return false;
}

static bool take_input(words *line, net *design, cnn_error *error)
{
    static const char what[] = "a size such as 28x28x1 (height, width, channels)";
    if (design->height || design->layer_count)
        return MISTAKE(error, "a net has one input line, before its layers");
    int32_t size[3] = {0};
    int count = take_numbers(line, size, 3, 1, MAX_NET_SIDE, what, error);
    if (count == 0)
        return false;
    if (count == 1)
        return MISTAKE(error, "expected %s", what);
    if (count == 3 && size[2] != 1 && size[2] != 3)
        return MISTAKE(error, "an input has 1 channel or 3, written last as in 32x32x3");
    design->height = size[0];
    design->width = size[1];
    design->channels = size[2];
    if (take_if(line, "classes") &&
        !take_units(line, &design->classes, "the number of classes", error))
        return false;
    return !*peek(line) || expected(line, "'classes' or the end of the line", error);
}

static bool parse_line(net *design, char *text, int number, cnn_error *error)
{
    words line;
    if (!split(text, &line, error))
        return false;
    if (line.count == 0)
        return true;
    if (take_if(&line, "input"))
        return take_input(&line, design, error);

    net_layer layer = {.line = number};
    if (!take_kind(&line, &layer.kind, error) || !take_arguments(&line, &layer, error))
        return false;
    while (*peek(&line))
        if (!take_option(&line, &layer, error))
            return false;
    if (layer.kind == LAYER_WHITEN && design->layer_count > 0)
        return MISTAKE(error, "'whiten' works on pixels, so it must be the first layer");
    if (design->layer_count == MAX_NET_LAYERS)
        return FAIL(error, CNN_ERROR_UNSUPPORTED, "a net has at most %d layers", MAX_NET_LAYERS);
    if (!memory_reserve(&design->layers, &design->layer_room, (size_t)design->layer_count + 1,
                        sizeof layer, error))
        return false;
    design->layers[design->layer_count++] = layer;
    return true;
}

/* `*open` is the line that began the branch that we are in, or NULL. */
static bool check_place(const net_layer *layer, bool last, const net_layer **open, cnn_error *error)
{
    bool closes = layer->kind == LAYER_SHORTCUT || layer->kind == LAYER_END;
    if (layer->kind == LAYER_RESIDUAL && *open)
        return MISTAKE(error, "residual blocks cannot be nested; is an 'end' missing?");
    if (closes && !*open)
        return MISTAKE(error, "'%s' has no 'residual' before it", layer_word(layer->kind));
    if (layer->kind == LAYER_SHORTCUT && (*open)->kind == LAYER_SHORTCUT)
        return MISTAKE(error, "a residual block has one shortcut");
    if (closes && layer[-1].kind == LAYER_RESIDUAL)
        return MISTAKE(error, "the residual block has no layers");
    if (closes || layer->kind == LAYER_RESIDUAL)
        *open = layer->kind == LAYER_END ? NULL : layer;

    if (!last)
        return layer->units != UNITS_OF_CLASSES ||
               MISTAKE(error, "'dense classes' gives the logits, so it must be the last layer");
    if (*open)
        return MISTAKE(error, "the block at line %d has no 'end'", (*open)->line);
    if (layer->kind != LAYER_DENSE || layer->batch_norm || layer->activation)
        return MISTAKE(error, "the last layer must be 'dense classes'");
    return true;
}

/* A layer without a name would keep weights of zero. */
static bool check_names(const net *design, const net_layer *layer, cnn_error *error)
{
    return !(layer_has_weights(layer->kind) || layer->kind == LAYER_EXCITE ||
             layer->kind == LAYER_WHITEN) ||
           (layer->stored[0] != NULL) == net_names_weights(design) ||
           MISTAKE(error, "either every layer names its 'weights', or none does");
}

static bool parse(net *design, const char *text, cnn_error *error)
{
    size_t length = strlen(text);
    if (length > MAX_NET_BYTES)
        return FAIL(error, CNN_ERROR_UNSUPPORTED, "%s: too long for a net", design->name);
    char *rest = text_decode(&design->memory, (bytes){(const uint8_t *)text, length}, error);
    if (!rest)
        return FAIL_IN(error, "%s", design->name);
    int number = 1;
    for (char *line = text_next_line(&rest); line; line = text_next_line(&rest), number++)
        if (!parse_line(design, line, number, error))
            return FAIL_IN(error, "%s, line %d", design->name, number);
    if (design->layer_count == 0)
        return MISTAKE(error, "%s: the net has no layers; 'cnn nets mnist' prints an example",
                       design->name);

    const net_layer *open = NULL;
    for (int i = 0; i < design->layer_count; i++)
        if (!check_place(&design->layers[i], i == design->layer_count - 1, &open, error) ||
            !check_names(design, &design->layers[i], error))
            return FAIL_IN(error, "%s, line %d", design->name, design->layers[i].line);
    int last_units = design->layers[design->layer_count - 1].units;
    if (!design->classes)
        design->classes = last_units == UNITS_OF_CLASSES ? DEFAULT_CLASSES : last_units;
    return true;
}

net *net_parse(const char *name, const char *text, cnn_error *error)
{
    net *design = memory_new(1, sizeof *design, error);
    if (!design)
        return NULL;
    design->name = region_text(&design->memory, name, strlen(name), error);
    if (design->name && parse(design, text, error))
        return design;
    net_free(design);
    return NULL;
}

void net_free(net *design)
{
    if (!design)
        return;
    region_free(&design->memory);
    free(design->layers);
    free(design);
}
