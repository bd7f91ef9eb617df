// The library's version, which CMake defines.
#include <nostall/version.h>

const char *nostall_version(void) {
    return NOSTALL_VERSION;
}
