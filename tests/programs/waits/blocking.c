/* Waits whose reasons and wakers are known. The argument chooses the case. */
#define _GNU_SOURCE
#include <fcntl.h>
#include <pthread.h>
#include <sched.h>
#include <semaphore.h>
#include <spawn.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/file.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/timerfd.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include "spoolprof.h"

#define KEPT __attribute__((noinline))

enum {
    ROUNDS = 100,
    REQUESTS = 300,
    RACES = 3000,
};

static pthread_mutex_t first = PTHREAD_MUTEX_INITIALIZER, second = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t has_job = PTHREAD_COND_INITIALIZER;
static sem_t turns[3];
static int jobs;
static atomic_bool is_over;
static volatile long sink;

static inline __attribute__((always_inline)) long cpu_microseconds(void)
{
    struct timespec now;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return now.tv_sec * 1000000 + now.tv_nsec / 1000;
}

static inline __attribute__((always_inline)) void compute(long microseconds)
{
    for (long end = cpu_microseconds() + microseconds; cpu_microseconds() < end;)
        for (int i = 0; i < 20000; i++)
            sink++;
}

struct role {
    const char *name;
    void (*round)(void);
    int rounds;
};

static void *play(void *argument)
{
    const struct role *role = argument;
    prctl(PR_SET_NAME, role->name);
    for (int i = 0; i < role->rounds; i++)
        role->round();
    return NULL;
}

static void play_all(struct role *roles, int count)
{
    pthread_t threads[3];
    for (int i = 0; i < count; i++)
        pthread_create(&threads[i], NULL, play, &roles[i]);
    for (int i = 0; i < count; i++)
        pthread_join(threads[i], NULL);
}

static KEPT void rebuild_index(void)
{
    compute(2000);
}

static KEPT void hold_first(void)
{
    pthread_mutex_lock(&first);
    sem_post(&turns[1]);
    rebuild_index();
    pthread_mutex_unlock(&first);
    sem_wait(&turns[0]);
    sink++;
}

static KEPT void look_up(void)
{
    pthread_mutex_lock(&first); /* the line of look_up */
    pthread_mutex_unlock(&first);
    sink++;
}

static KEPT void want_first(void)
{
    sem_wait(&turns[1]);
    look_up();
    sem_post(&turns[0]);
    sink++;
}

static KEPT void hold_second(void)
{
    sem_wait(&turns[1]);
    pthread_mutex_lock(&second);
    sem_post(&turns[2]);
    look_up();
    pthread_mutex_unlock(&second);
    sink++;
}

static KEPT void take_second(void)
{
    pthread_mutex_lock(&second);
    pthread_mutex_unlock(&second);
    sink++;
}

static KEPT void want_second(void)
{
    sem_wait(&turns[2]);
    take_second();
    sem_post(&turns[0]);
    sink++;
}

static KEPT void produce(void)
{
    compute(500);
    pthread_mutex_lock(&first);
    jobs++;
    pthread_mutex_unlock(&first);
    pthread_cond_signal(&has_job);
    sink++;
}

static KEPT void consume(void)
{
    pthread_mutex_lock(&first);
    while (!jobs)
        pthread_cond_wait(&has_job, &first);
    jobs--;
    pthread_mutex_unlock(&first);
    sink++;
}

static KEPT void send_byte(int fd)
{
    sink += write(fd, "x", 1);
}

static KEPT int receive_byte(int fd)
{
    char byte;
    return read(fd, &byte, 1) == 1;
}

static void pass_bytes(int ends[2])
{
    if (fork() == 0) {
        prctl(PR_SET_NAME, "reader");
        for (int i = 0; i < ROUNDS; i++)
            receive_byte(ends[0]);
        _exit(0);
    }
    prctl(PR_SET_NAME, "writer");
    for (int i = 0; i < ROUNDS; i++) {
        compute(500);
        send_byte(ends[1]);
    }
    wait(NULL);
}

static KEPT void nap(void)
{
    usleep(500);
    sink++;
}

static KEPT void long_nap(void)
{
    usleep(1500);
    sink++;
}

static KEPT void nap_twice(void)
{
    nap();
    long_nap();
    sink++;
}

static void sleep_then_end(void)
{
    for (int i = 0; i < ROUNDS; i++)
        nap();
    is_over = 1;
}

/* The timer's interrupts land on this one. */
static void stand_by(void)
{
    while (!is_over)
        sink++;
}

static void use_one_cpu(void)
{
    cpu_set_t cpus;
    CPU_ZERO(&cpus);
    CPU_SET(sched_getcpu(), &cpus);
    sched_setaffinity(0, sizeof cpus, &cpus);
}

/* Each is often woken just as it blocks. The sleeps that follow must not get that waker. */
static KEPT void serve(void)
{
    static int count;
    sem_post(&turns[1]);
    sem_wait(&turns[0]);
    if (++count % 4 == 0)
        usleep(1);
    sink++;
}

static KEPT void return_serve(void)
{
    static int count;
    while (sem_trywait(&turns[1]))
        sched_yield();
    for (int i = count++ % 100 * 30; i > 0; i--)
        sink++;
    sem_post(&turns[0]);
    sink++;
}

