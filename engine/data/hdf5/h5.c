#include "data/hdf5/h5.h"

#include <errno.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>

#include "data/pack/formats.h"

static pthread_mutex_t library_lock = PTHREAD_MUTEX_INITIALIZER;

void ls_h5_enter(void) {
    static _Thread_local bool ready;
    pthread_mutex_lock(&library_lock);
    if (ready) return;
    /* HDF5's exit handler crashes on a file that a full disk kept it from closing. */
    H5dont_atexit();
    /* It would keep up to 37 MiB of what it has freed. Its conversion buffers are worth keeping. */
    enum { SMALL = 128 << 10, BLOCKS = 5 << 19 };
    ready = H5Eset_auto2(H5E_DEFAULT, NULL, NULL) >= 0 &&
            H5set_free_list_limits(SMALL, SMALL, SMALL, SMALL, BLOCKS, BLOCKS) >= 0;
}

void ls_h5_leave(void) {
    pthread_mutex_unlock(&library_lock);
}

static herr_t keep_innermost(unsigned depth, const H5E_error2_t *entry, void *reason) {
    static const char marker[] = "error message = '";
    if (depth || !entry->desc) return 0;
    const char *system = strstr(entry->desc, marker);
    const char *text = system ? system + strlen(marker) : entry->desc;
    *(ls_phrase *)reason = ls_phrase_of("%.*s", (int)strcspn(text, system ? "'" : "\n"), text);
    return 0;
}

ls_phrase ls_h5_reason(void) {
    ls_phrase reason = {"HDF5 gave no reason"};
    H5Ewalk2(H5E_DEFAULT, H5E_WALK_UPWARD, keep_innermost, &reason);
    H5Eclear2(H5E_DEFAULT); /* a thread that ended with it would leak it */
    return reason;
}

bool ls_h5_is_too_new(const char *reason) {
    return strstr(reason, "version number") || strstr(reason, "superblock version");
}

int ls_h5_refuse_unopened(const char *path, const char *name, const char *reason, ls_error *err) {
    if (!ls_h5_is_too_new(reason))
        return LS_REFUSE(err,
                         "%s: cannot open %s: %s; check that it is there and the file is whole",
                         path, name, reason);
    return LS_REFUSE(err,
                     "%s: cannot open %s, which is too new for this HDF5 %d.%d.%d (%s); HDF5 2.0 "
                     "or later can, so build Lockstep with that, or write the file again without "
                     "libver='latest'",
                     path, name, H5_VERS_MAJOR, H5_VERS_MINOR, H5_VERS_RELEASE, reason);
}

hid_t ls_h5_keep(ls_h5_scope *scope, hid_t id) {
    if (id < 0) return id;
    if (scope->count < LS_COUNT(scope->ids)) return scope->ids[scope->count++] = id;
    H5Idec_ref(id);
    return H5I_INVALID_HID;
}

bool ls_h5_release(ls_h5_scope *scope) {
    bool closed = true;
    while (scope->count)
        closed &= H5Idec_ref(scope->ids[--scope->count]) >= 0;
    return closed;
}

hid_t ls_h5_file_access(ls_h5_scope *scope) {
    hid_t access = ls_h5_keep(scope, H5Pcreate(H5P_FILE_ACCESS));
    H5AC_cache_config_t cache = {.version = H5AC__CURR_CACHE_CONFIG_VERSION};
    if (access < 0 || H5Pget_mdc_config(access, &cache) < 0) return H5I_INVALID_HID;
    cache.set_initial_size = true;
    cache.initial_size = cache.min_size = cache.max_size = LS_H5_CACHE_BYTES;
    cache.incr_mode = H5C_incr__off;
    cache.flash_incr_mode = H5C_flash_incr__off;
    cache.decr_mode = H5C_decr__off;
    bool set = H5Pset_mdc_config(access, &cache) >= 0 && H5Pset_sieve_buf_size(access, 0) >= 0 &&
               H5Pset_file_locking(access, false, true) >= 0;
    return set ? access : H5I_INVALID_HID;
}

