#include "backends/choice.h"

#include "base/buffer.h"
#include "base/machine.h"

#include <stdlib.h>

/* ---- The device "auto" ---- */

static bool is_real(const device_info *device) { return device->gpu.kind != GPU_SOFTWARE; }

/* A discrete GPU ranks above an integrated one, whose memory is far slower. */
static bool is_better(const gpu_info *one, const gpu_info *other) {
    bool integrated = one->kind == GPU_INTEGRATED;
    if (integrated != (other->kind == GPU_INTEGRATED)) return !integrated;
    return one->memory > other->memory;
}

static void insert_by_rank(device_choice *out, const device_info *device) {
    int at = out->count++;
    for (; at > 0 && is_better(&device->gpu, &out->items[at - 1].gpu); at--)
        out->items[at] = out->items[at - 1];
    out->items[at] = *device;
}

/* Keeps only the discrete GPUs that use the best one's driver. A card is listed once for each of
 * its drivers, and its memory must not count twice. */
static void keep_peers_of_best(device_choice *out) {
    const gpu_info *best = &out->items[0].gpu;
    int kept = MIN(out->count, 1);
    for (int i = 1; i < out->count; i++) {
        const gpu_info *other = &out->items[i].gpu;
        if (other->kind != GPU_INTEGRATED && strcmp(other->driver, best->driver) == 0)
            out->items[kept++] = out->items[i];
    }
    out->count = kept;
}

static void note_passed_over(device_choice *out, const device_info *device, const char *why) {
    error_set(&out->note, BOUGH_UNSUPPORTED, "not using %s (%s): %s", device->id, device->gpu.name,
              why);
}

/* Lists GPUs only if the machine may have one. Listing loads every installed Vulkan driver until
 * the process ends, and Mesa's take about 50 MB. */
static void list_likely_gpus(device_list *out, bough_error *why_none) {
    out->count = 0;
    if (machine_may_have_gpu() || getenv("VK_DRIVER_FILES") || getenv("VK_ICD_FILENAMES"))
        device_list_gpus(out, why_none);
    else
        error_set(why_none, BOUGH_NOT_FOUND, "/dev has no GPU's device file");
}

static void choose_gpus(const device_wish *wish, device_choice *out) {
    device_list gpus;
    bough_error why_none = {0};
    (wish->list_gpus ? wish->list_gpus : list_likely_gpus)(&gpus, &why_none);
    for (const device_info *each = gpus.items; each < gpus.items + gpus.count; each++)
        if (is_real(each) && each->gpu.unusable[0])
            note_passed_over(out, each, each->gpu.unusable);
        else if (is_real(each))
            insert_by_rank(out, each);
    keep_peers_of_best(out);
    if (out->count || out->note.status) return;
    if (gpus.count)
        error_set(&out->note, BOUGH_NOT_FOUND, "no GPU: %s (%s) is software, slower than the CPU",
                  gpus.items[0].id, gpus.items[0].gpu.name);
    else if (why_none.status == BOUGH_UNSUPPORTED) /* there may be one that this build cannot use */
        error_set(&out->note, BOUGH_UNSUPPORTED, "not using a GPU: %s", why_none.message);
    else
        error_set(&out->note, BOUGH_NOT_FOUND, "no GPU: %s", why_none.message);
}

static void remove_item(device_choice *choice, int item) {
    choice->count--;
    for (int i = item; i < choice->count; i++) {
        choice->items[i] = choice->items[i + 1];
        choice->proportions[i] = choice->proportions[i + 1];
    }
}

void device_give_up(device_choice *choice, int item, const bough_error *why) {
    INVARIANT(choice->automatic && device_is_gpu(&choice->items[item]));
    note_passed_over(choice, &choice->items[item], why->message);
    remove_item(choice, item);
    if (choice->count == 1) choice->gpu_layers = LAYERS_THAT_FIT;
}

