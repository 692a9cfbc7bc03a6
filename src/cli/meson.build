cli_sources = files(
  'commands.c',
  'flags.c',
  'help.c',
  'inspect.c',
  'inspect_json.c',
  'inspect_text.c',
  'inspect_weights.c',
  'json.c',
  'main.c',
  'manual.c',
  'terminal.c',
)
