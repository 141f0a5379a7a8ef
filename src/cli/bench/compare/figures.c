#include "cli/bench/compare/figures.h"

#include "base/numbers.h"

#include <stdio.h>

const measure_info MEASURE_INFO[MEASURES] = {
    {"prefill", "Prefill", "Tokens of a cold prompt, over the time to the first token.",
     TEST_CONTEXT, UNIT_RATE},
    {"decode", "Decode", "Tokens after the first, at temperature 0, following that prompt.",
     TEST_CONTEXT, UNIT_RATE},
    {"first_token", "First token, cold", "From sending a prompt that no cache can hold.",
     TEST_CONTEXT, UNIT_SECONDS},
    {"follow_up", "First token, follow-up",
     "From sending the same conversation, with its reply and one more question.", TEST_CONTEXT,
     UNIT_SECONDS},
    {"memory", "Peak memory",
     "Resident memory of the server's processes, over the prompt and its follow-up.", TEST_CONTEXT,
     UNIT_BYTES},
    {"drafting", "Decode on real text",
     "Tokens after the first, with any speculative decoding that the server has on. T is the "
     "temperature.",
     TEST_WORKLOAD, UNIT_RATE},
    {"throughput", "Concurrent requests",
     "Tokens of all replies, from sending short cold prompts together to the last token.",
     TEST_CONCURRENT, UNIT_RATE},
    {"last_start", "Concurrent requests, longest wait",
     "Until the last of them has its first token.", TEST_CONCURRENT, UNIT_SECONDS},
};

figure figure_of(const comparison *run, measure which, int test, int server) {
    double values[MAX_REPEATS], ratios[MAX_REPEATS], prompts[MAX_REPEATS], replies[MAX_REPEATS];
    figure out = {.remark = "", .same_text = true};
    for (int round = 0; round < run->rounds; round++) {
        const turn *own = turn_at(run, test, round, server), *first = turn_at(run, test, round, 0);
        double value = own->values[which], base = first->values[which];
        if (*own->remarks[which] && (!*out.remark || value == 0)) out.remark = own->remarks[which];
        if (value == 0) continue;
        prompts[out.count] = own->prompt_tokens;
        replies[out.count] = own->reply_tokens;
        values[out.count++] = value;
        out.drafted += own->drafted;
        out.accepted += own->accepted;
        out.passes += MAX(own->reply_tokens - 1 - own->accepted, 1);
        if (base == 0) continue;
        ratios[out.ratio_count++] =
            MEASURE_INFO[which].counted_in == UNIT_RATE ? value / base : base / value;
        out.same_text &= own->text_hash == first->text_hash;
    }
    if (out.ratio_count) out.ratio = summarise(ratios, out.ratio_count);
    if (!out.count) return out;
    out.value = summarise(values, out.count);
    out.prompt_tokens = summarise(prompts, out.count);
    out.reply_tokens = summarise(replies, out.count);
    return out;
}

bool figure_is_due(const comparison *run, measure which, int test) {
    bool has_process = false;
    for (int i = 0; i < run->server_count; i++)
        has_process |= run->servers[i].pid || run->servers[i].command;
    return run->tests[test].kind == MEASURE_INFO[which].kind && turn_at(run, test, 0, 0)->taken &&
           (which != MEASURE_MEMORY || has_process);
}

bool measure_is_due(const comparison *run, measure which) {
    for (int test = 0; test < run->test_count; test++)
        if (figure_is_due(run, which, test)) return true;
    return false;
}

amount_text amount_in_words(measure which, double value) {
    unit counted_in = MEASURE_INFO[which].counted_in;
    const char *name = "tokens/s";
    if (counted_in != UNIT_RATE) {
        bool large = value >= (counted_in == UNIT_BYTES ? 1e9 : 1);
        name = counted_in == UNIT_BYTES ? (large ? "GB" : "MB") : (large ? "s" : "ms");
        value *= (counted_in == UNIT_BYTES ? 1e-9 : 1) * (large ? 1 : 1e3);
    }
    amount_text out;
    snprintf(out.text, sizeof out.text, "%.*f %s", (value < 99.95) + (value < 9.995), value, name);
    return out;
}

void write_conditions(buffer *out, const comparison *run) {
    buffer_format(out,
                  "Timed over HTTP from %s, by bough " BOUGH_VERSION " at %s. The servers took "
                  "turns. Rounds: %d. Replies: up to %d tokens.",
                  buffer_view(&run->machine).data, run->date, run->rounds, run->max_tokens);
    if (!run->scale.counted) buffer_add_text(out, " No server counted the prompts' tokens.");
}