/* ---- A list of devices ---- */

/* Accepts at most 9 digits, with no sign or space. */
static bool read_whole_number(const char *text, int *out) {
    size_t digits = strspn(text, "0123456789");
    if (!digits || digits > 9 || text[digits]) return false;
    *out = (int)strtol(text, NULL, 10);
    return true;
}

/* Unlike strtod, this accepts a decimal point in every locale. */
static bool read_proportion(const char *text, double *out) {
    double unit = 0;
    int digits = 0;
    for (*out = 0; *text; text++) {
        if (*text == '.' && unit == 0) {
            unit = 1;
            continue;
        }
        if (*text < '0' || *text > '9') return false;
        digits++;
        unit /= 10;
        *out = unit > 0 ? *out + unit * (*text - '0') : 10 * *out + (*text - '0');
    }
    return digits > 0;
}

typedef struct {
    const device_wish *wish;
    bool listed;
    device_list gpus;
    bough_error why_none;
} list_reader;

static bool find_gpu(list_reader *reader, int index, device_info *out, bough_error *error) {
    if (!reader->listed) reader->wish->list_gpus(&reader->gpus, &reader->why_none);
    reader->listed = true;
    int count = reader->gpus.count;
    if (!count)
        return FAIL(error, BOUGH_NOT_FOUND, "there is no vulkan:%d: %s", index,
                    reader->why_none.message);
    if (index >= count)
        return FAIL(error, BOUGH_NOT_FOUND, "there is no vulkan:%d: the last is %s (%s)", index,
                    reader->gpus.items[count - 1].id, reader->gpus.items[count - 1].gpu.name);
    *out = reader->gpus.items[index];
    return !out->gpu.unusable[0] || FAIL(error, BOUGH_UNSUPPORTED, "cannot use %s (%s): %s",
                                         out->id, out->gpu.name, out->gpu.unusable);
}

static bool find_device(list_reader *reader, const char *name, device_info *out,
                        bough_error *error) {
    static const char CPU[] = "cpu:", GPU[] = "vulkan:";
    int index;
    if (strcmp(name, "cpu") == 0) return device_cpu(NULL, out, error);
    if (slice_starts_with(slice_of(name), CPU)) return device_cpu(name + strlen(CPU), out, error);
    if (slice_starts_with(slice_of(name), GPU) && read_whole_number(name + strlen(GPU), &index))
        return find_gpu(reader, index, out, error);
    return FAIL(error, BOUGH_INVALID,
                "unknown device '%s': use auto, cpu, cpu: and a kernel set, vulkan: and a number, "
                "or a list such as vulkan:0,vulkan:1,cpu",
                name);
}

/* Parses NAME or NAME=PROPORTION. */
static bool read_item(list_reader *reader, slice item, device_choice *out, bough_error *error) {
    if (out->count == MAX_DEVICES - 1)
        return FAIL(error, BOUGH_INVALID, "a list has at most %d devices", MAX_DEVICES - 1);
    char name[101] = "";
    memcpy(name, item.data, MIN(item.length, sizeof name - 1));
    char *proportion = strchr(name, '=');
    if (proportion) *proportion++ = '\0';
    if (!find_device(reader, name, &out->items[out->count], error)) return false;
    if (!out->count) out->proportioned = proportion != NULL;
    if (out->proportioned != (proportion != NULL))
        return FAIL(error, BOUGH_INVALID,
                    "give every device a proportion, as in vulkan:0=3,cpu=1, or none of them");
    if (proportion && !read_proportion(proportion, &out->proportions[out->count]))
        return FAIL(error, BOUGH_INVALID, "the proportion of %s must be a number, not '%s'", name,
                    proportion);
    out->count++;
    return true;
}

