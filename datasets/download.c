/* Runs curl, without a shell, and reads the file from its output. */
#include "datasets/download.h"

#include "base/buffer.h"
#include "base/file.h"
#include "base/text.h"
#include "datasets/md5.h"
#include "datasets/sha256.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
    REPORT_MILLISECONDS = 100, /* a stalled transfer can be cancelled this often */
    LONGEST_COMPLAINT = 200,
};

/* A running curl. Its complaints are short, so their pipe is only read at the end. */
typedef struct transfer {
    pid_t process;
    int output, complaints;
} transfer;

/* Returns 0 or an errno. */
static int spawn_curl(const char *address, int output, int complaints, pid_t *process)
{
    const char *arguments[] = {"curl",
                               "--fail",
                               "--location",
                               "--silent",
                               "--show-error",
                               "--globoff",
                               "--proto",
                               "=http,https",
                               "--connect-timeout",
                               "15",
                               "--speed-limit",
                               "100",
                               "--speed-time",
                               "30",
                               "--url",
                               address,
                               NULL};
    posix_spawn_file_actions_t actions;
    int code = posix_spawn_file_actions_init(&actions);
    if (code)
        return code;
    code = posix_spawn_file_actions_adddup2(&actions, output, STDOUT_FILENO);
    if (!code)
        code = posix_spawn_file_actions_adddup2(&actions, complaints, STDERR_FILENO);
    if (!code)
        code = posix_spawnp(process, "curl", &actions, NULL, (char *const *)arguments, environ);
    posix_spawn_file_actions_destroy(&actions);
    return code;
}

static void close_if_open(int descriptor)
{
    if (descriptor >= 0)
        close(descriptor);
}

static bool start(transfer *curl, const char *address, cnn_error *error)
{
    int output[2] = {-1, -1}, complaints[2] = {-1, -1};
    bool piped = pipe2(output, O_CLOEXEC) == 0 && pipe2(complaints, O_CLOEXEC | O_NONBLOCK) == 0;
    int code = piped ? spawn_curl(address, output[1], complaints[1], &curl->process) : errno;
    close_if_open(output[1]);
    close_if_open(complaints[1]);
    curl->output = output[0];
    curl->complaints = complaints[0];
    if (piped && !code)
        return true;
    return FAIL(error, CNN_ERROR_IO, "cannot run curl: %s",
                code == ENOENT ? "it is not installed" : strerror(code));
}

static bool report(const remote_file *file, uint64_t done, const observer *watcher,
                   cnn_error *error)
{
    char task[128];
    snprintf(task, sizeof task, "downloading %s", file->name);
    return observer_progress(watcher, task, done, file->size, "bytes", error);
}

static bool receive(const transfer *curl, const remote_file *file, const observer *watcher,
                    buffer *contents, cnn_error *error)
{
    for (;;) {
        struct pollfd wait = {curl->output, POLLIN};
        if (poll(&wait, 1, REPORT_MILLISECONDS) > 0) {
            uint8_t piece[1 << 16];
            ssize_t got = read(curl->output, piece, sizeof piece);
            if (got == 0 || (got < 0 && errno != EINTR))
                return true;
            buffer_append(contents, piece, got > 0 ? (size_t)got : 0);
        }
        if (contents->size > file->size)
            return FAIL(error, CNN_ERROR_INVALID, "it sent a different, larger file");
        if (!buffer_check(contents, error) ||
            (contents->size < file->size && !report(file, contents->size, watcher, error)))
            return false;
    }
}

/* Waits for curl, which is stopped first unless it was `heard_out`. */
static bool finish(const transfer *curl, bool heard_out, cnn_error *error)
{
    if (!heard_out)
        kill(curl->process, SIGKILL);
    int status = 0;
    while (waitpid(curl->process, &status, 0) < 0 && errno == EINTR)
        continue;
    if (!heard_out || status == 0)
        return heard_out;
    char complaint[LONGEST_COMPLAINT + 1] = "";
    if (read(curl->complaints, complaint, LONGEST_COMPLAINT) <= 0)
        return FAIL(error, CNN_ERROR_IO, "curl failed");
    complaint[strcspn(complaint, "\n")] = 0;
    return FAIL(error, CNN_ERROR_IO, "%s", text_trim(complaint));
}

static bool has_checksum(const remote_file *file, bytes contents)
{
    char sum[SHA256_TEXT_SIZE];
    if (strlen(file->checksum) < MD5_TEXT_SIZE)
        md5_text(contents, sum);
    else
        sha256_text(contents, sum);
    return strcmp(sum, file->checksum) == 0;
}

static bool fetch(const remote_file *file, const char *mirror, const observer *watcher,
                  buffer *contents, cnn_error *error)
{
    buffer address = {0};
    bool slash = *mirror && mirror[strlen(mirror) - 1] == '/';
    buffer_printf(&address, "%s%s%s", mirror, slash ? "" : "/", file->name);
    transfer curl = {0, -1, -1};
    const char *text = buffer_text(&address);
    bool ok = buffer_check(&address, error) && start(&curl, text, error) &&
              finish(&curl, receive(&curl, file, watcher, contents, error), error);
    close_if_open(curl.output);
    close_if_open(curl.complaints);
    buffer_free(&address);
    if (!ok)
        return false;
    return has_checksum(file, (bytes){contents->data, contents->size}) ||
           FAIL(error, CNN_ERROR_INVALID, "it sent a file with the wrong checksum");
}

bool download_is_intact(const remote_file *file, const char *path)
{
    mapped_file stored;
    cnn_error unused;
    if (!file_map(path, &stored, &unused))
        return false;
    bool intact = has_checksum(file, stored.contents);
    file_unmap(&stored);
    return intact;
}

bool download(const remote_file *file, const char *const *mirrors, const char *path,
              const observer *watcher, cnn_error *error)
{
    if (!file_check_writable(path, error))
        return false;
    error_set(error, CNN_ERROR_IO, "cannot download %s", file->name);
    for (; *mirrors; mirrors++) {
        buffer contents = {0};
        cnn_error reason;
        bool fetched = fetch(file, *mirrors, watcher, &contents, &reason);
        bool saved = fetched && file_write(path, contents.data, contents.size, error);
        buffer_free(&contents);
        if (fetched)
            return saved && report(file, file->size, watcher, error);
        if (reason.status == CNN_ERROR_CANCELLED || reason.status == CNN_ERROR_MEMORY) {
            *error = reason;
            return false;
        }
        error_append(error, "\n  %s: %s", *mirrors, reason.message);
    }
    return false;
}
