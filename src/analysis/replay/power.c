// The slowdown grows in a straight line with the share of the time that heavy kernels run.
// docs/benchmarks.md has the measurements behind the two constants.
#include "analysis/replay/power.h"

#include <math.h>

#include "base/numbers.h"
#include "base/text.h"

#define FREE_SHARE 0.6
#define FULL_SLOWDOWN 0.14

#define HEAVY_NS (100 * MICROSECOND_NS)

static double slowdown_at(double share) {
    return 1 + FULL_SLOWDOWN * fmin(fmax(share - FREE_SHARE, 0) / (1 - FREE_SHARE), 1);
}

static bool is_heavy(const profile *p, const model_call *call, const work_row *work) {
    static const char *const products[] = {"gemm", "nvjet", "xmma", "cutlass", "matmul", NULL};
    return call->fill >= 0.5 && 2 * (work->end_ns - work->start_ns) > call->run_ns &&
           call->run_ns >= HEAVY_NS &&
           contains_any(profile_text(p, p->kernels.at[work->kernel].name), products);
}

status power_init(power_model *power, const model *m, const profile *p, const wait_table *waits,
                  interval steady) {
    TRY(vec_resize(&power->devices, m->device_count));
    for (uint32_t i = 1; i < m->calls.count; i++) {
        const work_row *work = &p->work.at[waits->of_call.at[i].work];
        if (work->start_ns < steady.start_ns || work->end_ns > steady.end_ns ||
            !is_heavy(p, &m->calls.at[i], work))
            continue;
        TRY(vec_push(&power->heavy_calls, i));
        power->devices.at[m->calls.at[i].device].heavy_ns += m->calls.at[i].run_ns;
    }
    for (device_power *device = power->devices.at; device < power->devices.at + m->device_count;
         device++) {
        device->slowdown = slowdown_at((double)device->heavy_ns /
                                       (double)max64(steady.end_ns - steady.start_ns, 1));
        device->heavy_ns = (int64_t)((double)device->heavy_ns / device->slowdown);
    }
    return STATUS_OK;
}

static double next_slowdown(const device_power *device, int64_t steady_ns) {
    return slowdown_at((double)device->heavy_ns * device->slowdown / (double)max64(steady_ns, 1));
}

bool power_settle(power_model *power, model *m, int64_t steady_ns) {
    bool changes = false;
    for (size_t i = 0; i < power->devices.count; i++)
        changes |= fabs(next_slowdown(&power->devices.at[i], steady_ns) -
                        power->devices.at[i].slowdown) > 0.005;
    if (!changes) return false;
    for (size_t i = 0; i < power->heavy_calls.count; i++) {
        model_call *call = &m->calls.at[power->heavy_calls.at[i]];
        const device_power *device = &power->devices.at[call->device];
        call->run_ns =
            (int64_t)((double)call->run_ns * next_slowdown(device, steady_ns) / device->slowdown);
    }
    for (size_t i = 0; i < power->devices.count; i++)
        power->devices.at[i].slowdown = next_slowdown(&power->devices.at[i], steady_ns);
    return true;
}

void power_free(power_model *power) {
    vec_free(&power->heavy_calls);
    vec_free(&power->devices);
}
