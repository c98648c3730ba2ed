#include "comm/verbs/ibv.h"

#include "util/system.h"

sa2a_ibv_t sa2a_ibv;

sa2a_status_t sa2a_ibv_load(void)
{
#define SYMBOL(name, version) {#name, offsetof(sa2a_ibv_t, name), "IBVERBS_" version},
    static const sa2a_symbol_t symbols[] = {SA2A_IBV_FUNCTIONS(SYMBOL)};
    static sa2a_library_t library = {"verbs library", "libibverbs.so.1", symbols,
                                     SA2A_COUNT_OF(symbols), &sa2a_ibv};
    return sa2a_library_load(&library);
}
