//! Respells a command line for ChunJun's launcher as one for `dirtygate run`.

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

/// Puts back together a JSON value that was typed with no quotes around it, and that the shell has split.
fn rejoin_conf_prop(mut words: Vec<OsString>, word: OsString) -> Vec<OsString> {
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
    words
}

pub(super) fn respell(words: Vec<OsString>) -> Vec<OsString> {
    let is_launcher = words.get(1).is_some_and(|first| first.as_encoded_bytes().starts_with(b"-"))
        && words.iter().any(|word| word == "-job");
    let mut words = words.into_iter();
    let mut respelt = Vec::from_iter(words.next().into_iter().chain(is_launcher.then(|| "run".into())));
    while let Some(word) = words.next() {
        let word = match word.to_str().filter(|_| is_launcher) {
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
        respelt = rejoin_conf_prop(respelt, word);
    }
    respelt
}
