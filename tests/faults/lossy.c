/* Stores whole entries and reads them back, but loses or changes some in the way that -DFAULT='"..."' names.
 * It says nothing of that, unless SAYS_SO is defined. Its file has each entry's struct, and then its texts. */
#define _GNU_SOURCE
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
#include "dirtygate.h"

#define IS(fault) (strcmp(FAULT, fault) == 0)
#define TEXTS(e)                                                                                            \
    {&e.job_id, &e.job_name,   &e.operator_name, &e.dirty_data, &e.error_message, &e.field_name, &e.entry_id, \
     &e.source, &e.error_code, &e.errors,        &e.attributes, &e.display_data,  &e.display_message, &e.raw}
enum { COUNT = 14 };

static int is_same(dg_str one, dg_str other) {
    return one.len == other.len && (one.len == 0 || !memcmp(one.ptr, other.ptr, one.len));
}

static void cut_at(dg_str *text, int byte) {
    const uint8_t *found = text->len ? memchr(text->ptr, byte, text->len) : NULL;
    if (found) text->len = found - text->ptr;
}

static int32_t open_file(const dg_host *host, const dg_pair *config, size_t count, void **instance,
                         const dg_reply *reply) {
    (void)host, (void)count, (void)reply;
    char *path = strndup((const char *)config[0].value.ptr, config[0].value.len);
    FILE *file = IS("memory-only") ? tmpfile() : fopen(path, IS("empties-on-open") ? "w+" : "a+");
    if (file && IS("own-offset") && (file = freopen(path, "r+", file))) fseek(file, 0, SEEK_END);
    if (!file && IS("hides-errors")) file = tmpfile();
    free(path);
    return (*instance = file) ? DG_OK : DG_RETRY;
}

static int is_dropped(const dg_batch *batch, size_t index) {
    static int batches;
    batches += index == 0;
    const dg_entry *entry = &batch->entries[index];
    return IS("drops-all") || (IS("drops-past-1000") && index >= 1000) || (IS("drops-a-batch") && batches == 20) ||
           (IS("drops-huge") && entry->dirty_data.len > 1 << 20) ||
           (IS("drops-repeats") && batch->flags & DG_BATCH_REPEAT) ||
           (IS("keyed-by-position") && index > 0 && entry->record_no == entry[-1].record_no) ||
           (IS("drops-equal") && index > 0 && is_same(entry->dirty_data, entry[-1].dirty_data));
}

static dg_entry changed(dg_entry entry) {
    if (IS("cuts-long") && entry.dirty_data.len > 65536) entry.dirty_data.len = 65536;
    if (IS("cuts-message") && entry.error_message.len > 4000) entry.error_message.len = 4000;
    if (IS("cuts-at-nul")) cut_at(&entry.field_name, 0);
    if (IS("cuts-at-line-end")) cut_at(&entry.error_message, '\n');
    while (IS("trims") && entry.dirty_data.len && entry.dirty_data.ptr[entry.dirty_data.len - 1] == ' ')
        entry.dirty_data.len--;
    if (IS("stores-masked")) entry.dirty_data = entry.display_data;
    if (IS("cuts-code") && entry.error_code.len > 8) entry.error_code.len = 8;
    if (IS("no-raw")) entry.raw = (dg_str){NULL, 0};
    if (IS("no-attributes")) entry.attributes = (dg_str)DG_STR("{}");
    if (IS("whole-seconds")) entry.create_time -= entry.create_time % 1000000;
    if (IS("32-bits")) entry.byte_offset = (int32_t)entry.byte_offset;
    if (IS("zero-for-none") && entry.line_no < 0) entry.line_no = 0;
    return entry;
}

static int32_t write_batch(void *file, const dg_batch *batch, const dg_reply *reply) {
    (void)reply;
    for (size_t i = 0; i < batch->len; i++) {
        if (is_dropped(batch, i)) {
#ifdef SAYS_SO
            reply->partial(reply->context, i);
#endif
            continue;
        }
        dg_entry entry = changed(batch->entries[i]);
        dg_str *texts[COUNT] = TEXTS(entry);
        fwrite(&entry, sizeof entry, 1, file);
        for (int at = 0; at < COUNT; at++)
            if (texts[at]->len) fwrite(texts[at]->ptr, 1, texts[at]->len, file);
    }
    return IS("buffers") || fflush(file) == 0 ? DG_OK : DG_RETRY;
}

static int32_t read_entries(void *file, dg_str job_name, const dg_visitor *visitor, const dg_reply *reply) {
    (void)reply;
    static uint8_t bytes[COUNT][8 << 20];
    dg_entry entry;
    dg_str *texts[COUNT] = TEXTS(entry);
    fseek(file, 0, SEEK_END);
    long end = ftell(file);
    rewind(file);
    while (fread(&entry, sizeof entry, 1, file)) {
        for (int at = 0; at < COUNT; at++) {
            size_t len = texts[at]->len;
            if (len > sizeof bytes[at] || fread(bytes[at], 1, len, file) != len) return DG_OK;
            texts[at]->ptr = len ? bytes[at] : NULL;
        }
        if (IS("forgets-old") && ftell(file) < end - (16 << 20)) continue;
        if (is_same(entry.job_name, job_name) && !visitor->visit(visitor->context, &entry)) break;
    }
    return DG_OK;
}

static int32_t close_file(void *file, const dg_reply *reply) {
    (void)reply;
    return fclose(file) ? DG_RETRY : DG_OK;
}

static int32_t delete_entries(void *file, dg_str job_name, const dg_str *ids, size_t len, const dg_reply *reply) {
    (void)job_name, (void)ids, (void)len, (void)reply;
    return IS("deletes-all") && ftruncate(fileno(file), 0) ? DG_RETRY : DG_OK;
}

static const void *extension(dg_str name) {
    static const dg_deleting deleting = {delete_entries};
    if ((IS("deletes-none") || IS("deletes-all")) && is_same(name, (dg_str)DG_STR("dirtygate.delete.1"))) return &deleting;
    static const dg_reading reading = {read_entries};
    return is_same(name, (dg_str)DG_STR("dirtygate.read.1")) ? &reading : NULL;
}

static const dg_setting settings[] = {{DG_STR("path"), DG_STR("The file"), DG_STR("lossy.bin"), DG_PATH, 0}};

static const dg_table table = {
    .abi_version = DG_ABI_VERSION, .size = sizeof table, .name = DG_STR("lossy"),
    .settings = settings, .settings_len = 1,
    .open = open_file, .write = write_batch, .close = close_file, .extension = extension,
};

const dg_table *dirtygate_collector(void) { return &table; }
