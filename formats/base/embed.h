/* Files built into the program. The target needs sp_embed() in its CMakeLists.txt. */
#pragma once

/* Defines `name`, the file's bytes followed by a NUL, and `name_end`, the address of that NUL. */
#define SP_EMBED(name, path) SP_EMBED_IN(".rodata", "a", name, path)

/* The same in another section, which has those flags of the assembler. */
#define SP_EMBED_IN(section, flags, name, path)                                                    \
    __asm__(".pushsection " section "." #name ",\"" flags "\"\n"                                   \
            ".balign 16\n"                                                                         \
            ".globl " #name ", " #name "_end\n"                                                    \
            ".hidden " #name ", " #name "_end\n" #name ":\n"                                       \
            ".incbin \"" path "\"\n" #name "_end:\n"                                               \
            ".byte 0\n"                                                                            \
            ".popsection");                                                                        \
    extern const char name##_end[], name[] /* NOLINT(bugprone-macro-parentheses): a declarator */
