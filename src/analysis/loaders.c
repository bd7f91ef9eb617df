#include "analysis/loaders.h"

#include "analysis/sites.h"

loader_phase loader_phase_of(const profile *p, uint32_t stack) {
    static const char file[] = "utils/data/dataloader.py";
    if (!stack_has_frame(p, stack, file, "")) return LOADER_NONE;
    // Without workers, none of these takes any time to speak of.
    if (stack_has_frame(p, stack, file, "_shutdown_workers") ||
        stack_has_frame(p, stack, file, "__init__"))
        return LOADER_RESTARTING;
    if (stack_has_frame(p, stack, file, "_reset")) return LOADER_RESUMING;
    if (!stack_has_frame(p, stack, file, "_try_get_data")) return LOADER_NONE;
    // Fetching a tensor's shared memory waits too, but not for the worker's work.
    return stack_has_frame(p, stack, "", "wait") && !stack_has_frame(p, stack, "", "rebuild_")
               ? LOADER_WAITING
               : LOADER_RECEIVING;
}
