// What a monitor needs of a statistics adaptor or a tally.
#pragma once

#include "memory/adaptors/counter.h"
#include "memory/resource.h"

// Fails if the resource is neither.
status statistics_name(resource *statistics, const char **name);

// For a resource that has such a name. It lasts as long as the resource does.
counter *statistics_counter(resource *statistics);
