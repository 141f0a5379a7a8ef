#include "cli/options.h"

#include "base/buffer.h"

#include <ctype.h>
#include <math.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <strings.h>

void options_refuse(const command_line *syntax, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    fputs("bough: ", stderr);
    vfprintf(stderr, format, arguments);
    va_end(arguments);
    fprintf(stderr, "\nusage: bough %s (--help lists the options)\n", syntax->usage);
    exit(EXIT_USAGE);
}

static _Noreturn void print_help(const command_line *syntax) {
    printf("usage: bough %s\n\n%s\n%s", syntax->usage, syntax->summary,
           syntax->option_count ? "\n" : "");
    for (size_t i = 0; i < syntax->option_count; i++) {
        const option *entry = &syntax->options[i];
        char names[64];
        snprintf(names, sizeof names, "%s%s%s %s", entry->alias ? entry->alias : "",
                 entry->alias ? ", " : "", entry->name, entry->value ? entry->value : "");
        printf("  %-24s %s\n", names, entry->help);
    }
    exit(EXIT_SUCCESS);
}

static const option *find_option(const command_line *syntax, slice name) {
    if (slice_is(name, "--help") || slice_is(name, "-h")) print_help(syntax);
    for (size_t i = 0; i < syntax->option_count; i++) {
        const option *entry = &syntax->options[i];
        if (slice_is(name, entry->name) || (entry->alias && slice_is(name, entry->alias)))
            return entry;
    }
    options_refuse(syntax, "unknown option %.*s", (int)name.length, name.data);
}

/* A number other than 0 needs a unit, because programs disagree on what a bare number means. */
static void store_size(const command_line *syntax, const option *entry, const char *text) {
    static const char PREFIXES[] = "KMGT";
    char *unit;
    double value = strtod(text, &unit);
    bool ok = unit != text && !*unit && value == 0;
    const char *prefix = unit != text && *unit ? strchr(PREFIXES, toupper((uint8_t)*unit)) : NULL;
    if (prefix) {
        bool binary = strcasecmp(unit + 1, "i") == 0 || strcasecmp(unit + 1, "iB") == 0;
        ok = binary || !unit[1] || strcasecmp(unit + 1, "B") == 0;
        value *= pow(binary ? 1024 : 1000, (double)(prefix - PREFIXES + 1));
    }
    if (!ok || !(value >= entry->low && value <= entry->high))
        options_refuse(syntax, "%s takes a size such as 800M, 12G or 1.5GiB, not '%s'", entry->name,
                       text);
    *entry->bytes = (uint64_t)value;
}

static void store_value(const command_line *syntax, const option *entry, const char *text) {
    if (entry->text) {
        *entry->text = text;
        return;
    }
    if (entry->list) {
        if (entry->list->count == MAX_LISTED)
            options_refuse(syntax, "%s is given more than %d times", entry->name, MAX_LISTED);
        entry->list->items[entry->list->count++] = text;
        return;
    }
    if (entry->bytes) {
        store_size(syntax, entry, text);
        return;
    }
    char *end;
    double value = strtod(text, &end);
    bool in_range = value >= entry->low && value <= entry->high;
    if (end == text || *end || !in_range || (entry->integer && value != floor(value)))
        options_refuse(syntax, "%s takes %s from %.10g to %.10g, not '%s'", entry->name,
                       entry->integer ? "a whole number" : "a number", entry->low, entry->high,
                       text);
    if (entry->integer)
        *entry->integer = (int)value;
    else
        *entry->number = value;
}

/* Reads the option at arguments[at] and returns the index of its last word. */
static int read_option(const command_line *syntax, int count, char **arguments, int at) {
    const char *word = arguments[at];
    size_t length = strcspn(word, "=");
    const option *entry = find_option(syntax, (slice){word, length});
    if (entry->flag) {
        if (word[length]) options_refuse(syntax, "%s takes no value", entry->name);
        *entry->flag = true;
        return at;
    }
    if (!word[length] && at + 1 == count) options_refuse(syntax, "%s needs a value", entry->name);
    store_value(syntax, entry, word[length] ? word + length + 1 : arguments[++at]);
    return at;
}

int options_parse(const command_line *syntax, int count, char **arguments) {
    int operands = 0;
    bool options_over = false;
    for (int at = 0; at < count; at++) {
        char *word = arguments[at];
        if (options_over || word[0] != '-' || !word[1])
            arguments[operands++] = word;
        else if (strcmp(word, "--") == 0)
            options_over = true;
        else
            at = read_option(syntax, count, arguments, at);
    }
    if (operands < syntax->min_operands) options_refuse(syntax, "an argument is missing");
    if (operands > syntax->max_operands)
        options_refuse(syntax, "unexpected argument '%s'", arguments[syntax->max_operands]);
    return operands;
}
