/* The HTML page that describes a finished run. */
#include "train/report.h"

#include "base/path.h"
#include "base/size.h"
#include "base/units.h"
#include "image/prepare.h"
#include "train/heatmap.h"
#include "train/page.h"

#include <math.h>
#include <stdlib.h>

/* The curves are SVG line charts, whose classes STYLE below gives their looks. */
typedef enum chart_kind {
    CHART_LOSS,
    CHART_ACCURACY,
} chart_kind;

/* Coordinates are whole numbers, which no locale changes, and fine enough to look smooth. */
enum {
    WIDTH = 4800,
    HEIGHT = 2900,
    LEFT = 620,
    RIGHT = WIDTH - 160,
    TOP = 120,
    BOTTOM = HEIGHT - 420,
    TICKS = 5,
    MOST_DOTS = 30,
    SERIES_COUNT = 3,
};

static const char *const SERIES[SERIES_COUNT] = {"train", "validation", "test"};

typedef struct axis {
    double low, high, step;
} axis;

static double value_of(const epoch_result *result, int series, chart_kind kind)
{
    const score scores[SERIES_COUNT] = {result->train, result->validation, result->test};
    return kind == CHART_LOSS ? scores[series].loss : 100 * scores[series].accuracy;
}

/* 1, 2 or 5 times a power of ten. */
static double round_step(double range)
{
    double rough = range / TICKS, power = pow(10, floor(log10(rough)));
    double lead = rough / power;
    return power * (lead <= 1 ? 1 : lead <= 2 ? 2 : lead <= 5 ? 5 : 10);
}

static axis value_axis(chart_kind kind, const epoch_result *history, size_t count)
{
    double low = kind == CHART_LOSS ? 0 : 99, high = kind == CHART_LOSS ? 1e-3 : 1;
    for (size_t i = 0; i < count; i++)
        for (int series = 0; series < SERIES_COUNT; series++) {
            double value = value_of(&history[i], series, kind);
            if (isfinite(value)) {
                low = MIN(low, MAX(value, 0));
                high = MAX(high, value);
            }
        }
    high = MAX(high, kind == CHART_LOSS ? 0 : low + 1);
    double step = round_step(high - low);
    return (axis){floor(low / step) * step, ceil(high / step) * step, step};
}

static int place_epoch(size_t epoch, size_t count)
{
    if (count < 2)
        return (LEFT + RIGHT) / 2;
    return LEFT + (int)((double)(epoch - 1) / (double)(count - 1) * (RIGHT - LEFT));
}

static int place_value(const axis *values, double value)
{
    double fraction = (value - values->low) / (values->high - values->low);
    return BOTTOM - (int)(fmin(fmax(fraction, 0), 1) * (BOTTOM - TOP));
}

static void draw_axes(buffer *out, const axis *values, const char *unit, size_t count)
{
    for (int i = 0; i <= TICKS + 2 && i * values->step <= (values->high - values->low) * 1.001;
         i++) {
        double value = values->low + i * values->step;
        int y = place_value(values, value);
        buffer_printf(out,
                      "<path class='grid' d='M%d %dH%d'/>"
                      "<text x='%d' y='%d' dy='.35em' text-anchor='end'>%.4g%s</text>\n",
                      LEFT, y, RIGHT, LEFT - 70, y, value, unit);
    }
    size_t step = (size_t)round_step((double)MAX(count, TICKS));
    for (size_t epoch = 1; epoch <= count; epoch++)
        if (epoch == 1 || epoch % step == 0)
            buffer_printf(out, "<text x='%d' y='%d' text-anchor='middle'>%zu</text>\n",
                          place_epoch(epoch, count), BOTTOM + 190, epoch);
    buffer_printf(out, "<text x='%d' y='%d' text-anchor='middle'>epoch</text>\n",
                  (LEFT + RIGHT) / 2, HEIGHT - 50);
}

