/* The peer: rapidsmpf's SparseAlltoall and Shuffler, on its UCXX communicator. It has a pool of
 * device memory, a pool of pinned memory to spill to, and a progress thread that yields instead of
 * sleeping. RAPIDSMPF_UCXX_PROGRESS_MODE and the other RAPIDSMPF_ variables hold. */
#include <mpi.h>
#include <rapidsmpf/coll/sparse_alltoall.hpp>
#include <rapidsmpf/communicator/ucxx.hpp>
#include <rapidsmpf/shuffler/shuffler.hpp>
#include <rmm/mr/cuda_memory_resource.hpp>
#include <rmm/mr/pool_memory_resource.hpp>

extern "C" {
#include "device/method.h"
}

namespace
{

namespace mpf = rapidsmpf;

std::shared_ptr<mpf::ucxx::UCXX> comm;
std::shared_ptr<mpf::BufferResource> resource;

/* The wheels are built without MPI, so this passes the first rank's address round by itself. */
int open_comm()
{
    auto settings = mpf::config::get_environment_variables();
    settings.emplace("UCXX_PROGRESS_MODE", "polling");
    auto join = [&](std::optional<mpf::ucxx::RemoteAddress> root, int n_ranks) {
        return std::make_shared<mpf::ucxx::UCXX>(
            mpf::ucxx::init(nullptr, n_ranks, std::move(root), mpf::config::Options(settings)),
            std::make_shared<mpf::ProgressThread>(mpf::Statistics::disabled(), mpf::Duration{0}),
            mpf::Logger::create());
    };

    int rank, n_ranks;
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &n_ranks);
    std::string root;
    if (rank == 0) {
        comm = join(std::nullopt, n_ranks);
        root = std::get<std::shared_ptr<ucxx::Address>>(comm->listener_address().address)
                   ->getStringView();
    }
    int len = static_cast<int>(root.size());
    MPI_Bcast(&len, 1, MPI_INT, 0, MPI_COMM_WORLD);
    root.resize(static_cast<size_t>(len));
    MPI_Bcast(root.data(), len, MPI_CHAR, 0, MPI_COMM_WORLD);
    if (rank != 0)
        comm = join(ucxx::AddressBuilder(root).build(), n_ranks);
    comm->barrier();
    return comm->rank();
}

void close_comm()
{
    comm->barrier();
    MPI_Barrier(MPI_COMM_WORLD);
    comm.reset();
}

/* The pools start large enough not to grow in the default work. The device's lasts until the
 * process ends, because UCX keeps the mappings of its peers' pools. */
void begin(const device_work_t *work)
{
    static auto *pool = new rmm::mr::pool_memory_resource(rmm::mr::cuda_memory_resource{}, 1 << 30);
    std::optional<mpf::PinnedPoolProperties> pinned;
    std::unordered_map<mpf::MemoryType, int64_t> limits;
    if (work->device_budget != 0) {
        pinned = {.initial_pool_size = 2 * device_n_slots(work) * work->len};
        limits[mpf::MemoryType::DEVICE] = static_cast<int64_t>(work->device_budget);
    }
    resource = mpf::BufferResource::create(*pool, pinned, limits);
}

void end(const device_work_t *)
{
    resource.reset();
}

mpf::PackedData write_chunk(const device_work_t *work, mpf::MemoryReservation &reservation, int dst,
                            uint64_t slot)
{
    auto data = resource->make_buffer(work->len, work->gpu->stream, reservation);
    data->write_access([&](std::byte *bytes, cuda::stream_ref) {
        work->gpu->set(bytes, device_byte(work, dst, slot), work->len);
    });
    const auto *meta = reinterpret_cast<const uint8_t *>(&slot);
    return {std::make_unique<std::vector<uint8_t>>(meta, meta + sizeof(slot)), std::move(data)};
}

mpf::MemoryReservation reserve(size_t len)
{
    return resource->reserve_device_memory_and_spill(len, mpf::AllowOverbooking::YES);
}

/* Each chunk is read on its own stream, which orders the read after its arrival and before its
 * memory is reused. */
void read_chunks(const device_work_t *work, const std::vector<mpf::PackedData> &chunks)
{
    for (const mpf::PackedData &chunk : chunks) {
        size_t len = chunk.data->size;
        RAPIDSMPF_CUDA_TRY(
            cudaMemcpyAsync(device_place(work, chunk.metadata->data(), chunk.metadata->size(), len),
                            chunk.data->data(), len, cudaMemcpyDefault, chunk.stream().get()));
    }
}

/* An op id may be used again only when every rank has finished with it. */
mpf::OpID op_id(const device_work_t *work)
{
    return static_cast<mpf::OpID>(work->round % 128);
}

void exchange(const device_work_t *work)
{
    std::vector<mpf::Rank> peers;
    for (int i = 1; i < work->n_ranks; i++)
        peers.push_back((comm->rank() + i) % work->n_ranks);
    mpf::coll::SparseAlltoall ex(comm, op_id(work), resource.get(), peers, peers);
    auto reservation = reserve(device_n_slots(work) * work->len);
    for (mpf::Rank dst : peers) {
        for (size_t i = 0; i < work->n_chunks; i++)
            ex.insert(dst, write_chunk(work, reservation, dst,
                                       device_exchange_slot(work, comm->rank(), dst, i)));
    }
    ex.insert_finished();
    ex.wait();
    for (mpf::Rank src : peers)
        read_chunks(work, ex.extract(src));
    RAPIDSMPF_CUDA_TRY(cudaDeviceSynchronize());
}

void shuffle(const device_work_t *work)
{
    mpf::shuffler::Shuffler shuffler(comm, op_id(work), work->n_partitions, resource.get());
    for (size_t i = 0; i < work->n_chunks; i++) {
        auto reservation = reserve(work->n_partitions * work->len);
        std::unordered_map<mpf::shuffler::PartID, mpf::PackedData> chunks;
        for (uint32_t p = 0; p < work->n_partitions; p++)
            chunks.emplace(p, write_chunk(work, reservation, static_cast<int>(p) % work->n_ranks,
                                          device_shuffle_slot(work, comm->rank(), p, i)));
        shuffler.insert(std::move(chunks));
    }
    shuffler.insert_finished();
    shuffler.wait();
    for (mpf::shuffler::PartID p : shuffler.local_partitions())
        read_chunks(work, shuffler.extract(p));
    RAPIDSMPF_CUDA_TRY(cudaDeviceSynchronize());
}

} // namespace

const device_method_t device_rapidsmpf = {"rapidsmpf", open_comm, begin,     exchange,
                                          shuffle,     end,       close_comm};
