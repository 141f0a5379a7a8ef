#include "cli/bench/compare/process.h"

#include "base/file.h"
#include "base/folder.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#ifdef __APPLE__
#include <libproc.h>
#endif

enum { STOP_MS = 30000, MAX_PROC_BYTES = 1 << 20, MAX_FAMILY = 1024 };

extern char **environ; /* NOLINT(readability-redundant-declaration): macOS does not declare it */

/* Returns an errno value. */
static int spawn_shell(pid_t *id, const char *command, const char *log) {
    posix_spawn_file_actions_t files;
    posix_spawnattr_t attributes;
    posix_spawn_file_actions_init(&files);
    posix_spawn_file_actions_addopen(&files, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
    posix_spawn_file_actions_addopen(&files, STDOUT_FILENO, log, O_WRONLY | O_CREAT | O_APPEND,
                                     0666);
    posix_spawn_file_actions_adddup2(&files, STDOUT_FILENO, STDERR_FILENO);
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETPGROUP);
    char *arguments[] = {"sh", "-c", (char *)command, NULL};
    int code = posix_spawn(id, "/bin/sh", &files, &attributes, arguments, environ);
    posix_spawnattr_destroy(&attributes);
    posix_spawn_file_actions_destroy(&files);
    return code;
}

bool child_start(child *out, const char *command, int context, const char *log,
                 bough_error *error) {
    if (!folder_make_parents(log, error)) return false;
    char number[16];
    int ends[2];
    pid_t id;
    snprintf(number, sizeof number, "%d", context);
    if (setenv("CONTEXT", number, 1) != 0 || pipe(ends) != 0)
        return FAIL_SYSTEM(error, "cannot start its command");
    int code = spawn_shell(&id, command, log);
    close(ends[1]);
    if (code) {
        close(ends[0]);
        errno = code;
        return FAIL_SYSTEM(error, "cannot start its command with output to %s", log);
    }
    *out = (child){id, ends[0]};
    return true;
}

bool child_has_ended(const child *self, int wait_ms) {
    struct pollfd watch = {self->lifeline, POLLIN};
    return poll(&watch, 1, wait_ms) > 0;
}

void child_stop(child *self) {
    if (!self->id) return;
    kill(-self->id, SIGTERM);
    child_has_ended(self, STOP_MS);
    kill(-self->id, SIGKILL);
    child_has_ended(self, STOP_MS);
    waitpid(self->id, NULL, 0);
    close(self->lifeline);
    *self = (child){0};
}

#ifdef __APPLE__

/* The only peak that macOS keeps is the footprint's, which leaves out mapped weights. */
uint64_t process_peak_memory(pid_t id) {
    struct proc_taskinfo task;
    if (proc_pidinfo(id, PROC_PIDTASKINFO, 0, &task, sizeof task) != (int)sizeof task) return 0;
    pid_t children[MAX_FAMILY];
    uint64_t bytes = task.pti_resident_size;
    for (int i = proc_listchildpids(id, children, sizeof children); i-- > 0;)
        bytes += process_peak_memory(children[i]);
    return bytes;
}

void process_forget_peak(pid_t id) { (void)id; }
void process_add_command(pid_t id, buffer *out) { (void)id, (void)out; }

#else

static void read_proc(pid_t id, const char *name, buffer *out) {
    char path[64];
    bough_error ignored;
    snprintf(path, sizeof path, "/proc/%d/%s", (int)id, name);
    file_read_all(path, MAX_PROC_BYTES, out, &ignored);
}

/* The number after `label` in /proc/ID/status, or 0. */
static long long status_number(pid_t id, const char *label) {
    buffer text = {0};
    read_proc(id, "status", &text);
    const char *at = strstr(buffer_view(&text).data, label);
    long long value = at ? strtoll(at + strlen(label), NULL, 10) : 0;
    buffer_free(&text);
    return value;
}

static int find_family(pid_t root, pid_t out[MAX_FAMILY]) {
    path_list names = {0};
    bough_error ignored;
    int count = 0;
    folder_names("/proc", &names, &ignored);
    for (size_t i = 0; i < names.count && count < MAX_FAMILY; i++) {
        pid_t id = (pid_t)strtol(names.items[i], NULL, 10), ancestor = id;
        while (ancestor > 0 && ancestor != root)
            ancestor = (pid_t)status_number(ancestor, "\nPPid:");
        if (ancestor == root) out[count++] = id;
    }
    path_list_free(&names);
    return count;
}

uint64_t process_peak_memory(pid_t id) {
    pid_t family[MAX_FAMILY];
    uint64_t bytes = 0;
    for (int i = find_family(id, family); i-- > 0;)
        bytes += 1024 * (uint64_t)status_number(family[i], "\nVmHWM:");
    return bytes;
}

void process_forget_peak(pid_t id) {
    pid_t family[MAX_FAMILY];
    for (int i = find_family(id, family); i-- > 0;) {
        char path[64];
        snprintf(path, sizeof path, "/proc/%d/clear_refs", (int)family[i]);
        int descriptor = open(path, O_WRONLY | O_CLOEXEC);
        if (descriptor < 0) continue;
        descriptor_write(descriptor, "5", 1); /* proc(5): this resets only the peak */
        close(descriptor);
    }
}

void process_add_command(pid_t id, buffer *out) {
    size_t start = out->length;
    read_proc(id, "cmdline", out);
    if (out->length > start) buffer_truncate(out, out->length - 1);
    for (size_t i = start; i < out->length; i++)
        if (!out->data[i]) out->data[i] = ' ';
}

#endif
