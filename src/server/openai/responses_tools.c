/* Reads the tools of a Responses request, and the history items that add or remove tools. */
#include "server/content/content.h"
#include "server/openai/responses.h"
#include "server/request/fields.h"

typedef struct {
    tool_set *set;
    buffer *lines; /* NULL: the tools go into the prompt's list */
    bool defers;   /* "defer_loading" is obeyed */
} tool_reader;

static bool is_client_search(const json *tool) {
    return has_type(tool, "tool_search") && slice_is(json_text(tool, "execution"), "client");
}

static void start_line(buffer *lines) {
    if (lines->length) buffer_add_byte(lines, '\n');
}

/* ---- Definitions ---- */

/* A custom tool's grammar is shown to the model, and not enforced. */
static void describe(buffer *out, const json *tool) {
    const json *format = json_get(tool, "format");
    slice description = json_text(tool, "description");
    if (out->length && description.length) buffer_add_text(out, "\n\n");
    buffer_add(out, description.data, description.length);
    if (json_text(format, "definition").length)
        buffer_format(out, "\n\nThe input follows this %s grammar:\n%s",
                      json_text(format, "syntax").data, json_text(format, "definition").data);
}

static bool add_tool(const tool_reader *reader, const tool_definition *tool, bool deferred,
                     bough_error *error) {
    if (!reader->lines)
        return tool_set_declare(reader->set, tool,
                                deferred && reader->defers ? TOOL_DEFERRED : TOOL_LISTED, error);
    start_line(reader->lines);
    return tool_set_define(reader->set, tool, reader->lines, error);
}

/* `space` is a namespace or NULL. Its description goes before that of its first tool. */
static bool read_callable(const tool_reader *reader, const json *tool, const json *space,
                          tool_kind kind, bough_error *error) {
    static const char one_string[] =
        "{\"type\":\"object\",\"properties\":{\"" CUSTOM_ARGUMENT "\":{\"type\":\"string\"}},"
        "\"required\":[\"" CUSTOM_ARGUMENT "\"]}";
    tool_definition definition = {
        .kind = kind, .space = json_text(space, "name"), .name = slice_of(SEARCH_FUNCTION)};
    json *custom = NULL;
    bool deferred = false;
    if ((kind != TOOL_SEARCH && !field_text(tool, "name", &definition.name, error)) ||
        !field_of_kind(tool, "description", JSON_STRING, NULL, error) ||
        !field_of_kind(tool, "parameters", JSON_OBJECT, &definition.parameters, error) ||
        !field_flag(tool, "strict", &definition.strict, error) ||
        !field_flag(tool, "defer_loading", &deferred, error) ||
        (kind == TOOL_CUSTOM &&
         !json_parse(slice_of(one_string), sizeof one_string, &custom, error)))
        return false;
    buffer description = {0};
    if (tool == json_at(json_get(space, "tools"), 0)) describe(&description, space);
    describe(&description, tool);
    definition.description = buffer_view(&description);
    if (custom) definition.parameters = custom;
    bool ok = buffer_check(&description, error) && add_tool(reader, &definition, deferred, error);
    buffer_free(&description);
    json_free(custom);
    return ok;
}

static bool read_tools(const tool_reader *reader, const json *tools, const json *space,
                       bough_error *error);

/* Hosted tools are skipped. */
static bool read_tool(const tool_reader *reader, const json *tool, const json *space,
                      bough_error *error) {
    const json *nested = NULL;
    slice type, name;
    if (!field_text(tool, "type", &type, error)) return false;
    if (slice_is(type, "function")) return read_callable(reader, tool, space, TOOL_FUNCTION, error);
    if (slice_is(type, "custom")) return read_callable(reader, tool, space, TOOL_CUSTOM, error);
    if (is_client_search(tool)) return read_callable(reader, tool, NULL, TOOL_SEARCH, error);
    return space || !slice_is(type, "namespace") ||
           (field_text(tool, "name", &name, error) &&
            field_of_kind(tool, "tools", JSON_ARRAY, &nested, error) &&
            read_tools(reader, nested, tool, error));
}

static bool read_tools(const tool_reader *reader, const json *tools, const json *space,
                       bough_error *error) {
    for (size_t i = 0; i < json_count(tools); i++)
        if (!read_tool(reader, json_at(tools, i), space, error))
            return FAIL_IN(error, "tools[%zu]", i);
    return true;
}

bool responses_declare_tools(const json *tools, tool_set *out, bough_error *error) {
    /* This server runs no tool search, so a tool is deferred only if the client can search for
     * it. */
    tool_reader reader = {.set = out};
    for (size_t i = 0; i < json_count(tools); i++)
        reader.defers |= is_client_search(json_at(tools, i));
    return read_tools(&reader, tools, NULL, error);
}

/* The first tools of a conversation form the prompt's tool list, wherever they appear. Later ones
 * are announced in `lines`. */
static tool_reader history_reader(tool_set *set, buffer *lines) {
    return (tool_reader){.set = set, .lines = tool_set_lists_any(set) ? lines : NULL};
}

bool responses_add_tools(const json *tools, tool_set *out, buffer *lines, bough_error *error) {
    tool_reader reader = history_reader(out, lines);
    return read_tools(&reader, tools, NULL, error);
}

/* ---- Updates ---- */

/* A reference names one tool or a whole namespace. One to a hosted tool changes nothing. */
static void change_named(const json *reference, bool available, tool_set *set, buffer *lines) {
    slice own = json_text(reference, "name");
    buffer name = {0};
    if (has_type(reference, "tool_search")) own = slice_of(SEARCH_FUNCTION);
    if (!own.length || has_type(reference, "mcp")) return;
    tool_write_name(&name, json_text(reference, "namespace"), own);
    start_line(lines);
    if (has_type(reference, "namespace"))
        tool_set_change_namespace(set, own, available, lines);
    else
        (available ? tool_set_offer : tool_set_withdraw)(set, buffer_view(&name), lines);
    lines->failed |= name.failed;
    buffer_free(&name);
}

static bool add_entries(const json *entries, tool_set *set, buffer *lines, bough_error *error) {
    tool_reader reader = history_reader(set, lines);
    for (size_t i = 0; i < json_count(entries); i++) {
        const json *entry = json_at(entries, i), *definition = json_get(entry, "definition");
        if (!definition)
            change_named(json_get(entry, "reference"), true, set, lines);
        else if (!read_tool(&reader, definition, NULL, error))
            return FAIL_IN(error, "tools[%zu]", i);
    }
    return true;
}

bool responses_update_tools(const json *update, tool_set *out, buffer *lines, bough_error *error) {
    const json *removed = json_get(update, "remove"), *replacement = json_get(update, "replace");
    if (replacement) tool_set_withdraw_all(out, lines);
    for (size_t i = 0; i < json_count(removed); i++)
        change_named(json_at(removed, i), false, out, lines);
    return add_entries(replacement ? replacement : json_get(update, "add"), out, lines, error);
}