/* Says what a file that HDF5 would not open is instead. */
static int explain_unopened(const char *path, const char *reason, ls_error *err) {
    char start[64] = "";
    FILE *file = fopen(path, "rbe");
    if (!file)
        return LS_REFUSE(err, "%s: cannot read: %s; check the path and its permissions", path,
                         strerror(errno));
    size_t size = fread(start, 1, sizeof start - 1, file);
    fclose(file);
    if (!size) return LS_REFUSE(err, "%s: the file is empty; copy or download it again", path);
    if (strstr(reason, "truncated") || (size < sizeof start - 1 && !strncmp(start, "\x89HDF", 4)))
        return LS_REFUSE(err, "%s: the file is cut off (%s); copy or download it again", path,
                         reason);
    if (ls_h5_is_too_new(reason)) return ls_h5_refuse_unopened(path, "the file", reason, err);
    if (!strstr(reason, "signature not found"))
        return LS_REFUSE(err,
                         "%s: cannot open as HDF5: %s; check that it is whole and that nothing "
                         "is writing it",
                         path, reason);
    if (start[strspn(start, " \t\r\n\xef\xbb\xbf")] == '<')
        return LS_REFUSE(err, "%s: not an HDF5 file but an HTML page; download it again", path);
    if (strstr(start, "git-lfs"))
        return LS_REFUSE(err, "%s: not an HDF5 file but a Git LFS pointer; run git lfs pull", path);
    LS_TRY(ls_refuse_format(path, start, (int64_t)size, err));
    return LS_REFUSE(
        err,
        "%s: not an HDF5 file; if it is .npy, .npz, MATLAB 5, CSV, IDX or CIFAR, convert it with: "
        "lockstep pack %s --out data.h5",
        path, path);
}

int ls_h5_open(hid_t *file, ls_h5_scope *scope, const char *path, ls_error *err) {
    *file = ls_h5_keep(scope, H5Fopen(path, H5F_ACC_RDONLY, ls_h5_file_access(scope)));
    return *file < 0 ? explain_unopened(path, ls_h5_reason().text, err) : 0;
}

static bool element_of_base(ls_element *element, hid_t type) {
    ls_h5_scope scope = {0};
    hid_t base = ls_h5_keep(&scope, H5Tget_super(type));
    bool known = base >= 0 && ls_h5_element(element, base);
    ls_h5_release(&scope);
    return known;
}

bool ls_h5_element(ls_element *element, hid_t type) {
    size_t size = H5Tget_size(type);
    int bytes = size > 4 ? 8 : size > 2 ? 4 : (int)size;
    switch (H5Tget_class(type)) {
    case H5T_INTEGER:
        *element = (ls_element){H5Tget_sign(type) == H5T_SGN_NONE ? LS_UNSIGNED : LS_SIGNED, bytes};
        return size > 0;
    case H5T_FLOAT: *element = (ls_element){LS_REAL, bytes < 2 ? 4 : bytes}; return size > 0;
    case H5T_STRING: *element = (ls_element){LS_STRING, LS_NAME_BYTES}; return true;
    case H5T_ENUM: return element_of_base(element, type);
    case H5T_VLEN:
        if (!element_of_base(element, type) || element->kind > LS_SIGNED) return false;
        *element = element->bytes == 1 ? (ls_element){LS_ENCODED, 1} : (ls_element){LS_TOKENS, 4};
        return true;
    default: return false;
    }
}

hid_t ls_h5_memory_type(ls_h5_scope *scope, ls_element element) {
    int width = __builtin_ctz((unsigned)element.bytes | 8);
    hid_t type;
    bool made;
    switch (element.kind) {
    case LS_UNSIGNED:
        return (hid_t[]){H5T_NATIVE_UINT8, H5T_NATIVE_UINT16, H5T_NATIVE_UINT32,
                         H5T_NATIVE_UINT64}[width];
    case LS_SIGNED:
        return (hid_t[]){H5T_NATIVE_INT8, H5T_NATIVE_INT16, H5T_NATIVE_INT32,
                         H5T_NATIVE_INT64}[width];
    case LS_REAL:
        if (element.bytes > 2) return element.bytes == 4 ? H5T_NATIVE_FLOAT : H5T_NATIVE_DOUBLE;
        type = ls_h5_keep(scope, H5Tcopy(H5T_NATIVE_FLOAT));
        made = type >= 0 && H5Tset_fields(type, 15, 10, 5, 0, 10) >= 0 &&
               H5Tset_size(type, 2) >= 0 && H5Tset_ebias(type, 15) >= 0;
        break;
    case LS_STRING:
        type = ls_h5_keep(scope, H5Tcopy(H5T_C_S1));
        made = type >= 0 && H5Tset_size(type, H5T_VARIABLE) >= 0 &&
               H5Tset_cset(type, H5T_CSET_UTF8) >= 0;
        break;
    case LS_TOKENS: return ls_h5_keep(scope, H5Tvlen_create(H5T_NATIVE_INT32));
    default: return ls_h5_keep(scope, H5Tvlen_create(H5T_NATIVE_UINT8));
    }
    return made ? type : H5I_INVALID_HID;
}
