#include "chat/tool_set.h"

#include "base/memory.h"
#include "chat/template/opening.h"

void tool_write_name(buffer *out, slice space, slice name) {
    buffer_add(out, space.data, space.length);
    if (space.length) buffer_add_byte(out, '.');
    buffer_add(out, name.data, name.length);
}

static void free_tool(offered_tool *tool) {
    buffer_free(&tool->name);
    buffer_free(&tool->function);
}

static bool make_tool(offered_tool *out, const tool_definition *tool, bough_error *error) {
    *out = (offered_tool){.kind = tool->kind, .space_length = tool->space.length};
    tool_write_name(&out->name, tool->space, tool->name);
    buffer *function = &out->function;
    buffer_add_text(function, "{\"name\":");
    json_write_string(function, buffer_view(&out->name));
    if (tool->description.length) {
        buffer_add_text(function, ",\"description\":");
        json_write_string(function, tool->description);
    }
    if (tool->parameters) {
        buffer_add_text(function, ",\"parameters\":");
        json_write(function, tool->parameters);
    }
    buffer_add_text(function, tool->strict ? ",\"strict\":true}" : "}");
    if (buffer_check(&out->name, error) && buffer_check(function, error) &&
        opening_check_name_length(buffer_view(&out->name), error))
        return true;
    free_tool(out);
    return false;
}

/* Takes ownership of the tool, even on failure. */
static bool append(tool_set *set, offered_tool *tool, bough_error *error) {
    bool ok = set->count < MAX_TOOLS ? GROW(set->items, set->capacity, set->count + 1, error)
                                     : FAIL(error, BOUGH_INVALID,
                                            "there are too many tools; the limit is %d", MAX_TOOLS);
    if (ok)
        set->items[set->count++] = *tool;
    else
        free_tool(tool);
    return ok;
}

bool tool_set_declare(tool_set *set, const tool_definition *tool, tool_place place,
                      bough_error *error) {
    offered_tool made;
    if (!make_tool(&made, tool, error)) return false;
    made.place = place;
    return append(set, &made, error);
}

bool tool_set_lists_any(const tool_set *set) {
    for (size_t i = 0; i < set->count; i++)
        if (set->items[i].place == TOOL_LISTED) return true;
    return false;
}

void tool_set_settle(tool_set *set, bool list_deferred) {
    if (!list_deferred && tool_set_lists_any(set)) return;
    for (size_t i = 0; i < set->count; i++) set->items[i].place = TOOL_LISTED;
}

offered_tool *tool_set_find(const tool_set *set, slice name) {
    for (size_t i = 0; i < set->count; i++)
        if (set->items[i].name.length == name.length &&
            slice_equal(buffer_view(&set->items[i].name), name))
            return &set->items[i];
    return NULL;
}

static void describe(const offered_tool *tool, buffer *line) {
    buffer_format(line, "[You can call this tool from now on, like the others: %s]",
                  tool->function.data);
}

/* A definition is spelled out once, however often the tool is found again. */
static void offer(offered_tool *tool, buffer *line) {
    tool->withdrawn = false;
    if (tool->place != TOOL_DEFERRED) {
        buffer_format(line, "[You can call the tool %s.]", tool->name.data);
        return;
    }
    describe(tool, line);
    tool->place = TOOL_DESCRIBED;
}

bool tool_set_define(tool_set *set, const tool_definition *tool, buffer *line, bough_error *error) {
    offered_tool made;
    if (!make_tool(&made, tool, error)) return false;
    offered_tool *known = tool_set_find(set, buffer_view(&made.name));
    if (!known) {
        offer(&made, line);
        return append(set, &made, error);
    }
    if (slice_equal(buffer_view(&known->function), buffer_view(&made.function))) {
        offer(known, line);
    } else if (known->place == TOOL_LISTED) { /* the list keeps the old definition */
        describe(&made, line);
        known->withdrawn = false;
    } else {
        offered_tool old = *known;
        *known = made;
        made = old;
        offer(known, line);
    }
    free_tool(&made);
    return true;
}

static void write_unavailable(slice name, buffer *line) {
    buffer_format(line, "[The tool %s is not available; do not call it.]", name.data);
}

void tool_set_offer(tool_set *set, slice name, buffer *line) {
    offered_tool *tool = tool_set_find(set, name);
    if (tool)
        offer(tool, line);
    else
        write_unavailable(name, line);
}

void tool_set_withdraw(tool_set *set, slice name, buffer *line) {
    offered_tool *tool = tool_set_find(set, name);
    if (tool) tool->withdrawn = true;
    write_unavailable(name, line);
}

void tool_set_change_namespace(tool_set *set, slice space, bool available, buffer *line) {
    for (offered_tool *tool = set->items; tool && tool < set->items + set->count; tool++) {
        if (!slice_equal(tool_namespace(tool), space)) continue;
        tool->withdrawn = !available;
        if (!available || tool->place != TOOL_DEFERRED) continue;
        offer(tool, line);
        buffer_add_byte(line, '\n');
    }
    buffer_format(line,
                  available ? "[You can call the tools of %s.]"
                            : "[The tools of %s are not available; do not call them.]",
                  space.data);
}

void tool_set_withdraw_all(tool_set *set, buffer *line) {
    for (size_t i = 0; i < set->count; i++) set->items[i].withdrawn = true;
    if (set->count)
        buffer_add_text(line, "[The tools so far are not available; do not call them.]");
}

static void write_tool(const offered_tool *tool, bool first, buffer *out) {
    buffer_format(out, "%s{\"type\":\"function\",\"function\":%s}", first ? "" : ",",
                  tool->function.data);
}

size_t tool_set_write(const tool_set *set, buffer *out) {
    size_t listed = 0, others = 0;
    buffer_add_byte(out, '[');
    for (size_t i = 0; i < set->count; i++)
        if (set->items[i].place == TOOL_LISTED) write_tool(&set->items[i], !listed++, out);
    for (size_t i = 0; listed && i < set->count; i++) {
        if (set->items[i].place == TOOL_LISTED || set->items[i].withdrawn) continue;
        write_tool(&set->items[i], false, out);
        others++;
    }
    buffer_add_byte(out, ']');
    return others;
}

void tool_set_keep_names(tool_set *set) {
    for (size_t i = 0; i < set->count; i++) buffer_free(&set->items[i].function);
}

void tool_set_free(tool_set *set) {
    for (size_t i = 0; i < set->count; i++) free_tool(&set->items[i]);
    free(set->items);
    *set = (tool_set){0};
}
