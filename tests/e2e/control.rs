//! The control routes and metrics, on the real binary.

use std::io::{Read, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::{fs, thread};

use dirtygate_tests::{Background, Sandbox, assert_has, wait_until};
use serde_json::Value;

use crate::{CLEAN, FAULTY, INPUT, ISOLATED, records, small_job};

const PIPE: [&str; 2] = ["reader.path=-", "reader.type=csv"];
const HEADER: &str = "id,amount\n";
const RECORDS: &str = INPUT.split_at(HEADER.len()).1;
const DIRTY: &str = "{\"data\": \"7,seven\", \"error\": \"not a number\", \"field\": \"amount\"}\n";
const MAX_BODY: usize = 8 << 20;
const STEERING: [&str; 5] =
    ["/v1/pause", "/v1/rerun", "/v1/enablePerfLog", "/v1/disablePerfLog", "/v1/close"];

/// A client of the routes at an address.
#[derive(Clone, Copy)]
pub struct Control(pub SocketAddr);

impl Control {
    /// The routes of a command that logs where they are, once it has started its collectors.
    pub fn of(command: &mut Background) -> Self {
        let address = |command: &Background| {
            command.stderr().split_once("control is at http://")?.1.split_once('\n')?.0.parse().ok()
        };
        command.until("it listens", |command| address(command).is_some());
        let control = Self(address(command).unwrap());
        command.until("it has started", |_| !control.ask("GET /v1/status", &[], "").1.contains("id\":null"));
        control
    }

    /// Sends these bytes, and returns the answer's status and body.
    fn send(self, request: &[u8]) -> (u16, String) {
        let (mut stream, mut answer) = (TcpStream::connect(self.0).unwrap(), String::new());
        stream.write_all(request).unwrap();
        stream.read_to_string(&mut answer).unwrap();
        let (head, body) = answer.split_once("\r\n\r\n").unwrap();
        (head[9..12].parse().unwrap(), body.into())
    }

    /// `route` is a method and a path.
    fn ask(self, route: &str, headers: &[&str], body: &str) -> (u16, String) {
        let has = |name| headers.iter().any(|header| header.starts_with(name));
        let mut lines = vec![format!("{route} HTTP/1.1")];
        lines.extend(headers.iter().map(|&header| header.into()));
        lines.extend((!has("Host")).then(|| format!("Host: {}", self.0)));
        lines.extend((!has("Transfer-Encoding")).then(|| format!("Content-Length: {}", body.len())));
        self.send(format!("{}\r\n\r\n{body}", lines.join("\r\n")).as_bytes())
    }

    #[track_caller]
    pub fn ok(self, route: &str) -> String {
        let (status, body) = self.ask(route, &[], "");
        assert_eq!(status, 200, "{route}: {body}");
        body
    }

    pub fn status(self) -> Value {
        serde_json::from_str(&self.ok("GET /v1/status")).unwrap()
    }

    fn number(self, key: &str) -> u64 {
        self.status()[key].as_u64().unwrap()
    }

    /// The metrics, in which promtool finds no fault but the spelling of FlinkX's two names.
    pub fn metrics(self) -> String {
        let metrics = self.ok("GET /metrics");
        let run = Sandbox::new().shell("promtool check metrics").stdin(&metrics).run().exits(3);
        let lint = |name| format!("{name} metric names should be written in 'snake_case' not 'camelCase'");
        let mut complaints: Vec<_> = run.stderr.lines().chain(run.stdout.lines()).collect();
        complaints.sort_unstable();
        assert_eq!(complaints, ["flinkx_DirtyData_collectFailedCount", "flinkx_DirtyData_count"].map(lint));
        metrics
    }
}

fn start(sandbox: &Sandbox, command: &str, settings: &[&str]) -> (Background, Control) {
    let invocation = sandbox.dirtygate(&[command, "job.toml"]).set(&["control.listen=127.0.0.1:0"]);
    // A job starts once it has the header.
    let mut background = invocation.set(settings).stdin(if settings == PIPE { HEADER } else { "" }).spawn();
    let control = Control::of(&mut background);
    (background, control)
}

fn collecting() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write("job.toml", "[dirty-data]\noutput-type = 'csv'\nmax-rows = -1\nflush-interval = '1h'\n");
    sandbox
}

fn chunked(chunks: &[&str]) -> String {
    chunks.iter().chain(&[""]).map(|chunk| format!("{:x}\r\n{chunk}\r\n", chunk.len())).collect()
}

/// Waits out enough turns of the loop for anything that is moving to show.
fn idle(control: Control) {
    let times = control.number("times");
    wait_until("the loop has turned", || control.number("times") >= times + 10);
}

