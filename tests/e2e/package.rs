//! The package that `dist/build --package` makes.

use std::os::unix::fs::symlink;

use dirtygate_tests::{Sandbox, read_entries};

use crate::ISOLATED;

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
