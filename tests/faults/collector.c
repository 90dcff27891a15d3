/* Appends each dirty record to a file, as a line, and misbehaves in the way that -DFAULT='"..."' names. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>
#include "dirtygate.h"

#ifndef NAME
#define NAME "faulty"
#endif
#ifndef PREFIX
#define PREFIX ""
#endif
#define IS(fault) (strcmp(FAULT, fault) == 0)
#define TEXT(text) (int)(text).len, (const char *)(text).ptr

#ifdef DEPENDENCY
int dependency(void);
int use_dependency(void) { return dependency(); }
#endif

static void segfault(void) {
    int *volatile nowhere = NULL;
    *nowhere = 1;
}

static void hang(void) {
    for (;;) pause();
}

static void *leave(void *unused) {
    (void)unused;
    exit(0);
}

static void exit_on_a_thread(void) {
    pthread_t thread;
    pthread_create(&thread, NULL, leave, NULL);
    hang();
}

/* Whether a fork of this process can end with exit code 0. */
static int can_fork(void) {
    int status = 1;
    pid_t child = fork();
    if (child == 0) _exit(0);
    return waitpid(child, &status, 0) == child && status == 0;
}

/* Swaps blocks of memory with a library that looks up malloc and free in its own dependencies first. */
static void use_driver(void) {
    char *(*swap)(char *);
    *(void **)&swap = dlsym(dlopen("./driver.so", RTLD_NOW | RTLD_DEEPBIND), "swap");
    free(swap(malloc(100)));
}

/* True once in a working directory, however often the process is restarted. */
static int is_first_time(void) { return mkdir("tried", 0700) == 0; }

__attribute__((constructor)) static void load(void) {
    if (IS("segfault-at-load")) segfault();
    if (IS("exit-at-load")) exit(0);
    if (IS("print")) puts("loading");
}

static int32_t open_file(const dg_host *host, const dg_pair *config, size_t count, void **instance,
                         const dg_reply *reply) {
    if (IS("segfault-at-first-open") && is_first_time()) segfault();
    if (IS("hang-at-first-open") && is_first_time()) hang();
    if (IS("unknown-extension") && host->extension((dg_str)DG_STR("example.future"))) return DG_REFUSED;
    if (IS("refuse-to-open")) {
        reply->error(reply->context, (dg_str)DG_STR("not today"));
        return DG_REFUSED;
    }
    if (IS("quote-password")) {
        char why[100];
        int len = snprintf(why, sizeof why, "the password %.*s is wrong", TEXT(config[1].value));
        reply->error(reply->context, (dg_str){(const uint8_t *)why, len});
        return DG_REFUSED;
    }
    if (IS("deepbind")) use_driver();
    char *path = strndup((const char *)config[0].value.ptr, config[0].value.len);
    *instance = fopen(path, "a");
    free(path);
    for (size_t i = 0; *instance && IS("spy") && i < count; i++)
        fprintf(*instance, "%.*s=%.*s\n", TEXT(config[i].key), TEXT(config[i].value));
    return *instance ? DG_OK : DG_RETRY;
}

static int32_t write_batch(void *file, const dg_batch *batch, const dg_reply *reply) {
    static int batches;
    if (++batches == 3) {
        if (IS("segfault")) segfault();
        if (IS("abort")) abort();
        if (IS("exit")) exit(0);
        if (IS("_exit")) _exit(0);
        if (IS("quick_exit")) quick_exit(0);
        if (IS("exit-on-a-thread")) exit_on_a_thread();
        if (IS("hang")) hang();
    }
    if (IS("segfault-always")) segfault();
    if (IS("wrong-index")) reply->partial(reply->context, batch->len);
    if (IS("print") && (puts("chatter") < 0 || fflush(stdout) || system("echo from a child"))) return DG_RETRY;
    if (IS("fork") && !can_fork()) return DG_RETRY;
    for (size_t i = 0; IS("poison") && i < batch->len; i++)
        if (memmem(batch->entries[i].dirty_data.ptr, batch->entries[i].dirty_data.len, "🙂", 4)) segfault();
    for (size_t i = 0; i < batch->len; i++) {
        const dg_entry *entry = &batch->entries[i];
        fprintf(file, PREFIX "%.*s\n", TEXT(entry->dirty_data));
        if (IS("spy"))
            fprintf(file, "%.*s %.*s %.*s %.*s\n", TEXT(entry->operator_name), TEXT(entry->source),
                    TEXT(entry->errors), TEXT(entry->attributes));
    }
    return fflush(file) ? DG_RETRY : DG_OK;
}

static int32_t close_file(void *file, const dg_reply *reply) {
    (void)reply;
    if (IS("segfault-at-close")) segfault();
    if (IS("exit-at-close")) exit(0);
    return fclose(file) ? DG_RETRY : DG_OK;
}

static const void *extension(dg_str name) {
    int is_offered = name.len == 14 && memcmp(name.ptr, "example.future", 14) == 0;
    return IS("every-extension") || (IS("unknown-extension") && is_offered) ? "a later table" : NULL;
}

static const dg_setting settings[] = {
    {DG_STR("path"), DG_STR("The file"), DG_STR(NAME ".txt"), DG_PATH, 0},
    {DG_STR("password"), DG_STR("A secret"), DG_STR(""), DG_TEXT, DG_SECRET},
};

const dg_table *dirtygate_collector(void) {
    static dg_table table = {.name = DG_STR(NAME), .settings = settings, .settings_len = 2,
                             .open = open_file, .close = close_file, .extension = extension};
    table.abi_version = DG_ABI_VERSION + IS("newer-abi");
    table.size = sizeof table - (IS("wrong-size") ? 8 : 0);
    table.write = IS("no-write") ? NULL : write_batch;
    return IS("no-table") ? NULL : &table;
}
