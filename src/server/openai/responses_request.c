/* Translates a request of OpenAI's Responses API into a conversation. */
#include "base/numbers.h"
#include "server/content/content.h"
#include "server/content/stand_in.h"
#include "server/openai/responses.h"
#include "server/request/fields.h"

/* ---- Messages ---- */

static bool read_message(content_reader *reader, const json *item, bough_error *error) {
    static const char *const roles[] = {"assistant", "user", "system", "developer", NULL};
    int role = 0;
    if (!field_required(item, "role", error) || !field_choice(item, "role", roles, &role, error) ||
        (role && !field_required(item, "content", error)))
        return false;
    if (role)
        transcript_begin(reader->script, roles[role]);
    else
        transcript_assistant(reader->script);
    return content_read(reader, item, "content", content_read_part, error);
}

/* Reads a message that one of Codex's agents sent to another. */
static bool read_agent_message(content_reader *reader, const json *item, bough_error *error) {
    buffer line = {0};
    buffer_format(&line, "[A message from the agent %s:]", json_text(item, "author").data);
    transcript_begin(reader->script, "user");
    transcript_line(reader->script, &line);
    return content_read(reader, item, "content", content_read_part, error);
}

/* Reads the reasoning's text or else its summary. Another server's encrypted reasoning is
 * ignored. */
static bool read_reasoning(content_reader *reader, const json *item, bough_error *error) {
    const json *parts = json_get(item, "content");
    (void)error;
    if (!json_count(parts)) parts = json_get(item, "summary");
    for (size_t i = 0; i < json_count(parts); i++)
        transcript_reasoning(reader->script, json_text(json_at(parts, i), "text"));
    return true;
}

/* ---- Calls and their outputs ---- */

/* Frees `arguments`. */
static bool add_call(transcript *out, const json *item, slice name, buffer *arguments,
                     bough_error *error) {
    buffer full_name = {0};
    slice id = json_text(item, "call_id");
    tool_write_name(&full_name, json_text(item, "namespace"), name);
    transcript_call(out, id.length ? id : json_text(item, "id"), buffer_view(&full_name),
                    buffer_view(arguments));
    bool ok = buffer_check(&full_name, error) && buffer_check(arguments, error);
    buffer_free(&full_name);
    buffer_free(arguments);
    return ok;
}

static buffer arguments_of(const json *item) {
    const json *given = json_get(item, "arguments");
    buffer out = {0};
    if (json_kind_of(given) == JSON_STRING)
        buffer_add(&out, json_string(given).data, json_string(given).length);
    else if (given)
        json_write(&out, given);
    return out;
}

static bool read_function_call(content_reader *reader, const json *item, bough_error *error) {
    slice name;
    if (!field_text(item, "name", &name, error)) return false;
    buffer arguments = arguments_of(item);
    return add_call(reader->script, item, name, &arguments, error);
}

static bool read_custom_call(content_reader *reader, const json *item, bough_error *error) {
    slice name, input;
    if (!field_text(item, "name", &name, error) || !field_text(item, "input", &input, error))
        return false;
    buffer arguments = {0};
    buffer_add_text(&arguments, "{\"" CUSTOM_ARGUMENT "\":");
    json_write_string(&arguments, input);
    buffer_add_byte(&arguments, '}');
    return add_call(reader->script, item, name, &arguments, error);
}

/* A call of one of OpenAI's own tools that a client ran: "shell_call" calls "shell". */
static bool read_builtin_call(content_reader *reader, const json *item, bough_error *error) {
    slice name = json_text(item, "type");
    if (slice_ends_with(name, "_call")) name.length -= strlen("_call");
    buffer arguments = {0};
    stand_in_write_members(&arguments, item);
    return add_call(reader->script, item, name, &arguments, error);
}

static void begin_output(transcript *out, const json *item) {
    slice id = json_text(item, "call_id");
    transcript_begin_result(out, id.length ? id : json_text(item, "id"));
}

static bool read_output(content_reader *reader, const json *item, bough_error *error) {
    begin_output(reader->script, item);
    return content_read(reader, item, "output", content_read_part, error);
}

/* A built-in tool's output may be a string, one part such as a screenshot, or any other object. */
static bool read_builtin_output(content_reader *reader, const json *item, bough_error *error) {
    const json *output = json_get(item, "output");
    begin_output(reader->script, item);
    if (json_text(output, "type").length) return content_read_part(reader, output, error);
    if (json_string(output).length)
        transcript_text(reader->script, json_string(output));
    else
        stand_in_item(reader->script, item);
    return true;
}

