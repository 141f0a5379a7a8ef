/* Bough: local LLM inference. Open a model, start an engine on it, submit requests, read events.
 *
 * A call that can fail takes a bough_error, and returns false or NULL after filling it in. Text is
 * UTF-8. Zero-initialise every struct; an option that is left at zero gets its default. Every
 * function that closes, stops or frees accepts NULL.
 *
 * The library's soname rises whenever a struct changes, and programs must then be built again. */
#ifndef BOUGH_H
#define BOUGH_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif
#ifdef __GNUC__
#pragma GCC visibility push(default)
#endif

#define BOUGH_VERSION "0.1.0"
/* The version of the library in use. */
const char *bough_version(void);

typedef enum {
    BOUGH_OK,
    BOUGH_INVALID,     /* malformed input: a file, a setting or a request */
    BOUGH_UNSUPPORTED, /* well formed, but beyond what Bough runs */
    BOUGH_NOT_FOUND,
    BOUGH_TOO_LONG, /* the prompt does not fit the context */
    BOUGH_BUSY,     /* the queue is full; try again later */
    BOUGH_NO_MEMORY,
    BOUGH_IO,
    BOUGH_CANCELLED,
} bough_status;

typedef struct {
    bough_status status;
    char message[1024];
} bough_error;

typedef int32_t bough_token;

/* ---- Model: weights on a device, a tokenizer and a chat template ---- */

typedef struct bough_model bough_model;

typedef struct {
    const char *path;  /* a GGUF file or a Hugging Face safetensors folder */
    const char *quant; /* quantise float weights at load: "q8_0", "q4_k", ...; NULL: as stored */
    /* "auto" uses a GPU that passes a self-check, and the CPU for layers that do not fit. The other
     * values are "cpu", "cpu:" and a kernel set, "vulkan:" and a number, or a list such as
     * "vulkan:0,cpu". The devices of a list are filled in order, or share the layers in the given
     * proportions: "vulkan:0=3,cpu=1". */
    const char *device;
    int threads;
    /* A folder for quantised copies of the model, so that later loads need not quantise again. A
     * copy that cannot be read or written never fails a load. NULL: nothing is written. */
    const char *prepared_folder;
    /* The limits that the engine will be started with. A model that cannot meet them is refused
     * before its weights are loaded. */
    int context, parallel;
    uint64_t max_memory;
    /* The drafter for speculative decoding: "off"; "lookup" for prompt lookup; "mtp" for the
     * model's own multi-token prediction head; or the path of a block drafter, or of a small draft
     * model with the same tokenizer. Prompt lookup also runs alongside "mtp" or a path. NULL or
     * "auto": "mtp" if the model has the head, else "lookup". No choice changes a reply. */
    const char *draft;
    /* The KV cache type: "f16", "q8_0" or "q4_0". NULL or "auto": "q8_0" if the weights are
     * quantised, else "f16"; keys that have a bias stay "f16". If set, `key_type` and `value_type`
     * override `kv_type`. */
    const char *kv_type, *key_type, *value_type;
    /* The vision tower: the path of an mmproj GGUF file, or "off". NULL or "auto": the one in the
     * model's own files, or in an mmproj file beside its GGUF, if there is one that works. */
    const char *mmproj;
    /* How many of the last layers go on GPUs: a number or "all". NULL or "auto": those that fit. */
    const char *gpu_layers;
    /* A folder in which a GPU's compiled shaders are kept. NULL: nothing is written. */
    const char *shader_folder;
} bough_model_options;

typedef struct {
    bough_token token;
    float bias;
} bough_logit_bias;

typedef struct {
    float temperature;    /* 0: greedy */
    int top_k;            /* 0: off */
    float top_p;          /* 1: off */
    float min_p;          /* 0: off */
    float repeat_penalty; /* 1: off. Applies to the last repeat_last_n tokens, prompt included */
    int repeat_last_n;    /* -1: all of them */
    float presence_penalty, frequency_penalty; /* 0: off. Count the reply's tokens only */
    uint64_t seed;
    const bough_logit_bias *logit_bias;
    size_t logit_bias_count;
} bough_sampling;

typedef struct {
    const char *architecture;
    const char *device; /* as chosen: "cpu:avx2", or with layers "vulkan:0=40,cpu:avx2=24" */
    int threads;
    int vocabulary;
    int context; /* the context length that the model was trained for */
    uint64_t parameters, weight_bytes, kv_bytes_per_token;
    bough_sampling sampling; /* the defaults from the model's own files; start from a copy */
    const char *draft;       /* "off", "lookup", "mtp", "model", "dflash", "dflash2" or "dspark" */
    const char *key_type, *value_type; /* as chosen: "f16", "q8_0" or "q4_0" */
    bough_token image_token; /* stands for an image in a prompt; -1 if the model takes none */
    const char *device_note; /* NULL, or why "auto" chose no GPU, or a warning about a GPU */
} bough_model_info;

bough_model *bough_model_open(const bough_model_options *options, bough_error *error);
void bough_model_close(bough_model *model);
const bough_model_info *bough_model_describe(const bough_model *model);

