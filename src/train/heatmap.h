/* Grad-CAM (Selvaraju et al., 2017): where in a picture a model finds the evidence for a class. */
#ifndef TRAIN_HEATMAP_H
#define TRAIN_HEATMAP_H

#include "base/pool.h"
#include "formats/model_io.h"
#include "image/image.h"
#include "ops/compute.h"

typedef struct heatmapper heatmapper;

/* A value for each cell of the last convolutional layer, from 0 to 1; the highest is 1 unless all
 * are 0. */
typedef struct heatmap {
    int height, width;
    const float *values;
} heatmap;

/* `model` is a float classifier, whose input takes pictures in the shape `input`, and it must
 * outlive the result. Fails with CNN_ERROR_UNSUPPORTED where no gradient can be had. */
heatmapper *heatmapper_new(const graph *model, shape input, const compute *machine, pool *workers,
                           cnn_error *error);
void heatmapper_free(heatmapper *maker);

/* `prepared` is as in image/prepare.h. The result holds until the next call. */
heatmap heatmapper_run(heatmapper *maker, const float *prepared, int label);

/* A new picture with `side` as its longer side: the given one, dark where the map is cold and
 * tinted where it is hot. The caller frees it, after a failure too. */
bool heatmap_overlay(const heatmap *map, const image *picture, int side, image *result,
                     cnn_error *error);

#endif
