//! A refused row uses up no `AUTO_INCREMENT` id but its own, and a full counter is no row's fault.

use dirtygate_tests::MysqlServer;

use super::{load, server, with_and_without_load_data};

fn table(id_type: &str) -> String {
    format!(
        "DROP TABLE IF EXISTS dst; \
         CREATE TABLE dst (id {id_type} AUTO_INCREMENT PRIMARY KEY, n INT UNIQUE, CHECK (n > 0))"
    )
}

/// Loads the numbers up to `rows`, with `bad` in place of each `every`th. Returns the last id.
#[track_caller]
fn last_id(server: &MysqlServer, rows: u64, every: u64, bad: u64) -> u64 {
    let lines = (1..=rows).map(|n| format!("{}\n", if n % every == 0 { bad } else { n }));
    let sandbox = load(server, format!("n\n{}", lines.collect::<String>()));
    sandbox.run(&[]).ok().counts(rows - rows / every, rows / every);
    let stored: Vec<u64> = server.query("SELECT n FROM dst ORDER BY id");
    assert!(
        stored.into_iter().eq((1..=rows).filter(|n| n % every > 0)),
        "rows are lost, doubled or reordered"
    );
    server.query("SELECT MAX(id) FROM dst")[0]
}

#[test]
fn refused_rows_do_not_use_up_the_tables_ids() {
    let server = server(&[], &[]);
    for _ in with_and_without_load_data(&server) {
        for (every, bad, most) in [(100, 0, 20_000), (100, 1, 20_000), (7000, 0, 21_250)] {
            server.execute(&table("INT"));
            let last = last_id(&server, 20_000, every, bad);
            assert!(last <= most, "{last} ids, with {bad} in every {every}");
        }
    }
    server.execute(&table("SMALLINT"));
    assert!(last_id(&server, 32_700, 9000, 0) <= 32_700);
}

#[test]
fn a_long_clean_load_that_draws_ids_goes_in_bulk() {
    let server = server(&["--local-infile=0"], &[&table("INT")]);
    assert_eq!(last_id(&server, 50_000, u64::MAX, 0), 50_000);
    let inserts = server.query::<(String, u64)>("SHOW GLOBAL STATUS LIKE 'Com_insert'")[0].1;
    assert!(inserts < 1000, "{inserts} statements");
}

#[test]
fn a_full_counter_is_exit_1_with_no_row_called_dirty_or_overwritten() {
    let server = server(&[], &[]);
    for mode in ["insert", "replace", "update"] {
        server.execute(&table("TINYINT"));
        server.execute("INSERT INTO dst VALUES (127, 9)");
        let run = load(&server, "n\n1\n2\n").run(&[&format!("writer.mode={mode}")]);
        run.exits(1).counts(0, 0).says(&["AUTO_INCREMENT", "127"]);
        assert_eq!(server.query::<u64>("SELECT n FROM dst"), [9]);
    }
    load(&server, "id,n\n127,1\n").run(&[]).ok().counts(0, 1);
}
