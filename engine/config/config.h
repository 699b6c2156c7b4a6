/* config.h: a config as the public API holds it. */
#ifndef LS_CONFIG_CONFIG_H
#define LS_CONFIG_CONFIG_H

#include "config/settings.h"

struct lockstep_config {
    ls_pool pool;
    ls_settings settings; /* `output` is resolved */
};

#endif
