#include <signal.h>

#include "daemon/engine/signal/choice.h"
#include "tests/unit/unit.h"

#define PROF (UINT64_C(1) << (SIGPROF - 1))
#define URG (UINT64_C(1) << (SIGURG - 1))

static void each_kind_of_program_gets_its_signal(void **state)
{
    (void)state;
    static const struct {
        struct signal_facts facts;
        struct signal_choice choice;
    } cases[] = {
        {{0}, {SIGPROF}},
        {{.may_take_over = true}, {SIGURG}},
        {{.ignored = PROF}, {SIGURG}},
        {{.caught = PROF, .may_take_over = true}, {SIGURG}},
        {{.awaited = URG, .may_take_over = true}, {SIGPROF, .contested = true}},
        {{.caught = PROF | URG, .may_take_over = true, .is_go = true},
         {SIGPROF, .chains = true, .contested = true}},
        {{.caught = PROF | URG, .may_take_over = true},
         {SIGURG, .chains = true, .contested = true}},
        {{.caught = PROF | URG, .unusable = URG}, {SIGPROF, .chains = true, .contested = true}},
        {{.caught = PROF, .unusable = PROF, .awaited = URG}, {0, .contested = true}},
    };
    for (size_t i = 0; i < LENGTH(cases); i++) {
        struct signal_choice choice = choice_make(SIGNAL_AUTO, &cases[i].facts);
        assert_int_equal(choice.signal, cases[i].choice.signal);
        assert_int_equal(choice.chains, cases[i].choice.chains);
        assert_int_equal(choice.contested, cases[i].choice.contested);
    }
}

static void no_choice_takes_a_signal_from_the_program(void **state)
{
    (void)state;
    static const uint64_t sets[] = {0, PROF, URG, PROF | URG};
    for (unsigned bits = 0; bits < 256; bits++) {
        struct signal_facts facts = {
            sets[bits & 3], 0, sets[bits >> 2 & 3], sets[bits >> 4 & 3], bits >> 6 & 1, bits >> 7};
        for (enum sampling_signal wanted = SIGNAL_AUTO; wanted <= SIGNAL_URG; wanted++) {
            struct signal_choice choice = choice_make(wanted, &facts);
            uint64_t bit = choice.signal ? signal_bit(choice.signal) : 0;
            assert_int_equal(bit & (facts.awaited | facts.unusable), 0);
            assert_int_equal(choice.chains, (bit & facts.caught) != 0);
            if (wanted == SIGNAL_AUTO && choice.signal == SIGPROF && facts.may_take_over)
                assert_true(choice.contested);
        }
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_kind_of_program_gets_its_signal),
        cmocka_unit_test(no_choice_takes_a_signal_from_the_program),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
