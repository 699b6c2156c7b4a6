#include "config/augmentations.h"

#define ROW(name_, type_) \
    .name = #name_, .offset = offsetof(ls_augment_settings, name_), .type = &ls_##type_##_key

/* kernels/augment.h draws the first three, and the loader the others (data/loader/warp.h). */
const ls_config_key ls_augmentations[] = {
    {ROW(flip, flag)},
    {ROW(crop_padding, integer), .range.most = 65536},
    {ROW(cutout, integer), .range.most = 65536},
    {ROW(resized_crop, flag)},
    {ROW(vertical_flip, flag)},
    {ROW(rotate90, flag)},
    {ROW(rotate, number), .range.most = 180},
};

const int ls_augmentation_count = LS_COUNT(ls_augmentations);

bool ls_augments(const ls_augment_settings *augment) {
    for (const ls_config_key *row = ls_augmentations;
         row < ls_augmentations + ls_augmentation_count; row++)
        for (size_t i = 0; i < row->type->size; i++)
            if (((const char *)augment)[row->offset + i]) return true;
    return false;
}

static int read_augment(void *field, const ls_config_key *key, const ls_yaml *value, ls_pool *pool,
                        ls_error *err) {
    const char *names[LS_COUNT(ls_augmentations) + 1] = {0};
    for (int i = 0; i < ls_augmentation_count; i++)
        names[i] = ls_augmentations[i].name;
    LS_TRY(ls_check_options(value, key->name, names, err));
    for (const ls_config_key *row = ls_augmentations;
         row < ls_augmentations + ls_augmentation_count; row++) {
        const ls_yaml *given = ls_yaml_find(value, row->name);
        if (given) LS_TRY(row->type->read((char *)field + row->offset, row, given, pool, err));
    }
    return 0;
}

static int write_augment(ls_yaml *value, const ls_config_key *key, const void *field, ls_pool *pool,
                         ls_error *err) {
    (void)key;
    for (const ls_config_key *row = ls_augmentations;
         row < ls_augmentations + ls_augmentation_count; row++)
        LS_TRY(ls_write_entry(value, row->name, row->type, (const char *)field + row->offset, pool,
                              err));
    return 0;
}

const ls_key_type ls_augment_key = {sizeof(ls_augment_settings), read_augment, write_augment};
