// What the headers of data in host memory say of its size, and of the time that each route takes.
#pragma once

#include "zstd/format/frame.h"

// Of one frame, one input, or with zstd_survey_add of several.
typedef struct {
    uint64_t input_count, input_bytes;
    uint64_t bound_bytes, largest_bound_bytes;
    uint64_t largest_checked_bytes;  // of a frame with a checksum
    uint64_t cpu_ns, longest_cpu_ns; // libzstd's, on one core
    uint64_t walk_ns, block_ns;      // the GPU's longest serial stretches
    bool has_long_window;
} zstd_survey;

// Passes the next frame, of either kind. After a fault the survey is of what came before it.
nostall_zstd_status zstd_survey_frame(frame_walker *walker, zstd_survey *survey);

// Passes all of an input, from its start.
nostall_zstd_status zstd_survey_input(frame_walker *walker, zstd_survey *survey);

// The start of an input whose frames may name that dictionary.
frame_walker zstd_walk_with(const void *input, size_t size_bytes, uint32_t dictionary_id);

// The status of an input that decodes to more than its capacity.
nostall_zstd_status zstd_excess_status(uint64_t capacity_bytes, uint64_t bound_bytes);

void zstd_survey_add(zstd_survey *all, const zstd_survey *one);

// How much sooner the GPU would deliver the outputs than the CPU; negative if later.
int64_t zstd_gpu_gain_ns(const zstd_survey *all, int cpu_threads, bool verifies,
                         nostall_memory_kind output_kind);
