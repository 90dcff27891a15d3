//! The program in `tests/frozen/library` does what it did with the first release.

use dirtygate_tests::{Invocation, KafkaServer, Sandbox, dist, target_folder};

use crate::{CLEAN, small_job};

fn frozen<'a>(sandbox: &'a Sandbox, part: &str, args: &[&str]) -> Invocation<'a> {
    let program = sandbox.dirtygate(args).program(target_folder().join("release/dirtygate-frozen"));
    program.env("USE", part).env("COLLECTORS", dist("dirty-data-collector"))
}

#[test]
fn the_manager_works_as_it_did() {
    let sandbox = Sandbox::new();
    let run = frozen(&sandbox, "manager", &[]).run().ok();
    assert_eq!(run.stdout, "config\n[4, 3, 0, 1, 1, 0, 0, 0]\nlimit Some(\"max-rows\")\n2\n");
    let stored: Vec<_> = sandbox.entries().iter().map(dirtygate_tests::Entry::bytes).collect();
    assert_eq!(stored, [&b"1,x"[..], b"\xff"]);
}

#[test]
fn a_program_that_needs_the_command_and_lacks_it_is_told_so() {
    let sandbox = Sandbox::new();
    frozen(&sandbox, "manager", &[])
        .env("PATH", sandbox.dir())
        .run()
        .exits(101)
        .says(&["dirtygate command on PATH"]);
}

#[test]
fn the_command_can_be_built_into_another_program() {
    let sandbox = small_job();
    let job = frozen(&sandbox, "command", &["run", "job.toml"]);
    job.env("DIRTYGATE_PLUGIN_PATH", dist("dirty-data-collector")).run().ok().counts(3, 2);
    assert_eq!(sandbox.read("clean.csv"), CLEAN);
}

const UPLOAD: &str = r#"{"ip":"192.0.2.1","ua":"curl","ut":"2024-03-05 10:00:00","usr":{"did":"d1"},"data":[
    {"dt":"evt","pr":{"$eid":"buy","$uuid":"u1","$sid":7,"$cuid":"c1","$zg_zgid":9,"$ct":5,"_n":"12","_word":"tea"}},
    {"dt":"usr","pr":{"$cuid":"c1"}},
    {"dt":"pl","pr":{"$os":"a","$br":"b","$dv":"c","$cr":"d","$imei":"e","$rs":"f","$lang":"g"}}]}"#;

const SHOWN: &str = r#"pay_zg_total_random
["buy", "u1", "7"]
evt 9 Some(5) ["c1", "192.0.2.1", "curl", "d1"] Some(2024) [6, 2, 4, 12]
(Some(12), Some(12), Some(12)) (Some(12), Some(12.0), Some(12.0)) 12
(Some("tea"), "-") TEA true true
[("n", "12"), ("word", "tea")]
no users 1 1
["a", "b", "c", "d"] ["e", "f", "g"]
2 1
"192.0.2.1"
"#;

#[test]
fn the_sdk_works_as_it_did() {
    let (kafka, sandbox) = (KafkaServer::shared(), Sandbox::new());
    let topic = kafka.topic(1);
    kafka.produce_values(&topic, [UPLOAD]);
    let run = frozen(&sandbox, "sdk", &[]).env("BROKERS", &kafka.brokers).env("TOPIC", topic).run().ok();
    assert_eq!(run.stdout, SHOWN);
    assert_eq!(sandbox.entries().len(), 1);
}
