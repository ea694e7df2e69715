/* A fuzzer's input as the sections of a binary. The input is their contents, in order, with
 * SP_FUZZ_SEPARATOR between them, so that a mutation can change the size of any one. Each is an
 * allocation of its own, and the sanitizers see a read past its end. */
#pragma once

#include "analyze/elf/file.h"
#include "analyze/module/module_files.h"

#define SP_FUZZ_SEPARATOR "\n--\n"

/* The binary also has a .text section, at this place. */
enum {
    SP_FUZZ_CODE_START = 0x1000,
    SP_FUZZ_CODE_SIZE = 0x200,
};

/* Sections past the end of the input are empty. */
struct sp_elf_file *sp_fuzz_binary_create(struct sp_bytes input, const char *const *names,
                                          size_t count);
void sp_fuzz_binary_destroy(struct sp_elf_file *binary);
SP_DEFINE_AUTO(struct sp_elf_file, sp_fuzz_binary_destroy)

/* Nothing can be under its root, so no file that the input names is opened. */
struct sp_module sp_fuzz_module_of(struct sp_elf_file *binary);
