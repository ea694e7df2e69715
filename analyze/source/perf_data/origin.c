#include "analyze/source/perf_data/origin.h"

#include <elf.h>
#include <errno.h>
#include <fcntl.h>
#include <sys/auxv.h>
#include <sys/utsname.h>

#include "formats/base/clock.h"
#include "formats/perf_data/window.h"

/* How long perf may take before its first record, and after its last. */
#define LONGEST_START (10 * SP_NS_PER_SECOND)
#define LONGEST_FINISH (20 * SP_NS_PER_SECOND)

enum {
    NOTE_BYTES = 4096,
    SHA1_SIZE = 20,
};

/* This boot's offset from the recording's clock to the wall clock. */
struct boot_clock {
    uint64_t now_ns, offset_ns, error_ns;
};

static uint64_t ns_of(struct statx_timestamp time)
{
    return time.tv_sec < 0 ? 0 : (uint64_t)time.tv_sec * SP_NS_PER_SECOND + time.tv_nsec;
}

bool sp_file_status(int fd, const char *path, struct statx *status, struct sp_file_times *times)
{
    if (statx(fd, path, AT_EMPTY_PATH, STATX_BASIC_STATS | STATX_BTIME, status) != 0)
        return false;
    times->created_ns = status->stx_mask & STATX_BTIME ? ns_of(status->stx_btime) : 0;
    times->modified_ns = ns_of(status->stx_mtime);
    return true;
}

/* The kernel and its vdso always have an ID of this size. */
static struct sp_bytes find_build_id(const void *notes, size_t size)
{
    static const struct {
        Elf64_Nhdr header;
        char name[4];
    } start = {{sizeof ELF_NOTE_GNU, SHA1_SIZE, NT_GNU_BUILD_ID}, ELF_NOTE_GNU};
    const uint8_t *note =
        notes && size > SHA1_SIZE ? memmem(notes, size - SHA1_SIZE, &start, sizeof start) : NULL;
    return note ? (struct sp_bytes){note + sizeof start, SHA1_SIZE} : (struct sp_bytes){0};
}

/* `same` is left alone if either ID is unknown. */
static void compare_kernels(struct sp_bytes recorded, bool *same)
{
    uint8_t notes[NOTE_BYTES];
    SP_AUTO_CLOSE int fd = open("/sys/kernel/notes", O_RDONLY | O_CLOEXEC);
    ssize_t size = fd < 0 ? 0 : read(fd, notes, sizeof notes);
    struct sp_bytes own = find_build_id(notes, size > 0 ? (size_t)size : 0);
    if (own.size && recorded.size)
        *same = sp_bytes_equal(own, recorded);
}

/* The coarse clocks stand still between ticks, so every analysis reads the same difference. */
static uint64_t monotonic_offset_ns(void)
{
    for (;;) {
        uint64_t monotonic_ns = sp_clock_ns(CLOCK_MONOTONIC_COARSE);
        uint64_t unix_ns = sp_clock_ns(CLOCK_REALTIME_COARSE);
        if (sp_clock_ns(CLOCK_MONOTONIC_COARSE) == monotonic_ns)
            return unix_ns - monotonic_ns;
    }
}

static struct boot_clock read_boot_clock(const struct perf_event_attr *attr)
{
    bool is_named = attr->use_clockid && attr->clockid >= 0;
    clockid_t clock = is_named ? attr->clockid : CLOCK_MONOTONIC;
    struct boot_clock boot = {.now_ns = sp_clock_ns(clock), .error_ns = 20 * SP_NS_PER_MS};
    if (clock == CLOCK_MONOTONIC)
        boot.offset_ns = monotonic_offset_ns();
    else
        boot.offset_ns = sp_clock_ns(CLOCK_REALTIME) - boot.now_ns;
    /* perf's default clock cannot be read from here. It starts with this one, and is not steered.
     */
    if (!is_named || clock == CLOCK_MONOTONIC_RAW)
        boot.error_ns = SP_NS_PER_SECOND + boot.now_ns / 5000;
    return boot;
}

