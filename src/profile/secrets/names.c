// Judges a name by its parts: "wandb.apiKey2" has wandb, api and key. The last part says what the
// value is, and the one before says what it is for.
#include "profile/secrets/clues.h"

#include <strings.h>

#include "base/numbers.h"

enum { WORD_MAX_BYTES = 24 };

// What makes a token, a key or a pass into a credential.
static const char credential_uses[] =
    " api access secret private auth oauth bearer refresh session security sas client app account"
    " admin root db database smtp mail proxy license licence signing encryption subscription"
    " storage service bot login registry hf hub huggingface wandb comet neptune mlflow openai"
    " anthropic cohere gemini ngc kaggle aws azure gh github gitlab slack redis mysql pg"
    " ssh ftp master ";

// What makes one into part of a model or of its data.
static const char everyday_uses[] =
    " pad eos bos eot eod unk sep cls mask stop start end special sentinel blank image video audio"
    " prefix suffix placeholder initializer instance class trigger modifier next last first new"
    " per max min num n top sort cache group join primary foreign partition index text label input"
    " output target source metric state dict json column prompt rng prng random public forward"
    " backward dataset data ckpt checkpoint run think reward loss ";

// What makes a name say something about a secret, such as where it is, and not give it.
static const char descriptions[] = " file path dir name env var url type len length size dim ids ";

// The same, but these may give it after all, as auth_header does.
static const char loose_descriptions[] = " stdin prompt header field policy uri ";

// Each is looked for in the plural too. A setting is a flag, or a name in capitals.
#define NOUN(text) text, sizeof(text) - 1
static const struct {
    const char *noun;
    size_t size;
    suspicion level, of_setting; // where the use is not known
    bool is_also_ending;         // as in PGPASSWORD and apikey
} nouns[] = {
    {NOUN("password"), SECRET_PASSWORD, SECRET_PASSWORD, true},
    {NOUN("passwd"), SECRET_PASSWORD, SECRET_PASSWORD, true},
    {NOUN("passphrase"), SECRET_PASSWORD, SECRET_PASSWORD, true},
    {NOUN("passcode"), SECRET_PASSWORD, SECRET_PASSWORD, true},
    {NOUN("secret"), SECRET_CERTAIN, SECRET_CERTAIN, true},
    {NOUN("pwd"), SECRET_CERTAIN, SECRET_CERTAIN, false},
    {NOUN("authorization"), SECRET_CERTAIN, SECRET_CERTAIN, false},
    {NOUN("cookie"), SECRET_CERTAIN, SECRET_CERTAIN, false},
    {NOUN("token"), SECRET_LIKELY, SECRET_LIKELY, true},
    {NOUN("auth"), SECRET_LIKELY, SECRET_LIKELY, false},
    {NOUN("credential"), SECRET_LIKELY, SECRET_LIKELY, false},
    {NOUN("credentials"), SECRET_LIKELY, SECRET_LIKELY, false},
    {NOUN("creds"), SECRET_LIKELY, SECRET_LIKELY, false},
    {NOUN("bearer"), SECRET_LIKELY, SECRET_LIKELY, false},
    {NOUN("jwt"), SECRET_LIKELY, SECRET_LIKELY, false},
    {NOUN("pw"), SECRET_LIKELY, SECRET_LIKELY, false},
    {NOUN("pass"), SECRET_POSSIBLE, SECRET_LIKELY, false},
    {NOUN("dbpass"), SECRET_PASSWORD, SECRET_PASSWORD, false},
    {NOUN("sessionid"), SECRET_LIKELY, SECRET_LIKELY, false},
    {NOUN("api"), SECRET_POSSIBLE, SECRET_POSSIBLE, false},
    {NOUN("pat"), SECRET_POSSIBLE, SECRET_PROBABLE, false},
    {NOUN("key"), SECRET_POSSIBLE, SECRET_PROBABLE, true},
};

bool is_listed(slice word, const char *words) {
    size_t size = slice_size(word);
    if (!size || size > WORD_MAX_BYTES) return false;
    char spaced[WORD_MAX_BYTES + sizeof "  "] = " ";
    for (size_t i = 0; i < size; i++)
        spaced[1 + i] = (char)(is_upper(word.at[i]) ? word.at[i] - 'A' + 'a' : word.at[i]);
    spaced[1 + size] = ' ';
    return strstr(words, spaced) != NULL;
}

