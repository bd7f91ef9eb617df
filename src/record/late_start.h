// What libnostall-record.so exports for recording a part of a running process. All three are
// thread safe and keep errno. Neither start nor stop may be called from a CUDA callback.
#pragma once

#define EXPORTED __attribute__((visibility("default")))

// Starts recording into `folder`, which exists and is empty; `label` stands for the command in
// reports. CUDA need not have started. Returns 0, or -1 having changed nothing.
EXPORTED int nostall_record_start(const char *folder, const char *label);

// Completes the folder, for `nostall report`. It does not wait for the GPU: work that is still
// running ends with the recording, and work that is still queued is left out. Returns 0 or -1.
EXPORTED int nostall_record_stop(void);

// One line on this thread's last failure, with its cause and remedy.
EXPORTED const char *nostall_record_error(void);
