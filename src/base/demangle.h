// Turns C++ symbols into names that people read. Results are the caller's to free. Thread safe.
#pragma once

#include "base/status.h"

// `full` is the whole signature, or `name` itself if that is not mangled or libstdc++ is missing or
// cannot read it. `brief` is the bare name, without return type, scopes, template arguments or
// parameters, like the "short name" of Nsight Systems. Both are NULL after a failure.
status demangle(const char *name, char **full, char **brief);

// Like `brief`, but with the scopes: "at::native::copy_". `name` may be demangled already.
status demangle_qualified(const char *name, char **qualified);

// `brief` for a signature that another tool has demangled.
status demangle_brief(const char *signature, char **brief);
