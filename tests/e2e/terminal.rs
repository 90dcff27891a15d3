//! The progress bar, which only a terminal gets.

use dirtygate_tests::Sandbox;
use dirtygate_tests::orders::Orders;

/// Whether the cursor was sent back to draw over a line. A terminal's own line ends don't count.
fn redraws(output: &str) -> bool {
    output.replace("\r\n", "\n").contains('\r')
}

#[test]
fn a_terminal_shows_progress_while_the_job_runs() {
    let (sandbox, orders) = (Sandbox::new(), Orders::csv(50_000, 0.0));
    orders.set_up(&sandbox);
    // The job can't end until its output is read, and that waits for the file `go`.
    let job = "stty cols 120 rows 40; dirtygate run job.toml -D writer.path=- -D writer.type=csv \
               | { until test -e go; do sleep 0.05; done; cat > out.csv; }";
    let script = sandbox.shell(&format!("script --quiet --flush --return --command '{job}' /dev/null"));
    let mut terminal = script.env("TERM", "xterm").env("SHELL", "/bin/sh").spawn();
    terminal.until("the bar is redrawn", |terminal| redraws(&terminal.stdout()));
    sandbox.write("go", "");
    let run = terminal.wait().ok();
    assert!(run.stdout.contains("dirty"), "{run}");
    assert!(sandbox.bytes("out.csv") == orders.clean(), "the bar got into the data");
}

#[test]
fn a_log_file_gets_no_bar_and_no_colour() {
    let sandbox = Sandbox::new();
    Orders::csv(50_000, 0.001).set_up(&sandbox);
    let run = sandbox.job().env("TERM", "xterm").set(&["dirty-data.output-type=log"]).run().ok();
    assert!(!redraws(&run.stderr) && !run.stderr.contains('\x1b'), "{run}");
}

#[test]
fn no_command_passes_a_control_character_of_the_data_to_the_terminal() {
    let sandbox = Sandbox::with_job("id = 'int'", "id,na\u{9b}2J\u{202e}me\n\u{9b}2J\u{202e},x\n");
    sandbox.run(&[]).ok().counts(0, 1);
    let [report, _] = [&["report", "job.toml", "--json"][..], &["init", "in.csv"]]
        .map(|args| sandbox.dirtygate(args).run().ok().never_shows("\u{9b}").never_shows("\u{202e}"));
    let report: serde_json::Value = serde_json::from_str(&report.stdout).unwrap();
    assert!(report.to_string().contains("\u{9b}2J\u{202e},x"), "the data is still there: {report}");

    sandbox.shell("dirtygate init in.csv > made.toml && dirtygate run made.toml").run().ok();
}