/* ---- Tools that come and go ---- */

static bool is_hosted(const json *item) { return !json_text(item, "call_id").length; }

static bool read_search_call(content_reader *reader, const json *item, bough_error *error) {
    if (is_hosted(item)) {
        transcript_assistant(reader->script);
        stand_in_item(reader->script, item);
        return true;
    }
    buffer arguments = arguments_of(item);
    return add_call(reader->script, item, slice_of(SEARCH_FUNCTION), &arguments, error);
}

static bool read_search_output(content_reader *reader, const json *item, bough_error *error) {
    transcript *script = reader->script;
    const json *tools = json_get(item, "tools");
    buffer lines = {0};
    bool ok = responses_add_tools(tools, &script->tools, &lines, error);
    if (!lines.length)
        buffer_add_text(&lines,
                        json_count(tools) ? "[The search is done.]" : "[No tool was found.]");
    if (is_hosted(item))
        transcript_assistant(script);
    else
        begin_output(script, item);
    transcript_line(script, &lines);
    return ok;
}

/* Frees `lines`. */
static void add_notice(transcript *out, buffer *lines) {
    if (lines->length) transcript_begin(out, "developer");
    transcript_line(out, lines);
}

static bool read_additional_tools(content_reader *reader, const json *item, bough_error *error) {
    buffer lines = {0};
    bool ok = responses_add_tools(json_get(item, "tools"), &reader->script->tools, &lines, error);
    add_notice(reader->script, &lines);
    return ok;
}

static bool read_update(content_reader *reader, const json *item, bough_error *error) {
    buffer lines = {0};
    bool ok =
        responses_update_tools(json_get(item, "tools"), &reader->script->tools, &lines, error);
    add_notice(reader->script, &lines);
    return ok;
}

/* ---- Compaction ---- */

static const char SUMMARY_REQUEST[] =
    "This conversation is about to be replaced by a summary, and you will go on from that alone. "
    "Write it now, and call no tool. Say what the user wants, what has been done and found, which "
    "decisions and constraints hold, and what remains to be done. Keep exact names, paths and "
    "numbers.";

static bool read_compaction(content_reader *reader, const json *item, bough_error *error) {
    slice content = json_text(item, "encrypted_content");
    size_t prefix = strlen(SUMMARY_PREFIX);
    (void)error;
    stand_in_summary(reader->script,
                     slice_starts_with(content, SUMMARY_PREFIX)
                         ? (slice){content.data + prefix, content.length - prefix}
                         : slice_of("[It was left out: another server encrypted it.]"));
    return true;
}

bool responses_wants_compaction(const json *body) {
    const json *input = json_get(body, "input");
    return has_type(json_at(input, json_count(input) - 1), "compaction_trigger");
}

/* Starts the assistant's reply for a compaction, so that the model writes text and not a tool call,
 * and spends none of a nearly full context on reasoning. The prompt keeps its tools, or it would
 * miss the prefix cache. */
static void begin_summary(chat_fields *out) {
    transcript_begin(&out->script, "assistant");
    transcript_text(&out->script, slice_of("Summary of the work so far:"));
    out->wanted.continue_last = true;
}

/* ---- Any item ---- */

/* How to read an item of one type. If `read` is NULL, the item becomes a line in a message of
 * `role`: `text` if that is set, or else the item's members. */
typedef struct {
    const char *type;
    part_reader *read;
    const char *role, *text;
} item_rule;

static const item_rule RULES[] = {
    {.type = "message", .read = read_message},
    {.type = "agent_message", .read = read_agent_message},
    {.type = "reasoning", .read = read_reasoning},
    {.type = "function_call", .read = read_function_call},
    {.type = "function_call_output", .read = read_output},
    {.type = "custom_tool_call", .read = read_custom_call},
    {.type = "custom_tool_call_output", .read = read_output},
    {.type = "program", .read = read_builtin_call},
    {.type = "tool_search_call", .read = read_search_call},
    {.type = "tool_search_output", .read = read_search_output},
    {.type = "additional_tools", .read = read_additional_tools},
    {.type = "configuration_update", .read = read_update},
    {.type = "mcp_list_tools", .role = "assistant"},
    {.type = "mcp_approval_request", .role = "assistant"},
    {.type = "mcp_approval_response", .role = "user"},
    {.type = "compaction", .read = read_compaction},
    {.type = "context_compaction", .read = read_compaction},
    {.type = "compaction_trigger", .role = "user", .text = SUMMARY_REQUEST},
    {.type = "item_reference",
     .role = "assistant",
     .text = "[An earlier item was left out: only its id was sent, and this server stores none.]"},
};

