#include "recorder/target/memory.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/uio.h>

#include "formats/base/cleanup.h"

/* A request is the task's ID. The answer is one byte, with the descriptor if there is one. */
struct memory_reply {
    char byte;
    struct iovec data;
    _Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof(int))];
    struct msghdr message;
};

static int lender_fd = -1;

static void prepare_answer(struct memory_reply *answer)
{
    *answer = (struct memory_reply){.data = {&answer->byte, 1},
                                    .message = {.msg_iov = &answer->data,
                                                .msg_iovlen = 1,
                                                .msg_control = answer->control,
                                                .msg_controllen = sizeof answer->control}};
}

static int open_directly(uint32_t task)
{
    char path[32];
    snprintf(path, sizeof path, "/proc/%" PRIu32 "/mem", task);
    return open(path, O_RDONLY | O_CLOEXEC);
}

static int borrow(uint32_t task)
{
    struct memory_reply answer;
    prepare_answer(&answer);
    if (send(lender_fd, &task, sizeof task, MSG_NOSIGNAL) < 0 ||
        TEMP_FAILURE_RETRY(recvmsg(lender_fd, &answer.message, MSG_CMSG_CLOEXEC)) <= 0)
        return -1;
    int fd = -1;
    const struct cmsghdr *rights = CMSG_FIRSTHDR(&answer.message);
    if (rights)
        memcpy(&fd, CMSG_DATA(rights), sizeof fd);
    return fd;
}

int sp_memory_open(uint32_t task)
{
    int fd = open_directly(task);
    if (fd < 0 && (errno == EACCES || errno == EPERM))
        return borrow(task);
    return fd;
}

/* The system call is several times as fast as the file, but cannot be lent. */
bool sp_memory_read_whole(uint32_t task, uint64_t address, void *buffer, size_t size)
{
    const struct iovec local = {buffer, size}, remote = {(void *)address, size};
    ssize_t copied = process_vm_readv((pid_t)task, &local, 1, &remote, 1, 0);
    if (copied >= 0 || errno != EPERM)
        return copied == (ssize_t)size;
    SP_AUTO_CLOSE int fd = sp_memory_open(task);
    return fd >= 0 && pread(fd, buffer, size, (off_t)address) == (ssize_t)size;
}

void sp_memory_borrow_from(int link_fd)
{
    lender_fd = link_fd;
}

bool sp_memory_lend(int link_fd)
{
    uint32_t task;
    if (recv(link_fd, &task, sizeof task, 0) != sizeof task)
        return false;
    struct memory_reply answer;
    prepare_answer(&answer);
    SP_AUTO_CLOSE int fd = open_directly(task);
    if (fd >= 0) {
        struct cmsghdr *rights = CMSG_FIRSTHDR(&answer.message);
        *rights = (struct cmsghdr){
            .cmsg_len = CMSG_LEN(sizeof fd), .cmsg_level = SOL_SOCKET, .cmsg_type = SCM_RIGHTS};
        memcpy(CMSG_DATA(rights), &fd, sizeof fd);
    } else {
        answer.message.msg_controllen = 0;
    }
    return sendmsg(link_fd, &answer.message, MSG_NOSIGNAL) > 0;
}
