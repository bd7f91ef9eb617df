// The six default resources, and their tracking.
#include <nostall/monitor.h>
#include <pthread.h>

#include "base/numbers.h"
#include "memory/shared.h"

static const struct {
    const char *name;
    nostall_memory_kind kind;
} roles[] = {
    [NOSTALL_ROLE_HOST] = {"host", NOSTALL_MEMORY_HOST},
    [NOSTALL_ROLE_PINNED] = {"pinned", NOSTALL_MEMORY_PINNED},
    [NOSTALL_ROLE_MANAGED] = {"managed", NOSTALL_MEMORY_MANAGED},
    [NOSTALL_ROLE_DEVICE] = {"device", NOSTALL_MEMORY_DEVICE},
    [NOSTALL_ROLE_WORKSPACE] = {"workspace", NOSTALL_MEMORY_DEVICE},
    [NOSTALL_ROLE_LARGE_WORKSPACE] = {"large_workspace", NOSTALL_MEMORY_DEVICE},
};

enum { ROLES = COUNT_OF(roles) };

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static resource *first[ROLES], *chosen[ROLES];
static resource *tracked[ROLES];
static nostall_monitor *monitor;

static status check_role(nostall_role role) {
    return (unsigned)role < ROLES ? STATUS_OK : FAIL(STATUS_BAD_INPUT, "%d is no role", (int)role);
}

static status find_untracked(size_t role, resource **found) {
    nostall_memory_kind kind = roles[role].kind;
    if (!first[role])
        TRY(kind == NOSTALL_MEMORY_HOST ? nostall_plain_create(kind, 0, &first[role])
                                        : shared_for_current_gpu(kind, &first[role]));
    *found = chosen[role] ? chosen[role] : first[role];
    return STATUS_OK;
}

nostall_status nostall_default_get(nostall_role role, resource **found) {
    if (!found) return FAIL_NULL("resource");
    *found = NULL;
    TRY(check_role(role));
    pthread_mutex_lock(&lock);
    status result = find_untracked(role, found);
    if (monitor) *found = tracked[role];
    nostall_resource_retain(*found);
    pthread_mutex_unlock(&lock);
    return result;
}

// The GPU can use managed and pinned memory, and the host can use all but device memory.
static bool suits(nostall_memory_kind offered, nostall_memory_kind wanted) {
    if (wanted == NOSTALL_MEMORY_DEVICE) return offered != NOSTALL_MEMORY_HOST;
    if (wanted == NOSTALL_MEMORY_HOST) return offered != NOSTALL_MEMORY_DEVICE;
    return offered == wanted;
}

nostall_status nostall_default_set(nostall_role role, resource *r) {
    TRY(check_role(role));
    if (r && !suits(r->kind, roles[role].kind))
        return FAIL(STATUS_BAD_INPUT, "%s memory cannot serve as the %s resource",
                    kind_name(r->kind), roles[role].name);
    pthread_mutex_lock(&lock);
    bool is_tracking = monitor != NULL;
    resource *replaced = is_tracking ? NULL : chosen[role];
    if (!is_tracking) chosen[role] = nostall_resource_retain(r);
    pthread_mutex_unlock(&lock);
    nostall_resource_release(replaced);
    return is_tracking ? FAIL(STATUS_BAD_INPUT, "the defaults are being tracked; set them first")
                       : STATUS_OK;
}

static void drop_tracked(void) {
    for (size_t role = 0; role < ROLES; role++) {
        nostall_resource_release(tracked[role]);
        tracked[role] = NULL;
    }
}

static status track(const nostall_monitor_options *options) {
    for (size_t role = 0; role < ROLES; role++) {
        resource *upstream;
        TRY(find_untracked(role, &upstream));
        TRY(nostall_statistics_create(upstream, roles[role].name, &tracked[role]));
    }
    return nostall_monitor_start(tracked, ROLES, options, &monitor);
}

nostall_status nostall_tracking_start(const nostall_monitor_options *options) {
    pthread_mutex_lock(&lock);
    status result = monitor ? FAIL(STATUS_BAD_INPUT, "tracking has started already; stop it first")
                            : track(options);
    if (!monitor) drop_tracked();
    pthread_mutex_unlock(&lock);
    return result;
}

nostall_status nostall_tracking_stop(void) {
    pthread_mutex_lock(&lock);
    nostall_monitor *stopping = monitor;
    monitor = NULL;
    drop_tracked();
    pthread_mutex_unlock(&lock);
    return stopping ? nostall_monitor_stop(stopping)
                    : FAIL(STATUS_BAD_INPUT, "tracking has not started");
}

static void before_fork(void) {
    pthread_mutex_lock(&lock);
}

static void after_fork(void) {
    pthread_mutex_unlock(&lock);
}

__attribute__((constructor)) static void watch_forks(void) {
    pthread_atfork(before_fork, after_fork, after_fork);
}
