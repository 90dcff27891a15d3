//! All that needs no feature.

use std::fmt::Debug;
use std::path::PathBuf;

use dirtygate::{Builder, Counts, DirtyManager, Error, ErrorKind};

use crate::is;

fn name(kind: ErrorKind) -> &'static str {
    match kind {
        ErrorKind::Failed => "failed",
        ErrorKind::Config => "config",
        ErrorKind::Limit => "limit",
        ErrorKind::CollectFailed => "collect-failed",
        ErrorKind::OutputClosed => "output-closed",
        _ => "other",
    }
}

pub fn builder() -> Builder {
    let collectors = std::env::var("COLLECTORS").unwrap();
    DirtyManager::builder("frozen").set("dir", collectors).set("output-type", "csv").state_dir("state")
}

pub fn run() -> Result<(), Error> {
    is!(Builder: Clone + Send + Sync + 'static);
    is!(DirtyManager: Send + Sync + 'static);
    is!(Counts: Clone + Copy + Debug + Default + Eq + Send + Sync);
    is!(Error: std::error::Error + Clone + Eq + Send + Sync + 'static);
    is!(ErrorKind: Clone + Copy + Debug + Eq + Send + Sync);

    let wrong = DirtyManager::builder(String::from("frozen")).set("max-rows", "many").open().err().unwrap();
    println!("{}", name(wrong.kind()));

    let manager: DirtyManager = builder().set("max-rows", 2).program(PathBuf::from("dirtygate")).open()?;
    let job_id: &str = manager.job_id();
    assert_eq!(job_id.len(), 32);
    manager.count_clean(3u64)?;
    manager.collect("1,x", "not a number", Some("amount"))?;
    manager.flush()?;
    let Counts { read, written, skipped, dirty, collected, collect_failed, pending, unrecoverable, .. } =
        manager.counts();
    let counts: [u64; 8] = [read, written, skipped, dirty, collected, collect_failed, pending, unrecoverable];
    println!("{counts:?}");

    let stop: Error = manager.collect(vec![0xff], std::fmt::Error, None).unwrap_err();
    let setting: Option<&str> = stop.stopped_by();
    println!("{} {setting:?}", name(stop.kind()));
    let _: Result<Counts, Error> = manager.close();

    let stored = r#"{"read":2,"written":1,"skipped":0,"dirty":1,"collected":1,"collect_failed":0,"pending":0,
        "unrecoverable":0}"#;
    let counts: Counts = serde_json::from_str(stored).unwrap();
    println!("{}", serde_json::to_value(counts).unwrap()["read"]);
    Ok(())
}
