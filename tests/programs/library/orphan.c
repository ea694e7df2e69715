/* Prints the names of a library's function and of the vdso's, from a process that is hard to read:
 * the child of a fork, whose main thread has ended, and whose library is deleted. */
#include <dlfcn.h>
#include <pthread.h>
#include <spoolprof/symbolize.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

static struct sp_normalizer *normalizer;
static pthread_t main_thread;

static void *print_names(void *unused)
{
    pthread_join(main_thread, NULL);
    void *vdso = dlopen("linux-vdso.so.1", RTLD_NOW);
    void *clock = dlsym(vdso, "__vdso_clock_getres");
    const uint64_t addresses[] = {
        (uintptr_t)dlsym(dlopen("./plugin.so", RTLD_NOW), "entry"),
        (uintptr_t)(clock ? clock : dlsym(vdso, "__kernel_clock_getres"))};
    unlink("plugin.so");

    struct sp_code_address places[2];
    struct sp_resolution names[2];
    const char *const options[] = {"--debug-dir", "debug", NULL};
    struct sp_resolver *resolver = sp_resolver_create(options, NULL);
    if (!resolver || sp_normalize(normalizer, addresses, 2, places, NULL) != 0 ||
        sp_resolve(resolver, places, 2, names, NULL) != 0)
        exit(1);
    for (int i = 0; i < 2; i++) {
        if (names[i].frame_count)
            printf("%s in %s\n", names[i].frames->function, names[i].frames->module);
        else
            puts(names[i].problem);
    }
    return unused;
}

int main(void)
{
    normalizer = sp_normalizer_create(0, NULL);
    int status = 1;
    if (fork() != 0)
        return wait(&status) < 0 || status != 0;
    main_thread = pthread_self();
    pthread_t thread;
    pthread_create(&thread, NULL, print_names, NULL);
    pthread_exit(NULL);
}
