#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "analyze/symbolize/demangle.h"

static void test_symbols_become_functions_and_signatures(void **state)
{
    static const char *const cases[][3] = {
        {"parse", "parse", NULL},
        {"parse.cold", "parse", NULL},
        {"parse.part.0.isra.0.cold", "parse", NULL},
        {"parse.lto_priv.0", "parse", NULL},
        {"parse.llvm.123456", "parse", NULL},
        {"nested.1", "nested", NULL},
        {"main._omp_fn.1.cold", "main._omp_fn.1", NULL},
        {".omp_outlined.", ".omp_outlined.", NULL},
        {"fopen@@GLIBC_2.2.5", "fopen", NULL},
        {"_Zebra", "_Zebra", NULL},
        {"_ZNK1a1B3getEi.constprop.0", "a::B::get", "a::B::get(int) const"},
        {"_ZN1a1BD0Ev@@V1", "a::B::~B", "a::B::~B()"},
        {"_Z3maxIiET_S0_S0_", "max<int>", "int max<int>(int, int)"},
        {"_Z4nameB5cxx11v", "name", "name[abi:cxx11]()"},
        {"_ZN1FclEi", "F::operator()", "F::operator()(int)"},
        {"_Z4worki._omp_fn.0", "work._omp_fn.0", "work(int)._omp_fn.0"},
        {"_ZThn8_N1B3runEi", "non-virtual thunk to B::run", "non-virtual thunk to B::run(int)"},
        {"_ZN4core3fmt5write17h0123456789abcdefE.llvm.77", "core::fmt::write", NULL},
        {"_ZN26_$LT$a..B$u20$as$u20$C$GT$1f17h0123456789abcdefE.cold", "<a::B as C>::f", NULL},
        {"_RNvNtCs1234_6ledger5books5tally", "ledger::books::tally", NULL},
        {"camlLedger__entry", "Ledger.entry", NULL},
        {"camlStdlib__List__fold_left_380", "Stdlib.List.fold_left", NULL},
        {"camlStdlib__List.fold_left_380", "Stdlib.List.fold_left", NULL},
        {"camlDune__exe__Main.sum__2_84", "Main.sum__2", NULL},
        {"camlLedger__entry$27_154", "Ledger.entry'", NULL},
        {"camlLedger__$2b$21_81", "Ledger.(+!)", NULL},
        {"camlLedger.fun_166", "Ledger.(fun)", NULL},
        {"caml_call_gc", "caml_call_gc", NULL},
        {"_D4shop3app4Cart5totalMxFiZl.cold", "shop.app.Cart.total",
         "shop.app.Cart.total(int) const"},
        {"_D4shop3app__T3bigTiZQhFiZ5innerMFlZl", "shop.app.big!(int).inner",
         "shop.app.big!(int).big(int).inner(long)"},
        {"_DYNAMIC", "_DYNAMIC", NULL},
        {"uv__run", "uv__run", NULL},
    };
    SP_AUTO_ARENA struct sp_arena arena = {0};
    (void)state;
    for (size_t i = 0; i < SP_COUNT_OF(cases); i++) {
        struct sp_function_name name = {0};
        assert_null(sp_demangle(cases[i][0], &arena, &name));
        assert_string_equal(name.function, cases[i][1]);
        assert_string_equal(name.signature ? name.signature : "-", cases[i][2] ? cases[i][2] : "-");
    }
}

/* Each level names the one before twice, so the whole would have 2^30 parts. */
static void test_a_name_that_explodes_stays_mangled(void **state)
{
    SP_AUTO_ARENA struct sp_arena arena = {0};
    SP_AUTO_BUFFER struct sp_buffer symbol = {0};
    struct sp_function_name name;
    (void)state;
    sp_buffer_text(&symbol, "_Z1fI1PIiiE");
    for (const char *level = "123456789ABCDEFGHIJKLMNOPQRSTU"; *level; level++)
        sp_buffer_printf(&symbol, "S0_IS%c_S%c_E", *level, *level);
    sp_buffer_text(&symbol, "Evv");
    assert_null(sp_demangle(sp_buffer_string(&symbol), &arena, &name));
    assert_string_equal(name.function, sp_buffer_string(&symbol));
}

static void test_internal_linkage(void **state)
{
    (void)state;
    assert_true(sp_has_internal_linkage("_ZL4helpv"));
    assert_true(sp_has_internal_linkage("_ZN4shopL4helpEv"));
    assert_true(sp_has_internal_linkage("_ZN12_GLOBAL__N_14helpEv"));
    assert_false(sp_has_internal_linkage("_ZN4List4LoadEv.isra.0"));
    assert_false(sp_has_internal_linkage("_ZN999List"));
}

static void test_go_names(void **state)
{
    static const char *const cases[][2] = {
        {"runtime.memmove.abi0", "runtime.memmove"},
        {"main.init.0", "main.init.0"},
        {"main.(*List[go.shape.[]int]).clone", "main.(*List[...]).clone"},
        {"type..eq.[2]string", "type..eq.[2]string"},
    };
    SP_AUTO_ARENA struct sp_arena arena = {0};
    (void)state;
    for (size_t i = 0; i < SP_COUNT_OF(cases); i++) {
        struct sp_function_name name;
        assert_null(sp_name_as_go_does(cases[i][0], &arena, &name));
        assert_string_equal(name.function, cases[i][1]);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_symbols_become_functions_and_signatures),
        cmocka_unit_test(test_a_name_that_explodes_stays_mangled),
        cmocka_unit_test(test_internal_linkage),
        cmocka_unit_test(test_go_names),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
