// What the causes of slow kernels share. They go by pieces of work and not by calls, since a
// graph's launch has many, and they claim no call, which may be a symptom of something else as
// well.
#pragma once

#include "analysis/diagnose/search.h"
#include "analysis/thresholds.h"

// A kernel's start and its last wave take about this long, however fast its arithmetic is.
#define SHORTEST_FAST_NS (4 * EMPTY_KERNEL_NS)

static inline int64_t kernel_length_ns(const work_row *work) {
    return work->end_ns - work->start_ns;
}

// Whether another cause has it.
static inline bool kernel_is_taken(const search *s, const work_row *work) {
    uint16_t owner = s->work_owners.count ? s->work_owners.at[ROW_NUMBER(&s->p->work, work)] : 0;
    return owner && owner != s->candidate;
}

// Whether work is a kernel that comes round, and is not taken.
bool kernel_is_open(const search *s, const work_row *work);

static inline clue_set kernel_clues(const search *s, const work_row *work) {
    return operators_clues_of(&s->a->operators, s->p, s->a->sites.known, work);
}

// Its peak rates, or NULL.
static inline const known_row *kernel_gpu(const search *s, const work_row *work) {
    return s->gpus.at[s->p->streams.at[work->stream].device];
}

// What its operator must do.
static inline operator_work kernel_work(const search *s, const work_row *work) {
    return operators_share_of(&s->a->operators, s->p, s->a->sites.known, work).work;
}

// How long its GPU takes to move so many bytes, or 0 if that is not known.
double kernel_moving_ns(const search *s, const work_row *work, double size_bytes);

// What a kernel of unfused attention would come to in the fused one, which may be more.
int64_t kernel_in_fused_attention_ns(const search *s, const work_row *work);

// Blames a kernel, and makes it take `left_ns` in the model. Unless it is gone or
// replaced, later fixes may take their share of what is left.
status kernel_speed_up(search *s, const work_row *work, int64_t left_ns, bool is_replaced);

// Judges the finding as claims_judge does, and concludes it. `row` has its words, or else is NULL
// and the advice of `cause` has.
status kernels_conclude(search *s, const char *cause, const known_row *row);
