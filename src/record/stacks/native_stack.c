// Unwinds each distinct stack once, and afterwards knows it by its return addresses.
//
// Unwinding says in which stack slot each return address lies. If a later call has the same stack
// pointer and those slots hold the same addresses, it has the same stack. Stacks that share a key
// form a tree: where a candidate first differs, the word found there leads to the next candidate.
// A loop takes its stacks in the same order each time, so the one that came next before is tried
// first. That spares the look-up, whose memory the program has usually pushed out of the caches.
#include "record/stacks/native_stack.h"

#include <pthread.h>
#include <unwind.h>

#include "base/hash.h"
#include "base/map.h"
#include "base/vec.h"
#include "record/capture_writer.h"
#include "record/stacks/definitions.h"
#include "record/stacks/modules.h"
#include "record/stacks/python_runtime.h"

enum {
    MAX_DEPTH = CAPTURE_STACK_MAX_FRAMES + 16, // leaves room for the recorder's own frames
    MAX_CANDIDATES = 64,                       // tried in one search
    // A cache that reaches one of these starts again, which costs time but no second definitions.
    MAX_STACKS = 1 << 14,
    MAX_SLOTS = 1 << 19,
    MAX_MARKS = 1 << 16,
    CACHE_LINE_BYTES = 64,
};

typedef struct __attribute__((packed)) {
    uintptr_t value; // a return address
    uint32_t offset; // from the stack pointer
} stack_slot;

typedef struct {
    uintptr_t pointer;
    uint32_t id, first_slot, first_mark;
    uint32_t next; // the number of the stack that followed it last time, or 0
    uint16_t slot_count, mark_count;
} known_stack;

typedef struct {
    uintptr_t pointer;   // frames below it are this file's own
    uintptr_t top;       // of the thread's stack; 0 on any other stack
    uintptr_t evaluator; // the function to stop at
    bool repeatable;     // every return address was found in its slot
    size_t slot_count, mark_count;
    stack_slot slots[MAX_DEPTH];
    module_mark marks[MAX_DEPTH];
} unwinding;

struct native_cache {
    uint32_t generation;
    uint32_t last;         // the number of the stack that was found last, or 0
    uintptr_t bottom, top; // of the thread's stack; top is 0 until the first unwinding
    map numbers;           // of stacks by key, counting from 1
    VEC(known_stack) stacks;
    VEC(stack_slot) slots;
    VEC(module_mark) marks;
    unwinding fresh; // here, because the caller may have little stack left
};

// Where a search ended, and so where the stack it did not find belongs.
typedef struct {
    uint64_t key;
    const stack_slot *differing; // in the candidate under `key`; NULL to store under `key` itself
} search_end;

native_cache *native_cache_create(void) {
    return calloc(1, sizeof(native_cache));
}

static void forget_stacks(native_cache *cache) {
    map_free(&cache->numbers);
    cache->last = 0;
    cache->stacks.count = cache->slots.count = cache->marks.count = 0;
}

void native_cache_destroy(native_cache *cache) {
    if (!cache) return;
    map_free(&cache->numbers);
    vec_free(&cache->stacks);
    vec_free(&cache->slots);
    vec_free(&cache->marks);
    free(cache);
}

// Under a wrong candidate a slot can be anything in a live frame, a sanitizer's red zone included.
__attribute__((no_sanitize("address"))) static inline uintptr_t stack_word(uintptr_t address) {
    return *(const uintptr_t *)address;
}

static const stack_slot *first_difference(const native_cache *cache, const known_stack *stack,
                                          uintptr_t pointer) {
    const stack_slot *slot = &cache->slots.at[stack->first_slot];
    for (const stack_slot *end = slot + stack->slot_count; slot < end; slot++)
        if (stack_word(pointer + slot->offset) != slot->value) return slot;
    return NULL;
}

// Whether there is such a stack, and its libraries are still those that it was unwound in.
static bool is_current(const native_cache *cache, uint32_t number) {
    if (!number) return false;
    const known_stack *stack = &cache->stacks.at[number - 1];
    for (size_t i = 0; i < stack->mark_count; i++)
        if (!module_unchanged(&cache->marks.at[stack->first_mark + i])) return false;
    return true;
}