/* Devices are filled in order, so a CPU that came first would leave no layers for the GPUs. */
static void put_gpus_first(device_choice *choice) {
    for (int i = 1; i < choice->count; i++)
        for (device_info *at = &choice->items[i];
             at > choice->items && device_is_gpu(at) && !device_is_gpu(at - 1); at--) {
            device_info gpu = *at;
            *at = at[-1];
            at[-1] = gpu;
        }
}

static bool read_list(const device_wish *wish, device_choice *out, bough_error *error) {
    list_reader reader = {wish};
    for (const char *next = wish->device;; next++) {
        size_t length = strcspn(next, ",");
        if (!read_item(&reader, (slice){next, length}, out, error)) return false;
        next += length;
        if (!*next) break;
    }
    double total = 0;
    for (int i = 0; i < out->count; i++) total += out->proportions[i];
    if (!out->proportioned) put_gpus_first(out);
    return !out->proportioned || total > 0 ||
           FAIL(error, BOUGH_INVALID, "the devices' proportions are all 0");
}

/* ---- The number of layers on GPUs ---- */

/* Accepts the words that llama.cpp uses for this option. */
static bool read_gpu_layers(const char *text, int *out, bough_error *error) {
    *out = LAYERS_THAT_FIT;
    if (!text || strcmp(text, "auto") == 0 || strcmp(text, "-1") == 0) return true;
    *out = MAX_LAYERS;
    return strcmp(text, "all") == 0 || read_whole_number(text, out) ||
           FAIL(error, BOUGH_INVALID,
                "the layers on GPUs must be auto, all or a whole number, not '%.100s'", text);
}

/* Reduces the list to its GPUs followed by one CPU, or to the CPU alone if no layer is to go on a
 * GPU. */
static bool apply_gpu_layers(device_choice *choice, bough_error *error) {
    device_info cpu;
    if (!device_cpu(NULL, &cpu, error)) return false;
    for (int i = choice->count - 1; i >= 0; i--) {
        bool is_gpu = device_is_gpu(&choice->items[i]);
        if (!is_gpu && choice->proportioned)
            return FAIL(error, BOUGH_INVALID,
                        "give the CPU a proportion, or a number of layers to the GPUs, not both");
        if (!is_gpu) cpu = choice->items[i];
        if (!is_gpu || !choice->gpu_layers) remove_item(choice, i);
    }
    if (!choice->count) {
        choice->gpu_layers = LAYERS_THAT_FIT;
        choice->proportioned = false;
    }
    choice->proportions[choice->count] = 0;
    choice->items[choice->count++] = cpu;
    return true;
}

bool device_choose(const device_wish *wish, device_choice *out, bough_error *error) {
    device_wish own = *wish;
    if (!own.list_gpus) own.list_gpus = device_list_gpus;
    *out = (device_choice){.automatic = !own.device || strcmp(own.device, "auto") == 0};
    if (!read_gpu_layers(own.gpu_layers, &out->gpu_layers, error)) return false;
    if (out->automatic && out->gpu_layers) choose_gpus(wish, out);
    bool ok = out->automatic ? device_cpu(NULL, &out->items[out->count++], error)
                             : read_list(&own, out, error);
    return ok && (out->gpu_layers == LAYERS_THAT_FIT || apply_gpu_layers(out, error));
}

device_memory device_memory_of(const device_choice *choice, uint64_t free_on_host) {
    uint64_t own = 0, shared = 0;
    unsigned counted = 0;
    bool has_cpu = false;
    for (const device_info *each = choice->items; each < choice->items + choice->count; each++) {
        has_cpu |= !device_is_gpu(each);
        if (!device_is_gpu(each) || counted >> each->index & 1) continue;
        counted |= 1U << each->index;
        uint64_t bytes = each->gpu.free_memory - MIN(each->gpu.free_memory, GPU_MARGIN_BYTES);
        *(each->gpu.unified ? &shared : &own) += bytes;
    }
    shared = MIN(shared, free_on_host);
    return (device_memory){own + shared, own + (has_cpu ? free_on_host : shared)};
}
