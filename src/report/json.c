// Writes `report --json` and `memory --json`.
#include "report/json.h"

#include <math.h>

#include "base/numbers.h"
#include "report/contents.h"
#include "report/gpu_time.h"
#include "report/hang.h"
#include "report/latency.h"
#include "report/phrases.h"
#include "report/ranks.h"
#include "report/start_up.h"
#include "report/trials.h"
#include "report/xla.h"

static void write_frame(json_writer *w, const profile *p, uint32_t number) {
    const frame_row *frame = &p->frames.at[number];
    json_text(w, "file", profile_text(p, frame->file));
    json_measured(w, "line", frame->line ? (int64_t)frame->line : -1);
    json_text(w, "function", profile_text(p, frame->function));
    json_text(w, "module", profile_text(p, frame->module));
}

static void write_site(json_writer *w, const analysis *a, uint32_t site, uint32_t library) {
    write_frame(w, a->p, a->sites.frames.at[site]);
    json_text(w, "text", profile_text(a->p, a->p->frames.at[a->sites.frames.at[site]].text));
    if (!library) {
        json_null(w, "library");
        return;
    }
    json_open(w, "library", '{');
    write_frame(w, a->p, library);
    json_close(w, '}');
}

void json_stack_site(json_writer *w, const analysis *a, uint32_t stack) {
    write_site(w, a, a->sites.of_stack.at[stack].site, a->sites.of_stack.at[stack].library);
}

static void write_path(json_writer *w, const char *key, const analysis *a, uint32_t path) {
    json_text(w, key, path_text(&a->paths, a->p, path).text);
}

static void write_run(json_writer *w, const analysis *a) {
    const profile *p = a->p;
    const run_row *run = profile_run(p);
    json_integer(w, "schema", JSON_SCHEMA);
    json_text(w, "source", profile_source(a->p));
    json_bool(w, "complete", a->complete);
    json_integer(w, "dropped_records", a->dropped_records);
    json_text(w, "command", profile_text(p, run->command));
    json_measured(w, "exit_status", run->ended ? (int64_t)run->exit_status : -1);
    json_integer(w, "events", (int64_t)profile_event_count(p));
    json_text(w, "range", a->range);
    json_integer(w, "wall_ns", a->wall_ns);
    json_open(w, "notes", '[');
    note_cursor at = {0};
    while (report_next_note(a, &at)) json_text(w, NULL, at.text);
    json_close(w, ']');
    json_files(w, p);
    json_trials(w, p);
}

static int64_t if_traced(const analysis *a, int64_t time_ns) {
    return profile_run(a->p)->lacks & LACKS_GPU_WORK ? -1 : time_ns;
}

static void write_steps(json_writer *w, const analysis *a) {
    const step_table *steps = &a->steps;
    json_measured(w, "compile_ns", if_traced(a, steps->compile_ns));
    if (!steps->starts.count) {
        json_null(w, "steps");
        return;
    }
    json_open(w, "steps", '{');
    json_integer(w, "count", (int64_t)steps->starts.count);
    json_integer(w, "step_ns", steps->step_ns);
    json_integer(w, "startup_ns", intervals_within_ns(&a->window, 0, steps->steady.start_ns));
    json_integer(w, "steady_ns",
                 intervals_within_ns(&a->window, steps->steady.start_ns, steps->steady.end_ns));
    json_integer(w, "unrecorded_step_ns", steps->unrecorded_ns / (int64_t)steps->starts.count);
    json_close(w, '}');
}

static void write_devices(json_writer *w, const analysis *a) {
    const profile *p = a->p;
    json_open(w, "devices", '[');
    EACH_ROW(device, &p->devices) {
        const device_use *use = &a->devices.at[ROW_NUMBER(&p->devices, device)];
        if (!device_was_used(use)) continue;
        json_open(w, NULL, '{');
        json_device_place(w, p, device->process, ROW_NUMBER(&p->devices, device));
        json_text(w, "name", profile_text(p, device->name));
        json_integer(w, "kernels", use->kernels);
        json_integer(w, "copies", use->copies);
        json_integer(w, "memsets", use->memsets);
        json_integer(w, "kernel_ns", use->kernel_ns);
        json_integer(w, "span_ns", use->span_ns);
        json_integer(w, "busy_ns", use->busy_ns);
        json_integer(w, "pageable_ns", intervals_total_ns(&use->pageable));
        json_integer(w, "earlier_work_ns", intervals_total_ns(&use->earlier));
        json_integer(w, "comm_ns", use->comm_ns);
        json_integer(w, "compute_ns", use->compute_ns);
        json_integer(w, "comm_hidden_ns", use->comm_hidden_ns);
        json_device_communication(w, a, ROW_NUMBER(&p->devices, device));
        json_close(w, '}');
    }
    json_close(w, ']');
}

