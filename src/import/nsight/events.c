// Reads the tables of events in an Nsight Systems export. Times there are nanoseconds from the
// start of the session.
#include <string.h>

#include "base/demangle.h"
#include "base/numbers.h"
#include "base/text.h"
#include "base/units.h"
#include "import/importer.h"
#include "import/nsight/database.h"

// From the export's own ENUM_ tables, which the older versions lack.
enum { NVTX_MARK = 34, NVTX_PUSHED = 59, NVTX_STARTED = 60, NVTX_DOMAIN = 75 };
enum { NVTXT_MARK = 65, NVTXT_PUSHED = 70, NVTXT_STARTED = 71 };
enum { MEMORY_FREED = 1, NO_ID = -1 };

// One lower than CUPTI's numbers.
static const uint8_t memory_kinds[] = {MEMORY_HOST,    MEMORY_PINNED, MEMORY_DEVICE, MEMORY_DEVICE,
                                       MEMORY_MANAGED, MEMORY_DEVICE, MEMORY_MANAGED};

// Graphs that were traced as wholes hide too much when they take this share of the time.
enum { GRAPH_PERCENT = 5 };

#define ALL_TEXT SIZE_MAX

static int64_t time_in(nsight_row r, int column) {
    return clamp64(nsight_number(r, column), -TRACE_MAX_NS, TRACE_MAX_NS);
}

static int64_t bytes_in(nsight_row r, int column) {
    return clamp64(nsight_number(r, column), 0, PROFILE_MAX_BYTES);
}

static uint8_t memory_in(nsight_row r, int column) {
    uint64_t kind = (uint64_t)nsight_number(r, column);
    return nsight_is_null(r, column) || kind >= COUNT_OF(memory_kinds) ? MEMORY_UNKNOWN
                                                                       : memory_kinds[kind];
}

// Every table of things that a stream did begins with these.
#define PLACE_COLUMNS "globalPid deviceId streamId correlationId "
#define WORK_COLUMNS PLACE_COLUMNS "!start !end graphNodeId "
enum { PID, DEVICE, STREAM, CORRELATION, AFTER_PLACE };
enum { START = AFTER_PLACE, END, GRAPH_NODE, AFTER_WORK };

static status find_stream(nsight_row r, uint32_t *found) {
    uint32_t process, device;
    TRY(nsight_process(r, PID, &process));
    TRY(builder_device(&r.x->b, process, nsight_id(r, DEVICE), &device));
    return builder_stream(&r.x->b, device, nsight_id(r, STREAM), found);
}

static status add_work(nsight_row r, work_row work) {
    work.start_ns = time_in(r, START);
    work.end_ns = time_in(r, END);
    work.call = nsight_id(r, CORRELATION);
    work.graph_node = nsight_id(r, GRAPH_NODE);
    TRY(find_stream(r, &work.stream));
    const profile *p = r.x->b.p;
    const stream_row *on = &p->streams.at[work.stream];
    TRY(map_put(&r.x->working_streams, map_key(p->devices.at[on->device].process, on->id),
                work.stream));
    return vec_push(&r.x->b.p->work, work);
}

static status add_kernel(nsight_row r) {
    enum { NAME = AFTER_WORK, SHORT_NAME, REGISTERS, STATIC_SHARED, DYNAMIC_SHARED, GRID };
    enum { BLOCK = GRID + 3 };
    kernel_row kernel = {
        .registers = nsight_id(r, REGISTERS),
        .shared_bytes = nsight_id(r, STATIC_SHARED) + nsight_id(r, DYNAMIC_SHARED)};
    for (int axis = 0; axis < 3; axis++) {
        kernel.grid[axis] = nsight_id(r, GRID + axis);
        kernel.block[axis] = nsight_id(r, BLOCK + axis);
    }
    TRY(nsight_intern(r.x, nsight_string(r, NAME), ALL_TEXT, &kernel.name));
    TRY(nsight_intern(r.x, nsight_string(r, SHORT_NAME), ALL_TEXT, &kernel.short_name));
    work_row work = {.kind = WORK_KERNEL};
    TRY(builder_kernel(&r.x->b, kernel, &work.kernel));
    return add_work(r, work);
}

