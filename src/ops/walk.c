/* Strided walks over tensors, shared among threads. */
#include "ops/walk.h"

#include "base/size.h"

#include <string.h>

walk walk_over(const shape *form)
{
    walk path = {.rank = form->rank};
    for (int axis = 0; axis < form->rank; axis++)
        path.dims[axis] = (size_t)form->dims[axis];
    return path;
}

void walk_strides(const shape *form, size_t strides[MAX_RANK])
{
    size_t stride = 1;
    for (int axis = form->rank - 1; axis >= 0; axis--) {
        strides[axis] = stride;
        stride *= (size_t)form->dims[axis];
    }
}

void walk_broadcast(walk *path, int operand, const shape *form)
{
    size_t strides[MAX_RANK] = {0};
    walk_strides(form, strides);
    int missing = path->rank - form->rank;
    for (int axis = 0; axis < form->rank; axis++)
        path->strides[operand][missing + axis] = form->dims[axis] == 1 ? 0 : strides[axis];
}

/* Joins the axes that both operands cross evenly, so that runs are as long as they can be. */
static walk with_longest_runs(const walk *path)
{
    walk joined = {.dims = {1}, .starts = {path->starts[0], path->starts[1]}};
    for (int axis = 0; axis < path->rank; axis++) {
        size_t length = path->dims[axis];
        if (length == 1)
            continue;
        bool even = joined.rank > 0;
        for (int k = 0; even && k < WALK_OPERANDS; k++)
            even = joined.strides[k][joined.rank - 1] == path->strides[k][axis] * length;
        if (!even)
            joined.dims[joined.rank++] = 1;
        joined.dims[joined.rank - 1] *= length;
        for (int k = 0; k < WALK_OPERANDS; k++)
            joined.strides[k][joined.rank - 1] = path->strides[k][axis];
    }
    joined.rank = MAX(joined.rank, 1);
    return joined;
}

typedef struct walk_job {
    walk path;
    size_t elements;
    walk_visitor *visit;
    const void *user;
} walk_job;

static void move_along(const walk *path, int axis, size_t distance, walk_run *run)
{
    for (int k = 0; k < WALK_OPERANDS; k++)
        run->offsets[k] += distance * path->strides[k][axis];
}

static void walk_task(void *data, size_t task, int thread)
{
    (void)thread;
    const walk_job *job = data;
    const walk *path = &job->path;
    int last = path->rank - 1;
    walk_run run = {.index = task * TASK_ELEMENTS,
                    .offsets = {path->starts[0], path->starts[1]},
                    .steps = {path->strides[0][last], path->strides[1][last]}};
    size_t end = MIN(run.index + TASK_ELEMENTS, job->elements);
    size_t position[MAX_RANK] = {0}, rest = run.index;
    for (int axis = last; axis >= 0; axis--) {
        position[axis] = rest % path->dims[axis];
        rest /= path->dims[axis];
        move_along(path, axis, position[axis], &run);
    }
    for (; run.index < end; run.index += run.count) {
        run.count = MIN(path->dims[last] - position[last], end - run.index);
        job->visit(job->user, &run);
        for (int axis = last; axis >= 0; axis--) {
            if (axis < last && position[axis] + 1 < path->dims[axis]) {
                position[axis]++;
                move_along(path, axis, 1, &run);
                break;
            }
            move_along(path, axis, 0 - position[axis], &run);
            position[axis] = 0;
        }
    }
}

void walk_visit(const walk *path, pool *workers, walk_visitor *visit, const void *job)
{
    walk_job whole = {with_longest_runs(path), 1, visit, job};
    for (int axis = 0; axis < whole.path.rank; axis++)
        whole.elements *= whole.path.dims[axis];
    pool_run(workers, walk_task, &whole, divide_up(whole.elements, TASK_ELEMENTS));
}

void walk_flat(size_t count, pool *workers, walk_visitor *visit, const void *job)
{
    walk path = {.rank = 1, .dims = {count}, .strides = {{1}, {1}}};
    walk_visit(&path, workers, visit, job);
}

typedef struct copy_job {
    const char *from;
    char *to;
    size_t size;
} copy_job;

static void copy_strided(const copy_job *job, size_t from, size_t from_step, size_t to,
                         size_t to_step, size_t count)
{
    size_t size = job->size;
    if (from_step == 1 && to_step == 1) {
        memcpy(job->to + to * size, job->from + from * size, count * size);
        return;
    }
    for (size_t i = 0; i < count; i++, from += from_step, to += to_step) {
        /* A copy of a size that the compiler knows is one instruction. */
        if (size == sizeof(float))
            memcpy(job->to + to * size, job->from + from * size, sizeof(float));
        else
            memcpy(job->to + to * size, job->from + from * size, size);
    }
}

static void gather_run(const void *job, const walk_run *run)
{
    copy_strided(job, run->offsets[0], run->steps[0], run->index, 1, run->count);
}

static void scatter_run(const void *job, const walk_run *run)
{
    copy_strided(job, run->index, 1, run->offsets[0], run->steps[0], run->count);
}

void walk_gather(const walk *path, pool *workers, const void *from, void *to, size_t size)
{
    walk_visit(path, workers, gather_run, &(copy_job){from, to, size});
}

void walk_scatter(const walk *path, pool *workers, const void *from, void *to, size_t size)
{
    walk_visit(path, workers, scatter_run, &(copy_job){from, to, size});
}
