/* Carries the agent into the next program, whatever has become of the environment, and tells sp-rec
 * to expect it. All of this may run after vfork, so it changes no memory but its own stack. */
#include <fcntl.h>
#include <spawn.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "recorder/agent/agent.h"
#include "recorder/agent/program.h"

struct call {
    enum {
        EXECVE,
        EXECVPE,
        EXECVEAT,
        FEXECVE,
        SPAWN,
        SPAWNP
    } function;
    const char *path;
    char *const *arguments;
    char *const *environment;
    int fd, flags;
    pid_t *child;
    const posix_spawn_file_actions_t *actions;
    const posix_spawnattr_t *attributes;
};

/* Not in the headers of every libc. */
SP_EXPORT int execveat(int fd, const char *path, char *const arguments[], char *const environment[],
                       int flags);

static int make_call(const struct call *call, char *const *environment)
{
    switch (call->function) {
    case EXECVE:
        return SP_NEXT(execve)(call->path, call->arguments, environment);
    case EXECVPE:
        return SP_NEXT(execvpe)(call->path, call->arguments, environment);
    case EXECVEAT:
        return SP_NEXT(execveat)(call->fd, call->path, call->arguments, environment, call->flags);
    case FEXECVE:
        return SP_NEXT(fexecve)(call->fd, call->arguments, environment);
    default:
        return (call->function == SPAWN ? SP_NEXT(posix_spawn) : SP_NEXT(posix_spawnp))(
            call->child, call->path, call->actions, call->attributes, call->arguments, environment);
    }
}

static void send_exec(enum sp_message_kind kind, uint32_t pid, const char *path,
                      enum sp_obstacle obstacle, uint64_t begin_ns)
{
    size_t length = strnlen(path, PATH_MAX);
    struct sp_slot slot;
    struct sp_exec_message *message =
        sp_begin_message(&slot, kind, sizeof *message + length, SP_WAIT_BRIEFLY);
    if (!message)
        return;
    message->pid = pid;
    message->obstacle = obstacle;
    message->begin_ns = begin_ns;
    memcpy(message->path, path, length);
    sp_send(&slot);
}

static int make_announced_call(const struct call *call, char *const *environment, const char *path,
                               enum sp_obstacle obstacle)
{
    uint64_t begin_ns = sp_agent_clock_ns(CLOCK_MONOTONIC);
    if (call->function == SPAWN || call->function == SPAWNP) {
        int error = make_call(call, environment);
        if (!error)
            send_exec(SP_MESSAGE_EXEC, *call->child, path, obstacle, begin_ns);
        return error;
    }
    uint32_t pid = sp_syscall(getpid);
    if (pid != sp_agent.pid) {
        sp_send_vfork();
    } else if (sp_agent.settings.timer_period_ns) {
        sp_send_maps();
        sp_send_others_clocks();
        sp_send_clock(sp_thread.tid, SP_WAIT_BRIEFLY);
    }
    /* The first process of a new pid namespace, which sp-rec knows by another number. */
    if (pid != sp_agent.pid && pid == 1)
        pid = 0;
    send_exec(SP_MESSAGE_EXEC, pid, path, obstacle, begin_ns);
    int result = make_call(call, environment);
    send_exec(SP_MESSAGE_EXEC_FAILED, pid, "", obstacle, begin_ns);
    return result;
}

static bool is_for_another_recorder(char *const *environment)
{
    const char *address = sp_environment_value(environment, SP_CHANNEL_VARIABLE);
    return address && !sp_is_same_channel(address, sp_agent.address);
}

/* `path` is the file that will run, or NULL if none can be seen from here. */
static int start_found_program(const struct call *call, const char *path)
{
    bool is_recording = sp_agent_is_recording();
    enum sp_obstacle obstacle = is_recording && path ? sp_program_obstacle(path) : SP_OBSTACLE_NONE;
    const char *own_path = sp_agent_path_in(sp_agent.address);
    if (!obstacle && !sp_may_call(SP_STARTING_CALLS))
        obstacle = SP_OBSTACLE_SANDBOX;
    /* The loader would print an error about an agent that it cannot load. */
    bool can_load = is_recording && obstacle != SP_OBSTACLE_FOREIGN &&
                    sp_syscall(faccessat, AT_FDCWD, own_path, R_OK) == 0;
    char *room[sp_environment_room(call->environment, sp_agent.address)];
    char *const *environment = call->environment;
    if (*own_path && !is_for_another_recorder(environment)) {
        sp_edit_environment(environment, own_path, can_load ? sp_agent.address : NULL, room);
        environment = room;
    }
    if (!is_recording)
        return make_call(call, environment);
    const char *name = call->arguments && call->arguments[0] ? call->arguments[0] : "";
    return make_announced_call(call, environment, path ? path : name, obstacle);
}