static status add_copy(nsight_row r) {
    enum { BYTES = AFTER_WORK, FROM, TO };
    return add_work(r, (work_row){.size_bytes = bytes_in(r, BYTES),
                                  .kind = WORK_COPY,
                                  .from = memory_in(r, FROM),
                                  .to = memory_in(r, TO)});
}

static status add_memset(nsight_row r) {
    enum { BYTES = AFTER_WORK, TO };
    return add_work(
        r,
        (work_row){.size_bytes = bytes_in(r, BYTES), .kind = WORK_MEMSET, .to = memory_in(r, TO)});
}

static status count_graph(nsight_row r) {
    r.x->graphs++;
    r.x->graph_ns += clamp64(time_in(r, 1) - time_in(r, 0), 0, PROFILE_MAX_NS);
    return STATUS_OK;
}

// For syncs, waits and records alike. Their rows can name another GPU than the same stream's work
// does, so they go by its id, which no other stream of the process has.
static status add_call_facts(nsight_row r) {
    enum { EVENT = AFTER_PLACE };
    call_facts facts = {0};
    uint32_t process;
    TRY(nsight_process(r, PID, &process));
    facts.stream = map_get(&r.x->working_streams, map_key(process, nsight_id(r, STREAM)));
    if (!facts.stream && (int32_t)nsight_id(r, STREAM) != NO_ID) TRY(find_stream(r, &facts.stream));
    if (!nsight_is_null(r, EVENT) && (int32_t)nsight_id(r, EVENT) != NO_ID)
        facts.event = (uint64_t)nsight_id(r, EVENT) + 1;
    return builder_call_facts(&r.x->b, process, nsight_id(r, CORRELATION), facts);
}

// The rows of one chain come outermost first.
static status add_native_frame(nsight_row r) {
    enum { CHAIN, SYMBOL, MODULE, UNRESOLVED };
    nsight_export *x = r.x;
    const char *symbol = nsight_string(r, SYMBOL);
    frame_row row = {0};
    if (!nsight_number(r, UNRESOLVED) && !starts_with(symbol, "0x")) {
        char *function;
        TRY(demangle_qualified(symbol, &function));
        status result = nsight_intern(x, function, ALL_TEXT, &row.function);
        free(function);
        TRY(result);
    }
    TRY(nsight_intern(x, nsight_string(r, MODULE), ALL_TEXT, &row.module));
    uint64_t chain = (uint64_t)nsight_number(r, CHAIN);
    uint32_t frame, stack;
    TRY(builder_frame(&x->b, row, &frame));
    TRY(builder_stack(&x->b, map_get(&x->callchains, chain), frame, &stack));
    return map_put(&x->callchains, chain, stack);
}

#define CALL_COLUMNS "!start !end globalTid correlationId nameId returnValue callchainId"

static status add_call(nsight_row r) {
    enum { CALL_START, CALL_END, THREAD, CALL_ID, NAME, RESULT, CHAIN };
    traced_call call = {.start_ns = time_in(r, CALL_START),
                        .end_ns = time_in(r, CALL_END),
                        .correlation = nsight_id(r, CALL_ID),
                        .result = nsight_id(r, RESULT)};
    if (!nsight_is_null(r, CHAIN))
        call.stack = map_get(&r.x->callchains, (uint64_t)nsight_number(r, CHAIN));
    TRY(nsight_thread(r, THREAD, &call.thread));
    TRY(nsight_intern(r.x, nsight_string(r, NAME), ALL_TEXT, &call.name));
    return vec_push(&r.x->b.calls, call);
}

// PyTorch's emit_nvtx numbers every operator: "aten::mm, seq = 12, op_id = 345, sizes = ...".
static size_t size_without_numbers(const char *name) {
    const char *numbers = strstr(name, ", seq = ");
    if (!numbers) numbers = strstr(name, ", op_id = ");
    return numbers ? (size_t)(numbers - name) : ALL_TEXT;
}

