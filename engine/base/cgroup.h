/* cgroup.h: the control groups that hold this process, and the numbers in the system's files.
 *
 * `root` is "" except in tests, where it holds copies of proc and sys.
 */
#ifndef LS_BASE_CGROUP_H
#define LS_BASE_CGROUP_H

#include <stdint.h>

/* The number after `label` at the start of a line, in bytes if it is given in kB, or `otherwise`.
 */
int64_t ls_system_number(const char *folder, const char *name, const char *label,
                         int64_t otherwise);

/* A limit may be set at any level, so this visits the folder of the process's group for a
 * controller, and those of all its ancestors. `version` is 1 or 2. */
typedef void ls_cgroup_visitor(void *context, const char *folder, int version);
void ls_visit_cgroups(const char *root, const char *controller, ls_cgroup_visitor *visit,
                      void *context);

/* The cores whose time the tightest group allows, rounded up, or INT64_MAX. */
int64_t ls_cores_in_quota(const char *root);

#endif
