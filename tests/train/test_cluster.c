/* Training on several ranks, which threads play here. tests/python/test_mpi.py has real ones. */
#include "base/path.h"
#include "tests/train/suites.h"
#include "tests/train/trial.h"

#include <limits.h>
#include <pthread.h>
#include <stdlib.h>

enum {
    RANKS = 3
};

/* Its first dense layer is exchanged as factors, or at a large batch as more than one bucket. */
static const char PLAIN_NET[] = "conv 3x3 16\ndense 600\ndropout 0.2\ndense classes\n";

typedef struct member {
    struct team *team;
    cluster peers;
    trial *test;
    void *offered;
    bool trained;
    cnn_error error;
} member;

typedef struct team {
    pthread_barrier_t barrier;
    member members[RANKS];
} team;

/* Shows the others this rank's data, until the next barrier. */
static const member *meet(member *self, void *data)
{
    self->offered = data;
    pthread_barrier_wait(&self->team->barrier);
    return self->team->members;
}

static void sum(void *user, float *values, size_t count)
{
    member *self = user;
    const member *all = meet(self, values);
    for (size_t i = 0; self->peers.rank == 0 && i < count; i++) {
        for (int rank = 1; rank < RANKS; rank++)
            values[i] += ((const float *)all[rank].offered)[i];
        for (int rank = 1; rank < RANKS; rank++)
            ((float *)all[rank].offered)[i] = values[i];
    }
    pthread_barrier_wait(&self->team->barrier);
}

static int lowest(void *user, int value)
{
    member *self = user;
    const member *all = meet(self, &value);
    int least = INT_MAX;
    for (int rank = 0; rank < RANKS; rank++)
        least = MIN(least, *(const int *)all[rank].offered);
    pthread_barrier_wait(&self->team->barrier);
    return least;
}

static void broadcast(void *user, void *data, size_t size, int from_rank)
{
    member *self = user;
    const member *all = meet(self, data);
    if (self->peers.rank != from_rank)
        memcpy(data, all[from_rank].offered, size);
    pthread_barrier_wait(&self->team->barrier);
}

/* Each rank has a model path of its own, as on machines that share no files. */
static team *new_team(const char *net_text)
{
    static const char *const outs[RANKS] = {"leader.cnn", "second.cnn", "third.cnn"};
    team *ranks = test_memory(1, sizeof *ranks);
    for (int rank = 0; rank < RANKS; rank++) {
        member *self = &ranks->members[rank];
        *self = (member){ranks, {rank, RANKS, rank, RANKS, sum, lowest, broadcast, self}};
        self->test = new_trial(outs[rank], 100);
        self->test->job.peers = &self->peers;
        self->test->job.compute.threads = 1;
        if (net_text)
            self->test->job.net_text = net_text;
    }
    return ranks;
}

static void *run_member(void *user)
{
    member *self = user;
    graph *model = train(&self->test->job, &self->test->outcome, &self->error);
    self->trained = model != NULL;
    graph_free(model);
    return NULL;
}

/* All must come to the same end, which is the result. */
static bool run_team(team *ranks)
{
    pthread_t threads[RANKS];
    pthread_barrier_init(&ranks->barrier, NULL, RANKS);
    for (int rank = 0; rank < RANKS; rank++)
        ck_assert_int_eq(pthread_create(&threads[rank], NULL, run_member, &ranks->members[rank]),
                         0);
    for (int rank = 0; rank < RANKS; rank++)
        pthread_join(threads[rank], NULL);
    pthread_barrier_destroy(&ranks->barrier);
    const member *leader = ranks->members;
    for (const member *other = leader + 1; other < leader + RANKS; other++) {
        ck_assert_int_eq(other->trained, leader->trained);
        if (leader->trained)
            ck_assert_double_eq(other->test->outcome.test.loss, leader->test->outcome.test.loss);
        ck_assert(!path_is_file(other->test->job.out));
    }
    test_error = leader->error;
    return leader->trained;
}

static void assert_same_course(const trial *a, const trial *b, int first_epoch)
{
    for (int i = first_epoch; i < a->job.settings.epochs; i++) {
        ck_assert_double_eq_tol(a->epochs[i].train.loss, b->epochs[i].train.loss, 1e-4);
        ck_assert_double_eq_tol(a->epochs[i].test.loss, b->epochs[i].test.loss, 1e-4);
        ck_assert_double_eq(a->epochs[i].test.accuracy, b->epochs[i].test.accuracy);
    }
}

static trial *new_loner(const char *out)
{
    trial *alone = new_trial(out, 100);
    alone->job.net_text = PLAIN_NET;
    return alone;
}