enum {
    BOUGH_ADD_SPECIAL = 1,   /* add what the model puts around a text, such as BOS */
    BOUGH_PARSE_SPECIAL = 2, /* parse the text of control tokens into those tokens */
};

/* Both are thread-safe. Release the result with bough_free. The text ends with a NUL, which
 * `length` does not count. */
bool bough_tokenize(const bough_model *model, const char *text, size_t length, unsigned flags,
                    bough_token **tokens, size_t *count, bough_error *error);
bool bough_detokenize(const bough_model *model, const bough_token *tokens, size_t count,
                      char **text, size_t *length, bough_error *error);
void bough_free(void *memory);

/* ---- Chat: a conversation as a prompt ---- */

typedef struct {
    const char *role; /* "system", "user" or "assistant" */
    const char *text; /* never parsed for control tokens */
    /* The number of images before a user's text. The request supplies them, in the same order. */
    size_t image_count;
} bough_message;

typedef struct {
    const bough_message *messages;
    size_t message_count;
    /* Enables reasoning, if the model supports it. The reply's text then starts with the
     * reasoning. */
    bool thinking;
} bough_chat_options;

/* Applies the model's chat template, and opens the assistant's turn. Submit the tokens with
 * `new_text`, and release them with bough_free. Thread-safe. */
bool bough_chat_prompt(const bough_model *model, const bough_chat_options *options,
                       bough_token **tokens, size_t *count, bough_error *error);

/* ---- Engine: one thread that runs all requests in shared passes ---- */

typedef struct bough_engine bough_engine;

typedef struct {
    int context;  /* max tokens in one request, prompt and reply together */
    int parallel; /* max concurrent requests; the others queue. 0: up to 16, as they fit */
    /* The limit in bytes for weights, drafter, scratch, KV and the prefix cache together. 0: the
     * memory that is free. */
    uint64_t max_memory;
    /* A folder that keeps the prefix cache on disk between runs, and its size limit in bytes. A
     * disk error never fails a request. NULL: nothing is written. */
    const char *cache_folder;
    uint64_t cache_disk;
} bough_engine_options;

/* A model serves one engine at a time and must outlive it. */
bough_engine *bough_engine_start(bough_model *model, const bough_engine_options *options,
                                 bough_error *error);
/* Every request must have been closed. Waits for writes to the disk cache to finish. */
void bough_engine_stop(bough_engine *engine);
int bough_engine_context(const bough_engine *engine);

/* ---- Grammar: the form that a reply must have ---- */

typedef struct bough_grammar bough_grammar;

/* Compiles a grammar for JSON values that satisfy a JSON Schema. A keyword that cannot be enforced
 * is an error if `strict`, and is otherwise ignored. Any number of requests may share the result,
 * on any model. */
bough_grammar *bough_grammar_from_schema(const char *schema, size_t length, bool strict,
                                         bough_error *error);
/* Releases the caller's reference. Requests that still use the grammar keep it alive. */
void bough_grammar_free(bough_grammar *self);

/* ---- Requests and their events ---- */

typedef struct bough_request bough_request;

enum { BOUGH_MAX_TOP_LOGPROBS = 20 };

/* The markers around the reasoning that may precede a reply's answer. Without `close`, the reply
 * has no reasoning. */
typedef struct {
    /* The reply has reasoning if it starts with `open`. An empty `open` means that the prompt has
     * already opened the reasoning. */
    const bough_token *open, *close;
    size_t open_count, close_count;
    int budget; /* max reasoning tokens, after which `close` is forced; 0: no limit */
} bough_reasoning;

/* The contents of a JPEG, PNG or WebP file. */
typedef struct {
    const void *data;
    size_t size; /* in bytes */
} bough_image;

typedef struct {
    const bough_token *prompt;
    size_t prompt_count;
    int max_tokens;  /* 0: until the model stops or the context is full */
    bool ignore_eos; /* never pick a token that ends the model's turn */
    /* The reply starts a new text, such as a chat message, instead of continuing the prompt. Its
     * first space is dropped if the tokenizer puts a space before every text. */
    bool new_text;
    const char *const *stop; /* the reply ends before the first of these strings */
    size_t stop_count;
    bool logprobs; /* report log-probabilities, taken before any sampling setting applies */
    int top_logprobs;
    bough_sampling sampling;
    int priority; /* lower runs sooner; 0 is usual. A request gains priority while it waits */
    /* Neither read nor write the prefix cache, and do not use this reply for later drafts. */
    bool no_cache;
    /* Constrains the reply from its first token, or from the end of the reasoning; NULL: any text.
     * The reply ends with BOUGH_FINISH_END only where the grammar is complete. */
    const bough_grammar *grammar;
    bough_reasoning reasoning;
    bool prompt_logprobs; /* see bough_prompt_logprobs. Needs `logprobs`, and implies `no_cache` */
    /* The nth image replaces the prompt's nth image_token, and expands to as many tokens as it
     * needs. bough_submit fails if a file cannot be decoded. */
    const bough_image *images;
    size_t image_count;
    /* Requests share the prefix cache, drafts from earlier replies and decoded images only if this
     * text is the same. Give each caller its own, and a secret one if you can: the disk cache's
     * keys depend on it. NULL is the same as "". */
    const char *scope;
    /* Up to 64 tokens that end the reply with BOUGH_FINISH_STOP, and are left out of it. */
    const bough_token *stop_tokens;
    size_t stop_token_count;
} bough_request_options;

