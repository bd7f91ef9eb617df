// Goes through a text once, word by word, and asks of each word whether a secret follows it.
#include "base/numbers.h"
#include "base/text.h"
#include "profile/secrets/clues.h"
#include "profile/secrets/secrets.h"

#define SPACES " \t\r\n"
#define LOGIN_WORDS " login auth authenticate credentials creds "

// A source line is stored up to its 200th byte, and a command further. So a text of about this size
// may have been cut before it came here, and have lost the "@" that follows a password.
enum { CUT_MIN_BYTES = 190 };

// AWS issues secrets of 40 characters, and stores that copy its interface may issue shorter ones.
enum { KEY_SECRET_MIN_BYTES = 20 };

typedef struct {
    const char *text, *end;
    const char *copied; // all before this is in `out`, and is not looked at again
    text_buffer *out;
    status result;
    bool is_code;
    // The end of the latest string literal or comment of code. Inside one the rules for text apply.
    const char *literal_end;
    suspicion of_option;    // of the latest quoted flag, as in add_argument("--token", default="X")
    const char *wary_until; // a name that suggests a secret makes generated words suspect this far
    const char *key_id_until; // the id of an AWS key makes Base64 suspect this far
    const char *tool_flag;    // with which a program that was named earlier takes a password
} scanner;

// Flags that are too short to say anything, except after the name of their program.
static const struct {
    const char *program, *flag;
} tools[] = {
    {"curl", " -u --user "},
    {"sshpass", " -p "},
    {"login", " -p "},
    {"mysql", " -p "},
    {"mysqldump", " -p "},
    {"redis-cli", " -a "},
    {"wandb", " login --relogin "},
};

static void append(scanner *s, slice more) {
    if (s->result == STATUS_OK) s->result = text_buffer_append(s->out, more);
}

static void hide(scanner *s, slice secret) {
    if (secret.at < s->copied) return;
    append(s, (slice){s->copied, secret.at});
    append(s, slice_of(SECRET_MASK));
    s->copied = secret.end;
}

static bool is_in_text(const scanner *s, const char *at) {
    return !s->is_code || at < s->literal_end;
}

static bool closes_literal(const scanner *s, const char *at) {
    return at == s->literal_end && at > s->text;
}

static const char *end_of_text(const scanner *s, const char *at) {
    return at < s->literal_end ? s->literal_end : s->end;
}

static const char *within_reach(const char *at, const char *end) {
    return end - at > CLUE_MAX_BYTES ? at + CLUE_MAX_BYTES : end;
}

// Gives the first of the characters in [at, end), or else `end`.
static const char *find_any(const char *at, const char *end, const char *characters) {
    while (at < end && !is_one_of(*at, characters)) at++;
    return at;
}

static const char *skip_any(const char *at, const char *characters) {
    for (int i = 0; i < CLUE_MAX_BYTES && is_one_of(*at, characters); i++) at++;
    return at;
}

// Where a value stops: at the `quote` that opened it, or else at a space or one of the `stops`.
typedef struct {
    slice quote;
    const char *stops;
} delimiter;

static const char *end_of_value(const char *start, const char *end, delimiter d) {
    const char *at = start;
    for (; at < end; at++) {
        if (d.quote.at ? !strncmp(at, d.quote.at, slice_size(d.quote))
                       : is_one_of(*at, SPACES) || is_one_of(*at, d.stops) ||
                             (quote_size(at) && !is_alphanumeric(at[quote_size(at)])))
            break;
        if (*at == '\\' && at + 1 < end) at++;
    }
    while (!d.quote.at && at > start && is_one_of(at[-1], ",;)")) at--;
    return at;
}

static void hide_value(scanner *s, const char *at, const char *end, delimiter d, suspicion level) {
    at = skip_scheme((slice){at, end});
    if (is_secret((slice){at, end_of_value(at, within_reach(at, end), d)}, level))
        hide(s, (slice){at, end_of_value(at, end, d)});
}

