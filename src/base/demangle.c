// Demangles through libstdc++, and cuts signatures down to names.
//
// A signature is read from its end, because the return type, which is not wanted anyway, is where
// expressions with unbalanced angle brackets turn up.
#include "base/demangle.h"

#include <ctype.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#include "base/library.h"

#define ANONYMOUS "(anonymous namespace)"

enum { MAX_PARTS = 32 };

typedef struct {
    const char *start, *end;
} span;

// A function's name and then its scopes, innermost first.
typedef struct {
    span parts[MAX_PARTS];
    size_t count;
} name_parts;

static char *(*cxa_demangle)(const char *name, char *buffer, size_t *size, int *result);

static void load_demangler(void) {
    static const library_symbol symbol = {.name = "__cxa_demangle"};
    (void)library_load("libstdc++.so.6", &symbol, 1, (void *)&cxa_demangle);
}

// Without this test, a C function named "f" would be read as the type "float".
static bool is_mangled(const char *name) {
    return !strncmp(name, "_Z", 2);
}

static char *signature_of(const char *name) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    if (!is_mangled(name)) return NULL;
    pthread_once(&once, load_demangler);
    int result;
    return cxa_demangle ? cxa_demangle(name, NULL, NULL, &result) : NULL;
}

static bool is_word_character(char c) {
    return isalnum((unsigned char)c) || c == '_' || c == '$' || c == '~' || (unsigned char)c >= 128;
}

static bool ends_with(span text, const char *suffix) {
    size_t size = strlen(suffix);
    return (size_t)(text.end - text.start) >= size && !memcmp(text.end - size, suffix, size);
}

static bool drop_suffix(span *text, const char *suffix) {
    if (!ends_with(*text, suffix)) return false;
    text->end -= strlen(suffix);
    return true;
}

static bool ends_with_word(span text, const char *word) {
    return drop_suffix(&text, word) && (text.end == text.start || !is_word_character(text.end[-1]));
}

// What the character after `before` does to the nesting of template arguments, read backwards.
// It may instead be part of "&A::operator<" or "(1)<(2)".
static int angle_change(span before, char c) {
    if (ends_with_word(before, "operator")) return 0;
    if (c == '<') return ends_with(before, ")") && !ends_with_word(before, "operator()") ? 0 : -1;
    return c == '>';
}

// Drops the bracketed group that `text` ends with. Inside other brackets, < and > are operators.
static bool drop_group(span *text, const char *closing) {
    if (!ends_with(*text, closing)) return false;
    int depth = 0, angles = 0;
    for (const char *at = text->end; at > text->start;) {
        char c = *--at;
        depth += (c == ')' || c == ']' || c == '}') - (c == '(' || c == '[' || c == '{');
        if (!depth) angles += angle_change((span){text->start, at}, c);
        if (depth || angles) continue;
        text->end = at;
        return true;
    }
    return false;
}

// Drops "[abi:cxx11]" and " [clone .cold]", but not the brackets of operator[].
static void drop_tags(span *text) {
    while (!ends_with(*text, "[]") && drop_group(text, "]")) drop_suffix(text, " ");
}

static void drop_parameters(span *text) {
    while (drop_suffix(text, " const") || drop_suffix(text, " volatile") ||
           drop_suffix(text, " &&") || drop_suffix(text, " &"))
        continue;
    if (!ends_with(*text, ANONYMOUS) && !ends_with_word(*text, "operator()")) drop_group(text, ")");
}

// Whether `rest` can follow the word "operator" to make a whole name.
static bool completes_operator(span rest) {
    static const char SIGNS[] =
        " () [] -> ->* ++ -- + - * / % ^ & | ~ ! = < > += -= *= /= %= ^= &= |= << >> <<= >>= == != "
        "<= >= <=> && || , ";
    size_t size = (size_t)(rest.end - rest.start);
    char padded[6] = "     ";
    if (size >= 1 && size <= 3) {
        memcpy(padded + 1, rest.start, size);
        if (memmem(SIGNS, sizeof SIGNS, padded, size + 2)) return true;
    }
    // What remains: new, delete, a conversion to a type, and a literal's suffix.
    if (size < 2 || (*rest.start != ' ' && *rest.start != '"')) return false;
    int angles = 0;
    for (const char *at = rest.start; at < rest.end && angles >= 0; at++) {
        if (*at == '(' && !angles) return false;
        angles += (*at == '<') - (*at == '>');
    }
    return !angles;
}

