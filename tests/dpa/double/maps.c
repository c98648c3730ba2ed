/* Memory maps. No key is used twice, and an import has a key of its own. */
#include "dpa/double/state.h"

struct doca_mmap {
    object_t base;
    struct doca_mmap *next;
    uint8_t *bytes; /* NULL for an import */
    size_t len;
    uint32_t permissions, key, imported_key;
    blob_t blob;
};

static struct doca_mmap *maps;
static uint32_t n_keys;

static struct doca_mmap *find(uint32_t key)
{
    struct doca_mmap *map = maps;
    while (map != NULL && map->key != key)
        map = map->next;
    return map;
}

uint8_t *double_map_range(uint32_t key, size_t *len_p)
{
    const struct doca_mmap *map = find(key);
    CHECK_THAT(map != NULL && map->bytes != NULL, "the double objects to a window on no map");
    double_require(((const struct doca_dev *)map->base.used[0])->is_pf,
                   "a window on a map of no physical function");
    *len_p = map->len;
    return map->bytes;
}

uint8_t *double_resolve(uint32_t key, uint64_t address, size_t len, uint32_t permissions)
{
    const struct doca_mmap *map = find(key);
    uint64_t offset = map != NULL ? address - (uintptr_t)map->bytes : 0;
    bool allowed = map != NULL && map->bytes != NULL && (permissions & ~map->permissions) == 0 &&
                   offset <= map->len && len <= map->len - offset;
    double_require(allowed, "an access that its map does not allow");
    return allowed ? map->bytes + offset : NULL;
}

uint32_t double_imported_key(uint32_t key)
{
    const struct doca_mmap *map = find(key);
    double_require(map != NULL && map->bytes == NULL, "a write to a map that was not imported");
    return map != NULL ? map->imported_key : 0;
}

static doca_error_t create(const char *call, object_t *device, struct doca_mmap **map_p)
{
    doca_error_t result = double_create(call, device, sizeof(**map_p), map_p);
    if (result != DOCA_SUCCESS)
        return result;
    double_lock();
    (*map_p)->base.required = HAS_RANGE | HAS_OWNER;
    (*map_p)->key = ++n_keys;
    (*map_p)->next = maps;
    maps = *map_p;
    double_unlock();
    return DOCA_SUCCESS;
}

doca_error_t doca_mmap_create(struct doca_mmap **map_p)
{
    return create(__func__, NULL, map_p);
}

doca_error_t doca_mmap_set_permissions(struct doca_mmap *map, uint32_t permissions)
{
    map->permissions = permissions;
    return double_configure(__func__, &map->base, 0, NULL);
}

doca_error_t doca_mmap_set_memrange(struct doca_mmap *map, void *bytes, size_t len)
{
    map->bytes = bytes;
    map->len = len;
    return double_configure(__func__, &map->base, HAS_RANGE, NULL);
}

doca_error_t doca_mmap_add_dev(struct doca_mmap *map, struct doca_dev *device)
{
    return double_configure(__func__, &map->base, HAS_OWNER, &device->base);
}

doca_error_t doca_mmap_start(struct doca_mmap *map)
{
    return double_start(__func__, &map->base);
}

static bool is_started_on(const struct doca_mmap *map, const struct doca_dev *device)
{
    return map->base.started && map->base.used[0] == &device->base;
}

doca_error_t doca_mmap_export_rdma(struct doca_mmap *map, const struct doca_dev *device,
                                   const void **blob_p, size_t *len_p)
{
    double_blob_export(&map->blob, map->key, blob_p, len_p);
    return double_admit(__func__, is_started_on(map, device) &&
                                      (map->permissions & DOCA_ACCESS_FLAG_RDMA_WRITE));
}

doca_error_t doca_mmap_create_from_export(const union doca_data *user_data, const void *blob,
                                          size_t len, struct doca_dev *device,
                                          struct doca_mmap **map_p)
{
    (void)user_data;
    doca_error_t result = create(__func__, &device->base, map_p);
    if (result == DOCA_SUCCESS) {
        (*map_p)->imported_key = (uint32_t)double_blob_import(blob, len);
        (*map_p)->base.started = true;
    }
    return result;
}

doca_error_t doca_mmap_dev_get_dpa_handle(struct doca_mmap *map, const struct doca_dev *device,
                                          uint32_t *key_p)
{
    *key_p = map->key;
    return double_admit(__func__, is_started_on(map, device));
}

doca_error_t doca_mmap_destroy(struct doca_mmap *map)
{
    double_lock();
    struct doca_mmap **link = &maps;
    while (*link != map)
        link = &(*link)->next;
    *link = map->next;
    double_unlock();
    return double_destroy(__func__, &map->base);
}
