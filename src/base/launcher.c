// The table of launchers, innermost first: srun starts mpirun or torchrun, and never the reverse.
#include "base/launcher.h"

#include <stdlib.h>
#include <string.h>

#include "base/decimal.h"
#include "base/numbers.h"

static const struct {
    const char *rank, *size;
    const char *witness; // must be set too
} launchers[] = {
    {"RANK", "WORLD_SIZE", "LOCAL_RANK"},
    {"OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE", NULL},
    {"PMI_RANK", "PMI_SIZE", NULL},
    {"SLURM_PROCID", "SLURM_STEP_NUM_TASKS", NULL},
    {"PMIX_RANK", "SLURM_STEP_NUM_TASKS", NULL},
    {"RANK", "WORLD_SIZE", NULL}, // by itself it often numbers the hosts of a cluster
};

static int64_t number_in(const char *text) {
    int64_t number;
    bool is_number = text && decimal_parse(text, strlen(text), 0, &number);
    return is_number && number < INT32_MAX ? number : -1;
}

int64_t launcher_rank(variable_lookup *lookup, void *context) {
    // A batch script has SLURM_PROCID too, though it is one process.
    bool is_batch_script = lookup(context, "SLURM_JOB_ID") && !lookup(context, "SLURM_STEP_ID") &&
                           !number_in(lookup(context, "SLURM_PROCID"));
    for (size_t i = 0; i < COUNT_OF(launchers); i++) {
        int64_t rank = number_in(lookup(context, launchers[i].rank));
        if (rank < 0 || (!rank && number_in(lookup(context, launchers[i].size)) == 1) ||
            (launchers[i].witness && !lookup(context, launchers[i].witness)) ||
            (is_batch_script && !strcmp(launchers[i].rank, "SLURM_PROCID")))
            continue;
        return rank;
    }
    return -1;
}

static const char *own_variable(void *context, const char *name) {
    (void)context;
    return getenv(name);
}

int64_t launcher_own_rank(void) {
    return launcher_rank(own_variable, NULL);
}
