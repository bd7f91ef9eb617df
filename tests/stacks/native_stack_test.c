// Native stacks: the same as glibc's backtrace gives, and unwound only once.
// Its arguments are two builds of plugin.c.
#include "record/stacks/native_stack.h"

#include <alloca.h>
#include <dlfcn.h>
#include <execinfo.h>
#include <limits.h>
#include <link.h>
#include <pthread.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <ucontext.h>
#include <unistd.h>
#include <unwind.h>

#include "stacks/memory_capture.h"
#include "unit/check.h"

// Keeps a function whole and distinct, and a call from becoming a jump.
#define FRAME __attribute__((noinline))
#define KEEP(value) __asm__ volatile("# line %c1" : "+r"(value) : "i"(__LINE__))

typedef unsigned (*taker)(void);

static _Thread_local native_cache *cache;
static _Thread_local unsigned unwindings;
static _Thread_local uint64_t hint;
static volatile int rounds = 3; // volatile, so that loops keep one call site

_Unwind_Reason_Code real_unwind(_Unwind_Trace_Fn trace,
                                void *argument) __asm__("__real__Unwind_Backtrace");
_Unwind_Reason_Code counted_unwind(_Unwind_Trace_Fn trace,
                                   void *argument) __asm__("__wrap__Unwind_Backtrace");

_Unwind_Reason_Code counted_unwind(_Unwind_Trace_Fn trace, void *argument) {
    unwindings++;
    return real_unwind(trace, argument);
}

static const native_stack_record *stack_of(uint32_t id) {
    const native_stack_record *stack = defined_record(id);
    CHECK(stack);
    return stack;
}

static const module_record *module_of(uint32_t id, size_t frame) {
    const module_record *module = defined_record(stack_of(id)->frames[frame].module);
    CHECK(module);
    return module;
}

static void check_frame(const native_frame *frame, char *return_address, bool interrupted) {
    Dl_info info;
    struct link_map *library;
    uintptr_t address = (uintptr_t)return_address - 1;
    bool in_file = dladdr1((void *)address, &info, (void **)&library, RTLD_DL_LINKMAP);
    CHECK_EQ(defined_record(frame->module) != NULL, in_file);
    if (in_file) address -= library->l_addr;
    CHECK(frame->address == address || (interrupted && frame->address == address + 1));
}

static _Thread_local bool in_handler;

FRAME static unsigned take(void) {
    uint32_t id = native_stack_take(cache, hint);
    void *expected[2 * CAPTURE_STACK_MAX_FRAMES];
    int count = backtrace(expected, 2 * CAPTURE_STACK_MAX_FRAMES), own = 0;
    while (own < count && expected[own] != __builtin_return_address(0)) own++;
    count -= own - 1; // a sanitizer puts a frame of its own first
    const native_stack_record *stack = stack_of(id);
    CHECK_EQ(stack->count, count < CAPTURE_STACK_MAX_FRAMES ? count : CAPTURE_STACK_MAX_FRAMES);
    for (uint32_t i = 1; i < stack->count; i++)
        check_frame(&stack->frames[i], expected[own + i - 1], in_handler);
    return id;
}

FRAME static unsigned take_unchecked(void) {
    unsigned id = native_stack_take(cache, hint);
    KEEP(id);
    return id;
}

// Each value of `path` is another stack, and all have the same stack pointer.
FRAME static unsigned descend(int depth, unsigned path, taker last) { // NOLINT(misc-no-recursion)
    unsigned id;
    if (!depth) {
        id = last();
        KEEP(id);
    } else if (path & 1) {
        KEEP(path);
        id = descend(depth - 1, path >> 1, last);
        KEEP(id);
    } else {
        KEEP(path);
        id = descend(depth - 1, path >> 1, last);
        KEEP(id);
    }
    return id;
}

static void test_two_lines_differ(void) {
    unsigned before = unwindings;
    for (int i = 0; i < rounds; i++) {
        unsigned first = take(), second = take();
        CHECK(first != second);
    }
    CHECK_EQ(unwindings - before, 2);
}

static void test_module_of_executable(void) {
    char path[PATH_MAX];
    CHECK(realpath("/proc/self/exe", path));
    CHECK_TEXT(defined_string(module_of(take(), 0)->path), path);
}

