#include "cli/terminal/terminal.h"

#include "base/utf8.h"

void terminal_write(FILE *out, slice text) {
    for (size_t at = 0, size; at < text.length; at += size) {
        int32_t code;
        size = utf8_next(text.data + at, text.length - at, &code);
        if (code == '\r') continue;
        if (code < 0 || (code >= 0x7F && code < 0xA0))
            fputs("\xEF\xBF\xBD", out); /* U+FFFD */
        else if (code < ' ' && code != '\n' && code != '\t')
            fprintf(out, "\xE2\x90%c", 0x80 + code); /* its symbol in Unicode's Control Pictures */
        else
            fwrite(text.data + at, 1, size, out);
    }
}
