/* decode FILE...: writes each image's pixels to FILE.rgb, and prints a line for it: "WIDTH HEIGHT",
 * or "! " and the reason for refusing it. */
#include "image/decode.h"
#include "base/file.h"
#include "base/folder.h"

#include <stdio.h>
#include <stdlib.h>

int main(int argc, char **argv) {
    for (int i = 1; i < argc; i++) {
        bough_error error;
        buffer contents = {0};
        pixels image = {0};
        char path[PATH_BYTES];
        bool ok = file_read_all(argv[i], SIZE_MAX / 2, &contents, &error) &&
                  image_decode(buffer_view(&contents), &image, &error) &&
                  path_format(path, &error, "%s.rgb", argv[i]);
        slice bytes = {(const char *)image.bytes, (size_t)image.width * (size_t)image.height * 3};
        if (ok && path_replace(path, bytes, &error))
            printf("%d %d\n", image.width, image.height);
        else
            printf("! %s\n", error.message);
        free(image.bytes);
        buffer_free(&contents);
    }
    return EXIT_SUCCESS;
}
