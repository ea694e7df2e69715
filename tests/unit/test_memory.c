#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "recorder/target/memory.h"

enum {
    NOBODY = 65534
};

static const char text[] = "in the lender's memory";

/* Another user stands in for Yama, which not every kernel has. */
static bool reads_only_through_the_lender(int link_fd)
{
    uint32_t lender = (uint32_t)getppid();
    if (setuid(NOBODY) || sp_memory_open(lender) >= 0)
        return false;
    sp_memory_borrow_from(link_fd);
    char copy[sizeof text];
    return pread(sp_memory_open(lender), copy, sizeof copy, (off_t)text) == sizeof copy &&
           !strcmp(copy, text);
}

static void test_a_refused_process_borrows_the_descriptor(void **state)
{
    (void)state;
    if (geteuid())
        skip();
    int link[2];
    assert_int_equal(socketpair(AF_UNIX, SOCK_SEQPACKET, 0, link), 0);
    pid_t borrower = fork();
    if (!borrower)
        _exit(reads_only_through_the_lender(link[1]) ? 0 : 1);
    close(link[1]);
    assert_true(sp_memory_lend(link[0]));
    assert_false(sp_memory_lend(link[0]));
    int status;
    assert_int_equal(waitpid(borrower, &status, 0), borrower);
    assert_int_equal(status, 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_a_refused_process_borrows_the_descriptor),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
