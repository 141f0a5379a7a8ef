#include "server/request/field_table.h"

#include "base/numbers.h"
#include "server/request/unknown_fields.h"

#include <stdio.h>

/* The places where a field may appear. */
enum {
    CHAT = 1 << 0,
    COMPLETIONS = 1 << 1,
    RESPONSES = 1 << 2,
    MESSAGES = 1 << 3,
    APPLY_TEMPLATE = 1 << 4,
    COUNT_TOKENS = 1 << 5,
    EMBEDDINGS = 1 << 6,
    TOKENIZE = 1 << 7,
    DETOKENIZE = 1 << 8,
    OPTIONS = 1 << 9, /* inside Ollama's "options", on a route that generates */

    ANY_ROUTE = OPTIONS - 1,
    GENERATING = CHAT | COMPLETIONS | RESPONSES | MESSAGES,
    SAMPLING = GENERATING | OPTIONS,
    OPENAI = CHAT | COMPLETIONS,
    CHAT_PROMPT = CHAT | APPLY_TEMPLATE,
    ANTHROPIC = MESSAGES | COUNT_TOKENS,
    CONVERSATION = CHAT_PROMPT | RESPONSES | ANTHROPIC,
    PROMPTED = CONVERSATION | COMPLETIONS,
};

typedef enum {
    READ,      /* the route's own code obeys it, or refuses the values that it cannot obey */
    NO_EFFECT, /* a hint, or a setting of something that is refused or never happens here */
    REFUSED,   /* unless it has a neutral value, which asks for nothing */
} field_fate;

typedef struct {
    field_fate fate;
    unsigned places;
    const char *const *names;   /* "a.b" is the member b of the object a */
    const char *const *neutral; /* as JSON without spaces */
} field_row;

#define LIST(...) ((const char *const[]){__VA_ARGS__, NULL})
#define NEGATIVE "<0" /* stands for every number below 0 */
#define EMPTY LIST("\"\"", "[]", "{}")

