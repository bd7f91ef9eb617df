// Run-time loading through dlopen.
#include "base/library.h"

#include <dlfcn.h>
#include <pthread.h>
#include <string.h>

status library_load(const char *path, const library_symbol *symbols, size_t count, void *table) {
    void *handle = dlopen(path, RTLD_LAZY | RTLD_LOCAL);
    if (!handle) return FAIL(STATUS_UNAVAILABLE, "%s", dlerror());
    for (size_t i = 0; i < count; i++) {
        void *address = dlsym(handle, symbols[i].name);
        if (!address && !symbols[i].optional) {
            dlclose(handle);
            return FAIL(STATUS_UNAVAILABLE, "%s has no %s", path, symbols[i].name);
        }
        memcpy((char *)table + symbols[i].offset, (void *)&address, sizeof address);
    }
    (void)dlerror(); // a missing optional symbol must not look like the program's own error
    return STATUS_OK;
}

status library_load_once(bool *loaded, const char *path, const library_symbol *symbols,
                         size_t count, void *table) {
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    pthread_mutex_lock(&lock);
    status result = *loaded ? STATUS_OK : library_load(path, symbols, count, table);
    *loaded = result == STATUS_OK;
    pthread_mutex_unlock(&lock);
    return result;
}
