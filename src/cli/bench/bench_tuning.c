#include "cli/bench/bench_tuning.h"

#include <stdio.h>

static const char *const NAMES[KNOB_COUNT] = {
    [KNOB_PREFETCH] = "prefetch", [KNOB_STREAMS] = "streams", [KNOB_SLICE] = "slice",
    [KNOB_TILE] = "tile",         [KNOB_BAND] = "band",       [KNOB_QUARTERS] = "threads"};

static int shown_value(const matmul_setting *setting, knob which, int threads) {
    return which == KNOB_QUARTERS ? setting_threads(setting, threads) : setting->knobs[which];
}

void bench_print_tuning(const tuner *choices, int threads) {
    tuner_choice choice;
    if (!choices || !tuner_next_choice(choices, &(int){0}, &choice)) return;
    printf("\n%-16s %9s", "tuning", "rows");
    for (knob which = 0; which < KNOB_COUNT; which++) printf(" %8s", NAMES[which]);
    putchar('\n');
    for (int cursor = 0; tuner_next_choice(choices, &cursor, &choice);) {
        char name[32], rows[32];
        snprintf(name, sizeof name, "%s%s", TYPE_INFO[choice.type].name,
                 choice.routed ? " experts" : "");
        snprintf(rows, sizeof rows, choice.most_rows > 1 ? "%d-%d" : "%d", choice.least_rows,
                 choice.most_rows);
        printf("%-16s %9s", name, rows);
        for (knob which = 0; which < KNOB_COUNT; which++)
            printf(" %8d", shown_value(&choice.setting, which, threads));
        puts(choice.settled ? "" : "  still searching");
    }
}

void bench_print_tuning_json(const tuner *choices, int threads) {
    tuner_choice choice;
    const char *separator = "";
    putchar('[');
    for (int cursor = 0; choices && tuner_next_choice(choices, &cursor, &choice); separator = ",") {
        printf("%s\n  {\"type\": \"%s\", \"experts\": %s, \"most_rows\": %d, \"settled\": %s",
               separator, TYPE_INFO[choice.type].name, choice.routed ? "true" : "false",
               choice.most_rows, choice.settled ? "true" : "false");
        for (knob which = 0; which < KNOB_COUNT; which++)
            printf(", \"%s\": %d", NAMES[which], shown_value(&choice.setting, which, threads));
        putchar('}');
    }
    putchar(']');
}
