// Full, qualified and brief names.
#include "base/demangle.h"

#include "base/numbers.h"
#include "unit/check.h"

static const struct {
    const char *name, *qualified, *brief;
} SYMBOLS[] = {
    {"_Z4workPfi", "work", "work"},
    {"_ZN2at6native24_local_scalar_dense_cudaERKNS_6TensorE",
     "at::native::_local_scalar_dense_cuda", "_local_scalar_dense_cuda"},
    {"_ZN2at6native29vectorized_elementwise_kernelILi4ENS0_11FillFunctorIfEESt5arrayIPcLm1EEEEviT0_"
     "T1_",
     "at::native::vectorized_elementwise_kernel", "vectorized_elementwise_kernel"},
    {"_Z39ncclDevKernel_AllReduce_Sum_f32_RING_LL24ncclDevKernelArgsStorageILm4096EE",
     "ncclDevKernel_AllReduce_Sum_f32_RING_LL", "ncclDevKernel_AllReduce_Sum_f32_RING_LL"},
    {"_ZN12_GLOBAL__N_14workEv", "(anonymous namespace)::work", "work"},
    {"_ZZ4mainENKUliE_clEi", "main::{lambda#1}::operator()", "operator()"},
    {"_ZZNK1A1fEvENKUlT_E_clIiEEDaS0_", "A::f::{lambda#1}::operator()", "operator()"},
    {"_ZNSt6vectorIiSaIiEED2Ev", "std::vector::~vector", "~vector"},
    {"_ZNKSt6vectorIiSaIiEEixEm", "std::vector::operator[]", "operator[]"},
    {"_ZltIiEbRK1AIT_ES4_", "operator<", "operator<"},
    {"_ZN1ArsEi", "A::operator>>", "operator>>"},
    {"_ZN1AptEv", "A::operator->", "operator->"},
    {"_Znwm", "operator new", "operator new"},
    {"_ZdaPv", "operator delete[]", "operator delete[]"},
    {"_ZNK1AcvSt6vectorIiSaIiEEEv", "A::operator std::vector<int, std::allocator<int> >",
     "operator std::vector<int, std::allocator<int> >"},
    {"_Z4nameB5cxx11v", "name", "name"},
    {"_Z4workv.isra.0.cold", "work", "work"},
    {"_Z1fILi1EENSt9enable_ifIXltT_Li3EEvE4typeEv", "f", "f"},
    {"_Z1fIFviEEvv", "f", "f"},
    {"_Z11my_operatorIiEvv", "my_operator", "my_operator"},
    {"_ZThn8_N1A1fEv", "A::f", "f"},
    {"f", "f", "f"},
    {"work.cold", "work", "work.cold"},
    {"_Z", "_Z", "_Z"},
    {"_ZN99short", "_ZN99short", "_ZN99short"},
    {"", "", ""},
};

static void check_names(const char *name, const char *want_qualified, const char *want_brief) {
    char *full, *brief, *qualified;
    CHECK_OK(demangle(name, &full, &brief));
    CHECK_OK(demangle_qualified(name, &qualified));
    if (want_brief) CHECK_TEXT(brief, want_brief);
    if (want_qualified) CHECK_TEXT(qualified, want_qualified);
    free(full);
    free(brief);
    free(qualified);
}

static void check_full(const char *name, const char *want) {
    char *full, *brief;
    CHECK_OK(demangle(name, &full, &brief));
    CHECK_TEXT(full, want);
    free(full);
    free(brief);
}

static void test_symbol_too_long_for_libstdcxx(void) {
    char name[4096] = "_ZN7cutlass12_GLOBAL__N_113device_kernelI";
    size_t used = strlen(name);
    memset(name + used, 'i', 3000);
    memcpy(name + used + 3000, "EEvv", sizeof "EEvv");
    check_names(name, "cutlass::(anonymous namespace)::device_kernel", "device_kernel");
}

static void test_signatures_from_other_tools(void) {
    static const char SIGNATURE[] =
        "void at::native::(anonymous namespace)::reduce<(1)<(2), &A::operator<, "
        "f(int)::{lambda(float)#2}>(int, float (*)(int))";
    char *brief;
    CHECK_OK(demangle_brief(SIGNATURE, &brief));
    CHECK_TEXT(brief, "reduce");
    free(brief);

    // Traces cut long names anywhere; the sanitizers watch these.
    char part[sizeof SIGNATURE];
    for (size_t size = 0; size < sizeof SIGNATURE; size++) {
        snprintf(part, size + 1, "%s", SIGNATURE);
        check_names(part, NULL, part);
        check_names(SIGNATURE + size, NULL, SIGNATURE + size);
    }
}

int main(void) {
    for (size_t i = 0; i < COUNT_OF(SYMBOLS); i++)
        check_names(SYMBOLS[i].name, SYMBOLS[i].qualified, SYMBOLS[i].brief);
    check_full("_Z4workPfi", "work(float*, int)");
    check_full("f", "f");
    check_full("_ZN99short", "_ZN99short");
    test_symbol_too_long_for_libstdcxx();
    test_signatures_from_other_tools();
    return 0;
}
