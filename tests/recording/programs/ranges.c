// NVTX in each of its forms, around allocations whose range is known.
#include "scenario.h"

#define ATTRIBUTES(type, field, value)                                 \
    (&(nvtxEventAttributes_t){.version = NVTX_VERSION,                 \
                              .size = NVTX_EVENT_ATTRIB_STRUCT_SIZE,   \
                              .messageType = NVTX_MESSAGE_TYPE_##type, \
                              .message.field = (value)})

#define NARROW "gr\u00fc\u00df \u65e5\u672c \U0001F600"
#define WIDE L"gr\u00fc\u00df \u65e5\u672c \U0001F600"

// Each form opens and closes a range of the same name; the peak is set inside the second one.
#define FORM(name, open, close)                                \
    static void name(const char *unused) {                     \
        (void)unused;                                          \
        use_device(0);                                         \
        nvtxDomainHandle_t domain = nvtxDomainCreateA("mine"); \
        for (int i = 0; i < 2; i++) {                          \
            nvtxRangeId_t id = open;                           \
            allocate(MIB);                                     \
            LAUNCH(kernel_named("inside"), NULL, 10);          \
            CU(cuCtxSynchronize());                            \
            close;                                             \
            (void)id;                                          \
            LAUNCH(kernel_named("outside"), NULL, 100);        \
            CU(cuCtxSynchronize());                            \
        }                                                      \
        nvtxDomainDestroy(domain);                             \
    }

FORM(push_narrow, nvtxRangePushA(NARROW), nvtxRangePop())
FORM(push_wide, nvtxRangePushW(WIDE), nvtxRangePop())
FORM(push_attributes, nvtxRangePushEx(ATTRIBUTES(ASCII, ascii, NARROW)), nvtxRangePop())
FORM(start_narrow, nvtxRangeStartA(NARROW), nvtxRangeEnd(id))
FORM(start_wide, nvtxRangeStartW(WIDE), nvtxRangeEnd(id))
FORM(start_attributes, nvtxRangeStartEx(ATTRIBUTES(UNICODE, unicode, WIDE)), nvtxRangeEnd(id))
FORM(domain_push, nvtxDomainRangePushEx(domain, ATTRIBUTES(UNICODE, unicode, WIDE)),
     nvtxDomainRangePop(domain))
FORM(domain_start, nvtxDomainRangeStartEx(domain, ATTRIBUTES(ASCII, ascii, NARROW)),
     nvtxDomainRangeEnd(domain, id))
FORM(registered_narrow,
     nvtxDomainRangePushEx(domain, ATTRIBUTES(REGISTERED, registered,
                                              nvtxDomainRegisterStringA(domain, NARROW))),
     nvtxDomainRangePop(domain))
FORM(registered_wide,
     nvtxDomainRangePushEx(domain, ATTRIBUTES(REGISTERED, registered,
                                              nvtxDomainRegisterStringW(domain, WIDE))),
     nvtxDomainRangePop(domain))

// The outer range opens before CUDA starts. Push and pop answer with the depth, as NVTX specifies.
static void nested(const char *unused) {
    (void)unused;
    CHECK_EQ(nvtxRangePushA("outer"), 0);
    use_device(0);
    CHECK_EQ(nvtxRangePushA("closed"), 1);
    allocate(MIB);
    CHECK_EQ(nvtxRangePop(), 1);
    nvtxRangePushA("inner");
    nvtxMarkA("a mark opens nothing");
    CU(cuMemFree(allocate(8 * MIB)));
    nvtxRangePop();
    allocate(2 * MIB);
    CHECK_EQ(nvtxRangePop(), 0);
}

// A pop closes the range of its own domain, although a newer one is open in another.
static void crossed_domains(const char *unused) {
    (void)unused;
    nvtxDomainHandle_t domain = nvtxDomainCreateW(L"library");
    CHECK(domain);
    use_device(0);
    nvtxDomainRangePushEx(domain, ATTRIBUTES(ASCII, ascii, "closed"));
    nvtxRangePushA("open");
    nvtxDomainRangePop(domain);
    allocate(MIB);
    nvtxRangePop();
}

