//! Two million JSON orders from topic to topic, with the 1% that are dirty going to a dead-letter topic, beside
//! Kafka Connect.
//!
//! Only a sink has a dead-letter topic in Connect, and Apache Kafka ships no sink that writes a topic. So its
//! job is the nearest one: a standalone worker, with a task for each core, reads the same topic through
//! `JsonConverter`, `Cast` and `TimestampConverter` with `errors.tolerance=all`, and `FileStreamSink` writes the
//! clean records to a file in memory. Connect lets through an integer that overflows, the 30th of February and
//! any word as a boolean, so the orders are spoiled only in ways that both find.
//!
//! dirtygate is timed from its start to its exit. Connect is timed from its first clean record to its last,
//! which leaves out the start of the JVM and of the worker.

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::Read;
use std::process::Stdio;
use std::thread;
use std::time::{Duration, Instant};

use dirtygate_tests::orders::Orders;
use dirtygate_tests::{KafkaServer, Process, Sandbox, free_port, kafka_java, wait_until};

use crate::kafka_read::{PARTITIONS, fill, job};
use crate::measure::{Bench, Contender, Figures, remove};
use crate::table::Row;

const SPOILERS: [(&str, &str); 4] =
    [("order_id", "B-42"), ("quantity", "seven"), ("amount", "34.y5"), ("ordered_at", "yesterday")];

struct Input<'a> {
    kafka: &'a KafkaServer,
    topic: String,
    clean: usize,
    spoiled: BTreeSet<String>,
}

impl<'a> Input<'a> {
    fn new(kafka: &'a KafkaServer, rows: u64) -> Self {
        let text = String::from_utf8(Orders::json_lines(rows, 0.0).clean()).unwrap();
        let (mut lines, mut rng) =
            (Vec::from_iter(text.lines().map(String::from)), fastrand::Rng::with_seed(1));
        let mut spoiled = BTreeSet::new();
        for line in &mut lines {
            if rng.f64() < 0.01 {
                let (name, value) = SPOILERS[rng.usize(..SPOILERS.len())];
                let start = line.find(name).unwrap() + name.len() + 2;
                line.replace_range(start..start + line[start..].find(',').unwrap(), &format!("\"{value}\""));
                spoiled.insert(line.clone());
            }
        }
        let topic = fill(kafka, lines.iter().map(String::as_str));
        Self { kafka, topic, clean: lines.len() - spoiled.len(), spoiled }
    }

    fn count(&self, topic: &str) -> usize {
        self.kafka.ends(topic).iter().sum::<i64>() as usize
    }

    fn check_dead_letters(&self, who: &str, topic: &str) {
        let found = BTreeSet::from_iter(self.kafka.values(topic));
        assert!(found == self.spoiled, "{who} found {} of the {} spoiled", found.len(), self.spoiled.len());
    }
}

fn configure_connect(input: &Input, sandbox: &Sandbox, dead_letters: &str) {
    let package = "org.apache.kafka.connect";
    let worker = format!(
        "bootstrap.servers={}\nlisteners=http://127.0.0.1:{}\noffset.storage.file.filename=offsets\n\
         plugin.discovery=service_load\nkey.converter={package}.converters.ByteArrayConverter\n\
         value.converter={package}.json.JsonConverter\nvalue.converter.schemas.enable=false\n\
         consumer.fetch.max.wait.ms=100\n",
        input.kafka.brokers,
        free_port()
    );
    let sink = format!(
        "name={}\nconnector.class={package}.file.FileStreamSinkConnector\nfile=connect.txt\ntopics={}\n\
         tasks.max={}\ntransforms=cast,time\ntransforms.cast.type={package}.transforms.Cast$Value\n\
         transforms.cast.spec=order_id:int64,quantity:int32,amount:float64,paid:boolean\n\
         transforms.time.type={package}.transforms.TimestampConverter$Value\ntransforms.time.field=ordered_at\n\
         transforms.time.target.type=Timestamp\ntransforms.time.format=yyyy-MM-dd HH:mm:ss\n\
         errors.tolerance=all\nerrors.deadletterqueue.topic.name={dead_letters}\n\
         errors.deadletterqueue.topic.replication.factor=1\nerrors.deadletterqueue.context.headers.enable=true\n",
        input.kafka.unique("sink"),
        input.topic,
        thread::available_parallelism().map_or(1, usize::from).min(PARTITIONS as usize)
    );
    sandbox.write("worker.properties", worker);
    sandbox.write("sink.properties", sink);
}

