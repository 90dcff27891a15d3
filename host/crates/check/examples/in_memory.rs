//! Checks records in memory: `cargo run -p dirtygate-check --example in_memory`.

use dirtygate_check::{Batch, Error, Schema, Source, Verdict};

fn main() -> Result<(), Error> {
    let schema: Schema =
        r#"{"id": "int not null", "amount": {"type": "decimal(10,2)", "min": 0}}"#.parse()?;
    let validator = schema.compile()?;
    let records = [r#"{"id": 1, "amount": "12.50"}"#, r#"{"id": 2, "amount": "12.x0"}"#, r#"{"amount": 3}"#];
    let batch = Batch::of(Source::default(), records);
    let mut verdicts = validator.verdicts(&batch);
    for (index, record) in records.iter().enumerate() {
        match verdicts.of(index) {
            Verdict::Clean(_) => println!("clean: {record}"),
            Verdict::Dirty(dirty) => println!("dirty: {record}: {}", dirty.faults[0]),
            Verdict::Skipped => println!("skipped: {record}"),
        }
    }
    Ok(())
}