static void draw_series(buffer *out, chart_kind kind, int series, const axis *values,
                        const epoch_result *history, size_t count)
{
    buffer_printf(out, "<g class='%s'><polyline points='", SERIES[series]);
    for (size_t i = 0; i < count; i++)
        buffer_printf(out, "%d,%d ", place_epoch(i + 1, count),
                      place_value(values, value_of(&history[i], series, kind)));
    buffer_printf(out, "'/>");
    for (size_t i = count > MOST_DOTS ? count - 1 : 0; i < count; i++) {
        double value = value_of(&history[i], series, kind);
        buffer_printf(out, "<circle cx='%d' cy='%d' r='32'><title>epoch %zu: %.4g</title></circle>",
                      place_epoch(i + 1, count), place_value(values, value), i + 1, value);
    }
    buffer_printf(out, "</g>\n");
}

static void draw_chart(buffer *out, chart_kind kind, const epoch_result *history, size_t count)
{
    if (count == 0)
        return;
    const char *title = kind == CHART_LOSS ? "Loss" : "Accuracy";
    buffer_printf(out, "<figure><figcaption><b>%s</b>", title);
    for (int series = 0; series < SERIES_COUNT; series++)
        if (!isnan(value_of(history, series, kind)))
            buffer_printf(out, " <span class='key %s'>%s</span>", SERIES[series], SERIES[series]);
    buffer_printf(out,
                  "</figcaption>\n<svg viewBox='0 0 %d %d' role='img' aria-label='%s by epoch'>",
                  WIDTH, HEIGHT, title);
    axis values = value_axis(kind, history, count);
    draw_axes(out, &values, kind == CHART_LOSS ? "" : "%", count);
    for (int series = 0; series < SERIES_COUNT; series++)
        if (!isnan(value_of(history, series, kind)))
            draw_series(out, kind, series, &values, history, count);
    buffer_printf(out, "</svg></figure>\n");
}

enum {
    MOST_MATRIX_CLASSES = 100,
    ROOMY_MATRIX_CLASSES = 20,
    MOST_MIX_UPS = 15,
    MOST_MISTAKES = 32,
    THUMBNAIL_SIDE = 112,
};

static const char STYLE[] =
    ".charts{display:flex;flex-wrap:wrap;gap:1.5rem;margin-top:2rem}.charts figure{flex:1 320px}\n"
    "svg text{font-size:125px;fill:var(--soft)}.grid{stroke:var(--line);stroke-width:10}\n"
    "polyline{fill:none;stroke:var(--c);stroke-width:20;stroke-linejoin:round}"
    "circle{fill:var(--c)}\n"
    ".train{--c:#2f7ed8}.test{--c:#e8710a}.validation{--c:#1a9e77}\n"
    ".key::before{content:'';display:inline-block;width:1em;height:3px;background:var(--c);"
    "margin:0 .4em .25em 1em}\n"
    ".scroll{overflow:auto;max-height:90vh}table{border-collapse:collapse;"
    "font-variant-numeric:tabular-nums}\n"
    "th,td{padding:.3rem .7rem;text-align:right;border:1px solid var(--line)}\n"
    "th{font-weight:600;max-width:12rem;overflow:hidden;text-overflow:ellipsis;"
    "white-space:nowrap}\n"
    ".dense{font-size:10px}.dense th,.dense td{padding:0 3px}"
    ".dense thead th{writing-mode:vertical-rl}\n"
    ".mistakes{display:grid;grid-template-columns:repeat(auto-fill,minmax(150px,228px));gap:1rem}\n"
    ".mistakes img{width:49%;aspect-ratio:1;object-fit:contain;border-radius:4px}\n"
    ".mistakes figure{display:flex;flex-wrap:wrap;gap:0 2%;align-content:start}\n"
    ".settings{columns:14rem;list-style:none;padding:0}\n";

