//! The `http` collector, against a service of the test's own.

use std::time::{Duration, SystemTime};

use dirtygate_tests::{HttpServer, Invocation, Response, Sandbox, assert_has, free_port};
use jiff::Timestamp;
use jiff::fmt::rfc2822::DateTimePrinter;

use crate::{COLUMNS, DIRTY_LINES, ISOLATED, records, small_job};

const NO_RETRY: &str = "dirty-data.retry-for=0s";
const NO_LIMIT: &str = "dirty-data.max-collect-failed-rows=-1";

fn to_url<'a>(invocation: Invocation<'a>, url: &str) -> Invocation<'a> {
    let settings = ["dirty-data.output-type=http".into(), format!("dirty-data.http.url={url}")];
    invocation.set(&settings).env("NO_PROXY", "*").env("no_proxy", "*")
}

fn url(server: &HttpServer) -> String {
    format!("http://127.0.0.1:{}/hook/k3y-in-path", server.port)
}

fn job<'a>(sandbox: &'a Sandbox, server: &HttpServer) -> Invocation<'a> {
    to_url(sandbox.job(), &url(server))
}

/// The records that the service has taken, a line each.
fn stored_lines(server: &HttpServer) -> String {
    server.stored().iter().map(|entry| format!("{}\n", entry["dirty_data"].as_str().unwrap())).collect()
}

#[test]
fn a_batch_is_posted_as_json_lines_with_the_token_and_the_headers() {
    for settings in [&[][..], &[ISOLATED]] {
        let (sandbox, server) = (small_job(), HttpServer::start(|_| Response::status(204)));
        let more = ["dirty-data.http.token=s3cret-token\n", "dirty-data.http.headers.X-Team=Billing"];
        let run = job(&sandbox, &server).set(settings).set(&more).run().ok().counts(3, 2);
        assert_eq!((run.summary().collected, run.summary().unrecoverable), (2, 0));
        let [request] = &server.requests()[..] else { panic!("{:?}", server.requests()) };
        assert_eq!(request.line, "POST /hook/k3y-in-path HTTP/1.1");
        let headers = ["authorization", "x-team", "content-type", "dirtygate-repeat"];
        assert_eq!(
            headers.map(|name| request.header(name)),
            [Some("Bearer s3cret-token"), Some("Billing"), Some("application/x-ndjson"), None]
        );
        assert_eq!(stored_lines(&server), DIRTY_LINES);
        assert_eq!(request.entries()[0]["errors"][0]["field"], "amount");
    }
}

#[test]
fn in_an_outage_the_entries_wait_and_no_secret_is_shown() {
    for status in [301, 307, 401, 403, 404, 408, 429, 500, 503] {
        let elsewhere = HttpServer::start(|_| Response::status(200));
        let location = format!("http://127.0.0.1:{}/moved", elsewhere.port);
        let response = move |_: &_| {
            Response::status(status)
                .header("Location", &location)
                .body("/hook/k3y-in-path s3cret-token, key-9x76")
        };
        let (sandbox, server) = (small_job(), HttpServer::start(response));
        let secrets = ["dirty-data.http.token=s3cret-token\n", "dirty-data.http.headers.X-API-Key=key-9x76"];
        let run = job(&sandbox, &server).set(&[NO_RETRY]).set(&secrets).run().exits(1);
        let run = run.says(&[&format!("answered {status}")]);
        let run = run.never_shows("s3cret").never_shows("9x76").never_shows("k3y-in-path");
        assert_eq!((run.summary().pending, run.stderr.contains("/moved")), (2, status < 400), "{run}");
        assert!(elsewhere.requests().is_empty());

        server.answer_with(|_| Response::status(200));
        to_url(sandbox.dirtygate(&["drain", "job.toml"]), &url(&server)).run().ok();
        assert_eq!(stored_lines(&server), DIRTY_LINES);
    }
}

