//! Removes the keys of runs that can be neither resumed nor replayed.

use std::fs;

use dirtygate_record::error::{Context, Result};

use super::KEYS_FOLDER;
use super::key_file::{EXTENSION, path_of};
use crate::job::{Checkpoint, History, Job, PastRun, Status};

/// The `job_id` of each run that has keys.
fn runs_with_keys(job: &Job) -> impl Iterator<Item = String> {
    let files = fs::read_dir(job.state_dir.join(KEYS_FOLDER)).into_iter().flatten().flatten();
    files.filter_map(|file| {
        Some(file.file_name().to_str()?.strip_suffix(EXTENSION)?.strip_suffix('.')?.to_owned())
    })
}

pub(crate) fn has_key_files(job: &Job) -> bool {
    runs_with_keys(job).next().is_some()
}

/// `is_closed` says of a run whether all its entries are known to be resolved or gone. A run may be under way meanwhile.
pub(crate) fn remove_unneeded_keys(
    job: &Job,
    history: &History,
    is_closed: impl Fn(&PastRun) -> bool,
) -> Result {
    let resumable = Checkpoint::load_unfinished(&job.state_dir)?.map(|last| last.job_id);
    for job_id in runs_with_keys(job).filter(|job_id| resumable.as_ref() != Some(job_id)) {
        let Some(index) = history.index(&job_id) else { continue };
        let run = &history.runs[index];
        let may_be_running = run.status == Status::Unfinished && index + 1 == history.runs.len();
        let is_clean = run.status == Status::Finished && run.counts().is_some_and(|counts| counts.dirty == 0);
        if !may_be_running
            && (is_clean || run.is_rolled_back || history.is_superseded(index) || is_closed(run))
        {
            let path = path_of(&job.state_dir, &job_id);
            fs::remove_file(&path).or_failed(format!("can't remove {}", path.display()))?;
        }
    }
    Ok(())
}
