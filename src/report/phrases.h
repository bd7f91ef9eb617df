// The sentences and names that the text and JSON reports share.
#pragma once

#include "analysis/analysis.h"

typedef struct {
    char text[512];
} phrase;

// "train.py", or for an installed package "torch/autograd/__init__.py".
const char *frame_file(const profile *p, const frame_row *frame);

// "train.py:41 in step", or "solve in libsolver.so" where there is no line.
phrase frame_place(const profile *p, uint32_t frame);

static inline phrase site_place(const analysis *a, uint32_t site) {
    return frame_place(a->p, a->sites.frames.at[site]);
}

// The text, or its start and "..." when it has more than `columns` characters.
phrase shortened(const char *text, size_t columns);

// What a kernel does, such as "bf16 matrix product"; or "" if its name does not say.
phrase kernel_title_phrase(const analysis *a, uint32_t kernel);

// "one kernel, `decode`, that fills 1% of the GPU"
phrase wait_reason(const analysis *a, const wait_cost *wait);

// How the files of a combined profile were put on one clock.
phrase alignment_phrase(const profile *p);

// All zeroes is the start.
typedef struct {
    size_t next;
    bool has_begun;
    char text[1024];
} note_cursor;

// Steps through what a reader should know of the recording itself; false at the end.
bool report_next_note(const analysis *a, note_cursor *at);
