// Records what pools and tracked resources say of their blocks.
#pragma once

#include "base/pool_events.h"

// Thread safe. May change errno.
void pools_note(pool_event *event);
