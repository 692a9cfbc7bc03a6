/* A listing of any format as a GraphDef that TensorBoard can draw. It is not meant to be run. */
#ifndef EVENTS_OUTLINE_H
#define EVENTS_OUTLINE_H

#include "base/buffer.h"
#include "formats/listing/listing.h"

bool outline_write(const listing *list, buffer *out, cnn_error *error);

#endif
