/* Feeds pictures to a classifier, and turns its scores into probabilities. */
#include "api/classifier.h"

#include "base/size.h"

#include <math.h>

#define SUM_TOLERANCE 0.05F /* allows for quantised probabilities */

static bool look_like_probabilities(const float *scores, int count)
{
    float sum = 0;
    for (int i = 0; i < count; i++) {
        if (scores[i] < 0 || scores[i] > 1)
            return false;
        sum += scores[i];
    }
    return count == 1 || fabsf(sum - 1) < SUM_TOLERANCE;
}

static void softmax(float *scores, int count)
{
    float largest = scores[0], sum = 0;
    for (int i = 1; i < count; i++)
        largest = MAX(largest, scores[i]);
    for (int i = 0; i < count; i++)
        sum += scores[i] = expf(scores[i] - largest);
    for (int i = 0; i < count; i++)
        scores[i] /= sum;
}

static void to_probabilities(const classifier *subject, float *row)
{
    bool logits =
        subject->kind == SCORES_LOGITS ||
        (subject->kind == SCORES_UNKNOWN && !look_like_probabilities(row, subject->score_count));
    if (subject->score_count == 1) {
        /* A lone score speaks for the second class. */
        row[1] = row[0];
        row[0] = logits ? 0 : 1 - row[1];
    }
    if (logits)
        softmax(row, subject->class_count);
}

void classifier_run(const classifier *subject, context *state, const float *inputs, size_t count,
                    float *probabilities)
{
    const tensor *scores = plan_tensor(subject->program, subject->scores);
    size_t picture_size = shape_elements(&subject->input_shape) / (size_t)subject->batch;
    size_t score_count = (size_t)subject->score_count;
    for (size_t first = 0; first < count; first += (size_t)subject->batch) {
        size_t taken = MIN(count - first, (size_t)subject->batch);
        layout_feed(subject->layout, plan_tensor(subject->program, subject->input),
                    context_feed(state, 0), inputs + first * picture_size, taken);
        context_run(state);
        const void *results = context_fetch(state, 0);
        for (size_t picture = 0; picture < taken; picture++) {
            float *row = probabilities + (first + picture) * (size_t)subject->class_count;
            for (size_t i = 0; i < score_count; i++)
                row[i] = tensor_get_real(scores, results, picture * score_count + i);
            to_probabilities(subject, row);
        }
    }
}

/* Of two classes that are equally likely, the earlier one ranks higher. */
static bool ranks_below(const float *probabilities, int a, int b)
{
    return probabilities[a] != probabilities[b] ? probabilities[a] < probabilities[b] : a > b;
}

/* Puts `item` at position `at` of a heap, or below it. The root ranks lowest. */
static void sift_down(const float *probabilities, int *heap, int count, int at, int item)
{
    for (int child; (child = 2 * at + 1) < count; at = child) {
        child += child + 1 < count && ranks_below(probabilities, heap[child + 1], heap[child]);
        if (!ranks_below(probabilities, heap[child], item))
            break;
        heap[at] = heap[child];
    }
    heap[at] = item;
}

void classifier_rank(const classifier *subject, const float *probabilities, int count, int *classes)
{
    for (int i = count - 1; i >= 0; i--)
        sift_down(probabilities, classes, count, i, i);
    for (int i = count; count > 0 && i < subject->class_count; i++)
        if (ranks_below(probabilities, classes[0], i))
            sift_down(probabilities, classes, count, 0, i);
    for (int left = count - 1; left > 0; left--) {
        int lowest = classes[0];
        sift_down(probabilities, classes, left, 0, classes[left]);
        classes[left] = lowest;
    }
}

bool classifier_is_right(const classifier *subject, const float *probabilities, int label,
                         const uint8_t *tag_marks)
{
    int best = 0, wrong = 0;
    for (int i = 0; tag_marks && i < subject->class_count; i++)
        wrong += (probabilities[i] >= CNN_TAG_THRESHOLD) !=
                 tag_marks[(size_t)label * (size_t)subject->class_count + (size_t)i];
    classifier_rank(subject, probabilities, 1, &best);
    return tag_marks ? !wrong : best == label && isfinite(probabilities[best]);
}

/* Of the first picture of the last run, as in a cnn_prediction. */
static int is_unknown(const classifier *subject, const context *state, float *features)
{
    if (!subject->known.width)
        return -1;
    const tensor *facts = plan_tensor(subject->program, subject->features);
    for (size_t i = 0; i < subject->known.width; i++)
        features[i] = tensor_get_real(facts, context_fetch(state, 1), i);
    return prototypes_likeness(&subject->known, features, NULL) < subject->known.least_likeness;
}

bool classifier_predict(const classifier *subject, context *state, const float *input,
                        float *probabilities, cnn_prediction *answer, cnn_error *error)
{
    classifier_run(subject, state, input, 1, probabilities);
    for (int i = 0; i < subject->class_count; i++)
        if (!isfinite(probabilities[i]))
            return FAIL(error, CNN_ERROR_INVALID,
                        "the model gives NaN or infinite scores; see 'cnn check'");
    int best = 0;
    classifier_rank(subject, probabilities, 1, &best);
    *answer = (cnn_prediction){
        best, probabilities[best], subject->model->labels[best], probabilities,
        .unknown = is_unknown(subject, state, probabilities + subject->class_count)};
    return true;
}
