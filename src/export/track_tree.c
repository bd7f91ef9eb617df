// Names and arranges the tracks.
#include "export/track_tree.h"

#include <stdarg.h>

#include "analysis/measure/memory.h"

// Linux gives no process or thread an id this high.
enum { FIRST_SPARE_ID = 10000000 };

status tree_init(track_tree *tree, const profile *p, lane_set *lanes) {
    *tree = (track_tree){.p = p, .w = lanes->w, .lanes = lanes, .spare_id = FIRST_SPARE_ID};
    return vec_resize(&tree->shown_pids, p->processes.count);
}

void tree_free(track_tree *tree) {
    for (group_kind kind = 0; kind <= ON_STREAM; kind++) map_free(&tree->made[kind]);
    map_free(&tree->processes);
    map_free(&tree->gpus);
    map_free(&tree->memory);
    map_free(&tree->task_ids);
    vec_free(&tree->shown_pids);
}

__attribute__((format(printf, 2, 3))) static uint32_t title(track_tree *tree, const char *format,
                                                            ...) {
    char text[1024];
    va_list values;
    va_start(values, format);
    vsnprintf(text, sizeof text, format, values);
    va_end(values);
    return text_id(&tree->w->texts, text);
}

// Perfetto takes equal ids for one process or thread, but ranks on different hosts often share
// theirs. A later one gets a spare id, and has its own in its name. `own` may be taken once more.
static status claim_id(track_tree *tree, uint32_t wanted, uint32_t own, uint32_t *id) {
    enum { BY_PROCESS = 1, FOR_GOOD };
    uint32_t holder = map_get(&tree->task_ids, *id = wanted);
    if (!wanted || wanted > INT32_MAX || (holder && (wanted != own || holder != BY_PROCESS)))
        while (map_get(&tree->task_ids, *id = ++tree->spare_id)) continue;
    return map_put(&tree->task_ids, *id, own ? FOR_GOOD : BY_PROCESS);
}

static status process_track(track_tree *tree, uint32_t number, uint32_t *found) {
    *found = map_get(&tree->processes, number);
    if (*found) return STATUS_OK;
    const process_row *process = &tree->p->processes.at[number];
    uint32_t *pid = &tree->shown_pids.at[number];
    TRY(claim_id(tree, process->pid, 0, pid));
    char rank[32] = "", own_pid[32] = "";
    if (process->rank) snprintf(rank, sizeof rank, "rank %u: ", process->rank - 1);
    if (process->pid && *pid != process->pid)
        snprintf(own_pid, sizeof own_pid, " (pid %u)", process->pid);
    uint32_t name = title(tree, "%s%.400s%s%.400s%s", rank,
                          process->name ? profile_text(tree->p, process->name) : "process",
                          process->host && process->rank ? " on " : "",
                          process->rank ? profile_text(tree->p, process->host) : "", own_pid);
    *found = packets_add_track(tree->w, (track_spec){TRACK_PROCESS, .name = name, .pid = *pid});
    return map_put(&tree->processes, number, *found);
}

static status add_thread(track_tree *tree, uint32_t process, uint32_t number, uint32_t *group) {
    const thread_row *thread = &tree->p->threads.at[number];
    uint32_t parent, tid;
    TRY(process_track(tree, process, &parent));
    uint32_t pid = tree->shown_pids.at[process];
    bool is_main = profile_is_main_thread(tree->p, number);
    TRY(claim_id(tree, is_main ? pid : thread->tid, pid, &tid));
    const char *name = thread->name ? profile_text(tree->p, thread->name) : "thread";
    track_spec own = {TRACK_THREAD, .pid = pid, .tid = tid};
    own.name = tid == thread->tid || !thread->tid ? title(tree, "%s", name)
                                                  : title(tree, "%.900s (%u)", name, thread->tid);
    track_spec overflow = {.parent = parent,
                           .name = title(tree, "%.900s %u: overlapping", name, thread->tid)};
    return lanes_add_group(tree->lanes, overflow, packets_add_track(tree->w, own), group);
}

