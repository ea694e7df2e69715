/* Usage: fragile HOW [ARGUMENT]...  Correct programs that leave an agent little room. Each exits
 * with 0 if it was left alone. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <pthread.h>
#include <signal.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <ucontext.h>
#include <unistd.h>

#include "burn.h"

#define REQUIRE(condition) ((condition) ? (void)0 : fail(#condition))

static void fail(const char *condition)
{
    fprintf(stderr, "not so: %s\n", condition);
    exit(1);
}

KEEP static void work(void)
{
    burn(24);
    free(strdup("block"));
}

/* Unsampled time under 4 ms gets no row, so this lasts long enough for that to be a small share. */
KEEP static void work_without_system_calls(void)
{
    for (volatile long i = 0; i < 200000000; i++) {
    }
    free(strdup("block"));
}

static void *work_in_thread(void *unused)
{
    work();
    return unused;
}

static void run_thread(void *(*routine)(void *))
{
    pthread_t thread;
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, 256 << 10);
    REQUIRE(pthread_create(&thread, &attributes, routine, NULL) == 0);
    pthread_join(thread, NULL);
}

enum {
    NEIGHBOUR = 32768,
    MARK = 0xaa
};

static stack_t allocate_stack(size_t size)
{
    char *memory = memset(malloc(NEIGHBOUR + size), MARK, NEIGHBOUR + size);
    return (stack_t){.ss_sp = memory + NEIGHBOUR, .ss_size = size};
}

static void check_neighbour(stack_t stack)
{
    for (int i = 1; i <= NEIGHBOUR; i++)
        REQUIRE(((unsigned char *)stack.ss_sp)[-i] == MARK);
}

static void *run_small_coroutine(void *unused)
{
    ucontext_t home, away;
    stack_t current, stack = allocate_stack(2048), signal_stack = allocate_stack(65536);
    free(strdup("the first call of the allocator needs more room"));
    REQUIRE(sigaltstack(&signal_stack, &current) == 0 && current.ss_flags == SS_DISABLE);
    REQUIRE(sigaltstack(&current, &current) == 0 && current.ss_sp == signal_stack.ss_sp);
    getcontext(&away);
    away.uc_stack = stack;
    away.uc_link = &home;
    makecontext(&away, work, 0);
    swapcontext(&home, &away);
    check_neighbour(stack);
    return unused;
}

KEEP static void allocate_in_coroutine(void)
{
    for (int i = 0; i < 300; i++) {
        void *volatile block = malloc(777);
        block = realloc(block, 778);
        free(block);
    }
}

static void *run_tiny_coroutine(void *unused)
{
    ucontext_t home, away;
    stack_t stack = allocate_stack(512);
    free(realloc(strdup("the first calls of the allocator need more room"), 2000));
    getcontext(&away);
    away.uc_stack = stack;
    away.uc_link = &home;
    makecontext(&away, allocate_in_coroutine, 0);
    swapcontext(&home, &away);
    check_neighbour(stack);
    return unused;
}

static volatile sig_atomic_t deep_signals;

KEEP static void use_much_stack(int number, siginfo_t *info, void *context)
{
    volatile char locals[3 << 20];
    for (long i = sizeof locals - 1; i >= 0; i -= 1024)
        locals[i] = 1;
    work();
    REQUIRE(info->si_signo == number && info->si_code == SI_TKILL);
    sigaddset(&((ucontext_t *)context)->uc_sigmask, SIGUSR2);
    deep_signals++;
}

KEEP static void *raise_deep_signal(void *unused)
{
    sigset_t blocked;
    sigemptyset(&blocked);
    pthread_sigmask(SIG_SETMASK, &blocked, NULL);
    raise(SIGUSR1);
    pthread_sigmask(SIG_BLOCK, NULL, &blocked);
    REQUIRE(sigismember(&blocked, SIGUSR2));
    return unused;
}

/* SA_ONSTACK means nothing in a thread that has no signal stack, even if another has one. */
static void run_deep_handlers(void)
{
    struct sigaction action = {.sa_sigaction = use_much_stack, .sa_flags = SA_ONSTACK | SA_SIGINFO};
    REQUIRE(sigaction(SIGUSR1, &action, NULL) == 0);
    raise_deep_signal(NULL);
    stack_t stack = allocate_stack(65536);
    REQUIRE(sigaltstack(&stack, NULL) == 0);
    pthread_t thread;
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, 4 << 20);
    REQUIRE(pthread_create(&thread, &attributes, raise_deep_signal, NULL) == 0);
    pthread_join(thread, NULL);
    REQUIRE(deep_signals == 2);
    REQUIRE(sigaction(SIGUSR1, NULL, &action) == 0 && action.sa_sigaction == use_much_stack);
    REQUIRE(signal(SIGUSR1, SIG_DFL) == action.sa_handler);
}

