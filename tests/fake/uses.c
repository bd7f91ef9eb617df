// Follows what kernels named `use` do to memory, and ends the process when two of them race.
//
// Such a kernel takes (microseconds, address, size, expected, written). It checks that the memory
// holds the tag `expected`, unless that is 0, and then fills it with `written`, unless that is 0.
// Memory goes by its physical place, so two mappings of one handle are the same memory.
#include "driver.h"

typedef struct {
    uint64_t start, end;
    uint32_t tag;
    int64_t written_ns, used_ns; // when its last write, and its last use of any kind, end
} shadow;

static VEC(shadow) shadows; // in order

static size_t first_after(uint64_t place) {
    size_t low = 0, high = shadows.count;
    while (low < high) {
        size_t middle = (low + high) / 2;
        if (shadows.at[middle].end <= place)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

static void replace(size_t first, size_t end, const shadow *added) {
    size_t count = shadows.count, added_count = added != NULL;
    if (vec_reserve(&shadows, count + 1) != STATUS_OK) fake_abort("out of memory");
    memmove(shadows.at + first + added_count, shadows.at + end, (count - end) * sizeof *added);
    if (added) shadows.at[first] = *added;
    shadows.count = count - (end - first) + added_count;
}

// Makes a boundary at that place, and gives the index of what follows it.
static size_t split_at(uint64_t place) {
    size_t at = first_after(place);
    if (at == shadows.count || shadows.at[at].start >= place) return at;
    shadow before = shadows.at[at];
    before.end = shadows.at[at].start = place;
    replace(at, at, &before);
    return at + 1;
}

static void use_place(uint64_t start, uint64_t size_bytes, const memory_use *use, int64_t start_ns,
                      int64_t end_ns) {
    size_t first = split_at(start), end = split_at(start + size_bytes);
    uint64_t expected_bytes = 0;
    for (shadow *s = shadows.at + first; s < shadows.at + end; s++) {
        if (start_ns < (use->written ? s->used_ns : s->written_ns))
            fake_abort("two unordered uses share memory");
        if (s->tag == use->expected) expected_bytes += s->end - s->start;
        s->used_ns = max64(s->used_ns, end_ns);
    }
    if (use->expected && expected_bytes != size_bytes) fake_abort("a block lost its contents");
    if (use->written)
        replace(first, end, &(shadow){start, start + size_bytes, use->written, end_ns, end_ns});
}

void uses_add(const memory_use *use, int64_t start_ns, int64_t end_ns) {
    const block *whole = block_at(use->address);
    uint64_t end = use->address + use->size_bytes;
    if (!whole || end > whole->address + whole->size_bytes)
        fake_abort("a use is not within one allocation");
    for (uint64_t address = use->address, size_bytes; address < end; address += size_bytes) {
        size_bytes = end - address;
        uint64_t place =
            whole->kind == BLOCK_RESERVED ? mapped_use(address, &size_bytes, end_ns) : address;
        use_place(place, size_bytes, use, start_ns, end_ns);
    }
}

void uses_end(uint64_t place, uint64_t size_bytes, int64_t time_ns) {
    if (!shadows.count) return;
    size_t first = split_at(place), end = split_at(place + size_bytes);
    for (size_t i = first; i < end; i++)
        if (shadows.at[i].used_ns > time_ns) fake_abort("memory was freed while in use");
    replace(first, end, NULL);
}

void fake_use_on_host(const memory_use *use) {
    driver_lock();
    uses_add(use, clock_now_ns(), clock_now_ns());
    driver_unlock();
}
