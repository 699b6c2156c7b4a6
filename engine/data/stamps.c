#include "data/stamps.h"

#include <errno.h>
#include <string.h>

#include "kernels/random.h"

uint64_t ls_stamp_of(const struct stat *info) {
    uint64_t seconds = ls_random((uint64_t)info->st_size, info->st_mtim.tv_sec);
    return ls_random(seconds, info->st_mtim.tv_nsec) | 1;
}

int ls_stamps_add(ls_stamps *stamps, const char *path, ls_error *err) {
    struct stat info;
    if (!stamps || (stamps->count && !strcmp(stamps->files[stamps->count - 1].path, path)) ||
        stat(path, &info))
        return 0;
    ls_stamped_file file = {.stamp = ls_stamp_of(&info)};
    LS_TRY(LS_PRINT(file.path, stamps->pool, err, "%s", path));
    LS_TRY(LS_GROW(stamps->files, stamps->count, stamps->pool, err));
    stamps->files[stamps->count++] = file;
    return 0;
}

int ls_stamps_check(const ls_stamps *stamps, ls_error *err) {
    for (int64_t i = 0; i < stamps->count; i++) {
        const ls_stamped_file *file = &stamps->files[i];
        struct stat info;
        ls_spill_jump();
        if (stat(file->path, &info))
            return LS_REFUSE(err, "%s: can no longer be read: %s; put it back, and resume",
                             file->path, strerror(errno));
        if (ls_stamp_of(&info) != file->stamp)
            return LS_REFUSE(err, "%s: " LS_CHANGED_TEXT, file->path);
    }
    return 0;
}
