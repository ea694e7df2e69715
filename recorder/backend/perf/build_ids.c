#include "recorder/backend/perf/build_ids.h"

#include <fcntl.h>
#include <sys/ioctl.h>
#include <sys/mman.h>

#include "recorder/backend/perf/host.h"

enum {
    MISC_MMAP_BUILD_ID = 1 << 14 /* newer than some kernel headers that we build with */
};

/* An event that follows the mappings of this thread. */
static int open_watcher(bool wants_build_ids)
{
    struct perf_event_attr attributes = sp_perf_base_attributes();
    attributes.mmap = 1;
    attributes.mmap2 = 1;
    attributes.build_id = wants_build_ids;
    return sp_perf_event_open(&attributes, 0, SP_UNKNOWN_CPU, 0);
}

static void map_own_program(size_t page_size)
{
    SP_AUTO_CLOSE int fd = open("/proc/self/exe", O_RDONLY | O_CLOEXEC);
    void *page = mmap(NULL, page_size, PROT_READ | PROT_EXEC, MAP_PRIVATE, fd, 0);
    if (page != MAP_FAILED)
        munmap(page, page_size);
}

static unsigned count_flagged_records(const uint8_t *pages, size_t page_size)
{
    const struct perf_event_mmap_page *control = (const void *)pages;
    uint64_t head = SP_MIN(__atomic_load_n(&control->data_head, __ATOMIC_ACQUIRE), page_size);
    unsigned count = 0;
    for (uint64_t offset = 0; offset < head;) {
        const struct perf_event_header *header = (const void *)(pages + page_size + offset);
        if (header->type == PERF_RECORD_MMAP2 && header->misc & MISC_MMAP_BUILD_ID)
            count++;
        offset += header->size;
    }
    return count;
}

/* Three events see one mapping. The one that asks is in the middle, so another comes after it in
 * whichever order the kernel serves them. */
bool sp_perf_build_ids_are_safe(void)
{
    SP_AUTO_CLOSE int first = open_watcher(false);
    SP_AUTO_CLOSE int asking = open_watcher(true);
    SP_AUTO_CLOSE int last = open_watcher(false);
    size_t page_size = (size_t)getpagesize();
    uint8_t *pages = mmap(NULL, 2 * page_size, PROT_READ | PROT_WRITE, MAP_SHARED, first, 0);
    if (pages == MAP_FAILED)
        return false;
    if (!ioctl(asking, PERF_EVENT_IOC_SET_OUTPUT, first) &&
        !ioctl(last, PERF_EVENT_IOC_SET_OUTPUT, first))
        map_own_program(page_size);
    unsigned flagged = count_flagged_records(pages, page_size);
    munmap(pages, 2 * page_size);
    return flagged == 1;
}
