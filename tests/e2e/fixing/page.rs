//! The report's page, in a browser.

use dirtygate_tests::{Sandbox, assert_has};
use serde_json::json;

use super::browser::Browser;
use super::{command, report};
use crate::COLUMNS;
use crate::feeds::{day, into_files};

const MARKUP: [&str; 4] = [
    "<img src=x.png onerror=document.title=1>",
    "</script><script>document.title=1</script>",
    "'><link rel=stylesheet href=x.css>&lt;",
    "</title></style><!--",
];

/// A page with markup for its name, a column's name and values, and with one very long value.
fn awkward_page() -> Sandbox {
    let rows: String = MARKUP.iter().map(|text| format!("1,{text},{text}\n")).collect();
    let input = format!("id,amount,{}\n{rows}Needle,1,{}\n", MARKUP[0], "w".repeat(500));
    let (sandbox, name) = (Sandbox::with_job(COLUMNS, input), format!("name={}", MARKUP[3]));
    let settings = [name.as_str(), "state-dir=state"];
    sandbox.run(&settings).ok();
    command(&sandbox, "report", &["--html", "page.html"]).set(&settings).run().ok();
    sandbox
}

#[test]
fn the_page_loads_nothing_and_its_data_stays_text() {
    let sandbox = awkward_page();
    let mut browser = Browser::open(&sandbox, "page.html");
    let text = browser.eval("document.body.innerText");
    assert_has(text.as_str().unwrap(), &MARKUP);
    assert_has(text.as_str().unwrap(), &["5\nunresolved", "Faults by column", "Where in the input"]);
    assert_eq!(browser.eval("document.title"), format!("Dirty records of {}", MARKUP[3]));
    assert_eq!(browser.eval("document.querySelectorAll('script, link, [src], [href]').length"), 1);
    let marked = browser.eval("[...document.querySelectorAll('mark code')].map(cell => cell.textContent)");
    assert_eq!(marked, json!([MARKUP[0], "Needle", MARKUP[1], MARKUP[2], MARKUP[3]]));
    assert_eq!(browser.events("Network.requestWillBeSent").len(), 1, "only the page itself");
    for complaint in ["Log.entryAdded", "Runtime.exceptionThrown"] {
        assert!(browser.events(complaint).is_empty(), "{:?}", browser.events(complaint));
    }
}

#[test]
fn the_search_filters_the_samples() {
    let sandbox = awkward_page();
    let mut browser = Browser::open(&sandbox, "page.html");
    let shown = "['#samples tr', '#none'].map(all => [...document.querySelectorAll(all)].filter(one => one.offsetHeight).length)";
    for (query, rows) in [("neeDLE", 1), ("title=1 script", 1), ("absent", 0), (" ", 5)] {
        browser.eval("document.querySelector('input').focus(), document.querySelector('input').select()");
        browser.call("Input.insertText", json!({"text": query}));
        assert_eq!(browser.eval(shown), json!([rows, u8::from(rows == 0)]), "{query:?}");
    }
}

#[test]
fn the_page_fits_a_phone_and_follows_dark_mode() {
    let sandbox = awkward_page();
    let mut browser = Browser::open(&sandbox, "page.html");
    for width in [320, 390, 660, 1200] {
        let screen = json!({"width": width, "height": 800, "deviceScaleFactor": 1, "mobile": true});
        browser.call("Emulation.setDeviceMetricsOverride", screen);
        assert_eq!(browser.eval("document.documentElement.scrollWidth"), width);
    }
    let is_bright =
        "['backgroundColor', 'color'].map(of => getComputedStyle(document.body)[of].match(/\\d+/)[0] > 128)";
    for (scheme, expected) in [("light", [true, false]), ("dark", [false, true])] {
        let features = json!({"features": [{"name": "prefers-color-scheme", "value": scheme}]});
        browser.call("Emulation.setEmulatedMedia", features);
        assert_eq!(browser.eval(is_bright), json!(expected));
    }
}

#[test]
fn a_page_of_many_wide_faults_stays_under_two_megabytes() {
    let names: Vec<String> = (0..250).map(|at| format!("c{at}{}", "n".repeat(60))).collect();
    let columns: String = names.iter().map(|name| format!("{name} = 'int'\n")).collect();
    let row = |at: usize| vec![format!("{at}{}", "<".repeat(150)); names.len()].join(",") + "\n";
    let sandbox = Sandbox::with_job(&columns, names.join(",") + "\n" + &(0..30).map(row).collect::<String>());
    sandbox.run(&[]).ok();
    command(&sandbox, "report", &["--html", "page.html"]).run().ok();
    assert!(sandbox.bytes("page.html").len() < 2_000_000);
}

