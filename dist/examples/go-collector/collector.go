// A dirtygate collector in Go, of type "golines": it appends each dirty record, as a line, to golines.path.
//
// `dirtygate plugin install .` builds it with -buildmode=c-shared and puts it where jobs find it.
package main

/*
#include <stdlib.h>
#include "dirtygate.h"
void reply_error(dg_reply *reply, char *text, size_t len);
*/
import "C"

import (
	"bufio"
	"os"
	"runtime/cgo"
	"unsafe"
)

// borrow gives the host's bytes, which are valid only until the call returns.
func borrow(text C.dg_str) []byte {
	return unsafe.Slice((*byte)(text.ptr), text.len)
}

// status asks the host to try again after any error.
func status(err error, reply *C.dg_reply) C.int32_t {
	if err == nil {
		return C.DG_OK
	}
	text := C.CString(err.Error())
	defer C.free(unsafe.Pointer(text))
	C.reply_error(reply, text, C.size_t(len(err.Error())))
	return C.DG_RETRY
}

//export openFile
func openFile(config *C.dg_pair, count C.size_t, handle *C.uintptr_t, reply *C.dg_reply) C.int32_t {
	settings := map[string]string{}
	for _, pair := range unsafe.Slice(config, count) {
		settings[string(borrow(pair.key))] = string(borrow(pair.value))
	}
	file, err := os.OpenFile(settings["path"], os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o666)
	if err == nil {
		*handle = C.uintptr_t(cgo.NewHandle(file))
	}
	return status(err, reply)
}

//export writeBatch
func writeBatch(handle C.uintptr_t, batch *C.dg_batch, reply *C.dg_reply) C.int32_t {
	file := cgo.Handle(handle).Value().(*os.File)
	lines := bufio.NewWriter(file)
	for _, entry := range unsafe.Slice(batch.entries, batch.len) {
		// Flush reports the first error of these.
		lines.Write(borrow(entry.dirty_data))
		lines.WriteByte('\n')
	}
	if err := lines.Flush(); err != nil {
		return status(err, reply)
	}
	// DG_OK says that the batch would survive a power loss.
	return status(file.Sync(), reply)
}

//export closeFile
func closeFile(handle C.uintptr_t, reply *C.dg_reply) C.int32_t {
	defer cgo.Handle(handle).Delete()
	return status(cgo.Handle(handle).Value().(*os.File).Close(), reply)
}

func main() {}