static void write_head(buffer *out, const report *contents, const confusion *matrix)
{
    page_begin(out, path_name(contents->model_path), REPORT_MARK, STYLE);
    const char *net_name = graph_property(contents->model, PROPERTY_NET);
    const char *origin = graph_property(contents->model, PROPERTY_FROM);
    if (origin)
        page_text(out, "<p>", origin, ", fine-tuned on ");
    else
        page_text(out, "<p>", net_name ? net_name : "A net of your own", " on ");
    page_text(out, "", path_name(contents->data->location), "");
    const preprocessing *steps = &contents->model->preprocessing;
    buffer_printf(out, ", at %d&times;%d in %s", steps->height, steps->width,
                  steps->channels == 1 ? "gray" : "colour");
    if (contents->record->best_epoch)
        buffer_printf(out, "; the weights are those of epoch %d", contents->record->best_epoch);
    buffer_printf(out, "</p>\n<dl class='facts'>\n");

    const tally *total = &contents->test->total;
    if (total->count)
        buffer_printf(out, "<div><dt>Test accuracy</dt><dd>%.2f%%</dd></div>\n",
                      100.0 * (double)total->correct / (double)total->count);
    if (total->count)
        buffer_printf(out,
                      "<div><dt>Macro F1</dt><dd>%.3f</dd></div>\n"
                      "<div><dt>Calibration error</dt><dd>%.1f%%</dd></div>\n",
                      matrix->macro_f1, 100 * matrix->calibration_error);
    page_fact(out, "Test images", format_count(total->count).text);
    page_fact(out, "Training images", format_count(contents->data->counts[SPLIT_TRAIN]).text);
    page_fact(out, contents->data->tag_marks ? "Tags" : "Classes",
              format_count((uint64_t)dataset_output_count(contents->data)).text);
    page_fact(out, "Epochs", format_count(contents->record->epoch_count).text);
    buffer_printf(out, "</dl>\n");
}

static void write_curves(buffer *out, const run_record *record)
{
    if (record->epoch_count == 0)
        return;
    buffer_printf(out, "<div class='charts'>\n");
    draw_chart(out, CHART_LOSS, record->history, record->epoch_count);
    draw_chart(out, CHART_ACCURACY, record->history, record->epoch_count);
    buffer_printf(out, "</div>\n<p>The training curves are measured on augmented images and with "
                       "dropout, so they can be worse than the test curves.</p>\n");
}

static void write_matrix_row(buffer *out, const dataset *data, const confusion *matrix, int truth)
{
    const cnn_class_score *row = &matrix->classes[truth];
    page_text(out, "<tr><th>", data->labels[truth], "</th>");
    for (int predicted = 0; predicted < data->label_count; predicted++) {
        uint32_t count = confusion_at(matrix, truth, predicted);
        /* The root keeps rare mistakes visible. */
        if (count)
            buffer_printf(out, "<td style='background:rgb(%s/%d%%)'>%u",
                          truth == predicted ? "26 158 119" : "226 68 56",
                          (int)(60 * sqrt((double)count / row->count)), count);
        else
            buffer_printf(out, "<td>");
    }
    buffer_printf(out, "<td>");
    if (row->count)
        buffer_printf(out, "%.1f%%", 100.0 * row->correct / row->count);
    buffer_printf(out, "</tr>\n");
}

static void write_matrix(buffer *out, const dataset *data, const confusion *matrix)
{
    buffer_printf(out,
                  "<h2>Confusion matrix</h2>\n<p>Each row is a true class, and each column what "
                  "the model said.</p>\n<div class='scroll'><table%s><thead><tr><td>",
                  data->label_count > ROOMY_MATRIX_CLASSES ? " class='dense'" : "");
    for (int i = 0; i < data->label_count; i++)
        page_text(out, "<th>", data->labels[i], "</th>");
    buffer_printf(out, "<th>correct</th></tr></thead>\n");
    for (int i = 0; i < data->label_count; i++)
        write_matrix_row(out, data, matrix, i);
    buffer_printf(out, "</table></div>\n");
}

