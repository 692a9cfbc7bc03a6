full_sources += files(
  'array_rules.c',
  'edit.c',
  'from_graph.c',
  'infer.c',
  'layer_rules.c',
  'link.c',
  'listing.c',
  'listing_type.c',
  'partial_shape.c',
  'slice_rules.c',
  'value_rules.c',
  'walk.c',
)
