/* Downloads, from a server of our own on the loopback interface. */
#include "fixture.h"

#include "base/buffer.h"
#include "base/file.h"
#include "base/path.h"
#include "datasets/download.h"
#include "datasets/md5.h"
#include "datasets/sha256.h"
#include "datasets/tar.h"

#include <netinet/in.h>
#include <pthread.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>

static const remote_file abc = {"abc.gz", 3, "900150983cd24fb0d6963f7d28e17f72"};

static struct {
    int socket, port;
    const char *folder;
    pthread_t thread;
} server;

static void answer(int client)
{
    char request[2048] = "", name[256], path[1024];
    for (size_t size = 0; size < sizeof request - 1 && !strstr(request, "\r\n\r\n"); size++)
        if (read(client, request + size, 1) != 1)
            return;
    mapped_file file = {0};
    cnn_error ignored;
    bool found = sscanf(request, "GET %255s", name) == 1 &&
                 snprintf(path, sizeof path, "%s%s", server.folder, name) > 0 &&
                 file_map(path, &file, &ignored);
    buffer reply = {0};
    buffer_printf(&reply, "HTTP/1.0 %s\r\n\r\n", found ? "200 OK" : "404 Not Found");
    buffer_append(&reply, file.contents.data, file.contents.size);
    send(client, reply.data, reply.size, MSG_NOSIGNAL);
    buffer_free(&reply);
    file_unmap(&file);
}

static void *serve(void *unused)
{
    for (int client; (client = accept4(server.socket, NULL, NULL, SOCK_CLOEXEC)) >= 0;
         close(client))
        answer(client);
    return unused;
}

static void start_server(const char *folder)
{
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    socklen_t size = sizeof address;
    server.folder = folder;
    server.socket = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
    ck_assert(server.socket >= 0 && !bind(server.socket, (struct sockaddr *)&address, size) &&
              !listen(server.socket, 4) &&
              !getsockname(server.socket, (struct sockaddr *)&address, &size));
    server.port = ntohs(address.sin_port);
    ck_assert(!pthread_create(&server.thread, NULL, serve, NULL));
    setenv("no_proxy", "127.0.0.1", 1);
    unsetenv("CNN_DATA_DIR");
    ck_assert(!chdir(test_path(".")));
}

static void stop_server(void)
{
    shutdown(server.socket, SHUT_RDWR);
    pthread_join(server.thread, NULL);
    close(server.socket);
}

static const char *mirror(const char *folder)
{
    char *address = test_memory(100, 1);
    snprintf(address, 100, "http://127.0.0.1:%d/%s", server.port, folder);
    return address;
}

START_TEST(sha256_gives_the_sums_of_its_standard)
{
    /* Its length no longer fits the first block. */
    static const char letters[] = "abcdbcdecdefdefgefghfghighijhijkijkljklmklmnlmnomnopnopq";
    enum {
        MILLION = 1000000
    };
    char sum[SHA256_TEXT_SIZE];
    sha256_text((bytes){(const uint8_t *)"abc", 3}, sum);
    ck_assert_str_eq(sum, "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad");
    sha256_text((bytes){(const uint8_t *)letters, strlen(letters)}, sum);
    ck_assert_str_eq(sum, "248d6a61d20638b8e5c026930c3e6039a33ce45964ff2167f6ecedd419db06c1");
    sha256_text((bytes){memset(test_memory(MILLION, 1), 'a', MILLION), MILLION}, sum);
    ck_assert_str_eq(sum, "cdc76e5c9914fb9281a1c7e284d73e67f1809a48a497200e046d39ccc7112cd0");
}
END_TEST

