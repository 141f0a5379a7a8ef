#include "engine/load/placement.h"

#include "backends/self_check.h"
#include "base/units.h"

#include <math.h>
#include <xxhash.h>

typedef struct {
    placement *out;
    const placement_job *job;
    plan_cut cut;
    int sections;
    budget host; /* includes what GPUs with unified memory hold */
    budget all;
} placer;

/* ---- What the shares need ---- */

static void add_budget(budget *sum, budget more) {
    sum->weights += more.weights;
    sum->scratch += more.scratch;
    sum->state += more.state;
    sum->kv += more.kv;
}

/* Charges the host for a back end's transfer buffers, and returns the rest of its needs. */
static budget charge_transfers(placer *self, memory_needs needs) {
    self->host.scratch += needs.host;
    return budget_from(needs);
}

static gpu_load *load_of(placer *self, const device_info *device) {
    placement *out = self->out;
    for (gpu_load *each = out->gpus; each < out->gpus + out->gpu_count; each++)
        if (each->device->index == device->index) return each;
    out->gpus[out->gpu_count] =
        (gpu_load){device, {.scratch = GPU_MARGIN_BYTES, .context = self->job->context}};
    return &out->gpus[out->gpu_count++];
}

static void charge_share(placer *self, const split_share *share) {
    bool has_head = share->sections.end == self->sections, on_gpu = device_is_gpu(share->device);
    cut_take(&self->cut, share->sections);
    const placement_job *job = self->job;
    budget needs = charge_transfers(self, device_needs(share->device, &self->cut.steps));
    if (!on_gpu) needs.scratch = 0; /* charge_all has counted it, for the whole plan */
    if (has_head && job->draft_needs)
        add_budget(&needs,
                   charge_transfers(self, job->draft_needs(share->device, job->draft_steps)));
    if (on_gpu) add_budget(&load_of(self, share->device)->needs, needs);
    if (has_head) needs.scratch += job->encoder_bytes;
    add_budget(on_gpu && !share->device->gpu.unified ? &self->all : &self->host, needs);
}

static void charge_all(placer *self) {
    placement *out = self->out;
    self->all = self->host = (budget){.context = self->job->context};
    self->host.scratch = budget_scratch(self->job->steps);
    out->gpu_count = 0;
    for (int i = 0; i < out->share_count; i++) charge_share(self, &out->shares[i]);
    add_budget(&self->all, self->host);
}

static budget with_encoders(const placer *self, const gpu_load *load) {
    budget needs = load->needs;
    if (load->device == self->out->shares[0].device) needs.scratch += self->job->encoder_bytes;
    return needs;
}

static bool shares_fit(placer *self, int context) {
    const placement *out = self->out;
    int requests = self->job->asked.parallel;
    charge_all(self);
    for (const gpu_load *each = out->gpus; each < out->gpus + out->gpu_count; each++) {
        budget needs = with_encoders(self, each);
        if (!budget_fits(&needs, context, requests, each->device->gpu.free_memory)) return false;
    }
    return budget_fits(&self->host, context, requests, self->job->free_memory);
}

/* Like shares_fit, but it also checks the cap on all memory, and its error has a breakdown. */
static bool check_shares(placer *self, bough_error *error) {
    const placement *out = self->out;
    const bough_engine_options *asked = &self->job->asked;
    charge_all(self);
    if (!budget_check_range(asked->context, self->job->context, error)) return false;
    if (out->gpu_count && !budget_check(&self->all, asked, UINT64_MAX, error)) return false;
    for (const gpu_load *each = out->gpus; each < out->gpus + out->gpu_count; each++) {
        budget needs = with_encoders(self, each);
        bough_engine_options uncapped = {asked->context, asked->parallel};
        if (!budget_check(&needs, &uncapped, each->device->gpu.free_memory, error))
            return FAIL_IN(error,
                           "%s (%s) cannot hold its layers; the device 'auto' gives it only "
                           "those that fit",
                           each->device->id, each->device->gpu.name);
    }
    return budget_check(&self->host, asked, self->job->free_memory, error) ||
           (out->gpu_count && FAIL_IN(error, "in the host's memory, beside what GPUs hold"));
}

/* ---- Assigning sections to devices, from the head down ---- */

static int sections_left(const placer *self) {
    const placement *out = self->out;
    return out->share_count ? out->shares[out->share_count - 1].sections.first : self->sections;
}

/* Gives a device the sections that are left, down to `first`. */
static void deal(placer *self, const device_info *device, int first) {
    placement *out = self->out;
    int end = sections_left(self);
    /* A tied embedding table stays with the head, so it never forms a share of its own. */
    if (first == 1 && cut_is_tied(self->job->steps)) first = 0;
    if (first < end) out->shares[out->share_count++] = (split_share){device, {first, end}};
}

/* The lowest section that the GPUs must reach. */
static int gpus_floor(const placer *self) {
    int asked = self->out->choice.gpu_layers;
    return asked == LAYERS_THAT_FIT || asked >= self->sections - 1 ? 0 : self->sections - asked;
}

static void deal_what_fits(placer *self, const device_info *device, int context) {
    int count = self->out->share_count, low = gpus_floor(self), high = sections_left(self);
    while (low < high) {
        int first = (low + high) / 2;
        deal(self, device, first);
        if (shares_fit(self, context))
            high = first;
        else
            low = first + 1;
        self->out->share_count = count;
    }
    deal(self, device, high);
}

/* Fills the first `used` devices in turn. The last of them gets all that remains, whether or not it
 * fits. */
