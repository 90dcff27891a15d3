/* A collector that offers reading back. It stores entries in "entries.bin": each struct, then its texts. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include "dirtygate.h"

#define TEXTS(e)                                                                                            \
    {&e.job_id, &e.job_name,   &e.operator_name, &e.dirty_data, &e.error_message, &e.field_name, &e.entry_id, \
     &e.source, &e.error_code, &e.errors,        &e.attributes, &e.display_data,  &e.display_message, &e.raw}
enum { COUNT = 14 };

static int is_same(dg_str one, dg_str other) {
    return one.len == other.len && !memcmp(one.ptr, other.ptr, one.len);
}

static int32_t open_file(const dg_host *host, const dg_pair *config, size_t count, void **instance,
                         const dg_reply *reply) {
    (void)host, (void)config, (void)count, (void)reply;
    return (*instance = fopen("entries.bin", "a+")) ? DG_OK : DG_RETRY;
}

/* Stores each batch twice, as a repeated delivery would. */
static int32_t write_batch(void *file, const dg_batch *batch, const dg_reply *reply) {
    (void)reply;
    for (size_t i = 0; i < 2 * batch->len; i++) {
        dg_entry entry = batch->entries[i % batch->len];
        dg_str *texts[COUNT] = TEXTS(entry);
        fwrite(&entry, sizeof entry, 1, file);
        for (int at = 0; at < COUNT; at++)
            if (texts[at]->len) fwrite(texts[at]->ptr, 1, texts[at]->len, file);
    }
    return fflush(file) ? DG_RETRY : DG_OK;
}

static int32_t read_entries(void *file, dg_str job_name, const dg_visitor *visitor, const dg_reply *reply) {
    static uint8_t bytes[COUNT][4096];
    dg_entry entry;
    dg_str *texts[COUNT] = TEXTS(entry);
    rewind(file);
    while (fread(&entry, sizeof entry, 1, file)) {
        for (int at = 0; at < COUNT; at++) {
            size_t len = texts[at]->len;
            if (len > sizeof bytes[at] || fread(bytes[at], 1, len, file) != len) {
                reply->error(reply->context, (dg_str)DG_STR("entries.bin is torn"));
                return DG_RETRY;
            }
            texts[at]->ptr = len ? bytes[at] : NULL;
        }
        if (is_same(entry.job_name, job_name) && !visitor->visit(visitor->context, &entry)) break;
    }
    return DG_OK;
}

static int32_t close_file(void *file, const dg_reply *reply) {
    (void)reply;
    return fclose(file) ? DG_RETRY : DG_OK;
}

static const void *extension(dg_str name) {
    static const dg_reading reading = {read_entries};
    return is_same(name, (dg_str)DG_STR("dirtygate.read.1")) ? &reading : NULL;
}

static const dg_table table = {
    .abi_version = DG_ABI_VERSION, .size = sizeof table, .name = DG_STR("binary"),
    .open = open_file, .write = write_batch, .close = close_file, .extension = extension,
};

const dg_table *dirtygate_collector(void) { return &table; }
