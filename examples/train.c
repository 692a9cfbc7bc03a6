/* Trains a net on arrays to tell rows from columns, and exports it.
 *
 *     cc train.c $(pkg-config --cflags --libs cnn) -o train
 *     ./train stripes.tflite
 */
#include <cnn/train.h>
#include <stdio.h>

enum {
    COUNT = 320,
    SIDE = 16
};

static uint8_t pixels[COUNT][SIDE][SIDE];
static int32_t labels[COUNT];

static int show_epochs(void *user, const cnn_progress *progress)
{
    int *shown = (int *)user;
    if (progress->epochs_done > *shown)
        printf("epoch %d: %.0f%% correct\n", progress->epochs_done, 100 * progress->test_accuracy);
    *shown = progress->epochs_done;
    return 0;
}

int main(int argc, char **argv)
{
    for (int i = 0; i < COUNT; i++) {
        int place = i / 2 % SIDE;
        labels[i] = i % 2;
        for (int along = 0; along < SIDE; along++)
            pixels[i][labels[i] ? along : place][labels[i] ? place : along] = UINT8_MAX;
    }

    static const char *const names[] = {"row", "column"};
    int shown = 0;
    cnn_train_options options = CNN_OPTIONS(cnn_train_options);
    options.train.pixels = &pixels[0][0][0];
    options.train.labels = labels;
    options.train.count = COUNT;
    options.height = options.width = SIDE;
    options.channels = 1;
    options.class_names = names;
    options.class_count = 2;
    options.net_text = "conv 3x3 8\npool\ndense classes\n";
    options.epochs = 5;
    options.batch = 16;
    options.progress = show_epochs;
    options.user = &shown;

    cnn_error error;
    cnn_model *model;
    cnn_status status = cnn_train(&options, &model, &error);
    if (status == CNN_OK)
        status = cnn_export(model, argc > 1 ? argv[1] : "stripes.cnn", NULL, &error);
    if (status != CNN_OK)
        fprintf(stderr, "%s\n", error.message);
    cnn_model_free(model);
    return status != CNN_OK;
}
