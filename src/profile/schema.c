// The list of columns. Their names are stored in files: a column may be added, but none is ever
// renamed or given another meaning.
#include "profile/schema.h"

#include <stddef.h>

// clang-format off
#define NAMED(name, field, encoding, meaning, target) \
    {name, offsetof(ROW, field), sizeof((ROW *)0)->field, encoding, meaning, target}
#define NUMBER(field) NAMED(#field, field, ENCODED_PLAIN, MEANS_NUMBER, 0)
#define START(field) NAMED(#field, field, ENCODED_FROM_ABOVE, MEANS_START, 0)
#define END(field) NAMED(#field, field, ENCODED_FROM_LEFT, MEANS_END, 0)
#define TIME(field) NAMED(#field, field, ENCODED_PLAIN, MEANS_TIME, 0)
#define BYTES(field) NAMED(#field, field, ENCODED_PLAIN, MEANS_BYTES, 0)
#define STRING(field) NAMED(#field, field, ENCODED_PLAIN, MEANS_STRING, 0)
#define ENUM(field, count) NAMED(#field, field, ENCODED_PLAIN, MEANS_ENUM, count)
#define REFERS(field, table) NAMED(#field, field, ENCODED_PLAIN, MEANS_ROW, TABLE_##table)
#define RISING(field, table) NAMED(#field, field, ENCODED_FROM_ABOVE, MEANS_ROW, TABLE_##table)
#define EARLIER(field, table) \
    NAMED(#field, field, ENCODED_FROM_ABOVE, MEANS_EARLIER_ROW, TABLE_##table)
#define AXIS(name, element) NAMED(name, element, ENCODED_PLAIN, MEANS_NUMBER, 0)

#define ROW run_row
static const column_schema runs_columns[] = {
    TIME(duration_ns), NUMBER(start_unix_ns), STRING(command), STRING(writer), NUMBER(exit_status),
    ENUM(ended, 2), TIME(detail_ns), TIME(folded_ns), ENUM(has_spans, 2), ENUM(tool, TOOL_COUNT),
    NUMBER(lacks), STRING(options), STRING(shell_command), NUMBER(rank), STRING(job), {0},
};
#undef ROW

#define ROW file_row
static const column_schema files_columns[] = {
    STRING(name), ENUM(aligned_by, ALIGNMENT_COUNT), NUMBER(skew_ns), NUMBER(collectives), {0},
};
#undef ROW

#define ROW process_row
static const column_schema processes_columns[] = {
    TIME(start_ns), END(end_ns), BYTES(dropped_records), NUMBER(pid), STRING(name), NUMBER(flags),
    NUMBER(driver_version), NUMBER(cupti_version), STRING(host), NUMBER(rank), REFERS(file, files),
    NUMBER(world_size), STRING(job), TIME(flushed_ns), {0},
};
#undef ROW

#define ROW note_row
static const column_schema notes_columns[] = {
    REFERS(process, processes), STRING(text), ENUM(loses_records, 2), {0},
};
#undef ROW

#define ROW thread_row
static const column_schema threads_columns[] = {
    REFERS(process, processes), NUMBER(tid), STRING(name), {0},
};
#undef ROW

#define ROW device_row
static const column_schema devices_columns[] = {
    REFERS(process, processes), NUMBER(ordinal), STRING(name), STRING(uuid), BYTES(memory_bytes),
    NUMBER(sm_count), NUMBER(threads_per_sm), NUMBER(blocks_per_sm), NUMBER(registers_per_sm),
    NUMBER(shared_bytes_per_sm), NUMBER(copy_engines), NUMBER(compute_capability), {0},
};
#undef ROW

#define ROW stream_row
static const column_schema streams_columns[] = {
    REFERS(device, devices), NUMBER(id), NUMBER(priority), ENUM(kind, STREAM_KIND_COUNT), {0},
};
#undef ROW

#define ROW frame_row
static const column_schema frames_columns[] = {
    STRING(function), STRING(file), NUMBER(line), STRING(module), STRING(text), ENUM(is_python, 2),
    ENUM(loop, LOOP_KIND_COUNT), NUMBER(loop_line), {0},
};
#undef ROW

#define ROW stack_row
static const column_schema stacks_columns[] = {
    EARLIER(parent, stacks), REFERS(frame, frames), {0},
};
#undef ROW

#define ROW range_row
static const column_schema ranges_columns[] = {
    START(start_ns), END(end_ns), REFERS(thread, threads), STRING(name), STRING(domain),
    EARLIER(parent, ranges), ENUM(kind, RANGE_KIND_COUNT), NUMBER(unnamed), {0},
};
#undef ROW

#define ROW call_row
static const column_schema calls_columns[] = {
    START(start_ns), END(end_ns), REFERS(thread, threads), STRING(name), REFERS(stack, stacks),
    RISING(range, ranges), REFERS(device, devices), REFERS(stream, streams), EARLIER(event, calls),
    NUMBER(cost_ns), NUMBER(asleep_us), NUMBER(result), ENUM(kind, CALL_KIND_COUNT), NUMBER(flags),
    {0},
};
#undef ROW

#define ROW kernel_row
static const column_schema kernels_columns[] = {
    STRING(name), STRING(short_name), AXIS("grid_x", grid[0]), AXIS("grid_y", grid[1]),
    AXIS("grid_z", grid[2]), AXIS("block_x", block[0]), AXIS("block_y", block[1]),
    AXIS("block_z", block[2]), NUMBER(registers), NUMBER(shared_bytes), STRING(collective),
    STRING(group), NUMBER(is_collective), NUMBER(group_size), {0},
};
#undef ROW

#define ROW work_row
static const column_schema work_columns[] = {
    START(start_ns), END(end_ns), BYTES(size_bytes), RISING(call, calls), REFERS(stream, streams),
    REFERS(kernel, kernels), NUMBER(graph_node), ENUM(kind, WORK_KIND_COUNT),
    ENUM(from, MEMORY_KIND_COUNT), ENUM(to, MEMORY_KIND_COUNT), REFERS(captured, calls),
    REFERS(instruction, instructions), ENUM(thunk, THUNK_PART_COUNT), {0},
};
#undef ROW

#define ROW program_row
static const column_schema programs_columns[] = {
    REFERS(process, processes), TIME(given_ns), STRING(name), NUMBER(id), ENUM(has_id, 2),
    ENUM(is_guessed, 2), STRING(fingerprint), ENUM(change, CHANGE_KIND_COUNT), STRING(changed), {0},
};
#undef ROW

#define ROW instruction_row
static const column_schema instructions_columns[] = {
    RISING(program, programs), EARLIER(parent, instructions), EARLIER(like, instructions),
    RISING(operator, operators), STRING(name), STRING(scheduling_name), STRING(opcode), STRING(shape),
    STRING(starter), STRING(contents), STRING(scope), STRING(type), BYTES(operations), BYTES(size_bytes),
    STRING(collective), NUMBER(group_size), ENUM(kind, INSTRUCTION_KIND_COUNT),
    ENUM(is_differentiated, 2), {0},
};
#undef ROW

#define ROW block_row
static const column_schema blocks_columns[] = {
    START(start_ns), END(end_ns), BYTES(size_bytes), NUMBER(address), REFERS(process, processes),
    REFERS(device, devices), RISING(call, calls), RISING(free_call, calls),
    ENUM(memory, MEMORY_KIND_COUNT), ENUM(source, SOURCE_COUNT), ENUM(fate, BLOCK_FATE_COUNT), {0},
};
#undef ROW

#define ROW counter_row
static const column_schema counters_columns[] = {
    START(start_ns), BYTES(value_bytes), REFERS(process, processes), REFERS(device, devices),
    ENUM(kind, COUNTER_KIND_COUNT), {0},
};
#undef ROW

#define ROW sample_row
static const column_schema samples_columns[] = {
    START(start_ns), END(end_ns), REFERS(thread, threads), REFERS(stack, stacks),
    ENUM(state, SAMPLE_STATE_COUNT), {0},
};
#undef ROW

#define ROW overhead_row
static const column_schema overheads_columns[] = {
    START(start_ns), END(end_ns), REFERS(thread, threads), ENUM(kind, OVERHEAD_KIND_COUNT), {0},
};
#undef ROW

#define ROW span_row
static const column_schema spans_columns[] = {
    START(start_ns), END(end_ns), {0},
};
#undef ROW

#define ROW level_row
static const column_schema levels_columns[] = {
    START(start_ns), BYTES(value_bytes), REFERS(device, devices), ENUM(memory, MEMORY_KIND_COUNT),
    {0},
};
#undef ROW

#define ROW pool_row
static const column_schema pools_columns[] = {
    REFERS(process, processes), REFERS(device, devices), STRING(name),
    ENUM(memory, MEMORY_KIND_COUNT), ENUM(layer, LAYER_COUNT), BYTES(limit_bytes), {0},
};
#undef ROW

#define ROW pool_level_row
static const column_schema pool_levels_columns[] = {
    START(start_ns), BYTES(used_bytes), BYTES(peak_bytes), BYTES(allocated_bytes),
    BYTES(reserved_bytes), REFERS(pool, pools), RISING(range, ranges), {0},
};
#undef ROW

#define ROW pool_block_row
static const column_schema pool_blocks_columns[] = {
    START(start_ns), END(end_ns), BYTES(size_bytes), NUMBER(address), REFERS(pool, pools),
    REFERS(thread, threads), REFERS(stack, stacks), RISING(range, ranges),
    ENUM(fate, BLOCK_FATE_COUNT), REFERS(free_stack, stacks), STRING(module), STRING(tensor),
    ENUM(is_in_graph, 2), ENUM(is_weight, 2), {0},
};
#undef ROW

#define ROW swap_row
static const column_schema swaps_columns[] = {
    START(start_ns), REFERS(process, processes), STRING(library), STRING(allocator),
    REFERS(stack, stacks), ENUM(is_pool, 2), {0},
};
#undef ROW

#define ROW gap_row
static const column_schema gaps_columns[] = {
    START(start_ns), END(end_ns), REFERS(process, processes), {0},
};
#undef ROW

#define ROW trial_row
static const column_schema trials_columns[] = {
    STRING(name), ENUM(is_applied, 2), STRING(reason), {0},
};
#undef ROW

#define ROW repeat_row
static const column_schema repeats_columns[] = {
    RISING(call, calls), RISING(earlier, calls), {0},
};
#undef ROW

#define ROW operator_row
static const column_schema operators_columns[] = {
    EARLIER(parent, operators), EARLIER(forward, operators), STRING(name), STRING(inputs),
    STRING(module), STRING(module_type), REFERS(stack, stacks), ENUM(is_backward, 2), {0},
};
#undef ROW

#define ROW operator_call_row
static const column_schema operator_calls_columns[] = {
    RISING(call, calls), RISING(operator, operators), NUMBER(begun), {0},
};
#undef ROW

#define ROW unfinished_row
static const column_schema unfinished_columns[] = {
    START(start_ns), BYTES(size_bytes), RISING(call, calls), REFERS(stream, streams),
    REFERS(kernel, kernels), NUMBER(graph_node), REFERS(captured, calls),
    ENUM(kind, WORK_KIND_COUNT), ENUM(has_started, 2), {0},
};
#undef ROW

#define ROW waiter_row
static const column_schema waiters_columns[] = {
    TIME(seen_ns), REFERS(process, processes), NUMBER(tid), STRING(name), REFERS(stack, stacks),
    ENUM(state, SAMPLE_STATE_COUNT), {0},
};
#undef ROW

#define ROW plan_row
static const column_schema plans_columns[] = {
    REFERS(process, processes), BYTES(argument_bytes), BYTES(output_bytes), BYTES(reusable_bytes),
    BYTES(scratch_bytes), BYTES(largest_bytes), STRING(largest), REFERS(call_stack, stacks),
    REFERS(definition_stack, stacks), REFERS(largest_stack, stacks), ENUM(has_backward, 2),
    ENUM(is_stacked, 2), {0},
};
#undef ROW

#define ROW mask_row
static const column_schema masks_columns[] = {
    START(start_ns), REFERS(process, processes), ENUM(needed_permille, 1001), {0},
};
#undef ROW
// clang-format on

const table_schema tables[TABLE_COUNT] = {
#define X(name, type) {#name, offsetof(profile, name), sizeof(type), name##_columns},
    PROFILE_TABLES(X)
#undef X
};

status table_resize(profile *p, const table_schema *table, size_t count) {
    any_rows rows = table_rows(p, table);
    TRY(vec_set_count((void *)&rows.at, &rows.count, &rows.capacity, count, table->row_bytes));
    memcpy((char *)p + table->offset, &rows, sizeof rows);
    return STATUS_OK;
}
