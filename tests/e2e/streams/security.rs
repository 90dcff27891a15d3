//! TLS and SASL.

use dirtygate_tests::KafkaServer;

use super::Stream;

#[test]
fn every_client_signs_in_over_tls_and_a_wrong_password_or_authority_fails_at_once() {
    let kafka = KafkaServer::start_secure();
    let (stream, clean, dirty) = (Stream::on(&kafka, kafka.topic(1)), kafka.topic(1), kafka.topic(1));
    stream.write_to(&clean);
    stream.collect_to(&dirty);
    stream.edit(&kafka.brokers, kafka.secure_brokers.as_ref().unwrap());
    stream.orders(0..10, 1);
    let (username, password) = (KafkaServer::USERNAME, KafkaServer::PASSWORD);
    let mut settings = Vec::new();
    for (section, mechanism) in
        [("reader", "SCRAM-SHA-256"), ("writer", "SCRAM-SHA-512"), ("dirty-data.kafka", "PLAIN")]
    {
        let properties = [
            "security.protocol=SASL_SSL".into(),
            format!("sasl.mechanism={mechanism}"),
            format!("ssl.ca.location={}", kafka.ca().display()),
        ];
        settings.extend(properties.map(|property| format!("{section}.properties.{property}")));
    }
    for section in ["reader", "writer"] {
        settings.push(format!("{section}.properties.sasl.username={username}"));
        settings.push(format!("{section}.properties.sasl.password={password}"));
    }
    settings.push(format!(
        "dirty-data.kafka.properties.sasl.jaas.config=org.apache.kafka.common.security.plain.PlainLoginModule \
         required username=\"{username}\" password=\"{password}\";"
    ));
    // With this much patience, only a job that gives up at once ends in time.
    let run = |more: &[&str]| {
        let job = stream.job().set(&["reader.stop-at-end=true", "dirty-data.retry-for=1h"]);
        job.set(&settings).set(more).run().never_shows(password)
    };
    for end in ["reader", "writer"] {
        let wrong = format!("{end}.properties.sasl.password=wrong-Spoon");
        run(&[&wrong]).exits(1).says(&["uthentication"]).never_shows("wrong-Spoon");
        run(&[&format!("{end}.properties.ssl.ca.location=probe")]).exits(1).says(&["certificate"]);
    }
    run(&[]).ok().counts(9, 1);
    assert_eq!((kafka.ends(&clean), kafka.ends(&dirty)), (vec![9], vec![1]));
}
