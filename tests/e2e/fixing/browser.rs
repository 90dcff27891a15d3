//! Headless Chromium, steered by the DevTools protocol over a pipe.

use std::io::{BufRead, BufReader, Write};
use std::process::{Child, ChildStdout, Command, Stdio};

use dirtygate_tests::Sandbox;
use serde_json::{Value, json};

/// Chromium takes commands on descriptor 3 and answers on 4. It can resolve no name, so it reaches nothing.
/// Its sandbox doesn't start under root, and it opens only the test's own page.
const START: &str = "exec timeout 300 chromium --headless --no-sandbox --disable-gpu --remote-debugging-pipe \
    --disable-background-networking --disable-component-update --no-proxy-server \
    --host-resolver-rules='MAP * ~NOTFOUND' --user-data-dir=\"$HOME/profile\" 3<&0 4>&1 >/dev/null 2>&1";

pub struct Browser {
    child: Child,
    answers: BufReader<ChildStdout>,
    tab: Option<Value>,
    events: Vec<Value>,
}

impl Browser {
    /// Loads the file `name`.
    pub fn open(sandbox: &Sandbox, name: &str) -> Self {
        let mut bash = Command::new("bash");
        bash.args(["-c", START]).env("HOME", sandbox.home()).stdin(Stdio::piped()).stdout(Stdio::piped());
        let mut child = bash.spawn().unwrap();
        let answers = BufReader::new(child.stdout.take().unwrap());
        let mut browser = Self { child, answers, tab: None, events: Vec::new() };
        let target = browser.call("Target.createTarget", json!({"url": "about:blank"}))["targetId"].take();
        let mut attached =
            browser.call("Target.attachToTarget", json!({"targetId": target, "flatten": true}));
        browser.tab = Some(attached["sessionId"].take());
        for domain in ["Network", "Page", "Runtime", "Log"] {
            browser.call(&format!("{domain}.enable"), json!({}));
        }
        browser.call("Page.navigate", json!({"url": format!("file://{}", sandbox.path(name).display())}));
        dirtygate_tests::wait_until("the page is loaded", || {
            browser.eval("location.protocol == 'file:' && document.readyState == 'complete'") == true
        });
        browser
    }

    /// Sends a command, and returns its result.
    pub fn call(&mut self, method: &str, params: Value) -> Value {
        let mut request = json!({"id": 1, "method": method, "params": params});
        if let Some(tab) = &self.tab {
            request["sessionId"] = tab.clone();
        }
        self.child.stdin.as_mut().unwrap().write_all(format!("{request}\0").as_bytes()).unwrap();
        loop {
            let mut bytes = Vec::new();
            self.answers.read_until(0, &mut bytes).unwrap();
            assert_eq!(bytes.pop(), Some(0), "chromium has ended, or is missing; tests/run installs it");
            let mut message: Value = serde_json::from_slice(&bytes).unwrap();
            if message["id"] == 1 {
                assert!(message["error"].is_null(), "{request}: {message}");
                return message["result"].take();
            }
            self.events.push(message);
        }
    }

    /// The value of a JavaScript expression in the page.
    pub fn eval(&mut self, expression: &str) -> Value {
        let mut answer =
            self.call("Runtime.evaluate", json!({"expression": expression, "returnByValue": true}));
        assert!(answer["exceptionDetails"].is_null(), "{expression}: {answer}");
        answer["result"]["value"].take()
    }

    /// The events of this name so far.
    pub fn events(&self, method: &str) -> Vec<&Value> {
        self.events.iter().filter(|event| event["method"] == method).collect()
    }
}

impl Drop for Browser {
    /// Chromium ends when its pipe is closed, which waiting does first.
    fn drop(&mut self) {
        let _ = self.child.wait();
    }
}
