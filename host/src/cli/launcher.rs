//! Rewrites a command line for ChunJun's launcher as one for `dirtygate run`.

use std::ffi::OsString;

/// Its flags that only say where and how Flink runs the job.
const FLINK_FLAGS: [&str; 11] = [
    "-mode",
    "-chunjunDistDir",
    "-flinkxDistDir",
    "-pluginRoot",
    "-flinkConfDir",
    "-flinkconf",
    "-flinkLibDir",
    "-hadoopConfDir",
    "-yarnconf",
    "-pluginLoadMode",
    "-remoteChunJunDistDir",
];

/// Adds `word`. A JSON value that was typed with no quotes around it, and that the shell has split, is put back
/// together.
fn push_word(words: &mut Vec<OsString>, word: OsString) {
    let is_open = |json: &OsString| {
        json.to_str().is_some_and(|json| json.starts_with('{') && !json.trim_end().ends_with('}'))
    };
    match words.as_mut_slice() {
        [.., flag, json]
            if flag == "--conf-prop" && is_open(json) && !word.as_encoded_bytes().starts_with(b"-") =>
        {
            json.push(" ");
            json.push(word);
        }
        _ => words.push(word),
    }
}

pub(super) fn normalize(words: Vec<OsString>) -> Vec<OsString> {
    let is_launcher = words.get(1).is_some_and(|first| first.as_encoded_bytes().starts_with(b"-"))
        && words.iter().any(|word| word == "-job");
    let mut words = words.into_iter();
    let Some(program) = words.next() else { return Vec::new() };
    let mut normalized = vec![program];
    if is_launcher {
        normalized.push("run".into());
    }
    while let Some(word) = words.next() {
        let word = match word.to_str() {
            _ if !is_launcher => word,
            Some("-job") => continue,
            Some(flag) if FLINK_FLAGS.contains(&flag) => {
                words.next();
                continue;
            }
            Some("-confProp") => "--conf-prop".into(),
            Some("-jobName") => "--job-name".into(),
            Some("-jobType") => "--job-type".into(),
            _ => word,
        };
        push_word(&mut normalized, word);
    }
    normalized
}
