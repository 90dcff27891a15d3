/* The interface between dirtygate and a collector. Generated from plugin-api/src; do not edit.
 *
 * A collector is a shared library that defines dirtygate_collector(). Each side frees what it allocated,
 * and each type below says who owns it and for how long. No call may unwind or longjmp into the other side.
 */

#pragma once

#include <stddef.h>
#include <stdint.h>

/**
 * The version of the interface that these types describe.
 */
#define DG_ABI_VERSION 1

/**
 * The call worked. After `write`, every entry that was not refused is durable.
 */
#define DG_OK 0

/**
 * The destination is unavailable. The host closes the instance, and opens a new one later.
 */
#define DG_RETRY 1

/**
 * Trying again will not help: wrong settings in `open`, the whole batch refused in `write`.
 */
#define DG_REFUSED 2

/**
 * The collector hit a bug of its own. The host opens a new instance and looks for the entry at fault.
 */
#define DG_CRASHED 3

/**
 * Batch flag: some of these entries may have been stored before, under the same `entry_id`.
 */
#define DG_BATCH_REPEAT 1

/**
 * Entry flag: the host has cut or masked the record, so it cannot be replayed.
 */
#define DG_ENTRY_INCOMPLETE 1

/**
 * Setting kind: any text.
 */
#define DG_TEXT 0

/**
 * Setting kind: a signed 64-bit decimal integer.
 */
#define DG_INTEGER 1

/**
 * Setting kind: `true` or `false`.
 */
#define DG_BOOLEAN 2

/**
 * Setting kind: a file that the collector writes. The host makes the path absolute.
 */
#define DG_PATH 3

/**
 * Setting kind: any number of keys, each spelled `NAME.key`.
 */
#define DG_MAP 4

/**
 * Setting flag: the job must give a value.
 */
#define DG_REQUIRED 1

/**
 * Setting flag: the host keeps the value out of all its output.
 */
#define DG_SECRET 2

/**
 * Log level: error.
 */
#define DG_ERROR 1

/**
 * Log level: warning.
 */
#define DG_WARN 2

/**
 * Log level: information.
 */
#define DG_INFO 3

/**
 * Log level: detail, hidden by default.
 */
#define DG_DEBUG 4

/**
 * Borrowed bytes: not NUL-terminated, and they may hold NULs. UTF-8 unless a field says otherwise.
 * `ptr` may be NULL when `len` is 0. Whoever made the bytes frees them.
 */
typedef struct {
  /**
   * The first byte.
   */
  const uint8_t *ptr;
  /**
   * How many bytes.
   */
  size_t len;
} dg_str;

/**
 * One setting as the job gave it. The host owns it, until `open` returns.
 */
typedef struct {
  /**
   * Lower-cased, without the section.
   */
  dg_str key;
  /**
   * Checked against the setting's kind.
   */
  dg_str value;
} dg_pair;

/**
 * A setting that the collector declares. The collector owns it, for the life of the process.
 */
typedef struct {
  /**
   * Lower case, without the section.
   */
  dg_str name;
  /**
   * One sentence for `dirtygate plugin info`.
   */
  dg_str help;
  /**
   * Used when the job gives no value; empty for none.
   */
  dg_str default_value;
  /**
   * `DG_TEXT`, `DG_INTEGER`, `DG_BOOLEAN`, `DG_PATH` or `DG_MAP`.
   */
  uint32_t kind;
  /**
   * `DG_REQUIRED`, `DG_SECRET`.
   */
  uint32_t flags;
} dg_setting;

/**
 * One dirty record. The caller owns it and its bytes, until the call that passed it returns.
 */
typedef struct {
  /**
   * 32 hex digits that name the run.
   */
  dg_str job_id;
  /**
   * The job's name.
   */
  dg_str job_name;
  /**
   * Which end found the fault, such as `reader:orders.csv`.
   */
  dg_str operator_name;
  /**
   * The record as it arrived, as text.
   */
  dg_str dirty_data;
  /**
   * Every fault, in words.
   */
  dg_str error_message;
  /**
   * The first faulty column; empty for none.
   */
  dg_str field_name;
  /**
   * 32 hex digits, the same whenever this record is delivered again.
   */
  dg_str entry_id;
  /**
   * The file, table or `topic/partition`.
   */
  dg_str source;
  /**
   * The code of the first fault.
   */
  dg_str error_code;
  /**
   * A JSON array of `{"field", "code", "message"}`.
   */
  dg_str errors;
  /**
   * A JSON object of strings. Keep the keys that you don't know.
   */
  dg_str attributes;
  /**
   * `dirty_data` with masked values hidden: the form to log.
   */
  dg_str display_data;
  /**
   * `error_message` with masked values hidden.
   */
  dg_str display_message;
  /**
   * The record's exact bytes, in any encoding. `ptr` is NULL when `dirty_data` is those bytes.
   */
  dg_str raw;
  /**
   * Microseconds since 1970, UTC.
   */
  int64_t create_time;
  /**
   * The record's number from 1, or its Kafka offset; -1 for none.
   */
  int64_t record_no;
  /**
   * The record's first line, from 1; -1 for none.
   */
  int64_t line_no;
  /**
   * The record's first byte, from 0; -1 for none.
   */
  int64_t byte_offset;
  /**
   * `DG_ENTRY_INCOMPLETE`. Ignore the bits that you don't know.
   */
  uint32_t flags;
} dg_entry;

