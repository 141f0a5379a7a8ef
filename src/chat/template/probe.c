/* Finds out what a template accepts, and which reply syntax it uses, by rendering sample
 * conversations. No model is recognised by its name. */
#include "base/numbers.h"
#include "chat/template/template.h"

#define SAYS(role, text) "{\"role\": \"" role "\", \"content\": \"" text "\"}"
#define THINKS_AND_SAYS(text, more)                                                                \
    "{\"role\": \"assistant\", \"reasoning_content\": \"Hm.\", \"content\": \"" text "\"" more "}"
#define CALLS(calls) ", \"tool_calls\": [" calls "]"
#define FIND(id, city)                                                                             \
    "{\"id\": \"" id "\", \"function\": {\"name\": \"find\", \"arguments\": {\"city\": \"" city    \
    "\"}}}"
#define RESULT(id, text)                                                                           \
    "{\"role\": \"tool\", \"tool_call_id\": \"" id "\", \"content\": \"" text "\"}"
#define SYSTEM SAYS("system", "Early.")
#define QUESTION SAYS("user", "Where?")
#define NEXT_QUESTION SAYS("user", "When?")
#define FIRST_CALL FIND("call12345", "Timbuktu")
#define FIRST_RESULT RESULT("call12345", "Mali")
#define CALLING "{\"role\": \"assistant\"" CALLS(FIRST_CALL) "}"
#define TWO_CALLS                                                                                  \
    THINKS_AND_SAYS("Looking.", CALLS(FIRST_CALL "," FIND("call67890", "Oslo")))                   \
    "," FIRST_RESULT "," RESULT("call67890", "Norway")

/* clang-format off */
static const char SAMPLES[] =
    "{\"tools\": [{\"type\": \"function\", \"function\": {\"name\": \"find\", "
    "\"description\": \"Finds.\", \"parameters\": {\"type\": \"object\", \"properties\": "
    "{\"city\": {\"type\": \"string\", \"description\": \"A city.\"}}, "
    "\"required\": [\"city\"]}}}], "
    "\"question\": [" QUESTION "], "
    "\"call\": [" QUESTION "," CALLING "," FIRST_RESULT "], "
    "\"long id\": [" QUESTION "," THINKS_AND_SAYS("", CALLS(FIND("call_0123456789", "Oslo"))) ","
        RESULT("call_0123456789", "Norway") "], "
    "\"relayed\": [" QUESTION "," CALLING "," SAYS("user", "Mali") "], "
    "\"calls\": [" QUESTION "," TWO_CALLS "], "
    "\"answered calls\": [" QUESTION "," TWO_CALLS "," SAYS("assistant", "Here.") ","
        NEXT_QUESTION "], "
    "\"answer\": [" QUESTION "," THINKS_AND_SAYS("Here.", "") "," NEXT_QUESTION "], "
    "\"instruction\": [" SYSTEM "], "
    "\"instructed\": [" SYSTEM "," QUESTION "], "
    "\"instructed call\": [" SYSTEM "," QUESTION "," CALLING "," FIRST_RESULT "], "
    "\"late\": [" SYSTEM "," QUESTION "," SAYS("assistant", "Here.") "," SAYS("system", "Late.") ","
        NEXT_QUESTION "]}";
/* clang-format on */

typedef struct {
    json *samples;
    const json *variables;
    bool without_tools;
    jinja_output out, earlier;
    bool starved; /* a sample ran out of memory, so its failure says nothing of the template */
} prober;

static bool prober_open(prober *probe, bough_error *error) {
    return json_parse(slice_of(SAMPLES), sizeof SAMPLES, &probe->samples, error);
}

static bool prober_close(prober *probe, bough_error *error) {
    jinja_output_free(&probe->out);
    jinja_output_free(&probe->earlier);
    json_free(probe->samples);
    return !probe->starved || FAIL_MEMORY(error);
}

/* The prompt, which lasts until the call after the next; empty if the template refuses. The
 * changes come on top of what has been found so far. */
static const char *try_sample(prober *probe, const variant *trial, const char *name,
                              adaptation changes) {
    changes.tools = trial->tools;
    changes.system_as_user = trial->system_as_user;
    conversation turns = {json_get(probe->samples, name),
                          probe->without_tools ? NULL : json_get(probe->samples, "tools"),
                          probe->variables, changes};
    jinja_output_free(&probe->earlier);
    probe->earlier = probe->out;
    probe->out = (jinja_output){0};
    bough_error why;
    bool ok = variant_render(trial, &turns, &probe->out, &why);
    probe->starved |= !ok && why.status == BOUGH_NO_MEMORY;
    return ok ? buffer_view(&probe->out.text).data : "";
}

