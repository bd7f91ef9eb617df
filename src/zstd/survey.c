// Reads headers on the host, and weighs the two routes. The rates are those of an H100 and its
// host. They need only be right within a factor of two, since near the crossing either route will
// do.
#include "zstd/survey.h"

#include "base/numbers.h"
#include "base/workers.h"

enum {
    CPU_SEQUENCE_NS = 12,
    CPU_BYTES_PER_NS = 10, // as for memcpy, and for a copy to pageable memory
    GPU_START_NS = 150000,
    GPU_HEADER_NS = 700,
    GPU_TINY_BLOCK_NS = 20000, // which is likely to be left to the last resort
    TINY_BLOCK_BYTES = 64,
    GPU_SEQUENCE_NS = 50,
    GPU_LITERAL_NS = 8,
    GPU_BYTES_PER_NS = 50,
    GPU_CHECKSUM_BYTES_PER_NS = 2,
    COPY_CALL_NS = 3000,
    PAGEABLE_COPY_CALL_NS = 10000,
};

static void raise_to(uint64_t *most, uint64_t value) {
    if (value > *most) *most = value;
}

static nostall_zstd_status survey_block(frame_walker *walker, zstd_survey *survey) {
    block_header header = {0};
    block_sections s;
    nostall_zstd_status fault = next_block(walker, &header);
    if (fault) return fault;
    if (!read_sections(&header, &s)) return NOSTALL_ZSTD_CORRUPT;
    uint64_t coded_literals = s.literals_type >= LITERALS_HUFFMAN ? s.literal_count : 0;
    survey->bound_bytes += s.sequence_count ? walker->block_limit_bytes : s.literal_count;
    survey->cpu_ns += (uint64_t)s.sequence_count * CPU_SEQUENCE_NS + coded_literals * 2 / 3;
    bool is_tiny = header.size_bytes < TINY_BLOCK_BYTES && s.literal_count < TINY_BLOCK_BYTES;
    survey->walk_ns += is_tiny ? GPU_TINY_BLOCK_NS : GPU_HEADER_NS;
    raise_to(&survey->block_ns, (uint64_t)s.sequence_count * GPU_SEQUENCE_NS);
    raise_to(&survey->block_ns, coded_literals * GPU_LITERAL_NS);
    return NOSTALL_ZSTD_OK;
}

nostall_zstd_status zstd_survey_frame(frame_walker *walker, zstd_survey *survey) {
    const uint8_t *start = walker->at;
    *survey = (zstd_survey){.input_count = 1};
    nostall_zstd_status fault = open_frame(walker);
    bool has_content = walker->is_in_frame;
    while (!fault && walker->is_in_frame) fault = survey_block(walker, survey);
    if (has_content) {
        uint64_t stated = walker->content_bytes;
        if (!fault && stated != UNKNOWN_SIZE && stated > survey->bound_bytes)
            fault = NOSTALL_ZSTD_CORRUPT;
        survey->bound_bytes = least64(survey->bound_bytes, stated);
        survey->has_long_window =
            walker->has_long_window && survey->bound_bytes > NOSTALL_ZSTD_MAX_DISTANCE;
        if (walker->has_checksum) survey->largest_checked_bytes = survey->bound_bytes;
    }
    survey->input_bytes = start == walker->at ? 0 : (uint64_t)(walker->at - start);
    survey->largest_bound_bytes = survey->bound_bytes;
    survey->longest_cpu_ns = survey->cpu_ns += survey->bound_bytes / CPU_BYTES_PER_NS;
    return fault;
}

frame_walker zstd_walk_with(const void *input, size_t size_bytes, uint32_t dictionary_id) {
    frame_walker walker = walk_from(input, input ? size_bytes : 0);
    walker.dictionary_id = dictionary_id;
    return walker;
}

nostall_zstd_status zstd_survey_input(frame_walker *walker, zstd_survey *survey) {
    uint64_t size_bytes = bytes_left(walker);
    nostall_zstd_status fault;
    *survey = (zstd_survey){0};
    do {
        zstd_survey frame;
        fault = zstd_survey_frame(walker, &frame);
        frame.walk_ns += survey->walk_ns;
        zstd_survey_add(survey, &frame);
    } while (!fault && !has_ended(walker));
    survey->input_count = 1;
    survey->input_bytes = size_bytes;
    survey->largest_bound_bytes = survey->bound_bytes;
    survey->longest_cpu_ns = survey->cpu_ns;
    return fault;
}

