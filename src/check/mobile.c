/* Checks a TensorFlow graph against the table of TensorFlow Mobile's kernels. */
#include "base/text.h"
#include "check/mobile_table.h"
#include "check/repair.h"
#include "check/summary.h"

#define MOBILE_EXPORT "--target tf-mobile --out fixed.pb"

/* The types that building with __ANDROID_TYPES_FULL__ adds. */
#define FULL_BUILD_TYPES                                                                           \
    (TYPE_BIT(TYPE_INT32) | TYPE_BIT(TYPE_INT64) | TYPE_BIT(TYPE_FLOAT16) |                        \
     TYPE_BIT(TYPE_STRING) | TYPE_BIT(TYPE_QINT8) | TYPE_BIT(TYPE_QUINT8) | TYPE_BIT(TYPE_QINT32))

/* One node under examination. */
typedef struct inquiry {
    const subject *model;
    const listing_node *item;
    bool needed;
    problem_list *found;
} inquiry;

static severity level_of(const inquiry *at)
{
    return at->needed ? SEVERITY_ERROR : SEVERITY_WARNING;
}

static const char *unless_needed(const inquiry *at)
{
    return at->needed ? "" : "; the outputs do not need this node";
}

static void fix_by_export(const inquiry *at)
{
    problem_fix(at->found, "cnn export %s%s%s " MOBILE_EXPORT, at->model->path,
                at->model->input_flags, at->model->output_flags);
}

/* The repair also removes whatever is not needed. */
static void fix_with(const inquiry *at, bool repairable, const char *advice)
{
    if (repairable || !at->needed)
        fix_by_export(at);
    else
        problem_fix(at->found, "%s", advice);
}

bool op_is_random(const char *op)
{
    return word_among(op, "RandomUniform RandomUniformInt RandomStandardNormal TruncatedNormal");
}

static void report_random(const inquiry *at)
{
    bool has_kernel = at->model->runtime >= USUAL_MOBILE_RELEASE;
    problem_add(at->found, has_kernel ? SEVERITY_WARNING : level_of(at), "random_op",
                at->item->name, "%s, usually left over from dropout, %s%s", at->item->op,
                has_kernel ? "can make results vary" : "has no kernel in early Android builds",
                unless_needed(at));
    fix_by_export(at);
}

static void check_type(const inquiry *at, const mobile_kernel *kernel)
{
    listing_type type = mobile_missing_type(at->item);
    if (type != TYPE_UNKNOWN) {
        problem_add(at->found, level_of(at), "no_kernel", at->item->name,
                    "the Android build has no kernel for %s with %s=%s (%s)%s", at->item->op,
                    kernel->attribute, listing_type_constant(type), listing_type_name(type),
                    unless_needed(at));
        fix_with(at, repair_fixes_type(at->item, type),
                 FULL_BUILD_TYPES & TYPE_BIT(type)
                     ? "compute this in float32, or build TensorFlow with -D__ANDROID_TYPES_FULL__"
                     : "compute this in float32");
    }
    if (strcmp(at->item->op, "AddN") == 0 && at->item->input_count > 2) {
        problem_add(at->found, level_of(at), "no_kernel", at->item->name,
                    "the Android build's AddN takes two inputs, not %d%s", at->item->input_count,
                    unless_needed(at));
        fix_with(at, false, "add the tensors in pairs");
    }
}

/* Without --runtime, what the usual release does not know is only a warning. */
static bool too_new(const inquiry *at, int since, severity *level, int *runtime)
{
    bool stated = at->model->runtime != ANY_RELEASE;
    *runtime = stated ? at->model->runtime : USUAL_MOBILE_RELEASE;
    *level = stated ? level_of(at) : SEVERITY_WARNING;
    return since > *runtime;
}

static void check_age(const inquiry *at, const mobile_kernel *kernel)
{
    const listing_node *item = at->item;
    severity level;
    int runtime;
    if (too_new(at, kernel->since, &level, &runtime)) {
        problem_add(at->found, level, "unknown_op", item->name,
                    "TensorFlow %s does not know the op %s, which came with %s%s",
                    release_format(runtime).text, item->op, release_format(kernel->since).text,
                    unless_needed(at));
        fix_with(at, repair_fixes_op(item),
                 "use a newer runtime, or build the graph with older ops");
    }
    for (int i = 0; i < item->attribute_count; i++) {
        const mobile_attribute *entry = mobile_attribute_for(item->op, item->attributes[i].name);
        if (!entry || !too_new(at, entry->since, &level, &runtime))
            continue;
        problem_add(at->found, level, "unknown_attribute", item->name,
                    "TensorFlow %s does not know the attribute '%s' of %s, which came with %s%s%s",
                    release_format(runtime).text, entry->name, item->op,
                    release_format(entry->since).text,
                    entry->since == AFTER_MOBILE ? " or later" : "", unless_needed(at));
        fix_with(at, mobile_attribute_is_default(entry, &item->attributes[i]),
                 "use a newer runtime, or build the graph without this option");
    }
}

static void check_node(const inquiry *at)
{
    const listing_node *item = at->item;
    const mobile_kernel *kernel = mobile_kernel_for(item->op);
    if (kernel) {
        check_type(at, kernel);
        check_age(at, kernel);
    } else if (op_decodes_images(item->op) && at->needed) {
        report_decoder(at->model, item, MOBILE_EXPORT, at->found);
    } else if (op_is_random(item->op)) {
        report_random(at);
    } else {
        problem_add(at->found, level_of(at),
                    op_decodes_images(item->op) ? "image_decoding" : "no_kernel", item->name,
                    "the Android build has no kernel for %s%s", item->op, unless_needed(at));
        fix_with(at, false,
                 "build the graph without this op, or do this step in the app and cut it off with "
                 "cnn export --input or --output");
    }
}

bool check_mobile(const subject *model, problem_list *found, cnn_error *error)
{
    for (int i = 0; i < model->list->node_count; i++)
        check_node(&(inquiry){model, &model->list->nodes[i], model->needed[i], found});
    return problems_complete(found, error);
}
