// Opens the captures and runs the stages of packing.
#include "pack/pack.h"

#include "base/progress.h"
#include "pack/capture_folder.h"
#include "pack/packer.h"

static status open_captures(packer *k, const path_list *paths) {
    for (size_t i = 0; i < paths->count; i++) {
        progress_show("Naming", (int64_t)i, (int64_t)paths->count);
        TRY(vec_resize(&k->captures, k->captures.count + 1));
        capture *c = &vec_last(&k->captures);
        TRY(capture_file_open(&c->file, paths->at[i], &(capture_parts){.end_segment = UINT32_MAX}));
        if (!c->file.header) {
            k->captures.count--;
            TRY(pack_note(k, 0, "a process left an unreadable capture; the disk may be full",
                          true));
            continue;
        }
        TRY(pack_definitions(k, c));
        TRY(pack_stacks(k, c));
    }
    return STATUS_OK;
}

static status pack_run(packer *k, const capture_run *recorded) {
    profile *p = k->p;
    run_row run = {.start_unix_ns = recorded->start_unix_ns, .ended = recorded->exit_status >= 0};
    if (run.ended) {
        run.exit_status = (uint32_t)recorded->exit_status;
        run.duration_ns = pack_time(k, recorded->end_ns);
    }
    EACH_ROW(process, &p->processes) run.duration_ns = max64(run.duration_ns, process->end_ns);
    TRY(intern_text(&p->strings, recorded->command, &run.command));
    TRY(intern_text(&p->strings, NOSTALL_VERSION, &run.writer));
    return vec_push(&p->runs, run);
}

static status run_stages(packer *k, const char *folder, path_list *paths) {
    static status (*const stages[])(packer *) = {
        pack_calls_and_ranges,
        pack_work,
        pack_blocks,
        pack_measurements,
    };
    capture_run run;
    TRY(capture_folder_read_run(folder, &run));
    k->origin_ns = clamp64(run.start_ns, 0, INT64_MAX / 2);
    TRY(capture_folder_list(folder, paths));
    TRY(open_captures(k, paths));
    for (size_t i = 0; i < COUNT_OF(stages); i++) {
        progress_show("Packing", (int64_t)i, COUNT_OF(stages));
        TRY(stages[i](k));
    }
    TRY(pack_source_lines(k->p));
    TRY(pack_run(k, &run));
    if (profile_validate(k->p) == STATUS_OK) return STATUS_OK;
    return FAIL(STATUS_BAD_INPUT, "the captures in %s are damaged (%s); record again", folder,
                status_message());
}

static void close_capture(capture *c) {
    map *maps[] = {
        &c->string_records,     &c->strings, &c->threads, &c->threads_by_pthread, &c->devices,
        &c->devices_by_context, &c->streams, &c->calls,   &c->streams_by_id};
    for (size_t i = 0; i < COUNT_OF(maps); i++) map_free(maps[i]);
    stack_packer_free(c->stacks);
    capture_file_close(&c->file);
}

status pack_captures(profile *p, const char *folder) {
    packer k = {.p = p};
    path_list paths = {0};
    status result = run_stages(&k, folder, &paths);
    for (size_t i = 0; i < k.captures.count; i++) close_capture(&k.captures.at[i]);
    vec_free(&k.captures);
    vec_free(&k.host);
    vec_free(&k.memory);
    intern_free(&k.frames);
    map_free(&k.stacks);
    path_list_free(&paths);
    return result;
}