/**
 * Entries to store. The host owns them, until `write` returns.
 */
typedef struct {
  /**
   * The first entry; may be NULL when `len` is 0.
   */
  const dg_entry *entries;
  /**
   * How many entries.
   */
  size_t len;
  /**
   * `DG_BATCH_REPEAT`. Ignore the bits that you don't know.
   */
  uint32_t flags;
} dg_batch;

/**
 * How a collector says more than a status. The host owns it; use it only during the call that passed
 * it, from one thread at a time. The host copies each message before the callback returns.
 */
typedef struct {
  /**
   * The first argument of each callback.
   */
  void *context;
  /**
   * Says why the call is not returning `DG_OK`.
   */
  void (*error)(void *context, dg_str message);
  /**
   * Says that the entry at `index` can never be stored.
   */
  void (*refuse)(void *context, size_t index, dg_str message);
  /**
   * Says that the entry at `index` was accepted but not kept whole: cut, masked or sampled out.
   */
  void (*partial)(void *context, size_t index);
} dg_reply;

/**
 * What the host offers. The host owns it, for the life of the process; any thread may use it.
 */
typedef struct {
  /**
   * Writes one line to the host's log. The host copies the message.
   */
  void (*log)(uint32_t level, dg_str message);
  /**
   * Returns the host's table for an optional feature, or NULL for a name that it doesn't know.
   */
  const void *(*extension)(dg_str name);
} dg_host;

/**
 * A collector. The library exports `dirtygate_collector()`, which returns this table. The collector
 * owns it and all that it points to, for the life of the process: a library is never unloaded.
 *
 * Several instances may be open at once. The calls on one instance come from one thread, in turn.
 */
typedef struct {
  /**
   * `DG_ABI_VERSION`. It stays the first field in every version.
   */
  uint32_t abi_version;
  /**
   * `sizeof(dg_table)`. It stays the second field in every version.
   */
  uint32_t size;
  /**
   * The collector's name.
   */
  dg_str name;
  /**
   * The collector's own version.
   */
  dg_str version;
  /**
   * The part of `[dirty-data]` that holds its settings; empty means `name`.
   */
  dg_str section;
  /**
   * One sentence for `dirtygate plugin list`.
   */
  dg_str description;
  /**
   * The declared settings; may be NULL when `settings_len` is 0.
   */
  const dg_setting *settings;
  /**
   * How many settings.
   */
  size_t settings_len;
  /**
   * Makes an instance and stores it in `*instance`. The collector owns it, until `close`.
   */
  int32_t (*open)(const dg_host *host,
                  const dg_pair *config,
                  size_t config_len,
                  void **instance,
                  const dg_reply *reply);
  /**
   * Stores a batch, durably, before it returns.
   */
  int32_t (*write)(void *instance, const dg_batch *batch, const dg_reply *reply);
  /**
   * Frees an instance, whatever it returns. May be NULL.
   */
  int32_t (*close)(void *instance, const dg_reply *reply);
  /**
   * Returns the collector's table for an optional feature, or NULL for a name that it doesn't know.
   * The collector owns that table, for the life of the process. May be NULL.
   */
  const void *(*extension)(dg_str name);
} dg_table;

/**
 * Takes the entries that a collector reads. The host owns it, until `read` returns.
 */
typedef struct {
  /**
   * The first argument of `visit`.
   */
  void *context;
  /**
   * Takes one entry, which the collector owns and the host copies. Fields that were not stored are empty,
   * or -1. Returns 0 once the host wants no more.
   */
  int32_t (*visit)(void *context, const dg_entry *entry);
} dg_visitor;

/**
 * What `extension` returns for the name `dirtygate.read.1`. The collector owns it, for the life of the process.
 */
typedef struct {
  /**
   * Shows `visitor` each stored entry of the job `job_name`, in any order, and from the calling thread.
   * `instance` comes from `open`. Returns a status, as `write` does.
   */
  int32_t (*read)(void *instance, dg_str job_name, const dg_visitor *visitor, const dg_reply *reply);
} dg_reading;

/**
 * What the host's `extension` returns for the name `dirtygate.retry.1`, unless the host is older than this
 * feature. The host owns it, for the life of the process.
 */
typedef struct {
  /**
   * Asks for no further `write` within this time. Call it in a `write` that then returns `DG_RETRY`, from
   * the calling thread.
   */
  void (*wait)(uint64_t milliseconds);
} dg_retrying;

/**
 * What `extension` returns for the name `dirtygate.delete.1`. The collector owns it, for the life of the process.
 */
typedef struct {
  /**
   * Durably deletes each entry of the job `job_name` that has one of the `entry_ids`, and no other. An id that
   * isn't stored is no error. Other instances may be writing meanwhile, and the process may be killed at any
   * moment. `instance` comes from `open`, and the host owns the ids. Returns a status, as `write` does.
   */
  int32_t (*delete_entries)(void *instance,
                            dg_str job_name,
                            const dg_str *entry_ids,
                            size_t entry_ids_len,
                            const dg_reply *reply);
} dg_deleting;

/* A dg_str for a string literal, as an initializer. */
#define DG_STR(literal) {(const uint8_t *)(literal), sizeof(literal) - 1}

#ifdef __cplusplus
extern "C"
#endif
/* The one symbol that a collector exports. The collector owns the table, for the life of the process. */
__attribute__((visibility("default"))) const dg_table *dirtygate_collector(void);
