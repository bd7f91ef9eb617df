// A profile in memory: the tables that every source becomes and every analysis reads.
//
// Row 0 of each table is all zeroes and stands for "none", so a reference can always be followed.
// Names are ids in `strings`. Times are nanoseconds from the start of the run.
// schema.c lists the columns for the file format, which docs/formats.md describes.
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/intern.h"
#include "base/kinds.h"
#include "base/launcher.h"
#include "base/vec.h"

#define PROFILE_MAX_ROWS (UINT32_C(1) << 30)
#define PROFILE_MAX_NS (INT64_C(1) << 56)
#define PROFILE_MAX_BYTES (INT64_C(1) << 62)

typedef enum {
    TOOL_NOSTALL,
    TOOL_NSIGHT,
    TOOL_PYTORCH,
    TOOL_RAFT,
    TOOL_PYTORCH_SNAPSHOT,
    TOOL_RMM,
    TOOL_NSYS_JAX,
    TOOL_XPLANE,
    TOOL_COUNT,
} tool_kind;

// What another tool did not record.
typedef enum {
    LACKS_ALLOCATIONS = 1, // the driver's; `pools` may still say how much memory was held
    LACKS_GPU_WORK = 2,    // and what calls took: a log of memory alone
    LACKS_GRAPH_WORK = 4,  // CUDA graphs ran for much of the time, and what they ran is not known
    LACKS_TIMES = 8,       // its times only put its events in order
    LACKS_CALLS = 16, // ranges stand for them, whose time on the host may have gone on anything
} run_lack;

typedef struct {
    int64_t duration_ns, start_unix_ns;
    int64_t detail_ns; // calls and GPU work from before this were dropped on purpose
    int64_t folded_ns; // before this, `levels` is the memory timeline and only some blocks are left
    uint32_t command, writer; // the command line, and the nostall version
    // What it takes to record it again, quoted for a shell. The options of `nostall run` end with
    // "--", and lack -o, -f and --try. The command is 0 where it could not be run as it is stored.
    uint32_t options, shell_command;
    // As in process_row, but of `nostall run` itself. Its processes may have other ranks, or none.
    uint32_t rank, job;
    uint32_t exit_status;
    uint8_t ended;     // 0 when the command was still running, or nostall was killed first
    uint8_t has_spans; // 0 when the whole run was recorded
    uint8_t tool;      // tool_kind
    uint8_t lacks;     // run_lack
} run_row;

// A part of the run in which everything was recorded. Elsewhere only memory and ranges were.
typedef struct {
    int64_t start_ns, end_ns;
} span_row;

// The time between two recordings of one process, in which other processes may have been recorded.
typedef struct {
    int64_t start_ns, end_ns;
    uint32_t process;
} gap_row;

typedef enum {
    ALIGNED_BY_NOTHING, // the file has no date, so its start was put at the others'
    ALIGNED_BY_WALL_CLOCK,
    ALIGNED_BY_COLLECTIVES,
    ALIGNMENT_COUNT,
} alignment_kind;

// One of the files that a profile was combined from.
typedef struct {
    int64_t skew_ns; // how far its wall clock was found to be ahead; 0 unless by collectives
    uint32_t name;
    uint32_t collectives; // that the alignment rests on
    uint8_t aligned_by;   // alignment_kind
} file_row;

typedef struct {
    int64_t start_ns, end_ns, dropped_records;
    int64_t flushed_ns; // work that had finished by then has its times; 0 if that is not known
    uint32_t pid, name;
    uint32_t flags; // process_flag
    uint32_t driver_version, cupti_version;
    uint32_t host;
    uint32_t rank;       // plus 1; 0 outside a job of many ranks
    uint32_t world_size; // how many ranks its job has, or 0 if that is not known
    uint32_t job;        // the launcher's name for that job, if it gave one
    uint32_t file;       // 0 unless the profile was combined
} process_row;

// A switch that `nostall run --try` was asked to apply.
typedef struct {
    uint32_t name;
    uint32_t reason; // why it was not applied
    uint8_t is_applied;
} trial_row;

// Something that could not be recorded, in words.
typedef struct {
    uint32_t process, text;
    uint8_t loses_records;
} note_row;

typedef struct {
    uint32_t process, tid, name;
} thread_row;