static void write_memory_use(json_writer *w, const analysis *a, memory_kind kind) {
    const memory_use *use = &a->memory.of[kind];
    json_measured(w, "peak_bytes", use->recorded ? use->peak_bytes : -1);
    json_measured(w, "peak_ns", use->peak_bytes ? use->peak_ns : -1);
    write_path(w, "peak_range", a, a->paths.of_range.at[use->peak_range]);
    json_measured(w, "live_at_exit_bytes", use->recorded ? use->live_at_exit_bytes : -1);
    if (kind == MEMORY_DEVICE)
        json_measured(w, "pool_reserved_bytes", a->memory.pool_reserved_bytes);
}

static void open_pool(json_writer *w, const analysis *a, uint32_t number) {
    const pool_row *pool = &a->p->pools.at[number];
    const pool_use *use = &a->pools.at[number];
    json_open(w, NULL, '{');
    json_text(w, "name", profile_text(a->p, pool->name));
    json_text(w, "memory", pool->memory ? memory_names[pool->memory] : NULL);
    json_device_place(w, a->p, pool->process, pool->device);
    json_integer(w, "peak_bytes", use->peak_bytes);
    json_measured(w, "peak_ns", use->peak_bytes ? use->peak_ns : -1);
    write_path(w, "peak_range", a, a->paths.of_range.at[use->peak_range]);
    json_measured(w, "peak_reserved_bytes", use->peak_reserved_bytes);
    json_integer(w, "live_at_exit_bytes", use->last_bytes);
}

static void write_pool_sizes(json_writer *w, const analysis *a) {
    json_open(w, "pool_sizes", '[');
    for (framework_pool pool = 0; pool < FRAMEWORK_POOL_COUNT; pool++) {
        const pool_size *size = &a->pool_sizes[pool];
        if (!size->peak_bytes) continue;
        json_open(w, NULL, '{');
        json_text(w, "name", framework_pool_name(pool));
        json_integer(w, "peak_bytes", size->peak_bytes);
        json_integer(w, "initial_bytes", size->initial_bytes);
        json_integer(w, "maximum_bytes", size->maximum_bytes);
        json_text(w, "line", size->line);
        json_bool(w, "is_needed", pool_needs_size(a, pool));
        json_close(w, '}');
    }
    json_close(w, ']');
}

void json_finding(json_writer *w, const analysis *a, const finding *f) {
    json_open(w, NULL, '{');
    json_text(w, "kind", f->kind);
    json_text(w, "cause", f->cause);
    json_text(w, "reason", f->reason);
    json_text(w, "fix", f->fix);
    json_text(w, "title", f->title);
    write_path(w, "range", a, f->path);
    json_integer(w, "count", f->count);
    json_integer(w, "blocked_ns", f->blocked_ns);
    json_measured(w, "saving_ns", f->saving_ns);
    json_measured(w, "step_saving_ns", f->step_saving_ns);
    json_measured(w, "alone_saving_ns", f->alone_saving_ns);
    json_measured(w, "p99_after_ns", f->p99_after_ns);
    json_measured(w, "saving_bytes", f->saving_bytes);
    json_bool(w, "is_trade_off", f->is_trade_off);
    if (f->fits == FITS_NOT || f->fits == FITS_SURELY)
        json_bool(w, "fits", f->fits == FITS_SURELY);
    else
        json_null(w, "fits");
    json_measured(w, "batch_size", f->batch_size);
    json_text(w, "waited_for", profile_text(a->p, a->p->kernels.at[f->waited_for].short_name));
    json_text(w, "detail", f->detail);
    json_text(w, "advice", f->advice);
    json_text(w, "assumption", f->assumption);
    json_text(w, "try", trial_for(a, f));
    json_open(w, "sites", '[');
    for (const finding_site *site = f->sites; site < f->sites + f->site_count; site++) {
        json_open(w, NULL, '{');
        write_site(w, a, site->site, site->library);
        json_bool(w, "is_caller", site->part == SITE_CALLS);
        json_bool(w, "is_swap", site->part == SITE_SWAPS);
        json_bool(w, "is_loop", site->part == SITE_LOOPS);
        json_bool(w, "is_switch", site->part == SITE_SWITCHES);
        json_bool(w, "is_keeper", site->part == SITE_KEEPS);
        json_bool(w, "is_worker", site->part == SITE_WORKS);
        json_bool(w, "is_wait", site->part == SITE_WAITS);
        json_integer(w, "count", site->count);
        json_integer(w, "cost_ns", site->cost_ns);
        json_integer(w, "size_bytes", site->size_bytes);
        json_close(w, '}');
    }
    json_close(w, ']');
    json_open(w, "pools", '[');
    for (const finding_pool *pool = f->pools; pool < f->pools + f->pool_count; pool++) {
        const pool_row *row = &a->p->pools.at[pool->pool];
        json_open(w, NULL, '{');
        json_text(w, "name", profile_text(a->p, row->name));
        json_device_place(w, a->p, row->process, row->device);
        json_integer(w, "used_bytes", pool->used_bytes);
        json_integer(w, "reserved_bytes", pool->reserved_bytes);
        json_close(w, '}');
    }
    json_close(w, ']');
    json_close(w, '}');
}

