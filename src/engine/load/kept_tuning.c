#include "engine/load/kept_tuning.h"

#include "base/machine.h"
#include "base/numbers.h"
#include "base/tuning.h"
#include "engine/load/model.h"

/* A record has the count of the tuner's numbers, and then room for the most that it may have. */
enum { NUMBERS = 1 + MAX_TUNER_NUMBERS };

/* The model's size stands for its shapes, so that fine-tunes share a record. */
static tuning_record record_of(const bough_model *model, const char *folder) {
    const backend *device = model->device;
    buffer processor = {0};
    machine_add_name(&processor);
    const slice parts[] = {buffer_view(&processor), slice_of(device->device),
                           BYTES_OF(device->threads), BYTES_OF(device->weight_bytes)};
    digest key = sha256_parts(parts, COUNT_OF(parts));
    buffer_free(&processor);
    return (tuning_record){folder, "matmul", TUNER_VERSION, key};
}

void kept_tuning_restore(const bough_model *model, const char *folder) {
    if (!model->device->tuner) return;
    const tuning_record record = record_of(model, folder);
    double numbers[NUMBERS];
    if (tuning_load(&record, numbers, NUMBERS) && numbers[0] >= 0 && numbers[0] < NUMBERS)
        tuner_restore(model->device->tuner, numbers + 1, (size_t)numbers[0]);
}

void kept_tuning_save(const bough_model *model, const char *folder) {
    if (!model->device->tuner) return;
    double numbers[NUMBERS] = {0};
    numbers[0] = (double)tuner_save(model->device->tuner, numbers + 1);
    if (numbers[0] == 0) return;
    const tuning_record record = record_of(model, folder);
    bough_error ignored;
    tuning_save(&record, numbers, NUMBERS, &ignored);
}
