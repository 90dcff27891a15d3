//! Vets a Rust collector as the first host does, gives it one entry, and prints the status and the message.
//! The arguments are the library, and its settings as `KEY=VALUE`.

use std::ptr;

use abi_stable::library::{AbiHeaderRef, RawLibrary};
use dirtygate_plugin_api::layout::RootRef;
use dirtygate_plugin_api::{abi, testing};

static HOST: abi::Host = abi::Host { log, extension };

unsafe extern "C" fn log(_: u32, _: abi::Str) {}

unsafe extern "C" fn extension(_: abi::Str) -> *const abi::Opaque {
    ptr::null()
}

fn main() {
    let args: Vec<String> = std::env::args().collect();
    let library = Box::leak(Box::new(RawLibrary::load_at(args[1].as_ref()).unwrap()));
    // SAFETY: the ABI fixes the symbol's type.
    let header = unsafe { *library.get::<AbiHeaderRef>(b"dirtygate_layout\0").unwrap() };
    let root: RootRef = header.upgrade().unwrap().init_root_module().unwrap();
    // SAFETY: the layout is checked, and a table lives for good.
    let table = unsafe { &*root.table()() };
    assert_eq!((table.abi_version, table.size as usize), (abi::DG_ABI_VERSION, size_of::<abi::Table>()));

    let pairs = args[2..].iter().map(|setting| setting.split_once('=').unwrap());
    let pairs: Vec<_> =
        pairs.map(|(key, value)| abi::Pair { key: key.into(), value: value.into() }).collect();
    let entry = abi::Entry::from(&testing::entry("x,Bo"));
    let mut instance = ptr::null_mut();
    // SAFETY: every pointer is live for the calls.
    let (status, _, message) = testing::Outcome::record(|reply| unsafe {
        assert_eq!(table.open.unwrap()(&HOST, pairs.as_ptr(), pairs.len(), &mut instance, reply), abi::DG_OK);
        table.write.unwrap()(instance, &abi::Batch { entries: &entry, len: 1, flags: 0 }, reply)
    });
    println!("{status} {message}");
}