// Takes "X", 'X', b"X" and the like. False if there is no quotation mark at `at`.
static bool hide_quoted(scanner *s, const char *at, suspicion level) {
    for (int i = 0; i < 2 && is_one_of(*at, "bfruBFRUL"); i++) at++;
    size_t size = quote_size(at);
    if (!size) return false;
    // The mark that closes "password=" in `"password=" + word` opens nothing.
    if (!closes_literal(s, at))
        hide_value(s, at + size, end_of_text(s, at), (delimiter){.quote = {at, at + size}}, level);
    return true;
}

// What stands before a name tells what the fields around it are parted by.
static const char *stops_after(char before) {
    if (is_one_of(before, "?&")) return "&#";
    if (before == ';') return ";";
    return is_one_of(before, ",({\"'") ? "," : "";
}

static void hide_unquoted(scanner *s, const char *at, const char *stops, suspicion level) {
    if (is_in_text(s, at))
        hide_value(s, at, end_of_text(s, at), (delimiter){.stops = stops}, level);
}

// Takes each literal from `at` up to one of the `stops` or a closing bracket, as in `"user", "X")`
// and `getenv("NAME") or "X"`. Those inside further brackets stay, and so does the second operand
// of `==`.
static void hide_literals(scanner *s, const char *at, const char *stops, suspicion level) {
    const char *start = at, *end = within_reach(at, end_of_text(s, at));
    for (int depth = 0; at < end && depth >= 0; at++) {
        depth += is_one_of(*at, "([{") - is_one_of(*at, ")]}");
        if (!depth && is_one_of(*at, stops) && !quote_size(skip_any(at + 1, " "))) return;
        size_t size = quote_size(at);
        if (!size) continue;
        if (!depth && (at < start + 2 || at[-2] != '=')) hide_quoted(s, at, level);
        at = end_of_value(at + size, end, (delimiter){.quote = {at, at + size}}) + size - 1;
    }
}

// Passes over what may stand between a variable and its "=": `]`, `[32]` or `: Optional[str]`.
static const char *skip_declaration(const char *at) {
    at = skip_any(skip_any(at, "[]0123456789"), " \t");
    if (*at != ':' || at[1] != ' ') return at;
    const char *equals = at + 1;
    while (equals < at + CLUE_MAX_BYTES && (is_in_name(*equals) || is_one_of(*equals, " []|")))
        equals++;
    return *equals == '=' && equals[-1] == ' ' ? equals : at;
}

static bool starts_with_key(const char *at, const char *end) {
    slice quote = {at, at + quote_size(at)};
    if (!slice_size(quote)) return false;
    at = end_of_value(quote.end, end, (delimiter){.quote = quote});
    return at < end && at[slice_size(quote)] == ':';
}

// Gives the place after a wrapper such as `SecretStr(`, or `at` itself. `get_secret(` is none.
static const char *skip_wrapper(const scanner *s, const char *at) {
    const char *open = at, *end = within_reach(at, s->end);
    while (open < end && (is_alphanumeric(*open) || is_one_of(*open, ".:"))) open++;
    bool wraps = open == at || name_ends_in((slice){at, open}, " str string secret credential ");
    // `{"name": "X"}` starts with a key, where C++'s `{"X"}` starts with its value.
    if (*open == '{' && starts_with_key(open + 1, end)) return at;
    return wraps && is_one_of(*open, "({") ? open + 1 : at;
}