// `word` is 0 for stacks that have no return address at the slot, as happens after alloca.
static uint64_t branch_key(uint64_t key, const stack_slot *slot, uintptr_t word) {
    return hash_mix(hash_mix(key, slot->offset), word);
}

// The number of the stack that followed the last one before, if that is the present one; or 0.
static uint32_t guess(const native_cache *cache, uintptr_t pointer) {
    uint32_t number = cache->last ? cache->stacks.at[cache->last - 1].next : 0;
    if (!number) return 0;
    const known_stack *stack = &cache->stacks.at[number - 1];
    return stack->pointer == pointer && !first_difference(cache, stack, pointer) ? number : 0;
}

// Has the likely next stack loaded while the program goes on.
static void note_found(native_cache *cache, uint32_t number) {
    if (cache->last) cache->stacks.at[cache->last - 1].next = number;
    cache->last = number;
    uint32_t next = cache->stacks.at[number - 1].next;
    if (!next) return;
    const known_stack *stack = &cache->stacks.at[next - 1];
    const char *slots = (const char *)&cache->slots.at[stack->first_slot];
    for (size_t at = 0; at < stack->slot_count * sizeof(stack_slot); at += CACHE_LINE_BYTES)
        __builtin_prefetch(slots + at, 0, 2);
    if (stack->mark_count) __builtin_prefetch(&cache->marks.at[stack->first_mark], 0, 2);
}

// The stack's number, or 0. Reads only slots that lay inside this thread's stack, above this same
// stack pointer.
static uint32_t search(const native_cache *cache, uintptr_t pointer, search_end *end) {
    uint32_t number = map_get(&cache->numbers, end->key);
    for (int tried = 1; number && tried < MAX_CANDIDATES; tried++) {
        const known_stack *stack = &cache->stacks.at[number - 1];
        const stack_slot *slot = first_difference(cache, stack, pointer);
        if (!slot) return number;
        uint64_t key = branch_key(end->key, slot, stack_word(pointer + slot->offset));
        number = map_get(&cache->numbers, key);
        if (!number) {
            key = branch_key(end->key, slot, 0);
            number = map_get(&cache->numbers, key);
        }
        if (number)
            end->key = key;
        else
            end->differing = slot;
    }
    return 0;
}

static uint64_t key_for_fresh(const unwinding *fresh, const search_end *end) {
    if (!end->differing) return end->key;
    uintptr_t word = 0;
    for (size_t i = 0; i < fresh->slot_count; i++)
        if (fresh->slots[i].offset == end->differing->offset) word = fresh->slots[i].value;
    return branch_key(end->key, end->differing, word);
}

static void remember(native_cache *cache, const search_end *end, uint32_t id) {
    const unwinding *fresh = &cache->fresh;
    uint64_t key = key_for_fresh(fresh, end);
    size_t slots = cache->slots.count, marks = cache->marks.count;
    if (cache->stacks.count == MAX_STACKS || slots + fresh->slot_count > MAX_SLOTS ||
        marks + fresh->mark_count > MAX_MARKS) {
        forget_stacks(cache);
        return;
    }
    known_stack stack = {fresh->pointer, id, slots, marks, 0, fresh->slot_count, fresh->mark_count};
    if (vec_resize(&cache->slots, slots + fresh->slot_count) != STATUS_OK ||
        vec_resize(&cache->marks, marks + fresh->mark_count) != STATUS_OK ||
        vec_resize(&cache->stacks, cache->stacks.count + 1) != STATUS_OK)
        return;
    vec_last(&cache->stacks) = stack;
    for (size_t i = 0; i < fresh->slot_count; i++) cache->slots.at[slots + i] = fresh->slots[i];
    for (size_t i = 0; i < fresh->mark_count; i++) cache->marks.at[marks + i] = fresh->marks[i];
    (void)map_put(&cache->numbers, key, (uint32_t)cache->stacks.count);
}