static slice type_of(const json *item) {
    slice type = json_text(item, "type");
    if (type.length) return type;
    return slice_of(json_get(item, "id") && !json_get(item, "role") ? "item_reference" : "message");
}

/* Types that RULES does not list are classified by their suffix. A call without a "call_id", such
 * as "web_search_call", was run by the server and holds its own results. */
static item_rule rule_for(const json *item) {
    slice type = type_of(item);
    for (size_t i = 0; i < COUNT_OF(RULES); i++)
        if (slice_is(type, RULES[i].type)) return RULES[i];
    if (slice_ends_with(type, "_output")) return (item_rule){.read = read_builtin_output};
    if (!slice_ends_with(type, "_call")) return (item_rule){.role = "developer"};
    return (item_rule){.read = is_hosted(item) ? NULL : read_builtin_call, .role = "assistant"};
}

static bool read_item(content_reader *reader, const json *item, bough_error *error) {
    item_rule rule = rule_for(item);
    if (rule.read) return rule.read(reader, item, error);
    transcript_continue(reader->script, rule.role);
    buffer line = {0};
    if (rule.text)
        buffer_add_text(&line, rule.text);
    else
        stand_in_item(reader->script, item);
    transcript_line(reader->script, &line);
    return true;
}

/* The message that is content_reader's `newest`, or NULL. */
static const json *find_newest(const json *items) {
    const json *newest = NULL;
    bool after_output = false;
    for (size_t i = 0; i < json_count(items); i++) {
        const json *item = json_at(items, i);
        slice role = json_text(item, "role"), type = type_of(item);
        if (slice_is(role, "user")) newest = after_output ? NULL : item;
        if (slice_is(role, "assistant")) after_output = false;
        if (!slice_ends_with(type, "_output")) continue;
        after_output = true;
        newest = NULL;
    }
    return newest;
}

static bool read_input(const json *body, chat_fields *out, bough_error *error) {
    const json *input = json_get(body, "input"), *instructions = NULL;
    transcript *script = &out->script;
    if (!field_of_kind(body, "instructions", JSON_STRING, &instructions, error)) return false;
    if (json_string(instructions).length) transcript_begin(script, "system");
    transcript_text(script, json_string(instructions));
    if (json_kind_of(input) == JSON_STRING) {
        transcript_begin(script, "user");
        transcript_text(script, json_string(input));
        return true;
    }
    if (json_kind_of(input) != JSON_ARRAY || !json_count(input))
        return FAIL(error, BOUGH_INVALID, "'input' must be a string, or an array with an item");
    content_reader reader = {.call = out->call, .script = script};
    const json *newest = find_newest(input);
    for (size_t i = 0; i < json_count(input); i++) {
        const json *item = json_at(input, i), *reasoning = json_get(item, "reasoning");
        reader.newest = item == newest;
        if (!read_item(&reader, item, error)) return FAIL_IN(error, "input[%zu]", i);
        if (!slice_is(type_of(item), "configuration_update")) continue;
        if (json_get(reasoning, "effort")) out->updated_reasoning = reasoning;
        if (json_get(item, "text")) out->updated_text = json_get(item, "text");
    }
    if (responses_wants_compaction(body)) begin_summary(out);
    /* An input of only configuration items has no message, so an empty one is added. */
    if (!script->role && !script->messages.length) transcript_begin(script, "user");
    return true;
}

/* ---- The request ---- */

static bool check_extras(const json *body, bough_error *error) {
    const json *include = NULL;
    if (!field_of_kind(body, "include", JSON_ARRAY, &include, error) ||
        !field_of_kind(body, "text", JSON_OBJECT, NULL, error))
        return false;
    for (size_t i = 0; i < json_count(include); i++)
        if (slice_is(json_string(json_at(include, i)), "message.output_text.logprobs"))
            return FAIL(error, BOUGH_UNSUPPORTED,
                        "'include' cannot ask for logprobs; /v1/chat/completions gives them");
    return true;
}

bool responses_read(const json *body, chat_fields *out, bough_error *error) {
    return check_extras(body, error) &&
           responses_declare_tools(json_get(body, "tools"), &out->script.tools, error) &&
           read_input(body, out, error) && transcript_read(&out->script, &out->wanted.turns, error);
}
