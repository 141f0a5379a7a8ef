/* A reply syntax is the way in which a model writes its reasoning and tool calls. Each is a record
 * in a file of its own, and syntaxes.c lists them. */
#pragma once

#include "chat/syntax/arguments.h"
#include "chat/syntax/input.h"
#include "text/grammar/grammar.h"

struct dict;
struct jinja_run;
struct list;
typedef struct reply_syntax reply_syntax;
typedef struct reply_parser reply_parser;
typedef struct reply_rules reply_rules;

/* A state consumes what input it can. It returns true if the parser has moved on, and its new state
 * should run. */
typedef bool parser_state(reply_parser *parser);

/* Which part of the reply the model is in at the end of the prompt. */
typedef enum {
    START_ANSWER,
    START_REASONING,
    START_UNDECIDED, /* it may open its reasoning itself */
} reply_start;

/* How a reply's reasoning, text and calls follow each other. Most syntaxes share INLINE_LAYOUT. */
typedef struct {
    parser_state *starts[START_UNDECIDED + 1]; /* the first state, for each start */
    parser_state *answer;                      /* the state that reads the answer's text */
    parser_state *after_calls;                 /* the state once a call has ended */
    /* The grammar of a whole reply, from the end of its reasoning. */
    grammar_block (*constrain)(const reply_rules *rules);
    /* Text that takes the prompt from `start` to where the answer begins; NULL if there is none.
     * It may hold markers. */
    const char *(*skip_reasoning)(const reply_syntax *syntax, reply_start start, bool has_tools);

    /* These are set if reasoning, text and calls are messages with a header each. Every marker then
     * counts anywhere, and only a grammar can keep the model from reasoning again. */
    const char *reasoning_header;
    /* Appends the messages that a template must be given ahead of this one, and changes it. */
    void (*split_message)(struct jinja_run *run, struct list *out, struct dict *message);
    bool
        needs_all_members; /* its templates fail on a tool or a result that lacks an optional one */
} reply_layout;

/* Reasoning between two markers, and then text with calls in it. */
extern const reply_layout INLINE_LAYOUT;

/* How calls that have a tag for each argument are read. */
typedef struct {
    patterns functions; /* a function's opening tag, with its name */
    /* A parameter's opening tag, with its name. It sets *kinds if the tag states a type. */
    input_match (*match_parameter)(const reply_parser *parser, kind_set *kinds);
    /* The bytes `before` the match belong to the value, and the caller must consume them. */
    input_match (*find_value_end)(reply_parser *parser);
    /* The closing tags that are skipped after a value and after a function, and those that end a
     * block of calls. */
    patterns value_closers, function_closers, block_closers;
} call_tags;

/* How calls are told from prose when no opener precedes them (see unopened_calls.c). */
typedef struct {
    patterns starts;     /* up to a call, whose name they look ahead for */
    patterns ends;       /* what must follow the last call */
    patterns separators; /* what may lie between two calls */
    /* Models write such calls on purpose. One that begins the answer counts at once, and any other
     * must begin a line. */
    bool are_usual;
} unopened_calls;

/* JSON objects with nothing but a list's brackets around them, and a regular expression that
 * matches an answer that begins with one. `opener` matches what the parser drops before the answer.
 * The text that a grammar sees may begin with the reasoning, where its markers are not tokens. */
extern const unopened_calls BARE_CALLS;
#define BARE_CALL_REGEX(opener)                                                                    \
    "(^|</think>)\\s*" opener "(\\[\\s*)?\\{\\s*(\"type\"\\s*:\\s*\"function\"\\s*,\\s*)?"         \
    "\"name\"\\s*:\\s*\"[^\"]*\"\\s*,\\s*\"(arguments|parameters)\""

/* Calls exactly as the model's templates write them, so that a reply renders to the same text when
 * it comes back as history. These texts may hold markers, and:
 *   (A|B)  Bough writes A, and a grammar allows either
 *   *      the tool's name
 *   #      an id of nine letters and digits, which only a model writes */
typedef struct {
    const char *after_text; /* between an answer's text and its calls */
    const char *before_calls, *before_name, *after_name, *after_arguments, *between, *after_calls;
    const parameter_format *parameters; /* NULL: the arguments are a JSON object */
    /* Optional: a whole call with % for its arguments, if the model names the tool last. Bough
     * writes that, but a grammar needs the name first. */
    const char *reordered;
} call_spelling;

struct reply_syntax {
    const char *name;
    marker_set markers;
    const reply_layout *layout;

    /* Detecting, in prompts whose white space has been taken out. Either may be NULL. */
    const char *sample_call; /* the start of a call of find(city=...), as templates render it */
    const char *request;     /* how a template that renders no calls asks for them */

    /* Parsing. Every list of patterns is optional. */
    patterns openers;      /* what starts a call in the answer */
    patterns heads;        /* after an opener: the name, up to JSON arguments */
    patterns closers;      /* what is dropped after a call */
    const char *json_ends; /* the bytes that end JSON arguments whose last brace is missing */
    patterns answer_openers, answer_closers; /* tags that are dropped around a reasoned answer */
    const call_tags *tags;
    const unopened_calls *unopened;

    /* Rendering and constraining. NULL is an empty text. */
    call_spelling calls;
    const char *before_reasoning, *after_reasoning, *after_answer;
    const char *before_result, *after_result; /* for a template that does not mark a result */
    const char *call_regex; /* matches any text in which the parser would find a call unchecked */
};

/* The syntax that Bough asks for when a template has none that it knows. */
extern const reply_syntax *const DEFAULT_SYNTAX;
extern const reply_syntax *const SYNTAXES[];
extern const size_t SYNTAX_COUNT;

/* The syntax in which a rendered history shows the sample call, and the one that a prompt with
 * tools asks for. NULL if there is none. */
const reply_syntax *syntax_of_call(const char *history);
const reply_syntax *syntax_requested(const char *prompt);

/* The members of a syntax whose markers of reasoning have lines of their own. */
#define THINK_LINES .before_reasoning = THINK_OPEN "\n", .after_reasoning = "\n" THINK_CLOSE "\n\n"