nostall_zstd_status zstd_excess_status(uint64_t capacity_bytes, uint64_t bound_bytes) {
    return capacity_bytes < bound_bytes ? NOSTALL_ZSTD_OUTPUT_TOO_SMALL : NOSTALL_ZSTD_CORRUPT;
}

void zstd_survey_add(zstd_survey *all, const zstd_survey *one) {
    all->input_count += one->input_count;
    all->input_bytes += one->input_bytes;
    all->bound_bytes += one->bound_bytes;
    all->cpu_ns += one->cpu_ns;
    raise_to(&all->largest_bound_bytes, one->largest_bound_bytes);
    raise_to(&all->longest_cpu_ns, one->longest_cpu_ns);
    raise_to(&all->walk_ns, one->walk_ns);
    raise_to(&all->block_ns, one->block_ns);
    raise_to(&all->largest_checked_bytes, one->largest_checked_bytes);
    all->has_long_window |= one->has_long_window;
}

// The GPU takes all frames at once, and the host one after another.
static uint64_t checksum_ns(const zstd_survey *all) {
    return least64(all->largest_checked_bytes / GPU_CHECKSUM_BYTES_PER_NS,
                   all->bound_bytes / CPU_BYTES_PER_NS);
}

int64_t zstd_gpu_gain_ns(const zstd_survey *all, int cpu_threads, bool verifies,
                         nostall_memory_kind output_kind) {
    uint64_t threads = (uint64_t)workers_for(all->cpu_ns, all->input_count, cpu_threads);
    uint64_t cpu_ns = all->cpu_ns / threads + (threads - 1) * WORKER_START_NS;
    raise_to(&cpu_ns, all->longest_cpu_ns);
    uint64_t gpu_ns = GPU_START_NS + all->walk_ns + all->block_ns +
                      all->bound_bytes / GPU_BYTES_PER_NS + all->input_bytes / CPU_BYTES_PER_NS +
                      (verifies ? checksum_ns(all) : 0);
    if (output_kind == NOSTALL_MEMORY_HOST)
        gpu_ns += all->input_count * PAGEABLE_COPY_CALL_NS + all->bound_bytes / CPU_BYTES_PER_NS;
    else
        cpu_ns += all->input_count * COPY_CALL_NS + all->bound_bytes / GPU_BYTES_PER_NS;
    return (int64_t)cpu_ns - (int64_t)gpu_ns;
}

const char *nostall_zstd_status_text(nostall_zstd_status input_status) {
    static const char *const texts[] = {
        [NOSTALL_ZSTD_OK] = "it was decoded",
        [NOSTALL_ZSTD_BAD_CHECKSUM] = "the checksum does not match",
        [NOSTALL_ZSTD_OUTPUT_TOO_SMALL] = "the output is too small",
        [NOSTALL_ZSTD_CORRUPT] = "the data is corrupt",
        [NOSTALL_ZSTD_TRUNCATED] = "the data is cut short",
        [NOSTALL_ZSTD_NOT_ZSTD] = "the data is not in the Zstandard format",
        [NOSTALL_ZSTD_NEEDS_DICTIONARY] = "it was compressed with a dictionary",
        [NOSTALL_ZSTD_WINDOW_TOO_LARGE] = "its window is too large",
        [NOSTALL_ZSTD_MAY_NEED_DICTIONARY] = "the data is corrupt, or needs a dictionary",
    };
    return (size_t)input_status < COUNT_OF(texts) ? texts[input_status] : "the status is unknown";
}

nostall_zstd_status nostall_zstd_get_bound(const void *input, size_t input_bytes,
                                           size_t *capacity_bytes) {
    zstd_survey survey;
    frame_walker walker = zstd_walk_with(input, input_bytes, 0);
    walker.takes_any_dictionary = true;
    nostall_zstd_status fault = zstd_survey_input(&walker, &survey);
    if (capacity_bytes) *capacity_bytes = fault ? 0 : survey.bound_bytes;
    return !fault && walker.dictionary_id ? NOSTALL_ZSTD_NEEDS_DICTIONARY : fault;
}
