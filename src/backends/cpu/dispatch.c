#include "backends/cpu/dispatch.h"

#include "base/machine.h"
#include "base/numbers.h"

#include <stdio.h>
#include <string.h>

static const struct {
    const kernel_set *kernels;
    bool (*supported)(void);
} SETS[] = {
#if defined(__x86_64__)
    {&KERNELS_AVX512, machine_has_avx512},
    {&KERNELS_AVXVNNI, machine_has_avxvnni},
    {&KERNELS_AVX2, machine_has_avx2},
#elif defined(__aarch64__)
    {&KERNELS_I8MM, machine_has_i8mm},
    {&KERNELS_NEON, machine_has_dotprod},
#endif
    {&KERNELS_SCALAR, NULL},
};

const kernel_set *kernels_usable(int index) {
    for (size_t i = 0; i < COUNT_OF(SETS); i++)
        if ((!SETS[i].supported || SETS[i].supported()) && index-- == 0) return SETS[i].kernels;
    return NULL;
}

const kernel_set *kernels_choose(const char *name, bough_error *error) {
    char names[128] = "";
    const kernel_set *kernels;
    for (int i = 0; (kernels = kernels_usable(i)); i++) {
        if (!name || strcmp(name, kernels->name) == 0) return kernels;
        size_t used = strlen(names);
        snprintf(names + used, sizeof names - used, "%scpu:%s", i ? ", " : "", kernels->name);
    }
    FAIL(error, BOUGH_UNSUPPORTED, "this machine cannot run cpu:%s; it has %s", name, names);
    return NULL;
}
