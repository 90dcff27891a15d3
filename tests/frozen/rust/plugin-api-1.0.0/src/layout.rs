//! The `abi_stable` root module, by which the host checks that a Rust collector's types match its own.

#![allow(missing_docs)] // `abi_stable` generates undocumented accessors.

use abi_stable::library::{CheckTypeLayout, LibHeader, RootModule, RootModuleResult};
use abi_stable::prefix_type::PrefixTypeTrait;
use abi_stable::{StableAbi, sabi_types::VersionStrings};

use crate::{Collector, abi, export};

#[repr(C)]
#[derive(StableAbi)]
#[sabi(kind(Prefix(prefix_ref = RootRef)))]
pub struct Root {
    #[sabi(last_prefix_field)]
    pub table: extern "C" fn() -> *const abi::Table,
}

impl RootModule for RootRef {
    abi_stable::declare_root_module_statics! {RootRef}
    const BASE_NAME: &'static str = "dirtygate_collector";
    const NAME: &'static str = "dirtygate_collector";
    // The ABI's version, not this crate's: a later 1.x must load in an earlier host.
    const VERSION_STRINGS: VersionStrings = VersionStrings::new("1.0.0");
}

pub type Header = LibHeader;

pub const fn header<C: Collector>() -> Header {
    extern "C" fn root<C: Collector>() -> RootModuleResult {
        abi_stable::library::__call_root_module_loader(|| {
            Root { table: export::table::<C> }.leak_into_prefix()
        })
    }
    // SAFETY: `root` returns a `RootRef`, as the header says it does.
    unsafe { LibHeader::from_constructor::<RootRef>(root::<C>, CheckTypeLayout::Yes) }
}
