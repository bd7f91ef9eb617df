// The adaptors that call the user back: after each change, and after a failure.
#include "memory/resource.h"

typedef void notify_function(void *state, void *block, int64_t change_bytes, nostall_stream stream);
typedef bool retry_function(void *state, size_t size_bytes);

typedef struct {
    resource base;
    notify_function *notify;
    retry_function *retry;
    void *state;
} callback_adaptor;

static status allocate_and_notify(resource *self, size_t size_bytes, nostall_stream stream,
                                  void **block) {
    const callback_adaptor *a = (callback_adaptor *)self;
    TRY(resource_allocate(self->upstream, size_bytes, stream, block));
    a->notify(a->state, *block, (int64_t)size_bytes, stream);
    return STATUS_OK;
}

static status free_and_notify(resource *self, void *block, size_t size_bytes,
                              nostall_stream stream) {
    const callback_adaptor *a = (callback_adaptor *)self;
    TRY(resource_free(self->upstream, block, size_bytes, stream));
    a->notify(a->state, block, -(int64_t)size_bytes, stream);
    return STATUS_OK;
}

static status allocate_or_retry(resource *self, size_t size_bytes, nostall_stream stream,
                                void **block) {
    const callback_adaptor *a = (callback_adaptor *)self;
    for (;;) {
        status result = resource_allocate(self->upstream, size_bytes, stream, block);
        if (result != STATUS_NO_MEMORY) return result;
        char message[STATUS_MESSAGE_BYTES]; // the callback's own calls may replace it
        snprintf(message, sizeof message, "%s", status_message());
        if (!a->retry(a->state, size_bytes)) return FAIL(result, "%s", message);
    }
}

static const resource_class notifying_class = {allocate_and_notify, .free = free_and_notify};
static const resource_class failure_class = {allocate_or_retry, .free = adaptor_free};

static status create(const resource_class *is, resource *upstream, notify_function *notify,
                     retry_function *retry, void *state, resource **made) {
    TRY(adaptor_new(is, sizeof(callback_adaptor), upstream, made));
    callback_adaptor *a = (callback_adaptor *)*made;
    a->notify = notify;
    a->retry = retry;
    a->state = state;
    return resource_finish(notify || retry ? STATUS_OK : FAIL_NULL("callback"), made);
}

nostall_status nostall_notifying_create(resource *upstream, notify_function *notify, void *state,
                                        resource **made) {
    return create(&notifying_class, upstream, notify, NULL, state, made);
}

nostall_status nostall_failure_create(resource *upstream, retry_function *retry, void *state,
                                      resource **made) {
    return create(&failure_class, upstream, NULL, retry, state, made);
}
