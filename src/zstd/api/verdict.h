// Verifies the frames that a decode has left for later, on the GPU or the host. See verdict/job.h.
#pragma once

#include "zstd/api/decoder.h"

// Whether the host is likely to take the checksums of a batch with those bounds.
bool zstd_host_may_verify(uint64_t largest_bytes, uint64_t total_bytes);

// `late` is on the GPU, and is filled when the queue's stream gets to this point.
status zstd_queue_verdicts(const nostall_zstd_decoder *decoder, const nostall_zstd_batch *batch,
                           const late_frames *late, zstd_queue *queue);
