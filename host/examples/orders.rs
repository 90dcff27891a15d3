//! Takes JSON orders in batches, keeps those that fail in `dirty.csv`, and serves the control routes:
//! `cargo run --example orders -- BROKERS GROUP TOPIC LISTEN`. `DIRTYGATE_PLUGIN_PATH` names the collectors' folder.

use std::time::Duration;

use dirtygate::DirtyManager;
use dirtygate::sdk::{Consumer, Decision, Json, Start, perf};

#[derive(serde::Deserialize)]
struct Order {
    order_id: u64,
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let [brokers, group, topic, listen] = std::env::args()
        .skip(1)
        .collect::<Vec<_>>()
        .try_into()
        .map_err(|_| "usage: orders BROKERS GROUP TOPIC LISTEN")?;
    let consumer = Consumer::new(&brokers, &group, &topic)
        .start(Start::Earliest)
        .pause_between_batches(Duration::ZERO)
        .dirty_data(DirtyManager::builder("orders").set("output-type", "csv").set("max-rows", 10_000))
        .on_error(|failure| {
            if failure.count_within(Duration::from_secs(60)) > 100 {
                Decision::Close
            } else {
                Decision::Collect
            }
        })
        .consume_batches(|orders: &[Json<Order>]| {
            let _span = perf::span("save_orders");
            for order in orders {
                println!("{}", order.order_id);
            }
            Ok(())
        })?;
    let _control = consumer.serve(&listen, None)?;
    println!("{:?}", consumer.join()?);
    Ok(())
}
