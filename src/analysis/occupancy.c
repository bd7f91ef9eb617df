// The occupancy calculation, for compute capability 7.0 and later.
#include "analysis/occupancy.h"

#include <math.h>

enum { WARP_THREADS = 32, REGISTER_GRAIN = 256, SHARED_RESERVED_BYTES = 1024 };

double occupancy_waves(const device_row *device, const kernel_row *kernel) {
    double blocks = (double)kernel->grid[0] * kernel->grid[1] * kernel->grid[2];
    double warps =
        ceil((double)kernel->block[0] * kernel->block[1] * kernel->block[2] / WARP_THREADS);
    if (!device->sm_count || blocks == 0 || warps == 0) return 1;
    double per_sm = fmin(device->blocks_per_sm, device->threads_per_sm / (warps * WARP_THREADS));
    double warp_registers =
        ceil((double)kernel->registers * WARP_THREADS / REGISTER_GRAIN) * REGISTER_GRAIN;
    if (kernel->registers)
        per_sm = fmin(per_sm, device->registers_per_sm / (warps * warp_registers));
    if (kernel->shared_bytes)
        per_sm = fmin(per_sm, device->shared_bytes_per_sm /
                                  ((double)kernel->shared_bytes + SHARED_RESERVED_BYTES));
    return blocks / (fmax(1, floor(per_sm)) * device->sm_count);
}

double occupancy_fill(const profile *p, const work_row *work) {
    if (work->kind != WORK_KERNEL) return 0;
    const device_row *device = &p->devices.at[p->streams.at[work->stream].device];
    return fmin(1, occupancy_waves(device, &p->kernels.at[work->kernel]));
}