// Takes the last run of letters off the name. It is empty if there is none.
static slice take_last_part(slice *name) {
    const char *end = name->end;
    while (end > name->at && !is_lower(end[-1]) && !is_upper(end[-1])) end--;
    const char *at = end;
    while (at > name->at && is_lower(at[-1])) at--;
    if (at == end)
        while (at > name->at && is_upper(at[-1])) at--;
    else if (at > name->at && is_upper(at[-1]))
        at--;
    name->end = at;
    return (slice){at, end};
}

bool name_ends_in(slice name, const char *words) {
    return is_listed(take_last_part(&name), words);
}

static suspicion suspicion_of_part(slice part, slice before) {
    if (!slice_size(part)) return SECRET_NEVER;
    bool is_setting = *before.at == '-' || is_upper(part.end[-1]);
    for (size_t i = 0; i < COUNT_OF(nouns); i++) {
        size_t size = nouns[i].size;
        if (slice_size(part) < size || (part.end[-size] | ' ') != *nouns[i].noun ||
            strncasecmp(part.end - size, nouns[i].noun, size) != 0)
            continue;
        slice use = {part.at, part.end - size};
        if (slice_size(use) && !nouns[i].is_also_ending) continue;
        if (!slice_size(use)) use = take_last_part(&before);
        if (is_listed(use, " no ask ")) return SECRET_NEVER; // a switch, such as --no-password
        // "wandb_api" may hold a key, or only say which interface.
        if (nouns[i].of_setting == SECRET_POSSIBLE) return SECRET_POSSIBLE;
        if (nouns[i].level >= SECRET_CERTAIN) return nouns[i].level;
        if (is_listed(use, credential_uses))
            return is_listed(part, " pass pw ") ? SECRET_PASSWORD : SECRET_CERTAIN;
        if (!is_listed(use, everyday_uses))
            return is_setting ? nouns[i].of_setting : nouns[i].level;
        // A sort key may be a hash, but no token of a vocabulary looks random.
        return nouns[i].level == SECRET_LIKELY ? SECRET_POSSIBLE : SECRET_NEVER;
    }
    return SECRET_NEVER;
}

// Judges the parts before the last one, which then only says which secret it is. --password-prod,
// HF_TOKEN_READ and account.key.HOST hold secrets, where token_dropout and secret_bits do not.
// `next` is the character after the whole name.
static suspicion suspicion_of_qualified(slice name, char next) {
    const char *end = name.end;
    suspicion most = SECRET_NEVER;
    for (int parts = 0; name.end > name.at; parts++) {
        slice part = take_last_part(&name);
        suspicion level = suspicion_of_part(part, name);
        if (level < (parts ? SECRET_CERTAIN : SECRET_LIKELY)) continue;
        // After a dot may come a method or a file's type, and those are not given a value.
        bool is_dotted = memchr(part.end, '.', (size_t)(end - part.end)) != NULL;
        if (level == SECRET_LIKELY || (is_dotted && !is_one_of(next, "=")))
            level = SECRET_POSSIBLE;
        else if (level == SECRET_CERTAIN || is_dotted)
            level = SECRET_LIKELY;
        most = at_least(most, level);
    }
    return most;
}

suspicion suspicion_of(slice name) {
    const char *end = name.end;
    if (slice_size(name) > CLUE_MAX_BYTES) name.at = name.end - CLUE_MAX_BYTES;
    slice last = take_last_part(&name);
    suspicion level = suspicion_of_part(last, name);
    // By itself and with a value, as in {"user": "me", "pass": "X"}, it is no pass of a compiler.
    if (name.at == name.end && is_one_of(*end, "=\\" QUOTES) && is_listed(last, " pass "))
        return SECRET_LIKELY;
    if (level != SECRET_NEVER) return level;
    if (slice_size(last) && is_one_of(last.end[-1], "sS")) {
        // A plural is often a count, as in --session-tokens 512.
        level = suspicion_of_part((slice){last.at, last.end - 1}, name);
        if (level >= SECRET_CERTAIN) return SECRET_LIKELY;
        if (level != SECRET_NEVER) return SECRET_POSSIBLE;
    }
    level = suspicion_of_qualified(name, *end);
    if (level == SECRET_NEVER || is_listed(last, descriptions)) return SECRET_NEVER;
    return is_listed(last, loose_descriptions) ? SECRET_POSSIBLE : level;
}
