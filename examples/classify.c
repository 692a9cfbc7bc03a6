/* Classifies pictures with a model of any format.
 *
 *     cc classify.c $(pkg-config --cflags --libs cnn) -o classify
 *     ./classify model.cnn picture.jpg...
 */
#include <cnn/cnn.h>
#include <stdio.h>

int main(int argc, char **argv)
{
    if (argc < 3) {
        fprintf(stderr, "usage: classify MODEL PICTURE...\n");
        return 2;
    }
    cnn_error error;
    cnn_model *model = NULL;
    cnn_context *context = NULL;
    cnn_status status = cnn_model_load(argv[1], NULL, &model, &error);
    if (status == CNN_OK)
        status = cnn_context_new(model, &context, &error);
    for (int i = 2; status == CNN_OK && i < argc; i++) {
        const cnn_prediction *best;
        status = cnn_predict_file(context, argv[i], &best, &error);
        if (status == CNN_OK)
            printf("%s: %s (%.1f%%)\n", argv[i], best->label, 100 * best->probability);
    }
    if (status != CNN_OK)
        fprintf(stderr, "%s\n", error.message);
    cnn_context_free(context);
    cnn_model_free(model);
    return status != CNN_OK;
}
