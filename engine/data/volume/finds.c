#include "data/volume/finds.h"

#include <dirent.h>
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/file.h"
#include "base/sort.h"
#include "data/files.h"
#include "data/image/png_writer.h"
#include "data/sides.h"
#include "data/walk.h"

/* One of the names that were given. */
typedef struct {
    ls_finder *finder;
    const char *inside;
    size_t root;       /* the length of the start that its paths share */
    int number;        /* keeps its keys apart from the other names' */
    ls_name_role role; /* of all that it leads to, if that is known */
    bool listed;
} origin;

int ls_add_find(ls_finder *finder, ls_name_role role, ls_find find) {
    ls_find_list *list = role == LS_MASK_ROLE ? &finder->masks : &finder->images;
    LS_TRY(LS_RESERVE(list->items, list->capacity, list->count + 1, finder->scratch, finder->err));
    list->items[list->count++] = find;
    ls_spill_step();
    return 0;
}

bool ls_passes_over_mask(ls_finder *finder) {
    finder->passed_over += !finder->request->targets;
    return !finder->request->targets || finder->request->label_files.count;
}

/* nnU-Net ends the name of a first channel so. */
static size_t length_for_key(const char *path, const char *name) {
    size_t length = ls_stem_length(name);
    bool numbered =
        length > 5 && !strncmp(name + length - 5, "_0000", 5) && strstr(path, "imagesT");
    return numbered ? length - 5 : length;
}

static int add_file(const origin *from, const char *path) {
    ls_finder *finder = from->finder;
    const char *name = path + from->root;
    bool is_image = !ls_is_hdf5_name(path) && ls_is_photo_file(path);
    ls_name_role role = from->role ? from->role : from->listed ? ls_role_of_path(name) : LS_UNSAID;
    bool seems_mask = role == LS_MASK_ROLE && !from->role;
    if (is_image && seems_mask && ls_passes_over_mask(finder)) return 0;
    if (is_image && from->listed && role != LS_MASK_ROLE && ls_is_own_png(path)) {
        finder->passed_over++;
        return 0;
    }
    char key[PATH_MAX];
    (void)snprintf(key, sizeof key, "%09d ", from->number);
    ls_append_key(key, sizeof key, name, length_for_key(path, name));
    ls_find file = {key,
                    "",
                    .raster.stamps.pool = finder->pool,
                    .listed = from->listed,
                    .seems_mask = seems_mask,
                    .side = from->listed ? ls_side_of(name, LS_ANY_SIDE).side : 0};
    LS_TRY(LS_PRINT(file.raster.path, finder->pool, finder->err, "%s", path));
    ls_comm_pulse(finder->comm);
    if (ls_ends_with(path, ".npy") || ls_ends_with(path, ".npz"))
        return LS_REFUSE(
            finder->err,
            "%s: arrays with masks are read from HDF5; convert them with: lockstep pack %s "
            "--out data.h5",
            path,
            ls_ends_with(path, ".npy") ? "IMAGES.npy --labels MASKS.npy"
                                       : "FILE.npz inputs=NAME labels=NAME");
    if (!is_image)
        return ls_find_arrays(finder, &(ls_location){file.raster.path, from->inside}, role, file);
    LS_TRY(LS_PRINT(file.key, finder->scratch, finder->err, "%s", key));
    return ls_add_find(finder, role, file);
}

static int visit(void *context, const ls_walk_entry *entry, ls_error *err) {
    if (entry->event != LS_FILE && entry->event != LS_BROKEN_LINK) return 0;
    if (ls_is_hdf5_name(entry->name) || ls_is_photo_file(entry->path))
        return add_file(context, entry->path);
    static const char *const unread[] = {".npy",  ".npz", ".nii", ".nii.gz",
                                         ".nrrd", ".mha", ".dcm"};
    for (int i = 0; i < LS_COUNT(unread); i++)
        if (ls_ends_with(entry->name, unread[i]))
            return LS_REFUSE(err,
                             "%s: images with masks are read from HDF5, TIFF and photos, and this "
                             "would be left out; convert it, or move it away",
                             entry->path);
    return 0;
}

static int add_path(origin from, const char *path) {
    ls_finder *finder = from.finder;
    struct stat info;
    if (stat(path, &info))
        return LS_REFUSE(finder->err,
                         "%s: cannot read: %s; check the path, which starts at the working "
                         "directory. Every rank must see all images and masks",
                         path, strerror(errno));
    if (!S_ISDIR(info.st_mode) && !S_ISREG(info.st_mode))
        return LS_REFUSE(finder->err, "%s: is a pipe or a device; save the data to a file", path);
    if (!from.listed)
        from.root = S_ISDIR(info.st_mode) ? strlen(path) : (size_t)(basename(path) - path);
    if (!S_ISDIR(info.st_mode)) return add_file(&from, path);
    from.listed = true;
    return ls_walk(path, visit, &from, finder->comm, finder->err);
}

