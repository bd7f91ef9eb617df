// The process-wide table of defined stacks and modules.
#include "record/stacks/definitions.h"

#include <pthread.h>

#include "base/map.h"
#include "record/capture_writer.h"

// 8 MiB of table. Forgetting costs only a second definition of what is seen again.
enum { MAX_DEFINITIONS = 1 << 18 };

// Nothing that takes another lock, but for malloc, is called under this one.
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static map ids;
static uint32_t ids_generation;

// A thread that the child does not have may have been half way through changing the table.
static void recover_in_child(void) {
    if (pthread_mutex_trylock(&lock) == 0)
        map_free(&ids);
    else
        ids = (map){0};
    pthread_mutex_init(&lock, NULL);
}

__attribute__((constructor)) static void watch_forks(void) {
    pthread_atfork(NULL, NULL, recover_in_child);
}

// The key's id, which becomes `offered` if it had none.
static uint32_t settle(uint64_t key, uint32_t offered) {
    uint32_t generation = capture_generation();
    pthread_mutex_lock(&lock);
    if (generation != ids_generation || ids.count >= MAX_DEFINITIONS) map_free(&ids);
    ids_generation = generation;
    uint32_t id = map_get(&ids, key);
    if (!id && offered) (void)map_put(&ids, key, offered); // the id is good even if not remembered
    pthread_mutex_unlock(&lock);
    return id ? id : offered;
}

uint32_t definition_find(uint64_t key) {
    return settle(key, 0);
}

uint32_t definition_add(uint64_t key, record_type type, const void *record, size_t size_bytes,
                        uint32_t *id) {
    uint32_t known = definition_find(key);
    if (known) return known;
    *id = capture_next_id();
    known = settle(key, *id);
    if (known == *id) capture_define(type, record, size_bytes);
    return known;
}
