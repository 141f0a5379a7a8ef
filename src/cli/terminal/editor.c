#include "cli/terminal/editor.h"

#include "base/memory.h"
#include "base/numbers.h"
#include "cli/terminal/interrupt.h"

#include <histedit.h>
#include <langinfo.h>
#include <locale.h>
#include <unistd.h>
#include <wchar.h>

enum { HISTORY_SIZE = 1000 };

struct editor {
    EditLine *line;
    History *past;
    bool marks_pastes; /* the terminal supports bracketed paste */
};

static char *prompt(EditLine *line) {
    (void)line;
    static char text[] = "> ";
    return text;
}

/* Runs at the escape sequence that starts a bracketed paste, and inserts everything up to the one
 * that ends it. Otherwise each pasted line would be sent as a message of its own. */
static unsigned char insert_paste(EditLine *line, wint_t key) {
    (void)key;
    static const wchar_t end[] = L"\033[201~";
    size_t matched = 0;
    wchar_t next[2] = {0};
    while (end[matched] && el_wgetc(line, next) == 1) {
        if (next[0] == end[matched]) {
            matched++;
            continue;
        }
        for (size_t i = 0; i < matched; i++) el_winsertstr(line, (wchar_t[]){end[i], 0});
        matched = next[0] == end[0];
        if (next[0] == L'\r') next[0] = L'\n';
        if (!matched) el_winsertstr(line, next);
    }
    return CC_REFRESH;
}

/* libedit drops what the locale cannot decode, and containers often set no locale. */
static void use_utf8(void) {
    static const char *const locales[] = {"", "C.UTF-8", "en_US.UTF-8"};
    for (size_t i = 0; i < COUNT_OF(locales); i++)
        if (setlocale(LC_CTYPE, locales[i]) && strcmp(nl_langinfo(CODESET), "UTF-8") == 0) return;
}

editor *editor_open(bough_error *error) {
    editor *input = NEW(editor, error);
    if (!input) return NULL;
    use_utf8();
    input->line = el_init("bough", stdin, stderr, stderr);
    input->past = history_init();
    if (!input->line || !input->past) {
        editor_close(input);
        error_set(error, BOUGH_NO_MEMORY, "cannot start the line editor");
        return NULL;
    }
    HistEvent event;
    history(input->past, &event, H_SETSIZE, HISTORY_SIZE);
    history(input->past, &event, H_SETUNIQUE, 1);
    el_set(input->line, EL_HIST, history, input->past);
    el_set(input->line, EL_PROMPT, prompt);
    el_set(input->line, EL_EDITOR, "emacs");
    el_set(input->line, EL_SIGNAL, 1); /* restore the terminal on a signal; follow its size */
    el_wset(input->line, EL_ADDFN, L"insert-paste", L"Insert pasted text", insert_paste);
    el_set(input->line, EL_BIND, "\033[200~", "insert-paste", NULL);
    el_set(input->line, EL_BIND, "\033[3~", "ed-delete-next-char", NULL);
    el_set(input->line, EL_BIND, "^W", "ed-delete-prev-word", NULL);
    el_set(input->line, EL_BIND, "^R", "em-inc-search-prev", NULL);
    const char *terminal = getenv("TERM");
    input->marks_pastes = isatty(STDERR_FILENO) && terminal && strcmp(terminal, "dumb") != 0;
    return input;
}

void editor_close(editor *input) {
    if (input->line) el_end(input->line);
    if (input->past) history_end(input->past);
    free(input);
}

bool editor_read(editor *input, slice *message) {
    int count;
    interrupt_take(0); /* discard an interrupt that came after the last reply ended */
    if (input->marks_pastes) fputs("\033[?2004h", stderr);
    const char *text = el_gets(input->line, &count);
    bool interrupted = interrupt_take(0);
    if (input->marks_pastes) fputs("\033[?2004l", stderr);
    *message = slice_of("");
    if (interrupted || !text) {
        fputc('\n', stderr);
        return interrupted;
    }
    *message = slice_of(text);
    if (slice_ends_with(*message, "\n")) message->length--;
    HistEvent event;
    if (message->length) history(input->past, &event, H_ENTER, text);
    return true;
}
