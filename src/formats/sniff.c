/* Knows model files, and the files that are mistaken for them, by their first bytes. */
#include "formats/sniff.h"

#include "base/file.h"
#include "base/path.h"
#include "base/size.h"
#include "formats/protobuf.h"
#include "formats/zip.h"

#include <ctype.h>
#include <dirent.h>

#define DOWNLOAD_AGAIN "download the raw file again"
#define TABLE_MAGIC 0xdb4775248b80fb57U /* ends a checkpoint's .index */

/* The first byte of a protocol buffer field: its number and wire type. */
enum {
    FIELD_1_VARINT = 0x08,
    FIELD_1_BYTES = 0x0a,
    FIELD_2_BYTES = 0x12,
    FIELD_4_BYTES = 0x22,
    NEWEST_ONNX = 32, /* a bound on its IR version */
    SEARCHED_BYTES = 1 << 12
};

typedef struct signature {
    size_t offset;
    const char *magic, *what;
} signature;

static const signature other_binaries[] = {
    {0, "\037\213", "gzip-compressed; unpack it first"},
    {0, "\3757zXZ", "xz-compressed; unpack it first"},
    {0, "BZh", "bzip2-compressed; unpack it first"},
    {0, "7z\274\257", "a 7-Zip archive; unpack it first"},
    {0, "Rar!", "a RAR archive; unpack it first"},
    {257, "ustar", "a tar archive; unpack it first"},
    {0, "\211PNG", "a PNG image"},
    {0, "\377\330\377", "a JPEG image"},
    {0, "GIF8", "a GIF image"},
    {8, "WEBP", "a WebP image"},
    {0, "\223NUMPY", "a NumPy array"},
    {0, "%PDF", "a PDF document"},
    {0, "\177ELF", "a program"},
    {0, "GGUF", "a GGUF file"},
    {0, "\200\002", "a Python pickle, such as PyTorch saves; export it with torch.onnx.export"},
    {0, "\200\004", "a Python pickle"},
    {0, "\200\005", "a Python pickle"},
    {4, "TFL", "a TensorFlow Lite file of another schema than version 3; convert it again"},
    {0, "\211CNN", "a .cnn file that was damaged, as by a transfer in text mode"},
};

static const signature other_texts[] = {
    {0, "version https://git-lfs", "a Git LFS pointer; run 'git lfs pull' to fetch the real file"},
    {0, "/annex/objects", "a git-annex pointer; run 'git annex get' to fetch the real file"},
    {0, "<?xml", "an XML document, perhaps a server's error; " DOWNLOAD_AGAIN},
    {0, "<", "an HTML page, as when a link to a web page is saved; " DOWNLOAD_AGAIN},
    {0, "{", "a JSON document"},
};

static const struct {
    const char *first_word;
    model_format format;
} text_formats[] = {
    {"node", FORMAT_GRAPH_TEXT},         {"versions", FORMAT_GRAPH_TEXT},
    {"library", FORMAT_GRAPH_TEXT},      {"saved_model_schema_version", FORMAT_SAVED_MODEL},
    {"meta_graphs", FORMAT_SAVED_MODEL}, {"model_checkpoint_path", FORMAT_TF_CHECKPOINT},
};

static bool not_a_model(const char *what, cnn_error *error)
{
    return FAIL(error, CNN_ERROR_INVALID, "not a model that cnn reads: it is %s", what);
}

static const char *match_signature(bytes contents, const signature *table, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (bytes_match(contents, table[i].offset, table[i].magic))
            return table[i].what;
    return NULL;
}

static bool starts_with_text(bytes contents)
{
    for (size_t i = 0; i < MIN(contents.size, SEARCHED_BYTES); i++)
        if (contents.data[i] < ' ' && !isspace(contents.data[i]))
            return false;
    return true;
}

/* Passes over a byte-order mark, white space and comments. */
static bytes skip_blanks(bytes text)
{
    size_t at = bytes_match(text, 0, "\357\273\277") ? 3 : 0;
    for (bool in_comment = false; at < text.size; at++) {
        in_comment = text.data[at] == '#' || (in_comment && text.data[at] != '\n');
        if (!in_comment && !isspace(text.data[at]))
            break;
    }
    return (bytes){text.data + at, text.size - at};
}

static bool sniff_text(bytes contents, model_format *format, cnn_error *error)
{
    bytes text = skip_blanks(contents);
    for (size_t i = 0; i < COUNT_OF(text_formats); i++) {
        size_t length = strlen(text_formats[i].first_word);
        if (!bytes_match(text, 0, text_formats[i].first_word))
            continue;
        bytes rest = skip_blanks((bytes){text.data + length, text.size - length});
        if (rest.size && rest.data[0] && strchr("{:<", rest.data[0])) {
            *format = text_formats[i].format;
            return true;
        }
    }
    const char *what = match_signature(text, other_texts, COUNT_OF(other_texts));
    return not_a_model(what ? what : "plain text", error);
}

static bool sniff_zip(bytes contents, model_format *format, cnn_error *error)
{
    size_t size = MIN(contents.size, SEARCHED_BYTES);
    *format = FORMAT_KERAS;
    if (memmem(contents.data, size, "data.pkl", strlen("data.pkl")))
        return not_a_model("a PyTorch model (a zip archive); export it with torch.onnx.export",
                           error);
    return memmem(contents.data, size, "keras_version", strlen("keras_version")) ||
           memmem(contents.data, size, "metadata.json", strlen("metadata.json")) ||
           zip_find(contents, "model.weights.h5").size ||
           not_a_model("a zip archive; unpack it first", error);
}

