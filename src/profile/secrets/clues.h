// What a name says about its value, and what a value says about itself. For secrets/ only.
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <string.h>

#include "profile/secrets/secrets.h"

#define SECRET_MASK "***"
#define QUOTES "\"'`"

typedef struct {
    const char *at, *end;
} slice;

// No judgement reads more of a text than this, which keeps masking linear.
enum { CLUE_MAX_BYTES = 256 };

// "Token" and "key" are everyday words in machine learning, so most names only raise a suspicion,
// and the value has to bear it out.
typedef enum {
    SECRET_NEVER,    // max_tokens, sort_key
    SECRET_POSSIBLE, // key, pad_token, token_2: if the value looks random
    SECRET_PROBABLE, // --key, MY_KEY: also if the value is long and has capitals
    SECRET_LIKELY,   // token, auth: unless the value is short, a number, or like <pad>
    SECRET_CERTAIN,  // api_key, hf_token: unless the value is like `true`, $TOKEN or a path
    SECRET_PASSWORD, // password: also if it is like a path, since people choose any characters
} suspicion;

static inline suspicion at_most(suspicion level, suspicion limit) {
    return level < limit ? level : limit;
}

static inline suspicion at_least(suspicion level, suspicion limit) {
    return level > limit ? level : limit;
}

// For a flag with its dashes, a variable, a header, or a dotted path such as wandb.api_key.
suspicion suspicion_of(slice name);

// Whether the last part of a name is one of the words. Lists of words are written " one two ".
bool name_ends_in(slice name, const char *words);

bool is_secret(slice value, suspicion level);

// Whether the word after a flag is the next flag, or else a value, which may start with a dash too.
bool is_next_flag(slice word, suspicion level);

// Whether it has a long run of letters and digits, as no name that people make up has.
bool looks_generated(slice word);

// If a token of a well-known shape starts at `at`, gives the part of it after the prefix.
bool find_shaped_token(const char *at, slice *body);

// Gives the place after the "Bearer " or the like that a value starts with, or else its start.
const char *skip_scheme(slice value);

// The pass that comes before the scanner's. It appends the text to `out`.
status mask_expressions(const char *text, text_syntax syntax, text_buffer *out);

// These go by ASCII, whatever the locale.
static inline bool is_digit(char c) {
    return c >= '0' && c <= '9';
}

static inline bool is_upper(char c) {
    return c >= 'A' && c <= 'Z';
}

static inline bool is_lower(char c) {
    return c >= 'a' && c <= 'z';
}

static inline bool is_alphanumeric(char c) {
    return is_lower(c) || is_upper(c) || is_digit(c);
}

static inline bool is_one_of(char c, const char *characters) {
    return c && strchr(characters, c);
}

static inline bool is_in_name(char c) {
    return is_alphanumeric(c) || c == '_' || c == '-' || c == '.';
}

// The size of the quotation mark at `at`, which may be tripled, or escaped as in JSON within a
// quoted command. It is 0 if there is none.
static inline size_t quote_size(const char *at) {
    if (*at == '\\') return is_one_of(at[1], QUOTES) ? 2 : 0;
    if (!is_one_of(*at, QUOTES)) return 0;
    return at[1] == *at && at[2] == *at ? 3 : 1;
}

static inline slice slice_of(const char *text) {
    return (slice){text, text + strlen(text)};
}

static inline size_t slice_size(slice s) {
    return (size_t)(s.end - s.at);
}

// Keeps a NUL after the text.
static inline status text_buffer_append(text_buffer *buffer, slice more) {
    size_t size = slice_size(more);
    TRY(vec_reserve(buffer, buffer->count + size + 1));
    // NOLINTNEXTLINE(clang-analyzer-core.NonNullParamChecker): at least one byte was reserved
    memcpy(buffer->at + buffer->count, more.at, size);
    buffer->count += size;
    buffer->at[buffer->count] = '\0';
    return STATUS_OK;
}

// Whether it is one of the words, in either case.
bool is_listed(slice word, const char *words);
