#include "recorder/capture/memory_image.h"

#include <elf.h>
#include <sys/mman.h>

#include "formats/base/clock.h"
#include "formats/base/interner.h"
#include "formats/base/text.h"
#include "recorder/target/memory.h"
#include "recorder/target/proc.h"

enum {
    PAGE = 4096,
    MOST_PADDING = 2 << 20, /* that a linker leaves between the header and the code */
    MOST_IMAGE_BYTES = 256 << 20,
    MOST_SEGMENTS = 32,
    MOST_DYNAMIC_ENTRIES = 256,
};

struct image {
    int memory, fd;
    uint64_t bias, size, hash;
    struct {
        Elf64_Ehdr header;
        Elf64_Phdr segments[MOST_SEGMENTS];
    } start;
};

static bool read_memory(const struct image *image, uint64_t address, void *bytes, size_t size)
{
    return pread(image->memory, bytes, size, (off_t)address) == (ssize_t)size;
}

static bool write_image(struct image *image, uint64_t offset, const void *bytes, size_t size)
{
    image->hash = image->hash * 31 + sp_hash(bytes, size);
    return pwrite(image->fd, bytes, size, (off_t)offset) == (ssize_t)size;
}

/* Whether an ELF header lies at `address`, and puts its code where the mapping is. */
static bool try_header(struct image *image, uint64_t address, const struct sp_map_record *map)
{
    const Elf64_Ehdr *header = &image->start.header;
    if (!read_memory(image, address, &image->start, sizeof image->start) ||
        memcmp(header->e_ident, ELFMAG, SELFMAG) != 0 || header->e_ident[EI_CLASS] != ELFCLASS64 ||
        header->e_phoff != sizeof *header || header->e_phnum > MOST_SEGMENTS)
        return false;
    bool fits = false;
    image->size = 0;
    for (unsigned i = 0; i < header->e_phnum; i++) {
        const Elf64_Phdr *segment = &image->start.segments[i];
        if (segment->p_type != PT_LOAD)
            continue;
        if (segment->p_offset > MOST_IMAGE_BYTES || segment->p_filesz > MOST_IMAGE_BYTES)
            return false;
        if (!image->size)
            image->bias = address - segment->p_vaddr;
        image->size = SP_MAX(image->size, segment->p_offset + segment->p_filesz);
        fits |= segment->p_flags & PF_X &&
                image->bias + segment->p_vaddr - segment->p_offset == map->start - map->offset;
    }
    return fits && image->size <= MOST_IMAGE_BYTES;
}

static bool copy_segment(struct image *image, const Elf64_Phdr *segment)
{
    uint8_t block[1 << 16];
    for (uint64_t done = 0; done < segment->p_filesz; done += sizeof block) {
        size_t size = SP_MIN(sizeof block, segment->p_filesz - done);
        if (!read_memory(image, image->bias + segment->p_vaddr + done, block, size) ||
            !write_image(image, segment->p_offset + done, block, size))
            return false;
    }
    return true;
}

/* glibc has added the load address to the pointers in it. */
static bool copy_dynamic_section(struct image *image, const Elf64_Phdr *segment)
{
    Elf64_Dyn entries[MOST_DYNAMIC_ENTRIES];
    size_t count = SP_MIN(segment->p_filesz / sizeof *entries, SP_COUNT_OF(entries));
    if (segment->p_offset > image->size ||
        !read_memory(image, image->bias + segment->p_vaddr, entries, count * sizeof *entries))
        return false;
    for (size_t i = 0; i < count; i++) {
        if (entries[i].d_tag == DT_DEBUG)
            entries[i].d_un.d_ptr = 0;
        else if (entries[i].d_un.d_ptr >= image->bias)
            entries[i].d_un.d_ptr -= image->bias;
    }
    return write_image(image, segment->p_offset, entries, count * sizeof *entries);
}

static bool copy_image(struct image *image)
{
    Elf64_Ehdr *header = &image->start.header;
    for (unsigned i = 0; i < header->e_phnum; i++) {
        const Elf64_Phdr *segment = &image->start.segments[i];
        if ((segment->p_type == PT_LOAD && !(segment->p_flags & PF_W) &&
             !copy_segment(image, segment)) ||
            (segment->p_type == PT_DYNAMIC && !copy_dynamic_section(image, segment)))
            return false;
    }
    header->e_shoff = header->e_shnum = header->e_shstrndx = 0;
    if (!write_image(image, 0, header, sizeof *header) ||
        ftruncate(image->fd, (off_t)image->size) != 0)
        return false;
    const struct timespec stamp = {(time_t)(image->hash >> 35), image->hash % SP_NS_PER_SECOND};
    return futimens(image->fd, (struct timespec[]){stamp, stamp}) == 0;
}

/* The loader may have put other segments over the end of the mapping since. */
static bool is_still_mapped(uint32_t task, const struct sp_map_record *map)
{
    SP_AUTO_BUFFER struct sp_buffer buffer = {0};
    char *text = sp_proc_read(task, 0, "maps", &buffer);
    for (struct sp_map_record live; text && sp_proc_next_mapping(&text, &live);) {
        if (live.start == map->start)
            return sp_starts_with(live.path, map->path) &&
                   (map->file.build_id.size || live.file.inode == map->file.inode);
    }
    return false;
}

bool sp_memory_image_open(uint32_t task, const struct sp_map_record *map,
                          struct sp_mapped_file *file)
{
    SP_AUTO_CLOSE int memory = is_still_mapped(task, map) ? sp_memory_open(task) : -1;
    struct image image = {.memory = memory};
    bool found = false;
    for (uint64_t padding = 0; memory >= 0 && !found && padding <= MOST_PADDING; padding += PAGE)
        found = try_header(&image, map->start - map->offset - padding, map);
    SP_AUTO_CLOSE int fd = image.fd = found ? memfd_create("spoolprof", MFD_CLOEXEC) : -1;
    if (fd < 0 || !copy_image(&image) || !is_still_mapped(task, map) ||
        fstat(fd, &file->status) != 0 ||
        !sp_elf_probe((struct sp_elf_source){.fd = fd}, &file->build_id) ||
        (map->file.build_id.size && !sp_build_id_is(&file->build_id, map->file.build_id)))
        return false;
    file->status.st_ino = map->file.inode;
    file->is_elf = true;
    file->fd = SP_TAKE_FD(fd);
    return true;
}
