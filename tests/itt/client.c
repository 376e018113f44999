/* A program that is instrumented for VTune, and knows nothing of profd. With an argument it waits
 * for a step between its setup and its work. */
#include <ittnotify.h>

#include "tests/workloads/workload.h"

static __itt_domain *domain;

static void *help(void *unused)
{
    __itt_thread_set_name("helper with a long name");
    __itt_task_begin(domain, __itt_null, __itt_null, __itt_string_handle_create("help"));
    __itt_task_end(domain);
    return unused;
}

int main(int argc, char **argv)
{
    (void)argv;
    domain = __itt_domain_create("example");
    __itt_string_handle *outer = __itt_string_handle_create("outer");
    __itt_task_begin(domain, __itt_null, __itt_null, __itt_string_handle_create("very first"));
    __itt_task_end(domain);
    __itt_thread_set_name("boss");
    __itt_event load = __itt_event_create("load and more", 4), tick = __itt_event_create("tick", 4);
    __itt_string_handle *twin = __itt_string_handle_create("twin");
    CHECK(twin == (__itt_string_handle_create("twin")));
    say("ready");
    if (argc > 1)
        await_step();

    __itt_event_start(load);
    __itt_task_begin(domain, __itt_null, __itt_null, outer);
    __itt_event_end(load);
    __itt_task_begin(domain, __itt_null, __itt_null, __itt_string_handle_create("inner"));
    burn(20 * MILLISECOND_NS);
    __itt_task_end(domain);
    __itt_task_end(domain);
    __itt_event_start(tick);
    __itt_event_start(tick);

    __itt_string_handle *request = __itt_string_handle_create("request");
    __itt_id first = __itt_id_make(&load, 1), second = __itt_id_make(&load, 2);
    __itt_task_begin_overlapped(domain, first, __itt_null, request);
    __itt_task_begin_overlapped(domain, second, __itt_null, request);
    __itt_task_end_overlapped(domain, first);
    __itt_task_end_overlapped(domain, second);
    __itt_frame_begin_v3(domain, NULL);
    __itt_frame_end_v3(domain, NULL);
    __itt_marker(domain, __itt_null, __itt_string_handle_create("note"), __itt_scope_global);

    __itt_counter counter = __itt_counter_create("unsupported", "example");
    __itt_counter_inc(counter);
    __itt_pause();
    __itt_resume();
    join_thread(start_thread(help, NULL));
    return succeed();
}
