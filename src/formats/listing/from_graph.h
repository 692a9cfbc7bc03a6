/* Our own graph as a listing, so that it is described by the same code as foreign files. */
#ifndef LISTING_FROM_GRAPH_H
#define LISTING_FROM_GRAPH_H

#include "formats/listing/listing.h"
#include "graph/graph.h"

/* Tensors and nodes keep their indices. The listing borrows names and weights, so the graph must
 * outlive it. Shapes that cannot be inferred stay as the graph has them. */
listing *listing_from_graph(const graph *model, cnn_error *error);

#endif
