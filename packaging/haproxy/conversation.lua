-- Recognises a conversation by its own text, in any of Bough's APIs, so clients need send no id.
--
-- A follow-up repeats the request before it, then adds the model's reply and more. So a digest of
-- the client's texts up to the model's last reply is the digest of that earlier request. Only texts
-- count, because clients move cache marks and respell a string as a list of parts between turns.
--
--   txn.current   this request
--   txn.previous  the request that it follows, if any
--   txn.opening   the conversation's first request
--
-- HAProxy holds only the start of a large body, which a JSON library would refuse.

local function set(words)
    local members = {}
    for word in words:gmatch("%S+") do members[word] = true end
    return members
end

local CONVERSATION = set("messages input")
local PREAMBLE = set("system instructions")
local TEXT = set("content text output url image_url data")
local FROM_MODEL = set("assistant reasoning function_call custom_tool_call") -- a role or a type
local BILLING = "x-anthropic-billing-header:" -- may differ in each request; Bough drops it
local START_BYTES = 4096 -- stand for a raw prompt, or for a string that the buffer cuts short

-- The string that opens at `quote`, still escaped, and where it closes.
local function read_string(body, quote)
    local at = body:find('["\\]', quote + 1)
    while at and body:sub(at, at) == "\\" do at = body:find('["\\]', at + 2) end
    return body:sub(quote + 1, at and at - 1 or quote + START_BYTES), at
end

-- Calls visit(field, depth, key, text) for each string value, where `field` is the body's member
-- that holds it, and with no text when an object closes. False if the body is cut short.
local function walk(body, visit)
    local at, depth, field, key = 0, 0, nil, nil
    repeat
        at = body:find('["{}]', at + 1)
        local mark = at and body:sub(at, at)
        if mark == '"' then
            local text
            text, at = read_string(body, at)
            if at and body:find("^%s*:", at + 1) then
                key = text
                if depth == 1 then field = text end
            else
                visit(field, depth, key, text)
            end
        elseif mark == "{" then
            depth = depth + 1
        elseif mark == "}" then
            visit(field, depth)
            depth = depth - 1
        end
    until not at or depth <= 0
    return at ~= nil
end

core.register_action("conversation", { "http-req" }, function(txn)
    local function chain(digest, text) return txn.c:sha1(digest .. txn.c:sha1(text)) end
    local preamble, so_far, opening, previous = "", "", nil, nil
    local with_item, from_model = "", false -- an item's role may come after its text

    local whole = walk(txn.sf:req_body(), function(field, depth, key, text)
        local is_text = text and text ~= "" and (depth == 1 or TEXT[key])
        if PREAMBLE[field] and is_text and text:sub(1, #BILLING) ~= BILLING then
            preamble = chain(preamble, text)
        elseif field == "prompt" and is_text then
            opening = chain("", text:sub(1, START_BYTES))
        elseif not CONVERSATION[field] then
            return
        elseif is_text then
            with_item = chain(with_item, text)
            if depth == 1 then so_far = with_item end
        elseif depth == 2 and (key == "role" or key == "type") and FROM_MODEL[text] then
            from_model, previous, opening = true, so_far, opening or so_far
        elseif depth == 2 and not text then
            so_far = from_model and so_far or with_item
            with_item, from_model = so_far, false
        end
    end)

    -- Later requests will be cut at the same place, and so look like this one.
    if not whole then
        previous = previous or with_item
        so_far = previous
    end
    local digests = { current = so_far, previous = previous, opening = opening or so_far }
    for name, digest in pairs(digests) do
        if digest ~= "" then txn:set_var("txn." .. name, txn.c:hex(chain(preamble, digest))) end
    end
end)