static void test_thousands_under_one_key_stay_hits(void) {
    enum { PATHS = 4096 };
    static unsigned ids[PATHS];
    unsigned before = unwindings, defined = definition_count();
    for (int i = 0; i < rounds * PATHS; i++) {
        unsigned id = descend(30, i % PATHS, take_unchecked);
        CHECK(!ids[i % PATHS] || ids[i % PATHS] == id);
        ids[i % PATHS] = id;
    }
    CHECK_EQ(unwindings - before, PATHS);
    CHECK_EQ(definition_count() - defined, PATHS);
    for (int i = 0; i < rounds * 64; i++) descend(6, i % 64, take);
}

static void test_full_cache_starts_again(void) {
    unsigned before = unwindings, defined = definition_count();
    const int paths = 20000;
    for (int i = 0; i < rounds * paths; i++) descend(15, i % paths, take_unchecked);
    CHECK(unwindings - before > (unsigned)paths);
    CHECK_EQ(definition_count() - defined, paths);
}

// With a new hint each time the look-up finds nothing, so only the order can spare an unwinding.
static void test_a_repeated_order_needs_no_look_up(void) {
    enum { PATHS = 8 };
    unsigned before = 0;
    for (int i = 0; i < 4 * rounds * PATHS; i++) {
        if (i == rounds * PATHS) before = unwindings;
        hint = before ? i : 0;
        descend(3, i % PATHS, take);
    }
    hint = 0;
    CHECK_EQ(unwindings, before);
}

static void test_a_changing_order_gives_the_right_stacks(void) {
    for (int i = 0; i < 100 * rounds; i++) descend(4, i * i / 7 % 16, take);
}

static void test_deep_stack_is_cut(void) {
    unsigned before = unwindings;
    for (int i = 0; i < rounds; i++)
        CHECK_EQ(stack_of(descend(500, 5, take))->count, CAPTURE_STACK_MAX_FRAMES);
    CHECK_EQ(unwindings - before, 1);
}

// Calls `take` at a fixed stack pointer, with a changing word where other callers have a slot.
FRAME __attribute__((no_sanitize("address"))) static unsigned take_at(uintptr_t pointer, int fill) {
    size_t size = (uintptr_t)__builtin_frame_address(0) - pointer;
    volatile char *room = alloca(size);
    for (size_t i = 0; i < size; i++) room[i] = (char)fill;
    unsigned id = take();
    KEEP(id);
    return id;
}

FRAME static unsigned take_further_in(uintptr_t pointer, int fill) {
    unsigned id = take_at(pointer, fill);
    KEEP(id);
    return id;
}

static void test_frames_of_changing_size(void) {
    uintptr_t pointer = (uintptr_t)__builtin_frame_address(0) - 16384;
    unsigned before = unwindings;
    for (int i = 0; i < 10 * rounds; i++) {
        unsigned further = take_further_in(pointer, i + 1);
        CHECK(take_at(pointer, i + 1) != further);
    }
    CHECK_EQ(unwindings - before, 2);
}

static void test_code_without_file_or_unwind_tables(void) {
    // push %rax; call *%rdi; pop %rcx; ret
    static const uint8_t CODE[] = {0x50, 0xFF, 0xD7, 0x59, 0xC3};
    void *page = mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    CHECK(page != MAP_FAILED);
    memcpy(page, CODE, sizeof CODE);
    CHECK(mprotect(page, 4096, PROT_READ | PROT_EXEC) == 0);
    unsigned before = unwindings;
    for (int i = 0; i < rounds; i++) {
        const native_stack_record *stack = stack_of(((unsigned (*)(taker))page)(take));
        CHECK_EQ(stack->count, 2);
        CHECK_EQ(stack->frames[1].address, (uintptr_t)page + 2);
    }
    CHECK_EQ(unwindings - before, 1);
    munmap(page, 4096);
}

static void take_in_handler(int number) {
    (void)number;
    in_handler = true;
    take();
    in_handler = false;
}

static void take_in_coroutine(void) {
    take_unchecked();
}

