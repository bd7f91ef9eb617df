// Appends each part's rows, renumbered by what the schema says that each column means, and then
// puts the tables back in order of time.
#include "profile/merge.h"

#include "base/numbers.h"
#include "base/progress.h"
#include "base/sort.h"
#include "profile/schema.h"

typedef VEC(uint32_t) number_list;

typedef struct {
    int64_t start_ns;
    uint32_t row;
} timed_row;

status parts_add(part_list *parts, const char *name, profile_part **added) {
    TRY(vec_resize(parts, parts->count + 1));
    *added = &vec_last(parts);
    (*added)->name = strdup(name);
    return (*added)->name ? profile_init(&(*added)->p) : FAIL_NO_MEMORY();
}

void parts_free(part_list *parts) {
    for (size_t i = 0; i < parts->count; i++) {
        profile_free(&parts->at[i].p);
        free(parts->at[i].name);
    }
    vec_free(parts);
}

// The coarse timeline is a sum over one run's processes, and means nothing beside another's.
static status prepare_part(profile_part *part) {
    profile *p = &part->p;
    const run_row *run = profile_run(p);
    if (!run->has_spans) {
        p->spans.count = 1;
        TRY(vec_push(&p->spans, (span_row){0, run->duration_ns}));
    }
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
    whole->duration_ns = max64(whole->duration_ns, part->offset_ns + run->duration_ns);
    if (run->detail_ns)
        whole->detail_ns = max64(whole->detail_ns, part->offset_ns + run->detail_ns);
    if (!whole->start_unix_ns && run->start_unix_ns)
        whole->start_unix_ns = run->start_unix_ns - part->clock.skew_ns - part->offset_ns;
    if (!whole->command) whole->command = strings[run->command];
    if (!whole->exit_status) whole->exit_status = run->exit_status;
    if (!whole->tool || whole->tool == TOOL_RAFT) whole->tool = run->tool;
    whole->ended &= run->ended;
    whole->has_spans |= run->has_spans;
    whole->lacks = (whole->lacks & run->lacks) | (run->lacks & LACKS_GRAPH_WORK) |
                   (whole->lacks & LACKS_GRAPH_WORK);
}

static void renumber(const table_schema *table, char *row, const uint32_t *strings,
                     const size_t *rows_before, int64_t offset_ns) {
    for (const column_schema *column = table->columns; column->name; column++) {
        uint64_t value = column_get(column, row);
        if (column->meaning == MEANS_STRING) value = strings[value];
        if ((column->meaning == MEANS_ROW || column->meaning == MEANS_EARLIER_ROW) && value)
            value += rows_before[column->target];
        if (column->meaning == MEANS_START || column->meaning == MEANS_END ||
            column->meaning == MEANS_TIME)
            value += (uint64_t)offset_ns;
        column_set(column, row, value);
    }
}

static status append_part(profile *whole, profile_part *part, number_list *strings) {
    const profile *p = &part->p;
    TRY(prepare_part(part));
    TRY(vec_resize(strings, intern_count(&p->strings)));
    for (size_t i = 0; i < p->strings.entries.count; i++) {
        const interned *text = &p->strings.entries.at[i];
        TRY(intern_bytes(&whole->strings, text->bytes, text->size, &strings->at[i + 1]));
    }
    merge_run(&vec_last(&whole->runs), part, strings->at);
    size_t rows_before[TABLE_COUNT];
    for (size_t t = 0; t < TABLE_COUNT; t++)
        rows_before[t] = table_rows(whole, &tables[t]).count - 1;
    for (size_t t = 0; t < TABLE_COUNT; t++) {
        const table_schema *table = &tables[t];
        any_rows rows = table_rows(p, table);
        if (t == TABLE_runs) continue;
        if (rows_before[t] + rows.count > PROFILE_MAX_ROWS)
            return FAIL(STATUS_BAD_INPUT, "they have more than %u %s; combine fewer at a time",
                        PROFILE_MAX_ROWS, table->name);
        TRY(table_resize(whole, table, rows_before[t] + rows.count));
        char *to = table_rows(whole, table).at + rows_before[t] * table->row_bytes;
        for (size_t i = 1; i < rows.count; i++) {
            char *row =
                memcpy(to + i * table->row_bytes, rows.at + i * table->row_bytes, table->row_bytes);
            renumber(table, row, strings->at, rows_before, part->offset_ns);
        }
    }
    return STATUS_OK;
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

static void unite_spans(profile *p) {
    size_t kept = 1;
    for (size_t i = 1; i < p->spans.count && profile_run(p)->has_spans; i++) {
        span_row span = p->spans.at[i], *last = &p->spans.at[kept - 1];
        if (kept > 1 && span.start_ns <= last->end_ns)
            last->end_ns = max64(last->end_ns, span.end_ns);
        else
            p->spans.at[kept++] = span;
    }
    p->spans.count = kept;
}

static status merge(profile *whole, part_list *parts, number_list *numbers) {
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
        TRY(append_part(whole, &parts->at[i], numbers));
        profile_free(&parts->at[i].p);
    }
    for (table_id id = 0; id < TABLE_COUNT; id++)
        if (tables[id].columns->meaning == MEANS_START) TRY(sort_table(whole, id, numbers));
    unite_spans(whole);
    return profile_validate(whole);
}

status profile_merge(profile *whole, part_list *parts) {
    number_list numbers = {0};
    status result = merge(whole, parts, &numbers);
    vec_free(&numbers);
    if (result == STATUS_OK) return STATUS_OK;
    return FAIL(result, "cannot combine the files: %s", status_message());
}
