/* The ELF headers that the recorder and the analyzer read for themselves. */
#include "analyze/elf/file.h"
#include "recorder/capture/elf_probe.h"
#include "tests/fuzz/support.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    const struct sp_bytes bytes = {data, size};
    struct sp_build_id id;
    if (sp_elf_probe((struct sp_elf_source){.fd = -1, .memory = bytes}, &id))
        sp_fuzz_require(id.size <= sizeof id.bytes, "a build ID fits");

    SP_AUTO(sp_elf_file_destroy) struct sp_elf_file *file = NULL;
    sp_fuzz_must(sp_elf_file_over(bytes, &file));
    if (!file)
        return 0;
    sp_fuzz_touch(file->build_id.data, file->build_id.size);
    SP_FOR_EACH (section, &file->sections) {
        sp_fuzz_touch_string(section->name);
        sp_fuzz_touch(section->stored.data, section->stored.size);
    }
    struct sp_bytes code = sp_elf_file_bytes_at(file, file->entry);
    sp_fuzz_touch(code.data, code.size);
    return 0;
}
