/* A plugin that uses profd.h. */
#include "include/profd.h"

void plugin_enter(void)
{
    profd_begin("across modules");
    profd_label_push("plugin", "yes");
    profd_mark_with_stack("in plugin");
}

void plugin_leave(void)
{
    profd_label_pop();
    profd_end();
}
