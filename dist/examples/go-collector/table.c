/* The collector's table. It is in C because the host keeps it, and C may not keep a pointer into Go's memory. */
#include "_cgo_export.h"

/* Go can't call a C function pointer. */
void reply_error(dg_reply *reply, char *text, size_t len) {
    reply->error(reply->context, (dg_str){(const uint8_t *)text, len});
}

/* cgo has no const, and the instance is a Go handle, so these three adapt the types. */
static int32_t open_file(const dg_host *host, const dg_pair *config, size_t count, void **instance,
                         const dg_reply *reply) {
    (void)host;
    uintptr_t handle = 0;
    int32_t status = openFile((dg_pair *)config, count, &handle, (dg_reply *)reply);
    *instance = (void *)handle;
    return status;
}

static int32_t write_batch(void *instance, const dg_batch *batch, const dg_reply *reply) {
    return writeBatch((uintptr_t)instance, (dg_batch *)batch, (dg_reply *)reply);
}

static int32_t close_file(void *instance, const dg_reply *reply) {
    return closeFile((uintptr_t)instance, (dg_reply *)reply);
}

static const dg_setting path = {DG_STR("path"), DG_STR("The file"), DG_STR("golines.txt"), DG_PATH, 0};
static const dg_table table = {
    .abi_version = DG_ABI_VERSION, .size = sizeof table,
    .name = DG_STR("golines"), .version = DG_STR("0.1.0"),
    .description = DG_STR("Appends each dirty record to a file, from Go"),
    .settings = &path, .settings_len = 1,
    .open = open_file, .write = write_batch, .close = close_file,
};

const dg_table *dirtygate_collector(void) { return &table; }
