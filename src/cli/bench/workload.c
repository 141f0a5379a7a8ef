#include "cli/bench/workload.h"

#include "base/embedded.h"
#include "bench/filler.h"
#include "bench/message.h"

#include <stdio.h>
#include <stdlib.h>

#define ROLE_MARK "=== "

extern const embedded_file WORKLOAD_FILES[];

static slice name_of(const embedded_file *entry) {
    return (slice){entry->name, strcspn(entry->name, ".")};
}

static bool refuse_name(slice name, bough_error *error) {
    buffer known = {0};
    for (const embedded_file *entry = WORKLOAD_FILES; entry->name; entry++)
        buffer_format(&known, ", %.*s", (int)name_of(entry).length, entry->name);
    error_set(error, BOUGH_INVALID, "unknown workload '%.*s': use all%s", (int)name.length,
              name.data, buffer_view(&known).data);
    buffer_free(&known);
    return false;
}

static void add_once(const embedded_file *entry, workload *out, int *count) {
    for (int i = 0; i < *count; i++)
        if (out[i].text == entry->contents.data) return;
    INVARIANT(*count < MAX_WORKLOADS);
    workload *added = &out[(*count)++];
    added->text = entry->contents.data;
    snprintf(added->name, sizeof added->name, "%.*s", (int)name_of(entry).length, entry->name);
}

bool workloads_choose(const char *names, workload out[MAX_WORKLOADS], int *count,
                      bough_error *error) {
    *count = 0;
    do {
        slice name = {names, strcspn(names, ",")};
        bool known = false;
        for (const embedded_file *entry = WORKLOAD_FILES; entry->name; entry++) {
            if (!slice_is(name, "all") && !slice_equal(name, name_of(entry))) continue;
            add_once(entry, out, count);
            known = true;
        }
        if (!known) return refuse_name(name, error);
        names += name.length;
    } while (*names++);
    return true;
}

void workload_write(buffer *out, const workload *chosen, slice filler) {
    const char *text = chosen->text;
    buffer_add_byte(out, '[');
    while (strncmp(text, ROLE_MARK, strlen(ROLE_MARK)) == 0) {
        char role[16];
        text += strlen(ROLE_MARK);
        snprintf(role, sizeof role, "%.*s", (int)strcspn(text, "\n"), text);
        const char *start = text + strlen(role) + 1, *end = strstr(start, "\n" ROLE_MARK);
        if (!end) end = strrchr(start, '\n');
        if (filler.length && strcmp(role, "user") == 0) {
            message_write(out, "user", filler);
            message_write(out, "assistant", slice_of("Noted. What can I do for you?"));
            filler.length = 0;
        }
        message_write(out, role, (slice){start, (size_t)(end - start)});
        text = end + 1;
    }
    message_end_list(out);
}

bool workload_prompt(const workload *chosen, const runner *running, int depth, token_list *out,
                     bough_error *error) {
    /* With thinking on, a short reply would be all reasoning, whatever the workload. */
    const slice no_thinking = slice_of("{\"enable_thinking\": false}");
    buffer filler = {0}, text = {0};
    json *messages = NULL, *variables = NULL;
    bool ok = filler_write(&filler, running->model, depth, error);
    workload_write(&text, chosen, buffer_view(&filler));
    ok = ok && buffer_check(&text, error) &&
         json_parse(buffer_view(&text), SIZE_MAX, &messages, error) &&
         json_parse(no_thinking, SIZE_MAX, &variables, error) &&
         chat_prompt(running->chat, &(conversation){messages, NULL, variables}, out, error);
    json_free(messages);
    json_free(variables);
    buffer_free(&filler);
    buffer_free(&text);
    return ok;
}