static volatile sig_atomic_t alarms;

static void count_alarm(int number)
{
    volatile double scratch = number;
    scratch = scratch * scratch / 3;
    alarms++;
}

/* The interrupted code's registers and stack come back from a handler as they were. */
static void compute_under_alarms(void)
{
    const struct sigaction action = {.sa_handler = count_alarm, .sa_flags = SA_ONSTACK};
    REQUIRE(sigaction(SIGALRM, &action, NULL) == 0);
    ualarm(200, 200);
    double sum = 0;
    volatile long count = 0;
    for (; alarms < 500; count++)
        sum += 1;
    ualarm(0, 0);
    REQUIRE(sum == (double)count);
}

static void spin_in_handler(int number)
{
    sigset_t none;
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);
    for (volatile long i = number; i < 40000000; i++) {
    }
}

static char *frame_end;

static void measure_frame(int number)
{
    frame_end = __builtin_frame_address(0);
    (void)number;
}

static void raise_on_stack(void (*handler)(int), stack_t stack)
{
    const struct sigaction action = {.sa_handler = handler, .sa_flags = SA_ONSTACK | SA_NODEFER};
    REQUIRE(sigaction(SIGRTMIN, &action, NULL) == 0 && sigaltstack(&stack, NULL) == 0);
    raise(SIGRTMIN);
}

static void use_small_signal_stacks(void)
{
    stack_t stack = allocate_stack(65536);
    raise_on_stack(measure_frame, stack);
    size_t frame_size = (char *)stack.ss_sp + stack.ss_size - frame_end;
    for (size_t spare = 128; spare <= 1024; spare *= 8) {
        stack = allocate_stack(frame_size + spare);
        if (sigaltstack(&stack, NULL) == 0 && spare > 128)
            raise_on_stack(spin_in_handler, stack);
        work();
        check_neighbour(stack);
    }
}

static long status_kib(const char *label)
{
    char line[256];
    long size = -1;
    FILE *status = fopen("/proc/self/status", "r");
    while (fgets(line, sizeof line, status))
        if (!strncmp(line, label, strlen(label)))
            size = atol(line + strlen(label));
    fclose(status);
    return size;
}

static void lock_memory(void)
{
    const struct rlimit limit = {6 << 20, 6 << 20}, low = {1 << 20, 1 << 20};
    REQUIRE(setrlimit(RLIMIT_MEMLOCK, &limit) == 0);
    errno = 0;
    REQUIRE(mlockall(MCL_CURRENT | MCL_FUTURE) == 0 && errno == 0);
    long locked = status_kib("VmLck:");
    REQUIRE(locked > 1024);
    REQUIRE(mmap(NULL, 1 << 20, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) != MAP_FAILED);
    REQUIRE(status_kib("VmLck:") >= locked + 1024);
    run_thread(work_in_thread);
    REQUIRE(munlockall() == 0 && setrlimit(RLIMIT_MEMLOCK, &low) == 0);
    REQUIRE(mlockall(MCL_CURRENT) == -1 && errno == ENOMEM);
}

/* It needs all but 4 MiB of the limit, and its own code. */
static void fill_address_space(bool sets_limit)
{
    struct rlimit limit = {200 << 20, 200 << 20};
    REQUIRE(!sets_limit || setrlimit(RLIMIT_AS, &limit) == 0);
    REQUIRE(getrlimit(RLIMIT_AS, &limit) == 0);
    REQUIRE(mmap(NULL, limit.rlim_cur - (7 << 20), PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) !=
            MAP_FAILED);
    work();
}

static void install_filter(struct sock_filter *rules, size_t count, bool by_prctl)
{
    struct sock_fprog filter = {count, rules};
    REQUIRE(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0);
    REQUIRE(syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, 0, NULL) == -1 && errno == EFAULT);
    if (by_prctl)
        REQUIRE(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter) == 0);
    else
        REQUIRE(syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, SECCOMP_FILTER_FLAG_TSYNC, &filter) ==
                0);
}

