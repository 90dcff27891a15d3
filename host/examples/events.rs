//! Prints each Zhuge event: `cargo run --example events -- BROKERS GROUP TOPIC`.

use dirtygate::sdk::{BigDecimal, Consumer, Event, Start};

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let [brokers, group, topic] = std::env::args()
        .skip(1)
        .collect::<Vec<_>>()
        .try_into()
        .map_err(|_| "usage: events BROKERS GROUP TOPIC")?;
    let consumer =
        Consumer::new(&brokers, &group, &topic).start(Start::Earliest).consume(|event: &Event| {
            // A price that is no number fails this event, which is then logged as dirty.
            let price = event.custom().get_or("price", BigDecimal::from(0))?;
            println!("{} by {:?}: {price}", event.name(), event.cuid());
            Ok(())
        })?;
    // Ctrl-C or SIGTERM closes it.
    println!("{:?}", consumer.join()?);
    Ok(())
}
