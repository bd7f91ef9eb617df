// embed PROBE LIBPYTHON [CODE]: starts the probe, and only then loads a libpython, privately.
// Runs the code in it if there is any; otherwise prints the problems that finding it raised.
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>

static void *need(void *found) {
    if (found) return found;
    fprintf(stderr, "%s\n", dlerror());
    exit(1);
}

int main(int argc, char **argv) {
    if (argc < 3) return 2;
    void *probe = need(dlopen(argv[1], RTLD_NOW));
    void (*init)(void) = (void (*)(void))need(dlsym(probe, "probe_init"));
    unsigned (*take)(void) = (unsigned (*)(void))need(dlsym(probe, "probe_take"));
    init();
    void *python = need(dlopen(argv[2], RTLD_NOW | (argc > 3 ? RTLD_LOCAL : RTLD_GLOBAL)));
    if (argc == 3) {
        init();
        init();
        fputs(((const char *(*)(void))need(dlsym(probe, "probe_problems")))(), stdout);
        return (int)take();
    }
    ((void (*)(void))need(dlsym(python, "Py_Initialize")))();
    // Extension modules such as ctypes cannot load beside a private libpython, so the code gets
    // the probe as a built-in function.
    struct {
        const char *name;
        void *function;
        int flags;
        const char *help;
    } method = {"probe", need(dlsym(probe, "probe_print")), 4 /* METH_NOARGS */, NULL};
    void *function = ((void *(*)(void *, void *, void *))need(dlsym(python, "PyCFunction_NewEx")))(
        &method, need(dlsym(python, "_Py_NoneStruct")), NULL);
    ((int (*)(const char *, void *))need(dlsym(python, "PySys_SetObject")))("probe", function);
    return ((int (*)(const char *))need(dlsym(python, "PyRun_SimpleString")))(argv[3]);
}