static int add_name(origin from, const char *name) {
    ls_finder *finder = from.finder;
    ls_location where;
    ls_matches matches = {0};
    LS_TRY(ls_split_location(&where, name, finder->scratch, finder->err));
    from.inside = where.inside;
    if (access(where.path, F_OK))
        LS_TRY(ls_match_pattern(&matches, where.path, finder->scratch, finder->err));
    if (matches.count < 2) return add_path(from, matches.count ? *matches.paths : where.path);
    const char *first = *matches.paths, *last = matches.paths[matches.count - 1];
    for (size_t i = 0; first[i] && first[i] == last[i]; i++)
        if (first[i] == '/') from.root = i + 1;
    from.listed = true;
    for (int64_t i = 0; i < matches.count; i++)
        LS_TRY(add_path(from, matches.paths[i]));
    return 0;
}

static ls_phrase key_of_name(const char *name) {
    ls_phrase key = {""};
    ls_append_key(key.text, sizeof key.text, name, ls_stem_length(name));
    return key;
}

/* As masks/ is for images/, labelsTr/ for imagesTr/, and train-labels.tif for train-volume.tif.
 * `below` follows the name, as in images/train and masks/train. */
static int add_masks_beside(origin from, const char *name, const char *below) {
    ls_path folder = {""};
    const char *own = basename(name);
    ls_append(folder.text, sizeof folder.text, "%.*s", (int)(own - name), name);
    struct dirent **entries;
    int count = scandir(*folder.text ? folder.text : ".", &entries, NULL, alphasort), status = 0;
    from.role = LS_MASK_ROLE;
    for (int i = 0; i < count; i++) {
        const char *other = entries[i]->d_name;
        ls_path beside = folder;
        ls_append(beside.text, sizeof beside.text, "%s%s", other, below);
        bool readable = !strchr(other, '.') || ls_is_photo_name(other) || ls_is_hdf5_name(other);
        if (!status && *other != '.' && readable && strcmp(other, own) != 0 &&
            ls_role_of_path(other) == LS_MASK_ROLE && (!*below || !access(beside.text, F_OK)) &&
            !strcmp(key_of_name(other).text, key_of_name(own).text))
            status = add_path(from, beside.text);
        free(entries[i]);
    }
    if (count >= 0) free((void *)entries);
    return status;
}

static int add_masks_near(origin from, const char *name) {
    int64_t masks = from.finder->masks.count;
    ls_path path = {""};
    ls_append(path.text, sizeof path.text, "%s", name);
    for (size_t end = strlen(path.text); end > 1 && path.text[end - 1] == '/';)
        path.text[--end] = '\0';
    LS_TRY(add_masks_beside(from, path.text, ""));
    const char *below = strrchr(path.text, '/');
    if (!below || masks < from.finder->masks.count) return 0;
    ls_path parent = path;
    parent.text[below - path.text] = '\0';
    return ls_role_of_path(basename(parent.text)) == LS_IMAGE_ROLE
               ? add_masks_beside(from, parent.text, below)
               : 0;
}

static bool is_folder_of_images(const char *name) {
    char *whole = realpath(name, NULL);
    const char *last = whole ? basename(whole) : "";
    bool is = !strncasecmp(last, "images", 6) || ls_ends_with(last, "images") ||
              ls_ends_with(last, "imgs");
    /* But not one such as my_images, with folders of both in it. */
    is = is && access(ls_path_in(name, "masks").text, F_OK) &&
         access(ls_path_in(name, "labels").text, F_OK);
    free(whole);
    return is;
}

static int by_key(const void *left, const void *right) {
    const ls_find *a = left, *b = right;
    ls_spill_jump();
    int order = strcmp(a->key, b->key);
    return order ? order
                 : strcmp(ls_name_of_raster(&a->raster).text, ls_name_of_raster(&b->raster).text);
}

static int sort(const ls_find_list *list, ls_error *err) {
    return list->count ? ls_sort(list->items, list->count, sizeof *list->items, by_key, err) : 0;
}

/* What lies in images/ is an image whatever its name, unless the masks are nowhere else. */
static int add_images(origin from, const char *name, bool with_masks) {
    ls_finder *finder = from.finder;
    int64_t images = finder->images.count, masks = finder->masks.count;
    ls_path labelled = ls_path_in(name, "imagesTr"); /* nnU-Net's imagesTs has no masks */
    if (with_masks && !access(labelled.text, F_OK)) name = labelled.text;
    if (is_folder_of_images(name)) from.role = LS_IMAGE_ROLE;
    LS_TRY(add_name(from, name));
    if (with_masks && masks == finder->masks.count) LS_TRY(add_masks_near(from, name));
    if (!with_masks || masks < finder->masks.count || !from.role) return 0;
    finder->images.count = images;
    from.role = LS_UNSAID;
    return add_name(from, name);
}

int ls_find_images_and_masks(ls_finder *finder) {
    const ls_dataset_request *request = finder->request;
    lockstep_strings files = request->files, labels = request->label_files;
    if (!request->targets) labels.count = 0;
    bool one_to_one = !labels.count || labels.count == files.count;
    for (int i = 0; i < files.count; i++)
        LS_TRY(add_images((origin){finder, "", .number = one_to_one ? i : 0}, files.items[i],
                          request->targets && !labels.count));
    for (int i = 0; i < labels.count; i++)
        LS_TRY(add_name((origin){finder, .number = one_to_one ? i : 0, .role = LS_MASK_ROLE},
                        labels.items[i]));
    LS_TRY(sort(&finder->images, finder->err));
    return sort(&finder->masks, finder->err);
}
