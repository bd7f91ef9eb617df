// Judges a value by its looks.
#include "profile/secrets/clues.h"

#include "base/numbers.h"
#include "base/text.h"

// No service issues a token that is shorter than this, and a vocabulary's tokens mostly are.
enum { TOKEN_MIN_BYTES = 6 };

// Names that people make up have short words and few digits, as in "hf_GPT2_large" and
// "layer4_conv2". Generated keys have long unbroken runs, or many digits.
enum { RANDOM_MIN_BYTES = 12, RANDOM_MIN_DIGITS = 4, MIXED_RUN_BYTES = 16, ANY_RUN_BYTES = 28 };

// Less will do after the prefix of a well-known token, and after a flag such as --key.
enum { PREFIXED_RUN_BYTES = 20, KEY_MIN_BYTES = 8 };

// A prefix that ordinary names have too needs a body with a generated run in it.
static const struct {
    const char *prefix;
    const char *punctuation; // that the body may have, beside letters and digits
    size_t least_bytes;      // of the body
    bool needs_run;
} shapes[] = {
    {"hf_", "", 16, true},                       // Hugging Face
    {"api_org_", "", 16, true},                  // Hugging Face
    {"sk-", "-_", 16, true},                     // OpenAI, Anthropic and others
    {"sk-ant-", "-_", 12, false},                // Anthropic
    {"sk-proj-", "-_", 12, false},               // OpenAI
    {"sk_live_", "", 12, false},                 // Stripe
    {"sk_test_", "", 12, false},                 // Stripe
    {"gsk_", "", 16, true},                      // Groq
    {"xai-", "", 16, true},                      // xAI
    {"r8_", "", 16, true},                       // Replicate
    {"nvapi-", "-_", 16, false},                 // NVIDIA
    {"wandb_v1_", "_", 16, false},               // Weights & Biases
    {"dapi", "", 32, true},                      // Databricks
    {"ghp_", "", 12, false},                     // GitHub
    {"gho_", "", 12, false},                     // GitHub
    {"ghu_", "", 12, false},                     // GitHub
    {"ghs_", "", 12, false},                     // GitHub
    {"ghr_", "", 12, false},                     // GitHub
    {"github_pat_", "_", 12, false},             // GitHub
    {"glpat-", "-_.", 12, false},                // GitLab
    {"dckr_pat_", "-_", 12, false},              // Docker
    {"npm_", "", 16, true},                      // npm
    {"pypi-", "-_", 16, true},                   // PyPI
    {"AKIA", "", 16, false},                     // AWS
    {"ASIA", "", 16, false},                     // AWS
    {"AIza", "-_", 16, false},                   // Google
    {"ya29.", "-_.", 16, false},                 // Google
    {"xoxa-", "-", 10, false},                   // Slack
    {"xoxb-", "-", 10, false},                   // Slack
    {"xoxp-", "-", 10, false},                   // Slack
    {"xoxr-", "-", 10, false},                   // Slack
    {"xoxs-", "-", 10, false},                   // Slack
    {"xapp-", "-", 16, false},                   // Slack
    {"api.telegram.org/bot", ":-_", 16, false},  // Telegram
    {"eyJ", "-_.=+/", 16, false},                // JSON in Base64, which is how a JWT starts
    {"PRIVATE KEY-----", "+/= \\\n", 16, false}, // PEM
};

static size_t count_digits(slice s) {
    size_t count = 0;
    for (const char *at = s.at; at < s.end; at++) count += is_digit(*at);
    return count;
}

static bool has_generated_run(slice s, size_t any_run_bytes) {
    for (const char *at = s.at; at < s.end; at++) {
        slice run = {at, at};
        while (run.end < s.end && is_alphanumeric(*run.end)) run.end++;
        if (slice_size(run) >= any_run_bytes ||
            (slice_size(run) >= MIXED_RUN_BYTES && count_digits(run) >= RANDOM_MIN_DIGITS))
            return true;
        at = run.end;
    }
    return false;
}

static bool has_only(slice s, const char *punctuation) {
    while (s.at < s.end && (is_alphanumeric(*s.at) || is_one_of(*s.at, punctuation))) s.at++;
    return s.at == s.end;
}

static bool has_between(slice s, char first, char last) {
    while (s.at < s.end && (*s.at < first || *s.at > last)) s.at++;
    return s.at < s.end;
}

static bool looks_random(slice s) {
    if (!has_between(s, 'a', 'z') && !has_between(s, 'A', 'Z')) return false;
    // Base64 breaks its runs with "+" and "/", as a path does, but no path ends in its padding.
    bool is_base64 = slice_size(s) >= ANY_RUN_BYTES && s.end[-1] == '=' && has_only(s, "+/=");
    return is_base64 || has_generated_run(s, ANY_RUN_BYTES) ||
           (slice_size(s) >= RANDOM_MIN_BYTES && has_only(s, "-_+=") &&
            count_digits(s) >= RANDOM_MIN_DIGITS);
}

