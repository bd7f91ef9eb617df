// The edit and the blame of one kernel.
#include "analysis/diagnose/faster_kernels.h"

#include "analysis/diagnose/claims.h"
#include "knowledge/kernel_names.h"
#include "knowledge/peak_rates.h"

// On an H200, PyTorch's fused attention reaches about this share of the peak rate of its inputs'
// type, over both passes and without a mask. TF32 does not count, as it makes no use of that.
#define ATTENTION_REACH 0.5

// Without shapes: products of 16-bit types are bound by writing and reading the scores.
#define NARROW_PRODUCTS_SHARE 0.5

// The share of the memory's peak rate that a large copy within the GPU reaches.
#define REACHED_BANDWIDTH 0.9

double kernel_moving_ns(const search *s, const work_row *work, double size_bytes) {
    double speed = REACHED_BANDWIDTH * peak_rate(kernel_gpu(s, work), "bytes");
    return speed > 0 ? size_bytes / speed : 0;
}

bool kernel_is_open(const search *s, const work_row *work) {
    return work->kernel && search_repeats(s, work->call) &&
           search_is_under_way(s, work->call, false) && !kernel_is_taken(s, work);
}

static bool is_narrow(const char *type) {
    return type && strstr(type, "f16");
}

// Only the products remain. A library may widen the type of the tensors that it was given for them.
int64_t kernel_in_fused_attention_ns(const search *s, const work_row *work) {
    matcher *known = s->a->sites.known;
    if (!matcher_has_role(known, kernel_clues(s, work), ROLE_MATRIX_PRODUCT)) return 0;
    uint32_t called = operators_facts_of(&s->a->operators, s->p, work).called;
    const char *inputs = profile_text(s->p, s->p->operators.at[called].inputs);
    // JAX's fused kernel takes no other.
    bool has_narrow_type = work->instruction ||
                           is_narrow(shapes_count_work("reduction", inputs).type) ||
                           is_narrow(kernel_type_of(known, s->p->kernels.at[work->kernel].name));
    double rate = peak_rate(kernel_gpu(s, work), has_narrow_type ? "f16" : "f32");
    double operations = kernel_work(s, work).operations;
    if (rate > 0 && operations > 0) return (int64_t)(operations / (ATTENTION_REACH * rate));
    double run_ns = (double)kernel_length_ns(work);
    return (int64_t)(has_narrow_type ? NARROW_PRODUCTS_SHARE * run_ns : run_ns);
}

status kernel_speed_up(search *s, const work_row *work, int64_t left_ns, bool is_replaced) {
    TRY(vec_resize(&s->work_owners, s->p->work.count));
    if (is_replaced || !left_ns || work->graph_node)
        s->work_owners.at[ROW_NUMBER(&s->p->work, work)] = s->candidate;
    int64_t run_ns = kernel_length_ns(work), saved_ns = run_ns - left_ns;
    search_blame_work(s, work, max64(saved_ns, 0));
    finding_evidence *seen = &s->draft.evidence;
    seen->run_ns += run_ns;
    seen->left_ns += left_ns;
    if (run_ns > kernel_length_ns(&s->p->work.at[seen->work]))
        seen->work = ROW_NUMBER(&s->p->work, work);
    // A kernel that shared the GPU is shorter in the model than it was.
    model_call *call = claims_keep_for_undoing(s, work->call);
    if (!work->graph_node)
        saved_ns = (int64_t)((double)saved_ns * (double)call->run_ns / (double)max64(run_ns, 1));
    call->run_ns = max64(call->run_ns - saved_ns, 0);
    if (!left_ns && !work->graph_node)
        edit_scale_host(call, pauses_dispatch_ns(&s->pauses, s->m, work->call), 0);
    return STATUS_OK;
}

status kernels_conclude(search *s, const char *cause, const known_row *row) {
    finding *f;
    TRY(claims_judge(s, &f));
    for (size_t i = 0; i < s->work_owners.count && !f && !s->is_measuring; i++)
        if (s->work_owners.at[i] == s->candidate) s->work_owners.at[i] = 0;
    if (!f) return STATUS_OK;
    f->evidence.row = row;
    search_conclude(s, f, cause, SHAPE_SLOW_KERNELS);
    return STATUS_OK;
}
