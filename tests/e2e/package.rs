//! The package that `dist/build --package` makes.

use std::os::unix::fs::symlink;

use dirtygate_tests::{Run, Sandbox, read_entries, root, target_folder};

use crate::ISOLATED;

/// Makes a package in a checkout whose cargo finds everything built, and whose micromamba can fetch nothing.
const PACKAGE_WITHOUT_TOOLCHAIN: &str = r#"
    set -e
    mkdir -p checkout/dist/examples checkout/target tools
    cp "$ROOT"/{README.md,CONTRIBUTING.md} checkout
    cp "$ROOT"/dist/{build,glibc.sh} checkout/dist
    ln -s "$TARGET/release" checkout/target/release
    echo "{\"target_directory\":\"$PWD/checkout/target\"}" >tools/metadata
    printf '%s\n' '#!/bin/sh' '[ "$1" = build ] || cat tools/metadata' >tools/cargo
    printf '%s\n' '#!/bin/sh' 'exit 1' >tools/micromamba
    chmod +x tools/cargo tools/micromamba
    PATH=$PWD/tools:$PATH checkout/dist/build --package package.tar.gz
"#;

/// Asserts that the last line of `packing` names the latest glibc that a file of `package.tar.gz` refers to.
#[track_caller]
fn assert_names_its_glibc(sandbox: &Sandbox, packing: &Run) {
    let script = "tar -xzf package.tar.gz && objdump -p dirtygate/bin/* dirtygate/dirty-data-collector/*/*";
    let headers = sandbox.shell(script).run().ok().stdout;
    let numbers = |version: &str| version.split('.').map(|part| part.parse().unwrap()).collect::<Vec<u32>>();
    let latest = headers
        .split_whitespace()
        .filter_map(|word| word.strip_prefix("GLIBC_"))
        .map(|version| if version == "ABI_DT_RELR" { "2.36" } else { version })
        .filter(|version| version.starts_with("2."))
        .max_by_key(|version| numbers(version))
        .unwrap();

    let last_line = packing.stderr.lines().last().unwrap();
    assert!(last_line.starts_with(&format!("it needs glibc {latest} or later")), "{packing}");
    let has_advice = last_line.contains("for 2.28, run dist/build --package FILE with micromamba on PATH");
    assert_eq!(has_advice, numbers(latest) > numbers("2.28"), "{packing}");
}

#[test]
fn packing_ends_by_saying_which_glibc_the_package_needs() {
    let sandbox = Sandbox::new();
    let script = r#""$ROOT/dist/build" --no-build --package package.tar.gz"#;
    let packing = sandbox.shell(script).env("ROOT", root()).run().ok();
    assert_names_its_glibc(&sandbox, &packing);
}

#[test]
fn a_toolchain_that_cannot_be_fetched_still_gives_a_package() {
    let sandbox = Sandbox::new();
    let script = sandbox.shell(PACKAGE_WITHOUT_TOOLCHAIN).env("ROOT", root()).env("TARGET", target_folder());
    let packing = script.run().ok().says(&["can't fetch the toolchain for glibc 2.28"]);
    assert_names_its_glibc(&sandbox, &packing);
    assert!(sandbox.exists("checkout/dist/bin/dirtygate"));
}

#[test]
fn the_package_runs_its_example_wherever_it_is_unpacked_and_through_a_symlink() {
    let sandbox = Sandbox::new();
    let package = sandbox.unpack();
    let (program, job) = (package.join("bin/dirtygate"), package.join("examples/orders.toml"));
    symlink(&program, sandbox.path("link")).unwrap();
    symlink(package.join("bin"), sandbox.path("bin")).unwrap();
    let mut dirty = 0;
    for program in [program, sandbox.path("link"), sandbox.path("bin/dirtygate")] {
        for settings in [&[][..], &[ISOLATED]] {
            let run =
                sandbox.dirtygate(&["run", job.to_str().unwrap()]).program(&program).set(settings).run().ok();
            assert!(run.summary().written > 0 && !run.logged().is_empty(), "{run}");
            dirty += run.summary().dirty;
        }
        let list = sandbox.dirtygate(&["plugin", "list"]).program(&program).run().ok().stdout;
        assert!(list.contains("my tools/dirtygate/dirty-data-collector/csv"), "{list}");
    }
    assert_eq!(read_entries(&package.join("examples/out/dirty.csv")).len() as u64, dirty);
}
