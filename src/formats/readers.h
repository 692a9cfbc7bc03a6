/* The table of the one-file formats that are read through a listing. TensorFlow's, which span
 * several files, have tensorflow.h. */
#ifndef FORMATS_READERS_H
#define FORMATS_READERS_H

#include "formats/listing/listing.h"
#include "formats/load_options.h"
#include "formats/sniff.h"

typedef struct format_reader {
    model_format format;
    /* The listing points into the file. `path` may be NULL, and messages do not name it. */
    listing *(*list)(bytes file, const char *path, cnn_error *error);
    bool (*infer)(listing *list, cnn_error *error); /* the types and shapes that the file omits */
    graph *(*import)(listing *list, const load_options *options, cnn_error *error);
} format_reader;

/* NULL for any other format. */
const format_reader *format_reader_of(model_format format);

#endif