#[test]
fn a_service_that_is_down_or_silent_is_an_outage() {
    let down = format!("http://127.0.0.1:{}/", free_port());
    let run = to_url(small_job().job(), &down).set(&[NO_RETRY]).run().exits(1).says(&["can't post"]);
    assert_eq!(run.summary().pending, 2);

    let silent = std::net::TcpListener::bind(("127.0.0.1", 0)).unwrap();
    let url = format!("http://{}/", silent.local_addr().unwrap());
    let run = to_url(small_job().job(), &url).set(&[NO_RETRY, "dirty-data.http.timeout-ms=200"]).run();
    assert_eq!(run.exits(1).says(&["http.timeout-ms"]).summary().pending, 2);
}

#[test]
fn another_4xx_refuses_the_batch_in_the_services_words_unless_a_value_is_masked() {
    let server = HttpServer::start(|_| Response::status(422).body("12.x0 is not for us"));
    let run = job(&small_job(), &server).set(&[NO_LIMIT]).run().ok().says(&["422", "is not for us"]);
    assert_eq!((run.summary().collect_failed, server.requests().len()), (2, 1));

    let masked =
        Sandbox::with_job("id = 'int'\namount = { type = 'int', mask = 'logs' }", "id,amount\n1,12.x0\n");
    job(&masked, &server).set(&[NO_LIMIT]).run().ok().never_shows("12.x0");
    server.answer_with(|_| Response::status(403).body("12.x0 is not for us"));
    job(&masked, &server).set(&[NO_RETRY]).run().exits(1).says(&["403"]).never_shows("12.x0");
}

#[test]
fn a_batch_that_is_too_large_is_split_and_only_an_entry_that_is_too_large_is_refused() {
    // The second is more than the sockets hold, so the service hangs up in the middle of it.
    for (limit, huge) in [(20_000, 30_000), (100_000, 900_000)] {
        let input = records(&"x".repeat(300));
        let huge_records: String = (0..8).map(|id| format!("\n{id},{}", "y".repeat(huge))).collect();
        let sandbox = Sandbox::with_job(COLUMNS, input.replace("\n77,", &format!("{huge_records}\n77,")));
        let server = HttpServer::start(|_| Response::status(200));
        server.limit_bodies(limit);
        let run = job(&sandbox, &server).set(&[NO_LIMIT]).run().ok().says(&["413"]);
        assert_eq!((run.summary().collected, run.summary().collect_failed), (300, 8));
        assert_eq!(stored_lines(&server), input.split_once('\n').unwrap().1);
    }
}

#[test]
fn a_split_batch_gets_past_a_rate_limit() {
    let input = records(&"x".repeat(64));
    let mut count = 0;
    let server = HttpServer::start(move |request| {
        count += 1;
        match (request.entries().len(), count % 4) {
            (_, 0) if count > 4 => Response::status(429).header("Retry-After", "0"),
            (9.., _) => Response::status(413),
            _ => Response::status(200),
        }
    });
    job(&Sandbox::with_job(COLUMNS, &input), &server).set(&[NO_RETRY]).run().ok();
    assert_eq!(stored_lines(&server), input.split_once('\n').unwrap().1);
}

#[test]
fn no_request_comes_before_the_time_that_retry_after_names() {
    const WAIT: Duration = Duration::from_secs(2);
    let as_seconds = |_| "2".to_owned();
    // A date has whole seconds.
    let as_date = |now: SystemTime| {
        let time = Timestamp::try_from(now + WAIT + Duration::from_secs(1)).unwrap();
        DateTimePrinter::new().timestamp_to_rfc9110_string(&time).unwrap()
    };
    let forms: [fn(SystemTime) -> String; 2] = [as_seconds, as_date];
    for (form, settings) in forms.into_iter().zip([&[][..], &[ISOLATED]]) {
        let mut statuses = [429].into_iter();
        let server = HttpServer::start(move |request| {
            Response::status(statuses.next().unwrap_or(200)).header("Retry-After", &form(request.time))
        });
        job(&small_job(), &server).set(settings).run().ok();
        let [first, second] = &server.requests()[..] else { panic!("{:?}", server.requests()) };
        assert!(second.time >= first.time + WAIT);
        assert_eq!((second.header("dirtygate-repeat"), &second.body), (Some("1"), &first.body));
    }
}

