#include "server/content/content.h"

#include "base/memory.h"
#include "base/numbers.h"
#include "base/utf8.h"
#include "engine/engine.h"
#include "engine/images/multimodal_prompt.h"
#include "server/content/base64.h"
#include "server/content/images.h"
#include "server/content/pdf.h"
#include "server/content/stand_in.h"
#include "server/request/fields.h"
#include "server/request/scope.h"

/* Limits for one request. A small PDF can expand to much text, so the body's size limit is not
 * enough. */
enum { MAX_PDFS = 1024, MAX_PDF_TEXT = 8 << 20 };

static bool leave_out(content_reader *reader, const char *what, const char *why) {
    stand_in_left_out(reader->script, what, why);
    return true;
}

static bool is_files_fault(const bough_error *error) {
    return error->status == BOUGH_INVALID || error->status == BOUGH_UNSUPPORTED;
}

/* If the file itself is at fault, the model is told why it was left out. Any other error fails the
 * request. */
static bool leave_out_bad_file(content_reader *reader, const char *what, const bough_error *error) {
    return is_files_fault(error) && leave_out(reader, what, error->message);
}

/* ---- Text ---- */

static bool read_member(content_reader *reader, const json *part, const char *name,
                        bough_error *error) {
    slice text;
    if (!field_text(part, name, &text, error)) return false;
    transcript_text(reader->script, text);
    return true;
}

static bool read_text(content_reader *reader, const json *part, bough_error *error) {
    return read_member(reader, part, "text", error);
}

static bool read_refusal(content_reader *reader, const json *part, bough_error *error) {
    return read_member(reader, part, "refusal", error);
}

/* Adds "[LABEL: TEXT]", unless the text is empty. */
static void add_label(content_reader *reader, const char *label, slice text) {
    buffer line = {0};
    if (text.length) buffer_format(&line, "[%s: %s]", label, text.data);
    transcript_line(reader->script, &line);
}

static bool read_search_result(content_reader *reader, const json *part, bough_error *error) {
    add_label(reader, "Search result", json_text(part, "title"));
    add_label(reader, "Source", json_text(part, "source"));
    return content_read(reader, part, "content", content_read_part, error);
}

/* ---- Images ---- */

/* Has the engine validate the image that was added last, and drops the image if that fails. */
static bool check_last_image(content_reader *reader, bough_error *error) {
    const api_call *call = reader->call;
    image_list *images = &reader->script->images;
    buffer scope = {0};
    bool ok = http_still_wanted(call->exchange, error) && scope_read(call, &scope, error);
    const bough_request_options alone = {
        .prompt = &bough_model_describe(call->served->model)->image_token,
        .prompt_count = 1,
        .images = &images->items[images->count - 1],
        .image_count = 1,
        .scope = scope.data};
    size_t tokens;
    ok = ok && engine_count_prompt(call->served->engine, &alone, &tokens, error);
    if (!ok) free((void *)images->items[--images->count].data);
    buffer_free(&scope);
    /* The engine numbers the images of this one-image request, which would mislead the client. */
    static const char numbering[] = "image 1 of 1: ";
    if (!ok && slice_starts_with(slice_of(error->message), numbering)) {
        const bough_error numbered = *error;
        error_set(error, numbered.status, "%s", numbered.message + strlen(numbering));
    }
    return ok;
}

/* Why an image cannot be used at this place, or NULL if it can. */
static const char *why_no_image(const content_reader *reader) {
    bough_error ignored;
    if (!transcript_has_role(reader->script, "user") &&
        !transcript_has_role(reader->script, "tool"))
        return "only a user's message or a tool's result can show one";
    if (reader->newest) return NULL;
    if (!engine_check_vision(reader->call->served->engine, &ignored))
        return "this model cannot see images";
    return reader->images < MAX_IMAGES ? NULL : "the conversation has too many images";
}

static bool load_image(content_reader *reader, const json *part, bough_error *error) {
    if (!image_read_part(part, &reader->script->images, error)) return false;
    return (reader->newest && !reader->image_refusal) || check_last_image(reader, error);
}

static bool read_image(content_reader *reader, const json *part, bough_error *error) {
    const char *why = why_no_image(reader);
    if (why) return leave_out(reader, "An image", why);
    reader->images++;
    if (load_image(reader, part, error)) {
        transcript_image(reader->script);
        return true;
    }
    if (!reader->newest) return leave_out_bad_file(reader, "An image", error);
    if (reader->image_refusal && is_files_fault(error))
        error_prefix(error, "%s", reader->image_refusal);
    return false;
}

/* ---- Documents ---- */

