//! Makes a file's certificate authorities the only ones that a connection trusts.
//!
//! The `mysql` crate can add authorities to the system's, but can't take those away, and it keeps its TLS
//! context to itself. So OpenSSL is asked to show each new context to [`on_new_context`], which gives it a
//! verify store. That store outranks the one with the system's authorities.

#![allow(unsafe_code)]

use std::cell::RefCell;
use std::ffi::{c_int, c_long, c_void};
use std::mem::ManuallyDrop;
use std::path::Path;
use std::sync::LazyLock;
use std::{fs, io, ptr};

use mysql::Conn;
use openssl::ssl::SslContextBuilder;
use openssl::x509::X509;
use openssl::x509::store::{X509Store, X509StoreBuilder};

thread_local! {
    /// The store for the next context that this thread makes. Every other context is left as it is.
    static NEXT_STORE: RefCell<Option<X509Store>> = const { RefCell::new(None) };
}

static IS_HOOKED: LazyLock<bool> = LazyLock::new(|| {
    openssl::init();
    // SAFETY: the callback uses neither argument, and its code is never unloaded before OpenSSL's.
    unsafe {
        openssl_sys::SSL_CTX_get_ex_new_index(0, ptr::null_mut(), Some(on_new_context), None, None) >= 0
    }
});

/// The authorities can't be used, and waiting won't change that.
#[derive(Debug)]
pub(crate) struct Unusable(String);

impl std::fmt::Display for Unusable {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        out.write_str(&self.0)
    }
}

impl std::error::Error for Unusable {}

/// Runs `connect`, whose server must have a certificate from one of the authorities in `file`.
pub(crate) fn trusting_only(
    file: &Path,
    connect: impl FnOnce() -> mysql::Result<Conn>,
) -> mysql::Result<Conn> {
    let unusable = |why: &str| io::Error::other(Unusable(format!("sslCa={}: {why}", file.display())));
    let store = read(file).map_err(|error| unusable(&error.to_string()))?;
    let unhooked = || unusable("this OpenSSL can't be kept from trusting the system's authorities").into();
    if !*IS_HOOKED {
        return Err(unhooked());
    }
    NEXT_STORE.set(Some(store));
    let connected = connect();
    let is_unused = NEXT_STORE.take().is_some();
    if connected.is_ok() && is_unused { Err(unhooked()) } else { connected }
}

fn read(file: &Path) -> io::Result<X509Store> {
    let bytes = fs::read(file)?;
    let certificates = match X509::from_der(&bytes) {
        Ok(certificate) => vec![certificate],
        Err(_) => X509::stack_from_pem(&bytes)?,
    };
    if certificates.is_empty() {
        return Err(io::Error::other("it holds no certificate"));
    }
    let mut store = X509StoreBuilder::new()?;
    for certificate in certificates {
        store.add_cert(certificate)?;
    }
    Ok(store.build())
}

unsafe extern "C" fn on_new_context(
    context: *mut c_void,
    _: *mut c_void,
    _: *mut openssl_sys::CRYPTO_EX_DATA,
    _: c_int,
    _: c_long,
    _: *mut c_void,
) {
    let Ok(Some(store)) = NEXT_STORE.try_with(RefCell::take) else { return };
    // SAFETY: `context` is the `SSL_CTX` that this thread is making, with its certificate settings in place.
    // It is only borrowed, so the builder must not free it.
    let mut builder = ManuallyDrop::new(unsafe { SslContextBuilder::from_ptr(context.cast()) });
    if builder.set_verify_cert_store(store).is_err() {
        // A store that is left over fails the connection.
        NEXT_STORE.set(X509StoreBuilder::new().map(X509StoreBuilder::build).ok());
    }
}
