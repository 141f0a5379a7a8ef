/* Writes results.html: a page with a bar chart and a table for each measure. */
#include "base/embedded.h"
#include "base/utf8.h"
#include "cli/bench/compare/figures.h"
#include "cli/bench/compare/reports.h"

#include <math.h>

/* Heights are in pixels and widths in percent, so that text keeps its size on any screen. */
enum { TEXT_HEIGHT = 13, BAR_TOP = 18, BAR_HEIGHT = 11, ROW_HEIGHT = 35, GROUP_GAP = 18 };
static const double BAR_LEFT = 23, BAR_SPAN = 76;

extern const embedded_file REPORT_STYLE[];

/* Escapes text for use between tags or in a quoted attribute. */
static void add_escaped(buffer *out, const char *text) {
    slice rest = slice_of(text);
    for (size_t at = 0, size; at < rest.length; at += size) {
        int32_t code;
        size = utf8_next(text + at, rest.length - at, &code);
        if (code >= 0 && code < ' ')
            buffer_add_byte(out, ' ');
        else if (code > 0 && code < 0x80 && strchr("<>&\"'", code))
            buffer_format(out, "&#%d;", code);
        else
            utf8_add(out, code < 0 ? 0xFFFD : code);
    }
}

static void write_row(buffer *out, const char *const *cells, int count, bool heading) {
    buffer_add_text(out, "<tr>");
    for (int i = 0; i < count; i++) {
        buffer_add_text(out, heading ? "<th scope=col>" : i ? "<td>" : "<th scope=row>");
        add_escaped(out, cells[i]);
    }
    buffer_add_byte(out, '\n');
}

static void write_bar(buffer *out, const figure *shown, int server, int top, double longest) {
    const double scale = BAR_SPAN / longest, middle = top + BAR_HEIGHT / 2.0;
    buffer_format(out, "<rect class=s%d x='%g%%' y=%d width='%.2f%%' height=%d rx=3 />", server,
                  BAR_LEFT, top, fmax(shown->value.median * scale, 0.4), BAR_HEIGHT);
    if (shown->count > 1)
        buffer_format(out, "<line class=range x1='%.2f%%' x2='%.2f%%' y1=%g y2=%g />",
                      BAR_LEFT + shown->value.least * scale, BAR_LEFT + shown->value.most * scale,
                      middle, middle);
}

/* Every bar is labelled with its name and value, so that no information depends on colour. */
static void write_entry(buffer *out, const comparison *run, measure which, int test, int server,
                        int top, double longest) {
    figure shown = figure_of(run, which, test, server);
    buffer_format(out, "<text x='%g%%' y=%d>", BAR_LEFT, top + TEXT_HEIGHT);
    add_escaped(out, run->servers[server].name);
    buffer_format(out, " <tspan class=%s dx=4>%s%s</tspan>", shown.count ? "value" : "faint",
                  shown.count ? amount_in_words(which, shown.value.median).text : "no figure",
                  *shown.remark ? " †" : "");
    if (server && shown.ratio_count)
        buffer_format(out, " <tspan class=faint dx=4>%.2f×</tspan>", shown.ratio.median);
    buffer_add_text(out, "</text>");
    if (shown.count) write_bar(out, &shown, server, top + BAR_TOP, longest);
    buffer_add_byte(out, '\n');
}

/* Time to first token grows with the context, so on a shared scale the bars of short contexts would
 * vanish. */
static bool scales_by_test(measure which) { return which == MEASURE_FIRST_TOKEN; }

static double longest_bar(const comparison *run, measure which, int own_test) {
    double longest = 0;
    for (int test = 0; test < run->test_count; test++)
        for (int i = 0; (test == own_test || !scales_by_test(which)) && i < run->server_count; i++)
            longest = fmax(longest, figure_of(run, which, test, i).value.most);
    return longest;
}

/* Writes the label on two lines, to fit a narrow screen. */
static void write_label(buffer *out, const char *label, int top) {
    int split = (int)strcspn(label, " ") + 1; /* every label has a space */
    buffer_format(out, "<text class=test y=%d>%.*s<tspan x=0 dy=16>%s</tspan></text>\n",
                  top + TEXT_HEIGHT, split, label, label + split);
}

