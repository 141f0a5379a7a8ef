/* Reads the tools of a Messages request, and the history blocks that add or remove tools. */
#include "server/anthropic/messages.h"
#include "server/content/content.h"
#include "server/content/stand_in.h"
#include "server/request/fields.h"

/* Tools that Anthropic hosts or defines have their own type and no schema. They leave
 * `out->parameters` NULL, and are skipped. */
static bool read_definition(const json *tool, tool_definition *out, bough_error *error) {
    slice type = json_text(tool, "type");
    *out = (tool_definition){.kind = TOOL_FUNCTION, .description = json_text(tool, "description")};
    return (type.length && !slice_is(type, "custom")) ||
           (field_text(tool, "name", &out->name, error) &&
            field_of_kind(tool, "description", JSON_STRING, NULL, error) &&
            field_of_kind(tool, "input_schema", JSON_OBJECT, &out->parameters, error) &&
            field_flag(tool, "strict", &out->strict, error));
}

bool messages_declare_tools(const json *tools, tool_set *out, bough_error *error) {
    bool hosted_search = false;
    for (size_t i = 0; i < json_count(tools); i++) {
        const json *tool = json_at(tools, i);
        tool_definition definition;
        bool deferred = false;
        if (!read_definition(tool, &definition, error) ||
            !field_flag(tool, "defer_loading", &deferred, error) ||
            (definition.parameters &&
             !tool_set_declare(out, &definition, deferred ? TOOL_DEFERRED : TOOL_LISTED, error)))
            return FAIL_IN(error, "tools[%zu]", i);
        hosted_search |= slice_starts_with(json_text(tool, "type"), "tool_search_tool");
    }
    /* This server runs no tool search, so if the request has one, deferred tools are listed too. */
    tool_set_settle(out, hosted_search);
    return true;
}

static bool add_definition(const json *tool, tool_set *tools, buffer *line, bough_error *error) {
    tool_definition definition;
    if (!read_definition(tool, &definition, error)) return FAIL_IN(error, "'definition'");
    if (!definition.parameters) return true;
    return tool_set_lists_any(tools) ? tool_set_define(tools, &definition, line, error)
                                     : tool_set_declare(tools, &definition, TOOL_LISTED, error);
}

bool messages_change_tool(const json *block, transcript *out, bough_error *error) {
    const json *tool = json_get(block, "tool");
    slice change = json_text(block, "type"), form = json_text(tool, "type");
    buffer line = {0};
    bool ok = true;
    if (slice_is(change, "tool_reference"))
        tool_set_offer(&out->tools, json_text(block, "tool_name"), &line);
    else if (slice_is(form, "tool_definition"))
        ok = add_definition(json_get(tool, "definition"), &out->tools, &line, error);
    else if (!slice_is(form, "tool_reference"))
        stand_in_item(out, block);
    else if (slice_is(change, "tool_removal"))
        tool_set_withdraw(&out->tools, json_text(tool, "name"), &line);
    else
        tool_set_offer(&out->tools, json_text(tool, "name"), &line);
    transcript_line(out, &line);
    return ok;
}
