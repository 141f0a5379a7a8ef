/* Writes results.md: a table of the setup, and one for each measure. */
#include "base/utf8.h"
#include "cli/bench/compare/figures.h"
#include "cli/bench/compare/reports.h"

#include <ctype.h>

/* Escapes Markdown. An underscore between letters or digits is not emphasis, and is left alone. */
static void add_escaped(buffer *out, const char *untrusted) {
    buffer text = {0};
    utf8_add_repaired(&text, slice_of(untrusted), true);
    const uint8_t *start = (const uint8_t *)buffer_view(&text).data;
    for (const uint8_t *c = start; *c; c++) {
        bool within_word = c > start && isalnum(c[-1]) && isalnum(c[1]);
        if (strchr("\\`*[]<>&|~$", *c) || (*c == '_' && !within_word)) buffer_add_byte(out, '\\');
        buffer_add_byte(out, *c < ' ' || *c == 0x7F ? ' ' : (char)*c);
    }
    out->failed |= text.failed;
    buffer_free(&text);
}

static void write_row(buffer *out, const char *const *cells, int count, bool heading) {
    for (int i = 0; i < count; i++) {
        buffer_add_text(out, "| ");
        add_escaped(out, cells[i]);
        buffer_add_byte(out, ' ');
    }
    buffer_add_text(out, "|\n");
    for (int i = 0; heading && i < count; i++)
        buffer_add_text(out, i + 1 < count ? "|---" : "|---|\n");
}

void report_markdown(buffer *out, const comparison *run) {
    buffer conditions = {0};
    write_conditions(&conditions, run);
    buffer_add_text(out, "# Servers compared\n\n");
    add_escaped(out, buffer_view(&conditions).data);
    buffer_free(&conditions);
    buffer_add_text(out, "\n\n" TABLE_KEY "\n\n");
    write_setup_rows(out, run, write_row);
    for (measure which = 0; which < MEASURES; which++) {
        if (!measure_is_due(run, which)) continue;
        buffer_format(out, "\n## %s\n\n%s\n\n", MEASURE_INFO[which].title,
                      MEASURE_INFO[which].method);
        write_figure_rows(out, run, which, write_row);
    }
}