static status add_beside_thread(track_tree *tree, uint32_t process, uint32_t number,
                                const char *what, uint32_t *group) {
    const thread_row *thread = &tree->p->threads.at[number];
    const char *name = thread->name ? profile_text(tree->p, thread->name) : "thread";
    track_spec pattern = {.name = title(tree, "%.900s %u: %s", name, thread->tid, what)};
    TRY(process_track(tree, process, &pattern.parent));
    return lanes_add_group(tree->lanes, pattern, 0, group);
}

static status gpu_track(track_tree *tree, uint32_t process, uint32_t number, uint32_t *found) {
    *found = map_get(&tree->gpus, map_key(process, number));
    if (*found) return STATUS_OK;
    const device_row *device = &tree->p->devices.at[number];
    track_spec gpu = {.name = number ? title(tree, "GPU %u%s%s", device->ordinal,
                                             device->name ? ": " : "",
                                             profile_text(tree->p, device->name))
                                     : title(tree, "GPU")};
    TRY(process_track(tree, process, &gpu.parent));
    *found = packets_add_track(tree->w, gpu);
    return map_put(&tree->gpus, map_key(process, number), *found);
}

static status add_stream(track_tree *tree, uint32_t process, uint32_t number, uint32_t *group) {
    const stream_row *stream = &tree->p->streams.at[number];
    track_spec pattern = {.order = stream->id};
    pattern.name = number ? title(tree, "stream %u%s", stream->id,
                                  stream->kind == STREAM_LEGACY ? " (default)" : "")
                          : title(tree, "unknown stream");
    TRY(gpu_track(tree, process, stream->device, &pattern.parent));
    return lanes_add_group(tree->lanes, pattern, 0, group);
}

status tree_group(track_tree *tree, group_kind kind, uint32_t process, uint32_t row,
                  uint32_t *group) {
    // A log of memory has ranges on no thread, which can only be its one process's.
    if (!process && LAST_ROW(&tree->p->processes) == 1) process = 1;
    *group = map_get(&tree->made[kind], map_key(process, row));
    if (*group) return STATUS_OK;
    if (kind == ON_THREAD)
        TRY(add_thread(tree, process, row, group));
    else if (kind == ON_STREAM)
        TRY(add_stream(tree, process, row, group));
    else
        TRY(add_beside_thread(tree, process, row, kind == ON_SAMPLES ? "Python" : "started ranges",
                              group));
    return map_put(&tree->made[kind], map_key(process, row), *group);
}

static status memory_track(track_tree *tree, uint32_t process, uint32_t *found) {
    *found = map_get(&tree->memory, process);
    if (*found) return STATUS_OK;
    track_spec memory = {.name = title(tree, "%s", process ? "Memory" : "Memory of all processes")};
    if (process) TRY(process_track(tree, process, &memory.parent));
    *found = packets_add_track(tree->w, memory);
    return map_put(&tree->memory, process, *found);
}

status tree_add_counter(track_tree *tree, const level_series *series, bool is_reserved,
                        uint32_t *counter) {
    const profile *p = tree->p;
    char gpu[32] = "";
    if (series->device)
        snprintf(gpu, sizeof gpu, ", GPU %u", p->devices.at[series->device].ordinal);
    const char *kind = memory_names[series->memory];
    track_spec bytes = {.kind = TRACK_BYTES};
    bytes.order = 2 * (series->pool ? MEMORY_KIND_COUNT + series->pool : series->memory);
    bytes.order += is_reserved;
    if (series->pool)
        bytes.name =
            title(tree, "%.900s %s (%s%s)", profile_text(p, p->pools.at[series->pool].name),
                  is_reserved ? "reserved" : "in use", kind, gpu);
    else if (is_reserved)
        bytes.name = title(tree, "stream-ordered pools reserved (%s%s)", kind, gpu);
    else
        bytes.name = title(tree, "%s memory%s", kind, gpu);
    TRY(memory_track(tree, series->process, &bytes.parent));
    *counter = packets_add_track(tree->w, bytes);
    return STATUS_OK;
}
