/* The functions that every template can call. */
#include "text/jinja/builtin.h"
#include "text/jinja/jinja.h"
#include "text/jinja/text.h"

#include <stdlib.h>
#include <time.h>

static value range(jinja_run *run, const call *c) {
    bool from_zero = c->items[1].kind == KIND_MISSING;
    int64_t start = from_zero ? 0 : jinja_need_integer(run, c->items[0], "a range's start");
    int64_t stop = jinja_need_integer(run, c->items[from_zero ? 0 : 1], "a range's stop");
    int64_t step = jinja_need_integer(run, jinja_or(c->items[2], jinja_integer(1)), "a step");
    if (step == 0) jinja_fail(run, "a range's step cannot be zero");
    /* Unsigned, since the distance may not fit an int64_t. */
    uint64_t span = step > 0 ? (uint64_t)stop - start : (uint64_t)start - stop;
    uint64_t stride = step > 0 ? (uint64_t)step : -(uint64_t)step;
    uint64_t count = (step > 0 ? start < stop : start > stop) ? (span - 1) / stride + 1 : 0;
    if (count > JINJA_MAX_RANGE) jinja_fail(run, "a range has more than %d items", JINJA_MAX_RANGE);
    list *items = jinja_new_list(run, count);
    for (uint64_t i = 0; i < count; i++)
        jinja_append(run, items, jinja_integer((int64_t)(start + i * step)));
    return jinja_sequence(KIND_RANGE, items);
}

static void add_entries(jinja_run *run, dict *out, const dict *entries) {
    for (size_t i = 0; entries && i < entries->count; i++)
        jinja_set(run, out, entries->entries[i].key, entries->entries[i].item);
}

static void add_pairs(jinja_run *run, dict *out, value source) {
    jinja_need_defined(run, source);
    list pairs = jinja_iterate(run, source);
    for (size_t i = 0; i < pairs.count; i++) {
        list pair = jinja_iterate(run, pairs.items[i]);
        if (pair.count != 2)
            jinja_fail(run, "a dict is made from pairs, not %zu items", pair.count);
        jinja_spend(run, 1);
        jinja_set(run, out, pair.items[0], pair.items[1]);
    }
}

static value make_dict(jinja_run *run, const call *c) {
    if (c->count > 1) jinja_fail(run, "a dict or namespace takes at most one unnamed argument");
    dict *entries = jinja_new_dict(run);
    if (c->count > 0 && c->items[0].kind == KIND_DICT)
        add_entries(run, entries, c->items[0].dict);
    else if (c->count > 0)
        add_pairs(run, entries, c->items[0]);
    add_entries(run, entries, c->keywords);
    return jinja_mapping(entries);
}

void jinja_check_member(jinja_run *run, value name) {
    if (name.kind == KIND_STRING && slice_starts_with(jinja_bytes(name.string), "_"))
        jinja_fail(run, "a namespace cannot hold '%.*s', which starts with '_'",
                   SHOWN(name.string));
}

static value make_namespace(jinja_run *run, const call *c) {
    dict *members = make_dict(run, c).dict;
    for (size_t i = 0; i < members->count; i++) jinja_check_member(run, members->entries[i].key);
    return (value){KIND_NAMESPACE, .dict = members};
}

static value raise_exception(jinja_run *run, const call *c) {
    const string *message = jinja_to_string(run, c->items[0]);
    jinja_fail(run, "%.*s", (int)message->length, message->data);
}

/* Writes the directive that starts at `from`, and returns where it ends. */
static size_t write_directive(jinja_run *run, const string *format, size_t from,
                              const struct tm *now) {
    char directive[4] = "%", text[64];
    size_t length = from + 1 < format->length && format->data[from + 1] == '-' ? 3 : 2;
    if (from + length <= format->length) memcpy(directive, format->data + from, length);
    char letter = directive[length - 1];
    if (!letter || !strchr("aAbBcCdDeFgGhHIjklmMnpRStTuUVwWxXyYzZ%", letter))
        jinja_unsupported(run, "the time format '%s'", directive);
    jinja_spend(run, 20);
    /* transformers passes a naive datetime, so the time zone is empty. */
    size_t size = letter == 'z' || letter == 'Z' ? 0 : strftime(text, sizeof text, directive, now);
    jinja_write(run, (slice){text, size}, jinja_mark_at(format, from + length - 1));
    return from + length;
}

static bool read_clock(struct tm *now, bough_error *error) {
    const long long end_of_9999 = 253402300799;
    const char *pinned = getenv("SOURCE_DATE_EPOCH");
    if (!pinned || !*pinned)
        return localtime_r(&(time_t){time(NULL)}, now) ||
               FAIL(error, BOUGH_INVALID, "the local time is unknown");
    long long seconds = strtoll(pinned, NULL, 10);
    return (!pinned[strspn(pinned, "0123456789")] && seconds <= end_of_9999 &&
            gmtime_r(&(time_t){(time_t)seconds}, now)) ||
           FAIL(error, BOUGH_INVALID,
                "SOURCE_DATE_EPOCH must be whole seconds since 1970, from 0 to %lld, not '%.64s'",
                end_of_9999, pinned);
}

bool jinja_check_clock(bough_error *error) { return read_clock(&(struct tm){0}, error); }

static value strftime_now(jinja_run *run, const call *c) {
    const string *format = jinja_need_string(run, c->items[0], "a time format");
    struct tm now;
    jinja_spend(run, 100);
    if (!read_clock(&now, run->error)) jinja_escape(run);
    size_t begin = jinja_begin(run), written = 0;
    for (size_t at; (at = jinja_search(run, format, slice_of("%"), written)) != NOT_FOUND;) {
        jinja_write_part(run, format, written, at);
        written = write_directive(run, format, at, &now);
    }
    jinja_write_part(run, format, written, format->length);
    return jinja_text(jinja_end(run, begin));
}

void jinja_add_globals(jinja_run *run, dict *variables) {
    static const builtin globals[] = {
        {"dict", make_dict, "*"},
        {"namespace", make_namespace, "*"},
        {"raise_exception", raise_exception, "message", 1},
        {"range", range, "start stop step", 1},
        {"strftime_now", strftime_now, "format", 1},
        {"cycler"},
        {"joiner"},
        {"lipsum"},
        {NULL},
    };
    for (const builtin *entry = globals; entry->name; entry++)
        jinja_set_named(run, variables, entry->name, jinja_bind(run, entry, jinja_none()));
}
