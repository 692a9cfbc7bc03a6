full_sources += files(
  'link.c',
  'listing.c',
  'listing_type.c',
  'walk.c',
)
