//! From text to Parquet: the declared types, and what doesn't fit them.

use dirtygate_tests::assert_has;
use dirtygate_tests::orders::Orders;

use super::{faults, job_from, job_from_csv, peers, rows};
use crate::fixing::command;
use crate::tables::server;

#[test]
fn duckdb_and_pyarrow_find_the_declared_types_and_their_values() {
    let columns = "id = 'int not null'\ntiny = 'tinyint'\nhuge = 'bigint unsigned'\namount = 'decimal(10,2)'\n\
                   bare = 'decimal'\nsingle = 'float'\ndouble = 'double'\npaid = 'boolean'\nday = 'date'\n\
                   clock = 'time'\nat = 'timestamp'\ncode = 'varchar(3)'\ndocument = 'json'\nkey = 'uuid'";
    let sandbox = job_from_csv(
        columns,
        "id,tiny,huge,amount,bare,single,double,paid,day,clock,at,code,document,key,other\n\
         1,-128,18446744073709551615,-0.5,1e-9,0.1,1e300,yes,0001-01-01,9:05,1969-12-31T23:59:59.999999,王芳,[1.50],\
         {0000000A-0000-0000-0000-000000000001},007\n2,,,,,,,,,,,,,,\n",
    );
    sandbox.run(&[]).ok().counts(2, 0);
    let expected = "\
id: INTEGER 1|2
id: int32 not null 1|2
tiny: TINYINT -128|None
tiny: int8 -128|None
huge: UBIGINT 18446744073709551615|None
huge: uint64 18446744073709551615|None
amount: DECIMAL(10,2) -0.50|None
amount: decimal128(10, 2) -0.50|None
bare: DECIMAL(38,9) 0.000000001|None
bare: decimal128(38, 9) 1E-9|None
single: FLOAT 0.1|None
single: float 0.10000000149011612|None
double: DOUBLE 1e+300|None
double: double 1e+300|None
paid: BOOLEAN true|None
paid: bool True|None
day: DATE 0001-01-01|None
day: date32[day] 0001-01-01|None
clock: TIME 09:05:00|None
clock: time64[us] 09:05:00|None
at: TIMESTAMP 1969-12-31 23:59:59.999999|None
at: timestamp[us] 1969-12-31 23:59:59.999999|None
code: VARCHAR 王芳|None
code: string 王芳|None
document: JSON [1.50]|None
document: extension<arrow.json> [1.50]|None
key: UUID 0000000a-0000-0000-0000-000000000001|None
key: extension<arrow.uuid> 0000000a-0000-0000-0000-000000000001|None
other: VARCHAR 007|None
other: string 007|None";
    assert_eq!(peers(&sandbox, &["show", "clean.parquet"]).join("\n"), expected);
}

#[test]
fn duckdb_finds_the_orders_of_the_csv_in_many_row_groups() {
    let sandbox = dirtygate_tests::Sandbox::new();
    let orders = Orders::csv(60_000, 0.01);
    orders.set_up(&sandbox);
    sandbox.write("expected.csv", orders.clean());
    sandbox.run(&["writer.path=clean.parquet", "checkpoint-interval=0ms"]).ok();
    let query = "SELECT (SELECT count(DISTINCT row_group_id) > 1 FROM parquet_metadata('clean.parquet')), count(*) \
                 FROM 'clean.parquet' ours POSITIONAL JOIN read_csv('expected.csv', types = {amount: 'DECIMAL(10,2)'}) theirs \
                 WHERE ours IS DISTINCT FROM theirs";
    assert_eq!(peers(&sandbox, &["sql", query]), ["True|0"]);
    // This goes by each row group's least and greatest values.
    let last = rows(&sandbox, "clean.parquet").pop().unwrap();
    let id = last.split('|').next().unwrap();
    assert_eq!(
        peers(&sandbox, &["sql", &format!("SELECT count(*) FROM 'clean.parquet' WHERE order_id = {id}")]),
        ["1"]
    );
}

