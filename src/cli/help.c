/* The text of --help. */
#include "cli/help.h"

#include "cli/commands.h"
#include "cli/flags.h"

#include <string.h>

enum {
    PAGE_WIDTH = 80,
    HELP_COLUMN = 26
};

/* Continues a line that has reached `column`; later lines start at `indent`. */
static void wrap(buffer *out, const char *text, int column, int indent)
{
    for (bool line_empty = true; *text;) {
        int length = (int)strcspn(text, " \n");
        if (!line_empty && column + 1 + length > PAGE_WIDTH) {
            buffer_printf(out, "\n%*s", indent, "");
            column = indent;
            line_empty = true;
        }
        buffer_printf(out, "%s%.*s", line_empty ? "" : " ", length, text);
        column += length + !line_empty;
        line_empty = false;
        text += length + strspn(text + length, " ");
        if (*text == '\n') {
            text += strspn(text, "\n");
            buffer_printf(out, "%s", *text ? "\n" : "");
            column = PAGE_WIDTH;
        }
    }
    buffer_u8(out, '\n');
}

void help_overview(buffer *out)
{
    buffer_printf(out, "cnn: " PROGRAM_SUMMARY "\n\nUsage: cnn COMMAND [FLAGS]\n\nCommands:\n");
    for (const command *const *each = commands; *each; each++)
        buffer_printf(out, "  %-9s %s\n", (*each)->name, (*each)->summary);
    buffer_printf(out, "\nExamples:\n"
                       "  cnn train --dataset mnist\n"
                       "  cnn predict my-digit.jpg\n"
                       "  cnn export --out model.tflite\n\n"
                       "'cnn COMMAND --help' describes a command, and 'cnn --version' gives the "
                       "version.\n");
}

static void describe_flag(buffer *out, const flag *item)
{
    size_t start = out->size;
    buffer_printf(out, "  %s%s%s", item->name, item->value ? " " : "",
                  item->value ? item->value : "");
    int width = (int)(out->size - start);
    if (width + 2 > HELP_COLUMN) {
        buffer_u8(out, '\n');
        width = 0;
    }
    buffer_printf(out, "%*s", HELP_COLUMN - width, "");
    wrap(out, item->help, HELP_COLUMN, HELP_COLUMN);
}

void help_command(buffer *out, const command *subject)
{
    int indent = (int)(strlen("Usage: cnn  ") + strlen(subject->name));
    buffer_printf(out, "Usage: cnn %s ", subject->name);
    wrap(out, subject->synopsis, indent, indent);
    buffer_u8(out, '\n');
    wrap(out, subject->description, 0, 0);
    const flag *item;
    for (size_t i = 0; (item = flag_at(subject, i)); i++) {
        if (item->kind == FLAG_HEADING || i == 0)
            buffer_printf(out, "\n%s:\n", item->kind == FLAG_HEADING ? item->help : "Flags");
        if (item->kind != FLAG_HEADING)
            describe_flag(out, item);
    }
    buffer_printf(out, "\nExamples:\n");
    for (const char *line = subject->examples; *line;) {
        int length = (int)strcspn(line, "\n");
        buffer_printf(out, "  %.*s\n", length, line);
        line += length + (line[length] == '\n');
    }
}
