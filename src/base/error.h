/* Reporting failures. Bad input returns false with a message; only a broken invariant aborts. */
#pragma once

#include "bough.h"

#define PRINTF_LIKE(format_at) __attribute__((format(printf, format_at, (format_at) + 1)))

void error_set(bough_error *error, bough_status status, const char *format, ...) PRINTF_LIKE(3);
/* Puts "CONTEXT: " before the message that is already there. */
void error_prefix(bough_error *error, const char *format, ...) PRINTF_LIKE(2);
/* Sets "WHAT: strerror(errno)", with a status that fits errno. */
void error_system(bough_error *error, const char *format, ...) PRINTF_LIKE(2);

/* The same calls as expressions whose value is false, for `return FAIL(...)`. */
#define FAIL(...) (error_set(__VA_ARGS__), fail_result())
#define FAIL_IN(...) (error_prefix(__VA_ARGS__), fail_result())
#define FAIL_SYSTEM(...) (error_system(__VA_ARGS__), fail_result())
#define FAIL_MEMORY(error) FAIL(error, BOUGH_NO_MEMORY, "out of memory")
static inline bool fail_result(void) { return false; }

/* For the public calls, whose options may not be NULL. */
#define CHECK_OPTIONS(options, error)                                                              \
    ((options) || FAIL(error, BOUGH_INVALID, "the options are missing"))

_Noreturn void invariant_broken(const char *condition, const char *file, int line);
#define INVARIANT(condition)                                                                       \
    ((condition) ? (void)0 : invariant_broken(#condition, __FILE__, __LINE__))
