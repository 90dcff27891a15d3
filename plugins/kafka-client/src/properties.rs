//! Turns client properties, with Java's names or librdkafka's, into a configuration.

use rdkafka::ClientConfig;
use rdkafka::error::KafkaError;

/// Java's properties that have nothing to do here. `max.poll.records` is for whoever polls to enforce.
const JAVA_ONLY: [&str; 10] = [
    "key.deserializer",
    "value.deserializer",
    "key.serializer",
    "value.serializer",
    "max.poll.records",
    "buffer.memory",
    "max.block.ms",
    "default.api.timeout.ms",
    "auto.commit.enable",
    "ssl.truststore.password",
];
const RENAMED: [(&str, &str); 9] = [
    ("fetch.max.wait.ms", "fetch.wait.max.ms"),
    ("send.buffer.bytes", "socket.send.buffer.bytes"),
    ("receive.buffer.bytes", "socket.receive.buffer.bytes"),
    ("max.request.size", "message.max.bytes"),
    ("delivery.timeout.ms", "message.timeout.ms"),
    ("ssl.truststore.location", "ssl.ca.location"),
    ("ssl.truststore.certificates", "ssl.ca.pem"),
    ("ssl.keystore.certificate.chain", "ssl.certificate.pem"),
    ("ssl.keystore.key", "ssl.key.pem"),
];
const COOPERATIVE: &str = "cooperative-sticky";

/// The value of `name="…"` in a JAAS line.
fn jaas_option(line: &str, name: &str) -> Option<String> {
    let mut after =
        line.match_indices(name).filter_map(|(at, _)| line[at + name.len()..].trim_start().strip_prefix('='));
    let mut characters = after.next()?.trim_start().chars();
    let (quote, mut value) = (characters.next().filter(|quote| "\"'".contains(*quote))?, String::new());
    loop {
        match characters.next()? {
            '\\' => value.push(characters.next()?),
            end if end == quote => return Some(value),
            character => value.push(character),
        }
    }
}

fn assignor(class: &str) -> &str {
    match class.trim().rsplit('.').next().unwrap_or(class) {
        "RangeAssignor" => "range",
        "RoundRobinAssignor" => "roundrobin",
        "StickyAssignor" | "CooperativeStickyAssignor" => COOPERATIVE,
        own => own,
    }
}

/// Java's default list mixes eager assignors with the cooperative one, and then rebalances eagerly. librdkafka
/// refuses such a list.
fn assignors(classes: &str) -> String {
    let names = classes.trim().trim_matches(['[', ']']).split(',').map(assignor);
    let eager: Vec<&str> = names.filter(|name| *name != COOPERATIVE).collect();
    if eager.is_empty() { COOPERATIVE.into() } else { eager.join(",") }
}

/// `properties` go on top of `defaults`. An error never repeats a value, which may be a secret.
pub fn configure(
    brokers: &str,
    defaults: &[(&str, &str)],
    properties: &[(String, String)],
) -> Result<ClientConfig, String> {
    let mut config = ClientConfig::new();
    // OpenSSL is built in, so it doesn't know where this system keeps its authorities.
    let own = [
        ("bootstrap.servers", brokers),
        ("client.id", "dirtygate"),
        ("reconnect.backoff.max.ms", "1000"),
        ("ssl.ca.location", "probe"),
    ];
    for (key, value) in own.iter().chain(defaults) {
        config.set(*key, *value);
    }
    for (key, value) in properties {
        let key = RENAMED.iter().find(|(java, _)| java == key).map_or(key.as_str(), |(_, own)| own);
        let is_store = [".jks", ".p12", ".pfx"].iter().any(|end| value.ends_with(end));
        match (key, value.as_str()) {
            _ if JAVA_ONLY.contains(&key) => &mut config,
            ("ssl.truststore.type" | "ssl.keystore.type", _) => &mut config,
            ("ssl.ca.location", _) if is_store => {
                return Err("a Java trust store can't be read; set ssl.ca.location to a PEM file".into());
            }
            ("ssl.ca.pem", _) => config.remove("ssl.ca.location").set(key, value),
            ("ssl.endpoint.identification.algorithm", "") => config.set(key, "none"),
            ("socket.send.buffer.bytes" | "socket.receive.buffer.bytes", "-1") => config.set(key, "0"),
            ("partition.assignment.strategy", _) => config.set(key, assignors(value)),
            ("sasl.jaas.config", _) => match (jaas_option(value, "username"), jaas_option(value, "password"))
            {
                (Some(username), Some(password)) => {
                    config.set("sasl.username", username).set("sasl.password", password)
                }
                _ => return Err("sasl.jaas.config must have username=\"…\" and password=\"…\"".into()),
            },
            _ => config.set(key, value),
        };
    }
    match config.create_native_config() {
        Ok(_) => Ok(config),
        Err(KafkaError::ClientConfig(_, why, key, _)) if why.starts_with("No such") => {
            Err(format!("the client has no property \"{key}\""))
        }
        Err(KafkaError::ClientConfig(_, why, key, value)) => {
            Err(format!("{key}: {}", why.replace(&format!("\"{value}\" "), "")))
        }
        Err(error) => Err(error.to_string()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn java_names_and_values_are_understood() {
        let jaas = r#"org.apache.kafka.common.security.scram.ScramLoginModule required username="ada" password="a\"b";"#;
        let cases = [
            ("fetch.max.wait.ms", "7", "fetch.wait.max.ms", Some("7")),
            ("send.buffer.bytes", "-1", "socket.send.buffer.bytes", Some("0")),
            (
                "partition.assignment.strategy",
                "org.apache.kafka.clients.consumer.RangeAssignor",
                "partition.assignment.strategy",
                Some("range"),
            ),
            ("value.deserializer", "org.Any", "value.deserializer", None),
            ("sasl.jaas.config", jaas, "sasl.password", Some("a\"b")),
        ];
        for (key, value, own, expected) in cases {
            assert_eq!(
                configure("", &[], &[(key.into(), value.into())]).unwrap().get(own),
                expected,
                "{key}"
            );
        }
        assert!(
            configure("", &[], &[("sesion.timeout.ms".into(), "1".into())]).unwrap_err().contains("sesion")
        );
    }
}
