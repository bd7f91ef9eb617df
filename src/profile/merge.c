// Appends each part's rows, renumbered by what the schema says that each column means, and then
// puts the tables back in order of time.
#include "profile/merge.h"

#include "base/numbers.h"
#include "base/progress.h"
#include "base/sort.h"
#include "profile/cycles.h"
#include "profile/schema.h"

typedef VEC(uint32_t) number_list;

typedef struct {
    int64_t start_ns;
    uint32_t row;
} timed_row;

typedef struct {
    profile *whole;
    const profile_part *part; // the one being appended
    bool is_cycle;            // it continues another, or another continues it
    cycle_joiner cycles;
    // What the part's strings and rows become. Rows that no other cycle has just move down.
    number_list strings, joined_rows[TABLE_COUNT];
    size_t rows_before[TABLE_COUNT];
    number_list new_rows; // for sort_table
} merger;

status parts_add(part_list *parts, const char *name, profile_part **added) {
    TRY(vec_resize(parts, parts->count + 1));
    *added = &vec_last(parts);
    (*added)->name = strdup(name);
    return (*added)->name ? profile_init(&(*added)->p) : FAIL_NO_MEMORY();
}

void parts_truncate(part_list *parts, size_t count) {
    for (; parts->count > count; parts->count--) {
        profile_free(&vec_last(parts).p);
        free(vec_last(parts).name);
    }
}

void parts_free(part_list *parts) {
    parts_truncate(parts, 0);
    vec_free(parts);
}

// The coarse timeline is a sum over one run's processes, and means nothing beside another's.
static status prepare_part(profile_part *part) {
    profile *p = &part->p;
    const run_row *run = profile_run(p);
    if (!run->has_spans) p->spans.count = 1;
    // A log of memory alone does not make the time between a trace's cycles recorded time.
    if (!run->has_spans && !(run->lacks & LACKS_GPU_WORK))
        TRY(vec_push(&p->spans, (span_row){0, run->duration_ns}));
    p->levels.count = 1;
    if (run->folded_ns)
        TRY(profile_add_note(p,
                             "a combined profile has no memory timeline for the early part of a "
                             "long job, only its peaks"));
    // A part that was itself combined keeps its files, and their skews are now from another clock.
    EACH_ROW(file, &p->files) file->skew_ns += part->clock.skew_ns;
    if (p->files.count > 1) return STATUS_OK;
    TRY(intern_text(&p->strings, part->name, &part->clock.name));
    EACH_ROW(process, &p->processes) process->file = 1;
    return vec_push(&p->files, part->clock);
}

static void merge_run(run_row *whole, const profile_part *part, const uint32_t *strings) {
    const run_row *run = profile_run(&part->p);
    whole->duration_ns = max64(whole->duration_ns, part_time_ns(part, run->duration_ns));
    if (run->detail_ns)
        whole->detail_ns = max64(whole->detail_ns, part_time_ns(part, run->detail_ns));
    if (!whole->start_unix_ns && run->start_unix_ns)
        whole->start_unix_ns = run->start_unix_ns - part->clock.skew_ns - part->offset_ns;
    if (!whole->command) {
        whole->command = strings[run->command];
        whole->options = strings[run->options];
    }
    if (!whole->exit_status) whole->exit_status = run->exit_status;
    if (!whole->tool || whole->lacks & LACKS_GPU_WORK) whole->tool = run->tool;
    whole->ended &= run->ended;
    whole->has_spans |= run->has_spans;
    // One part makes up for another's want of memory or of work, but not for these.
    uint8_t misleading = (whole->lacks | run->lacks) & (LACKS_GRAPH_WORK | LACKS_CALLS);
    whole->lacks = (whole->lacks & run->lacks) | misleading;
}

