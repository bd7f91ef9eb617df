// CUPTI's one subscriber and its callbacks, and the queries that go with them.
#include <stdatomic.h>

#include "cupti_parts.h"

// Read without a lock, so that callbacks still fire in the child of a fork.
struct CUpti_Subscriber_st {
    _Atomic CUpti_CallbackFunc callback;
    void *_Atomic user_data;
    atomic_bool driver[CUPTI_DRIVER_TRACE_CBID_SIZE], resource[CUPTI_CBID_RESOURCE_SIZE];
};

static struct CUpti_Subscriber_st only_subscriber;

// NULL for a callback that does not exist.
static atomic_bool *switch_of(CUpti_CallbackDomain domain, CUpti_CallbackId id) {
    if (domain == CUPTI_CB_DOMAIN_DRIVER_API && id < COUNT_OF(only_subscriber.driver))
        return &only_subscriber.driver[id];
    if (domain == CUPTI_CB_DOMAIN_RESOURCE && id < COUNT_OF(only_subscriber.resource))
        return &only_subscriber.resource[id];
    return NULL;
}

static bool dispatch(CUpti_CallbackDomain domain, CUpti_CallbackId id, const void *data) {
    CUpti_CallbackFunc callback = only_subscriber.callback;
    const atomic_bool *enabled = switch_of(domain, id);
    if (!callback || !enabled || !*enabled) return false;
    callback(only_subscriber.user_data, domain, id, data);
    return true;
}

void attach_to_driver(void) {
    static const tracer hooks = {dispatch,    record_work,     record_memory,
                                 record_pool, record_overhead, buffers_spoil};
    fake_set_tracer(&hooks);
}

static bool is_subscribed(CUpti_SubscriberHandle subscriber) {
    return subscriber == &only_subscriber && only_subscriber.callback;
}

CUptiResult cuptiSubscribe(CUpti_SubscriberHandle *subscriber, CUpti_CallbackFunc callback,
                           void *user_data) {
    if (!subscriber || !callback) return CUPTI_ERROR_INVALID_PARAMETER;
    CUpti_CallbackFunc none = NULL;
    if (!atomic_compare_exchange_strong(&only_subscriber.callback, &none, callback))
        return CUPTI_ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED;
    only_subscriber.user_data = user_data;
    attach_to_driver();
    *subscriber = &only_subscriber;
    return CUPTI_SUCCESS;
}

CUptiResult cuptiEnableCallback(uint32_t enable, CUpti_SubscriberHandle subscriber,
                                CUpti_CallbackDomain domain, CUpti_CallbackId id) {
    atomic_bool *enabled = switch_of(domain, id);
    if (!is_subscribed(subscriber) || !enabled) return CUPTI_ERROR_INVALID_PARAMETER;
    *enabled = enable;
    return CUPTI_SUCCESS;
}

CUptiResult cuptiEnableDomain(uint32_t enable, CUpti_SubscriberHandle subscriber,
                              CUpti_CallbackDomain domain) {
    if (!is_subscribed(subscriber) || !switch_of(domain, 0)) return CUPTI_ERROR_INVALID_PARAMETER;
    atomic_bool *enabled;
    for (CUpti_CallbackId id = 0; (enabled = switch_of(domain, id)); id++) *enabled = enable;
    return CUPTI_SUCCESS;
}

CUptiResult cuptiUnsubscribe(CUpti_SubscriberHandle subscriber) {
    if (!is_subscribed(subscriber)) return CUPTI_ERROR_INVALID_PARAMETER;
    cuptiEnableDomain(false, subscriber, CUPTI_CB_DOMAIN_DRIVER_API);
    cuptiEnableDomain(false, subscriber, CUPTI_CB_DOMAIN_RESOURCE);
    only_subscriber.callback = NULL;
    return CUPTI_SUCCESS;
}

CUptiResult cuptiGetVersion(uint32_t *version) {
    if (!version) return CUPTI_ERROR_INVALID_PARAMETER;
    *version = CUPTI_API_VERSION;
    return CUPTI_SUCCESS;
}

#define NAMED(result) [result] = #result

CUptiResult cuptiGetResultString(CUptiResult result, const char **text) {
    static const char *const names[] = {
        NAMED(CUPTI_SUCCESS),
        NAMED(CUPTI_ERROR_INVALID_PARAMETER),
        NAMED(CUPTI_ERROR_INVALID_CONTEXT),
        NAMED(CUPTI_ERROR_INVALID_OPERATION),
        NAMED(CUPTI_ERROR_OUT_OF_MEMORY),
        NAMED(CUPTI_ERROR_MAX_LIMIT_REACHED),
        NAMED(CUPTI_ERROR_INVALID_KIND),
        NAMED(CUPTI_ERROR_INVALID_STREAM),
        NAMED(CUPTI_ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED),
    };
    if (!text) return CUPTI_ERROR_INVALID_PARAMETER;
    *text = result < COUNT_OF(names) ? names[result] : NULL;
    return *text ? CUPTI_SUCCESS : CUPTI_ERROR_INVALID_PARAMETER;
}

CUptiResult cuptiGetContextId(CUcontext context, uint32_t *id) {
    uint32_t device;
    if (!id) return CUPTI_ERROR_INVALID_PARAMETER;
    return context && fake_context_ids(context, id, &device) ? CUPTI_SUCCESS
                                                             : CUPTI_ERROR_INVALID_CONTEXT;
}

CUptiResult cuptiGetDeviceId(CUcontext context, uint32_t *device) {
    uint32_t id;
    if (!device) return CUPTI_ERROR_INVALID_PARAMETER;
    return fake_context_ids(context, &id, device) ? CUPTI_SUCCESS : CUPTI_ERROR_INVALID_CONTEXT;
}

CUptiResult cuptiGetStreamIdEx(CUcontext context, CUstream stream, uint8_t per_thread,
                               uint32_t *id) {
    if (!id) return CUPTI_ERROR_INVALID_PARAMETER;
    return fake_stream_id(context, stream, per_thread, id) ? CUPTI_SUCCESS
                                                           : CUPTI_ERROR_INVALID_STREAM;
}
