/* The filters are the eigenvectors of the second moments of the images' patches, each divided by
 * the root of its eigenvalue, so that their outputs are uncorrelated and of one size. */
#include "train/whitening.h"

#include "base/random.h"
#include "base/size.h"

#include <math.h>

enum {
    MOST_VALUES = MAX_WHITENED_SIDE * MAX_WHITENED_SIDE * 3, /* of a patch */
    MOST_PATCHES = 100000,
    JACOBI_SWEEPS = 12,
};

/* Is added to each eigenvalue, as a fraction of their mean, so that noise is not amplified. */
#define EIGENVALUE_FLOOR 5e-4

typedef double square_matrix[MOST_VALUES][MOST_VALUES];

/* The values of a patch as the layer sees them, in the order of a filter's rows. */
static void read_patch(const image *picture, const net_request *request, int top, int left,
                       const int64_t *dims, double *patch)
{
    for (int y = top; y < top + dims[0]; y++)
        for (int x = left; x < left + dims[1]; x++)
            for (int c = 0; c < dims[2]; c++) {
                double value = image_at(picture, y, x)[c] / (double)UINT8_MAX;
                *patch++ = request->standardise == STANDARDISE_NONE
                               ? value
                               : (value - request->mean[c]) / request->deviation[c];
            }
}

static void measure_moments(const dataset *data, const net_request *request, const int64_t *dims,
                            square_matrix moments)
{
    int size = (int)(dims[0] * dims[1] * dims[2]);
    uint64_t down = (uint64_t)(request->height / dims[0]);
    uint64_t each = down * (uint64_t)(request->width / dims[1]);
    uint64_t total = each * data->counts[SPLIT_TRAIN], count = MIN(total, MOST_PATCHES);
    for (uint64_t i = 0; i < count; i++) {
        uint64_t index = count < total ? random_mix(i) % total : i;
        image picture = dataset_picture(data, SPLIT_TRAIN, (uint32_t)(index / each));
        double patch[MOST_VALUES] = {0};
        read_patch(&picture, request, (int)(index % down * (uint64_t)dims[0]),
                   (int)(index % each / down * (uint64_t)dims[1]), dims, patch);
        for (int row = 0; row < size; row++)
            for (int column = 0; column < size; column++)
                moments[row][column] += patch[row] * patch[column] / (double)count;
    }
}

static void rotate(double *first, double *second, double angle)
{
    double before = *first;
    *first = cos(angle) * before - sin(angle) * *second;
    *second = sin(angle) * before + cos(angle) * *second;
}

/* Jacobi's method leaves the eigenvalues on the diagonal, and the eigenvectors in columns. */
static void diagonalise(square_matrix moments, square_matrix vectors, int size)
{
    for (int i = 0; i < size; i++)
        vectors[i][i] = 1;
    for (int sweep = 0; sweep < JACOBI_SWEEPS; sweep++)
        for (int p = 0; p < size; p++)
            for (int q = p + 1; q < size; q++) {
                double angle = atan2(2 * moments[p][q], moments[q][q] - moments[p][p]) / 2;
                for (int i = 0; i < size; i++) {
                    rotate(&moments[i][p], &moments[i][q], angle);
                    rotate(&vectors[i][p], &vectors[i][q], angle);
                }
                for (int i = 0; i < size; i++)
                    rotate(&moments[p][i], &moments[q][i], angle);
            }
}

void whitening_fit(graph *model, const net_request *request, const dataset *data)
{
    int index = graph_find(model, WHITENING_FILTERS);
    if (index == NO_TENSOR)
        return;
    const tensor *filters = &model->tensors[index];
    int size = (int)shape_product(&filters->shape, 0, 3);
    square_matrix moments = {0}, vectors = {0};
    measure_moments(data, request, filters->shape.dims, moments);
    diagonalise(moments, vectors, size);
    double mean = 0;
    for (int i = 0; i < size; i++)
        mean += moments[i][i] / size;
    float *row = (float *)filters->data;
    for (int value = 0; mean > 0 && value < size; value++, row += 2 * (size_t)size)
        for (int i = 0; i < size; i++) {
            row[i] = (float)(vectors[value][i] / sqrt(moments[i][i] + EIGENVALUE_FLOOR * mean));
            row[size + i] = -row[i];
        }
}