static void test_unusual_stacks_are_unwound_each_time(void) {
    static char stack[1 << 18];
    static ucontext_t caller, coroutine;
    unsigned before = unwindings;
    CHECK(sigaction(SIGUSR1, &(struct sigaction){.sa_handler = take_in_handler}, NULL) == 0);
    for (volatile int i = 0; i < rounds; i++) {
        raise(SIGUSR1);
        getcontext(&coroutine);
        coroutine.uc_stack = (stack_t){.ss_sp = stack, .ss_size = sizeof stack};
        coroutine.uc_link = &caller;
        makecontext(&coroutine, take_in_coroutine, 0);
        CHECK(swapcontext(&caller, &coroutine) == 0);
    }
    CHECK_EQ(unwindings - before, 2 * rounds);
}

static void test_library_replaced_at_same_address(char **paths) {
    void *last_address = NULL;
    int reuses = 0;
    for (int i = 0; i < 4 * rounds; i++) {
        void *library = dlopen(paths[i % 2], RTLD_NOW);
        CHECK(library);
        void *call = dlsym(library, "plugin_call");
        CHECK(call);
        reuses += call == last_address;
        last_address = call;
        const module_record *module = module_of(((unsigned (*)(taker))call)(take), 1);
#if __GLIBC_PREREQ(2, 35) && !defined(NOSTALL_OLD_LOADER)
        CHECK_TEXT(defined_string(module->path), paths[i % 2]);
        CHECK_EQ(module->build_id[0], i % 2 ? 0xB1 : 0xA1);
#endif // an older loader tells libraries apart only by their code, which is the same here
        CHECK_EQ(module->build_id_bytes, 16);
        dlclose(library);
    }
    CHECK(reuses);
}

static void test_relative_path_survives_chdir(const char *path) {
    char folder[PATH_MAX], name[PATH_MAX], real[PATH_MAX];
    const char *slash = strrchr(path, '/');
    CHECK(slash && realpath(path, real));
    snprintf(folder, sizeof folder, "%.*s", (int)(slash - path), path);
    snprintf(name, sizeof name, ".%s", slash);
    CHECK(chdir(folder) == 0);
    void *library = dlopen(name, RTLD_NOW);
    CHECK(library && chdir("/") == 0);
    unsigned (*call)(taker) = (unsigned (*)(taker))dlsym(library, "plugin_call");
    CHECK(call);
    CHECK_TEXT(defined_string(module_of(call(take), 1)->path), real);
    dlclose(library);
}

enum { THREADS = 4, SHARED_PATHS = 256 };

static void *take_many(void *ids) {
    cache = native_cache_create();
    for (int i = 0; i < SHARED_PATHS; i++) ((unsigned *)ids)[i] = descend(8, i, take_unchecked);
    native_cache_destroy(cache);
    return NULL;
}

static void test_threads_share_ids(void) {
    pthread_t threads[THREADS];
    unsigned ids[THREADS][SHARED_PATHS];
    for (int i = 0; i < THREADS; i++) CHECK(!pthread_create(&threads[i], NULL, take_many, ids[i]));
    for (int i = 0; i < THREADS; i++) pthread_join(threads[i], NULL);
    for (int i = 1; i < THREADS; i++) CHECK(!memcmp(ids[0], ids[i], sizeof ids[0]));
}

// `take` checks that the stack and its modules are defined in the child's own capture.
static void test_child_defines_again(void) {
    pid_t child = -1;
    for (volatile int i = 0; i < 2; i++) {
        take();
        if (i == 0) child = fork();
    }
    if (child == 0) _exit(0);
    int ending;
    CHECK(child > 0 && waitpid(child, &ending, 0) == child);
    CHECK_EQ(ending, 0);
}

int main(int argc, char **argv) {
    CHECK_EQ(argc, 3);
    CHECK_EQ(native_stack_take(NULL, 0), 0);
    cache = native_cache_create();
    test_two_lines_differ();
    test_module_of_executable();
    test_thousands_under_one_key_stay_hits();
    test_deep_stack_is_cut();
    test_frames_of_changing_size();
    test_code_without_file_or_unwind_tables();
    test_unusual_stacks_are_unwound_each_time();
    test_library_replaced_at_same_address(argv + 1);
    test_relative_path_survives_chdir(argv[1]);
    test_threads_share_ids();
    test_child_defines_again();
    test_full_cache_starts_again();
    test_a_repeated_order_needs_no_look_up();
    test_a_changing_order_gives_the_right_stacks();
    native_cache_destroy(cache);
    return 0;
}
