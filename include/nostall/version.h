// Which release of libnostall a process has loaded.
#ifndef NOSTALL_VERSION_H
#define NOSTALL_VERSION_H

#include <nostall/status.h>

#ifdef __cplusplus
extern "C" {
#endif

// MAJOR.MINOR.PATCH, as `nostall --version` prints it. The text is never freed.
NOSTALL_API const char *nostall_version(void);

#ifdef __cplusplus
}
#endif

#endif