static void unbalanced(const char *unused) {
    (void)unused;
    use_device(0);
    CHECK(nvtxRangePop() < 0);
    nvtxRangeEnd(12345);
    nvtxRangePushA(NULL);
    nvtxRangePop();
    nvtxRangePushEx(NULL);
    nvtxRangePop();
    nvtxRangePushA("never closed");
    allocate(MIB);
}

static pthread_barrier_t turn;

static void *allocate_in_own_range(void *unused) {
    use_device(0);
    nvtxRangePushA("worker");
    pthread_barrier_wait(&turn);
    pthread_barrier_wait(&turn);
    allocate(MIB);
    pthread_barrier_wait(&turn);
    nvtxRangePop();
    return unused;
}

static void *allocate_managed(void *unused) {
    CUdeviceptr block;
    use_device(0);
    CU(cuMemAllocManaged(&block, MIB, CU_MEM_ATTACH_GLOBAL));
    return unused;
}

// Each allocation comes while another thread has a newer range open, or the only one.
static void threads(const char *unused) {
    (void)unused;
    void *pinned;
    use_device(0);
    pthread_barrier_init(&turn, NULL, 2);
    nvtxRangePushA("main");
    pthread_t worker = start_thread(allocate_in_own_range, NULL);
    pthread_barrier_wait(&turn);
    CU(cuMemAllocHost(&pinned, MIB));
    nvtxRangePushA("waiting");
    pthread_barrier_wait(&turn);
    pthread_barrier_wait(&turn);
    pthread_join(worker, NULL);
    pthread_join(start_thread(allocate_managed, NULL), NULL);
    nvtxRangePop();
    nvtxRangePop();
}

static void *end_range(void *id) {
    nvtxRangeEnd(*(nvtxRangeId_t *)id);
    return NULL;
}

static void ended_elsewhere(const char *unused) {
    (void)unused;
    void *pinned;
    use_device(0);
    nvtxRangeId_t id = nvtxRangeStartA("request");
    CU(cuMemAllocHost(&pinned, MIB));
    pthread_join(start_thread(end_range, &id), NULL);
    allocate(MIB);
}

// Three steps of a 2 ms kernel and 4 MiB of scratch. Around them are 8 MiB that stay, larger
// scratch and longer kernels.
static void steps(const char *unused) {
    (void)unused;
    use_device(0);
    allocate(8 * MIB);
    for (int i = 0; i < 3; i++) {
        LAUNCH(kernel_named("between"), NULL, 10000);
        CU(cuMemFree(allocate(32 * MIB)));
        nvtxRangePushA("step");
        LAUNCH(kernel_named("stepper"), NULL, 2000);
        CU(cuMemFree(allocate(4 * MIB)));
        nvtxRangePop();
    }
}

// The range and the kernel both get the name, and both turn up in a finding.
static void named(const char *name) {
    use_device(0);
    nvtxRangePushA(name);
    for (int i = 0; i < 8; i++) {
        CUdeviceptr block = allocate(MIB);
        LAUNCH(kernel_named(name), new_stream(), 10000);
        CU(cuMemFree(block));
    }
    nvtxRangePop();
}

static void without_cuda(const char *unused) {
    (void)unused;
    nvtxRangePushA("alone");
    puts("done");
    nvtxRangePop();
}

const scenario scenarios[] = {
    {"push_narrow", push_narrow},
    {"push_wide", push_wide},
    {"push_attributes", push_attributes},
    {"start_narrow", start_narrow},
    {"start_wide", start_wide},
    {"start_attributes", start_attributes},
    {"domain_push", domain_push},
    {"domain_start", domain_start},
    {"registered_narrow", registered_narrow},
    {"registered_wide", registered_wide},
    {"nested", nested},
    {"crossed_domains", crossed_domains},
    {"unbalanced", unbalanced},
    {"threads", threads},
    {"ended_elsewhere", ended_elsewhere},
    {"steps", steps},
    {"named", named},
    {"without_cuda", without_cuda},
    {NULL, NULL},
};
