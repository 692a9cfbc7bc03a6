/* libFuzzer's entry points, for the target that CNN_FUZZ_TARGET names; without it, lists them all.
 * The folder CNN_FUZZ_FOLDER gets the seeds, in corpus/, and the target's own files. */
#include "tests/fuzz/target.h"

#include <stdio.h>
#include <stdlib.h>

int LLVMFuzzerInitialize(int *argc, char ***argv);
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static const fuzz_target *target;
static workshop shop;

static bool write_seeds(void)
{
    if (!target->make_seeds(&shop))
        return false;
    for (int i = 0; i < shop.seed_count; i++) {
        const char *name = region_format(&shop.memory, &shop.error, "corpus/seed-%d", i);
        if (!name || !workshop_write(&shop, name, shop.seeds[i]))
            return false;
    }
    return true;
}

int LLVMFuzzerInitialize(int *argc, char ***argv)
{
    (void)argc, (void)argv;
    const char *name = getenv("CNN_FUZZ_TARGET");
    shop.folder = getenv("CNN_FUZZ_FOLDER");
    for (int i = 0; i < fuzz_target_count; i++) {
        if (!name)
            puts(fuzz_targets[i]->name);
        else if (strcmp(name, fuzz_targets[i]->name) == 0)
            target = fuzz_targets[i];
    }
    if (!name)
        exit(EXIT_SUCCESS);
    if (!target || !shop.folder)
        error_set(&shop.error, CNN_ERROR_ARGUMENT, "no such target, or no CNN_FUZZ_FOLDER");
    else if (write_seeds())
        return 0;
    fprintf(stderr, "%s: %s\n", name, shop.error.message);
    exit(EXIT_FAILURE);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    bool accepted = fuzz_target_run(target, &shop, (bytes){data, size}, true);
    if (!accepted && !shop.error.message[0])
        abort(); /* a refusal must say why */
    return 0;
}
