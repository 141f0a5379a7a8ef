#include "base/sized.h"

#include "base/numbers.h"

#include <string.h>

void sized_copy(void *to, size_t to_size, const void *from, size_t from_size) {
    size_t shared = MIN(to_size, from_size);
    memcpy(to, from, shared);
    memset((char *)to + shared, 0, to_size - shared);
}

bool sized_read(void *own, size_t own_size, const void *given, size_t given_size,
                bough_error *error) {
    if (!given) return FAIL(error, BOUGH_INVALID, "the options are missing");
    if (given_size > own_size)
        return FAIL(error, BOUGH_UNSUPPORTED,
                    "the program was built for a later libbough than this one, " BOUGH_VERSION);
    sized_copy(own, own_size, given, given_size);
    return true;
}

bool sized_check_zero(const void *bytes, size_t size, const char *name, bough_error *error) {
    for (size_t i = 0; i < size; i++)
        if (((const char *)bytes)[i])
            return FAIL(error, BOUGH_UNSUPPORTED,
                        "%s.reserved is not zero: the struct was not initialised, or asks for a "
                        "later libbough than this one, " BOUGH_VERSION,
                        name);
    return true;
}
