#include "engine/speculative/calibration.h"

#include "engine/scope.h"

enum { VERSION = 1 };

typedef union {
    struct {
        double costs[COST_NUMBERS];
        double tables[ACCEPTANCE_TABLES][ACCEPTANCE_NUMBERS];
        double policies[CROWD_SIZES][POLICY_NUMBERS];
    };
    double all[CALIBRATION_NUMBERS];
} calibration;

tuning_record calibration_record(const bough_model *model, const char *folder) {
    const bough_model_info *info = &model->info;
    const slice parts[] = {BYTES_OF(model->fingerprint),    BYTES_OF(model->draft_fingerprint),
                           slice_of(model->device->device), BYTES_OF(info->threads),
                           slice_of(info->key_type),        slice_of(info->value_type)};
    return (tuning_record){folder, "drafting", VERSION, sha256_parts(parts, COUNT_OF(parts))};
}

static scope_statistics *unnamed_scope(speculator *drafting) {
    return speculator_statistics(drafting, scope_of(&(bough_request_options){0}).words[0]);
}

void calibration_load(speculator *drafting, const tuning_record *record) {
    calibration kept;
    if (!tuning_load(record, kept.all, COUNT_OF(kept.all))) return;
    scope_statistics *learnt = unnamed_scope(drafting);
    costs_restore(&drafting->costs, kept.costs);
    for (int i = 0; i < ACCEPTANCE_TABLES; i++)
        acceptance_restore(&learnt->tables[i], kept.tables[i]);
    for (int i = 0; i < CROWD_SIZES; i++)
        drafter_policy_restore(&learnt->policies[i], kept.policies[i]);
}

void calibration_save(speculator *drafting, const tuning_record *record) {
    if (!drafting->passes) return;
    calibration kept;
    const scope_statistics *learnt = unnamed_scope(drafting);
    costs_save(&drafting->costs, kept.costs);
    for (int i = 0; i < ACCEPTANCE_TABLES; i++) acceptance_save(&learnt->tables[i], kept.tables[i]);
    for (int i = 0; i < CROWD_SIZES; i++)
        drafter_policy_save(&learnt->policies[i], kept.policies[i]);
    bough_error ignored;
    tuning_save(record, kept.all, COUNT_OF(kept.all), &ignored);
}
