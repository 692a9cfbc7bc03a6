full_sources += files(
  'from_graph.c',
  'link.c',
  'listing.c',
  'listing_type.c',
  'walk.c',
)