// NAME=X, NAME: X, "NAME": "X", environ["NAME"] = "X" and NAME == "X". `at` is after the name.
static void hide_assigned(scanner *s, slice name, const char *at, suspicion level) {
    const char *sign = skip_declaration(at);
    if (!is_one_of(*sign, "=:!") || (*sign == ':' && sign[1] == ':')) return;
    const char *after = skip_any(sign + 1, "=>"), *value = skip_any(after, " \t");
    bool is_quoted = hide_quoted(s, skip_wrapper(s, value), level);
    if (!is_in_text(s, sign) && !closes_literal(s, sign) && *sign == '=' && after == sign + 1)
        hide_literals(s, value, ",;:#", level);
    // The literals of a list or a dictionary have been masked one by one.
    if (is_quoted || (is_one_of(*value, "[{") && quote_size(skip_any(value + 1, " ")))) return;
    const char *stops = stops_after(name.at > s->text ? name.at[-1] : ' ');
    if (*sign == ':') {
        // A range may well be called "token: sampling".
        hide_unquoted(s, value, stops, level == SECRET_LIKELY ? SECRET_POSSIBLE : level);
    } else if (value == name.end + 1 && *sign == '=') {
        // ODBC puts a value with spaces in braces.
        if (*value == '{' && *stops == ';')
            hide_value(s, value + 1, end_of_text(s, value), (delimiter){.quote = slice_of("}")},
                       level);
        else
            hide_unquoted(s, value, stops, level);
    } else if (sign != name.end) {
        // With spaces around the sign this is probably code, as after `python -c`.
        bool is_expression =
            is_one_of(*find_any(value, within_reach(value, s->end), SPACES ".(["), ".([");
        hide_unquoted(s, value, stops,
                      at_most(level, level >= SECRET_CERTAIN && !is_expression ? SECRET_PROBABLE
                                                                               : SECRET_POSSIBLE));
    }
}

// Whether it is written as a flag or an environment variable is, and not as a word of a sentence.
static bool is_setting(slice name) {
    bool is_joined = find_any(name.at, name.end, "_.") < name.end;
    return *name.at == '-' || is_joined;
}

static bool starts_flag(const scanner *s, const char *at, suspicion level) {
    return is_next_flag((slice){at, find_any(at, within_reach(at, s->end), SPACES QUOTES)}, level);
}

// --name X, `#define NAME "X"` and `aws configure set a_name X`.
static void hide_next_word(scanner *s, slice name, suspicion level) {
    const char *value = skip_any(name.end, SPACES "\\");
    if (value == name.end || (*name.at == '-' ? starts_flag(s, value, level) : *value == '-'))
        return;
    if (*name.at != '-' && !is_listed(name, " bearer ") && !quote_size(value))
        level = level >= SECRET_CERTAIN && is_setting(name) ? SECRET_LIKELY
                                                            : at_most(level, SECRET_POSSIBLE);
    if (!hide_quoted(s, value, level)) hide_unquoted(s, value, "", level);
}

// `at` is after the quotation mark that closes the name.
static void follow_quoted_name(scanner *s, slice name, const char *at, suspicion level) {
    const char *next = skip_any(at, " ");
    if (*next != ',') {
        hide_assigned(s, name, at, level);
        return;
    }
    // ["--token", "X"] and getenv("API_KEY", "X") give a value, but ["password", "email"] does not.
    if (*name.at == '-') s->of_option = level;
    bool is_dotted = level >= SECRET_CERTAIN && find_any(name.at, name.end, ".") < name.end;
    if (*name.at != '-' && !is_upper(name.end[-1]) && !is_dotted)
        level = at_most(level, SECRET_POSSIBLE);
    next = skip_any(next + 1, " ");
    if (*next && !starts_flag(s, next + 1, level)) hide_quoted(s, next, level);
    if (*name.at != '-') s->of_option = level;
}

static suspicion suspicion_here(const scanner *s, slice name) {
    if (s->of_option && is_listed(name, " default ")) return s->of_option;
    suspicion level = suspicion_of(name);
    bool is_in_query = name.at > s->text && is_one_of(name.at[-1], "?&") && *name.end == '=';
    if (is_in_query && (level != SECRET_NEVER || name_ends_in(name, " sig signature code ")))
        return at_least(level, SECRET_CERTAIN);
    return level;
}