typedef struct {
    bough_token token;
    float logprob;
} bough_logprob;

typedef enum { BOUGH_EVENT_TOKEN, BOUGH_EVENT_DONE, BOUGH_EVENT_ERROR } bough_event_kind;

typedef enum {
    BOUGH_FINISH_END,    /* the model ended its turn */
    BOUGH_FINISH_STOP,   /* a stop string or a stop token */
    BOUGH_FINISH_LENGTH, /* max_tokens was reached, or the context is full */
} bough_finish;

typedef struct {
    int prompt_tokens, reply_tokens; /* the reply's count includes a token that ended it */
    double prompt_ms;                /* from the start of prefill to the first token */
    double reply_ms;                 /* from the first token to the last */
    int reply_passes;                /* forward passes after the one that gave the first token */
    int drafted, accepted;           /* draft tokens verified, and accepted, in those passes */
    int cached_tokens;               /* prompt tokens taken from the prefix cache */
} bough_usage;

/* Pointers in an event last until the next call on its request. */
typedef struct {
    bough_event_kind kind;
    /* TOKEN and DONE: text that became final, in whole characters. It is empty while a character
     * is incomplete or a stop string may be starting. */
    const char *text;
    size_t length;
    /* TOKEN only. The token that ends the model's turn has no event. */
    bough_logprob chosen;
    const bough_logprob *top; /* the likeliest first */
    int top_count;
    bool drafted; /* the token is an accepted draft, so its pass also gave the next token */
    /* DONE */
    bough_finish finish;
    bough_usage usage;
    /* ERROR */
    const bough_error *error;
} bough_event;

/* Thread-safe. Checks and copies the options: a bad request fails here, before any event. */
bough_request *bough_submit(bough_engine *engine, const bough_request_options *options,
                            bough_error *error);
/* Waits for the next event. Returns false if none came within timeout_ms (negative: no timeout).
 * DONE or ERROR is the last event. */
bool bough_next(bough_request *request, int timeout_ms, bough_event *event);
/* Returns the log-probability of the prompt's token at `position` (1 or more), followed by the
 * *top_count likeliest tokens there. The request must have set `prompt_logprobs`, and a TOKEN or
 * DONE event must have come. The array lasts as long as the request. */
const bough_logprob *bough_prompt_logprobs(const bough_request *request, size_t position,
                                           int *top_count);
/* Frees the request; unfinished work stops within one pass. */
void bough_request_close(bough_request *request);

/* ---- Embeddings: a vector for each text, from a BERT model ---- */

typedef struct bough_embedder bough_embedder;

typedef struct {
    const char *path, *quant; /* as for a model */
    /* If not NULL, the embedder shares this model's device, threads and memory, and runs between
     * the passes of its engine. Open the embedder before that engine starts, and close it after the
     * engine has stopped. */
    bough_model *beside;
    /* These three apply only without `beside`. "auto" means the CPU, and only the first device of a
     * list is used. */
    const char *device, *shader_folder;
    int threads;
    uint64_t max_memory; /* opening fails if the embedder needs more */
} bough_embedder_options;

typedef struct {
    const char *architecture, *device;
    const char *pooling; /* "mean", "cls", "last" or "max" */
    int threads, vocabulary, dimensions;
    int context; /* max tokens in one input */
    uint64_t parameters, weight_bytes;
} bough_embedder_info;

bough_embedder *bough_embedder_open(const bough_embedder_options *options, bough_error *error);
void bough_embedder_close(bough_embedder *embedder);
const bough_embedder_info *bough_embedder_describe(const bough_embedder *embedder);

/* Either a text, to which the model's special tokens are added, or tokens, used as they are. */
typedef struct {
    const char *text;
    size_t length;
    const bough_token *tokens;
    size_t token_count;
} bough_embed_input;

typedef struct {
    const bough_embed_input *inputs;
    size_t input_count;
    int dimensions;    /* the number of leading values to keep of each vector; 0: all */
    bool truncate;     /* cut an input that is too long, rather than fail with BOUGH_TOO_LONG */
    bool unnormalized; /* do not scale the vectors to length 1 */
    /* If not NULL, this is polled about ten times a second. Returning true fails the call with
     * BOUGH_CANCELLED. */
    bool (*cancelled)(void *user_data);
    void *user_data;
} bough_embed_options;

/* Thread-safe. Blocks until `vectors` holds [input][dimensions]. A vector's bits depend only on its
 * own input and the device. `token_count`, if not NULL, gets the total for all inputs. */
bool bough_embed(bough_embedder *embedder, const bough_embed_options *options, float *vectors,
                 size_t *token_count, bough_error *error);

#ifdef __GNUC__
#pragma GCC visibility pop
#endif
#ifdef __cplusplus
}
#endif
#endif