/* clang-format off */
static const field_row TABLE[] = {
    /* ---- Length, sampling and scheduling: controls.c ---- */
    {READ, SAMPLING, LIST("max_output_tokens", "max_completion_tokens", "max_tokens", "n_predict",
        "max_new_tokens", "num_predict", "temperature", "top_k", "top_p", "min_p", "repeat_penalty",
        "repetition_penalty", "repeat_last_n", "presence_penalty", "frequency_penalty", "seed",
        "sampling_seed", "stop", "stop_sequences", "samplers")},
    {READ, GENERATING, LIST("options", "logit_bias", "allowed_token_ids", "ignore_eos", "priority",
        "service_tier", "cache_prompt", "stream")},
    {READ, OPENAI | RESPONSES, LIST("stop_token_ids")},
    {REFUSED, MESSAGES, LIST("stop_token_ids"), LIST("[]")},

    /* ---- Other samplers and stops ---- */
    {REFUSED, SAMPLING, LIST("typical_p", "typ_p", "tfs_z"), LIST("1")},
    {REFUSED, SAMPLING, LIST("top_n_sigma", "adaptive_target", "t_max_predict_ms"),
        LIST("-1", "0", NEGATIVE)},
    {REFUSED, SAMPLING, LIST("min_keep"), LIST("0", "1")},
    {REFUSED, SAMPLING, LIST("dynatemp_range", "dry_multiplier", "xtc_probability", "mirostat",
        "top_a", "no_repeat_ngram_size", "min_tokens", "min_new_tokens", "n_indent"), LIST("0")},
    {REFUSED, GENERATING, LIST("bad_words", "stop_regex", "repetition_detection",
        "logits_processors", "custom_logit_processor", "custom_params", "vllm_xargs", "watermark"),
        EMPTY},
    {REFUSED, GENERATING, LIST("watermarking"), LIST("false")},
    {NO_EFFECT, SAMPLING, LIST("dynatemp_exponent", "dry_base", "dry_allowed_length",
        "dry_penalty_last_n", "dry_sequence_breakers", "xtc_threshold", "mirostat_tau",
        "mirostat_eta", "adaptive_decay", "length_penalty")},

    /* ---- Several replies ---- */
    {REFUSED, GENERATING, LIST("n", "n_cmpl", "best_of", "beam_width"), LIST("1")},
    {REFUSED, GENERATING, LIST("use_beam_search"), LIST("false")},

    /* ---- The answer's format: chat_fields.c ---- */
    {READ, PROMPTED, LIST("response_format", "json_schema", "format", "guided_json",
        "structured_outputs", "structured_outputs.json", "structured_outputs.json_object", "text",
        "text.format", "output_format", "output_config", "output_config.format")},
    {REFUSED, GENERATING, LIST("grammar", "ebnf", "regex", "structural_tag", "guided_regex",
        "guided_choice", "guided_grammar", "guided_whitespace_pattern", "structured_outputs.regex",
        "structured_outputs.choice", "structured_outputs.grammar",
        "structured_outputs.structural_tag", "structured_outputs.whitespace_pattern",
        "grammar_triggers", "preserved_tokens"), EMPTY},
    {REFUSED, GENERATING, LIST("grammar_lazy", "structured_outputs.disable_any_whitespace",
        "structured_outputs.disable_additional_properties"), LIST("false")},
    {NO_EFFECT, CONVERSATION, LIST("verbosity", "text.verbosity")},

    /* ---- Reasoning: chat_fields.c ---- */
    {READ, CONVERSATION, LIST("reasoning_effort", "think", "enable_thinking", "preserve_thinking",
        "reasoning_budget_tokens", "thinking_budget_tokens", "thinking_token_budget", "reasoning",
        "reasoning.effort", "reasoning.reasoning_effort", "reasoning.enabled", "reasoning.enable",
        "reasoning.max_tokens", "reasoning.context", "thinking", "thinking.type", "thinking.effort",
        "thinking.budget_tokens", "output_config.effort")},
    {READ, CHAT, LIST("reasoning_format", "separate_reasoning", "include_reasoning",
        "reasoning.exclude")},
    {READ, RESPONSES, LIST("reasoning.summary")},
    {READ, MESSAGES, LIST("thinking.display")},
    {REFUSED, RESPONSES | MESSAGES, LIST("include_reasoning"), LIST("true")},
    {REFUSED, COMPLETIONS, LIST("think"), LIST("false")},
    {REFUSED, COMPLETIONS, LIST("reasoning_budget_tokens", "thinking_token_budget"), LIST("-1")},
    {REFUSED, GENERATING, LIST("reasoning_budget_message", "reasoning_budget_start_tag",
        "reasoning_budget_end_tag", "reasoning_budget_end_tags", "reasoning.experimental"), EMPTY},
    {REFUSED, CONVERSATION, LIST("reasoning.mode"), LIST("\"standard\"")},
    {NO_EFFECT, CONVERSATION, LIST("reasoning.generate_summary", "reasoning_control",
        "stream_reasoning", "output_config.task_budget")},

    /* ---- Tools ---- */
    {READ, PROMPTED, LIST("tools", "tool_choice")},
    {READ, CONVERSATION, LIST("parallel_tool_calls")},
    {REFUSED, CHAT_PROMPT, LIST("functions"), LIST("[]")},
    {REFUSED, CHAT_PROMPT, LIST("function_call"), LIST("\"none\"")},
    {REFUSED, CHAT_PROMPT, LIST("web_search_options")},
    {REFUSED, CHAT, LIST("parse_tool_calls"), LIST("true")},
    {REFUSED, CHAT, LIST("chat_parser"), EMPTY},
    {REFUSED, ANTHROPIC, LIST("mcp_servers"), LIST("[]")},
    {NO_EFFECT, RESPONSES, LIST("max_tool_calls")}, /* it counts hosted tools */

    /* ---- The prompt ---- */
    {READ, CHAT_PROMPT | ANTHROPIC, LIST("messages")},
    {READ, CHAT_PROMPT, LIST("continue_final_message", "add_generation_prompt", "modalities")},
    {READ, CONVERSATION, LIST("chat_template_kwargs")},
    {READ, COMPLETIONS, LIST("prompt", "add_special_tokens")},
    {READ, RESPONSES, LIST("input", "instructions")},
    {READ, ANTHROPIC, LIST("system")},
    {REFUSED, CONVERSATION, LIST("add_special_tokens"), LIST("false")},
    {REFUSED, CONVERSATION, LIST("chat_template", "generation_prompt", "documents", "task",
        "input_ids", "previous_input_messages"), EMPTY},
    {REFUSED, OPENAI, LIST("suffix"), LIST("\"\"")},
    {REFUSED, COMPLETIONS, LIST("system", "template", "context", "images", "prompt_embeds"), EMPTY},
    {REFUSED, COMPLETIONS, LIST("raw"), LIST("true")},
    {REFUSED, PROMPTED, LIST("truncate_prompt_tokens")},
    {REFUSED, RESPONSES, LIST("truncation"), LIST("\"disabled\"")},
    {REFUSED, RESPONSES, LIST("context_management"), LIST("[]")},
    {REFUSED, MESSAGES, LIST("compaction")},
    {REFUSED, PROMPTED | EMBEDDINGS, LIST("mm_processor_kwargs", "media_io_kwargs", "images_config",
        "video_config", "doc_split_options", "max_dynamic_patch", "min_dynamic_patch"), LIST("{}")},
    {REFUSED, CHAT_PROMPT, LIST("use_audio_in_video"), LIST("false")},
    /* These say how to truncate a text that outgrows the context. Bough never truncates: a prompt
     * is refused, and a reply ends. */
    {NO_EFFECT, SAMPLING, LIST("num_ctx", "num_keep", "n_keep", "n_discard", "truncate", "shift",
        "truncation_side")},
    {NO_EFFECT, ANTHROPIC, LIST("context_management")},
    {NO_EFFECT, COUNT_TOKENS, LIST("compaction")},

    /* ---- What the response holds ---- */
    {READ, OPENAI, LIST("logprobs", "stream_options", "stream_options.include_usage",
        "stream_options.continuous_usage_stats", "return_progress", "timings_per_token",
        "return_drafted")},
    {READ, CHAT, LIST("top_logprobs")},
    {READ, COMPLETIONS, LIST("echo")},
    {READ, RESPONSES, LIST("include", "metadata")},
    {REFUSED, RESPONSES | MESSAGES, LIST("logprobs"), LIST("false", "0")},
    {REFUSED, GENERATING & ~CHAT, LIST("top_logprobs"), LIST("0")},
    {REFUSED, CONVERSATION, LIST("echo"), LIST("false")},
    {REFUSED, GENERATING, LIST("n_probs"), LIST("0")},
    {REFUSED, GENERATING, LIST("prompt_logprobs", "audio")},
    {REFUSED, GENERATING, LIST("response_fields", "logprob_token_ids"), LIST("[]")},
    {REFUSED, GENERATING | DETOKENIZE, LIST("spaces_between_special_tokens"), LIST("true")},
    {REFUSED, GENERATING, LIST("skip_special_tokens"), LIST("true")},
    {REFUSED, DETOKENIZE, LIST("skip_special_tokens"), LIST("false")},
    {REFUSED, GENERATING, LIST("include_stop_str_in_output", "no_stop_trim", "post_sampling_probs",
        "verbose", "_debug_render_only", "return_tokens", "return_token_ids", "return_token_offsets",
        "return_tokens_as_token_ids", "return_prompt_text", "return_prompt_token_ids",
        "return_input_ids_in_sglext", "return_output_ids_in_sglext", "return_meta_info",
        "return_hidden_states", "return_routed_experts", "return_sampling_mask",
        "return_flat_raw_output_top_logprobs", "return_flat_raw_sampling_mask",
        "return_cached_tokens_details", "return_spec_tokens_details", "return_weight_versions",
        "enable_response_messages", "stream_options.include_internal_content"), LIST("false")},
    {NO_EFFECT, GENERATING, LIST("stream_interval", "sse_ping_interval", "stream_options",
        "stream_options.include_obfuscation")},

    /* ---- Who is asking, which is the scope of the caches: scope.c ---- */
    {READ, GENERATING | COUNT_TOKENS, LIST("cache_salt", "user", "safety_identifier")},
    {REFUSED, GENERATING, LIST("extra_key"), EMPTY}, /* SGLang's other way to keep callers apart */
    {NO_EFFECT, EMBEDDINGS, LIST("cache_salt", "user")},

    /* ---- Services and stored state. One model is served, so any name will do ---- */
    {NO_EFFECT, ANY_ROUTE, LIST("model")},
    {REFUSED, GENERATING | EMBEDDINGS, LIST("lora", "lora_path", "session_params",
        "kv_transfer_params", "ec_transfer_params"), EMPTY},
    {REFUSED, CHAT_PROMPT | RESPONSES, LIST("moderation")},
    {REFUSED, RESPONSES, LIST("previous_response_id", "conversation", "prompt")},
    {REFUSED, RESPONSES, LIST("background"), LIST("false")},
    {REFUSED, ANTHROPIC, LIST("container", "thread.previous_message_id")},
    {NO_EFFECT, PROMPTED, LIST("store", "metadata", "prediction", "prompt_cache_key",
        "prompt_cache_options", "prompt_cache_retention")},
    {NO_EFFECT, RESPONSES, LIST("client_metadata", "access_programs", "background_options", "image",
        "storage_routing")},
    {NO_EFFECT, ANTHROPIC, LIST("cache_control", "diagnostics", "inference_geo", "speed",
        "billing_policy", "fallbacks", "fallback_credit_token", "resumption", "thread",
        "thread.type", "server_timeout_minutes", "user_profile_id", "workspace_id", "betas",
        "anthropic_beta", "anthropic_version", "safeguards")},
    /* These tell another server how to run the model. */
    {NO_EFFECT, SAMPLING | EMBEDDINGS, LIST("keep_alive", "request_id", "rid", "session_id",
        "id_slot", "n_cache_reuse", "backend_sampling", "num_batch", "num_gpu", "main_gpu",
        "use_mmap", "num_thread", "draft_num_predict")},

    /* ---- Embeddings and tokens ---- */
    {READ, EMBEDDINGS, LIST("input", "encoding_format", "dimensions", "truncate", "normalize",
        "use_activation", "embd_normalize", "truncate_prompt_tokens")},
    {REFUSED, EMBEDDINGS, LIST("add_special_tokens"), LIST("true")},
    {REFUSED, EMBEDDINGS, LIST("truncation_side"), LIST("\"right\"")},
    {REFUSED, EMBEDDINGS, LIST("padding"), LIST("\"do_not_pad\"")},
    {REFUSED, EMBEDDINGS, LIST("embed_dtype"), LIST("\"float32\"")},
    {REFUSED, EMBEDDINGS, LIST("endianness"), LIST("\"little\"", "\"native\"")},
    {REFUSED, EMBEDDINGS, LIST("messages", "chat_template", "chat_template_kwargs",
        "embed_overrides", "embed_override_token_id"), EMPTY},
    {READ, TOKENIZE, LIST("content", "add_special", "add_special_tokens", "parse_special",
        "with_pieces")},
    {REFUSED, TOKENIZE, LIST("return_token_strs"), LIST("false")},
    {READ, DETOKENIZE, LIST("tokens")},
};
/* clang-format on */

