// Collects the ranks of a profile's processes.
#include "profile/rank_set.h"

status rank_set_add(rank_set *set, const profile *p) {
    EACH_ROW(process, &p->processes) {
        if (!process->rank) continue;
        TRY(map_put(&set->ranks, process->rank, 1));
        if (process->world_size > set->world_size) set->world_size = process->world_size;
    }
    return STATUS_OK;
}

void rank_set_free(rank_set *set) {
    map_free(&set->ranks);
}
