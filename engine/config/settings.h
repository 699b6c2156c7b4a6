/* settings.h: a config after it has been read and checked. docs/config.md gives the meanings.
 *
 * `auto` and `none` are 0, NULL or an empty list, except where a field says otherwise.
 */
#ifndef LS_CONFIG_SETTINGS_H
#define LS_CONFIG_SETTINGS_H

#include "base/pool.h"
#include "kernels/kernel.h"

typedef struct ls_yaml ls_yaml;

typedef struct {
    const double *items;
    int count;
} ls_numbers;

typedef enum { LS_AUTO, LS_OFF, LS_ON } ls_switch;
typedef enum { LS_ANY_LAYOUT, LS_NHWC, LS_NCHW, LS_NLC, LS_NCL, LS_NDHWC, LS_NCDHW } ls_layout;
typedef enum { LS_BAD_FILES_ERROR, LS_BAD_FILES_SKIP } ls_bad_files;
typedef enum { LS_UNWRITTEN_ERROR, LS_UNWRITTEN_FILL } ls_unwritten;
typedef enum { LS_ANY_SCALING, LS_MEASURED, LS_IMAGENET, LS_UNSCALED } ls_normalize;
typedef enum {
    LS_CONSTANT,
    LS_COSINE,
    LS_STEP_DECAY,
    LS_LINEAR,
    LS_POLYNOMIAL,
    LS_PLATEAU
} ls_schedule_kind;
typedef enum { LS_ANY_BACKEND, LS_CUDA, LS_CPU, LS_REFERENCE } ls_backend_kind;

typedef enum {
    LS_LOSS_METRIC,
    LS_ACCURACY_METRIC,
    LS_TOP5_METRIC,
    LS_PRECISION_METRIC,
    LS_RECALL_METRIC,
    LS_F1_METRIC,
    LS_AUC_METRIC,
    LS_MAE_METRIC,
    LS_R2_METRIC,
    LS_DICE_METRIC, /* these two are given for each class of a mask */
    LS_IOU_METRIC,
    LS_METRICS
} ls_metric_kind;

extern const char *const ls_backend_names[], *const ls_metric_names[];

/* One of the two is set, or for never, neither. */
typedef struct {
    int64_t steps;
    double seconds;
} ls_interval;

typedef struct {
    const ls_yaml *layers;
    const char *preset, *onnx;
    int64_t classes;
    const char *weights;
    lockstep_strings freeze;
    int64_t unfreeze_epoch, unfreeze_warmup;
    bool freeze_statistics;
    int64_t norm_group;
    /* No key sets this. It comes from a model's file or from `onnx`, and goes before the others. */
    struct {
        const char *text, *path;
        bool takes_tokens;
    } graph;
    bool dense; /* nor this: it gives an answer for each pixel */
} ls_model_settings;

enum { LS_BRIGHTNESS, LS_CONTRAST, LS_SATURATION, LS_HUE, LS_JITTERS };

typedef struct {
    bool flip, vertical_flip, rotate90, trivial_augment;
    int64_t crop_padding, cutout;
    double rotate, erase;
    double resized_crop; /* the least share of the area that it keeps */
    double color_jitter[LS_JITTERS];
} ls_augment_settings;

typedef struct {
    lockstep_strings train, validation, train_labels, validation_labels;
    const char *inputs, *labels;
    const char *ignore_label, *positive_class;
    ls_switch header; /* whether a table has one */
    ls_switch pixels; /* a table is divided by 255 */
    double validation_split;
    ls_numbers shape; /* whole and positive: [C, D, H, W], [C, H, W], [C, L] or [C] */
    ls_layout layout;
    int64_t image_size, resize, train_size;
    ls_numbers patch, tile; /* whole and positive; a single number is for every axis */
    int64_t patches_per_epoch;
    double foreground, tile_overlap;
    int64_t max_length;
    const char *vocabulary; /* a size, or a packed file */
    ls_bad_files bad_files;
    ls_unwritten unwritten;
    ls_normalize normalize; /* stands in for whichever of the next two is not given */
    ls_numbers mean, std;
    bool shuffle, drop_last, check_units;
    int64_t shuffle_buffer;
    ls_augment_settings augment;
} ls_data_settings;