static void write_findings(json_writer *w, const analysis *a) {
    json_open(w, "findings", '[');
    for (size_t i = 0; i < a->findings.count; i++) json_finding(w, a, &a->findings.at[i]);
    json_close(w, ']');
}

static void write_place_cost(json_writer *w, const place_cost *place) {
    json_integer(w, "calls", place->calls);
    json_integer(w, "launch_ns", place->launch_ns);
    json_integer(w, "gpu_ns", place->gpu_ns);
    json_integer(w, "wait_ns", place->wait_ns);
    json_close(w, '}');
}

static void write_costs(json_writer *w, const analysis *a) {
    const profile *p = a->p;
    const cost_tables *costs = &a->costs;
    json_open(w, "kernels", '[');
    for (size_t i = 0; i < costs->kernels.count; i++) {
        const kernel_cost *kernel = &costs->kernels.at[i];
        json_open(w, NULL, '{');
        json_text(w, "name", profile_text(p, p->kernels.at[kernel->kernel].name));
        json_text(w, "short_name", profile_text(p, p->kernels.at[kernel->kernel].short_name));
        json_text(w, "title", kernel_title_phrase(a, kernel->kernel).text);
        json_integer(w, "count", kernel->count);
        json_integer(w, "gpu_ns", kernel->gpu_ns);
        json_real(w, "fill",
                  kernel->fill_is_unknown ? NAN : kernel->filled_ns / (double)kernel->gpu_ns);
        json_close(w, '}');
    }
    json_close(w, ']');
    json_open(w, "lines", '[');
    for (size_t i = 0; i < costs->lines.count; i++) {
        json_open(w, NULL, '{');
        json_stack_site(w, a, costs->lines.at[i].stack);
        write_place_cost(w, &costs->lines.at[i]);
    }
    json_close(w, ']');
    json_open(w, "ranges", '[');
    for (size_t i = 0; i < costs->ranges.count; i++) {
        const place_cost *range = &costs->ranges.at[i];
        json_open(w, NULL, '{');
        write_path(w, "range", a, range->key);
        json_text(w, "domain", profile_text(p, a->paths.paths.at[range->key].domain));
        json_integer(w, "count", range->count);
        json_integer(w, "wall_ns", range->wall_ns);
        write_place_cost(w, range);
    }
    json_close(w, ']');
}

static void write_waits(json_writer *w, const analysis *a) {
    json_open(w, "waits", '[');
    for (size_t i = 0; i < a->costs.waits.count; i++) {
        const wait_cost *wait = &a->costs.waits.at[i];
        const call_row *call = &a->p->calls.at[wait->call];
        json_open(w, NULL, '{');
        json_stack_site(w, a, call->stack);
        json_text(w, "call", sites_call_name(&a->sites, a->p, call));
        json_integer(w, "count", wait->count);
        json_integer(w, "wait_ns", wait->wait_ns);
        json_text(w, "reason", wait_reason(a, wait).text);
        json_close(w, '}');
    }
    json_close(w, ']');
}