// One GPU as one process sees it. The uuid tells which rows are the same GPU.
typedef struct {
    int64_t memory_bytes;
    uint32_t process, ordinal, name, uuid;
    uint32_t sm_count, threads_per_sm, blocks_per_sm, registers_per_sm, shared_bytes_per_sm;
    uint32_t copy_engines;
    uint32_t compute_capability; // 90 for 9.0
} device_row;

typedef struct {
    uint32_t device, id;
    uint32_t priority; // steps above the default
    uint8_t kind;      // stream_kind
} stream_row;

typedef enum {
    LOOP_NONE,
    LOOP_OVER_ITEMS, // as far as its text shows, each round works on an item of its own
    LOOP_IN_TURN,    // any other: a round may build on the one before
    LOOP_KIND_COUNT,
} loop_kind;

typedef struct {
    uint32_t function, file, line, module;
    // These three only in the user's own code:
    uint32_t text;      // of the line
    uint32_t loop_line; // where the loop around it begins, which has a frame as well; or 0
    uint8_t loop;       // the loop_kind that the line begins
    uint8_t is_python;
} frame_row;

// A node in the tree of stacks: its innermost frame, and the stack that called it.
typedef struct {
    uint32_t parent, frame;
} stack_row;

typedef enum { RANGE_PUSHED, RANGE_STARTED, RANGE_MARK, RANGE_KIND_COUNT } range_kind;

// In order of start, like the next tables.
typedef struct {
    int64_t start_ns, end_ns;
    uint32_t thread, name, domain, parent;
    uint16_t unnamed; // how many more ranges enclose it, which a sampling tool never named
    uint8_t kind;     // range_kind
} range_row;

typedef struct {
    int64_t start_ns, end_ns;
    uint32_t thread, name, stack, range, device, stream;
    // For a wait on an event, the call that recorded the event. In an imported trace it may be a
    // call that started work, and a launch has one if its work waited for another stream's.
    // A value in memory may be awaited before it is written. The write then names the last wait
    // that it ends, and each of those waits names the one before it.
    uint32_t event;
    uint32_t cost_ns;   // the recorder's own time just before start_ns
    uint32_t asleep_us; // off the CPU since the thread's previous call
    uint16_t result;    // CUresult
    uint8_t kind;       // call_kind
    uint8_t flags;      // call_flag
} call_row;

// An upload whose bytes seem to be those of an earlier upload or download, going by a sample of
// them.
typedef struct {
    uint32_t call, earlier;
} repeat_row;

// An upload of a batch's padded tokens, or of the mask that says which are padding.
typedef struct {
    int64_t start_ns;
    uint32_t process;
    uint32_t needed_permille; // its longest row, of the width that all are padded to
} mask_row;

// A framework's operator with its inputs, or a node of its backward pass, inside those around it.
typedef struct {
    uint32_t parent;
    uint32_t forward; // of a backward node: the operator that made it, or 0
    uint32_t name, inputs;
    uint32_t module, module_type; // unless it is inside another of the framework's own
    uint32_t stack;               // of one that is some node's `forward`
    uint8_t is_backward;
} operator_row;

// The innermost operator of a call that starts work. Only some steps have these.
typedef struct {
    uint32_t call, operator;
    uint8_t begun; // how many operators, from that one outwards, start their first work with it
} operator_call_row;

// A kernel with one launch configuration.
typedef struct {
    uint32_t name, short_name;
    uint32_t grid[3], block[3];
    uint32_t registers, shared_bytes;
    uint32_t collective, group; // where known: the operation and who took part
    uint32_t group_size;        // and how many they were
    // Worked out again whenever a profile is opened, so that old ones gain from new knowledge. It
    // is as wide as the rest because rows are compared as bytes.
    uint32_t is_collective;
} kernel_row;

// How a compiled function differs from the last one of its name.
typedef enum {
    CHANGE_NONE,      // it is the first
    CHANGE_SHAPE,     // or type, of an argument
    CHANGE_ARGUMENTS, // it has more, fewer or other ones
    CHANGE_CODE,      // with the same arguments
    CHANGE_NOTHING,
    CHANGE_KIND_COUNT,
} change_kind;

