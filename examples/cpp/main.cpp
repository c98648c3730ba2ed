// sa2a from C++17: handles in unique_ptr, errors as exceptions, lambdas as callbacks, and a vector
// that is moved into an exchange. Two loopback ranks; it needs no launcher and no GPU.
#include <sa2a/cuda.h>
#include <sa2a/mpi.h>
#include <sa2a/sa2a.h>

#include <cstdlib>
#include <future>
#include <iostream>
#include <memory>
#include <numeric>
#include <stdexcept>
#include <vector>

#if SA2A_VERSION < SA2A_VERSION_OF(0, 1, 0)
#error "this program needs sa2a 0.1 or later"
#endif

static_assert(sa2a_status_t{-1000} < 0 && sa2a_memory_kind_t{1000} > 0 &&
                  sa2a_log_level_t{1000} > 0,
              "the enums that the library gives can hold a later version's values");

namespace
{

constexpr int timeout_ms = 30000;

struct Release {
    void operator()(sa2a_comm_t *comm) const
    {
        sa2a_comm_close(comm, timeout_ms);
    }
    void operator()(sa2a_exchange_t *ex) const
    {
        sa2a_exchange_destroy(ex);
    }
    void operator()(sa2a_batch_t *batch) const
    {
        sa2a_batch_release(batch);
    }
};

template <typename Handle> using Owned = std::unique_ptr<Handle, Release>;
using Column = std::vector<double>;
using Outcome = std::promise<sa2a_status_t>;

// False at SA2A_END.
bool check(sa2a_status_t status)
{
    if (status != SA2A_OK && status != SA2A_END)
        throw std::runtime_error(sa2a_last_error()->text);
    return status == SA2A_OK;
}

Owned<sa2a_exchange_t> start(sa2a_comm_t *comm, const std::vector<int> &srcs,
                             const std::vector<int> &dsts, Outcome &outcome)
{
    sa2a_exchange_params_t params{};
    params.struct_size = sizeof(params);
    params.srcs = srcs.data();
    params.n_srcs = srcs.size();
    params.dsts = dsts.data();
    params.n_dsts = dsts.size();
    params.user = &outcome;
    params.done = [](sa2a_exchange_t *, sa2a_status_t status, void *user) noexcept {
        static_cast<Outcome *>(user)->set_value(status);
    };
    sa2a_exchange_t *ex = nullptr;
    check(sa2a_exchange_create(comm, &params, &ex));
    return Owned<sa2a_exchange_t>(ex);
}

void insert(sa2a_exchange_t *ex, int dst, Column column)
{
    auto owner = std::make_unique<Column>(std::move(column));
    auto destroy = [](void *arg, void *, size_t) noexcept { delete static_cast<Column *>(arg); };
    check(sa2a_insert_wrapped(ex, dst, nullptr, 0, owner->data(), owner->size() * sizeof(double),
                              destroy, owner.get()));
    static_cast<void>(owner.release()); // only an insert that succeeds takes it
}

Column extract(sa2a_exchange_t *ex, int src)
{
    Column column;
    for (sa2a_batch_t *next = nullptr; check(sa2a_extract(ex, src, timeout_ms, &next));) {
        Owned<sa2a_batch_t> batch(next);
        for (sa2a_chunk_t chunk; check(sa2a_batch_next(batch.get(), &chunk));) {
            const auto *values = static_cast<const double *>(chunk.data);
            column.insert(column.end(), values, values + chunk.len / sizeof(double));
        }
    }
    return column;
}

void run()
{
    // A future makes no call to sa2a, so it relies on the progress thread.
    const sa2a_setting_t setting{"SA2A_PROGRESS", "thread"};
    sa2a_comm_params_t params{};
    params.struct_size = sizeof(params);
    params.settings = &setting;
    params.n_settings = 1;
    sa2a_comm_t *comms[2];
    check(sa2a_comm_create_loopback(&params, 2, comms));
    const Owned<sa2a_comm_t> first(comms[0]), second(comms[1]);

    Column column(100000);
    std::iota(column.begin(), column.end(), 0.5);
    Outcome sent, received;
    auto sender = start(first.get(), {}, {1}, sent);
    auto receiver = start(second.get(), {0}, {}, received);
    insert(sender.get(), 1, column);
    check(sa2a_insert_finished(sender.get()));
    check(sa2a_insert_finished(receiver.get()));

    if (sent.get_future().get() != SA2A_OK || received.get_future().get() != SA2A_OK)
        throw std::runtime_error("the exchange failed");
    if (extract(receiver.get(), 0) != column)
        throw std::runtime_error("the column changed on its way");
    std::cout << "cpp: " << column.size() << " values arrived through sa2a " << sa2a_version()
              << '\n';
}

} // namespace

int main()
{
    try {
        run();
        return EXIT_SUCCESS;
    } catch (const std::exception &error) {
        std::cerr << "cpp: " << error.what() << '\n';
        return EXIT_FAILURE;
    }
}
