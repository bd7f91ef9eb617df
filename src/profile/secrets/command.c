// Masks the values that take up a whole word of a command, and leaves the rest to the scanner.
#include "base/text.h"
#include "profile/secrets/clues.h"
#include "profile/secrets/secrets.h"

// The flag or the variable that a word starts with. Hydra's overrides may start with "+".
static slice name_in(const char *word) {
    slice name = {word, word};
    while (*name.end && (is_alphanumeric(*name.end) || strchr("-_.+", *name.end))) name.end++;
    return name;
}

// After `bash -c` or `bash -lc`, "TOKEN=abc python train.py" is a script and not one value.
static bool takes_script(const char *word) {
    size_t size = strlen(word);
    return size >= 2 && size <= 4 && word[0] == '-' && word[1] != '-' && word[size - 1] == 'c';
}

// The shell has expanded the words already, so a password that looks like ${NAME} is just that.
static bool is_secret_word(const char *word, suspicion level) {
    return (level == SECRET_PASSWORD && is_one_of(*word, "$%{")) ||
           is_secret(slice_of(word), level);
}

// Where the secret in a word starts, or NULL. It goes on to the word's end.
static const char *find_secret(const char *before, const char *word) {
    slice flag = name_in(before), name = name_in(word);
    if (*before == '-' && !*flag.end) {
        suspicion level = suspicion_of(flag);
        // What passes for the next flag may yet look like a generated key.
        if (is_next_flag(slice_of(word), level))
            level = starts_with(word, "--") ? SECRET_NEVER : at_most(level, SECRET_POSSIBLE);
        if (is_secret_word(word, level)) return word;
    }
    if (*name.end != '=' || takes_script(before)) return NULL;
    return is_secret_word(name.end + 1, suspicion_of(name)) ? name.end + 1 : NULL;
}

static status join(char *const *words, text_buffer *joined) {
    for (char *const *word = words; *word; word++) {
        const char *secret = find_secret(word > words ? word[-1] : "", *word);
        if (word > words) TRY(text_buffer_append(joined, slice_of(" ")));
        TRY(text_buffer_append(joined, secret ? (slice){*word, secret} : slice_of(*word)));
        if (secret) TRY(text_buffer_append(joined, slice_of(SECRET_MASK)));
    }
    return STATUS_OK;
}

status secrets_mask_command(char *const *words, text_buffer *out) {
    text_buffer joined = {0};
    status result = join(words, &joined);
    if (result == STATUS_OK)
        result = secrets_mask(joined.at ? joined.at : "", SECRETS_IN_TEXT, out);
    vec_free(&joined);
    return result;
}