static status add_range(nsight_row r) {
    enum { RANGE_START, RANGE_END, TYPE, THREAD, TEXT, TEXT_ID, DOMAIN };
    nsight_export *x = r.x;
    int64_t type = nsight_is_null(r, TYPE) ? NVTX_PUSHED : nsight_number(r, TYPE);
    scope s = {.start_ns = time_in(r, RANGE_START),
               .end_ns = nsight_is_null(r, RANGE_END) ? NEVER_ENDED : time_in(r, RANGE_END),
               .domain = nsight_id(r, DOMAIN)};
    if (type == NVTX_STARTED || type == NVTXT_STARTED) s.kind = RANGE_STARTED;
    if (type == NVTX_MARK || type == NVTXT_MARK) {
        s.kind = RANGE_MARK;
        s.end_ns = s.start_ns;
    }
    if (!s.kind && type != NVTX_PUSHED && type != NVTXT_PUSHED && type != NVTX_DOMAIN)
        return STATUS_OK;
    const char *name = *nsight_text(r, TEXT) ? nsight_text(r, TEXT) : nsight_string(r, TEXT_ID);
    TRY(nsight_intern(x, name, size_without_numbers(name), &s.name));
    TRY(nsight_thread(r, THREAD, &s.thread));
    if (type != NVTX_DOMAIN) return vec_push(&x->b.scopes, s);
    uint64_t domain = map_key(x->b.p->threads.at[s.thread].process, s.domain);
    return s.name ? map_put(&x->domains, domain, s.name) : STATUS_OK;
}

static status add_memory_event(nsight_row r) {
    enum { TIME = AFTER_PLACE, ADDRESS, BYTES, KIND, OPERATION };
    memory_event event = {
        .time_ns = time_in(r, TIME),
        .size_bytes = nsight_number(r, OPERATION) == MEMORY_FREED ? -1 : bytes_in(r, BYTES),
        .address = (uint64_t)nsight_number(r, ADDRESS),
        .correlation = nsight_id(r, CORRELATION),
        .memory = memory_in(r, KIND)};
    // The host's own memory is its resident set, which is not traced.
    if (event.memory == MEMORY_HOST) event.memory = MEMORY_UNKNOWN;
    TRY(nsight_process(r, PID, &event.process));
    if (event.memory == MEMORY_DEVICE)
        TRY(builder_device(&r.x->b, event.process, nsight_id(r, DEVICE), &event.device));
    return vec_push(&r.x->b.memory, event);
}

// Those of Nsight's own threads held up nothing.
static status add_overhead(nsight_row r) {
    uint32_t thread = map_get(&r.x->b.threads, (uint64_t)nsight_number(r, 2));
    if (!thread) return STATUS_OK;
    return builder_overhead(&r.x->b, time_in(r, 0), time_in(r, 1), thread, nsight_string(r, 3));
}

static const nsight_reader readers[] = {
    {"CUPTI_ACTIVITY_KIND_KERNEL",
     WORK_COLUMNS "demangledName shortName registersPerThread staticSharedMemory "
                  "dynamicSharedMemory gridX gridY gridZ blockX blockY blockZ",
     add_kernel, NULL},
    {"CUPTI_ACTIVITY_KIND_MEMCPY", WORK_COLUMNS "bytes srcKind dstKind", add_copy, NULL},
    {"CUPTI_ACTIVITY_KIND_MEMSET", WORK_COLUMNS "bytes memKind", add_memset, NULL},
    {"CUPTI_ACTIVITY_KIND_GRAPH_TRACE", "start end", count_graph, NULL},
    {"CUPTI_ACTIVITY_KIND_SYNCHRONIZATION", PLACE_COLUMNS "eventId", add_call_facts, NULL},
    {"CUPTI_ACTIVITY_KIND_CUDA_EVENT", PLACE_COLUMNS "eventId", add_call_facts, NULL},
    {"CUDA_CALLCHAINS", "id symbol module unresolved stackDepth", add_native_frame,
     "ORDER BY 1, 5 DESC"},
    {"CUPTI_ACTIVITY_KIND_RUNTIME", CALL_COLUMNS, add_call, NULL},
    {"CUPTI_ACTIVITY_KIND_DRIVER", CALL_COLUMNS, add_call, NULL},
    {"NVTX_EVENTS", "!start end eventType globalTid text textId domainId", add_range, NULL},
    {"CUDA_GPU_MEMORY_USAGE_EVENTS",
     PLACE_COLUMNS "!start address !bytes memKind !memoryOperationType", add_memory_event, NULL},
    {"CUPTI_ACTIVITY_KIND_OVERHEAD", "start end globalTid nameId", add_overhead, NULL},
    {"PROFILER_OVERHEAD", "start end globalTid nameId", add_overhead, NULL},
};

