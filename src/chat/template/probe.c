/* Finds out what a template accepts, and which reply syntax it uses, by rendering sample
 * conversations. No model is recognised by its name. */
#include "base/numbers.h"
#include "chat/template/template.h"

static const char SAMPLES[] =
    "{\"tools\": [{\"type\": \"function\", \"function\": {\"name\": \"find\", "
    "\"description\": \"Finds.\", \"parameters\": {\"type\": \"object\", \"properties\": "
    "{\"city\": {\"type\": \"string\", \"description\": \"A city.\"}}, "
    "\"required\": [\"city\"]}}}], "
    "\"question\": [{\"role\": \"user\", \"content\": \"Where?\"}], "
    "\"call\": [{\"role\": \"user\", \"content\": \"Where?\"}, "
    "{\"role\": \"assistant\", \"tool_calls\": [{\"id\": \"call12345\", \"function\": "
    "{\"name\": \"find\", \"arguments\": {\"city\": \"Timbuktu\"}}}]}, "
    "{\"role\": \"tool\", \"tool_call_id\": \"call12345\", \"content\": \"Mali\"}], "
    "\"instruction\": [{\"role\": \"system\", \"content\": \"Early.\"}], "
    "\"instructed\": [{\"role\": \"system\", \"content\": \"Early.\"}, "
    "{\"role\": \"user\", \"content\": \"Where?\"}], "
    "\"late\": [{\"role\": \"system\", \"content\": \"Early.\"}, "
    "{\"role\": \"user\", \"content\": \"Where?\"}, "
    "{\"role\": \"assistant\", \"content\": \"Here.\"}, "
    "{\"role\": \"system\", \"content\": \"Late.\"}, "
    "{\"role\": \"user\", \"content\": \"When?\"}]}";

typedef struct {
    json *samples;
    const json *variables;
    jinja_output out;
    bool starved; /* a sample ran out of memory, so its failure says nothing of the template */
} prober;

static bool prober_open(prober *probe, bough_error *error) {
    return json_parse(slice_of(SAMPLES), sizeof SAMPLES, &probe->samples, error);
}

static bool prober_close(prober *probe, bough_error *error) {
    jinja_output_free(&probe->out);
    json_free(probe->samples);
    return !probe->starved || FAIL_MEMORY(error);
}

/* The prompt, which lasts until the next call; empty if the template refuses. */
static const char *try_sample(prober *probe, const variant *trial, const char *name,
                              adaptation changes) {
    conversation turns = {json_get(probe->samples, name), json_get(probe->samples, "tools"),
                          probe->variables, changes};
    jinja_output_free(&probe->out);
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

/* Some templates fail on a past tool call, or leave it out, unless it comes in another style.
 * This takes the first style in which a sample call reaches the prompt. */
static call_style find_style(prober *probe, variant trial) {
    static const call_style styles[] = {{false, false}, {true, false}, {false, true}, {true, true}};
    for (size_t i = 0; i < COUNT_OF(styles); i++) {
        trial.style = styles[i];
        if (strstr(try_sample(probe, &trial, "call", (adaptation){0}), "Timbuktu"))
            return styles[i];
    }
    return styles[0];
}

/* False if the template does not show tools and calls in a syntax that the parser reads. */
static bool find_syntax(prober *probe, const variant *trial, reply_syntax *out) {
    const char *prompt = try_sample(probe, trial, "call", (adaptation){0});
    const char *reply = after(prompt, "Where?"), *call = after(reply, marker_text(*CALL_OPEN));
    call += strspn(call, WHITE_SPACE);
    if (!strstr(prompt, "Finds.")) return false;
    if (strstr(after(reply, "to=find<|message|>"), "<atem:invoke name=\"find\">"))
        *out = SYNTAX_CHANNELS;
    else if (slice_starts_with(slice_of(call), "<function=find>"))
        *out = SYNTAX_XML;
    else if (*call == '{')
        *out = SYNTAX_HERMES;
    else
        return false;
    return true;
}

static bool shows_system(prober *probe, const variant *trial, const char *sample) {
    adaptation changes = {.system_as_user = trial->system_as_user,
                          .tools_as_text = !trial->has_tools};
    return strstr(try_sample(probe, trial, sample, changes), "Early.");
}

/* Whether a later system message appears in its place, without the tools being listed again. */
static bool shows_late_system(prober *probe, const variant *trial, late_system_style style) {
    adaptation changes = {.late_system = style, .system_as_user = trial->system_as_user};
    const char *prompt = try_sample(probe, trial, "late", changes);
    const char *rest = after(prompt, "Here.");
    bool labelled = style != LATE_SYSTEM_RELABELLED || strstr(after(prompt, "system"), "Early.");
    return labelled && strstr(after(rest, "Late."), "When?") &&
           !strstr(after(prompt, "Finds."), "Finds.");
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

bool variant_probe(variant *out, const char *source, bough_error *error) {
    prober probe = {0};
    if (!prober_open(&probe, error)) return false;
    out->style = find_style(&probe, *out);
    out->has_tools = find_syntax(&probe, out, &out->syntax);
    out->thinks = out->syntax == SYNTAX_CHANNELS || strstr(source, "think>") ||
                  tokenizer_marker(out->vocabulary, marker_text(*THINK_CLOSE)) >= 0;
    out->system_as_user = !shows_system(&probe, out, "instructed");
    out->needs_user = !shows_system(&probe, out, "instruction");
    while (out->late_system < LATE_SYSTEM_AS_USER &&
           !shows_late_system(&probe, out, out->late_system))
        out->late_system++;
    find_efforts(&probe, out);
    return prober_close(&probe, error);
}

bool variant_syntax(const variant *chosen, const json *variables, reply_syntax *out,
                    bough_error *error) {
    *out = chosen->syntax;
    if (!chosen->has_tools || !variables) return true;
    prober probe = {.variables = variables};
    if (!prober_open(&probe, error)) return false;
    find_syntax(&probe, chosen, out);
    return prober_close(&probe, error);
}
