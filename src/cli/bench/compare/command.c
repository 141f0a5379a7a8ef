/* Parses the options of `bough bench --compare` into a list of servers and tests, and runs it. */
#include "base/numbers.h"
#include "base/utf8.h"
#include "bench/samples.h"
#include "cli/bench/compare/comparison.h"
#include "server/http/access.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>

enum { MIN_PROMPT_TOKENS = 128, MAX_PROMPT_TOKENS = 1 << 20, CONCURRENT_PROMPT = 128 };
static const double TEMPERATURES[] = {0, 0.6};

/* The options that take NAME=VALUE. */
typedef struct {
    option_list start, pid, model, key, note;
} settings;

static contender *find_server(comparison *run, slice name) {
    for (int i = 0; i < run->server_count; i++)
        if (slice_is(name, run->servers[i].name)) return &run->servers[i];
    return NULL;
}

static void add_server(const command_line *syntax, comparison *run, const char *word) {
    slice name = {word, strcspn(word, "=")};
    contender *added = &run->servers[run->server_count];
    if (!name.length || !word[name.length] ||
        !address_read(word + name.length + 1, added->address.url))
        options_refuse(syntax, "expected NAME=URL, such as bough=http://127.0.0.1:8000, not '%s'",
                       word);
    bool printable = name.length <= MAX_NAME_BYTES && utf8_valid_length(name) == name.length;
    for (size_t i = 0; i < name.length; i++) printable &= (uint8_t)word[i] >= ' ';
    if (!printable)
        options_refuse(syntax, "a name has at most %d bytes of printable UTF-8", MAX_NAME_BYTES);
    if (find_server(run, name))
        options_refuse(syntax, "two servers are named '%.*s'", (int)name.length, word);
    memcpy(added->name, word, name.length);
    run->server_count++;
}

/* Returns the value that a list of NAME=VALUE items gives for `server`, or NULL. Exits if an item
 * names no server. */
static const char *value_for(const command_line *syntax, comparison *run, const contender *server,
                             const char *option_name, const option_list *list) {
    const char *value = NULL;
    for (int i = 0; i < list->count; i++) {
        slice name = {list->items[i], strcspn(list->items[i], "=")};
        const contender *named = find_server(run, name);
        if (!named || !name.data[name.length] || !name.data[name.length + 1])
            options_refuse(syntax, "%s takes NAME=VALUE, with the name of a server", option_name);
        if (named == server) value = name.data + name.length + 1;
    }
    return value;
}

/* 0 unless the text is a whole number in that range. */
static int whole_number(slice text, long low, long high) {
    char *end;
    long value = strtol(text.data, &end, 10);
    return end == text.data + text.length && value >= low && value <= high ? (int)value : 0;
}

static bool apply_settings(const command_line *syntax, comparison *run, contender *server,
                           const settings *given, bough_error *error) {
    server->command = value_for(syntax, run, server, "--start", &given->start);
    server->model = value_for(syntax, run, server, "--model", &given->model);
    server->note = value_for(syntax, run, server, "--note", &given->note);
    server->address.key = value_for(syntax, run, server, "--api-key", &given->key);
    const char *pid = value_for(syntax, run, server, "--pid", &given->pid);
    if (pid && server->command)
        options_refuse(syntax, "%s has both --pid and --start; give one", server->name);
    if (pid) server->pid = whole_number(slice_of(pid), 1, INT_MAX);
    if (pid && (!server->pid || !process_peak_memory(server->pid)))
        return FAIL(error, BOUGH_NOT_FOUND, "--pid: there are no memory figures for process '%s'",
                    pid);
    return !server->address.key || access_check_key(server->address.key, error);
}

static server_test *add_test(comparison *run, test_kind kind, int context) {
    server_test *added = &run->tests[run->test_count++];
    *added = (server_test){.kind = kind, .context = context};
    return added;
}

static void add_contexts(const command_line *syntax, comparison *run, const char *list) {
    if (strcmp(list, "none") == 0) return;
    int least = MIN_PROMPT_TOKENS;
    do {
        slice word = {list, strcspn(list, ",")};
        int context = whole_number(word, least, MAX_PROMPT_TOKENS);
        if (!context || run->test_count == MAX_CONTEXTS)
            options_refuse(syntax,
                           "--contexts takes none, or up to %d rising numbers from %d to %d",
                           MAX_CONTEXTS, MIN_PROMPT_TOKENS, MAX_PROMPT_TOKENS);
        server_test *added = add_test(run, TEST_CONTEXT, context);
        snprintf(added->label, sizeof added->label, "%d tokens", context);
        least = context + 1;
        list += word.length;
    } while (*list++);
}

