// The search for CUPTI. Its order matters: a program that later loads its own copy gets ours
// instead, by soname, and an older one than it was built for breaks `import torch`.
#include "driver/cupti_library.h"

#include <dlfcn.h>
#include <glob.h>
#include <link.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/library.h"
#include "base/numbers.h"

enum { OLDEST_MAJOR = 12, NEWEST_MAJOR = 13 };

cupti_table cupti;

static status load_file(const char *path) {
    static const library_symbol symbols[] = {
#define X(name) {#name, offsetof(cupti_table, name), false},
        CUPTI_FUNCTIONS(X)
#undef X
    };
    TRY(library_load(path, symbols, COUNT_OF(symbols), &cupti));
    Dl_info found;
    snprintf(cupti.path, sizeof cupti.path, "%s",
             dladdr((void *)cupti.cuptiGetVersion, &found) ? found.dli_fname : path);
    cupti.cuptiGetVersion(&cupti.version);
    return STATUS_OK;
}

// Tries folder + pattern + "libcupti.so.N", newest N first. Only `pattern` has wildcards.
static bool load_from(const char *folder, const char *pattern, int newest_major) {
    if (!folder || !*folder) return false;
    char escaped[2 * PATH_MAX], wanted[3 * PATH_MAX];
    size_t length = 0;
    for (; *folder && length + 2 < sizeof escaped; folder++) {
        if (strchr("*?[\\", *folder)) escaped[length++] = '\\';
        escaped[length++] = *folder;
    }
    escaped[length] = '\0';
    bool loaded = false;
    for (int major = newest_major; major >= OLDEST_MAJOR && !loaded; major--) {
        snprintf(wanted, sizeof wanted, "%s/%slibcupti.so.%d", escaped, pattern, major);
        glob_t matches;
        if (glob(wanted, 0, NULL, &matches)) continue;
        for (size_t i = 0; i < matches.gl_pathc && !loaded; i++)
            loaded = load_file(matches.gl_pathv[i]) == STATUS_OK;
        globfree(&matches);
    }
    return loaded;
}

typedef struct {
    char cupti[PATH_MAX];       // a copy that is loaded already
    char packages[4][PATH_MAX]; // site-packages folders that loaded libraries came from
    size_t package_count;
} loaded_files;

static int note_loaded_file(struct dl_phdr_info *file, size_t size, void *context) {
    (void)size;
    loaded_files *loaded = context;
    const char *path = file->dlpi_name;
    if (strstr(path, "/libcupti.so") || strstr(path, "/libcupti-"))
        snprintf(loaded->cupti, sizeof loaded->cupti, "%s", path);
    const char *packages = strstr(path, "-packages/");
    if (!packages || loaded->package_count == COUNT_OF(loaded->packages)) return 0;
    char *folder = loaded->packages[loaded->package_count];
    snprintf(folder, PATH_MAX, "%.*s-packages", (int)(packages - path), path);
    for (size_t i = 0; i < loaded->package_count; i++)
        if (!strcmp(loaded->packages[i], folder)) return 0;
    loaded->package_count++;
    return 0;
}

// The site-packages folder that this program's own wheel was installed into, if it was.
static bool load_beside_self(int major) {
    char path[PATH_MAX] = "";
    if (readlink("/proc/self/exe", path, sizeof path - 1) < 0) return false;
    char *packages = strstr(path, "-packages/");
    if (!packages) return false;
    packages[strlen("-packages")] = '\0';
    return load_from(path, "nvidia/*/lib/", major);
}

static bool load_from_python(const loaded_files *loaded, int major) {
    for (size_t i = 0; i < loaded->package_count; i++)
        if (load_from(loaded->packages[i], "nvidia/*/lib/", major)) return true;
    static const char wheels[] = "lib/python3*/site-packages/nvidia/*/lib/";
    return load_from(getenv("VIRTUAL_ENV"), wheels, major) ||
           load_from(getenv("CONDA_PREFIX"), wheels, major) ||
           load_from(getenv("CONDA_PREFIX"), "lib/", major) || load_beside_self(major);
}

static bool load_from_toolkit(int newest_major) {
    const char *roots[] = {getenv("CUDA_HOME"), getenv("CUDA_PATH"), "/usr/local/cuda"};
    for (size_t i = 0; i < COUNT_OF(roots); i++)
        if (load_from(roots[i], "lib64/", newest_major) ||
            load_from(roots[i], "extras/CUPTI/lib64/", newest_major))
            return true;
    for (int major = newest_major; major >= OLDEST_MAJOR; major--) {
        char soname[32];
        snprintf(soname, sizeof soname, "libcupti.so.%d", major);
        if (load_file(soname) == STATUS_OK) return true;
    }
    return false;
}

status cupti_load(int driver_version) {
    const char *chosen = getenv(CUPTI_PATH_VARIABLE);
    if (chosen && *chosen) {
        if (load_file(chosen) == STATUS_OK) return STATUS_OK;
        return FAIL(STATUS_UNAVAILABLE, "CUPTI did not load (%s); correct or unset %s",
                    status_message(), CUPTI_PATH_VARIABLE);
    }
    int major = driver_version ? (int)min64(driver_version / 1000, NEWEST_MAJOR) : NEWEST_MAJOR;
    if (major < OLDEST_MAJOR)
        return FAIL(STATUS_UNAVAILABLE, "the driver is for CUDA %d; update it to CUDA %d or later",
                    major, OLDEST_MAJOR);
    loaded_files *loaded = calloc(1, sizeof *loaded);
    if (!loaded) return FAIL_NO_MEMORY();
    dl_iterate_phdr(note_loaded_file, loaded);
    bool found = (*loaded->cupti && load_file(loaded->cupti) == STATUS_OK) ||
                 load_from_python(loaded, major) || load_from_toolkit(major) ||
                 load_from(NOSTALL_CUPTI_DIR, "", major);
    free(loaded);
    if (found) return STATUS_OK;
    return FAIL(STATUS_UNAVAILABLE,
                "CUPTI was not found; run `pip install %s`, or set %s to the path of libcupti.so",
                major == OLDEST_MAJOR ? "nvidia-cuda-cupti-cu12" : "nvidia-cuda-cupti",
                CUPTI_PATH_VARIABLE);
}

const char *cupti_error_name(CUptiResult result) {
    const char *name = NULL;
    cupti.cuptiGetResultString(result, &name);
    return name ? name : "an unknown CUPTI error";
}