// Where the values begin in `NAME, other = "X", "Y"` and `for NAME in ["X"]`; or NULL. `at` is
// after the name.
static const char *find_values(const scanner *s, const char *at) {
    const char *end = within_reach(at, s->end);
    if (starts_with(at, " in ") && is_one_of(at[4], "[({")) return at + 5;
    if (*at != ',') return NULL;
    while (at < end && (is_in_name(*at) || is_one_of(*at, ", "))) at++;
    return *at == '=' && at[1] == ' ' && at[-1] == ' ' ? at + 1 : NULL;
}

static void follow_name(scanner *s, slice name) {
    const char *at = name.end;
    const char *open = skip_any(at, " =");
    if (*open == '(' && name_ends_in(name, LOGIN_WORDS)) {
        hide_literals(s, open + 1, "", SECRET_LIKELY);
        return;
    }
    suspicion level = suspicion_here(s, name);
    if (level == SECRET_NEVER) return;
    if (quote_size(at)) {
        follow_quoted_name(s, name, at + quote_size(at), level);
    } else if (is_one_of(*at, "({")) {
        // set_password("X") gives a secret, but get_secret("name") only asks for one.
        bool is_asking = find_any(name.at, name.end, "_") < name.end && level == SECRET_LIKELY;
        is_asking |= memmem(name.at, slice_size(name), "get", 3) != NULL;
        hide_quoted(s, at + 1, is_asking ? SECRET_POSSIBLE : level);
    } else if (!is_in_text(s, at) && level >= SECRET_CERTAIN && find_values(s, at)) {
        hide_literals(s, find_values(s, at), ";:#", level);
    } else if (is_one_of(*skip_declaration(at), "=:!")) {
        hide_assigned(s, name, at, level);
    } else if (starts_with(at, "%3D") || starts_with(at, "%3d")) {
        hide_unquoted(s, at + strlen("%3D"), "&#", level); // "=" in a URL within a URL
    } else {
        hide_next_word(s, name, level);
    }
}

// --user NAME:PASSWORD, as curl and others take it.
static void follow_user_flag(scanner *s, slice flag) {
    if (!is_listed(flag, " --user --proxy-user ")) return;
    const char *name = skip_any(flag.end, " =" QUOTES),
               *end = within_reach(name, end_of_text(s, name));
    const char *colon = find_any(name, end, ":" SPACES);
    // Docker's is a user and a group, as numbers.
    if (colon < end && *colon == ':') hide_unquoted(s, colon + 1, "", SECRET_LIKELY);
}

// --auth NAME PASSWORD
static void follow_login_flag(scanner *s, slice flag) {
    if (*flag.at != '-' || *flag.end != ' ' || !name_ends_in(flag, LOGIN_WORDS)) return;
    const char *end = within_reach(flag.end, end_of_text(s, flag.end));
    slice name = {flag.end + 1, find_any(flag.end + 1, end, SPACES)};
    if (name.end >= end || *name.at == '-' || name.end[1] == '-' ||
        !is_secret(name, SECRET_CERTAIN))
        return;
    hide_next_word(s, flag, suspicion_of(flag));
    hide_unquoted(s, name.end + 1, "", SECRET_LIKELY);
}

static void follow_tool(scanner *s, slice word) {
    if (s->tool_flag && is_listed(word, s->tool_flag)) {
        const char *value = skip_any(word.end, " =");
        if (!starts_flag(s, value, SECRET_PASSWORD) && !hide_quoted(s, value, SECRET_PASSWORD))
            hide_unquoted(s, value, "", SECRET_PASSWORD);
    } else if (s->tool_flag && starts_with(word.at, "-p") && word.end > word.at + 2 &&
               strstr(s->tool_flag, " -p ")) {
        hide_unquoted(s, word.at + 2, "", SECRET_PASSWORD);
    }
    for (size_t i = 0; i < COUNT_OF(tools) && *word.end == ' '; i++)
        if (*word.at == *tools[i].program && slice_size(word) == strlen(tools[i].program) &&
            starts_with(word.at, tools[i].program))
            s->tool_flag = tools[i].flag;
}

