/* Regions as DOCA memory maps. A map's handle means something only to the process that has it, so
 * a peer gets the map's export, and makes a handle of its own. */
#include "comm/verbs/doca/host.h"

static sa2a_status_t finish(sa2a_region_t *region, struct doca_mmap *map, bool made)
{
    struct doca_dev *device = sa2a_doca_of(region->card)->device;
    if (made && SA2A_DOCA(doca_mmap_dev_get_dpa_handle, map, device, &region->lkey)) {
        region->handle = map;
        region->rkey = region->lkey;
        return SA2A_OK;
    }
    if (map != NULL)
        doca_mmap_destroy(map);
    return sa2a_doca_status(false);
}

sa2a_status_t sa2a_doca_enrol(sa2a_region_t *region, const void *bytes, size_t len,
                              sa2a_access_t access)
{
    static const uint32_t permissions[] = {
        [SA2A_ACCESS_SEND] = DOCA_ACCESS_FLAG_LOCAL_READ_ONLY,
        [SA2A_ACCESS_RECEIVE] = DOCA_ACCESS_FLAG_LOCAL_READ_WRITE,
        [SA2A_ACCESS_REMOTE_WRITE] =
            DOCA_ACCESS_FLAG_LOCAL_READ_WRITE | DOCA_ACCESS_FLAG_RDMA_WRITE};
    struct doca_dev *device = sa2a_doca_of(region->card)->device;
    struct doca_mmap *map = NULL;
    bool made = SA2A_DOCA(doca_mmap_create, &map) &&
                SA2A_DOCA(doca_mmap_set_permissions, map, permissions[access]) &&
                SA2A_DOCA(doca_mmap_set_memrange, map, sa2a_hca_unconst(bytes), len) &&
                SA2A_DOCA(doca_mmap_add_dev, map, device) && SA2A_DOCA(doca_mmap_start, map);
    if (made && access == SA2A_ACCESS_REMOTE_WRITE)
        made = SA2A_DOCA(doca_mmap_export_rdma, map, device, &region->blob, &region->blob_len) &&
               sa2a_doca_blob_fits("doca_mmap_export_rdma", region->blob_len);
    return finish(region, map, made);
}

sa2a_status_t sa2a_doca_import(sa2a_region_t *region, const void *blob, size_t len)
{
    struct doca_dev *device = sa2a_doca_of(region->card)->device;
    struct doca_mmap *map = NULL;
    bool made = SA2A_DOCA(doca_mmap_create_from_export, NULL, blob, len, device, &map);
    return finish(region, map, made);
}

void sa2a_doca_release(sa2a_region_t *region)
{
    doca_mmap_destroy(region->handle);
}
