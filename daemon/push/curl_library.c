#include "daemon/push/curl_library.h"

#include <dlfcn.h>
#include <errno.h>

#define LIBRARY "libcurl.so.4"

int curl_library_load(struct curl_library *curl, struct error *error)
{
    void *library = dlopen(LIBRARY, RTLD_NOW);
    int missing = !library;
#define LOAD(name) missing = missing || !(curl->name = dlsym(library, "curl_" #name));
    CURL_FUNCTIONS(LOAD)
    if (missing)
        return error_set(error, -ELIBACC, "pushing needs libcurl (on Debian, libcurl4): %s",
                         dlerror());
    CURLcode code = curl->global_init(CURL_GLOBAL_DEFAULT);
    return code ? error_set(error, -EIO, "cannot start libcurl: %s", curl->easy_strerror(code)) : 0;
}