static void write_confusions(buffer *out, const dataset *data, const confusion *matrix)
{
    buffer_printf(out, "<h2>Most frequent confusions</h2>\n"
                       "<table><tr><th>true class<th>taken for<th>images</tr>\n");
    for (size_t i = 0; i < MIN(matrix->mistake_count, MOST_MIX_UPS); i++) {
        const cnn_confusion_cell *cell = &matrix->mistakes[i];
        page_text(out, "<tr><td>", data->labels[cell->truth], "");
        page_text(out, "<td>", data->labels[cell->predicted], "");
        buffer_printf(out, "<td>%u of %u</tr>\n", cell->count, matrix->classes[cell->truth].count);
    }
    buffer_printf(out, "</table>\n");
}

/* Fills `worst` with the samples that were wrong with the highest probability, in that order. */
static size_t find_mistakes(const report *contents, uint32_t worst[MOST_MISTAKES + 1])
{
    const verdict *verdicts = contents->test->verdicts;
    size_t count = 0;
    for (uint32_t i = 0; i < contents->test->total.count; i++) {
        if (verdicts[i].label == dataset_label(contents->data, SPLIT_TEST, i))
            continue;
        size_t at = count;
        for (; at > 0 && verdicts[worst[at - 1]].probability < verdicts[i].probability; at--)
            worst[at] = worst[at - 1];
        worst[at] = i;
        count = MIN(count + 1, MOST_MISTAKES);
    }
    return count;
}

static bool write_heatmap(buffer *out, const report *contents, heatmapper *maker, uint32_t index,
                          int label, cnn_error *error)
{
    image picture = dataset_picture(contents->data, SPLIT_TEST, index), overlay = {0};
    float *input = memory_new(image_bytes(&picture), sizeof *input, error);
    if (!input)
        return false;
    prepare_floats(picture.pixels, &contents->model->preprocessing, input);
    heatmap map = heatmapper_run(maker, input, label);
    int side = MIN(MAX(picture.height, picture.width), THUMBNAIL_SIDE);
    bool ok = heatmap_overlay(&map, &picture, side, &overlay, error) &&
              page_picture(out, &overlay, side, "where the model looked", error);
    image_free(&overlay);
    free(input);
    return ok;
}

static bool write_mistake(buffer *out, const report *contents, heatmapper *maker, uint32_t index,
                          cnn_error *error)
{
    const dataset *data = contents->data;
    const verdict *said = &contents->test->verdicts[index];
    int truth = dataset_label(data, SPLIT_TEST, index);
    int output = said->label < 0 ? -1 - said->label : said->label;
    const char *name = dataset_outputs(data)[output], *file = dataset_file(data, SPLIT_TEST, index);
    image picture = dataset_picture(data, SPLIT_TEST, index);
    buffer_printf(out, "<figure>");
    if (!page_picture(out, &picture, THUMBNAIL_SIDE, data->tag_marks ? name : data->labels[truth],
                      error) ||
        (maker && !write_heatmap(out, contents, maker, index, output, error)))
        return false;
    bool missed = data->tag_marks && dataset_tags_of(data, truth)[output];
    buffer_printf(out, "<figcaption class='caption'>%s", missed ? "missed" : "said");
    page_text(out, " <b>", name, "</b>");
    if (!data->tag_marks) {
        buffer_printf(out, " %.0f%%", 100.0 * said->probability);
        page_text(out, "<br>labelled <b>", data->labels[truth], "</b>");
    }
    if (file)
        page_text(out, "<br><small>", file, "</small>");
    buffer_printf(out, "</figcaption></figure>\n");
    return true;
}

