#include "config/augmentations.h"

#define ROW(name_, type_) \
    .name = #name_, .offset = offsetof(ls_augment_settings, name_), .type = &ls_##type_##_key

static const char *const jitters[] = {"brightness", "contrast", "saturation", "hue", NULL};

static int read_jitter(double *amounts, int which, const ls_yaml *value, ls_error *err) {
    ls_range range = {.most = which == LS_HUE ? 1 : 100};
    LS_TRY(ls_read_number(&amounts[which], value, jitters[which], range, err));
    if (which != LS_HUE || amounts[which] <= 0.5) return 0;
    return ls_expected(value, "hue", "at most 0.5, which is half a turn", err);
}

/* One number is for all but the hue, and true is 0.4, as in timm. */
static int read_jitters(void *field, const ls_config_key *key, const ls_yaml *value, ls_pool *pool,
                        ls_error *err) {
    (void)pool;
    double *amounts = field;
    if (value->kind == LS_MAP) LS_TRY(ls_check_options(value, key->name, jitters, err));
    if (value->kind == LS_LIST && value->count > LS_JITTERS)
        return LS_REFUSE_YAML(
            err, value, "color_jitter lists at most brightness, contrast, saturation and hue");
    for (int i = 0; value->kind != LS_SCALAR && i < LS_JITTERS; i++) {
        const ls_yaml *given = value->kind == LS_MAP ? ls_yaml_find(value, jitters[i])
                               : i < value->count    ? value->entries[i].value
                                                     : NULL;
        if (given) LS_TRY(read_jitter(amounts, i, given, err));
    }
    if (value->kind != LS_SCALAR) return 0;
    bool on;
    if (read_jitter(amounts, LS_BRIGHTNESS, value, err)) {
        if (ls_read_flag(&on, value, key->name, err))
            return ls_expected(value, key->name,
                               "a number such as 0.4, or [brightness, contrast, saturation, hue]",
                               err);
        amounts[LS_BRIGHTNESS] = on ? 0.4 : 0;
    }
    amounts[LS_CONTRAST] = amounts[LS_SATURATION] = amounts[LS_BRIGHTNESS];
    return 0;
}

static int write_jitters(ls_yaml *value, const ls_config_key *key, const void *field, ls_pool *pool,
                         ls_error *err) {
    return ls_numbers_key.write(value, key, &(ls_numbers){field, LS_JITTERS}, pool, err);
}

static const ls_key_type ls_jitters_key = {LS_JITTERS * sizeof(double), read_jitters,
                                           write_jitters};

#define TORCHVISIONS_LEAST_AREA 0.08

static int read_crop(void *field, const ls_config_key *key, const ls_yaml *value, ls_pool *pool,
                     ls_error *err) {
    (void)pool;
    bool on;
    if (!ls_read_flag(&on, value, key->name, err))
        *(double *)field = on ? TORCHVISIONS_LEAST_AREA : 0;
    else if (ls_read_number(field, value, key->name, (ls_range){0, 1, true, true}, err))
        return ls_expected(value, key->name,
                           "true, false, or the least share of the area to keep, such as 0.5", err);
    return 0;
}

static int write_crop(ls_yaml *value, const ls_config_key *key, const void *field, ls_pool *pool,
                      ls_error *err) {
    double area = *(const double *)field;
    if (area > 0 && area != TORCHVISIONS_LEAST_AREA)
        return ls_number_key.write(value, key, field, pool, err);
    return ls_flag_key.write(value, key, &(bool){area > 0}, pool, err);
}

static const ls_key_type ls_crop_key = {sizeof(double), read_crop, write_crop};

/* kernels/augment.h draws the first four, and the loader the others. */
const ls_config_key ls_augmentations[] = {
    {ROW(flip, flag)},
    {ROW(crop_padding, integer), .range.most = 65536},
    {ROW(cutout, integer), .range.most = 65536},
    {ROW(erase, number), .range.most = 1},
    {ROW(resized_crop, crop)},
    {ROW(vertical_flip, flag)},
    {ROW(rotate90, flag)},
    {ROW(rotate, number), .range.most = 180},
    {ROW(color_jitter, jitters)},
    {ROW(trivial_augment, flag)},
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
    static const char *const habits[][2] = {{"mixup", "it is a key of training, as in mixup=0.2"},
                                            {"cutmix", "it is a key of training, as in cutmix=1"},
                                            {"random_erasing", "write erase"}};
    for (int i = 0; value->kind == LS_MAP && i < LS_COUNT(habits); i++)
        if (ls_yaml_find(value, habits[i][0]))
            return LS_REFUSE_YAML(err, value, "augment has no option '%s'; %s", habits[i][0],
                                  habits[i][1]);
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
