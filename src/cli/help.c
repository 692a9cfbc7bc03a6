/* Lists the commands, and describes them from their tables: as help, a manual page, Markdown and a
 * completion script. */
#include "cli/help.h"

#include "cli/flags.h"

#include <string.h>

const command *const commands[] = {
    &train_command,  &predict_command, &eval_command,    &audit_command,
    &export_command, &run_command,     &inspect_command, &check_command,
    &diff_command,   &nets_command,    &bench_command,   NULL,
};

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

#define EXIT_STATUSES                                                                              \
    "0 on success; 1 if the work failed, or check or diff found something; 2 for wrong usage; "    \
    "130 when interrupted."

/* Has no flags of its own, so flag_at gives all the shared ones. */
static const command any_command = {.computes = true};

/* `line_end` stands in for each of the text's own. */
static void roff_text(buffer *out, const char *text, const char *line_end)
{
    buffer_printf(out, "\\&");
    for (; *text; text++) {
        if (*text == '\n')
            buffer_printf(out, "%s\\&", text[1] ? line_end : "");
        else if (*text == '\\' || *text == '-')
            buffer_printf(out, "\\%c", *text == '-' ? '-' : 'e');
        else
            buffer_u8(out, (uint8_t)*text);
    }
    buffer_u8(out, '\n');
}

static void roff_flag(buffer *out, const flag *item)
{
    if (item->kind == FLAG_HEADING)
        return;
    buffer_printf(out, ".TP\n\\fB");
    for (const char *letter = item->name; *letter; letter++)
        buffer_printf(out, "%s%c", *letter == '-' ? "\\" : "", *letter);
    buffer_printf(out, "\\fR ");
    roff_text(out, item->value ? item->value : "", " ");
    roff_text(out, item->help, " ");
}

void help_man_page(buffer *out)
{
    buffer_printf(out, ".TH CNN 1 \"\" \"cnn " CNN_VERSION "\"\n.SH NAME\ncnn \\- " PROGRAM_SUMMARY
                       "\n.SH SYNOPSIS\n.B cnn\nCOMMAND [FLAGS]\n.SH GENERAL FLAGS\n");
    for (size_t i = 0; flag_at(&any_command, i); i++)
        roff_flag(out, flag_at(&any_command, i));
    buffer_printf(out, ".SH COMMANDS\n");
    for (const command *const *each = commands; *each; each++) {
        const command *subject = *each;
        buffer_printf(out, ".SS %s\n.B cnn %s\n", subject->name, subject->name);
        roff_text(out, subject->synopsis, " ");
        buffer_printf(out, ".PP\n");
        roff_text(out, subject->description, "\n.PP\n");
        size_t count;
        const flag *own = command_flags(subject, &count);
        for (size_t i = 0; i < count; i++)
            roff_flag(out, &own[i]);
        buffer_printf(out, ".PP\n.nf\n");
        roff_text(out, subject->examples, "\n");
        buffer_printf(out, ".fi\n");
    }
    buffer_printf(out, ".SH ENVIRONMENT\n.TP\n.B CNN_DATA_DIR\nA folder of named data sets.\n"
                       ".TP\n.B CNN_DATA_MIRROR\nWhere to download them from, or none.\n"
                       ".TP\n.B XDG_CACHE_HOME\nHolds downloads and decoded pictures, under cnn.\n"
                       ".TP\n.B NO_COLOR\nSwitches colour off.\n"
                       ".SH EXIT STATUS\n" EXIT_STATUSES "\n");
}

static void markdown_cell(buffer *out, const char *text)
{
    for (; *text; text++)
        buffer_printf(out, "%s%c", *text == '|' ? "\\" : "", *text);
}

static void markdown_flags(buffer *out, const command *subject, size_t count)
{
    const flag *item;
    for (size_t i = 0; i < count && (item = flag_at(subject, i)); i++) {
        if (item->kind == FLAG_HEADING || i == 0)
            buffer_printf(out, "\n| %s | |\n|---|---|\n",
                          item->kind == FLAG_HEADING ? item->help : "Flag");
        if (item->kind == FLAG_HEADING)
            continue;
        buffer_printf(out, "| `%s%s", item->name, item->value ? " " : "");
        markdown_cell(out, item->value ? item->value : "");
        buffer_printf(out, "` | ");
        markdown_cell(out, item->help);
        buffer_printf(out, " |\n");
    }
}

void help_markdown(buffer *out)
{
    buffer_printf(out, "## Flags of every command\n\n"
                       "The last three belong to the commands that compute.\n");
    markdown_flags(out, &any_command, SIZE_MAX);
    for (const command *const *each = commands; *each; each++) {
        const command *subject = *each;
        buffer_printf(out, "\n## cnn %s\n\n    cnn %s %s\n", subject->name, subject->name,
                      subject->synopsis);
        for (const char *rest = subject->description; *rest; rest += strspn(rest, "\n")) {
            int length = (int)strcspn(rest, "\n");
            buffer_printf(out, "\n%.*s\n", length, rest);
            rest += length;
        }
        size_t count;
        command_flags(subject, &count);
        markdown_flags(out, subject, count);
        size_t length = strlen(subject->examples);
        buffer_printf(out, "\n```sh\n%s%s```\n", subject->examples,
                      length && subject->examples[length - 1] == '\n' ? "" : "\n");
    }
}

/* "one|two", as against the placeholders of "NAME|PATH". */
static bool offers_words(const flag *item)
{
    return item->value && strchr(item->value, '|') && item->value[0] >= 'a';
}

static void complete_command(buffer *out, const command *subject)
{
    const flag *item;
    buffer_printf(out, "    %s)\n        flags=\"", subject->name);
    for (size_t i = 0; (item = flag_at(subject, i)); i++)
        if (item->kind != FLAG_HEADING)
            buffer_printf(out, "%s ", item->name);
    buffer_printf(out, "\"\n        case $3 in\n");
    for (size_t i = 0; (item = flag_at(subject, i)); i++) {
        if (!offers_words(item))
            continue;
        buffer_printf(out, "        %s) words=\"", item->name);
        for (const char *letter = item->value; *letter; letter++)
            buffer_u8(out, *letter == '|' ? ' ' : (uint8_t)*letter);
        buffer_printf(out, "\" ;;\n");
    }
    buffer_printf(out, "        esac\n        ;;\n");
}

void help_completion(buffer *out)
{
    buffer_printf(out, "# Completion of the cnn command, for bash.\n_cnn() {\n"
                       "    local flags=\"--help --version\" words=\"\"\n"
                       "    case ${COMP_WORDS[1]} in\n");
    for (const command *const *each = commands; *each; each++)
        complete_command(out, *each);
    buffer_printf(out, "    esac\n    if [[ $2 == -* ]]; then\n        words=$flags\n"
                       "    elif [[ $COMP_CWORD == 1 ]]; then\n        words=\"");
    for (const command *const *each = commands; *each; each++)
        buffer_printf(out, "%s ", (*each)->name);
    buffer_printf(out,
                  "help\"\n    fi\n    mapfile -t COMPREPLY < <(compgen -W \"$words\" -- \"$2\")\n"
                  "}\ncomplete -o default -F _cnn cnn\n");
}