#[test]
fn a_dash_prints_the_page_alone() {
    let sandbox = crate::small_job();
    sandbox.run(&[]).ok();
    let page = command(&sandbox, "report", &["--html", "-"]).run().ok().stdout;
    assert!(page.starts_with("<!doctype html>") && page.trim_end().ends_with("</html>"), "{page}");
    command(&sandbox, "report", &["--html", "-", "--json"]).run().exits(2).says(&["--json"]);
    assert!(!sandbox.exists("-"));
}

/// A feed whose rates are 10%, 20%, 75% and 10%. The third file is rejected, and the last has a fault of a new kind.
fn page_of_a_feed() -> Sandbox {
    let sandbox = into_files();
    sandbox.write("inbox/1.csv", day(1..=9, 1));
    sandbox.write("inbox/2 <img src=x>.csv", day(1..=8, 2));
    sandbox.write("inbox/3.csv", day(1..=1, 3));
    sandbox.write("inbox/4.csv", day(1..=9, 0) + "x,far too long\n");
    sandbox.run(&[]).exits(3);
    // What is pruned still shows in the charts, and makes no old fault new.
    command(&sandbox, "dismiss", &["--source", "1.csv"]).run().ok();
    command(&sandbox, "prune", &["--older-than", "0s"]).run().ok();
    command(&sandbox, "report", &["--html", "page.html"]).run().ok();
    sandbox
}

#[test]
fn the_page_charts_the_rate_over_runs_by_source_and_by_column() {
    let before = jiff::Timestamp::now().strftime("%Y-%m-%d %H:%M").to_string();
    let sandbox = page_of_a_feed();
    let mut browser = Browser::open(&sandbox, "page.html");
    let text = browser.eval("document.body.innerText");
    assert_has(
        text.as_str().unwrap(),
        &["34\nrecords read", "20.59%\ndirty rate", "The tallest bar is 75.00%"],
    );
    assert!(browser.eval("document.querySelector('time').textContent").as_str().unwrap() >= before.as_str());

    let mut all = |selector: &str, value: &str| {
        browser.eval(&format!("[...document.querySelectorAll('{selector}')].map(one => {value})"))
    };
    let drawn =
        "Math.round(75 * one.getBoundingClientRect().height / one.parentNode.getBoundingClientRect().height)";
    assert_eq!(all("#runs i", drawn), json!([10, 20, 75, 10]));
    assert_eq!(
        all("#runs .bad", "one.title.slice(17)"),
        json!(["inbox/3.csv: 75.00% of 4 records, rejected"])
    );
    let sources = json!(["inbox/3.csv", "inbox/2 <img src=x>.csv", "inbox/1.csv", "inbox/4.csv"]);
    assert_eq!(all("#sources .bars > span", "one.textContent"), sources);
    assert_eq!(all("#sources b", "one.textContent")[1], "20.00% of 10");
    assert_eq!(all("#columns .bars > span", "one.textContent"), json!(["v new in the last run", "id"]));
    assert_eq!(all("#columns i", drawn), json!([0, 0, 0, 75, 10, 20, 75, 10]));
    assert_eq!(all("td .new", "one.parentNode.textContent"), json!(["v length new in the last run"]));

    assert_eq!(browser.events("Network.requestWillBeSent").len(), 1, "only the page itself");
    let phone = json!({"width": 320, "height": 800, "deviceScaleFactor": 1, "mobile": true});
    browser.call("Emulation.setDeviceMetricsOverride", phone);
    assert_eq!(browser.eval("document.documentElement.scrollWidth"), 320);
}

#[test]
fn a_fault_is_new_for_one_run_and_never_in_the_first() {
    let new = |sandbox: &Sandbox| -> Vec<String> {
        let groups = report(sandbox, &[])["groups"].as_array().unwrap().clone();
        groups.iter().filter(|group| group["new"] == true).map(|group| group["field"].to_string()).collect()
    };
    let first = crate::small_job();
    first.run(&[]).ok();
    assert!(new(&first).is_empty());

    let sandbox = page_of_a_feed();
    assert_eq!(new(&sandbox), ["\"v\""]);
    sandbox.write("inbox/5.csv", "id,v\n1,still too long\n");
    sandbox.run(&[]).ok();
    assert!(new(&sandbox).is_empty());
}