static int counter_fd, held_fd;

static KEPT void read_counter(void)
{
    eventfd_t count;
    sink += eventfd_read(counter_fd, &count);
}

static KEPT void poll_counter(void)
{
    int fd = epoll_create1(0);
    struct epoll_event event = {.events = EPOLLIN};
    epoll_ctl(fd, EPOLL_CTL_ADD, counter_fd, &event);
    epoll_wait(fd, &event, 1, -1);
    close(fd);
}

static KEPT void lock_file(void)
{
    int fd = open("locked", O_RDONLY);
    flock(fd, LOCK_EX);
    close(fd);
}

static KEPT void read_timer(void)
{
    int fd = timerfd_create(CLOCK_MONOTONIC, 0);
    uint64_t count;
    timerfd_settime(fd, 0, &(struct itimerspec){.it_value.tv_nsec = 2000000}, NULL);
    sink += read(fd, &count, sizeof count);
    close(fd);
}

static KEPT void spawn_child(void)
{
    pid_t pid;
    sink += posix_spawnp(&pid, "true", NULL, NULL, (char *[]){"true", NULL}, environ);
}

static void wait_in_every_way(void)
{
    read_counter();
    poll_counter();
    read_counter();
    lock_file();
    read_timer();
    spawn_child();
    wait(NULL);
    sem_post(&turns[0]);
}

static KEPT void end_each_wait(void)
{
    flock(held_fd, LOCK_EX);
    for (int i = 0; i < 2; i++) {
        long_nap();
        eventfd_write(counter_fd, 1);
    }
    long_nap();
    flock(held_fd, LOCK_UN);
    sem_wait(&turns[0]);
    sink++;
}

static KEPT void parse_request(void)
{
    compute(400);
}

static KEPT void refill_cache(void)
{
    compute(10000);
}

static KEPT void compact_log(void)
{
    compute(12000);
}

static KEPT void keep_house(void)
{
    sem_wait(&turns[1]);
    pthread_mutex_lock(&first);
    sem_post(&turns[0]);
    compact_log();
    pthread_mutex_unlock(&first);
    sink++;
}

static int meets_lock;

static KEPT void handle_request(void)
{
    static int count;
    int is_unlucky = ++count % 50 == 0;
    if (is_unlucky && meets_lock) {
        sem_post(&turns[1]);
        sem_wait(&turns[0]);
    }
    sp_region_begin("request");
    parse_request();
    if (is_unlucky && !meets_lock)
        refill_cache();
    look_up();
    sp_region_end();
}

int main(int argc, char **argv)
{
    const char *name = argc > 1 ? argv[1] : "";
    int ends[2] = {-1, -1};
    for (int i = 0; i < 3; i++)
        sem_init(&turns[i], 0, 0);
    printf("%p %p\n", (void *)&first, (void *)&second);
    fflush(stdout);
    meets_lock = strcmp(name, "held-lock") == 0;
    struct role requests[] = {{"server", handle_request, REQUESTS},
                              {"keeper", keep_house, REQUESTS / 50}};
    if (strcmp(name, "mutex") == 0) {
        play_all((struct role[]){{"holder", hold_first, ROUNDS}, {"waiter", want_first, ROUNDS}},
                 2);
    } else if (strcmp(name, "chain") == 0) {
        play_all((struct role[]){{"holder", hold_first, ROUNDS},
                                 {"middle", hold_second, ROUNDS},
                                 {"waiter", want_second, ROUNDS}},
                 3);
    } else if (strcmp(name, "condition") == 0) {
        play_all((struct role[]){{"consumer", consume, ROUNDS}, {"producer", produce, ROUNDS}}, 2);
    } else if (strcmp(name, "pipe") == 0) {
        sink += pipe(ends);
        pass_bytes(ends);
    } else if (strcmp(name, "socket") == 0) {
        socketpair(AF_UNIX, SOCK_STREAM, 0, ends);
        pass_bytes(ends);
    } else if (strcmp(name, "sleep") == 0) {
        use_one_cpu();
        play_all((struct role[]){{"bystander", stand_by, 1}, {"sleeper", sleep_then_end, 1}}, 2);
    } else if (strcmp(name, "two-sleeps") == 0) {
        play_all((struct role[]){{"sleeper", nap_twice, 5 * ROUNDS}}, 1);
    } else if (strcmp(name, "race") == 0) {
        play_all((struct role[]){{"server", serve, RACES}, {"returner", return_serve, RACES}}, 2);
    } else if (strcmp(name, "reasons") == 0) {
        counter_fd = eventfd(0, EFD_SEMAPHORE);
        held_fd = open("locked", O_RDONLY | O_CREAT, 0600);
        play_all((struct role[]){{"waiter", wait_in_every_way, 20}, {"ender", end_each_wait, 20}},
                 2);
    } else if (strcmp(name, "stdin") == 0) {
        while (receive_byte(STDIN_FILENO))
            send_byte(STDOUT_FILENO);
    } else if (strcmp(name, "slow-path") == 0) {
        play_all(requests, 1);
    } else if (meets_lock) {
        play_all(requests, 2);
    } else {
        return 2;
    }
    return 0;
}