static bool is_port(const char *at) {
    const char *end = skip_any(at, "0123456789");
    return end > at && (!*end || is_one_of(*end, "/?#," SPACES QUOTES));
}

// A password may have an "@" or a "/" in it, and a path may have an "@" too, as in a.org/b.git@v1.
// So the host is the first thing after an "@" that has a dot or a port, or else the last.
static const char *sign_before_host(const char *sign, const char *end) {
    for (const char *next; (next = find_any(sign + 1, end, "@")) < end; sign = next) {
        const char *path = find_any(sign, next, "/?");
        if (path < next && find_any(sign, path, ".:") < path) break;
    }
    return sign;
}

// USER:PASSWORD@HOST, and TOKEN@HOST. `at` is where the user would start.
static void hide_in_address(scanner *s, const char *at, slice scheme) {
    bool has_scheme = slice_size(scheme) > 0;
    const char *limit = within_reach(at, end_of_text(s, at));
    const char *end = find_any(at, limit, has_scheme ? SPACES QUOTES : SPACES QUOTES "/,");
    const char *colon = find_any(at, end, ":/[");
    bool has_password =
        colon < end && *colon == ':' &&
        (!is_port(colon + 1) || find_any(colon, end, "@/?") == find_any(colon, end, "@"));
    const char *sign = find_any(has_password ? colon : at, has_password ? end : colon, "@");
    if (sign < end && *sign == '@') sign = sign_before_host(sign, end);
    bool was_cut =
        has_scheme && has_password && sign == s->end && s->end - s->text >= CUT_MIN_BYTES;
    if (!was_cut && (*sign != '@' || starts_with(sign, "@sha256:"))) return;
    slice user = {at, has_password ? colon : sign};
    // Over HTTP a user without a password is a token, whereas over SSH it is a user.
    bool is_token = !has_password && name_ends_in(scheme, " http https ");
    if (is_secret(user, is_token ? SECRET_LIKELY : SECRET_POSSIBLE)) hide(s, user);
    if (has_password && is_secret((slice){colon + 1, sign}, SECRET_PASSWORD))
        hide(s, (slice){colon + 1, sign});
}

// Oracle writes USER/PASSWORD@HOST, which elsewhere is a model and its revision. `word` is what
// may stand before it: the driver of a JDBC address, or a program.
static void follow_oracle(scanner *s, slice word) {
    if (!is_one_of(*word.end, ": ") ||
        !is_listed(word, *word.end == ':' ? " thin oci oci8 " : " sqlplus sqlldr expdp impdp "))
        return;
    const char *end = within_reach(word.end, end_of_text(s, word.end));
    const char *slash = find_any(word.end + 1, end, "/@" SPACES);
    if (slash >= end || *slash != '/') return;
    end = find_any(slash, end, SPACES);
    const char *sign = find_any(slash, end, "@");
    slice password = {slash + 1, sign < end ? sign_before_host(sign, end) : end};
    if (is_secret(password, SECRET_PASSWORD)) hide(s, password);
}

// Whoever has the address of a webhook can post to it, so its path is the secret. `at` is after
// the scheme.
static void hide_webhook(scanner *s, const char *at) {
    const char *limit = within_reach(at, end_of_text(s, at));
    const char *end = find_any(at, limit, SPACES QUOTES);
    const char *hook = memmem(at, (size_t)(end - at), "hook", strlen("hook"));
    const char *path = hook ? find_any(hook, end, "/") + 1 : end;
    if (path < end && is_secret((slice){path, end}, SECRET_CERTAIN))
        hide(s, (slice){path, end_of_value(path, end_of_text(s, at), (delimiter){.stops = ""})});
}