// A function that XLA compiled.
typedef struct {
    int64_t given_ns; // when JAX handed it over, in a recording
    uint32_t process, name, id;
    uint32_t fingerprint; // by which XLA looks for its profile of costs
    uint32_t changed;     // for CHANGE_SHAPE: which argument, and how
    uint8_t change;       // change_kind
    uint8_t has_id;
    uint8_t is_guessed; // its id may be that of another of its name, so its shapes are not sure
} program_row;

typedef enum {
    INSTRUCTION_KERNEL, // XLA makes a kernel of it, and names that after it
    INSTRUCTION_CALL,   // may go to a library
    INSTRUCTION_COPY,
    INSTRUCTION_HOLDER, // a loop, a branch or a call, whose instructions follow it
    INSTRUCTION_KIND_COUNT,
} instruction_kind;

// An HLO instruction that starts work. Those of a program are together, in the order of its
// schedule.
typedef struct {
    int64_t operations, size_bytes; // that it must do and move, or 0; a collective has its size
    uint32_t program, parent;
    uint32_t like; // the program's first that computes the same, or 0 for that one
    uint32_t operator;
    uint32_t name, scheduling_name, opcode, shape;
    uint32_t starter;  // the name of the instruction that runs it asynchronously, or 0
    uint32_t contents; // the opcodes that it fuses, or the target that it calls
    uint32_t scope;    // JAX's path for it
    uint32_t type;     // in which its products are computed
    uint32_t collective, group_size;
    uint8_t kind;              // instruction_kind
    uint8_t is_differentiated; // it is of a forward or backward pass under jax.grad
} instruction_row;

// What a piece of work is to XLA's runtime.
typedef enum {
    THUNK_NONE,
    THUNK_BEGINS,  // one run of an instruction
    THUNK_GOES_ON, // with the one before it
    THUNK_TRIAL,   // is a part of compiling
    THUNK_PART_COUNT,
} thunk_part;

// What the GPU ran: a kernel, a copy or a memset. A collective has a size where that is known.
typedef struct {
    int64_t start_ns, end_ns, size_bytes;
    uint32_t call, stream, kernel;
    uint32_t graph_node; // 0 outside a graph
    uint32_t captured;   // the call that put that node into its graph, or 0
    uint32_t instruction;
    uint8_t kind;     // work_kind
    uint8_t from, to; // memory_kind
    uint8_t thunk;    // thunk_part
} work_row;

// Work that had not finished when the recording ended.
typedef struct {
    int64_t start_ns, size_bytes;
    uint32_t call, stream, kernel, graph_node, captured;
    uint8_t kind;        // work_kind
    uint8_t has_started; // and so has a row of `work` too. Otherwise the start is its call's.
} unfinished_row;

// Any thread of a process, at the last moment at which that had stood still for a second or more.
typedef struct {
    int64_t seen_ns;
    uint32_t process, tid, name, stack;
    uint8_t state; // sample_state
} waiter_row;

typedef enum {
    BLOCK_FREED,
    BLOCK_LIVE_AT_EXIT, // ends with its process or its last context
    BLOCK_RESET,        // ends with a context that the process outlived
    BLOCK_FAILED,       // was refused; starts and ends at the refusal
    BLOCK_FATE_COUNT,
} block_fate;

// An allocation, from the return of the call that made it to the start of the one that freed it.
typedef struct {
    int64_t start_ns, end_ns, size_bytes;
    uint64_t address;
    uint32_t process, device, call, free_call;
    uint8_t memory; // memory_kind
    uint8_t source; // block_source
    uint8_t fate;   // block_fate
} block_row;

typedef enum {
    COUNTER_RESIDENT,       // the process's resident set
    COUNTER_POOL_RESERVED,  // what the driver's stream-ordered pools hold on a device
    COUNTER_POOL_THRESHOLD, // the release threshold of the pool that was last used
    COUNTER_PROCESS_USED,   // the process's part of the next, in the rows just before it
    COUNTER_GPU_USED,       // all that is in use on the device's GPU, as nvidia-smi has it
    COUNTER_KIND_COUNT,
} counter_kind;

// A value that holds until the next row of the same process, device and kind.
typedef struct {
    int64_t start_ns, value_bytes;
    uint32_t process, device;
    uint8_t kind; // counter_kind
} counter_row;

// A point of the coarse timeline: all processes' memory of one kind, on one GPU for device memory.
typedef struct {
    int64_t start_ns, value_bytes;
    uint32_t device;
    uint8_t memory; // memory_kind
} level_row;

