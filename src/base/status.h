// The result of a function that can fail, with a per-thread message that has the detail.
#pragma once

#include <nostall/status.h>

typedef nostall_status status;

enum {
    STATUS_OK = NOSTALL_OK,
    STATUS_NO_MEMORY = NOSTALL_OUT_OF_MEMORY,
    STATUS_IO = NOSTALL_IO_FAILED,            // the operating system refused something
    STATUS_BAD_INPUT = NOSTALL_BAD_INPUT,     // a file or an argument is not what it should be
    STATUS_UNAVAILABLE = NOSTALL_UNAVAILABLE, // a library, tool or device is missing
    STATUS_BAD_POINTER = NOSTALL_BAD_POINTER,
    STATUS_CUDA_FAILED = NOSTALL_CUDA_FAILED,
};

enum { STATUS_MESSAGE_BYTES = 1024 };

// Sets this thread's message: one line that names the cause and the remedy. The arguments may
// include status_message(), to add context to it.
void status_set_message(const char *format, ...) __attribute__((format(printf, 1, 2)));

// The message of this thread's last failure; valid until its next one.
const char *status_message(void);

#define FAIL(code, ...) (status_set_message(__VA_ARGS__), (code))
#define FAIL_NO_MEMORY() FAIL(STATUS_NO_MEMORY, "out of memory")

// Returns from the calling function if the call fails.
#define TRY(call)                               \
    do {                                        \
        status tried_ = (call);                 \
        if (tried_ != STATUS_OK) return tried_; \
    } while (0)
