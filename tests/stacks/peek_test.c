// Checked reads, with process_vm_readv and where it is refused.
#include "record/stacks/peek.h"

#include <errno.h>
#include <sys/mman.h>
#include <sys/uio.h>
#include <sys/wait.h>
#include <unistd.h>

#include "unit/check.h"

enum { PAGE_BYTES = 4096 };

static bool refuse;

typedef ssize_t reader(pid_t, const struct iovec *, unsigned long, const struct iovec *,
                       unsigned long, unsigned long);
reader real_read __asm__("__real_process_vm_readv");
reader refusable_read __asm__("__wrap_process_vm_readv");

ssize_t refusable_read(pid_t pid, const struct iovec *local, unsigned long local_count,
                       const struct iovec *remote, unsigned long remote_count,
                       unsigned long flags) {
    if (!refuse) return real_read(pid, local, local_count, remote, remote_count, flags);
    errno = EPERM;
    return -1;
}

static void test_reads(void) {
    char *page =
        mmap(NULL, 2 * PAGE_BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    CHECK(page != MAP_FAILED && munmap(page + PAGE_BYTES, PAGE_BYTES) == 0);
    char *last = page + PAGE_BYTES - sizeof "own", got[8];
    memcpy(last, "own", sizeof "own");
    CHECK(peek((uintptr_t)last, got, sizeof "own"));
    CHECK_TEXT(got, "own");
    CHECK(!peek((uintptr_t)last, got, sizeof got));
    CHECK(!peek(0, got, 1));
    CHECK(!peek(UINTPTR_MAX - 3, got, sizeof got));

    pid_t child = fork();
    if (child == 0) {
        last[0] = 'O';
        _exit(peek((uintptr_t)last, got, 1) && got[0] == 'O' ? 0 : 1);
    }
    int ending;
    CHECK(child > 0 && waitpid(child, &ending, 0) == child);
    CHECK_EQ(ending, 0);
    munmap(page, PAGE_BYTES);
}

int main(void) {
    test_reads();
    refuse = true;
    test_reads();
    return 0;
}
