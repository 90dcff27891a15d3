//! What holds for any bytes. The harness checks that the counts add up. `DIRTYGATE_TEST_SEED` picks other inputs.

use dirtygate_tests::{Entry, Sandbox};
use fastrand::Rng;

use super::JSON_LINES;

const COLUMNS: [&str; 4] = [
    "a = 'int'\nb = 'varchar(4)'",
    "a = 'decimal(4,2) not null'\nb = { type = 'text', pattern = '[a-z,]*' }",
    "a = 'date'\nb = 'boolean'",
    "a = { type = 'double', min = 0 }\nb = 'timestamp'",
];
const CELLS: &str = "||1|1|-0|-0.0|07|-7|1.5|1.50|1.505|123.4|9999999999| | 1|a|a|abcde|é上é上|true|TRUE|\"\"|\"1\"|\
                     \"a\"|\"a,b\"|\"a\nb\"|\"\"\"\"|a\"b|null|2024-02-29|2023-02-29|2024-01-31|2024-01-31 23:59:59";
const NOISE: &[u8] = b"\"\",,\n\r\0\xff\xc3{}[\\ ";

fn cases(count: usize) -> impl Iterator<Item = (&'static str, Rng)> {
    let mut rng = Rng::with_seed(dirtygate_seeded::seed());
    COLUMNS.into_iter().cycle().take(count).map(move |columns| (columns, rng.fork()))
}

/// Records of likely values, with `noise` bytes then overwritten.
fn input(rng: &mut Rng, is_json: bool, records: usize, noise: usize) -> Vec<u8> {
    let (cells, header) = (Vec::from_iter(CELLS.split('|')), if is_json { "" } else { "a,b,c\n" });
    let mut body = Vec::new();
    for _ in 0..records {
        let [a, b, c] = [(); 3].map(|()| cells[rng.usize(..cells.len())]);
        let record = if is_json { format!("{{\"a\":{a},\"b\":\"{b}\"}}") } else { format!("{a},{b},{c}") };
        body.extend(record.bytes().chain(["\n", "\r\n"][rng.usize(..2)].bytes()));
    }
    for _ in 0..noise {
        let at = rng.usize(..body.len());
        body[at] = if rng.bool() { rng.u8(..) } else { NOISE[rng.usize(..NOISE.len())] };
    }
    [header.as_bytes(), &body].concat()
}

fn outcome(columns: &str, input: &[u8], settings: &[&str]) -> (Vec<u8>, Vec<Entry>) {
    let sandbox = Sandbox::with_job(columns, input);
    sandbox.run(settings).ok();
    (sandbox.bytes("clean.csv"), sandbox.entries().iter().map(Entry::without_run).collect())
}

#[test]
fn the_result_does_not_depend_on_threads_and_offsets_point_at_the_bytes() {
    for (columns, mut rng) in cases(8) {
        let (is_json, noise) = (rng.bool(), rng.usize(..20_000));
        let kind = if is_json { JSON_LINES } else { "reader.type=csv" };
        let input = input(&mut rng, is_json, 12_000, noise);
        let alone = outcome(columns, &input, &[kind, "threads=1"]);
        assert!(alone == outcome(columns, &input, &[kind, "threads=5"]), "{columns}");
        for entry in alone.1 {
            let after = input[entry.byte_offset.unwrap() as usize..].strip_prefix(entry.bytes().as_slice());
            assert!(matches!(after, Some([] | [b'\r' | b'\n', ..])), "{entry:?}");
        }
    }
}

#[test]
fn copying_a_plain_record_gives_what_checking_it_in_full_gives() {
    for (columns, mut rng) in cases(8) {
        // Only a batch that is all UTF-8 is copied from, and only with the default null-values.
        let input = String::from_utf8_lossy(&input(&mut rng, false, 8000, 400)).into_owned();
        let full = outcome(columns, input.as_bytes(), &["reader.null-values=['', 'never']"]);
        assert!(full.0.len() > 100 && outcome(columns, input.as_bytes(), &[]) == full, "{columns}");
    }
}

#[test]
fn no_bytes_crash_a_job_or_init() {
    for (columns, mut rng) in cases(60) {
        let noise = rng.usize(..300);
        let input = &input(&mut rng, false, 10, noise)[6 * rng.usize(..2)..];
        let sandbox = Sandbox::with_job(["", columns][rng.usize(..2)], input);
        let encoding = format!("reader.encoding={}", ["utf-8", "latin1", "gbk", "utf-16le"][rng.usize(..4)]);
        for command in [["run", "job.toml"], ["init", "in.csv"]] {
            let run = sandbox.dirtygate(&command).set(&[&encoding]).run().never_shows("panicked");
            assert!(matches!(run.code, 0 | 2), "{}\n{run}", input.escape_ascii());
        }
    }
}
