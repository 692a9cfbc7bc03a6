/* What TensorFlow Mobile's default Android build has. docs/checking.md gives the sources. */
#ifndef CHECK_MOBILE_TABLE_H
#define CHECK_MOBILE_TABLE_H

#include "check/rules.h"

/* The release that the kernels describe, and that is assumed without --runtime. */
#define USUAL_MOBILE_RELEASE RELEASE(1, 13, 0)
/* Stands for every release after the last that had TensorFlow Mobile. */
#define AFTER_MOBILE RELEASE(2, 0, 0)

#define TYPE_BIT(type) (1U << (type))

typedef struct mobile_kernel {
    const char *ops;
    const char *attribute; /* the one that picks the kernel; NULL if one kernel serves all types */
    uint32_t types;
    int since; /* the first release that knows the op; 0 for 1.4 or earlier */
} mobile_kernel;

/* An attribute that was added to an op after release 1.4. */
typedef struct mobile_attribute {
    const char *ops, *name;
    int since;
    double usual;           /* its default, or that of every item of a list */
    const char *usual_text; /* instead, if it is text */
} mobile_attribute;

/* NULL if the build has no kernel for the op. */
const mobile_kernel *mobile_kernel_for(const char *op);
/* The node's type if the build has the op but not for that type, else TYPE_UNKNOWN. */
listing_type mobile_missing_type(const listing_node *item);

/* NULL if every release knows the attribute. */
const mobile_attribute *mobile_attribute_for(const char *op, const char *name);
/* Whether leaving the attribute out changes nothing. */
bool mobile_attribute_is_default(const mobile_attribute *entry, const listing_attribute *given);

#endif
