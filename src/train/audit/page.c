/* The page that shows an audit's findings, with the pictures side by side. */
#include "base/size.h"
#include "train/audit/audit.h"

#include "base/path.h"
#include "base/units.h"
#include "train/page.h"

enum {
    MOST_FINDINGS = 100, /* of a kind */
    MOST_PICTURES = 6,   /* of a finding */
    THUMBNAIL_SIDE = 112,
};

static const char STYLE[] =
    ".findings{display:flex;flex-wrap:wrap;gap:.8rem}\n"
    ".finding{display:flex;flex-wrap:wrap;gap:.6rem;padding:.6rem;border:1px solid var(--line);"
    "border-radius:6px}\n"
    ".finding figure{width:112px}.finding img{width:112px;height:112px;border-radius:4px;"
    "display:block}\n";

static const struct {
    const char *title, *advice;
} SECTIONS[FINDING_KIND_COUNT] = {
    [FINDING_CONFLICT] = {"Conflicts", "The same picture has different labels. Keep one of them."},
    [FINDING_LEAK] = {"Leaks",
                      "The same picture is in the training split and in the test split, so "
                      "the test accuracy looks better than it is. Remove one of them."},
    [FINDING_DUPLICATE] = {"Duplicates",
                           "Copies count twice in training, and a split may put them on both "
                           "sides. Keep one of each."},
    [FINDING_LABEL] = {"Doubtful labels",
                       "A model that learnt from the other pictures takes these for another class. "
                       "The likeliest mistakes come first; some of the rest are just hard."},
};

static bool write_picture(buffer *out, const dataset *data, const finding *item, uint32_t number,
                          cnn_error *error)
{
    audited which = audited_at(data, number);
    image picture = dataset_picture(data, which.split, which.index);
    const char *file = dataset_file(data, which.split, which.index);
    buffer_printf(out, "<figure>");
    if (!page_picture(out, &picture, THUMBNAIL_SIDE, data->labels[which.label], error))
        return false;
    page_text(out, "<figcaption class='caption'>labelled <b>", data->labels[which.label], "</b>");
    if (item->kind == FINDING_LABEL)
        page_text(out, "<br>looks like <b>", data->labels[item->suggested], "</b>");
    if (item->kind == FINDING_LEAK)
        buffer_printf(out, "<br>%s part", which.is_test ? "test" : "training");
    if (file)
        page_text(out, "<br><small>", file, "</small>");
    buffer_printf(out, "</figcaption></figure>");
    return true;
}

static bool write_section(buffer *out, const dataset *data, const finding *items, size_t count,
                          cnn_error *error)
{
    buffer_printf(out, "<h2>%s</h2>\n<p>%s", SECTIONS[items->kind].title,
                  SECTIONS[items->kind].advice);
    if (count > MOST_FINDINGS)
        buffer_printf(out, " These are the first %d, and --json lists them all.", MOST_FINDINGS);
    buffer_printf(out, "</p>\n<div class='findings'>\n");
    FOR_EACH (const finding, item, items, MIN(count, MOST_FINDINGS)) {
        buffer_printf(out, "<div class='finding'>");
        for (uint32_t i = 0; i < MIN(item->count, MOST_PICTURES); i++)
            if (!write_picture(out, data, item, item->pictures[i], error))
                return false;
        if (item->count > MOST_PICTURES)
            buffer_printf(out, "<p>and %u more</p>", item->count - MOST_PICTURES);
        buffer_printf(out, "</div>\n");
    }
    buffer_printf(out, "</div>\n");
    return true;
}

bool audit_write_page(const char *path, const dataset *data, const findings *found,
                      cnn_error *error)
{
    size_t counts[FINDING_KIND_COUNT] = {0};
    for (size_t i = 0; i < found->count; i++)
        counts[found->items[i].kind]++;
    buffer page = {0};
    page_begin(&page, path_name(data->location), AUDIT_MARK, STYLE);
    buffer_printf(&page, "<p>An audit of the data set. No file of it has been changed.</p>\n"
                         "<dl class='facts'>\n");
    page_fact(&page, "Pictures", format_count(audited_count(data)).text);
    for (int kind = 0; kind < FINDING_KIND_COUNT; kind++)
        page_fact(&page, SECTIONS[kind].title,
                  kind == FINDING_LABEL && !found->checked_labels
                      ? "not checked"
                      : format_count(counts[kind]).text);
    buffer_printf(&page, "</dl>\n");
    bool ok = true;
    for (size_t kind = 0, first = 0; ok && kind < FINDING_KIND_COUNT; first += counts[kind++])
        ok = !counts[kind] || write_section(&page, data, found->items + first, counts[kind], error);
    return page_finish(&page, ok, path, error);
}
