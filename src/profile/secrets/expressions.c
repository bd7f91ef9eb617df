// Masks the string literals anywhere in the expression that a secret's name is given, as in
// `password=cfg.get("name", "X")`. The scanner sees only the value that stands next to a name.
#include "base/text.h"
#include "profile/secrets/clues.h"

// Brackets that are nested deeper are taken for part of the one around them.
enum { MAX_DEPTH = 32 };

// A literal is read as text in its turn, since it may hold JSON or a script. Deeper than this, as
// in the JSON of a quoted command in a source line, it is left to the scanner.
enum { MAX_NESTING = 3 };

// Calls whose first argument is a name to look up, beside those that start with "get".
#define LOOKUP_WORDS " env environ config pop setdefault "
// Calls that take a name and then its value.
#define SETTER_WORDS " set setdefault setenv putenv getenv put header option "

typedef enum {
    IN_GROUP,     // a list, a tuple, a dictionary, or the line itself
    IN_CALL,      // f(...)
    IN_LOOKUP,    // get(...)
    IN_SUBSCRIPT, // a[...]
} bracket_kind;

// The inside of a pair of brackets, which commas part into items.
typedef struct {
    bracket_kind kind;
    suspicion of_all, of_item;
    suspicion declared; // of the name before a colon, as in `password: str = "X"`
    // A quoted name gives the next item its value if it is at least this suspect. The items of a
    // list, as in ["password", "email"], are all names.
    suspicion least_for_pair;
    bool is_past_first, is_item_begun;
} bracket;

typedef struct {
    const char *text, *end;
    bool is_code;
    slice name; // the latest word or literal, if nothing but "]" and spaces have come since
    size_t depth, excess_depth;
    bracket brackets[MAX_DEPTH];
} walker;

static const char *skip_spaces(const char *at) {
    while (*at == ' ') at++;
    return at;
}

static suspicion suspicion_of_name(slice name) {
    for (const char *at = name.at; at < name.end; at++)
        if (!is_in_name(*at)) return SECRET_NEVER;
    return slice_size(name) ? suspicion_of(name) : SECRET_NEVER;
}

static bool is_lookup(slice callee) {
    const char *method = callee.end;
    while (method > callee.at && method[-1] != '.') method--;
    return starts_with(method, "get") || name_ends_in(callee, LOOKUP_WORDS);
}

static void open_bracket(walker *w, const char *at) {
    if (w->depth + 1 == MAX_DEPTH) {
        w->excess_depth++;
        return;
    }
    bool is_applied = at > w->text && (is_in_name(at[-1]) || is_one_of(at[-1], ")]"));
    bracket_kind kind = !is_applied || *at == '{'                   ? IN_GROUP
                        : *at == '['                                ? IN_SUBSCRIPT
                        : slice_size(w->name) && is_lookup(w->name) ? IN_LOOKUP
                                                                    : IN_CALL;
    // `token = encode("a word")` and `keys = ["run-2024-01-01"]` are everyday lines.
    suspicion level = w->brackets[w->depth].of_item;
    if (kind == IN_SUBSCRIPT || level < (kind == IN_CALL ? SECRET_CERTAIN : SECRET_PROBABLE))
        level = SECRET_NEVER;
    bracket *b = &w->brackets[++w->depth];
    *b = (bracket){kind, .of_all = level, .of_item = level};
    if (*at == '(')
        b->least_for_pair = name_ends_in(w->name, SETTER_WORDS) ? SECRET_LIKELY : SECRET_CERTAIN;
}

static void close_bracket(walker *w) {
    if (w->excess_depth)
        w->excess_depth--;
    else if (w->depth)
        w->depth--;
    else
        w->brackets[0] = (bracket){0};
}

static void begin_item(walker *w, const char *at) {
    bracket *b = &w->brackets[w->depth];
    bool follows_literal = slice_size(w->name) && is_one_of(*w->name.end, QUOTES);
    // A quoted flag is followed by its other spellings, or is the scanner's to judge.
    suspicion named =
        follows_literal && *w->name.at != '-' ? suspicion_of_name(w->name) : SECRET_NEVER;
    bool is_pair = b->least_for_pair && named >= b->least_for_pair;
    b->of_item = *at == ',' && is_pair ? at_least(named, b->of_all) : b->of_all;
    b->declared = SECRET_NEVER;
    b->is_past_first = true;
    b->is_item_begun = false;
}

