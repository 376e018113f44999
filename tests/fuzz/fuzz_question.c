/* The parts of an HTTP request that profd reads itself: its query and its Authorization header. */
#include <assert.h>

#include "common/base/cleanup.h"
#include "common/base/clock.h"
#include "daemon/http/question.h"

#define TOKEN "0123456789abcdef"

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t length)
{
    AUTO_FREE char *text = strndup((const char *)bytes, length);
    assert(!question_is_authorized(text, TOKEN) || strstr(text, TOKEN) ||
           strncasecmp(text, "Basic ", strlen("Basic ")) == 0);
    struct question question;
    struct error error = {""};
    if (question_parse(&question, "/debug/pprof/profile", text, &error) < 0) {
        assert(*error.message);
        return 0;
    }
    assert(question.metric && question.pid >= 0);
    assert(question.duration_ns > 0 && question.duration_ns <= QUESTION_MAX_SECONDS * NS_PER_S);
    assert(!*question.service || history_name_is_valid(question.service));
    return 0;
}
