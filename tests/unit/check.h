/* cmocka, with the headers that it needs first, and checks of bough_error results. */
#pragma once

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "bough.h"

/* Unlike cmocka's assertions, these tell the static analyser that a failure does not return. */
_Noreturn void check_failed(const char *what, const char *detail, const char *path, int line);
#define REQUIRE(condition)                                                                         \
    ((condition) ? (void)0 : check_failed(#condition, "", __FILE__, __LINE__))
/* A call that must succeed; a failure prints the message in `error`, a bough_error. */
#define REQUIRE_OK(call, error)                                                                    \
    ((call) ? (void)0 : check_failed(#call, (error).message, __FILE__, __LINE__))

/* The error has this status, and its message holds `words`. */
void assert_error(const bough_error *error, bough_status status, const char *words);

#define TEST(name) static void name(void **state __attribute__((unused)))