#[test]
fn control_is_off_by_default() {
    let sandbox = small_job();
    let mut job = sandbox.job().set(&PIPE).set(&["dirty-data.batch-size=1"]).stdin(INPUT).spawn();
    job.until("it is at work", |_| sandbox.exists("dirty.csv") && sandbox.read("dirty.csv").contains("four"));
    let files = fs::read_dir(format!("/proc/{}/fd", job.id())).unwrap();
    let tcp = ["tcp", "tcp6"].map(|table| fs::read_to_string(format!("/proc/{}/net/{table}", job.id())));
    let tcp: String = tcp.into_iter().flatten().collect();
    for file in files.filter_map(|file| fs::read_link(file.ok()?.path()).ok()) {
        let inode = file.to_str().unwrap().strip_prefix("socket:[").map(|rest| rest.trim_end_matches(']'));
        assert!(inode.is_none_or(|inode| !tcp.contains(&format!(" {inode} "))), "it has a TCP socket");
    }
    job.finish().ok().never_shows("control");
}

#[test]
fn status_has_the_pulse_and_the_summarys_counts() {
    let sandbox = small_job();
    let (mut job, control) = start(&sandbox, "run", &PIPE);
    job.send(RECORDS);
    job.until("the entries are stored", |_| control.number("collected") == 2);
    idle(control);
    let status = control.status();
    let keys = ["consumedObjects", "read", "written", "dirty", "skipped", "collect_failed", "pending"];
    assert_eq!(keys.map(|key| status[key].as_u64().unwrap()), [5, 5, 3, 2, 0, 0, 0]);
    let [started, alive] = ["startTime", "lastAliveTime"].map(|key| status[key].as_u64().unwrap());
    assert!(started.to_string().len() == 13 && started < alive, "{status}");
    assert_eq!(status["status"], "RUNNING");
    assert_eq!(status["job_id"], job.finish().ok().counts(3, 2).summary().job_id);
}

#[test]
fn a_paused_job_reads_nothing_until_it_is_rerun() {
    let (job, collect) = (small_job(), collecting());
    let cases = [(&job, "run", &PIPE[..], RECORDS, 5, "GET"), (&collect, "collect", &[], DIRTY, 1, "POST")];
    for (sandbox, command, settings, input, count, method) in cases {
        let (mut job, control) = start(sandbox, command, settings);
        assert_has(&control.ok(&format!("{method} /v1/pause")), &["PAUSED"]);
        job.send(input);
        idle(control);
        assert_eq!(control.number("read"), 0, "{command}");
        assert_has(&control.ok("GET /metrics"), &["\ndirtygate_paused 1\n"]);
        assert_has(&control.ok(&format!("{method} /v1/rerun")), &["RUNNING"]);
        job.until("it reads again", |_| control.number("read") == count);
        job.finish().ok();
    }
    assert_eq!(job.read("clean.csv"), CLEAN);
}

#[test]
fn close_stops_a_job_where_it_can_resume_even_while_it_is_paused() {
    for pauses in [false, true] {
        let (sandbox, input) = (small_job(), records(&"....x".repeat(4000)));
        sandbox.write("in.csv", &input);
        let (mut job, control) = start(&sandbox, "run", &["reader.max-records-per-second=50"]);
        job.until("it has read some", |_| control.number("dirty") > 0);
        if pauses {
            control.ok("POST /v1/pause");
        }
        assert_has(&control.ok("POST /v1/close"), &["CLOSING"]);
        job.wait().exits(143);
        sandbox.job().args(&["--resume"]).run().ok().counts(16_000, 4000);
        assert_eq!(sandbox.entries().len(), 4000);
    }
}

#[test]
fn close_does_not_wait_for_the_end_of_a_pipe() {
    for (sandbox, command, settings) in [(small_job(), "run", &PIPE[..]), (collecting(), "collect", &[])] {
        let (job, control) = start(&sandbox, command, settings);
        control.ok("GET /v1/pause");
        control.ok("GET /v1/close");
        job.wait().exits(143);
    }
}

#[test]
fn a_wrong_request_is_refused_and_the_job_goes_on() {
    let sandbox = collecting();
    let (job, control) = start(&sandbox, "collect", &[]);
    for (route, status) in [("GET /", 404), ("PUT /v1/close", 405), ("GET /v1/collect", 405)] {
        assert_eq!(control.ask(route, &[], "").0, status, "{route}");
    }
    assert_eq!(control.send(b"hello\r\n\r\n").0, 400);
    assert_eq!(control.ask("GET /v1/close", &[&format!("Cookie: {}", "x".repeat(20_000))], "").0, 400);
    assert_eq!(control.ask("POST /v1/collect", &["Transfer-Encoding: chunked"], "zz\r\n").0, 400);
    let _silent = TcpStream::connect(control.0).unwrap();
    assert_has(&control.ok("GET /v1/status?pretty"), &["RUNNING"]);
    job.finish().ok().counts(0, 0);
}