#[test]
fn a_pause_that_outlasts_retry_for_leaves_the_entries_waiting() {
    let server = HttpServer::start(|_| Response::status(503).header("Retry-After", "18446744073709551615"));
    let run = job(&small_job(), &server).set(&["dirty-data.retry-for=300ms"]).run().exits(1).says(&["503"]);
    assert_eq!((run.summary().pending, server.requests().len()), (2, 1));
}

#[test]
fn only_a_trusted_certificate_for_the_right_host_gets_the_entries() {
    let sandbox = small_job();
    let script = "new() { openssl req -x509 -newkey rsa:2048 -nodes -days 2 -subj /CN=$1 -keyout $1.key -out $1.pem ${@:2}; }
        signed() { new $1 -CA ca.pem -CAkey ca.key -addext basicConstraints=CA:FALSE -addext subjectAltName=$2; }
        new ca && new other && signed right IP:127.0.0.1 && signed wrong DNS:wrong.example";
    sandbox.shell(script).run().ok();
    for (certificate, trusted, is_taken) in
        [("right", "ca", true), ("right", "other", false), ("wrong", "ca", false)]
    {
        let [certificate, key] =
            ["pem", "key"].map(|ending| sandbox.bytes(format!("{certificate}.{ending}")));
        let server = HttpServer::with_tls(&certificate, &key);
        let job = to_url(sandbox.job(), &format!("https://127.0.0.1:{}/", server.port)).set(&[NO_RETRY]);
        let run = job.env("SSL_CERT_FILE", sandbox.path(format!("{trusted}.pem"))).run();
        if is_taken {
            run.ok();
            assert_eq!(stored_lines(&server), DIRTY_LINES);
        } else {
            run.exits(1).says(&["certificate verify failed", "SSL_CERT_FILE"]);
            assert!(server.requests().is_empty());
        }
    }
}

#[test]
fn a_wrong_setting_is_named_before_anything_is_read() {
    let server = HttpServer::start(|_| Response::status(200));
    let cases = [
        ("url=127.0.0.1/dirty", "http.url"),
        ("url=ftp://127.0.0.1/dirty", "http.url"),
        ("url=http://127.0.0.1:99999/dirty", "http.url"),
        ("token= ", "http.token"),
        ("token=one\r\nX-Other: two", "http.token"),
        ("headers.x-note=one\ntwo", "http.headers.x-note"),
        ("headers.content-length=1", "http.headers.content-length"),
        ("timeout-ms=0", "http.timeout-ms"),
    ];
    for (setting, key) in cases {
        let sandbox = small_job();
        job(&sandbox, &server).set(&[format!("dirty-data.http.{setting}")]).run().exits(2).says(&[key]);
        assert!(!sandbox.exists("clean.csv") && server.requests().is_empty());
    }
}

#[test]
fn a_users_own_http_collector_comes_first_wherever_it_is() {
    let sandbox = small_job();
    let program = sandbox.copy_dist("package");
    let users = sandbox.home().join(".local/share/dirtygate/dirty-data-collector");
    let package = sandbox.path("package/dirty-data-collector");
    let places = [users.join("http/libmine.so"), package.join("libhttp.so"), package.join("http/libmine.so")];
    for place in &places {
        sandbox.compile_fault("none", place.to_str().unwrap(), &["-DNAME=\"http\""]);
        sandbox.write("http.txt", "");
        sandbox.job().program(&program).set(&["dirty-data.output-type=http"]).run().ok();
        assert_eq!(sandbox.read("http.txt"), DIRTY_LINES);
        let list = sandbox.dirtygate(&["plugin", "list"]).program(&program).run().ok().stdout;
        assert_has(list.lines().find(|line| line.contains("shipped_http")).unwrap(), &["shadowed"]);
        std::fs::remove_file(place).unwrap();
    }
}