/* What follows the first `words` in the text; empty if they are not there. */
static const char *after(const char *text, const char *words) {
    const char *found = strstr(text, words);
    return found ? found + strlen(words) : "";
}

static bool shows(prober *probe, const variant *trial, const char *sample, const char *words) {
    return strstr(try_sample(probe, trial, sample, (adaptation){0}), words);
}

/* ---- The variables ---- */

static bool needs_listed_content(prober *probe, variant trial) {
    trial.tools.described = trial.system_as_user = true;
    if (shows(probe, &trial, "question", "Where?")) return false;
    trial.style.listed_content = true;
    return shows(probe, &trial, "question", "Where?");
}

/* Early templates of SmolLM3 know the tools only as xml_tools. */
static bool lists_tools(prober *probe, variant *out) {
    if (shows(probe, out, "question", "Finds.")) return true;
    out->style.tools_name = "xml_tools";
    if (shows(probe, out, "question", "Finds.")) return true;
    out->style.tools_name = NULL;
    return false;
}

/* Some templates fail on a past tool call, or leave it out, unless it comes in another style.
 * This takes the first style in which a sample call reaches the prompt, if there is one. */
static bool find_call_style(prober *probe, variant *out) {
    for (int choice = 0; choice < 4; choice++) {
        out->style.text_arguments = choice & 1;
        out->style.null_content = choice & 2;
        if (shows(probe, out, "call", "Timbuktu")) return true;
    }
    out->style.text_arguments = out->style.null_content = false;
    return false;
}

/* ---- Tools ---- */

static const reply_syntax *rendered_syntax(prober *probe, const variant *trial) {
    return syntax_of_call(after(try_sample(probe, trial, "call", (adaptation){0}), "Where?"));
}

/* NULL if the template has none that Bough knows. */
static const reply_syntax *find_syntax(prober *probe, variant *out) {
    if (!find_call_style(probe, out))
        return out->tools.described
                   ? NULL
                   : syntax_requested(try_sample(probe, out, "question", (adaptation){0}));
    const reply_syntax *syntax = rendered_syntax(probe, out);
    /* Bough's description of tools asks for arguments as JSON. */
    return syntax && out->tools.described && syntax->calls.parameters ? NULL : syntax;
}

/* Whether a message's text, its two calls and their results are all there, in that order. */
static bool shows_whole_turn(prober *probe, const variant *trial) {
    static const char *const words[] = {"Looking.", "Timbuktu", "Oslo", "Mali"};
    const char *rest = try_sample(probe, trial, "answered calls", (adaptation){0});
    for (size_t i = 0; i < COUNT_OF(words); i++) rest = after(rest, words[i]);
    return strstr(rest, "Norway");
}

static bool marks_results(prober *probe, const variant *trial) {
    const char *result = after(try_sample(probe, trial, "call", (adaptation){0}), "Where?");
    return strcmp(result, after(try_sample(probe, trial, "relayed", (adaptation){0}), "Where?")) !=
           0;
}

static void find_history_habits(prober *probe, variant *out) {
    tool_habits *tools = &out->tools;
    if (tools->syntax->layout->split_message || shows_whole_turn(probe, out)) return;
    tools->calls = CALLS_AS_TEXT;
    bool shows_results = shows_whole_turn(probe, out);
    if (shows_results && (!tools->syntax->before_result || marks_results(probe, out))) return;
    tools->calls = CALLS_AFTER_MOVED_TEXT;
    if (!shows_results && shows_whole_turn(probe, out)) return;
    tools->calls = CALLS_AS_TEXT;
    tools->results = tools->syntax->before_result ? RESULTS_TAGGED : RESULTS_EXPLAINED;
}

static void find_tool_habits(prober *probe, variant *out) {
    out->tools.described = !lists_tools(probe, out);
    const reply_syntax *syntax = find_syntax(probe, out);
    out->has_syntax = syntax != NULL;
    if (syntax) {
        out->tools.syntax = syntax;
        find_history_habits(probe, out);
        out->tools.short_ids = !shows(probe, out, "long id", "Oslo");
    } else {
        out->tools = (tool_habits){.syntax = DEFAULT_SYNTAX,
                                   .described = true,
                                   .calls = CALLS_AS_TEXT,
                                   .results = RESULTS_EXPLAINED};
    }
}

/* ---- System messages ---- */

/* Mistral Nemo's template shows the system text only if the last message is the user's. */
static bool keeps_system(prober *probe, const variant *trial) {
    const char *prompt = try_sample(probe, trial, "instructed call", (adaptation){0});
    return (!*prompt || strstr(prompt, "Early.")) && shows(probe, trial, "instructed", "Early.");
}

