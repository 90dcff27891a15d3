//! Conditions, held to what a real PostgreSQL makes of them.

use std::collections::BTreeMap;

use dirtygate_seeded::seed;
use dirtygate_tests::{PostgresServer, Sandbox};
use serde_json::Value;

use super::conditions::{COLUMNS, Maker};
use super::json_job;

type Row = Vec<Option<String>>;

/// Gives a letter for each row of `rows`: `t`rue, `f`alse, `n`ull or `e`rror. SQL that is wrong stops the script.
const OUTCOMES: &str = "
CREATE FUNCTION outcomes(condition text) RETURNS text LANGUAGE plpgsql AS $f$
DECLARE
    query text := format('SELECT string_agg(coalesce(left((%s)::text, 1), ''n''), '''' ORDER BY id) FROM rows', condition);
    letters text := '';
    letter text;
BEGIN
    EXECUTE query INTO letters;
    RETURN letters;
EXCEPTION WHEN data_exception OR invalid_escape_sequence THEN
    FOR number IN 1..(SELECT count(*) FROM rows) LOOP
        BEGIN
            EXECUTE query || ' WHERE id = $1' INTO letter USING number;
        EXCEPTION WHEN data_exception OR invalid_escape_sequence THEN
            letter := 'e';
        END;
        letters := letters || letter;
    END LOOP;
    RETURN letters;
END $f$;
";

/// `columns` has each one's name and type.
fn in_postgres(
    server: &PostgresServer,
    columns: &[[&str; 2]],
    rows: &[Row],
    conditions: &[String],
) -> Vec<String> {
    let definitions: Vec<_> = columns.iter().map(|[name, kind]| format!("\"{name}\" {kind}")).collect();
    let mut script = format!("BEGIN; CREATE TABLE rows (id int, {});{OUTCOMES}", definitions.join(", "));
    for (id, row) in (1..).zip(rows) {
        let values =
            row.iter().map(|value| value.as_ref().map_or("null".into(), |text| format!("$v${text}$v$")));
        script += &format!("INSERT INTO rows VALUES ({id}, {});\n", values.collect::<Vec<_>>().join(", "));
    }
    script.extend(conditions.iter().map(|condition| format!("SELECT outcomes($c${condition}$c$);\n")));
    server.run(&(script + "ROLLBACK;"))
}

/// A job with two rules for each condition, since a rule alone doesn't tell true from null.
fn job_with(columns: &[[&str; 2]], rows: &[Row], conditions: &[String]) -> Sandbox {
    let declared: String = columns.iter().map(|[name, kind]| format!("{name} = '{kind}'\n")).collect();
    let rule = |name: String, sql: String| {
        format!("{name} = {{ check = {}, severity = 'warn' }}\n", Value::from(sql))
    };
    let rules = conditions.iter().enumerate().map(|(index, condition)| {
        rule(format!("f{index}"), condition.clone())
            + &rule(format!("t{index}"), format!("not ({condition})"))
    });
    let object = |row: &Row| {
        let members = columns.iter().zip(row).map(|([name, kind], value)| {
            let is_bare = ["int", "decimal", "boolean"].iter().any(|word| kind.contains(word));
            let value =
                value.as_ref().filter(|_| is_bare).cloned().unwrap_or(Value::from(value.clone()).to_string());
            format!("\"{name}\":{value}")
        });
        format!("{{{}}}\n", members.collect::<Vec<_>>().join(","))
    };
    json_job(&declared, &rules.collect::<String>(), &rows.iter().map(object).collect::<String>())
}

fn in_dirtygate(sandbox: &Sandbox, rows: usize, conditions: usize) -> Vec<String> {
    let mut letters = vec![vec!['n'; rows]; conditions];
    for line in sandbox.dirtygate(&["check", "job.toml", "--json"]).run().ok().stdout.lines() {
        let finding: Value = serde_json::from_str(line).unwrap();
        let (letter, index) = finding["rule"].as_str().unwrap().split_at(1);
        let is_error = finding["message"].as_str().unwrap().contains("can't be checked");
        letters[index.parse::<usize>().unwrap()][finding["record_no"].as_u64().unwrap() as usize - 1] =
            if is_error { 'e' } else { letter.parse().unwrap() };
    }
    letters.into_iter().map(String::from_iter).collect()
}

/// The summary's `warnings` for the rows that are `taken`.
fn counted(outcomes: &[String], taken: impl Fn(usize) -> bool) -> BTreeMap<String, u64> {
    let mut counts = BTreeMap::new();
    for (index, letters) in outcomes.iter().enumerate() {
        for (_, letter) in letters.chars().enumerate().filter(|(row, _)| taken(*row)) {
            for rule in ['f', 't'].into_iter().filter(|&rule| letter == rule || letter == 'e') {
                *counts.entry(format!("{rule}{index}")).or_default() += 1;
            }
        }
    }
    counts
}

#[test]
fn random_conditions_on_random_rows_agree_with_postgresql() {
    let mut maker = Maker::new(seed());
    let rows: Vec<Row> = (0..60).map(|_| maker.row()).collect();
    let conditions: Vec<String> = (0..1500).map(|index| maker.condition((index % 5) as u8)).collect();
    let theirs = in_postgres(
        &PostgresServer::start(),
        &COLUMNS.map(|(name, _, kind)| [name, kind]),
        &rows,
        &conditions,
    );
    let sandbox = job_with(&COLUMNS.map(|(name, kind, _)| [name, kind]), &rows, &conditions);
    let ours = in_dirtygate(&sandbox, rows.len(), conditions.len());

    assert_eq!(theirs.len(), conditions.len());
    for ((condition, theirs), ours) in conditions.iter().zip(&theirs).zip(&ours) {
        for ((row, theirs), ours) in rows.iter().zip(theirs.chars()).zip(ours.chars()) {
            let row: Vec<_> = COLUMNS.iter().map(|column| column.0).zip(row).collect();
            assert!(ours == theirs, "{condition}\nis {ours} here and {theirs} in PostgreSQL, for {row:?}");
        }
    }
    for (letter, least) in [('t', 20_000), ('f', 20_000), ('n', 5000), ('e', 100)] {
        let count = theirs.concat().matches(letter).count();
        assert!(count >= least, "only {count} outcomes are {letter}");
    }

    // A run counts its warnings on the fast paths, where `check` words them on the full one.
    assert!(sandbox.run(&[]).ok().summary().warnings == counted(&theirs, |_| true));
    let fits_csv = |row: usize| !rows[row].contains(&Some(String::new()));
    let mut csv = csv::Writer::from_path(sandbox.path("in.csv")).unwrap();
    csv.write_record(COLUMNS.map(|column| column.0)).unwrap();
    (0..rows.len()).filter(|&row| fits_csv(row)).for_each(|row| csv.serialize(&rows[row]).unwrap());
    csv.flush().unwrap();
    let run = sandbox.run(&["reader.path=in.csv", "writer.path=clean.csv"]).ok();
    assert!(run.summary().warnings == counted(&theirs, fits_csv));
}

/// `docs/rules.md` lists these.
#[test]
fn the_differences_from_postgresql_are_those_that_are_meant() {
    let server = PostgresServer::start();
    for ([our_type, their_type], value, condition, ours, theirs) in [
        (["int", "int"], "7", "v / 2 = 3.5", "t", "f"),
        (["int", "int"], "2000000000", "v + v > 0", "t", "e"),
        (["int", "numeric"], "1", "v / 3 = 0.3333333333333333333333333333", "t", "f"),
        (["decimal", "numeric"], "1e600", "v * v > 0", "e", "t"),
        (["double", "float8"], "0.1", "v + 0.2 = 0.3", "t", "f"),
        (["double", "float8"], "2.5", "round(v) = 3", "t", "f"),
        (["timestamp", "timestamptz"], "2024-03-05 10:00:00Z", "v > '2024-01-01'", "e", "t"),
        (["timestamp", "timestamp"], "2024-03-05 10:00:00.0000001", "v > '2024-03-05 10:00:00'", "t", "f"),
        (
            ["timestamp", "timestamptz"],
            "2024-03-31 01:00:00+08:00",
            "v + interval '1 month' < '2024-04-30 12:00Z'",
            "t",
            "f",
        ),
        (["time", "timetz"], "10:00:00+01:00", "v = '09:00:00Z'", "t", "f"),
        (["date", "date"], "2024-03-05", "v = '2024-03-05 10:00'", "f", "t"),
        (["date", "date"], "9999-12-31", "v + 1 > v", "e", "t"),
        (["text", "text COLLATE \"und-x-icu\""], "a", "v > 'B'", "t", "f"),
        (["int", "int"], "1", "v = 1 or v = 1 / 0", "t", "e"),
    ] {
        let (rows, conditions) = ([vec![Some(value.to_owned())]], [condition.to_owned()]);
        assert_eq!(in_postgres(&server, &[["v", their_type]], &rows, &conditions), [theirs], "{condition}");
        assert_eq!(
            in_dirtygate(&job_with(&[["v", our_type]], &rows, &conditions), 1, 1),
            [ours],
            "{condition}"
        );
    }
}