START_TEST(md5_gives_the_sums_of_its_standard)
{
    static const char digits[] =
        "12345678901234567890123456789012345678901234567890123456789012345678901234567890";
    static const char letters[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789";
    char sum[MD5_TEXT_SIZE];
    md5_text((bytes){0}, sum);
    ck_assert_str_eq(sum, "d41d8cd98f00b204e9800998ecf8427e");
    md5_text((bytes){(const uint8_t *)letters, strlen(letters)}, sum);
    ck_assert_str_eq(sum, "d174ab98d277d9f5a5611c2c9f419d9f");
    md5_text((bytes){(const uint8_t *)digits, strlen(digits)}, sum);
    ck_assert_str_eq(sum, "57edf4a22be3c955ac49da2e2107b67a");
}
END_TEST

START_TEST(mirrors_are_tried_until_the_checksum_is_right)
{
    write_text("site/wrong/abc.gz", "abd");
    write_text("site/page/abc.gz", "<html>Please log in");
    write_text("site/right/abc.gz", "abc");
    start_server(test_path("site"));
    const char *mirrors[] = {mirror("gone"), mirror("wrong/"), mirror("page"), NULL, NULL};
    const char *path = test_path("abc.gz");
    ASSERT_FAILS(download(&abc, mirrors, path, options.watcher, &test_error), "404");
    ck_assert(strstr(test_error.message, "wrong checksum") && strstr(test_error.message, "larger"));
    ck_assert(!path_is_file(path));

    mirrors[3] = mirror("right");
    ASSERT_OK(download(&abc, mirrors, path, options.watcher, &test_error));
    ck_assert(path_is_file(path) && told.done == abc.size);
    setenv("PATH", test_path("site"), 1);
    ASSERT_FAILS(download(&abc, mirrors, path, NULL, &test_error), "curl");
    stop_server();
}
END_TEST

START_TEST(a_failed_download_says_which_files_to_put_where)
{
    start_server(test_path("nothing"));
    setenv("CNN_DATA_MIRROR", mirror(""), 1);
    ASSERT_FAILS(dataset_open("cifar10", &options, &test_error), "unpack them in ./data/cifar10");
    ck_assert(strstr(test_error.message, "404") &&
              strstr(test_error.message, "cifar-10-binary.tar.gz"));
    stop_server();
}
END_TEST

START_TEST(mnist_is_downloaded_once)
{
    const char *folder = test_shared("data");
    if (!folder)
        return;
    start_server(folder);
    setenv("CNN_DATA_MIRROR", mirror("mnist"), 1);
    told.cancel = true;
    ASSERT_FAILS(dataset_open("mnist", &options, &test_error), "interrupted");
    told.cancel = false;
    for (int run = 0; run < 2; run++) {
        dataset *data = dataset_open("mnist", &options, &test_error);
        ASSERT_OK(data);
        ck_assert(data->counts[SPLIT_TRAIN] == 60000 && strstr(data->location, "/cnn/mnist"));
        dataset_free(data);
        setenv("CNN_DATA_MIRROR", "none", 1);
    }
    stop_server();
}
END_TEST

static void append_member(buffer *archive, const char *name, char type, size_t size, uint8_t fill)
{
    char *header = (char *)buffer_extend(archive, 512);
    snprintf(header, 100, "%s", name);
    snprintf(header + 124, 12, "%011o", (unsigned)size);
    header[156] = type;
    for (size_t i = 0; i < size; i++)
        buffer_u8(archive, fill);
    buffer_align(archive, 512);
}

START_TEST(a_downloaded_archive_is_unpacked_into_its_folder)
{
    buffer archive = {0};
    append_member(&archive, "batches/", '5', 0, 0);
    append_member(&archive, "batches/data_batch_1.bin", '0', 3073, 0);
    append_member(&archive, "../data_batch_2.bin", '0', 3073, 1);
    append_member(&archive, "batches/test_batch.bin", '0', 3073, 1);
    buffer_extend(&archive, 1024);
    setenv("XDG_CACHE_HOME", test_path("home"), 1);
    unsetenv("CNN_DATA_DIR");
    ck_assert(!chdir(test_path(".")));
    const char *path = test_write("home/cnn/cifar10/cifar-10-binary.tar.gz", archive.data, 3000);
    ASSERT_FAILS(tar_unpack_flat(path, test_path("home"), &test_error), "cut short");
    test_write("home/cnn/cifar10/cifar-10-binary.tar.gz", archive.data, archive.size);
    dataset *data = dataset_open("cifar10", &options, &test_error);
    ASSERT_OK(data);
    ck_assert(data->counts[SPLIT_TRAIN] == 2 && data->counts[SPLIT_TEST] == 1 &&
              !path_is_file(path));
    dataset_free(data);
    buffer_free(&archive);
}
END_TEST

void download_cases(TCase *cases)
{
    tcase_add_test(cases, md5_gives_the_sums_of_its_standard);
    tcase_add_test(cases, sha256_gives_the_sums_of_its_standard);
    tcase_add_test(cases, mirrors_are_tried_until_the_checksum_is_right);
    tcase_add_test(cases, a_failed_download_says_which_files_to_put_where);
    tcase_add_test(cases, mnist_is_downloaded_once);
    tcase_add_test(cases, a_downloaded_archive_is_unpacked_into_its_folder);
}
