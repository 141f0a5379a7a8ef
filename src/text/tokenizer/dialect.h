/* Tokenizer files hold regular expressions in Oniguruma's dialect; Bough runs them on PCRE2. */
#pragma once

#include "base/buffer.h"

/* Appends the PCRE2 expression of the same meaning, for use with PCRE2_UTF, PCRE2_UCP and
 * PCRE2_MULTILINE. Syntax that PCRE2 would read differently, and that is not rewritten here, is
 * refused by name. */
bool dialect_translate(slice source, buffer *out, bough_error *error);