typedef struct {
    bool balanced;
    ls_numbers given;
} ls_class_weights;

typedef struct {
    const char *name;
    double factor;
} ls_layer_rate;

typedef struct {
    const ls_layer_rate *items;
    int count;
} ls_layer_rates;

typedef struct {
    int64_t epochs, steps, batch_size, micro_batch;
    ls_optimizer_kind optimizer;
    double learning_rate, momentum, weight_decay, eps, trust_coefficient;
    ls_numbers betas;
    bool nesterov;
    lockstep_strings no_decay;
    ls_layer_rates layer_rates;
    ls_schedule_kind schedule;
    double warmup_epochs, decay_factor, poly_power;
    ls_numbers decay_epochs;
    int64_t plateau_patience; /* -1 for auto */
    ls_metric_kind best_by;
    int64_t patience;
    double ema, mixup, cutmix;
    ls_switch scale_targets;
    ls_loss loss;
    double label_smoothing, clip_norm;
    ls_class_weights class_weights;
    int64_t bptt, seed;
    ls_precision precision; /* LS_AUTO_PRECISION for auto */
} ls_training_settings;

typedef struct {
    int64_t device, host;
    ls_switch recompute, shard_optimizer, shard_gradients, shard_weights;
    int64_t slice;
    int64_t workspace; /* -1 for auto */
} ls_memory_settings;

typedef struct {
    bool profile;
    const char *output;
    ls_backend_kind backend;
    int64_t threads;
    lockstep_strings ban_engines;
    ls_interval log_every, checkpoint_every;
    double timeout;
} ls_run_settings;

typedef struct {
    ls_model_settings model;
    ls_data_settings data;
    ls_training_settings training;
    ls_memory_settings memory;
    ls_run_settings run;
} ls_settings;

static inline bool ls_weighs_classes(const ls_training_settings *training) {
    return training->class_weights.balanced || training->class_weights.given.count;
}

static inline bool ls_mixes(const ls_training_settings *training) {
    return training->mixup > 0 || training->cutmix > 0;
}

static inline bool ls_validates(const ls_data_settings *data) {
    return data->validation.count || data->validation_split > 0;
}

/* The defaults, then `text` (YAML from `origin`, or NULL), then each KEY=VALUE. What the settings
 * point at belongs to `pool`. */
int ls_settings_read(ls_settings *settings, const char *text, const char *origin,
                     lockstep_strings overrides, ls_pool *pool, ls_error *err);

/* Its two halves. `bytes` may be in any encoding that YAML allows. */
int ls_settings_parse(ls_settings *settings, const char *bytes, int64_t size, const char *origin,
                      ls_pool *pool, ls_error *err);
int ls_settings_override(ls_settings *settings, lockstep_strings overrides, ls_pool *pool,
                         ls_error *err);

/* The keys that differ, as lists for a message, by whether a resumed run may change them. */
typedef struct {
    char allowed[1024], forbidden[1024];
    char steering[1024]; /* those that it may change, but that affect the result and are now set */
} ls_changes;

/* A key has not changed if it is now as it was `asked` for, or as it was then `resolved`. */
int ls_settings_compare(ls_changes *changes, const ls_settings *asked, const ls_settings *resolved,
                        const ls_settings *now, ls_pool *pool, ls_error *err);
/* Copies the keys that a resumed run may not change. */
void ls_settings_copy_recipe(ls_settings *to, const ls_settings *from);
/* Copies the keys that it may change although they affect the result. */
void ls_settings_copy_steering(ls_settings *to, const ls_settings *from);

/* YAML that reads back as the same settings. */
int ls_settings_write(const char **text, const ls_settings *settings, ls_pool *pool, ls_error *err);

#endif