static void write_chart(buffer *out, const comparison *run, measure which) {
    const int group_height = run->server_count * ROW_HEIGHT + GROUP_GAP;
    int groups = 0, top = 0;
    for (int test = 0; test < run->test_count; test++) groups += figure_is_due(run, which, test);
    buffer_format(out,
                  "<svg role=img width='100%%' height=%d aria-label='%s: a bar chart. The table "
                  "below has its figures.'>\n",
                  groups * group_height - GROUP_GAP, MEASURE_INFO[which].title);
    for (int test = 0; test < run->test_count; test++) {
        if (!figure_is_due(run, which, test)) continue;
        double longest = longest_bar(run, which, test);
        if (top)
            buffer_format(out, "<line class=rule x2='100%%' y1=%d y2=%d />", top - GROUP_GAP / 2,
                          top - GROUP_GAP / 2);
        write_label(out, run->tests[test].label, top);
        for (int server = 0; server < run->server_count; server++)
            write_entry(out, run, which, test, server, top + server * ROW_HEIGHT, longest);
        top += group_height;
    }
    buffer_add_text(out, "</svg>\n");
}

/* Consecutive tests with the same remark share a line. */
static void write_remarks(buffer *out, const comparison *run, measure which, int server) {
    const char *previous = "";
    for (int test = 0; test < run->test_count; test++) {
        const char *remark = figure_of(run, which, test, server).remark;
        bool again = strcmp(remark, previous) == 0;
        previous = remark;
        if (!*remark) continue;
        if (!again) {
            buffer_add_text(out, "<p class=remark>† ");
            add_escaped(out, run->servers[server].name);
            buffer_add_text(out, ": ");
            add_escaped(out, remark);
        }
        buffer_format(out, " · %s", run->tests[test].label);
    }
}

/* Repeats the setup under each chart, so that a screenshot of it still says what was measured. */
static void write_small_print(buffer *out, const comparison *run) {
    buffer_add_text(out, "<ul class=setup>");
    for (int i = 0; i < run->server_count; i++) {
        const char *separator = ": ";
        buffer_format(out, "<li><i class=s%d></i>", i);
        add_escaped(out, run->servers[i].name);
        for (fact known = 0; known < FACTS; known++) {
            if (known == FACT_COMMAND || !run->servers[i].facts[known].length) continue;
            buffer_format(out, "%s%s", separator,
                          known == FACT_KV_TYPE   ? "KV "
                          : known == FACT_DRAFTER ? "drafter "
                                                  : "");
            add_escaped(out, run->servers[i].facts[known].data);
            separator = " · ";
        }
    }
    buffer_format(out, "<li>Median and range of %d, from ", run->rounds);
    add_escaped(out, buffer_view(&run->machine).data);
    buffer_add_text(out, "</ul>\n");
}

static void write_figure(buffer *out, const comparison *run, measure which) {
    const measure_info *info = &MEASURE_INFO[which];
    buffer_format(out, "<figure><figcaption><h2>%s</h2><p>%s%s <b>%s is better.</b></figcaption>\n",
                  info->title, info->method,
                  scales_by_test(which) ? " Each context has its own scale." : "",
                  info->counted_in == UNIT_RATE ? "More" : "Less");
    write_chart(out, run, which);
    for (int i = 0; i < run->server_count; i++) write_remarks(out, run, which, i);
    write_small_print(out, run);
    buffer_format(out,
                  "<details><summary>Table</summary><div class=wide tabindex=0 role=region "
                  "aria-label='%s'><table>\n",
                  info->title);
    write_figure_rows(out, run, which, write_row);
    buffer_add_text(out, "</table></div></details></figure>\n");
}

static void write_names(buffer *out, const comparison *run) {
    for (int i = 0; i < run->server_count; i++) {
        if (i) buffer_add_text(out, i + 1 < run->server_count ? ", " : " and ");
        add_escaped(out, run->servers[i].name);
    }
}

void report_html(buffer *out, const comparison *run) {
    buffer conditions = {0};
    write_conditions(&conditions, run);
    buffer_add_text(out, "<!doctype html>\n<html lang=en><meta charset=utf-8>\n"
                         "<meta name=viewport content='width=device-width, initial-scale=1'>\n"
                         "<meta http-equiv=Content-Security-Policy "
                         "content=\"default-src 'none'; style-src 'unsafe-inline'\">\n<title>");
    write_names(out, run);
    buffer_format(out, "</title>\n<style>\n%s</style>\n<main><h1>", REPORT_STYLE[0].contents.data);
    write_names(out, run);
    buffer_add_text(out, "</h1>\n<p>");
    add_escaped(out, buffer_view(&conditions).data);
    buffer_free(&conditions);
    buffer_add_text(out, " A bar is the median, and the line on it the range. " TABLE_KEY
                         "\n<div class=charts>\n");
    for (measure which = 0; which < MEASURES; which++)
        if (measure_is_due(run, which)) write_figure(out, run, which);
    buffer_add_text(out, "</div>\n<section><h2>Setup</h2><div class=wide tabindex=0 role=region "
                         "aria-label=Setup><table>\n");
    write_setup_rows(out, run, write_row);
    buffer_add_text(out, "</table></div></section></main>\n");
}
