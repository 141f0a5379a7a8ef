#include "hub/settings.h"

#include "base/file.h"
#include "base/utf8.h"

#include <ctype.h>
#include <pwd.h>
#include <stdlib.h>
#include <strings.h>
#include <unistd.h>

enum { MAX_TOKEN_FILE_BYTES = 16384, DEFAULT_STALL_SECONDS = 30 };

const char *hub_first_setting(const char *const *names) {
    for (; *names; names++) {
        const char *value = getenv(*names);
        if (value && *value) return value;
    }
    return NULL;
}

static bool is_on(const char *value) {
    return value && (strcmp(value, "1") == 0 || strcasecmp(value, "on") == 0 ||
                     strcasecmp(value, "yes") == 0 || strcasecmp(value, "true") == 0);
}

bool hub_is_offline(void) { return is_on(HUB_SETTING("HF_HUB_OFFLINE", "TRANSFORMERS_OFFLINE")); }

/* Joins `start` and `rest`, and expands a leading "~", which service files leave unexpanded. */
static bool expand(char out[PATH_BYTES], const char *start, const char *rest, bough_error *error) {
    if (start[0] != '~' || (start[1] && start[1] != '/'))
        return path_format(out, error, "%s%s", start, rest);
    const char *home = HUB_SETTING("HOME");
    const struct passwd *user = home ? NULL : getpwuid(getuid());
    if (user) home = user->pw_dir;
    if (!home) return FAIL(error, BOUGH_INVALID, "there is no home folder; set HOME");
    return path_format(out, error, "%s%s%s", home, start + 1, rest);
}

/* `chosen` if it is set, or else `name` in Hugging Face's own folder. */
static bool locate(char out[PATH_BYTES], const char *chosen, const char *name, bough_error *error) {
    if (chosen) return expand(out, chosen, "", error);
    const char *home = HUB_SETTING("HF_HOME"), *caches = HUB_SETTING("XDG_CACHE_HOME");
    char rest[PATH_BYTES];
    if (!path_format(rest, error, "%s/%s", home ? "" : "/huggingface", name)) return false;
    if (!home) home = caches ? caches : "~/.cache";
    return expand(out, home, rest, error);
}

bool hub_cache_folder(char out[PATH_BYTES], bough_error *error) {
    return locate(out, HUB_SETTING("HF_HUB_CACHE", "HUGGINGFACE_HUB_CACHE"), "hub", error);
}

static bool own_folder(char out[PATH_BYTES], const char *name, bough_error *error) {
    char home[PATH_BYTES];
    const char *given = HUB_SETTING("BOUGH_HOME");
#ifdef __APPLE__
    const char *caches = "~/Library/Caches";
#else
    const char *caches = HUB_SETTING("XDG_CACHE_HOME");
    if (!caches) caches = "~/.cache";
#endif
    return expand(home, given ? given : caches, given ? "" : "/bough", error) &&
           path_format(out, error, "%s/%s", home, name);
}

bool hub_quant_cache_folder(char out[PATH_BYTES], bough_error *error) {
    return own_folder(out, "prepared", error);
}

bool hub_prompt_folder(char out[PATH_BYTES], bough_error *error) {
    return own_folder(out, "prompts", error);
}

bool hub_shader_folder(char out[PATH_BYTES], bough_error *error) {
    return own_folder(out, "shaders", error);
}

bool hub_tuning_folder(char out[PATH_BYTES], bough_error *error) {
    return own_folder(out, "tuning", error);
}

static bool add_token(buffer *out, slice text, const char *source, bough_error *error) {
    text = utf8_skip_bom(text);
    while (text.length && isspace((uint8_t)text.data[text.length - 1])) text.length--;
    for (; text.length && isspace((uint8_t)text.data[0]); text.length--) text.data++;
    for (size_t i = 0; i < text.length; i++)
        if ((uint8_t)text.data[i] <= ' ' || (uint8_t)text.data[i] > '~')
            return FAIL(error, BOUGH_INVALID, "the token in %s holds a space or an odd character",
                        source);
    buffer_add(out, text.data, text.length);
    return buffer_check(out, error);
}

bool hub_token(buffer *out, bough_error *error) {
    if (is_on(HUB_SETTING("HF_HUB_DISABLE_IMPLICIT_TOKEN"))) return true;
    const char *given = HUB_SETTING("HF_TOKEN", "HUGGING_FACE_HUB_TOKEN");
    if (given) return add_token(out, slice_of(given), "HF_TOKEN", error);
    char path[PATH_BYTES];
    bough_error nowhere; /* with no home folder there is no token file */
    if (!locate(path, HUB_SETTING("HF_TOKEN_PATH"), "token", &nowhere) || !path_is_file(path))
        return true;
    buffer text = {0};
    bool ok = file_read_all(path, MAX_TOKEN_FILE_BYTES, &text, error) &&
              add_token(out, buffer_view(&text), path, error);
    buffer_free(&text);
    return ok;
}

double hub_stall_seconds(void) {
    const char *given = HUB_SETTING("HF_HUB_DOWNLOAD_TIMEOUT");
    double seconds = given ? strtod(given, NULL) : 0;
    return seconds > 0 ? seconds : DEFAULT_STALL_SECONDS;
}
