/* What a job leaves behind when every rank is killed. */
#include "fault/rig/hosts.h"
#include "fault/rig/job.h"

#include <glob.h>
#include <sched.h>
#include <sys/mount.h>
#include <sys/shm.h>

static void die_in_mid_exchange(rank_t *self)
{
    round_t *round = round_open(self->comm, round_all_to_all(self->comm, SOME_CHUNKS));
    round_send_unfinished(round);
    for (int peer = 0; peer < self->n_ranks; peer++)
        round_take_chunks(round, peer);
    rank_barrier(self);
    rank_kill(self->rank);
}

Test(litter, killed_ranks_leave_no_file_and_no_segment)
{
    /* With these to itself, the test knows that whatever turns up there is the job's. */
    if (!hosts_own_mounts() || unshare(CLONE_NEWIPC) != 0 ||
        mount("tmpfs", "/dev/shm", "tmpfs", 0, NULL) != 0 ||
        mount("tmpfs", "/tmp", "tmpfs", 0, NULL) != 0)
        skip_test(SKIP_NO_ROOT, "cannot make mount and IPC namespaces");
    job_run((world_t){.n_ranks = 3, .body = die_in_mid_exchange});

    glob_t found;
    int result = glob("{/dev/shm,/tmp}/{*,.[!.]*}", GLOB_BRACE, NULL, &found);
    cr_assert(result == GLOB_NOMATCH, "%s was left", result == 0 ? found.gl_pathv[0] : "?");
    struct shm_info segments;
    cr_assert(shmctl(0, SHM_INFO, (struct shmid_ds *)&segments) >= 0);
    cr_assert(segments.used_ids == 0, "%d System V segments were left", segments.used_ids);
}
