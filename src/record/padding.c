// Nearly any other upload is ruled out by its sample, and the rest by their first rows.
#include "record/padding.h"

#include "base/numbers.h"
#include "record/stacks/peek.h"
#include "record/thread_state.h"

// A mask of 256 rows of 512 takes about as long to read as to copy.
enum { LEAST_WORDS = 256, MOST_WORDS = 1 << 17, PIECE_WORDS = 2048 };

// No vocabulary has more tokens, and no one pads to less.
enum { MOST_TOKENS = 1 << 20, LEAST_WIDTH = 16 };

// Each row has one run of words that are not padding. With the padding on the right all runs begin
// at multiples of the width, and with it on the left they end there. A full row joins the next
// one's run.
typedef struct {
    size_t runs, longest, run_start;
    size_t start_divisor, end_divisor;
    bool is_in_run;
} run_tally;

static size_t common_divisor(size_t a, size_t b) {
    while (b) {
        size_t rest = a % b;
        a = b;
        b = rest;
    }
    return a;
}

static void tally_word(run_tally *t, size_t at, bool is_needed) {
    if (is_needed == t->is_in_run) return;
    t->is_in_run = is_needed;
    if (is_needed) {
        t->runs++;
        t->run_start = at;
        t->start_divisor = common_divisor(t->start_divisor, at);
    } else {
        t->longest = at - t->run_start > t->longest ? at - t->run_start : t->longest;
        t->end_divisor = common_divisor(t->end_divisor, at);
    }
}

static size_t width_of(const run_tally *t) {
    return t->start_divisor > t->end_divisor ? t->start_divisor : t->end_divisor;
}

// In thousandths of the width, or 0 if the words are no such rows.
static uint32_t longest_row(const char *bytes, size_t count, uint64_t padding) {
    run_tally t = {.start_divisor = count, .end_divisor = count};
    uint64_t words[PIECE_WORDS];
    for (size_t first = 0; first < count && width_of(&t) >= LEAST_WIDTH; first += PIECE_WORDS) {
        size_t taken = (size_t)min64((int64_t)(count - first), PIECE_WORDS);
        if (!peek((uintptr_t)bytes + first * sizeof *words, words, taken * sizeof *words)) return 0;
        for (size_t i = 0; i < taken; i++) tally_word(&t, first + i, words[i] != padding);
    }
    tally_word(&t, count, false);
    size_t width = width_of(&t);
    if (width < LEAST_WIDTH || (t.longest <= width && t.runs * width != count)) return 0;
    return (uint32_t)min64((int64_t)((t.longest * 1000 + width - 1) / width), 1000);
}

static uint64_t word_at(const void *sample, size_t number) {
    uint64_t word;
    memcpy(&word, (const char *)sample + number * sizeof word, sizeof word);
    return word;
}

// Rows with padding to spare end in this many equal words, or begin so.
enum { LEAST_PADDING = LEAST_WIDTH / 4 };

static bool has_repeats(const void *sample, size_t count) {
    size_t run = 1;
    for (size_t i = 1; i < count && run < LEAST_PADDING; i++)
        run = word_at(sample, i) == word_at(sample, i - 1) ? run + 1 : 1;
    return run == LEAST_PADDING;
}

// The sizes of the latest tokens with and without padding. A mask over tokens that have none picks
// some of them out, as for a loss, and all are needed. Beside padded tokens, such rows are their
// positions.
static _Atomic size_t padded_count, unpadded_count;

void padding_note_upload(const void *bytes, size_t size_bytes, const void *sample,
                         size_t sample_bytes) {
    size_t count = size_bytes / sizeof(uint64_t), sampled = sample_bytes / sizeof(uint64_t);
    if (size_bytes % sizeof(uint64_t) || count < LEAST_WORDS || count > MOST_WORDS) return;
    uint64_t any = 0, first = word_at(sample, 0), last = word_at(sample, sampled - 1);
    size_t firsts = 0, lasts = 0;
    for (size_t i = 0; i < sampled && any < MOST_TOKENS; i++) {
        any |= word_at(sample, i);
        firsts += word_at(sample, i) == first;
        lasts += word_at(sample, i) == last;
    }
    bool is_mask = any == 1;
    if (!any || any >= MOST_TOKENS) return;
    if (!is_mask && !has_repeats(sample, sampled)) unpadded_count = count;
    if (!is_mask && firsts < sampled / 8 && lasts < sampled / 8) return;
    bool is_selection = is_mask && unpadded_count == count && padded_count != count;
    uint64_t padding = is_mask ? 0 : firsts > lasts ? first : last;
    uint32_t needed_permille = is_selection ? 0 : longest_row(bytes, count, padding);
    if (needed_permille && !is_mask) padded_count = count;
    // Zeroes and ones in any other pattern may all be needed.
    mask_record record = {.needed_permille = needed_permille || !is_mask ? needed_permille : 1000,
                          .time_ns = clock_now_ns()};
    thread_state *thread = record.needed_permille ? thread_state_get() : NULL;
    if (thread) capture_append(&thread->ranges, RECORD_MASK, &record, sizeof record);
}