static bool is_assignment(const walker *w, const char *at) {
    return *at == '=' && at[1] != '=' && (at == w->text || !is_one_of(at[-1], "=!<>"));
}

static void pass_sign(walker *w, const char *at) {
    bracket *b = &w->brackets[w->depth];
    if (is_one_of(*at, "([{")) {
        b->is_item_begun = true;
        open_bracket(w, at);
    } else if (is_one_of(*at, ")]}")) {
        close_bracket(w);
    } else if (is_one_of(*at, ",;")) {
        begin_item(w, at);
    } else if (is_assignment(w, at)) {
        b->of_item = at_least(at_least(suspicion_of_name(w->name), b->declared), b->of_all);
        b->declared = SECRET_NEVER;
    } else if (*at == ':' && slice_size(w->name) && is_one_of(*w->name.end, QUOTES)) {
        b->of_item = at_least(suspicion_of_name(w->name), b->of_item);
    } else if (*at == ':' && at[1] == ' ') {
        b->declared = suspicion_of_name(w->name);
    } else if (*at == ' ' && !w->is_code && !w->depth) {
        *b = (bracket){0}; // the next word of a command
    }
    if (!is_one_of(*at, "] ")) w->name = (slice){at, at};
}

// Whether a literal says which value is meant, and is not the value: the key of a dictionary, what
// is looked up, or what something is compared with. `whole` has the quotation marks.
static bool is_selector(const walker *w, slice whole) {
    const bracket *b = &w->brackets[w->depth];
    if (!b->is_item_begun && (*whole.end == ':' || (b->kind == IN_LOOKUP && !b->is_past_first)))
        return true;
    const char *before = whole.at;
    while (before > w->text && before[-1] == ' ') before--;
    return starts_with(skip_spaces(whole.end), "==") ||
           (before > w->text && before[-1] == '=' && !is_assignment(w, before - 1));
}

// Gives the inside of the literal that opens with `quote`. One that is cut short goes to the end.
static slice inside_of(const walker *w, slice quote) {
    const char *at = quote.end;
    while (at < w->end && strncmp(at, quote.at, slice_size(quote)) != 0)
        at += *at == '\\' && at + 1 < w->end ? 2 : 1;
    return (slice){quote.end, at};
}

// Gives the part of the literal that is to be masked, which is empty for most.
static slice secret_in(const walker *w, slice whole, slice inside) {
    // Outside code, only a bracket shows that a quotation mark belongs to an expression.
    bool is_value = (w->is_code || w->depth) && !is_selector(w, whole);
    inside.at = skip_scheme(inside);
    if (!is_value || !is_secret(inside, w->brackets[w->depth].of_item)) inside.at = inside.end;
    return inside;
}

// All before `copied` is in `out`.
// NOLINTNEXTLINE(misc-no-recursion): MAX_NESTING bounds it
static status walk(slice text, bool is_code, int nesting, const char **copied, text_buffer *out) {
    walker w = {text.at, text.end, .is_code = is_code, .name = {text.at, text.at}};
    // The scanner reads a comment as text.
    for (const char *at = text.at; at < text.end && !(is_code && *at == '#');) {
        size_t size = quote_size(at);
        if (size && at + size <= text.end) {
            w.name = inside_of(&w, (slice){at, at + size});
            slice whole = {at, w.name.end < text.end ? w.name.end + size : text.end};
            slice secret = secret_in(&w, whole, w.name);
            if (slice_size(secret)) {
                TRY(text_buffer_append(out, (slice){*copied, secret.at}));
                TRY(text_buffer_append(out, slice_of(SECRET_MASK)));
                *copied = secret.end;
            } else if (nesting < MAX_NESTING) {
                TRY(walk(w.name, false, nesting + 1, copied, out));
            }
            w.brackets[w.depth].is_item_begun = true;
            at = whole.end;
        } else if (is_in_name(*at)) {
            w.name.at = at;
            while (is_in_name(*at)) at++;
            w.name.end = at;
            // The f of f"..." is part of its literal.
            w.brackets[w.depth].is_item_begun |= !quote_size(at);
        } else {
            pass_sign(&w, at++);
        }
    }
    return STATUS_OK;
}

status mask_expressions(const char *text, text_syntax syntax, text_buffer *out) {
    slice rest = slice_of(text);
    TRY(walk(rest, syntax == SECRETS_IN_CODE, 0, &rest.at, out));
    return text_buffer_append(out, rest);
}
