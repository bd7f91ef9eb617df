// Works out when everything was being recorded, and is still there.
#include "pack/capture_folder.h"
#include "pack/packer.h"

// Processes take some milliseconds to follow a resumption, so a span starts with the last of them.
static status add_span(packer *k, int64_t start_ns, int64_t end_ns) {
    int64_t latest_ns = max64(start_ns, k->detail_ns);
    for (size_t i = 0; i < k->resumptions.count; i++)
        if (k->resumptions.at[i] < end_ns) latest_ns = max64(latest_ns, k->resumptions.at[i]);
    int64_t duration_ns = profile_run(k->p)->duration_ns;
    span_row span = {pack_time(k, latest_ns), min64(pack_time(k, end_ns), duration_ns)};
    return span.start_ns < span.end_ns ? vec_push(&k->p->spans, span) : STATUS_OK;
}

// A pause may hide the exit of a call, which then did not last as long as its process.
static void end_paused_calls(packer *k, const time_list *switches) {
    size_t pause = 0;
    EACH_ROW(call, &k->p->calls) {
        if (!(call->flags & CALL_UNFINISHED) || call->kind == CALL_ALLOCATE ||
            call->kind == CALL_FREE || call->kind == CALL_INIT)
            continue;
        while (pause + 1 < switches->count &&
               pack_time(k, switches->at[pause + 1]) <= call->start_ns)
            pause += 2;
        if (pause >= switches->count) return;
        call->end_ns = clamp64(pack_time(k, switches->at[pause]), call->start_ns, call->end_ns);
        call->flags &= ~CALL_UNFINISHED;
    }
}

static status add_spans(packer *k, const time_list *switches) {
    run_row *run = &vec_last(&k->p->runs);
    run->detail_ns = pack_time(k, k->detail_ns);
    run->has_spans = switches->count || run->detail_ns;
    for (size_t i = 0; run->has_spans && i <= switches->count; i += 2)
        TRY(add_span(k, i ? switches->at[i - 1] : 0,
                     i < switches->count ? switches->at[i] : INT64_MAX));
    end_paused_calls(k, switches);
    return STATUS_OK;
}

status pack_spans(packer *k, const char *folder) {
    time_list switches = {0};
    status result = capture_folder_read_switches(folder, &switches);
    if (result == STATUS_OK) result = add_spans(k, &switches);
    vec_free(&switches);
    return result;
}