#[test]
fn a_value_that_parquet_would_change_is_dirty() {
    let sandbox = job_from_csv(
        "bare = 'decimal'\nat = 'timestamp'\nclock = 'time'\nsingle = 'float'\ndouble = 'double'",
        format!(
            "bare,at,clock,single,double\n0.0000000001,,,,\n{},,,,\n,2024-03-05 10:00:00.0000001,,,\n\
             ,2024-03-05 10:00:00+08:00,,,\n,,10:00:00.1234567,,\n,,10:00:00Z,,\n,,,16777217,\n,,,,9007199254740993\n\
             0.1000000000,2024-03-05 10:00:00.500000000,,16777216,0.10000000000000001\n",
            "9".repeat(30)
        ),
    );
    sandbox.run(&[]).ok().counts(1, 8);
    let expected = [
        "1 range bare",
        "2 range bare",
        "3 range at",
        "4 ambiguous at",
        "5 range clock",
        "6 type clock",
        "7 range single",
        "8 range double",
    ];
    assert_eq!(faults(&sandbox), expected);
    let entries = sandbox.entries();
    assert!(entries.iter().all(|entry| entry.operator_name == "writer:clean.parquet"));
    assert_has(&entries[2].error_message, &["finer than the output's microseconds"]);
    assert_has(&entries[3].error_message, &["set writer.time-zone"]);
    assert_eq!(rows(&sandbox, "clean.parquet"), ["0.100000000|2024-03-05 10:00:00.5||16777216.0|0.1"]);
}

#[test]
fn a_time_zone_makes_timestamps_instants() {
    let sandbox = job_from_csv(
        "id = 'int'\nat = 'timestamp'",
        "id,at\n1,2024-07-01 12:00:00\n2,2024-07-01 12:00:00-03:30\n3,2024-03-31 02:30:00\n4,2024-10-27 02:30:00\n",
    );
    sandbox.run(&["writer.time-zone=Europe/Berlin"]).ok().counts(2, 2);
    assert_eq!(faults(&sandbox), ["3 ambiguous at", "4 ambiguous at"]);
    assert_eq!(
        peers(&sandbox, &["show", "clean.parquet"])[2..],
        [
            "at: TIMESTAMP WITH TIME ZONE 2024-07-01 10:00:00+00|2024-07-01 15:30:00+00",
            "at: timestamp[us, tz=Europe/Berlin] 2024-07-01 12:00:00+02:00|2024-07-01 17:30:00+02:00"
        ]
    );
    sandbox.run(&["writer.time-zone=-3:30"]).ok().counts(4, 0);
    assert_has(&peers(&sandbox, &["show", "clean.parquet"])[3], &["tz=-03:30] 2024-07-01 12:00:00-03:30|"]);
}

#[test]
fn json_gives_text_for_what_is_not_declared() {
    let sandbox = job_from("in.jsonl", "id = 'int'\n'user.age' = 'int'");
    sandbox.write("in.jsonl", "{\"id\":1,\"user\":{\"age\":30,\"name\":\"A\\u00e9\"},\"tags\":[1, 2],\"n\":1.50}\n{\"id\":2,\"new\":1}\n");
    sandbox.run(&[]).ok().counts(1, 1);
    assert_eq!(rows(&sandbox, "clean.parquet"), ["1|30|Aé|[1, 2]|1.50"]);
    assert_eq!(faults(&sandbox), ["2 columns new"]);
}

#[test]
fn a_table_keeps_its_bytes_and_its_instants_there_and_back() {
    let table = "CREATE TABLE src (id INT PRIMARY KEY, raw VARBINARY(4), at TIMESTAMP NULL)";
    let insert = "INSERT INTO src VALUES (1, X'00FF', FROM_UNIXTIME(86400))";
    let server = server(&[], &[table, "CREATE TABLE dst LIKE src", insert]);
    let sandbox = job_from("in.parquet", "id = 'int'\nat = 'timestamp'");
    let from_table = ["reader.type=mysql", "reader.table=src", "writer.time-zone=America/Lima"];
    sandbox.job().set(&server.settings("reader")).set(&from_table).run().ok().counts(1, 0);
    assert_eq!(
        peers(&sandbox, &["sql", "SELECT hex(raw), epoch(\"at\") FROM 'clean.parquet'"]),
        ["00FF|86400.0"]
    );
    let into_table = ["reader.path=clean.parquet", "writer.type=mysql", "writer.table=dst"];
    sandbox.job().set(&server.settings("writer")).set(&into_table).run().ok().counts(1, 0);
    assert_eq!(server.query::<u64>("SELECT COUNT(*) FROM src NATURAL JOIN dst"), [1]);
}

#[test]
fn an_input_with_no_records_gives_a_file_of_the_declared_columns() {
    let sandbox = job_from_csv("id = 'int'", "");
    sandbox.run(&[]).ok();
    assert_eq!(peers(&sandbox, &["show", "clean.parquet"]), ["id: INTEGER ", "id: int32 "]);
}

