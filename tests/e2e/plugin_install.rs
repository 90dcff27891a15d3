//! `plugin install`, from a library, a folder or a repository.

use std::fs;
use std::os::unix::fs::MetadataExt;

use dirtygate_tests::{Run, Sandbox, assert_has};

use crate::bad_libraries::with_dependency;
use crate::{DIRTY_LINES, FAULTY, INPUT, faulty_job};

const INSTALLED: &str = "installed/faulty/libdirtygate_collector_faulty.so";

fn install(sandbox: &Sandbox, args: &[&str]) -> Run {
    sandbox.dirtygate(&["plugin", "install", "--dir", "installed"]).args(args).run()
}

#[test]
fn a_library_is_replaced_by_rename_and_only_by_one_that_loads() {
    let sandbox = Sandbox::new();
    sandbox.compile_fault("none", "any.so", &[]);
    let inodes = [(); 2].map(|()| {
        install(&sandbox, &["any.so"]).ok();
        sandbox.path(INSTALLED).metadata().unwrap().ino()
    });
    assert_ne!(inodes[0], inodes[1]);
    sandbox.compile_fault("segfault-at-load", "broken.so", &[]);
    install(&sandbox, &["broken.so"]).exits(2);
    assert_eq!(sandbox.bytes(INSTALLED), sandbox.bytes("any.so"));
    assert_eq!(fs::read_dir(sandbox.path("installed/faulty")).unwrap().count(), 1);
}

#[test]
fn a_dependency_beside_the_library_is_installed_with_it() {
    for needed in ["libneeded.so.1", "libaid.so"] {
        let sandbox = faulty_job(INPUT);
        with_dependency(&sandbox, needed);
        for origin in [FAULTY, "plugins"] {
            install(&sandbox, &[origin]).ok();
        }
        fs::remove_dir_all(sandbox.path("plugins")).unwrap();
        sandbox.run(&["dirty-data.dir=installed"]).ok();
        assert_eq!(sandbox.read("faulty.txt"), DIRTY_LINES);
    }
}

#[test]
fn every_collector_of_a_repository_is_installed() {
    let sandbox = Sandbox::new();
    let script = "git init -q repository && cd repository && dirtygate plugin new one --lang c && mkdir more \
                  && (cd more && dirtygate plugin new two --lang c) && git add . \
                  && git -c user.name=Test -c user.email=test@example.com commit -qm Start";
    sandbox.shell(script).run().ok();
    install(&sandbox, &["--git", &format!("file://{}", sandbox.path("repository").display())]).ok();
    let list = sandbox.dirtygate(&["plugin", "list", "--dir", "installed"]).run().ok().stdout;
    assert_has(&list, &["installed/one/", "installed/two/"]);
}

#[test]
fn what_holds_no_collector_installs_nothing() {
    let sandbox = Sandbox::new();
    sandbox.write("notes/todo.txt", "");
    sandbox.dirtygate(&["plugin", "new", "typo", "--lang", "c"]).run().ok();
    sandbox.write("typo/collector.c", "not C");
    install(&sandbox, &["absent"]).exits(2).says(&["absent"]);
    install(&sandbox, &["notes"]).exits(2).says(&["no collector", "notes"]);
    install(&sandbox, &["typo"]).exits(1).says(&["collector.c", "can't build"]);
    install(&sandbox, &["--git", "./absent"]).exits(1).says(&["can't fetch"]);
    assert!(!sandbox.exists("installed"));
}