static status check_is_nsight(const nsight_export *x, import_failure *failure) {
    if (nsight_has_table(x, "StringTable") && !nsight_has_table(x, "StringIds"))
        return FAIL(STATUS_BAD_INPUT,
                    "it is from nvprof or the Visual Profiler; trace the program with "
                    "nsys profile or nostall run");
    bool is_nsight = nsight_has_table(x, "StringIds");
    for (size_t i = 0; i < COUNT_OF(readers); i++)
        is_nsight |= nsight_has_table(x, readers[i].table);
    if (is_nsight) return STATUS_OK;
    failure->is_foreign = true;
    return FAIL(STATUS_BAD_INPUT,
                "it is an SQLite database, but not an Nsight Systems export; make one "
                "with nsys export --type sqlite");
}

static status note_what_is_missing(nsight_export *x) {
    builder *b = &x->b;
    run_row *run = builder_run(b);
    if (x->graphs) {
        if (x->graph_ns > run->duration_ns / 100 * GRAPH_PERCENT) run->lacks |= LACKS_GRAPH_WORK;
        TRY(builder_note(b,
                         "CUDA graphs ran %s, for %s, and are in none of these figures%s; nsys "
                         "profile --cuda-graph-trace=node records their kernels",
                         times_text(x->graphs).text, duration_text(x->graph_ns).text,
                         run->lacks & LACKS_GRAPH_WORK ? ", so no stall is looked for" : ""));
    }
    if (b->p->work.count == 1 && b->p->calls.count == 1)
        return builder_note(b,
                            "this Nsight Systems export has no CUDA activity; nsys profile "
                            "--trace=cuda records it");
    if (run->lacks & LACKS_ALLOCATIONS)
        TRY(builder_note(b,
                         "this Nsight Systems export has no allocations; nsys profile "
                         "--cuda-memory-usage=true records them"));
    bool has_sizes = true;
    EACH_ROW(work, &b->p->work)
        has_sizes &= b->p->devices.at[b->p->streams.at[work->stream].device].sm_count != 0;
    if (!has_sizes)
        TRY(builder_note(b,
                         "the export does not describe its GPUs, so how much of them the kernels "
                         "fill is not known"));
    return builder_note(b, "Nsight Systems gives no source lines, so %s stand in for them",
                        x->callchains.count ? "functions and ranges" : "NVTX ranges");
}

static status read_export(nsight_export *x, const import_source *source) {
    TRY(nsight_open(x, source->path));
    TRY(check_is_nsight(x, source->failure));
    if (!source->parts) return STATUS_OK;
    profile_part *part;
    TRY(parts_add(source->parts, source->name, &part));
    TRY(builder_init(&x->b, &part->p, TOOL_NSIGHT));
    TRY(nsight_read(x, readers, COUNT_OF(readers)));
    EACH_ROW(s, &x->b.scopes)
        s->domain = map_get(&x->domains, map_key(x->b.p->threads.at[s->thread].process, s->domain));
    TRY(nsight_describe_target(x));
    TRY(builder_finish(&x->b));
    return note_what_is_missing(x);
}

status import_nsight_sqlite(const import_source *source) {
    nsight_export x = {0};
    status result = read_export(&x, source);
    nsight_close(&x);
    builder_free(&x.b);
    return result;
}
