//! InnoDB tables. Their outage is a server that is killed.

use std::path::Path;

use dirtygate_tests::MysqlServer;
use dirtygate_tests::orders::COLUMNS;

use super::connector::{Connector, Delivery, Output, Promises, Section, SourceRecord};
use super::records::{NOTE, Row, to_json};

super::cases::conformance_tests!(Mysql);

pub struct Mysql {
    server: MysqlServer,
}

fn column_names() -> [&'static str; 8] {
    COLUMNS.map(|(name, _)| name)
}

impl Mysql {
    fn section(&self, table: &str) -> Section {
        let keys = format!(
            "url = '{}'\nusername = '{}'\npassword = '{}'\ntable = '{table}'",
            self.server.url(),
            MysqlServer::USERNAME,
            MysqlServer::PASSWORD
        );
        Section { keys, name: format!("{}.{table}", MysqlServer::DATABASE) }
    }

    fn rows(&self, query: &str) -> Vec<Row> {
        let mut rows = Vec::new();
        for values in self.server.query::<mysql::Row>(query) {
            let cells = values.unwrap().into_iter().map(mysql::from_value::<Option<String>>);
            rows.push(cells.map(Option::unwrap_or_default).collect());
        }
        rows
    }
}

/// A row as the values of an `INSERT`. No order holds a `'` or a `\`.
fn to_sql(place: usize, row: &Row) -> String {
    let mut values = vec![place.to_string()];
    for cell in row {
        values.push(if cell.is_empty() { "NULL".into() } else { format!("'{cell}'") });
    }
    format!("({})", values.join(","))
}

impl Connector for Mysql {
    fn start(_: &Path) -> Self {
        Self { server: MysqlServer::start() }
    }

    fn promises(&self) -> Promises {
        Promises {
            reads_a_stream: false,
            after_a_crash: Delivery::ExactlyOnce,
            keeps_order: false,
            publishes_at_the_end: false,
            refuses_odd_rows: true,
            retries_outages: true,
        }
    }

    /// The columns are text, so that they can hold what is spoiled.
    fn make_source(&mut self, rows: &[Row]) {
        let columns = column_names().map(|name| format!("{name} MEDIUMTEXT")).join(", ");
        self.server.execute(&format!("CREATE TABLE src (place INT PRIMARY KEY, {columns})"));
        let values: Vec<String> = rows.iter().enumerate().map(|(place, row)| to_sql(place, row)).collect();
        for chunk in values.chunks(5000) {
            self.server.execute(&format!("INSERT INTO src VALUES {}", chunk.join(",")));
        }
    }

    fn new_reader(&mut self) -> Section {
        let mut section = self.section("src");
        section.keys += &format!("\ncolumns = {:?}", column_names());
        section
    }

    fn read_source(&self) -> Vec<SourceRecord> {
        let rows = self.rows(&format!("SELECT {} FROM src ORDER BY place", column_names().join(", ")));
        let mut records = Vec::new();
        for (record_no, row) in (1..).zip(&rows) {
            records.push(SourceRecord {
                text: to_json(row),
                source: self.section("src").name,
                record_no,
                line_no: None,
                byte_offset: None,
            });
        }
        records
    }

    fn new_writer(&mut self) -> Section {
        self.server.execute("DROP TABLE IF EXISTS dst");
        self.server.execute(
            "CREATE TABLE dst (order_id BIGINT, customer TEXT, email TEXT, quantity INT, amount DECIMAL(10,2), \
             ordered_at DATETIME, paid BOOLEAN, note TEXT, CHECK (note <> 'odd'))",
        );
        self.section("dst")
    }

    fn read_destination(&self) -> Output {
        let rows = self.rows(
            "SELECT order_id, customer, email, quantity, amount, ordered_at, ELT(paid + 1, 'false', 'true'), note \
             FROM dst",
        );
        Output { published: Some(rows), unpublished: None }
    }

    fn make_odd(&self, row: &mut Row) {
        row[NOTE] = "odd".into();
    }

    fn begin_outage(&mut self) {
        self.server.kill();
    }

    fn end_outage(&mut self) {
        self.server.restart();
    }
}