enum { MAX_NAME = 128, MAX_MEMBERS = 1024 };

static unsigned place_of(const http_exchange *exchange) {
    static const struct {
        const char *path;
        unsigned place;
    } routes[] = {
        {"/v1/chat/completions", CHAT},
        {"/v1/completions", COMPLETIONS},
        {"/v1/responses", RESPONSES},
        {"/v1/messages", MESSAGES},
        {"/v1/messages/count_tokens", COUNT_TOKENS},
        {"/v1/embeddings", EMBEDDINGS},
        {"/apply-template", APPLY_TEMPLATE},
        {"/tokenize", TOKENIZE},
        {"/detokenize", DETOKENIZE},
    };
    unsigned place = 0;
    for (size_t i = 0; i < COUNT_OF(routes); i++)
        if (strcmp(http_path(exchange), routes[i].path) == 0) place = routes[i].place;
    INVARIANT(place);
    return place;
}

/* ---- Refusals ---- */

static const json *value_at(const json *object, const char *name) {
    const char *dot = strchr(name, '.');
    if (!dot) return json_get(object, name);
    char outer[MAX_NAME];
    snprintf(outer, sizeof outer, "%.*s", (int)(dot - name), name);
    return json_get(json_get(object, outer), dot + 1);
}

static bool is_neutral(const json *value, const char *const *neutral) {
    json_kind kind = json_kind_of(value);
    char spelled[64] = "";
    if (kind == JSON_BOOL)
        snprintf(spelled, sizeof spelled, "%s", json_flag(value, false) ? "true" : "false");
    else if (json_is_number(value))
        snprintf(spelled, sizeof spelled, "%.15g", json_number(value, 0) + 0.0); /* -0 is 0 */
    else if (kind == JSON_STRING)
        snprintf(spelled, sizeof spelled, "\"%.60s\"", json_string(value).data);
    else if (!json_count(value))
        snprintf(spelled, sizeof spelled, "%s", kind == JSON_ARRAY ? "[]" : "{}");
    for (; neutral && *neutral; neutral++)
        if (strcmp(*neutral, spelled) == 0 ||
            (strcmp(*neutral, NEGATIVE) == 0 && json_number(value, 0) < 0))
            return true;
    return false;
}