static void renumber(const merger *m, const table_schema *table, char *row) {
    for (const column_schema *column = table->columns; column->name; column++) {
        uint64_t value = column_get(column, row);
        if (column->meaning == MEANS_STRING) value = m->strings.at[value];
        if ((column->meaning == MEANS_ROW || column->meaning == MEANS_EARLIER_ROW) && value) {
            const number_list *joined = &m->joined_rows[column->target];
            value = joined->count ? joined->at[value] : value + m->rows_before[column->target];
        }
        if (column->meaning == MEANS_START || column->meaning == MEANS_END ||
            column->meaning == MEANS_TIME)
            value = (uint64_t)part_time_ns(m->part, (int64_t)value);
        column_set(column, row, value);
    }
}

// A table refers only to itself and to those before it, whose rows have their new numbers by now.
static status append_table(merger *m, table_id id) {
    const table_schema *table = &tables[id];
    any_rows rows = table_rows(&m->part->p, table);
    size_t count = table_rows(m->whole, table).count;
    m->rows_before[id] = count - 1;
    if (count - 1 + rows.count > PROFILE_MAX_ROWS)
        return FAIL(STATUS_BAD_INPUT, "they have more than %u %s; combine fewer at a time",
                    PROFILE_MAX_ROWS, table->name);
    number_list *joined = &m->joined_rows[id];
    TRY(vec_resize(joined, m->is_cycle && cycles_share(id) ? rows.count : 0));
    TRY(table_resize(m->whole, table, count - 1 + rows.count));
    char *to = table_rows(m->whole, table).at;
    for (size_t i = 1; i < rows.count; i++) {
        renumber(m, table,
                 memcpy(to + count * table->row_bytes, rows.at + i * table->row_bytes,
                        table->row_bytes));
        if (joined->count)
            TRY(cycles_join_row(&m->cycles, m->whole, id, (uint32_t)count, &joined->at[i]));
        count += !joined->count || joined->at[i] == count;
    }
    return table_resize(m->whole, table, count);
}

static status append_part(merger *m, profile_part *part, bool is_continued) {
    const profile *p = &part->p;
    m->part = part;
    m->is_cycle = part->continues || is_continued;
    m->cycles.cycle++;
    if (!part->continues) cycles_forget(&m->cycles);
    if (is_continued) cycles_end_blocks(&part->p);
    TRY(prepare_part(part));
    TRY(vec_resize(&m->strings, intern_count(&p->strings)));
    for (size_t i = 0; i < p->strings.entries.count; i++) {
        const interned *text = &p->strings.entries.at[i];
        TRY(intern_bytes(&m->whole->strings, text->bytes, text->size, &m->strings.at[i + 1]));
    }
    merge_run(&vec_last(&m->whole->runs), part, m->strings.at);
    for (table_id id = 0; id < TABLE_COUNT; id++)
        if (id != TABLE_runs) TRY(append_table(m, id));
    if (!m->is_cycle) return STATUS_OK;
    return cycles_join_totals(&m->cycles, m->whole, m->rows_before[TABLE_pool_levels] + 1);
}

static void follow_moves(profile *p, table_id moved, const uint32_t *new_rows) {
    for (const table_schema *table = tables; table < tables + TABLE_COUNT; table++) {
        any_rows rows = table_rows(p, table);
        for (const column_schema *column = table->columns; column->name; column++) {
            bool refers = column->meaning == MEANS_ROW || column->meaning == MEANS_EARLIER_ROW;
            for (size_t i = 1; refers && column->target == moved && i < rows.count; i++) {
                char *row = rows.at + i * table->row_bytes;
                column_set(column, row, new_rows[column_get(column, row)]);
            }
        }
    }
}