#define LOAD_NUMBER BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr))
#define VERDICT(verdict) BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_##verdict)
#define RULE(name, verdict) BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_##name, 0, 1), VERDICT(verdict)
#define INSTALL(by_prctl, ...)                                                                     \
    install_filter((struct sock_filter[]){LOAD_NUMBER, __VA_ARGS__},                               \
                   sizeof(struct sock_filter[]){LOAD_NUMBER, __VA_ARGS__} /                        \
                       sizeof(struct sock_filter),                                                 \
                   by_prctl)

/* Forbids calls that neither it nor its children make, and works in each way that inherits that. */
static void run_sandboxed(const char *what, char **command)
{
    if (!strcmp(what, "extras"))
        INSTALL(true, RULE(prctl, KILL_PROCESS), RULE(getcpu, TRAP),
                RULE(process_vm_readv, KILL_PROCESS), VERDICT(ALLOW));
    else if (!strcmp(what, "timers"))
        INSTALL(false, RULE(timer_create, TRAP), RULE(timer_delete, KILL_PROCESS), VERDICT(ALLOW));
    else
        INSTALL(false, RULE(shmat, KILL_PROCESS), RULE(gettid, KILL_PROCESS), VERDICT(ALLOW));
    work();
    run_thread(work_in_thread);
    int status = 0;
    if (fork() == 0) {
        work();
        _exit(0);
    }
    REQUIRE(wait(&status) > 0 && status == 0);
    REQUIRE(system(command[0]) == 0);
    execv(command[0], command);
    fail("exec");
}

/* The agent cannot see this one, so it must do without these calls in any case. */
static void run_under_unseen_filter(void)
{
    struct sock_filter rules[] = {LOAD_NUMBER,
                                  RULE(gettid, KILL_PROCESS),
                                  RULE(madvise, KILL_PROCESS),
                                  RULE(mprotect, KILL_PROCESS),
                                  RULE(timer_delete, KILL_PROCESS),
                                  VERDICT(ALLOW)};
    struct sock_fprog filter = {sizeof rules / sizeof *rules, rules};
    long (*libc_syscall)(long, ...) = dlsym(dlopen("libc.so.6", RTLD_LAZY), "syscall");
    REQUIRE(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0);
    REQUIRE(libc_syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, 0, &filter) == 0);
    work();
    void *volatile block = malloc(64 << 20);
    free(block);
}

static void run_with_only_exit(bool is_strict)
{
    free(strdup("the allocator gets its memory"));
    if (is_strict)
        REQUIRE(prctl(PR_SET_SECCOMP, SECCOMP_MODE_STRICT) == 0 || errno == EINVAL);
    else
        INSTALL(true, RULE(exit, ALLOW), VERDICT(KILL_PROCESS));
    work_without_system_calls();
    syscall(SYS_exit, 0);
}

static void *wait_for_all(void *barrier)
{
    pthread_barrier_wait(barrier);
    return NULL;
}

/* Their stacks come to 20 MiB. */
static void run_many_small_threads(void)
{
    enum {
        THREADS = 160
    };
    static pthread_barrier_t barrier;
    pthread_barrier_init(&barrier, NULL, THREADS + 1);
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    REQUIRE(pthread_attr_setstacksize(&attributes, 128 << 10) == 0);
    for (int i = 0; i < THREADS; i++)
        REQUIRE(pthread_create(&(pthread_t){0}, &attributes, wait_for_all, &barrier) == 0);
    wait_for_all(&barrier);
    work();
}

int main(int argc, char **argv)
{
    const char *how = argc > 1 ? argv[1] : "";
    if (!strcmp(how, "coroutine")) {
        run_small_coroutine(NULL);
        run_thread(run_small_coroutine);
    } else if (!strcmp(how, "tiny-coroutine")) {
        run_tiny_coroutine(NULL);
        run_thread(run_tiny_coroutine);
    } else if (!strcmp(how, "deep-handler")) {
        compute_under_alarms();
        run_deep_handlers();
    } else if (!strcmp(how, "signal-stack")) {
        use_small_signal_stacks();
    } else if (!strcmp(how, "many-threads")) {
        run_many_small_threads();
    } else if (!strcmp(how, "lock")) {
        lock_memory();
    } else if (!strcmp(how, "fill") || !strcmp(how, "limit-and-fill")) {
        fill_address_space(how[0] == 'l');
    } else if (!strcmp(how, "unseen-filter")) {
        run_under_unseen_filter();
    } else if (!strcmp(how, "sandbox")) {
        run_sandboxed(argv[2], argv + 3);
    } else if (!strcmp(how, "strict") || !strcmp(how, "only-exit")) {
        run_with_only_exit(how[0] == 's');
    } else {
        work();
    }
    return 0;
}
