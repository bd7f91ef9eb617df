// Which rank of a job a process is, from the variables that torchrun, mpirun and srun set.
#pragma once

#include <stdint.h>

// Gives a variable's value, or NULL.
typedef const char *variable_lookup(void *context, const char *name);

// The rank that the innermost launcher of more than one process gave, or -1.
int64_t launcher_rank(variable_lookup *lookup, void *context);

// The same for this process.
int64_t launcher_own_rank(void);
