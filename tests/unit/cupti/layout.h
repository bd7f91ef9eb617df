// What one version of CUPTI's headers says about the things that the recorder reads.
#pragma once

#include <stddef.h>

enum { MAX_CUPTI_LAYOUTS = 32, NOT_IN_THIS_VERSION = -1 };

typedef struct {
    const char *name;
    long long value; // a field's offset, or an enumerator
    size_t size_bytes;
} cupti_fact;

// The facts are the same ones, in the same order, for every version.
typedef struct {
    const char *folder;
    unsigned version;
    const cupti_fact *facts;
    size_t fact_count;
} cupti_layout;

// Filled in before main. The first is the version that the recorder is built against.
extern cupti_layout cupti_layouts[MAX_CUPTI_LAYOUTS];
