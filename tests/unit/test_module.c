/* The test's own program stands in for the mapped file. */
#include <fcntl.h>
#include <limits.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>

#include <cmocka.h>

#include "analyze/module/module_files.h"
#include "formats/base/clock.h"
#include "formats/base/file.h"

struct scene {
    char directory[PATH_MAX], mapped[PATH_MAX + 16], copies[PATH_MAX + 16], copy[PATH_MAX + 32];
    struct sp_buffer program;
    struct sp_elf_file *file;
};

static struct sp_file_identity write_program(const struct scene *scene, const char *path,
                                             time_t mtime)
{
    SP_AUTO_CLOSE int fd = open(path, O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
    assert_null(sp_write_all(fd, scene->program.data, scene->program.size, path));
    assert_int_equal(futimens(fd, (struct timespec[]){{mtime, 0}, {mtime, 0}}), 0);
    return (struct sp_file_identity){.size = scene->program.size,
                                     .mtime_ns = (uint64_t)mtime * SP_NS_PER_SECOND};
}

static int set_up(void **state)
{
    struct scene *scene = *state = calloc(1, sizeof *scene);
    snprintf(scene->directory, sizeof scene->directory, "%s/spoolprof-XXXXXX",
             sp_temporary_directory());
    assert_non_null(mkdtemp(scene->directory));
    snprintf(scene->mapped, sizeof scene->mapped, "%s/prog", scene->directory);
    snprintf(scene->copies, sizeof scene->copies, "%s/copies", scene->directory);
    snprintf(scene->copy, sizeof scene->copy, "%s/prog", scene->copies);
    assert_null(sp_read_file("/proc/self/exe", SIZE_MAX, &scene->program));
    assert_null(sp_elf_file_over((struct sp_bytes){scene->program.data, scene->program.size},
                                 &scene->file));
    unsetenv("XDG_CACHE_HOME");
    setenv("HOME", scene->directory, 1);
    return mkdir(scene->copies, 0700);
}

static int tear_down(void **state)
{
    SP_AUTO_FREE struct scene *scene = *state;
    sp_elf_file_destroy(scene->file);
    sp_buffer_free(&scene->program);
    unlink(scene->mapped);
    unlink(scene->copy);
    rmdir(scene->copies);
    return rmdir(scene->directory);
}

/* `path` is NULL if nothing must be found. */
static void expect_found_at(const struct scene *scene, struct sp_file_identity file, uint32_t flags,
                            const char *path)
{
    const struct sp_module_search search = {.debug_directories = (const char *[]){scene->copies},
                                            .debug_directory_count = 1};
    const struct sp_map_record mapping = {.path = scene->mapped, .file = file, .flags = flags};
    SP_AUTO(sp_module_destroy) struct sp_module *module = NULL;
    assert_null(sp_module_open(&search, &mapping, &module));
    assert_int_equal(module->info.found, path != NULL);
    assert_int_equal(module->info.problem != NULL, path == NULL);
    if (path)
        assert_string_equal(module->binary_path, path);
}

static void test_without_a_build_id_size_and_time_decide(void **state)
{
    const struct scene *scene = *state;
    struct sp_file_identity file = write_program(scene, scene->mapped, 1000);
    expect_found_at(scene, file, 0, scene->mapped);
    expect_found_at(scene, file, SP_MAP_UNVERIFIED, NULL);
    write_program(scene, scene->mapped, 2000);
    expect_found_at(scene, file, 0, NULL);
    write_program(scene, scene->copy, 1000);
    expect_found_at(scene, file, SP_MAP_UNVERIFIED, scene->copy);
    file.size++;
    expect_found_at(scene, file, 0, NULL);
}

static void test_without_any_identity_only_an_undoubted_path_serves(void **state)
{
    const struct scene *scene = *state;
    const struct sp_file_identity unknown = {0};
    write_program(scene, scene->copy, 1000);
    expect_found_at(scene, unknown, 0, NULL);
    write_program(scene, scene->mapped, 1000);
    expect_found_at(scene, unknown, 0, scene->mapped);
    expect_found_at(scene, unknown, SP_MAP_UNVERIFIED, NULL);
}

static void test_among_files_with_the_build_id_the_unchanged_one_wins(void **state)
{
    const struct scene *scene = *state;
    struct sp_file_identity file = write_program(scene, scene->mapped, 1000);
    file.build_id = scene->file->build_id;
    write_program(scene, scene->mapped, 2000);
    expect_found_at(scene, file, SP_MAP_UNVERIFIED, scene->mapped);
    write_program(scene, scene->copy, 3000);
    expect_found_at(scene, file, 0, scene->copy);
    write_program(scene, scene->mapped, 1000);
    expect_found_at(scene, file, 0, scene->mapped);
    file.build_id.size--;
    expect_found_at(scene, file, 0, NULL);
}

/* As lld lays a file out: three segments meet in its first page. */
static void test_a_shared_page_has_the_addresses_of_the_code(void **state)
{
    struct sp_elf_segment segments[] = {
        {PT_LOAD, PF_R, 0, 0, 0x600, 0x1000, {NULL, 0x600}},
        {PT_LOAD, PF_R | PF_X, 0x600, 0x1600, 0x200, 0x1000, {NULL, 0x200}},
        {PT_LOAD, PF_R | PF_W, 0x800, 0x2800, 0x100, 0x1000, {NULL, 0x100}},
    };
    struct sp_elf_file file = {.segments = {segments, SP_COUNT_OF(segments), 0}};
    const struct sp_module module = {.binary = &file};
    (void)state;
    assert_int_equal(sp_module_address_of(&module, 0), 0x1000);
    assert_int_equal(sp_module_address_of(&module, 0x7ff), 0x17ff);
    assert_int_equal(sp_module_address_of(&module, 0x800), 0x2800);
    assert_int_equal(sp_module_address_of(&module, 0x5000), 0x5000);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup_teardown(test_without_a_build_id_size_and_time_decide, set_up,
                                        tear_down),
        cmocka_unit_test_setup_teardown(test_without_any_identity_only_an_undoubted_path_serves,
                                        set_up, tear_down),
        cmocka_unit_test_setup_teardown(test_among_files_with_the_build_id_the_unchanged_one_wins,
                                        set_up, tear_down),
        cmocka_unit_test(test_a_shared_page_has_the_addresses_of_the_code),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
