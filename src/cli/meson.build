cli_sources = files(
  'commands.c',
  'flags.c',
  'help.c',
  'json.c',
  'main.c',
  'manual.c',
  'terminal.c',
)