fn connect(input: &Input, sandbox: &Sandbox) -> Figures {
    let dead_letters = input.kafka.topic(1);
    configure_connect(input, sandbox, &dead_letters);
    sandbox.write("connect.txt", "");
    let mut command = kafka_java("connect");
    // The heap and the collector are those of Connect's own start script.
    command.args(["-Xms256M", "-Xmx2G", "-XX:+UseG1GC", "-XX:MaxGCPauseMillis=20"]);
    command.args(["org.apache.kafka.connect.cli.ConnectStandalone", "worker.properties", "sink.properties"]);
    command.current_dir(sandbox.dir()).stdout(Stdio::null());
    let mut worker = Process::start(command.stderr(File::create(sandbox.path("connect.log")).unwrap()));

    let (mut output, mut bytes) = (File::open(sandbox.path("connect.txt")).unwrap(), Vec::new());
    let (mut lines, mut first, mut last) = (0, None, Instant::now());
    while lines < input.clean {
        thread::sleep(Duration::from_millis(20));
        bytes.clear();
        if output.read_to_end(&mut bytes).unwrap() > 0 {
            last = Instant::now();
            first.get_or_insert(last);
        }
        // A note may hold a line break, but no value holds a brace.
        lines += bytes.iter().filter(|&&byte| byte == b'}').count();
        let is_alive = worker.status().is_none() && last.elapsed() < Duration::from_secs(120);
        assert!(is_alive, "Connect stopped after {lines} records:\n{}", sandbox.read("connect.log"));
    }
    wait_until("Connect has sent its dead letters", || input.count(&dead_letters) >= input.spoiled.len());
    let status = fs::read_to_string(format!("/proc/{}/status", worker.id())).unwrap();
    let peak = status.split_whitespace().skip_while(|&word| word != "VmHWM:").nth(1).unwrap();
    drop(worker);
    remove(sandbox, &["connect.txt"]);
    input.check_dead_letters("Connect", &dead_letters);
    let (seconds, mebibytes) = ((last - first.unwrap()).as_secs_f64(), peak.parse::<f64>().unwrap() / 1024.0);
    eprintln!("Connect: {seconds:.3} s, {mebibytes:.0} MiB");
    Figures { seconds, mebibytes }
}

pub fn run(bench: &Bench) -> Vec<Row> {
    let (kafka, sandbox, rows) = (&KafkaServer::start_for_speed(), &bench.sandbox(), bench.scaled(2_000_000));
    let input = &Input::new(kafka, rows);
    let (topics, peer_runs) = (RefCell::new([String::new(), String::new()]), RefCell::new(Vec::new()));
    let ours = Contender::dirtygate("dirtygate", &["run", "job.toml"])
        .before(|| {
            let [clean, dirty] = [kafka.topic(PARTITIONS), kafka.topic(1)];
            let rest = format!(
                "[writer]\ntype = 'kafka'\nbrokers = '{0}'\ntopic = '{clean}'\n\
                 [dirty-data]\noutput-type = 'kafka'\nkafka.brokers = '{0}'\nkafka.topic = '{dirty}'",
                kafka.brokers
            );
            sandbox.write("job.toml", job(kafka, &input.topic, &rest));
            topics.replace([clean, dirty]);
        })
        .check(|| {
            let [clean, dirty] = topics.take();
            assert_eq!(input.count(&clean), input.clean);
            input.check_dead_letters("dirtygate", &dirty);
            // A worker never exits, so it can't be a contender. It takes its turns here.
            peer_runs.borrow_mut().push(connect(input, sandbox));
        });
    let [ours] = bench.race(sandbox, [ours]);
    let runs = peer_runs.take().split_off(1);
    let mut times = Vec::from_iter(runs.iter().map(|run| run.seconds));
    times.sort_by(f64::total_cmp);
    let peer = Figures {
        seconds: times[(times.len() - 1) / 2].midpoint(times[times.len() / 2]),
        mebibytes: runs.iter().map(|run| run.mebibytes).fold(0.0, f64::max),
    };
    let workload = format!("Kafka to Kafka, {rows} JSON orders, {} dirty", input.spoiled.len());
    vec![
        Row::speed(&workload, ours, ("Kafka Connect to a file, less its start", peer), 4.0),
        Row::memory(&workload, ours, (peer.mebibytes / 5.0).floor()),
    ]
}