static __attribute__((noinline)) int search_and_start(const struct call *call)
{
    char path[PATH_MAX];
    bool found = sp_find_program(call->path, sp_environment_value(environ, "PATH"), path);
    return start_found_program(call, found ? path : NULL);
}

static int start_program(const struct call *call)
{
    if (call->function == EXECVPE || call->function == SPAWNP)
        return search_and_start(call);
    bool has_path = call->function != FEXECVE && call->function != EXECVEAT;
    return start_found_program(call, has_path && sp_is_executable(call->path) ? call->path : NULL);
}

static int exec_list(int function, const char *path, const char *first, va_list rest,
                     bool has_environment)
{
    size_t count = 0;
    va_list counted;
    va_copy(counted, rest);
    for (const char *argument = first; argument; argument = va_arg(counted, const char *))
        count++;
    va_end(counted);
    char *arguments[count + 1];
    arguments[0] = (char *)first;
    for (size_t i = 1; i <= count; i++)
        arguments[i] = va_arg(rest, char *);
    return start_program(&(struct call){
        .function = function,
        .path = path,
        .arguments = arguments,
        .environment = has_environment ? va_arg(rest, char **) : environ,
    });
}

/* libc starts the shell by itself, with an environment that the agent cannot safely change. */
static void check_shell_environment(void)
{
    if (sp_agent_is_recording() && (!sp_environment_value(environ, SP_CHANNEL_VARIABLE) ||
                                    !sp_environment_value(environ, "LD_PRELOAD")))
        sp_send_value(SP_MESSAGE_OBSTACLE, SP_OBSTACLE_NOT_LOADED, "/bin/sh", SP_WAIT_BRIEFLY);
}

/* libc's variants call each other directly, so each has to be wrapped.
 * NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): libc's names are reserved */
SP_EXPORT int execve(const char *path, char *const arguments[], char *const environment[])
{
    return start_program(&(struct call){EXECVE, path, arguments, .environment = environment});
}

SP_EXPORT int execvpe(const char *name, char *const arguments[], char *const environment[])
{
    return start_program(&(struct call){EXECVPE, name, arguments, .environment = environment});
}

SP_EXPORT int execv(const char *path, char *const arguments[])
{
    return execve(path, arguments, environ);
}

SP_EXPORT int execvp(const char *name, char *const arguments[])
{
    return execvpe(name, arguments, environ);
}

int execveat(int fd, const char *path, char *const arguments[], char *const environment[],
             int flags)
{
    return start_program(
        &(struct call){EXECVEAT, path, arguments, environment, fd, .flags = flags});
}

SP_EXPORT int fexecve(int fd, char *const arguments[], char *const environment[])
{
    return start_program(&(struct call){FEXECVE, "", arguments, environment, .fd = fd});
}

#define DEFINE_EXEC_LIST(name, function, has_environment)                                          \
    SP_EXPORT int name(const char *path, const char *first, ...)                                   \
    {                                                                                              \
        va_list rest;                                                                              \
        va_start(rest, first);                                                                     \
        int result = exec_list(function, path, first, rest, has_environment);                      \
        va_end(rest);                                                                              \
        return result;                                                                             \
    }
DEFINE_EXEC_LIST(execl, EXECVE, false)
DEFINE_EXEC_LIST(execle, EXECVE, true)
DEFINE_EXEC_LIST(execlp, EXECVPE, false)

#define DEFINE_SPAWN(name, function)                                                               \
    SP_EXPORT int name(pid_t *child, const char *path, const posix_spawn_file_actions_t *actions,  \
                       const posix_spawnattr_t *attributes, char *const arguments[],               \
                       char *const environment[])                                                  \
    {                                                                                              \
        pid_t unwanted = 0;                                                                        \
        return start_program(&(struct call){function, path, arguments, environment,                \
                                            .child = child ? child : &unwanted,                    \
                                            .actions = actions, .attributes = attributes});        \
    }
DEFINE_SPAWN(posix_spawn, SPAWN)
DEFINE_SPAWN(posix_spawnp, SPAWNP)

SP_EXPORT int system(const char *command)
{
    check_shell_environment();
    return SP_NEXT(system)(command);
}

SP_EXPORT FILE *popen(const char *command, const char *mode)
{
    check_shell_environment();
    return SP_NEXT(popen)(command, mode);
}
/* NOLINTEND(readability-inconsistent-declaration-parameter-name) */
