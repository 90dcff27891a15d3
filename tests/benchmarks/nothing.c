/* A collector that does nothing, so that a benchmark measures the host alone. */
#include "dirtygate.h"

static int32_t open_nothing(const dg_host *host, const dg_pair *config, size_t count, void **instance,
                            const dg_reply *reply) {
    (void)host, (void)config, (void)count, (void)instance, (void)reply;
    return DG_OK;
}

static int32_t write_nothing(void *instance, const dg_batch *batch, const dg_reply *reply) {
    (void)instance, (void)batch, (void)reply;
    return DG_OK;
}

static const dg_table table = {
    .abi_version = DG_ABI_VERSION, .size = sizeof table, .name = DG_STR("nothing"),
    .open = open_nothing, .write = write_nothing,
};

const dg_table *dirtygate_collector(void) { return &table; }
