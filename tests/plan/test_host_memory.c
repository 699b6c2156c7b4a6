/* test_host_memory.c: default caps, from made-up copies of /proc and /sys in the working folder. */
// clang-format off
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <cmocka.h>
// clang-format on

#include "base/file.h"
#include "plan/memory.h"

static void put(const char *root, const char *name, const char *text) {
    ls_error err;
    assert_int_equal(ls_file_write(ls_path_in(root, name).text, text, &err), 0);
}

/* 16 GiB, of which 10 are available. */
static void put_host(const char *root, const char *cgroups) {
    put(root, "proc/meminfo",
        "MemTotal:       16777216 kB\nMemFree: 1 kB\nMemAvailable:   10485760 kB\n");
    put(root, "proc/self/cgroup", cgroups);
}

static void assert_near(int64_t bytes, int64_t expected) {
    assert_in_range(bytes, expected - LS_KIB, expected + LS_KIB);
}

static void test_ranks_share_available_ram(void **state) {
    (void)state;
    put_host("plain", "0::/user.slice\n");
    put("plain", "sys/fs/cgroup/user.slice/memory.max", "max\n");
    ls_host_memory memory = ls_read_host_memory("plain");
    assert_int_equal(memory.total, 16 * LS_GIB);
    assert_near(ls_host_cap(&memory, 0, 4, LS_MIB).bytes, 2432 * LS_MIB + LS_MIB);
    assert_int_equal(ls_host_cap(&memory, 12 * LS_GIB, 4, LS_MIB).bytes, 12 * LS_GIB);
}

static void test_version_2_takes_the_tightest_ancestor(void **state) {
    (void)state;
    put_host("v2", "0::/job/step\n");
    put("v2", "sys/fs/cgroup/job/step/memory.max", "8589934592\n");
    put("v2", "sys/fs/cgroup/job/memory.max", "3221225472\n");
    put("v2", "sys/fs/cgroup/job/memory.stat", "anon 1073741824\nfile 2000000000\nanon_thp 0\n");
    ls_host_memory memory = ls_read_host_memory("v2");
    ls_cap cap = ls_host_cap(&memory, 0, 2, 0);
    assert_near(cap.bytes, LS_GIB / 20 * 19);
    assert_string_equal(cap.origin, "its share of the cgroup's limit");
    assert_int_equal(ls_host_cap(&memory, 4 * LS_GIB, 1, 0).bytes, 3 * LS_GIB);
}

static void test_version_1_in_a_container(void **state) {
    (void)state;
    put_host("v1", "5:cpu,cpuacct:/docker/abc\n4:memory:/docker/abc\n1:name=systemd:/docker/abc\n");
    put("v1", "sys/fs/cgroup/memory/memory.limit_in_bytes", "1073741824\n");
    ls_host_memory memory = ls_read_host_memory("v1");
    assert_near(ls_host_cap(&memory, 0, 1, 0).bytes, LS_GIB / 20 * 19);

    put("v1", "sys/fs/cgroup/memory/memory.limit_in_bytes", "9223372036854771712\n");
    assert_true(ls_read_host_memory("v1").group_limit == INT64_MAX);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_ranks_share_available_ram),
        cmocka_unit_test(test_version_2_takes_the_tightest_ancestor),
        cmocka_unit_test(test_version_1_in_a_container),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
