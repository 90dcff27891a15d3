//! Links the command with the stand-ins for the C library's functions that `src/process/` defines.

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    for function in ["malloc", "calloc", "realloc", "free"] {
        println!("cargo::rustc-link-arg-bins=-Wl,--wrap={function}");
    }
    for function in ["_exit", "_Exit", "quick_exit"] {
        println!("cargo::rustc-link-arg-bins=-Wl,--export-dynamic-symbol={function}");
    }
}