bool looks_generated(slice word) {
    if (slice_size(word) > CLUE_MAX_BYTES) word.end = word.at + CLUE_MAX_BYTES;
    return looks_random(word) && count_digits(word) && has_generated_run(word, ANY_RUN_BYTES);
}

// A key in Base64 can start with a slash too, but it has capitals and no dot. A lone word with a
// digit in it, as in /sekret9, is seldom a folder.
static bool is_path(slice s) {
    if (starts_with(s.at, "~/") || starts_with(s.at, "./") || starts_with(s.at, "../")) return true;
    if (*s.at != '/') return false;
    bool is_lone = !has_between((slice){s.at + 1, s.end}, '/', '/');
    return has_between(s, '.', '.') || !(has_between(s, 'A', 'Z') || (is_lone && count_digits(s)));
}

// $TOKEN, ${TOKEN}, $(cat file), {token} and %s say where a secret comes from, and not what it is.
// Where a secret is certain, $X and {X} may be the secret itself, unless X is a name for one.
static bool is_placeholder(slice s, suspicion level) {
    if (*s.at == '%') return slice_size(s) == 2;
    slice name = {s.at + 1, s.end};
    if (*s.at == '$' && is_one_of(*name.at, "{(")) return true;
    bool has_form = *s.at == '$' ? has_only(name, "_") && !has_between(name, 'a', 'z')
                                 : *s.at == '{' && s.end[-1] == '}' &&
                                       has_only((slice){name.at, s.end - 1}, "_.[]()'");
    return has_form && (level < SECRET_CERTAIN || suspicion_of(name) != SECRET_NEVER);
}

bool is_next_flag(slice word, suspicion level) {
    if (!slice_size(word) || *word.at != '-') return false;
    if (level < SECRET_LIKELY) return true;
    slice name = {word.at, word.at};
    while (name.end < word.end && *name.end != '=') name.end++;
    bool is_plain = has_only(name, "-_.") && !has_between(name, 'A', 'Z');
    if (starts_with(word.at, "--")) return is_plain || name.end < word.end;
    // A token's flag may be a switch, and be followed by -j8 or -verbose. A password's seldom is.
    if (level == SECRET_PASSWORD) return slice_size(word) <= strlen("-v");
    return slice_size(name) <= strlen("-j8") || (is_plain && !count_digits(name));
}

// A count or an id, alone or with more fields after it, as in "token=50256,layer=3".
static bool is_small_number(slice s) {
    const char *at = s.at;
    while (at < s.end && (is_digit(*at) || is_one_of(*at, ".-"))) at++;
    return at > s.at && at - s.at < RANDOM_MIN_BYTES && (at == s.end || is_one_of(*at, ",;/#"));
}

bool is_secret(slice value, suspicion level) {
    if (slice_size(value) > CLUE_MAX_BYTES) value.end = value.at + CLUE_MAX_BYTES;
    if (level == SECRET_NEVER || !slice_size(value) ||
        (level < SECRET_PASSWORD && is_path(value)) || is_placeholder(value, level) ||
        is_listed(value, " true false none null yes no on off 0 1 forward backward "))
        return false;
    if (level == SECRET_POSSIBLE) return looks_random(value);
    if (level == SECRET_PROBABLE)
        return looks_random(value) ||
               (slice_size(value) >= KEY_MIN_BYTES && has_between(value, 'A', 'Z'));
    return level >= SECRET_CERTAIN || (slice_size(value) >= TOKEN_MIN_BYTES &&
                                       !is_small_number(value) && !is_one_of(*value.at, "<["));
}

const char *skip_scheme(slice value) {
    slice word = {value.at, value.at};
    while (word.end < value.end && slice_size(word) < strlen("bearer ") && *word.end != ' ')
        word.end++;
    bool is_scheme =
        word.end < value.end && is_listed(word, " bearer basic token apikey key digest ");
    return is_scheme ? word.end + 1 : value.at;
}

static const char *end_of_body(const char *at, const char *punctuation, size_t most_bytes) {
    for (; most_bytes && (is_alphanumeric(*at) || is_one_of(*at, punctuation)); most_bytes--) at++;
    return at;
}

bool find_shaped_token(const char *at, slice *body) {
    // Most words are passed over here: every prefix starts with a letter.
    if (!is_lower(*at) && !is_upper(*at)) return false;
    for (size_t i = 0; i < COUNT_OF(shapes); i++) {
        if (*at != *shapes[i].prefix || !starts_with(at, shapes[i].prefix)) continue;
        body->at = at + strlen(shapes[i].prefix);
        body->end = end_of_body(body->at, shapes[i].punctuation, CLUE_MAX_BYTES);
        if (slice_size(*body) < shapes[i].least_bytes ||
            (shapes[i].needs_run && !has_generated_run(*body, PREFIXED_RUN_BYTES)))
            continue;
        body->end = end_of_body(body->end, shapes[i].punctuation, SIZE_MAX);
        return true;
    }
    return false;
}
