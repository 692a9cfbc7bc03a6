/* cnn train: passes its flags to cnn_train as settings, and prints what that reports. */
#include "base/escape.h"
#include "base/machine.h"
#include "base/path.h"
#include "base/pool.h"
#include "base/size.h"
#include "base/units.h"
#include "cli/command.h"
#include "cli/interrupt.h"
#include "cli/json.h"
#include "cli/ranks.h"
#include "cli/terminal.h"

#include <cnn/train.h>
#include <math.h>
#include <stdio.h>
#include <string.h>

#define DEFAULT_OUT "model.cnn"

enum {
    MOST_FLAGS = 128
};

/* What was typed for one of the library's settings. The options are an array of these. */
typedef struct typed_value {
    const char *text;
    bool is_switched_on;
} typed_value;

static const flag *make_flags(size_t *count)
{
    static flag flags[MOST_FLAGS];
    static size_t made;
    for (const cnn_setting_info *info; made < MOST_FLAGS && (info = cnn_train_setting(made));
         made++) {
        flag_kind kind = !info->name ? FLAG_HEADING : info->value ? FLAG_TEXT : FLAG_SWITCH;
        size_t offset = kind == FLAG_SWITCH ? offsetof(typed_value, is_switched_on) : 0;
        flags[made] =
            (flag){info->name, info->value, kind, made * sizeof(typed_value) + offset, info->help};
    }
    *count = made;
    return flags;
}

static void add_score(json *line, const char *part, double loss, double accuracy)
{
    char key[32];
    snprintf(key, sizeof key, "%s_loss", part);
    json_real(line, key, loss);
    snprintf(key, sizeof key, "%s_accuracy", part);
    json_real(line, key, accuracy);
}

static void print_epoch_json(const cnn_progress *epoch)
{
    json line = {0};
    json_begin_object(&line, NULL);
    json_text(&line, "event", "epoch");
    json_integer(&line, "epoch", epoch->epochs_done);
    add_score(&line, "train", epoch->train_loss, epoch->train_accuracy);
    if (!isnan(epoch->validation_loss))
        add_score(&line, "validation", epoch->validation_loss, epoch->validation_accuracy);
    add_score(&line, "test", epoch->test_loss, epoch->test_accuracy);
    json_real(&line, "images_per_second", epoch->images_per_second);
    json_real(&line, "learning_rate", epoch->learning_rate);
    json_end_object(&line);
    json_print(&line);
}

static void append_score(buffer *line, const char *part, double loss, double accuracy)
{
    if (!isnan(loss))
        buffer_printf(line, "   %s loss %.4f, accuracy %5.2f%%", part, loss, 100 * accuracy);
}

static void print_epoch(const cnn_progress *epoch)
{
    buffer line = {0};
    int epochs = (int)epoch->total, width = snprintf(NULL, 0, "%d", epochs);
    buffer_printf(&line, "epoch %*d/%d", width, epoch->epochs_done, epochs);
    append_score(&line, "train", epoch->train_loss, epoch->train_accuracy);
    append_score(&line, "validation", epoch->validation_loss, epoch->validation_accuracy);
    append_score(&line, "test", epoch->test_loss, epoch->test_accuracy);
    buffer_printf(&line, "   %.*f images/s", epoch->images_per_second < 100,
                  epoch->images_per_second);
    print_result("%s\n", buffer_text(&line));
    fflush(stdout);
    buffer_free(&line);
}

static int show_progress(void *user, const cnn_progress *now)
{
    const invocation *call = user;
    if (strcmp(now->unit, "epochs") != 0)
        return terminal_progress(NULL, now);
    (call->json ? print_epoch_json : print_epoch)(now);
    return 0;
}

static int follow_silently(void *user, const cnn_progress *now)
{
    (void)user;
    return strcmp(now->unit, "epochs") != 0 && interrupted();
}

static void print_done_json(const char *model, const char *report, const cnn_train_result *outcome,
                            double seconds)
{
    json line = {0};
    json_begin_object(&line, NULL);
    json_text(&line, "event", "done");
    json_real(&line, "test_accuracy", outcome->test_accuracy);
    json_real(&line, "seconds", seconds);
    json_text(&line, "model", model);
    json_text(&line, "report", report);
    json_integer(&line, "epochs", outcome->epochs);
    if (outcome->best_epoch)
        json_integer(&line, "best_epoch", outcome->best_epoch);
    json_end_object(&line);
    json_print(&line);
}

static void print_done(const char *model, const char *report, const cnn_train_result *outcome,
                       double seconds)
{
    if (outcome->best_epoch)
        print_result("kept the weights of epoch %d, which had the lowest validation loss\n",
                     outcome->best_epoch);
    if (outcome->test_count)
        print_result("test accuracy %.2f%% on %s images\n", 100 * outcome->test_accuracy,
                     format_count(outcome->test_count).text);
    print_result("wrote %s%s%s after %s\n", model, report ? " and " : "", report ? report : "",
                 format_duration(seconds).text);

    buffer word = {0};
    escape_shell_path(&word, model);
    print_note("next: cnn predict IMAGE --model %s", buffer_text(&word));
    buffer_free(&word);
}