// The sort is stable, so a row still comes after the earlier rows that it refers to.
static status sort_table(profile *p, table_id id, number_list *new_rows) {
    const table_schema *table = &tables[id];
    any_rows rows = table_rows(p, table);
    TRY(vec_resize(new_rows, rows.count));
    timed_row *order = calloc(rows.count, sizeof *order);
    char *sorted = calloc(rows.count, table->row_bytes);
    status result = order && sorted ? STATUS_OK : FAIL_NO_MEMORY();
    for (uint32_t i = 0; i < rows.count && result == STATUS_OK; i++)
        order[i] =
            (timed_row){(int64_t)column_get(table->columns, rows.at + i * table->row_bytes), i};
    if (result == STATUS_OK) result = sort_by_key(order, rows.count, sizeof *order);
    if (result == STATUS_OK) {
        for (uint32_t i = 0; i < rows.count; i++) {
            memcpy(sorted + i * table->row_bytes, rows.at + order[i].row * table->row_bytes,
                   table->row_bytes);
            new_rows->at[order[i].row] = i;
        }
        memcpy(rows.at, sorted, rows.count * table->row_bytes);
        follow_moves(p, id, new_rows->at);
    }
    free(order);
    free(sorted);
    return result;
}

// The time in which no part was recording is left out of the figures.
static void unite_spans(profile *p) {
    size_t kept = 1;
    for (size_t i = 1; i < p->spans.count; i++) {
        span_row span = p->spans.at[i], *last = &p->spans.at[kept - 1];
        if (kept > 1 && span.start_ns <= last->end_ns)
            last->end_ns = max64(last->end_ns, span.end_ns);
        else
            p->spans.at[kept++] = span;
    }
    run_row *run = &vec_last(&p->runs);
    run->has_spans |= kept > 2;
    p->spans.count = run->has_spans ? kept : 1;
}

static bool is_of_unknown_gpu(const profile *p, const pool_row *pool) {
    return pool->memory == MEMORY_DEVICE && !pool->device && !p->processes.at[pool->process].pid;
}

// A RAFT log names no process or GPU. The logs of several ranks get a GPU each, or their device
// memory would be added up.
static status separate_logs(profile *p) {
    uint32_t logs = 0, process = 0;
    EACH_ROW(pool, &p->pools) {
        if (!is_of_unknown_gpu(p, pool)) continue;
        logs += pool->process != process;
        process = pool->process;
    }
    if (logs < 2) return STATUS_OK;
    EACH_ROW(pool, &p->pools) {
        if (!is_of_unknown_gpu(p, pool)) continue;
        if (vec_last(&p->devices).process != pool->process)
            TRY(vec_push(&p->devices, (device_row){.process = pool->process}));
        pool->device = LAST_ROW(&p->devices);
    }
    return STATUS_OK;
}

static status merge(merger *m, part_list *parts) {
    profile *whole = m->whole;
    run_row run = {.ended = 1, .lacks = LACKS_ALLOCATIONS | LACKS_GPU_WORK};
    TRY(intern_text(&whole->strings, NOSTALL_VERSION, &run.writer));
    TRY(vec_push(&whole->runs, run));
    for (size_t i = 0; i < parts->count; i++) {
        progress_show("Combining", (int64_t)i, (int64_t)parts->count);
        if (parts->at[i].offset_ns > PROFILE_MAX_NS - profile_run(&parts->at[i].p)->duration_ns)
            return FAIL(STATUS_BAD_INPUT,
                        "%s was recorded years after another of them; give the "
                        "ranks of one job",
                        parts->at[i].name);
        TRY(append_part(m, &parts->at[i], i + 1 < parts->count && parts->at[i + 1].continues));
        profile_free(&parts->at[i].p);
    }
    for (table_id id = 0; id < TABLE_COUNT; id++)
        if (tables[id].columns->meaning == MEANS_START) TRY(sort_table(whole, id, &m->new_rows));
    unite_spans(whole);
    TRY(separate_logs(whole));
    return profile_validate(whole);
}

status profile_merge(profile *whole, part_list *parts) {
    merger m = {.whole = whole};
    status result = merge(&m, parts);
    cycles_free(&m.cycles);
    vec_free(&m.strings);
    vec_free(&m.new_rows);
    for (table_id id = 0; id < TABLE_COUNT; id++) vec_free(&m.joined_rows[id]);
    if (result == STATUS_OK) return STATUS_OK;
    return FAIL(result, "cannot combine the files: %s", status_message());
}
