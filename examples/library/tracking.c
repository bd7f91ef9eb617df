// Tracks the default resources, and prints the CSV. It uses host memory, so it needs no GPU.
//   cc tracking.c $(pkg-config --cflags --libs nostall)
#include <nostall/monitor.h>
#include <stdlib.h>

static void check(nostall_status status) {
    if (status == NOSTALL_OK) return;
    fprintf(stderr, "%s\n", nostall_error_message());
    exit(1);
}

int main(void) {
    nostall_monitor_options options = {.struct_bytes = sizeof options, .file = stdout};
    nostall_resource *host;
    void *scratch;
    check(nostall_tracking_start(&options));
    check(nostall_default_get(NOSTALL_ROLE_HOST, &host));

    check(nostall_range_push("build"));
    check(nostall_allocate(host, 1 << 20, NULL, &scratch));
    check(nostall_free(host, scratch, 1 << 20, NULL));
    check(nostall_range_pop());

    nostall_resource_release(host);
    check(nostall_tracking_stop());
    return 0;
}
