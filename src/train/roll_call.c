/* Makes sure that all ranks are about to do the same run. */
#include "train/run.h"
#include "train/transfer/pretrained.h"

/* What the leader tells the others. Their machines may have another word size. */
typedef struct roll {
    char release[32];
    uint64_t data, net;
} roll;

enum {
    MOST_SETTINGS_BYTES = 4096
};

/* A new net's weights are still zeros, and its standardisation follows from the data. */
static uint64_t hash_model(const run *state)
{
    const graph *model = state->model;
    return graph_property(model, PROPERTY_FROM) ? pretrained_hash(model) : state->record.net_hash;
}

static bool match_settings(const cluster *peers, const train_settings *own, cnn_error *error)
{
    uint8_t message[MOST_SETTINGS_BYTES] = {0};
    buffer written = {0};
    settings_write(own, &written);
    bool ok = buffer_check(&written, error);
    if (ok)
        memcpy(message, written.data, MIN(written.size, sizeof message));
    buffer_free(&written);
    cluster_broadcast(peers, message, sizeof message);
    train_settings leader;
    settings_read(&(cursor){{message, sizeof message}}, &leader);
    return cluster_agree(peers, ok, error) &&
           cluster_agree(peers, settings_match(own, &leader, error), error);
}

static bool match_fact(const cluster *peers, bool same, const char *difference, cnn_error *error)
{
    return cluster_agree(
        peers, same || FAIL(error, CNN_ERROR_ARGUMENT, "%s than rank 0", difference), error);
}

/* The flags come before the data, since --size or --limit changes that too; the data comes before
 * the defaults, which depend on it. */
bool run_roll_call(const run *state, cnn_error *error)
{
    const cluster *peers = state->site.peers;
    if (!peers)
        return true;
    roll own = {CNN_VERSION, state->data->fingerprint, hash_model(state)}, leader = own;
    cluster_broadcast(peers, &leader, sizeof leader);
    return match_fact(peers, memcmp(own.release, leader.release, sizeof own.release) == 0,
                      "it runs another release of cnn", error) &&
           match_settings(peers, &state->job->settings, error) &&
           match_fact(peers, own.data == leader.data, "it has other images or labels", error) &&
           match_fact(peers, own.net == leader.net, "it has another net or --from model", error) &&
           match_settings(peers, &state->record.settings, error);
}
