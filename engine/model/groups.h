/* groups.h: the parameters that a name in the settings stands for. */
#ifndef LS_MODEL_GROUPS_H
#define LS_MODEL_GROUPS_H

#include "model/network.h"

/* `layer1` covers `layer1.0.conv1`, and not `layer10`. */
bool ls_covers(const char *prefix, const char *layer);
/* Refuses a name in the setting `key` that covers no parameter. */
int ls_check_layer_name(const ls_network *network, const char *key, const char *name,
                        ls_error *err);

/* Applies `layer_rates` and `no_decay` to the parameters. */
int ls_settle_groups(ls_network *network, const ls_training_settings *training, ls_error *err);

#endif
