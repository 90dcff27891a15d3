//! The stable ABI: libraries of other ages, languages and layouts.

use std::path::Path;

use dirtygate_tests::{HttpServer, Response, Sandbox, assert_has, library, root};
use dirtygate_tests::{build_rust, frozen_host, frozen_rust};

use crate::{DIRTY_LINES, FAULTY, INPUT, ISOLATED, faulty_job, small_job};

/// Asserts that the library conforms, and stores each record in either process. It declares `name`.
#[track_caller]
fn assert_works(library: &Path, name: &str) {
    for settings in [&[][..], &[ISOLATED]] {
        let sandbox = faulty_job(INPUT);
        sandbox.copy(library, FAULTY);
        sandbox.run(settings).ok().counts(3, 2);
        assert_eq!(sandbox.read(format!("{name}.txt")), DIRTY_LINES);
    }
    Sandbox::new().dirtygate(&["plugin", "check", library.to_str().unwrap()]).run().ok();
}

/// Builds `tests/faults/panic` as the crate `name`, against a `plugin-api` whose `abi.rs` is edited.
fn rust_fault(sandbox: &Sandbox, name: &str, edit: impl Fn(String) -> String) {
    // Cargo tells the copies of `plugin-api` apart by their folders' names.
    let api = format!("{name}-api");
    sandbox.copy(root().join("tests/faults/panic"), name);
    sandbox.copy(root().join("plugin-api"), format!("{name}/{api}"));
    let (manifest, abi) = (format!("{name}/Cargo.toml"), format!("{name}/{api}/src/abi.rs"));
    let renamed = sandbox.read(&manifest).replace("panic", name);
    sandbox.write(&manifest, renamed.replace("\"plugin-api\"", &format!("{api:?}")));
    sandbox.write(&abi, edit(sandbox.read(&abi)));
    sandbox.copy(build_rust(&sandbox.path(name), name), FAULTY);
}

#[test]
fn a_collector_built_from_the_first_header_still_works() {
    let sandbox = Sandbox::new();
    sandbox.compile(root().join("tests/frozen/c/collector.c"), "frozen.so", &[]);
    assert_works(&sandbox.path("frozen.so"), "frozen");
}

#[test]
fn a_collector_built_from_the_first_plugin_api_still_works() {
    assert_works(frozen_rust(), "frozen");
}

#[test]
fn a_collector_built_from_todays_plugin_api_works_in_the_first_host() {
    let mut statuses = [200, 429].into_iter();
    let server =
        HttpServer::start(move |_| Response::status(statuses.next().unwrap()).header("Retry-After", "1"));
    let (sandbox, host, library) = (Sandbox::new(), frozen_host(), library("http"));
    let url = format!("url=http://127.0.0.1:{}/", server.port);
    // A pause is asked for through an extension that this host lacks.
    for start in ["0 \n", "1 http://127.0.0.1"] {
        let host = sandbox.dirtygate(&[library.to_str().unwrap(), &url, "timeout-ms=60000"]).program(&host);
        let run = host.env("NO_PROXY", "*").env("no_proxy", "*").run().ok();
        assert!(run.stdout.starts_with(start), "{run}");
    }
    assert_eq!(server.stored()[0]["dirty_data"], "x,Bo");
}

#[test]
fn the_go_example_builds_from_the_package_and_works() {
    let sandbox = Sandbox::new();
    let package = sandbox.unpack();
    let install = sandbox.author(&package, r#"dirtygate plugin install "$EXAMPLE" --dir ."#);
    install.env("EXAMPLE", package.join("examples/go-collector")).run().ok();
    assert_works(&sandbox.path("golines/libdirtygate_collector_golines.so"), "golines");
}

#[test]
fn an_extension_that_the_host_does_not_know_is_ignored() {
    let sandbox = Sandbox::new();
    sandbox.compile_fault("unknown-extension", FAULTY, &[]);
    assert_works(&sandbox.path(FAULTY), "faulty");
}

#[test]
fn a_rust_collector_with_another_layout_is_refused_in_one_sentence() {
    let sandbox = faulty_job(INPUT);
    // The size stays the same, so only abi_stable can tell.
    rust_fault(&sandbox, "reordered", |abi| {
        abi.replace("pub line_no", "pub @")
            .replace("pub record_no", "pub line_no")
            .replace("pub @", "pub record_no")
    });
    crate::bad_libraries::assert_refused(&sandbox, &["wrong layout"]);
}

#[test]
fn a_panic_costs_only_the_entry_that_causes_it() {
    let sandbox = faulty_job("id,amount\n1,a\n2,🙂\n3,c\n");
    rust_fault(&sandbox, "panic", |abi| abi);
    for isolation in ["dirty-data.isolation=none", ISOLATED] {
        sandbox.write("faulty.txt", "");
        let run =
            sandbox.run(&[isolation, "dirty-data.max-collect-failed-rows=-1"]).ok().says(&["no smiling"]);
        assert_eq!((run.summary().collected, run.summary().collect_failed), (2, 1));
        assert_eq!(sandbox.read("faulty.txt"), "1,a\n3,c\n");
    }
    assert_has(&sandbox.dirtygate(&["plugin", "check", FAULTY]).run().exits(1).stdout, &["no smiling"]);
}

#[test]
fn no_password_reaches_another_collector() {
    for isolation in ["dirty-data.isolation=none", ISOLATED] {
        let sandbox = small_job();
        sandbox.compile_fault("spy", "plugins/spy.so", &["-DNAME=\"spy\""]);
        sandbox.compile_fault("spy", "plugins/vault.so", &["-DNAME=\"vault\""]);
        let settings = [
            isolation,
            "dirty-data.dir=plugins",
            "dirty-data.output-type=vault,spy",
            "dirty-data.vault.password=hunter-one",
            "dirty-data.jdbc.password=hunter-two",
        ];
        sandbox.run(&settings).ok().never_shows("hunter");
        assert_has(&sandbox.read("vault.txt"), &["password=hunter-one"]);
        let seen = sandbox.read("spy.txt");
        assert!(seen.contains("path=") && seen.contains("12.x0") && !seen.contains("hunter"), "{seen}");
    }
}
