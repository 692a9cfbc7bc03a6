/* Shows the tests in Python what the library makes of pictures.
 *
 *     probe decode|digit|stretch|crop|pad FILE...
 *
 * For each file it writes a line "HEIGHT WIDTH CHANNELS" and the pixels, or a line "! MESSAGE". */
#include "base/file.h"
#include "image/decode.h"
#include "image/prepare.h"

static bool load(const char *mode, const char *path, image *picture, cnn_error *error)
{
    if (strcmp(mode, "decode") == 0)
        return image_read(path, 0, picture, error);
    preprocessing steps = {.height = 48, .width = 64, .channels = 3};
    if (strcmp(mode, "digit") == 0)
        steps = (preprocessing){.height = 28, .width = 28, .channels = 1, .digit = true};
    else if (strcmp(mode, "stretch") != 0)
        steps.resize = strcmp(mode, "crop") == 0 ? RESIZE_CROP : RESIZE_PAD;
    mapped_file file;
    bool ok = file_map(path, &file, error) &&
              image_new(picture, steps.height, steps.width, steps.channels, error) &&
              prepare_bytes(file.contents, &steps, picture->pixels, NULL, error);
    file_unmap(&file);
    return ok;
}

int main(int count, char **arguments)
{
    for (int i = 2; i < count; i++) {
        image picture = {0};
        cnn_error error;
        if (load(arguments[1], arguments[i], &picture, &error)) {
            printf("%d %d %d\n", picture.height, picture.width, picture.channels);
            fwrite(picture.pixels, 1, image_bytes(&picture), stdout);
        } else {
            printf("! %s\n", error.message);
        }
        image_free(&picture);
    }
    return 0;
}
