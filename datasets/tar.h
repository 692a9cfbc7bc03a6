/* Unpacks a gzipped tar archive. */
#ifndef DATASETS_TAR_H
#define DATASETS_TAR_H

#include "base/error.h"

/* Writes the archive's plain files straight into `folder`, without the folders in their names, so
 * that none can land elsewhere. */
bool tar_unpack_flat(const char *archive, const char *folder, cnn_error *error);

#endif