static bool read_pdf(content_reader *reader, slice contents, bough_error *error) {
    static const char *const causes[] = {
        [PDF_NO_POPPLER] =
            "the server needs Poppler's pdftotext to read it, which is not installed",
        [PDF_NO_TEXT] = "it holds no text, and may be a scan",
        [PDF_UNREADABLE] = "it is damaged, or needs a password",
        [PDF_TOO_MUCH_TEXT] = "it has more than 4 MiB of text",
        [PDF_TOO_COSTLY] = "reading it takes too much time or memory",
    };
    if (reader->pdfs == MAX_PDFS || reader->pdf_text >= MAX_PDF_TEXT)
        return leave_out(reader, "A PDF", "the conversation has too many PDFs");
    reader->pdfs++;
    pdf_outcome outcome;
    buffer text = {0};
    bool ok = pdf_read(reader->call, contents, &outcome, &text, error);
    reader->pdf_text += text.length;
    transcript_line(reader->script, &text);
    return ok && (outcome == PDF_READ || leave_out(reader, "A PDF", causes[outcome]));
}

/* The file's type is detected from its bytes, whatever its name or stated type. */
static bool read_decoded_file(content_reader *reader, slice contents, bough_error *error) {
    bool is_text =
        strlen(contents.data) == contents.length && utf8_valid_length(contents) == contents.length;
    if (is_text ? slice_starts_with(contents, "%PDF-") : is_pdf(contents))
        return read_pdf(reader, contents, error);
    if (!is_text) return leave_out(reader, "A file", "it is neither a PDF nor UTF-8 text");
    transcript_text(reader->script, utf8_skip_bom(contents));
    return true;
}

static bool read_encoded_file(content_reader *reader, const json *data, bough_error *error) {
    if (json_kind_of(data) != JSON_STRING)
        return leave_out(reader, "A file",
                         "only its URL or id was sent, and this server fetches nothing");
    buffer contents = {0};
    bool ok = base64_read_file(json_string(data), &contents, error)
                  ? read_decoded_file(reader, buffer_view(&contents), error)
                  : leave_out_bad_file(reader, "A file", error);
    buffer_free(&contents);
    return ok;
}

/* Reads Anthropic's "document" block. */
static bool read_document(content_reader *reader, const json *part, bough_error *error) {
    const json *source = json_get(part, "source");
    slice type = json_text(source, "type"), url = json_text(source, "url");
    add_label(reader, "Document", json_text(part, "title"));
    add_label(reader, "Context", json_text(part, "context"));
    if (slice_is(type, "text")) return read_member(reader, source, "data", error);
    if (slice_is(type, "content"))
        return content_read(reader, source, "content", content_read_part, error);
    return read_encoded_file(reader, json_get(source, is_data_url(url) ? "url" : "data"), error);
}

/* Reads OpenAI's file part. Chat Completions nests its members under "file". */
static bool read_file(content_reader *reader, const json *part, bough_error *error) {
    if (json_get(part, "file")) part = json_get(part, "file");
    bool in_url = is_data_url(json_text(part, "file_url"));
    add_label(reader, "Document", json_text(part, "filename"));
    return read_encoded_file(reader, json_get(part, in_url ? "file_url" : "file_data"), error);
}

/* ---- Any part ---- */

static const struct {
    const char *type;
    part_reader *read;
    const char *what, *why; /* set for parts that are always left out */
} PARTS[] = {
    {"text", read_text},
    {"input_text", read_text},
    {"output_text", read_text},
    {"refusal", read_refusal},
    {"search_result", read_search_result},
    {"image", read_image},
    {"image_url", read_image},
    {"input_image", read_image},
    {"computer_screenshot", read_image},
    {"document", read_document},
    {"file", read_file},
    {"input_file", read_file},
    {"input_audio", .what = "A sound", .why = "this model cannot hear"},
    {"audio_url", .what = "A sound", .why = "this model cannot hear"},
    {"video_url", .what = "A video", .why = "this model cannot watch videos"},
    {"input_video_reference", .what = "A video", .why = "this model cannot watch videos"},
    {"encrypted_content", .what = "A text", .why = "another server encrypted it"},
};

bool content_read_part(content_reader *reader, const json *part, bough_error *error) {
    slice type;
    if (!field_text(part, "type", &type, error)) return false;
    for (size_t i = 0; i < COUNT_OF(PARTS); i++)
        if (slice_is(type, PARTS[i].type))
            return PARTS[i].read ? PARTS[i].read(reader, part, error)
                                 : leave_out(reader, PARTS[i].what, PARTS[i].why);
    stand_in_item(reader->script, part);
    return true;
}

bool content_read(content_reader *reader, const json *object, const char *name, part_reader *read,
                  bough_error *error) {
    const json *content = json_get(object, name);
    if (content && json_kind_of(content) != JSON_STRING && json_kind_of(content) != JSON_ARRAY)
        return field_mismatch(name, "a string or an array of parts", content, error);
    transcript_text(reader->script, json_string(content));
    for (size_t i = 0; i < json_count(content); i++)
        if (!read(reader, json_at(content, i), error)) return FAIL_IN(error, "%s[%zu]", name, i);
    return true;
}
