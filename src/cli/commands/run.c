/* `bough run`: answers one prompt, or chats in the terminal. */
#include "base/file.h"
#include "base/numbers.h"
#include "base/utf8.h"
#include "cli/terminal/dialogue.h"
#include "cli/terminal/editor.h"
#include "cli/terminal/interrupt.h"
#include "engine/engine.h"
#include "image/decode.h"

#include <ctype.h>
#include <limits.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

enum { MAX_PIPED_BYTES = 32 << 20, MAX_IMAGE_BYTES = 256 << 20 };

typedef struct {
    bough_model_options wanted;
    bough_engine_options limits;
    const char *system, *thinking;
    double temperature; /* negative: not given */
    int seed;           /* negative: not given */
    int max_tokens;
    option_list image_paths;
    image_list images;
} run_options;

static slice trimmed(slice text) {
    while (text.length && isspace((uint8_t)text.data[text.length - 1])) text.length--;
    while (text.length && isspace((uint8_t)text.data[0]))
        text = (slice){text.data + 1, text.length - 1};
    return text;
}

static bool check_text(slice text, const char *name, bough_error *error) {
    size_t valid = utf8_valid_length(text);
    return valid == text.length ||
           FAIL(error, BOUGH_INVALID, "%s is not UTF-8 text (at byte %zu)", name, valid);
}

/* The argument, then whatever is piped in, with a blank line between. */
static bool gather_prompt(const char *argument, buffer *out, bough_error *error) {
    buffer piped = {0};
    bool ok = check_text(slice_of(argument), "the prompt", error) &&
              (isatty(STDIN_FILENO) ||
               file_read_stream(STDIN_FILENO, "standard input", MAX_PIPED_BYTES, &piped, error)) &&
              check_text(buffer_view(&piped), "standard input", error);
    file_clean_text(&piped);
    /* The newline that ends a file or an `echo` is not part of the prompt. */
    if (slice_ends_with(buffer_view(&piped), "\n")) buffer_truncate(&piped, piped.length - 1);
    buffer_format(out, "%s%s", argument, *argument && piped.length ? "\n\n" : "");
    buffer_add(out, piped.data, piped.length);
    buffer_free(&piped);
    return ok && buffer_check(out, error) &&
           (trimmed(buffer_view(out)).length ||
            FAIL(error, BOUGH_INVALID,
                 "the prompt is empty; give one as an argument or pipe it in"));
}

/* The image is decoded once here, so that a bad file is reported before the model loads. */
static bool read_image(const char *path, image_list *out, bough_error *error) {
    buffer contents = {0};
    pixels image = {0};
    bool ok = file_read_all(path, MAX_IMAGE_BYTES, &contents, error) &&
              (image_decode(buffer_view(&contents), &image, error) || FAIL_IN(error, "%s", path)) &&
              image_list_add(out, &contents, error);
    free(image.bytes);
    buffer_free(&contents);
    return ok;
}

static bool read_images(run_options *options, bough_error *error) {
    for (int i = 0; i < options->image_paths.count; i++)
        if (!read_image(options->image_paths.items[i], &options->images, error)) return false;
    return true;
}

static void add_advice(bough_error *error, const char *advice) {
    if (error->status != BOUGH_TOO_LONG) return;
    size_t length = strlen(error->message);
    snprintf(error->message + length, sizeof error->message - length, "\n%s", advice);
}

/* "/clear" is a command; "/etc/hosts is what?" is a message. */
static bool is_command(slice text) {
    if (text.length < 2 || text.data[0] != '/') return false;
    for (size_t i = 1; i < text.length; i++)
        if (!isalpha((uint8_t)text.data[i]) && text.data[i] != '?') return false;
    return true;
}

static void take_turn(dialogue *talk, slice message) {
    slice word = trimmed(message);
    bough_error error;
    if (slice_is(word, "/clear")) {
        dialogue_clear(talk);
        fputs("[conversation cleared]\n", stderr);
    } else if (is_command(word)) {
        fputs("[the commands are /clear and /exit]\n", stderr);
    } else if (word.length && !dialogue_say(talk, message, &error)) {
        add_advice(&error, "No earlier message was dropped. /clear starts a new conversation; "
                           "--ctx sets the size of the context.");
        cli_fail(&error);
    }
    if (word.length) fputc('\n', stderr);
}

