//! From nothing to a running collector, with only the package.

use std::fs;

use dirtygate_tests::{Sandbox, root};

use crate::{COLUMNS, DIRTY_LINES, INPUT};

#[test]
fn a_new_collector_passes_its_test_and_the_check_and_stores_every_dirty_record() {
    let cases = [
        ("rust", "my-notes", "src/lib.rs", "cargo test --release"),
        ("c", "Notes_2", "collector.c", "make test"),
    ];
    for (language, name, source, test) in cases {
        let sandbox = Sandbox::new();
        let package = sandbox.unpack();
        let script = format!(
            "dirtygate plugin new {name} --lang {language}\n(cd {name} && {test})\n\
             dirtygate plugin check {name}\ndirtygate plugin install {name}"
        );
        let run = sandbox.author(&package, &script).run().ok().never_shows("warning");
        assert!(run.stdout.replace('_', " ").contains("each record becomes a line"), "{run}");
        assert!(sandbox.read(format!("{name}/{source}")).lines().count() < 50);
        assert!(sandbox.read(format!("{name}/README.md")).contains(&format!("{name}.path")));

        let user = Sandbox::with_job(COLUMNS, INPUT);
        let settings = [format!("dirty-data.output-type={name}"), format!("dirty-data.{name}.path=kept.txt")];
        user.job().program(package.join("bin/dirtygate")).set(&settings).run().ok().counts(3, 2);
        assert_eq!(user.read("kept.txt"), DIRTY_LINES);
    }
}

#[test]
fn new_overwrites_nothing_and_takes_no_reserved_name() {
    let sandbox = Sandbox::new();
    sandbox.write("mine/collector.c", "my work");
    for name in ["mine", "default", "jdbc"] {
        sandbox.dirtygate(&["plugin", "new", name, "--lang", "c"]).run().exits(2).says(&["another name"]);
    }
    assert_eq!((sandbox.names().len(), sandbox.read("mine/collector.c").as_str()), (1, "my work"));
}

/// Runs the guide's `sh` blocks in order, and writes each block that has a `title` to that file. A `text`
/// block must be in the output.
#[test]
fn the_guide_works_as_written() {
    let guide = fs::read_to_string(root().join("docs/writing-a-collector.md")).unwrap();
    let (mut script, mut outputs) = (String::new(), Vec::new());
    for (info, code) in guide.split("```").skip(1).step_by(2).map(|block| block.split_once('\n').unwrap()) {
        match info.split_once(" title=") {
            Some((_, file)) => script += &format!("cat >{file} <<'END'\n{code}END\n"),
            None if info == "sh" => script += code,
            None if info == "text" => outputs.push(code),
            None => panic!("no test runs the guide's {info:?} block"),
        }
    }
    let sandbox = Sandbox::new();
    let run = sandbox.author(&sandbox.unpack(), &script).run().ok();
    dirtygate_tests::assert_has(&run.stdout, &outputs);
}
