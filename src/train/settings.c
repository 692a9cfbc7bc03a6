/* Checks, merges, compares and stores settings, all by one table. */
#include "train/settings.h"

#include "base/size.h"

#include <stdio.h>

typedef struct setting {
    const char *name, *flag, *words;
    size_t offset;
    double low, high;
    bool real, fixed;
} setting;

#define SETTING_ROW(type, field, flag, words, low, high, fixed, help)                              \
    {#field,                                                                                       \
     flag,                                                                                         \
     words,                                                                                        \
     offsetof(train_settings, field),                                                              \
     low,                                                                                          \
     high,                                                                                         \
     sizeof(type) == sizeof(double),                                                               \
     fixed},

static const setting TABLE[] = {TRAIN_SETTINGS(SETTING_ROW)};

static double get(const train_settings *settings, const setting *row)
{
    const char *field = (const char *)settings + row->offset;
    return row->real ? load_f64(field) : (double)(int32_t)load_u32(field);
}

/* An integer setting's value must fit an int. */
static void set(train_settings *settings, const setting *row, double value)
{
    char *field = (char *)settings + row->offset;
    if (row->real)
        memcpy(field, &value, sizeof value);
    else
        memcpy(field, &(int){(int)value}, sizeof(int));
}

static bool in_range(const setting *row, double value)
{
    return value >= row->low && value <= row->high;
}

static setting_text show(const setting *row, double value)
{
    setting_text shown = {.flag = row->flag};
    if (!strchr(row->words, '|') || !in_range(row, value)) {
        snprintf(shown.value, sizeof shown.value, "%.*g", row->real ? 6 : 10, value);
        return shown;
    }
    const char *word = row->words;
    for (int i = 0; i < (int)value; i++)
        word += strcspn(word, "|") + 1;
    snprintf(shown.value, sizeof shown.value, "%.*s", (int)strcspn(word, "|"), word);
    return shown;
}

bool settings_show(const train_settings *settings, size_t index, setting_text *shown)
{
    if (index >= COUNT_OF(TABLE))
        return false;
    *shown = show(&TABLE[index], get(settings, &TABLE[index]));
    return true;
}

bool settings_check(const train_settings *settings, bool complete, cnn_error *error)
{
    FOR_EACH (const setting, row, TABLE, COUNT_OF(TABLE)) {
        double value = get(settings, row);
        if (!in_range(row, value) && (complete || value != UNSET))
            return FAIL(error, CNN_ERROR_ARGUMENT, "%s is %.10g, and must be from %.10g to %.10g",
                        row->flag, value, row->low, row->high);
    }
    return true;
}

void settings_fill(train_settings *settings, const train_settings *fallback)
{
    FOR_EACH (const setting, row, TABLE, COUNT_OF(TABLE))
        if (get(settings, row) == UNSET)
            set(settings, row, get(fallback, row));
    if (!settings->has_seed) {
        settings->seed = fallback->seed;
        settings->has_seed = fallback->has_seed;
    }
}

void settings_upgrade(train_settings *settings)
{
    train_settings before = SETTINGS_UNSET;
    before.freeze = FREEZE_NONE;
    before.balance = BALANCE_NO;
    before.head_scale = 1;
    before.progressive = false;
    settings_fill(settings, &before);
}

bool settings_augment(const train_settings *settings)
{
    return settings->shift > 0 || settings->flip > 0 || settings->zoom > 0 || settings->scale > 0 ||
           settings->aspect > 0 || settings->rotation > 0 || settings->brightness > 0 ||
           settings->contrast > 0 || settings->saturation > 0 || settings->cutout > 0;
}

bool settings_match(const train_settings *settings, const train_settings *leader, cnn_error *error)
{
    if (settings->seed != leader->seed)
        return FAIL(error, CNN_ERROR_ARGUMENT, "--seed is %llu here and %llu on rank 0",
                    (unsigned long long)settings->seed, (unsigned long long)leader->seed);
    FOR_EACH (const setting, row, TABLE, COUNT_OF(TABLE)) {
        double own = get(settings, row), theirs = get(leader, row);
        if (own != theirs)
            return FAIL(error, CNN_ERROR_ARGUMENT, "%s is %s here and %s on rank 0", row->flag,
                        own == UNSET ? "not given" : show(row, own).value,
                        theirs == UNSET ? "not given" : show(row, theirs).value);
    }
    return true;
}

#define CANNOT_CHANGE "and cannot change during a run; to start afresh, leave out --resume"

bool settings_compare(const train_settings *settings, const train_settings *before,
                      const observer *watcher, cnn_error *error)
{
    if (settings->has_seed && settings->seed != before->seed)
        return FAIL(error, CNN_ERROR_ARGUMENT,
                    "--seed has changed from %llu to %llu, " CANNOT_CHANGE,
                    (unsigned long long)before->seed, (unsigned long long)settings->seed);
    FOR_EACH (const setting, row, TABLE, COUNT_OF(TABLE)) {
        double now = get(settings, row), then = get(before, row);
        if (now == UNSET || now == then)
            continue;
        if (row->fixed)
            return FAIL(error, CNN_ERROR_ARGUMENT, "%s has changed from %s to %s, " CANNOT_CHANGE,
                        row->flag, show(row, then).value, show(row, now).value);
        observer_notice(watcher, NOTICE_WARNING,
                        "%s has changed from %s to %s since the checkpoint; going on with the new "
                        "value",
                        row->flag, show(row, then).value, show(row, now).value);
    }
    return true;
}

void settings_write(const train_settings *settings, buffer *out)
{
    buffer_u64(out, settings->seed);
    buffer_u32(out, COUNT_OF(TABLE));
    FOR_EACH (const setting, row, TABLE, COUNT_OF(TABLE)) {
        buffer_u8(out, (uint8_t)strlen(row->name));
        buffer_append(out, row->name, strlen(row->name));
        buffer_append(out, &(double){get(settings, row)}, sizeof(double));
    }
}

void settings_read(cursor *in, train_settings *settings)
{
    *settings = (train_settings)SETTINGS_UNSET;
    settings->seed = cursor_u64(in);
    settings->has_seed = true;
    for (uint32_t left = cursor_u32(in); left > 0 && !in->failed; left--) {
        size_t length = cursor_u8(in);
        const uint8_t *entry = cursor_take(in, length + sizeof(double));
        for (const setting *row = TABLE; entry && row < TABLE + COUNT_OF(TABLE); row++)
            if (strlen(row->name) == length && memcmp(row->name, entry, length) == 0 &&
                in_range(row, load_f64(entry + length)))
                set(settings, row, load_f64(entry + length));
    }
}
