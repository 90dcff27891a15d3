//! Topics of one partition, read as JSON and written as CSV. Their outage is a broker that is killed.

use std::path::Path;

use dirtygate_tests::{KafkaServer, Message};

use super::connector::{Connector, Delivery, Output, Promises, Section, SourceRecord};
use super::records::{NOTE, Row, from_csv, to_json};

super::cases::conformance_tests!(Kafka);

pub struct Kafka {
    /// A broker takes seconds to start, so only an outage gets its own.
    own_server: Option<KafkaServer>,
    /// The source or the destination, once it is made.
    topic: String,
}

impl Kafka {
    fn server(&self) -> &KafkaServer {
        match &self.own_server {
            Some(server) => server,
            None => KafkaServer::shared(),
        }
    }

    fn section(&self, more_keys: &str) -> Section {
        let brokers = &self.server().brokers;
        let keys = format!("type = 'kafka'\nbrokers = '{brokers}'\ntopic = '{}'\n{more_keys}", self.topic);
        Section { keys, name: self.topic.clone() }
    }
}

impl Connector for Kafka {
    fn start(_: &Path) -> Self {
        Self { own_server: None, topic: String::new() }
    }

    fn start_for_outage(_: &Path) -> Self {
        Self { own_server: Some(KafkaServer::start()), topic: String::new() }
    }

    fn promises(&self) -> Promises {
        Promises {
            reads_a_stream: true,
            after_a_crash: Delivery::AtLeastOnce,
            keeps_order: true,
            publishes_at_the_end: false,
            refuses_odd_rows: true,
            retries_outages: true,
        }
    }

    fn make_source(&mut self, rows: &[Row]) {
        self.topic = self.server().topic(1);
        self.server().produce_values(&self.topic, rows.iter().map(to_json));
    }

    /// With a fixed partition, no run waits for the session of a killed one to end. The session's timeout
    /// is still how long a commit waits for a broker that is down.
    fn new_reader(&mut self) -> Section {
        let group = self.server().unique("group");
        self.section(&format!(
            "group = '{group}'\npartitions = [0]\nstop-at-end = true\nproperties.'session.timeout.ms' = 3000"
        ))
    }

    fn read_source(&self) -> Vec<SourceRecord> {
        let to_record = |message: Message| SourceRecord {
            text: message.text().into(),
            source: format!("{}/{}", self.topic, message.partition),
            record_no: message.offset as u64,
            line_no: None,
            byte_offset: None,
        };
        self.server().read(&self.topic).into_iter().map(to_record).collect()
    }

    fn new_writer(&mut self) -> Section {
        self.topic = self.server().topic_with(1, &[("max.message.bytes", "65536")]);
        self.section("format = 'csv'")
    }

    fn read_destination(&self) -> Output {
        let values = self.server().values(&self.topic);
        let text: String = values.iter().map(|value| format!("{value}\n")).collect();
        let rows = from_csv(&text);
        assert_eq!(rows.len(), values.len(), "a message is one row");
        Output { published: Some(rows), unpublished: None }
    }

    /// Too large for the topic.
    fn make_odd(&self, row: &mut Row) {
        row[NOTE] = "n".repeat(100_000);
    }

    fn begin_outage(&mut self) {
        self.own_server.as_mut().unwrap().kill();
    }

    fn end_outage(&mut self) {
        self.own_server.as_mut().unwrap().restart();
    }
}
