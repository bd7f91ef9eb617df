// User objects. One is destroyed when its last graph is gone and that graph's launches have ended,
// at the next call into the driver after that.
#include "driver.h"

struct CUuserObject_st {
    void *argument;
    CUhostFn destroy;
    unsigned references;
    int64_t busy_until_ns;
};

static object_list ending;

static CUresult create(CUuserObject *made, void *argument, CUhostFn destroy, unsigned references,
                       unsigned flags) {
    if (!destroy || !references || flags != CU_USER_OBJECT_NO_DESTRUCTOR_SYNC)
        return CUDA_ERROR_INVALID_VALUE;
    TRY_CUDA(ANSWER(made, malloc(sizeof **made)));
    if (!*made) return CUDA_ERROR_OUT_OF_MEMORY;
    **made = (struct CUuserObject_st){argument, destroy, references, 0};
    return CUDA_SUCCESS;
}

static CUresult release(CUuserObject object, unsigned count) {
    if (!object || count > object->references) return CUDA_ERROR_INVALID_VALUE;
    object->references -= count;
    return object->references ? CUDA_SUCCESS : as_result(vec_push(&ending, object));
}

static CUresult retain(graph *holder, CUuserObject object, unsigned count, unsigned flags) {
    if (!holder || !object || count != 1) return CUDA_ERROR_INVALID_VALUE;
    TRY_CUDA(as_result(vec_push(&holder->objects, object)));
    object->references += !(flags & CU_GRAPH_USER_OBJECT_MOVE);
    return CUDA_SUCCESS;
}

CUresult objects_copy(object_list *to, const object_list *from) {
    for (size_t i = 0; i < from->count; i++) {
        TRY_CUDA(as_result(vec_push(to, from->at[i])));
        from->at[i]->references++;
    }
    return CUDA_SUCCESS;
}

void objects_release(object_list *objects, int64_t busy_until_ns) {
    for (size_t i = 0; i < objects->count; i++) {
        objects->at[i]->busy_until_ns = max64(objects->at[i]->busy_until_ns, busy_until_ns);
        release(objects->at[i], 1);
    }
    vec_free(objects);
}

void objects_destroy_ended(void) {
    for (size_t i = ending.count; i-- > 0;) {
        CUuserObject object = ending.at[i];
        if (object->busy_until_ns > clock_now_ns()) continue;
        ending.at[i] = ending.at[--ending.count];
        object->destroy(object->argument);
        free(object);
    }
}

ENTRY(cuUserObjectCreate, NEEDS_INIT,
      (CUuserObject * made, void *argument, CUhostFn destroy, unsigned references, unsigned flags),
      (made, argument, destroy, references, flags),
      create(made, argument, destroy, references, flags))
ENTRY(cuUserObjectRelease, NEEDS_INIT, (CUuserObject object, unsigned count), (object, count),
      release(object, count))
ENTRY(cuGraphRetainUserObject, NEEDS_INIT,
      (CUgraph holder, CUuserObject object, unsigned count, unsigned flags),
      (holder, object, count, flags), retain(holder, object, count, flags))