static void look_at_word(scanner *s, slice word) {
    for (const char *at = word.at; at < word.end; at++) {
        // "%20" and "\n" end with a letter or a digit, and yet a token can follow them.
        bool starts_run = at == word.at || !is_alphanumeric(at[-1]) ||
                          (word.at > s->text && at - word.at == (word.at[-1] == '%' ? 2 : 1) &&
                           is_one_of(word.at[-1], "%\\"));
        slice body;
        if (starts_run && at >= s->copied && find_shaped_token(at, &body)) hide(s, body);
        if (starts_run && (starts_with(at, "AKIA") || starts_with(at, "ASIA")) && s->copied > at)
            s->key_id_until = within_reach(word.end, s->end);
    }
    // The next flag has a value of its own.
    if (*word.at == '-') s->wary_until = s->text;
    if (s->copied >= word.end) return;
    if (word.at < s->wary_until && is_in_text(s, word.at) && looks_generated(word)) {
        hide(s, word);
        return;
    }
    if (suspicion_of(word) >= (s->is_code ? SECRET_POSSIBLE : SECRET_LIKELY))
        s->wary_until = within_reach(word.end, s->end);
    if (is_in_text(s, word.at)) {
        if (starts_with(word.end, "://")) {
            hide_in_address(s, word.end + 3, word);
            if (name_ends_in(word, " http https ")) hide_webhook(s, word.end + 3);
            return;
        }
        if (*word.end == ':' && word.end[1] != ':' && !starts_with(word.at, "jdbc:oracle:") &&
            (word.at == s->text || is_one_of(word.at[-1], " =" QUOTES)))
            hide_in_address(s, word.at, (slice){word.at, word.at});
        follow_tool(s, word);
        follow_oracle(s, word);
        follow_user_flag(s, word);
        follow_login_flag(s, word);
    }
    if (s->copied < word.end) follow_name(s, word);
}

// The secret that goes with the id of an AWS key has no prefix, and is often the next argument.
static void hide_key_secret(scanner *s, const char *at) {
    if (!is_one_of(at[-1], ":,=" SPACES QUOTES)) return;
    slice run = {at, at};
    while (is_alphanumeric(*run.end) || is_one_of(*run.end, "+/")) run.end++;
    if (slice_size(run) >= KEY_SECRET_MIN_BYTES && !is_in_name(*run.end) && is_in_text(s, at) &&
        is_secret(run, SECRET_PROBABLE))
        hide(s, run);
}

// Keeps track of the literals and comments of code, and gives the next place to look at.
static const char *pass_punctuation(scanner *s, const char *at) {
    if (!s->is_code || at < s->literal_end) return at + 1;
    size_t size = *at == '\\' ? 0 : quote_size(at);
    if (size && !closes_literal(s, at))
        s->literal_end = end_of_value(at + size, s->end, (delimiter){.quote = {at, at + size}});
    else if (*at == '#' || starts_with(at, "//") || starts_with(at, "/*"))
        s->literal_end = s->end;
    return at + (size ? size : 1);
}

static status scan(const char *text, text_syntax syntax, text_buffer *out) {
    scanner s = {text,
                 text + strlen(text),
                 text,
                 out,
                 .literal_end = text,
                 .wary_until = text,
                 .key_id_until = text,
                 .is_code = syntax == SECRETS_IN_CODE};
    out->count = 0;
    for (const char *at = text; at < s.end;) {
        if (at < s.key_id_until) hide_key_secret(&s, at);
        slice word = {at, at};
        while (is_in_name(*word.end)) word.end++;
        at = word.end > at ? word.end : pass_punctuation(&s, at);
        if (word.end > word.at && word.end > s.copied) look_at_word(&s, word);
    }
    append(&s, (slice){s.copied, s.end});
    return s.result;
}

status secrets_mask(const char *text, text_syntax syntax, text_buffer *out) {
    // Most strings of a profile are names, which have no literal.
    if (!strpbrk(text, QUOTES)) return scan(text, syntax, out);
    text_buffer partly = {0};
    status result = mask_expressions(text, syntax, &partly);
    if (result == STATUS_OK) result = scan(partly.at, syntax, out);
    vec_free(&partly);
    return result;
}