static bool chat(dialogue *talk, bough_error *error) {
    editor *input = interrupt_catch(SIGINT, error) ? editor_open(error) : NULL;
    if (!input) return false;
    runner_describe(talk->running, stderr);
    fputs("Ctrl-C stops a reply, /clear starts again, Ctrl-D or /exit leaves.\n\n", stderr);
    slice message;
    while (editor_read(input, &message) && !slice_is(trimmed(message), "/exit"))
        take_turn(talk, message);
    editor_close(input);
    return true;
}

static bool is_off(const char *setting) { return strcmp(setting, "off") == 0; }

static bool check_thinking(const char *setting, bough_error *error) {
    return !setting || is_off(setting) || strcmp(setting, "on") == 0 ||
           FAIL(error, BOUGH_INVALID, "--thinking must be on or off, not '%.64s'", setting);
}

/* Answers the prompt, or chats if it is empty. */
static bool converse(const runner *running, const run_options *options, slice prompt,
                     bough_error *error) {
    if (!runner_check_chat(running, error) ||
        (options->images.count && !engine_check_vision(running->engine, error)))
        return false;
    dialogue talk = {.running = running,
                     .system = options->system,
                     .images = &options->images,
                     .request = {.max_tokens = options->max_tokens,
                                 .sampling = bough_model_describe(running->model)->sampling},
                     .fresh_seeds = options->seed < 0};
    if (options->thinking) talk.thinking = is_off(options->thinking) ? SWITCH_OFF : SWITCH_ON;
    if (options->temperature >= 0) talk.request.sampling.temperature = (float)options->temperature;
    if (options->seed >= 0) talk.request.sampling.seed = (uint64_t)options->seed;
    bool ok = prompt.length ? dialogue_say(&talk, prompt, error) : chat(&talk, error);
    if (!ok) add_advice(error, "--ctx sets the size of the context.");
    dialogue_clear(&talk);
    return ok;
}

int command_run(int count, char **arguments) {
    run_options given = {
        .limits = {.parallel = 1, .cache_disk = DISK_BY_DEFAULT}, .temperature = -1, .seed = -1};
    const option options[] = {
        MODEL_OPTIONS(given.wanted),
        DRAFT_OPTION(given.wanted),
        MMPROJ_OPTION(given.wanted),
        CONTEXT_OPTION(given.limits),
        MEMORY_OPTIONS(given.limits),
        {"--image", NULL, "FILE", "a JPEG, PNG or WebP to send with the first message; repeatable",
         .list = &given.image_paths},
        {"--system", NULL, "TEXT", "the system message", .text = &given.system},
        {"--thinking", NULL, "on|off", "whether the model reasons first (default: the model's own)",
         .text = &given.thinking},
        {"--temperature", NULL, "T", "sampling temperature; 0 is greedy (default: the model's own)",
         .number = &given.temperature, .low = 0, .high = 100},
        {"--seed", NULL, "N", "sampling seed; the same seed gives the same reply (default: random)",
         .integer = &given.seed, .low = 0, .high = INT_MAX},
        {"--max-tokens", NULL, "N", "max tokens in a reply (default: no limit)",
         .integer = &given.max_tokens, .low = 1, .high = INT_MAX},
    };
    command_line syntax = {"run [OPTIONS] [PROMPT]",
                           "Answers PROMPT, followed by any piped input. With neither, chats in "
                           "the terminal.",
                           options,
                           COUNT_OF(options),
                           0,
                           1};
    bool has_prompt = options_parse(&syntax, count, arguments) > 0;

    bough_error error;
    buffer prompt = {0};
    runner running = {0};
    bool interactive = !has_prompt && isatty(STDIN_FILENO);
    bool ok = (!given.system || check_text(slice_of(given.system), "--system", &error)) &&
              check_thinking(given.thinking, &error) && read_images(&given, &error) &&
              (interactive || gather_prompt(has_prompt ? arguments[0] : "", &prompt, &error)) &&
              runner_start(&running, &given.wanted, &given.limits, &error) &&
              converse(&running, &given, buffer_view(&prompt), &error);
    runner_stop(&running);
    buffer_free(&prompt);
    image_list_free(&given.images);
    return ok ? EXIT_SUCCESS : cli_fail(&error);
}
