/* Appends each dirty record to a file, as a line. */
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
#include "dirtygate.h"

static int32_t fail(const dg_reply *reply) {
    const char *why = strerror(errno);
    reply->error(reply->context, (dg_str){(const uint8_t *)why, strlen(why)});
    return DG_RETRY;
}

static int32_t open_file(const dg_host *host, const dg_pair *config, size_t count, void **instance,
                         const dg_reply *reply) {
    (void)host, (void)count; /* The one setting has a default, so it is always there. */
    char *path = strndup((const char *)config[0].value.ptr, config[0].value.len);
    *instance = path ? fopen(path, "a") : NULL;
    free(path);
    return *instance ? DG_OK : fail(reply);
}

static int32_t write_batch(void *file, const dg_batch *batch, const dg_reply *reply) {
    for (size_t i = 0; i < batch->len; i++) {
        fwrite(batch->entries[i].dirty_data.ptr, 1, batch->entries[i].dirty_data.len, file);
        fputc('\n', file);
    }
    /* DG_OK says that the batch would survive a power loss. */
    return fflush(file) || ferror(file) || fsync(fileno(file)) ? fail(reply) : DG_OK;
}

static int32_t close_file(void *file, const dg_reply *reply) { return fclose(file) ? fail(reply) : DG_OK; }

static const dg_setting path = {DG_STR("path"), DG_STR("The file"), DG_STR("frozen.txt"), DG_PATH, 0};
static const dg_table table = {
    .abi_version = DG_ABI_VERSION, .size = sizeof table,
    .name = DG_STR("frozen"), .version = DG_STR("0.1.0"),
    .description = DG_STR("Appends each dirty record to a file"),
    .settings = &path, .settings_len = 1,
    .open = open_file, .write = write_batch, .close = close_file,
};

const dg_table *dirtygate_collector(void) { return &table; }