// A library's own account of memory, above the driver's: what it hands out, and what it keeps.
typedef struct {
    int64_t limit_bytes; // the last that the program set for it, or 0
    uint32_t process, device, name;
    uint8_t memory; // memory_kind
    uint8_t layer;  // pool_layer
} pool_row;

// A pool's sizes, which hold until its next row. Every pool has these, and some have blocks too.
typedef struct {
    int64_t start_ns, used_bytes;
    int64_t peak_bytes;      // the most in use since its previous row
    int64_t allocated_bytes; // all that it has handed out so far, or 0 if that is not known
    int64_t reserved_bytes;  // what it holds, in use or idle; 0 for LAYER_TRACKED
    uint32_t pool, range;
} pool_level_row;

// An allocation from a pool. Of a framework's small ones, only some are here.
typedef struct {
    int64_t start_ns, end_ns, size_bytes;
    uint64_t address;
    uint32_t pool, thread, stack, range;
    uint32_t free_stack;
    uint32_t module;     // that made it, or whose weight it is
    uint32_t tensor;     // that it was seen to hold, spelt like an operator's input
    uint8_t fate;        // block_fate
    uint8_t is_in_graph; // made by an operator for which gradients were being recorded
    uint8_t is_weight;   // a parameter or buffer of a model that was called
} pool_block_row;

// A library was given another allocator. There is no stack if that was before the recording.
typedef struct {
    int64_t start_ns;
    uint32_t process, library, allocator, stack;
    uint8_t is_pool; // the new one is known to keep what is freed
} swap_row;

// What a compiler planned of one function's memory, on each GPU that runs it.
typedef struct {
    int64_t argument_bytes;
    int64_t output_bytes;   // that do not take an argument's place
    int64_t reusable_bytes; // of those, the ones that have the shape and type of an argument
    int64_t scratch_bytes;
    int64_t largest_bytes; // of a value in its source, which may have been fused away
    uint32_t process;
    uint32_t largest; // its type and shape
    uint32_t call_stack, definition_stack, largest_stack;
    uint8_t has_backward;
    uint8_t is_stacked; // a loop makes the largest value
} plan_row;

// Where a thread was while it made no CUDA call. Native frames, and so all samples of a thread that
// runs no Python, come only from pauses of a few milliseconds or more.
typedef struct {
    int64_t start_ns, end_ns;
    uint32_t thread, stack;
    uint8_t state; // sample_state
} sample_row;

// Time that the driver or CUPTI spent on a thread for reasons of its own.
typedef struct {
    int64_t start_ns, end_ns;
    uint32_t thread;
    uint8_t kind; // overhead_kind
} overhead_row;

#define PROFILE_TABLES(X)                \
    X(runs, run_row)                     \
    X(files, file_row)                   \
    X(processes, process_row)            \
    X(notes, note_row)                   \
    X(threads, thread_row)               \
    X(devices, device_row)               \
    X(streams, stream_row)               \
    X(frames, frame_row)                 \
    X(stacks, stack_row)                 \
    X(ranges, range_row)                 \
    X(calls, call_row)                   \
    X(kernels, kernel_row)               \
    X(operators, operator_row)           \
    X(programs, program_row)             \
    X(instructions, instruction_row)     \
    X(work, work_row)                    \
    X(blocks, block_row)                 \
    X(counters, counter_row)             \
    X(samples, sample_row)               \
    X(overheads, overhead_row)           \
    X(spans, span_row)                   \
    X(levels, level_row)                 \
    X(pools, pool_row)                   \
    X(pool_levels, pool_level_row)       \
    X(pool_blocks, pool_block_row)       \
    X(swaps, swap_row)                   \
    X(gaps, gap_row)                     \
    X(trials, trial_row)                 \
    X(repeats, repeat_row)               \
    X(operator_calls, operator_call_row) \
    X(unfinished, unfinished_row)        \
    X(waiters, waiter_row)               \
    X(plans, plan_row)                   \
    X(masks, mask_row)

typedef struct {
    intern_table strings;
#define X(name, type) VEC(type) name; // NOLINT(bugprone-macro-parentheses)
    PROFILE_TABLES(X)
#undef X
} profile;