static _Unwind_Reason_Code add_frame(struct _Unwind_Context *context, void *argument) {
    unwinding *fresh = argument;
    int interrupted = 0; // by a signal: the address is then of an instruction yet to run
    uintptr_t address = _Unwind_GetIPInfo(context, &interrupted);
    // The context has this frame's address, but still the CFA of the frame that it called.
    uintptr_t slot = _Unwind_GetCFA(context) - sizeof address;
    if (!address) return _URC_END_OF_STACK;
    if (!fresh->slot_count && slot < fresh->pointer) return _URC_NO_REASON;
    if (interrupted || slot < fresh->pointer || slot >= fresh->top ||
        slot - fresh->pointer > UINT32_MAX || stack_word(slot) != address)
        fresh->repeatable = false;
    fresh->slots[fresh->slot_count++] =
        (stack_slot){address + (interrupted != 0), (uint32_t)(slot - fresh->pointer)};
    bool in_python = fresh->evaluator && _Unwind_GetRegionStart(context) == fresh->evaluator;
    return in_python || fresh->slot_count == MAX_DEPTH ? _URC_END_OF_STACK : _URC_NO_REASON;
}

static void add_mark(unwinding *fresh, const loaded_module *module) {
    if (module->is_permanent) return;
    for (size_t i = 0; i < fresh->mark_count; i++)
        if (fresh->marks[i].word_address == module->mark.word_address) return;
    fresh->marks[fresh->mark_count++] = module->mark;
}

static uint32_t define_fresh(unwinding *fresh) {
    native_stack_record *record =
        calloc(1, sizeof *record + fresh->slot_count * sizeof(native_frame));
    if (!record) return 0;
    loaded_module module = {0};
    for (size_t i = 0; i < fresh->slot_count && record->count < CAPTURE_STACK_MAX_FRAMES; i++) {
        uintptr_t address = fresh->slots[i].value - 1;
        if (address < module.start || address >= module.end) {
            module_identify(address, &module);
            add_mark(fresh, &module);
        }
        if (module.is_recorder) continue;
        record->frames[record->count++] =
            (native_frame){.module = module.id, .address = address - module.bias};
    }
    size_t size = sizeof *record + record->count * sizeof(native_frame);
    uint64_t key = hash_mix(hash_bytes(record, size), RECORD_NATIVE_STACK);
    uint32_t id =
        record->count ? definition_add(key, RECORD_NATIVE_STACK, record, size, &record->id) : 0;
    free(record);
    return id;
}

static void find_stack_bounds(native_cache *cache) {
    pthread_attr_t attributes;
    void *bottom;
    size_t size_bytes;
    cache->bottom = cache->top = UINTPTR_MAX; // holds nothing, and is not asked for again
    if (pthread_getattr_np(pthread_self(), &attributes) != 0) return;
    if (pthread_attr_getstack(&attributes, &bottom, &size_bytes) == 0) {
        cache->bottom = (uintptr_t)bottom;
        cache->top = cache->bottom + size_bytes;
    }
    pthread_attr_destroy(&attributes);
}

__attribute__((noinline)) static uint32_t unwind(native_cache *cache, uintptr_t pointer,
                                                 const search_end *end) {
    if (!cache->top) find_stack_bounds(cache);
    unwinding *fresh = &cache->fresh;
    fresh->pointer = pointer;
    // A coroutine's stack can be freed, and a smaller one put in its place.
    fresh->top = pointer >= cache->bottom && pointer < cache->top ? cache->top : 0;
    fresh->evaluator = python_runtime_evaluator();
    fresh->repeatable = true;
    fresh->slot_count = fresh->mark_count = 0;
    _Unwind_Backtrace(add_frame, fresh);
    uint32_t id = define_fresh(fresh);
    // Defining the modules may have brought an interpreter to light, where the stack should end.
    if (id && fresh->repeatable && fresh->evaluator == python_runtime_evaluator())
        remember(cache, end, id);
    return id;
}

// A hit costs a comparison per frame, at most a look-up, and a check of each library in the stack.
__attribute__((noinline)) uint32_t native_stack_take(native_cache *cache, uint64_t hint) {
    if (!cache) return 0;
    uint32_t generation = capture_generation();
    if (generation != cache->generation) forget_stacks(cache);
    cache->generation = generation;
    uintptr_t pointer = (uintptr_t)__builtin_frame_address(0);
    search_end end = {.key = hash_mix(hash_mix(0, pointer), hint)};
    uint32_t number = guess(cache, pointer);
    if (!is_current(cache, number)) {
        number = search(cache, pointer, &end);
        if (!is_current(cache, number)) return unwind(cache, pointer, &end);
    }
    note_found(cache, number);
    return cache->stacks.at[number - 1].id;
}
