// Programs that use libnostall.
#include <nostall/monitor.h>
#include <sys/wait.h>
#include <unistd.h>

#include "scenario.h"

#define OK(call) CHECK_THAT((call) == NOSTALL_OK, "%s", nostall_error_message())

static nostall_resource *default_of(nostall_role role) {
    nostall_resource *r;
    OK(nostall_default_get(role, &r));
    return r;
}

static void start_tracking(void) {
    nostall_monitor_options options = {sizeof options, .path = "/dev/null"};
    OK(nostall_tracking_start(&options));
}

static void tracked(const char *unused) {
    (void)unused;
    void *index, *scratch, *refused;
    use_device(0);
    start_tracking();
    nostall_resource *device = default_of(NOSTALL_ROLE_DEVICE);
    nostall_resource *workspace = default_of(NOSTALL_ROLE_WORKSPACE);
    OK(nostall_range_push("build"));
    OK(nostall_allocate(device, 10 * MIB, NULL, &index)); // [index]
    OK(nostall_range_push("sort"));
    OK(nostall_allocate(workspace, 100 * MIB, NULL, &scratch)); // [scratch]
    OK(nostall_free(workspace, scratch, 100 * MIB, NULL));
    CHECK(nostall_free(workspace, scratch, 100 * MIB, NULL) == NOSTALL_BAD_POINTER);
    OK(nostall_range_pop());
    OK(nostall_range_pop());
    status result = nostall_allocate(device, 500 * GIB, NULL, &refused); // [refused]
    CHECK(result == NOSTALL_OUT_OF_MEMORY);
    OK(nostall_tracking_stop());
}

// It never starts CUDA.
static void forked(const char *unused) {
    (void)unused;
    void *block;
    start_tracking();
    nostall_resource *host = default_of(NOSTALL_ROLE_HOST);
    OK(nostall_allocate(host, 1000, NULL, &block));
    pid_t child = fork();
    OK(nostall_allocate(host, child ? 20 : 300, NULL, &block));
    CHECK(!child || waitpid(child, NULL, 0) == child);
}

// An early spike and an early leak, and then far more blocks than a small capture holds.
static void churn(const char *count) {
    void *kept, *spike, *block;
    use_device(0);
    nostall_resource *device = default_of(NOSTALL_ROLE_DEVICE);
    OK(nostall_allocate(device, 3 * MIB, NULL, &kept)); // [kept]
    OK(nostall_range_push("early"));
    OK(nostall_allocate(device, GIB, NULL, &spike)); // [spike]
    OK(nostall_free(device, spike, GIB, NULL));
    OK(nostall_range_pop());
    OK(nostall_trim(device, 0));
    for (long i = parse_number(count); i > 0; i--) {
        OK(nostall_allocate(device, 1024, NULL, &block));
        OK(nostall_free(device, block, 1024, NULL));
    }
}

// The pool grows at every step, since the program keeps what it allocates.
static void growing(const char *unused) {
    (void)unused;
    use_device(0);
    nostall_resource *pinned = default_of(NOSTALL_ROLE_PINNED);
    CUfunction step = kernel_named("step");
    for (int i = 0; i < 60; i++) {
        void *block;
        OK(nostall_allocate(pinned, 64 * MIB, NULL, &block)); // [grows]
        LAUNCH(step, NULL, 300);
        CU(cuCtxSynchronize());
    }
}

const scenario scenarios[] = {
    {"tracked", tracked}, {"forked", forked}, {"churn", churn}, {"growing", growing}, {0},
};
