/* test_cpu_quota.c: the CPU quota, from made-up copies of /proc and /sys in the working folder. */
// clang-format off
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <cmocka.h>
// clang-format on

#include "base/cgroup.h"
#include "base/file.h"

static void put(const char *root, const char *name, const char *text) {
    ls_error err;
    assert_int_equal(ls_file_write(ls_path_in(root, name).text, text, &err), 0);
}

static void test_version_2_takes_the_tightest_ancestor(void **state) {
    (void)state;
    put("v2", "proc/self/cgroup", "0::/pods/pod/box\n");
    put("v2", "sys/fs/cgroup/pods/pod/box/cpu.max", "max 100000\n");
    assert_int_equal(ls_cores_in_quota("v2"), INT64_MAX);
    put("v2", "sys/fs/cgroup/pods/pod/cpu.max", "125000 50000\n");
    put("v2", "sys/fs/cgroup/pods/cpu.max", "800000 100000\n");
    assert_int_equal(ls_cores_in_quota("v2"), 3);
}

static void test_version_1_follows_its_own_controller(void **state) {
    (void)state;
    put("v1", "proc/self/cgroup", "5:cpuset:/other\n4:cpuacct,cpu:/job/step\n0::/\n");
    put("v1", "sys/fs/cgroup/cpu/other/cpu.cfs_quota_us", "100000\n");
    put("v1", "sys/fs/cgroup/cpu/other/cpu.cfs_period_us", "100000\n");
    put("v1", "sys/fs/cgroup/cpu/job/step/cpu.cfs_quota_us", "-1\n");
    put("v1", "sys/fs/cgroup/cpu/job/step/cpu.cfs_period_us", "100000\n");
    put("v1", "sys/fs/cgroup/cpu/job/cpu.cfs_quota_us", "40000\n");
    put("v1", "sys/fs/cgroup/cpu/job/cpu.cfs_period_us", "10000\n");
    assert_int_equal(ls_cores_in_quota("v1"), 4);
}

static void test_a_container_sees_its_group_at_the_top(void **state) {
    (void)state;
    put("box", "proc/self/cgroup", "3:cpu,cpuacct:/docker/0123abcd\n");
    put("box", "sys/fs/cgroup/cpu/cpu.cfs_quota_us", "50000\n");
    put("box", "sys/fs/cgroup/cpu/cpu.cfs_period_us", "100000\n");
    assert_int_equal(ls_cores_in_quota("box"), 1);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_version_2_takes_the_tightest_ancestor),
        cmocka_unit_test(test_version_1_follows_its_own_controller),
        cmocka_unit_test(test_a_container_sees_its_group_at_the_top),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