// Makes an empty profile. Call profile_free afterwards, whatever the result.
status profile_init(profile *p);
void profile_free(profile *p);

// Checks everything that analyses rely on: references, order, and the range of each value.
status profile_validate(const profile *p);

// The call that a thread was in at a moment, or 0. Thread 0 stands for any.
uint32_t profile_call_at(const profile *p, uint32_t thread, int64_t time_ns);

// For each row of devices, the first row that is the same GPU.
status profile_find_gpus(const profile *p, uint32_t *gpu_of_device);

// Gives a process its rank, world size and job.
status profile_set_place(profile *p, process_row *process, const launcher_place *place);

// Adds a remark on the whole run, which does not make it incomplete.
status profile_add_note(profile *p, const char *text);

// The name by which the knowledge files know a state; "" for SAMPLE_UNKNOWN.
const char *sample_state_name(sample_state state);

// Whether any of a stack's frames is Python's.
bool profile_stack_has_python(const profile *p, uint32_t stack);

// Workers do not count.
bool profile_has_several_processes(const profile *p);

// Calls, GPU work, ranges and marks.
size_t profile_event_count(const profile *p);

static inline const char *profile_text(const profile *p, uint32_t id) {
    return intern_get(&p->strings, id);
}

static inline const run_row *profile_run(const profile *p) {
    return &vec_last(&p->runs);
}

static inline bool profile_is_imported(const profile *p) {
    return profile_run(p)->tool != TOOL_NOSTALL;
}

// The tool that recorded it, as `source` in the JSON has it.
static inline const char *profile_source(const profile *p) {
    static const char *const tools[TOOL_COUNT] = {
        "nostall", "nsight_systems", "pytorch", "raft", "pytorch_snapshot",
        "rmm",     "nsys_jax",       "xplane"};
    return tools[profile_run(p)->tool];
}

// The stack without its native frames further in than Python's.
static inline uint32_t profile_python_part(const profile *p, uint32_t stack) {
    while (stack && !p->frames.at[p->stacks.at[stack].frame].is_python)
        stack = p->stacks.at[stack].parent;
    return stack;
}

// Whether nothing of a GPU or a pool was recorded.
static inline bool profile_is_empty(const profile *p) {
    return p->calls.count == 1 && p->work.count == 1 && p->pools.count == 1;
}

static inline bool profile_is_main_thread(const profile *p, uint32_t thread) {
    const thread_row *row = &p->threads.at[thread];
    return row->tid && row->tid == p->processes.at[row->process].pid;
}

// Whether a thread belongs to a process that was only sampled, such as a data loader's worker.
static inline bool profile_is_worker_thread(const profile *p, uint32_t thread) {
    return p->processes.at[p->threads.at[thread].process].flags & PROCESS_WORKER;
}

static inline bool call_is_sync(const call_row *call) {
    return call->kind == CALL_EVENT_SYNC || call->kind == CALL_STREAM_SYNC ||
           call->kind == CALL_CONTEXT_SYNC;
}

// The call whose line asked for a piece of work. In a graph that is the one which was captured.
static inline uint32_t work_origin(const work_row *work) {
    return work->captured ? work->captured : work->call;
}

static inline uint32_t unfinished_origin(const unfinished_row *work) {
    return work->captured ? work->captured : work->call;
}

// In an imported trace an operator or a range stands in for code, as a frame with only a name.
static inline bool frame_is_range(const profile *p, const frame_row *frame) {
    return frame->function && !frame->file && !frame->module && profile_is_imported(p);
}

// A line that never ran as Python: a compiler fused it into the generated file that is its module.
static inline bool frame_is_fused(const frame_row *frame) {
    return frame->is_python && frame->module;
}

// Whether a row of kernels is communication, as opposed to compute.
static inline bool profile_is_collective(const profile *p, uint32_t kernel) {
    return p->kernels.at[kernel].is_collective;
}

// The number of the row that was appended last.
#define LAST_ROW(table) ((uint32_t)(table)->count - 1)

// Loops over a table's rows, leaving out row 0.
#define EACH_ROW(row, table)                                                                       \
    for (__typeof__((table)->at + 0)(row) = (table)->at + 1; (row) < (table)->at + (table)->count; \
         (row)++)

#define ROW_NUMBER(table, row) ((uint32_t)((row) - (table)->at))