/* Whether a later system message appears in its place, without the tools being listed again. */
static bool shows_late_system(prober *probe, const variant *trial, late_system_style style) {
    const char *prompt = try_sample(probe, trial, "late", (adaptation){.late_system = style});
    const char *rest = after(prompt, "Here.");
    bool labelled = style != LATE_SYSTEM_RELABELLED || strstr(after(prompt, "system"), "Early.");
    return labelled && strstr(after(rest, "Late."), "When?") &&
           !strstr(after(prompt, "Finds."), "Finds.");
}

/* ---- Reasoning ---- */

/* Whether the template has no place even for the newest reasoning, but leaves it in a message's
 * text. A template that cuts reasoning out of the text means it to be dropped. */
static bool drops_reasoning(prober *probe, const variant *trial) {
    adaptation changes = {.thinking = SWITCH_ON, .keep_reasoning = SWITCH_ON};
    if (strstr(try_sample(probe, trial, "calls", changes), "Hm.")) return false;
    changes.writes_reasoning = true;
    return strstr(try_sample(probe, trial, "answer", changes), "Hm.");
}

static bool obeys_switch(prober *probe, const variant *trial) {
    probe->without_tools = true;
    const char *on = try_sample(probe, trial, "question", (adaptation){.thinking = SWITCH_ON});
    const char *off = try_sample(probe, trial, "question", (adaptation){.thinking = SWITCH_OFF});
    probe->without_tools = false;
    return strcmp(on, off) != 0;
}

/* Granite 3.3's template calls its switch `thinking`. */
static void find_switch(prober *probe, variant *out) {
    if (obeys_switch(probe, out)) return;
    out->style.switch_name = "thinking";
    if (!obeys_switch(probe, out)) out->style.switch_name = NULL;
}

static void find_reasoning(prober *probe, variant *out, const char *source) {
    const reply_syntax *syntax = out->tools.syntax;
    const char *close = marker_text(&syntax->markers, *THINK_CLOSE);
    const char *open = marker_text(&syntax->markers, *THINK_OPEN);
    bool is_mentioned = !open || strstr(source, open) || strstr(source, close);
    out->thinks = is_mentioned || tokenizer_marker(out->vocabulary, close) >= 0;
    if (is_mentioned) find_switch(probe, out);
    out->drops_reasoning = open && is_mentioned && drops_reasoning(probe, out);
}

/* Maps each reasoning effort to the nearest one that the template accepts. A tie goes to the
 * greater. */
static void find_efforts(prober *probe, variant *out) {
    static const char *const names[TEMPLATE_EFFORTS] = {"low", "medium", "high", "xhigh"};
    bool accepted[TEMPLATE_EFFORTS];
    for (int i = 0; i < TEMPLATE_EFFORTS; i++)
        accepted[i] = *try_sample(probe, out, "question",
                                  (adaptation){.thinking = SWITCH_ON, .effort = names[i]});
    for (int i = 0; i < TEMPLATE_EFFORTS; i++)
        for (int gap = TEMPLATE_EFFORTS - 1; gap >= 0; gap--) {
            if (i >= gap && accepted[i - gap]) out->efforts[i] = names[i - gap];
            if (i + gap < TEMPLATE_EFFORTS && accepted[i + gap]) out->efforts[i] = names[i + gap];
        }
}

/* ---- The whole template ---- */

static bool spaces_reply(prober *probe, const variant *trial) {
    const char *prompt = after(try_sample(probe, trial, "question", (adaptation){0}), "Where?");
    const char *later = after(try_sample(probe, trial, "answer", (adaptation){0}), "Where?");
    return slice_starts_with(slice_of(later), prompt) &&
           slice_starts_with(slice_of(later + strlen(prompt)), " Here.");
}

bool variant_probe(variant *out, const char *source, bough_error *error) {
    prober probe = {0};
    if (!prober_open(&probe, error)) return false;
    out->tools.syntax = DEFAULT_SYNTAX;
    out->style.listed_content = needs_listed_content(&probe, *out);
    find_tool_habits(&probe, out);
    out->system_as_user = !keeps_system(&probe, out);
    out->needs_user = !shows(&probe, out, "instruction", "Early.");
    while (out->late_system < LATE_SYSTEM_AS_USER &&
           !shows_late_system(&probe, out, out->late_system))
        out->late_system++;
    find_reasoning(&probe, out, source);
    find_efforts(&probe, out);
    out->spaces_reply = spaces_reply(&probe, out);
    return prober_close(&probe, error);
}

bool variant_syntax(const variant *chosen, const json *variables, const reply_syntax **out,
                    bough_error *error) {
    *out = chosen->tools.syntax;
    if (chosen->tools.calls == CALLS_AS_TEXT || !variables) return true;
    prober probe = {.variables = variables};
    if (!prober_open(&probe, error)) return false;
    const reply_syntax *found = rendered_syntax(&probe, chosen);
    if (found) *out = found;
    return prober_close(&probe, error);
}
