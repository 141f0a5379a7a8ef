#include "checkpoint/formats/mmproj.h"

#include "base/file.h"
#include "base/numbers.h"

#include <strings.h>

static const char BETWEEN_WORDS[] = "-. ";

/* Takes the next word off the text; it is empty at the end. */
static slice next_word(const char **text) {
    *text += strspn(*text, BETWEEN_WORDS);
    slice word = {*text, strcspn(*text, BETWEEN_WORDS)};
    *text += word.length;
    return word;
}

static bool has_word(const char *text, slice wanted) {
    for (slice word; (word = next_word(&text)).length;)
        if (word.length == wanted.length && strncasecmp(word.data, wanted.data, word.length) == 0)
            return true;
    return false;
}

/* Ranks a word that names a weight type, with the best type highest. Any other word gets 0. */
static int type_merit(slice word) {
    static const char *const starts[] = {"IQ", "Q", "FP32", "F32", "Q8", "BF16", "FP16", "F16"};
    if (strcspn(word.data, "0123456789") > strlen("BF")) return 0;
    for (int i = COUNT_OF(starts); i > 0; i--)
        if (strncasecmp(word.data, starts[i - 1], strlen(starts[i - 1])) == 0) return i;
    return 0;
}

/* A word with a digit is a version or a size, so the model's name must have it too. */
static int name_merit(const char *name, const char *model) {
    enum { SHARED_WORD = 16 };
    const char *extension = strrchr(name, '.');
    if (*name == '.' || !strcasestr(name, "mmproj") || !extension ||
        strcasecmp(extension, ".gguf") != 0)
        return 0;
    int shared = 0, type = 0;
    for (slice word; (word = next_word(&name)).length;) {
        if (type_merit(word))
            type = type_merit(word);
        else if (has_word(model, word))
            shared += SHARED_WORD;
        else if (strcspn(word.data, "0123456789") < word.length)
            return 0;
    }
    return 1 + shared + type;
}

/* The folder of a path, including its last slash. */
static slice folder_of(slice path) {
    while (path.length && path.data[path.length - 1] != '/') path.length--;
    return path;
}

static slice above(slice folder) {
    return folder_of((slice){folder.data, folder.length - (folder.length > 0)});
}

int mmproj_merit(const char *candidate, const char *model) {
    slice own = folder_of(slice_of(candidate)), models = folder_of(slice_of(model));
    int merit = name_merit(path_last_part(candidate), path_last_part(model));
    if (!merit || (!slice_equal(own, models) && !slice_equal(own, above(models)))) return 0;
    return 2 * merit + slice_equal(own, models);
}

/* A folder that cannot be read counts as empty. */
static void look_in(slice folder, const char *model, int *best, char out[PATH_BYTES]) {
    char path[PATH_BYTES];
    path_list names = {0};
    bough_error ignored;
    if (path_format(path, &ignored, "%.*s.", (int)folder.length, folder.data))
        folder_names(path, &names, &ignored);
    for (size_t i = 0; i < names.count; i++) {
        if (!path_format(path, &ignored, "%.*s%s", (int)folder.length, folder.data, names.items[i]))
            continue;
        int merit = mmproj_merit(path, model);
        bool wins = merit > *best || (merit && merit == *best && strcmp(path, out) < 0);
        if (!wins || !path_is_file(path)) continue;
        *best = merit;
        memcpy(out, path, strlen(path) + 1);
    }
    path_list_free(&names);
}

bool mmproj_find_beside(const char *model, char out[PATH_BYTES]) {
    slice folder = folder_of(slice_of(model));
    int best = 0;
    look_in(folder, model, &best, out);
    if (slice_ends_with(above(above(folder)), "/snapshots/"))
        look_in(above(folder), model, &best, out);
    return best > 0;
}
