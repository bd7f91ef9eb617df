// A tuner also lies on the way to the kernel that it chose, so only its timing functions are
// listed.
#include "analysis/tuners.h"

#include "base/numbers.h"
#include "base/text.h"

// Each is a part of the name, and "" matches any.
static const struct {
    const char *function, *file, *caller;
} tuners[] = {
    {"cudnn_frontend::time_sorted_plan", "", ""},
    {"cudnnFind", "", ""},
    {"emptyCache", "", "_conv"}, // PyTorch gives cuDNN's trial workspace back
    {"::FindFastest", "", ""},   // PyTorch's TunableOp
    {"_bench", "triton/runtime/autotuner.py", ""},
    {"", "torch/_inductor/runtime/benchmarking.py", ""},
    {"autotune_to_one_config", "torch/_inductor/", ""},
    {"xla::Autotuner", "", ""},
    {"xla::gpu::GpuProfiler::", "", ""},
};

bool frame_is_tuner(const profile *p, const frame_row *frame, const frame_row *caller) {
    for (size_t i = 0; i < COUNT_OF(tuners); i++)
        if (strstr(profile_text(p, frame->function), tuners[i].function) &&
            strstr(profile_text(p, frame->file), tuners[i].file) &&
            strstr(profile_text(p, caller->function), tuners[i].caller))
            return true;
    return false;
}