static bool deal_in_turn(placer *self, int used, int context) {
    const device_choice *choice = &self->out->choice;
    self->out->share_count = 0;
    for (int i = 0; i < used - 1; i++) deal_what_fits(self, &choice->items[i], context);
    deal(self, &choice->items[used - 1], gpus_floor(self));
    deal(self, &choice->items[choice->count - 1], 0);
    return shares_fit(self, context);
}

/* The embedding table goes with the first layer, unless the CPU is named last and so takes it. */
static void deal_in_proportion(placer *self) {
    const device_choice *choice = &self->out->choice;
    const device_info *last = &choice->items[choice->count - 1];
    int floor = gpus_floor(self), layers = self->sections - MAX(floor, 1);
    bool table_apart = !device_is_gpu(last) && choice->gpu_layers == LAYERS_THAT_FIT;
    double total = 0, sum = 0;
    for (int i = 0; i < choice->count; i++) total += choice->proportions[i];
    self->out->share_count = 0;
    for (int i = 0; i < choice->count; i++) {
        sum += choice->proportions[i];
        int first = self->sections - (int)lround(layers * (sum / total));
        bool takes_table = first == 1 && (!table_apart || &choice->items[i] == last);
        deal(self, &choice->items[i], takes_table ? 0 : first);
    }
    deal(self, last, 0);
}

/* Returns the largest context from `low` to `high` that fits on `used` devices, or else `low`. */
static int largest_context(placer *self, int used, int low, int high) {
    while (low < high) {
        int middle = high - (high - low) / 2;
        if (deal_in_turn(self, used, middle))
            low = middle;
        else
            high = middle - 1;
    }
    return low;
}

/* Uses the fewest devices that fit the wanted context. If they are all GPUs, the layers are then
 * divided so as to allow the largest context. */
static void deal_by_memory(placer *self) {
    placement *out = self->out;
    int most = out->choice.count - (out->choice.gpu_layers != LAYERS_THAT_FIT), used = 1;
    int wanted = out->context, own = self->job->context;
    bool fits;
    while (!(fits = deal_in_turn(self, used, wanted)) && used < most) used++;
    if (used == 1 || self->job->asked.context) return;
    if (!fits)
        wanted = out->context = largest_context(self, used, MIN(LEAST_CONTEXT, own), wanted);
    else if (device_is_gpu(&out->choice.items[used - 1]))
        wanted = largest_context(self, used, wanted, own);
    deal_in_turn(self, used, wanted);
}

bool placement_make(placement *self, const placement_job *job, bough_error *error) {
    placer work = {self, job, .sections = cut_sections(job->steps)};
    self->context = job->asked.context ? job->asked.context : MIN(PLACED_CONTEXT, job->context);
    bool ok = cut_open(&work.cut, job->steps, error);
    if (ok) (self->choice.proportioned ? deal_in_proportion : deal_by_memory)(&work);
    ok = ok && check_shares(&work, error);
    cut_close(&work.cut);
    return ok;
}

/* ---- Opening ---- */

static bool passes_check(placement *self, const device_info *gpu, const placement_job *job,
                         const device_settings *settings, bough_error *why) {
    bool exact;
    if (!self_check(gpu, job->steps, settings, &exact, why)) return false;
    if (!exact)
        error_set(&self->choice.note, BOUGH_UNSUPPORTED,
                  "%s (%s) rounds differently in passes of different sizes, so drafts, other "
                  "requests and the cache may change a reply",
                  gpu->id, gpu->gpu.name);
    return true;
}

/* The first GPU in use that fails its check, or NULL. `passed` has a bit for each device index. */
static const device_info *find_faulty(placement *self, const placement_job *job,
                                      const device_settings *settings, unsigned *passed,
                                      bough_error *why) {
    for (const gpu_load *each = self->gpus; each < self->gpus + self->gpu_count; each++) {
        unsigned bit = 1U << each->device->index;
        if (!(*passed & bit) && !passes_check(self, each->device, job, settings, why))
            return each->device;
        *passed |= bit;
    }
    return NULL;
}

/* Returns the best GPU if no GPU was given a layer, and otherwise NULL. */
static const device_info *find_idle(const placement *self, bough_error *why) {
    if (self->gpu_count || !device_is_gpu(&self->choice.items[0])) return NULL;
    error_set(why, BOUGH_NO_MEMORY, "its %s of free memory cannot hold the head and one layer",
              size_in_words(self->choice.items[0].gpu.free_memory).text);
    return &self->choice.items[0];
}

backend *placement_open(placement *self, const placement_job *job, const device_settings *settings,
                        bough_error *error) {
    device_choice *choice = &self->choice;
    for (unsigned passed = 0; placement_make(self, job, error);) {
        bough_error why;
        const device_info *unwanted = NULL;
        if (choice->automatic) unwanted = find_idle(self, &why);
        if (choice->automatic && !unwanted)
            unwanted = find_faulty(self, job, settings, &passed, &why);
        if (!unwanted) {
            backend *opened =
                split_open(job->steps, self->shares, self->share_count, settings, error);
            if (opened || !choice->automatic || !self->gpu_count) return opened;
            why = *error;
            unwanted = self->gpus[self->gpu_count - 1].device;
        }
        device_give_up(choice, (int)(unwanted - choice->items), &why);
    }
    return NULL;
}

/* ---- Questions ---- */

uint64_t placement_fingerprint(const placement *self) {
    uint64_t hash = 0;
    for (const gpu_load *each = self->gpus; each < self->gpus + self->gpu_count; each++)
        hash = XXH3_64bits_withSeed(&each->device->gpu.identity, sizeof hash, hash);
    return hash;
}

bool placement_pages_on_host(const placement *self) {
    for (const split_share *each = self->shares; each < self->shares + self->share_count; each++)
        if (device_is_gpu(each->device) ? each->device->gpu.unified : split_layers(each->sections))
            return true;
    return !self->gpu_count;
}