static bool add_workloads(comparison *run, const char *list, bough_error *error) {
    workload chosen[MAX_WORKLOADS];
    int count = 0;
    if (strcmp(list, "none") != 0 && !workloads_choose(list, chosen, &count, error)) return false;
    for (int i = 0; i < count; i++) {
        for (size_t t = 0; t < COUNT_OF(TEMPERATURES); t++) {
            server_test *added = add_test(run, TEST_WORKLOAD, 0);
            added->chosen = chosen[i];
            added->temperature = TEMPERATURES[t];
            snprintf(added->label, sizeof added->label, "%.31s, T %g", chosen[i].name,
                     TEMPERATURES[t]);
        }
    }
    return true;
}

static void add_concurrent(comparison *run) {
    if (!run->concurrent) return;
    server_test *added = add_test(run, TEST_CONCURRENT, CONCURRENT_PROMPT);
    snprintf(added->label, sizeof added->label, "%d at once", run->concurrent);
}

int command_compare(int count, char **arguments) {
    comparison run = {.rounds = 3, .max_tokens = 128, .concurrent = 4};
    const char *contexts = "512,2048,8192,32000", *workloads = "code,prose", *folder = "";
    settings given = {0};
    bool comparing;
    const option options[] = {
        {"--compare", NULL, NULL, "time these servers; ratios are to the first",
         .flag = &comparing},
        {"--contexts", NULL, "LIST", "prompt lengths, or none (default: 512,2048,8192,32000)",
         .text = &contexts},
        {"--workload", NULL, "LIST",
         "any of agent, code, edit, prose; or all or none (default: code,prose)",
         .text = &workloads},
        {"--concurrent", NULL, "N", "concurrent requests; 0 skips that test (default: 4)",
         .integer = &run.concurrent, .high = MAX_CONCURRENT},
        {"--repeats", NULL, "N", "rounds of each test (default: 3)", .integer = &run.rounds,
         .low = 1, .high = MAX_REPEATS},
        {"--max-tokens", NULL, "N", "max tokens in a reply (default: 128)",
         .integer = &run.max_tokens, .low = 2, .high = 8192},
        {"--out", NULL, "FOLDER", "the folder for the reports (default: compare-DATE-TIME)",
         .text = &folder},
        {"--start", NULL, "NAME=COMMAND",
         "the command that starts that server for each turn, with $CONTEXT set",
         .list = &given.start},
        {"--pid", NULL, "NAME=ID", "the process id of a running server, to measure its memory",
         .list = &given.pid},
        {"--model", NULL, "NAME=ID",
         "the model to request from that server (default: the first it lists)",
         .list = &given.model},
        {"--api-key", NULL, "NAME=KEY", "that server's API key, if it needs one",
         .list = &given.key},
        {"--note", NULL, "NAME=TEXT",
         "a setting that the server does not report, such as its KV type", .list = &given.note},
    };
    const command_line syntax = {"bench --compare NAME=URL... [OPTIONS]",
                                 "Times OpenAI-compatible servers in turn, with the same prompts. "
                                 "Writes raw JSON, Markdown\n"
                                 "tables and a page of charts.",
                                 options,
                                 COUNT_OF(options),
                                 1,
                                 MAX_SERVERS};
    int servers = options_parse(&syntax, count, arguments);
    for (int i = 0; i < servers; i++) add_server(&syntax, &run, arguments[i]);
    add_contexts(&syntax, &run, contexts);
    bough_error error;
    bool ok =
        add_workloads(&run, workloads, &error) && path_format(run.folder, &error, "%s", folder);
    add_concurrent(&run);
    if (ok && !run.test_count) options_refuse(&syntax, "these options leave nothing to measure");
    for (int i = 0; ok && i < servers; i++)
        ok = apply_settings(&syntax, &run, &run.servers[i], &given, &error);
    ok = ok && comparison_run(&run, &error);
    comparison_free(&run);
    return ok ? EXIT_SUCCESS : cli_fail(&error);
}