START_TEST(ranks_with_uneven_shares_follow_one_process)
{
    team *ranks = new_team(PLAIN_NET);
    trial *alone = new_loner(NULL);
    for (int rank = 0; rank <= RANKS; rank++) {
        train_job *job = rank < RANKS ? &ranks->members[rank].test->job : &alone->job;
        job->settings.shift = 1;
        job->settings.batch = _i ? 70 : 16;
    }
    ASSERT_OK(run_team(ranks) && run_trial(alone));
    assert_same_course(alone, ranks->members[0].test, 0);
}
END_TEST

START_TEST(ranks_share_the_statistics_of_batch_norm)
{
    team *ranks = new_team(NULL);
    for (int rank = 0; rank < RANKS; rank++)
        ranks->members[rank].test->job.settings.epochs = 10;
    ASSERT_OK(run_team(ranks));
    /* A resumed run that has finished scores the leader's weights alone. */
    trial *alone = new_trial("leader.cnn", 100);
    alone->job.resume = true;
    ASSERT_OK(run_trial(alone));
    ck_assert_double_gt(alone->outcome.test.accuracy, 0.9);
    ck_assert_double_eq_tol(alone->outcome.test.loss, ranks->members[0].test->outcome.test.loss,
                            1e-5);
}
END_TEST

START_TEST(any_rank_can_cancel_and_any_number_can_resume)
{
    trial *whole = new_loner(NULL), *alone = new_loner("leader.cnn");
    ASSERT_OK(run_trial(whole));
    team *ranks = new_team(PLAIN_NET);
    /* In a step, and in the evaluation after the first epoch. */
    ranks->members[2].test->cancel_at = _i ? 6 : 3;
    ASSERT_FAILS(run_team(ranks), "--resume");

    alone->job.resume = true;
    alone->cancel_at = 6;
    ASSERT_FAILS(run_trial(alone), "--resume");
    ck_assert_ptr_nonnull(strstr(alone->warning, "number of ranks"));

    ranks = new_team(PLAIN_NET);
    for (int rank = 0; rank < RANKS; rank++)
        ranks->members[rank].test->job.resume = true;
    ASSERT_OK(run_team(ranks));
    assert_same_course(whole, ranks->members[0].test, 2);
}
END_TEST

START_TEST(ranks_fine_tune_as_one_process_does)
{
    trial *source = new_trial("source.cnn", 100), *alone = new_trial(NULL, 100);
    ASSERT_OK(run_trial(source));
    team *ranks = new_team(NULL);
    for (int rank = 0; rank <= RANKS; rank++) {
        train_job *job = rank < RANKS ? &ranks->members[rank].test->job : &alone->job;
        job->net_text = NULL;
        job->from = source->job.out;
    }
    ASSERT_OK(run_team(ranks) && run_trial(alone));
    assert_same_course(alone, ranks->members[0].test, 0);
}
END_TEST

START_TEST(a_rank_that_differs_or_fails_stops_all_and_is_named)
{
    team *ranks = new_team(NULL);
    trial *odd = ranks->members[1].test;
    train_job sound = odd->job;
    odd->job.settings.rate = 0.5;
    ASSERT_FAILS(run_team(ranks), "rank 1: --lr is 0.5 here and not given on rank 0");
    odd->job = sound;
    odd->job.net_text = PLAIN_NET;
    ASSERT_FAILS(run_team(ranks), "rank 1: it has another net");
    odd->job.net_text = "conv\n";
    ASSERT_FAILS(run_team(ranks), "rank 1: net, line 1");
    odd->job = sound;
    ((uint8_t *)odd->arrays.splits[SPLIT_TRAIN].pixels)[9]++;
    ASSERT_FAILS(run_team(ranks), "rank 1: it has other images");
}
END_TEST

START_TEST(all_ranks_refuse_a_small_batch_and_notice_divergence)
{
    team *small = new_team(PLAIN_NET), *wild = new_team(PLAIN_NET);
    for (int rank = 0; rank < RANKS; rank++) {
        small->members[rank].test->job.settings.batch = RANKS - 1;
        wild->members[rank].test->job.settings.rate = 1e30;
    }
    ASSERT_FAILS(run_team(small), "too small for 3 ranks");
    ASSERT_FAILS(run_team(wild), "diverged");
}
END_TEST

void add_cluster_tests(TCase *cases)
{
    tcase_add_loop_test(cases, ranks_with_uneven_shares_follow_one_process, 0, 2);
    tcase_add_test(cases, ranks_share_the_statistics_of_batch_norm);
    tcase_add_loop_test(cases, any_rank_can_cancel_and_any_number_can_resume, 0, 2);
    tcase_add_test(cases, ranks_fine_tune_as_one_process_does);
    tcase_add_test(cases, a_rank_that_differs_or_fails_stops_all_and_is_named);
    tcase_add_test(cases, all_ranks_refuse_a_small_batch_and_notice_divergence);
}
