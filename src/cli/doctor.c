#include "base/file.h"
#include "base/machine.h"
#include "base/numbers.h"
#include "base/units.h"
#include "cli/options.h"
#include "cli/terminal.h"
#include "cpu/dispatch.h"
#include "hub/catalog.h"
#include "hub/settings.h"

#include <stdlib.h>
#include <sys/statvfs.h>
#include <sys/utsname.h>
#include <unistd.h>

static void print_machine(uint64_t free_memory) {
    buffer name = {0};
    struct utsname system = {0};
    machine_add_name(&name);
    uname(&system);
    printf("version   bough " BOUGH_VERSION " on %s %s\n", system.sysname, system.machine);
    printf("CPU       %s\n", name.length ? name.data : system.machine);
    buffer_free(&name);
    printf("cores     %d usable\n", machine_cores());
    printf("kernels   cpu:%s (the default)", kernels_usable(0)->name);
    for (int i = 1; kernels_usable(i); i++) printf(", cpu:%s", kernels_usable(i)->name);
    printf("\nmemory    %s free of %s\n", size_in_words(free_memory).text,
           size_in_words(machine_memory()).text);
}

/* A folder that does not exist yet will be on the disk of its nearest parent that does. */
static void print_folder(const char *title, bool (*locate)(char[PATH_BYTES], bough_error *)) {
    char path[PATH_BYTES];
    bough_error error;
    bool found = locate(path, &error);
    printf("%-9s ", title);
    terminal_write(stdout, slice_of(found ? path : error.message));
    for (char *cut; found && !path_is_folder(path) && (cut = strrchr(path, '/')) && cut[1];)
        cut[cut == path] = '\0';
    struct statvfs disk;
    if (found && statvfs(path, &disk) == 0)
        printf(" (%s free%s)", size_in_words((uint64_t)disk.f_bavail * disk.f_frsize).text,
               access(path, W_OK) == 0 ? "" : ", not writable");
    putchar('\n');
}

static void print_catalog(uint64_t free_memory) {
    printf("\n%-16s %-8s %8s %9s  %s\n", "model", "quant", "size", "drafter", "context");
    const catalog_entry *entry;
    for (size_t i = 0; (entry = catalog_at(i)); i++) {
        catalog_offer offer = catalog_estimate(entry, free_memory);
        bool drafted;
        int context = catalog_context(entry, offer.bytes, free_memory, &drafted);
        size_text drafter = size_in_words(catalog_budget(entry, 0).weights);
        const char *without = entry->drafter.repo ? "no room" : "-";
        printf("%-16s %-8s %8s %9s  ", entry->alias, offer.label, size_in_words(offer.bytes).text,
               drafted ? drafter.text : without);
        if (context < MIN(LEAST_CONTEXT, entry->context))
            puts("does not fit");
        else
            printf("%d tokens\n", context);
    }
    puts("\nThese are estimates from parameter counts, for the memory that is free now.\n"
         "bough pull MODEL chooses by the real sizes of the files.");
}

int command_doctor(int count, char **arguments) {
    options_parse(&(command_line){"doctor", "Describes this machine, and estimates which of the "
                                            "catalog's models fit it. Uses no network."},
                  count, arguments);
    uint64_t free_memory = machine_free_memory();
    print_machine(free_memory);
    print_folder("downloads", hub_cache_folder);
    print_folder("prepared", hub_prepared_folder);
    print_catalog(free_memory);
    return EXIT_SUCCESS;
}
