/* `bough doctor`: describes the machine, and estimates which of the catalog's models fit it. */
#include "backends/choice.h"
#include "backends/cpu/dispatch.h"
#include "base/file.h"
#include "base/machine.h"
#include "base/numbers.h"
#include "base/topology.h"
#include "base/units.h"
#include "cli/launch/recipe.h"
#include "cli/options.h"
#include "cli/terminal/terminal.h"
#include "engine/kv_cache/disk/folder.h"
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
    buffer cores = {0}, threads = {0};
    topology_describe(&cores, &threads);
    printf("cores     %s\nthreads   %s\n", buffer_view(&cores).data, buffer_view(&threads).data);
    buffer_free(&cores);
    buffer_free(&threads);
    printf("kernels   cpu:%s (the default)", kernels_usable(0)->name);
    for (int i = 1; kernels_usable(i); i++) printf(", cpu:%s", kernels_usable(i)->name);
    printf("\nmemory    %s free of %s\n", size_in_words(free_memory).text,
           size_in_words(machine_memory()).text);
}

static void print_gpu(const device_info *device) {
    static const char *const KINDS[] = {[GPU_DISCRETE] = "discrete",
                                        [GPU_INTEGRATED] = "integrated",
                                        [GPU_VIRTUAL] = "virtual",
                                        [GPU_SOFTWARE] = "software"};
    const gpu_info *gpu = &device->gpu;
    printf("%-9s ", device->id);
    terminal_write(stdout, slice_of(gpu->name));
    printf(", %s, ", KINDS[gpu->kind]);
    terminal_write(stdout, slice_of(gpu->driver));
    if (gpu->unusable[0])
        printf("\n          unusable: %s\n", gpu->unusable);
    else
        printf("\n          %s free of %s%s, subgroups of %d, %s 8-bit dot products\n",
               size_in_words(gpu->free_memory).text, size_in_words(gpu->memory).text,
               gpu->unified ? " (the host's)" : "", gpu->subgroup_size,
               gpu->integer_dot ? "with" : "no");
}

static void print_devices(const device_choice *choice) {
    device_list gpus;
    bough_error why_none;
    device_list_gpus(&gpus, &why_none);
    for (int i = 0; i < gpus.count; i++) print_gpu(&gpus.items[i]);
    fputs("auto      ", stdout);
    for (int i = 0; i < choice->count; i++) printf("%s%s", i ? ", then " : "", choice->items[i].id);
    if (choice->note.status) {
        fputs("; ", stdout);
        terminal_write(stdout, slice_of(choice->note.message));
    }
    putchar('\n');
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

static void print_prompts(void) {
    char folder[PATH_BYTES];
    uint64_t bytes;
    bough_error error;
    print_folder("prompts", hub_prompt_folder);
    if (!hub_prompt_folder(folder, &error)) return;
    fputs("          ", stdout);
    if (cache_folder_size(folder, &bytes, &error))
        printf("holds %s; bough rm --prompts clears it", size_in_words(bytes).text);
    else
        terminal_write(stdout, slice_of(error.message));
    putchar('\n');
}

static void print_entry(const catalog_entry *entry, device_memory spare) {
    uint64_t memory = catalog_memory(entry, entry->useful_context, spare.on_gpus, spare.in_all);
    catalog_offer offer = catalog_estimate(entry, entry->useful_context, memory);
    bool drafted;
    int context = catalog_context(entry, offer.bytes, memory, &drafted);
    size_text drafter = size_in_words(catalog_budget(entry, 0).weights);
    const char *without = entry->drafter.repo ? "no room" : "-";
    const char *where = !spare.on_gpus            ? ""
                        : memory <= spare.on_gpus ? ", on the GPU"
                                                  : ", partly on the CPU";
    printf("%-21s %-8s %8s %9s  ", entry->alias, offer.label, size_in_words(offer.bytes).text,
           drafted ? drafter.text : without);
    if (context < MIN(LEAST_CONTEXT, entry->context))
        puts("does not fit");
    else
        printf("%d tokens%s\n", context, where);
}

static void print_catalog(device_memory spare) {
    printf("\n%-21s %-8s %8s %9s  %s\n", "model", "quant", "size", "drafter", "context");
    for (size_t i = 0; catalog_at(i); i++) print_entry(catalog_at(i), spare);
    puts("\nThese are estimates from parameter counts, for the memory that is free now.\n"
         "bough pull MODEL chooses by the real sizes of the files.");
}

int command_doctor(int count, char **arguments) {
    options_parse(&(command_line){"doctor",
                                  "Describes this machine and its GPUs, and estimates which of the "
                                  "catalog's models fit. Uses no network."},
                  count, arguments);
    uint64_t free_memory = machine_free_memory();
    device_choice choice;
    bough_error error;
    if (!device_choose(&(device_wish){0}, &choice, &error)) return cli_fail(&error);
    print_machine(free_memory);
    print_devices(&choice);
    print_folder("downloads", hub_cache_folder);
    print_folder("prepared", hub_quant_cache_folder);
    print_prompts();
    printf("PDFs      %s\n",
           recipe_can_find("pdftotext") ? "read by pdftotext" : "not read; install poppler-utils");
    print_catalog(device_memory_of(&choice, free_memory));
    return EXIT_SUCCESS;
}