#[test]
fn with_a_token_every_route_needs_it() {
    let sandbox = collecting();
    let (job, control) = start(&sandbox, "collect", &["control.token=open-sesame"]);
    let right = ["Authorization: Bearer open-sesame"];
    let status = || control.ask("GET /v1/status", &right, "").1;
    wait_until("it has started", || !status().contains("id\":null"));
    let posts = STEERING.iter().chain(&["/v1/collect"]).map(|path| format!("POST {path}"));
    for route in posts.chain(["GET /v1/status".into(), "GET /metrics".into()]) {
        for wrong in ["Accept: */*", "Authorization: Bearer open-sesamE", "Authorization: Basic open-sesame"]
        {
            assert_eq!(control.ask(&route, &[wrong], DIRTY).0, 401, "{route} with {wrong}");
        }
    }
    assert_has(&status(), &["RUNNING"]);
    assert_eq!(control.ask("POST /v1/collect", &right, DIRTY).0, 200);
    job.finish().ok().counts(0, 1).never_shows("open-sesame");
}

#[test]
fn an_address_that_is_not_loopback_is_refused_without_a_token() {
    for listen in ["control.listen=0.0.0.0:0", "control.listen=[::]:0"] {
        for token in [&[][..], &["control.token="]] {
            let run = small_job().job().set(&[listen]).set(token).run();
            run.exits(2).says(&["loopback", "control.token"]).never_shows("control is at");
        }
    }
}

#[test]
fn a_port_that_is_taken_fails_the_job_before_it_reads() {
    let taken = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = taken.local_addr().unwrap().to_string();
    small_job().run(&[&format!("control.listen={address}")]).exits(1).counts(0, 0).says(&[&address]);
}

#[test]
fn a_web_page_cannot_use_the_routes() {
    let sandbox = collecting();
    let (job, control) = start(&sandbox, "collect", &[]);
    let marks = [
        "Origin: https://shop.example",
        "Origin: null",
        "Referer: http://localhost:3000/",
        "Sec-Fetch-Site: cross-site",
        "Sec-Fetch-Site: same-site",
        "Sec-Purpose: prefetch",
        "Accept: image/avif,image/webp,*/*",
        "Host: rebound.example:1989",
        "Host: 127.0.0.1.rebound.example",
    ];
    for path in STEERING.iter().chain(&["/v1/collect", "/v1/status", "/metrics"]) {
        for (method, mark) in ["GET", "POST"].iter().flat_map(|method| marks.map(|mark| (method, mark))) {
            assert_eq!(control.ask(&format!("{method} {path}"), &[mark], DIRTY).0, 403, "{path}: {mark}");
        }
    }
    // The first is what a browser sends for an address that was typed in.
    for own in ["Sec-Fetch-Site: none", "Host: localhost:1989", "Host: [::1]:1989", "Host: [::1]"] {
        assert_has(&control.ask("GET /v1/status", &[own], "").1, &["RUNNING"]);
    }
    job.finish().ok().counts(0, 0);
}

#[test]
fn posted_entries_are_stored_by_the_time_of_the_answer() {
    let sandbox = collecting();
    let (job, control) = start(&sandbox, "collect", &[]);
    assert_eq!(control.ask("POST /v1/collect", &[], &format!("{DIRTY}{{\"clean\": 9}}\nnonsense")).0, 200);
    assert_eq!(sandbox.entries().len(), 2);
    let body = chunked(&[&DIRTY[..9], &DIRTY[9..]]);
    assert_eq!(control.ask("POST /v1/collect", &["Transfer-Encoding: chunked"], &body).0, 200);
    let stored: Vec<_> = sandbox.entries().into_iter().map(|entry| entry.dirty_data).collect();
    assert_eq!(stored, ["7,seven", "nonsense", "7,seven"]);
    job.finish().ok().counts(9, 3);
}

#[test]
fn a_running_job_takes_posted_entries_beside_its_own() {
    let sandbox = small_job();
    let (mut job, control) = start(&sandbox, "run", &PIPE);
    job.send(RECORDS);
    assert_eq!(control.ask("POST /v1/collect", &[], DIRTY).0, 200);
    job.finish().ok().counts(3, 3);
    assert_eq!((sandbox.entries().len(), sandbox.read("clean.csv").as_str()), (3, CLEAN));
}

#[test]
fn entries_that_no_collector_has_are_never_answered_with_200() {
    for (patience, closes) in [("100ms", false), ("1h", true)] {
        let sandbox = collecting();
        let settings = ["dirty-data.csv.path=/dev/full", &format!("dirty-data.retry-for={patience}")];
        let (mut job, control) = start(&sandbox, "collect", &settings);
        let posting = thread::spawn(move || control.ask("POST /v1/collect", &[], DIRTY));
        if closes {
            job.until("it is spooled", |_| control.ok("GET /metrics").contains("spool_entries 1\n"));
            control.ok("POST /v1/close");
        }
        assert_eq!(posting.join().unwrap().0, 503, "closes: {closes}");
        assert_eq!(job.wait().summary().pending, 1);
    }
}

