/* Names the frames of a recording's copy. Slow, so never on the collector thread. */
#pragma once

#include "common/symbols/naming.h"
#include "daemon/recording/store.h"

/* `images` are those of the profile's modules. 0 or -ENOMEM. */
int snapshot_names_apply(struct profile *profile, const image_list *images,
                         struct naming_options options, const struct naming_reader *reader);
