/* Encodes the parts of a NodeDef. */
#ifndef FORMATS_TENSORFLOW_ENCODE_H
#define FORMATS_TENSORFLOW_ENCODE_H

#include "base/buffer.h"
#include "formats/listing/listing.h"

/* A TensorShapeProto as field `number`. */
void encode_shape(buffer *out, uint32_t number, const shape *form);

/* These append one attribute to the NodeDef that is being written. */
void encode_attribute(buffer *out, const listing_attribute *attribute);
void encode_type_attribute(buffer *out, const char *name, listing_type type);
void encode_integer_attribute(buffer *out, const char *name, int64_t value);
void encode_integers_attribute(buffer *out, const char *name, const int64_t *values, int count);
void encode_bool_attribute(buffer *out, const char *name, bool value);
void encode_real_attribute(buffer *out, const char *name, float value);
void encode_text_attribute(buffer *out, const char *name, const char *value);
void encode_shape_attribute(buffer *out, const char *name, const shape *value);
void encode_tensor_attribute(buffer *out, const char *name, const listing_value *value);

/* Fails if the buffer has, or if it holds more than TensorFlow can read as one message. */
bool encode_check(const buffer *out, cnn_error *error);

#endif
