/* Decodes the main picture of a HEIC or AVIF file with libheif, which also turns it upright. */
#include "image/codecs.h"

#ifdef CNN_HAVE_HEIF
#include "image/library.h"

#include <dlfcn.h>
#include <libheif/heif.h>
#include <pthread.h>

#define FUNCTIONS(X)                                                                               \
    X(heif_context_alloc)                                                                          \
    X(heif_context_free)                                                                           \
    X(heif_context_read_from_memory_without_copy)                                                  \
    X(heif_context_get_primary_image_handle)                                                       \
    X(heif_image_handle_release)                                                                   \
    X(heif_image_handle_get_height)                                                                \
    X(heif_image_handle_get_width)                                                                 \
    X(heif_image_handle_has_alpha_channel)                                                         \
    X(heif_decode_image)                                                                           \
    X(heif_image_release)                                                                          \
    X(heif_image_get_height)                                                                       \
    X(heif_image_get_width)                                                                        \
    X(heif_image_get_bits_per_pixel)                                                               \
    X(heif_image_get_plane_readonly)

static struct {
    FUNCTIONS(LIBRARY_FIELD)
} library;
static void *loaded;

static void load(void)
{
    loaded = library_load((const char *const[]){"libheif.so.1", "libheif.1.dylib", NULL},
                          (const char *const[]){FUNCTIONS(LIBRARY_NAME) NULL}, &library);
    /* Releases from 1.13 on have this, and find their codecs' plug-ins in it. */
    struct heif_error (*start)(void *) = NULL;
    if (loaded)
        *(void **)&start = dlsym(loaded, "heif_init");
    if (start)
        start(NULL);
}

static bool check(struct heif_error outcome, const char *format, cnn_error *error)
{
    if (outcome.code == heif_error_Unsupported_feature)
        return FAIL(error, CNN_ERROR_UNSUPPORTED,
                    "libheif cannot decode this %s file (%s); it may lack a plug-in, such as "
                    "libheif-plugin-libde265 or libheif-plugin-dav1d",
                    format, outcome.message);
    return outcome.code == heif_error_Ok ||
           FAIL(error, CNN_ERROR_INVALID, "the %s file is damaged or cut short (%s)", format,
                outcome.message);
}

static bool copy_pixels(const struct heif_image *decoded, int channels, image *picture,
                        cnn_error *error)
{
    enum heif_channel all = heif_channel_interleaved;
    int stride;
    const uint8_t *rows = library.heif_image_get_plane_readonly(decoded, all, &stride);
    if (!rows || library.heif_image_get_bits_per_pixel(decoded, all) != 8 * channels)
        return FAIL(error, CNN_ERROR_UNSUPPORTED, "libheif cannot bring this picture to 8 bits");
    if (!image_new(picture, library.heif_image_get_height(decoded, all),
                   library.heif_image_get_width(decoded, all), channels, error))
        return false;
    for (int y = 0; y < picture->height; y++)
        memcpy(image_at(picture, y, 0), rows + (ptrdiff_t)y * stride,
               (size_t)picture->width * (size_t)channels);
    return true;
}

bool decode_heif(bytes data, decoding *result, cnn_error *error)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, load);
    if (!loaded)
        return FAIL_ABSENT(error, result->format, "libheif", "libheif1");
    struct heif_context *file = library.heif_context_alloc();
    if (!file)
        return FAIL_MEMORY(error);
    struct heif_image_handle *handle = NULL;
    struct heif_image *decoded = NULL;
    const char *format = result->format;
    bool ok =
        check(library.heif_context_read_from_memory_without_copy(file, data.data, data.size, NULL),
              format, error) &&
        check(library.heif_context_get_primary_image_handle(file, &handle), format, error) &&
        image_check_stated_size(data, library.heif_image_handle_get_height(handle),
                                library.heif_image_handle_get_width(handle), error);
    bool alpha = ok && library.heif_image_handle_has_alpha_channel(handle);
    enum heif_chroma form = alpha ? heif_chroma_interleaved_RGBA : heif_chroma_interleaved_RGB;
    ok = ok &&
         check(library.heif_decode_image(handle, &decoded, heif_colorspace_RGB, form, NULL), format,
               error) &&
         copy_pixels(decoded, alpha ? 4 : 3, &result->picture, error);
    if (decoded)
        library.heif_image_release(decoded);
    if (handle)
        library.heif_image_handle_release(handle);
    library.heif_context_free(file);
    return ok;
}
#else
bool decode_heif(bytes data, decoding *result, cnn_error *error)
{
    (void)data;
    return FAIL_NOT_BUILT(error, result->format, "libheif", "libheif-dev");
}
#endif
