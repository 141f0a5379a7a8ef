/* Bough: local LLM inference. Open a model, start an engine on it, submit requests, read events.
 *
 * A call that can fail takes a bough_error, and returns false or NULL after filling it in.
 * Text is UTF-8. Start every struct from zero, which in options means "choose for me". Whatever
 * closes, stops or frees accepts NULL.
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
    /* "auto": a GPU that passes a self-check, with the CPU for layers that do not fit. "cpu",
     * "cpu:" and a kernel set, "vulkan:" and a number, or a list such as "vulkan:0,cpu". A list is
     * filled in order, or in proportion: "vulkan:0=3,cpu=1". */
    const char *device;
    int threads;
    /* A folder in which to keep what `quant` makes, so that later loads only read it. Trouble with
     * that copy never fails a load. NULL: nothing is written. */
    const char *prepared_folder;
    /* What the engine will be asked for: a model that cannot have it is refused before it loads. */
    int context, parallel;
    uint64_t max_memory;
    /* Who guesses ahead: "off"; "lookup", in the text so far; or, beside look-up, "mtp" for the
     * model's own head, or the path of a block drafter or of a small model with the same tokenizer.
     * NULL or "auto": "mtp" if the model has the head, else "lookup". No choice changes a reply. */
    const char *draft;
    /* How keys and values are stored: "f16", "q8_0" or "q4_0". NULL or "auto": "q8_0" beside
     * quantised weights, else "f16". The other two, if not NULL, win for keys or for values. */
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
    int context; /* positions that the model was trained for */
    uint64_t parameters, weight_bytes, kv_bytes_per_token;
    bough_sampling sampling; /* the defaults from the model's own files; start from a copy */
    const char *draft;       /* "off", "lookup", "mtp", "model", "dflash", "dflash2" or "dspark" */
    const char *key_type, *value_type; /* as chosen: "f16", "q8_0" or "q4_0" */
    bough_token image_token; /* stands for an image in a prompt; -1 if the model takes none */
    const char *device_note; /* NULL, or why "auto" took no GPU, or what is amiss with one */
} bough_model_info;

bough_model *bough_model_open(const bough_model_options *options, bough_error *error);
void bough_model_close(bough_model *model);
const bough_model_info *bough_model_describe(const bough_model *model);

enum {
    BOUGH_ADD_SPECIAL = 1,   /* add what the model puts around a text, such as BOS */
    BOUGH_PARSE_SPECIAL = 2, /* read control tokens in the text as such */
};

/* Both are thread-safe. Release the result with bough_free. Text ends with an uncounted NUL. */
bool bough_tokenize(const bough_model *model, const char *text, size_t length, unsigned flags,
                    bough_token **tokens, size_t *count, bough_error *error);
bool bough_detokenize(const bough_model *model, const bough_token *tokens, size_t count,
                      char **text, size_t *length, bough_error *error);
void bough_free(void *memory);

/* ---- Chat: a conversation as a prompt ---- */

typedef struct {
    const char *role; /* "system", "user" or "assistant" */
    const char *text; /* never read as control tokens */
    /* So many images come before a user's text. The request brings them, in the same order. */
    size_t image_count;
} bough_message;

typedef struct {
    const bough_message *messages;
    size_t message_count;
    /* Let a model that can reason do so. Its reasoning then starts the reply's text. */
    bool thinking;
} bough_chat_options;

/* Applies the model's chat template, and opens the assistant's turn. Submit the tokens with
 * `new_text`, and release them with bough_free. Thread-safe. */
bool bough_chat_prompt(const bough_model *model, const bough_chat_options *options,
                       bough_token **tokens, size_t *count, bough_error *error);

/* ---- Engine: one thread that runs all requests in shared passes ---- */

typedef struct bough_engine bough_engine;

typedef struct {
    int context;  /* most tokens in one request, prompt and reply together */
    int parallel; /* most requests running at once; the others queue. 0: up to 16, as they fit */
    /* Bytes for everything: weights, drafter, scratch, KV and the prefix cache. 0: what is free. */
    uint64_t max_memory;
    /* A folder in which the prefix cache outlives the engine, and the most bytes that it may hold.
     * Trouble with it only costs time. NULL: nothing is written. */
    const char *cache_folder;
    uint64_t cache_disk;
} bough_engine_options;

/* A model serves one engine at a time and must outlive it. */
bough_engine *bough_engine_start(bough_model *model, const bough_engine_options *options,
                                 bough_error *error);
/* Every request must have been closed. Finishes writing the cache first. */
void bough_engine_stop(bough_engine *engine);
int bough_engine_context(const bough_engine *engine);

/* ---- Grammar: the form that a reply must have ---- */

typedef struct bough_grammar bough_grammar;

/* A JSON value that satisfies a JSON Schema. A keyword that cannot be enforced is refused if
 * `strict`, and else ignored. Any number of requests may share the result, on any model. */
bough_grammar *bough_grammar_from_schema(const char *schema, size_t length, bool strict,
                                         bough_error *error);
/* Requests that use it keep it alive. */
void bough_grammar_free(bough_grammar *self);

/* ---- Requests and their events ---- */

typedef struct bough_request bough_request;

enum { BOUGH_MAX_TOP_LOGPROBS = 20 };