void report_json(FILE *out, const analysis *a) {
    json_writer w = {.out = out};
    json_open(&w, NULL, '{');
    write_run(&w, a);
    json_measured(&w, "replayed_ns", if_traced(a, a->replayed_ns));
    json_measured(&w, "unrecorded_ns", if_traced(a, a->unrecorded_ns));
    write_steps(&w, a);
    json_distributions(&w, a);
    json_start_up(&w, a);
    write_devices(&w, a);
    json_communication(&w, a);
    json_xla(&w, a);
    json_open(&w, "memory", '{');
    for (size_t i = 0; i < COUNT_OF(reported_memory); i++) {
        json_open(&w, memory_names[reported_memory[i]], '{');
        write_memory_use(&w, a, reported_memory[i]);
        json_close(&w, '}');
    }
    json_close(&w, '}');
    json_open(&w, "pools", '[');
    for (uint32_t pool = 1; pool < a->p->pools.count; pool++) {
        open_pool(&w, a, pool);
        json_close(&w, '}');
    }
    json_close(&w, ']');
    write_pool_sizes(&w, a);
    json_contents(&w, a);
    write_findings(&w, a);
    json_hang(&w, a);
    write_waits(&w, a);
    json_gpu_time(&w, a);
    write_costs(&w, a);
    json_close(&w, '}');
}

static void write_holder_list(json_writer *w, const char *key, const analysis *a,
                              holder_list holders, bool by_range) {
    json_open(w, key, '[');
    for (size_t i = 0; i < holders.count; i++) {
        json_open(w, NULL, '{');
        if (by_range)
            write_path(w, "range", a, holders.at[i].key);
        else
            json_stack_site(w, a, holders.at[i].stack);
        json_integer(w, "size_bytes", holders.at[i].size_bytes);
        json_integer(w, "blocks", holders.at[i].blocks);
        json_close(w, '}');
    }
    json_close(w, ']');
}

static status write_holders(json_writer *w, const char *key, const analysis *a,
                            memory_moment moment, bool by_range) {
    if (profile_run(a->p)->lacks & LACKS_ALLOCATIONS) {
        json_null(w, key);
        return STATUS_OK;
    }
    holder_list holders = {0};
    status result =
        memory_holders(&holders, &a->memory, a->p, moment, by_range ? &a->paths : NULL, &a->sites);
    write_holder_list(w, key, a, holders, by_range);
    vec_free(&holders);
    return result;
}

static status write_pool_holders(json_writer *w, const char *key, const analysis *a, uint32_t pool,
                                 bool by_range) {
    if (!pool) {
        json_null(w, key);
        return STATUS_OK;
    }
    holder_list holders = {0};
    status result = pool_holders(&holders, a->p, pool, a->pools.at[pool].peak_ns,
                                 by_range ? &a->paths : NULL, &a->sites);
    write_holder_list(w, key, a, holders, by_range);
    vec_free(&holders);
    return result;
}

status report_memory_json(FILE *out, const analysis *a) {
    json_writer w = {.out = out};
    json_open(&w, NULL, '{');
    write_run(&w, a);
    json_open(&w, "memory", '{');
    for (size_t i = 0; i < COUNT_OF(reported_memory); i++) {
        memory_kind kind = reported_memory[i];
        memory_moment peak = {kind, a->memory.fullest_gpu, a->memory.of[kind].peak_ns};
        memory_moment at_exit = {kind, a->memory.fullest_gpu, HELD_AT_EXIT};
        json_open(&w, memory_names[kind], '{');
        write_memory_use(&w, a, kind);
        TRY(write_holders(&w, "peak_by_range", a, peak, true));
        TRY(write_holders(&w, "peak_by_line", a, peak, false));
        TRY(write_holders(&w, "live_at_exit_by_line", a, at_exit, false));
        json_close(&w, '}');
    }
    json_close(&w, '}');
    json_open(&w, "pools", '[');
    detailed_pools detailed = pools_to_detail(a);
    for (uint32_t pool = 1; pool < a->p->pools.count; pool++) {
        open_pool(&w, a, pool);
        uint32_t chosen = detailed.at[framework_pool_of_row(a->p, pool)] == pool ? pool : 0;
        TRY(write_pool_holders(&w, "peak_by_range", a, chosen, true));
        TRY(write_pool_holders(&w, "peak_by_line", a, chosen, false));
        json_close(&w, '}');
    }
    json_close(&w, ']');
    write_pool_sizes(&w, a);
    json_contents(&w, a);
    write_findings(&w, a);
    json_close(&w, '}');
    return STATUS_OK;
}