#[test]
fn a_pipe_takes_parquet() {
    let sandbox = job_from_csv("id = 'int'", "id\n1\nx\n2\n");
    sandbox.shell("dirtygate run job.toml -D writer.type=parquet -D writer.path=- | cat > piped").run().ok();
    assert_eq!(rows(&sandbox, "piped"), ["1", "2"]);
}

#[test]
fn what_parquet_cannot_be_is_refused_before_any_output() {
    let sandbox = job_from_csv("id = 'int'", "id\n1\n");
    sandbox.run(&["writer.path=clean.parquet.gz"]).exits(2).says(&["compressed inside"]);
    sandbox.run(&["writer.time-zone=Mars/Olympus"]).exits(2).says(&["writer.time-zone"]);
    sandbox.run(&["columns.id=decimal(77,0)"]).exits(2).says(&["\"id\"", "76 digits"]);
    assert!(!sandbox.exists("clean.parquet.part"));
}

#[test]
fn a_replay_adds_to_the_file_unless_the_job_has_other_types_now() {
    let sandbox = job_from_csv("id = { type = 'int', max = 2 }", "id,note\n1,a\n3,b\n2,c\n");
    sandbox.run(&[]).ok().counts(2, 1);
    let before = sandbox.bytes("clean.parquet");
    let replay =
        |settings: &[&str]| command(&sandbox, "replay", &["-D", "columns.id.max=9"]).set(settings).run();
    let widened = replay(&["columns.id.type=bigint"]);
    assert_ne!(
        widened.says(&["clean.parquet has the column \"id\" with another type", "run it again"]).code,
        0
    );
    assert!(sandbox.bytes("clean.parquet") == before && !sandbox.exists("clean.parquet.part"));
    replay(&[]).ok().counts(1, 0);
    replay(&[]).ok().counts(0, 0);
    assert_eq!(peers(&sandbox, &["sql", "FROM 'clean.parquet'"]), ["1|a", "2|c", "3|b"]);
}

#[test]
fn an_input_with_no_columns_makes_no_file_that_others_cannot_open() {
    let sandbox = job_from_csv("", "");
    sandbox.run(&[]).exits(2).says(&["Parquet needs one", "declare"]);
    assert!(!sandbox.exists("clean.parquet"));
    sandbox.run(&["columns.id.type=int"]).ok().counts(0, 0);
    assert_eq!(peers(&sandbox, &["sql", "SELECT count(id) FROM 'clean.parquet'"]), ["0"]);
}

#[test]
fn a_feed_rejects_a_file_with_no_columns_and_goes_on() {
    let sandbox = job_from("in/*.csv", "");
    sandbox.write("in/a.csv", "");
    sandbox.write("in/b.csv", "id\n1\n");
    sandbox
        .run(&["reader.each-file=true", "writer.path=out/{stem}.parquet"])
        .exits(3)
        .says(&["a.csv", "rejected"]);
    assert!(!sandbox.exists("out/a.parquet"));
    assert_eq!(rows(&sandbox, "out/b.parquet"), ["1"]);
}

#[test]
fn duckdb_and_pyarrow_find_text_of_every_spread_and_true_statistics() {
    let mut rng = fastrand::Rng::with_seed(1);
    let mut csv = String::from("few,runs,hundreds,unique,outgrown,long,sparse,none\n");
    for row in 0..80_000 {
        let cells = [
            [
                "",
                "a",
                "a\0",
                "王芳",
                "NA",
                "exactly thirty-two bytes of text",
                "exactly thirty-two bytes of text!",
            ][rng.usize(..7)]
            .into(),
            if row / 1000 % 5 == 3 { "NA".into() } else { (row / 77).to_string() },
            format!("k{}", rng.u16(..600)),
            format!("https://{}", rng.u64(..)),
            format!("{:x}", if row < 5000 { row % 3 } else { row }),
            if row % 50 == 0 {
                ["é", "\u{d7ff}", "z"][rng.usize(..3)].repeat(rng.usize(60..70))
            } else {
                "m".into()
            },
            if row % 997 == 0 { row.to_string() } else { "NA".into() },
            "NA".into(),
        ];
        csv += &(cells.join(",") + "\n");
    }
    let sandbox = job_from_csv("unique = 'text not null'", csv);
    sandbox.run(&["reader.null-values=NA"]).ok().counts(80_000, 0);
    assert_eq!(
        peers(&sandbox, &["text", "in.csv", "clean.parquet"]),
        ["few runs hundreds outgrown long sparse none"]
    );
}