void write_setup_rows(buffer *out, const comparison *run, row_writer *write) {
    const char *cells[1 + MAX_SERVERS] = {"Server"};
    const int count = run->server_count;
    for (int i = 0; i < count; i++) cells[1 + i] = run->servers[i].name;
    write(out, cells, 1 + count, true);
    cells[0] = "Address";
    for (int i = 0; i < count; i++) cells[1 + i] = run->servers[i].address.url;
    write(out, cells, 1 + count, false);
    cells[0] = "Between turns";
    for (int i = 0; i < count; i++)
        cells[1 + i] = run->servers[i].command ? "restarted" : "kept running";
    write(out, cells, 1 + count, false);
    cells[0] = "Request fields";
    for (int i = 0; i < count; i++) cells[1 + i] = run->servers[i].strict ? "OpenAI's only" : "all";
    write(out, cells, 1 + count, false);
    for (fact row = 0; row < FACTS; row++) {
        bool shown = row < FACT_COMMAND;
        cells[0] = FACT_NAMES[row].title;
        for (int i = 0; i < count; i++) {
            const buffer *known = &run->servers[i].facts[row];
            cells[1 + i] = known->length ? known->data : row < FACT_COMMAND ? "not reported" : "";
            shown |= known->length > 0;
        }
        if (shown) write(out, cells, 1 + count, false);
    }
}

static void add_remark(buffer *out, const char *text) {
    if (*text) buffer_format(out, "%s%s", out->length ? "; " : "", text);
}

static void write_remarks(buffer *out, const figure *shown, measure which, int server) {
    if (shown->drafted > 0 && (which == MEASURE_DECODE || which == MEASURE_DRAFTING))
        buffer_format(out, "drafts: %.1f tokens per pass, %.0f%% accepted",
                      shown->drafted / shown->passes, 100 * shown->accepted / shown->drafted);
    if (which == MEASURE_DRAFTING && server && shown->ratio_count)
        add_remark(out, shown->same_text ? "same text" : "other text");
    add_remark(out, shown->remark);
}

enum { TEST, SERVER, MEDIAN, SPREAD, RATIO, ROUNDS, TOKENS, REMARKS, COLUMNS };

static void write_figure_row(buffer *out, const comparison *run, measure which, int test,
                             int server, row_writer *write) {
    figure shown = figure_of(run, which, test, server);
    buffer cells[COLUMNS] = {0};
    buffer_add_text(&cells[TEST], run->tests[test].label);
    buffer_add_text(&cells[SERVER], run->servers[server].name);
    buffer_format(&cells[ROUNDS], "%d", shown.count);
    if (shown.count) {
        buffer_add_text(&cells[MEDIAN], amount_in_words(which, shown.value.median).text);
        if (shown.prompt_tokens.median > 0)
            buffer_format(&cells[TOKENS], "%.0f ", shown.prompt_tokens.median);
        buffer_format(&cells[TOKENS], "+ %.0f", shown.reply_tokens.median);
    }
    if (shown.count > 1) buffer_format(&cells[SPREAD], "%.0f%%", spread_of(shown.value));
    if (server && shown.ratio_count) buffer_format(&cells[RATIO], "%.2fx", shown.ratio.median);
    if (server && shown.ratio_count > 1)
        buffer_format(&cells[RATIO], " (%.2f-%.2f)", shown.ratio.least, shown.ratio.most);
    write_remarks(&cells[REMARKS], &shown, which, server);
    const char *texts[COLUMNS];
    for (int i = 0; i < COLUMNS; i++) texts[i] = buffer_view(&cells[i]).data;
    write(out, texts, COLUMNS, false);
    for (int i = 0; i < COLUMNS; i++) {
        out->failed |= cells[i].failed;
        buffer_free(&cells[i]);
    }
}

void write_figure_rows(buffer *out, const comparison *run, measure which, row_writer *write) {
    static const char *const HEADINGS[COLUMNS] = {
        "Test",   "Server",         "Median", "Spread", "Against the first",
        "Rounds", "Prompt + reply", "Remarks"};
    write(out, HEADINGS, COLUMNS, true);
    for (int test = 0; test < run->test_count; test++)
        for (int server = 0; figure_is_due(run, which, test) && server < run->server_count;
             server++)
            write_figure_row(out, run, which, test, server, write);
}
