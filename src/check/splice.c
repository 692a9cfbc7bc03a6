/* Appends the nodes of a repair. */
#include "check/splice.h"

/* Returns the node's index, or NO_NODE once anything has failed. */
static int begin_node(splice *work, const char *op, const char *first, const char *second)
{
    const char *name =
        work->failed ? NULL : listing_fresh_name(work->list, work->scope, op, work->error);
    return name ? listing_append(work->list, name, op, first, second, work->error) : NO_NODE;
}

static const char *end_node(splice *work, int index, const char *type_name, listing_type type)
{
    work->failed = work->failed || index == NO_NODE ||
                   !listing_set_type(work->list, index, type_name, type, work->error);
    return work->failed ? "" : work->list->nodes[index].name;
}

const char *splice_op(splice *work, const char *op, listing_type type, const char *first,
                      const char *second)
{
    return end_node(work, begin_node(work, op, first, second), "T", type);
}

const char *splice_cast(splice *work, const char *input, listing_type from, listing_type to)
{
    int index = begin_node(work, "Cast", input, NULL);
    end_node(work, index, "SrcT", from);
    return end_node(work, index, "DstT", to);
}

const char *splice_constant(splice *work, int32_t value, const char *beside)
{
    typedef struct parts {
        int32_t number;
        listing_value tensor;
        listing_input control;
    } parts;
    int index = begin_node(work, "Const", NULL, NULL);
    parts *own =
        index == NO_NODE ? NULL : region_new(&work->list->memory, 1, sizeof *own, work->error);
    if (own) {
        *own = (parts){value,
                       {TYPE_INT32, {.rank = 0}, {(const uint8_t *)&own->number, sizeof value}},
                       {beside, NO_TENSOR}};
        work->list->nodes[index].controls = &own->control;
        work->list->nodes[index].control_count = 1;
        listing_attribute attribute = {"value", ATTRIBUTE_TENSOR, .count = 1,
                                       .tensor = &own->tensor};
        work->failed |= !listing_set_attribute(work->list, index, attribute, work->error);
    }
    return end_node(work, own ? index : NO_NODE, "dtype", TYPE_INT32);
}

bool splice_finish(splice *work, int index)
{
    if (work->failed)
        return false;
    listing_node *old = &work->list->nodes[index];
    listing_node last = work->list->nodes[--work->list->node_count];
    last.name = old->name;
    last.controls = old->controls;
    last.control_count = old->control_count;
    *old = last;
    return true;
}