static bool drop_operator(span *text) {
    for (span head = *text; head.end > head.start; head.end--) {
        if (!ends_with_word(head, "operator")) continue;
        if (!completes_operator((span){head.end, text->end})) return false;
        text->end = head.end - strlen("operator");
        return true;
    }
    return false;
}

// Takes one name off the end, and drops what decorates it. The result is empty if there is none.
static span take_part(span *text) {
    drop_tags(text);
    drop_parameters(text);
    const char *end = text->end;
    if (drop_operator(text)) return (span){text->end, end};
    if (drop_group(text, ">")) drop_suffix(text, " ");
    drop_tags(text);
    end = text->end;
    if (!drop_operator(text) && !drop_suffix(text, ANONYMOUS) && !drop_group(text, "}"))
        while (text->end > text->start && is_word_character(text->end[-1])) text->end--;
    return (span){text->end, end};
}

static void split_signature(const char *signature, name_parts *name) {
    span text = {signature, signature + strlen(signature)};
    do {
        span part = take_part(&text);
        if (part.start == part.end) break;
        name->parts[name->count++] = part;
    } while (name->count < MAX_PARTS && drop_suffix(&text, "::"));
}

// libstdc++ refuses symbols of over 1024 characters, which CUTLASS kernels have. A plain function
// or function template still begins with its scopes and name, each after its length.
static void split_mangled(const char *symbol, name_parts *name) {
    const char *at = symbol + strlen("_Z");
    bool nested = *at == 'N';
    at += strspn(at, "NKL");
    span parts[MAX_PARTS];
    size_t count = 0;
    while (isdigit((unsigned char)*at) && count < MAX_PARTS && (nested || !count)) {
        char *start;
        size_t size = strtoul(at, &start, 10);
        if (!size || strnlen(start, size) < size) return;
        at = start + size;
        static const char anonymous[] = ANONYMOUS;
        parts[count++] = strncmp(start, "_GLOBAL__N", strlen("_GLOBAL__N"))
                             ? (span){start, at}
                             : (span){anonymous, anonymous + strlen(anonymous)};
    }
    if (nested && *at != 'I' && *at != 'E') return;
    while (count) name->parts[name->count++] = parts[--count];
}

// Appends a part; "{lambda(int)#1}" loses its parameters.
static char *append_part(char *to, span part) {
    const char *number = memrchr(part.start, '#', (size_t)(part.end - part.start));
    if (number && !strncmp(part.start, "{lambda(", strlen("{lambda("))) {
        to = stpcpy(to, "{lambda");
        part.start = number;
    }
    return mempcpy(to, part.start, (size_t)(part.end - part.start));
}

// The last `max_parts` parts of the name in `text`; all of `text` if it has no name to be found.
static char *shorten(const char *text, size_t max_parts) {
    name_parts name = {.count = 0};
    (is_mangled(text) ? split_mangled : split_signature)(text, &name);
    if (!name.count) return strdup(text);
    char *result = malloc(strlen(text) + name.count * sizeof("::" ANONYMOUS)), *to = result;
    if (!result) return NULL;
    for (size_t i = name.count < max_parts ? name.count : max_parts; i-- > 0;) {
        to = append_part(to, name.parts[i]);
        if (i) to = stpcpy(to, "::");
    }
    *to = '\0';
    return result;
}

status demangle(const char *name, char **full, char **brief) {
    *full = signature_of(name);
    if (!*full) *full = strdup(name);
    *brief = !*full ? NULL : is_mangled(name) ? shorten(*full, 1) : strdup(name);
    if (*brief) return STATUS_OK;
    free(*full);
    *full = NULL;
    return FAIL_NO_MEMORY();
}

status demangle_qualified(const char *name, char **qualified) {
    char *signature = signature_of(name);
    if (!signature && !strpbrk(name, "<(") && !is_mangled(name))
        *qualified = strndup(name, *name ? 1 + strcspn(name + 1, ".@") : 0); // "f.cold", "f@V1"
    else
        *qualified = shorten(signature ? signature : name, MAX_PARTS);
    free(signature);
    return *qualified ? STATUS_OK : FAIL_NO_MEMORY();
}

status demangle_brief(const char *signature, char **brief) {
    *brief = shorten(signature, 1);
    return *brief ? STATUS_OK : FAIL_NO_MEMORY();
}