/* A GraphDef starts with a node: a name and an op. A MetaGraphDef starts with a message that has
 * a list of ops in that place. Lengths are ignored, so that a truncated file is still known. */
static bool sniff_first_message(bytes contents, model_format *format)
{
    cursor in = {contents};
    cursor_u8(&in);
    proto_read_varint(&in);
    uint8_t key = cursor_u8(&in);
    bool named = key == FIELD_1_BYTES;
    if (named) {
        cursor_take(&in, proto_read_varint(&in));
        key = cursor_u8(&in);
    }
    proto_read_varint(&in);
    uint8_t first = cursor_u8(&in);
    *format =
        key == FIELD_2_BYTES && first == FIELD_1_BYTES ? FORMAT_TF_CHECKPOINT : FORMAT_GRAPH_DEF;
    return named || key == FIELD_2_BYTES || proto_is_message(contents);
}

static bool sniff_protobuf(bytes contents, model_format *format, cnn_error *error)
{
    uint8_t key = contents.data[0], second = contents.size > 1 ? contents.data[1] : 0;
    if (key == FIELD_1_BYTES && sniff_first_message(contents, format))
        return true;
    *format = key != FIELD_1_VARINT ? FORMAT_GRAPH_DEF
              : second == 1         ? FORMAT_SAVED_MODEL
                                    : FORMAT_ONNX;
    if (key == FIELD_1_VARINT && second <= NEWEST_ONNX)
        return true;
    if ((key == FIELD_2_BYTES || key == FIELD_4_BYTES) && proto_is_message(contents))
        return true;
    return FAIL(error, CNN_ERROR_INVALID,
                "not a model that cnn reads (.cnn, .pb, .pbtxt, .tflite, .onnx, .h5, .keras, "
                "SavedModel or checkpoint), or damaged at its start");
}

bool sniff_bytes(bytes contents, model_format *format, cnn_error *error)
{
    if (!contents.data || !contents.size)
        return FAIL(error, CNN_ERROR_INVALID, "the file is empty");
    if (format_from_magic(contents, format))
        return true;
    if (contents.size > sizeof(uint64_t) &&
        load_u64(contents.data + contents.size - sizeof(uint64_t)) == TABLE_MAGIC) {
        *format = FORMAT_TF_CHECKPOINT;
        return true;
    }
    /* The length of a header, which is far below 2^32, and then its JSON. */
    if (bytes_match(contents, 8, "{\"") && load_u32(contents.data + 4) == 0) {
        *format = FORMAT_SAFETENSORS;
        return true;
    }
    if (bytes_match(contents, 0, "PK\3\4") || bytes_match(contents, 0, "PK\5\6"))
        return sniff_zip(contents, format, error);
    if (starts_with_text(contents))
        return sniff_text(contents, format, error);
    /* A node's name may hold anything, so a graph must not meet the signatures that lie deeper. */
    const char *what = contents.data[0] == FIELD_1_BYTES
                           ? NULL
                           : match_signature(contents, other_binaries, COUNT_OF(other_binaries));
    return what ? not_a_model(what, error) : sniff_protobuf(contents, format, error);
}

static bool sniff_folder(const char *path, model_format *format, cnn_error *error)
{
    bool saved_model = false, checkpoint = false;
    DIR *folder = opendir(path);
    for (const struct dirent *entry; folder && (entry = readdir(folder));) {
        const char *name = entry->d_name;
        saved_model |= !strcmp(name, "saved_model.pb") || !strcmp(name, "saved_model.pbtxt");
        checkpoint |= !strcmp(name, "checkpoint") || !strcmp(path_extension(name), ".meta");
    }
    if (folder)
        closedir(folder);
    *format = saved_model ? FORMAT_SAVED_MODEL : FORMAT_TF_CHECKPOINT;
    return saved_model || checkpoint ||
           FAIL(error, CNN_ERROR_INVALID,
                "%s: a folder with no saved_model.pb and no checkpoint; name the model's file",
                path);
}

static bool is_checkpoint_prefix(const char *path)
{
    char name[FILENAME_MAX];
    return snprintf(name, sizeof name, "%s.index", path) < (int)sizeof name &&
           (path_is_file(name) ||
            (snprintf(name, sizeof name, "%s.meta", path) && path_is_file(name)));
}

bool sniff_path(const char *path, model_format *format, cnn_error *error)
{
    if (path_is_folder(path))
        return sniff_folder(path, format, error);
    /* A checkpoint's data has no signature. */
    const char *extension = path_extension(path);
    if (path_is_file(path) ? !strncmp(extension, ".data-", strlen(".data-"))
                           : is_checkpoint_prefix(path)) {
        *format = FORMAT_TF_CHECKPOINT;
        return true;
    }
    /* Where the first bytes tell, the file is not read twice. */
    uint8_t first[8];
    bytes start = {first, file_read_start(path, first, sizeof first)};
    if (format_from_magic(start, format))
        return true;
    mapped_file file;
    if (!file_map(path, &file, error))
        return false;
    bool ok = sniff_bytes(file.contents, format, error) || FAIL_IN(error, "%s", path);
    file_unmap(&file);
    return ok;
}