#[test]
fn an_entry_that_a_collector_refuses_is_answered_with_502_and_parked() {
    let sandbox = collecting();
    sandbox.compile_fault("poison", FAULTY, &[]);
    let limit = "dirty-data.max-collect-failed-rows=-1";
    let settings = ["dirty-data.output-type=faulty", "dirty-data.dir=plugins", ISOLATED, limit];
    let (job, control) = start(&sandbox, "collect", &settings);
    let body = [DIRTY, &DIRTY.replace("seven", "🙂")].concat();
    assert_eq!(control.ask("POST /v1/collect", &[], &body).0, 502);
    assert_eq!(control.ask("POST /v1/collect", &[], DIRTY).0, 200);
    control.ok("POST /v1/close");
    let run = job.wait().exits(143);
    assert_eq!((run.summary().collected, run.summary().collect_failed), (2, 1));
    assert_eq!(sandbox.read("faulty.txt"), "7,seven\n7,seven\n");
}

#[test]
fn a_posted_entry_that_reaches_a_limit_is_stored_and_stops_the_job() {
    let sandbox = collecting();
    let (job, control) = start(&sandbox, "collect", &["dirty-data.max-rows=2"]);
    assert_eq!(control.ask("POST /v1/collect", &[], &DIRTY.repeat(2)).0, 200);
    assert_eq!(sandbox.entries().len(), 2);
    job.wait().stopped_by("max-rows");
}

#[test]
fn a_body_that_passes_a_limit_is_stored_whole() {
    let sandbox = collecting();
    let (job, control) = start(&sandbox, "collect", &["dirty-data.max-rows=2"]);
    assert_eq!(control.ask("POST /v1/collect", &[], &DIRTY.repeat(100_000)).0, 200);
    job.wait().stopped_by("max-rows").counts(0, 100_000);
    assert_eq!(sandbox.entries().len(), 100_000);
}

#[test]
fn a_body_is_limited_whether_plain_or_chunked() {
    let sandbox = collecting();
    let (job, control) = start(&sandbox, "collect", &[]);
    let full = DIRTY.to_owned() + &" ".repeat(MAX_BODY - DIRTY.len());
    for (extra, status) in [("", 200), (" ", 413)] {
        assert_eq!(control.ask("POST /v1/collect", &[], &format!("{full}{extra}")).0, status);
        let body = chunked(&[&full[..MAX_BODY / 2], &format!("{}{extra}", &full[MAX_BODY / 2..])]);
        assert_eq!(control.ask("POST /v1/collect", &["Transfer-Encoding: chunked"], &body).0, status);
    }
    job.finish().ok().counts(0, 2);
}

#[test]
fn the_performance_log_is_switched_while_the_job_runs() {
    let sandbox = small_job();
    let (mut job, control) = start(&sandbox, "run", &PIPE);
    let feed = |job: &mut Background, input, read| {
        job.send(input);
        job.until("it is read", |_| control.number("read") == read);
        idle(control);
        job.stderr().matches("used time: ").count()
    };
    assert_eq!(feed(&mut job, RECORDS, 5), 0);
    control.ok("GET /v1/enablePerfLog");
    let logged = feed(&mut job, "6,1\n", 6);
    assert_has(&job.stderr(), &["consumer_loop.consume_data used time: ", "consumer_loop used time: "]);
    control.ok("POST /v1/disablePerfLog");
    assert_eq!(feed(&mut job, "7,1\n", 7), logged);
}

#[test]
fn metrics_have_the_counts_and_the_faults_by_column_and_code() {
    let sandbox = small_job();
    let (mut job, control) = start(&sandbox, "run", &PIPE);
    control.metrics();
    job.send(RECORDS);
    job.until("it is read", |_| control.number("read") == 5);
    let odd = r#"{"data": "", "error": "no", "field": "a \"b\"\\\n单"}"#;
    assert_eq!(control.ask("POST /v1/collect", &[], odd).0, 200);
    let samples = [
        "\ndirtygate_read_total 6\n",
        "\ndirtygate_written_total 3\n",
        "\ndirtygate_collected_total 3\n",
        "\ndirtygate_queue_entries 0\n",
        "\ndirtygate_spool_entries 0\n",
        "\nflinkx_DirtyData_count 3\n",
        "\nflinkx_DirtyData_collectFailedCount 0\n",
        "\ndirtygate_faults_total{column=\"amount\",code=\"type\"} 1\n",
        r#"dirtygate_faults_total{column="a \"b\"\\\n单",code="external"} 1"#,
    ];
    assert_has(&control.metrics(), &samples);
}
