// Merging any valid profiles moves each row's times and keeps what its references lead to.
#include "profile/merge.h"

#include "base/hash.h"
#include "base/numbers.h"
#include "unit/check.h"
#include "unit/support/random_profile.h"

static uint64_t text_hash(const profile *p, uint32_t id) {
    return hash_bytes(profile_text(p, id), strlen(profile_text(p, id)));
}

// Independent of the order of rows.
static uint64_t digest(const profile *p, int64_t offset_ns) {
    uint64_t sum = 0;
    EACH_ROW(work, &p->work) {
        const call_row *call = &p->calls.at[work->call];
        const range_row *range = &p->ranges.at[call->range];
        const uint64_t parts[] = {
            (uint64_t)(work->end_ns + offset_ns),
            text_hash(p, p->kernels.at[work->kernel].name),
            work->call ? (uint64_t)(call->start_ns + offset_ns) : 0,
            call->event ? (uint64_t)(p->calls.at[call->event].end_ns + offset_ns) : 0,
            text_hash(p, p->ranges.at[range->parent].name),
            text_hash(p, p->frames.at[p->stacks.at[call->stack].frame].file),
            p->processes.at[p->devices.at[p->streams.at[work->stream].device].process].pid,
        };
        uint64_t hash = 0;
        for (size_t i = 0; i < COUNT_OF(parts); i++) hash = hash_mix(hash, parts[i]);
        sum += hash;
    }
    return sum;
}

int main(void) {
    size_t merged = 0;
    for (uint64_t seed = 0; seed < 300; seed++) {
        seeded r = {seed};
        part_list parts = {0};
        uint64_t want = 0;
        for (uint32_t left = 2 + draw_below(&r, 3); left > 0; left--) {
            profile_part *part;
            CHECK_OK(parts_add(&parts, "part", &part));
            profile_free(&part->p);
            random_profile(&part->p, &r, draw_below(&r, 200));
            part->offset_ns = draw_chance(&r, 50) ? 0 : draw_between(&r, 0, MILLISECOND_NS);
            want += digest(&part->p, part->offset_ns);
        }
        profile whole;
        CHECK_OK(profile_init(&whole));
        // Times at the very limit cannot be moved.
        if (profile_merge(&whole, &parts) == STATUS_OK) {
            CHECK_THAT(digest(&whole, 0) == want, "seed %lu", seed);
            merged++;
        }
        profile_free(&whole);
        parts_free(&parts);
    }
    CHECK_THAT(merged >= 100, "only %zu could be merged", merged);
    return 0;
}
