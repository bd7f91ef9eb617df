// Picks sentences out of the text summary. Its paragraphs are the verdict with the notes, and then
// one for each finding. The terminal's escaping keeps a program's names from breaking a line.
#include "report/html/words.h"

#include <string.h>

#include "base/numbers.h"
#include "base/text.h"
#include "report/phrases.h"
#include "report/text.h"

typedef struct {
    char text[8192];
} paragraph;

status words_gather(summary_words *words, const analysis *a) {
    size_t size;
    words->text = NULL;
    FILE *out = open_memstream(&words->text, &size);
    if (!out) return FAIL_NO_MEMORY();
    report_summary(out, a);
    return fclose(out) ? FAIL_NO_MEMORY() : STATUS_OK;
}

static paragraph paragraph_at(const char *text, size_t number) {
    const char *end = strstr(text, "\n\n");
    for (; number && end; number--) {
        text = end + 2;
        end = strstr(text, "\n\n");
    }
    paragraph out = {""};
    if (!number)
        snprintf(out.text, sizeof out.text, "%.*s",
                 (int)(end ? (size_t)(end - text) : strlen(text)), text);
    return out;
}

static paragraph on_one_line(const char *text) {
    paragraph out = {""};
    for (size_t size = 0; *text && size + 1 < sizeof out.text; text++) {
        bool is_blank = *text == ' ' || *text == '\n';
        if (!is_blank)
            out.text[size++] = *text;
        else if (size && text[1] && text[1] != ' ' && text[1] != '\n')
            out.text[size++] = ' ';
    }
    return out;
}

void words_write_verdict(json_writer *w, const summary_words *words, const analysis *a) {
    paragraph opening = paragraph_at(words->text, 0);
    json_open(w, "verdict", '[');
    note_cursor note = {0};
    bool has_notes = report_next_note(a, &note), in_notes = false;
    char *rest;
    for (char *line = strtok_r(opening.text, "\n", &rest); line;
         line = strtok_r(NULL, "\n", &rest)) {
        // The page has the notes in full, apart from the verdict.
        in_notes |= has_notes && !strncmp(line, note.text, strcspn(note.text, " ") + 1);
        if (!in_notes || starts_with(line, "The replay is")) json_text(w, NULL, line);
    }
    json_close(w, ']');
    paragraph second = on_one_line(paragraph_at(words->text, 1).text);
    json_text(w, "no_stall", starts_with(second.text, "No stall") ? second.text : NULL);
}

void words_write_finding(json_writer *w, const summary_words *words, const analysis *a, size_t i) {
    char number[32];
    snprintf(number, sizeof number, "\n\n%zu. ", i + 1);
    const char *start = strstr(words->text, number);
    paragraph whole = paragraph_at(start ? start + 2 : "", 0), flat = on_one_line(whole.text);
    whole.text[strcspn(whole.text, "\n")] = '\0';
    json_text(w, "saving", strstr(whole.text, "saves about"));
    paragraph advice = on_one_line(a->findings.at[i].advice);
    const char *found = strstr(flat.text, advice.text);
    json_text(w, "footnote", found ? on_one_line(found + strlen(advice.text)).text : NULL);
}