static bool write_mistakes(buffer *out, const report *contents, cnn_error *error)
{
    const preprocessing *steps = &contents->model->preprocessing;
    const train_env *env = contents->env;
    uint32_t worst[MOST_MISTAKES + 1];
    size_t count = find_mistakes(contents, worst);
    cnn_error unused; /* a net without convolutions has no heat maps */
    heatmapper *maker = count && env
                            ? heatmapper_new(contents->model,
                                             SHAPE(1, steps->height, steps->width, steps->channels),
                                             env->machine, env->workers, &unused)
                            : NULL;
    buffer_printf(out, "<h2>Most confident mistakes</h2>\n<p>%s%s</p>\n<div class='mistakes'>\n",
                  count ? "Test images as the net saw them. Look here for wrong labels."
                        : "The model got every test image right.",
                  maker ? " Beside each, yellow and red show what spoke for the class that is "
                          "named first."
                        : "");
    bool ok = true;
    for (size_t i = 0; ok && i < count; i++)
        ok = write_mistake(out, contents, maker, worst[i], error);
    buffer_printf(out, "</div>\n");
    heatmapper_free(maker);
    return ok;
}

/* Of very many classes, those that do worst. */
static void write_classes(buffer *out, const dataset *data, const confusion *matrix)
{
    int count = dataset_output_count(data), shown = 0;
    bool all = count <= MOST_MATRIX_CLASSES;
    buffer_printf(out,
                  "<h2>%s</h2>\n<p>Precision is how often the model is right when it gives this "
                  "answer, and recall how many of these images it finds.</p>\n<div class='scroll'>"
                  "<table><tr><td><th>images<th>precision<th>recall<th>F1</tr>\n",
                  !all              ? "Some classes below the mean"
                  : data->tag_marks ? "Tags"
                                    : "Classes");
    for (int i = 0; i < count && shown < MOST_MATRIX_CLASSES; i++) {
        const cnn_class_score *each = &matrix->classes[i];
        if (!all && (!each->count || each->f1 >= matrix->macro_f1))
            continue;
        page_text(out, "<tr><th>", dataset_outputs(data)[i], "</th>");
        buffer_printf(out, "<td>%u<td>%.1f%%<td>%.1f%%<td>%.3f</tr>\n", each->count,
                      100 * each->precision, 100 * each->recall, each->f1);
        shown++;
    }
    buffer_printf(out, "</table></div>\n");
}

static void write_settings(buffer *out, const train_settings *settings)
{
    buffer_printf(out, "<h2>Settings</h2>\n<ul class='settings'>\n<li><code>--seed %llu</code>\n",
                  (unsigned long long)settings->seed);
    setting_text shown;
    for (size_t i = 0; settings_show(settings, i, &shown); i++)
        if (strcmp(shown.value, "0") != 0)
            buffer_printf(out, "<li><code>%s %s</code>\n", shown.flag, shown.value);
    buffer_printf(out, "</ul>\n");
}

static bool write_test_results(buffer *out, const report *contents, const confusion *matrix,
                               cnn_error *error)
{
    const dataset *data = contents->data;
    write_classes(out, data, matrix);
    if (!data->tag_marks && data->label_count <= MOST_MATRIX_CLASSES)
        write_matrix(out, data, matrix);
    if (data->label_count > ROOMY_MATRIX_CLASSES && matrix->mistake_count)
        write_confusions(out, data, matrix);
    return write_mistakes(out, contents, error);
}

bool report_write(const char *path, const report *contents, cnn_error *error)
{
    buffer page = {0};
    region memory = {0};
    confusion matrix;
    bool ok = confusion_new(contents->test, contents->data, SPLIT_TEST, &memory, &matrix, error);
    if (ok) {
        write_head(&page, contents, &matrix);
        write_curves(&page, contents->record);
        ok =
            contents->test->total.count == 0 || write_test_results(&page, contents, &matrix, error);
        write_settings(&page, &contents->record->settings);
    }
    region_free(&memory);
    return page_finish(&page, ok, path, error);
}
