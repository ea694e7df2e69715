#include "recorder/backend/perf/refusal.h"

#include <errno.h>
#include <limits.h>
#include <linux/capability.h>

#include "recorder/target/proc.h"

#define NO_SETTING LONG_MIN

static bool has_seccomp_filter(void)
{
    char status[4096];
    return sp_read_small_file("/proc/self/status", status, sizeof status) &&
           strstr(status, "\nSeccomp:\t2");
}

struct sp_error *sp_perf_explain_refusal(int errnum)
{
    struct sp_error *error = sp_error_os(errnum, "perf_event_open");
    if (errnum == EMFILE || errnum == ENFILE)
        return sp_error_remedy(error, "raise `ulimit -n`");

    long paranoid = sp_kernel_setting("perf_event_paranoid", NO_SETTING);
    if (errnum == ENODEV && paranoid == NO_SETTING)
        return sp_error_remedy(error, "this is a sandbox such as gVisor, which has no perf events, "
                                      "whatever the privileges: they need another runtime");
    if (errnum == ENOSYS && paranoid == NO_SETTING)
        return sp_error_remedy(error, "this kernel or sandbox has no perf events: use a kernel "
                                      "built with CONFIG_PERF_EVENTS");

    /* The levels above 2 are Debian's and Ubuntu's own, and only CAP_SYS_ADMIN passes them. */
    bool needs_admin = paranoid > 2 && !sp_has_capability(CAP_SYS_ADMIN);
    bool is_filtered = has_seccomp_filter();
    if (errnum == EACCES && (needs_admin || (paranoid > 2 && !is_filtered)))
        return sp_error_remedy(error,
                               "kernel.perf_event_paranoid is %ld, where CAP_PERFMON is not "
                               "enough: run as root with CAP_SYS_ADMIN, or set it with "
                               "`sysctl kernel.perf_event_paranoid=2`",
                               paranoid);
    if (is_filtered)
        return sp_error_remedy(error,
                               "a seccomp filter blocks the call: allow it in the container's or "
                               "service's profile, as Docker's --cap-add %s does",
                               needs_admin ? "SYS_ADMIN" : "PERFMON");
    if (errnum == EACCES || errnum == EPERM)
        return sp_error_remedy(error, "a security module such as SELinux denies it: allow "
                                      "perf_event access in its policy");
    return sp_error_remedy(error, "sp-rec needs Linux 4.3 or later, with perf events");
}
