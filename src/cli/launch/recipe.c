#include "cli/launch/recipe.h"

#include "base/file.h"
#include "base/memory.h"
#include "hub/settings.h"

#include <errno.h>
#include <signal.h>
#include <spawn.h>
#include <stdarg.h>
#include <stdio.h>
#include <sys/wait.h>
#include <unistd.h>

extern char **environ; /* NOLINT(readability-redundant-declaration): macOS has no header for it */

static void add_to(recipe *self, path_list *list, const char *format, va_list arguments) {
    char *text;
    bough_error ignored;
    if (vasprintf(&text, format, arguments) < 0) text = NULL;
    self->failed |= !text || !path_list_add(list, text, &ignored);
    free(text);
}

void recipe_set(recipe *self, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    add_to(self, &self->variables, format, arguments);
    va_end(arguments);
}

void recipe_add(recipe *self, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    add_to(self, &self->words, format, arguments);
    va_end(arguments);
}

void recipe_add_file(recipe *self, const char *option, const char *name) {
    recipe_add(self, "%s", option);
    self->file_name = name;
    self->file_word = self->words.count;
    recipe_add(self, "%s", name);
}

void recipe_free(recipe *self) {
    path_list_free(&self->variables);
    path_list_free(&self->words);
    buffer_free(&self->file);
}

static bool is_whole(const recipe *self, bough_error *error) {
    return self->failed ? FAIL_MEMORY(error) : buffer_check(&self->file, error);
}

bool recipe_can_find(const char *program) {
    const char *folders = HUB_SETTING("PATH");
    for (const char *at = folders ? folders : "/bin:/usr/bin";; at++) {
        int length = (int)strcspn(at, ":");
        char path[PATH_BYTES];
        snprintf(path, sizeof path, "%.*s%s%s", length, at, length ? "/" : "", program);
        if (path_is_file(path) && access(path, X_OK) == 0) return true;
        at += length;
        if (!*at) return false;
    }
}

/* ---- As shell commands ---- */

static void print_quoted(const char *word) {
    static const char plain[] =
        "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-_./:,=";
    if (*word && !word[strspn(word, plain)]) {
        fputs(word, stdout);
        return;
    }
    putchar('\'');
    for (; *word; word++) printf(*word == '\'' ? "'\\%c'" : "%c", *word);
    putchar('\'');
}

bool recipe_print(const recipe *self, bough_error *error) {
    if (!is_whole(self, error)) return false;
    if (self->file_name) {
        fputs("settings=$(mktemp -d)\nprintf '%s\\n' ", stdout);
        print_quoted(buffer_view(&self->file).data);
        printf(" >\"$settings/%s\"\n", self->file_name);
    }
    fputs("env \\\n", stdout);
    for (size_t i = 0; i < self->variables.count; i++) {
        fputs("    ", stdout);
        print_quoted(self->variables.items[i]);
        fputs(" \\\n", stdout);
    }
    for (size_t i = 0; i < self->words.count; i++) {
        const char *word = self->words.items[i];
        fputs(!i ? "    " : word[0] == '-' ? " \\\n        " : " ", stdout);
        if (self->file_name && i == self->file_word)
            printf("\"$settings/%s\"", word);
        else
            print_quoted(word);
    }
    putchar('\n');
    return true;
}

/* ---- Running ---- */

static volatile sig_atomic_t child;

static void pass_on(int signal_number) {
    if (child) kill(child, signal_number);
}

static bool is_replaced(const recipe *self, const char *variable) {
    size_t length = strcspn(variable, "=") + 1;
    for (size_t i = 0; i < self->variables.count; i++)
        if (strncmp(self->variables.items[i], variable, length) == 0) return true;
    return false;
}

/* Returns this process's environment with the recipe's variables set. The strings are not
 * copied. */
static char **make_environment(const recipe *self, bough_error *error) {
    size_t inherited = 0, count = 0;
    while (environ[inherited]) inherited++;
    char **all = NEW_ARRAY(char *, inherited + self->variables.count + 1, error);
    for (size_t i = 0; all && i < inherited; i++)
        if (!is_replaced(self, environ[i])) all[count++] = environ[i];
    for (size_t i = 0; all && i < self->variables.count; i++)
        all[count++] = self->variables.items[i];
    return all;
}

/* The terminal sends Ctrl-C to both processes. This one ignores it, and leaves it to the child. */
static bool spawn(char **words, char **environment, bough_error *error) {
    sigset_t usual;
    sigemptyset(&usual);
    sigaddset(&usual, SIGPIPE);
    if (signal(SIGINT, SIG_IGN) != SIG_IGN) sigaddset(&usual, SIGINT);
    if (signal(SIGQUIT, SIG_IGN) != SIG_IGN) sigaddset(&usual, SIGQUIT);
    posix_spawnattr_t attributes;
    if (posix_spawnattr_init(&attributes) != 0) return FAIL_MEMORY(error);
    posix_spawnattr_setsigdefault(&attributes, &usual);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGDEF);
    pid_t started;
    errno = posix_spawnp(&started, words[0], NULL, &attributes, words, environment);
    bool ok = !errno || FAIL_SYSTEM(error, "cannot start %s", words[0]);
    posix_spawnattr_destroy(&attributes);
    if (ok) child = started;
    return ok;
}

static int await_child(void) {
    struct sigaction action = {.sa_handler = pass_on};
    sigemptyset(&action.sa_mask);
    sigaction(SIGTERM, &action, NULL);
    sigaction(SIGHUP, &action, NULL);
    int status = 0;
    while (waitpid(child, &status, 0) < 0 && errno == EINTR) continue;
    child = 0;
    return WIFSIGNALED(status) ? 128 + WTERMSIG(status) : WEXITSTATUS(status);
}

static bool run_with(const recipe *self, char *file_path, int *status, bough_error *error) {
    char **words = NEW_ARRAY(char *, self->words.count + 1, error);
    char **environment = make_environment(self, error);
    for (size_t i = 0; words && i < self->words.count; i++)
        words[i] = file_path && i == self->file_word ? file_path : self->words.items[i];
    bool ok = words && environment && spawn(words, environment, error);
    if (ok) *status = await_child();
    free(words);
    free(environment);
    return ok;
}

bool recipe_run(const recipe *self, int *status, bough_error *error) {
    if (!is_whole(self, error)) return false;
    if (!self->file_name) return run_with(self, NULL, status, error);
    const char *temporary = HUB_SETTING("TMPDIR");
    char folder[PATH_BYTES], path[PATH_BYTES];
    if (!path_format(folder, error, "%s/bough-XXXXXX", temporary ? temporary : "/tmp"))
        return false;
    if (!mkdtemp(folder)) return FAIL_SYSTEM(error, "cannot make %s", folder);
    bool ok = path_format(path, error, "%s/%s", folder, self->file_name) &&
              path_replace(path, buffer_view(&self->file), error) &&
              run_with(self, path, status, error);
    bough_error ignored;
    folder_remove(folder, &(uint64_t){0}, &ignored);
    return ok;
}
