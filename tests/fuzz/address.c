/* The address parser. The input is what a rank is told is its peer's address. */
#include "comm/address.h"
#include "fuzz.h"

enum { PEER = 1, N_RANKS = 3 };

static void check_accepted(const sa2a_address_t *own, const sa2a_address_t *address,
                           const uint8_t *bytes, size_t size)
{
    REQUIRE(sa2a_address_len(address) == size && size <= SA2A_ADDRESS_MAX);
    REQUIRE(memcmp(address, bytes, size) == 0);
    REQUIRE(address->magic == own->magic && address->version == own->version);
    REQUIRE(address->transport == own->transport || (address->tcp_len > 0 && own->tcp_len > 0));
    REQUIRE(sa2a_address_tcp(address) + address->tcp_len == (const uint8_t *)address + size);
    REQUIRE(address->rank == PEER && address->n_ranks == N_RANKS);
}

static void parse(const uint8_t *data, size_t size, uint32_t own_tcp_len)
{
    const sa2a_comm_params_t params = {.n_ranks = N_RANKS, .transport = SA2A_TRANSPORT_UCX};
    sa2a_address_t own;
    REQUIRE(sa2a_address_init(&own, &params) == SA2A_OK);
    own.transport = SA2A_TRANSPORT_UCX;
    own.tcp_len = own_tcp_len;

    uint8_t *bytes = input_isolate(&(input_t){data, size}, size);
    sa2a_address_t *address = NULL;
    sa2a_status_t status = sa2a_address_parse(&own, PEER, bytes, size, &address);
    if (status == SA2A_OK) {
        check_accepted(&own, address, bytes, size);
    } else {
        REQUIRE(status == SA2A_ERR_INVALID || status == SA2A_ERR_MISMATCH);
        REQUIRE(address == NULL && sa2a_last_error()->peer == PEER);
    }
    free(address);
    free(bytes);
}

/* The rank that parses it prefers UCX, first without TCP to fall back on and then with it. */
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    parse(data, size, 0);
    parse(data, size, 32);
    return 0;
}
