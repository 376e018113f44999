#include "tests/unit/unit.h"

#include <errno.h>
#include <string.h>

#include "daemon/target/access.h"

static const struct access_facts own = {
    .pid = 42,
    .uid = 7,
    .target_uids = {7, 7, 7},
    .gid = 8,
    .target_gids = {8, 8, 8},
    .dumpable = true,
    .yama_scope = -1,
};

/* A NULL cause means that it is allowed. */
static void expect(const struct access_facts *facts, const char *cause)
{
    struct error error = {""};
    assert_int_equal(access_judge(facts, &error), cause ? -EPERM : 0);
    assert_non_null(strstr(error.message, cause ?: ""));
}

static void test_each_of_the_six_ids_must_match(void **state)
{
    (void)state;
    expect(&own, NULL);
    for (int i = 0; i < 3; i++) {
        struct access_facts user = own, group = own;
        user.target_uids[i] = group.target_gids[i] = 0;
        expect(&user, "set-uid");
        expect(&group, "another group");
        user.capable = group.capable = true;
        expect(&user, NULL);
        expect(&group, NULL);
    }
}

static void test_yama_scopes(void **state)
{
    (void)state;
    for (int scope = 0; scope <= 3; scope++) {
        char cause[] = "ptrace_scope is N";
        cause[strlen(cause) - 1] = (char)('0' + scope);
        struct access_facts facts = own;
        facts.yama_scope = scope;
        expect(&facts, scope >= 1 ? cause : NULL);
        facts.descendant = true;
        expect(&facts, scope >= 2 ? cause : NULL);
        facts.namespace = ACCESS_OWNED_NAMESPACE;
        expect(&facts, scope >= 3 ? cause : NULL);
        facts.namespace = ACCESS_SAME_NAMESPACE;
        facts.capable = true;
        expect(&facts, scope >= 3 ? cause : NULL);
    }
}

static void test_a_cause_that_outlasts_yama_is_named_first(void **state)
{
    (void)state;
    struct access_facts facts = own;
    facts.yama_scope = 1;
    facts.dumpable = false;
    expect(&facts, "not dumpable");
    facts.more_capabilities = true;
    expect(&facts, "capabilities");
    facts.namespace = ACCESS_FOREIGN_NAMESPACE;
    expect(&facts, "user namespace");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_each_of_the_six_ids_must_match),
        cmocka_unit_test(test_yama_scopes),
        cmocka_unit_test(test_a_cause_that_outlasts_yama_is_named_first),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
