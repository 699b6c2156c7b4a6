/* pairs.c: refuses images and masks that do not go together one to one. */
#include "data/image/formats.h"
#include "data/volume/finds.h"

#define NAME_OF(find) ls_name_of_raster(&(find)->raster).text

static int check_distinct(const ls_find_list *list, const char *key, ls_error *err) {
    for (const ls_find *find = list->items; list->count && find + 1 < list->items + list->count;
         find++) {
        ls_spill_jump();
        if (strcmp(find->key, find[1].key) != 0) continue;
        return LS_REFUSE(err, "cannot tell whether %s or %s is meant; %s", NAME_OF(find),
                         NAME_OF(find + 1),
                         find->raster.array ? ls_phrase_of("name one with %s=NAME", key).text
                                            : "remove one, or name the folder of the other");
    }
    return 0;
}

/* Training on a test set by mistake would go unseen. */
static int check_sides(const ls_find_list *images, ls_error *err) {
    const ls_find *sided = NULL;
    for (const ls_find *find = images->items; find < images->items + images->count; find++) {
        ls_spill_step();
        if (!sided && find->side) sided = find;
        if (sided && find->side && find->side != sided->side)
            return LS_REFUSE(err,
                             "%s and %s seem to be on different sides of a split; name one side's "
                             "folder, or its group as FILE:GROUP",
                             NAME_OF(sided), NAME_OF(find));
    }
    return 0;
}

static int check_keys(const ls_finder *finder, ls_error *err) {
    const ls_find_list *images = &finder->images, *masks = &finder->masks;
    if (!masks->count)
        return LS_REFUSE(err,
                         "%s: has no mask, and the model answers for each pixel; put masks/ beside "
                         "images/, or 'label' beside 'raw', or name them with train_labels or "
                         "validation_labels (for eval too)",
                         NAME_OF(images->items));
    LS_TRY(check_distinct(masks, "labels", err));
    if (images->count == 1 && masks->count == 1 && !images->items->listed) return 0;
    for (int64_t i = 0; i < ls_max(images->count, masks->count); i++) {
        const ls_find *image = &images->items[ls_min(i, images->count - 1)];
        const ls_find *mask = &masks->items[ls_min(i, masks->count - 1)];
        ls_spill_jump();
        int order = i == images->count ? 1 : i == masks->count ? -1 : strcmp(image->key, mask->key);
        if (!order) continue;
        const ls_find *lone = order < 0 ? image : mask;
        return LS_REFUSE(err,
                         "%s has no %s of its name, the nearest being %s; they are paired by name, "
                         "so add one, or remove this",
                         NAME_OF(lone), order < 0 ? "mask" : "image",
                         NAME_OF(order < 0 ? mask : image));
    }
    return 0;
}

int ls_check_pairs(const ls_finder *finder, ls_error *err) {
    const ls_dataset_request *request = finder->request;
    if (!finder->images.count && finder->masks.count)
        return LS_REFUSE(err,
                         "%s seems to be a mask, and has no image; name the images with train=",
                         NAME_OF(finder->masks.items));
    if (!finder->images.count)
        return LS_REFUSE(
            err, "%s: holds no images; give HDF5 files, or TIFFs or photos in " LS_PHOTO_FORMATS,
            request->files.items[0]);
    if (request->trains) LS_TRY(check_sides(&finder->images, err));
    LS_TRY(check_distinct(&finder->images, "inputs", err));
    return request->targets ? check_keys(finder, err) : 0;
}
