// The JSON of contents.h.
#include <math.h>

#include "base/text.h"
#include "report/contents.h"

static void write_sizes(json_writer *w, const char *const *names, const int64_t *sizes_bytes,
                        size_t count) {
    for (size_t i = 0; i < count; i++) {
        char key[48];
        SET_TEXT(key, "%s_bytes", names[i]);
        json_integer(w, key, sizes_bytes[i]);
    }
}

static void write_layers(json_writer *w, const pool_contents *contents) {
    json_open(w, "layers", '[');
    for (size_t i = 0; i < contents->layers.count; i++) {
        const layer_contents *layer = &contents->layers.at[i];
        json_open(w, NULL, '{');
        json_text(w, "path", intern_get(&contents->names, layer->name));
        json_integer(w, "size_bytes", layer->size_bytes);
        write_sizes(w, tensor_role_names, layer->role_bytes, HOLDS_UNKNOWN);
        json_close(w, '}');
    }
    json_close(w, ']');
}

static void write_line(json_writer *w, const analysis *a, uint32_t stack) {
    uint32_t site = a->sites.of_stack.at[stack].site;
    const frame_row *frame = &a->p->frames.at[a->sites.frames.at[site]];
    json_text(w, "file", profile_text(a->p, frame->file));
    json_measured(w, "line", frame->line ? (int64_t)frame->line : -1);
    json_text(w, "text", profile_text(a->p, frame->text));
}

static void write_largest(json_writer *w, const analysis *a, const pool_contents *contents) {
    json_open(w, "largest", '[');
    for (size_t i = 0; i < contents->largest.count; i++) {
        const tensor_group *group = &contents->largest.at[i];
        tensor_shape shape = shapes_read_tensor(profile_text(a->p, group->form));
        json_open(w, NULL, '{');
        json_integer(w, "size_bytes", group->size_bytes);
        json_integer(w, "count", group->count);
        json_text(w, "role", tensor_role_names[group->role]);
        json_text(w, "type", shape.type);
        if (group->form) {
            json_open(w, "shape", '[');
            for (size_t at = 0; at < shape.count; at++) json_integer(w, NULL, shape.sizes[at]);
            json_close(w, ']');
        } else {
            json_null(w, "shape");
        }
        write_line(w, a, group->stack);
        json_close(w, '}');
    }
    json_close(w, ']');
}

static void write_moment(json_writer *w, const char *key, const analysis *a,
                         const pool_contents *contents) {
    if (!contents->reserved_bytes) {
        json_null(w, key);
        return;
    }
    json_open(w, key, '{');
    json_integer(w, "time_ns", contents->time_ns);
    json_integer(w, "used_bytes", contents->used_bytes);
    json_integer(w, "reserved_bytes", contents->reserved_bytes);
    json_integer(w, "fragmented_bytes", contents->fragmented_bytes);
    write_sizes(w, tensor_role_names, contents->role_bytes, HOLDS_COUNT);
    write_layers(w, contents);
    write_largest(w, a, contents);
    json_close(w, '}');
}

static void write_pool(json_writer *w, const analysis *a) {
    const memory_room *room = &a->room;
    json_open(w, "contents", '{');
    json_text(w, "pool", profile_text(a->p, a->p->pools.at[a->tensors.pool].name));
    write_moment(w, "at_peak", a, &a->at_peak);
    write_moment(w, "at_failure", a, &a->at_failure);
    json_measured(w, "capacity_bytes", room->capacity_bytes ? room->capacity_bytes : -1);
    json_measured(w, "needed_bytes", room->needed_bytes ? room->needed_bytes : -1);
    json_bool(w, "is_lower_bound", room->is_lower_bound);
    json_measured(w, "batch", room->batch ? room->batch : -1);
    json_measured(w, "largest_batch", room->batch ? room_largest_batch(room) : -1);
    json_real(w, "largest_batch_factor", room->has_batch ? room->batch_factor : NAN);
    json_close(w, '}');
}

void json_contents(json_writer *w, const analysis *a) {
    if (a->tensors.pool)
        write_pool(w, a);
    else
        json_null(w, "contents");
    if (!a->footprint.used_bytes) {
        json_null(w, "gpu_memory");
        return;
    }
    json_open(w, "gpu_memory", '{');
    json_integer(w, "time_ns", a->footprint.time_ns);
    json_integer(w, "used_bytes", a->footprint.used_bytes);
    write_sizes(w, footprint_share_names, a->footprint.share_bytes, SHARE_COUNT);
    json_close(w, '}');
}
