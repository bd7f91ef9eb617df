// How every function of libnostall reports a failure.
#ifndef NOSTALL_STATUS_H
#define NOSTALL_STATUS_H

#define NOSTALL_API __attribute__((visibility("default")))

#ifdef __cplusplus
extern "C" {
#endif

// One of the values below. Later versions may add more, so test for NOSTALL_OK.
typedef int nostall_status;

enum {
    NOSTALL_OK = 0,
    NOSTALL_OUT_OF_MEMORY = 1,
    NOSTALL_IO_FAILED = 2,   // the operating system refused something
    NOSTALL_BAD_INPUT = 3,   // an argument is not what it should be
    NOSTALL_UNAVAILABLE = 4, // there is no driver or no such GPU
    NOSTALL_BAD_POINTER = 5, // not a live block of this resource: foreign, or freed already
    NOSTALL_CUDA_FAILED = 6, // the driver returned an error, which the message names
};

// One line on the calling thread's last failure, with its cause. Valid until the thread's next
// call into the library.
NOSTALL_API const char *nostall_error_message(void);

// Sets that line and returns `status`, for a resource of your own to fail with.
NOSTALL_API nostall_status nostall_fail(nostall_status status, const char *message);

#ifdef __cplusplus
}
#endif

#endif
