//! `job.setting`, and the `"dirty"` block.

use super::Out;
use super::object::Object;
use crate::dirty::canonical_type;
use crate::error::Result;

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
    let (kind, mut properties) = (dirty.text("type"), dirty.object("properties")?);
    let mut either = |key| dirty.text(key).or(properties.text(key));
    let [stores, folder, file] = ["store", "filePath", "fileName"].map(&mut either);
    let stores = stores.is_some_and(|flag| flag.eq_ignore_ascii_case("true"));
    let path = std::path::Path::new(folder.as_deref().unwrap_or_default())
        .join(file.as_deref().unwrap_or("dirty.csv"));
    out.set("dirty-data.csv.path", (stores || folder.or(file).is_some()).then(|| path.display().to_string()));
    let own = canonical_type(kind.as_deref().unwrap_or("default"));
    out.set("dirty-data.output-type", kind.clone());
    out.set("dirty-data.store", stores.then_some("true"));
    let section = match own {
        "mysql" => "jdbc",
        "default" => "log",
        own => own,
    };
    for (key, value) in properties.pairs() {
        let key = key.to_lowercase();
        let is_whole = key.starts_with(&format!("{section}.")) || key.starts_with("log.");
        out.set(
            &if is_whole { format!("dirty-data.{key}") } else { format!("dirty-data.{section}.{key}") },
            Some(value),
        );
    }
    dirty.finish(&[])
}