static bool check_refusals(const json *object, unsigned place, bough_error *error) {
    for (const field_row *row = TABLE; row < TABLE + COUNT_OF(TABLE); row++) {
        if (row->fate != REFUSED || !(row->places & place)) continue;
        for (const char *const *name = row->names; *name; name++) {
            const json *value = value_at(object, *name);
            if (!value || is_neutral(value, row->neutral)) continue;
            /* An empty value is not worth suggesting, since leaving the field out does the same. */
            bool has_advice = row->neutral && !strchr("[{", row->neutral[0][0]) &&
                              strcmp(row->neutral[0], "\"\"") != 0;
            return FAIL(error, BOUGH_UNSUPPORTED, "'%s' is not supported; leave it out%s%s", *name,
                        has_advice ? " or set it to " : "", has_advice ? row->neutral[0] : "");
        }
    }
    return true;
}

/* ---- Unknown fields ---- */

/* Whether the table lists `name` for this place or, with `as_start`, any name that starts with
 * it. */
static bool is_listed(const char *name, bool as_start, unsigned place) {
    size_t length = strlen(name) + !as_start;
    for (const field_row *row = TABLE; row < TABLE + COUNT_OF(TABLE); row++)
        for (const char *const *listed = row->names; (row->places & place) && *listed; listed++)
            if (strncmp(*listed, name, length) == 0) return true;
    return false;
}