/* Whether `unix_ns` is at most `before` earlier than `time_ns` in this boot, or `after` later. */
static bool agrees(const struct boot_clock *boot, uint64_t time_ns, uint64_t unix_ns,
                   uint64_t before, uint64_t after)
{
    int64_t later = (int64_t)(unix_ns - (time_ns + boot->offset_ns));
    return time_ns && unix_ns && time_ns <= boot->now_ns + boot->error_ns &&
           later >= -(int64_t)(before + boot->error_ns) &&
           later <= (int64_t)(after + boot->error_ns);
}

static void take_reference(const struct sp_perf_file *file, const struct boot_clock *boot,
                           struct sp_perf_origin *origin)
{
    origin->this_boot =
        !origin->other_host && agrees(boot, file->reference_ns, file->reference_unix_ns,
                                      SP_NS_PER_SECOND, SP_NS_PER_SECOND);
    origin->offset_ns = file->reference_unix_ns - file->reference_ns;
    origin->least_offset_ns = origin->offset_ns - 20 * SP_NS_PER_MS; /* file times lag by a tick */
    origin->greatest_offset_ns = origin->offset_ns;
    origin->has_offset = origin->has_bounds = true;
}

static struct sp_error *infer_from_file_times(const struct sp_perf_file *file, uint64_t first_ns,
                                              struct sp_file_times times,
                                              const struct boot_clock *boot,
                                              struct sp_perf_origin *origin)
{
    bool starts_now = agrees(boot, first_ns, times.created_ns, LONGEST_START, 0);
    uint64_t last_ns = file->last_sample_ns;
    if (!last_ns && !starts_now)
        SP_TRY(sp_perf_find_last_time(file, &last_ns));
    origin->this_boot = starts_now || agrees(boot, last_ns, times.modified_ns, 0, LONGEST_FINISH);

    /* The file was written after its last record, and in no later boot than this. */
    uint64_t by_file = times.modified_ns + 20 * SP_NS_PER_MS - SP_MAX(first_ns, last_ns);
    origin->greatest_offset_ns = SP_MIN(by_file, boot->offset_ns + boot->error_ns);
    origin->least_offset_ns = boot->offset_ns - boot->error_ns;
    if (starts_now)
        origin->least_offset_ns = SP_MAX(origin->least_offset_ns, times.created_ns - first_ns);
    origin->has_bounds = true;
    /* A copy's time says nothing, but a file from before this boot is likely the original. */
    origin->has_offset = origin->this_boot || (*file->host && times.modified_ns < boot->offset_ns);
    origin->offset_ns = SP_MIN(by_file, boot->offset_ns);
    return NULL;
}

struct sp_error *sp_perf_origin_find(const struct sp_perf_file *file, int fd, uint64_t first_ns,
                                     struct sp_perf_origin *origin)
{
    struct statx status;
    struct sp_file_times times;
    struct utsname here;
    if (!sp_file_status(fd, "", &status, &times) || uname(&here) != 0)
        return sp_error_os(errno, "statx");
    *origin = (struct sp_perf_origin){
        .other_host =
            (*file->host && strcmp(file->host, here.nodename) != 0) || file->arch != SP_ARCH_HOST,
        .finished_unix_ns = times.modified_ns,
        .owner = status.stx_uid,
    };

    const struct boot_clock boot = read_boot_clock(&file->events.items[0].attr);
    if (file->reference_unix_ns)
        take_reference(file, &boot, origin);
    else if (!origin->other_host && first_ns)
        SP_TRY(infer_from_file_times(file, first_ns, times, &boot, origin));

    origin->this_kernel =
        origin->this_boot && (!*file->release || strcmp(file->release, here.release) == 0);
    compare_kernels(file->kernel.build_id, &origin->this_kernel);
    origin->this_boot &= origin->this_kernel;

    origin->vdso_build_id = sp_perf_build_ids_find(&file->build_ids, "[vdso]");
    if (!origin->vdso_build_id.size && origin->this_kernel)
        origin->vdso_build_id = find_build_id((const void *)getauxval(AT_SYSINFO_EHDR), NOTE_BYTES);
    return NULL;
}

uint64_t sp_perf_origin_latest(const struct sp_perf_origin *origin, uint64_t time_ns)
{
    return origin->has_bounds
               ? SP_MIN(origin->finished_unix_ns, time_ns + origin->greatest_offset_ns)
               : origin->finished_unix_ns;
}