/* The reasoning that may come before a reply's answer. Without `close`, there is none. */
typedef struct {
    /* The reply reasons if it starts with `open`, or if that is empty: the prompt has opened it. */
    const bough_token *open, *close;
    size_t open_count, close_count;
    int budget; /* after so many tokens of it, `close` is forced; 0: no limit */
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
    /* The reply is a text of its own, such as a chat message, and not the prompt's continuation:
     * it drops its first space if the tokenizer puts one before every text. */
    bool new_text;
    const char *const *stop; /* the reply ends before the first of these strings */
    size_t stop_count;
    bool logprobs; /* of the model's own distribution, before any sampling setting */
    int top_logprobs;
    bough_sampling sampling;
    int priority; /* lower runs sooner; 0 is usual. Waiting raises it, so nothing starves */
    /* Neither read the prefix cache nor add to it, nor draft from this reply later. */
    bool no_cache;
    /* Holds from the first token, or from the end of the reasoning; NULL: any text. The reply ends
     * with BOUGH_FINISH_END only where the grammar is complete. */
    const bough_grammar *grammar;
    bough_reasoning reasoning;
    bool prompt_logprobs; /* see bough_prompt_logprobs. Needs `logprobs`, and implies `no_cache` */
    /* The nth takes the place of the prompt's nth image_token, with as many tokens as it needs. A
     * file that cannot be decoded fails bough_submit. */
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
    BOUGH_FINISH_STOP,   /* a stop string */
    BOUGH_FINISH_LENGTH, /* max_tokens, or the context is full */
} bough_finish;

typedef struct {
    int prompt_tokens, reply_tokens; /* the reply's count includes a token that ended it */
    double prompt_ms;                /* from the start of prefill to the first token */
    double reply_ms;                 /* from the first token to the last */
    int reply_passes;                /* of the model, after the one that gave the first token */
    int drafted, accepted;           /* guesses that those passes checked, and kept */
    int cached_tokens;               /* of the prompt, taken from the prefix cache */
} bough_usage;

/* Pointers in an event last until the next call on its request. */
typedef struct {
    bough_event_kind kind;
    /* TOKEN and DONE: text that became final, in whole characters. It is empty while a character
     * is incomplete or a stop string may be starting. */
    const char *text;
    size_t length;
    /* TOKEN; the token that ends the model's turn has no event. */
    bough_logprob chosen;
    const bough_logprob *top; /* the likeliest first */
    int top_count;
    bool drafted; /* it had been guessed, so the pass that picked it also gave the next token */
    /* DONE */
    bough_finish finish;
    bough_usage usage;
    /* ERROR */
    const bough_error *error;
} bough_event;

/* Thread-safe. Checks and copies the options: a bad request fails here, before any event. */
bough_request *bough_submit(bough_engine *engine, const bough_request_options *options,
                            bough_error *error);
/* False if no event came within timeout_ms (negative: wait). DONE or ERROR is the last event. */
bool bough_next(bough_request *request, int timeout_ms, bough_event *event);
/* If they were asked for, once a TOKEN or DONE event has come: the prompt's token at a position
 * from 1 on, then the *top_count likeliest there. The array lasts as long as the request. */
const bough_logprob *bough_prompt_logprobs(const bough_request *request, size_t position,
                                           int *top_count);
/* Frees the request; unfinished work stops within one pass. */
void bough_request_close(bough_request *request);

/* ---- Embeddings: a vector for each text, from a BERT model ---- */

typedef struct bough_embedder bough_embedder;

typedef struct {
    const char *path, *quant; /* as for a model */
    /* If not NULL, it shares this model's device, threads and memory, and runs between the passes
     * of its engine. Open it before that engine starts, and close it after the engine has stopped.
     */
    bough_model *beside;
    /* These three count only without `beside`. "auto" is the CPU; of a list, it takes the first. */
    const char *device, *shader_folder;
    int threads;
    uint64_t max_memory; /* it is refused if it needs more */
} bough_embedder_options;

typedef struct {
    const char *architecture, *device;
    const char *pooling; /* "mean", "cls", "last" or "max" */
    int threads, vocabulary, dimensions;
    int context; /* most tokens in one input */
    uint64_t parameters, weight_bytes;
} bough_embedder_info;

bough_embedder *bough_embedder_open(const bough_embedder_options *options, bough_error *error);
void bough_embedder_close(bough_embedder *embedder);
const bough_embedder_info *bough_embedder_describe(const bough_embedder *embedder);

/* Either a text, which gets the model's markers around it, or tokens, which are used as they are.
 */
typedef struct {
    const char *text;
    size_t length;
    const bough_token *tokens;
    size_t token_count;
} bough_embed_input;

typedef struct {
    const bough_embed_input *inputs;
    size_t input_count;
    int dimensions;    /* keep only so many of each vector's first values; 0: all */
    bool truncate;     /* cut an input that is too long, rather than fail with BOUGH_TOO_LONG */
    bool unnormalized; /* do not scale the vectors to length 1 */
    /* If not NULL, it is asked some ten times a second; true fails the call with BOUGH_CANCELLED.
     */
    bool (*cancelled)(void *user_data);
    void *user_data;
} bough_embed_options;

/* Thread-safe; it returns when `vectors` holds [input][dimensions]. A vector's bits depend only on
 * its own input and the device. `token_count`, if not NULL, gets the count for all inputs. */
bool bough_embed(bough_embedder *embedder, const bough_embed_options *options, float *vectors,
                 size_t *token_count, bough_error *error);

#ifdef __GNUC__
#pragma GCC visibility pop
#endif
#ifdef __cplusplus
}
#endif
#endif
