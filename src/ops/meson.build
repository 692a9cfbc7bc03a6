subdir('layers')
