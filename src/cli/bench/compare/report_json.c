/* Writes results.json: the servers' setup, the figures and every turn's raw data. */
#include "cli/bench/compare/figures.h"
#include "cli/bench/compare/reports.h"

#include <math.h>

enum { FORMAT_VERSION = 1 };

/* Each of these writes a comma first. What is unknown is null. */
static void write_text(buffer *out, const char *key, slice text) {
    buffer_format(out, ", \"%s\": %s", key, text.length ? "" : "null");
    if (text.length) json_write_string(out, text);
}

static void write_number(buffer *out, const char *key, double value, bool known) {
    if (known && isfinite(value))
        buffer_format(out, ", \"%s\": %.12g", key, value);
    else
        buffer_format(out, ", \"%s\": null", key);
}

static void write_summary(buffer *out, const char *key, summary values, int count) {
    if (count)
        buffer_format(out, ", \"%s\": {\"median\": %.12g, \"min\": %.12g, \"max\": %.12g}", key,
                      values.median, values.least, values.most);
    else
        write_number(out, key, 0, false);
}

static void write_place(buffer *out, const comparison *run, int test, int server) {
    write_text(out, "test", slice_of(run->tests[test].label));
    write_text(out, "server", slice_of(run->servers[server].name));
}

static void write_request(buffer *out, const stream *reply) {
    buffer_format(out, "\n    {\"chunks\": %d", reply->chunks);
    write_number(out, "first_token_s", reply->first - reply->sent, true);
    write_number(out, "last_token_s", reply->last - reply->sent, true);
    write_number(out, "prompt_tokens", reply->prompt_tokens, reply->prompt_tokens);
    write_number(out, "cached_tokens", reply->cached_tokens,
                 reply->cached_tokens || reply->has_timings);
    write_number(out, "reply_tokens", reply->reply_tokens, reply->reply_tokens);
    write_number(out, "drafted", reply->drafted, reply->has_timings);
    write_number(out, "accepted", reply->accepted, reply->has_timings);
    write_number(out, "server_prompt_ms", reply->prompt_ms, reply->has_timings);
    write_number(out, "server_predicted_ms", reply->predicted_ms, reply->has_timings);
    write_text(out, "text", buffer_view(&reply->text));
    buffer_add_byte(out, '}');
}

void report_turn(comparison *run, int test, int round, int server, const stream *replies,
                 int count) {
    buffer *out = &run->raw;
    const turn *taken = turn_at(run, test, round, server);
    buffer_format(out, "%s\n  {\"round\": %d", out->length ? "," : "", round + 1);
    write_place(out, run, test, server);
    buffer_format(out, ", \"failed\": %s", taken->failed ? "true" : "false");
    for (measure which = 0; which < MEASURES; which++)
        if (MEASURE_INFO[which].kind == run->tests[test].kind)
            write_number(out, MEASURE_INFO[which].key, taken->values[which],
                         taken->values[which] != 0);
    buffer_add_text(out, ", \"requests\": [");
    for (int i = 0; i < count; i++) {
        if (i) buffer_add_byte(out, ',');
        write_request(out, &replies[i]);
    }
    buffer_add_text(out, "]}");
}

static void write_server(buffer *out, const contender *server) {
    buffer_add_text(out, "\n  {\"name\": ");
    json_write_string(out, slice_of(server->name));
    write_text(out, "url", slice_of(server->address.url));
    buffer_format(out, ", \"restarted\": %s, \"strict\": %s", server->command ? "true" : "false",
                  server->strict ? "true" : "false");
    for (fact i = 0; i < FACTS; i++)
        write_text(out, FACT_NAMES[i].key, buffer_view(&server->facts[i]));
    buffer_add_text(out, "},");
}

static void write_figure(buffer *out, const comparison *run, measure which, int test, int server) {
    static const char *const UNITS[] = {"tokens/s", "s", "bytes"};
    figure shown = figure_of(run, which, test, server);
    buffer_format(out, "\n  {\"measure\": \"%s\"", MEASURE_INFO[which].key);
    write_place(out, run, test, server);
    write_text(out, "unit", slice_of(UNITS[MEASURE_INFO[which].counted_in]));
    write_number(out, "rounds", shown.count, true);
    write_summary(out, "value", shown.value, shown.count);
    write_summary(out, "ratio", shown.ratio, shown.ratio_count);
    write_text(out, "remark", slice_of(shown.remark));
    buffer_add_text(out, "},");
}

static void end_list(buffer *out) {
    if (slice_ends_with(buffer_view(out), ",")) buffer_truncate(out, out->length - 1);
    buffer_add_byte(out, ']');
}

void report_json(buffer *out, const comparison *run) {
    out->failed |= run->raw.failed;
    buffer_format(out, "{\"version\": %d, \"bough\": \"" BOUGH_VERSION "\"", FORMAT_VERSION);
    write_text(out, "date", slice_of(run->date));
    write_text(out, "machine", buffer_view(&run->machine));
    buffer_format(out, ", \"repeats\": %d, \"max_tokens\": %d,\n \"servers\": [", run->rounds,
                  run->max_tokens);
    for (int i = 0; i < run->server_count; i++) write_server(out, &run->servers[i]);
    end_list(out);
    buffer_add_text(out, ",\n \"figures\": [");
    for (measure which = 0; which < MEASURES; which++)
        for (int test = 0; test < run->test_count; test++)
            for (int i = 0; figure_is_due(run, which, test) && i < run->server_count; i++)
                write_figure(out, run, which, test, i);
    end_list(out);
    buffer_format(out, ",\n \"turns\": [%s]}\n", buffer_view(&run->raw).data);
}
