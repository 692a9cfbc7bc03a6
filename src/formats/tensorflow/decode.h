/* Decodes GraphDefs and their parts. What is decoded points into the encoded bytes. */
#ifndef FORMATS_TENSORFLOW_DECODE_H
#define FORMATS_TENSORFLOW_DECODE_H

#include "formats/listing/listing.h"
#include "formats/protobuf.h"

/* The repeated field in which a TensorProto lists values of one type. */
typedef struct value_list {
    uint32_t number;
    wire_type wire;
} value_list;

value_list value_list_of(listing_type type);

/* A TensorShapeProto; the rank is UNKNOWN if it exceeds MAX_RANK. False if it is damaged. */
bool decode_shape(bytes message, shape *form);

/* An entry of a NodeDef's map of attributes. */
bool decode_attribute(bytes entry, listing_attribute *attribute, region *memory, cnn_error *error);

/* Adds a NodeDef to the listing. */
listing_node *decode_node(listing *list, bytes message, cnn_error *error);

/* Adds the nodes of a GraphDef, and sets the listing's version and `extra`. Does not link. */
bool decode_graph(listing *list, bytes message, cnn_error *error);

/* A terminated copy of a text field. */
static inline char *decode_text(region *memory, bytes text, cnn_error *error)
{
    return region_text(memory, text.size > 0 ? (const char *)text.data : "", text.size, error);
}

#endif
