#include "analyze/module/debuginfod.h"

#include <dlfcn.h>
#include <errno.h>
#include <pthread.h>

#define LIBRARY "libdebuginfod.so.1"

typedef int find_function(void *client, const unsigned char *id, int id_size, char **path);

static struct {
    void *(*begin)(void);
    void (*end)(void *client);
    find_function *find_executable, *find_debuginfo;
} library;

static void load_library(void)
{
    void *handle = dlopen(LIBRARY, RTLD_NOW | RTLD_LOCAL);
    if (!handle)
        return;
    library.begin = dlsym(handle, "debuginfod_begin");
    library.end = dlsym(handle, "debuginfod_end");
    library.find_executable = dlsym(handle, "debuginfod_find_executable");
    library.find_debuginfo = dlsym(handle, "debuginfod_find_debuginfo");
}

struct sp_error *sp_debuginfod_fetch(struct sp_bytes build_id, enum sp_file_role role, char **path)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    *path = NULL;
    const char *servers = getenv("DEBUGINFOD_URLS");
    if (!servers || !*servers)
        return sp_error_new("--debuginfod has no server to ask; list some in DEBUGINFOD_URLS");
    pthread_once(&once, load_library);
    if (!library.begin || !library.end || !library.find_executable || !library.find_debuginfo)
        return sp_error_new("--debuginfod cannot load " LIBRARY "; install libdebuginfod1");
    void *client = library.begin();
    SP_TRY_ALLOC(client);
    find_function *find = role == SP_FILE_DEBUG ? library.find_debuginfo : library.find_executable;
    int fd = find(client, build_id.data, (int)build_id.size, path);
    library.end(client);
    if (fd >= 0)
        close(fd);
    return fd == -ENOMEM ? sp_error_no_memory() : NULL;
}