/* Logs the fields that the table does not list, looking inside an object only if the table lists
 * members of it. `prefix` is "" or ends with a dot. Only the first MAX_MEMBERS fields are checked,
 * which bounds the cost of a huge body. */
static void log_unknown(http_exchange *exchange, const json *object, const char *prefix,
                        unsigned place) {
    json_member member = {0};
    for (int i = 0; i < MAX_MEMBERS && json_next(object, &member); i++) {
        if (!member.value) continue;
        char name[MAX_NAME], inner[MAX_NAME + 1];
        snprintf(name, sizeof name, "%s%s", prefix, member.key);
        snprintf(inner, sizeof inner, "%s.", name);
        if (strchr(member.key, '.') ||
            !is_listed(place == OPTIONS ? member.key : name, false, place))
            unknown_field_log(exchange, name);
        else if (strcmp(name, "options") == 0)
            log_unknown(exchange, member.value, inner, OPTIONS);
        else if (is_listed(inner, true, place))
            log_unknown(exchange, member.value, inner, place);
    }
}

bool field_table_check(const api_call *call, bough_error *error) {
    unsigned place = place_of(call->exchange);
    if (!check_refusals(call->body, place, error)) return false;
    if ((place & GENERATING) && !check_refusals(json_get(call->body, "options"), OPTIONS, error))
        return FAIL_IN(error, "'options'");
    log_unknown(call->exchange, call->body, "", place);
    return true;
}
