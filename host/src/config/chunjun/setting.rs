//! `job.setting`, and the `"dirty"` block.

use std::path::Path;

use dirtygate_collect::canonical_type;
use dirtygate_record::error::Result;

use super::Out;
use super::object::Object;

/// Returns the number of the reader's channels.
pub(super) fn read(setting: &mut Object, out: &mut Out) -> Result<u64> {
    let mut speed = setting.object("speed")?;
    let mut positive = |key| speed.number(key).map(|number| number.filter(|&number| number > 0));
    let channels = positive("readerChannel")?.or(positive("channel")?);
    out.set("reader.max-bytes-per-second", positive("bytes")?.map(|bytes| bytes.to_string()));
    speed.finish(&["writerChannel", "rebalance"])?;

    let mut limit = setting.object("errorLimit")?;
    out.set("dirty-data.error-limit", limit.number("record")?.map(|count| count.to_string()));
    out.set("dirty-data.max-percentage", limit.text("percentage"));
    limit.finish(&[])?;
    Ok(channels.unwrap_or(1) as u64)
}

pub(super) fn read_dirty(mut dirty: Object, out: &mut Out) -> Result {
    for (theirs, ours) in [
        ("printRate", "log.print-interval"),
        ("totalLimit", "max-rows"),
        ("errorLimit", "max-collect-failed-rows"),
    ] {
        out.set(&format!("dirty-data.{ours}"), dirty.number(theirs)?.map(|number| number.to_string()));
    }
    let kind = dirty.text("type");
    let mut properties = dirty.object("properties")?;
    // Each of these is taken from both places, and the block's own wins.
    let mut either = |key| dirty.text(key).or(properties.text(key));
    let stores = either("store").is_some_and(|flag| flag.eq_ignore_ascii_case("true"));
    let folder = either("filePath");
    let file = either("fileName");
    if stores || folder.is_some() || file.is_some() {
        let path =
            Path::new(folder.as_deref().unwrap_or_default()).join(file.as_deref().unwrap_or("dirty.csv"));
        out.set("dirty-data.csv.path", Some(path.display().to_string()));
    }
    out.set("dirty-data.output-type", kind.clone());
    if stores {
        out.set("dirty-data.store", Some("true"));
    }
    read_properties(properties, kind.as_deref().unwrap_or("default"), out);
    dirty.finish(&[])
}

/// The settings of the collector whose type is `kind`.
fn read_properties(properties: Object, kind: &str, out: &mut Out) {
    let section = match canonical_type(kind) {
        "mysql" => "jdbc",
        "default" => "log",
        own => own,
    };
    for (key, value) in properties.pairs() {
        let key = key.to_lowercase();
        let has_section = key.starts_with(&format!("{section}.")) || key.starts_with("log.");
        let key = if has_section { key } else { format!("{section}.{key}") };
        out.set(&format!("dirty-data.{key}"), Some(value));
    }
}
