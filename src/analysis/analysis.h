// Everything that is worked out from a profile. Reports only print it.
#pragma once

#include "analysis/costs.h"
#include "analysis/devices.h"
#include "analysis/finding.h"
#include "analysis/memory.h"
#include "analysis/pools.h"
#include "analysis/ranks.h"
#include "analysis/steps.h"
#include "analysis/xla.h"

typedef struct {
    const profile *p;  // must outlive this
    const char *range; // the name that the window is made of, or NULL for the whole run
    interval_set window;
    int64_t wall_ns;
    int64_t replayed_ns;   // the window as the replay computes it with nothing changed
    int64_t unrecorded_ns; // and with the recorder's cost taken out
    bool complete;
    int64_t dropped_records;
    site_table sites;
    path_table paths;
    memory_timeline memory;
    pool_use_list pools;
    wait_table waits;
    device_use_list devices;
    rank_table ranks;
    xla_table xla;
    cost_tables costs;
    step_table steps;
    finding_list findings;
} analysis;

// Call analysis_free afterwards, whatever the result.
status analyse(analysis *a, const profile *p, const char *range);

// Only as far as `pools`, which is much quicker.
status analyse_memory(analysis *a, const profile *p, const char *range);

void analysis_free(analysis *a);

// Whether a process used CUDA and then ended without delivering its last records.
bool process_died(const process_row *process);
