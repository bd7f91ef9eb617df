// The text report's own sentences, so that the page and the terminal never disagree.
#pragma once

#include "analysis/analysis.h"
#include "report/json_writer.h"

// The summary as the terminal gets it. Free `text` afterwards, whatever the result.
typedef struct {
    char *text;
} summary_words;

status words_gather(summary_words *words, const analysis *a);

// The fields "verdict", a line for each of its parts, and "no_stall".
void words_write_verdict(json_writer *w, const summary_words *words, const analysis *a);

// The fields "saving" and "footnote".
void words_write_finding(json_writer *w, const summary_words *words, const analysis *a, size_t i);