/* Ranks that are not bound to cores of their own would each take all of the machine's. */
static int choose_threads(const invocation *call, const cnn_cluster *ranks)
{
    if (ranks->size == 1)
        return call->threads;
    int threads = pool_default_threads(call->threads);
    if (!call->threads)
        threads = MAX(MIN(threads, ranks_fair_cores(ranks)), 1);
    print_note("%d ranks; this one has %d thread%s", ranks->size, threads, threads == 1 ? "" : "s");
    return threads;
}

/* `settings` is zeroed. Returns the model's path. */
static const char *list_settings(const invocation *call, cnn_setting *settings)
{
    const typed_value *values = call->options;
    const char *out = DEFAULT_OUT;
    *settings++ = (cnn_setting){"default-out", DEFAULT_OUT};
    if (call->convolution)
        *settings++ = (cnn_setting){"conv", call->convolution};
    if (call->precision)
        *settings++ = (cnn_setting){"precision", call->precision};
    for (size_t i = 0; i < MOST_FLAGS; i++) {
        const char *text = values[i].is_switched_on ? "yes" : values[i].text;
        if (!text)
            continue;
        *settings = (cnn_setting){cnn_train_setting(i)->name, text};
        out = strcmp(settings++->name, "--out") == 0 ? text : out;
    }
    return out;
}

static exit_status train_and_print(invocation *call, const cnn_cluster *ranks, cnn_error *error)
{
    double start = machine_seconds();
    bool leads = ranks->rank == 0;
    cnn_setting settings[MOST_FLAGS + 4] = {0};
    const char *out = list_settings(call, settings);
    cnn_train_result result;
    cnn_train_options options = {.size = sizeof options,
                                 .backend = call->backend,
                                 .threads = choose_threads(call, ranks),
                                 .settings = settings,
                                 .progress = leads ? show_progress : follow_silently,
                                 .notice = leads ? terminal_notice : NULL,
                                 .user = call,
                                 .result = &result,
                                 .cluster = ranks};
    catch_interrupts();
    catch_broken_pipe();
    if (cnn_train(&options, NULL, error) != CNN_OK) {
        /* The options are checked again only to tell wrong usage from failed work. */
        return cnn_train_check(&options, NULL) == CNN_ERROR_ARGUMENT ? STATUS_USAGE : STATUS_FAILED;
    }
    if (!leads)
        return STATUS_OK;
    const char *report =
        result.wrote_report ? path_with_extension(&call->memory, out, ".html", error) : NULL;
    (call->json ? print_done_json : print_done)(out, report, &result, machine_seconds() - start);
    if (result.from_would_help)
        print_note("hint: with this few photos, a net that has seen others first usually does far "
                   "better; try adding --from resnet18");
    return STATUS_OK;
}

static exit_status run(invocation *call, cnn_error *error)
{
    cnn_cluster ranks;
    if (!ranks_check_launcher(error) || !ranks_join(&ranks, error))
        return STATUS_FAILED;
    if (ranks.rank > 0)
        terminal_set_quiet(true);
    exit_status status = train_and_print(call, &ranks, error);
    ranks_leave(&ranks);
    /* The leader has the same error. Were another rank to fail first, the launcher would end the
     * leader before it could speak. */
    return ranks.rank == 0 ? status : STATUS_OK;
}

const command train_command = {
    .name = "train",
    .summary = "train a classifier on a data set or a folder of photos",
    .synopsis = "--dataset NAME|PATH [--net NAME|FILE] [--out model.cnn]",
    .description =
        "Trains a net and writes the model. Beside it go a checkpoint (.ckpt), after every epoch "
        "and on Ctrl-C, and a report (.html); an earlier model is kept as .old. The net, the "
        "number of epochs and the augmentation "
        "are chosen to suit the data unless you give them.\n"
        "A folder may hold a folder for each class, with or without train/ and test/ above them, "
        "or files named like cat.0.jpg. Without a test split, a fifth of the images become one. "
        "The same seed, threads and back end give the same model, bit for bit.\n"
        "With --from, the first epoch fits a new last layer to the model's features. A build with "
        "MPI trains on several machines when mpirun starts it.",
    .examples = "cnn train --dataset mnist\n"
                "cnn train --dataset ~/pets --out pets.cnn\n"
                "# start from a net that knows ImageNet\n"
                "cnn train --dataset ~/pets --from resnet18\n"
                "# carry on after an interruption\n"
                "cnn train --dataset ~/pets --out pets.cnn --resume\n"
                "# as TensorFlow's tutorials do it\n"
                "cnn train --dataset mnist --net lenet --recipe tutorial --epochs 10",
    .make_flags = make_flags,
    .options_size = MOST_FLAGS * sizeof(typed_value),
    .computes = true,
    .run = run,
};
